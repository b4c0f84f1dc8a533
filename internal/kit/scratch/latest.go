package scratch

import (
	"context"
	"database/sql"
	"errors"
)

// Latest finds which rows of a table in the mode append are current, from those rows in any order.
type Latest struct {
	tx          *sql.Tx
	add, forget *sql.Stmt
	// truncated is the number of the last truncate.
	truncated int64
}

// Latest makes the only one of a DB.
func (d *DB) Latest(ctx context.Context) (*Latest, error) {
	if err := d.open(); err != nil {
		return nil, err
	}
	const create = "CREATE TABLE latest (key BLOB PRIMARY KEY, seq INT, live INT, id INT) WITHOUT ROWID"
	if _, err := d.tx.ExecContext(ctx, create); err != nil {
		return nil, withFix(err)
	}
	add, failed := d.tx.PrepareContext(ctx,
		"INSERT INTO latest VALUES (?1, ?2, ?3, ?4) "+
			"ON CONFLICT DO UPDATE SET seq = ?2, live = ?3, id = ?4 WHERE seq < ?2")
	forget, err := d.tx.PrepareContext(ctx, "DELETE FROM latest WHERE key = ?")
	return &Latest{tx: d.tx, add: add, forget: forget}, withFix(errors.Join(failed, err))
}

// Add takes a row with its _seq and its _op. The id is what Current returns for it.
func (l *Latest) Add(key []byte, seq int64, op string, id int64) error {
	if op == "truncate" {
		l.truncated = max(l.truncated, seq)
		return nil
	}
	_, err := l.add.Exec(key, seq, op != "delete", id)
	return withFix(err)
}

// Forget leaves a key out of what Current returns from now on.
func (l *Latest) Forget(key []byte) error {
	_, err := l.forget.Exec(key)
	return withFix(err)
}

// Current calls each with the id of every row that is its key's last, is no delete, and follows all truncates.
func (l *Latest) Current(ctx context.Context, each func(id int64)) error {
	rows, err := l.tx.QueryContext(ctx, "SELECT id FROM latest WHERE live AND seq > ?", l.truncated)
	if err != nil {
		return withFix(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var id int64
		if err := rows.Scan(&id); err != nil {
			return withFix(err)
		}
		each(id)
	}
	return withFix(rows.Err())
}
