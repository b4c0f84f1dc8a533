package hub

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/scheduler"
)

// Problem is something that needs a person.
type Problem struct {
	Kind ProblemKind `json:"kind" enum:"job,lock,outage,table,differs,parked,conflicts,suspended,after,agent,receiver"`

	Level   string `json:"level" enum:"warning,error"`
	Channel string `json:"channel,omitempty"`
	Job     string `json:"job,omitempty"`
	Problem string `json:"problem"`
	Fix     string `json:"fix,omitempty"`
}

// ProblemKind is what sort of thing is wrong.
type ProblemKind string

// The kinds.
const (
	JobFailed       ProblemKind = "job"
	LockWait        ProblemKind = "lock"
	Outage          ProblemKind = "outage"
	TableWaits      ProblemKind = "table"
	CopyDiffers     ProblemKind = "differs"
	RowsParked      ProblemKind = "parked"
	OpenConflicts   ProblemKind = "conflicts"
	FallsBehind     ProblemKind = "suspended"
	AfterFailing    ProblemKind = "after"
	AgentDown       ProblemKind = "agent"
	ReceiverFailing ProblemKind = "receiver"
)

// byUrgency has what keeps changes from flowing now before what an earlier comparison has found.
var byUrgency = []ProblemKind{
	JobFailed, LockWait, Outage, TableWaits, CopyDiffers, RowsParked, OpenConflicts, FallsBehind, AfterFailing,
	AgentDown, ReceiverFailing,
}

// Urgency is higher for a kind that needs a person sooner, and zero for none.
func (k ProblemKind) Urgency() int {
	if k == "" {
		return 0
	}
	return len(byUrgency) - slices.Index(byUrgency, k)
}

// maxSuspendedLag is how far a suspended job may fall behind before that is a problem.
const maxSuspendedLag = 30 * time.Second

// FindProblems lists all that is wrong, the most urgent first.
func (s Status) FindProblems() []Problem {
	problems := []Problem{}
	for _, j := range s.Jobs {
		problems = append(problems, ProblemsOf(j)...)
	}
	for _, c := range s.Channels {
		if c.Conflicts > 0 {
			problems = append(problems, Problem{
				Kind:    OpenConflicts,
				Level:   "warning",
				Channel: c.Name,
				Problem: english.Plural(int(c.Conflicts), "row has", "rows have") + " lost a conflict",
				Fix:     "see millrace conflict list " + c.Name + ", and restore or dismiss each",
			})
		}
	}
	for _, a := range s.Agents {
		if a.Problem != "" {
			problems = append(problems, Problem{Kind: AgentDown, Level: "warning", Problem: a.Problem})
		}
	}
	for _, f := range s.failures {
		problems = append(problems, Problem{
			Kind:    ReceiverFailing,
			Level:   "warning",
			Problem: fmt.Sprintf("the alert %s cannot send its %s: %s", f.Alert, f.Receiver, f.Cause),
			Fix:     "mend that, and run millrace alert test " + f.Alert,
		})
	}
	return mostUrgentFirst(problems)
}

func mostUrgentFirst(problems []Problem) []Problem {
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(b.Kind.Urgency(), a.Kind.Urgency()) })
	return problems
}

// ProblemsOf lists what is wrong with a job, the most urgent first.
func ProblemsOf(j Job) (problems []Problem) {
	add := func(kind ProblemKind, level, text, fix string) {
		problems = append(problems, Problem{kind, level, j.Channel, j.Name, text, fix})
	}
	resume := "millrace job resume " + j.Name
	lag := time.Duration(j.Lag * float64(time.Second)).Round(time.Second)
	switch {
	case j.Blocked != "":
		add(LockWait, "error", "it waits for a lock in "+j.Location+" that is held by "+j.Blocked,
			"end that transaction or session")
	case j.State == scheduler.Error:
		add(JobFailed, "error", j.Problem, j.Fix)
	case j.Problem != "" && !j.State.Held() && (j.Flows() || j.State != scheduler.Failed):
		add(Outage, "warning", j.Problem, j.Fix)
	case j.State == scheduler.Hanging:
		add(Outage, "warning", "it makes no progress", "see its log, and the sessions of its databases")
	case j.State == scheduler.Failed && j.Flows():
		add(Outage, "warning", "it was cancelled", resume)
	case j.State.Held() && j.Flows() && lag > maxSuspendedLag:
		add(FallsBehind, "warning", fmt.Sprintf("it is %s, and %s behind", j.State, lag), resume)
	}
	for _, reason := range j.Waiting {
		add(TableWaits, "error", reason, "")
	}
	if j.Differs && !j.State.Active() {
		add(CopyDiffers, "error", "the copy in "+j.Location+" differed at the last comparison",
			"millrace compare "+j.Channel+" --to "+j.Location+" --repair")
	}
	if j.AfterFailure != "" {
		add(AfterFailing, "warning", j.AfterFailure, "mend that; it is tried again by itself")
	}
	if j.Parked > 0 {
		add(RowsParked, "warning", j.Location+" has parked changes of "+change.RowCount(j.Parked),
			"see millrace parked list "+j.Channel+" --to "+j.Location)
	}
	return mostUrgentFirst(problems)
}
