package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/change"
)

// records splits CSV. encoding/csv cannot tell "" from nothing, has no limit, and changes the line ends inside quotes.
type records struct {
	in        io.Reader
	name      string
	separator byte
	limit     int
	// text is what was read and not used. With ended, that is all.
	text, store []byte
	ended       bool
	cells       []Cell
	unescaped   []byte
	// line is where the last record began, and next where the next does.
	line, next int
}

func (r *records) Where() string { return fmt.Sprintf("%s, line %d", r.name, r.line) }

// fill reads until text has so many bytes, or all.
func (r *records) fill(size int) error {
	if size > cap(r.store) {
		r.store = make([]byte, size)
	}
	kept := copy(r.store[:size], r.text)
	for kept < size && !r.ended {
		// io.ReadFull would take a gzip file that is cut short for a whole one.
		n, err := r.in.Read(r.store[kept:size])
		if kept, r.ended = kept+n, errors.Is(err, io.EOF); err != nil && !r.ended {
			return Bad(r.name, "it cannot be read to its end: %v", err).Fixf("get the file again")
		}
	}
	r.text = r.store[:kept]
	return nil
}

const readSize = 256 << 10

func (r *records) read() ([]Cell, error) {
	for r.line = r.next; ; {
		if r.ended && len(r.text) == 0 {
			return nil, io.EOF
		}
		size, err := r.split()
		if err != nil {
			return nil, err
		} else if size > 0 && !utf8.Valid(r.text[:size]) {
			return nil, Bad(r.Where(), "it is not UTF-8").Fixf("name the file's encoding in the URL, as in ?encoding=windows-1252")
		} else if size > 0 {
			r.text = r.text[size:]
			return r.cells, nil
		} else if len(r.text) > r.limit {
			return nil, Bad(r.Where(), "the row has more than %d MB", r.limit>>20).Fixf("look for a quote that is not closed")
		} else if err := r.fill(max(readSize, min(2*len(r.text), r.limit+2))); err != nil {
			return nil, err
		}
	}
}

// split returns the size of the first record in text, or zero if that is not all there.
func (r *records) split() (int, error) {
	text, separator, at, lines := r.text, r.separator, 0, 1
	for r.cells, r.unescaped = r.cells[:0], r.unescaped[:0]; ; at++ {
		start, cell := at, Cell{Form: Plain}
		if at < len(text) && text[at] == '"' {
			escaped := false
			for at++; ; at, escaped = at+1, true {
				next := bytes.IndexByte(text[at:], '"')
				if next < 0 && r.ended {
					return 0, Bad(r.Where(), "a quote is not closed").Fixf("close it, or wait until the file is whole")
				} else if next < 0 {
					return 0, nil
				} else if at += next + 1; at == len(text) || text[at] != '"' {
					break
				}
			}
			cell.Value = text[start+1 : at-1]
			if lines += bytes.Count(cell.Value, []byte("\n")); escaped {
				cell.Value = r.unescape(cell.Value)
			}
			if at < len(text) && text[at] != separator && text[at] != '\n' && text[at] != '\r' {
				return 0, Bad(r.Where(), "text follows a closing quote").Fixf(`write a quote inside quotes as "", or name the separator in the URL, as in ?separator=semicolon`)
			}
		} else {
			for at < len(text) && text[at] != separator && (text[at] > '\r' || text[at] != '\n' && text[at] != '\r') {
				at++
			}
			if cell.Value = text[start:at]; at == start {
				cell.Form = Missing
			}
		}
		if r.cells = append(r.cells, cell); len(r.cells) > 4*MostColumns {
			return 0, Bad(r.Where(), "it has more than %d columns", MostColumns).Fixf("split the table")
		} else if at < len(text) && text[at] == separator {
			continue
		} else if !r.ended && (at == len(text) || at+1 == len(text) && text[at] == '\r') {
			return 0, nil
		} else if r.next += lines; bytes.HasPrefix(text[at:], []byte("\r\n")) {
			at++
		}
		return min(at+1, len(text)), nil
	}
}

func (r *records) unescape(v []byte) []byte {
	start := len(r.unescaped)
	for more := true; more; {
		var before []byte
		if before, v, more = bytes.Cut(v, []byte(`""`)); more {
			before = before[:len(before)+1]
		}
		r.unescaped = append(r.unescaped, before...)
	}
	return r.unescaped[start:]
}

// CSVWriter writes the header. It quotes all text, so that NULL, which is nothing, differs from the empty text.
// Unless verbatim, an apostrophe stands before what a spreadsheet would run as a formula.
func CSVWriter(w io.Writer, def *change.Table, verbatim bool) (func(*change.Batch) error, error) {
	var text []byte
	add := func(v []byte) {
		if text = append(text, '"'); !verbatim && len(v) > 0 && bytes.IndexByte([]byte("=+-@\t\r'"), v[0]) >= 0 {
			if _, err := strconv.ParseFloat(string(v), 64); err != nil {
				text = append(text, '\'')
			}
		}
		if bytes.IndexByte(v, '"') >= 0 {
			v = bytes.ReplaceAll(v, []byte(`"`), []byte(`""`))
		}
		text = append(append(text, v...), `",`...)
	}
	end := func() error {
		_, err := w.Write(append(text[:len(text)-1], '\n'))
		text = text[:0]
		return err
	}
	for _, c := range def.Columns {
		add([]byte(c.Name))
	}
	return func(b *change.Batch) (err error) {
		for row := 0; row < b.Len() && err == nil; row++ {
			for col := range def.Columns {
				if _, v := b.Cell(row, col); v == nil || def.Columns[col].Type.Kind == change.Int {
					text = append(append(text, v...), ',')
				} else {
					add(v)
				}
			}
			err = end()
		}
		return err
	}, end()
}
