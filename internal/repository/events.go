package repository

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The kinds of event.
const (
	// Audit is what somebody did or tried. It is kept for good.
	Audit = "audit"
	// State is a job's new state.
	State = "state"
	// Alert is one that fired or was resolved.
	Alert = "alert"
	// Log is a line of a job's log, or without a job of the hub's.
	Log = "log"
)

// Event is something that happened.
type Event struct {
	ID      int64     `json:"id"`
	Hub     string    `json:"hub,omitempty"`
	At      time.Time `json:"at"`
	Kind    string    `json:"kind" enum:"audit,state,alert,log"`
	Level   string    `json:"level" enum:"info,warning,error"`
	Job     string    `json:"job,omitempty"`
	Actor   string    `json:"actor,omitempty"`
	Message string    `json:"message"`
}

const longestMessage = 16 << 10

// Record gives an event its id and time, and stores it.
func (r *Repository) Record(ctx context.Context, e Event) error {
	channel, _, _ := strings.Cut(storable(e.Job), ".")
	all := []statement{
		{
			"INSERT INTO millrace_events (hub, at, kind, level, job, actor, message, channel) " +
				"VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
			[]any{
				e.Hub, time.Now().UnixMicro(), e.Kind, e.Level, storable(e.Job), storable(e.Actor),
				storable(e.Message[:min(len(e.Message), longestMessage)]), channel,
			},
		},
	}
	if r.node != "" { // what mu does within one
		all = slices.Insert(all, 0, statement{"SELECT pg_advisory_xact_lock($1)", []any{keyOf("events")}})
	}
	defer r.notifyRecorded()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.write(ctx, all...)
}

func (r *Repository) notifyRecorded() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.recorded)
	r.recorded = make(chan struct{})
}

// Recorded is closed after the next event.
func (r *Repository) Recorded() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recorded
}

// Filter picks events of a hub. Its other fields count unless they are zero.
type Filter struct {
	Hub, Kind, Level, Job string
	// Channel is that of the job, and Text a part of the message in any letter case.
	Channel, Text string
	Since         time.Time
	// After and Before are ids.
	After, Before int64
	Limit         int
	OldestFirst   bool
}

// Events lists the events that a filter picks, by default the newest first.
func (r *Repository) Events(ctx context.Context, f Filter) ([]Event, error) {
	query := "SELECT id, hub, at, kind, level, job, actor, message FROM millrace_events WHERE hub = $1"
	args := []any{f.Hub}
	where := func(given bool, condition string, value any) {
		if given {
			query = query + " AND " + strings.Replace(condition, "?", fmt.Sprint("$", len(args)+1), 1)
			args = append(args, value)
		}
	}
	literal := strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")
	where(f.Kind != "", "kind = ?", f.Kind)
	where(f.Level != "", "level = ?", f.Level)
	where(f.Job != "", "job = ?", storable(f.Job))
	where(f.Channel != "", "channel = ?", storable(f.Channel))
	where(f.Text != "", "lower(message) LIKE lower(?) ESCAPE '!'", "%"+literal.Replace(storable(f.Text))+"%")
	where(!f.Since.IsZero(), "at >= ?", f.Since.UnixMicro())
	where(f.After != 0, "id > ?", f.After)
	where(f.Before != 0, "id < ?", f.Before)
	query += " ORDER BY id"
	if !f.OldestFirst {
		query += " DESC"
	}
	return collect(ctx, r, func(rows *sql.Rows, e *Event) error {
		var at int64
		err := rows.Scan(&e.ID, &e.Hub, &at, &e.Kind, &e.Level, &e.Job, &e.Actor, &e.Message)
		e.At = time.UnixMicro(at).UTC()
		return err
	}, query+fmt.Sprint(" LIMIT ", f.Limit), args...)
}

// Sample is a job's figures at one time.
type Sample struct {
	Job     string    `json:"-"`
	At      time.Time `json:"at"`
	Lag     float64   `json:"lag_seconds"`
	Rate    float64   `json:"rows_per_second"`
	Backlog int64     `json:"backlog_changes"`
	Held    int64     `json:"source_log_bytes"`
}

// AddSamples stores samples, at most one for each job and second.
func (r *Repository) AddSamples(ctx context.Context, hub string, samples []Sample) error {
	var all []statement
	for _, s := range samples {
		all = append(all, statement{
			"INSERT INTO millrace_samples VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
			[]any{hub, s.Job, s.At.Unix(), s.Lag, s.Rate, s.Backlog, s.Held},
		})
	}
	return r.write(ctx, all...)
}

// Samples lists those of a job between two seconds since 1970, the newest first. Those of each step of seconds
// become one, with their mean rate and their highest other figures.
func (r *Repository) Samples(
	ctx context.Context, hub, job string, since, before, step int64, limit int,
) ([]Sample, error) {
	group := "at" // which the index has in order
	if step > 1 {
		group = fmt.Sprint("at / ", step)
	}
	return collect(ctx, r, func(rows *sql.Rows, s *Sample) error {
		var at int64
		err := rows.Scan(&at, &s.Lag, &s.Rate, &s.Backlog, &s.Held)
		s.Job = job
		s.At = time.Unix(at, 0).UTC()
		return err
	}, `SELECT min(at), max(lag), avg(rate), max(backlog), max(held) FROM millrace_samples
		WHERE hub = $1 AND job = $2 AND at >= $3 AND at < $4 GROUP BY `+group+` ORDER BY `+group+` DESC LIMIT $5`, hub,
		job, since, before, limit)
}

// PruneBefore removes the samples, events and records of queries before a time, but for the audit trail.
func (r *Repository) PruneBefore(ctx context.Context, before time.Time) error {
	_, err := r.db.ExecContext(ctx, "DELETE FROM millrace_samples WHERE at < $1", before.Unix())
	if err == nil {
		_, err = r.db.ExecContext(ctx, "DELETE FROM millrace_events WHERE at < $1 AND kind <> 'audit'",
			before.UnixMicro())
	}
	if err == nil {
		_, err = r.db.ExecContext(ctx, "DELETE FROM millrace_queries WHERE id < $1", QueryID(before, 0))
	}
	return err
}
