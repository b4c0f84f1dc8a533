package sqltarget

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/netting"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// common is what a Target shares with its loaders.
type common struct {
	dialect Dialect
	traits  Traits
	sql     Statements
	sync    string
	log     *slog.Logger
	// parks means that a refused row need not stop a copy.
	parks bool
	// parkedRows has a parkedRow for each row that has parked changes, and one without an id for its table. A
	// copy of such a table parks its refused rows, as if parks were set.
	parkedRows sync.Map
	// epoch is empty before the claim, and constant while loaders exist.
	epoch string
	// writing means that connections are opened for writing.
	writing bool
	// writeLock is held by the open transaction, where there can be only one.
	writeLock chan struct{}
	// The state tables, quoted.
	syncsTable, recordsTable, rangesTable, spoolTable, requestsTable, parkedTable string
	// liveTables is what the last inspection found, by the source's name. The map is replaced, never changed.
	liveTables atomic.Pointer[map[change.Name]*liveTable]
	// demoted has the columnID of each column that gets a portable type because of its values.
	demoted sync.Map
	// verbatim has the columnID of each column that another source of a shared table writes in its own text.
	verbatim sync.Map
	// lacking says of each column's expression that has been checked whether the server lacks it.
	lacking sync.Map
}

// Target is a connector.Target over a Dialect.
type Target struct {
	session
	// sideSession commits beside the open transaction.
	sideSession session
	identity    string
	// position is the committed one.
	position change.Position
	// serial numbers spooled bundles and parked changes.
	serial int64

	// tables and modeTables are caches, which an inspection empties.
	tables     map[*change.Table]*table
	modeTables map[*change.Table]*modeTable
	// beforeRetype is what liveTables was before the open transaction retyped a column, or nil.
	beforeRetype *map[change.Name]*liveTable
	// beforeWrite and afterWrite are those of all live tables. writingRows means that the open transaction has run
	// beforeWrite.
	beforeWrite, afterWrite []string
	writingRows             bool

	reducer     netting.Reducer
	clock       storedClock
	deadLetters deadLetters
	// cascadeTables are the tables that cascades reach in the bundle being applied.
	cascadeTables []*change.Table
	orphanChecks  map[string]*orphanCheck
	// rowIndexesDue has true for the tables that get a row index after the next commit, and false for those that could
	// not get one.
	rowIndexesDue map[*change.Table]bool

	// With Autocommit DDL, placed are the tables that were renamed into place, which a rollback does not undo, and
	// pendingDrops drop staging tables after the next commit.
	placed       map[*change.Table]bool
	pendingDrops []string
	// renameCutShort means that State has found the records of a Rename that did not end.
	renameCutShort bool
	// storedVersion is the version of the state that State last read.
	storedVersion string
}

// New returns the target of a sync.
func New(d Dialect, identity string, o connector.Options) *Target {
	state := func(name string) string { return d.Quote(d.StateTable(name)) }
	s := &common{
		dialect:       d,
		traits:        d.Traits(),
		sql:           d.Statements(),
		sync:          o.Sync,
		log:           cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		parks:         o.Park,
		writeLock:     make(chan struct{}, 1),
		syncsTable:    state("syncs"),
		recordsTable:  state("tables"),
		rangesTable:   state("ranges"),
		spoolTable:    state("spool"),
		requestsTable: state("requests"),
		parkedTable:   state("parked"),
	}
	s.liveTables.Store(&map[change.Name]*liveTable{})
	return &Target{
		session:      session{common: s},
		sideSession:  session{common: s},
		identity:     identity,
		tables:       map[*change.Table]*table{},
		placed:       map[*change.Table]bool{},
		orphanChecks: map[string]*orphanCheck{},
		modeTables:   map[*change.Table]*modeTable{},

		rowIndexesDue: map[*change.Table]bool{},
	}
}

// Identity implements connector.Target.
func (t *Target) Identity() string { return t.identity }

// Check implements connector.Target.
func (t *Target) Check(ctx context.Context) ([]*problem.Problem, error) {
	if err := t.ready(ctx); err != nil {
		return nil, err
	}
	return t.dialect.Check(ctx, t.conn)
}

// Running implements connector.Target.
func (t *Target) Running(ctx context.Context) (bool, error) {
	if err := t.ready(ctx); err != nil {
		return false, err
	}
	return t.dialect.Running(ctx, t.conn)
}

// Blockers implements connector.LockWatcher.
func (t *Target) Blockers(ctx context.Context) ([]string, error) {
	watcher, ok := t.dialect.(LockWatcher)
	if !ok {
		return nil, nil
	}
	if err := t.ready(ctx); err != nil {
		return nil, err
	}
	return watcher.Blockers(ctx, t.conn)
}

