package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/rules"
)

// Status is where a sync stands that no hub runs.
type Status struct {
	Name     string          `json:"name"`
	Running  bool            `json:"running"`
	Position change.Position `json:"position"`
	// Lag is how long a running sync has taken to apply all that its source had. Behind means that it has not done so
	// within MaxLagWait.
	Lag    *float64 `json:"lag_seconds,omitempty"`
	Behind bool     `json:"behind,omitempty"`
	// Blockers are the sessions of the target whose locks it waits for.
	Blockers    []string      `json:"blocked_by,omitempty"`
	SourceBytes int64         `json:"source_log_bytes"`
	SourceRoom  float64       `json:"source_log_headroom"`
	Parked      int           `json:"parked_rows"`
	Tables      []TableStatus `json:"tables"`
}

// TableStatus is one of a sync's tables.
type TableStatus struct {
	Name    string        `json:"name"`
	Capture rules.Capture `json:"capture"`
	State   string        `json:"state"`
	// Waits is why it takes no changes.
	Waits string `json:"waits,omitempty"`
}

// MaxLagWait is how long StatusOf waits for a running sync to catch up.
const MaxLagWait = 10 * time.Second

// StatusOf asks a sync's two ends.
func StatusOf(ctx context.Context, job pump.Job) (Status, error) {
	s, err := storedStatus(ctx, job)
	if err == nil && s.Running {
		err = s.measureLag(ctx, job)
	}
	if err != nil {
		return s, err
	}
	retention, err := Retention(ctx, job, s.Position)
	s.SourceBytes, s.SourceRoom = retention.Bytes, retention.Room
	return s, err
}

func storedStatus(ctx context.Context, job pump.Job) (s Status, _ error) {
	target, state, err := job.OpenExisting(ctx)
	if err != nil {
		return s, err
	}
	defer target.Close()
	s = Status{Name: job.Name, Position: state.Position, Tables: []TableStatus{}}
	if s.Running, err = target.Running(ctx); err != nil {
		return s, err
	}
	states := map[connector.Phase]string{
		connector.Copying: "copying",
		connector.Live:    "copied",
		connector.Idle:    "left out",
		connector.Gone:    "dropped",
	}
	for _, r := range planner.Sorted(state.Records) {
		if !mesh.IsOrigins(r.Table.Name) {
			s.Tables = append(
				s.Tables,
				TableStatus{r.Table.Name.String(), rules.CaptureOf(r), states[r.Phase], r.Waits},
			)
		}
	}
	s.Parked, err = target.ParkedRows(ctx)
	return s, err
}

func (s *Status) measureLag(ctx context.Context, job pump.Job) (err error) {
	began := time.Now()
	waiting, cancel := context.WithTimeout(ctx, MaxLagWait)
	defer cancel()
	running, err := AwaitBarrier(waiting, job)
	s.Behind = err != nil && errors.Is(waiting.Err(), context.DeadlineExceeded)
	s.Running = running || s.Behind
	if s.Running {
		s.Lag = new(time.Since(began).Round(time.Millisecond).Seconds())
	}
	if s.Behind {
		s.Blockers, err = Blockers(ctx, job)
	}
	return err
}

// Subscriptions lists all that Millrace keeps in a source, for any sync or hub.
func Subscriptions(ctx context.Context, at connector.Location, o connector.Options) ([]connector.Subscription, error) {
	source, err := at.Source(ctx, o)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	if subscriber, ok := connector.As[connector.Subscriber](source); ok {
		return subscriber.Subscriptions(ctx)
	}
	return nil, nil
}

// DropSubscription removes one by its name, without its target, and lists what it has removed.
func DropSubscription(ctx context.Context, at connector.Location, o connector.Options, name string) ([]string, error) {
	all, err := Subscriptions(ctx, at, o)
	if err != nil {
		return nil, err
	}
	found := slices.IndexFunc(all, func(s connector.Subscription) bool { return s.Name == name })
	switch {
	case found < 0:
		return nil, problem.Missing("slot", name).Fixf("see millrace status SOURCE")
	case all[found].Elsewhere:
		return nil, problem.Newf(problem.Config, "%s belongs to the database %s", name, all[found].Database).
			Fixf("give the URL of that")
	case all[found].AtStandby:
		return nil, problem.Newf(problem.Config, "the slot of %s is on a standby, and may be in use", name).
			Fixf("drop it there; or if that server is gone, run DROP PUBLICATION %s", name)
	case all[found].Active:
		return nil, problem.Newf(problem.Config, "a sync or a hub is reading %s", name).Fixf("stop that first")
	}
	o.Sync = all[found].Sync
	source, err := at.Source(ctx, o)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	subscriber, _ := connector.As[connector.Subscriber](source)
	return subscriber.Drop(ctx)
}
