package connector

import (
	"context"
	"io"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
)

// Destination is what a target finds at the place of a table.
type Destination struct {
	Exists bool
	// HasRows and Owner, the name of another sync that writes the table, are
	// looked up only for tables whose record has nothing Installed.
	HasRows bool
	Owner   string
	// Stale tells why a table that exists is no longer as the sync has left it, and needs a new copy.
	Stale string `cbor:",omitempty"`
	// HasForeignKeys means that foreign keys stay in force on the table. All such tables can only be copied and put in
	// place together.
	HasForeignKeys bool
	// Unvalidate has a statement for each validated foreign key to the table, after which that key allows orphans.
	Unvalidate []string `cbor:",omitempty"`
	// Computes means that the target derives the generated columns by itself.
	Computes bool
	// SameEngine means that the target creates columns with the source's own types. Package transform sets it.
	SameEngine bool
	// Nets means that the table only mirrors each key's last state, so that it need not get the changes in between.
	Nets bool `cbor:",omitempty"`
	// WriteOnly means that the target cannot look at its rows, and so cannot follow a cascade.
	WriteOnly bool
	// Permanent means that nothing which the target has taken can be changed or removed.
	Permanent bool
	// ChangesOnly means that the target takes no copy of a table that the log serves, only its changes.
	ChangesOnly bool
	// DecimalDigits is the most digits that a decimal of the target can have, or zero if there is no limit.
	DecimalDigits int
	Problems      []*problem.Problem
}

// Request is work that another process asks of the running pump.
type Request struct {
	ID    string
	Kind  RequestKind
	Table change.Name
	// Keys is what a Repair is about, as an encoded batch.
	Keys []byte
}

// Layout is where and how a target keeps a table.
type Layout struct {
	Place change.Name
	// Own are the columns that the mode adds.
	Own []string
	// Current is the condition that a row t stands for a row of the source, as the
	// location reads it when it is a Source. It is empty for a mirror, and if there is none.
	Current string
}

// RequestKind is what a Request asks for.
type RequestKind string

// The requests.
const (
	Refresh RequestKind = "refresh"
	Retry   RequestKind = "retry"
	// Repair writes the rows of some keys anew.
	Repair RequestKind = "repair"
	// Barrier is done once the target has all that the source had when it was asked.
	Barrier RequestKind = "marker"
	// Handover says that an application has moved to the target, whose schema is its own from then on. It is never
	// done, and so stays until the sync is dropped.
	Handover RequestKind = "handover"
)

// Parked is a change that the target refused, or a later one of that key.
type Parked struct {
	Table string `json:"table"`
	Key   string `json:"key"`
	Op    string `json:"op"`
	Cause string `json:"cause"`
}

// ApplyMode is how changes are applied. After a refusal, the pump escalates to the next one.
type ApplyMode int

// The apply modes, fastest first.
const (
	// ApplySets applies sets of rows. A refusal may not name its row.
	ApplySets ApplyMode = iota
	// ApplyRows applies row by row, and names a refused row.
	ApplyRows
	// ApplyOrPark is ApplyRows, but keeps refused changes aside and goes on.
	ApplyOrPark
)

// Target holds copies of tables, and the state of the sync that it was opened for. Its methods are called from one
// goroutine; only its Loaders are used from others.
//
// A target may also be a DeadLetterStore, a Heartbeater or an ExclusiveFile.
type Target interface {
	StateStore
	Applier
	RequestQueue
	// Identity is equal for two ends only if they are the same database.
	Identity() string
	// Check finds what would keep any table from being written.
	Check(ctx context.Context) ([]*problem.Problem, error)
	// Inspect looks at the places of tables. It changes nothing, and must precede any other use of a Record.
	Inspect(ctx context.Context, records []*Record) (map[change.Name]Destination, error)
	// Layout tells where a table's rows are.
	Layout(t *change.Table) (Layout, error)
	// Prepare creates the schemas and types that the tables need. It is called outside a transaction, and can be
	// repeated.
	Prepare(ctx context.Context, tables []*change.Table) error
	// Loader returns a loader, which connects when it is first used.
	Loader() Loader
	Close()
}

// StateStore keeps a sync's position and records, and decides which process may write them.
type StateStore interface {
	// State reads the sync's state. It changes nothing.
	State(ctx context.Context) (State, error)
	// Claim makes owner the only writer, by raising the epoch. With again set, it fails with code Fenced if another has
	// claimed since owner last did.
	Claim(ctx context.Context, owner string, again bool) (State, error)
	// Running reports whether another process is pumping this sync.
	Running(ctx context.Context) (bool, error)
	// DropState removes the sync's state and staging tables. It follows Claim.
	DropState(ctx context.Context) error
}

// RequestQueue passes work from other processes to the running pump.
type RequestQueue interface {
	// AddRequests makes requests durable. It needs no claim.
	AddRequests(ctx context.Context, requests []Request) error
	// Requests lists what is asked and not done. After a Claim it fails with code Fenced if the claim is lost.
	Requests(ctx context.Context) ([]Request, error)
	// RemoveRequest joins the Applier's transaction.
	RemoveRequest(ctx context.Context, r Request) error
}

