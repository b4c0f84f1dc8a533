package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
)

// Every reader parses all snapshots in a table's metadata, so those of a busy table expire early. A query that has
// begun on one needs only its files, and these are retained for the whole time.
//
// Each removal of snapshots is preceded by a note, with the name of a file on each line. After the commit only the note
// leads to those files, so a kill before it was written would leave them out of a mask's reach. The note's name begins
// with the time at which the last of its snapshots was superseded. The notes are in the table's folder, where a later
// sync finds them too.

const (
	retainedFolder = "metadata/retained"
	maxNoteBytes   = 1 << 30
)

// retention is a note.
type retention struct {
	name  string
	since time.Time
}

// retain notes the files that some expiring snapshots need, and that the keepers do not.
func (f tableFolder) retain(
	ctx context.Context, t *warehouse.Table, expiring, keepers []table.Snapshot, since time.Time,
) error {
	if len(expiring) == 0 || !ownsFiles(t) {
		return nil
	}
	files, err := f.filesOf(ctx, expiring)
	if err != nil {
		return err
	}
	names, err := f.unneeded(ctx, slices.Collect(maps.Keys(files)), keepers)
	if len(names) == 0 {
		return err
	}
	note := path.Join(f.path, retainedFolder, fmt.Sprintf("%013d-%d.txt", since.UnixMilli(), t.LastUpdatedMillis()))
	return f.warehouse.Classify(f.warehouse.Files.Put(ctx, note, []byte(strings.Join(names, "\n"))))
}

// retentions lists the notes, oldest first.
func (f tableFolder) retentions(ctx context.Context) (all []retention, _ error) {
	folder := path.Join(f.path, retainedFolder)
	names, err := f.warehouse.Files.List(ctx, folder)
	for _, name := range names {
		var since int64
		if _, err := fmt.Sscanf(name, "%d-", &since); err == nil && strings.HasSuffix(name, ".txt") {
			all = append(all, retention{path.Join(folder, name), time.UnixMilli(since)})
		}
	}
	return all, f.warehouse.Classify(err)
}

// oldestOf returns zero for no notes.
func oldestOf(notes []retention) time.Time {
	if len(notes) == 0 {
		return time.Time{}
	}
	return notes[0].since
}

// retainedBy returns the files that some notes name.
func (f tableFolder) retainedBy(ctx context.Context, notes []retention) (map[string]bool, error) {
	names := map[string]bool{}
	for _, note := range notes {
		text, err := f.warehouse.Files.Get(ctx, note.name, maxNoteBytes)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, f.warehouse.Classify(err)
		}
		for name := range strings.SplitSeq(string(text), "\n") {
			names[name] = true
		}
	}
	return names, nil
}

// release removes some notes with their files. The commit that followed a note may have failed, so each file that a
// snapshot of the table needs stays.
func (f tableFolder) release(ctx context.Context, t *warehouse.Table, notes []retention) error {
	if len(notes) == 0 || !ownsFiles(t) {
		return nil
	}
	names, err := f.retainedBy(ctx, notes)
	if err != nil {
		return err
	}
	if err := f.removeUnless(ctx, slices.Collect(maps.Keys(names)), t.Snapshots()); err != nil {
		return err
	}
	return f.remove(ctx, lists.Map(notes, func(note retention) string { return note.name }))
}
