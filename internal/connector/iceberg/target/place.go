package target

import (
	"bytes"
	"context"
	"errors"
	"reflect"

	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/kit/outbox"
	"github.com/millrace/millrace/internal/problem"
)

// placement is the task that puts a staged copy in place.
type placement struct {
	ID     string                  `json:"id"`
	Def    *change.Table           `json:"def"`
	Former formerNames             `json:"former,omitempty"`
	Forms  fileformat.ParquetForms `json:"forms,omitempty"`
	// Loads names the copy's records, in the order in which they apply.
	Loads []string `json:"loads"`
	// Hides means that earlier snapshots may show what the copy's rule hides.
	Hides bool `json:"hides,omitempty"`
}

var errCopyLost = errors.New("the staged files of its copy are lost")

func (w *writer) place(ctx context.Context, p *placement, task outbox.Task, seq int64) error {
	w.forgets = w.forgets || p.Hides
	if w.state.Copy == p.ID {
		w.copied = true
		return nil
	}
	staged, err := w.assemble(ctx, p)
	if errors.Is(err, errCopyLost) {
		w.state.Stale = err.Error()
		w.obstacle = problem.Newf(problem.Stale, "%w", err) // so nothing is committed
		return nil
	}
	if err != nil {
		return err
	}
	w.copied = true
	w.admitted = nil
	w.state.Copy = p.ID
	w.state.Seq = seq + task.Events - 1
	w.state.Redacted, w.state.Stale = "", ""
	if p.Def.Mode() == "" {
		w.files, w.obstacle = staged.files, nil
		return w.adopt(staged.layout)
	}
	if err := w.prepareMerge(ctx, p); err != nil {
		return err
	}
	m := &merge{writer: w, staged: staged, now: mode.Stamp{At: task.At, Seq: seq}}
	return m.run(ctx)
}

// assemble returns the rows of a staged copy, all in one layout. For a mirror that is the table's next.
func (w *writer) assemble(ctx context.Context, p *placement) (*rowSet, error) {
	from, t := w.layout, w.base
	if p.Def.Mode() != "" {
		from, t = new(layout), nil
	}
	set, err := newSet(w.folder, from, t, p.Def, p.Forms)
	if err != nil {
		return nil, err
	}
	reread := &changes{rows: change.Batch{Table: set.layout.sourceRows()}, lenient: true}
	for i, name := range p.Loads {
		var load loadRecord
		found, err := w.sink.stagingOf(w.name).get(ctx, name, &load)
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, errCopyLost
		}
		if err := set.addStaged(ctx, load, reread); err != nil {
			return nil, err
		}
		if reread.rows.Size() < maxPending && i < len(p.Loads)-1 {
			continue
		}
		reread.stamps = make([]mode.Stamp, reread.rows.Len())
		if _, err := set.apply(ctx, reread); err != nil {
			return nil, err
		}
		reread.rows.Reset()
	}
	return set, nil
}

// addStaged adds a record's files to the set, and its changes to those that wait. Files that were written before a
// column had to widen are written again.
func (s *rowSet) addStaged(ctx context.Context, load loadRecord, reread *changes) error {
	if load.Changes != nil {
		return reread.rows.AddEncoded(load.Changes)
	}
	for _, staged := range load.Files {
		described := ice.NewManifestFile(tableFormat, "", int64(len(staged.Manifest)), int32(staged.Spec), 1)
		entries, err := ice.ReadManifest(described.SequenceNum(0, 0).Build(), bytes.NewReader(staged.Manifest), true)
		if err != nil || !staged.Layout.valid() {
			return errCopyLost
		}
		from := &rowSet{folder: s.folder, layout: staged.Layout}
		for _, e := range entries {
			from.files = append(from.files, &dataFile{DataFile: e.DataFile()})
		}
		if reflect.DeepEqual(staged.Layout.Fields, s.layout.Fields) && staged.Arrangement == s.arrangement.digest() {
			s.files = append(s.files, from.files...)
			continue
		}
		err = s.addFrom(ctx, from, from.files, copiedSettledAt, func(cells [][]byte) [][]byte { return cells })
		if err != nil {
			return err
		}
	}
	return nil
}

// prepareMerge gives a table that keeps past rows the columns of its new copy. Any other table loses its rows.
func (w *writer) prepareMerge(ctx context.Context, p *placement) error {
	if w.layout.Source == nil || w.layout.mode() != p.Def.Mode() {
		w.files, w.obstacle = nil, nil
		return w.adopt(w.layout.evolve(step{def: p.Def, forms: p.Forms, replaces: true}).layout)
	}
	if w.obstacle != nil {
		return w.obstacle
	}
	forms := w.layout.formsFor(p.Def, p.Former, p.Forms)
	return w.reshape(ctx, w.layout.evolve(step{def: p.Def, forms: forms, former: p.Former}), nil)
}
