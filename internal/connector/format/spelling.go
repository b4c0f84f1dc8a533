package format

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/change"
)

// numeral is a number as people write it.
type numeral struct {
	negative bool
	// whole has marks between its thousands, if there are groups.
	whole, fraction []byte
	groups          int
	// odd means a sign or zeros that the number would lose.
	odd bool
}

func run(v []byte) (n int) {
	for n < len(v) && v[n]-'0' <= 9 {
		n++
	}
	return n
}

// readNumeral takes a point, or else a comma, for the decimal mark, and the other for that of thousands.
func readNumeral(v []byte, comma bool) (n numeral, ok bool) {
	point, group := byte('.'), byte(',')
	if comma {
		point, group = group, point
	}
	if len(v) > 0 && (v[0] == '-' || v[0] == '+') {
		n.negative, n.odd, v = v[0] == '-', v[0] == '+', v[1:]
	}
	first := run(v)
	end := first
	for first > 0 && first <= 3 && v[0] != '0' && end < len(v) && v[end] == group && run(v[end+1:]) == 3 {
		end, n.groups = end+4, n.groups+1
	}
	if n.whole, v = v[:end], v[end:]; len(v) > 1 && v[0] == point && run(v[1:]) == len(v)-1 {
		n.fraction, v = v[1:], nil
	}
	if first == 0 {
		n.odd = true
	} else if n.whole[0] == '0' {
		n.odd = n.odd || first > 1 || n.negative && len(bytes.Trim(n.fraction, "0")) == 0
	}
	return n, len(v) == 0 && end+len(n.fraction) > 0
}

func (n numeral) append(dst []byte) []byte {
	whole := n.whole
	for len(whole) > 0 && whole[0] == '0' {
		whole = whole[1:]
	}
	if n.negative {
		dst = append(dst, '-')
	}
	if len(whole) == 0 {
		dst = append(dst, '0')
	}
	for _, c := range whole {
		if c-'0' <= 9 {
			dst = append(dst, c)
		}
	}
	if n.fraction != nil {
		dst = append(append(dst, '.'), n.fraction...)
	}
	return dst
}

// Order is that of the parts of a date that begins with neither its year nor a month's name.
type Order string

// The orders.
const (
	DayFirst   Order = "dmy"
	MonthFirst Order = "mdy"
)

// instant is a date as people write it, maybe with a time.
type instant struct {
	time.Time
	timed, zoned, shifted bool
	// iso means that it begins as 2024-02-29, and plain that it is spelled as its Kind is.
	iso, plain bool
}

// datePart reads a number, or an English month as a negative one.
func datePart(v []byte) (n, width int) {
	if n, width = digits(v, 4); width > 0 {
		return n, width
	}
	for width < len(v) && width < 10 && v[width]|0x20-'a' < 26 {
		width++
	}
	for month := time.January; month <= time.December && width >= 3; month++ {
		if name := month.String(); strings.EqualFold(name, string(v[:width])) || strings.EqualFold(name[:3], string(v[:width])) {
			return -int(month), width
		}
	}
	return 0, 0
}

func readInstant(v []byte, order Order) (i instant, ok bool) {
	var parts, widths [3]int
	var marks [2]byte
	for at := range parts {
		if parts[at], widths[at] = datePart(v); widths[at] == 0 {
			return i, false
		} else if v = v[widths[at]:]; at == 2 {
			break
		} else if len(v) < 2 || strings.IndexByte("-/., ", v[0]) < 0 {
			return i, false
		}
		marks[at], v = v[0], v[1:]
		if min(parts[0], parts[1]) < 0 || at == 0 {
			v = bytes.TrimPrefix(v, []byte(" "))
		}
	}
	year, month, day, named := parts[2], parts[1], parts[0], min(parts[0], parts[1]) < 0
	switch {
	case !named && (marks[0] != marks[1] || marks[0] == ',' || marks[0] == ' '):
		return i, false
	case widths[0] == 4 && parts[0] > 0:
		year, day, i.iso = parts[0], parts[2], marks[0] == '-' && widths[1] == 2 && widths[2] == 2
	case widths[2] != 4:
		return i, false
	case parts[0] < 0 || !named && order == MonthFirst:
		month, day = parts[0], parts[1]
		if marks[0] == '.' && !named { // no country puts the month first between dots
			return i, false
		}
	case !named && order != DayFirst:
		return i, false
	}
	if i.Time, ok = civil(year, max(month, -month), day); !ok || year < 1 || len(v) == 0 {
		i.plain = i.iso
		return i, ok && year > 0
	}
	nanos, rest, ok := clock(v[1:])
	i.plain = i.iso && v[0] == ' ' && len(v)-len(rest) >= len(" 00:00:00") && (len(rest) == 0 || string(rest) == "+00") && (len(v)-len(rest) == 9 || v[len(v)-len(rest)-1] != '0')
	ok, i.timed, rest = ok && (v[0] == ' ' || v[0] == 'T') && nanos < Day && nanos%1000 == 0, true, bytes.TrimPrefix(rest, []byte(" "))
	switch hour := int64(time.Hour); {
	case len(rest) == 0:
	case bytes.EqualFold(rest, []byte("am")), bytes.EqualFold(rest, []byte("pm")):
		if ok, nanos = ok && hour <= nanos && nanos < 13*hour, nanos%(12*hour); rest[0]|0x20 == 'p' {
			nanos += 12 * hour
		}
	case string(rest) == "Z" || string(rest) == "UTC":
		i.zoned = true
	default:
		offset, known := readOffset(rest)
		ok, nanos, i.zoned, i.shifted = ok && known, nanos-offset, true, offset != 0
	}
	i.Time = i.Add(time.Duration(nanos))
	return i, ok
}

