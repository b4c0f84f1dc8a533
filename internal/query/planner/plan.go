// Package planner decides which parts of a query its backends run, and runs the query.
//
// It takes a resolved tree, whose leaves are tables, through these steps:
//
//   - rename.go renames columns, so that expressions can be moved.
//   - barrier.go removes the security barriers that are not needed.
//   - simplify.go merges subqueries and drops unused columns.
//   - pushdown.go replaces the largest parts that one backend can run by fetches.
//   - joins.go chooses the joins that backends run, by what statistics.go learns from them.
//   - bounds.go lets the scan of a table without SQL leave out files, and count.go lets such a table count itself.
//   - partial.go has backends do a first round of an aggregate, and topn.go of a LIMIT.
//   - keys.go filters a large fetch by the join keys that a small one returns.
//   - narrow.go has DuckDB try sums of products in 64 bits.
//   - run.go starts the fetches, and has DuckDB run what is left over their rows.
//
// Any step may give up. Where a query cannot be bound, its subqueries are planned alone, and in the end a table is read
// whole. A plan whose column types differ from the query's is not run.
package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// planner holds the state of planning one query. It implements dialect.Evaluator.
type planner struct {
	*Session
	lastID int
	// columns has the types of the bound columns that belong to tables.
	columns map[string]change.Column
	// folded has the value of each constant expression, by its fingerprint.
	folded sync.Map
	// failed means that the query at hand cannot be bound, or has grown too large.
	failed      bool
	copiedNodes int
	edges       []keyEdge
	trial       trial
	// existenceTests has the subqueries of which it only matters whether they have a row.
	existenceTests map[*syntax.Node]bool
}

// trial is a plan that reads only the first rows of a table. See topn.go.
type trial struct {
	allowed bool
	// query is the whole statement, once it is bound.
	query *syntax.Node
	// rows is how many the plan has to give for its answer to be right. It is zero if the plan is no trial.
	rows int64
}

// noPushDownNote goes with an answer whose plan was found wrong.
const noPushDownNote = "nothing could be pushed down, so each table was read whole"

// plan returns a query whose leaves are fetches, or tables in the engine's file.
func (p *planner) plan(q *syntax.Node, columns []change.Column) (*syntax.Node, error) {
	defer time.AfterFunc(planningTimeout, func() { p.Abort(queryapi.ErrTooComplex) }).Stop()
	if !p.NoPushDown {
		planned := p.optimize(q.Clone(), columns, true)
		syntax.DropUnusedColumns(planned)
		sameType := func(a, b change.Column) bool { return a.Native == b.Native }
		if planned.Passthrough || !q.Contains(needsPlan) || slices.EqualFunc(columns, p.describe(planned), sameType) {
			q = planned
		} else {
			p.edges, p.trial = nil, trial{}
			p.Summary.AddNote(noPushDownNote)
		}
	}
	var err error
	q.Walk(func(n *syntax.Node) bool {
		if isRemote(n) && !p.fetchLeaf(n) {
			err = fmt.Errorf("no SQL can be written for %s", catalog.TableOf(n).Def.Name)
		}
		return !p.Stopped()
	})
	return q, cmp.Or(context.Cause(p.Context), err)
}

// Statements plans a query without running it, and returns the SQL that its fetches start from.
func (s *Session) Statements(q *syntax.Node, columns []change.Column) (statements []string, _ error) {
	p := s.newPlanner()
	q, err := p.plan(q, columns)
	if err != nil {
		return nil, err
	}
	for _, f := range fetchesOf(q) {
		if f.backend != nil {
			statement, _ := dialect.Write(p, f.query, nil, false)
			statements = append(statements, statement.Query)
		}
	}
	return statements, nil
}

func (s *Session) newPlanner() *planner {
	return &planner{Session: s, columns: map[string]change.Column{}, existenceTests: map[*syntax.Node]bool{}}
}

// needsPlan reports whether DuckDB would do needless work if it ran a node as it is.
func needsPlan(n *syntax.Node) bool { return isRemote(n) || n.Barrier }

func isRemote(n *syntax.Node) bool {
	t := catalog.TableOf(n)
	return t != nil && !t.InEngine()
}

// optimize plans a query with the given result columns. They are nil for a correlated subquery, of which
// only the subqueries are planned. Top means that q is the whole statement.
func (p *planner) optimize(q *syntax.Node, columns []change.Column, top bool) *syntax.Node {
	if p.Stopped() || !q.Contains(needsPlan) {
		return q
	}
	named := func(planned *syntax.Node) *syntax.Node {
		if top {
			return planned
		}
		outer := syntax.Select(syntax.Outputs(planned), syntax.DerivedTable(planned))
		for i, item := range outer.Items {
			item.Alias = columns[i].Name
		}
		return outer
	}
	if columns != nil && canSendUnbound(q) {
		whole := p.newFetch(q, columns, lists.Map(columns, func(change.Column) string { return p.newID() }))
		if whole != nil {
			return named(whole)
		}
	}
	if columns != nil {
		bound := q.Clone()
		p.failed = false
		(renamer{p}).query(bound, nil)
		if !p.failed {
			p.openBarriers(bound, top)
			bound = p.simplify(bound)
			pruneColumns(bound)
			if top && p.trial.allowed {
				p.trial.query = bound
			}
			bound = p.pushDown(bound)
		}
		if !p.failed {
			p.findKeyEdges(bound, nil)
			return named(bound)
		}
		p.trial = trial{}
	}
	for _, slot := range q.Subqueries() {
		if (*slot).Contains(needsPlan) && !p.Stopped() {
			*slot = p.optimize(*slot, p.describe(*slot), false)
		}
	}
	return q
}

