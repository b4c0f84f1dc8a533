package channels

import (
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/retry"
)

// Runner holds the jobs of a channel.
type Runner struct {
	*Spec
	env       *Env
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	pipelines []*pipeline
	jobs      []*job
	paused    []change.Name
	// verify is nil unless it is a mesh.
	verify *job
	// conflicts counts a mesh's open ones. It is written under counting.
	counting  sync.Mutex
	conflicts atomic.Int64
	// lease holds the channel's lock in a cluster, and is nil outside one.
	lease *repository.Lease
	// published is the report that the other nodes have. It is guarded by publishing.
	publishing sync.Mutex
	published  Report
}

// Open makes the jobs of a channel and starts none. They end with ctx, with the lease, or at Cancel.
func Open(ctx context.Context, env *Env, spec *Spec, lease *repository.Lease) (c *Runner, err error) {
	c = &Runner{Spec: spec, env: env, lease: lease}
	parent := ctx
	ctx, cancel := context.WithTimeout(ctx, InteractiveTimeout)
	defer cancel()
	if c.lease != nil {
		defer context.AfterFunc(c.lease.Life, cancel)()
	}
	c.paused, err = env.Store.paused.Get(ctx, spec.Name)
	if err != nil {
		return nil, err
	}
	for _, s := range spec.sources {
		if err := c.addPipeline(ctx, s); err != nil {
			return nil, err
		}
	}
	for _, j := range c.jobs {
		if err := j.load(ctx); err != nil {
			return nil, err
		}
	}
	c.ctx, c.cancel = context.WithCancel(parent)
	if c.lease != nil {
		stop := context.AfterFunc(c.lease.Life, c.cancel)
		context.AfterFunc(c.ctx, func() { stop() })
	}
	return c, nil
}

// CheckLease fails once another node may be running the channel.
func (c *Runner) CheckLease() error {
	if c.lease == nil {
		return nil
	}
	return c.lease.Confirm()
}

// Start starts the jobs. With changed, those that had stopped at an error are tried again.
func (c *Runner) Start(changed bool) (err error) {
	for _, l := range c.pipelines {
		if err := l.storeKeys(c.ctx); err != nil {
			return err
		}
	}
	// Another node may have run the channel under other definitions.
	if c.lease != nil {
		c.published, err = c.env.Store.reports.Get(c.ctx, c.Name)
		if err != nil {
			return err
		}
		changed = c.published.Digest != c.Digest()
	}
	begun := func(l *pipeline) bool { return l.router != nil && l.router.Begun() }
	allBegun := !slices.ContainsFunc(c.pipelines, func(l *pipeline) bool { return !begun(l) })
	for _, l := range c.pipelines {
		if begun(l) && (c.sites == nil || allBegun) {
			l.markActive()
		}
	}
	for _, j := range c.jobs {
		j.start(changed)
	}
	for _, j := range c.jobs {
		close(j.ready)
		if j.kind == Integrate {
			c.running.Go(j.watchLocks)
		}
		if j.trigger != nil {
			c.running.Go(j.followTrigger)
		}
	}
	if c.sites != nil {
		c.running.Go(c.watchConflicts)
	}
	for _, l := range c.pipelines {
		c.running.Go(l.maintain)
	}
	return nil
}

// Cancel tells the jobs to stop.
func (c *Runner) Cancel() { c.cancel() }

// Wait returns once the jobs have stopped.
func (c *Runner) Wait() { c.running.Wait() }

// Context ends when the jobs are told to stop.
func (c *Runner) Context() context.Context { return c.ctx }

// Cancelled reports whether the jobs have been told to stop.
func (c *Runner) Cancelled() bool { return c.ctx.Err() != nil }

// LeaseLost reports whether the node has lost the session that held the channel's lock.
func (c *Runner) LeaseLost() bool { return c.lease != nil && c.lease.Life.Err() != nil }

// InCutover reports whether a cutover is under way.
func (c *Runner) InCutover() bool {
	return slices.ContainsFunc(c.jobs, func(j *job) bool { return j.kind == Cutover && j.state().Active() })
}

// RemoveLocalFiles is for a stopped channel that moves to another node. The log store has all that counts.
func (c *Runner) RemoveLocalFiles() {
	for _, l := range c.pipelines {
		_ = os.RemoveAll(l.dir) // what stays only takes space
	}
}

// catchUp has each of some jobs, in order, reach what its source has now. It returns false if one cannot run.
func (c *Runner) catchUp(ctx context.Context, jobs ...*job) (bool, error) {
	for _, j := range jobs {
		for caughtUp := j == nil; !caughtUp; {
			running, err := j.EnsureRun(ctx)
			caughtUp = running
			if running && j.schedule.Continuous {
				caughtUp, err = admin.AwaitBarrier(ctx, j.pump)
			}
			if !running || err != nil {
				return false, err
			}
			if !caughtUp {
				retry.Sleep(ctx, 100*time.Millisecond) // it is still connecting
			}
		}
	}
	return true, nil
}
