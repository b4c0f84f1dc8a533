package builtin

import (
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/queryapi"
)

const (
	quotedIdentifier = `"(?:[^"]|"")+"`
	identifierSpace  = " \t\n\r\f"
)

var (
	// leadingIdentifier matches the first part of a qualified name. Its group leaves out the space around the part.
	leadingIdentifier = regexp.MustCompile(`^\s*(` + quotedIdentifier + `|[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*)\s*`)
	// namePart matches each part of the name of a regclass, which needs fewer quotes than a name in a query.
	namePart = regexp.MustCompile(`\s*` + quotedIdentifier + `\s*|[^.]+`)
)

// unquoteIdentifier removes the quotes of an identifier, or else puts its ASCII letters in lower case.
func unquoteIdentifier(written string) string {
	written = strings.Trim(written, identifierSpace)
	if len(written) > 2 && written[0] == '"' && written[len(written)-1] == '"' {
		return strings.ReplaceAll(written[1:len(written)-1], `""`, `"`)
	}
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, written)
}

// UnquoteName returns the parts of a qualified name as the catalog has them, with dots between them.
func UnquoteName(written string) string {
	return namePart.ReplaceAllStringFunc(written, unquoteIdentifier)
}

// keywords is pg_get_keywords, with only the column word. The words are those of the parser, which names a token
// after each.
func keywords(c Call) Expr {
	var words []string
	for token := range pg.Token_value {
		word := strings.ToLower(strings.TrimSuffix(token, "_P"))
		scanned, err := pg.Scan(word)
		if err == nil && len(scanned.Tokens) == 1 && scanned.Tokens[0].KeywordKind != pg.KeywordKind_NO_KEYWORD {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	all := Constant(datum.Of(datum.Text).AsArray(), lists.Map(words, func(word string) any { return word }))
	return Record([]Field{{Name: "word", Expr: c.Apply("unnest", all)}})
}

// parseIdentifier is parse_ident. If its second argument is false, it ignores what follows the name.
func parseIdentifier(r *Row) (any, error) {
	strict := !r.has(1) || r.Values[1].(bool)
	invalid := queryapi.Errorf(queryapi.InvalidParameter, "string is not a valid identifier: %q", r.text(0))
	var parts []any
	rest := r.text(0)
	for more := true; more; {
		found := leadingIdentifier.FindStringSubmatch(rest)
		if found == nil {
			return nil, invalid
		}
		rest = rest[len(found[0]):]
		if strings.HasPrefix(rest, `"`) && strings.HasSuffix(found[0], `"`) { // half of a doubled quote
			return nil, invalid
		}
		parts = append(parts, unquoteIdentifier(found[1]))
		rest, more = strings.CutPrefix(rest, ".")
	}
	if strict && rest != "" {
		return nil, invalid
	}
	return parts, nil
}
