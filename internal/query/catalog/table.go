// Package catalog finds and describes the tables that a query can read, and holds the connections to their locations.
//
// What it learns of a location is kept for MetadataTTL, and forgotten after any failure there.
package catalog

import (
	"context"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// Backend runs the parts of a query that the planner gives it. It is a Source, which is a connector.Selector, or a
// PlanRunner.
type Backend interface {
	// Name is shown in plans and errors.
	Name() string
}

// PlanRunner is a view with a partial cache. It takes a query's tree as it is, and may give an earlier answer to it.
type PlanRunner interface {
	Backend
	// Joins reports whether a query for this backend may also read the tables of another.
	Joins(Backend) bool
	// RunPlan emits the rows of q. The statement has its columns, and a text that is equal for equal queries.
	RunPlan(ctx context.Context, q *syntax.Node, statement *change.Table, emit func(*change.Batch) error) error
}

// Table is a leaf of a resolved query. It has a Backend or a Scan. With neither, it is in the engine's own file.
type Table struct {
	dialect.Table
	Backend Backend
	// Scan emits the rows of a table that cannot be queried by SQL. It is given Def or, if that Prunes, a part of it.
	// Origin names the place in plans.
	Scan   func(ctx context.Context, wanted *change.Table, emit func(*change.Batch) error) error
	Origin string

	described time.Time
	// indexed has the names of the columns that lead an index, once they have been asked for. Its Source guards it.
	indexed map[string]bool
}

// NewTable gives a source's columns the types that they have in a query.
func NewTable(def *change.Table) *Table {
	t := &Table{Table: dialect.Table{Def: def}}
	for _, c := range def.Columns {
		seen := dialect.SeenColumn(def.Engine, c)
		seen.NotNull, seen.Remedy = c.NotNull, c.Remedy
		t.Columns = append(t.Columns, seen)
	}
	return t
}

// TableOf returns the table that a node reads, or nil.
func TableOf(n *syntax.Node) *Table {
	t, _ := n.Leaf.(*Table)
	return t
}

// InEngine reports whether the table is in the engine's own file.
func (t *Table) InEngine() bool { return t.Backend == nil && t.Scan == nil }

// Leaf returns a table reference that reads all columns.
func (t *Table) Leaf() *syntax.Node {
	names := make([]string, len(t.Columns))
	for i := range names {
		names[i] = "t" + strconv.Itoa(i)
	}
	return &syntax.Node{Type: syntax.TypeTable, Leaf: t, ColumnNames: names}
}
