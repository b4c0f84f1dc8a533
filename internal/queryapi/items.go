package queryapi

import (
	"io"

	"github.com/millrace/millrace/internal/change"
)

// ItemWriter writes rows as a page of a list: {"items": […], "next": "…"}. Each row is an object, whose values are
// as in
// an answer.
type ItemWriter struct {
	values *AnswerWriter
}

// NewItemWriter writes nothing yet.
func NewItemWriter(out io.Writer, columns []change.Column) ItemWriter {
	values := newValueWriter(out, len(columns))
	values.buffer.WriteString(`{"items":[`)
	return ItemWriter{values}
}

// Rows writes some.
func (w ItemWriter) Rows(b *change.Batch) error {
	out := w.values
	for row := range b.Rows {
		before := out.rowSeparator() + "{"
		for col, c := range b.Table.Columns {
			_, v := b.Cell(row, col)
			out.encode(before, c.Name)
			out.encode(":", out.cell(col, c.Type.Kind, v))
			before = ","
		}
		out.buffer.WriteString("}")
	}
	_, err := out.buffer.WriteTo(out.out)
	return err
}

// End writes the cursor of the next page, unless that is empty.
func (w ItemWriter) End(next string) error {
	out := w.values
	out.buffer.WriteString("\n]")
	if next != "" {
		out.encode(`,"next":`, next)
	}
	out.buffer.WriteString("}\n")
	_, err := out.buffer.WriteTo(out.out)
	return err
}
