package sqltarget

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// loader implements connector.Loader, RawLoader and GroupLoader, on a connection of its own.
type loader struct {
	session
	// rejected counts the rows that this loader has put into the spool.
	rejected int
	// group is nil while each call commits by itself.
	group *group
}

// Loader implements connector.Target.
func (t *Target) Loader() connector.Loader {
	return &loader{session: session{common: t.common}}
}

func (l *loader) Close() { l.disconnect() }

// markDone queues the note that a range or a step is done. It fails if the claim is lost, or if another connection has
// done the same.
func (l *loader) markDone(def *change.Table, part string) {
	l.updateRange(def, part, "1", " AND done = 0")
}

// updateRange queues an update of a row of ranges, which must meet a further condition, under the claim.
func (l *loader) updateRange(def *change.Table, part, done, also string) {
	update := "UPDATE " + l.rangesTable + " SET done = " + done + " WHERE sync = $1 AND source = $2 AND part = $3"
	claimed := exists(l.syncsTable, "name = $1 AND epoch = $4")
	l.execFenced(and(update+also, claimed), l.sync, tableID(def.Name), part, l.epoch)
}

func (l *loader) Pending(ctx context.Context, def *change.Table) (pending []string, loaded int, err error) {
	parts, err := l.loadRanges(ctx, def)
	if !parts[l.layoutMarker(def)] {
		return nil, 0, err
	}
	if rows, err := l.dialect.Inspect(ctx, l.conn, []change.Name{l.stagingName(def)}); len(rows) == 0 {
		return nil, 0, err
	}
	for part, done := range parts {
		switch {
		case strings.HasPrefix(part, "("):
		case done:
			loaded++
		default:
			pending = append(pending, part)
		}
	}
	slices.Sort(pending)
	return pending, loaded, nil
}

func (l *loader) Stage(ctx context.Context, def *change.Table, ranges []string) error {
	return l.step(ctx, func() error {
		if err := l.checkClaim(ctx); err != nil {
			return err
		}
		l.deleteRanges(def)
		l.deleteRejects(def)
		l.run(l.dropStaging(def))
		if l.mayHold(def, ranges) {
			l.group.postponed = def
		} else {
			l.createStaging(def)
		}
		for _, part := range append([]string{l.layoutMarker(def), indexedMarker}, ranges...) {
			l.exec("INSERT INTO "+l.rangesTable+" VALUES ($1, $2, $3, 0)", l.sync, tableID(def.Name), part)
		}
		l.markDone(def, l.layoutMarker(def))
		if l.group != nil {
			l.group.unfinished = def
		}
		return nil
	})
}

func (l *loader) createStaging(def *change.Table) {
	l.runOn(&table{def: def}, "CREATE TABLE "+l.quotedStaging(def)+" ("+l.stagingColumns(def)+")")
	l.runDDL()
}

// fill inserts what scan emits into a staging table.
func (l *loader) fill(ctx context.Context, tb *table, scan func(emit func(*change.Batch) error) error) error {
	var all []int32
	needs := digitsByColumn{}
	err := scan(func(b *change.Batch) error {
		for len(all) < b.Len() {
			all = append(all, int32(len(all)))
		}
		rows, err := l.fittingRows(ctx, tb, b, all[:b.Len()])
		if err == nil {
			rows, err = l.rejectParked(ctx, tb, b, rows)
		}
		if err != nil || len(rows) == 0 {
			return err
		}
		needs.measure(tb, b, rows)
		if l.mayReject(tb.def) && l.traits.Savepoints {
			return l.insertOrReject(ctx, tb, b, rows)
		}
		return l.insertAll(ctx, tb, b, rows)
	})
	l.saveDigits(tb.def, needs)
	return err
}

// fittingRows returns the rows whose values a staging table holds. It rejects any others, or else fails.
func (l *loader) fittingRows(ctx context.Context, tb *table, b *change.Batch, rows []int32) ([]int32, error) {
	row, misfit := tb.firstMisfit(b, rows)
	if misfit == nil {
		return rows, nil
	}
	if err := l.demoteMisfits(tb, b); err != nil {
		return nil, err
	}
	if !l.mayReject(tb.def) {
		return nil, l.attribute(misfit, tb, b, row)
	}
	return l.rejectMisfits(ctx, tb, b, rows)
}

// insertRows inserts rows that are known to fit.
func (l *loader) insertRows(ctx context.Context, tb *table, b *change.Batch, rows []int32) error {
	l.push(Stmt{Template: tb.insert(true), Batch: b, Rows: rows}, expectation{table: tb, want: int64(len(rows))})
	return l.flush(ctx)
}

