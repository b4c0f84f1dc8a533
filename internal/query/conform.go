package query

import (
	"bytes"
	"cmp"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/change"
)

// conform copies some columns of a source's batch. It refuses each value that the engine would round or misread.
func conform(from *change.Batch, picked []int, to *change.Table) (*change.Batch, error) {
	b := &change.Batch{Table: to}
	b.Grow(from.Len(), from.Size()-from.Len()*(24+8*len(from.Table.Columns)))
	trims := make([]bool, len(picked))
	for i, col := range picked {
		trims[i] = padded(from.Table.Columns[col])
	}
	var spare []byte
	for row := range from.Rows {
		for i, col := range picked {
			_, v := from.Cell(row, col)
			if v == nil {
				b.Add(change.Null, nil)
				continue
			}
			fits := true
			switch t := &to.Columns[i].Type; t.Kind {
			case change.Int:
				fits = isInteger(v, t.Size)
			case change.Decimal:
				spare, fits = scaled(spare[:0], v, t)
				v = spare
			case change.Date, change.Timestamp, change.TimestampTZ:
				fits = inCalendar(v)
			case change.Bytes:
				fits = bytes.HasPrefix(v, []byte(`\x`))
			default:
				if fits = utf8.Valid(v); trims[i] {
					v = bytes.TrimRight(v, " ")
				}
			}
			if !fits {
				return nil, misfit(to.Columns[i], from.Table.Columns[col])
			}
			b.Add(change.Value, v)
		}
		b.End(change.Row{})
	}
	return b, nil
}

func misfit(to, from change.Column) error {
	p := mistake("%s has a value that is no %s", cmp.Or(from.Name, "a result"), to.Native)
	if to.Type.Kind == change.Text {
		p.Cause += " in UTF-8"
	} else if from.Remedy != "" {
		return p.Fixf("add %s to the location's URL", from.Remedy)
	}
	return p.Fixf("leave that row out, or read it through a view in the source that rounds or casts it")
}

func allDigits(v []byte) bool {
	for _, c := range v {
		if c < '0' || c > '9' {
			return false
		}
	}
	return true
}

func isInteger(v []byte, size int) bool {
	if len(v) > 0 && len(v) <= 2*size && allDigits(v) {
		return true
	}
	_, err := strconv.ParseInt(string(v), 10, 8*size)
	return err == nil
}

// scaled spells a number with just the digits after the point that its type has.
func scaled(dst, v []byte, t *change.Type) (_ []byte, fits bool) {
	whole, fraction, _ := bytes.Cut(v, []byte("."))
	digits := bytes.TrimPrefix(whole, []byte("-"))
	if len(fraction) > t.Scale {
		fraction = bytes.TrimRight(fraction, "0")
	}
	if len(digits) == 0 || !allDigits(digits) || !allDigits(fraction) || len(fraction) > t.Scale || len(bytes.TrimLeft(digits, "0")) > t.Size-t.Scale {
		return dst, false
	} else if dst = append(dst, whole...); t.Scale > 0 {
		dst = append(append(dst, '.'), fraction...)
	}
	for range t.Scale - len(fraction) {
		dst = append(dst, '0')
	}
	return dst, true
}

// inCalendar looks for the dates that only MySQL has.
func inCalendar(v []byte) bool {
	if len(v) < len(time.DateOnly) || v[4] != '-' || v[len(v)-1] == 'C' {
		return true
	} else if year, month, day := string(v[:4]), string(v[5:7]), string(v[8:10]); year == "0000" || month == "00" || day == "00" {
		return false
	} else if day <= "28" {
		return true
	}
	_, err := time.Parse(time.DateOnly, string(v[:len(time.DateOnly)]))
	return err == nil
}
