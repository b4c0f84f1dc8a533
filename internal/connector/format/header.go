package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Dialect is what is known of a CSV file beforehand.
type Dialect struct {
	// Separator is zero, and Header the line of the names is zero, where they are to be found.
	Separator byte
	Header    int
	// Own means that CSVWriter wrote it, and Guarded that it was not verbatim.
	Own, Guarded bool
}

// NoHeader is the Header of a file without names.
const NoHeader = -1

// CSV is the Rows of a file.
type CSV struct {
	records
	dialect Dialect
	names   []string
	// Titles counts the rows above the header that were left out unasked.
	Titles int
}

// The start of a file that its separator and its header are found by.
const sampleSize, sampleRows = 1 << 20, 200

// NewCSV reads UTF-8 up to the first row.
func NewCSV(in io.Reader, name string, d Dialect) (*CSV, error) {
	c := &CSV{records: records{in: in, name: name, separator: d.Separator, limit: MostRecord, next: 1}, dialect: d}
	width := 0
	if d.Own {
		c.separator, c.limit, d.Header = ',', 1<<31-3, 1
	} else if err := c.fill(sampleSize); err != nil {
		return nil, err
	} else if start := c.text[:min(len(c.text), 4)]; bytes.IndexByte(start, 0) >= 0 {
		return nil, Bad(name, "it is not UTF-8").Fixf("name its encoding in the URL, as in ?encoding=utf-16le")
	} else if bytes.Equal(start, []byte("PK\x03\x04")) {
		return nil, Bad(name, "it is a workbook or a ZIP archive").Fixf("save it as CSV")
	} else if width, err = c.sniff(); err != nil {
		return nil, err
	}
	for i := 0; d.Header == NoHeader && i < width; i++ {
		c.names = append(c.names, fmt.Sprint("column", i+1))
	}
	for d.Header != NoHeader {
		cells, err := c.read()
		if errors.Is(err, io.EOF) {
			return nil, Bad(name, "it has no header").Fixf("wait until the file is whole, or remove it")
		} else if err != nil {
			return nil, err
		}
		used, filled := extent(cells)
		switch {
		case d.Own:
			return c, c.adopt(cells)
		case c.line < d.Header || filled == 0:
		case d.Header == 0 && len(cells[0].Value) > 0 && (filled == 1 && width > 1 || 2*used <= width):
			c.Titles++
		case d.Header == 0 && slices.ContainsFunc(cells, isDatum):
			return nil, Bad(c.Where(), "it should have the names of the columns, but has a number or a date").
				Fixf("add ?header=none to the URL if the file has no names, or ?header=%d, or the line that they are in", c.line)
		default:
			return c, c.adopt(cells[:max(used, min(width, len(cells)))])
		}
	}
	return c, nil
}

// Separator is the one that the file is read with.
func (c *CSV) Separator() byte { return c.separator }

// extent returns the number of cells up to the last that is not blank, and of those that are not.
func extent(cells []Cell) (used, filled int) {
	for i, cell := range cells {
		if len(bytes.TrimSpace(cell.Value)) > 0 {
			used, filled = i+1, filled+1
		}
	}
	return used, filled
}

func isDatum(cell Cell) bool {
	_, point := readNumeral(cell.Value, false)
	_, comma := readNumeral(cell.Value, true)
	_, dayFirst := readInstant(cell.Value, DayFirst)
	_, monthFirst := readInstant(cell.Value, MonthFirst)
	return point || comma || dayFirst || monthFirst
}

// guess is how the start of a file reads with one separator.
type guess struct {
	separator byte
	// So many rows have the usual number of fields, of which they use width.
	rows, fields, width int
	// names counts the first of those if it has no number.
	names int
}

