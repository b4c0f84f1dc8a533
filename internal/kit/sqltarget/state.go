package sqltarget

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// stateVersion covers the state tables and the JSON of the records in them.
const stateVersion = "1"

// stateDDL returns the statements that create the state tables. The table of syncs comes last, as it is the sign
// that all exist.
func (t *Target) stateDDL() []string {
	return []string{
		t.createStateTable(t.recordsTable,
			"sync {sync}, source {table}, place {table}, record {text}, PRIMARY KEY (sync, source), UNIQUE (place)"),
		t.createStateTable(t.rangesTable,
			"sync {sync}, source {table}, part {range}, done INTEGER NOT NULL, PRIMARY KEY (sync, source, part)"),
		t.createStateTable(t.spoolTable,
			"sync {sync}, source {table}, n BIGINT NOT NULL, data {text}, PRIMARY KEY (sync, source, n)"),
		t.createStateTable(t.requestsTable,
			"sync {sync}, id {request}, kind {text}, source_schema {text}, source_table {text}"),
		t.createStateTable(t.parkedTable,
			"sync {sync}, source {table}, n BIGINT NOT NULL, table_name {text}, row_key {text}, op {text}, "+
				"cause {text}, old_id {text}, new_id {text}, shape {text}, data {text}, PRIMARY KEY (sync, source, n)"),
		t.createStateTable(t.syncsTable,
			"name "+t.sql.StateTypes().Sync+" PRIMARY KEY, version INTEGER NOT NULL, epoch BIGINT NOT NULL, "+
				"owner {text}, token {text}, mark {text}"),
	}
}

// createStateTable puts the dialect's types, each with NOT NULL, in place of their names in braces.
func (t *Target) createStateTable(table, columns string) string {
	const notNull = " NOT NULL"
	types := t.sql.StateTypes()
	columns = strings.NewReplacer(
		"{sync}", types.Sync+notNull,
		"{table}", types.Table+notNull,
		"{range}", types.Range+notNull,
		"{request}", types.RequestID+notNull,
		"{key}", types.LedgerKey+notNull,
		"{text}", types.Text+notNull,
	).Replace(columns)
	return "CREATE TABLE IF NOT EXISTS " + table + " (" + columns + ")"
}

// createStateTables creates the schema of Millrace's own tables, and runs their DDL.
func (t *Target) createStateTables(ctx context.Context, tables []string) error {
	return t.retryRacingDDL(ctx, true, func() error {
		if err := t.dialect.Prepare(ctx, t.conn, []string{t.dialect.StateTable("").Schema}, nil); err != nil {
			return err
		}
		return t.atomically(ctx, func() error {
			t.runDDL(tables...)
			return nil
		})
	})
}

func (t *Target) hasState(ctx context.Context) (bool, error) {
	if err := t.ready(ctx); err != nil {
		return false, err
	}
	found, err := t.dialect.Inspect(ctx, t.conn, []change.Name{t.dialect.StateTable("syncs")})
	return len(found) > 0, err
}

// State implements connector.Target.
func (t *Target) State(ctx context.Context) (connector.State, error) {
	state := connector.State{Records: map[change.Name]*connector.Record{}}
	if has, err := t.hasState(ctx); !has {
		return state, err
	}
	rows, err := t.query(ctx, "SELECT version, token, mark FROM "+t.syncsTable+" WHERE name = $1", t.sync)
	if len(rows) == 0 {
		if err == nil {
			rows, err = t.query(ctx, "SELECT name FROM "+t.syncsTable+" ORDER BY name")
		}
		state.Others = slices.Concat(rows...)
		return state, err
	}
	t.storedVersion = rows[0][0]
	if t.storedVersion != stateVersion && t.storedVersion != t.newestVersion() {
		return state, problem.Newf(problem.Config, "the target holds this sync's state in format %s", rows[0][0]).
			Fixf("use the newer Millrace that wrote it")
	}
	state.Exists, state.Position.Token = true, rows[0][1]
	state.Position.Offset, err = strconv.ParseUint(rows[0][2], 10, 64)
	if err != nil {
		return state, fmt.Errorf("the position in %s is damaged: %w", t.syncsTable, err)
	}
	records, err := t.loadRecords(ctx)
	if err != nil {
		return state, err
	}
	t.renameCutShort = false
	for _, stored := range records {
		t.renameCutShort = t.renameCutShort || stored.Renaming
		r, err := t.resolve(ctx, stored)
		if err != nil {
			return state, err
		}
		state.Records[r.Table.Name] = r
	}
	state.Schema, err = t.loadSchema(ctx)
	return state, err
}