// Prepare implements connector.Target.
func (t *Target) Prepare(ctx context.Context, tables []*change.Table) error {
	var schemas []string
	var native []*change.Table
	seen := map[string]bool{}
	for _, def := range tables {
		if schema := t.dialect.Place(def).Schema; !seen[schema] {
			seen[schema] = true
			schemas = append(schemas, schema)
		}
		// A table that the user made has what it needs.
		if s := t.live(def.Name); t.sameEngine(def) && (s == nil || s.built != nil) {
			native = append(native, def)
		}
	}
	if err := t.ready(ctx); err != nil {
		return err
	}
	return t.retryRacingDDL(ctx, slices.ContainsFunc(tables, (*change.Table).Shared), func() error {
		err := t.dialect.Prepare(ctx, t.conn, schemas, native)
		for _, def := range tables {
			if err == nil {
				err = t.prepareTypes(ctx, def)
			}
			if err == nil && def.Shared() {
				err = t.prepareShared(ctx, def)
			}
		}
		return err
	})
}

func (t *Target) prepareTypes(ctx context.Context, def *change.Table) error {
	t.run(t.typeSetup(def)...)
	return t.flush(ctx)
}

// FileWanted implements connector.Target.
func (t *Target) FileWanted() bool { return t.traits.FileWanted != nil && t.traits.FileWanted() }

// ReleaseFile implements connector.Target.
func (t *Target) ReleaseFile() bool {
	held := t.traits.FileWanted != nil && !t.open && t.conn != nil
	if held {
		t.disconnect()
	}
	return held
}

// Close implements connector.Target.
func (t *Target) Close() {
	t.disconnect()
	t.sideSession.disconnect()
	t.dialect.Leave()
}

// beginWrite joins the open transaction, or opens one that locks the sync's row. No other pump can then claim the sync
// before the transaction ends.
func (t *Target) beginWrite(ctx context.Context) error {
	opened, err := t.begin(ctx)
	if opened {
		t.writingRows = false
		t.lockClaim()
	}
	return err
}

// lockClaim queues a statement that locks the sync's row, and fails if the claim is lost.
func (t *Target) lockClaim() {
	t.execFenced("UPDATE "+t.syncsTable+" SET version = version WHERE name = $1 AND epoch = $2", t.sync, t.epoch)
}

// beginRowWrite is beginWrite for a transaction that changes the user's rows.
func (t *Target) beginRowWrite(ctx context.Context) error {
	err := t.beginWrite(ctx)
	if err == nil && !t.writingRows {
		t.writingRows = true
		t.run(t.beforeWrite...)
	}
	return err
}

// endRowWrite queues the statements that undo those of beginRowWrite.
func (t *Target) endRowWrite() {
	if t.writingRows && len(t.afterWrite) > 0 {
		t.run(t.traits.CheckDeferred...)
		t.run(t.afterWrite...)
	}
	t.writingRows = false
}

// Commit implements connector.Applier.
func (t *Target) Commit(ctx context.Context, p change.Position) error {
	if err := t.beginWrite(ctx); err != nil {
		return err
	}
	t.endRowWrite()
	t.saveClock()
	update := "UPDATE " + t.syncsTable + " SET token = $1, mark = $2 WHERE name = $3"
	t.exec(update, p.Token, strconv.FormatUint(p.Offset, 10), t.sync)
	if err := t.commit(ctx); err != nil {
		return err
	}
	t.position, t.deadLetters.refused = p, nil
	t.beforeRetype = nil
	t.run(t.pendingDrops...)
	t.pendingDrops = nil
	if err := t.flush(ctx); err != nil {
		return err
	}
	return t.buildRowIndexes(ctx)
}

// Rollback implements connector.Applier.
func (t *Target) Rollback(ctx context.Context) {
	t.rollback(ctx)
	t.deadLetters.keys = nil
	t.pendingDrops = nil
	t.clock = storedClock{}
	clear(t.orphanChecks)
	if t.beforeRetype != nil {
		t.setLiveTables(t.beforeRetype)
		t.beforeRetype = nil
	}
}

func (s *common) sameEngine(def *change.Table) bool { return def.Engine == s.traits.Engine }

// tableID is the key of a table in the state tables.
func tableID(n change.Name) string { return sqltext.Table(n) }

func (s *common) quotedPlace(def *change.Table) string { return s.dialect.Quote(s.dialect.Place(def)) }

func (s *common) errFenced() error { return Fenced(s.sync) }

// Fenced returns the error of a process that has lost the claim of a sync.
func Fenced(sync string) error {
	return &problem.Problem{
		Code:  problem.Fenced,
		Cause: fmt.Sprintf("another Millrace process has taken over or dropped the sync %s, so this one stops", sync),
	}
}

func errMissing(def *change.Table) error {
	return problem.Newf(problem.Stale, "it is missing in the target").In(def.Name)
}
