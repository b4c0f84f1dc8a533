// Package binder reads PostgreSQL's SELECT, and makes the tree that gives its answer in the engine.
//
// PostgreSQL's own grammar parses a query. The binder then finds what each name stands for, and has the package builtin
// give each expression its type. In the tree that results, each column has a name of its own, and there is no star and
// no reference to a position or an alias. Whatever has no translation is refused, with its place in the text.
package binder

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Catalog has all that a query can name.
type Catalog interface {
	Relation(Name) (*Relation, error)
	// Macro returns a function of the catalog or the session as an expression in SQL over $1, $2 and so on, of which
	// those that a call leaves out are NULL. It returns "" if there is none of the name.
	Macro(name string) (sql string, _ error)
	// OID finds the object that a text means as a regclass, a regtype or a regnamespace.
	OID(of datum.Base, name string) (int64, error)
}

// The macros that give the name of an object by its OID, and its OID by its name. The type's name follows each.
const NameMacro, OIDMacro = "name of ", "to_"

// Relation is a table, a view or a subquery.
type Relation struct {
	// Source is a table reference with ColumnNames, which the Columns refer to.
	Source  *syntax.Node
	Columns []builtin.Field
	// Key has the indexes of the primary key's columns.
	Key []int
}

// Table returns the relation that reads a leaf.
func Table(leaf *syntax.Node, key []int) *Relation {
	r := &Relation{Source: leaf, Key: key}
	for i, c := range leaf.Leaf.LeafColumns() {
		value := new(builtin.Builder).FromColumn(syntax.Column(leaf.ColumnNames[i]), c)
		r.Columns = append(r.Columns, builtin.Field{Name: c.Name, Expr: value})
	}
	return r
}

// Parameter is the value of a placeholder.
type Parameter struct {
	// Type is empty for a parameter that takes its type as a constant in quotes does.
	Type datum.Type
	// Value is PostgreSQL's text, or nil for NULL.
	Value *string
}

// Purpose says what reads the columns of a query.
type Purpose int

// The purposes.
const (
	// ForAnswer has each column in the text of an answer.
	ForAnswer Purpose = iota
	// ForStorage has each column as the engine stores its type.
	ForStorage
	// ForView may have a column in several parts, which only another query can read.
	ForView
)

// Options say how a statement is bound.
type Options struct {
	Catalog    Catalog
	Session    datum.Session
	Purpose    Purpose
	Parameters []Parameter
	// Describing means that the query will not run, so that its parameters need no values.
	Describing bool
}

// Result is a bound statement. Its Source is a derived table.
type Result struct {
	Relation
	// Parameters has the type of each.
	Parameters []datum.Type
	// Operands has the types of the columns that the query computes with, sorts or groups by, and does not only select.
	Operands []datum.Type
	// Size is its weight against syntax.MaxNodes.
	Size int
}

// Query returns the tree.
func (r *Result) Query() *syntax.Node { return r.Source.Subquery }

// StoredColumns returns the columns of a query that is bound ForStorage.
func (r *Relation) StoredColumns() (all []change.Column) {
	for _, c := range r.Columns {
		all = append(all, c.Type.Column(c.Name))
	}
	return all
}

// ErrTooLarge refuses a query of more than syntax.MaxNodes.
var ErrTooLarge = queryapi.Errorf(queryapi.TooComplex, "with its views in place, the query has more than %d parts",
	syntax.MaxNodes).Fixf("split it, or give a view a full cache")

// binder binds one statement. After an error it goes on, and what it returns is void.
type binder struct {
	builtin.Builder
	ctx     context.Context
	options Options
	// sql is the text at hand. It is empty in a macro, whose arguments then stand for the parameters.
	sql       string
	arguments []builtin.Expr
	// parameters has the type of each, once it is known.
	parameters []datum.Type
	operands   []datum.Type

	lastID int
	// owners has the query that reads each column.
	owners map[string]*level
	// enums has those of the tables so far, by name.
	enums map[string]datum.Type
	// sizes has the weight of each tree so far. Trees share their nodes until the end.
	sizes map[*syntax.Node]int
}

// Bind resolves all names and types of a statement.
func Bind(ctx context.Context, s *Statement, o Options) (*Result, error) {
	b := newBinder(ctx, o)
	b.sql = s.SQL
	q := b.query(s.Select, nil)
	if len(q.targets) == 0 {
		b.Refuse("a query without columns")
	}
	relation := b.export(q, map[Purpose]func(builtin.Expr) builtin.Expr{
		ForAnswer:  b.ForAnswer,
		ForStorage: func(e builtin.Expr) builtin.Expr { return b.Settle(b.Resolve(e)) },
		ForView:    b.Resolve,
	}[o.Purpose])
	return b.result(relation)
}

