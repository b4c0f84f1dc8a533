package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/retry"
	"github.com/millrace/millrace/internal/store"
)

// maxDepth is how deep folders are searched.
const maxDepth = 64

// walk lists the files in a folder and below it, under their paths, but for what skip is true of.
func (e endpoint) walk(ctx context.Context, folder string, skip func(store.Entry) bool) (found []store.Entry, _ error) {
	if strings.Count(folder, "/") > maxDepth {
		return nil, problem.Newf(problem.Config, "%s has folders more than %d deep", e.Address(), maxDepth).
			Fixf("name a folder further down, or remove a link that forms a loop")
	}
	entries, err := e.files.Entries(ctx, folder)
	for i := 0; i < len(entries) && err == nil; i++ {
		entry := entries[i]
		entry.Name = path.Join(folder, entry.Name)
		if skip(entry) {
			continue
		}
		if !entry.Folder {
			found = append(found, entry)
			continue
		}
		var below []store.Entry
		if below, err = e.walk(ctx, entry.Name, skip); errors.Is(err, fs.ErrNotExist) {
			return nil, problem.Newf(problem.NotReady,
				"the folder %s in %s is gone, or may not be read", entry.Name, e.Address())
		}
		found = append(found, below...)
	}
	return found, err
}

// watch is what the sources share: it tells when a file has come to rest.
type watch struct {
	endpoint
	mu sync.Mutex
	// seen has the stamp of each file, and since when it is known to have had that.
	seen map[string]observation
}

type observation struct {
	stamp string
	since time.Time
}

func (*watch) DefaultSchema() string { return schema }

// list is walk for the whole location.
func (w *watch) list(ctx context.Context, skip func(store.Entry) bool) ([]store.Entry, error) {
	found, err := w.walk(ctx, ".", func(e store.Entry) bool {
		return w.only != "" && (e.Name != w.only || e.Folder) || w.only == "" && skip(e)
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && w.only != "" && len(found) == 0 {
		return nil, problem.Newf(problem.Config, "there is no %s", w.store.Address()).Fixf("check the path")
	}
	if err != nil {
		return nil, w.classify(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	before := w.seen
	w.seen = make(map[string]observation, len(found))
	for _, e := range found {
		w.seen[e.Name] = before[e.Name]
		if before[e.Name].stamp == e.Stamp {
			continue
		}
		w.seen[e.Name] = observation{e.Stamp, now}
		if !e.Changed.IsZero() && e.Changed.Before(now) {
			w.seen[e.Name] = observation{e.Stamp, e.Changed}
		}
	}
	return found, nil
}

// timeToSettle returns how much longer a file has to stay as it is.
func (w *watch) timeToSettle(e store.Entry) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seen := w.seen[fileOf(e).Name]; seen.stamp == e.Stamp {
		return w.settle - time.Since(seen.since)
	}
	return w.settle
}

func (w *watch) busy(e store.Entry) bool {
	return w.timeToSettle(e) > 0 || w.folder.Writing(fileOf(e).Name)
}

// maxSettleWait is the longest that a listing waits for files to come to rest, under --follow.
const maxSettleWait = 3 * time.Second

// wait reports whether it has given some files time to come to rest, so that they should be listed again.
func (w *watch) wait(ctx context.Context, files []store.Entry) bool {
	var longest time.Duration
	for _, e := range files {
		if left := w.timeToSettle(e); left <= maxSettleWait || !w.options.Follow {
			longest = max(longest, left)
		}
	}
	return longest > 0 && retry.Sleep(ctx, longest)
}

func (w *watch) notReady(name string) *problem.Problem {
	return problem.Newf(problem.NotReady, "%s in %s is empty or still being written", w.displayName(name), w.Address()).
		Fixf("wait until it is whole")
}

// checkUnchanged checks that a file has stayed as it was while it was read. If not, that explains any error.
func (w *watch) checkUnchanged(ctx context.Context, file store.Entry, err error) error {
	now, failed := w.files.Describe(ctx, fileOf(file).Name)
	if errors.Is(failed, fs.ErrNotExist) || failed == nil && now.Stamp != file.Stamp {
		return w.notReady(file.Name)
	}
	if err != nil {
		return err
	}
	return w.classify(failed)
}

// ranges formats files as those of a StampedParts table.
func ranges(files []store.Entry, salt string) []string {
	spelled := make([]string, len(files))
	for i, e := range files {
		spelled[i] = e.Name + "\x00"
		if e.Stamp != "" {
			spelled[i] += e.Stamp + "\x00" + salt
		}
	}
	return spelled
}

// within returns the file of a range, or all for the whole table.
func within(part string, all []store.Entry) []store.Entry {
	if fields := strings.Split(part, "\x00"); len(fields) > 1 {
		return []store.Entry{{Name: fields[0], Stamp: fields[1]}}
	}
	return all
}

func newTable(name, kind string, columns []change.Column) *change.Table {
	return &change.Table{
		Name:          change.Name{Schema: schema, Table: name},
		Engine:        kind,
		DefaultSchema: true,
		Columns:       columns,
		StampedParts:  true,
		Prunes:        kind == parquet,
		Counts:        kind == parquet,
		Unlogged:      "files keep no log",
	}
}
