package queryapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"maps"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
)

// An answer is one JSON object that is written and read as a stream: "columns", then "rows" with a line for each row,
// then the members of a Summary. encoding/json cannot write an object in parts, so the writer puts the punctuation
// between the values that it encodes.

// AnswerWriter writes an answer.
type AnswerWriter struct {
	out     io.Writer
	buffer  bytes.Buffer
	encoder *json.Encoder
	hasRows bool
	// row is reused for each row. Its elements point into numbers and texts, which spares an allocation for each cell.
	row     []any
	numbers []json.RawMessage
	texts   []string
}

// NewAnswerWriter writes nothing yet.
func NewAnswerWriter(out io.Writer, columns []change.Column) *AnswerWriter {
	w := newValueWriter(out, len(columns))
	headings := make([]Heading, len(columns))
	for i, c := range columns {
		headings[i] = HeadingOf(c)
	}
	w.encode(`{"columns":`, headings)
	w.buffer.WriteString(`,"rows":[`)
	return w
}

func newValueWriter(out io.Writer, n int) *AnswerWriter {
	w := &AnswerWriter{out: out, row: make([]any, n), numbers: make([]json.RawMessage, n), texts: make([]string, n)}
	w.encoder = json.NewEncoder(&w.buffer)
	return w
}

// rowSeparator returns what comes before the next row.
func (w *AnswerWriter) rowSeparator() string {
	if w.hasRows {
		return ",\n"
	}
	w.hasRows = true
	return "\n"
}

// encode adds some punctuation and a value to the buffer. The values are strings and valid JSON, so it cannot fail.
func (w *AnswerWriter) encode(punctuation string, value any) {
	w.buffer.WriteString(punctuation)
	if err := w.encoder.Encode(value); err != nil {
		panic(err)
	}
	w.buffer.Truncate(w.buffer.Len() - len("\n"))
}

// Rows writes finite numbers and booleans as JSON's own, and all other values as strings.
func (w *AnswerWriter) Rows(b *change.Batch) error {
	for row := range b.Rows {
		for col := range w.row {
			_, v := b.Cell(row, col)
			w.row[col] = w.cell(col, b.Table.Columns[col].Type.Kind, v)
		}
		w.encode(w.rowSeparator(), &w.row)
	}
	_, err := w.buffer.WriteTo(w.out)
	return err
}

func (w *AnswerWriter) cell(col int, kind change.Kind, v []byte) any {
	switch {
	case v == nil:
		return nil
	case kind == change.Bool:
		return len(v) > 0 && v[0] == 't'
	case (kind == change.Int || kind == change.Decimal || kind == change.Float) && json.Valid(v):
		w.numbers[col] = v
		return &w.numbers[col]
	}
	w.texts[col] = string(v)
	return &w.texts[col]
}

// End writes the summary. After an error it leaves the object open, so that no reader takes the answer for whole.
func (w *AnswerWriter) End(s Summary) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	w.buffer.WriteString("\n]")
	in := json.NewDecoder(bytes.NewReader(text))
	expect(in, json.Delim('{'))
	for name, value := range members(in) {
		w.encode(",", name)
		w.encode(":", value)
	}
	if s.Error == "" {
		w.buffer.WriteString("}")
	}
	w.buffer.WriteString("\n")
	_, err = w.buffer.WriteTo(w.out)
	return err
}

// members yields the remaining members of an object, in order, as far as they can be read.
func members(in *json.Decoder) iter.Seq2[string, json.RawMessage] {
	return func(yield func(string, json.RawMessage) bool) {
		for in.More() {
			var value json.RawMessage
			token, _ := in.Token()
			name, ok := token.(string)
			if !ok || in.Decode(&value) != nil || !yield(name, value) {
				return
			}
		}
	}
}

// expect reads some tokens, and reports whether they are those given.
func expect(in *json.Decoder, tokens ...json.Token) bool {
	for _, want := range tokens {
		if got, err := in.Token(); err != nil || got != want {
			return false
		}
	}
	return true
}

func brokenAnswer() *problem.Problem {
	return problem.Newf(problem.Transient, "the hub's answer is cut short or cannot be read")
}

// ReadAnswer reads what an AnswerWriter wrote. Begin gets the columns, and returns the receiver of the rows.
func ReadAnswer(from io.Reader, begin func([]change.Column) (*change.Batcher, error)) (Summary, error) {
	in := json.NewDecoder(from)
	var headings []Heading
	if !expect(in, json.Delim('{'), "columns") || in.Decode(&headings) != nil || !expect(in, "rows", json.Delim('[')) {
		return Summary{}, brokenAnswer()
	}
	columns := make([]change.Column, len(headings))
	for i, h := range headings {
		columns[i] = h.Column()
	}
	b, err := begin(columns)
	if err != nil {
		return Summary{}, err
	}
	if err := readRows(in, b); err != nil {
		return Summary{}, err
	}
	var s Summary
	text, _ := json.Marshal(maps.Collect(members(in))) // they have just been read as JSON
	whole := json.Unmarshal(text, &s) == nil && expect(in, json.Delim('}'))
	if s.Error != "" {
		return s, errors.New(s.Error)
	}
	// The answer ends with a newline.
	if _, err := io.ReadFull(io.MultiReader(in.Buffered(), from), make([]byte, 1)); err != nil || !whole {
		return s, brokenAnswer()
	}
	return s, b.Flush()
}

// readRows reads the array of rows, up to and including its end.
func readRows(in *json.Decoder, b *change.Batcher) error {
	var cells []json.RawMessage
	for in.More() {
		if in.Decode(&cells) != nil || len(cells) != len(b.Table.Columns) {
			return brokenAnswer()
		}
		for _, cell := range cells {
			switch cell[0] {
			case 'n':
				b.Add(change.Null, nil)
			case 't', 'f':
				b.Add(change.Value, cell[:1])
			case '"':
				var text string
				_ = json.Unmarshal(cell, &text) // it has just been read
				b.Add(change.Value, []byte(text))
			default:
				b.Add(change.Value, cell)
			}
		}
		if err := b.EndRow(); err != nil {
			return err
		}
	}
	if !expect(in, json.Delim(']')) {
		return brokenAnswer()
	}
	return nil
}