func newBinder(ctx context.Context, o Options) *binder {
	b := &binder{
		ctx:     ctx,
		options: o,
		owners:  map[string]*level{},
		enums:   map[string]datum.Type{},
		sizes:   map[*syntax.Node]int{},
	}
	b.Builder = builtin.Builder{Session: o.Session, Objects: b}
	for _, p := range o.Parameters {
		b.parameters = append(b.parameters, p.Type)
	}
	return b
}

// result ends the binding.
func (b *binder) result(relation *Relation) (*Result, error) {
	size := b.measure(relation.Source)
	if b.Err != nil {
		return nil, b.Err
	}
	relation.Source = relation.Source.Clone()
	for i, t := range b.parameters {
		b.parameters[i].Base = cmp.Or(t.Base, datum.Text)
	}
	return &Result{Relation: *relation, Parameters: b.parameters, Operands: b.operands, Size: size}, nil
}

func (b *binder) newID() string {
	b.lastID++
	if b.lastID > 5*syntax.MaxNodes {
		b.Fail(ErrTooLarge)
	}
	return "v" + strconv.Itoa(b.lastID)
}

// measure returns the weight of a tree as it would be printed, and fails if that is too great.
func (b *binder) measure(n *syntax.Node) int {
	if size, known := b.sizes[n]; known {
		return size
	}
	size := 0
	for slot := range n.Slots {
		size += b.measure(*slot)
	}
	size = n.Weight() + size*n.Repeats()
	if size > syntax.MaxNodes {
		b.Fail(ErrTooLarge)
		size = syntax.MaxNodes
	}
	b.sizes[n] = size
	return size
}

// locate gives an error that has just arisen the place of a part of the text. It is deferred while that part is bound.
func (b *binder) locate(part proto.Message) {
	if b.Err != nil && queryapi.SQLErrorOf(b.Err).Position == 0 {
		b.Err = queryapi.At(b.Err, Position(b.sql, part))
	}
}

// operand records that the query computes with a value.
func (b *binder) operand(e builtin.Expr) {
	if !slices.ContainsFunc(b.operands, e.Type.Same) {
		b.operands = append(b.operands, e.Type)
	}
}

// Key returns what a value is sorted and grouped by.
func (b *binder) Key(e builtin.Expr) *syntax.Node {
	b.operand(e)
	return b.Builder.Key(e)
}

// stopped reports whether there is an error, or the query has been cancelled.
func (b *binder) stopped() bool {
	if b.ctx.Err() != nil {
		b.Fail(context.Cause(b.ctx))
	}
	return b.Err != nil
}

// OID implements builtin.Objects.
func (b *binder) OID(of datum.Base, name string) (int64, error) {
	return b.options.Catalog.OID(of, name)
}

// OIDOf implements builtin.Objects.
func (b *binder) OIDOf(of datum.Base, name builtin.Expr) builtin.Expr {
	oid, _ := b.macro(OIDMacro+string(of), name)
	return oid
}

// NameOf implements builtin.Objects.
func (b *binder) NameOf(oid builtin.Expr) builtin.Expr {
	macro := NameMacro + string(oid.Type.Base)
	if oid.Type.Array {
		macro += "[]"
	}
	oid.Type.Base = datum.OID
	name, _ := b.macro(macro, oid)
	return name
}

// macro calls a function of the catalog.
func (b *binder) macro(name string, arguments ...builtin.Expr) (_ builtin.Expr, exists bool) {
	sql, err := b.options.Catalog.Macro(name)
	if err != nil {
		return b.Fail(err), true
	}
	if sql == "" {
		return builtin.Untyped(nil), false
	}
	s, err := Parse("SELECT " + sql)
	if err != nil {
		return b.Fail(err), true
	}
	defer func(sql string, arguments []builtin.Expr) { b.sql, b.arguments = sql, arguments }(b.sql, b.arguments)
	b.sql, b.arguments = "", arguments
	sc := newScope(nil)
	sc.clause = inTargets
	return b.expr(s.Select.TargetList[0].GetResTarget().Val, sc), true
}

func (b *binder) inMacro() bool { return b.sql == "" }
