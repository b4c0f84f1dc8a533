package duckdb

import (
	"context"
	"database/sql"
	"runtime"
	"time"

	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/retry"
)

// DuckDB does not always survive reaching its memory_limit. It needs memory to roll back or clean up an UPDATE, and
// without that leaves a dangling pointer in the table, on which a later statement crashes the process.
// What it needs cannot be told beforehand either, as it depends on the keys and on the largest values. So a file's
// engine keeps DuckDB's default limit, which is most of the machine, and its memory is held down in ways that cannot
// fail: it buffers few rows, it paces the joins of whole tables, it writes checkpoints (written.go), and a trimmer
// evicts its cache. The one exception is in widecommit.go.

const (
	// maxThreads bounds the threads, of which each has buffers of its own.
	maxThreads  = 4
	writeBuffer = "SET write_buffer_row_group_memory_limit = '16MB'"

	// maxCached is how many bytes the engine may gain before its cache is evicted.
	maxCached = 48 << 20
	// maxRetained is how many bytes the engine may free before its allocator has to give them back to the system.
	maxRetained  = 32 << 20
	trimInterval = 25 * time.Millisecond
)

func defaultThreads() int { return min(runtime.NumCPU(), maxThreads) }

// startTrimmer keeps an engine's cache small until stop, which may be called more than once.
func (h *handle) startTrimmer() (stop func()) {
	db := h.db
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = h.trim(ctx, db) // an engine that fails here fails its next statement too
	}()
	return func() {
		cancel()
		<-done
	}
}

func (h *handle) trim(ctx context.Context, db *sql.DB) error {
	if !retry.Sleep(ctx, trimInterval) {
		return nil
	}
	steady := context.WithoutCancel(ctx)
	c, err := db.Conn(steady)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()

	// pinned is the least memory in use since the last eviction, and peak the most since any was given back.
	var pinned, peak int64
	for retry.Sleep(ctx, trimInterval) {
		used, err := memoryInUse(steady, c)
		if err != nil {
			return err
		}
		pinned = min(pinned, used)
		peak = max(peak, used)
		if used >= pinned+maxCached {
			if used, err = h.evictCache(steady, c); err != nil {
				return err
			}
			pinned = used
		}
		if used <= peak-maxRetained {
			h.giveBackFreed(steady, c)
			peak = used
		}
	}
	return nil
}

// giveBackFreed flushes DuckDB's allocator, which a limit that can be met does as it is set.
func (h *handle) giveBackFreed(ctx context.Context, c *sql.Conn) {
	_, _ = c.ExecContext(ctx, "SET memory_limit = "+sqltext.String(h.memoryLimit))
}

// evictCache returns the memory that is left.
func (h *handle) evictCache(ctx context.Context, c *sql.Conn) (int64, error) {
	h.evicting.Lock()
	defer h.evicting.Unlock()
	if err := evict(ctx, c); err != nil {
		return 0, err
	}
	return memoryInUse(ctx, c)
}

func (h *handle) awaitEviction() {
	h.evicting.RLock()
	defer h.evicting.RUnlock()
}

func memoryInUse(ctx context.Context, c *sql.Conn) (bytes int64, err error) {
	err = c.QueryRowContext(ctx, "SELECT sum(memory_usage_bytes)::BIGINT FROM duckdb_memory()").Scan(&bytes)
	return bytes, err
}

// evict frees all memory that is not in use, by asking for a limit that cannot be met. DuckDB evicts what it can
// before it refuses, and the limit never applies to a statement.
func evict(ctx context.Context, c *sql.Conn) error {
	// An index takes 256 KB that cannot be evicted.
	const pin = "CREATE TEMP TABLE IF NOT EXISTS millrace_pin (n int PRIMARY KEY); " +
		"INSERT OR IGNORE INTO millrace_pin VALUES (1)"
	if _, err := c.ExecContext(ctx, pin); err != nil {
		return err
	}
	_, _ = c.ExecContext(ctx, "SET memory_limit = '128KB'")
	return nil
}
