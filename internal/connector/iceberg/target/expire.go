package target

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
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

// expire removes the snapshots that were superseded before a time, and all but the newest so many of the others. It
// returns the table without them. Their files are retained, for the caller to release.
func (f tableFolder) expire(
	ctx context.Context, t *warehouse.Table, before time.Time, most int,
) (*warehouse.Table, error) {
	all := supersededIn(t)
	expiring := map[int64]bool{}
	var since time.Time
	for i, s := range all {
		if !s.at.After(before) || i < len(all)-most {
			expiring[s.id] = true
			since = s.at
		}
	}
	if len(expiring) == 0 {
		return t, nil
	}
	expired := slices.DeleteFunc(slices.Clone(t.Snapshots()), func(s table.Snapshot) bool {
		return !expiring[s.SnapshotID]
	})
	if err := f.retain(ctx, t, expired, keepersIn(t, expiring), since); err != nil {
		return nil, err
	}
	return f.warehouse.Commit(ctx, t, []table.Update{table.NewRemoveSnapshotsUpdate(idsOf(expired), false)})
}

func idsOf(snapshots []table.Snapshot) []int64 {
	return lists.Map(snapshots, func(s table.Snapshot) int64 { return s.SnapshotID })
}

// keepersIn returns the snapshots of a table that may need files of those that are expiring.
//
// A snapshot has only files of its parent, and new ones. So it is enough to ask the snapshots that are left without a
// parent, and those that are named, which another engine may have given files from elsewhere.
func keepersIn(t *warehouse.Table, expiring map[int64]bool) []table.Snapshot {
	stays := func(id int64) bool { return !expiring[id] && t.SnapshotByID(id) != nil }
	keepers := slices.DeleteFunc(slices.Clone(t.Snapshots()), func(s table.Snapshot) bool {
		return expiring[s.SnapshotID] || s.ParentSnapshotID != nil && stays(*s.ParentSnapshotID)
	})
	for _, ref := range t.Refs() {
		keepers = append(keepers, *t.SnapshotByID(ref.SnapshotID))
	}
	return keepers
}

// ownsFiles is false for a table whose files other tables, or other branches of its catalog, may need.
func ownsFiles(t *warehouse.Table) bool { return t.Properties().GetBool("gc.enabled", true) }

// removeUnless removes those of some files in the table's folder that none of some snapshots needs.
func (f tableFolder) removeUnless(ctx context.Context, names []string, snapshots []table.Snapshot) error {
	names, err := f.unneeded(ctx, names, snapshots)
	if err != nil {
		return err
	}
	return f.remove(ctx, names)
}

// unneeded returns those of some files that are in the table's folder, and that none of some snapshots needs.
func (f tableFolder) unneeded(ctx context.Context, names []string, snapshots []table.Snapshot) ([]string, error) {
	needed, err := f.filesOf(ctx, snapshots)
	if err != nil {
		return nil, err
	}
	stays := func(name string) bool { return needed[name] || !strings.HasPrefix(path.Clean(name), f.path+"/") }
	return slices.DeleteFunc(names, stays), nil
}

func (f tableFolder) remove(ctx context.Context, names []string) error {
	for _, name := range names {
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
