package sqltarget

import (
	"context"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// maxParked bounds the memory that parked keys take.
const maxParked = 100_000

// deadLetters is what is known of parked changes: those that the target has refused, and the later ones of their rows.
type deadLetters struct {
	// keys holds, by table, the rows that have parked changes. It is nil
	// until read, and again after a rollback.
	keys  map[string]map[string]bool
	count int
	// refused holds the causes of the changes to park when next met, by changeID.
	refused map[string]string
}

func (t *Target) loadDeadLetters(ctx context.Context) error {
	if t.deadLetters.keys != nil {
		return nil
	}
	rows, err := t.query(ctx, "SELECT DISTINCT source, old_id, new_id FROM "+t.parkedTable+" WHERE sync = $1", t.sync)
	if err != nil {
		return err
	}
	t.deadLetters.keys = map[string]map[string]bool{}
	t.deadLetters.count = 0
	for _, row := range rows {
		t.deadLetters.add(row[0], row[1], row[2])
		t.noteParked(row[0], row[1], row[2])
	}
	return nil
}

// ParkedRows implements connector.DeadLetterStore.
func (t *Target) ParkedRows(ctx context.Context) (int, error) {
	err := t.loadDeadLetters(ctx)
	return t.deadLetters.count, err
}

// parkedID stands for a row among the parked changes of its table.
func parkedID(b *change.Batch, row int32) string {
	return sqltext.Digest(string(b.AppendCells(nil, int(row), b.Table.Identity())))
}

// parkedRow has a tableID and a parkedID.
type parkedRow struct{ source, id string }

func (s *common) noteParked(source, oldID, newID string) {
	for _, id := range []string{"", oldID, newID} {
		s.parkedRows.Store(parkedRow{source, id}, true)
	}
}

func (s *common) isParked(def *change.Table, id string) bool {
	_, was := s.parkedRows.Load(parkedRow{tableID(def.Name), id})
	return was
}

func (l *deadLetters) add(source string, ids ...string) {
	if l.keys[source] == nil {
		l.keys[source] = map[string]bool{}
	}
	for _, id := range ids {
		if !l.keys[source][id] {
			l.keys[source][id] = true
			l.count++
		}
	}
}

func (l *deadLetters) refuse(change, cause string) {
	if l.refused == nil {
		l.refused = map[string]string{}
	}
	l.refused[change] = cause
}

// clearDeadLetters queues the removal of a table's parked changes.
func (t *Target) clearDeadLetters(defs ...*change.Table) {
	sources := lists.Map(defs, sourceID)
	t.deleteBySource(t.parkedTable, sources...)
	for _, source := range sources {
		t.deadLetters.count -= len(t.deadLetters.keys[source])
		for id := range t.deadLetters.keys[source] {
			t.parkedRows.Delete(parkedRow{source, id})
		}
		t.parkedRows.Delete(parkedRow{source: source})
		delete(t.deadLetters.keys, source)
	}
}

// shapeID changes when stored rows of a table can no longer be read.
func shapeID(def *change.Table) string {
	var parts []string
	for _, c := range def.Columns {
		parts = append(parts, strconv.Itoa(c.ID), string(c.Type.Kind))
	}
	return sqltext.Digest(parts...)
}

// divert parks the refused changes and those of rows that have parked changes, and returns the rest.
func (t *Target) divert(ctx context.Context, batches []*change.Batch) ([]*change.Batch, error) {
	letters := &t.deadLetters
	if err := t.loadDeadLetters(ctx); err != nil || letters.count+len(letters.refused) == 0 {
		return batches, err
	}
	rest := slices.Clone(batches)
	for i, b := range batches {
		if len(letters.keys[tableID(b.Table.Name)])+len(letters.refused) == 0 {
			continue
		}
		var err error
		rest[i], err = t.divertBatch(b)
		if err != nil {
			return nil, err
		}
	}
	return rest, nil
}

func (t *Target) divertBatch(b *change.Batch) (rest *change.Batch, err error) {
	source := tableID(b.Table.Name)
	rest = &change.Batch{Table: b.Table}
	invalidated := false
	for _, c := range interleave([]*change.Batch{b}) {
		parked := false
		if !c.isCascade() {
			parked, err = t.parkIfNeeded(c, source)
		} else if len(t.deadLetters.keys[source]) > 0 && !invalidated {
			invalidated = true
			err = t.invalidateParked(b.Table)
		}
		if err != nil {
			return nil, err
		}
		if !parked {
			c.copyTo(rest)
		}
	}
	return rest, nil
}

// invalidateParked follows a cascade into a table with parked changes. Those can no longer be replayed, and the
// children of their rows cannot be found.
func (t *Target) invalidateParked(def *change.Table) error {
	for _, child := range t.cascadeTables {
		if slices.ContainsFunc(child.Links, func(l change.Link) bool { return l.Parent == def.Name }) {
			return problem.Newf(problem.Stale, "a cascade passed through it while some of its rows were parked").
				In(def.Name)
		}
	}
	update := "UPDATE " + t.parkedTable + " SET shape = '' WHERE sync = $1 AND source = $2 AND shape <> ''"
	t.exec(update, t.sync, tableID(def.Name))
	return nil
}

// parkIfNeeded parks a change that was refused, or whose row has parked changes. Source is the tableID.
func (t *Target) parkIfNeeded(c rowChange, source string) (parked bool, _ error) {
	letters := &t.deadLetters
	b := c.batch
	oldID, newID := parkedID(b, c.oldRow()), parkedID(b, c.row)
	cause := letters.refused[changeID(b, int(c.row))]
	if cause == "" && c.hasBefore() {
		cause = letters.refused[changeID(b, int(c.oldRow()))]
	}
	if c.op() == change.Truncate {
		t.clearDeadLetters(b.Table)
	} else if cause == "" && (letters.keys[source][oldID] || letters.keys[source][newID]) {
		cause = "an earlier change of this row is parked"
	}
	if cause == "" {
		return false, nil
	}
	letters.add(source, oldID, newID)
	t.noteParked(source, oldID, newID)
	if letters.count > maxParked {
		return false, problem.Newf(problem.Failed, "more than %d rows have parked changes", maxParked).
			Fixf("remove the cause that millrace parked list shows, then run millrace parked retry")
	}
	one := &change.Batch{Table: b.Table}
	c.copyTo(one)
	t.serial++
	insert := "INSERT INTO " + t.parkedTable + " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
	t.exec(insert, t.sync, source, formatInt(t.serial), b.Table.Name.String(), printable(b.Describe(int(c.row))),
		opNames[c.op()], printable(cause), oldID, newID, shapeID(b.Table), encodeBatch(one))
	return true, nil
}

var opNames = map[change.Op]string{change.Insert: "insert", change.Update: "update", change.Delete: "delete"}

// printable makes text safe for a text column.
func printable(text string) string {
	return string(slices.DeleteFunc([]rune(text), func(r rune) bool { return r == 0 }))
}

// gatherMarkingMisfits gathers changes into batches. What is known not to fit is marked, to be
// parked without a failed attempt.
func (t *Target) gatherMarkingMisfits(changes []rowChange) []*change.Batch {
	for _, c := range changes {
		if tb, err := t.tableFor(c.batch.Table); err == nil && c.op() != change.Delete && !c.isCascade() {
			if row, p := tb.firstMisfit(c.batch, []int32{c.row}); p != nil {
				t.deadLetters.refuse(changeID(c.batch, row), p.Cause)
			}
		}
	}
	return gather(changes)
}

// applyParking applies changes in order, a few at a time, going back to a
// savepoint to park each one that is refused. Without savepoints it returns
// the refusal, and parks the change when it is offered again.
func (t *Target) applyParking(ctx context.Context, batches []*change.Batch) error {
	changes := interleave(batches)
	// An attempt that starts over has tried all up to its last refusal.
	for tried := len(changes); tried > 0 && len(t.deadLetters.refused) > 0 && !t.traits.Savepoints; tried-- {
		if c := changes[tried-1]; t.deadLetters.refused[changeID(c.batch, int(c.row))] != "" {
			if err := t.apply(ctx, t.gatherMarkingMisfits(changes[:tried]), connector.ApplySets); err != nil {
				return err
			}
			changes = changes[tried:]
			break
		}
	}
	for some := range slices.Chunk(changes, 64) {
		window := t.gatherMarkingMisfits(some)
		for {
			if t.traits.Savepoints {
				t.run("SAVEPOINT millrace")
			}
			if err := t.flush(ctx); err != nil {
				return err
			}
			t.refusedChange = ""
			err := t.apply(ctx, window, connector.ApplyRows)
			if err == nil {
				break
			}
			if t.refusedChange == "" {
				return err
			}
			t.deadLetters.refuse(t.refusedChange, problem.From(err).Cause)
			if !t.traits.Savepoints {
				return err
			}
			t.clear()
			t.run("ROLLBACK TO millrace", "RELEASE SAVEPOINT millrace")
			t.deadLetters.keys = nil
		}
		if t.traits.Savepoints {
			t.run("RELEASE SAVEPOINT millrace")
			t.deadLetters.refused = nil
		}
	}
	return t.flush(ctx)
}

// Unpark implements connector.Applier.
func (t *Target) Unpark(ctx context.Context, def *change.Table) error {
	if err := t.beginRowWrite(ctx); err != nil {
		return err
	}
	if err := t.loadDeadLetters(ctx); err != nil {
		return err
	}
	clear(t.orphanChecks)
	source := tableID(def.Name)
	last := formatInt(t.serial)
	// The old entries move aside, so that only what is parked anew holds rows back.
	aside := source + " retried"
	t.exec("UPDATE "+t.parkedTable+" SET source = $1 WHERE sync = $2 AND source = $3", aside, t.sync, source)
	t.clearDeadLetters(def)
	for after := "0"; ; {
		query := "SELECT n, shape, data FROM " + t.parkedTable +
			" WHERE sync = $1 AND source = $2 AND n > $3 AND n <= $4 ORDER BY n LIMIT 64"
		rows, err := t.query(ctx, query, t.sync, aside, after, last)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			t.exec("DELETE FROM "+t.parkedTable+" WHERE sync = $1 AND source = $2", t.sync, aside)
			t.deadLetters.keys = nil
			return t.flush(ctx)
		}
		all := &change.Batch{Table: def}
		for _, row := range rows {
			if row[1] != shapeID(def) {
				const cause = "its columns changed, or a cascade reached it, after changes were parked"
				return problem.Newf(problem.Stale, cause).In(def.Name)
			}
			b, err := decodeBatch(def, row[2])
			if err != nil {
				return err
			}
			for i := range b.Rows {
				b.Rows[i].Seq = 0
				all.Copy(b, i)
			}
			after = row[0]
		}
		if err := t.rescale(ctx, []*change.Batch{all}); err != nil {
			return err
		}
		if err := t.applyParking(ctx, []*change.Batch{all}); err != nil {
			return err
		}
	}
}

// Parked implements connector.Target.
func (t *Target) Parked(ctx context.Context) ([]connector.Parked, error) {
	query := "SELECT table_name, row_key, op, cause FROM " + t.parkedTable + " WHERE sync = $1 ORDER BY n"
	rows, err := t.query(ctx, query, t.sync)
	parked := make([]connector.Parked, len(rows))
	for i, row := range rows {
		parked[i] = connector.Parked{Table: row[0], Key: row[1], Op: row[2], Cause: row[3]}
	}
	return parked, err
}

func encodeBatch(b *change.Batch) string { return base64.StdEncoding.EncodeToString(b.Encode(nil)) }

func decodeBatch(def *change.Table, text string) (*change.Batch, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	return change.Decode(def, data)
}
