// Package admin has what people do to a sync from outside: check it, ask its pump for a refresh or a repair, compare
// its two ends, preview a change of its rules, and set up a mesh.
//
// Nothing here claims a target, so all of it can run beside the sync. Work that writes rows is stored in the target as
// a request. The running pump carries the request out; if no pump is running, one is started for that.
package admin

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/planner"
)

// ErrStopped means that a request needs jobs of a hub that are not running.
var ErrStopped = problem.Newf(problem.Failed, "the channel's jobs are not running").
	Fixf("see millrace status, and resume them")

// Check finds all that would keep a job from running. It changes nothing.
func Check(ctx context.Context, job pump.Job) ([]*problem.Problem, error) {
	problems, _, err := preflight(ctx, job)
	problem.Locate(problems, job.Target.Address())
	return distinct(problems), err
}

// CheckAssume finds what would keep pump.Assume from working.
func CheckAssume(ctx context.Context, job pump.Job) error {
	job.Overwrite = true
	problems, state, err := preflight(ctx, job)
	if err != nil {
		return err
	}
	if len(state.Records) > 0 {
		return problem.Newf(problem.Config, "there is a sync in that direction already").
			Fixf("remove it with millrace drop")
	}
	return inspect.Admit(problems, pump.NewDialer(job).Warn)
}

func preflight(ctx context.Context, job pump.Job) ([]*problem.Problem, *planner.State, error) {
	c := pump.NewDialer(job)
	ends, err := c.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer ends.Close()
	inspector := c.Inspector(ends)
	problems, err := inspector.Preflight(ctx, inspect.Everything, time.Now())
	return problems, inspector.Planner.State, err
}

// distinct leaves out the problems that read like an earlier one.
func distinct(problems []*problem.Problem) []*problem.Problem {
	seen := map[string]bool{}
	return slices.DeleteFunc(problems, func(p *problem.Problem) bool {
		repeated := seen[p.Error()]
		seen[p.Error()] = true
		return repeated
	})
}

// Stored returns what a sync's target remembers.
func Stored(ctx context.Context, job pump.Job) (connector.State, error) {
	target, state, err := job.OpenExisting(ctx)
	if err == nil {
		target.Close()
	}
	return state, err
}

// Parked lists the changes that wait in the target.
func Parked(ctx context.Context, job pump.Job) ([]connector.Parked, error) {
	target, _, err := job.OpenExisting(ctx)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	return target.Parked(ctx)
}

// Retention measures the log that a job's source keeps from a position on.
func Retention(ctx context.Context, job pump.Job, p change.Position) (connector.Retention, error) {
	source, err := job.OpenSource(ctx)
	if err != nil {
		return connector.Retention{}, err
	}
	defer source.Close()
	if gauge, ok := connector.As[connector.RetentionGauge](source); ok {
		return gauge.Retention(ctx, p)
	}
	return connector.Retention{Room: 1}, nil
}

// Verify fails with code Gap if the log of a job's source does not reach back to a position. Moved means that the log
// is another server's by now.
func Verify(ctx context.Context, job pump.Job, p change.Position) (moved bool, _ error) {
	source, err := job.OpenSource(ctx)
	if err != nil {
		return false, err
	}
	defer source.Close()
	log, hasLog := connector.As[connector.Log](source)
	aligner, aligns := connector.As[connector.Aligner](source)
	if !hasLog || !aligns {
		return false, problem.Newf(problem.Gap, "the source has no log")
	}
	if err := log.Verify(ctx, p); err != nil {
		return false, err
	}
	return aligner.Align(ctx, p) != nil, nil
}

// Attend makes sure that a sync is running. If none is and start is set, it follows with a pump of its own until stop
// is called, and returns once that pump has caught up. The returned context ends with the cause of that pump's failure.
func Attend(ctx context.Context, job pump.Job, start bool) (_ context.Context, stop func(), _ error) {
	target, _, err := job.OpenExisting(ctx)
	if err != nil {
		return nil, nil, err
	}
	running, err := target.Running(ctx)
	target.Close()
	if running || !start || job.Hub != nil || err != nil {
		return ctx, func() {}, err
	}
	progress := catchUpSignal{job.Progress, make(chan struct{})}
	job.KeepTables = true
	job.Follow = true
	job.Progress = progress
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		var err error
		defer close(ended)
		defer func() { cancel(err) }()
		defer problem.Recover(&err)
		_, err = pump.Run(ctx, job)
	}()
	stop = func() {
		cancel(nil)
		<-ended
	}
	select {
	case <-progress.caughtUp:
		return ctx, stop, nil
	case <-ended:
		return nil, nil, context.Cause(ctx)
	}
}

type catchUpSignal struct {
	pump.Progress
	caughtUp chan struct{}
}

func (s catchUpSignal) CaughtUp() { close(s.caughtUp) }

// Blockers describes the sessions of a job's target whose locks its pump waits for.
func Blockers(ctx context.Context, job pump.Job) ([]string, error) {
	target, err := job.OpenTarget(ctx)
	if err != nil {
		return nil, err
	}
	defer target.Close()
	if watcher, ok := connector.As[connector.LockWatcher](target); ok {
		return watcher.Blockers(ctx)
	}
	return nil, nil
}
