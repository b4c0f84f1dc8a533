package outbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/millrace/millrace/internal/change"
)

// segmentRun is the segments that have one name, and the numbers from Next up to End.
type segmentRun struct {
	Name string `json:"name"`
	Next int    `json:"next"`
	End  int    `json:"end"`
	// Copied is when a copy was read, in microseconds, and zero for changes. Its segment 0 has one row, which stands
	// for Begin.
	Copied int64 `json:"copied,omitempty"`
	Again  bool  `json:"again,omitempty"`
	// Task stands in for the segments.
	Task *Task `json:"task,omitempty"`

	// stage stands in for the segments of a table's copy. It is placed before the run is written.
	stage Stage
	table change.Name
}

func (r segmentRun) segmentName(n int) string { return fmt.Sprint(r.Name, "-", n) }

// A segment is one block of S2. It holds a segmentHeader in JSON on one line, and then each table's encoded batch.
type segmentHeader struct {
	Version int             `json:"version"`
	Tables  []*change.Table `json:"tables"`
	Sizes   []int           `json:"sizes"`
}

func encodeSegment(batches []*change.Batch) []byte {
	header := segmentHeader{Version: version}
	var rows []byte
	for _, b := range batches {
		before := len(rows)
		rows = b.Encode(rows)
		header.Tables = append(header.Tables, b.Table)
		header.Sizes = append(header.Sizes, len(rows)-before)
	}
	text, _ := json.Marshal(header) // it has plain fields
	return s2.Encode(nil, slices.Concat(text, []byte("\n"), rows))
}

// decodeSegment returns the batches of a segment. A definition that equals the one in known is replaced by that, so
// that a Sink can compare pointers.
func decodeSegment(data []byte, known map[change.Name]*change.Table) (batches []*change.Batch, _ error) {
	data, err := s2.Decode(nil, data)
	text, rows, _ := bytes.Cut(data, []byte("\n"))
	var header segmentHeader
	if err != nil || json.Unmarshal(text, &header) != nil || len(header.Sizes) != len(header.Tables) {
		return nil, errDamaged
	}
	if header.Version > version {
		return nil, errNewer(header.Version)
	}
	for i, def := range header.Tables {
		if def == nil || def.Transformed == nil || header.Sizes[i] < 0 || header.Sizes[i] > len(rows) {
			return nil, errDamaged
		}
		if slices.ContainsFunc(def.Columns, func(c change.Column) bool { return !c.ValidLogical() }) {
			return nil, errDamaged
		}
		if was := known[def.Name]; was == nil || !sameDefinition(was, def) {
			known[def.Name] = def
		}
		b, err := change.Decode(known[def.Name], rows[:header.Sizes[i]])
		if err != nil {
			return nil, errDamaged
		}
		batches = append(batches, b)
		rows = rows[header.Sizes[i]:]
	}
	return batches, nil
}

func sameDefinition(a, b *change.Table) bool {
	return a.SameDefinition(b) && a.SameLogicalTypes(b) && *a.Transformed == *b.Transformed
}

// events returns the events of the run's next segment, given its batches, in the source's order.
func (r segmentRun) events(batches []*change.Batch) (events []Event) {
	ops := [...]Op{change.Insert: Insert, change.Update: Update, change.Delete: Delete, change.Truncate: Truncate}
	for _, b := range batches {
		for i, row := range b.Rows {
			e := Event{Batch: b, Row: i, Old: i, Op: ops[min(row.Op, change.Truncate)], At: cmp.Or(r.Copied, row.At)}
			switch {
			case r.Copied != 0 && r.Next == 0:
				e.Op, e.Again = Begin, r.Again
			case r.Copied != 0:
				e.Op = Copy
			case row.Op == change.Before:
				continue
			case i > 0 && b.Rows[i-1].Op == change.Before && b.Table.Mode() == change.Append:
				events = append(events, Event{Batch: b, Row: i - 1, Old: i - 1, Op: Delete, At: e.At})
				e.Op = Insert
			case i > 0 && b.Rows[i-1].Op == change.Before:
				e.Old = i - 1
			}
			events = append(events, e)
		}
	}
	if len(batches) > 1 {
		slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Rows[a.Row].Seq, b.Rows[b.Row].Seq) })
	}
	return events
}
