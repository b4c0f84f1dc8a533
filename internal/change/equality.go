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
	// Case is that of all letters, and ASCIICase that of A to Z.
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

// lower leaves a sign such as the kelvin's alone, which only maps to a letter and is not its capital.
func (e Equality) lower(r rune) rune {
	if small := unicode.ToLower(r); unicode.ToUpper(small) == r && (e.Case || r < utf8.RuneSelf) {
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
		if r < utf8.RuneSelf {
			return r
		}
		if parts := norm.NFD.String(string(r)); len(parts) > 1 && parts[0] < utf8.RuneSelf && unicode.IsLetter(r) {
			return rune(parts[0])
		}
		return r
	}, text)
}
