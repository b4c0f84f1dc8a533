package pump

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/retry"
)

// The pauses between attempts, and how many attempts may fail before a run without Follow gives up.
const (
	firstPause   = 200 * time.Millisecond
	longestPause = 15 * time.Second
	maxAttempts  = 8
)

// Run copies and catches up, and with Follow goes on until ctx ends. The result is valid with an error too.
func Run(ctx context.Context, job Job) (Result, error) {
	r := newRun(job, time.Now)
	pauses := retry.NewBackoff(firstPause, longestPause)
	for failures := 0; ; failures++ {
		err := r.attempt(ctx)
		if r.tally.progressed {
			r.tally.progressed = false
			failures = 0
			pauses.Reset()
		}
		if ctx.Err() != nil && err != nil {
			return r.result(), ctx.Err()
		}
		if !r.triesAgain(ctx, err, failures) {
			r.undoFailedStart(ctx, err)
			return r.result(), err
		}
		pause := pauses.NextBackOff()
		job.Log.Warn(err.Error(), "retry_in", pause)
		if !retry.Sleep(ctx, pause) {
			return r.result(), ctx.Err()
		}
	}
}

// run is one call of Run. It makes a session for each attempt.
type run struct {
	job    Job
	dialer *Dialer
	now    func() time.Time
	tally  *tally
	// owner tells this run from any other that claims the target.
	owner   string
	claimed bool
	// createdSync means that this run has made the sync, and that no table is live yet.
	createdSync bool
	// assumesCopy means that the target has the source's rows already.
	assumesCopy bool

	// records and parked are those of the last session.
	records map[change.Name]*connector.Record
	parked  int
	// slot is the one that the sync has in its source, if any.
	slot string
}

func newRun(job Job, now func() time.Time) *run {
	return &run{job: job, dialer: NewDialer(job), now: now, tally: newTally(job.Progress), owner: rand.Text()}
}

func (r *run) result() Result {
	result := NewResult(r.job.Name, r.records, r.tally.counts)
	result.Parked = r.parked
	if r.slot != "" {
		result.Slots = []string{r.slot}
	}
	return result
}

func (r *run) triesAgain(ctx context.Context, err error, failures int) bool {
	if !problem.Is(err, problem.Transient) || r.dialer.host.retriesJob {
		return false
	}
	if !r.claimed {
		// For a new sync, a first connection that fails is more likely a mistake than an outage.
		return r.job.Follow && (failures > 0 || r.job.hasBegun(ctx))
	}
	return r.job.Follow || failures < maxAttempts
}

// attempt connects, and pumps until the job is done or fails.
func (r *run) attempt(ctx context.Context) error {
	s, err := r.connect(ctx)
	if err != nil {
		return err
	}
	defer s.close()
	slot, err := r.slotName(ctx, s)
	if err != nil {
		return err
	}
	defer func() {
		if s.state.Position.Token != "" {
			r.slot = slot
		}
	}()
	l := newLoop(s)
	defer l.stopBackground()

	err = l.pump(ctx)
	if slot != "" && problem.Is(err, problem.Gap) && slotIsGone(ctx, s, slot) {
		slot = ""
	}
	if problem.Is(err, problem.NotReady) {
		problem.From(err).Code = problem.Transient
	}
	if err == nil || !r.claimed || ctx.Err() != nil || problem.Is(err, problem.Transient) {
		return err
	}
	l.copies.stop()
	return s.failForGood(ctx, err)
}

// slotName is empty for a source that keeps nothing, and in a hub, which looks after its slots.
func (r *run) slotName(ctx context.Context, s *session) (string, error) {
	if subscriber, ok := connector.As[connector.Subscriber](s.ends.Source); ok && r.job.Hub == nil {
		return subscriber.SlotName(ctx)
	}
	return "", nil
}

// slotIsGone reports whether the source is known not to have a slot.
func slotIsGone(ctx context.Context, s *session, slot string) bool {
	subscriber, _ := connector.As[connector.Subscriber](s.ends.Source)
	all, err := subscriber.Subscriptions(ctx)
	return err == nil && !slices.ContainsFunc(all, func(kept connector.Subscription) bool {
		return kept.Name == slot && kept.Slot
	})
}

// undoFailedStart removes a sync that this run has made and that cannot work as it is, so that no replication slot is
// left to fill the source's disk.
func (r *run) undoFailedStart(ctx context.Context, err error) {
	mayPass := problem.Is(err, problem.Transient) || problem.Is(err, problem.Fenced)
	if err == nil || mayPass || !r.createdSync || !r.dialer.mesh.ownsSync() {
		return
	}
	r.records, r.slot = nil, ""
	if _, err := Drop(ctx, r.job); err != nil {
		r.job.Log.Warn("could not remove what this run made: " + err.Error() + ". Run millrace drop")
	}
}
