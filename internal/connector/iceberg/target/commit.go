package target

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// tableFormat is the version of Iceberg's format that is written.
const tableFormat = 2

// newTableProperties keep the folder of versions short.
var newTableProperties = ice.Properties{
	table.PropertyFormatVersion:               strconv.Itoa(tableFormat),
	table.MetadataDeleteAfterCommitEnabledKey: "true",
	table.MetadataPreviousVersionsMaxKey:      "20",
}

// cycle is one delivery of the queue. Each of its snapshots names it.
type cycle struct {
	// number rises with each cycle of a sync.
	number int64
	// tables counts those that it commits to, so that a reader can tell whether it is complete.
	tables int
	// position is the offset in the source's log that all tables have reached with it.
	position uint64
}

// cycleKeys are those of a snapshot's summary that name its cycle.
var cycleKeys = []string{"millrace.cycle", "millrace.cycle-tables", "millrace.position"}

func (c cycle) summary() ice.Properties {
	return ice.Properties{
		cycleKeys[0]: strconv.FormatInt(c.number, 10),
		cycleKeys[1]: strconv.Itoa(c.tables),
		cycleKeys[2]: strconv.FormatUint(c.position, 10),
	}
}

// sameCycle returns the summary for a snapshot that has the rows of the base.
func (w *writer) sameCycle() ice.Properties {
	summary := ice.Properties{}
	if current := w.base.CurrentSnapshot(); current != nil && current.Summary != nil {
		maps.Copy(summary, current.Summary.Properties)
	}
	maps.DeleteFunc(summary, func(key, _ string) bool { return !slices.Contains(cycleKeys, key) })
	return summary
}

// commit makes what the writer has done the table's current snapshot.
func (w *writer) commit(ctx context.Context, summary ice.Properties) (*warehouse.Table, error) {
	if err := w.applyPending(ctx); err != nil {
		return nil, err
	}
	if err := w.storeDeletes(ctx); err != nil {
		return nil, err
	}
	if err := w.createIfMissing(ctx); err != nil {
		return nil, err
	}
	updates := w.layoutUpdates()
	described, err := table.UpdateTableMetadata(w.base.Metadata, updates, "")
	if err != nil {
		return nil, problem.Newf(problem.Failed, "Iceberg cannot hold the new columns of %s: %w", w.name, err)
	}
	snapshot := w.nextSnapshot(described.CurrentSchema().ID)
	files := w.allFiles()
	plan := planManifests(w.manifests, files, snapshot.SnapshotID, w.forgets)
	snapshot.Summary = summarize(plan, files, w.compacts)
	snapshot.Summary.Properties[syncProperty] = w.sink.options.Sync
	maps.Copy(snapshot.Summary.Properties, summary)
	if snapshot.ManifestList, err = plan.write(ctx, w.folder, described, snapshot); err != nil {
		return nil, err
	}
	w.state.Layout = w.layout
	w.state.Snapshot = snapshot.SnapshotID
	w.state.SequenceNumber = snapshot.SequenceNumber
	updates = append(w.layoutUpdates(),
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, snapshot.SnapshotID, table.BranchRef, 0, 0, 0),
		table.NewSetPropertiesUpdate(w.state.properties(w.sink.options.Sync)))
	forgotten, err := w.noteForgotten(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	next, err := w.folder.warehouse.Commit(ctx, w.base, append(updates, w.forgetting()...))
	if err != nil {
		return nil, err
	}
	w.removeOtherIndexes(ctx)
	if !w.forgets {
		return next, nil
	}
	if !ownsFiles(next) && w.base.CurrentSnapshot() != nil {
		w.sink.options.Log.Warn("gc.enabled is false, so the files of the table's earlier snapshots stay, with any "+
			"values that are now hidden. Have the catalog's own clean-up remove them", "table", w.name.String())
	}
	return next, w.folder.release(ctx, next, forgotten)
}

// noteForgotten notes the files of the earlier snapshots as due at once, if the writer forgets them. It then returns
// all notes of the table.
func (w *writer) noteForgotten(ctx context.Context, next *table.Snapshot) ([]retention, error) {
	if !w.forgets {
		return nil, nil
	}
	if err := w.folder.retain(ctx, w.base, w.base.Snapshots(), []table.Snapshot{*next}, time.UnixMilli(0)); err != nil {
		return nil, err
	}
	return w.folder.retentions(ctx)
}

// storeDeletes writes those that are only in memory, in the way that the location asks for.
func (w *writer) storeDeletes(ctx context.Context) error {
	w.files = slices.DeleteFunc(w.files, func(f *dataFile) bool {
		return f.dirty && int64(f.deleted.GetCardinality()) == f.Count()
	})
	for _, f := range slices.Clone(w.files) {
		var err error
		switch {
		case w.sink.settings.Rewrite && (f.dirty || len(f.deleteFiles) > 0):
			err = w.rewrite(ctx, []*dataFile{f}, copiedSettledAt)
		case f.dirty:
			err = w.writeDeletes(ctx, f, w.specOf(f))
		}
		if err != nil {
			return err
		}
		f.deleted = nil
	}
	return nil
}

func (w *writer) specOf(f *dataFile) ice.PartitionSpec {
	if int(f.SpecID()) == w.arrangement.spec.ID() {
		return w.arrangement.spec
	}
	return *w.base.PartitionSpecByID(int(f.SpecID()))
}

