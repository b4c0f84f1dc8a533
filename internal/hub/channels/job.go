package channels

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/after"
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
	"github.com/millrace/millrace/internal/store"
)

// Kind is what a job does.
type Kind string

// The kinds. A source has one each of the first two, and of the next four one for each target.
const (
	Activate  Kind = "activate"
	Capture   Kind = "capture"
	Integrate Kind = "integrate"
	Refresh   Kind = "refresh"
	Compare   Kind = "compare"
	Cutover   Kind = "cutover"
	// Verify compares the sites of a mesh whenever they may differ in a way that no log shows.
	Verify Kind = "verify"
)

// job is a scheduler's job, with the pump that it runs and that pump's figures.
type job struct {
	*scheduler.Job
	meter
	pipeline             *pipeline
	kind                 Kind
	name, from, location string
	schedule             scheduler.Schedule
	pump                 pump.Job
	work                 func(*job, context.Context, Args) error

	// trigger is nil unless the job has a hook to call.
	trigger *after.Trigger
	// saved is the status in the repository when the channel was opened.
	saved scheduler.Status
	// ready is closed once all jobs of the channel have a scheduler.
	ready chan struct{}
	// stored is the position that the repository has.
	storing sync.Mutex
	stored  change.Position
	// Until the job has caught up, skipGap lets it pass a gap in the log, and parking lets it park refused changes.
	skipGap, parking atomic.Bool
	// fenced means that another pump has taken its place once.
	fenced atomic.Bool
}

// serverTimeout is how long a server may say nothing before it counts as lost.
const serverTimeout = time.Minute

func (l *pipeline) addJob(
	kind Kind, location string, schedule scheduler.Schedule, p pump.Job, work func(*job, context.Context, Args) error,
) *job {
	j := &job{
		pipeline: l,
		kind:     kind,
		location: location,
		schedule: schedule,
		work:     work,
		ready:    make(chan struct{}),
		from:     l.label,
	}
	if l.sites != nil && (kind == Activate || kind == Verify) {
		j.from = "" // these are the whole mesh's
	}
	j.name = dotted(l.Name, string(kind), j.from, location)
	if p.AgentFilters || l.router != nil {
		p.KeyDir = filepath.Join(l.dir, "masks") // what a source filter has masked goes to all targets
	}
	hosting := *p.Hub
	hosting.Report = j.onStatus
	hosting.Alive = func() { j.Progress(false) }
	hosting.CheckLease = l.CheckLease
	if l.shared != nil {
		p.Shared = store.Within(l.shared, filepath.Base(p.StateDir), nil)
	}
	p.Log = l.env.Logger(j.name)
	p.Hub = &hosting
	p.Progress = j
	p.Timeout = serverTimeout
	p.Follow = schedule.Continuous
	j.pump = p
	l.jobs = append(l.jobs, j)
	return j
}

func (j *job) start(changed bool) {
	c := j.pipeline
	spec := scheduler.Spec{
		Schedule:  j.schedule,
		Cyclic:    j.kind == Capture || j.kind == Integrate || j.kind == Verify,
		Gate:      c.active,
		HangAfter: c.hangAfter,
		Save:      j.save,
		Work:      j.run,
	}
	if j.kind == Activate {
		select {
		case <-c.active:
		default:
			j.saved.Owed = true
			if j.saved.State == scheduler.Done {
				j.saved.State = scheduler.Waiting // its work is lost
			}
		}
		spec.Gate = nil
	}
	if s := &j.saved; j.kind == Cutover && (s.State.Active() || s.State == scheduler.Pending) {
		// Nobody may be waiting for it any more.
		s.State = scheduler.Error
		s.Owed = false
		s.Problem = "the cutover was cut off by a restart. The source is still the one to use"
		s.Fix = "run it again"
		_ = j.save(scheduler.Running, *s) // or the next start does the same
	}
	j.Job = scheduler.Start(c.ctx, spec, j.saved)
	c.running.Go(func() { <-j.Stopped() })
	if changed && j.saved.State == scheduler.Error && j.kind != Cutover {
		_ = j.Command(c.ctx, scheduler.Resume, nil) // it shows in the state
	}
}

func (j *job) run(ctx context.Context, text json.RawMessage) error {
	<-j.ready
	defer j.endRun()
	var args Args
	if text == nil {
		c := j.pipeline.settings.Compare
		args.Repair, args.Quick = c.Repair == "true", c.Quick == "true"
	} else if err := json.Unmarshal(text, &args); err != nil {
		return err
	}
	err := j.work(j, ctx, args)
	// A node that froze in the midst of its claim completes that when it wakes, and then does no more.
	if problem.Is(err, problem.Fenced) && j.pipeline.lease != nil && !j.fenced.Swap(true) {
		return problem.Newf(problem.Transient, "%s", problem.From(err).Cause)
	}
	return adviseError(err)
}

