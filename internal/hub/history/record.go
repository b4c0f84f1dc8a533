package history

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/queryapi"
)

// State is how far a query has come.
type State string

// The states. A query is Lost if its node has stopped without a word.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Lost      State = "lost"
)

// Record is what is kept of a query.
type Record struct {
	ID          int64     `json:"id,string"`
	ProcessID   uint32    `json:"pid" doc:"As in pg_stat_activity"`
	User        string    `json:"user"`
	Client      string    `json:"client,omitempty" doc:"The address"`
	Application string    `json:"application,omitempty"`
	Node        string    `json:"node,omitempty"`
	SQL         string    `json:"sql" doc:"With ? for each constant, but to its author and to owners"`
	Parameters  []*string `json:"params,omitempty" doc:"Only to its author and to owners"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`
	State       State     `json:"state" enum:"waiting,running,done,failed,cancelled,lost"`
	Rows        int64     `json:"rows"`
	SQLState    string    `json:"sqlstate,omitempty"`
	Error       string    `json:"error,omitempty" doc:"Only to its author and to owners"`

	Sent []queryapi.Step `json:"sent,omitempty" doc:"By each source. For a view, only to editors"`
}

// formatVersion is that of storedRecord.
const formatVersion = 1

// storedRecord is the JSON in the repository.
type storedRecord struct {
	Version int `json:"version"`
	Record
	// Shape is the text without its constants, which cannot be found in one that has been cut short.
	Shape   string `json:"shape"`
	Guarded bool   `json:"guarded,omitempty"`
	// ByEditor means that no policy has applied, so that a lesser token of the author must not see its values.
	ByEditor bool `json:"by_editor,omitempty"`
}

// These bound a record. What is longer is cut short.
const (
	maxTextBytes  = 32 << 10
	maxValueBytes = 2 << 10
	maxValues     = 100
)

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	for most > 0 && !utf8.RuneStart(text[most]) {
		most--
	}
	return strings.Clone(text[:most]) + "…"
}

func clipParameters(all []query.Parameter) []*string {
	return lists.Map(all[:min(len(all), maxValues)], func(p query.Parameter) *string {
		if p.Value == nil {
			return nil
		}
		return new(clip(*p.Value, maxValueBytes))
	})
}

func clipSteps(all []queryapi.Step) []queryapi.Step {
	return lists.Map(all[:min(len(all), maxValues)], func(s queryapi.Step) queryapi.Step {
		s.SQL = clip(s.SQL, maxValueBytes)
		return s
	})
}

func (r *storedRecord) setText(sql string) {
	r.SQL = clip(sql, maxTextBytes)
	r.Shape = clip(binder.WithoutConstants(sql), maxTextBytes)
}

func (r Record) unfinished() bool { return r.State == Waiting || r.State == Running }

// shownTo returns a record as a user may see it. It has no author once that user has been removed.
func (r storedRecord) shownTo(who query.Asker, author string) Record {
	shown := r.Record
	if shown.unfinished() {
		shown.Seconds = time.Since(r.Started).Round(time.Millisecond).Seconds()
	}
	if r.Guarded && !who.IsEditor() {
		shown.Sent = nil
	}
	if who.Name == author && (who.IsEditor() || !r.ByEditor) || who.Owner {
		return shown
	}
	shown.SQL = r.Shape
	shown.Parameters = nil
	shown.Error = ""
	shown.Sent = lists.Map(shown.Sent, func(s queryapi.Step) queryapi.Step {
		return queryapi.Step{Location: s.Location, Rows: s.Rows}
	})
	return shown
}