// DeadLetterStore is a Target that can park the changes that it refuses.
type DeadLetterStore interface {
	// Parked lists the parked changes, oldest first.
	Parked(ctx context.Context) ([]Parked, error)
	// ParkedRows counts the rows that have any. It is called between transactions, and is cheap after the first time.
	ParkedRows(ctx context.Context) (int, error)
	// Unpark applies a table's parked changes in the Applier's transaction, and parks again what is refused.
	Unpark(ctx context.Context, t *change.Table) error
}

// ExclusiveFile is a Target that may be a file which only one process can have open.
type ExclusiveFile interface {
	// ReleaseFile lets other processes use the file until the next call of the Target. It is called outside a
	// transaction, and reports whether it has let go of anything.
	ReleaseFile() bool
	// FileWanted reports whether another process is known to wait for the file.
	FileWanted() bool
}

// Heartbeater is a Target that has something to do as time passes, as when its readers take silence for failure.
type Heartbeater interface {
	// Heartbeat is called between transactions, as often as the target has caught up. It may find a table
	// Stale.
	Heartbeat(ctx context.Context) error
}

// LockWatcher is a Target whose server can tell who is in the way of the sync.
type LockWatcher interface {
	// Blockers describes the sessions whose locks the running pump waits for. It needs no claim.
	Blockers(ctx context.Context) ([]string, error)
}

// RowIndexer is a Target that gives tables indexes for its own use.
type RowIndexer interface {
	// DropRowIndexes removes them, as an application is about to take the tables over. It needs no claim.
	DropRowIndexes(ctx context.Context) error
}

// Applier writes to a target. Every call joins one transaction, which the
// first call opens. Nothing is visible or durable before Commit, and after an
// error only Rollback is allowed. Once the claim is lost, calls fail with
// code Fenced.
//
// Where DDL commits by itself, Alter and Promote commit what came before them,
// and their DDL outlasts a Rollback or a kill. State then gives the record that
// matches the table, and Promote sets Built in the records that it was given.
type Applier interface {
	// Apply applies changes to live tables. Rows whose Commit is not zero and
	// lies before the committed position are skipped.
	Apply(ctx context.Context, batches []*change.Batch, applyMode ApplyMode) error
	// Spool keeps changes of tables that are being copied.
	Spool(ctx context.Context, batches []*change.Batch) error
	// Save stores a record, and takes its table from any other sync.
	Save(ctx context.Context, r *Record) error
	// Alter makes a live table follow a harmless change of definition. It
	// fails with code Stale if the table has to be rebuilt.
	Alter(ctx context.Context, was *change.Table, next *Record) error
	// Discard drops a table's staging table, progress and spool.
	Discard(ctx context.Context, t *change.Table) error
	// Promote puts finished copies in place, then applies their spooled
	// changes, each from its offset on.
	Promote(ctx context.Context, records []*Record, from map[change.Name]uint64, applyMode ApplyMode) error
	// Commit stores p and makes all durable.
	Commit(ctx context.Context, p change.Position) error
	Rollback(ctx context.Context)
}

// Loader fills staging tables. Each call is atomic and durable, and fails
// with code Fenced once the claim is lost.
type Loader interface {
	// Pending returns the ranges of a staged copy that are not loaded, and
	// how many are.
	Pending(ctx context.Context, t *change.Table) (pending []string, loaded int, err error)
	// Stage makes a new, empty staging table that expects these ranges.
	Stage(ctx context.Context, t *change.Table, ranges []string) error
	// Load adds the rows that scan emits as one range.
	Load(ctx context.Context, t *change.Table, part string, scan func(emit func(*change.Batch) error) error) error
	// Spooled calls each with the table's committed spooled changes, oldest first.
	// Each may use the loader, as no other callback may.
	Spooled(ctx context.Context, t *change.Table, each func(*change.Batch) error) error
	// Reconcile replaces the staged rows that have the given keys by those that
	// fetch emits.
	Reconcile(ctx context.Context, keys *change.Batch, fetch func(emit func(*change.Batch) error) error) error
	// Finish builds the key and indexes. It can be repeated.
	Finish(ctx context.Context, t *change.Table) error
	Close()
}

// RawLoader is a Loader that can take a range from a RawScanner.
type RawLoader interface {
	// RawColumns returns the columns to ask for, or nil if the staged table
	// cannot take the source's bytes as they are.
	RawColumns(t *change.Table) []int
	LoadRaw(ctx context.Context, t *change.Table, part string, r io.Reader) error
}

// GroupLoader is a Loader whose calls can share a transaction. Where DDL commits by itself, a part of a group may
// outlast its rollback, so its tables have to be staged anew.
type GroupLoader interface {
	// BeginGroup has the calls that follow join one transaction, and reports whether they will. Once one of them has
	// failed, the others fail in the same way.
	BeginGroup(ctx context.Context) (bool, error)
	// CommitGroup ends the group. If it fails, RollbackGroup must follow.
	CommitGroup(ctx context.Context) error
	RollbackGroup(ctx context.Context)
}
