package mysql

import (
	"regexp"
	"strings"

	"github.com/millrace/millrace/internal/change"
)

var (
	// neutralCollation matches those that ignore accents and belong to no language, in which å may be a letter of its own.
	neutralCollation = regexp.MustCompile(`^utf8(mb[34])?_(general|unicode|unicode_520|0900_ai|uca1400_ai)(_nopad)?_ci$`)
	// In Turkish, I is not the capital of i.
	turkishCollation = regexp.MustCompile(`_(turkish|tr)_`)
)

// equalityOf tells what the collation of a column's type ignores.
func equalityOf(native string) change.Equality {
	at := strings.LastIndex(native, " COLLATE ")
	if at < 0 {
		return change.Equality{}
	}
	collation := native[at+len(" COLLATE "):]
	return change.Equality{
		Padding: !strings.Contains(collation, "_0900_") && !strings.Contains(collation, "_nopad_"),
		Case:    strings.HasSuffix(collation, "_ci") && !turkishCollation.MatchString(collation),
		Accents: neutralCollation.MatchString(collation),
	}
}
