package channels

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/scheduler"
)

// feeders lists the jobs that bring changes to the target of a refresh or a comparison.
func (j *job) feeders() []*job {
	l := j.pipeline
	if l.sites != nil {
		return l.replicationJobs()
	}
	if l.capture == nil {
		return []*job{l.job(Integrate, j.location)}
	}
	return []*job{l.capture, l.job(Integrate, j.location)}
}

// stoppedByPerson reports whether the job is suspended, disabled or cancelled.
func (j *job) stoppedByPerson() bool {
	state := j.state()
	return state.Held() || state == scheduler.Failed
}

// awaitFeeders waits for as long as a person has stopped one of them.
func (j *job) awaitFeeders(ctx context.Context) error {
	defer j.setAwaited("")
	for feeders := j.feeders(); ; {
		stopped := slices.IndexFunc(feeders, (*job).stoppedByPerson)
		if stopped < 0 {
			return nil
		}
		if name := feeders[stopped].name; j.setAwaited(name) {
			j.pump.Log.Info("waiting until " + name + " is resumed, as the changes since it has stopped come first")
		}
		j.Progress(false)
		if !NextRound(ctx) {
			return ctx.Err()
		}
	}
}

// catchUpPatiently is the job's way to catch up. It waits for feeders that a person has stopped, and fails for now if
// one is down. It reports false if a feeder is in ERROR.
func (j *job) catchUpPatiently(ctx context.Context) (bool, error) {
	for {
		if err := j.awaitFeeders(ctx); err != nil {
			return false, err
		}
		if caughtUp, err := j.pump.Hub.CatchUp(ctx); caughtUp || err != nil {
			return caughtUp, err
		}
		if slices.ContainsFunc(j.feeders(), (*job).stoppedByPerson) {
			continue
		}
		for _, feeder := range j.feeders() {
			if s, _ := feeder.Status(); s.Failures > 0 && s.State != scheduler.Error {
				return false, problem.Newf(problem.Transient, "it needs %s, which is %s: %s", feeder.name, s.State,
					s.Discreet().Problem)
			}
		}
		return false, nil
	}
}

// AwaitRun waits for the end of the run that a job has just been asked for, or for a continuous job to catch up. It
// fails if the job does.
func (c *Runner) AwaitRun(ctx context.Context, name string) (Job, error) {
	j, err := c.jobNamed(name)
	if err != nil {
		return Job{}, err
	}
	var done bool
	if j.schedule.Continuous {
		jobs := []*job{j}
		if j.kind == Integrate {
			jobs = j.feeders()
		}
		done, err = c.catchUp(ctx, jobs...)
	} else {
		s := j.AwaitEnd(ctx)
		done = s.Failures == 0 && s.State != scheduler.Failed && !s.State.Held() && !c.Cancelled()
	}
	now := j.describe(ctx)
	switch {
	case done || err != nil || ctx.Err() != nil:
		return now, cmp.Or(err, ctx.Err())
	case now.Problem != "":
		return now, &problem.Problem{Code: problem.Failed, Cause: now.Problem, Fix: now.Fix}
	}
	return now, problem.Newf(problem.Failed, "%s has not come to its end, as a job was stopped", name).
		Fixf("see millrace status")
}
