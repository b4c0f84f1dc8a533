package target

import (
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/kit/outbox"
	"github.com/millrace/millrace/internal/problem"
)

// writer makes the next snapshot of one table. Until it commits, it writes only files that nothing names.
type writer struct {
	rowSet
	sink *sink
	// name is the table's in the warehouse, and source its name at the source.
	name, source change.Name
	// base is the table that the writer has begun with, or nil if there is none.
	base      *warehouse.Table
	manifests []manifest
	state     state
	// obstacle keeps the writer from changing the stored rows, though not from replacing them all.
	obstacle error

	pending changes
	// admitted is the last batch whose values the layout was made to hold.
	admitted *change.Batch
	// copied means that the snapshot puts a copy in place. Forgets means that all earlier snapshots go with it.
	copied, forgets bool
	// compacts means that it has the same rows as the one before.
	compacts bool
}

// openWriter begins with the table as it is now.
func (s *sink) openWriter(ctx context.Context, name, source change.Name) (*writer, error) {
	t, err := s.warehouse.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	// Whatever a successor has committed is now either in the base, which this finds, or in the way of the commit.
	if err := s.checkClaim(ctx); err != nil {
		return nil, err
	}
	return s.writerAt(ctx, t, name, source)
}

func (s *sink) writerAt(ctx context.Context, t *warehouse.Table, name, source change.Name) (_ *writer, err error) {
	w := &writer{sink: s, name: name, source: source, base: t}
	if w.folder, err = s.folderOf(name, t); err != nil {
		return nil, err
	}
	if w.state, err = stateOf(t); err != nil {
		return nil, err
	}
	w.layout = w.state.Layout
	if t == nil {
		return w, nil
	}
	reader := s.table(name).manifests
	if w.manifests, err = reader.read(ctx, s.warehouse, t.CurrentSnapshot()); err != nil {
		return nil, err
	}
	reader.keepOnly(w.manifests)
	if w.layout.Source == nil {
		return w, nil
	}
	if w.state.rolledBack(t) {
		w.state.Stale = wasRolledBack
	}
	if err := w.setLayout(w.layout); err != nil {
		return nil, err
	}
	w.obstacle = checkColumns(t, w.layout)
	return w, w.readFiles(ctx)
}

// checkColumns fails if another engine has changed the columns of a table that the sync writes.
func checkColumns(t *warehouse.Table, l *layout) error {
	if l.describes(t.CurrentSchema()) {
		return nil
	}
	return problem.Newf(problem.Config, "another engine has changed the columns of the target's %s", t.Name).
		In(l.Source.Name).Fixf("change them back, or drop the table, which is then copied again")
}

func (w *writer) setLayout(l *layout) (err error) {
	w.layout = l
	w.pending = changes{rows: change.Batch{Table: l.sourceRows()}}
	w.arrangement, err = arrange(l, w.base)
	return err
}

// readFiles gives the set the files of the manifests.
func (w *writer) readFiles(ctx context.Context) error {
	byURI := map[string]*dataFile{}
	var deletes []ice.DataFile
	for _, m := range w.manifests {
		for _, e := range m.entries {
			switch f := e.DataFile(); {
			case f.FileFormat() != ice.ParquetFile || f.ContentType() == ice.EntryContentEqDeletes:
				const cause = "another engine has given the target's %s equality deletes, or files other than Parquet"
				w.obstacle = problem.Newf(problem.Config, cause, w.name).
					Fixf("have it rewrite the table as Parquet without deletes; or drop it, and it is copied again")
			case f.ContentType() == ice.EntryContentData:
				byURI[f.FilePath()] = &dataFile{DataFile: f}
				w.files = append(w.files, byURI[f.FilePath()])
			default:
				deletes = append(deletes, f)
			}
		}
	}
	return w.attachDeletes(ctx, byURI, deletes)
}

