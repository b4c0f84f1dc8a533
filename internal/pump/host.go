package pump

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// Host ties a job to the hub that runs it. The hub tries the job again after a failure, and nothing else may run it.
type Host struct {
	*Waker
	// Report is told where the job stands: after each commit, and while the job is well at least once in ten seconds.
	Report func(Status)
	// Alive is called whenever rows are read.
	Alive func()
	// CheckLease, unless it is nil, fails once another node may have the job.
	CheckLease func() error
	// CatchUp has the hub's jobs carry out the target's requests and catch up with the source. It reports false if
	// they are stopped.
	CatchUp func(context.Context) (bool, error)
	// Capture is the job that reads the source, if this job reads what the capture has written.
	Capture *Job
	// Paused tables are left out.
	Paused []change.Name
	// FetchesCells is set for a capture whose targets may read absent cells from the source.
	FetchesCells bool
}

// Waker wakes a job after a request has been stored for it. So an idle job seldom has to look for requests.
type Waker struct {
	wakeups chan struct{}
	// commitAwaited means that a reader of the job's router log waits for its position to move.
	commitAwaited atomic.Bool
	// backlogEnd is where the source's log ended when the job last met a large transaction.
	backlogEnd atomic.Uint64
}

// NewWaker makes the one Waker for all jobs that write one target.
func NewWaker() *Waker { return &Waker{wakeups: make(chan struct{}, 1)} }

// Wake does not wait.
func (w *Waker) Wake() {
	select {
	case w.wakeups <- struct{}{}:
	default:
	}
}

// askForCommit has the job store its position at once, even if that has moved without changes.
func (w *Waker) askForCommit() {
	if !w.commitAwaited.Swap(true) {
		w.Wake()
	}
}

// Status is where a job stands.
type Status struct {
	// Position is what the target has committed. Seen is as far or further, with no changes in between.
	Position, Seen change.Position
	// Behind is how old the oldest change may be that the job has yet to write.
	Behind time.Duration
	// Busy means that the job has more to do.
	Busy bool
	// Parked counts the rows that have parked changes.
	Parked int
	// Uncopied has the new tables that cannot be copied, each with the reason.
	Uncopied []string
	// Records is nil unless they have changed.
	Records []*connector.Record
}

// MaxStatusGap is longer than a healthy job goes without reporting its status.
const MaxStatusGap = 15 * time.Second

// LagAfter returns a running job's lag, some time after its last status. That is zero for an idle source, and grows
// while the job does not report.
func (s Status) LagAfter(age time.Duration) time.Duration {
	if s.Behind > 0 && s.Busy || age > MaxStatusGap {
		return s.Behind + age
	}
	return s.Behind
}