func (j *job) state() scheduler.State {
	s, _ := j.Status()
	return s.State
}

func (j *job) save(was scheduler.State, now scheduler.Status) error {
	env := j.pipeline.env
	err := Persist(func(ctx context.Context) error { return env.Store.statuses.Put(ctx, j.name, now) })
	now = now.Discreet()
	e := repository.Event{Hub: env.Hub, Job: j.name, Kind: repository.State, Message: string(now.State)}
	if now.State == scheduler.Alerting || now.State == scheduler.Error || now.State == scheduler.Hanging {
		e.Level = "warning"
	}
	if now.State == scheduler.Error {
		e.Level = "error"
	}
	if e.Level != "" && now.Problem != "" {
		e.Message += ": " + (&problem.Problem{Cause: now.Problem, Fix: now.Fix}).Error()
	}
	if was != now.State {
		env.Record(e)
	}
	if was.Held() != now.State.Held() {
		_ = Persist(env.Repo.Revise) // for an export; or the next change does
	}
	return err
}

// storePosition stores how far a target has come, so that the log is kept for it even if it is down at the next
// start. It returns the position that was stored before.
func (j *job) storePosition(ctx context.Context) (change.Position, error) {
	j.storing.Lock()
	defer j.storing.Unlock()
	at := j.position()
	was := j.stored
	if at == was {
		return was, nil
	}
	j.stored = at
	return was, j.pipeline.env.Store.positions.Put(ctx, j.name, at)
}

func (c *Runner) jobNamed(name string) (*job, error) {
	for _, j := range c.jobs {
		if j.name == name {
			return j, nil
		}
	}
	return nil, NoSuchJob(name)
}

// NoSuchJob returns the error for a name that no job has.
func NoSuchJob(name string) error { return problem.Missing("job", name).Fixf("see millrace job list") }

// Job describes one of the channel's jobs.
func (c *Runner) Job(ctx context.Context, name string) (Job, error) {
	j, err := c.jobNamed(name)
	if err != nil {
		return Job{}, err
	}
	return j.describe(ctx), nil
}

// Command applies a person's command to a job. Args, which may be nil, are for a run.
func (c *Runner) Command(ctx context.Context, name string, command scheduler.Event, args *Args) (Job, error) {
	j, err := c.jobNamed(name)
	if err != nil {
		return Job{}, err
	}
	var text json.RawMessage
	if args != nil {
		text, _ = json.Marshal(args) // it has only texts and truth values
		err = args.check(j.kind)
	}
	if err == nil {
		j.parking.Store(false)
		err = j.Command(ctx, command, text)
	}
	return j.describe(ctx), cmp.Or(err, ctx.Err())
}

// Park gets an integrate job past the change that it has stopped at. Until it has caught up, it parks what its target
// refuses.
func (c *Runner) Park(ctx context.Context, name string) (Job, error) {
	j, err := c.jobNamed(name)
	if err != nil {
		return Job{}, err
	}
	s, _ := j.Status()
	parkable := s.State == scheduler.Error && s.Private != nil && s.Private.Parkable
	if j.kind != Integrate || c.sites != nil || !parkable {
		return Job{}, fmt.Errorf("%w: the job has not stopped at a change that can be parked", scheduler.ErrState)
	}
	j.parking.Store(true)
	err = j.Command(ctx, scheduler.Run, nil)
	return j.describe(ctx), err
}

func (j *job) load(ctx context.Context) (err error) {
	env := j.pipeline.env
	j.saved, err = env.Store.statuses.Get(ctx, j.name)
	if err != nil {
		return err
	}
	j.statusAt = time.Now()
	switch j.kind {
	case Compare:
		j.result, err = env.Store.results.Get(ctx, j.name)
		return err
	case Capture:
		state, _ := admin.Stored(ctx, j.pump) // it is there once it has run
		j.records = slices.Collect(maps.Values(state.Records))
		j.status.Position = state.Position
	case Integrate:
		if err := j.loadTrigger(ctx); err != nil {
			return err
		}
		j.stored, err = env.Store.positions.Get(ctx, j.name)
		if err != nil {
			return err
		}
		j.status.Position, j.status.Seen = j.stored, j.stored
		j.status.Parked, err = env.Store.parked.Get(ctx, j.name)
		if err != nil {
			return err
		}
	default:
		return nil
	}
	last, err := env.Repo.Samples(ctx, env.Hub, j.name, 0, math.MaxInt64, 1, 1)
	if len(last) > 0 && j.saved.State != "" {
		j.statusAt = last[0].At.Add(-time.Duration(last[0].Lag * float64(time.Second)))
	}
	return err
}
