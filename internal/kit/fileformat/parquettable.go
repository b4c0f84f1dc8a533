package fileformat

import (
	"errors"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/millrace/millrace/internal/change"
)

// A table format such as Iceberg knows a file's columns by their IDs, prescribes how each type is stored, and names a
// row by its position in its file.

// TableField is a column of a table format.
type TableField struct {
	Name string `json:"name"`
	// Type has only leaves that Parquet has.
	Type     *change.Logical `json:"type"`
	Required bool            `json:"required,omitempty"`
	// IDs are those of the column and of its parts, each before its own parts.
	IDs []int `json:"ids"`
}

// NewTableWriter begins a file of a table format. It does not close w.
func NewTableWriter(w io.Writer, fields []TableField) (*ParquetWriter, error) {
	p := new(ParquetWriter)
	for _, f := range fields {
		repetition := parquet.Repetitions.Optional
		if f.Required {
			repetition = parquet.Repetitions.Required
		}
		builder := &shredderBuilder{leafOf: tableColumnOf, ids: f.IDs}
		if err := p.define(builder, f.Name, f.Type, repetition); err != nil {
			return nil, err
		}
	}
	return p, p.begin(w)
}

// Footer returns the metadata of a file that has been closed.
func (p *ParquetWriter) Footer() (*metadata.FileMetaData, error) { return p.file.FileMetadata() }

// tableColumnOf is parquetColumnOf with decimals in the fewest bytes, and without the time 24:00.
func tableColumnOf(t change.Type) parquetColumn {
	column := parquetColumnOf(t)
	switch {
	case t.Kind == change.Time:
		column.buffer = typed("is no time before 24:00 in microseconds", func(v []byte, _ *[]byte) (int64, bool) {
			nanos, ok := ParseClock(v)
			return nanos / 1000, ok && nanos%1000 == 0 && 0 <= nanos && nanos < Day
		})
	case t.Kind == change.Decimal && t.Size <= 9:
		parse := column.buffer.(*typedBuffer[int64]).parse
		column.physical = parquet.Types.Int32
		column.buffer = typed("is no "+t.String(), func(v []byte, room *[]byte) (int32, bool) {
			n, ok := parse(v, room)
			return int32(n), ok
		})
	case t.Kind == change.Decimal && t.Size > 18:
		parse := column.buffer.(*typedBuffer[parquet.FixedLenByteArray]).parse
		length := int(math.Ceil((float64(t.Size)*math.Log2(10) + 1) / 8))
		column.length = length
		column.buffer = typed("is no "+t.String(), func(v []byte, room *[]byte) (parquet.FixedLenByteArray, bool) {
			wide, ok := parse(v, room)
			return wide[len(wide)-length:], ok
		})
	case t.Kind == change.Int:
		column.logical = schema.NoLogicalType{}
	}
	return column
}

// FieldID returns the ID of one of the file's Columns, or -1 if it has none.
func (p *Parquet) FieldID(col int) int {
	return int(p.file.MetaData().Schema.Root().Field(col).FieldID())
}

// Omit keeps a column from being read, so that its cells are Missing. It precedes the first row.
func (p *Parquet) Omit(col int) {
	for _, leaf := range p.fields[col].leaves {
		leaf.omitted = true
	}
}

// Skip passes over some rows. It reads nothing of the row groups that it passes whole.
func (p *Parquet) Skip(rows int64) (err error) {
	defer p.explain(&err)
	p.rowsRead += int(rows)
	if rows >= p.rowsLeft {
		rows -= p.rowsLeft
		p.rowsLeft = 0
		for _, leaf := range p.leaves {
			leaf.chunk = nil
			leaf.usedEntries = leaf.entries
		}
		for p.nextGroup < p.file.NumRowGroups() && rows >= p.file.MetaData().RowGroups[p.nextGroup].NumRows {
			rows -= p.file.MetaData().RowGroups[p.nextGroup].NumRows
			p.nextGroup++
		}
		if rows == 0 {
			return nil
		}
		if p.nextGroup == p.file.NumRowGroups() {
			return errors.New("it has fewer rows than its table says")
		}
		if err := p.openGroup(); err != nil {
			return err
		}
	}
	p.rowsLeft -= rows
	for i, leaf := range p.leaves {
		if err := leaf.skipRows(rows, p.file.MetaData().Schema.Column(i).MaxDefinitionLevel()); err != nil {
			return errors.New(err.Error())
		}
	}
	return nil
}

// skipRows passes over the entries of some rows. Those of the level present have a value.
func (l *parquetLeaf) skipRows(rows int64, present int16) error {
	for {
		if more, err := l.more(); !more {
			return err
		}
		if l.repetitions[l.usedEntries] == 0 {
			if rows == 0 {
				return nil
			}
			rows--
		}
		if l.definitions[l.usedEntries] == present {
			l.usedValues++
		}
		l.usedEntries++
	}
}
