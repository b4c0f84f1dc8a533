package resolver

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/planner"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/query/upgrade"
	"github.com/millrace/millrace/internal/queryapi"
)

// View is a query with a name. It runs with the right to read everything.
type View struct {
	Name, Query string
	// At, if it is set, is the location that runs Query, which is then in that location's SQL.
	At       string
	Readers  []string
	Policies []Policy
	// Description is the view's, and Columns has those of its columns by their names.
	Description string
	Columns     map[string]string
	// NeedsReview, if it is set, says why the view is refused.
	NeedsReview string
	// Migrated means that the query is as the upgrade from DuckDB's SQL has left it.
	Migrated bool
	// GuessedTables stand in the view's Lineage for those of a Query that cannot be parsed.
	GuessedTables []binder.Name
	// Cache is nil for a view without one.
	Cache ViewCache

	lineage atomic.Pointer[Lineage]

	mu        sync.Mutex
	columns   []change.Column
	described time.Time
	trace     *Trace
	traced    time.Time
}

// ViewCache holds the rows of a view.
type ViewCache interface {
	Mode() string
	// Read returns the cache's rows, or nil if the view's sources are to be read.
	Read(*Resolver) (*binder.Relation, error)
}

// TableFinder finds a table of a source, as a query names it.
type TableFinder func(context.Context, *catalog.Source, change.Name) (*catalog.Table, error)

func cycleError(v *View) error {
	return queryapi.Invalidf("the view %s stands on itself", v.Name).Fixf("break the cycle")
}

func (r *Resolver) inView() bool { return len(r.viewStack) > 0 }

// expandView returns a derived table for a view, or a leaf that reads the view's cache.
func (r *Resolver) expandView(v *View) (*binder.Relation, error) {
	if slices.Contains(r.viewStack, v) || slices.Contains(r.request.Trail, r.namespace.TrailName(v)) {
		return nil, cycleError(v)
	}
	r.viewStack = append(r.viewStack, v)
	defer func() { r.viewStack = r.viewStack[:len(r.viewStack)-1] }()
	if found, err := r.readCache(v); found != nil || err != nil {
		return found, err
	}
	relation, err := r.bindView(v, binder.ForView)
	if err != nil {
		return nil, err
	}
	for i, c := range relation.Columns {
		relation.Columns[i].Description = cmp.Or(v.Columns[c.Name], c.Description)
	}
	return relation, nil
}

// readCache returns nil if a view's sources are to be read.
func (r *Resolver) readCache(v *View) (*binder.Relation, error) {
	if v.Cache == nil || v == r.Bypass || r.findTable != nil || r.describing {
		return nil, nil
	}
	restricted, err := r.restrictedBelow(v)
	if err != nil {
		return nil, err
	}
	if restricted {
		r.Summary.AddNote("the cache of " + v.Name + " was not used, as a policy applies to what that view reads")
		return nil, nil
	}
	return v.Cache.Read(r)
}

// ExpandOver expands a view down to the tables of its locations, past all caches, and has find supply those tables.
func (r *Resolver) ExpandOver(v *View, find TableFinder) (*binder.Relation, error) {
	inner := *r
	inner.findTable = find
	// The view's own cache calls this while the view is being expanded, which is no cycle.
	if last := len(r.viewStack) - 1; last >= 0 && r.viewStack[last] == v {
		inner.viewStack = r.viewStack[:last]
	}
	found, err := inner.expandView(v)
	r.nodes = inner.nodes
	return found, err
}

func (v *View) parse() (*binder.Statement, error) {
	s, err := binder.Parse(v.Query)
	if err == nil && s.Explain {
		err = binder.ErrNotASelect
	}
	return s, err
}

// bindView resolves the query that defines a view.
func (r *Resolver) bindView(v *View, purpose binder.Purpose) (*binder.Relation, error) {
	if v.NeedsReview != "" {
		return nil, queryapi.Invalidf("the view %s is from before queries were in PostgreSQL's SQL, and %s", v.Name,
			v.NeedsReview).
			Fixf("have an editor check its query, and remove its key needs_review")
	}
	if v.At != "" {
		return r.viewAtLocation(v)
	}
	s, err := v.parse()
	if err != nil {
		return nil, failureIn("the view "+v.Name, err)
	}
	bound, err := r.bind(s, purpose)
	if err != nil {
		return nil, failureIn("the view "+v.Name, err)
	}
	if changed := slices.IndexFunc(bound.Operands, upgrade.MeansOtherwise); v.Migrated && changed >= 0 {
		const format = "the view %s is from before queries were in PostgreSQL's SQL, and computes with the type %s, " +
			"which may mean something else now"
		return nil, queryapi.Invalidf(format, v.Name, bound.Operands[changed].Bare()).
			Fixf("have an editor check its query, and change its text, if only by a comment")
	}
	if err := r.count(bound); err != nil {
		return nil, err
	}
	for i, name := range syntax.DistinctNames(lists.Map(bound.Columns,
		func(c builtin.Field) string { return c.Name })) {
		bound.Columns[i].Name = name
	}
	return &bound.Relation, nil
}

// failureIn names a view or a policy in an error of its text, whose position means nothing in the query that reads it.
func failureIn(name string, err error) error {
	if !problem.Is(err, problem.Config) || queryapi.SQLErrorOf(err).State == queryapi.TooComplex {
		return err
	}
	p := *problem.From(err)
	p.Cause = name + ": " + p.Cause
	p.Err = nil
	return &p
}

func (r *Resolver) viewAtLocation(v *View) (*binder.Relation, error) {
	if r.findTable != nil {
		return nil, queryapi.Invalidf("a live cache cannot stand on the view %s, which %s runs", v.Name, v.At).
			Fixf("choose a full or a partial cache")
	}
	if slices.ContainsFunc(r.applying(r.namespace.Policies[v.At]), Policy.restricts) {
		return nil, errOpaqueView(v)
	}
	t, err := r.namespace.Sources[v.At].DescribeQuery(r.Context, v.Query)
	if err != nil {
		if r.fault != nil {
			r.fault.Unasked = problem.Is(err, problem.Transient)
		}
		return nil, err
	}
	relation := binder.Table(t.Leaf(), nil)
	names := relation.Source.ColumnNames
	relation.Source = syntax.DerivedTable(syntax.Select(names, relation.Source))
	relation.Source.ColumnNames = slices.Clone(names)
	return relation, nil
}

// ViewColumns returns the columns of the view that is being expanded, as its sources have them.
func (r *Resolver) ViewColumns(v *View) ([]change.Column, error) {
	v.mu.Lock()
	columns, described := v.columns, v.described
	v.mu.Unlock()
	if time.Since(described) < catalog.MetadataTTL {
		return columns, nil
	}
	// The caches that describing touches give the answer no rows, so they stay out of its summary.
	session := *r.Session
	session.Summary = new(planner.Summary)
	describer := *r
	describer.Session = &session
	describer.DescribeOnly = true
	relation, err := describer.bindView(v, binder.ForStorage)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.columns, v.described = relation.StoredColumns(), time.Now()
	return v.columns, nil
}
