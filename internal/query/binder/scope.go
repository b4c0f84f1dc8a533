package binder

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// table is an item of FROM.
type table struct {
	name string
	// qualifier is the location and the schema that the query has named it with, unless it has an alias.
	qualifier string
	columns   []builtin.Field
	key       []int
	// nullable means that an outer join may find no row of it.
	nullable bool
	// scalar means that it is a function whose value its name stands for.
	scalar bool
}

// names are those that the items of FROM provide.
type names struct {
	tables []*table
	// columns are those of a star, and those that need no table's name.
	columns []builtin.Field
}

func (n names) and(other names) names {
	return names{slices.Concat(n.tables, other.tables), slices.Concat(n.columns, other.columns)}
}

// level is one SELECT.
type level struct {
	// clause names the one at hand.
	clause     string
	aggregates bool
	// sets counts the calls of set-returning functions.
	sets    int
	windows map[string]*pg.WindowDef
	// from is set once all of that clause is bound.
	from *syntax.Node
	// subqueries has those in the query's expressions by their text. It is nil unless expressions have to be matched.
	subqueries map[string]builtin.Field
}

// scope has the names that an expression can use.
type scope struct {
	names
	*level
	ctes  map[string]*cte
	outer *scope
}

func newScope(outer *scope) *scope { return &scope{level: new(level), outer: outer} }

// with returns a scope of the same query with other names.
func (sc *scope) with(visible names) *scope {
	return &scope{names: visible, level: sc.level, outer: sc.outer}
}

// A name is looked for as PostgreSQL does, and then in any case, as sources other than PostgreSQL keep the case of
// names that nobody quotes.
var matchers = []func(has, wanted string) bool{
	func(has, wanted string) bool { return has == wanted },
	func(has, wanted string) bool { return strings.EqualFold(datum.ClipName(has), wanted) },
}

func matching(fields []builtin.Field, name string, matches func(has, wanted string) bool) (found []builtin.Field) {
	for _, f := range fields {
		if matches(f.Name, name) {
			found = append(found, f)
		}
	}
	return found
}

// only returns the one field that a name has matched.
func (b *binder) only(found []builtin.Field, name string) builtin.Field {
	switch len(found) {
	case 0:
		return builtin.Field{Expr: b.Failf(queryapi.UndefinedColumn, "column %q does not exist", name)}
	case 1:
		return found[0]
	}
	return builtin.Field{Expr: b.Failf(queryapi.AmbiguousColumn, "column reference %q is ambiguous", name)}
}

// field finds one of a table's or a record's.
func (b *binder) field(fields []builtin.Field, name string) builtin.Field {
	for _, matches := range matchers {
		if found := matching(fields, name, matches); found != nil {
			return b.only(found, name)
		}
	}
	return b.only(nil, name)
}

// column finds what a reference without a star stands for: a column, or else a table's whole row.
func (b *binder) column(words []string, innermost *scope) builtin.Field {
	name := words[len(words)-1]
	if len(words) > 1 {
		return b.field(b.table(words[:len(words)-1], innermost).columns, name)
	}
	for _, matches := range matchers {
		for sc := innermost; sc != nil; sc = sc.outer {
			if found := matching(sc.columns, name, matches); found != nil {
				return b.only(found, name)
			}
		}
		if found := findTables(words, innermost, matches); len(found) == 1 {
			return builtin.Field{Name: name, Expr: b.wholeRow(found[0])}
		}
	}
	return b.only(nil, name)
}

func (b *binder) wholeRow(t *table) builtin.Expr {
	row := builtin.Record(t.columns)
	switch {
	case t.scalar:
		return t.columns[0].Expr
	case t.nullable && t.key == nil:
		return b.Refuse("a whole row without a key on the optional side of an outer join")
	case t.nullable:
		row.Missing = syntax.Operator(syntax.TypeIsNull, t.columns[t.key[0]].Node)
	}
	return row
}

// findTables returns those of the innermost scope that has any of a name.
func findTables(words []string, innermost *scope, matches func(has, wanted string) bool) (found []*table) {
	last := len(words) - 1
	qualifier := strings.Join(words[:last], ".")
	for sc := innermost; sc != nil && found == nil; sc = sc.outer {
		for _, t := range sc.tables {
			qualified := last == 0 ||
				strings.HasSuffix(strings.ToLower("."+t.qualifier), strings.ToLower("."+qualifier))
			if matches(t.name, words[last]) && qualified {
				found = append(found, t)
			}
		}
	}
	return found
}

func (b *binder) table(words []string, sc *scope) *table {
	name := strings.Join(words, ".")
	for _, matches := range matchers {
		switch found := findTables(words, sc, matches); len(found) {
		case 0:
		case 1:
			return found[0]
		default:
			b.Failf("42P09", "table reference %q is ambiguous", name)
		}
	}
	b.Failf(queryapi.UndefinedTable, "missing FROM-clause entry for table %q", name)
	return new(table)
}

// star returns the columns of * or of table.*, given the words before the star.
func (b *binder) star(words []string, sc *scope) []builtin.Field {
	if len(words) > 0 {
		return b.table(words, sc).columns
	}
	if sc.tables == nil {
		b.Failf(queryapi.SyntaxError, "SELECT * with no tables specified is not valid")
	}
	return sc.columns
}
