package postgres

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/sqltarget"
)

// snapshot holds a transaction open, and lends its view to the connections
// that scan.
type snapshot struct {
	server
	holder *conn
	id     string
	mark   uint64
	tables map[change.Name]*change.Table

	mu   sync.Mutex
	idle []*conn
}

const beginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"

func (s *source) Snapshot(ctx context.Context, names []change.Name) (connector.Snapshot, error) {
	return s.snapshot(ctx, names, "", 0)
}

// snapshot takes over an exported snapshot, or without one takes its own.
func (s *source) snapshot(ctx context.Context, names []change.Name, exported string, mark uint64) (connector.LogSnapshot, error) {
	holder, err := s.connect(ctx, reading)
	if err != nil {
		return nil, err
	}
	snap := &snapshot{server: s.server, holder: holder, mark: mark}
	sql := beginRead + byIndex
	if exported != "" {
		sql += "SET TRANSACTION SNAPSHOT " + sqltarget.String(exported) + ";"
	}
	rows, err := holder.run(ctx, sql+"SELECT pg_export_snapshot()")
	if err == nil {
		snap.id = rows[0][0]
		snap.tables, err = s.describe(ctx, holder, names)
	}
	if err != nil {
		holder.Close()
		if vanished(err) {
			connector.AsProblem(err).Class = connector.Transient
		}
		return nil, err
	}
	return snap, nil
}

func (s *snapshot) Table(name change.Name) *change.Table { return s.tables[name] }
func (s *snapshot) Mark() uint64                         { return s.mark }

func (s *snapshot) Close() {
	for _, c := range s.idle {
		c.Close()
	}
	s.holder.Close()
}

// storage lists a table's leaves, and the files that the snapshot knows them by.
func (s *snapshot) storage(t *change.Table) (leaves, files []uint32, only string) {
	print := printOf(s.tables[t.Name])
	for _, p := range print.Parts {
		if p.File != 0 {
			leaves, files = append(leaves, p.OID), append(files, p.File)
		}
	}
	if !print.Partitioned {
		only = "ONLY "
	}
	return leaves, files, only
}

// borrow runs use on one of the snapshot's connections.
func (s *snapshot) borrow(ctx context.Context, use func(*conn) error) (err error) {
	var c *conn
	s.mu.Lock()
	if n := len(s.idle); n > 0 {
		c, s.idle = s.idle[n-1], s.idle[:n-1]
	}
	s.mu.Unlock()
	if c == nil {
		if c, err = s.connect(ctx, reading); err != nil {
			return err
		}
	}
	if err := use(c); err != nil {
		c.Close()
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, c)
	return nil
}

// read runs scan inside the snapshot, with the table locked. After a rewrite
// an old snapshot sees an empty table and no error, so the files are compared.
func (s *snapshot) read(ctx context.Context, t *change.Table, scan func(c *conn, from string) error) error {
	if t.Query != "" {
		return s.readQuery(ctx, t, scan)
	}
	moved := connector.Problemf(connector.Stale, "it was altered while it was being copied").In(t.Name)
	leaves, files, only := s.storage(t)
	err := s.borrow(ctx, func(c *conn) error {
		rows, err := c.run(ctx, fmt.Sprintf(`%s SET TRANSACTION SNAPSHOT %s; LOCK TABLE %s%s IN ACCESS SHARE MODE;
			SELECT %s::regclass::oid = %d AND ARRAY(SELECT pg_relation_filenode(unnest('%s'::oid[]))) = '%s'`,
			beginRead, sqltarget.String(s.id), only, quote(t.Name), sqltarget.String(quote(t.Name)), t.ID, oidArray(leaves), oidArray(files)))
		if c := code(err); c == "22023" || c == "55000" || c == "42704" {
			return connector.Problemf(connector.Transient, "lost the connection that held the snapshot of %s", s.Address())
		} else if err != nil {
			return err
		}
		if rows[0][0] != "t" {
			return moved
		}
		if err := scan(c, only+quote(t.Name)); err != nil {
			return err
		}
		_, err = c.run(ctx, "COMMIT")
		return err
	})
	if c := code(err); c == "42P01" || c == "42703" || c == "3F000" { // no such table, column, schema
		return moved
	}
	return err
}

// Split cuts the table by pages, which costs nothing and needs no key. A row
// changes its page only by a logged update, or by a rewrite into a new file.
// For a partitioned table a range covers those pages of every partition.
func (s *snapshot) Split(ctx context.Context, t *change.Table) (ranges []string, estimate int64, err error) {
	leaves, files, _ := s.storage(t)
	var pages, size int64
	err = s.borrow(ctx, func(c *conn) error {
		rows, err := c.Query(ctx, `SELECT coalesce(max(pg_relation_size(oid)), 0) / current_setting('block_size')::int, coalesce(sum(pg_table_size(oid)), 0),
			coalesce(sum(CASE WHEN relpages > 0 THEN reltuples / relpages * pg_relation_size(oid) / current_setting('block_size')::int
				ELSE pg_stat_get_live_tuples(oid) END), 0)::int8 FROM pg_class WHERE oid = ANY ($1::oid[])`, oidArray(leaves))
		if err == nil {
			_, err = fmt.Sscan(strings.Join(rows[0], " "), &pages, &size, &estimate)
		}
		return err
	})
	const least, most = 8 << 20, 256 << 20
	count := min(size/min(max(size/16, least), most), pages, 8192)
	if err != nil || count < 2 {
		return []string{""}, estimate, err
	}
	for i := range count {
		ranges = append(ranges, fmt.Sprintf("%010d-%010d-%s", pages*i/count, pages*(i+1)/count, sqltarget.Digest(oidArray(files))))
	}
	return ranges, estimate, nil
}

