package channels

import (
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/retry"
)

// How often a silent job's target is asked for its locks, and the sites of a mesh for their conflicts.
const blockersEvery, conflictsEvery = 4 * time.Second, 15 * time.Second

// watchLocks finds the sessions that keep an integrate job from writing, until the channel is stopped. The job's own
// connection cannot tell, as it is the one that waits.
func (j *job) watchLocks() {
	for ctx := j.pipeline.ctx; retry.Sleep(ctx, blockersEvery); {
		var blockers []string
		if j.state().Active() && j.silent() {
			p := j.pump
			p.Timeout = InteractiveTimeout
			blockers, _ = admin.Blockers(ctx, p) // a target that is down is the job's to report
		}
		j.mu.Lock()
		was := j.blockers
		j.blockers = strings.Join(blockers, " and ")
		now := j.blockers
		j.mu.Unlock()
		if now != was && now != "" {
			j.pump.Log.Warn("waiting for a lock that is held by " + now)
		}
	}
}

// watchConflicts counts the open conflicts of a mesh, until the channel is stopped.
func (c *Runner) watchConflicts() {
	for c.CountConflicts(c.ctx); retry.Sleep(c.ctx, conflictsEvery); {
		c.CountConflicts(c.ctx)
	}
}

// CountConflicts updates the number of those that nobody has restored or dismissed. A site that is down does not
// lower it.
func (c *Runner) CountConflicts(ctx context.Context) {
	c.counting.Lock()
	defer c.counting.Unlock()
	ctx, cancel := context.WithTimeout(ctx, InteractiveTimeout)
	defer cancel()
	open, err := c.sites.OpenConflicts(ctx)
	if err == nil || int64(open) > c.conflicts.Load() {
		c.conflicts.Store(int64(open))
	}
}
