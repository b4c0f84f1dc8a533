package duckdb

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// A commit takes blocks of memory for each column that it writes, in one call that cannot be paced. With hundreds of
// columns it outruns the trimmer, and only a limit of memory makes DuckDB evict as it goes. So a wide commit is the one
// statement that runs under a limit. An engine that has reached its limit cannot be trusted (memory.go), and so:
//
//   - The limit applies only while the connection has the engine to itself.
//   - If the commit fails, the engine is stopped at once, without a checkpoint. The file is then as a kill would leave
//     it, and the sync goes on from the position that the file has.
//   - The process sets no limit for that file again.

const (
	// maxNarrowColumns is the most columns, beside those of its widest table, that a commit writes without a limit.
	maxNarrowColumns = 300
	// commitRoom is what a wide commit may take beyond the blocks that it is known to pin.
	commitRoom = 32 << 20
	blockSize  = 256 << 10
	// blocksPerColumn are pinned while a table gains rows: the values and the NULLs, both read and written.
	blocksPerColumn = 4
)

// commit runs COMMIT.
func (c *conn) commit(ctx context.Context) error {
	var all, widest int
	for _, columns := range c.uncommitted {
		all += columns
		widest = max(widest, columns)
	}
	if all-widest <= maxNarrowColumns || !c.reserveEngine() {
		_, err := c.exec(ctx, "COMMIT")
		return err
	}
	// A table also pins a block for good when it gains rows for the second time since a checkpoint.
	pinnedBlocks := blocksPerColumn*widest + c.handle.written.size()
	return c.commitReserved(ctx, commitRoom+blockSize*int64(pinnedBlocks))
}

// reserveEngine keeps other connections out for a commit under a limit. It reports false if no limit may be set.
func (c *conn) reserveEngine() bool {
	handles.Lock()
	defer handles.Unlock()
	h := c.handle
	// An index takes memory that cannot be told beforehand.
	if h.users > 1 || h.sandboxed || h.indexed || h.limitFailed {
		return false
	}
	h.reserved = true
	return true
}

// commitReserved commits with room for some more bytes, and ends the reservation.
func (c *conn) commitReserved(ctx context.Context, room int64) error {
	h := c.handle
	// The trimmer would lift the limit.
	h.stopTrimmer()
	err := c.commitUnderLimit(context.WithoutCancel(ctx), room)

	handles.Lock()
	defer handles.Unlock()
	h.reserved = false
	if err != nil {
		h.limitFailed = true
		c.abandonEngine()
		return problem.Newf(problem.Transient,
			"a commit of many tables to %s failed under a limit of memory, and will have none next time: %s",
			c.Path, firstLine(err.Error()))
	}
	h.stopTrimmer = h.startTrimmer()
	return nil
}

// commitUnderLimit may leave the limit in force if it fails.
func (c *conn) commitUnderLimit(ctx context.Context, room int64) error {
	h := c.handle
	settings, err := h.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = settings.Close() }()
	pinned, err := h.evictCache(ctx, settings)
	if err != nil {
		return err
	}
	// A checkpoint pins the marks of all deleted rows, so it has to wait until the limit is lifted.
	limit := fmt.Sprintf("SET checkpoint_threshold = '1TB'; SET memory_limit = '%dB'", pinned+room)
	if _, err := settings.ExecContext(ctx, limit); err != nil {
		return err
	}
	if _, err := c.exec(ctx, "COMMIT"); err != nil {
		return err
	}
	lift := "SET memory_limit = " + sqltext.String(h.memoryLimit) + "; RESET checkpoint_threshold"
	_, err = settings.ExecContext(ctx, lift)
	return err
}

// abandonEngine releases the engine's only connection, and leaves the file and its log as they are. The caller holds
// the lock of handles.
func (c *conn) abandonEngine() {
	h := c.handle
	_, _ = h.db.Exec("PRAGMA disable_checkpoint_on_shutdown") // an engine that refuses this writes no more
	_ = c.sql.Close()
	h.stop()
	h.users--
	c.released = true
}
