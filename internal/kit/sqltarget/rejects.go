package sqltarget

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// A reject is a row of a copy that staging has refused, in a sync that parks. It waits in the spool, and counts as a
// row of staging: it is committed with its range, replaced by Reconcile, and removed by Stage and Discard. Promote
// inserts the rejects ahead of the table's spooled changes, so each is parked, or stops the sync, as a change of the
// log would.
//
// Rejects have no order, and loaders share no counter. So their numbers are random, and negative to tell them from
// those of changes.

// rejectNumbers keeps the numbers within what a float holds, as an engine may compare them with text as floats.
const rejectNumbers = 1 << 52

// rejectsID is the spool's source for the rejects of a table.
func rejectsID(def *change.Table) string { return "rejects " + sqltext.Digest(tableID(def.Name)) }

// mayReject reports whether a copy can go on without a row. The live table loses its version of that row, which must
// not show as a delete in a history, set off a foreign key, or take along values that only the target has.
func (l *loader) mayReject(def *change.Table) bool {
	if !l.parks && !l.isParked(def, "") || len(def.Key) == 0 || needsModeTable(def) || def.Shared() {
		return false
	}
	live := l.live(def.Name)
	if live == nil {
		return true
	}
	// The source may have gained columns that the live table gets only with this copy.
	ownColumns := len(live.Columns) > len(def.Columns) || live.built != nil && live.hasOwnColumns()
	return !live.HasForeignKeys && !ownColumns
}

// rejectParked rejects the rows that have parked changes, and returns the others. Staging would take them, and the
// live table's constraints then refuse the whole copy.
func (l *loader) rejectParked(ctx context.Context, tb *table, b *change.Batch, rows []int32) ([]int32, error) {
	if !l.isParked(tb.def, "") || !l.mayReject(tb.def) {
		return rows, nil
	}
	var others []int32
	for _, row := range rows {
		if !l.isParked(tb.def, parkedID(b, row)) {
			others = append(others, row)
		} else if err := l.reject(ctx, tb.def, b, row); err != nil {
			return nil, err
		}
	}
	return others, nil
}

// rejectMisfits rejects the rows that are known not to fit, and returns the others.
func (l *loader) rejectMisfits(ctx context.Context, tb *table, b *change.Batch, rows []int32) ([]int32, error) {
	var fitting []int32
	for _, row := range rows {
		if tb.fits(b, row) {
			fitting = append(fitting, row)
			continue
		}
		if err := l.reject(ctx, tb.def, b, row); err != nil {
			return nil, err
		}
	}
	return fitting, nil
}

// insertOrReject inserts rows, and finds by halving those that the server refuses. It needs savepoints.
func (l *loader) insertOrReject(ctx context.Context, tb *table, b *change.Batch, rows []int32) error {
	l.run("SAVEPOINT millrace")
	if err := l.flush(ctx); err != nil {
		return err
	}
	err := l.insertRows(ctx, tb, b, rows)
	if err == nil {
		l.run("RELEASE SAVEPOINT millrace")
		return nil
	}
	if !problem.Is(err, problem.Refused) {
		return err
	}

	l.run("ROLLBACK TO millrace", "RELEASE SAVEPOINT millrace")
	if err := l.flush(ctx); err != nil {
		return err
	}
	if len(rows) == 1 {
		return l.reject(ctx, tb.def, b, rows[0])
	}
	half := len(rows) / 2
	if err := l.insertOrReject(ctx, tb, b, rows[:half]); err != nil {
		return err
	}
	return l.insertOrReject(ctx, tb, b, rows[half:])
}

// reject puts a row into the spool.
func (l *loader) reject(ctx context.Context, def *change.Table, b *change.Batch, row int32) error {
	l.rejected++
	if l.rejected > maxParked {
		return problem.Newf(problem.Failed, "the target refuses more than %d rows of the copy, too many to park",
			maxParked).
			In(def.Name).Fixf("sync with --on-error stop to see the cause")
	}
	one := &change.Batch{Table: b.Table}
	one.Copy(b, int(row))
	one.Rows[0] = change.Row{Op: change.Insert}
	n := -1 - rand.Int64N(rejectNumbers)
	insert := "INSERT INTO " + l.spoolTable + " VALUES ($1, $2, $3, $4)"
	l.exec(insert, l.sync, rejectsID(def), formatInt(n), encodeBatch(one))
	return l.flush(ctx)
}

// readRejects calls each with a table's rejects and their numbers, a few at a time.
func (s *session) readRejects(
	ctx context.Context, def *change.Table, each func(b *change.Batch, numbers []string) error,
) error {
	for below := "0"; ; {
		query := "SELECT n, data FROM " + s.spoolTable +
			" WHERE sync = $1 AND source = $2 AND n < $3 ORDER BY n DESC LIMIT 64"
		rows, err := s.query(ctx, query, s.sync, rejectsID(def), below)
		if err != nil || len(rows) == 0 {
			return err
		}
		all := &change.Batch{Table: def}
		var numbers []string
		for _, row := range rows {
			one, err := decodeBatch(def, row[1])
			if err != nil {
				return err
			}
			all.Copy(one, 0)
			numbers = append(numbers, row[0])
		}
		if err := each(all, numbers); err != nil {
			return err
		}
		below = numbers[len(numbers)-1]
	}
}

// deleteRejects queues the removal of a table's rejects.
func (s *session) deleteRejects(def *change.Table) {
	s.deleteBySource(s.spoolTable, rejectsID(def))
}

// removeRejects removes the rejects that have one of the given keys.
func (l *loader) removeRejects(ctx context.Context, keys *change.Batch) error {
	def := keys.Table
	var removed map[string]bool
	return l.readRejects(ctx, def, func(b *change.Batch, numbers []string) error {
		if removed == nil {
			removed = make(map[string]bool, keys.Len())
			for row := range keys.Rows {
				removed[string(keys.AppendCells(nil, row, def.Key))] = true
			}
		}
		for row, n := range numbers {
			if removed[string(b.AppendCells(nil, row, def.Key))] {
				remove := "DELETE FROM " + l.spoolTable + " WHERE sync = $1 AND source = $2 AND n = $3"
				l.exec(remove, l.sync, rejectsID(def), n)
			}
		}
		return nil
	})
}

// applyRejects inserts the rejects of tables that were just put in place.
func (t *Target) applyRejects(ctx context.Context, defs []*change.Table, applyMode connector.ApplyMode) error {
	sources, err := t.query(ctx, "SELECT DISTINCT source FROM "+t.spoolTable+" WHERE sync = $1 AND n < 0", t.sync)
	if err != nil {
		return err
	}
	withRejects := slices.Concat(sources...)
	for _, def := range defs {
		if !slices.Contains(withRejects, rejectsID(def)) {
			continue
		}
		err := t.readRejects(ctx, def, func(b *change.Batch, _ []string) error {
			return t.applyBundle(ctx, []*change.Batch{b}, applyMode)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
