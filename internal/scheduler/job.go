package scheduler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/retry"
)

// Status is what is kept of a job across restarts.
type Status struct {
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Schedule is the one that Next was worked out by.
	Schedule string    `json:"schedule"`
	Next     time.Time `json:"next,omitzero" doc:"When its schedule starts it again"`
	Missed   bool      `json:"missed,omitempty" doc:"It did not start at the last time of its schedule"`
	Runs     int       `json:"runs" doc:"How often it has come to its end"`
	Failures int       `json:"failures,omitempty" doc:"How often in a row it has failed"`
	Problem  string    `json:"problem,omitempty"`
	Fix      string    `json:"fix,omitempty"`
	// Private is set if Problem may quote a row.
	Private *Private `json:"row,omitempty"`
	// Owed means that a run was due or begun, and has not come to its end. Args are that run's.
	Owed bool            `json:"owed,omitempty" hidden:"true"`
	Args json.RawMessage `json:"args,omitempty" hidden:"true"`
}

// Private is the row that a job has stopped at.
type Private struct {
	Table    string        `json:"table"`
	Parkable bool          `json:"parkable,omitempty"`
	Change   *change.Shown `json:"change,omitempty" doc:"Only for an operator"`
}

// Discreet returns the status without what may quote a row, for those who may not see rows.
func (s Status) Discreet() Status {
	if s.Private != nil {
		s.Problem = "a row of " + cmp.Or(s.Private.Table, "a table") + " could not be written. Nothing was skipped"
		s.Fix = "millrace status and the web UI show an operator the row and the cause"
		s.Private = &Private{Table: s.Private.Table}
	}
	return s
}

func (s *Status) clearFailures() {
	s.Failures = 0
	s.Problem = ""
	s.Fix = ""
	s.Private = nil
}

// Spec is what a job does, and when.
type Spec struct {
	Schedule Schedule
	// Cyclic jobs are READY after a run, as are all on a cron schedule. Others are DONE.
	Cyclic bool
	// Gate, unless it is nil, is closed when the job may start.
	Gate      <-chan struct{}
	HangAfter time.Duration
	// Work is tried again if it fails with class Transient.
	Work func(ctx context.Context, args json.RawMessage) error
	// Save is told of each change, in order.
	Save func(was State, now Status) error
}

// Job is a Spec that is being run.
type Job struct {
	spec Spec
	done chan struct{}

	mu     sync.Mutex
	status Status
	// changed is closed at each change of state.
	changed chan struct{}
	// interrupt ends the run under way, and is nil if there is none.
	interrupt             context.CancelFunc
	retryAt, progressedAt time.Time
	// again means that another run was asked for during this one.
	again bool
}

const (
	// The pause before a retry doubles from firstPause up to longestPause.
	firstPause, longestPause = time.Second, 30 * time.Second
	// A job that starts more than maxStartDelay late has missed its time.
	maxStartDelay = time.Minute
)

// pauseAfter returns the back-off after so many failures in a row. It starts from the count, which outlasts a restart.
func pauseAfter(failures int) (pause time.Duration) {
	pauses := retry.NewBackoff(firstPause, longestPause)
	for i := 0; i < failures && pause < longestPause; i++ {
		pause = pauses.NextBackOff()
	}
	return pause
}

// Start runs a job from its saved status, which is empty for a new job. When ctx ends, the job stops as at a kill.
func Start(ctx context.Context, spec Spec, status Status) *Job {
	j := &Job{spec: spec, status: status, done: make(chan struct{}), changed: make(chan struct{})}
	if status.State == "" {
		j.status.State = Waiting
		j.status.Since = time.Now()
	}
	if j.status.Schedule != spec.Schedule.Text {
		j.status.Next = spec.Schedule.Next(time.Now())
		j.status.Schedule = spec.Schedule.Text
		j.status.Missed = false
		_ = spec.Save(j.status.State, j.status)
	}
	_ = j.move(restart)
	go j.loop(ctx)
	return j
}

// Stopped is closed once its work has ended for good.
func (j *Job) Stopped() <-chan struct{} { return j.done }

func (j *Job) stopped() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// Status returns the status, and a channel that is closed at the next change.
func (j *Job) Status() (Status, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.status, j.changed
}

