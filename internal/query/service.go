// Package query answers PostgreSQL's SELECT over many locations. All that means the same at a source is sent there, and
// DuckDB runs the rest.
//
// This package is the service that a hub holds. The work is done by the packages below it:
//
//   - syntax: the tree of a query as DuckDB runs it, and its printer
//   - datum: PostgreSQL's types, and the text of their values
//   - builtin: the table of functions, operators and casts
//   - binder: the parser, and the types of a query's expressions
//   - dialect: the SQL for each kind of source, and the table of functions that may be sent
//   - catalog: the tables of locations, and the connections to them
//   - pgcatalog: PostgreSQL's catalog, for clients that explore it
//   - planner: splitting a query between sources and DuckDB, and running it
//   - resolver: names, views and grants
//   - cache: the caches of views
//
// Each imports only those before it. The package pgwire serves a Service over PostgreSQL's protocol.
package query

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/planner"
	"github.com/millrace/millrace/internal/queryapi"
)

// Limits hold for each hub.
type Limits struct {
	// Timeout bounds a query, with its wait for one of the Concurrency places. Zero means no bound.
	Timeout     time.Duration
	Concurrency int
	// PerUser is how many of those one user may have. Zero means three quarters.
	PerUser int
	// Memory is the engine's, in bytes.
	Memory int64
}

// DefaultLimits apply unless a user sets others.
var DefaultLimits = Limits{Timeout: 5 * time.Minute, Concurrency: 16, Memory: 2 << 30}

// Options is what a Service is made with.
type Options struct {
	Limits
	// Name is the hub's name, and ID tells the hub from every other.
	Name, ID string
	// Node, in a cluster, tells this node's own caches from those of the others.
	Node string
	// MaskKey is the secret of the hashes that policies put in place of values.
	MaskKey []byte
	// Folder is made when it is first needed.
	Folder  string
	Engine  func(context.Context, queryapi.EngineOptions) (queryapi.Engine, error)
	Drivers connector.Registry
	Log     *slog.Logger
	// History may be nil.
	History History
}

// Service answers the queries of one hub. It may be used from several goroutines.
type Service struct {
	Options
	engine *planner.Engine
	places *places

	// ctx ends when the service is closed, which then waits for calls.
	ctx    context.Context
	cancel context.CancelFunc
	calls  sync.WaitGroup

	mu      sync.Mutex
	version *version
}

// New opens nothing yet.
func New(o Options) *Service {
	s := &Service{
		Options: o,
		engine:  &planner.Engine{Open: o.Engine, Folder: o.Folder, Memory: o.Memory, MaskKey: o.MaskKey},
		places:  newPlaces(o.Limits),
	}
	if s.History == nil {
		s.History = noHistory{}
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.version = s.newVersion(Definitions{}, nil)
	return s
}

// Close ends all queries. It must not overlap with Define.
func (s *Service) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	v := s.current()
	v.caches.Stop()
	s.calls.Wait()
	v.close(nil)
	s.engine.Close()
}

// enter keeps the service open until leave is called. The context ends if the service is to close, or the time is up.
func (s *Service) enter(ctx context.Context, timeout time.Duration) (_ context.Context, leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, nil, planner.ErrStopping
	}
	s.calls.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(s.ctx, func() { cancel(planner.ErrStopping) })
	stopTimer := func() bool { return true }
	if timeout > 0 {
		late := queryapi.Errorf(queryapi.Cancelled, "the query has taken more than %s", timeout).
			Fixf("ask for less, or raise --query-timeout")
		stopTimer = time.AfterFunc(timeout, func() { cancel(late) }).Stop
	}
	return ctx, func() {
		stopTimer()
		unhook()
		cancel(nil)
		s.calls.Done()
	}, nil
}

// Catalog lists all that a user may read.
func (s *Service) Catalog(ctx context.Context, who Asker, survey catalog.Survey) (catalog.Catalog, error) {
	ctx, leave, err := s.enter(ctx, s.Timeout)
	if err != nil {
		return catalog.Catalog{}, err
	}
	defer leave()
	return s.current().namespace.Catalog(ctx, who, survey), context.Cause(ctx)
}
