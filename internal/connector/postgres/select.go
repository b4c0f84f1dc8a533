package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/queryapi"
)

// readOnlySessionSQL makes the shared connection like any client's, but unable to write. The query engine takes only
// UTF-8.
const readOnlySessionSQL = "RESET enable_seqscan; RESET search_path; RESET row_security; RESET client_encoding; " +
	"SET default_transaction_read_only = on"

func (s *source) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.selects {
		if _, err := s.conn.run(ctx, readOnlySessionSQL); err != nil {
			return err
		}
		s.selects = true
	}
	// Ending this context sends a cancel request, where closing the result would read it to its end.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.locks.guard(ctx, s.conn)()
	b := change.NewBatcher(t, emit)
	var refused error
	err := s.conn.call(ctx, func() error {
		rows := s.conn.pg.ExecParams(ctx, t.Query, nil, nil, nil, nil)
		for refused == nil && rows.NextRow() {
			if refused = addRow(b, rows.Values()); refused != nil {
				cancel()
			}
		}
		_, err := rows.Close()
		return withState(err)
	})
	if err = cmp.Or(refused, err); err != nil {
		return err
	}
	return b.Flush()
}

// withState gives a failure on a value, such as a division by zero, the SQLSTATE that it has without push-down.
func withState(err error) error {
	const cardinalityViolation, dataException = "21", "22"
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || e.Code[:2] != cardinalityViolation && e.Code[:2] != dataException {
		return err
	}
	return queryapi.Errorf(queryapi.State(e.Code), "%s", e.Message)
}

func addRow(b *change.Batcher, values [][]byte) error {
	for _, v := range values {
		if v == nil {
			b.Add(change.Null, nil)
		} else {
			b.Add(change.Value, v)
		}
	}
	return b.EndRow()
}

func (s *source) Estimate(ctx context.Context, query string) (int64, error) {
	var plans [1]struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	err := s.Select(ctx, &change.Table{Query: "EXPLAIN (FORMAT json) " + query, Columns: make([]change.Column, 1)},
		func(b *change.Batch) error {
			_, text := b.Cell(0, 0)
			return json.Unmarshal(text, &plans)
		})
	return int64(min(plans[0].Plan.Rows, 1e15)), err
}

// OpenCache implements queryapi.CacheStore.
func (s *source) OpenCache(ctx context.Context) (queryapi.Cache, error) {
	c, err := s.connect(ctx, reading)
	if err != nil {
		return nil, err
	}
	return cache{c}, nil
}

type cache struct{ *conn }

func (c cache) Lock(ctx context.Context, name string) error {
	_, err := c.Query(ctx, "SELECT pg_advisory_lock(hashtextextended($1, 0))", queryapi.CacheSchema+name)
	return err
}

func (c cache) Unlock(ctx context.Context, name string) error {
	_, err := c.Query(ctx, "SELECT pg_advisory_unlock(hashtextextended($1, 0))", queryapi.CacheSchema+name)
	return err
}

// cacheTypes has the kinds that are not kept as text.
var cacheTypes = map[change.Kind]string{
	change.Bool: "boolean", change.Int: "bigint", change.Float: "double precision", change.Decimal: "numeric",
	change.Bytes: "bytea",
	change.Date:  "date", change.Timestamp: "timestamp", change.TimestampTZ: "timestamptz", change.UUID: "uuid",
}

func (c cache) Fill(ctx context.Context, t *change.Table, next func() (*change.Batch, error)) error {
	stmt := &sqltarget.Stmt{Template: &sqltarget.Template{Into: quote(t.Name)}}
	var columns []string
	for i, col := range t.Columns {
		native := cmp.Or(cacheTypes[col.Type.Kind], "text")
		if col.Type == (change.Type{Kind: change.Float, Size: 4}) {
			native = "real"
		}
		columns = append(columns, sqltext.Ident(col.Name)+" "+native)
		stmt.Template.Params = append(stmt.Template.Params, sqltarget.Param{Col: i})
	}
	_, err := c.Query(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", quote(t.Name),
		sqltext.List(columns, func(c string) string { return c })))
	for err == nil {
		stmt.Batch, err = next()
		if stmt.Batch == nil {
			break
		}
		stmt.Rows = stmt.Rows[:0]
		for row := range stmt.Batch.Rows {
			stmt.Rows = append(stmt.Rows, int32(row))
		}
		rows := &copyReader{stmt: stmt}
		err = c.call(ctx, func() error {
			_, err := c.pg.CopyFrom(ctx, rows, rows.sql())
			return err
		})
	}
	if err == nil {
		_, err = c.Query(ctx, "ANALYZE "+quote(t.Name))
	}
	return err
}
