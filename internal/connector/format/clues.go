package format

import (
	"bytes"
	"fmt"

	"github.com/millrace/millrace/internal/change"
)

// reading is a way to read a column's values. The numbers are stored.
type reading uint16

const (
	asBool reading = 1 << iota
	asPoint
	asComma
	asDayFirst
	asMonthFirst
	asFloat
	asString

	asNumber, asDate = asPoint | asComma, asDayFirst | asMonthFirst
	asAny            = asBool | asNumber | asDate | asFloat | asString
)

// Clues is what the values of a column have shown so far. It holds none of them.
type Clues struct {
	// Not has the readings that some value rules out.
	Not  reading `json:"not"`
	Seen bool    `json:"seen,omitempty"`
	// Numbers is for a decimal point, and then for a comma.
	Numbers [2]numberClues `json:"numbers"`
	// Points and Commas mean that numbers have those marks, and Unsure that a date might be two.
	Points bool `json:"points,omitempty"`
	Commas bool `json:"commas,omitempty"`
	Unsure bool `json:"unsure,omitempty"`
	Timed  bool `json:"timed,omitempty"`
	Zoned  bool `json:"zoned,omitempty"`
	Local  bool `json:"local,omitempty"`
	// JSON means that the values are those of JSON, and Nested that some are objects or arrays.
	JSON   bool `json:"json,omitempty"`
	Nested bool `json:"nested,omitempty"`
	Words  bool `json:"words,omitempty"`
}

type numberClues struct {
	Whole int `json:"whole"`
	// Scales has a bit for each number of digits after the mark. Padded means that some end in a needless zero.
	Scales uint32 `json:"scales"`
	Padded bool   `json:"padded,omitempty"`
}

// Longer numbers are taken for codes, or would not fit the types of most databases.
const longestWhole, longestNumber = 15, 18

func (c *Clues) learn(cell *Cell) {
	v, may := cell.Value, asAny&^c.Not
	switch cell.Form {
	case Missing, Null:
		return
	case Plain:
		if len(v) == 0 {
			return
		}
		may &^= asFloat
	case String:
		c.JSON, c.Words, may = true, true, may&(asDate|asString)
	case Number:
		c.JSON, may = true, may&(asPoint|asFloat)
	case Boolean:
		c.JSON, c.Words, may = true, true, may&asBool
	case Nested:
		c.JSON, c.Nested, may = true, true, 0
	}
	if may&asBool != 0 && !bytes.EqualFold(v, []byte("true")) && !bytes.EqualFold(v, []byte("false")) {
		may &^= asBool
	}
	if may&asNumber != 0 {
		may &^= c.number(v, may, cell.Form == Number)
	}
	if may&asFloat != 0 && (len(v) > longestWhole || bytes.ContainsAny(v, "eE")) {
		if _, exact := exactFloat(v, 64); !exact || run(bytes.TrimPrefix(v, []byte("-"))) > longestWhole {
			may &^= asFloat
		}
	}
	if may&asDate != 0 {
		may &^= c.date(v, cell.Form == String)
	}
	c.Not, c.Seen = asAny&^may, true
}

// number returns the readings that a value rules out.
func (c *Clues) number(v []byte, may reading, typed bool) (not reading) {
	if n := run(v); n == len(v) && n <= longestWhole && (v[0] != '0' || n == 1) {
		for i := range c.Numbers {
			c.Numbers[i].Whole, c.Numbers[i].Scales = max(c.Numbers[i].Whole, n), c.Numbers[i].Scales|1
		}
		return 0
	}
	c.Points, c.Commas = c.Points || bytes.IndexByte(v, '.') >= 0, c.Commas || bytes.IndexByte(v, ',') >= 0
	for i, as := range []reading{asPoint, asComma} {
		if may&as == 0 {
			continue
		}
		n, ok := readNumeral(v, as == asComma)
		whole, scale, clues := len(n.whole)-n.groups, len(n.fraction), &c.Numbers[i]
		long := whole > longestWhole || whole+scale > longestNumber
		if typed && scale == 0 {
			_, fits := ParseInt(v)
			long = !fits
		}
		if !ok || n.odd || long {
			not |= as
			continue
		}
		clues.Whole, clues.Scales, clues.Padded = max(clues.Whole, whole), clues.Scales|1<<scale, clues.Padded || scale > 1 && n.fraction[scale-1] == '0'
	}
	return not
}

