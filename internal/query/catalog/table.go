// Package catalog finds and describes the tables that a query can read, and holds the connections to their locations.
//
// What it learns of a location is kept for MetadataTTL, and forgotten after any failure there.
package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// Backend runs the SQL that the planner writes for it. It is a Source, or a view with a partial cache.
type Backend interface {
	connector.Selector
	// Name is shown in plans and errors.
	Name() string
	// TakesEngineSQL reports whether the backend takes DuckDB's SQL, and so needs no dialect.
	TakesEngineSQL() bool
	// CachesAnswers reports whether the same SQL may get an earlier answer.
	CachesAnswers() bool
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
}

// NewTable gives a source's columns the names and types that they have in a query.
func NewTable(def *change.Table) *Table {
	t := &Table{Table: dialect.Table{Def: def}}
	for i, c := range def.Columns {
		seen := syntax.EngineColumn(c.Name, dialect.EngineTypeOf(def.Engine, c))
		seen.NotNull, seen.Remedy = c.NotNull, c.Remedy
		// DuckDB ignores case, and would take the first of two such columns for either.
		differsInCase := func(other change.Column) bool {
			return other.Name != c.Name && strings.EqualFold(other.Name, c.Name)
		}
		if slices.ContainsFunc(def.Columns, differsInCase) {
			seen.Name = fmt.Sprintf("%s_%d", c.Name, i+1)
		}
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
func (t *Table) Leaf(alias string) *syntax.Node {
	names := lists.Map(t.Columns, func(c change.Column) string { return c.Name })
	return &syntax.Node{Type: syntax.TypeTable, Alias: alias, Leaf: t, ColumnNames: names}
}
