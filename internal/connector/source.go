// Package connector names the abilities that the two ends of a pump offer,
// the classes of their errors, and the registry that opens them by URL.
package connector

import (
	"context"
	"io"
	"time"

	"github.com/millrace/millrace/internal/change"
)

// Source is a catalog of tables that can be scanned. Its methods, and those
// of its Log, may be called from several goroutines.
type Source interface {
	// Identity is equal for two ends only if they are the same database.
	Identity() string
	// DefaultSchema is the schema that an unqualified name means.
	DefaultSchema() string
	// Tables lists the user's tables, without Millrace's own.
	Tables(ctx context.Context) ([]change.Name, error)
	// Describe returns the current definitions of those tables that exist.
	Describe(ctx context.Context, names []change.Name) (map[change.Name]*change.Table, error)
	// Check finds what would keep these tables from being copied. It changes
	// nothing.
	Check(ctx context.Context, tables []*change.Table) ([]*Problem, error)
	// Snapshot fixes the present state of the given tables.
	Snapshot(ctx context.Context, names []change.Name) (Snapshot, error)
	Close()
}

// Querier is a Source whose snapshots also scan tables that have a Query.
type Querier interface {
	Views(ctx context.Context) ([]change.Name, error)
	// DescribeQuery gives a table that has only a name and a Query its engine and columns.
	DescribeQuery(ctx context.Context, t *change.Table) error
	// Relation, Ident and Literal spell what a table's rows are read from, a
	// column's name, and values of a column with commas between them.
	Relation(t *change.Table) string
	Ident(name string) string
	Literal(c change.Column, values ...string) string
}

// Versioned is a Querier whose rows know the transaction that wrote them.
type Versioned interface {
	// Writers returns a query for the number v from which a snapshot may miss
	// transactions, and the condition that a row t was written since an earlier
	// such number. That is empty if the two are too far apart to tell.
	Writers(since, now uint64) (horizon, condition string)
}

// Fetcher is a Snapshot that finds rows by key.
type Fetcher interface {
	// Fetch emits the rows that have the keys in the given batch.
	Fetch(ctx context.Context, keys *change.Batch, emit func(*change.Batch) error) error
}

// Buckets is the number of parts into which a Hasher divides rows, by their identity.
const Buckets = 1 << 14

// Sum counts some rows and adds up their hashes, so that equal rows do not cancel out.
type Sum struct {
	Rows int64
	Hash uint64
}

// Sums has a Sum for each bucket.
type Sums [Buckets]Sum

// Hasher is a Snapshot that hashes rows inside its database. Its sums tell apart
// any two values, and can be held against those of equal columns in its engine.
type Hasher interface {
	Sums(ctx context.Context, t *change.Table, seed int64, sums *Sums) error
	// Within is the condition that a row t lies in one of some buckets.
	Within(t *change.Table, buckets []uint32) string
}

// Snapshot is one committed state of a source. Scans may run in parallel.
type Snapshot interface {
	// Table returns a definition as of the snapshot, or nil.
	Table(name change.Name) *change.Table
	// Mark is the snapshot's place in the log, if it came from a Log.
	Mark() uint64
	// Split divides a table into ranges that can be scanned apart, and
	// estimates its rows. The empty range is always the whole table.
	Split(ctx context.Context, t *change.Table) (ranges []string, rows int64, err error)
	// Scan calls emit with the rows of a range, in batches of bounded size
	// that it may reuse after the call. It fails with class Stale if the
	// table no longer is what the snapshot, or the range, knew.
	Scan(ctx context.Context, t *change.Table, part string, emit func(*change.Batch) error) error
	Close()
}

// LogSnapshot is a snapshot at a known place in the log.
//
// Ranges from an earlier LogSnapshot can be scanned in a later one. Together,
// the two sets of ranges miss or repeat only rows whose keys the log mentions
// between the two marks.
type LogSnapshot interface {
	Snapshot
	Fetcher
}

// LateSnapshot is a LogSnapshot that cannot fix the state of every table, nor
// which table has a name. Only the log up to the end of its scans shows that they were right.
type LateSnapshot interface {
	// Late reports whether a table is read as its one range finds it, and after
	// that scan at which mark.
	Late(name change.Name) (mark uint64, late bool)
	// End is that of the Log.
	End(ctx context.Context) (uint64, error)
}

// RawScanner is a Snapshot that can hand over a range in its engine's own
// bulk format, for a RawLoader of that engine.
type RawScanner interface {
	// ScanRaw writes the given columns to w, calling count as rows pass.
	ScanRaw(ctx context.Context, t *change.Table, cols []int, part string, w io.Writer, count func(rows int) error) error
}

