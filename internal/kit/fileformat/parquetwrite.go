package fileformat

import (
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
)

// ParquetWriter writes a file. What Parquet has no type for is text.
type ParquetWriter struct {
	file    *file.Writer
	group   file.BufferedRowGroupWriter
	size    int
	fields  schema.FieldList
	columns []*shredder
	leaves  []leafBuffer
}

// groupSize is the bytes of rows at which a row group ends. Each of a copy's workers holds one in memory.
const groupSize = 8 << 20

// NewParquetWriter begins a file whose columns go by their Types alone. It does not close w.
func NewParquetWriter(w io.Writer, def *change.Table) (*ParquetWriter, error) {
	columns := slices.Clone(def.Columns)
	for i := range columns {
		columns[i].Logical = nil
	}
	return ParquetForms{}.NewWriter(w, columns)
}

// NewWriter begins a file whose columns go by their Logical types, for rows that the forms hold. It does not close w.
func (forms ParquetForms) NewWriter(w io.Writer, columns []change.Column) (*ParquetWriter, error) {
	p := new(ParquetWriter)
	for _, c := range columns {
		builder := &shredderBuilder{leafOf: parquetColumnOf}
		if err := p.define(builder, c.Name, forms.Stored(c), parquet.Repetitions.Optional); err != nil {
			return nil, err
		}
	}
	if err := p.begin(w); err != nil {
		return nil, err
	}
	return p, forms.describe(p.file, columns)
}

// define adds a column to the schema.
func (p *ParquetWriter) define(b *shredderBuilder, name string, t *change.Logical, own parquet.Repetition) error {
	column, node, err := b.build(name, t, own, 0)
	if err != nil {
		return err
	}
	p.fields = append(p.fields, node)
	p.columns = append(p.columns, column)
	p.leaves = append(p.leaves, column.leaves...)
	return nil
}

func (p *ParquetWriter) begin(w io.Writer) error {
	root, err := schema.NewGroupNode("schema", parquet.Repetitions.Required, p.fields, -1)
	if err != nil {
		return err
	}
	properties := parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Snappy),
		parquet.WithDictionaryDefault(false),
		parquet.WithDataPageSize(64<<10),
	)
	p.file, err = file.NewParquetWriterWithError(struct{ io.Writer }{w}, root, file.WithWriterProps(properties))
	return err
}

// Write adds rows. An absent cell is NULL. Nested values may be in any syntax, and all others are in the portable one.
func (p *ParquetWriter) Write(b *change.Batch) error {
	if b.Len() == 0 {
		return nil
	}
	if p.group == nil || p.size >= groupSize {
		group, err := p.file.AppendBufferedRowGroupChecked()
		if err != nil {
			return err
		}
		p.group, p.size = group, 0
	}
	p.size += b.Size()
	for col := range p.columns {
		if err := p.addColumn(b, col); err != nil {
			return err
		}
	}
	for i, leaf := range p.leaves {
		to, err := p.group.Column(i)
		if err == nil {
			err = leaf.flush(to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *ParquetWriter) addColumn(b *change.Batch, col int) error {
	column, c := p.columns[col], b.Table.Columns[col]
	var toJSON fit.Rewrite
	if column.kind == change.JSON {
		toJSON = fit.Portable(c).Rewrite
	}
	for row := range b.Rows {
		_, cell := b.Cell(row, col)
		reason := ""
		if cell != nil && toJSON != nil {
			cell, reason = toJSON(cell)
		}
		if reason == "" {
			reason = column.addCell(c.Logical, cell)
		}
		if reason == notUTF8 {
			return NotText(b, row, col)
		}
		if reason != "" {
			return Unfit(b, row, col, reason)
		}
	}
	return nil
}

// Close completes the file.
func (p *ParquetWriter) Close() error { return p.file.Close() }
