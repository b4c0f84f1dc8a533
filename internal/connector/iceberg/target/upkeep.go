package target

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/kit/outbox"
)

// committed is a table that a cycle has committed to.
type committed struct {
	*warehouse.Table
	source change.Name
	copied bool
}

// Finalize implements outbox.Finalizer. It does the upkeep of the tables that the cycle has changed, now that their
// changes are safe.
func (s *sink) Finalize(ctx context.Context, _ *outbox.Checkpoint, _ bool) error {
	tables := s.committed
	s.committed = nil
	for _, t := range tables {
		// Another engine is at work on the table, and the next cycle sees to what is left.
		if err := s.tend(ctx, t); err != nil && !errors.Is(err, warehouse.ErrConflict) {
			return err
		}
	}
	return nil
}

func (s *sink) tend(ctx context.Context, t committed) error {
	known := s.table(t.Name)
	if !known.swept || t.copied {
		if err := s.sweep(ctx, t.Name); err != nil {
			return err
		}
		known.swept = true
	}
	w, err := s.writerAt(ctx, t.Table, t.Name, t.source)
	if err != nil {
		return err
	}
	compacted, err := w.compact(ctx, t.copied)
	if err != nil {
		return err
	}
	s.noteExpiry(cmp.Or(compacted, t.Table))
	return s.expireIfDue(ctx, t.Name)
}

// sweep removes the files that failed commits and abandoned copies have left. It must follow a snapshot of this
// process, which no commit that a predecessor still has under way can follow.
func (s *sink) sweep(ctx context.Context, name change.Name) error {
	t, err := s.warehouse.Load(ctx, name)
	if t == nil || !ownsFiles(t) {
		return err
	}
	folder, err := s.folderOf(name, t)
	if err != nil {
		return err
	}
	notes, err := folder.retentions(ctx)
	if err != nil {
		return err
	}
	s.table(name).retainedSince = oldestOf(notes)
	files, err := folder.ownFiles(ctx)
	if err != nil {
		return err
	}
	// These follow the listing. So it has no file of a successor, or of a copy that is under way.
	if err := s.checkClaim(ctx); err != nil {
		return err
	}
	if staged, err := s.stagingOf(name).exists(ctx); staged || err != nil {
		return err
	}
	retained, err := folder.retainedBy(ctx, notes)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file string) bool { return retained[file] })
	return folder.removeUnless(ctx, files, t.Snapshots())
}

// noteExpiry notes when a table next has snapshots or retained files to remove. A sync that follows lets a few gather.
func (s *sink) noteExpiry(t *warehouse.Table) {
	age, most := s.settings.Expire, s.settings.Snapshots
	if s.options.Follow {
		age += age / 10
		most += most / 5
	}
	known := s.table(t.Name)
	all := supersededIn(t)
	oldest := known.retainedSince
	if all != nil && (oldest.IsZero() || all[0].at.Before(oldest)) {
		oldest = all[0].at
	}
	switch {
	case len(all) > most:
		known.expiry = time.Now()
	case oldest.IsZero():
		known.expiry = time.Time{}
	default:
		known.expiry = oldest.Add(age)
	}
}

func (s *sink) expireIfDue(ctx context.Context, name change.Name) error {
	known := s.table(name)
	if known.expiry.IsZero() || time.Now().Before(known.expiry) {
		return nil
	}
	known.expiry = time.Time{}
	t, err := s.warehouse.Load(ctx, name)
	if t == nil || t.Properties()[syncProperty] != s.options.Sync {
		return err
	}
	folder, err := s.folderOf(name, t)
	if err != nil {
		return err
	}
	if err := s.checkClaim(ctx); err != nil {
		return err
	}
	before := time.Now().Add(-s.settings.Expire)
	next, err := folder.expire(ctx, t, before, s.settings.Snapshots)
	if errors.Is(err, warehouse.ErrConflict) {
		s.noteExpiry(t)
		return nil
	}
	if err != nil {
		return err
	}
	notes, err := folder.retentions(ctx)
	if err != nil {
		return err
	}
	due := 0
	for due < len(notes) && !notes[due].since.After(before) {
		due++
	}
	// This follows the listing. So it has no note of a successor, whose snapshots next may lack.
	if err := s.checkClaim(ctx); err != nil {
		return err
	}
	if err := folder.release(ctx, next, notes[:due]); err != nil {
		return err
	}
	known.retainedSince = oldestOf(notes[due:])
	s.noteExpiry(next)
	return nil
}
