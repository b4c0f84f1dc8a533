// Package scratch rebuilds the rows of tables from their changes, on disk. It serves sources that have only changes,
// such as a log or a topic, when they are asked for a table's rows. Unlike package netting, it holds the rows
// themselves, and so is not bounded by memory.
package scratch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/millrace/millrace/internal/change"
)

// DB is a temporary file of SQLite's, which has no name and goes with its one connection. It is made when it is first
// used.
type DB struct {
	db *sql.DB
	tx *sql.Tx
}

// Table holds rows by their identity: their key, or else all their cells.
type Table struct {
	// KeepIncomplete keeps, with its absent cells, the row of a lenient update that has no row to take them from.
	KeepIncomplete bool

	def               *change.Table
	name              string
	tx                *sql.Tx
	find, put, delete *sql.Stmt
	all, identity     []int
}

// ErrMisfit means that a change is of a row that is not there, or adds one that is.
var ErrMisfit = errors.New("the changes do not fit the rows")

func withFix(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("rebuilding rows in a temporary file: %w. Fix: set TMPDIR to a folder with room for the table",
		err)
}

// Close drops all tables.
func (d *DB) Close() {
	if d.tx != nil {
		_ = errors.Join(d.tx.Commit(), d.db.Close()) // nothing in it is needed again
	}
	d.tx = nil
}

func (d *DB) open() (err error) {
	if d.tx != nil {
		return nil
	}
	d.db, err = sql.Open("sqlite",
		"file:?_pragma=journal_mode(off)&_pragma=cache_size(-32000)&_pragma=temp_store(file)")
	if err != nil {
		return withFix(err)
	}
	d.tx, err = d.db.Begin()
	if err != nil {
		return withFix(errors.Join(err, d.db.Close()))
	}
	return nil
}

// Create makes an empty table, in place of any of that name.
func (d *DB) Create(ctx context.Context, def *change.Table) (_ *Table, err error) {
	if err := d.open(); err != nil {
		return nil, err
	}
	t := &Table{
		def:      def,
		tx:       d.tx,
		name:     fmt.Sprintf("t%x", sha256.Sum256([]byte(def.Name.Schema+"\x00"+def.Name.Table))),
		all:      def.All(),
		identity: def.Identity(),
	}
	_, err = t.tx.ExecContext(ctx,
		fmt.Sprintf("DROP TABLE IF EXISTS %s; CREATE TABLE %[1]s (id BLOB PRIMARY KEY, cells BLOB, n INT)", t.name))
	prepare := func(query string) *sql.Stmt {
		stmt, failed := t.tx.PrepareContext(ctx, fmt.Sprintf(query, t.name))
		err = cmp.Or(err, failed)
		return stmt
	}
	// n counts equal rows, in a table without a key.
	t.find = prepare("SELECT cells FROM %s WHERE id = ? AND n > 0")
	t.delete = prepare("UPDATE %s SET n = n - 1 WHERE id = ? AND n > 0")
	t.put = prepare(
		"INSERT INTO %s VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET cells = ?2, n = n * ?3 + 1 WHERE n = 0 OR ?4")
	return t, withFix(err)
}

func (t *Table) id(b *change.Batch, row int) []byte {
	id := b.AppendCells(nil, row, t.identity)
	if len(id) < sha256.Size {
		return id
	}
	sum := sha256.Sum256(id)
	return sum[:]
}

// get adds the row with an id to a batch, if there is one.
func (t *Table) get(ctx context.Context, id []byte, to *change.Batch) error {
	var cells []byte
	err := t.find.QueryRowContext(ctx, id).Scan(&cells)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return to.AddCells(cells, t.all, change.Row{})
}

// execOne runs a statement that has to find its row, or the place for it.
func (t *Table) execOne(stmt *sql.Stmt, args ...any) error {
	result, err := stmt.Exec(args...)
	if err != nil {
		return err
	}
	if n, _ := result.RowsAffected(); n == 0 && !t.def.Lenient {
		return ErrMisfit
	}
	return nil
}

// Apply applies changes. Unless the table is lenient, they have to fit its rows.
func (t *Table) Apply(ctx context.Context, b *change.Batch) (err error) {
	keyless := len(t.def.Key) == 0
	old := &change.Batch{Table: t.def}
	var cells []byte
	for row := 0; row < b.Len() && err == nil; row++ {
		op := b.Rows[row].Op
		if op == change.Truncate {
			_, err = t.tx.ExecContext(ctx, "DELETE FROM "+t.name)
			continue
		}
		id := t.id(b, row)
		if op == change.Before {
			row++
		}
		lacks := op != change.Delete && b.HasAbsent(row)
		old.Reset()
		if lacks {
			err = t.get(ctx, id, old)
		}
		if err == nil && op != change.Insert {
			err = t.execOne(t.delete, id)
		}
		// Where the table is lenient, an update that lacks cells may be of no row.
		orphan := lacks && old.Len() == 0
		if err != nil || op == change.Delete || orphan && !t.KeepIncomplete {
			continue
		}
		from, at := b, row
		if lacks && !orphan {
			old.Fill(b, row, old, 0)
			from, at = old, 1
		}
		cells = from.AppendCells(cells[:0], at, t.all)
		err = t.execOne(t.put, t.id(from, at), cells, keyless, keyless || t.def.Lenient)
	}
	return cmp.Or(ctx.Err(), withFix(err))
}

// Scan emits all rows.
func (t *Table) Scan(ctx context.Context, emit func(*change.Batch) error) error {
	rows, err := t.tx.QueryContext(ctx, "SELECT cells, n FROM "+t.name)
	if err != nil {
		return withFix(err)
	}
	defer func() { _ = rows.Close() }()
	b := change.NewBatcher(t.def, func(some *change.Batch) error { return emit(new(*some)) })
	for rows.Next() {
		var cells sql.RawBytes
		var n int
		for err = withFix(rows.Scan(&cells, &n)); n > 0 && err == nil; n-- {
			if err = b.AddCells(cells, t.all, change.Row{}); err == nil {
				err = b.FlushIfFull()
			}
		}
		if err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return withFix(err)
	}
	return b.Flush()
}

// Fetch emits the rows of some keys.
func (t *Table) Fetch(ctx context.Context, keys *change.Batch, emit func(*change.Batch) error) error {
	b := change.NewBatcher(keys.Table, emit)
	for row := range keys.Rows {
		if err := t.get(ctx, t.id(keys, row), &b.Batch); err != nil {
			return withFix(err)
		}
		if err := b.FlushIfFull(); err != nil {
			return err
		}
	}
	return b.Flush()
}
