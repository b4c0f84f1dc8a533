package duckdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/dbfile"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/retry"
)

// handle is this process's one hold on a file. DuckDB locks a file against
// other processes only, so a second hold would corrupt it.
type handle struct {
	db       *sql.DB
	started  time.Time
	users    int
	writable bool
	// confined cannot be undone, and lasts as long as db.
	confined bool
	// sandboxed means that the file is a query engine's. Its limit of memory is the user's, and no other program opens
	// it.
	sandboxed bool
	// indexed means that the file had an index when it was last attached, and unlogged that it has no log.
	indexed, unlogged bool
	// needsExtension means that the file has an index on which CHECKPOINT fails.
	needsExtension bool
	// written has the tables that commits have written since freeWrittenTables last asked for a checkpoint.
	written tableSet
	// memoryLimit is the one that the engine has started with. An eviction leaves a false one in its settings.
	memoryLimit string
	// reserved means that a commit is running under a limit of memory, and limitFailed that such a commit has failed.
	reserved, limitFailed bool
	// stopTrimmer ends the trimmer, which runs while the file is attached.
	stopTrimmer func()
	// evicting is held while the trimmer evicts.
	evicting sync.RWMutex
	// pacedConns counts the connections that are paced, under pacing.
	pacing     sync.Mutex
	pacedConns int
}

var handles = struct {
	sync.Mutex
	byFile map[string]*handle
}{byFile: map[string]*handle{}}

// sharedHandle returns the file's handle. The caller holds the lock of handles.
func (l location) sharedHandle() *handle {
	h := handles.byFile[l.Identity()]
	if h == nil {
		h = &handle{stopTrimmer: func() {}}
		handles.byFile[l.Identity()] = h
	}
	return h
}

func (l location) isSandboxed() bool {
	handles.Lock()
	defer handles.Unlock()
	return l.sharedHandle().sandboxed
}

var errBusy = errors.New("in use")

// waiters is where other processes of Millrace show that they wait for the file. No sync can have its name.
func (l location) waiters() dbfile.Presence { return dbfile.NewPresence(l.File, "_waiting") }

