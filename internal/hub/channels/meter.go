package channels

import (
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
)

// meter holds what a job's pump has reported.
type meter struct {
	mu       sync.Mutex
	status   pump.Status
	statusAt time.Time
	// pumping means that the status is of the run under way.
	pumping bool
	records []*connector.Record
	copies  map[change.Name]*Copying
	counts  change.Counts
	result  Result
	// blockers are the sessions whose lock it waits for, and awaited the stopped job.
	blockers, awaited string
	// lastResults is what its last runs have done to each table.
	lastResults []pump.Result

	// rate is of the rows since the first of the recent counts.
	rate   float64
	recent []rowCount
}

type rowCount struct {
	rows int64
	at   time.Time
}

// Copying is a copy under way.
type Copying struct {
	Rows     int64 `json:"rows"`
	Estimate int64 `json:"estimate" doc:"Zero if the source has none"`
}

func (j *job) onStatus(p pump.Status) {
	j.mu.Lock()
	moved, parked := p.Seen != j.status.Seen, p.Parked != j.status.Parked
	j.status = p
	j.statusAt = time.Now()
	j.pumping = true
	j.blockers = ""
	if p.Records != nil {
		j.records = p.Records
	}
	j.mu.Unlock()
	if p.Records != nil && j.kind == Integrate {
		_, _ = j.storePosition(j.pipeline.ctx) // it may be the first, or in a new log
	}
	if parked {
		_ = j.pipeline.env.Store.parked.Put(j.pipeline.ctx, j.name, p.Parked) // the next run counts them again
	}
	if moved || !p.Busy {
		j.Progress(false)
	}
}

func (m *meter) endRun() {
	m.mu.Lock()
	defer m.mu.Unlock()
	// An idle pump is seldom heard from, and was caught up until now.
	if m.pumping && m.lag() == 0 {
		m.statusAt = time.Now()
	}
	m.pumping, m.copies = false, nil
}

func (m *meter) position() change.Position {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status.Position
}

// silent reports whether the pump has not been heard from for longer than a healthy one.
func (m *meter) silent() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.statusAt) > pump.MaxStatusGap
}

// setAwaited reports whether that is news.
func (m *meter) setAwaited(job string) (changed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	changed = m.awaited != job
	m.awaited = job
	return changed
}

// lag grows while no pump runs. The caller holds m.mu.
func (m *meter) lag() time.Duration {
	if m.pumping {
		return m.status.LagAfter(time.Since(m.statusAt))
	}
	return m.status.Behind + time.Since(m.statusAt)
}

// RowsOf adds up the rows that were copied or changed.
func RowsOf(c change.Counts) int64 { return c.Copied + c.Inserted + c.Updated + c.Deleted }

func (m *meter) updateRate() {
	m.mu.Lock()
	defer m.mu.Unlock()
	const rounds = 5
	now := rowCount{RowsOf(m.counts), time.Now()}
	if m.recent == nil {
		m.recent = []rowCount{{0, now.at.Add(-Round)}}
	}
	first := m.recent[0]
	m.rate = float64(now.rows-first.rows) / now.at.Sub(first.at).Seconds()
	m.recent = append(m.recent[max(0, len(m.recent)-rounds+1):], now)
}

// copyOf returns the progress of a table's copy. A worker may report rows before another announces the table.
// The caller holds m.mu.
func (m *meter) copyOf(table change.Name) *Copying {
	if m.copies == nil {
		m.copies = map[change.Name]*Copying{}
	}
	if m.copies[table] == nil {
		m.copies[table] = new(Copying)
	}
	return m.copies[table]
}

// A job is the pump.Progress of its pump.

func (m *meter) Copying(table change.Name, estimate int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copyOf(table).Estimate = estimate
}

func (m *meter) Copied(table change.Name, rows int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copyOf(table).Rows += rows
	m.counts.Copied += rows
}

func (j *job) Loaded(table change.Name, whole bool) {
	j.mu.Lock()
	rows := j.copyOf(table).Rows
	delete(j.copies, table)
	j.mu.Unlock()
	if whole {
		j.pump.Log.Info(fmt.Sprintf("copied %s: %s", table, change.RowCount(rows)))
	}
}

func (j *job) Applied(counts change.Counts) {
	j.mu.Lock()
	j.counts.Add(counts)
	j.mu.Unlock()
	j.Progress(counts != change.Counts{})
}

func (j *job) CaughtUp() {
	j.skipGap.Store(false)
	j.parking.Store(false)
	j.Progress(true)
	if j.schedule.Continuous {
		j.pump.Log.Info("caught up")
	}
}