// loadRecords reads the sync's records, by the tableID under which each is stored.
func (t *Target) loadRecords(ctx context.Context) (map[string]storedRecord, error) {
	rows, err := t.query(ctx, "SELECT source, record FROM "+t.recordsTable+" WHERE sync = $1", t.sync)
	records := make(map[string]storedRecord, len(rows))
	for _, row := range rows {
		var stored storedRecord
		if err := json.Unmarshal([]byte(row[1]), &stored); err != nil || stored.Record == nil || stored.Table == nil {
			return nil, fmt.Errorf("the record of %s in %s is damaged", row[0], t.recordsTable)
		}
		records[row[0]] = stored
	}
	return records, err
}

// reopenForWriting closes a file that was opened only to be read.
func (t *Target) reopenForWriting() {
	if !t.writing && t.traits.InProcess {
		t.disconnect()
	}
	t.writing = true
}

// Claim implements connector.Target.
func (t *Target) Claim(ctx context.Context, owner string, again bool) (state connector.State, _ error) {
	t.reopenForWriting()
	hasState, err := t.hasState(ctx)
	if err != nil {
		return state, err
	}
	// A pump that has lost the claim must not end its successor's connections.
	if again && !hasState {
		return state, t.errFenced()
	}
	if again {
		if err := t.checkOwner(ctx, owner); err != nil {
			return state, err
		}
	}
	if err := t.dialect.Enter(ctx, t.conn); err != nil {
		return state, err
	}
	if !hasState {
		if err := t.createStateTables(ctx, t.stateDDL()); err != nil {
			return state, err
		}
	}
	err = t.atomically(ctx, func() error {
		if err := t.raiseEpoch(ctx, owner, again); err != nil {
			return err
		}
		state, err = t.State(ctx)
		return err
	})
	t.position = state.Position
	if err == nil {
		err = t.upgradeState(ctx, state.Records)
	}
	if err == nil && len(state.Records) > 0 {
		err = t.loadDeadLetters(ctx) // for the loaders, which may start before any change is applied
	}
	if err != nil || !t.renameCutShort {
		return state, err
	}
	if err := t.settleRenames(ctx); err != nil {
		return state, err
	}
	return t.State(ctx)
}

func (t *Target) checkOwner(ctx context.Context, owner string) error {
	rows, err := t.query(ctx, "SELECT 1 FROM "+t.syncsTable+" WHERE name = $1 AND owner = $2", t.sync, owner)
	if err == nil && len(rows) == 0 {
		return t.errFenced()
	}
	return err
}

// raiseEpoch takes the claim, and reads the new epoch and the last serial number in use.
func (t *Target) raiseEpoch(ctx context.Context, owner string, again bool) error {
	raise := "UPDATE " + t.syncsTable + " SET epoch = epoch + 1"
	if again {
		t.execFenced(raise+" WHERE name = $1 AND owner = $2", t.sync, owner)
	} else {
		// The first epoch is random, so that a pump whose sync was dropped and made again does not find its own there.
		first, _ := strconv.ParseInt(sqltext.Digest(owner)[:12], 16, 64)
		insert := "INSERT INTO " + t.syncsTable + " VALUES ($1, " + t.newestVersion() + ", $2, '', '', '0')"
		t.exec(insert+t.sql.Upsert("name", "name"), t.sync, formatInt(first))
		t.exec(raise+", owner = $1 WHERE name = $2", owner, t.sync)
	}
	serials := "SELECT n FROM " + t.spoolTable + " WHERE sync = $1 AND n > 0 " +
		"UNION ALL SELECT n FROM " + t.parkedTable + " WHERE sync = $1"
	lastSerial := "SELECT coalesce(max(n), 0) FROM (" + serials + ") used"
	rows, err := t.query(ctx, "SELECT epoch, ("+lastSerial+") FROM "+t.syncsTable+" WHERE name = $1", t.sync)
	if err != nil {
		return err
	}
	t.epoch = rows[0][0]
	t.serial, err = strconv.ParseInt(rows[0][1], 10, 64)
	return err
}

