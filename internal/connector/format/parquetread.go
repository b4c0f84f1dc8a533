package format

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/change"
)

// Parquet is the Rows of a file. Its cells are spelled as the Kinds of its Columns are.
type Parquet struct {
	Columns []change.Column
	name    string
	names   []string
	values  []*valueReader
	records pqarrow.RecordReader
	record  arrow.RecordBatch
	// row is the next of the record, and count the number of the last in the file.
	row, count int
	cells      []Cell
	room       []byte
}

// mostNesting is the depth of lists, maps and structs that is read.
const mostNesting = 64

// damage also turns the library's panics into errors, as it trusts the numbers in a file.
func (p *Parquet) damage(err *error) {
	if panicked := recover(); panicked != nil {
		*err = fmt.Errorf("%v", panicked)
	}
	if *err != nil && !errors.Is(*err, io.EOF) {
		*err = Bad(p.name, "it cannot be read as Parquet: %.300v", *err).Fixf("wait until the file is whole, or write it again")
	}
}

// NewParquet reads a file's schema. It does not close in.
func NewParquet(ctx context.Context, in parquet.ReaderAtSeeker, name string) (p *Parquet, err error) {
	p = &Parquet{name: name}
	defer p.damage(&err)
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize, properties.PageStreamingEnabled = true, 64<<10, true
	raw, err := file.NewParquetReader(in, file.WithReadProps(properties))
	if err != nil {
		return p, errors.New(err.Error()) // an EOF is no end of rows
	}
	// A batch has about 4 MB.
	rowSize := int64(1)
	for i := range raw.NumRowGroups() {
		group := raw.MetaData().RowGroup(i)
		rowSize = max(rowSize, group.TotalByteSize()/max(group.NumRows(), 1))
	}
	reader, err := pqarrow.NewFileReader(raw, pqarrow.ArrowReadProperties{BatchSize: min(max(4<<20/rowSize, 1), 4096)}, memory.DefaultAllocator)
	if err != nil {
		return p, err
	}
	seen := map[string]bool{}
	for _, field := range reader.Manifest.Fields {
		v, err := readerOf(field, raw.MetaData().Schema, 0)
		if err != nil {
			return p, fmt.Errorf("the column %s: %w", field.Field.Name, err)
		} else if seen[Key(field.Field.Name)] || len(seen) == MostColumns {
			return p, fmt.Errorf("it has the name %q twice, or more than %d columns", field.Field.Name, MostColumns)
		}
		seen[Key(field.Field.Name)] = true
		p.values, p.names, p.Columns = append(p.values, v), append(p.names, field.Field.Name), append(p.Columns, Column(field.Field.Name, v.Type))
	}
	if p.cells = make([]Cell, len(p.names)); raw.NumRows() > 0 {
		p.records, err = reader.GetRecordReader(ctx, nil, nil)
	}
	return p, err
}

// Names implements Rows.
func (p *Parquet) Names() []string { return p.names }

// Where implements Rows.
func (p *Parquet) Where() string { return fmt.Sprintf("%s, row %d", p.name, p.count) }

// Next implements Rows.
func (p *Parquet) Next() (_ []Cell, err error) {
	defer p.damage(&err)
	for p.record == nil || p.row == int(p.record.NumRows()) {
		if p.records == nil {
			return nil, io.EOF
		} else if !p.records.Next() {
			if err := p.records.Err(); err != nil {
				return nil, errors.New(err.Error())
			}
			return nil, io.EOF
		}
		p.record, p.row = p.records.RecordBatch(), 0
	}
	p.room = append(p.room[:0], 0) // so that an empty value is not nil
	for col, v := range p.values {
		p.cells[col] = Cell{}
		if a, start := p.record.Column(col), len(p.room); v.has(a, p.row) {
			p.room = v.spell(p.room, a, p.row)
			p.cells[col] = Cell{Value: p.room[start:], Form: Plain}
		}
	}
	p.row, p.count = p.row+1, p.count+1
	return p.cells, nil
}

// valueReader spells the values of a column, or of a part of one.
type valueReader struct {
	Type     change.Type
	interval bool
	children []*valueReader
}

