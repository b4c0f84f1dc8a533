package target

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/mode"
)

// changes are inserts, updates and deletes that wait in memory, with the source's columns.
type changes struct {
	rows   change.Batch
	stamps []mode.Stamp
	// lenient means that they need not match the stored rows.
	lenient bool
	// copied means that they are rows of a new copy.
	copied bool
	// truncated is as in state.
	truncated int64
}

func (c *changes) add(from *change.Batch, row int, stamp mode.Stamp) {
	c.rows.Copy(from, row)
	c.stamps = append(c.stamps, stamp)
}

// oldRow returns the row that has the identity from before a change.
func (c *changes) oldRow(row int) int {
	if row > 0 && c.rows.Rows[row-1].Op == change.Before {
		return row - 1
	}
	return row
}

// version is a row that is stored, or that a change has made.
type version struct {
	// stored has no file for a new version, whose row is that of its change.
	stored place
	row    int
	// cells are those of a stored version that was fetched, or of a new one that its change does not have as such.
	cells [][]byte
	mode.Version
	// past means that a delete or a later version has ended it. Dropped means that it is not to be written.
	past, dropped bool
}

// applier carries out some changes. Rows that come and go among those are never written, unless the mode keeps them.
type applier struct {
	*changes
	set    *rowSet
	mode   change.Mode
	keyed  bool
	probes []probe

	// versions has what is known of each identity: its current rows, and in the mode soft-delete a deleted one.
	versions map[rowHash][]*version
	// written are the versions that the next file gets, unless they are dropped.
	written []*version
	// misfit tells how the changes have contradicted the rows.
	misfit string
}

// apply writes changes as the layout's mode does. It returns how they contradict the stored rows, or "".
func (s *rowSet) apply(ctx context.Context, c *changes) (misfit string, err error) {
	if c.rows.Len() == 0 {
		return "", nil
	}
	a := &applier{changes: c, set: s, mode: s.layout.mode(), keyed: len(s.layout.Source.Key) > 0}
	a.probes, err = s.layout.probesFor(&c.rows, s.layout.byKey())
	if err != nil {
		return "", err
	}
	err = a.applyRows(ctx, 0, c.rows.Len())
	return a.misfit, err
}

// applyRows takes half of the changes at a time if the rows that they need do not fit in memory.
func (a *applier) applyRows(ctx context.Context, from, to int) error {
	const longestChange = 2 // rows
	err := a.findStored(ctx, from, to, to-from > longestChange)
	if errors.Is(err, errFetchesTooMuch) {
		middle := a.oldRow((from + to + 1) / 2)
		if err := a.applyRows(ctx, from, middle); err != nil {
			return err
		}
		return a.applyRows(ctx, middle, to)
	}
	if err != nil {
		return err
	}
	a.written = nil
	for row := from; row < to; row++ {
		switch a.rows.Rows[row].Op {
		case change.Insert:
			a.put(row, nil, false)
		case change.Update:
			a.update(row)
		case change.Delete:
			a.remove(row)
		default:
		}
	}
	return a.set.add(ctx, mergedSettledAt, a.emitWritten)
}

// findStored begins the versions with the stored rows that some changes are about.
func (a *applier) findStored(ctx context.Context, from, to int, bounded bool) error {
	// wanted counts the changes of each identity, and partial marks those whose cells an update lacks.
	wanted := map[rowHash]int{}
	partial := map[rowHash]bool{}
	var probes []probe
	for row := from; row < to; row++ {
		op := a.rows.Rows[row].Op
		lacksCells := op == change.Update && a.rows.HasAbsent(row)
		if lacksCells {
			partial[a.probes[a.oldRow(row)].hash] = true
			probes = append(probes, a.probes[a.oldRow(row)])
		}
		if a.needsStored(op) {
			wanted[a.probes[row].hash]++
			probes = append(probes, a.probes[row])
		}
	}
	a.versions = make(map[rowHash][]*version, len(wanted))
	var fetched []*version
	err := a.set.find(ctx, a.set.files, a.set.layout.byKey(), probes, func(hash rowHash, at place) bool {
		if !a.keyed && len(a.versions[hash]) >= wanted[hash] {
			return false
		}
		v := &version{stored: at}
		a.versions[hash] = append(a.versions[hash], v)
		if a.mode != "" || partial[hash] {
			fetched = append(fetched, v)
		}
		return true
	})
	if err != nil {
		return err
	}
	if err := a.set.fetch(ctx, fetched, bounded); err != nil {
		return err
	}
	a.markPast()
	return nil
}

// needsStored reports whether a change depends on the stored rows of its identity, even if it has all its cells.
func (a *applier) needsStored(op change.Op) bool {
	if a.mode == change.Append {
		return a.lenient
	}
	return a.keyed || op == change.Delete || op == change.Before
}

// markPast tells from the mode's columns which stored versions are current.
func (a *applier) markPast() {
	if a.mode == "" {
		return
	}
	system := a.set.layout.system()
	for hash, versions := range a.versions {
		if a.mode != change.Append {
			for _, v := range versions {
				v.past = !isCurrent(system, v.cells)
			}
			continue
		}
		last := slices.MaxFunc(versions, func(x, y *version) int {
			return cmp.Compare(seqOf(system, x.cells), seqOf(system, y.cells))
		})
		last.past = string(last.cells[system.Position(mode.Op)]) == "delete" || seqOf(system, last.cells) <= a.truncated
		a.versions[hash] = []*version{last}
	}
}

