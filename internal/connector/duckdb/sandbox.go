package duckdb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	bindings "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/dbfile"
)

// sandbox implements connector.Engine. It holds its file's handle for good, which a pump into that file then shares.
type sandbox struct {
	holder *conn
	db     *sql.DB
	idle   chan *session
	// locks has a channel for each name that is held.
	locks sync.Map
	// memory is the limit in bytes.
	memory int64
	// stop ends what runs in tidying.
	stop    context.CancelFunc
	tidying sync.WaitGroup
}

// session is a connection, with the statements that Call has prepared.
type session struct {
	*sql.Conn
	calls map[string]bindings.PreparedStatement
}

// OpenEngine makes the file if it is not there.
func OpenEngine(ctx context.Context, o connector.EngineOptions) (connector.Engine, error) {
	file := location{dbfile.File{Engine: engine, Path: o.File}}
	handles.Lock()
	file.sharedHandle().sandboxed = true
	handles.Unlock()
	holder, err := file.open(ctx, connector.Options{Confined: true, Timeout: time.Second}, true)
	if err != nil {
		return nil, err
	}
	// A thread that waits for a source is idle, so there are more than cores.
	_, err = holder.sql.ExecContext(ctx, fmt.Sprintf(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET memory_limit = '%dB';
		SET max_temp_directory_size = '%dB'; SET threads = %d`, o.Memory, 16*o.Memory, runtime.NumCPU()+1))
	if err = cmp.Or(err, raw(ctx, holder.sql, registerFeed)); err != nil {
		holder.Close()
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	e := &sandbox{holder: holder, db: holder.handle.db, idle: make(chan *session, 16), memory: o.Memory, stop: stop}
	e.tidying.Go(func() { e.keepTidy(life) })
	return e, nil
}

func (e *sandbox) Close() {
	e.stop()
	e.tidying.Wait()
	for len(e.idle) > 0 {
		(<-e.idle).close()
	}
	e.holder.Close()
	handles.Lock()
	defer handles.Unlock()
	if h := e.holder.handle; h.users == 0 {
		h.stop()
		delete(handles.byFile, e.holder.Identity())
	}
}

func (s *session) close() {
	for _, stmt := range s.calls {
		bindings.DestroyPrepare(&stmt)
	}
	_ = s.Close()
}

func (e *sandbox) use(ctx context.Context, do func(*session) error) (err error) {
	var s *session
	select {
	case s = <-e.idle:
	default:
		s = &session{calls: map[string]bindings.PreparedStatement{}}
		if s.Conn, err = e.db.Conn(ctx); err != nil {
			return err
		}
	}
	// A statement that was broken off keeps its state until the next one.
	if err := do(s); err != nil {
		s.close()
		return refusal(err)
	}
	select {
	case e.idle <- s:
	default:
		s.close()
	}
	return nil
}

// refusal leaves out the line of SQL that DuckDB quotes, which is not the user's.
func refusal(err error) error {
	failure, is := errors.AsType[*duckdb.Error](err)
	if !is {
		return err
	} else if failure.Type == duckdb.ErrorTypeOutOfMemory {
		return connector.Problemf(connector.Config, "the query needs more memory than is allowed").Fixf("ask for less, or raise --query-memory")
	}
	cause, _, _ := strings.Cut(failure.Msg, "\n\nLINE ")
	return connector.Problemf(connector.Config, "%s", strings.Join(strings.Fields(cause), " "))
}

func (e *sandbox) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	return e.use(ctx, func(s *session) error { return stream(ctx, s.Conn, t, emit) })
}

func (e *sandbox) Estimate(ctx context.Context, query string) (int64, error) {
	return connector.Count(ctx, e, query)
}

func (*sandbox) Relation(name change.Name) string { return quote(name) }

func (e *sandbox) Call(ctx context.Context, function, argument string) (text string, err error) {
	err = e.use(ctx, func(s *session) error {
		return raw(ctx, s.Conn, func(c bindings.Connection) error {
			stmt, known := s.calls[function]
			if !known {
				state := bindings.Prepare(c, "SELECT ("+function+")::VARCHAR", &stmt)
				if s.calls[function] = stmt; state == bindings.StateError {
					return errors.New(bindings.PrepareError(stmt))
				}
			}
			if bindings.BindVarcharLength(stmt, 1, argument, bindings.IdxT(len(argument))) == bindings.StateError {
				return connector.Problemf(connector.Config, "the SQL is not in UTF-8")
			}
			return eachRow(stmt, func(cells [][]byte) error {
				text = string(cells[0])
				return nil
			})
		})
	})
	return text, err
}

func (e *sandbox) Describe(ctx context.Context, query string) (columns, parameters []change.Column, _ error) {
	err := e.use(ctx, func(s *session) error {
		return raw(ctx, s.Conn, func(c bindings.Connection) error {
			return prepared(c, query, func(stmt bindings.PreparedStatement) error {
				for i := range bindings.PreparedStatementColumnCount(stmt) {
					columns = append(columns, columnOf(bindings.PreparedStatementColumnName(stmt, i), bindings.PreparedStatementColumnLogicalType(stmt, i)))
				}
				for i := range bindings.NParams(stmt) {
					parameters = append(parameters, columnOf("", bindings.ParamLogicalType(stmt, i+1)))
				}
				return nil
			})
		})
	})
	return columns, parameters, err
}

var typeNames = map[bindings.Type]string{
	bindings.TypeBoolean: "BOOLEAN", bindings.TypeTinyInt: "TINYINT", bindings.TypeSmallInt: "SMALLINT", bindings.TypeInteger: "INTEGER", bindings.TypeBigInt: "BIGINT",
	bindings.TypeUTinyInt: "UTINYINT", bindings.TypeUSmallInt: "USMALLINT", bindings.TypeUInteger: "UINTEGER", bindings.TypeUBigInt: "UBIGINT",
	bindings.TypeHugeInt: "HUGEINT", bindings.TypeUHugeInt: "UHUGEINT", bindings.TypeFloat: "FLOAT", bindings.TypeDouble: "DOUBLE",
	bindings.TypeVarchar: "VARCHAR", bindings.TypeBlob: "BLOB", bindings.TypeUUID: "UUID", bindings.TypeDate: "DATE", bindings.TypeTime: "TIME",
	bindings.TypeTimestamp: "TIMESTAMP", bindings.TypeTimestampS: "TIMESTAMP_S", bindings.TypeTimestampMS: "TIMESTAMP_MS", bindings.TypeTimestampNS: "TIMESTAMP_NS",
	bindings.TypeTimestampTZ: "TIMESTAMP WITH TIME ZONE", bindings.TypeInterval: "INTERVAL", bindings.TypeSQLNull: "INTEGER",
	bindings.TypeInvalid: "", bindings.TypeAny: "", bindings.TypeStringLiteral: "", bindings.TypeIntegerLiteral: "",
}

// columnOf destroys the type. It names a struct, a map and the like OTHER.
func columnOf(name string, t bindings.LogicalType) change.Column {
	if t.Ptr == nil {
		return change.Column{Name: name}
	}
	defer bindings.DestroyLogicalType(&t)
	id := bindings.GetTypeId(t)
	native, known := typeNames[id]
	switch {
	case bindings.LogicalTypeGetAlias(t) == "JSON":
		native = "JSON"
	case id == bindings.TypeDecimal:
		native = fmt.Sprintf("DECIMAL(%d,%d)", bindings.DecimalWidth(t), bindings.DecimalScale(t))
	case id == bindings.TypeList:
		native = columnOf("", bindings.ListTypeChildType(t)).Native + "[]"
	case !known:
		native = "OTHER"
	}
	return change.Column{Name: name, Native: native, Type: change.EngineType(native)}
}

// cache implements connector.Cache.
type cache struct {
	engine *sandbox
	sql    *sql.Conn
	held   []string
}

func (e *sandbox) Keep(ctx context.Context) (connector.Cache, error) {
	c, err := e.db.Conn(ctx)
	if err != nil {
		return nil, err
	} else if _, err := c.ExecContext(ctx, "USE "+catalog); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return &cache{engine: e, sql: c}, nil
}

func (c *cache) Query(ctx context.Context, query string, args ...string) ([][]string, error) {
	rows, err := dbfile.Query(ctx, c.sql, query, args...)
	return rows, refusal(err)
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

func (c *cache) Close() {
	_ = c.sql.Close()
	for _, name := range c.held {
		freed, _ := c.engine.locks.LoadAndDelete(name)
		close(freed.(chan struct{}))
	}
}
