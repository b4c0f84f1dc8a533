package after

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/retry"
)

// A target that is kept current all the time has its hook called at most once in followingPause. One that has failed is
// called again after retryPause.
const followingPause, retryPause = time.Minute, 15 * time.Second

// Options is what a Trigger needs.
type Options struct {
	Hook            Hook
	Channel, Target string
	// Owed means that an earlier process has changed rows, and has not called the hook for them.
	Owed bool
	// Remember stores Owed for the next process.
	Remember func(owed bool)
}

// Trigger calls a hook at least once after each change, when the target has caught up. Calls do not overlap.
type Trigger struct {
	Options
	// landed has a value once the target has caught up with a call owed.
	landed chan struct{}

	mu      sync.Mutex
	counts  change.Counts
	failure error
	// changes counts the commits and batches of copies.
	changes int
}

// Watch returns the trigger of a job, and has the job report to it.
func Watch(job *pump.Job, o Options) *Trigger {
	t := &Trigger{Options: o, landed: make(chan struct{}, 1)}
	job.Progress = progress{job.Progress, t}
	job.Landed = t.land
	return t
}

// progress passes on what a pump does.
type progress struct {
	pump.Progress
	trigger *Trigger
}

func (p progress) Copied(table change.Name, rows int64) {
	p.Progress.Copied(table, rows)
	p.trigger.add(change.Counts{Copied: rows})
}

func (p progress) Loaded(table change.Name, whole bool) {
	p.Progress.Loaded(table, whole)
	if whole { // a copy without rows may still replace some
		p.trigger.add(change.Counts{})
	}
}

func (p progress) Applied(counts change.Counts) {
	p.Progress.Applied(counts)
	if counts != (change.Counts{}) {
		p.trigger.add(counts)
	}
}

func (t *Trigger) add(counts change.Counts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Add(counts)
	t.changes++
	if !t.Owed {
		t.Owed = true
		t.Remember(true)
	}
}

func (t *Trigger) land() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Owed && len(t.landed) == 0 {
		t.landed <- struct{}{}
	}
}

// Call calls the hook now, if that is owed.
func (t *Trigger) Call(ctx context.Context) error {
	t.mu.Lock()
	owed, changes, counts := t.Owed, t.changes, t.counts
	t.counts = change.Counts{}
	t.mu.Unlock()
	if !owed {
		return nil
	}
	err := t.Hook.call(ctx, Cycle{t.Channel, t.Target, counts})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failure = err
	if err != nil {
		t.counts.Add(counts)
	} else if t.changes == changes {
		t.Owed = false
		t.Remember(false)
	}
	return err
}

// Follow calls the hook whenever changes have landed, until ctx ends. It passes each failure to warn.
func (t *Trigger) Follow(ctx context.Context, continuous bool, warn func(error)) {
	for {
		select {
		case <-t.landed:
		case <-ctx.Done():
			return
		}
		err := t.Call(ctx)
		for ; err != nil && ctx.Err() == nil; err = t.Call(ctx) {
			warn(err)
			retry.Sleep(ctx, retryPause)
		}
		if continuous {
			retry.Sleep(ctx, followingPause)
		}
	}
}

// Failure is that of the last call, or nil.
func (t *Trigger) Failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}
