package sqltarget

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/mesh/ledger"
	"github.com/millrace/millrace/internal/problem"
)

// ledgerTables has the columns of a mesh's ledger, by table. Their format is named in each route's state.
//
// Each route writes only the rows of its own site, so none waits for another's locks. The exception is the row of
// routes that has no site, which they lock to take turns.
var ledgerTables = map[string]string{
	"origins": "mesh {key}, site {key}, stamp BIGINT NOT NULL, beat BIGINT NOT NULL, PRIMARY KEY (mesh, site)",
	"routes":  "mesh {key}, site {key}, state {text}, PRIMARY KEY (mesh, site)",
	"versions": "mesh {key}, id {key}, site {key}, place {key}, row_key {text}, stamp BIGINT NOT NULL, " +
		"ranking BIGINT NOT NULL, deleted INTEGER NOT NULL, PRIMARY KEY (mesh, id, site)",
	"losers": "mesh {key}, id {key}, lost_at BIGINT NOT NULL, record {text}, revived INTEGER NOT NULL, " +
		"PRIMARY KEY (mesh, id)",
}

// versionsAtOnce bounds the versions in one statement.
const versionsAtOnce = 2000

func (t *Target) ledgerTable(name string) string { return t.dialect.Quote(t.dialect.StateTable(name)) }

func (t *Target) hasLedger(ctx context.Context) (bool, error) {
	if err := t.ready(ctx); err != nil {
		return false, err
	}
	var names []change.Name
	for name := range ledgerTables {
		names = append(names, t.dialect.StateTable(name))
	}
	found, err := t.dialect.Inspect(ctx, t.conn, names)
	return len(found) == len(names), err
}

// CreateLedger implements ledger.Store.
func (t *Target) CreateLedger(ctx context.Context, mesh string) error {
	var tables []string
	for _, name := range slices.Sorted(maps.Keys(ledgerTables)) {
		tables = append(tables, t.createStateTable(t.ledgerTable(name), ledgerTables[name]))
	}
	if err := t.ready(ctx); err != nil {
		return err
	}
	if err := t.createStateTables(ctx, tables); err != nil {
		return err
	}
	return t.atomically(ctx, func() error {
		for _, name := range []string{"origins", "routes", "versions"} {
			t.exec("DELETE FROM "+t.ledgerTable(name)+" WHERE mesh = $1", mesh)
		}
		t.exec("INSERT INTO "+t.ledgerTable("routes")+" VALUES ($1, '', '')", mesh)
		return nil
	})
}

// DropLedger implements ledger.Store.
func (t *Target) DropLedger(ctx context.Context, mesh string) error {
	if has, err := t.hasLedger(ctx); !has {
		return err
	}
	last := false
	err := t.atomically(ctx, func() error {
		for name := range ledgerTables {
			t.exec("DELETE FROM "+t.ledgerTable(name)+" WHERE mesh = $1", mesh)
		}
		others, err := t.query(ctx, "SELECT 1 FROM "+t.ledgerTable("routes")+" LIMIT 1")
		last = err == nil && len(others) == 0
		if last {
			for name := range ledgerTables {
				t.run("DROP TABLE " + t.ledgerTable(name))
			}
		}
		return err
	})
	if err == nil && last {
		t.dropSchema(ctx)
	}
	return err
}

func (t *Target) saveOrigin(s *session, mesh string, o ledger.Origin) {
	insert := "INSERT INTO " + t.ledgerTable("origins") + " VALUES ($1, $2, $3, $4)" +
		t.sql.Upsert("mesh, site", "stamp", "beat")
	s.exec(insert, mesh, o.Site, formatInt(o.Stamp), formatInt(o.Beat))
}

// Announce implements ledger.Store.
func (t *Target) Announce(ctx context.Context, mesh string, o ledger.Origin) error {
	if err := t.beginWrite(ctx); err != nil {
		return err
	}
	query := "SELECT 1 FROM " + t.ledgerTable("routes") + " WHERE mesh = $1 AND site = '' FOR UPDATE"
	turn, err := t.query(ctx, query, mesh)
	if err == nil && len(turn) == 0 {
		return problem.Newf(problem.Failed, "this site's ledger has been emptied").
			Fixf("drop the channel, and add it again")
	}
	t.saveOrigin(&t.session, mesh, o)
	return err
}

// AnnounceNow implements ledger.Store.
func (t *Target) AnnounceNow(ctx context.Context, mesh string, o ledger.Origin) error {
	if err := t.flush(ctx); err != nil {
		return err
	}
	return t.sideSession.atomically(ctx, func() error {
		t.saveOrigin(&t.sideSession, mesh, o)
		return nil
	})
}

// Routes implements ledger.Store.
func (t *Target) Routes(ctx context.Context, mesh string) (map[string]string, error) {
	query := "SELECT site, state FROM " + t.ledgerTable("routes") + " WHERE mesh = $1 AND site <> ''"
	rows, err := t.query(ctx, query, mesh)
	states := map[string]string{}
	if err != nil && !t.open {
		if has, failed := t.hasLedger(ctx); !has && failed == nil {
			return states, nil
		}
	}
	for _, row := range rows {
		states[row[0]] = row[1]
	}
	return states, err
}

