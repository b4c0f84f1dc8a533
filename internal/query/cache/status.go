package cache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/resolver"
)

// Status is what a view's cache holds.
type Status struct {
	View     string    `json:"view"`
	Mode     string    `json:"mode" enum:"partial,full,live"`
	Location string    `json:"location,omitempty" doc:"Default: a file of this server"`
	State    string    `json:"state" enum:"empty,loading,ready,expired"`
	AsOf     time.Time `json:"as_of,omitzero" doc:"Of its oldest rows"`
	Rows     int64     `json:"rows" doc:"Not counted in a live one, or for a reader under a policy"`
	Answers  int       `json:"answers,omitempty" doc:"In a partial one"`
	Bytes    int64     `json:"bytes,omitempty" doc:"Of those answers"`
	Problem  string    `json:"problem,omitempty" doc:"The last failure on this server"`
}

// Status describes the cache to a user.
func (c *Cache) Status(ctx context.Context, who resolver.Asker) Status {
	s := Status{View: c.view.Name, Mode: c.settings.Mode, Location: c.settings.Location, State: "empty"}
	expired := func(e entry) bool { return e.Loaded.Before(c.settings.cutoff()) }
	all, err := c.entries(ctx)
	switch lineage, _ := c.lineage(); {
	case s.Mode == Full:
		all = all[:min(1, len(all))]
	case s.Mode == Partial:
		all = slices.DeleteFunc(all, expired)
		s.Answers = len(all)
	case lineage != nil && len(all) < len(lineage.Locations):
		all = nil
		s.State = "loading"
	}
	for i, e := range all {
		s.Rows += e.Rows
		s.Bytes += e.Bytes
		if i == 0 || e.AsOf.Before(s.AsOf) {
			s.AsOf = e.AsOf
			s.State = "ready"
			if expired(e) {
				s.State = "expired"
			}
		}
	}
	if c.set.namespace.Restricted(who, c.view) { // these would count the rows that a policy hides
		s.Rows, s.Bytes = 0, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loading != nil {
		s.State = "loading"
	}
	if err = errors.Join(err, who.Redact(c.lastErr)); err != nil {
		s.Problem = err.Error()
	}
	return s
}

// report records the outcome of some work, and logs a failure unless it repeats the last one.
func (c *Cache) report(ctx context.Context, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	if err != nil && (c.lastErr == nil || c.lastErr.Error() != err.Error()) {
		c.set.Log.Warn("the cache of "+c.view.Name+" has failed", "cause", loggable(err))
	}
	c.lastErr = err
	c.lastErrAt = time.Now()
}

// loggable leaves out a cause that may quote a row.
func loggable(err error) string {
	if problem.From(err).Code != problem.Transient {
		return "see millrace cache list"
	}
	return err.Error()
}
