package target

import (
	"context"
	"reflect"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/kit/fileformat"
)

// edits has, by field, what replaces the values of the stored rows.
type edits map[int]func(cell []byte) []byte

// reshape gives the table its next layout. It rewrites the files only if some values have to change.
func (w *writer) reshape(ctx context.Context, next evolution, edits edits) error {
	if reflect.DeepEqual(next.Fields, w.layout.Fields) && reflect.DeepEqual(next.Source, w.layout.Source) &&
		len(edits) == 0 {
		w.layout = next.layout // only what is known of the values has changed
		return nil
	}
	if err := w.applyPending(ctx); err != nil {
		return err
	}
	before := w.rowSet
	if err := w.adopt(next.layout); err != nil {
		return err
	}
	if !next.converts && len(edits) == 0 && len(w.brokenSpecs()) == 0 {
		return nil
	}
	w.files = nil
	cells := make([][]byte, len(next.Fields))
	convert := func(old [][]byte) [][]byte {
		clear(cells)
		for field, origin := range next.origins {
			if origin >= 0 {
				cells[field] = old[origin]
			}
		}
		for field, edit := range edits {
			cells[field] = edit(cells[field])
		}
		return cells
	}
	return w.addFrom(ctx, &before, before.files, copiedSettledAt, convert)
}

// adopt is setLayout for a new layout. It tells of the columns that lose their types.
func (w *writer) adopt(next *layout) error {
	for _, c := range next.Source.Columns {
		loss := next.Forms[c.Name].Portable
		if loss != "" && w.layout.Forms[c.Name].Portable == "" && c.Meaning().Kind != change.Geometry {
			w.sink.options.Log.Warn("a column is written as a string, as it "+loss,
				"table", w.source.String(), "column", c.Name)
		}
	}
	err := w.setLayout(next)
	w.forgets = w.forgets || len(w.brokenSpecs()) > 0
	return err
}

// brokenSpecs returns the table's partition specs that are of a field which the layout lacks. Several engines fail on a
// table with such a spec. So it has to go, with all files and snapshots that use it.
func (w *writer) brokenSpecs() (ids []int) {
	if w.base == nil {
		return nil
	}
	for _, spec := range w.base.PartitionSpecs() {
		if !w.layout.hasSourcesOf(spec) {
			ids = append(ids, spec.ID())
		}
	}
	return ids
}

func (l *layout) hasSourcesOf(spec ice.PartitionSpec) bool {
	for _, field := range spec.Fields() {
		if !slices.ContainsFunc(l.Fields, func(f fileformat.TableField) bool { return f.IDs[0] == field.SourceID() }) {
			return false
		}
	}
	return true
}

// alteration is the task that follows a change of definition in place.
type alteration struct {
	Def    *change.Table `json:"def"`
	Former formerNames   `json:"former,omitempty"`
	// Fills has the value that a new column has in the older rows. Format 2 has no defaults, so they are written.
	Fills map[string]string `json:"fills,omitempty"`
}

func (w *writer) alter(ctx context.Context, a *alteration, seq int64) error {
	if seq <= w.state.Seq {
		return nil
	}
	if may, err := w.mayChange(); !may {
		return err
	}
	w.state.Seq = seq
	w.admitted = nil
	forms := w.layout.formsFor(a.Def, a.Former, nil).Widened(a.fillRow())
	next := w.layout.evolve(step{def: a.Def, forms: forms, former: a.Former})
	if next.loses {
		w.state.Stale = "a column has a type that its stored values do not convert to"
		return nil
	}
	fills := edits{}
	for name, value := range a.Fills {
		fills[a.Def.Column(name)] = func([]byte) []byte { return append([]byte{}, value...) }
	}
	return w.reshape(ctx, next, fills)
}

// fillRow returns a row that has the fills.
func (a *alteration) fillRow() *change.Batch {
	b := &change.Batch{Table: a.Def}
	for _, c := range a.Def.Columns {
		if value, filled := a.Fills[c.Name]; filled {
			b.Add(change.Value, []byte(value))
		} else {
			b.Add(change.Null, nil)
		}
	}
	b.End(change.Row{})
	return b
}

// redact hides columns in the rows that a mode has kept, and in all earlier snapshots.
func (w *writer) redact(ctx context.Context, redactions []connector.Redaction) error {
	if w.obstacle != nil {
		return w.obstacle
	}
	next := evolution{layout: new(*w.layout)}
	next.Fields = nil
	hidden := edits{}
	retiredFrom := len(w.layout.Source.Columns) + len(w.layout.system().Columns)
	for origin, field := range w.layout.Fields {
		at := slices.IndexFunc(redactions, func(r connector.Redaction) bool {
			name, _, _ := strings.Cut(field.Name, retiredMark)
			return strings.EqualFold(r.Column, field.Name) || origin >= retiredFrom && strings.EqualFold(r.Column, name)
		})
		if at >= 0 && origin >= retiredFrom {
			continue
		}
		if at >= 0 {
			hidden[len(next.Fields)] = redactions[at].Apply
			field = next.redacted(field, redactions[at])
		}
		next.Fields = append(next.Fields, field)
		next.origins = append(next.origins, origin)
	}
	next.converts = len(next.Fields) < len(w.layout.Fields)
	w.forgets = true
	return w.reshape(ctx, next, hidden)
}

// redacted returns a field with the type of what replaces its values.
func (l *layout) redacted(field fileformat.TableField, r connector.Redaction) fileformat.TableField {
	if r.Type.Kind == "" {
		return field
	}
	stored := types.Stored(fileformat.ParquetForms{}.Stored(change.Column{Type: r.Type}))
	if !reflect.DeepEqual(stored, field.Type) {
		field.Type, field.IDs = stored, l.newIDs(stored)
	}
	return field
}
