package shape

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// Fetch emits the source's present rows that have some keys.
type Fetch func(ctx context.Context, keys *change.Batch, emit func(*change.Batch) error) error

// Fetches reports whether a rule may need cells that a change lacks.
func (r Rule) Fetches() bool { return r.Where != "" || len(r.Compute) > 0 || r.Mode == change.Append }

// needs lists the columns that an update must have.
func (s *Shape) needs() (cols []int) {
	if s.where != nil {
		cols = slices.Clone(s.where.cols)
	}
	for _, out := range s.outputs {
		if out.expr != nil {
			cols = append(cols, out.expr.cols...)
		} else if s.where != nil || s.Def.Mode() == change.Append {
			// The target may have no row to take it from.
			cols = append(cols, out.col)
		}
	}
	return cols
}

// complete fills from the source the absent cells that are needed. The source
// may be further on; then the change that took it there follows, and is filled too.
func (s *Shape) complete(ctx context.Context, b *change.Batch, fetch Fetch) (*change.Batch, error) {
	needs, keys := s.needs(), &change.Batch{Table: b.Table}
	lacks := func(row int) bool {
		return b.Rows[row].Op == change.Update && slices.ContainsFunc(needs, func(col int) bool { return absent(b, row, col) })
	}
	found := map[string]int{}
	key := func(b *change.Batch, row int) string { return string(b.AppendCells(nil, row, b.Table.Key)) }
	for row := range b.Rows {
		if !lacks(row) {
			continue
		} else if _, asked := found[key(b, row)]; !asked {
			found[key(b, row)] = -1
			keys.Copy(b, row)
		}
	}
	if keys.Len() == 0 {
		return b, nil
	}
	rows := &change.Batch{Table: b.Table}
	err := fetch(ctx, keys, func(some *change.Batch) error {
		for row := range some.Rows {
			found[key(some, row)] = rows.Len()
			rows.Copy(some, row)
		}
		return nil
	})
	whole := &change.Batch{Table: b.Table}
	for row, r := range b.Rows {
		for col := range b.Table.Columns {
			if lacking := r.Op == change.Update && absent(b, row, col) && slices.Contains(needs, col); lacking && found[key(b, row)] >= 0 {
				whole.AddFrom(rows, found[key(b, row)], col)
			} else {
				whole.AddFrom(b, row, col)
			}
		}
		whole.End(r)
	}
	return whole, err
}

func absent(b *change.Batch, row, col int) bool {
	state, _ := b.Cell(row, col)
	return state == change.Absent
}

// Rows shapes a batch of the source's table. A copy's rows need no fetch.
func (s *Shape) Rows(ctx context.Context, b *change.Batch, fetch Fetch) (_ *change.Batch, err error) {
	if s.intact {
		same := *b
		same.Table = s.Def
		return &same, nil
	} else if b, err = s.complete(ctx, b, fetch); err != nil {
		return nil, err
	}
	w := &writer{Shape: s, from: b, to: &change.Batch{Table: s.Def}, needs: s.needs(), cell: []byte{}}
	keyless := len(s.Def.Key) == 0
	for row := 0; row < b.Len() && w.err == nil; row++ {
		switch op := b.Rows[row].Op; {
		case op >= change.Sweep || op == change.Before && b.Rows[row+1].Op == change.Reassign:
			if len(s.origin.Links) > 0 {
				return nil, connector.Problemf(connector.Stale, "a foreign key changed its rows, which the log does not show").In(s.Def.Name)
			}
		case op == change.Truncate:
			w.to.EndEmpty(b.Rows[row])
		case op == change.Before:
			// With a key, the old row's cells may be too few to tell whether it passed.
			was, is := !keyless || w.passes(row), w.passes(row+1)
			if was && is {
				w.add(row, change.Before)
				w.add(row+1, change.Update)
			} else if was {
				w.add(row, change.Delete)
			} else if is {
				w.add(row+1, change.Insert)
			}
			row++
		case op == change.Delete && !keyless || w.passes(row):
			w.add(row, op)
		case op == change.Update:
			w.add(row, change.Delete)
		}
	}
	return w.to, w.err
}

// writer shapes rows. After an error its results mean nothing.
type writer struct {
	*Shape
	from, to *change.Batch
	needs    []int
	cell     []byte
	err      error
}

func (w *writer) run(e *expression, row int) any {
	value, err := e.run(w.from, row)
	if err != nil && w.err == nil {
		w.err = connector.Problemf(connector.Failed, "shaping a row of %s: %v", w.Def.Name, err).In(w.Def.Name).Fixf("change the expression so that it takes every value")
	}
	return value
}

// passes is false for a row that still lacks cells, as the source no longer has it.
func (w *writer) passes(row int) bool {
	return w.where == nil || !slices.ContainsFunc(w.needs, func(col int) bool { return absent(w.from, row, col) }) && w.run(w.where, row) == true
}

func (w *writer) add(row int, op change.Op) {
	// Of a row that goes, only its key is the target's business.
	keyOnly := (op == change.Delete || op == change.Before) && len(w.Def.Key) > 0
	for i, out := range w.outputs {
		var v []byte
		switch lacks := func(col int) bool { return absent(w.from, row, col) }; {
		case keyOnly && !slices.Contains(w.Def.Key, i), out.expr == nil && lacks(out.col), out.expr != nil && slices.ContainsFunc(out.expr.cols, lacks):
			w.to.Add(change.Absent, nil)
			continue
		case out.expr != nil:
			v = spell(w.cell[:0], w.run(out.expr, row))
		case out.mask == nil:
			w.to.AddFrom(w.from, row, out.col)
			continue
		case out.mask.Constant != nil:
			v = append(w.cell[:0], *out.mask.Constant...)
		case out.mask.Hash:
			if _, v = w.from.Cell(row, out.col); v != nil {
				v = hash(w.cell[:0], w.key, v)
			}
		}
		if v == nil {
			w.to.Add(change.Null, nil)
		} else {
			w.cell = v
			w.to.Add(change.Value, v)
		}
	}
	r := w.from.Rows[row]
	r.Op = op
	w.to.End(r)
}