// readOffset reads +02, +0200, +02:00 or +02:00:00.
func readOffset(v []byte) (nanos int64, ok bool) {
	sign, v := v[0], v[1:]
	for unit := int64(time.Hour); unit >= Second && len(v) > 0; unit /= 60 {
		n, width := digits(v, 2)
		if nanos, ok, v = nanos+int64(n)*unit, width == 2 && n < 60, bytes.TrimPrefix(v[width:], []byte(":")); !ok {
			return 0, false
		}
	}
	if sign == '-' {
		nanos = -nanos
	}
	return nanos, ok && len(v) == 0 && (sign == '+' || sign == '-')
}

// Spelling is how the values of a column are written.
type Spelling struct {
	Type  change.Type
	Comma bool
	Order Order
}

var truths = map[string]string{"true": "t", "t": "t", "yes": "t", "y": "t", "1": "t", "false": "f", "f": "f", "no": "f", "n": "f", "0": "f"}

// Convert returns a value as its Kind spells it, using a buffer. It reports false for one that is not of the type, or would be rounded.
func (s *Spelling) Convert(buffer *[]byte, v []byte) (_ []byte, ok bool) {
	t, dst := &s.Type, (*buffer)[:0]
	switch t.Kind {
	case change.Text:
		return v, t.Size == 0 || utf8.RuneCount(v) <= t.Size
	case change.JSON:
		return v, json.Valid(v)
	case change.Int, change.Decimal, change.Float:
		if t.Kind == change.Int && t.Size == 8 && len(v) > 0 && len(v) < 19 && v[0] != '0' && run(v) == len(v) {
			return v, true
		}
		dst, ok = s.number(dst, bytes.TrimSpace(v))
	case change.Bool:
		dst = append(dst, truths[string(bytes.ToLower(bytes.TrimSpace(v)))]...)
		ok = len(dst) > 0
	case change.Date, change.Timestamp, change.TimestampTZ:
		i, read := readInstant(bytes.TrimSpace(v), s.Order)
		if ok = read && (t.Kind == change.TimestampTZ || !i.shifted); ok && i.plain && v[0] != ' ' && v[len(v)-1] != ' ' && i.timed == (t.Kind != change.Date) && i.zoned == (t.Kind == change.TimestampTZ) {
			return v, true
		}
		dst, ok = AppendMoment(dst, i.Time, t.Kind), ok && (t.Kind != change.Date || i.Equal(i.Truncate(24*time.Hour)))
	case change.Time:
		nanos, read := ParseClock(bytes.TrimSpace(v))
		dst, ok = AppendClock(dst, nanos), read && 0 <= nanos && nanos <= Day && nanos%1000 == 0
	case change.UUID:
		id, err := uuid.ParseBytes(bytes.TrimSpace(v))
		dst, ok = append(dst, id.String()...), err == nil
	case change.Bytes:
		raw, err := hex.AppendDecode(nil, bytes.TrimPrefix(v, []byte(`\x`)))
		dst, ok = hex.AppendEncode(append(dst, `\x`...), raw), err == nil && bytes.HasPrefix(v, []byte(`\x`))
	default:
		return v, true
	}
	*buffer = dst
	return dst, ok
}

func (s *Spelling) number(dst, v []byte) ([]byte, bool) {
	t := &s.Type
	n, ok := readNumeral(v, s.Comma)
	if t.Kind == change.Float {
		if ok {
			v = n.append(nil)
		} else if s.Comma {
			v = bytes.Replace(v, []byte(","), []byte("."), 1)
		}
		f, ok := exactFloat(v, 8*t.Size)
		return change.AppendFloat(dst, f, 'g', 8*t.Size), ok
	} else if t.Size > 0 && len(n.fraction) > t.Scale {
		// Only zeros can be dropped.
		if ok, n.fraction = ok && len(bytes.Trim(n.fraction[t.Scale:], "0")) == 0, n.fraction[:t.Scale]; t.Scale == 0 {
			n.fraction = nil
		}
	}
	if dst = n.append(dst); t.Kind == change.Int {
		i, err := strconv.ParseInt(string(dst), 10, 8*t.Size)
		return strconv.AppendInt(dst[:0], i, 10), ok && err == nil
	} else if t.Size == 0 {
		return dst, ok
	} else if n.fraction == nil && t.Scale > 0 {
		dst = append(dst, '.')
	}
	for range t.Scale - len(n.fraction) {
		dst = append(dst, '0')
	}
	return dst, ok && len(bytes.TrimLeft(n.whole, "0"))-n.groups <= t.Size-t.Scale
}

// exactFloat reports whether the nearest float prints as the same number.
func exactFloat(v []byte, bits int) (float64, bool) {
	f, err := strconv.ParseFloat(string(v), bits)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) || len(v) > 400 {
		return f, err == nil && len(v) <= 400
	} else if mantissa, _, _ := bytes.Cut(bytes.ToLower(v), []byte("e")); f == 0 {
		return f, len(bytes.Trim(mantissa, "+-.0")) == 0 // its exponent may be of any size
	}
	exact, ok := new(big.Rat).SetString(string(v))
	printed, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, bits))
	return f, ok && exact.Cmp(printed) == 0
}
