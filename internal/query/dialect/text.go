package dialect

import (
	"strings"
	"sync"
	"unicode"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/syntax"
)

// writeLike takes only a constant pattern. MySQL and Trino get none with _ or \, as they differ in what one character
// is, and in escaping. SQLite's LIKE ignores case.
func writeLike(w *writer, n *syntax.Node) term {
	if !w.d.is("postgres", "duckdb", "mysql", "trino") || w.d.NotUTF8 || len(n.Children) != 2 {
		return w.refuse()
	}
	pattern := w.value(n.Children[1])
	if pattern.kind != change.Text || pattern.literal == nil {
		return w.refuse()
	}
	escapes := n.Name == "like_escape" && !strings.HasSuffix(*pattern.literal, `\`)
	special := `_\`
	if w.d.is("postgres") && escapes {
		special = ""
	} else if w.d.is("postgres", "duckdb") {
		special = `\`
	}
	t := w.soughtIn(n.Children[0], *pattern.literal)
	if t.kind != change.Text || strings.ContainsAny(*pattern.literal, special) {
		return w.refuse()
	}
	return boolean("(" + w.comparable(t, w.d.textEquality) + " LIKE " + pattern.sql + ")")
}

// capitals has, for each character, the others that lower turns into it.
var capitals = sync.OnceValue(func() map[rune][]rune {
	all := map[rune][]rune{}
	for _, cased := range unicode.CaseRanges {
		for r := rune(cased.Lo); r <= rune(cased.Hi); r++ {
			if lower := unicode.ToLower(r); lower != r {
				all[lower] = append(all[lower], r)
			}
		}
	}
	return all
})

func isLower(n *syntax.Node) bool { return n.Class == syntax.ClassFunction && n.Name == "lower" }

// soughtIn writes text that is only matched against the characters of a constant. A source's own lower depends on its
// locale. So in place of lower, as ILIKE has it, the source replaces just the capitals of those characters.
func (w *writer) soughtIn(n *syntax.Node, constant string) term {
	const maxReplacements = 64
	if !isLower(n) || n.IsConstant() {
		return w.value(n)
	}
	t := w.value(n.Children[0])
	if t.kind != change.Text || !w.d.is("postgres", "duckdb", "mysql") || w.d.NotUTF8 {
		return w.refuse()
	}
	sql := w.comparable(t, w.d.textEquality)
	var replaced, replacements []rune
	for i, r := range constant {
		if strings.IndexRune(constant, r) < i {
			continue
		}
		for _, capital := range capitals()[r] {
			sql = "replace(" + sql + ", '" + string(capital) + "', '" + string(r) + "')"
			replaced = append(replaced, capital)
			replacements = append(replacements, r)
		}
		if len(replaced) > maxReplacements {
			return w.refuse()
		}
	}
	// The engine has to agree, and to find no capital in the constant.
	lowered, _ := w.constantText(syntax.Call("lower", syntax.Literal("VARCHAR", string(replaced)+constant)))
	if lowered != string(replacements)+constant {
		return w.refuse()
	}
	return term{sql: w.d.textFromOrder.apply(sql), kind: change.Text}
}

// inPostgres writes a function by a form of PostgreSQL's, in which $1 stands for the first operand. Its operands and
// its result have the given kinds.
func inPostgres(form string, result change.Kind, operands ...change.Kind) func(*writer, *syntax.Node) term {
	return func(w *writer, n *syntax.Node) term {
		if !w.d.is("postgres") || w.d.NotUTF8 || len(n.Children) != len(operands) {
			return w.refuse()
		}
		written := make([]string, len(operands))
		for i, kind := range operands {
			t := w.value(n.Children[i])
			switch {
			case t.kind != kind:
				return w.refuse()
			case kind == change.Int:
				written[i] = "CAST(" + t.sql + " AS integer)"
			case t.literal != nil:
				written[i] = "CAST(" + t.sql + " AS text)"
			default:
				written[i] = t.sql
			}
		}
		t := term{sql: fill(form, written), kind: result}
		if result == change.Int {
			t.digits = 10
		}
		return t
	}
}

// writeTrim writes the functions that remove spaces.
func writeTrim(w *writer, n *syntax.Node) term {
	name, _, _ := strings.Cut(n.Form, "(")
	if name == "trim" {
		name = "btrim"
	}
	return inPostgres(name+"($1)", change.Text, change.Text)(w, n)
}

// writeSubstring writes what the engine computes, whose place and length are constants above zero.
func writeSubstring(w *writer, n *syntax.Node) term {
	t := w.value(n.Children[0])
	if t.kind != change.Text || !w.d.is("postgres", "mysql") || w.d.NotUTF8 {
		return w.refuse()
	}
	sql := "substr(" + w.branch(t)
	for _, bound := range n.Children[1:] {
		sql += w.limitClause(", ", bound)
	}
	return term{sql: sql + ")", kind: change.Text, digits: t.digits}
}

// writeContains writes = ANY over a column of PostgreSQL's that is an array of integers or of text.
func writeContains(w *writer, n *syntax.Node) term {
	sought := w.value(n.Children[0])
	array := w.value(n.Children[1])
	if !w.d.is("postgres") || array.column == nil || n.Children[1].ColumnID() == "" {
		return w.refuse()
	}
	element := map[string]change.Kind{
		"smallint[]": change.Int, "integer[]": change.Int, "bigint[]": change.Int, "text[]": change.Text,
	}[array.column.Native]
	if element == "" || element != sought.kind {
		return w.refuse()
	}
	return boolean("(" + w.comparable(sought, w.d.textOrder) + " = ANY(" + array.sql + "))")
}
