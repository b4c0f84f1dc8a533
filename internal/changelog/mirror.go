package changelog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"sync"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// mirrors rebuilds the rows of tables that have changed since their last copy. Most
// replays need none, as they load a copy as it is and then apply the changes.
type mirrors struct {
	mu      sync.Mutex
	history history
	byName  map[change.Name]*mirror
	// db is a temporary file of SQLite's, which has no name and goes with its one connection.
	db *sql.DB
	tx *sql.Tx
}

// mirror is one table's rows after a commit, by their identity.
type mirror struct {
	def                *change.Table
	version, at        uint64
	name               string
	tx                 *sql.Tx
	find, put, removal *sql.Stmt
	all, identity      []int
}

func (ms *mirrors) close() {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.tx != nil {
		_ = errors.Join(ms.tx.Commit(), ms.db.Close()) // nothing in it is needed again
	}
	ms.tx, ms.byName, ms.history = nil, nil, history{}
}

// trace returns the history from a commit to a view's.
func (ms *mirrors) trace(ctx context.Context, s *source, v view, first uint64) (history, error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	h := &ms.history
	if h.first == 0 || first < h.first || v.number < h.last {
		*h = history{first: first, last: first - 1, changes: map[change.Name][]uint64{}, versions: map[change.Name][]Table{}}
	}
	err := h.extend(ctx, s, v)
	fixed := *h
	fixed.changes, fixed.versions = maps.Clone(h.changes), maps.Clone(h.versions)
	return fixed, err
}

func scratch(err error) error {
	if _, classed := errors.AsType[*connector.Problem](err); err == nil || classed {
		return err
	}
	return fmt.Errorf("rebuilding rows in a temporary file: %w. Fix: set TMPDIR to a folder with room for the table", err)
}

// use calls do with a table as a snapshot has it.
func (ms *mirrors) use(ctx context.Context, snap *snapshot, name change.Name, do func(*mirror) error) (err error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m, entry := ms.byName[name], snap.entries[name]
	delete(ms.byName, name) // until it is whole again
	apply := func(b *change.Batch) error { return scratch(m.apply(ctx, b)) }
	if m == nil || m.version != entry.Version || m.at > snap.number {
		if m, err = ms.create(ctx, snap.tables[name]); err != nil {
			return scratch(err)
		}
		m.version, m.at = entry.Version, entry.Copied
		err = snap.readCopy(ctx, name, "", apply)
	}
	for _, n := range snap.changed(name, m.at) {
		var c *Commit
		if err == nil {
			c, err = snap.source.commitAt(ctx, snap.log, n)
		}
		for i := 0; err == nil && i < len(c.Changes); i++ {
			err = snap.read(ctx, c, c.Changes[i], name, apply)
		}
	}
	if err != nil {
		return err
	}
	m.at, ms.byName[name] = snap.number, m
	return do(m)
}

