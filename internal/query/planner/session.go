package planner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Session is the life of one query, from parsing to its last row.
type Session struct {
	Context context.Context
	// Abort ends the session. Whoever began the session must call it.
	Abort   context.CancelCauseFunc
	Engine  queryapi.Engine
	Summary *Summary
	// NoPushDown has every table read whole.
	NoPushDown bool

	shared *Engine
	// guarded has the queries of the views that are behind a barrier.
	guarded []*syntax.Node
}

// Begin starts a session.
func (e *Engine) Begin(ctx context.Context) (*Session, error) {
	engine, err := e.Get(ctx)
	if err != nil {
		return nil, err
	}
	s := &Session{Summary: new(Summary), shared: e}
	s.Context, s.Abort = context.WithCancelCause(ctx)
	s.Engine = abortingEngine{engine, s.Abort}
	return s, nil
}

// Stopped reports whether the query has been cancelled, or has been found too complex.
func (s *Session) Stopped() bool { return s.Context.Err() != nil }

// Told returns the summary for the user, once the query has ended. What sources have sent tells of the rows that a
// barrier hides.
func (s *Session) Told() queryapi.Summary {
	told := s.Summary.Summary
	if s.Guarded() {
		told.Plan = nil
	}
	return told
}

// Describe returns the result columns of a query. It reads no table.
func (s *Session) Describe(q *syntax.Node) ([]change.Column, error) {
	return s.Engine.Describe(s.Context, syntax.StubSQL(q))
}

// abortingEngine ends a session at the first text that is too complex. Most callers of Describe take an error for an
// answer, and would go on to ask again.
type abortingEngine struct {
	queryapi.Engine
	abort context.CancelCauseFunc
}

func (e abortingEngine) Describe(ctx context.Context, query string) ([]change.Column, error) {
	columns, err := e.Engine.Describe(ctx, query)
	if errors.Is(err, queryapi.ErrTooComplex) {
		e.abort(err)
	}
	return columns, err
}

// Summary collects what is told with an answer. Its methods may be called from several goroutines.
type Summary struct {
	mu sync.Mutex
	queryapi.Summary
}

// AddCache records that rows came from a cache. Of several reads of one cache, the oldest counts.
func (s *Summary) AddCache(a queryapi.Age) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a.Seconds = max(0, time.Since(a.AsOf).Round(time.Millisecond).Seconds())
	i := slices.IndexFunc(s.Caches, func(b queryapi.Age) bool { return b.View == a.View && b.Mode == a.Mode })
	if i < 0 {
		s.Caches = append(s.Caches, a)
	} else if a.AsOf.Before(s.Caches[i].AsOf) {
		s.Caches[i] = a
	}
}

// AddNote records a remark, once.
func (s *Summary) AddNote(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

func (s *Summary) addStep(step queryapi.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Plan = append(s.Plan, step)
}

func (s *Summary) cachesSoFar() []queryapi.Age {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.Caches)
}