func readerOf(field pqarrow.SchemaField, columns *schema.Schema, depth int) (*valueReader, error) {
	v := &valueReader{Type: change.Type{Kind: change.JSON}}
	if depth > mostNesting {
		return nil, fmt.Errorf("it is nested more than %d deep", mostNesting)
	}
	for _, child := range field.Children {
		c, err := readerOf(child, columns, depth+1)
		if v.children = append(v.children, c); err != nil {
			return nil, err
		}
	}
	if !field.IsLeaf() {
		return v, nil
	}
	units := map[schema.TimeUnitType]int{schema.TimeUnitMillis: 3, schema.TimeUnitMicros: 6, schema.TimeUnitNanos: 9}
	leaf := columns.Column(field.ColIndex)
	switch logical := leaf.LogicalType().(type) {
	case schema.JSONLogicalType:
	case schema.StringLogicalType, schema.EnumLogicalType, schema.NullLogicalType:
		v.Type.Kind = change.Text
	case schema.UUIDLogicalType:
		v.Type.Kind = change.UUID
	case schema.DateLogicalType:
		v.Type.Kind = change.Date
	case schema.IntervalLogicalType:
		v.Type.Kind, v.interval = change.Text, true
	case schema.Float16LogicalType:
		v.Type = change.Type{Kind: change.Float, Size: 4}
	case schema.DecimalLogicalType:
		v.Type = change.Type{Kind: change.Decimal, Size: int(logical.Precision()), Scale: int(logical.Scale())}
	case schema.TimeLogicalType:
		v.Type = change.Type{Kind: change.Time, Scale: units[logical.TimeUnit()]}
	case schema.TimestampLogicalType:
		if v.Type = (change.Type{Kind: change.Timestamp, Scale: units[logical.TimeUnit()]}); logical.IsAdjustedToUTC() {
			v.Type.Kind = change.TimestampTZ
		}
	case schema.IntLogicalType:
		if v.Type = (change.Type{Kind: change.Int, Size: max(int(logical.BitWidth())/8, 2)}); !logical.IsSigned() && logical.BitWidth() == 64 {
			v.Type = change.Type{Kind: change.Decimal, Size: 20}
		} else if !logical.IsSigned() {
			v.Type.Size = int(logical.BitWidth()) / 4
		}
	default:
		types := parquet.Types
		v.Type = map[parquet.Type]change.Type{
			types.Boolean: {Kind: change.Bool}, types.Int32: {Kind: change.Int, Size: 4}, types.Int64: {Kind: change.Int, Size: 8}, types.Int96: {Kind: change.Timestamp, Scale: 9},
			types.Float: {Kind: change.Float, Size: 4}, types.Double: {Kind: change.Float, Size: 8}, types.ByteArray: {Kind: change.Bytes}, types.FixedLenByteArray: {Kind: change.Bytes},
		}[leaf.PhysicalType()]
	}
	return v, nil
}

func (*valueReader) has(a arrow.Array, i int) bool {
	return a.DataType().ID() != arrow.NULL && a.IsValid(i)
}

