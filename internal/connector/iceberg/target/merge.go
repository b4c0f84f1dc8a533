package target

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/kit/scratch"
)

// merge applies the difference between a staged copy and the current rows of a table that has a mode, as changes that
// all happened when the copy was read.
type merge struct {
	*writer
	staged *rowSet
	// now has the number that was last given to a row.
	now mode.Stamp
	// earlier are the files from before the merge. Matched has their rows that the merge is done with.
	earlier []*dataFile
	matched map[*dataFile]*roaring.Bitmap
}

func (m *merge) run(ctx context.Context) error {
	m.earlier = slices.Clone(m.files)
	m.matched = map[*dataFile]*roaring.Bitmap{}
	for _, f := range m.earlier {
		m.matched[f] = roaring.New()
	}
	switch appends := m.layout.mode() == change.Append; {
	case len(m.earlier) == 0:
		return m.addAll(ctx)
	case appends && len(m.layout.Source.Key) == 0:
		if err := m.truncate(ctx, m.now); err != nil {
			return err
		}
		return m.addAll(ctx)
	case appends:
		if err := m.appendDeletes(ctx); err != nil {
			return err
		}
		return m.eachStaged(ctx, m.putDiffering)
	}
	if err := m.eachStaged(ctx, m.putDiffering); err != nil {
		return err
	}
	return m.endRows(ctx, m.earlier, m.matched, m.now.At)
}

func (m *merge) tick() mode.Stamp {
	m.now.Seq++
	return m.now
}

func (m *merge) addAll(ctx context.Context) error {
	rows := m.layout.newRowMaker()
	return m.addFrom(ctx, m.staged, m.staged.files, copiedSettledAt, func(cells [][]byte) [][]byte {
		return rows.made(cells, mode.Version{Stamp: m.tick(), Op: "copy"})
	})
}

// eachStaged calls do with as many of the copy's rows as fit in memory, as inserts.
func (m *merge) eachStaged(ctx context.Context, do func(context.Context, *change.Batch) error) error {
	rows := &change.Batch{Table: m.layout.sourceRows()}
	for _, f := range m.staged.files {
		err := m.staged.each(ctx, f, func(_ uint32, cells [][]byte) error {
			addCells(rows, cells)
			rows.End(change.Row{Op: change.Insert})
			if rows.Size() < maxPending {
				return nil
			}
			defer rows.Reset()
			return do(ctx, rows)
		})
		if err != nil {
			return err
		}
	}
	return do(ctx, rows)
}

// putDiffering keeps the current rows that equal some of the copy's, and puts the others of those.
func (m *merge) putDiffering(ctx context.Context, rows *change.Batch) error {
	by := m.layout.byValues()
	probes, err := m.layout.probesFor(rows, by)
	if err != nil {
		return err
	}
	unmatched := map[rowHash]int{}
	for _, p := range probes {
		unmatched[p.hash]++
	}
	err = m.find(ctx, m.earlier, by, slices.Clone(probes), func(hash rowHash, at place) bool {
		if unmatched[hash] > 0 && m.matched[at.file].CheckedAdd(at.position) {
			unmatched[hash]--
		}
		return unmatched[hash] > 0
	})
	if err != nil {
		return err
	}
	m.pending.lenient = m.layout.mode() != change.Append
	m.pending.copied = true
	for row, p := range probes {
		if unmatched[p.hash] > 0 {
			unmatched[p.hash]--
			m.pending.add(rows, row, m.tick())
		}
	}
	return m.applyPending(ctx)
}

// appendDeletes keeps the appended rows that are not current, and appends a delete for each key that the copy lacks.
func (m *merge) appendDeletes(ctx context.Context) error {
	var db scratch.DB
	defer db.Close()
	latest, err := m.findLatest(ctx, &db)
	if err != nil {
		return err
	}
	if err := m.markCurrent(ctx, latest, m.matched); err != nil {
		return err
	}
	gone := map[*dataFile]*roaring.Bitmap{}
	for f, current := range m.matched {
		current.Flip(0, uint64(f.Count()))
		gone[f] = roaring.New()
	}
	err = m.eachStaged(ctx, func(_ context.Context, rows *change.Batch) error {
		probes, err := m.layout.probesFor(rows, m.layout.byKey())
		for i := 0; i < len(probes) && err == nil; i++ {
			err = latest.Forget(probes[i].hash.bytes())
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := m.markCurrent(ctx, latest, gone); err != nil {
		return err
	}
	return m.add(ctx, mergedSettledAt, func(emit func([][]byte) error) error { return m.emitDeletes(ctx, gone, emit) })
}

// findLatest gives each earlier row its file's index and its position as an ID.
func (m *merge) findLatest(ctx context.Context, db *scratch.DB) (*scratch.Latest, error) {
	latest, err := db.Latest(ctx)
	system := m.layout.system()
	var h hasher
	for i := 0; i < len(m.earlier) && err == nil; i++ {
		err = m.each(ctx, m.earlier[i], func(position uint32, cells [][]byte) error {
			key := h.sum(cells, m.layout.Source.Key).bytes()
			op := string(cells[system.Position(mode.Op)])
			return latest.Add(key, seqOf(system, cells), op, int64(i)<<32|int64(position))
		})
	}
	return latest, err
}

func (m *merge) markCurrent(ctx context.Context, latest *scratch.Latest, in map[*dataFile]*roaring.Bitmap) error {
	return latest.Current(ctx, func(id int64) { in[m.earlier[id>>32]].Add(uint32(id)) })
}

func (m *merge) emitDeletes(ctx context.Context, gone map[*dataFile]*roaring.Bitmap, emit func([][]byte) error) error {
	rows := m.layout.newRowMaker()
	key := make([][]byte, len(m.layout.Source.Columns))
	for _, f := range m.earlier {
		if gone[f].IsEmpty() {
			continue
		}
		err := m.each(ctx, f, func(position uint32, cells [][]byte) error {
			if !gone[f].Contains(position) {
				return nil
			}
			for _, col := range m.layout.Source.Key {
				key[col] = cells[col]
			}
			return emit(rows.made(key, mode.Version{Stamp: m.tick(), Op: "delete"}))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (h rowHash) bytes() []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, h.high), h.low)
}
