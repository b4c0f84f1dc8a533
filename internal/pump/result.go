package pump

import (
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/rules"
)

// TableResult is what a run did to one table.
type TableResult struct {
	Name    string        `json:"name"`
	Capture rules.Capture `json:"capture"`
	change.Counts
	// Target names the location, where a channel has several.
	Target string `json:"target,omitempty"`
	// Dropped tables are gone from the source; their copy is kept.
	Dropped bool `json:"dropped,omitempty"`
}

// Result is what a run did.
type Result struct {
	Name   string        `json:"name"`
	Tables []TableResult `json:"tables"`
	// Parked is the number of changes that wait in the target.
	Parked int `json:"parked,omitempty"`
	// Waiting names the tables that take no changes, as something in the target keeps their columns from changing.
	Waiting []string `json:"waiting,omitempty"`
	// Slots are the replication slots that stay in sources.
	Slots []string `json:"slots,omitempty"`
}

// NewResult lists the tables of some records, with what was done to each.
func NewResult(name string, records map[change.Name]*connector.Record, counts map[change.Name]change.Counts) Result {
	result := Result{Name: name, Tables: []TableResult{}}
	for _, r := range planner.Sorted(records) {
		if r.Waits != "" {
			result.Waiting = append(result.Waiting, r.Table.Name.String())
		}
		if r.Phase == connector.Idle || mesh.IsOrigins(r.Table.Name) {
			continue
		}
		result.Tables = append(result.Tables, TableResult{
			Name:    r.Table.Name.String(),
			Capture: rules.CaptureOf(r),
			Counts:  counts[r.Table.Name],
			Dropped: r.Phase == connector.Gone,
		})
	}
	return result
}

// Add takes in the result for one of several targets.
func (r *Result) Add(target string, other Result) {
	for _, t := range other.Tables {
		t.Target = target
		r.Tables = append(r.Tables, t)
	}
	r.Parked += other.Parked
	r.Slots = append(r.Slots, other.Slots...)
	r.Waiting = append(r.Waiting, other.Waiting...)
}

// CheckWaiting fails with code Blocked if some of the records' tables wait.
func CheckWaiting(records map[change.Name]*connector.Record) error {
	var lines []string
	for _, r := range planner.Sorted(records) {
		if r.Waits != "" {
			lines = append(lines, r.Table.Name.String()+" is behind its source: "+r.Waits)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return problem.Newf(problem.Blocked, "%s", strings.Join(lines, "\n"))
}

// tally counts what a run has done, across its connections.
type tally struct {
	progress Progress
	counts   map[change.Name]change.Counts
	// staged has the rows among counts that belong to copies which are not yet in place.
	staged map[change.Name]int64
	// progressed is set by each commit of rows, and ends a series of failures.
	progressed bool
	// caughtUp means that the target has caught up at least once.
	caughtUp bool
}

func newTally(progress Progress) *tally {
	return &tally{progress: progress, counts: map[change.Name]change.Counts{}, staged: map[change.Name]int64{}}
}

func (t *tally) add(table change.Name, counts change.Counts) {
	sum := t.counts[table]
	sum.Add(counts)
	t.counts[table] = sum
}

// applied counts committed changes.
func (t *tally) applied(counts map[change.Name]change.Counts) {
	var sum change.Counts
	for table, c := range counts {
		t.add(table, c)
		sum.Add(c)
	}
	t.progressed = true
	t.progress.Applied(sum)
}

// copied counts the rows of one attempt at a copy. If the attempt started over, they replace those of earlier ones.
func (t *tally) copied(attempt *tableCopy, inPlace bool) {
	table := attempt.record.Table.Name
	rows := attempt.committedRows.Load()
	t.progressed = t.progressed || rows > 0
	if attempt.fromScratch {
		rows -= t.staged[table]
	}
	t.add(table, change.Counts{Copied: rows})
	t.staged[table] += rows
	if inPlace {
		delete(t.staged, table)
	}
	t.progress.Loaded(table, false)
}

func (t *tally) markCaughtUp() {
	if t.caughtUp {
		return
	}
	t.caughtUp = true
	t.progressed = true
	t.progress.CaughtUp()
}