// Log is a Source that keeps a log of its changes. It keeps it, from the last
// confirmed position on, for the sync that it was opened for.
type Log interface {
	// CheckLog finds what would keep the log of these tables from being read.
	// It changes nothing.
	CheckLog(ctx context.Context, tables []*change.Table, started bool) ([]*Problem, error)
	// Subscribe makes the log carry these tables, and where it can no others.
	Subscribe(ctx context.Context, tables []*change.Table) error
	// Relieve keeps the log from making the application's writes fail. It takes out
	// the tables that the log can no longer serve, and loses no change of the others.
	Relieve(ctx context.Context) error
	// Start begins to keep the log, forgetting an earlier start, and returns
	// the state at which it begins. It follows Subscribe.
	Start(ctx context.Context, names []change.Name) (change.Position, LogSnapshot, error)
	// Verify proves that the log goes on from p without a hole, or fails with
	// class Gap. It changes nothing.
	Verify(ctx context.Context, p change.Position) error
	// End returns a mark that follows every commit so far, and that a Stream
	// will reach even if nothing more is written.
	End(ctx context.Context) (uint64, error)
	// LogSnapshot fixes the present state of the given tables.
	LogSnapshot(ctx context.Context, names []change.Name) (LogSnapshot, error)
	// Judge compares the definition that changes are read with to the current
	// one. The target has all before applied; end was taken after now was read.
	Judge(was, now *change.Table, applied, end uint64) Verdict
	// Read streams the changes after p. It ends any other reader of this
	// sync's log, and verifies p. The changes before the mark backlog, which
	// came from End, may be held back to fill bundles.
	Read(ctx context.Context, p change.Position, backlog uint64, tables []Watch) (Stream, error)
	// Drop removes all that Subscribe and Start made, and lists it.
	Drop(ctx context.Context) ([]string, error)
}

// Recording is a Log that is no database but the record of one. Its catalog and its
// snapshots are those of the place that it was wound to, or that its Stream has read up to.
// Until it is first wound, they are those of its end.
type Recording interface {
	Log
	// Wind moves to a position, having verified it, and returns the one to go on from. Without a
	// position it finds one: if the target is new, the earliest that the tables can be copied at.
	Wind(ctx context.Context, p change.Position, anew bool) (change.Position, error)
}

// Relay is a Recording without copies. Its snapshots come from the database that it records,
// beside its Stream, and its marks are that database's.
type Relay interface {
	Recording
	// Behind reports whether more follows a position than the last End showed, as changes may share a mark.
	Behind(p change.Position) bool
	// Outdated reports whether its catalog changes further on.
	Outdated() bool
}

// Aligner is a Log that another connection streams.
type Aligner interface {
	// Align makes the marks of its snapshots fit that one's position. It fails with class Transient if that is on another server.
	Align(ctx context.Context, p change.Position) error
}

// Held is the log that a source keeps for a sync.
type Held struct {
	Bytes int64
	// Room is the share of the source's limit that is left before changes are lost: 1 if it has none.
	Room float64
}

// Gauge is a Log that can measure itself.
type Gauge interface {
	Held(ctx context.Context, p change.Position) (Held, error)
}

// Glancer is a Log whose End has to wait.
type Glancer interface {
	// Glance is End at once, though it may miss the last commits.
	Glance(ctx context.Context) (uint64, error)
}

// Dated is a Snapshot of an earlier time.
type Dated interface{ Taken() time.Time }

// Watch is a table that a Stream reads.
type Watch struct {
	Table *change.Table
	// From is the mark before which the table's changes are skipped.
	From uint64
	// Visible means that a Snapshot must be able to see a change with absent cells once it is delivered.
	Visible bool
	// Gone means that the table is known to have been dropped or renamed.
	Gone bool
}

// Ruling says what a change of definition means for a copy.
type Ruling int

// The rulings, mildest first.
const (
	// Unchanged: at most the fingerprint needs saving.
	Unchanged Ruling = iota
	// Await: a Stream will tell what happened, or else the ruling changes once
	// it has reached the mark Until.
	Await
	// Follow: the copy can be altered in place, and a new Stream reads on.
	Follow
	// Recopy: rows changed in a way that the log does not show.
	Recopy
	// Lost: the log stopped carrying the table for a while.
	Lost
)

// Verdict is the result of Judge.
type Verdict struct {
	Ruling Ruling
	// Table is the definition to go on with, unless the table has to be copied.
	Table *change.Table
	Until uint64
	Why   string
	// Err is set if the source could not be asked.
	Err error `cbor:"-"`
}

// Stream is an open reader of a log.
type Stream interface {
	// Bundles delivers the changes in commit order, and empty bundles as the
	// position moves. It is closed when the stream fails.
	Bundles() <-chan *change.Bundle
	// Err tells why Bundles was closed. With class Reshaped or Stale it names
	// a table whose rows do not fit its definition.
	Err() error
	// Confirm lets the source forget the log before a mark that the target
	// has made durable. It does not wait.
	Confirm(mark uint64)
	// Close sends the last confirmation and frees the log for another reader.
	Close()
}
