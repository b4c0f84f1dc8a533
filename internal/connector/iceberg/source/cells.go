package source

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/logical"
	"github.com/millrace/millrace/internal/problem"
)

// reader turns Arrow's records into rows of a definition, which may have only some of the table's columns.
type reader struct {
	rows   *change.Batcher
	filter filter
	text   []byte
}

// selection names the columns to read. The library may take a name with a dot for a part of another column.
func (r *reader) selection() []string {
	names := lists.Map(r.rows.Table.Columns, func(c change.Column) string { return c.Name })
	if slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, ".") }) {
		return []string{"*"}
	}
	if r.filter.column != "" {
		names = append(names, r.filter.column)
	}
	return names
}

func (r *reader) add(record arrow.RecordBatch) error {
	column := func(name string) arrow.Array { return record.Column(record.Schema().FieldIndices(name)[0]) }
	def := r.rows.Table
	columns := lists.Map(def.Columns, func(c change.Column) arrow.Array { return column(c.Name) })
	var tested arrow.Array
	if r.filter.column != "" {
		tested = column(r.filter.column)
	}
	for row := range int(record.NumRows()) {
		if tested != nil && (tested.IsNull(row) || !r.filter.passes(tested, row)) {
			continue
		}
		for col, values := range columns {
			if err := r.addCell(&def.Columns[col], values, row); err != nil {
				return problem.Newf(problem.Failed, "column %s of %s %v", def.Columns[col].Name, def.Name, err).
					In(def.Name)
			}
		}
		if err := r.rows.EndRow(); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addCell(c *change.Column, values arrow.Array, row int) (err error) {
	switch {
	case values.IsNull(row):
		r.rows.Add(change.Null, nil)
		return nil
	case c.Logical != nil && c.Logical.Kind.Nested():
		r.text, err = logical.Append(r.text[:0], c.Logical, valueAt(c.Logical, values, row))
	default:
		r.text = appendScalar(r.text[:0], c.Type, values, row)
	}
	r.rows.Add(change.Value, r.text)
	return err
}

func valueAt(t *change.Logical, values arrow.Array, i int) logical.Value {
	if values.IsNull(i) {
		return logical.Value{}
	}
	v := logical.Value{Kind: t.Kind}
	switch values := values.(type) {
	case *array.Map:
		from, to := values.ValueOffsets(i)
		for at := int(from); at < int(to); at++ {
			v.Items = append(v.Items, valueAt(t.Key, values.Keys(), at), valueAt(t.Element, values.Items(), at))
		}
	case array.ListLike:
		from, to := values.ValueOffsets(i)
		for at := int(from); at < int(to); at++ {
			v.Items = append(v.Items, valueAt(t.Element, values.ListValues(), at))
		}
	case *array.Struct:
		for at, field := range t.Fields {
			v.Items = append(v.Items, valueAt(field.Type, values.Field(at), i))
		}
	default:
		v.Text = appendScalar([]byte{}, t.Type, values, i)
	}
	return v
}

// appendScalar appends canonical text. The library has cast the values to Arrow's type for the column's.
func appendScalar(dst []byte, t change.Type, values arrow.Array, i int) []byte {
	switch values := values.(type) {
	case array.ExtensionArray:
		return appendScalar(dst, t, values.Storage(), i)
	case *array.Boolean:
		return append(dst, strconv.FormatBool(values.Value(i))[0])
	case *array.Int32:
		return strconv.AppendInt(dst, int64(values.Value(i)), 10)
	case *array.Int64:
		return strconv.AppendInt(dst, values.Value(i), 10)
	case *array.Float32:
		return change.AppendFloat(dst, float64(values.Value(i)), 'g', 32)
	case *array.Float64:
		return change.AppendFloat(dst, values.Value(i), 'g', 64)
	case *array.Decimal128:
		return fileformat.AppendScaled(dst, values.Value(i).BigInt(), t.Scale)
	case *array.Date32:
		return fileformat.AppendMoment(dst, values.Value(i).ToTime(), change.Date)
	case *array.Time64:
		return fileformat.AppendClock(dst, int64(values.Value(i))*int64(time.Microsecond))
	case *array.Timestamp:
		unit := values.DataType().(*arrow.TimestampType).Unit
		return fileformat.AppendMoment(dst, values.Value(i).ToTime(unit), t.Kind)
	case interface{ Value(int) []byte }:
		if t.Kind == change.UUID {
			return append(dst, uuid.UUID(values.Value(i)).String()...)
		}
		return hex.AppendEncode(append(dst, `\x`...), values.Value(i))
	default:
		return append(dst, values.(interface{ Value(int) string }).Value(i)...)
	}
}
