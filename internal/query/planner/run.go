package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

const (
	// maxPrefetches fetches start before DuckDB reads them, so that sources work at the same time.
	maxPrefetches = 8
	// readAhead is how many batches a fetch may be ahead of DuckDB. A donor of keys may be keyReadAhead batches ahead.
	readAhead, keyReadAhead = 2, 16
)

// ErrEnough stops a query whose reader wants no more rows.
var ErrEnough = errors.New("no more rows are wanted")

// fetch is a leaf whose rows come from outside DuckDB.
type fetch struct {
	columns []change.Column
	// backend runs query. Without a backend, table is scanned and its picked columns are kept.
	backend catalog.Backend
	query   *syntax.Node
	table   *catalog.Table
	picked  []int

	// keyInputs are the edges whose keys filter this fetch. keyOutputs has the keys that it collects, by column.
	keyInputs  []keyEdge
	keyOutputs map[int]*keySet
	// keysReady is closed once keyOutputs is complete, or given up.
	keysReady chan struct{}
	// filtered means that the fetch has a filter, or takes keys from a fetch that has.
	filtered bool

	prefetched atomic.Pointer[stream]
	mu         sync.Mutex
	step       queryapi.Step
}

// LeafColumns implements syntax.Leaf.
func (f *fetch) LeafColumns() []change.Column { return f.columns }

// fetchOf returns the fetch that a node reads, or nil.
func fetchOf(n *syntax.Node) *fetch {
	f, _ := n.Leaf.(*fetch)
	return f
}

func fetchesOf(q *syntax.Node) (fetches []*fetch) {
	q.Walk(func(n *syntax.Node) bool {
		if f := fetchOf(n); f != nil {
			fetches = append(fetches, f)
		}
		return true
	})
	return fetches
}

// stream is one reading of a fetch. Its error is set before its channel is closed.
type stream struct {
	batches chan *change.Batch
	err     error
}

// execution is one run of a plan.
type execution struct {
	*planner
	ctx  context.Context
	fail context.CancelCauseFunc
	work sync.WaitGroup
}

// Run plans a resolved query that has the given result columns, and emits its rows. Backends are called with ctx,
// which derives from the session's context.
func (s *Session) Run(
	ctx context.Context, q *syntax.Node, columns []change.Column, emit func(*change.Batch) error,
) (err error) {
	defer problem.Recover(&err)
	emit = s.announcing(emit)
	p := s.newPlanner()
	p.trial.allowed = true
	planned, err := p.plan(q, columns)
	if err != nil {
		return err
	}
	if narrow := withNarrowSums(planned); narrow != nil {
		emitted := false
		err := s.execute(ctx, p, narrow, columns, func(b *change.Batch) error {
			emitted = true
			return emit(b)
		})
		if err == nil || emitted || ctx.Err() != nil {
			return err
		}
	}
	if p.trial.rows == 0 {
		return s.execute(ctx, p, planned, columns, emit)
	}
	if complete, err := s.try(ctx, p, planned, columns, emit); complete || err != nil {
		return err
	}
	p = s.newPlanner()
	planned, err = p.plan(q, columns)
	if err != nil {
		return err
	}
	return s.execute(ctx, p, planned, columns, emit)
}

// try runs a trial, and emits its answer if that is complete.
func (s *Session) try(
	ctx context.Context, p *planner, q *syntax.Node, columns []change.Column, emit func(*change.Batch) error,
) (complete bool, _ error) {
	var held []*change.Batch
	var rows, bytes int64
	err := s.execute(ctx, p, q, columns, func(b *change.Batch) error {
		bytes += int64(b.Size())
		if bytes > maxTrialBytes {
			return ErrEnough
		}
		rows += int64(b.Len())
		held = append(held, b.Filter(func(int) bool { return true }))
		return nil
	})
	if bytes > maxTrialBytes {
		return false, nil
	}
	if err != nil || rows < p.trial.rows {
		return false, err
	}
	for _, b := range held {
		if err := emit(b); err != nil {
			return true, err
		}
	}
	return true, nil
}

// execute runs a planned query.
func (s *Session) execute(
	ctx context.Context, p *planner, q *syntax.Node, columns []change.Column, emit func(*change.Batch) error,
) (err error) {
	e := &execution{planner: p}
	out := &change.Table{Columns: columns}
	e.ctx, e.fail = context.WithCancelCause(ctx)
	fetches := fetchesOf(q)
	if q.Passthrough && fetchOf(q.From).hasCanonicalText() {
		// An error of emit goes through the context, so that it is not blamed on the backend.
		err = e.read(fetchOf(q.From), func(b *change.Batch) error {
			b.Table = out
			if err := emit(b); err != nil {
				e.fail(err)
			}
			return context.Cause(e.ctx)
		})
	} else {
		err = e.combine(q, fetches, out, emit)
		if problem.Is(err, problem.Config) && e.ctx.Err() == nil && s.viewsCanFail() {
			err = MarkPrivate(err)
		}
	}
	if err != nil && e.ctx.Err() != nil {
		err = context.Cause(e.ctx)
	}
	e.fail(ErrEnough)
	e.work.Wait()
	for _, f := range fetches {
		if f.step.Location != "" {
			s.Summary.addStep(f.step)
		}
	}
	return err
}