// canSendUnbound reports whether a query can go as it is to a cache that runs plans. A query that reads a barrier is
// bound first, so that its leakproof conditions get inside.
func canSendUnbound(q *syntax.Node) bool {
	_, runsPlans := backendOf(q).(catalog.PlanRunner)
	readsBarrier := !q.Barrier && q.Contains(syntax.IsBarrier)
	// A cache would repeat values that should differ each time.
	return runsPlans && !readsBarrier && !q.Contains(syntax.IsVolatile)
}

// describe returns the result columns of a query, or nil if DuckDB refuses it.
func (p *planner) describe(q *syntax.Node) []change.Column {
	columns, _ := p.Describe(q)
	return columns
}

func (p *planner) newID() string {
	p.lastID++
	return "c" + strconv.Itoa(p.lastID)
}

// copyItem copies a select item for use inside an expression.
func (p *planner) copyItem(item *syntax.Node) *syntax.Node {
	item.Walk(func(n *syntax.Node) bool {
		p.copiedNodes += n.Weight()
		return p.copiedNodes < syntax.MaxNodes
	})
	if p.copiedNodes >= syntax.MaxNodes || p.Stopped() {
		p.failed = true
		return syntax.Literal("INTEGER", "0")
	}
	return item.As("")
}

// sendable reports whether one backend can run a bound query.
func (p *planner) sendable(q *syntax.Node) bool {
	if p.Stopped() || backendOf(q) == nil || len(syntax.OuterColumns(q)) > 0 {
		return false
	}
	_, ok := dialect.Write(p, q, nil, false)
	return ok
}

// pushWhole returns a query that fetches all of q from its backend, or nil.
func (p *planner) pushWhole(q *syntax.Node) *syntax.Node {
	// A reader is shown no error of a source's, and so would not learn what is wrong with their own items.
	hidesErrors := p.Guarded() && !q.Placed && slices.ContainsFunc(q.Items, dialect.CanFail)
	if hidesErrors || !p.sendable(q) {
		return nil
	}
	var columns []change.Column
	for _, item := range q.Items {
		if c, known := p.columns[item.ColumnID()]; known {
			columns = append(columns, c)
		}
	}
	if columns == nil || len(columns) < len(q.Items) {
		columns = p.describe(q)
	}
	return p.newFetch(q, columns, syntax.Outputs(q))
}

// newFetch returns a query that fetches q and names its columns ids, or nil if q cannot be sent.
func (p *planner) newFetch(q *syntax.Node, columns []change.Column, ids []string) *syntax.Node {
	if columns == nil || slices.ContainsFunc(columns, func(c change.Column) bool { return !dialect.IsPortable(c) }) {
		return nil
	}
	if _, ok := dialect.Write(p, q, columns, false); !ok {
		return nil
	}
	f := &fetch{
		columns:  columns,
		backend:  backendOf(q),
		query:    q,
		filtered: q.Contains(func(n *syntax.Node) bool { return n.Where != nil || n.Having != nil || n.HasLimit() }),
	}
	whole := syntax.Select(ids, &syntax.Node{
		Type:        syntax.TypeTable,
		Alias:       p.newID(),
		ColumnNames: ids,
		Leaf:        f,
		Fetched:     true,
	})
	whole.Passthrough = true
	return whole
}

// fetchLeaf replaces a table by a fetch of all its rows. It returns false if no SQL can be written.
func (p *planner) fetchLeaf(n *syntax.Node) bool {
	t := catalog.TableOf(n)
	source := &syntax.Node{
		Type:        syntax.TypeTable,
		Alias:       p.newID(),
		Leaf:        t,
		ColumnNames: make([]string, len(n.ColumnNames)),
	}
	f := &fetch{table: t, backend: t.Backend}
	var names, ids []string
	for i, name := range n.ColumnNames {
		if name != "" {
			source.ColumnNames[i] = p.newID()
			names = append(names, name)
			ids = append(ids, source.ColumnNames[i])
			f.picked = append(f.picked, i)
			f.columns = append(f.columns, t.Columns[i])
		}
	}
	f.query = syntax.Select(ids, source)
	if names == nil && f.backend == nil {
		names = []string{""}
		f.picked = []int{0}
		f.columns = t.Columns[:1]
	} else if names == nil {
		names = []string{""}
		f.columns = []change.Column{syntax.EngineColumn("one", "INTEGER")}
	}
	if f.backend != nil && !p.sendable(f.query) {
		return false
	}
	n.Leaf = f
	n.Fetched = true
	n.ColumnNames = names
	return true
}

// backendOf returns the backend that can read all the tables of a node, or nil.
func backendOf(n *syntax.Node) (backend catalog.Backend) {
	mixed := n.Contains(func(m *syntax.Node) bool {
		if m.Type != syntax.TypeTable {
			return false
		}
		t := catalog.TableOf(m)
		if t == nil || t.Backend == nil {
			return true
		}
		backend = cmp.Or(backend, t.Backend)
		cache, runsPlans := backend.(catalog.PlanRunner)
		return t.Backend != backend && (!runsPlans || !cache.Joins(t.Backend))
	})
	if mixed {
		return nil
	}
	return backend
}
