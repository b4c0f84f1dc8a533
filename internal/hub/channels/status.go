package channels

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/scheduler"
)

// Channel is how much log a channel takes.
type Channel struct {
	Name        string   `json:"name"`
	From        string   `json:"from" doc:"With several sources, the first"`
	Sources     []string `json:"sources"`
	Between     bool     `json:"between,omitempty" doc:"Its sources are its targets, and all are written to"`
	To          []string `json:"to"`
	RouterBytes int64    `json:"router_bytes"`
	RouterLimit int64    `json:"router_limit_bytes"`
	SourceBytes int64    `json:"source_log_bytes" doc:"The log that the source keeps for it"`
	SourceRoom  float64  `json:"source_log_headroom" doc:"The share of the source's retention that is left"`
	Paused      []string `json:"paused,omitempty"`
	Conflicts   int64    `json:"open_conflicts,omitempty" doc:"Those that nobody has restored or dismissed"`
	Node        string   `json:"node,omitempty" doc:"The one of a cluster that runs it"`
}

// Job is a job's state and figures.
type Job struct {
	Name     string `json:"name"`
	Channel  string `json:"channel"`
	Kind     Kind   `json:"kind" enum:"activate,capture,integrate,refresh,compare,cutover,verify"`
	From     string `json:"from,omitempty" doc:"Its source, in a channel that has several"`
	Location string `json:"location,omitempty" doc:"Its target"`
	Node     string `json:"node,omitempty" doc:"The one of a cluster that runs it"`
	scheduler.Status
	Options *Args `json:"options,omitempty" doc:"Of an unfinished run. A run without a body repeats them"`

	Lag float64 `json:"lag_seconds" doc:"Of a capture or integrate job. Zero while idle, rising while unreadable"`

	Rate         float64       `json:"rows_per_second"`
	Backlog      int64         `json:"backlog_changes" doc:"What the router has for it"`
	Copying      int           `json:"copying,omitempty" doc:"How many tables it is copying"`
	Parked       int           `json:"parked_rows,omitempty" doc:"How many rows have parked changes"`
	Waiting      []string      `json:"waiting,omitempty" doc:"The tables that take no changes, each with the reason"`
	Counts       change.Counts `json:"counts" doc:"Since the channel was last started"`
	Differs      bool          `json:"differs,omitempty" doc:"Its comparison has found differences"`
	Blocked      string        `json:"blocked_by,omitempty" doc:"The sessions of its target whose lock it waits for"`
	Awaits       string        `json:"awaits,omitempty" doc:"The stopped job that a refresh or a comparison waits for"`
	AfterFailure string        `json:"after_failure,omitempty" doc:"Why the last call of after has failed"`
}

// Way names the job's source and target, as far as they tell it from the channel's other jobs.
func (j Job) Way() string {
	if j.From != "" && j.Location != "" {
		return j.From + " → " + j.Location
	}
	return j.From + j.Location
}

// Flows reports whether the job has a lag.
func (j Job) Flows() bool { return j.Kind == Capture || j.Kind == Integrate }

func (j *job) describe(ctx context.Context) Job {
	c := j.pipeline
	out := Job{Name: j.name, Channel: c.Name, Kind: j.kind, From: j.from, Location: j.location, Node: c.env.Node}
	out.Status, _ = j.Status()
	if out.Args != nil {
		_ = json.Unmarshal(out.Args, &out.Options) // Command has written them
	}
	out.Args, out.Owed = nil, false
	j.mu.Lock()
	out.Rate = j.rate
	out.Copying = len(j.copies)
	out.Counts = j.counts
	out.Differs = j.result.Differs
	lag := j.lag()
	status := j.status
	pumping := j.pumping
	out.Parked = status.Parked
	out.Awaits = j.awaited
	if out.State.Active() {
		out.Blocked = j.blockers
	}
	out.Waiting = slices.Clone(status.Uncopied)
	for _, r := range j.records {
		if r.Waits != "" {
			out.Waiting = append(out.Waiting, r.Table.Name.String()+" waits: "+r.Waits)
		}
	}
	j.mu.Unlock()
	if j.trigger != nil {
		if err := j.trigger.Failure(); err != nil {
			out.AfterFailure = err.Error()
		}
	}
	// A target that has all of the router is as far behind as the capture, also while it is down.
	if j.kind == Integrate && c.router != nil && status.Seen.Token != "" {
		lag = 0
		if pumping {
			lag = status.Behind
		}
		backlog := c.router.Backlog(ctx, status.Seen)
		out.Backlog = backlog.Changes
		if backlog.Matters {
			lag = max(lag, time.Since(backlog.Since))
		}
		c.capture.mu.Lock()
		lag = max(lag, c.capture.lag())
		c.capture.mu.Unlock()
	}
	if out.Flows() {
		out.Lag = max(0, lag.Round(time.Millisecond).Seconds())
	}
	return out
}

