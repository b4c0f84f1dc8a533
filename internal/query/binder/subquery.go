package binder

import (
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// subquery binds one in an expression. One that the query repeats gets the same tree again, with the same names for
// its columns, so that GROUP BY and DISTINCT find the two equal.
func (b *binder) subquery(n *pg.SubLink, sc *scope) builtin.Field {
	bound := b.newSubquery(n, sc)
	if sc.subqueries == nil || b.stopped() || bound.Node == nil || bound.Node.Contains(isRandom) {
		return bound
	}
	text, err := placeless(n)
	if err != nil {
		return builtin.Field{Expr: b.Fail(err)}
	}
	if _, known := sc.subqueries[text]; !known {
		sc.subqueries[text] = bound
	}
	return sc.subqueries[text]
}

// placeless returns a text that is equal for trees that differ only in their place in the statement.
func placeless(tree proto.Message) (string, error) {
	tree = proto.Clone(tree)
	Walk(tree, func(part proto.Message) bool {
		message := part.ProtoReflect()
		if location := message.Descriptor().Fields().ByName("location"); location != nil {
			message.Clear(location)
		}
		return true
	})
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(tree)
	return string(encoded), err
}

func (b *binder) newSubquery(n *pg.SubLink, sc *scope) builtin.Field {
	var left builtin.Expr
	if n.Testexpr != nil {
		left = b.expr(n.Testexpr, sc)
	}
	q := b.query(n.Subselect.GetSelectStmt(), sc)
	switch {
	case n.SubLinkType == pg.SubLinkType_EXISTS_SUBLINK:
		return builtin.Field{Name: "exists", Expr: b.exists(q)}
	case len(q.targets) != max(1, len(left.Fields)) || b.Err != nil:
		return builtin.Field{Expr: b.Failf(queryapi.SyntaxError, "subquery has too many or too few columns")}
	case n.SubLinkType == pg.SubLinkType_EXPR_SUBLINK:
		return builtin.Field{Name: q.targets[0].Name, Expr: b.scalar(q)}
	case n.SubLinkType == pg.SubLinkType_ARRAY_SUBLINK:
		return builtin.Field{Name: "array", Expr: b.arrayOf(q, sc)}
	}
	symbol := "="
	if n.OperName != nil {
		symbol = b.unqualified(n.OperName)
	}
	switch {
	case builtin.Opposites[symbol] == "":
		return builtin.Field{Expr: b.Refuse("the operator " + symbol + " with ANY or ALL over a subquery")}
	case n.SubLinkType == pg.SubLinkType_ALL_SUBLINK:
		return builtin.Field{Expr: builtin.Not(b.anyRow(left, builtin.Opposites[symbol], q, sc))}
	}
	return builtin.Field{Expr: b.anyRow(left, symbol, q, sc)}
}

func (b *binder) exists(q *query) builtin.Expr {
	inner := b.export(q, b.Resolve).Source.Subquery
	return builtin.Typed(datum.Bool, &syntax.Node{Class: syntax.ClassSubquery, SubqueryType: "EXISTS", Subquery: inner})
}

func (b *binder) scalar(q *query) builtin.Expr {
	r := b.export(q, func(e builtin.Expr) builtin.Expr { return b.Settle(b.Resolve(e)) })
	return r.Columns[0].With(&syntax.Node{Class: syntax.ClassSubquery, SubqueryType: "SCALAR",
		Subquery: r.Source.Subquery})
}

// arrayOf aggregates the rows of a query in its order.
func (b *binder) arrayOf(q *query, outer *scope) builtin.Expr {
	all, sc := b.selectAll(b.export(q, b.Resolve), outer)
	sc.from = all.node.From
	clauses := builtin.Clauses{Orders: b.orderOfRows(sc)}
	array := b.ApplyWith(clauses, "array_agg", all.targets[0].Expr)
	all.targets = []builtin.Field{{Expr: array}}
	if b.Err != nil {
		return array
	}
	return b.Coalesce(b.scalar(all), builtin.Constant(array.Type, []any{}))
}

// anyRow compares a value or a row with those of a query.
func (b *binder) anyRow(left builtin.Expr, symbol string, q *query, outer *scope) builtin.Expr {
	if left.Fields == nil {
		sought, key := b.Comparands(symbol, left, b.Resolve(q.targets[0].Expr))
		q.targets = []builtin.Field{{Expr: builtin.Typed(datum.Opaque, key)}}
		return builtin.Typed(datum.Bool, &syntax.Node{
			Class:        syntax.ClassSubquery,
			SubqueryType: "ANY",
			Comparison:   symbol,
			Child:        sought,
			Subquery:     b.export(q, unchanged).Source.Subquery,
		})
	}
	rows := b.export(q, b.Resolve)
	some := func(test func(builtin.Expr) builtin.Expr) builtin.Expr {
		found, _ := b.selectAll(rows, outer)
		found.node.Where = test(b.Compare(symbol, left, builtin.Record(found.targets))).Node
		return b.exists(found)
	}
	isNull := func(e builtin.Expr) builtin.Expr { return b.TestNull(syntax.TypeIsNull, e) }
	return b.Case(
		[]builtin.Expr{some(unchanged), some(isNull)},
		[]builtin.Expr{builtin.BoolConstant(true), builtin.Untyped(nil), builtin.BoolConstant(false)},
	)
}
