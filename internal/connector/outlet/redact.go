package outlet

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// Redactor is a Sink that can change the rows which it has taken.
type Redactor interface {
	// Redact is sent like an event, ahead of the copy under the new rule.
	Redact(ctx context.Context, def *change.Table, redactions []connector.Redaction) error
}

// redaction is a call of Redact in the queue.
type redaction struct {
	Stage
	sink       Redactor
	def        *change.Table
	redactions []connector.Redaction
}

func (r redaction) Place(ctx context.Context, _ *Notes) error {
	return r.sink.Redact(ctx, r.def, r.redactions)
}

// queueRedactions has the commit of a new copy hide what the table's earlier rows show.
func (t *Target) queueRedactions(ctx context.Context, r *connector.Record) error {
	sink, redacts := t.to.Sink.(Redactor)
	if !redacts {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	former, err := t.formerNames(r)
	if err != nil || len(r.Redactions) == 0 {
		return err
	}
	redactions, err := connector.Feasible(r.Table.Name, r.Redactions)
	if err != nil {
		return err
	}
	for _, redaction := range slices.Clone(redactions) {
		for _, redaction.Column = range former[redaction.Column] {
			redactions = append(redactions, redaction)
		}
	}
	// Changes that wait have the clear values too.
	if t.failure == nil && len(t.notes.head.Queue) > 0 {
		t.failure = t.deliver(ctx)
	}
	stage := redaction{sink: sink, def: t.plain(r.Table), redactions: redactions}
	t.open.runs = append(t.open.runs, run{Name: newName(), stage: stage, table: r.Table.Name})
	return t.failure
}

// formerNames returns the names that the columns of a table's last copy had before, and notes those of its new copy.
// A sink renames nothing, so its older rows still have those columns.
func (t *Target) formerNames(r *connector.Record) (former map[string][]string, _ error) {
	note := "former-" + Key(r.Table.Name)
	if err := t.notes.Get(note, &former); err != nil || r.Built == nil {
		return nil, err
	}
	next := map[string][]string{}
	for _, old := range r.Built.Columns {
		at := r.Table.Counterpart(r.Built, old)
		if at < 0 {
			continue
		}
		names := append(slices.Clone(former[old.Name]), old.Name)
		names = slices.DeleteFunc(names, func(name string) bool { return r.Table.Column(name) >= 0 })
		if len(names) > 0 {
			next[r.Table.Columns[at].Name] = names
		}
	}
	if len(next)+len(former) > 0 {
		if t.open.notes == nil {
			t.open.notes = map[string]any{}
		}
		t.open.notes[note] = next
	}
	return former, nil
}