// attachDeletes gives each data file its deletes. Another engine's delete file may name several, or ones that are gone.
// The next snapshot has no such file.
func (w *writer) attachDeletes(ctx context.Context, byURI map[string]*dataFile, deletes []ice.DataFile) error {
	var shared []ice.DataFile
	for _, d := range deletes {
		if uri := onlyFileOf(d); uri == "" {
			shared = append(shared, d)
		} else if f := byURI[uri]; f != nil {
			f.deleteFiles = append(f.deleteFiles, d)
		}
	}
	for _, d := range shared {
		err := w.folder.eachDelete(ctx, d, true, func(uri []byte, position uint32) error {
			f := byURI[string(uri)]
			if f == nil {
				return nil
			}
			if err := w.readDeletes(ctx, f); err != nil {
				return err
			}
			f.delete(position)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mayChange reports whether the table has rows of the source that changes can be applied to. If it has none, it is
// stale.
func (w *writer) mayChange() (bool, error) {
	if w.base != nil && !w.copied {
		if err := w.sink.checkOwner(w.base, w.source); err != nil {
			return false, err
		}
	}
	if w.layout.Source == nil || w.layout.Source.Name != w.source {
		w.state.Stale = "the target's table is gone"
		return false, nil
	}
	return w.obstacle == nil, w.obstacle
}

// send takes the events that the table does not hold yet.
func (w *writer) send(ctx context.Context, e outbox.Event) error {
	if e.Seq <= w.state.Seq {
		return nil
	}
	if e.Batch != w.admitted {
		if admitted, err := w.admit(ctx, e.Batch); !admitted {
			return err
		}
	}
	w.state.Seq = e.Seq
	stamp := mode.Stamp{At: e.At, Seq: e.Seq}
	if e.Op == outbox.Truncate {
		return w.truncate(ctx, stamp)
	}
	w.pending.lenient = e.Table.Transformed.Lenient
	if e.Old != e.Row {
		w.pending.add(e.Batch, e.Old, stamp)
	}
	w.pending.add(e.Batch, e.Row, stamp)
	return nil
}

// admit makes the layout hold the values of a batch, and reports whether the table takes its changes.
func (w *writer) admit(ctx context.Context, b *change.Batch) (bool, error) {
	if may, err := w.mayChange(); !may {
		return false, err
	}
	if !w.layout.takes(b.Table) {
		w.state.Stale = "its columns changed"
		return false, nil
	}
	w.admitted = b
	next := step{def: w.layout.sourceFor(b), forms: w.layout.Forms.Widened(b)}
	if next.def == w.layout.Source && maps.Equal(next.forms, w.layout.Forms) {
		return true, nil
	}
	err := w.reshape(ctx, w.layout.evolve(next), nil)
	return err == nil, err
}

// endsInChange reports whether the pending rows end with the first half of a change.
func (w *writer) endsInChange() bool {
	rows := w.pending.rows.Rows
	return len(rows) > 0 && rows[len(rows)-1].Op == change.Before
}

// applyPending writes the changes that wait.
func (w *writer) applyPending(ctx context.Context) error {
	w.pending.truncated = w.state.Truncated
	misfit, err := w.apply(ctx, &w.pending)
	if misfit != "" {
		w.state.Stale = misfit
	}
	w.pending = changes{rows: change.Batch{Table: w.pending.rows.Table}}
	return err
}

func (w *writer) truncate(ctx context.Context, stamp mode.Stamp) error {
	if err := w.applyPending(ctx); err != nil {
		return err
	}
	switch w.layout.mode() {
	case "":
		w.files = nil
		return nil
	case change.Append:
		w.state.Truncated = stamp.Seq
		return w.add(ctx, mergedSettledAt, func(emit func([][]byte) error) error {
			return emit(w.layout.newRowMaker().made(nil, mode.Version{Stamp: stamp, Op: "truncate"}))
		})
	default:
		return w.endRows(ctx, slices.Clone(w.files), nil, stamp.At)
	}
}

// endRows ends the current rows of some files, but for those that are kept.
func (s *rowSet) endRows(ctx context.Context, files []*dataFile, kept map[*dataFile]*roaring.Bitmap, at int64) error {
	rows := s.layout.newRowMaker()
	return s.add(ctx, mergedSettledAt, func(emit func([][]byte) error) error {
		for _, f := range files {
			err := s.each(ctx, f, func(position uint32, cells [][]byte) error {
				if !isCurrent(rows.system, cells) || kept[f] != nil && kept[f].Contains(position) {
					return nil
				}
				f.delete(position)
				return emit(rows.ended(cells, at))
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}