func selectList(t *change.Table, cols []int) string {
	names := make([]string, len(cols))
	for i, col := range cols {
		names[i] = "t." + sqltarget.Ident(t.Columns[col].Name)
	}
	return strings.Join(names, ", ")
}

// copyOut sends a range to w, one row for each Write.
func (s *snapshot) copyOut(ctx context.Context, t *change.Table, cols []int, part, format string, w func(row []byte) error) error {
	where := " WHERE " + t.Condition()
	if part != "" {
		var from, to int64
		var digest string
		_, files, _ := s.storage(t)
		if _, err := fmt.Sscanf(part, "%d-%d-%s", &from, &to, &digest); err != nil || digest != sqltarget.Digest(oidArray(files)) {
			return connector.Problemf(connector.Stale, "it was rewritten since its copy began").In(t.Name)
		}
		where += fmt.Sprintf(" AND t.ctid >= '(%d,0)' AND t.ctid < '(%d,0)'", from, to)
	}
	return s.read(ctx, t, func(c *conn, from string) error {
		out := rowWriter{write: w}
		err := c.call(ctx, func() error {
			_, err := c.pg.CopyTo(ctx, &out, "COPY (SELECT "+selectList(t, cols)+" FROM "+from+" AS t"+where+") TO STDOUT (FORMAT "+format+")")
			return err
		})
		if out.err != nil {
			return out.err
		}
		return err
	})
}

// rowWriter keeps its receiver's error apart from the connection's.
type rowWriter struct {
	write func(row []byte) error
	err   error
}

func (w *rowWriter) Write(row []byte) (int, error) {
	w.err = w.write(row)
	return len(row), w.err
}

func (s *snapshot) Scan(ctx context.Context, t *change.Table, part string, emit func(*change.Batch) error) error {
	b := connector.NewBatcher(t, emit)
	err := s.copyOut(ctx, t, t.All(), part, "text", func(row []byte) error {
		if err := parseCopyRow(&b.Batch, row); err != nil {
			return err
		}
		return b.EndRow()
	})
	if err != nil {
		return err
	}
	return b.Flush()
}

func (s *snapshot) ScanRaw(ctx context.Context, t *change.Table, cols []int, part string, w io.Writer, count func(int) error) error {
	// Each message is a row, but for the last, which is the trailer.
	rows := -1
	err := s.copyOut(ctx, t, cols, part, "binary", func(row []byte) error {
		if rows++; rows == 4096 {
			if err := count(rows); err != nil {
				return err
			}
			rows = 0
		}
		_, err := w.Write(row)
		return err
	})
	if err != nil {
		return err
	}
	return count(max(rows, 0))
}

func (s *snapshot) Fetch(ctx context.Context, keys *change.Batch, emit func(*change.Batch) error) error {
	t, print := keys.Table, printOf(keys.Table)
	stmt := sqltarget.Stmt{Batch: keys, Rows: make([]int32, keys.Len())}
	for i := range stmt.Rows {
		stmt.Rows[i] = int32(i)
	}
	var arrays [][]byte
	var params, aliases, terms []string
	for i, col := range t.Key {
		array, _ := appendArray(nil, &stmt, &sqltarget.Param{Col: col}, textCodec)
		arrays = append(arrays, array)
		alias, equals := "k"+strconv.Itoa(i), print.Columns[col].Equals
		if equals == "" {
			equals = "="
		}
		params, aliases = append(params, "$"+strconv.Itoa(i+1)+"::text[]"), append(aliases, alias)
		// The first test finds the row by its index, the second by its spelling.
		terms = append(terms, fmt.Sprintf(`%s %s d.%s::%s AND format('%%s', %[1]s) COLLATE "C" = d.%[3]s`, selectList(t, []int{col}), equals, alias, t.Columns[col].Native))
	}
	b := connector.NewBatcher(t, emit)
	return s.read(ctx, t, func(c *conn, from string) error {
		var refused error
		err := c.call(ctx, func() error {
			rows := c.pg.ExecParams(ctx, "SELECT "+selectList(t, t.All())+" FROM "+from+" AS t WHERE EXISTS (SELECT FROM unnest("+strings.Join(params, ", ")+
				") AS d ("+strings.Join(aliases, ", ")+") WHERE "+strings.Join(terms, " AND ")+")", arrays, nil, []int16{1}, nil)
			for refused == nil && rows.NextRow() {
				refused = addRow(b, rows.Values())
			}
			_, err := rows.Close()
			return err
		})
		if refused != nil {
			return refused
		} else if c := code(err); strings.HasPrefix(c, "22") || strings.HasPrefix(c, "23") {
			return connector.Problemf(connector.Stale, "its key's type no longer takes all the keys that it had").In(t.Name)
		} else if err != nil {
			return err
		}
		return b.Flush()
	})
}