func (c *CSV) try(separator byte) guess {
	r := records{text: c.text, ended: true, separator: separator, limit: sampleSize}
	byFields, best := map[int]*guess{}, guess{}
	for rows := 0; rows < sampleRows && len(r.text) > 0; {
		size, err := r.split()
		if err != nil {
			break
		}
		r.text = r.text[size:]
		used, _ := extent(r.cells)
		if used == 0 {
			continue
		}
		g := byFields[len(r.cells)]
		if g == nil {
			g = &guess{separator: separator, fields: len(r.cells)}
			if byFields[g.fields] = g; !slices.ContainsFunc(r.cells, isDatum) {
				g.names = 1
			}
		}
		// A title has one field, and may have more lines than a short table.
		if rows, g.rows, g.width = rows+1, g.rows+1, max(g.width, used); g.rows >= best.rows || best.fields == 1 && g.rows > 1 {
			best = *g
		}
	}
	return best
}

// sniff chooses the separator, and returns the number of columns.
func (c *CSV) sniff() (width int, _ error) {
	// Excel takes the separator from such a line.
	if line, _, _ := bytes.Cut(c.text, []byte("\n")); len(bytes.TrimSuffix(line, []byte("\r"))) == 5 && bytes.EqualFold(line[:4], []byte("sep=")) {
		c.separator, c.text, c.next = cmp.Or(c.separator, line[4]), c.text[min(len(line)+1, len(c.text)):], 2
	}
	if c.separator != 0 {
		return c.try(c.separator).width, nil
	}
	var guesses []guess
	for _, separator := range []byte(",;\t|") {
		if g := c.try(separator); g.fields > 1 {
			guesses = append(guesses, g)
		}
	}
	better := func(a, b guess) int { return cmp.Or(b.rows-a.rows, b.names-a.names) }
	if slices.SortStableFunc(guesses, better); len(guesses) == 0 {
		c.separator = ','
		return 1, nil
	} else if len(guesses) > 1 && better(guesses[0], guesses[1]) == 0 {
		return 0, Bad(c.name, "both %q and %q may separate its columns", guesses[0].separator, guesses[1].separator).Fixf("name one in the URL, as in ?separator=semicolon")
	}
	c.separator = guesses[0].separator
	return guesses[0].width, nil
}

func (c *CSV) adopt(header []Cell) error {
	seen := map[string]bool{}
	for i, cell := range header {
		name := string(c.unguard(cell.Value))
		if !c.dialect.Own {
			name = cmp.Or(strings.TrimSpace(name), fmt.Sprint("column", i+1))
		}
		if seen[Key(name)] {
			return Bad(c.Where(), "two columns are named %.60q", name).Fixf("rename one, or name the line of the header in the URL, as in ?header=2")
		} else if c.names, seen[Key(name)] = append(c.names, name), true; i == MostColumns {
			return Bad(c.Where(), "it has more than %d columns", MostColumns).Fixf("split the table")
		}
	}
	return nil
}

func (c *CSV) unguard(v []byte) []byte {
	if c.dialect.Guarded && len(v) > 0 && v[0] == '\'' {
		return v[1:]
	}
	return v
}

// Names implements Rows.
func (c *CSV) Names() []string { return c.names }

// Next implements Rows.
func (c *CSV) Next() ([]Cell, error) {
	for {
		cells, err := c.read()
		if err != nil {
			return nil, err
		}
		used := len(cells)
		if !c.dialect.Own && (used != len(c.names) || len(cells[0].Value) == 0 || cells[0].Value[0] <= ' ') {
			if used, _ = extent(cells); used == 0 {
				continue
			}
		}
		if len(cells) < len(c.names) || used > len(c.names) {
			return nil, Bad(c.Where(), "the row has %d fields, and the header %d", max(used, min(len(cells), len(c.names))), len(c.names)).
				Fixf("correct or remove it, and put quotes around a value that has a %q", c.separator)
		}
		for i := 0; c.dialect.Guarded && i < len(cells); i++ {
			cells[i].Value = c.unguard(cells[i].Value)
		}
		return cells[:len(c.names)], nil
	}
}