func (w *writer) createIfMissing(ctx context.Context) (err error) {
	if w.base != nil {
		return nil
	}
	properties := maps.Clone(newTableProperties)
	properties[syncProperty] = w.sink.options.Sync
	w.base, err = w.folder.warehouse.Create(ctx, w.name, w.layout.schema(), properties)
	if err != nil {
		return err
	}
	_, err = w.sink.folderOf(w.name, w.base) // a catalog may choose another place
	return err
}

// layoutUpdates give the base the writer's schema and arrangement. Applying them changes them, so they serve once.
func (w *writer) layoutUpdates() (updates []table.Update) {
	const lastAdded = -1
	if w.base.Version() < tableFormat {
		updates = append(updates, table.NewUpgradeFormatVersionUpdate(tableFormat))
	}
	schema, current := w.layout.schema(), w.base.CurrentSchema()
	sameRequired := lists.All(schema.Fields(), func(own ice.NestedField) bool {
		found, _ := current.FindFieldByID(own.ID)
		return found.Required == own.Required
	})
	sameKey := slices.Equal(slices.Sorted(slices.Values(schema.IdentifierFieldIDs)),
		slices.Sorted(slices.Values(current.IdentifierFieldIDs)))
	if !w.layout.describes(current) || !sameRequired || !sameKey || w.copied && !schema.Equals(current) {
		for _, known := range w.base.Schemas() {
			schema.ID = max(schema.ID, known.ID+1)
		}
		updates = append(updates, table.NewAddSchemaUpdate(schema), table.NewSetCurrentSchemaUpdate(lastAdded))
	}
	if spec := w.arrangement.spec; spec.ID() != w.base.DefaultPartitionSpec() {
		updates = append(updates,
			table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(lastAdded))
	}
	if order := w.arrangement.order; order.OrderID() != w.base.DefaultSortOrder() {
		updates = append(updates, table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(lastAdded))
	}
	return updates
}

func (w *writer) nextSnapshot(schemaID int) *table.Snapshot {
	s := &table.Snapshot{
		SnapshotID:     rand.Int64(),
		SequenceNumber: w.base.LastSequenceNumber() + 1,
		// Readers choose snapshots by time, so none is earlier than the last, whatever this machine's clock says.
		TimestampMs: max(time.Now().UnixMilli(), w.base.LastUpdatedMillis()+1),
		SchemaID:    &schemaID,
	}
	if parent := w.base.CurrentSnapshot(); parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	return s
}

// allFiles returns the data files and their delete files.
func (s *rowSet) allFiles() (all []ice.DataFile) {
	for _, f := range s.files {
		all = append(append(all, f.DataFile), f.deleteFiles...)
	}
	return all
}

// forgetting returns the updates that remove the earlier snapshots, if the writer forgets them.
func (w *writer) forgetting() (updates []table.Update) {
	if !w.forgets {
		return nil
	}
	for name := range w.base.Refs() {
		if name != table.MainBranch {
			w.sink.options.Log.Warn("a tag or branch goes with the table's earlier snapshots", "table", w.name.String(),
				"name", name)
		}
	}
	if earlier := idsOf(w.base.Snapshots()); earlier != nil {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(earlier, false))
	}
	if broken := w.brokenSpecs(); broken != nil {
		updates = append(updates, table.NewRemoveSpecUpdate(broken))
	}
	return updates
}

// tally counts files as a snapshot's summary does.
type tally struct{ dataFiles, records, deleteFiles, deletes, bytes int64 }

func tallyOf(files []ice.DataFile) (t tally) {
	for _, f := range files {
		t.bytes += f.FileSizeBytes()
		if f.ContentType() == ice.EntryContentData {
			t.dataFiles++
			t.records += f.Count()
		} else {
			t.deleteFiles++
			t.deletes += f.Count()
		}
	}
	return t
}

// summarize has the standard keys, by which some engines count a table's rows.
func summarize(plan manifestPlan, files []ice.DataFile, onlyFiles bool) *table.Summary {
	added, removed, total := tallyOf(plan.added), tallyOf(plan.removed), tallyOf(files)
	s := &table.Summary{Operation: table.OpOverwrite, Properties: ice.Properties{}}
	switch {
	case onlyFiles:
		s.Operation = table.OpReplace
	case added.deleteFiles == 0 && len(plan.removed) == 0:
		s.Operation = table.OpAppend
	case added.dataFiles == 0:
		s.Operation = table.OpDelete
	}
	counts := map[string]int64{
		"added-data-files":         added.dataFiles,
		"added-records":            added.records,
		"added-delete-files":       added.deleteFiles,
		"added-position-deletes":   added.deletes,
		"added-files-size":         added.bytes,
		"deleted-data-files":       removed.dataFiles,
		"deleted-records":          removed.records,
		"removed-delete-files":     removed.deleteFiles,
		"removed-position-deletes": removed.deletes,
		"removed-files-size":       removed.bytes,
	}
	maps.DeleteFunc(counts, func(_ string, count int64) bool { return count == 0 })
	maps.Copy(counts, map[string]int64{
		"total-data-files":       total.dataFiles,
		"total-records":          total.records,
		"total-delete-files":     total.deleteFiles,
		"total-position-deletes": total.deletes,
		"total-equality-deletes": 0,
		"total-files-size":       total.bytes,
	})
	for key, count := range counts {
		s.Properties[key] = strconv.FormatInt(count, 10)
	}
	return s
}