// ErrState means that a command does not apply to the job as it stands.
var ErrState = errors.New("not now")

// move applies an event. The caller holds j.mu. The job moves even if saving fails, as the next move is saved whole.
func (j *Job) move(e Event) error {
	was := j.status.State
	now, can := was.After(e)
	if !can && e == Run && (was.Active() || was == Pending) {
		return fmt.Errorf("%w: the job is %s; wait until it ends, or cancel it", ErrState, was)
	}
	if !can {
		return fmt.Errorf("%w: the job is %s", ErrState, was)
	}
	if now != was {
		j.status.State = now
		j.status.Since = time.Now()
	}
	close(j.changed)
	j.changed = make(chan struct{})
	return j.spec.Save(was, j.status)
}

// Command applies one of the Commands. Args are for the work of a Run. Without them, a run that has failed or was
// cancelled is repeated with its own. If the command ends a run, it waits for that.
func (j *Job) Command(ctx context.Context, e Event, args json.RawMessage) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.command(ctx, e, args)
}

func (j *Job) command(ctx context.Context, e Event, args json.RawMessage) error {
	s := &j.status
	_, can := s.State.After(e)
	switch busy := s.State.Active() || s.State == Pending; {
	case busy && (e == Resume || e == Run && j.spec.Cyclic):
		j.again = j.again || e == Run && s.State != Pending && !j.spec.Schedule.Continuous
		return nil
	case e == Resume && s.State.cutShort():
		e = Run
		fallthrough
	case can && e == Run:
		s.Owed = true
		if args != nil { // a run that has come to its end has left none
			s.Args = args
		}
	case can && e == Cancel:
		s.Owed = false
		s.Failures = 0
		j.again = false
	case can && e == Resume:
		s.clearFailures() // they are from before the suspension
	}
	err := j.move(e)
	if !errors.Is(err, ErrState) {
		j.stopRun(ctx)
	}
	return err
}

// stopRun interrupts a run that the job's state no longer allows, and waits for it to end. The caller holds j.mu.
func (j *Job) stopRun(ctx context.Context) {
	for j.interrupt != nil && !j.status.State.Active() && ctx.Err() == nil && !j.stopped() {
		j.interrupt()
		j.await(ctx)
	}
}

// await releases j.mu until the next change.
func (j *Job) await(ctx context.Context) {
	changed := j.changed
	j.mu.Unlock()
	defer j.mu.Lock()
	select {
	case <-changed:
	case <-j.done:
	case <-ctx.Done():
	}
}

func (j *Job) loop(ctx context.Context) {
	defer close(j.done)
	var ended chan error
	gate := j.spec.Gate
	for {
		j.mu.Lock()
		wakeAt := j.advance()
		s := j.status
		runnable := s.State == Pending || s.State == Alerting && !time.Now().Before(j.retryAt)
		if ended == nil && gate == nil && runnable {
			ended = j.begin(ctx)
			wakeAt = time.Now()
		}
		changed := j.changed
		j.mu.Unlock()
		select {
		case <-changed:
		case <-gate:
			gate = nil
		case <-time.After(time.Until(wakeAt)):
		case err := <-ended:
			ended = nil
			if ctx.Err() == nil {
				j.end(err)
			}
		case <-ctx.Done():
			if ended != nil {
				<-ended //nolint:errcheck // it was interrupted, and goes on at the next start
			}
			return
		}
	}
}

// advance applies the events that are due, and returns when to look again.
func (j *Job) advance() time.Time {
	s := &j.status
	now := time.Now()
	if !s.Next.IsZero() && !now.Before(s.Next) {
		_, free := s.State.After(due)
		s.Missed = !s.State.Held() && (!free || now.Sub(s.Next) > maxStartDelay)
		s.Next = j.spec.Schedule.Next(now)
		if free {
			s.Owed, s.Args = true, nil
			_ = j.move(due)
		} else {
			_ = j.spec.Save(s.State, *s)
		}
	}
	if s.State == Ready && !s.Next.IsZero() {
		_ = j.move(wait)
	}
	if (s.State == Waiting || s.State == Ready) && (s.Owed || j.spec.Schedule.Continuous) {
		_ = j.move(due)
	}
	// The clock may be set, and a machine may sleep.
	wakeAt := now.Add(maxStartDelay / 2)
	soonest := func(t time.Time) {
		if t.Before(wakeAt) {
			wakeAt = t
		}
	}
	if !s.Next.IsZero() {
		soonest(s.Next)
	}
	switch limit := j.progressedAt.Add(j.spec.HangAfter); {
	case s.State == Alerting:
		soonest(j.retryAt)
	case s.State != Running && s.State != Retrying:
	case now.Before(limit):
		soonest(limit)
	default:
		_ = j.move(stall)
	}
	return wakeAt
}