func (ms *mirrors) create(ctx context.Context, def *change.Table) (_ *mirror, err error) {
	if ms.tx == nil {
		if ms.db, err = sql.Open("sqlite", "file:?_pragma=journal_mode(off)&_pragma=cache_size(-32000)&_pragma=temp_store(file)"); err != nil {
			return nil, err
		} else if ms.tx, err = ms.db.Begin(); err != nil {
			return nil, errors.Join(err, ms.db.Close())
		}
		ms.byName = map[change.Name]*mirror{}
	}
	m := &mirror{def: def, tx: ms.tx, name: "t" + digest([]byte(def.Name.Schema+"\x00"+def.Name.Table)), all: def.All(), identity: def.Identity()}
	_, err = m.tx.ExecContext(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s; CREATE TABLE %[1]s (id BLOB PRIMARY KEY, cells BLOB, n INT)", m.name))
	prepare := func(query string) *sql.Stmt {
		stmt, failed := m.tx.PrepareContext(ctx, fmt.Sprintf(query, m.name))
		err = cmp.Or(err, failed)
		return stmt
	}
	// n counts equal rows, in a table without a key.
	m.find, m.removal = prepare("SELECT cells FROM %s WHERE id = ? AND n > 0"), prepare("UPDATE %s SET n = n - 1 WHERE id = ? AND n > 0")
	m.put = prepare("INSERT INTO %s VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET cells = ?2, n = n * ?3 + 1 WHERE n = 0 OR ?4")
	return m, err
}

func (m *mirror) id(b *change.Batch, row int) []byte {
	id := b.AppendCells(nil, row, m.identity)
	if len(id) < sha256.Size {
		return id
	}
	sum := sha256.Sum256(id)
	return sum[:]
}

// get adds the row with an id to a batch, if there is one.
func (m *mirror) get(ctx context.Context, id []byte, to *change.Batch) error {
	var cells []byte
	if err := m.find.QueryRowContext(ctx, id).Scan(&cells); errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return to.AddCells(cells, m.all, change.Row{})
}

// change runs a statement that has to find its row, or the place for it.
func (m *mirror) change(stmt *sql.Stmt, args ...any) error {
	result, err := stmt.Exec(args...)
	if err != nil {
		return err
	} else if n, _ := result.RowsAffected(); n == 0 && !m.def.Lenient {
		return connector.Problemf(connector.Failed, "the log's changes of %s do not fit its rows", m.def.Name).
			Fixf("ask the sender for millrace refresh, and replay with --on-gap refresh")
	}
	return nil
}

func (m *mirror) apply(ctx context.Context, b *change.Batch) (err error) {
	keyless, old := len(m.def.Key) == 0, &change.Batch{Table: m.def}
	var cells []byte
	for row := 0; row < b.Len() && err == nil; row++ {
		op := b.Rows[row].Op
		if op == change.Truncate {
			_, err = m.tx.ExecContext(ctx, "DELETE FROM "+m.name)
			continue
		}
		id := m.id(b, row)
		if op == change.Before {
			row++
		}
		lacks := op != change.Delete && hasAbsent(b, row)
		if old.Reset(); lacks {
			err = m.get(ctx, id, old)
		}
		if err == nil && op != change.Insert {
			err = m.change(m.removal, id)
		}
		// Where the table is lenient, an update that lacks cells may be of no row.
		if err != nil || op == change.Delete || lacks && old.Len() == 0 {
			continue
		}
		from, at := b, row
		if lacks {
			fill(old, b, row, old, 0)
			from, at = old, 1
		}
		cells = from.AppendCells(cells[:0], at, m.all)
		err = m.change(m.put, m.id(from, at), cells, keyless, keyless || m.def.Lenient)
	}
	return cmp.Or(err, ctx.Err())
}

func hasAbsent(b *change.Batch, row int) bool {
	for col := range b.Table.Columns {
		if state, _ := b.Stored(row, col); state == change.Absent {
			return true
		}
	}
	return false
}

// fill appends a row, with the cells that it lacks from another.
func fill(to, b *change.Batch, row int, other *change.Batch, otherRow int) {
	for col := range b.Table.Columns {
		if state, _ := b.Stored(row, col); state == change.Absent {
			to.AddFrom(other, otherRow, col)
		} else {
			to.AddFrom(b, row, col)
		}
	}
	to.End(b.Rows[row])
}

func (m *mirror) scan(ctx context.Context, emit func(*change.Batch) error) error {
	rows, err := m.tx.QueryContext(ctx, "SELECT cells, n FROM "+m.name)
	if err != nil {
		return scratch(err)
	}
	defer func() { _ = rows.Close() }()
	b := connector.NewBatcher(m.def, func(some *change.Batch) error { return emit(new(*some)) })
	for rows.Next() {
		var cells sql.RawBytes
		var n int
		for err = scratch(rows.Scan(&cells, &n)); n > 0 && err == nil; n-- {
			if err = b.AddCells(cells, m.all, change.Row{}); err == nil {
				err = b.FlushIfFull()
			}
		}
		if err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return scratch(err)
	}
	return b.Flush()
}

func (m *mirror) fetch(ctx context.Context, keys *change.Batch, emit func(*change.Batch) error) error {
	b := connector.NewBatcher(keys.Table, emit)
	for row := range keys.Rows {
		if err := m.get(ctx, m.id(keys, row), &b.Batch); err != nil {
			return scratch(err)
		} else if err := b.FlushIfFull(); err != nil {
			return err
		}
	}
	return b.Flush()
}
