package repository

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"
)

// Query is the record of one. Its ID is from QueryID.
type Query struct {
	ID     int64
	Author string
	// Running means that the query had not ended when it was stored.
	Running bool
	// EndedBy is who has asked that it be ended. PutQueries leaves that as it is.
	EndedBy string
	// Details are stored encrypted, as they have the query's text.
	Details []byte
}

// queryIDBits are left for a random number, which keeps the queries of one microsecond apart.
const queryIDBits = 10

// QueryID returns an id that sorts by the time at which a query has started.
func QueryID(started time.Time, random uint32) int64 {
	return started.UnixMicro()<<queryIDBits | int64(random%(1<<queryIDBits))
}

// PutQueries adds or replaces records.
func (r *Repository) PutQueries(ctx context.Context, hub string, queries []Query) error {
	const upsert = `INSERT INTO millrace_queries VALUES ($1, $2, $3, $4, '', $5)
		ON CONFLICT (hub, id) DO UPDATE SET running = excluded.running, details = excluded.details`
	var all []statement
	for _, q := range queries {
		details := r.seal(q.Details, hub, "query", strconv.FormatInt(q.ID, 10))
		running := map[bool]int{true: 1}[q.Running]
		all = append(all, statement{upsert, []any{hub, q.ID, storable(q.Author), running, details}})
	}
	return r.write(ctx, all...)
}

// AskToEnd tells the node that runs a query who wants it ended.
func (r *Repository) AskToEnd(ctx context.Context, hub string, id int64, by string) error {
	const update = "UPDATE millrace_queries SET ended_by = $1 WHERE hub = $2 AND id = $3"
	return r.write(ctx, statement{update, []any{storable(by), hub, id}})
}

// QueryFilter picks queries of a hub. Its other fields count unless they are zero.
type QueryFilter struct {
	Hub, Author string
	Running     bool
	// Before is an id.
	Before int64
	Limit  int
}

// Queries lists the records that a filter picks, the newest first.
func (r *Repository) Queries(ctx context.Context, f QueryFilter) ([]Query, error) {
	query := "SELECT id, author, running = 1, ended_by, details FROM millrace_queries WHERE hub = $1"
	args := []any{f.Hub}
	if f.Author != "" {
		query += " AND author = $2"
		args = append(args, storable(f.Author))
	}
	if f.Running {
		query += " AND running = 1"
	}
	if f.Before != 0 {
		query += fmt.Sprint(" AND id < ", f.Before)
	}
	query += " ORDER BY id DESC"
	if f.Limit != 0 {
		query += fmt.Sprint(" LIMIT ", f.Limit)
	}
	return collect(ctx, r, func(rows *sql.Rows, q *Query) (err error) {
		var sealed string
		if err := rows.Scan(&q.ID, &q.Author, &q.Running, &q.EndedBy, &sealed); err != nil {
			return err
		}
		q.Details, err = r.unseal(sealed, f.Hub, "query", strconv.FormatInt(q.ID, 10))
		return err
	}, query, args...)
}