func (j *Job) begin(ctx context.Context) chan error {
	j.progressedAt = time.Now()
	if j.status.Failures > 0 {
		_ = j.move(tryAgain)
	} else {
		_ = j.move(start)
	}
	ctx, j.interrupt = context.WithCancel(ctx)
	ended := make(chan error, 1)
	args := j.status.Args
	go func() {
		var err error
		defer func() { ended <- err }()
		defer problem.Recover(&err)
		err = j.spec.Work(ctx, args)
	}()
	return ended
}

// Progress reports that the work is alive. Healthy means that it has got past any earlier failure.
func (j *Job) Progress(healthy bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.progressedAt = time.Now()
	if s := &j.status; s.State == Hanging || s.State == Retrying && (healthy || time.Since(s.Since) > longestPause) {
		s.clearFailures()
		_ = j.move(progress)
	}
}

// ClearFailures resets the back-off and the last problem. It leaves the state as it is.
func (j *Job) ClearFailures() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.status.clearFailures()
}

func (j *Job) end(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.interrupt()
	s, e := &j.status, giveUp
	if s.State.Active() {
		s.Private = nil
	}
	j.interrupt = nil
	switch {
	case !s.State.Active():
		close(j.changed) // for the command that has ended it
		j.changed = make(chan struct{})
		return
	case err == nil:
		s.Runs++
		s.clearFailures()
		s.Owed = j.again
		s.Args = nil
		j.again = false
		e = finish
		if j.spec.Cyclic || !s.Next.IsZero() {
			e = cycle
		}
	default:
		p := problem.From(err)
		if p.Private() {
			s.Private = &Private{Parkable: p.Key != "", Change: p.Row}
			if p.Table.Table != "" {
				s.Private.Table = p.Table.String()
			}
		}
		s.Problem = (&problem.Problem{Code: p.Code, Table: p.Table, Key: p.Key, Cause: p.Cause}).Error()
		s.Failures++
		s.Fix = p.Fix
		if p.Code == problem.Transient {
			e = fail
			j.retryAt = time.Now().Add(pauseAfter(s.Failures))
		}
	}
	_ = j.move(e)
}

// EnsureRun starts the job, unless it waits for a person. It then waits until a continuous job is running, or
// until any other job has completed a whole new run. It returns false if that does not come about.
func (j *Job) EnsureRun(ctx context.Context) (bool, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	want := j.status.Runs + 1
	if j.status.State.Active() {
		want++
	}
	if s := j.status.State; s == Error || s == Failed || errors.Is(j.command(ctx, Run, nil), ErrState) {
		return false, nil
	}
	for ; ctx.Err() == nil && !j.stopped(); j.await(ctx) {
		switch s := j.status; {
		case s.Runs >= want || j.spec.Schedule.Continuous && s.State == Running:
			return true, nil
		case s.State == Error || s.State == Failed || s.State == Alerting || s.State.Held():
			return false, nil
		}
	}
	return false, ctx.Err()
}

// AwaitEnd waits until the run that has just been asked for has ended, or has been stopped, and returns the status
// then.
func (j *Job) AwaitEnd(ctx context.Context) Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	last := j.status.Runs + 2 // one may have been under way, and a schedule may leave no pause between runs
	for ; ctx.Err() == nil && !j.stopped(); j.await(ctx) {
		s := j.status
		if !s.Owed || s.Runs >= last || s.State == Error || s.State == Alerting || s.State.Held() {
			break
		}
	}
	return j.status
}
