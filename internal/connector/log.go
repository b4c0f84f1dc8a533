package connector

import (
	"context"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
)

// Log is a Source that keeps a log of its changes. It keeps it, from the last
// confirmed position on, for the sync that it was opened for.
type Log interface {
	// CheckLog finds what would keep the log of these tables from being read.
	// It changes nothing.
	CheckLog(ctx context.Context, tables []*change.Table, started bool) ([]*problem.Problem, error)
	// Subscribe makes the log carry these tables, and where it can no others.
	Subscribe(ctx context.Context, tables []*change.Table) error
	// ProtectWrites keeps the log from making the application's writes fail. It takes out
	// the tables that the log can no longer serve, and loses no change of the others.
	ProtectWrites(ctx context.Context) error
	// Start begins to keep the log, forgetting an earlier start, and returns
	// the state at which it begins. It follows Subscribe.
	Start(ctx context.Context, names []change.Name) (change.Position, LogSnapshot, error)
	// Verify proves that the log goes on from p without a hole, or fails with
	// code Gap. It changes nothing.
	Verify(ctx context.Context, p change.Position) error
	// End returns an offset that follows every commit so far, and that a Stream
	// will reach even if nothing more is written.
	End(ctx context.Context) (uint64, error)
	// LogSnapshot fixes the present state of the given tables.
	LogSnapshot(ctx context.Context, names []change.Name) (LogSnapshot, error)
	// DiffSchema compares the definition that changes are read with to the current
	// one. The target has all before applied; end was taken after now was read.
	DiffSchema(was, now *change.Table, applied, end uint64) Verdict
	// Read streams the changes after p. It ends any other reader of this
	// sync's log, and verifies p. The changes before the offset backlog, which
	// came from End, may be held back to fill bundles.
	Read(ctx context.Context, p change.Position, backlog uint64, tables []Watch) (Stream, error)
	// Drop removes all that Subscribe and Start made, and lists it.
	Drop(ctx context.Context) ([]string, error)
}

// Recording is a Log that is the stored record of a database, such as a change log. Its catalog and snapshots are as of
// the position of the last Seek, or the position that its Stream has reached. Before the first Seek, they are as of its
// end.
type Recording interface {
	Log
	// Seek moves to a position, having verified it, and returns the one to go on from. Without a
	// position it finds one: if the target is new, the earliest that the tables can be copied at.
	Seek(ctx context.Context, p change.Position, anew bool) (change.Position, error)
}

// Relay is a Recording without copies. Its snapshots come from the database that it records,
// beside its Stream, and its offsets are that database's.
type Relay interface {
	Recording
	// Behind reports whether more follows a position than the last End showed, as changes may share an offset.
	Behind(p change.Position) bool
	// Outdated reports whether its catalog changes further on.
	Outdated() bool
}

// Aligner is a Log that is only asked for snapshots, while another connection streams the changes.
type Aligner interface {
	// Align makes the offsets of its snapshots comparable with the streaming connection's position. It fails with code
	// Transient if the position is from another server.
	Align(ctx context.Context, p change.Position) error
}

// Retention is the log that a source keeps for a sync.
type Retention struct {
	Bytes int64
	// Room is the share of the source's limit that is left before changes are lost: 1 if it has none.
	Room float64
}

// RetentionGauge is a Log that can measure itself.
type RetentionGauge interface {
	Retention(ctx context.Context, p change.Position) (Retention, error)
}

// Subscription is what Millrace keeps in a source for one sync or channel.
type Subscription struct {
	Name string `json:"name"`
	// Sync is a name under which a source opens it.
	Sync     string `json:"-" cbor:"sync"`
	Database string `json:"database"`
	// Elsewhere means that this is another database of the server.
	Elsewhere   bool   `json:"in_other_database,omitempty"`
	Target      string `json:"target,omitempty"`
	Slot        bool   `json:"slot"`
	Publication bool   `json:"publication"`
	// AtStandby means that its slot is on a standby, where this server cannot see whether it is being read.
	AtStandby bool `json:"at_standby,omitempty"`
	// Active means that it is being read, and Lost that the server has given up its log.
	Active bool  `json:"active"`
	Lost   bool  `json:"lost,omitempty"`
	Bytes  int64 `json:"source_log_bytes"`
}

// Subscriber is a Log whose server keeps something for each sync, until that is dropped.
type Subscriber interface {
	Log
	// SlotName is the name of this sync's Subscription.
	SlotName(ctx context.Context) (string, error)
	// Subscriptions lists those of all syncs.
	Subscriptions(ctx context.Context) ([]Subscription, error)
}

// EndEstimator is a Log whose End has to wait.
type EndEstimator interface {
	// ApproximateEnd is End at once, though it may miss the last commits.
	ApproximateEnd(ctx context.Context) (uint64, error)
}

// Watch is a table that a Stream reads.
type Watch struct {
	Table *change.Table
	// From is the offset before which the table's changes are skipped.
	From uint64
	// Visible means that a Snapshot must be able to see a change with absent cells once it is delivered.
	Visible bool
	// Gone means that the table is known to have been dropped or renamed.
	Gone bool
	// AwaitsCopy means that the table's rows have changed at some point that the log does not show. The stream ends at
	// an update that lacks cells, as the target's row may no longer have their values.
	AwaitsCopy bool `cbor:",omitempty"`
	// Hides means that the table's rule keeps rows or values from the target.
	Hides bool `cbor:",omitempty"`
	// Renamable asks a RenameLog to report a rename of the table.
	Renamable bool `cbor:",omitempty"`
}

// SchemaAction says what a change of definition means for a copy.
type SchemaAction int

// The actions, mildest first.
const (
	// Unchanged: at most the fingerprint needs saving.
	Unchanged SchemaAction = iota
	// Await: a Stream will tell what happened, or else the action changes once
	// it has reached the offset Until.
	Await
	// Follow: the copy can be altered in place, and a new Stream reads on.
	Follow
	// Recopy: rows changed in a way that the log does not show.
	Recopy
	// Lost: the log stopped carrying the table for a while.
	Lost
)

// Verdict is the result of DiffSchema.
type Verdict struct {
	Action SchemaAction
	// Table is the definition to go on with, unless the table has to be copied.
	Table *change.Table
	Until uint64
	Why   string
	// Partial, if it is set, can stand in for a Recopy.
	Partial *PartialVerdict `cbor:",omitempty"`
	// LogFits means that a Stream may read on by the old definition before a Recopy. It ends where that no longer fits.
	LogFits bool `cbor:",omitempty"`
	// Err is set if the source could not be asked.
	Err error `cbor:"-"`
}

// Stream is an open reader of a log.
type Stream interface {
	// Bundles delivers the changes in commit order, and empty bundles as the
	// position moves. It is closed when the stream fails.
	Bundles() <-chan *change.Bundle
	// Err tells why Bundles was closed. With code SchemaChanged or Stale it names
	// a table whose rows do not fit its definition.
	Err() error
	// Confirm lets the source forget the log before an offset that the target
	// has made durable. It does not wait.
	Confirm(offset uint64)
	// Close sends the last confirmation and frees the log for another reader.
	Close()
}
