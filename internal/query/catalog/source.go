package catalog

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// MetadataTTL is how long the columns of a table or a view are taken to stay as they are.
const MetadataTTL = 10 * time.Second

// Source is a location in use: its connections, and what is known of its tables. It implements Backend, and may be
// used from several goroutines.
type Source struct {
	name     string
	location Location
	options  connector.Options
	// A connection that has run a SELECT cannot take a snapshot, so it has a pool of its own.
	general, selecting pool

	mu        sync.Mutex
	listing   *listing
	tables    map[change.Name]*Table
	annotated annotations
	dialect   *dialect.Dialect
	// probed is when the dialect was last checked.
	probed time.Time
}

// NewSource opens no connection yet. Connectors may keep files in stateDir.
func NewSource(name string, l Location, stateDir string, log *slog.Logger) *Source {
	options := connector.Options{
		Sync:    "query",
		State:   stateDir,
		Timeout: 30 * time.Second,
		Workers: 1,
		Hosted:  true,
		Log:     log,
	}
	return &Source{name: name, location: l, options: options, tables: map[change.Name]*Table{}}
}

// Name is the location's name.
func (s *Source) Name() string { return s.name }

// IsHub reports whether the location is another hub.
func (s *Source) IsHub() bool { return s.location.Engine == "millrace" }

// Close closes the idle connections, and the others as they are returned.
func (s *Source) Close() {
	s.general.close()
	s.selecting.close()
}

// Use lends a connection to do. After a transient failure on a connection that was idle, do is called again.
func (s *Source) Use(ctx context.Context, do func(connector.Source) error) error {
	return s.borrow(ctx, &s.general, func(conn connector.Source) (bool, error) { return false, do(conn) })
}

// borrow lends a connection of a pool. An idle connection may have been cut, so a failure on it is tried again on a new
// connection, unless do has emitted rows.
func (s *Source) borrow(ctx context.Context, p *pool, do func(connector.Source) (emitted bool, _ error)) error {
	conn := p.get()
	for reused := conn != nil; ; reused = false {
		var err error
		if !reused {
			if conn, err = s.location.Source(ctx, s.options); err != nil {
				return s.failure(ctx, err)
			}
		}
		emitted, err := do(conn)
		if err == nil && ctx.Err() == nil { // or a cancel request may be on its way to the server
			p.put(conn)
			return nil
		}
		conn.Close()
		if err == nil {
			return nil
		}
		if !reused || emitted || ctx.Err() != nil || !problem.Is(err, problem.Transient) {
			return s.failure(ctx, err)
		}
	}
}

// readMetadata is Use for the catalog, whose queries may wait for a lock and cannot be cancelled. It returns when ctx
// ends, even if do goes on.
func (s *Source) readMetadata(ctx context.Context, do func(connector.Source) error) error {
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer problem.Recover(&err)
		err = s.Use(ctx, do)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// failure puts the location's name in an error, and forgets the metadata, which may be the cause.
func (s *Source) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listing, s.dialect = nil, nil
	clear(s.tables)
	p := *problem.From(err)
	p.Cause = s.name + ": " + p.Cause
	if p.Code != problem.Transient {
		p.Code = problem.Config
	}
	return &p
}

// Select runs a statement in the location's own SQL.
func (s *Source) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	return s.borrow(ctx, &s.selecting, func(conn connector.Source) (emitted bool, _ error) {
		err := selector(conn).Select(ctx, t, func(b *change.Batch) error {
			emitted = true
			return emit(b)
		})
		return emitted, err
	})
}

// Estimate guesses how many rows a statement returns. It is negative if the location cannot tell.
func (s *Source) Estimate(ctx context.Context, query string) (rows int64, err error) {
	if s.IsHub() {
		return -1, nil
	}
	err = s.borrow(ctx, &s.selecting, func(conn connector.Source) (_ bool, err error) {
		rows, err = selector(conn).Estimate(ctx, query)
		return false, err
	})
	return rows, err
}

// Indexed reports whether a column of one of the location's tables leads an index.
func (s *Source) Indexed(ctx context.Context, t *Table, col int) (bool, error) {
	s.mu.Lock()
	indexed := t.indexed
	s.mu.Unlock()
	if query := t.Dialect.IndexQuery(t.Def.Name); indexed == nil && query != "" {
		indexed = map[string]bool{}
		probe := &change.Table{Query: query, Columns: []change.Column{syntax.EngineColumn("name", "VARCHAR")}}
		err := s.Select(ctx, probe, func(b *change.Batch) error {
			for row := range b.Rows {
				_, name := b.Cell(row, 0)
				indexed[string(name)] = true
			}
			return nil
		})
		if err != nil {
			return false, err
		}
		s.mu.Lock()
		t.indexed = indexed
		s.mu.Unlock()
	}
	return indexed[t.Def.Columns[col].Name], nil
}

// scan reads a table of a location that runs no SQL: what is wanted of one that Prunes, and all of any other.
func (s *Source) scan(ctx context.Context, def, wanted *change.Table, emit func(*change.Batch) error) error {
	return s.borrow(ctx, &s.general, func(conn connector.Source) (bool, error) {
		snapshot, err := conn.Snapshot(ctx, []change.Name{def.Name})
		if err != nil {
			return false, err
		}
		defer snapshot.Close()
		now := snapshot.Table(def.Name)
		if now == nil || !now.SameRows(def) || def.Prunes && !now.SameLogicalTypes(def) {
			changed := problem.Newf(problem.Transient, "%s has just been changed", def.Name)
			return false, changed.Fixf("run the query again")
		}
		if def.Prunes {
			now = wanted
		}
		return true, snapshot.Scan(ctx, now, "", emit)
	})
}