func (t *Target) updateRecord(source string, record []byte) {
	t.exec("UPDATE "+t.recordsTable+" SET record = $1 WHERE sync = $2 AND source = $3", string(record), t.sync, source)
}

// Save implements connector.Applier.
func (t *Target) Save(ctx context.Context, r *connector.Record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := t.beginWrite(ctx); err != nil {
		return err
	}
	// A shared table has a record for each of its syncs. It is taken from a sync that had it alone, except in a mesh.
	source := tableID(r.Table.Name)
	place := t.placeID(r.Table)
	taken := place
	if r.Table.Shared() {
		place += sharedSeparator + t.sync
		if r.Table.Peer() {
			taken = place
		}
	}
	if r.Phase == connector.Gone || r.Phase == connector.Idle {
		// Another table may have taken its place, and with that removed its record.
		t.updateRecord(source, text)
		return t.flush(ctx)
	}
	if r.Installed() == nil {
		// The sync that loses the table is fenced.
		update := "UPDATE " + t.syncsTable + " SET epoch = epoch + 1, owner = '' WHERE name IN (SELECT sync FROM " +
			t.recordsTable + " WHERE place = $1 AND sync <> $2)"
		t.exec(update, taken, t.sync)
		remove := "DELETE FROM " + t.recordsTable + " WHERE place IN ($1, $4) OR sync = $2 AND source = $3"
		t.exec(remove, place, t.sync, source, taken)
	}
	insert := "INSERT INTO " + t.recordsTable + " VALUES ($1, $2, $3, $4)" + t.sql.Upsert("sync, source", "record")
	t.exec(insert, t.sync, source, place, string(text))
	return t.flushIfFull(ctx)
}

// DropState implements connector.Target.
func (t *Target) DropState(ctx context.Context) error {
	state, err := t.State(ctx)
	if err != nil {
		return err
	}
	if err := t.dropRowIndexes(ctx, state.Records); err != nil {
		return err
	}
	// With Autocommit DDL, a kill may have left a staging table or a twin behind in any phase.
	leftovers := t.traits.DDL == Autocommit
	for _, r := range state.Records {
		if r.Phase == connector.Copying || leftovers {
			t.run(t.dropStaging(r.Table))
			if err := t.flush(ctx); err != nil {
				return err
			}
		}
	}
	if leftovers {
		t.run("DROP TABLE IF EXISTS " + t.dialect.Quote(t.twinName()))
	}
	last := false
	err = t.atomically(ctx, func() error {
		own := []string{t.recordsTable, t.rangesTable, t.spoolTable, t.requestsTable, t.parkedTable}
		for _, table := range own {
			t.exec("DELETE FROM "+table+" WHERE sync = $1", t.sync)
		}
		t.execFenced("DELETE FROM "+t.syncsTable+" WHERE name = $1 AND epoch = $2", t.sync, t.epoch)
		others, err := t.query(ctx, "SELECT 1 FROM "+t.syncsTable+" LIMIT 1")
		last = err == nil && len(others) == 0
		if last {
			// The table of syncs goes first. Without it the others count for nothing, should they outlast a kill.
			for _, table := range append([]string{t.syncsTable}, own...) {
				t.run("DROP TABLE " + table)
			}
		}
		return err
	})
	if err == nil && last {
		t.dropSchema(ctx)
	}
	return err
}

// dropSchema drops the schema of the state tables, unless something is left in it.
func (t *Target) dropSchema(ctx context.Context) {
	if sql := t.sql.DropEmptySchema(t.dialect.StateTable("").Schema); sql != "" {
		_, _ = t.conn.Exec(ctx, []Stmt{{SQL: sql}}) // it fails if the schema is in use
	}
}
