package odbc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/format"
	"github.com/millrace/millrace/internal/connector/sqltarget"
)

// The types of SQL in ODBC 3.
const (
	char, varchar, longVarchar, wchar, wvarchar, wlongVarchar = 1, 12, -1, -8, -9, -10
	bit, tinyint, smallint, integer, bigint, numeric, decimal = -7, -6, 5, 4, -5, 2, 3
	real, float, double, fixedBinary, varbinary, longBinary   = 7, 6, 8, -2, -3, -4
	date, clock, timestamp, guid                              = 91, 92, 93, -11
)

// column is one of a table, or a parameter.
type column struct {
	sqltarget.Column
	// code and size are those of its parameters.
	code, size int
	// bit means that true is passed as 1, and exact that its values are spelled as their Kind is.
	bit, exact, respells bool
}

// columnOf reads a row of SQLColumns.
func (db *database) columnOf(row []string) column {
	c := column{Column: sqltarget.Column{Name: row[3], Native: row[5], NotNull: row[10] == "0"}, code: number(row[4]), size: number(row[6])}
	t, scale := &c.Type, number(row[8])
	switch t.Kind = change.Text; c.code {
	case char, varchar, wchar, wvarchar:
		t.Size = c.size
	case bit:
		t.Kind, c.bit = change.Bool, true
	case tinyint, smallint, integer, bigint:
		if *t = (change.Type{Kind: change.Int, Size: map[int]int{tinyint: 2, smallint: 2, integer: 4, bigint: 8}[c.code]}); strings.Contains(strings.ToLower(c.Native), "unsigned") {
			*t = change.Type{Kind: change.Decimal, Size: 20}
		}
	case numeric, decimal:
		if t.Kind = change.Decimal; row[8] != "" && 0 <= scale && scale <= c.size {
			t.Size, t.Scale = c.size, scale
		}
	case real:
		*t = change.Type{Kind: change.Float, Size: 4}
	case float, double:
		*t = change.Type{Kind: change.Float, Size: 8}
	case fixedBinary, varbinary, longBinary:
		t.Kind, c.size = change.Bytes, 0
	case date:
		t.Kind = change.Date
	case clock:
		*t = change.Type{Kind: change.Time, Scale: scale}
	case timestamp:
		*t = change.Type{Kind: change.Timestamp, Scale: scale}
	case guid:
		t.Kind = change.UUID
	case longVarchar, wlongVarchar:
		c.size = 0
	default:
		c.code, c.size = wvarchar, 0
	}
	if db.postgres {
		c.mendPostgres(row)
	}
	return c
}

// mendPostgres undoes the driver's guesses by the number and the modifier of the type, or of a domain's base, which it tells too.
// Parameters are text, for the server to read.
func (c *column) mendPostgres(row []string) {
	row = append(row, make([]string, 25)...)
	t, modifier := &c.Type, number(row[24])
	switch oid := number(row[19]); oid {
	case 1083, 1114, 1184:
		if *t = (change.Type{Kind: map[int]change.Kind{1083: change.Time, 1114: change.Timestamp, 1184: change.TimestampTZ}[oid], Scale: modifier}); modifier < 0 {
			t.Scale = 6
		}
	case 114, 3802:
		*t, c.respells = change.Type{Kind: change.JSON}, oid == 3802
	case 1700:
		if *t = (change.Type{Kind: change.Decimal}); modifier > 0 {
			t.Size, t.Scale = modifier>>16, (modifier&0x7ff^1024)-1024
		}
	case 25, 1042, 1043:
		*t = change.Type{Kind: change.Text, Size: max(modifier, 0)}
	case 16, 17, 20, 21, 23, 700, 701, 1082, 2950: // it is right about these
	default:
		*t, c.bit = change.Type{Kind: change.Other}, false
		// The name tells sqltarget which parsers round.
		if element, array := strings.CutPrefix(c.Native, "_"); modifier >= 0 {
			c.Native = element + "(…)" + map[bool]string{true: "[]"}[array]
		}
	}
	if c.size, c.exact = 0, t.Kind != change.Bool; t.Kind != change.Bytes {
		c.code = wvarchar
	}
}

