package target

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
)

// superseded is a snapshot that may expire, with the time at which the next was committed.
type superseded struct {
	id int64
	at time.Time
}

// supersededIn returns the past states of a table that no branch or tag names, oldest first. A snapshot's age counts
// from when it ceased to be current, as a query may have begun on it until then.
func supersededIn(t *warehouse.Table) (all []superseded) {
	named := map[int64]bool{}
	for _, ref := range t.Refs() {
		named[ref.SnapshotID] = true
	}
	snapshots := slices.SortedFunc(slices.Values(statesOf(t)), func(a, b table.Snapshot) int {
		return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMs, b.TimestampMs))
	})
	for i := 1; i < len(snapshots); i++ {
		if id := snapshots[i-1].SnapshotID; !named[id] {
			all = append(all, superseded{id, time.UnixMilli(snapshots[i].TimestampMs)})
		}
	}
	return all
}

// statesOf leaves out the snapshots that another engine has staged, or has committed to another branch.
func statesOf(t *warehouse.Table) []table.Snapshot {
	wasCurrent := map[int64]bool{}
	for at := t.CurrentSnapshot(); at != nil && !wasCurrent[at.SnapshotID]; {
		wasCurrent[at.SnapshotID] = true
		at = t.SnapshotByID(*cmp.Or(at.ParentSnapshotID, &at.SnapshotID))
	}
	return slices.DeleteFunc(slices.Clone(t.Snapshots()), func(s table.Snapshot) bool {
		isOwn := s.Summary != nil && s.Summary.Properties[syncProperty] != ""
		return !isOwn && !wasCurrent[s.SnapshotID]
	})
}

// expire removes the snapshots that were superseded before a time, and returns the table without them.
func (f tableFolder) expire(ctx context.Context, t *warehouse.Table, before time.Time) (*warehouse.Table, error) {
	var ids []int64
	for _, s := range supersededIn(t) {
		if !s.at.After(before) {
			ids = append(ids, s.id)
		}
	}
	if ids == nil {
		return t, nil
	}
	next, err := f.warehouse.Commit(ctx, t, []table.Update{table.NewRemoveSnapshotsUpdate(ids, false)})
	if err != nil {
		return nil, err
	}
	return next, f.removeExpired(ctx, t, next)
}

// removeExpired removes the files of the snapshots that a table has lost, unless another snapshot needs them.
//
// A snapshot has only files of its parent, and new ones. So it is enough to ask the snapshots without a parent, and
// those that are named, which another engine may have given files from elsewhere.
func (f tableFolder) removeExpired(ctx context.Context, was, now *warehouse.Table) error {
	if !ownsFiles(now) {
		return nil
	}
	expired := slices.DeleteFunc(slices.Clone(was.Snapshots()), func(s table.Snapshot) bool {
		return now.SnapshotByID(s.SnapshotID) != nil
	})
	keepers := slices.DeleteFunc(slices.Clone(now.Snapshots()), func(s table.Snapshot) bool {
		return s.ParentSnapshotID != nil && now.SnapshotByID(*s.ParentSnapshotID) != nil
	})
	for _, ref := range now.Refs() {
		keepers = append(keepers, *now.SnapshotByID(ref.SnapshotID))
	}
	unneeded, err := f.filesOf(ctx, expired)
	if err != nil {
		return err
	}
	return f.removeUnless(ctx, slices.Collect(maps.Keys(unneeded)), keepers)
}

// ownsFiles is false for a table whose files other tables, or other branches of its catalog, may need.
func ownsFiles(t *warehouse.Table) bool { return t.Properties().GetBool("gc.enabled", true) }

// removeUnless removes those of some files in the table's folder that none of some snapshots needs.
func (f tableFolder) removeUnless(ctx context.Context, names []string, snapshots []table.Snapshot) error {
	needed, err := f.filesOf(ctx, snapshots)
	if err != nil {
		return err
	}
	for _, name := range names {
		if needed[name] || !strings.HasPrefix(name, f.path+"/") {
			continue
		}
		if err := f.warehouse.Files.Delete(ctx, name); err != nil {
			return f.warehouse.Classify(err)
		}
	}
	return nil
}

// filesOf returns the names of all files in the store that some snapshots need.
func (f tableFolder) filesOf(ctx context.Context, snapshots []table.Snapshot) (map[string]bool, error) {
	names := map[string]bool{}
	// add reports whether a file is new to the names.
	add := func(uri string) bool {
		name, err := f.warehouse.Name(uri)
		if err != nil {
			name = uri
		}
		known := names[name]
		names[name] = true
		return !known
	}
	files := f.warehouse.IO(ctx)
	for _, s := range snapshots {
		if !add(s.ManifestList) && s.ManifestList != "" {
			continue
		}
		manifests, err := s.Manifests(files)
		if err != nil {
			return nil, unreadable(s.ManifestList, err)
		}
		for _, m := range manifests {
			if !add(m.FilePath()) {
				continue
			}
			for e, err := range m.Entries(files, true) {
				if err != nil {
					return nil, unreadable(m.FilePath(), err)
				}
				add(e.DataFile().FilePath())
			}
		}
	}
	return names, nil
}

// ownFiles lists the files that this sync has written in the table's folder, finished or not.
func (f tableFolder) ownFiles(ctx context.Context) (names []string, _ error) {
	for _, folder := range []string{path.Join(f.path, dataFolder), path.Join(f.path, manifestFolder)} {
		found, err := f.warehouse.Files.List(ctx, folder)
		if err != nil {
			return nil, f.warehouse.Classify(err)
		}
		for _, name := range found {
			if strings.HasPrefix(name, f.prefix) {
				names = append(names, path.Join(folder, name))
			}
		}
	}
	return names, nil
}
