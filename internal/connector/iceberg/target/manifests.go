package target

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// manifest has the entries of a manifest file, without those of files that it removes.
type manifest struct {
	ice.ManifestFile
	entries []ice.ManifestEntry
}

// A manifest with fewer than smallManifest entries joins the next that is written. None gets more than largeManifest.
const smallManifest, largeManifest = 100, 2000

// manifestReader reads each manifest once, as none ever changes. The keys are URIs.
type manifestReader map[string][]ice.ManifestEntry

// read returns the manifests of a snapshot, which may be nil.
func (r manifestReader) read(ctx context.Context, w *warehouse.Warehouse, s *table.Snapshot) ([]manifest, error) {
	if s == nil {
		return nil, nil
	}
	files, err := s.Manifests(w.IO(ctx))
	if err != nil {
		return nil, unreadable(s.ManifestList, err)
	}
	manifests := make([]manifest, len(files))
	for i, file := range files {
		entries, known := r[file.FilePath()]
		if !known {
			for e, err := range file.Entries(w.IO(ctx), true) {
				if err != nil {
					return nil, unreadable(file.FilePath(), err)
				}
				entries = append(entries, e)
			}
			r[file.FilePath()] = entries
		}
		manifests[i] = manifest{file, entries}
	}
	return manifests, nil
}

// keepOnly forgets all other manifests.
func (r manifestReader) keepOnly(manifests []manifest) {
	clear(r)
	for _, m := range manifests {
		r[m.FilePath()] = m.entries
	}
}

func unreadable(uri string, err error) error {
	if p, classed := errors.AsType[*problem.Problem](err); classed {
		return p
	}
	return problem.Newf(problem.Failed, "%s cannot be read: %.300v", uri, err).
		Fixf("restore that file, or drop the table, which is then copied again")
}

// manifestKind is what all entries of a manifest share.
type manifestKind struct {
	content ice.ManifestContent
	spec    int32
}

func kindOf(f ice.DataFile) manifestKind {
	if f.ContentType() == ice.EntryContentData {
		return manifestKind{ice.ManifestContentData, f.SpecID()}
	}
	return manifestKind{ice.ManifestContentDeletes, f.SpecID()}
}

// manifestPlan is the manifests of the next snapshot.
type manifestPlan struct {
	kept []ice.ManifestFile
	// entries are those of the manifests to write, each with its status there.
	entries map[manifestKind][]plannedEntry
	// added and removed are files, of data or of deletes.
	added, removed []ice.DataFile
}

type plannedEntry struct {
	ice.ManifestEntry
	status ice.ManifestEntryStatus
}

// planManifests finds how the manifests of a snapshot change for it to have exactly some files. With traceless, no
// manifest tells of the removed files, whose statistics have some of their values.
func planManifests(current []manifest, files []ice.DataFile, snapshotID int64, traceless bool) manifestPlan {
	p := manifestPlan{entries: map[manifestKind][]plannedEntry{}}
	unlisted := map[string]bool{}
	for _, f := range files {
		unlisted[f.FilePath()] = true
	}
	stays := maps.Clone(unlisted)
	goes := func(e ice.ManifestEntry) bool { return !stays[e.DataFile().FilePath()] }
	for _, m := range current {
		for _, e := range m.entries {
			delete(unlisted, e.DataFile().FilePath())
		}
		if len(m.entries) >= smallManifest && !traceless && !slices.ContainsFunc(m.entries, goes) {
			p.kept = append(p.kept, m.ManifestFile)
			continue
		}
		for _, e := range m.entries {
			if !goes(e) {
				p.add(e, ice.EntryStatusEXISTING)
				continue
			}
			p.removed = append(p.removed, e.DataFile())
			if !traceless {
				p.add(e, ice.EntryStatusDELETED)
			}
		}
	}
	for _, f := range files {
		if unlisted[f.FilePath()] {
			p.added = append(p.added, f)
			p.add(ice.NewManifestEntry(ice.EntryStatusADDED, &snapshotID, nil, nil, f), ice.EntryStatusADDED)
		}
	}
	return p
}

func (p *manifestPlan) add(e ice.ManifestEntry, status ice.ManifestEntryStatus) {
	kind := kindOf(e.DataFile())
	p.entries[kind] = append(p.entries[kind], plannedEntry{e, status})
}

// write stores the new manifests and the list of all, and returns the URI of that. The metadata has the snapshot's
// schema and specs.
func (p *manifestPlan) write(ctx context.Context, f tableFolder, m table.Metadata, s *table.Snapshot) (string, error) {
	all := slices.Clone(p.kept)
	for kind, entries := range p.entries {
		for some := range slices.Chunk(entries, largeManifest) {
			written, err := writeManifest(ctx, f, m, s.SnapshotID, kind, some)
			if err != nil {
				return "", err
			}
			all = append(all, written)
		}
	}
	all = lists.Map(all, withEmptyBounds)
	var list bytes.Buffer
	err := ice.WriteManifestList(tableFormat, &list, s.SnapshotID, s.ParentSnapshotID, &s.SequenceNumber, 0, all)
	if err != nil {
		return "", err
	}
	return f.put(ctx, manifestFolder, "-list.avro", list.Bytes())
}

// withEmptyBounds mends the bounds of a manifest's partitions. The library has a nil slice for an empty text, and
// writes that as null. Readers then take all partitions to be NULL, and skip the manifest.
func withEmptyBounds(m ice.ManifestFile) ice.ManifestFile {
	partitions := m.Partitions()
	for _, p := range partitions {
		for _, bound := range []*[]byte{p.LowerBound, p.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return ice.NewManifestFile(tableFormat, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).
		SequenceNum(m.SequenceNum(), m.MinSequenceNum()).
		AddedFiles(m.AddedDataFiles()).AddedRows(m.AddedRows()).
		ExistingFiles(m.ExistingDataFiles()).ExistingRows(m.ExistingRows()).
		DeletedFiles(m.DeletedDataFiles()).DeletedRows(m.DeletedRows()).
		Partitions(partitions).
		KeyMetadata(m.KeyMetadata()).
		Build()
}

func writeManifest(
	ctx context.Context, f tableFolder, m table.Metadata, snapshotID int64, kind manifestKind, entries []plannedEntry,
) (ice.ManifestFile, error) {
	var out bytes.Buffer
	w, err := ice.NewManifestWriter(tableFormat, &out, *m.PartitionSpecByID(int(kind.spec)), m.CurrentSchema(),
		snapshotID, ice.WithManifestWriterContent(kind.content))
	if err != nil {
		return nil, err
	}
	write := map[ice.ManifestEntryStatus]func(ice.ManifestEntry) error{
		ice.EntryStatusADDED:    w.Add,
		ice.EntryStatusEXISTING: w.Existing,
		ice.EntryStatusDELETED:  w.Delete,
	}
	for _, e := range entries {
		if err := write[e.status](e.ManifestEntry); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	uri, err := f.put(ctx, manifestFolder, ".avro", out.Bytes())
	if err != nil {
		return nil, err
	}
	return w.ToManifestFile(uri, int64(out.Len()), ice.WithManifestFileContent(kind.content))
}
