package hub

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
)

// defaultSampleEvery is how often figures are added to the history.
const defaultSampleEvery = 30 * time.Second

// monitor keeps the history of figures and checks the alerts, in each round until the hub is stopped.
func (h *Hub) monitor() {
	warn := channels.WarnOnce(h.log)
	var last Status
	var sampled time.Time
	for channels.NextRound(h.ctx) {
		if !h.shouldMonitor(h.ctx) {
			continue
		}
		alerts := h.currentDesign().alerts
		status := h.Status(h.ctx)
		due := time.Since(sampled) >= cmp.Or(h.server.SampleEvery, defaultSampleEvery)-channels.Round/2
		if due && len(status.Jobs) > 0 {
			warn("cannot keep the figures", h.sample(h.ctx, last, status, time.Since(sampled)))
			last = status
			sampled = time.Now()
		}
		h.alarms.Check(h.ctx, alerts, h.snapshot(status))
	}
}

// shouldMonitor is true on one node at a time. The other nodes only load the alarms.
func (h *Hub) shouldMonitor(ctx context.Context) bool {
	if h.server.cluster != nil {
		ctx, cancel := context.WithTimeout(ctx, channels.PersistTimeout)
		defer cancel()
		if h.alarms.Load(ctx) != nil {
			return false
		}
	}
	return h.server.Leads() && !h.dormant()
}

// snapshot returns what alerts look at.
func (h *Hub) snapshot(status Status) alert.Snapshot {
	s := alert.Snapshot{Disk: status.Disk}
	if h.server.cluster != nil {
		s.LostNodes = h.server.cluster.Lost(func(node string) bool {
			return slices.ContainsFunc(status.Alarms, func(a alert.Alarm) bool { return a.Node == node })
		})
	}
	for _, j := range status.Jobs {
		job := alert.Job{
			Status:   j.Discreet(),
			Name:     j.Name,
			Channel:  j.Channel,
			Lag:      time.Duration(j.Lag * float64(time.Second)),
			Compares: j.Kind == Compare,
			Differs:  j.Differs,
			Captures: j.Kind == Capture,
		}
		job.Alarming = slices.ContainsFunc(status.Alarms, func(a alert.Alarm) bool {
			return a.Job == j.Name && (a.Condition == "stopped" || a.Condition == "compare" && !j.Differs)
		})
		for _, p := range ProblemsOf(j) {
			if (p.Kind == LockWait || p.Kind == TableWaits) && !j.State.Held() {
				job.Hindrance = cmp.Or(job.Hindrance, p.Problem)
			}
		}
		if job.Captures {
			c := status.Of(j)
			job.Held = c.SourceBytes
			job.SourceRoom = c.SourceRoom
			job.RouterRoom = max(0, 1-float64(c.RouterBytes)/float64(c.RouterLimit))
		}
		s.Jobs = append(s.Jobs, job)
	}
	return s
}

// sample keeps the figures, with the mean rates since the status before.
func (h *Hub) sample(ctx context.Context, before, status Status, since time.Duration) error {
	counted := map[string]int64{}
	for _, j := range before.Jobs {
		counted[j.Name] = channels.RowsOf(j.Counts)
	}
	var samples []repository.Sample
	for _, j := range status.Jobs {
		// The counts begin anew with a channel's jobs.
		if rows, known := counted[j.Name]; known && channels.RowsOf(j.Counts) >= rows {
			j.Rate = float64(channels.RowsOf(j.Counts)-rows) / since.Seconds()
		}
		if j.Flows() {
			samples = append(samples, repository.Sample{
				Job:     j.Name,
				At:      time.Now(),
				Lag:     j.Lag,
				Rate:    j.Rate,
				Backlog: j.Backlog,
				Held:    status.Of(j).SourceBytes,
			})
		}
	}
	return h.server.Repo.AddSamples(ctx, h.Name, samples)
}

// TestAlert sends a notice to all of an alert's sinks, and its heartbeat.
func (h *Hub) TestAlert(ctx context.Context, name string) error {
	a := h.currentDesign().alerts[name]
	if a == nil {
		return problem.Missing("alert", name).Fixf("see millrace alert list")
	}
	if err := h.alarms.Test(ctx, name, a); err != nil {
		return problem.Newf(problem.Transient, "%v", err)
	}
	return nil
}