// insertAll inserts rows, or fails with the one that is refused.
func (l *loader) insertAll(ctx context.Context, tb *table, b *change.Batch, rows []int32) error {
	err := l.insertRows(ctx, tb, b, rows)
	if problem.Is(err, problem.Refused) && problem.From(err).Key == "" {
		return l.findRefused(ctx, tb, b, rows, err)
	}
	return err
}

// findRefused narrows a refusal of many rows down to one, by halving.
func (l *loader) findRefused(ctx context.Context, tb *table, b *change.Batch, rows []int32, refusal error) error {
	try := func(rows []int32) error {
		l.rollback(ctx)
		if _, err := l.begin(ctx); err != nil {
			return err
		}
		l.push(Stmt{Template: tb.insert(true), Batch: b, Rows: rows}, expectation{table: tb, want: anyCount})
		return l.flush(ctx)
	}
	for len(rows) > 1 {
		if half := len(rows) / 2; try(rows[:half]) != nil {
			rows = rows[:half]
		} else {
			rows = rows[half:]
		}
	}
	if err := try(rows); problem.Is(err, problem.Refused) {
		return err
	}
	return refusal
}

func (l *loader) Load(
	ctx context.Context, def *change.Table, part string, scan func(emit func(*change.Batch) error) error,
) error {
	tb, err := l.stagingTable(def)
	if err != nil {
		return err
	}
	fill := l.fill
	if l.group != nil && l.group.postponed == def {
		l.group.postponed = nil
		fill = l.holdOrFill
	}
	return l.step(ctx, func() error {
		err := fill(ctx, tb, scan)
		l.markDone(def, part)
		return err
	})
}

func (l *loader) RawColumns(def *change.Table) []int {
	if l.traits.Raw == nil || !l.sameEngine(def) || l.isParked(def, "") {
		return nil
	}
	var cols []int
	for i, to := range l.stagingLayout(def).Columns {
		if to.Generated {
			continue
		}
		if def.Columns[i].Mapped || to.Native != def.Columns[i].Native || !l.traits.Raw(to.Native) {
			return nil
		}
		cols = append(cols, i)
	}
	return cols
}

func (l *loader) LoadRaw(ctx context.Context, def *change.Table, part string, r io.Reader) error {
	tb, err := l.stagingTable(def)
	if err != nil {
		return err
	}
	return l.step(ctx, func() error {
		if err := l.ready(ctx); err != nil {
			return err
		}
		if err := l.conn.(RawConn).LoadRaw(ctx, tb.insert(true).Into, r); err != nil {
			return l.attribute(problem.From(err), tb, nil, -1)
		}
		l.markDone(def, part)
		return nil
	})
}

func (l *loader) Reconcile(
	ctx context.Context, keys *change.Batch, fetch func(emit func(*change.Batch) error) error,
) error {
	def := keys.Table
	tb, scaled, err := l.scaledStagingTable(ctx, def)
	if err != nil {
		return err
	}
	tb.checksKeys = tb.needsKeyCheck() // Finish may have run before the copy was cut short
	// A key that staging cannot hold is not there to be removed.
	var rows []int32
	for row := range int32(keys.Len()) {
		if tb.fits(keys, row) {
			rows = append(rows, row)
		}
	}
	return l.step(ctx, func() error {
		if err := l.removeRejects(ctx, keys); err != nil {
			return err
		}
		l.deleteMatching(tb, keys, rows, false)
		err := l.fill(ctx, tb, fetch)
		l.updateRange(def, indexedMarker, "done", "") // only to prove the claim
		if scaled && problem.Is(err, problem.Refused) {
			return errStagingChanged(def) // the value may need another scale
		}
		return err
	})
}

func (l *loader) Finish(ctx context.Context, def *change.Table) error {
	if !l.replaces(def) {
		return nil
	}
	parts, err := l.rangesToFinish(ctx, def)
	if err != nil || parts[indexedMarker] {
		return err
	}
	needs, err := l.stagedDigits(def, parts)
	if err != nil {
		return err
	}
	var indexes []change.Index
	if !l.sameEngine(def) {
		indexes = l.linkIndexes(def)
	} else if !l.traits.LateIndexes {
		indexes = def.Indexes
	}
	key := len(def.Key) > 0 && !l.traits.InlineKey
	return l.step(ctx, func() error {
		if err := l.checkClaim(ctx); err != nil {
			return err
		}
		stmts, err := l.dialect.CreateIndexes(ctx, l.conn, l.stagingName(def), def, key, indexes)
		l.scaleStaging(def, needs, func(col int) Column {
			to, _ := l.columnFor(def, def.Columns[col], needs[col])
			return to
		})
		l.runOn(&table{def: def}, stmts...)
		l.runDDL()
		l.markDone(def, indexedMarker)
		return err
	})
}
