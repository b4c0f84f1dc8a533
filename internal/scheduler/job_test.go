package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/internal/problem"
)

func TestTheMachine(t *testing.T) {
	// For each state, where the commands lead: run, cancel, suspend, resume, disable, enable.
	for state, want := range map[State]string{
		Pending:   "- FAILED SUSPENDED - DISABLED -",
		Waiting:   "PENDING - SUSPENDED - DISABLED -",
		Running:   "- FAILED SUSPENDED - DISABLED -",
		Hanging:   "- FAILED SUSPENDED - DISABLED -",
		Ready:     "PENDING - SUSPENDED - DISABLED -",
		Done:      "PENDING - SUSPENDED - DISABLED -",
		Alerting:  "PENDING FAILED SUSPENDED - DISABLED -",
		Retrying:  "- FAILED SUSPENDED - DISABLED -",
		Error:     "PENDING FAILED SUSPENDED - DISABLED -",
		Failed:    "PENDING - SUSPENDED - DISABLED -",
		Suspended: "- - SUSPENDED WAITING DISABLED -",
		Disabled:  "- - - - DISABLED SUSPENDED",
	} {
		var got []string
		for _, command := range Commands {
			next, can := state.After(command)
			got = append(got, map[bool]string{true: string(next), false: "-"}[can])
		}
		if strings.Join(got, " ") != want {
			t.Error(state, got)
		}
	}
	for event := range transitions {
		for _, held := range []State{Suspended, Disabled, Error} {
			_, can := held.After(event)
			if can && !strings.Contains("run cancel suspend resume disable enable", string(event)) {
				t.Errorf("%s moves a job that is %s, without a person", event, held)
			}
		}
	}
}

// trial runs a job whose work ends with what it is sent, on a clock that starts at midnight UTC.
type trial struct {
	*Job
	t    *testing.T
	spec Spec
	ends chan error
	kill context.CancelFunc

	mu     sync.Mutex
	states []string
	saved  Status
}

var errPanic, errLost = errors.New("panic"), problem.Newf(problem.Transient, "lost")

func try(t *testing.T, schedule string, cyclic bool, test func(*trial)) {
	synctest.Test(t, func(t *testing.T) {
		r := &trial{t: t, ends: make(chan error)}
		when, err := Parse(schedule, "Europe/Paris")
		if err != nil {
			t.Fatal(err)
		}
		r.spec = Spec{Schedule: when, Cyclic: cyclic, HangAfter: time.Minute, Work: r.work, Save: r.save}
		r.start()
		test(r)
		r.stop()
	})
}

