package duckdb

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/retry"
)

// Each table that is written holds memory until the next checkpoint, which then needs more for all of them at once.
// DuckDB writes one when its log is long, and thousands of small tables do not make it so. So a commit is followed by a
// checkpoint once many tables have been written.

const (
	maxWrittenTables = 200
	// writersWait outlasts a loader's group of small tables. A longer transaction is not waited for.
	writersWait = 2 * time.Second
)

// BundleColumns implements connector.NarrowBundler. A commit takes two blocks of 256 KB for each column that gains
// rows, faster than the trimmer can evict them.
func (location) BundleColumns() int { return 150 }

// tableSet is shared by the connections of a file.
type tableSet struct {
	mu    sync.Mutex
	names map[change.Name]int
}

func (s *tableSet) add(names map[change.Name]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.names == nil {
		s.names = map[change.Name]int{}
	}
	maps.Copy(s.names, names)
}

func (s *tableSet) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.names)
}

func (s *tableSet) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.names)
}

func (c *conn) noteWritten(s *sqltarget.Stmt) {
	if s.Batch != nil {
		c.uncommitted[s.Batch.Table.Name] = len(s.Batch.Table.Columns)
	}
}

// freeWrittenTables is called between transactions, and writes a checkpoint if one is due. The log has what was
// committed, so a failure here must not pass for that of the commit.
func (c *conn) freeWrittenTables(ctx context.Context) {
	h := c.handle
	h.written.add(c.uncommitted)
	clear(c.uncommitted)
	if h.sandboxed || h.needsExtension {
		return
	}
	// Other writers wait here too once they have committed, until one of them has written the checkpoint.
	for start := time.Now(); h.written.size() >= maxWrittenTables; {
		_, err := c.exec(ctx, "CHECKPOINT "+catalog)
		mayWait := othersAreWriting(err) && time.Since(start) < writersWait
		if !mayWait || !retry.Sleep(ctx, 10*time.Millisecond) {
			h.written.clear()
		}
	}
}