// date returns the readings that a value rules out. A time in another zone than UTC stays text, as its offset would be lost.
func (c *Clues) date(v []byte, onlyISO bool) (not reading) {
	i, ok := readInstant(v, DayFirst)
	if !i.iso {
		other, also := readInstant(v, MonthFirst)
		if c.Unsure = c.Unsure || ok && also && !i.Equal(other.Time); !also {
			not = asMonthFirst
		} else if !ok {
			i, ok, not = other, true, asDayFirst
		}
	}
	if c.Timed, c.Zoned, c.Local = c.Timed || i.timed, c.Zoned || i.zoned, c.Local || !i.zoned; !ok || i.shifted || c.Zoned && c.Local || onlyISO && !i.iso {
		return asDate
	}
	return not
}

// Style is what a user has said of a source's values.
type Style struct {
	// Decimal is the decimal mark, or zero.
	Decimal byte
	Dates   Order
	// Types are those that are declared, by the column's name in lower case. With Text, the other columns are text.
	Types map[string]change.Type
	Text  bool
}

// decisive returns the decimal mark that a column proves, or zero. Between commas, "1,5" may be a list.
func (c *Clues) decisive(separator byte) byte {
	switch may := asNumber &^ c.Not; {
	case may == asPoint:
		return '.'
	case may == asComma && (separator != ',' || c.Points):
		return ','
	}
	return 0
}

// spelling chooses a column's type. The mark is the one that its table's other columns prove. A doubt says why it stays text.
func (c *Clues) spelling(style Style, declared *change.Type, mark byte, p *Profile) (s Spelling, doubt string) {
	may, separator := asAny&^c.Not, p.Separator
	switch s.Type, s.Order = (change.Type{Kind: change.Text}), style.Dates; {
	case s.Order != "" || p.Mixed && c.Unsure:
	case may&asDate == asMonthFirst:
		s.Order = MonthFirst
	case may&asDate != 0 && (may&asDate == asDayFirst || !c.Unsure):
		s.Order = DayFirst
	}
	switch own := c.decisive(separator); {
	case c.JSON:
		mark = '.'
	case style.Decimal != 0:
		mark = style.Decimal
	case p.Mixed && (c.Points && c.Commas || (c.Points || c.Commas) && may&asNumber == asNumber):
		mark = 0
	case own != 0:
		mark = own
	case !c.Commas && (!c.Points || separator == ','):
		mark = '.'
	case may&asNumber != asNumber && mark != ',':
		mark = 0
	}
	s.Comma = mark == ','
	as, clues := asPoint, c.Numbers[0]
	if s.Comma {
		as, clues = asComma, c.Numbers[1]
	}
	unmarked := fmt.Sprintf("its numbers do not tell whether %s is their decimal mark. Fix: add decimal=point or decimal=comma to the URL", map[bool]string{true: "a comma", false: "a point"}[c.Commas])
	switch {
	case declared != nil:
		if s.Type = *declared; mark == 0 && (may&asNumber == asNumber || p.Mixed) && (s.Type.Kind == change.Int || s.Type.Kind == change.Decimal || s.Type.Kind == change.Float) {
			doubt = unmarked
		}
	case !c.Seen || style.Text:
	case may&asBool != 0:
		s.Type = change.Type{Kind: change.Bool}
	case may&asNumber != 0 && mark == 0:
		doubt = unmarked
	case may&as != 0:
		s.Type = clues.holder()
	case may&asFloat != 0:
		s.Type = change.Type{Kind: change.Float, Size: 8}
	case may&asDate != 0 && s.Order == "":
		doubt = "its dates do not tell whether the day or the month comes first. Fix: add dates=dmy or dates=mdy to the URL"
	case may&asDate != 0 && c.Zoned:
		s.Type = change.Type{Kind: change.TimestampTZ, Scale: 6}
	case may&asDate != 0 && c.Timed:
		s.Type = change.Type{Kind: change.Timestamp, Scale: 6}
	case may&asDate != 0:
		s.Type = change.Type{Kind: change.Date}
	case c.Nested || c.Words && may&asString == 0:
		s.Type = change.Type{Kind: change.JSON}
	}
	return s, doubt
}

// holder returns a type for some numbers. Where 1.5 and 1.50 may both occur it has no scale, which would make them alike.
func (n numberClues) holder() change.Type {
	scale := 0
	for n.Scales>>(scale+1) != 0 {
		scale++
	}
	switch {
	case scale == 0:
		return change.Type{Kind: change.Int, Size: 8}
	case n.Padded && n.Scales&^1 != 1<<scale:
		return change.Type{Kind: change.Decimal}
	case n.Whole+scale <= longestWhole:
		return change.Type{Kind: change.Decimal, Size: longestWhole, Scale: scale}
	}
	return change.Type{Kind: change.Decimal, Size: 38, Scale: scale}
}