func (r *trial) work(ctx context.Context, _ json.RawMessage) error {
	select {
	case err := <-r.ends:
		if errors.Is(err, errPanic) {
			panic(err)
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *trial) save(was State, now Status) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.saved = now
	if was != now.State {
		r.states = append(r.states, string(now.State))
	}
	return nil
}

func (r *trial) start() {
	ctx, kill := context.WithCancel(r.t.Context())
	r.Job = Start(ctx, r.spec, r.saved)
	r.kill = kill
}

func (r *trial) stop() {
	r.kill()
	<-r.Stopped()
}

// after lets some time pass, and checks the states since the last call.
func (r *trial) after(d time.Duration, want string) {
	r.t.Helper()
	<-time.After(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.states, " "); got != want {
		r.t.Fatalf("got %q, want %q", got, want)
	}
	r.states = nil
}

func (r *trial) does(command Event, want string) {
	r.t.Helper()
	if err := r.Command(r.t.Context(), command, nil); (err != nil) != (want == "") {
		r.t.Fatal(command, err)
	}
	r.after(0, want)
}

func TestAContinuousJob(t *testing.T) {
	try(t, "continuous", true, func(r *trial) {
		r.after(59*time.Second, "PENDING RUNNING")
		r.after(time.Second, "HANGING")
		r.Progress(false)
		r.ends <- errLost
		r.after(time.Second, "RUNNING ALERTING RETRYING")
		r.Progress(false)
		r.ends <- errLost
		r.after(time.Second, "ALERTING")
		r.after(time.Second, "RETRYING")
		r.Progress(true)
		r.after(0, "RUNNING")
		r.stop()
		r.start()
		r.after(0, "PENDING RUNNING")
		r.ends <- errPanic
		r.after(time.Hour, "ERROR")
		if !strings.Contains(r.saved.Problem, "a bug") {
			t.Fatal(r.saved)
		}
		r.does(Resume, "PENDING RETRYING")
		r.does(Cancel, "FAILED")
		r.after(time.Hour, "")
		r.does(Run, "PENDING RUNNING")
		r.does(Disable, "DISABLED")
		r.stop()
		r.start()
		r.does(Resume, "")
		r.does(Enable, "SUSPENDED")
		r.does(Resume, "WAITING PENDING RUNNING")
	})
}

func TestAJobOnASchedule(t *testing.T) {
	try(t, "0 3 * * *", false, func(r *trial) {
		r.after(2*time.Hour-time.Second, "")
		r.after(time.Second, "PENDING RUNNING")
		r.ends <- nil
		r.after(0, "READY WAITING")
		r.stop()
		r.after(25*time.Hour, "")
		r.start()
		r.after(0, "PENDING RUNNING")
		if !r.saved.Missed {
			t.Fatal("the time was missed")
		}
		r.ends <- nil
		r.after(23*time.Hour, "READY WAITING PENDING RUNNING")
		if r.saved.Missed {
			t.Fatal("it started in time")
		}
		r.after(24*time.Hour, "HANGING")
		if !r.saved.Missed {
			t.Fatal("a run has outlasted the next time")
		}
	})
}

func TestJobsOnDemand(t *testing.T) {
	try(t, "on-demand", false, func(r *trial) {
		r.after(time.Hour, "")
		r.does(Run, "PENDING RUNNING")
		r.does(Run, "")
		r.does(Suspend, "SUSPENDED")
		r.does(Resume, "WAITING PENDING RUNNING")
		r.ends <- nil
		r.after(time.Hour, "DONE")
	})
	try(t, "on-demand", true, func(r *trial) {
		r.does(Run, "PENDING RUNNING")
		roused := make(chan bool, 1)
		go func() { done, _ := r.EnsureRun(r.t.Context()); roused <- done }()
		synctest.Wait()
		r.ends <- nil
		r.after(0, "READY PENDING RUNNING")
		if len(roused) > 0 {
			t.Fatal("a run that had begun earlier has counted")
		}
		r.ends <- nil
		r.after(0, "READY")
		if !<-roused {
			t.Fatal("not roused")
		}
	})
}

func TestACancelledRunKeepsItsArgsThroughASuspension(t *testing.T) {
	try(t, "on-demand", false, func(r *trial) {
		wantArgs := func(want string) {
			t.Helper()
			if status, _ := r.Status(); string(status.Args) != want {
				r.t.Fatalf("the run has the args %q, want %q", status.Args, want)
			}
		}
		const oneTable = `{"tables":["t"]}`
		if err := r.Command(r.t.Context(), Run, json.RawMessage(oneTable)); err != nil {
			r.t.Fatal(err)
		}
		r.after(0, "PENDING RUNNING")
		r.does(Cancel, "FAILED")
		r.does(Suspend, "SUSPENDED")
		r.does(Resume, "WAITING")
		r.does(Run, "PENDING RUNNING")
		wantArgs(oneTable)
		r.ends <- nil
		r.after(0, "DONE")
		r.does(Run, "PENDING RUNNING")
		wantArgs("")
	})
}

func TestBadSchedules(t *testing.T) {
	for _, c := range [][2]string{{"0 3 * *", ""}, {"0 0 31 2 *", ""}, {"", ""}, {"TZ=UTC", ""}, {"@daily", "Paris"}} {
		if _, err := Parse(c[0], c[1]); err == nil {
			t.Error(c)
		}
	}
}

func TestThePauseDoublesUpToItsLimit(t *testing.T) {
	for failures, seconds := range map[int]time.Duration{1: 1, 2: 2, 5: 16, 6: 30, 1_000_000: 30} {
		if got := pauseAfter(failures); got != seconds*time.Second {
			t.Errorf("after %d failures it is %s", failures, got)
		}
	}
}

func TestAResumeForgetsTheFailuresBeforeTheSuspension(t *testing.T) {
	spec := Spec{Save: func(State, Status) error { return nil }}
	j := Start(t.Context(), spec, Status{State: Suspended, Failures: 3, Problem: "no answer"})
	if err := j.Command(t.Context(), Resume, nil); err != nil {
		t.Fatal(err)
	}
	if s, _ := j.Status(); s.Failures != 0 || s.Problem != "" {
		t.Errorf("%+v", s)
	}
}