// announcing reports the caches that are known by the first batch to the trail of the session's context.
func (s *Session) announcing(emit func(*change.Batch) error) func(*change.Batch) error {
	report := queryapi.TrailOf(s.Context).Aged
	return func(b *change.Batch) error {
		if report != nil {
			for _, age := range s.Summary.cachesSoFar() {
				report(age)
			}
			report = nil
		}
		return emit(b)
	}
}

// hasCanonicalText reports whether the backend formats values as DuckDB does, so that they can bypass DuckDB.
func (f *fetch) hasCanonicalText() bool {
	d := dialect.Of(f.query)
	return d == nil || !d.Untyped
}

// combine has the engine run what is left of a query.
func (e *execution) combine(q *syntax.Node, fetches []*fetch, out *change.Table, emit func(*change.Batch) error) error {
	feeds := map[*fetch]string{}
	estimates := e.estimateRows(e.ctx, fetches)
	chooseKeyEdges(e.edges, fetches, estimates)
	for i, f := range fetches {
		if i < maxPrefetches || f.keyOutputs != nil {
			f.prefetched.Store(e.start(f, f.keyOutputs != nil))
		}
		columns := slices.Clone(f.columns)
		for col := range columns {
			columns[col].Name = "f" + strconv.Itoa(col)
		}
		query, release := e.Engine.Feed(columns, estimates[f], func() func() (*change.Batch, error) {
			s := f.prefetched.Swap(nil)
			if s == nil {
				s = e.start(f, false)
			}
			return func() (*change.Batch, error) {
				if b, more := <-s.batches; more {
					return b, nil
				}
				return nil, s.err
			}
		})
		defer release()
		feeds[f] = query
	}
	if q.Contains(syntax.IsSubquery) {
		q = q.Clone()
		filterBranches(q, branch{})
	}
	out.Query = syntax.Printer{Leaf: func(n *syntax.Node) string {
		if fetchOf(n) == nil {
			return dialect.EngineLeaf(n)
		}
		return n.Projection(func(col int) string { return "f" + strconv.Itoa(col) }) + " FROM (" + feeds[fetchOf(n)] +
			")"
	}}.Query(q)
	return e.Engine.Select(e.ctx, out, emit)
}

// start reads a fetch in the background. A donor gives up its keys if it has to wait for DuckDB, as DuckDB
// may be waiting for the fetch that needs those keys.
func (e *execution) start(f *fetch, donor bool) *stream {
	buffer := readAhead
	if donor {
		buffer = keyReadAhead
	}
	s := &stream{batches: make(chan *change.Batch, buffer)}
	releaseKeys := func(complete bool) {
		if donor {
			donor = false
			if !complete {
				clear(f.keyOutputs)
			}
			close(f.keysReady)
		}
	}
	e.work.Go(func() {
		defer close(s.batches)
		s.err = e.read(f, func(b *change.Batch) error {
			if donor && (!f.collectKeys(b) || len(s.batches) == cap(s.batches)) {
				releaseKeys(false)
			}
			select {
			case s.batches <- b:
				return nil
			case <-e.ctx.Done():
				return context.Cause(e.ctx)
			}
		})
		if s.err != nil {
			e.fail(s.err)
		}
		releaseKeys(s.err == nil)
	})
	return s
}

// read runs a fetch, and emits batches that the receiver may keep.
func (e *execution) read(f *fetch, emit func(*change.Batch) error) (err error) {
	defer func() {
		if err == nil || e.guarded == nil || e.ctx.Err() != nil {
			return
		}
		// A source reads the rows that a view hides. A partial cache has marked the errors of its own view, but it also
		// runs the expressions of the policies and views above that.
		if _, isCache := f.backend.(catalog.PlanRunner); !isCache || e.viewsCanFail() {
			err = MarkPrivate(err)
		}
	}()
	defer problem.Recover(&err)
	to := &change.Table{Columns: f.columns}
	picked := f.picked
	each := func(b *change.Batch) error {
		f.mu.Lock()
		f.step.Rows += int64(b.Len())
		f.mu.Unlock()
		b, err := conform(b, picked, to)
		if err != nil {
			return err
		}
		return emit(b)
	}
	record := func(location, sql string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.step.Location, f.step.SQL = location, sql
	}
	if f.backend == nil {
		def := f.table.Def
		if def.Prunes {
			def = def.WithOnly(picked)
			picked = def.All()
		}
		record(f.table.Origin, describeScan(def))
		return f.table.Scan(e.ctx, def, each)
	}
	q, err := e.withKeyFilters(e.ctx, f)
	if err != nil {
		return err
	}
	asked, ok := dialect.Write(e, q, f.columns, false)
	if !ok {
		return fmt.Errorf("no SQL can be written for %s", f.backend.Name())
	}
	shown := asked
	if q != f.query {
		shown, _ = dialect.Write(e, q, f.columns, true)
	}
	record(f.backend.Name(), shown.Query)
	picked = asked.All()
	if cache, isCache := f.backend.(catalog.PlanRunner); isCache {
		return cache.RunPlan(e.ctx, q, asked, each)
	}
	return f.backend.(connector.Selector).Select(e.ctx, asked, each)
}
