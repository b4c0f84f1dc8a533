package hub

import (
	"slices"
	"testing"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/scheduler"
)

func TestProblemsComeByUrgency(t *testing.T) {
	in := func(state scheduler.State, problem string) scheduler.Status {
		return scheduler.Status{State: state, Problem: problem}
	}
	s := Status{
		Channels: []Channel{{Name: "sites", Conflicts: 2}, {Name: "calm"}},
		Jobs: []Job{
			{Name: "differs", Kind: Compare, Status: in(scheduler.Done, ""), Differs: true},
			{Name: "behind", Kind: Integrate, Status: in(scheduler.Suspended, ""), Lag: 31},
			{Name: "just suspended", Kind: Integrate, Status: in(scheduler.Suspended, ""), Lag: 5},
			{Name: "suspended after a failure", Kind: Integrate, Status: in(scheduler.Suspended, "no answer"), Lag: 5},
			{Name: "given up", Kind: Refresh, Status: in(scheduler.Failed, "no answer")},
			{Name: "down", Kind: Integrate, Status: in(scheduler.Alerting, "no answer")},
			{Name: "well", Kind: Capture, Status: in(scheduler.Running, "")},
			{Name: "refused", Kind: Integrate, Status: in(scheduler.Error, "a row")},
		},
	}
	got := lists.Map(s.FindProblems(), func(p Problem) string { return p.Job + p.Channel })
	want := []string{"refused", "down", "differs", "sites", "behind"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
