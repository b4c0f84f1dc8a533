package dialect

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/syntax"
)

// literalsOnly is an Evaluator that needs no DuckDB.
type literalsOnly struct{}

func (literalsOnly) Fold(n *syntax.Node) *syntax.Node    { return n }
func (literalsOnly) RowCount(*syntax.Node) (int64, bool) { return 0, false }
func (literalsOnly) Indexed(*syntax.Node, int) bool      { return false }
func (literalsOnly) Stopped() bool                       { return false }

// written returns the SQL for an expression over the columns i, s and d, or "" if it is refused.
func written(engine string, expression *syntax.Node) string {
	d, _ := For(engine)
	columns := []change.Column{
		syntax.EngineColumn("i", "INTEGER"), syntax.EngineColumn("s", "VARCHAR"), syntax.EngineColumn("d", "DATE"),
	}
	table := &Table{Columns: columns, Def: &change.Table{Columns: columns}, Relation: "t", Dialect: &d}
	q := syntax.Select(nil, &syntax.Node{Type: syntax.TypeTable, Leaf: table, ColumnNames: []string{"i", "s", "d"}})
	q.Items = []*syntax.Node{expression.As("x")}
	q.Grouped = expression.Aggregate
	statement, ok := Write(literalsOnly{}, q, nil, false)
	if !ok {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(statement.Query, "SELECT "), " AS x FROM t AS t1")
}

func TestWhatIsSentForAFunction(t *testing.T) {
	i, s, d := syntax.Column("i"), syntax.Column("s"), syntax.Column("d")
	one := syntax.Literal("INTEGER", "1")
	text := func(value string) *syntax.Node { return syntax.Literal("VARCHAR", value) }
	for _, test := range []struct {
		engine     string
		expression *syntax.Node
		want       string
	}{
		{"postgres", syntax.Call("+", i, one), `(CAST(t1."i" AS bigint) + 1)`},
		{"sqlite", syntax.Call("+", i, one), ""}, // which overflows into a float
		{"postgres", syntax.Call("/", i, one), ""},
		{"postgres", syntax.Call("no_such_function", i), ""},
		{"trino", syntax.Call("~~", s, text("a%")), `(t1."s" LIKE 'a%')`},
		{"trino", syntax.Operator(syntax.TypeNot, syntax.Call("~~", s, text("it's"))), `(NOT (t1."s" LIKE 'it''s'))`},
		{"trino", syntax.Call("~~", s, text("a_")), ""},
		{"trino", syntax.Call("~~", s, s), ""},
		{"trino", syntax.Call("day", d), `extract(day FROM t1."d")`},
		{"postgres", syntax.Call("month", d), `CAST(extract(month FROM t1."d") AS bigint)`},
		{"trino", syntax.Call("week", d), ""},
		{"sqlite", syntax.Call("year", d), ""},
		{"mysql", syntax.Operator(syntax.TypeCoalesce, i, one), "coalesce(t1.`i`, 1)"},
		{"mysql", syntax.Operator(syntax.TypeCoalesce, i, s), ""},
		{"mysql", syntax.CountRows(), "count(*)"},
		{"postgres", syntax.Aggregate("sum", i), `CAST(sum(t1."i") AS numeric)`},
		{"postgres", syntax.Aggregate("sum", s), ""},
		{"mysql", syntax.Aggregate("max", s), ""}, // which sorts by a prefix of long text
		{"sqlite", syntax.Aggregate("max", s), `+max((t1."s" COLLATE BINARY))`},
	} {
		if got := written(test.engine, test.expression); got != test.want {
			t.Errorf("%s, %s\n got: %s\nwant: %s", test.engine, syntax.Fingerprint(test.expression), got, test.want)
		}
	}
}
