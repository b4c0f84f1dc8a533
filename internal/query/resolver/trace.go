package resolver

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Trace tells where a view's rows come from.
type Trace struct {
	View    string         `json:"view"`
	Views   []string       `json:"views,omitempty" doc:"Those that it reads, also through others"`
	Columns []TracedColumn `json:"columns"`
	Reads   []Origin       `json:"reads,omitempty" doc:"Each column that it uses, also in conditions and joins"`
}

// TracedColumn is a column of a view.
type TracedColumn struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitempty"`
	From        []Origin `json:"from,omitempty" doc:"The columns that its value is computed from"`
}

// Origin is a column of a location's table. A table of which no column is used has none.
type Origin struct {
	Location string `json:"location"`
	Schema   string `json:"schema,omitempty"`
	Table    string `json:"table,omitempty" doc:"Empty for a query in the location's own SQL"`
	Column   string `json:"column,omitempty"`
}

func (o Origin) String() string {
	parts := []string{o.Location, o.Schema, o.Table, o.Column}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// beginDescribing starts a request that reads no rows and no cache, with the right to see everything.
func (ns *Namespace) beginDescribing(ctx context.Context) (*Resolver, error) {
	r, err := ns.Begin(ctx, Request{Question: queryapi.Question{Describe: true}})
	if err == nil {
		r.describing = true
	}
	return r, err
}

// Trace asks a view's sources for their tables, unless it has done so within catalog.MetadataTTL.
func (ns *Namespace) Trace(ctx context.Context, v *View) (*Trace, error) {
	v.mu.Lock()
	known, traced := v.trace, v.traced
	v.mu.Unlock()
	if time.Since(traced) < catalog.MetadataTTL {
		return known, nil
	}
	lineage, err := ns.Lineage(v)
	if err != nil {
		return nil, err
	}
	r, err := ns.beginDescribing(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Abort(nil)
	relation, err := r.expandView(v)
	if err != nil {
		return nil, err
	}
	t := traceRelation(relation)
	t.View = v.Name
	t.Views = lists.Map(lineage.Views, func(below *View) string { return below.Name })
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trace, v.traced = t, time.Now()
	return t, nil
}

// tracer follows the columns of a bound tree down to its leaves.
type tracer struct {
	reads []Origin
	// ctes has the origins of each column of the common table expressions.
	ctes map[string][][]Origin
}

// traceScope has the origins of the columns that an expression can name.
type traceScope struct {
	columns map[string][]Origin
	outer   *traceScope
}

func traceRelation(relation *binder.Relation) *Trace {
	t := &tracer{ctes: map[string][][]Origin{}}
	sc := &traceScope{columns: map[string][]Origin{}}
	t.from(relation.Source, sc)
	trace := new(Trace)
	for _, c := range relation.Columns {
		column := TracedColumn{Name: c.Name, Description: c.Description}
		for _, n := range c.Nodes() {
			column.From = union(column.From, t.expr(n, sc))
		}
		trace.Columns = append(trace.Columns, column)
	}
	hasColumn := map[Origin]bool{}
	for _, o := range t.reads {
		table := Origin{o.Location, o.Schema, o.Table, ""}
		hasColumn[table] = hasColumn[table] || o.Column != ""
	}
	trace.Reads = slices.DeleteFunc(t.reads, func(o Origin) bool { return hasColumn[o] })
	return trace
}

// query returns the origins of each of its columns.
func (t *tracer) query(q *syntax.Node, outer *traceScope) (columns [][]Origin) {
	for _, cte := range q.With {
		t.ctes[cte.Name] = make([][]Origin, len(cte.Columns))
		// A recursive one may pass a value from column to column.
		for grown := true; grown; {
			found := t.query(cte.Query, outer)
			grown = !slices.EqualFunc(found, t.ctes[cte.Name], func(a, b []Origin) bool { return len(a) == len(b) })
			grown = grown && cte.Query.Type != syntax.TypeSelect
			t.ctes[cte.Name] = found
		}
	}
	if q.Type != syntax.TypeSelect {
		columns = t.query(q.Children[0], outer)
		for _, branch := range q.Children[1:] {
			for i, more := range t.query(branch, outer) {
				columns[i] = union(columns[i], more)
			}
		}
		return columns
	}
	sc := &traceScope{columns: map[string][]Origin{}, outer: outer}
	t.from(q.From, sc)
	for _, n := range slices.Concat([]*syntax.Node{q.Where, q.Having}, q.Groups, q.DistinctOn, q.Orders) {
		t.expr(n, sc)
	}
	return lists.Map(q.Items, func(item *syntax.Node) []Origin { return t.expr(item, sc) })
}

// from adds the columns of a table reference to a scope.
func (t *tracer) from(n *syntax.Node, sc *traceScope) {
	var columns [][]Origin
	switch {
	case n.Type == syntax.TypeJoin:
		t.from(n.Left, sc)
		t.from(n.Right, sc)
		t.expr(n.Condition, sc)
	case n.Leaf != nil:
		columns = t.leaf(catalog.TableOf(n))
	case n.Type == syntax.TypeTable:
		columns = t.ctes[n.TableName]
	case n.IsDerivedTable():
		columns = t.query(n.Subquery, sc)
	default:
		columns = slices.Repeat([][]Origin{t.expr(n, sc)}, len(n.ColumnNames))
	}
	for i, origins := range columns {
		sc.columns[n.ColumnNames[i]] = origins
	}
}

func (t *tracer) leaf(table *catalog.Table) [][]Origin {
	whole := Origin{Location: table.Origin, Schema: table.Def.Name.Schema, Table: table.Def.Name.Table}
	if table.Backend != nil {
		whole.Location = table.Backend.Name()
	}
	t.reads = union(t.reads, []Origin{whole})
	return lists.Map(table.Columns, func(c change.Column) []Origin {
		return []Origin{{whole.Location, whole.Schema, whole.Table, c.Name}}
	})
}

// expr returns the origins of an expression, and notes them as read.
func (t *tracer) expr(expression *syntax.Node, innermost *traceScope) (origins []Origin) {
	expression.Walk(func(n *syntax.Node) bool {
		if n.IsQuery() {
			origins = union(origins, slices.Concat(t.query(n, innermost)...))
			return false
		}
		for sc := innermost; sc != nil && n.Class == syntax.ClassColumn; sc = sc.outer {
			if found, known := sc.columns[n.Name]; known {
				origins = union(origins, found)
				break
			}
		}
		return true
	})
	t.reads = union(t.reads, origins)
	return origins
}
