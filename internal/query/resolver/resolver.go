// Package resolver gives the binder all that a query can name, and so turns the text of a query into a tree whose
// leaves are tables, ready for the planner. It inlines views, and checks that the user may read each name.
package resolver

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/query/planner"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// maxHops bounds a chain of hubs that query each other.
const maxHops = 8

// Request is a query, and who asks it.
type Request struct {
	queryapi.Question
	// Statement, if it is set, is run in place of the Question's SQL.
	Statement *binder.Statement
	Asker     Asker
	Session   pgcatalog.Session
	// Parameters are $1, $2 and so on.
	Parameters []binder.Parameter
	// Client is the address that the query has come from.
	Client string
}

// Text returns the query's SQL.
func (r Request) Text() string {
	if r.Statement != nil {
		return r.Statement.SQL
	}
	return r.SQL
}

// Description is what is known of a query before it runs.
type Description struct {
	Columns    []change.Column
	Parameters []datum.Type
}

// Receiver is called once, and returns the function that gets the rows. A batch is valid only during that call.
type Receiver func(Description) (emit func(*change.Batch) error, _ error)

// Resolver resolves and runs one request.
type Resolver struct {
	*planner.Session
	// Now is what the query's clocks return.
	Now time.Time
	// DescribeOnly means that no rows will be read.
	DescribeOnly bool
	// Bypass is a view that is read from its sources, as its cache is being filled.
	Bypass *View

	namespace *Namespace
	request   Request
	system    *pgcatalog.Snapshot
	// viewStack has the views that are being expanded. Inside a view, everything may be read.
	viewStack []*View
	// findTable, if it is set, takes the place of Source.Table, and all caches are bypassed.
	findTable TableFinder
	// describing means that all caches are bypassed, and that columns get their descriptions.
	describing bool
	// fault, if it is set, is told when a source is the cause of an error.
	fault *Fault
	// nodes is the weight of the views that have been inlined so far.
	nodes int
}

// Begin starts a request, which the caller ends with Abort.
func (ns *Namespace) Begin(ctx context.Context, request Request) (*Resolver, error) {
	hops := 0
	for _, passed := range request.Trail {
		if !strings.Contains(passed, "/") { // which marks a view
			hops++
		}
	}
	if hops >= maxHops {
		return nil, queryapi.Invalidf("the query has passed %d hubs, which may stand on each other", maxHops).
			Fixf("break the cycle")
	}
	session, err := ns.Engine.Begin(ctx)
	if err != nil {
		return nil, err
	}
	session.NoPushDown = request.Plain
	now := time.Now().Truncate(time.Microsecond)
	r := &Resolver{Session: session, Now: now, DescribeOnly: request.Describe, namespace: ns, request: request}
	r.system = pgcatalog.NewSnapshot(ns.Hub, request.Asker.Name, request.Session, r.listRelations)
	return r, nil
}

// Prepared is a query that is ready to run.
type Prepared struct {
	Description
	Query *syntax.Node
	// computed has the columns as the engine has them.
	computed []change.Column
}

// Prepare resolves and describes a statement. It reads no rows, unless a cache has to be filled.
func (r *Resolver) Prepare(s *binder.Statement, purpose binder.Purpose) (*Prepared, error) {
	bound, err := r.bind(s, purpose)
	if err != nil {
		return nil, err
	}
	p := &Prepared{Description: Description{bound.StoredColumns(), bound.Parameters}, Query: bound.Query()}
	for i, c := range bound.Columns {
		if purpose == binder.ForAnswer {
			p.Columns[i] = c.Type.AnswerColumn(c.Name)
		}
	}
	p.computed, err = r.Describe(p.Query)
	return p, err
}

// PrepareTree describes a query that has been resolved.
func (r *Resolver) PrepareTree(q *syntax.Node) (*Prepared, error) {
	computed, err := r.Describe(q)
	return &Prepared{Description: Description{Columns: computed}, Query: q, computed: computed}, err
}

// bind binds the request's statement, or that of a view, which has no parameters.
func (r *Resolver) bind(s *binder.Statement, purpose binder.Purpose) (*binder.Result, error) {
	return binder.Bind(r.Context, s, r.bindOptions(purpose))
}

func (r *Resolver) bindOptions(purpose binder.Purpose) binder.Options {
	options := binder.Options{Catalog: r, Session: r.request.Session.Formats(r.Now), Purpose: purpose}
	if r.inView() {
		// With a time zone of their choice, readers could move the bounds of the rows that a view shows.
		options.Session.Zone = datum.Zone{}
		options.Session.DayFirst = false
	} else {
		options.Parameters = r.request.Parameters
		options.Describing = r.DescribeOnly
	}
	return options
}

// count adds a view or a policy to the weight of the query.
func (r *Resolver) count(inlined *binder.Result) error {
	r.nodes += inlined.Size
	if r.nodes > syntax.MaxNodes {
		return binder.ErrTooLarge
	}
	return nil
}

// Run emits the rows of a prepared query.
func (r *Resolver) Run(p *Prepared, emit func(*change.Batch) error) error {
	described := &change.Table{Columns: p.Columns}
	return r.Session.Run(r.WithTrail(r.Context), p.Query, p.computed, func(b *change.Batch) error {
		shown := *b
		shown.Table = described
		return emit(&shown)
	})
}

// WithTrail returns the context for a call that may reach another hub.
func (r *Resolver) WithTrail(ctx context.Context) context.Context {
	passed := append(slices.Clone(r.request.Trail), r.namespace.ID)
	for _, v := range r.viewStack {
		passed = append(passed, r.namespace.TrailName(v))
	}
	return queryapi.WithTrail(ctx, queryapi.Trail{Passed: passed, Aged: r.Summary.AddCache})
}