// spell panics at a type that it does not know.
func (v *valueReader) spell(dst []byte, a arrow.Array, i int) []byte {
	switch a := a.(type) {
	case array.ExtensionArray:
		return v.spell(dst, a.Storage(), i)
	case *array.Dictionary:
		return v.spell(dst, a.Dictionary(), a.GetValueIndex(i))
	case interface{ Value(int) string }:
		return append(dst, a.Value(i)...)
	case interface{ Value(int) []byte }:
		return v.spellBytes(dst, a.Value(i))
	case *array.Int64:
		return strconv.AppendInt(dst, a.Value(i), 10)
	case *array.Int32:
		return strconv.AppendInt(dst, int64(a.Value(i)), 10)
	case *array.Int8, *array.Int16, *array.Uint8, *array.Uint16, *array.Uint32, *array.Uint64:
		return append(dst, a.ValueStr(i)...)
	case *array.Boolean:
		return append(dst, strconv.FormatBool(a.Value(i))[0])
	case *array.Float16:
		return change.AppendFloat(dst, float64(a.Value(i).Float32()), 'g', 32)
	case *array.Float32:
		return change.AppendFloat(dst, float64(a.Value(i)), 'g', 32)
	case *array.Float64:
		return change.AppendFloat(dst, a.Value(i), 'g', 64)
	case *array.Decimal128:
		return AppendScaled(dst, a.Value(i).BigInt(), v.Type.Scale)
	case *array.Decimal256:
		return AppendScaled(dst, a.Value(i).BigInt(), v.Type.Scale)
	case *array.Duration:
		return strconv.AppendInt(dst, int64(a.Value(i)), 10)
	case *array.Time32:
		return AppendClock(dst, int64(a.Value(i))*int64(a.DataType().(*arrow.Time32Type).Unit.Multiplier()))
	case *array.Time64:
		return AppendClock(dst, int64(a.Value(i))*int64(a.DataType().(*arrow.Time64Type).Unit.Multiplier()))
	case *array.Date32:
		return v.spellMoment(dst, int64(a.Value(i)), math.MaxInt32, time.Unix(int64(a.Value(i))*(Day/Second), 0))
	case *array.Timestamp:
		return v.spellMoment(dst, int64(a.Value(i)), math.MaxInt64, a.Value(i).ToTime(a.DataType().(*arrow.TimestampType).Unit))
	case *array.Map, array.ListLike, *array.Struct:
		return v.spellNested(dst, a, i)
	}
	panic("its type " + a.DataType().String() + " is not supported")
}

// spellMoment takes the greatest number for infinity, as DuckDB writes that.
func (v *valueReader) spellMoment(dst []byte, n, most int64, t time.Time) []byte {
	switch n {
	case most:
		return append(dst, "infinity"...)
	case -most:
		return append(dst, "-infinity"...)
	}
	return AppendMoment(dst, t, v.Type.Kind)
}

func (v *valueReader) spellBytes(dst, raw []byte) []byte {
	switch order := binary.LittleEndian; {
	case v.interval:
		return fmt.Appendf(dst, "P%dM%dDT%d.%03dS", order.Uint32(raw), order.Uint32(raw[4:]), order.Uint32(raw[8:])/1000, order.Uint32(raw[8:])%1000)
	case v.Type.Kind == change.UUID:
		return append(dst, uuid.UUID(raw).String()...)
	case v.Type.Kind == change.Bytes:
		return hex.AppendEncode(append(dst, `\x`...), raw)
	}
	return append(dst, raw...)
}

// spellNested makes an array of a list, and an object of a struct or a map.
func (v *valueReader) spellNested(dst []byte, a arrow.Array, i int) []byte {
	start, ends := len(dst), "{}"
	switch a := a.(type) {
	case *array.Struct:
		for field, child := range v.children {
			dst = child.spellJSON(append(quote(append(dst, ','), []byte(a.DataType().(*arrow.StructType).Field(field).Name)), ':'), a.Field(field), i)
		}
	case *array.Map:
		pair := v.children[0].children
		for at, end := a.ValueOffsets(i); at < end; at++ {
			dst = pair[1].spellJSON(append(quote(append(dst, ','), pair[0].spell(nil, a.Keys(), int(at))), ':'), a.Items(), int(at))
		}
	case array.ListLike:
		ends = "[]"
		for at, end := a.ValueOffsets(i); at < end; at++ {
			dst = v.children[0].spellJSON(append(dst, ','), a.ListValues(), int(at))
		}
	}
	if len(dst) == start {
		return append(dst, ends...)
	}
	dst[start] = ends[0]
	return append(dst, ends[1])
}

func (v *valueReader) spellJSON(dst []byte, a arrow.Array, i int) []byte {
	if !v.has(a, i) {
		return append(dst, "null"...)
	} else if v.children != nil {
		return v.spell(dst, a, i)
	}
	switch text, kind := v.spell(nil, a, i), v.Type.Kind; {
	case kind == change.Bool:
		return strconv.AppendBool(dst, text[0] == 't')
	case (kind == change.Int || kind == change.Decimal || kind == change.Float || kind == change.JSON) && jsontext.Value(text).IsValid():
		return append(dst, text...)
	default:
		return quote(dst, text)
	}
}

func quote(dst, text []byte) []byte {
	dst, err := jsontext.AppendQuote(dst, text)
	if err != nil {
		panic("a nested text is not UTF-8")
	}
	return dst
}