// respell turns what a driver gives into the spelling of a Kind.
func (c *column) respell(buffer *[]byte, v []byte) ([]byte, bool) {
	switch kind := c.Type.Kind; {
	case c.exact, kind == change.Text, kind == change.Bytes, kind == change.Float:
		return v, true
	case kind == change.Timestamp: // it may have more digits than microseconds
		at, ok := format.ParseMoment(v)
		*buffer = format.AppendMoment((*buffer)[:0], at, kind)
		return *buffer, ok
	case kind == change.Decimal && bytes.ContainsRune(v, ','): // of a locale, in which it may mark thousands or not
		return v, false
	}
	return (&format.Spelling{Type: c.Type}).Convert(buffer, v)
}

// keyLength is that of a text in a key, which few databases leave unlimited.
const keyLength = 255

// typeNames has the rows of SQLGetTypeInfo, by type. The closest comes first.
type typeNames map[int][][]string

func (db *database) typeNames() (typeNames, error) {
	s, err := db.statement()
	if err != nil {
		return nil, err
	}
	defer s.close()
	all := typeNames{}
	if err = s.check(call(getTypeInfo, s.handle, 0)); err == nil {
		err = s.texts(func(row []string) {
			if unsigned, counts := row[9] == "1", row[11] == "1"; !counts && (!unsigned || number(row[1]) == bit) {
				all[number(row[1])] = append(all[number(row[1])], row)
			}
		})
	}
	return all, err
}

// spell names the type of a new column. What the driver has none for is text.
func (db *database) spell(all typeNames, t change.Type, key bool) string {
	if db.postgres {
		switch t.Kind {
		case change.Bytes:
			return "bytea"
		case change.Float:
			return fmt.Sprint("float", t.Size)
		case change.Int:
			return fmt.Sprint("int", max(t.Size, 2))
		case change.Decimal:
			if t.Size > 1000 || t.Scale < 0 {
				return "numeric"
			}
		case change.Time, change.Timestamp, change.TimestampTZ:
			if t.Scale > 6 {
				return "text"
			}
		case change.Duration:
			return "text"
		case change.JSON:
			return map[bool]string{false: "json", true: "text"}[key]
		}
		return t.String()
	}
	codes := map[change.Kind][]int{
		change.Bool: {bit}, change.Int: []int{smallint, integer, bigint}[min(t.Size/4, 2):], change.Float: []int{real, double, float}[min(t.Size/8, 1):], change.Decimal: {decimal, numeric},
		change.Date: {date}, change.Timestamp: {timestamp}, change.Bytes: {longBinary, varbinary},
	}[t.Kind]
	if t.Kind != change.Text && t.Kind != change.Decimal || t.Size == 0 {
		t.Size = 0
	}
	for _, code := range append(codes, wvarchar, varchar, wlongVarchar, longVarchar) {
		size := t.Size
		if text := !slices.Contains(codes, code); text && (t.Kind != change.Text || size == 0) {
			size = map[bool]int{true: keyLength}[key]
		}
		for _, row := range all[code] {
			switch name, most, sized := row[0], number(row[2]), row[5] != ""; {
			case code == timestamp && number(row[14]) < t.Scale:
			case code == timestamp && sized:
				return fmt.Sprintf("%s(%d)", name, t.Scale)
			case (code == decimal || code == numeric) && 0 < size && size <= most:
				return fmt.Sprintf("%s(%d,%d)", name, size, t.Scale)
			case (code == wvarchar || code == varchar) && 0 < size && size <= most:
				return fmt.Sprintf("%s(%d)", name, size)
			case code == varbinary && sized:
				return fmt.Sprintf("%s(%d)", name, most)
			case !slices.Contains([]int{decimal, numeric, wvarchar, varchar}, code):
				return name
			}
		}
	}
	return fmt.Sprintf("VARCHAR(%d)", keyLength)
}
