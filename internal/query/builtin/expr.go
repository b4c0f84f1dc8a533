// Package builtin has PostgreSQL's functions, operators and casts, and says how the engine computes each.
//
// A function or an operator is one entry of one table, which table.go puts together from the files for each subject.
// An entry has PostgreSQL's signature, and one of three ways to get PostgreSQL's answer:
//
//   - SQL, where DuckDB's own functions give it for every value.
//   - Go, which the engine calls back for each row. That is slower, and is exact where DuckDB would differ.
//   - Build, which chooses by the types and the constants of a call.
//
// What is not in the table is refused. The package dialect says which calls may be sent to sources. To add a function,
// add its entry and some calls in testdata/answers.sql of the package query, which a real PostgreSQL judges.
package builtin

import (
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Expr is an expression with its type. Its nodes may be shared with other expressions, and so must not be changed.
type Expr struct {
	Node *syntax.Node
	Type datum.Type
	// Scale computes the scale that a fixed numeric is shown in, where that differs from row to row, as it does for
	// coalesce(price, 0). The engine can then still do the arithmetic. Scale means nothing where Node is NULL.
	Scale *syntax.Node
	// Fields are those of a record, which has no Node.
	Fields []Field
	// Missing, if it is set, holds where a record is NULL, as an outer join has found no row for it.
	Missing *syntax.Node
	// Elements are those of an array, if they are known.
	Elements []Expr
	// Infer is told the type that a parameter without one is given.
	Infer func(datum.Type)
}

// Field is a column of a query or of a record.
type Field struct {
	Name string
	Expr
	// Description is that of the column which the field passes on.
	Description string
}

// Objects finds the objects that the types regclass, regtype and regnamespace stand for.
type Objects interface {
	// OID returns that of a name.
	OID(of datum.Base, name string) (int64, error)
	// OIDOf returns that of a name which is computed, or NULL.
	OIDOf(of datum.Base, name Expr) Expr
	// NameOf returns the text of such a value, or of each element of an array of them.
	NameOf(Expr) Expr
}

// Builder makes expressions. After an error it goes on, and what it returns is void.
type Builder struct {
	datum.Session
	Objects Objects
	Err     error
	// lambdas counts the variables of lambdas, to name them.
	lambdas int
}

// Fail records an error, unless there is one already.
func (b *Builder) Fail(err error) Expr {
	if b.Err == nil {
		b.Err = err
	}
	return Untyped(nil)
}

// Failf is Fail with a new error.
func (b *Builder) Failf(state queryapi.State, format string, args ...any) Expr {
	return b.Fail(queryapi.Errorf(state, format, args...))
}

// Refuse fails for something that PostgreSQL has.
func (b *Builder) Refuse(construct string) Expr { return b.Fail(unsupported(construct)) }

func unsupported(construct string) error {
	return queryapi.Errorf(queryapi.Unsupported, "%s is not supported", construct)
}

// Typed returns an expression of a type without parameters.
func Typed(base datum.Base, n *syntax.Node) Expr { return Expr{Node: n, Type: datum.Of(base)} }

// Untyped returns a constant in quotes, or NULL for nil.
func Untyped(text *string) Expr {
	return Typed(datum.Unknown, &syntax.Node{Class: syntax.ClassConstant, Native: "VARCHAR", Text: text})
}

// Null returns the NULL of a type.
func Null(t datum.Type) Expr {
	return Expr{Node: &syntax.Node{Class: syntax.ClassConstant, Native: t.Storage()}, Type: t}
}

// Constant returns a value as an expression. A numeric gets the precision and the scale of its value.
func Constant(t datum.Type, value any) Expr {
	switch v := value.(type) {
	case nil:
		return Null(t)
	case datum.Numeric:
		if precision := max(v.Magnitude(), 1) + v.Scale(); t.IsFree() && v.IsFinite() &&
			precision <= datum.MaxPrecision {
			t = datum.Fixed(precision, v.Scale())
		}
	case []any:
		array := Expr{Node: fromText(syntax.Literal("VARCHAR", datum.Encode(t, v)), t), Type: t, Elements: []Expr{}}
		for _, element := range v {
			array.Elements = append(array.Elements, Constant(t.Element(), element))
		}
		return array
	}
	return Expr{Node: syntax.Literal(t.Storage(), datum.Encode(t, value)), Type: t}
}

// TextConstant returns a constant of the type text.
func TextConstant(text string) Expr { return Constant(datum.Of(datum.Text), text) }

// IntConstant returns a constant of the type integer.
func IntConstant(n int) Expr { return Typed(datum.Int4, syntax.Literal("INTEGER", strconv.Itoa(n))) }

// BoolConstant returns true or false.
func BoolConstant(value bool) Expr { return Constant(datum.Of(datum.Bool), value) }

// IsNull reports whether the expression is the constant NULL.
func (e Expr) IsNull() bool { return e.Node != nil && syntax.IsNull(e.Node) }

// ValueOf returns the value of a constant that is not NULL.
func ValueOf[T any](e Expr) (value T, isConstant bool) {
	if e.Node == nil || e.Node.Class != syntax.ClassConstant || e.Node.Text == nil {
		return value, false
	}
	decoded, err := datum.Decode(e.Type, *e.Node.Text)
	value, isConstant = decoded.(T)
	return value, isConstant && err == nil
}

// With returns an expression of the same type and scale with another node.
func (e Expr) With(n *syntax.Node) Expr { return Expr{Node: n, Type: e.Type, Scale: e.Scale} }

// Map returns the expression with a replacement for each of its nodes, in an order that depends only on its shape.
func (e Expr) Map(replace func(*syntax.Node) *syntax.Node) Expr {
	mapped := Expr{Type: e.Type}
	if e.Node != nil {
		mapped.Node = replace(e.Node)
	}
	if e.Scale != nil {
		mapped.Scale = replace(e.Scale)
	}
	if e.Missing != nil {
		mapped.Missing = replace(e.Missing)
	}
	for _, f := range e.Fields {
		mapped.Fields = append(mapped.Fields, Field{Name: f.Name, Expr: f.Map(replace)})
	}
	return mapped
}

// Nodes lists the nodes that Map visits.
func (e Expr) Nodes() (all []*syntax.Node) {
	e.Map(func(n *syntax.Node) *syntax.Node {
		all = append(all, n)
		return n
	})
	return all
}

func nodesOf(all []Expr) (nodes []*syntax.Node) {
	for _, e := range all {
		nodes = append(nodes, e.Node)
	}
	return nodes
}

// FromColumn returns the value of a table's column. The column may have PostgreSQL's text in place of its type's
// storage, as the answers of other hubs do.
func (b *Builder) FromColumn(n *syntax.Node, c change.Column) Expr {
	t := datum.TypeOf(c)
	switch c.Native {
	case t.Storage():
		return Expr{Node: n, Type: t}
	case "VARCHAR":
		return b.input(Typed(datum.Text, n), t)
	}
	return Expr{Node: syntax.Cast(t.Storage(), n), Type: t}
}

// raise returns SQL for a Form that ends the query with an error.
func raise(err error) string {
	return "error(" + syntax.InForm(syntax.QuoteText(queryapi.Raised(err))) + ")"
}

// eachElement returns a list with a node for each element of an array.
func (b *Builder) eachElement(array Expr, compute func(element Expr) *syntax.Node) *syntax.Node {
	b.lambdas++
	name := "element" + strconv.Itoa(b.lambdas)
	body := compute(Expr{Node: syntax.Form(name, name), Type: array.Type.Element()})
	b.lambdas--
	return syntax.Form("list_transform", "list_transform($1, lambda "+name+": $2)", array.Node, body)
}
