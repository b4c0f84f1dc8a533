package source

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/kit/scratch"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// filter picks rows by their values in one column. Without a column it picks all.
type filter struct {
	column string
	passes func(values arrow.Array, row int) bool
}

// filterFor returns the one for a definition's Where, by which a comparison asks for the current rows of a mode.
func (v *version) filterFor(ctx context.Context, def *change.Table) (filter, error) {
	flag := func(column mode.Column, wanted bool) (filter, error) {
		passes := func(values arrow.Array, row int) bool { return values.(*array.Boolean).Value(row) == wanted }
		return filter{column.Name(), passes}, v.checkHas(column, change.Bool)
	}
	switch def.Where {
	case "":
		return filter{}, nil
	case types.CurrentRows[change.SoftDelete]:
		return flag(mode.Deleted, false)
	case types.CurrentRows[change.History]:
		return flag(mode.Active, true)
	case types.CurrentRows[change.Append]:
		current, err := v.currentAppended(ctx, def)
		passes := func(values arrow.Array, row int) bool {
			return current.Contains(uint64(values.(*array.Int64).Value(row)))
		}
		return filter{mode.Seq.Name(), passes}, err
	}
	return filter{}, problem.Newf(problem.Config, "Iceberg tables take no SQL").Fixf("leave the condition out")
}

func (v *version) checkHas(column mode.Column, kind change.Kind) error {
	if at := v.def.Column(column.Name()); at >= 0 && v.def.Columns[at].Type.Kind == kind {
		return nil
	}
	return problem.Newf(problem.Config, "the Iceberg table %s has no column %s", v.def.Name, column.Name()).
		Fixf("give the mode in which it is kept")
}

// currentAppended returns the numbers of the rows that are the last of their keys.
func (v *version) currentAppended(ctx context.Context, def *change.Table) (*roaring64.Bitmap, error) {
	files, err := v.planAll(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	if err != nil || v.current != nil {
		return v.current, err
	}
	for column, kind := range map[mode.Column]change.Kind{mode.Seq: change.Int, mode.Op: change.Text} {
		if err := v.checkHas(column, kind); err != nil {
			return nil, err
		}
	}
	var db scratch.DB
	defer db.Close()
	latest, err := db.Latest(ctx)
	if err != nil {
		return nil, err
	}
	key := lists.Map(def.Key, func(col int) int { return v.def.Column(def.Columns[col].Name) })
	columns := v.def.WithOnly(slices.Concat(key, []int{v.def.Column(mode.Seq.Name()), v.def.Column(mode.Op.Name())}))
	r := &reader{rows: change.NewBatcher(columns, func(b *change.Batch) error { return addAppended(latest, b) })}
	for _, tasks := range files {
		if err := v.read(ctx, tasks, r); err != nil {
			return nil, err
		}
	}
	if err := r.rows.Flush(); err != nil {
		return nil, err
	}
	current := roaring64.New()
	if err := latest.Current(ctx, func(seq int64) { current.Add(uint64(seq)) }); err != nil {
		return nil, err
	}
	v.current = current
	return current, nil
}

// addAppended takes rows that have their key, their _seq and their _op.
func addAppended(latest *scratch.Latest, b *change.Batch) error {
	key := b.Table.All()[:len(b.Table.Columns)-2]
	for row := range b.Rows {
		_, number := b.Cell(row, len(key))
		_, op := b.Cell(row, len(key)+1)
		seq, _ := fileformat.ParseInt(number) // another engine's row may have none
		if err := latest.Add(b.AppendCells(nil, row, key), seq, string(op), seq); err != nil {
			return err
		}
	}
	return nil
}
