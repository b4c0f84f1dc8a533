package repository

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/problem"
)

var tables = []string{"millrace_facts", "millrace_versions", "millrace_events", "millrace_samples", "millrace_queries"}

// MoveTo copies all into an empty repository in PostgreSQL that has the same key. This one cannot be opened afterwards.
func (r *Repository) MoveTo(ctx context.Context, to *Repository) error {
	err := to.inTransaction(ctx, func(tx *sql.Tx) error {
		used := false
		if err := tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM millrace_facts WHERE kind <> 'repository')").
			Scan(&used); err != nil {
			return err
		}
		if used {
			return problem.Newf(problem.Config, "that database holds a repository already").Fixf("name an empty one")
		}
		if _, err := tx.ExecContext(ctx, "TRUNCATE "+strings.Join(tables, ", ")); err != nil {
			return err
		}
		for _, table := range tables {
			if err := r.copyTable(ctx, tx, table); err != nil {
				return fmt.Errorf("the table %s: %w", table, err)
			}
		}
		_, err := tx.ExecContext(ctx,
			"SELECT setval(pg_get_serial_sequence('millrace_events', 'id'), max(id)) FROM millrace_events")
		return err
	})
	if err != nil {
		return err
	}
	return NewFacts[string](r, "", "repository").Put(ctx, "moved", "postgres")
}

func (r *Repository) copyTable(ctx context.Context, tx *sql.Tx, table string) error {
	rows, err := r.db.QueryContext(ctx, "SELECT * FROM "+table)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	var tuples []string
	var args []any
	flush := func() {
		if err == nil && args != nil {
			_, err = tx.ExecContext(ctx,
				"INSERT INTO "+table+" OVERRIDING SYSTEM VALUE VALUES "+strings.Join(tuples, ", "), args...)
		}
		tuples, args = nil, nil
	}
	for err == nil && rows.Next() {
		values := make([]any, len(columns))
		into := make([]any, len(columns))
		places := make([]string, len(columns))
		for i := range values {
			into[i] = &values[i]
			places[i] = fmt.Sprint("$", len(args)+i+1)
		}
		err = rows.Scan(into...)
		tuples = append(tuples, "("+strings.Join(places, ", ")+")")
		args = append(args, values...)
		if len(tuples) == 500 {
			flush()
		}
	}
	flush()
	if err != nil {
		return err
	}
	return rows.Err()
}