// describe has the figures of the source that is worst off, as each has a router and a limit of its own.
func (c *Runner) describe() Channel {
	out := Channel{
		Name:        c.Name,
		From:        c.sources[0].from,
		Between:     c.sites != nil,
		RouterLimit: c.maxSize,
		SourceRoom:  1,
		Conflicts:   c.conflicts.Load(),
		Node:        c.env.Node,
	}
	for _, l := range c.pipelines {
		l.mu.Lock()
		out.Sources = append(out.Sources, l.from)
		out.SourceBytes = max(out.SourceBytes, l.retention.Bytes)
		out.SourceRoom = min(out.SourceRoom, l.retention.Room)
		l.mu.Unlock()
		if l.router != nil {
			out.RouterBytes = max(out.RouterBytes, l.router.Size())
		}
	}
	for _, r := range c.sources[0].routes {
		out.To = append(out.To, r.To)
	}
	if out.Between {
		out.To = out.Sources
	}
	for _, name := range c.paused {
		out.Paused = append(out.Paused, name.String())
	}
	return out
}

// Route names the channel's sources and targets.
func (c Channel) Route() string {
	if c.Between {
		return strings.Join(c.Sources, " ↔ ")
	}
	return strings.Join(c.Sources, ", ") + " → " + strings.Join(c.To, ", ")
}

// Report is a channel's figures, as its node publishes them to the others.
type Report struct {
	// Digest is the digest of its Spec.
	Digest  string  `json:"print"`
	Channel Channel `json:"channel"`
	Jobs    []Job   `json:"jobs"`
}

// Report returns the channel's present figures.
func (c *Runner) Report(ctx context.Context) Report {
	r := Report{Digest: c.Digest(), Channel: c.describe()}
	for _, j := range c.jobs {
		r.Jobs = append(r.Jobs, j.describe(ctx))
	}
	return r
}

// Publish stores the report for the other nodes of a cluster, if it has changed.
func (c *Runner) Publish(ctx context.Context) error {
	if c.lease == nil {
		return nil
	}
	c.publishing.Lock()
	defer c.publishing.Unlock()
	r := c.Report(ctx)
	if reflect.DeepEqual(r, c.published) {
		return nil
	}
	err := c.env.Store.reports.Put(ctx, c.Name, r)
	if err == nil {
		c.published = r
	}
	return err
}

// Placeholder returns the job that stands for a channel whose own jobs are not known.
func Placeholder(channel string, status scheduler.Status) Job {
	return Job{Name: dotted(channel, string(Activate)), Channel: channel, Kind: Activate, Status: status}
}

// Orphaned returns the jobs of a report as they stand after no node has run the channel for some time. Their lag has
// grown, and they are pending. If a cause keeps every node from running the channel, they are alerting.
func (r Report) Orphaned(duration time.Duration, cause, fix string) []Job {
	jobs := slices.Clone(r.Jobs)
	for i := range jobs {
		j := &jobs[i]
		j.Rate = 0
		if j.Flows() {
			j.Lag += duration.Round(time.Millisecond).Seconds()
		}
		if (j.State.Active() || j.State == scheduler.Pending) && cause != "" {
			j.State = scheduler.Alerting
			j.Problem, j.Fix = cause, fix
		} else if j.State.Active() {
			j.State = scheduler.Pending
		}
	}
	return jobs
}
