package change

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Equality says what a source ignores when it compares two values of a column.
type Equality struct {
	// Padding is the spaces at the end of a text.
	Padding bool `json:"padding,omitempty"`
	// Case is that of the usual alphabets, and ASCIICase that of A to Z.
	Case      bool `json:"case,omitempty"`
	ASCIICase bool `json:"ascii_case,omitempty"`
	// Accents are those on Latin letters.
	Accents bool `json:"accents,omitempty"`
	// Zeros are those at the end of a number's fraction, and the sign of zero.
	Zeros bool `json:"zeros,omitempty"`
}

// Canonical returns the one spelling of all values that equal v. It does not change v.
func (e Equality) Canonical(v []byte) []byte {
	if e.Zeros {
		v = trimZeros(v)
	}
	if e.Padding {
		v = bytes.TrimRight(v, " ")
	}
	if !utf8.Valid(v) {
		return v
	}
	if e.Accents {
		v = stripAccents(v)
	}
	if e.Case || e.ASCIICase {
		v = bytes.Map(e.lower, v)
	}
	return v
}

// cased has the letters whose capitals all versions of Unicode, and so all collations, know: the usual Latin, Greek,
// Cyrillic and Armenian ones. To fold any other could give two different keys one hash.
var cased = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x00c0, Hi: 0x021f, Stride: 1}, {Lo: 0x0386, Hi: 0x03ab, Stride: 1}, {Lo: 0x0400, Hi: 0x0481, Stride: 1},
	{Lo: 0x0490, Hi: 0x04bf, Stride: 1}, {Lo: 0x04d0, Hi: 0x04f5, Stride: 1}, {Lo: 0x0531, Hi: 0x0556, Stride: 1},
	{Lo: 0x1e00, Hi: 0x1ef9, Stride: 1},
}}

// lower leaves a letter such as İ alone, which maps to another and is not its capital.
func (e Equality) lower(r rune) rune {
	small := unicode.ToLower(r)
	if unicode.ToUpper(small) == r && (r < utf8.RuneSelf || e.Case && unicode.Is(cased, r)) {
		return small
	}
	return r
}

func trimZeros(number []byte) []byte {
	if bytes.Contains(number, []byte(".")) && !bytes.ContainsAny(number, "eE") {
		number = bytes.TrimSuffix(bytes.TrimRight(number, "0"), []byte("."))
	}
	if string(number) == "-0" {
		return number[1:]
	}
	return number
}

// stripAccents replaces each letter that is one of A to Z with accents by that letter.
func stripAccents(text []byte) []byte {
	return bytes.Map(func(r rune) rune {
		if !unicode.Is(cased, r) {
			return r
		}
		if parts := norm.NFD.String(string(r)); len(parts) > 1 && parts[0] < utf8.RuneSelf {
			return rune(parts[0])
		}
		return r
	}, text)
}