// current returns a current version of a row's identity, or nil.
func (a *applier) current(row int) *version {
	for _, v := range slices.Backward(a.versions[a.probes[row].hash]) {
		if !v.past {
			return v
		}
	}
	return nil
}

func (a *applier) noteMisfit(cause string) {
	if !a.lenient && a.mode != change.Append {
		a.misfit = cause
	}
}

const (
	missingRow  = "a change was of a row that the target lacks"
	surplusRow  = "a new row had a key that the target has already"
	repeatedKey = "the target has two rows with one key"
)

func (a *applier) update(row int) {
	old := a.oldRow(row)
	previous := a.current(old)
	cells, whole := a.completed(row, previous)
	keepsKey := a.keyed && a.probes[old].hash == a.probes[row].hash
	if !keepsKey {
		a.remove(old)
	} else if previous == nil {
		a.noteMisfit(missingRow)
	}
	// Without its cells, a row is one that the source no longer has, or that lies outside a filter.
	if whole || a.mode == change.Append && !a.lenient {
		a.put(row, cells, keepsKey)
	}
}

// completed returns the cells of an update that lacks some, or else nil. Those come from the previous version. Without
// one they come from the Before row, where a transform has put what it could fetch from the source.
func (a *applier) completed(row int, previous *version) (cells [][]byte, whole bool) {
	if !a.rows.HasAbsent(row) {
		return nil, true
	}
	whole = true
	cells = make([][]byte, len(a.rows.Table.Columns))
	for col := range cells {
		switch {
		case !a.rows.IsAbsent(row, col):
			_, cells[col] = a.rows.Cell(row, col)
		case previous != nil:
			cells[col] = a.cell(previous, col)
		default:
			_, cells[col] = a.rows.Cell(a.oldRow(row), col)
			whole = whole && !a.rows.IsAbsent(a.oldRow(row), col)
		}
	}
	return cells, whole
}

func (a *applier) cell(v *version, col int) []byte {
	if v.cells != nil {
		return v.cells[col]
	}
	_, cell := a.rows.Cell(v.row, col)
	return cell
}

// put makes a row the current one of its identity. Replacing means that the key should have had one.
func (a *applier) put(row int, cells [][]byte, replacing bool) {
	hash := a.probes[row].hash
	v := &version{row: row, cells: cells, Version: mode.Version{Stamp: a.stamps[row], Op: "insert"}}
	a.written = append(a.written, v)
	if !a.keyed {
		a.versions[hash] = append(a.versions[hash], v)
		return
	}
	existed := a.current(row) != nil
	if existed && !replacing {
		a.noteMisfit(surplusRow)
	}
	switch {
	case a.copied:
		v.Op = "copy"
	case a.lenient && existed, !a.lenient && replacing:
		v.Op = "update"
	}
	a.endKey(row)
	if a.mode == change.SoftDelete {
		for _, earlier := range a.versions[hash] {
			a.drop(earlier)
		}
	}
	a.versions[hash] = append(a.versions[hash][:0], v)
}

func (a *applier) remove(row int) {
	current := a.current(row)
	if current == nil {
		a.noteMisfit(missingRow)
	}
	if a.mode == change.Append && (current != nil || !a.lenient) {
		a.appendDelete(row)
	}
	hash := a.probes[row].hash
	if a.keyed {
		a.endKey(row)
	} else if current != nil {
		a.end(current, a.stamps[row].At)
		a.versions[hash] = a.versions[hash][:len(a.versions[hash])-1]
	}
}

// appendDelete adds a row that has only what identifies the deleted one.
func (a *applier) appendDelete(row int) {
	v := &version{cells: make([][]byte, len(a.rows.Table.Columns))}
	v.Version = mode.Version{Stamp: a.stamps[row], Op: "delete"}
	for _, col := range a.rows.Table.Identity() {
		_, v.cells[col] = a.rows.Cell(row, col)
	}
	a.written = append(a.written, v)
}

// endKey ends the current version of a row's key.
func (a *applier) endKey(row int) {
	ended := 0
	for _, v := range a.versions[a.probes[row].hash] {
		if !v.past {
			a.end(v, a.stamps[row].At)
			ended++
		}
	}
	if ended > 1 {
		a.noteMisfit(repeatedKey)
	}
}

// end makes a version a past one. A mode that keeps it has to write a stored one anew.
func (a *applier) end(v *version, at int64) {
	v.past = true
	switch a.mode {
	case "":
		a.drop(v)
	case change.SoftDelete, change.History:
		v.End = at
		if v.stored.file != nil {
			v.stored.file.delete(v.stored.position)
			a.written = append(a.written, v)
		}
	default:
	}
}

func (a *applier) drop(v *version) {
	v.dropped = true
	if v.stored.file != nil {
		v.stored.file.delete(v.stored.position)
	}
}

func (a *applier) emitWritten(emit func([][]byte) error) error {
	rows := a.set.layout.newRowMaker()
	source := make([][]byte, len(a.rows.Table.Columns))
	for _, v := range a.written {
		var err error
		switch {
		case v.dropped:
		case v.stored.file != nil:
			err = emit(rows.ended(v.cells, v.End))
		default:
			for col := range source {
				source[col] = a.cell(v, col)
			}
			err = emit(rows.made(source, v.Version))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
