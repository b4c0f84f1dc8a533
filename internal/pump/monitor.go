package pump

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/pump/planner"
)

// monitor tells a job's host where the job stands.
type monitor interface {
	// observe is shown each batch from the log.
	observe(batch *change.Batch)
	// probe is called with each check of the catalog.
	probe(ctx context.Context) error
	// countParked is called between transactions.
	countParked(ctx context.Context) error
	// update reports to the host. Reading means that a copy or a poll is under way. LastPoll is when the last applied
	// poll began, or zero.
	update(reading bool, lastPoll time.Time)
}

// noMonitor is that of a job which no hub watches.
type noMonitor struct{}

func (noMonitor) observe(*change.Batch)             {}
func (noMonitor) probe(context.Context) error       { return nil }
func (noMonitor) countParked(context.Context) error { return nil }
func (noMonitor) update(bool, time.Time)            {}

// lagMonitor tells an idle source from a stuck job. Now and then it probes the end of the log, and a job that has not
// reached that end is behind.
type lagMonitor struct {
	session *session
	report  func(Status)

	// probedAt is when the log ended at probedEnd. It is zero once the job has passed that offset.
	probedAt  time.Time
	probedEnd uint64
	// lastWritten is the source's time of the last change that was applied. It is zero while the job is idle.
	lastWritten time.Time
	parked      int
}

func (m *lagMonitor) observe(batch *change.Batch) {
	if at := time.UnixMicro(batch.Rows[batch.Len()-1].At); at.Unix() > 0 && at.After(m.lastWritten) {
		m.lastWritten = at
	}
}

func (m *lagMonitor) probe(ctx context.Context) (err error) {
	s := m.session
	// The lag behind a running capture is the hub's to work out.
	if s.ends.Feed.Traits().Relayed || s.state.Position.Token == "" || !m.probedAt.IsZero() {
		return nil
	}
	m.probedAt = s.now()
	m.probedEnd, err = s.approximateEnd(ctx)
	return err
}

func (m *lagMonitor) countParked(ctx context.Context) (err error) {
	if m.session.checkpoint.targetUsed {
		m.parked, err = m.session.ends.Target.ParkedRows(ctx)
	}
	return err
}

func (m *lagMonitor) update(reading bool, lastPoll time.Time) {
	s := m.session
	now := s.now()
	status := Status{Position: s.state.Position, Seen: s.checkpoint.seen, Parked: m.parked, Busy: reading || s.behind()}
	status.Uncopied = s.inspector.Uncopied()
	behindSince := func(since, until time.Time) {
		if !since.IsZero() {
			status.Behind = max(status.Behind, until.Sub(since))
		}
	}
	if status.Seen.Offset >= m.probedEnd {
		m.probedAt = time.Time{}
	} else {
		status.Busy = true
		behindSince(m.probedAt, now)
		behindSince(m.lastWritten, now)
	}
	if justCommitted := now.Sub(s.checkpoint.committedAt) < releaseAfter; justCommitted {
		behindSince(m.lastWritten, s.checkpoint.committedAt)
	} else if !status.Busy {
		m.lastWritten = time.Time{}
	}
	behindSince(lastPoll, now)
	if !s.checkpoint.recordsReported {
		status.Records = planner.Sorted(s.state.Records)
		s.checkpoint.recordsReported = true
	}
	m.report(status)
}
