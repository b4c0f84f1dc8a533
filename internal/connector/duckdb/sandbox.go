package duckdb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/dbfile"
	"github.com/millrace/millrace/internal/queryapi"
)

// sandbox implements queryapi.Engine. It holds its file's handle for good, which a pump into that file then shares.
type sandbox struct {
	holder    *conn
	db        *sql.DB
	idle      chan *sql.Conn
	analyzers analyzers
	// locks has a channel for each name that is held.
	locks sync.Map
	// memory is the limit in bytes.
	memory int64
	// stop ends what runs in tidying.
	stop    context.CancelFunc
	tidying sync.WaitGroup
}

// OpenEngine makes the file if it is not there.
func OpenEngine(ctx context.Context, o queryapi.EngineOptions) (queryapi.Engine, error) {
	file := location{dbfile.File{Engine: engine, Path: o.File}}
	pool := newAnalyzers()
	pool.warm()
	handles.Lock()
	file.sharedHandle().sandboxed = true
	handles.Unlock()
	holder, err := file.open(ctx, connector.Options{Confined: true, Timeout: time.Second}, true)
	if err != nil {
		pool.close()
		return nil, err
	}
	// A thread that waits for a source is idle, so there are more than cores. An expression that a query has twice
	// must not be computed ahead, as it may fail in an argument of coalesce that is not needed.
	_, err = holder.sql.ExecContext(ctx,
		fmt.Sprintf(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET memory_limit = '%dB';
		SET max_temp_directory_size = '%dB'; SET threads = %d;
		SET disabled_optimizers = 'common_subexpressions'`, o.Memory, 16*o.Memory, runtime.NumCPU()+1))
	register := func(c bindings.Connection) error {
		return cmp.Or(registerFeed(c), registerCallbacks(c, o.Callbacks, false))
	}
	if err = cmp.Or(err, withCConnection(ctx, holder.sql, register)); err != nil {
		pool.close()
		holder.Close()
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	e := &sandbox{
		holder:    holder,
		db:        holder.handle.db,
		idle:      make(chan *sql.Conn, 16),
		analyzers: pool,
		memory:    o.Memory,
		stop:      stop,
	}
	e.tidying.Go(func() { e.keepTidy(life) })
	return e, nil
}

func (e *sandbox) Close() {
	e.stop()
	e.tidying.Wait()
	for len(e.idle) > 0 {
		_ = (<-e.idle).Close()
	}
	e.analyzers.close()
	e.holder.Close()
	handles.Lock()
	defer handles.Unlock()
	if h := e.holder.handle; h.users == 0 {
		h.stop()
		delete(handles.byFile, e.holder.Identity())
	}
}

func (e *sandbox) use(ctx context.Context, do func(*sql.Conn) error) (err error) {
	var c *sql.Conn
	select {
	case c = <-e.idle:
	default:
		if c, err = e.db.Conn(ctx); err != nil {
			return err
		}
	}
	// A statement that was broken off keeps its state until the next one.
	if err := do(c); err != nil {
		_ = c.Close()
		return translateQueryError(err)
	}
	select {
	case e.idle <- c:
	default:
		_ = c.Close()
	}
	return nil
}

func (e *sandbox) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	return e.use(ctx, func(c *sql.Conn) error {
		err := stream(ctx, c, t, emit)
		if isInterrupt(err) && ctx.Err() == nil {
			return cmp.Or(findFailure(ctx, c, t), err)
		}
		return err
	})
}

// findFailure runs a query again for its error. A thread that fails interrupts the others, and a streaming result may
// report that in place of the failure. A result that is not streamed has the failure itself.
func findFailure(ctx context.Context, c *sql.Conn, t *change.Table) error {
	return withCConnection(ctx, c, func(c bindings.Connection) error {
		everyValue := "SELECT max(hash(COLUMNS(*))) FROM " + t.From("")
		return prepared(c, everyValue, func(stmt bindings.PreparedStatement) error {
			var result bindings.Result
			defer bindings.DestroyResult(&result)
			return resultError(&result, bindings.ExecutePrepared(stmt, &result))
		})
	})
}

func (e *sandbox) Estimate(ctx context.Context, query string) (int64, error) {
	return connector.Count(ctx, e, query)
}

func (*sandbox) Relation(name change.Name) string { return quote(name) }

// cache implements queryapi.Cache.
type cache struct {
	engine *sandbox
	sql    *sql.Conn
	held   []string
}

func (e *sandbox) OpenCache(ctx context.Context) (queryapi.Cache, error) {
	c, err := e.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := c.ExecContext(ctx, "USE "+catalog); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return &cache{engine: e, sql: c}, nil
}

func (c *cache) Query(ctx context.Context, query string, args ...string) ([][]string, error) {
	rows, err := dbfile.Query(ctx, c.sql, query, args...)
	return rows, translateCacheError(err)
}

func (c *cache) Fill(ctx context.Context, t *change.Table, next func() (*change.Batch, error)) error {
	query, release := c.engine.Feed(t.Columns, -1, func() func() (*change.Batch, error) { return next })
	defer release()
	_, err := c.Query(ctx, "CREATE TABLE "+quote(t.Name)+" AS "+query)
	return err
}

func (c *cache) Lock(ctx context.Context, name string) error {
	for {
		freed, held := c.engine.locks.LoadOrStore(name, make(chan struct{}))
		if !held {
			c.held = append(c.held, name)
			return nil
		}
		select {
		case <-freed.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *cache) Unlock(_ context.Context, name string) error {
	if at := slices.Index(c.held, name); at >= 0 {
		c.held = slices.Delete(c.held, at, at+1)
		c.release(name)
	}
	return nil
}

func (c *cache) release(name string) {
	freed, _ := c.engine.locks.LoadAndDelete(name)
	close(freed.(chan struct{}))
}

func (c *cache) Close() {
	_ = c.sql.Close()
	for _, name := range c.held {
		c.release(name)
	}
}
