package target

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/store"
)

// stagingFolder is in the sync's home.
const stagingFolder = "copies"

// staging is the folder with the records of one table's copy. Its data files are in the table's own folder.
//
//	copy.json          a copyRecord
//	ID-range-DIGEST    a loadRecord for each range that is loaded
//	ID-reread-NUMBER   a loadRecord with changes, of rows that were read again after the copy was resumed
//	keys-OFFSET-RANDOM the keys of the changes that were spooled, as an encoded batch
type staging struct {
	warehouse *warehouse.Warehouse
	folder    string
}

const copyFile, keysPrefix = "copy.json", "keys-"

// copyRecord tells which copy is under way.
type copyRecord struct {
	Version int           `json:"version"`
	ID      string        `json:"id"`
	Def     *change.Table `json:"def"`
	Ranges  []string      `json:"ranges"`
}

// loadRecord is a part of a copy.
type loadRecord struct {
	Version int   `json:"version"`
	Rows    int64 `json:"rows"`
	// Forms hold its values.
	Forms fileformat.ParquetForms `json:"forms,omitempty"`
	Files []stagedFiles           `json:"files,omitempty"`
	// Changes is an encoded batch of deletes or inserts.
	Changes []byte `json:"changes,omitempty"`
}

// stagedFiles are data files that were written alike.
type stagedFiles struct {
	Layout *layout `json:"layout"`
	// Arrangement is a digest, and Spec the ID of its partition spec.
	Arrangement string `json:"arrangement"`
	Spec        int    `json:"spec"`
	// Manifest lists the files, in Iceberg's own format.
	Manifest []byte `json:"manifest"`
}

func (c copyRecord) rangeFile(part string) string { return c.ID + "-range-" + change.Digest(part) }
func (c copyRecord) rereadFile(n int) string      { return fmt.Sprintf("%s-reread-%08d", c.ID, n) }

// get reports false for a record that is not there.
func (s staging) get(ctx context.Context, name string, record any) (bool, error) {
	text, err := s.warehouse.Files.Get(ctx, path.Join(s.folder, name), math.MaxInt32)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, s.warehouse.Classify(err)
	}
	return true, decode(text, record)
}

func (s staging) put(ctx context.Context, name string, data []byte) error {
	return s.warehouse.Classify(s.warehouse.Files.Put(ctx, path.Join(s.folder, name), data))
}

// list returns the names that have a prefix, in order, without unfinished files.
func (s staging) list(ctx context.Context, prefix string) (names []string, _ error) {
	all, err := s.warehouse.Files.List(ctx, s.folder)
	for _, name := range all {
		if strings.HasPrefix(name, prefix) && !strings.HasSuffix(name, ".tmp") {
			names = append(names, name)
		}
	}
	return names, s.warehouse.Classify(err)
}

func (s staging) exists(ctx context.Context) (bool, error) {
	return s.get(ctx, copyFile, new(copyRecord))
}

// remove begins with the copy's record, without which nothing is resumed.
func (s staging) remove(ctx context.Context) error {
	if err := s.warehouse.Files.Delete(ctx, path.Join(s.folder, copyFile)); err != nil {
		return s.warehouse.Classify(err)
	}
	return s.warehouse.Classify(store.RemoveAll(ctx, s.warehouse.Files, s.folder))
}

// addKeys notes the keys of spooled changes, as the outbox's spool does not outlast the process. A resumed copy reads
// those keys again, so it does no harm that the changes may be rolled back.
func (s staging) addKeys(ctx context.Context, b *change.Batch) error {
	if len(b.Table.Key) == 0 || b.Len() == 0 {
		return nil
	}
	keys := &change.Batch{Table: b.Table}
	for row := range b.Rows {
		keys.CopyKey(b, row)
	}
	return s.put(ctx, fmt.Sprintf("%s%020d-%s", keysPrefix, b.Rows[0].Commit, rand.Text()[:8]), keys.Encode(nil))
}

// eachKeys calls each with what addKeys has noted, oldest first.
func (s staging) eachKeys(ctx context.Context, def *change.Table, each func(*change.Batch) error) error {
	names, err := s.list(ctx, keysPrefix)
	if err != nil {
		return err
	}
	for _, name := range names {
		data, err := s.warehouse.Files.Get(ctx, path.Join(s.folder, name), math.MaxInt32)
		if err != nil {
			return s.warehouse.Classify(err)
		}
		b, err := change.Decode(def, data)
		if err != nil {
			return err
		}
		if err := each(b); err != nil {
			return err
		}
	}
	return nil
}

// removeAbandoned removes the data files of the first copies that a sync leaves unfinished.
func (s *sink) removeAbandoned(ctx context.Context) error {
	folders, err := s.warehouse.Files.List(ctx, path.Join(s.home, stagingFolder))
	if err != nil {
		return err
	}
	for _, folder := range folders {
		var c copyRecord
		found, err := staging{s.warehouse, path.Join(s.home, stagingFolder, folder)}.get(ctx, copyFile, &c)
		if found && err == nil {
			err = s.removeUnplaced(ctx, nameOf(c.Def))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeUnplaced empties the folder of a table that was never made.
func (s *sink) removeUnplaced(ctx context.Context, name change.Name) error {
	t, err := s.warehouse.Load(ctx, name)
	if t != nil || err != nil {
		return err
	}
	if err := s.warehouse.CheckVacant(ctx, name); err != nil {
		return err
	}
	folder, _ := s.folderOf(name, nil) // only a table can lead elsewhere
	files, err := folder.ownFiles(ctx)
	if err != nil {
		return err
	}
	return folder.removeUnless(ctx, files, nil)
}