// open waits for a file that another process has open.
func (l location) open(ctx context.Context, o connector.Options, write bool) (*conn, error) {
	start := time.Now()
	told := false
	queue := l.waiters()
	defer queue.Leave()
	for {
		c, err := l.tryOpen(ctx, write, o)
		if !errors.Is(err, errBusy) {
			return c, err
		}
		_ = queue.Enter(ctx, nil) // without it the wait is only longer
		if !told && time.Since(start) > 3*time.Second {
			told = true
			o.Log.Info("waiting for another program to close " + l.Path)
		}
		if time.Since(start) > o.Timeout {
			return nil, problem.Newf(problem.Transient, "another program has had %s open for %s", l.Path, o.Timeout).
				Fixf("close it there")
		}
		if !retry.Sleep(ctx, 25*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func (l location) tryOpen(ctx context.Context, write bool, o connector.Options) (*conn, error) {
	handles.Lock()
	defer handles.Unlock()
	h := l.sharedHandle()
	c := &conn{location: l, handle: h, uncommitted: map[change.Name]int{}}
	if h.reserved {
		return nil, errBusy
	}
	if h.users == 0 {
		// In a hub, a reader of a target must not shut out the job that writes it.
		if err := c.attach(ctx, write || (o.Hosted || o.Confined) && h.writable && l.Exists()); err != nil {
			return nil, err
		}
		if !h.sandboxed {
			h.stopTrimmer = h.startTrimmer()
		}
	} else if write && !h.writable {
		return nil, errBusy
	}
	h.users++
	var err error
	c.sql, err = h.db.Conn(ctx)
	if err == nil {
		_, err = c.sql.ExecContext(ctx, "USE "+catalog+"; SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
	}
	if err == nil && o.Confined && !h.confined {
		own := sqltext.List([]string{"", ".wal", ".wal.checkpoint", ".wal.recovery"}, func(ending string) string {
			return sqltext.String(l.sidecarPath(ending))
		})
		_, err = c.sql.ExecContext(ctx, "SET allowed_paths = ["+own+"]; SET enable_external_access = false")
		h.confined = err == nil
	}
	if err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

// sidecarPath names a file of DuckDB's own, such as its log. DuckDB puts the ending before a question mark.
func (l location) sidecarPath(ending string) string {
	at := strings.Index(l.Path+"?", "?")
	return l.Path[:at] + ending + l.Path[at:]
}

// attach opens the file. To a reader, a missing file is an empty database.
func (c *conn) attach(ctx context.Context, write bool) error {
	h := c.handle
	if h.db == nil {
		if err := h.start(c.Path + ".tmp"); err != nil {
			return err
		}
	}
	if write && !c.Exists() {
		c.create()
	}
	// A log that is there has to be replayed, and then removed by a checkpoint.
	h.unlogged = write && h.indexed && !c.hasLog()
	h.writable = write
	h.written.clear()
	options := fmt.Sprintf("TYPE duckdb, READ_ONLY %t", !write)
	if h.unlogged {
		options += ", RECOVERY_MODE no_wal_writes"
	}
	attach := fmt.Sprintf("ATTACH %s AS %s (%s)", sqltext.String(c.Path), catalog, options)
	if !write && !c.Exists() {
		attach = "ATTACH ':memory:' AS " + catalog
	}
	_, err := h.db.ExecContext(context.WithoutCancel(ctx), attach)
	if err == nil && write {
		return c.reattachIfNeeded(ctx)
	}
	if err == nil {
		return nil
	}
	switch text := err.Error(); {
	case !write && strings.Contains(text, "Failure while replaying WAL"):
		// Some of what a killed writer leaves can only be recovered by a writer.
		return c.attach(ctx, true)
	case strings.Contains(text, "Conflicting lock") || strings.Contains(text, "Could not set lock") ||
		strings.Contains(text, "Unique file handle conflict"):
		return errBusy
	default:
		return problem.Newf(problem.Config, "cannot open %s: %s", c.Address(), firstLine(text)).
			Fixf("check the path, its permissions, and the kind before it")
	}
}

// start starts the engine, with a folder for what it spills.
func (h *handle) start(spill string) (err error) {
	h.db, err = sql.Open(engine, fmt.Sprintf("%s&threads=%d", engineOptions, defaultThreads()))
	if err != nil {
		return err
	}
	h.db.SetMaxIdleConns(0)
	h.started = time.Now()
	if _, err := h.db.Exec(writeBuffer + "; SET temp_directory = " + sqltext.String(spill)); err != nil {
		return err
	}
	return h.db.QueryRow("SELECT current_setting('memory_limit')").Scan(&h.memoryLimit)
}

func (h *handle) stop() {
	if h.db != nil {
		_ = h.db.Close()
	}
	h.db, h.confined = nil, false
}

// create makes the file under another name, as a kill would leave one that DuckDB never opens again. If that fails,
// attach tells why.
func (c *conn) create() {
	fresh := c.Path + "." + rand.Text()[:8] + ".new"
	_, err := c.handle.db.Exec("ATTACH " + sqltext.String(fresh) + " AS fresh (TYPE duckdb); DETACH fresh")
	if err == nil {
		_ = os.Link(fresh, c.Path)
	}
	_ = os.Remove(fresh)
}

func (c *conn) Close() {
	handles.Lock()
	defer handles.Unlock()
	c.release()
}

func (c *conn) release() {
	if c.released {
		return
	}
	c.released = true
	if c.sql != nil {
		// A statement that was interrupted before it ran holds the file until another follows it.
		_, _ = c.sql.ExecContext(context.Background(), "ROLLBACK")
		_ = c.pace(context.Background(), false)
		_ = c.sql.Close()
	}
	// The engine stays for a while, as it takes far longer to start than a file to attach. With time it gathers
	// dead entries in its eviction queues, beyond its limit of memory. One that cannot detach has failed for good.
	if h := c.handle; h.users == 1 {
		// Detaching writes a checkpoint, which fills the cache. So the trimmer runs until that is done.
		_, err := h.db.Exec("DETACH " + catalog)
		h.stopTrimmer()
		if err != nil || time.Since(h.started) > time.Minute {
			h.stop()
		}
	}
	c.handle.users--
}
