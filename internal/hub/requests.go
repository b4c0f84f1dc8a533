package hub

import (
	"context"
	"strings"

	"github.com/millrace/millrace/internal/changelog/router"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/scheduler"
)

// The methods here pass a request on to the channel that it is for. In a cluster, see Forward first.

// runnerOfJob returns the channel that a job's name starts with.
func (h *Hub) runnerOfJob(job string) (*channels.Runner, error) {
	channel, _, _ := strings.Cut(job, ".")
	c, err := h.runner(channel)
	if err != nil {
		return nil, channels.NoSuchJob(job)
	}
	return c, nil
}

// Job describes a job, on whichever node it runs.
func (h *Hub) Job(ctx context.Context, name string) (Job, error) {
	if c, err := h.runnerOfJob(name); err == nil && !c.Cancelled() {
		if j, err := c.Job(ctx, name); err == nil {
			return j, nil
		}
	}
	for _, j := range h.Status(ctx).Jobs {
		if j.Name == name {
			return j, nil
		}
	}
	return Job{}, channels.NoSuchJob(name)
}

// Command applies a person's command to a job. Args, which may be nil, are for a run.
func (h *Hub) Command(ctx context.Context, job string, command scheduler.Event, args *Args) (Job, error) {
	h.changing.Lock()
	defer h.changing.Unlock()
	c, err := h.runnerOfJob(job)
	if err != nil {
		return Job{}, err
	}
	return c.Command(ctx, job, command, args)
}

// AwaitRun waits for the end of the run that a job has just been asked for.
func (h *Hub) AwaitRun(ctx context.Context, job string) (Job, error) {
	c, err := h.runnerOfJob(job)
	if err != nil {
		return Job{}, err
	}
	return c.AwaitRun(ctx, job)
}

// Park gets an integrate job past the change that it has stopped at.
func (h *Hub) Park(ctx context.Context, job string) (Job, error) {
	h.changing.Lock()
	defer h.changing.Unlock()
	c, err := h.runnerOfJob(job)
	if err != nil {
		return Job{}, err
	}
	return c.Park(ctx, job)
}

// Parked lists the changes that are parked in the target of an integrate job. With retry, it tries them again first.
func (h *Hub) Parked(ctx context.Context, job string, retry bool) ([]connector.Parked, error) {
	c, err := h.runnerOfJob(job)
	if err != nil {
		return nil, err
	}
	return c.Parked(ctx, job, retry)
}

// Result returns what a job's last run has found or done. It fails if there is none yet.
func (h *Hub) Result(ctx context.Context, job string) (Result, error) {
	return h.env.Store.Result(ctx, job)
}

// Runs lists the past runs of a comparison, the newest first.
func (h *Hub) Runs(ctx context.Context, job string) ([]Run, error) {
	if _, err := h.Job(ctx, job); err != nil {
		return nil, err
	}
	return h.env.Store.Runs(ctx, job)
}

// Tables lists the tables of a channel, by target and name.
func (h *Hub) Tables(channel string) ([]Table, error) {
	c, err := h.runner(channel)
	if err != nil {
		return nil, err
	}
	return c.Tables(), nil
}

// Pause leaves the tables that match a pattern out of all targets, or takes them in again by a new copy.
func (h *Hub) Pause(ctx context.Context, channel, pattern string, pause bool) error {
	h.changing.Lock()
	defer h.changing.Unlock()
	c, err := h.runner(channel)
	if err != nil {
		return err
	}
	if err := c.Pause(ctx, pattern, pause); err != nil {
		return err
	}
	h.stopChannels(func(other *channels.Runner) bool { return other == c })
	h.startChannels(false)
	return nil
}

// Check finds what would keep a channel from working.
func (h *Hub) Check(ctx context.Context, channel string) ([]*problem.Problem, error) {
	c, err := h.runner(channel)
	if err != nil {
		return nil, err
	}
	return c.Check(ctx), nil
}

// Commits lists the commits before some number in the router log of a channel's source, the newest first.
func (h *Hub) Commits(ctx context.Context, channel, from string, before int64, limit int) ([]router.Routed, error) {
	c, err := h.runner(channel)
	if err != nil {
		return nil, err
	}
	return c.Commits(ctx, from, before, limit)
}
