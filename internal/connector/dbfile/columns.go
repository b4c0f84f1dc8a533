package dbfile

import (
	"regexp"
	"strings"

	"github.com/millrace/millrace/internal/change"
)

// The catalogs of SQLite and DuckDB tell how a column is generated and compared only in the table's CREATE statement.
var (
	token     = regexp.MustCompile("(?s)--[^\n]*|/\\*.*?\\*/|'[^']*'|\"[^\"]*\"|`[^`]*`|\\[[^\\]]*\\]|.")
	generated = regexp.MustCompile(`(?is)\bAS\s*(\(.*)`)
	collation = regexp.MustCompile(`(?i)\bCOLLATE\s*["'\x60\[]?([\w.]+)`)
)

// DescribeColumns gives a table's columns their inputs and their equality, by its CREATE TABLE statement.
func DescribeColumns(t *change.Table, create string) {
	for col, definition := range definitions(create) {
		if col == len(t.Columns) {
			break // the table's constraints follow
		}
		if m := generated.FindStringSubmatch(definition); m != nil {
			t.SetInputs(col, m[1])
		}
		if m := collation.FindStringSubmatch(definition); m != nil {
			name := strings.ToLower(m[1])
			t.Columns[col].Equality = change.Equality{
				Padding:   name == "rtrim",
				ASCIICase: name == "nocase" && t.Engine == "sqlite",
				Case:      strings.Contains(name, "nocase") && t.Engine != "sqlite",
				Accents:   strings.Contains(name, "noaccent"),
			}
		}
	}
}

// definitions splits what stands in the outer parentheses of a statement at its commas, and drops comments.
func definitions(create string) (all []string) {
	var current strings.Builder
	depth := 0
	for _, text := range token.FindAllString(create, -1) {
		switch {
		case depth == 1 && text == ")":
			return append(all, current.String())
		case depth == 1 && text == ",":
			all = append(all, current.String())
			current.Reset()
		case strings.HasPrefix(text, "--") || strings.HasPrefix(text, "/*"):
			current.WriteByte(' ')
		case depth > 0:
			current.WriteString(text)
		}
		switch text {
		case "(":
			depth++
		case ")":
			depth--
		}
	}
	return all
}