// inlineString quotes a name or a digest, for statements that have too many of them for parameters.
func inlineString(text string) string {
	return "'" + strings.Map(func(r rune) rune {
		if r == '\'' || r == '\\' || r == '$' {
			return -1
		}
		return r
	}, text) + "'"
}

// SaveRoute implements ledger.Store.
func (t *Target) SaveRoute(
	ctx context.Context, mesh, site, state string, versions []ledger.Version, losers []ledger.Loser,
) error {
	if err := t.beginWrite(ctx); err != nil {
		return err
	}
	insert := "INSERT INTO " + t.ledgerTable("routes") + " VALUES ($1, $2, $3)" + t.sql.Upsert("mesh, site", "state")
	t.exec(insert, mesh, site, state)
	for some := range slices.Chunk(versions, versionsAtOnce) {
		rows := make([]string, len(some))
		for i, v := range some {
			deleted := 0
			if v.Deleted {
				deleted = 1
			}
			texts := sqltext.List([]string{mesh, v.Row, site, v.Table, v.Key}, inlineString)
			rows[i] = fmt.Sprintf("(%s, %d, %d, %d)", texts, v.Stamp, v.Rank, deleted)
		}
		t.run("INSERT INTO " + t.ledgerTable("versions") + " VALUES " + strings.Join(rows, ", ") +
			t.sql.Upsert("mesh, id, site", "stamp", "ranking", "deleted"))
	}
	for _, l := range losers {
		insert := "INSERT INTO " + t.ledgerTable("losers") + " VALUES ($1, $2, $3, $4, 0)"
		t.exec(insert, mesh, l.ID, formatInt(l.At), l.Record)
	}
	return nil
}

func (t *Target) versions(ctx context.Context, mesh, condition string) ([]ledger.Version, error) {
	query := "SELECT id, place, row_key, site, stamp, ranking, deleted FROM " + t.ledgerTable("versions") +
		" WHERE mesh = " + inlineString(mesh) + " AND " + condition
	rows, err := t.query(ctx, query)
	versions := make([]ledger.Version, len(rows))
	for i, row := range rows {
		versions[i] = ledger.Version{Row: row[0], Table: row[1], Key: row[2], Site: row[3], Deleted: row[6] == "1"}
		versions[i].Stamp, _ = strconv.ParseInt(row[4], 10, 64)
		versions[i].Rank, _ = strconv.ParseInt(row[5], 10, 64)
	}
	return versions, err
}

// Versions implements ledger.Store.
func (t *Target) Versions(ctx context.Context, mesh string, rows []string) (all []ledger.Version, _ error) {
	for some := range slices.Chunk(rows, versionsAtOnce) {
		versions, err := t.versions(ctx, mesh, "id IN ("+sqltext.List(some, inlineString)+")")
		all = append(all, versions...)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// VersionsIn implements ledger.Store.
func (t *Target) VersionsIn(ctx context.Context, mesh, table, after string) ([]ledger.Version, error) {
	where := and("place = "+inlineString(table), "id > "+inlineString(after))
	versions, err := t.versions(ctx, mesh, fmt.Sprintf("%s ORDER BY id LIMIT %d", where, versionsAtOnce))
	if len(versions) == versionsAtOnce { // the last row may have more
		last := versions[len(versions)-1].Row
		versions = slices.DeleteFunc(versions, func(v ledger.Version) bool { return v.Row == last })
	}
	return versions, err
}

// Prune implements ledger.Store.
func (t *Target) Prune(ctx context.Context, mesh string, stamps map[string]int64) error {
	if err := t.beginWrite(ctx); err != nil {
		return err
	}
	bound := "CASE site"
	for site, stamp := range stamps {
		bound += " WHEN " + inlineString(site) + " THEN " + formatInt(stamp)
	}
	bound += " ELSE 0 END"
	query := "SELECT id FROM " + t.ledgerTable("versions") + " WHERE mesh = " + inlineString(mesh) +
		" GROUP BY id HAVING max(stamp - " + bound + ") <= 0 LIMIT 100000"
	old, err := t.query(ctx, query)
	for some := range slices.Chunk(slices.Concat(old...), versionsAtOnce) {
		// The site's own route may be noting a new write.
		where := and("mesh = "+inlineString(mesh), "id IN ("+sqltext.List(some, inlineString)+")", "stamp <= "+bound)
		t.run("DELETE FROM " + t.ledgerTable("versions") + " WHERE " + where)
	}
	return err
}

// ServerInfo implements ledger.Store.
func (t *Target) ServerInfo(ctx context.Context) (v ledger.ServerInfo, _ error) {
	rows, err := t.query(ctx, t.sql.ServerInfo())
	if err != nil {
		return v, err
	}
	var now float64
	_, err = fmt.Sscan(strings.Join(rows[0], " "), &now, &v.Step, &v.Offset)
	v.Now = time.UnixMicro(int64(now * 1e6))
	return v, err
}
