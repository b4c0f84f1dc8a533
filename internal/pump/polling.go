package pump

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/poll"
)

// A poll is repeated after pollFactor times what it took, and no sooner than this.
const soonestPoll, pollFactor = time.Second, 5

// pollRound is one comparison of all polled tables, in one snapshot, beside the stream.
type pollRound struct {
	cancel  context.CancelFunc
	done    chan struct{}
	started time.Time
	deltas  []*poll.Delta
	// problems are the tables that could not be compared.
	problems []*connector.Problem
	err      error
}

func (r *pollRound) running() <-chan struct{} {
	if r == nil {
		return nil
	}
	return r.done
}

func (s *session) startPoll(ctx context.Context) {
	records := slices.DeleteFunc(s.active(), func(r *connector.Record) bool { return !r.Polled || r.Phase != connector.Live })
	if len(records) == 0 {
		s.nextPoll = time.Now().Add(soonestPoll)
		return
	}
	r := &pollRound{done: make(chan struct{}), started: time.Now()}
	ctx, r.cancel = context.WithCancel(ctx)
	s.poll = r
	p, source, store := s.pump, s.source, s.store
	go func() {
		defer close(r.done)
		r.err = r.compare(ctx, p, source, store, records)
	}()
}

func (r *pollRound) compare(ctx context.Context, p *pump, source connector.Source, store *poll.Store, records []*connector.Record) error {
	snap, err := source.Snapshot(ctx, names(records))
	if err != nil {
		return err
	}
	defer snap.Close()
	for _, record := range records {
		def := record.Table
		if now := snap.Table(def.Name); now == nil || outgrown(def, now) || p.Capture != Hash && !p.keep && now.Unlogged == "" && def.Unlogged != "" && !hasGenerated(now) {
			r.problems = append(r.problems, connector.Problemf(connector.Reshaped, "its definition changed").In(def.Name))
			continue
		}
		delta, err := store.Diff(def, record.Hashes, func(emit func(*change.Batch) error) error {
			return snap.Scan(ctx, def, "", func(b *change.Batch) error {
				if err := p.pace(ctx, b.Len()); err != nil {
					return err
				}
				return emit(b)
			})
		})
		switch {
		case connector.Is(err, connector.Stale):
			r.problems = append(r.problems, connector.AsProblem(err))
		case err != nil:
			return err
		case delta != nil:
			r.deltas = append(r.deltas, delta)
		}
	}
	return nil
}

// stopPoll ends a round whose changes will not be applied.
func (s *session) stopPoll() {
	if s.poll == nil {
		return
	}
	s.poll.cancel()
	<-s.poll.done
	for _, d := range s.poll.deltas {
		d.Close()
		s.store.Remove(d.Generation)
	}
	s.poll = nil
}

// finishPoll applies a round's changes in one transaction.
func (s *session) finishPoll(ctx context.Context) error {
	r := s.poll
	if r.err != nil {
		return r.err
	}
	// From here the new generations stay, as a commit that fails may have gone through.
	r.cancel()
	s.poll = nil
	counts := map[change.Name]change.Counts{}
	err := s.insist(ctx, connector.Fast, true, func(care connector.Care) error {
		var records []*connector.Record
		for _, d := range r.deltas {
			var sum change.Counts
			err := d.Changes(func(b *change.Batch) error {
				sum.Add(b.Counts())
				return s.target.Apply(ctx, []*change.Batch{b}, care)
			})
			if err != nil {
				return err
			}
			next := *s.records[d.Table.Name]
			next.Hashes = d.Generation
			counts[d.Table.Name], records = sum, append(records, &next)
		}
		if len(records) == 0 {
			return nil
		}
		return s.save(ctx, records)
	})
	for _, d := range r.deltas {
		d.Close()
	}
	if err != nil {
		return err
	}
	s.report(counts)
	for _, p := range r.problems {
		if p.Class == connector.Stale {
			s.stale[p.Table] = p.Cause
		} else {
			s.reshaped[p.Table] = p.Cause
		}
		err = errReplan
	}
	// A single run that has to plan again also polls again, for a table whose
	// definition came back.
	if err == nil || s.caughtUp {
		s.nextPoll = time.Now().Add(max(soonestPoll, pollFactor*time.Since(r.started)))
	}
	return err
}
