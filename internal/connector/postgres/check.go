package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// access is what the user may do with a table.
type access struct {
	OID                            uint32
	Usage, Select, Owner, Filtered bool
	// Absent means that the server is a standby, which has no rows of an unlogged table or partition.
	Absent bool
}

func (s *source) access(ctx context.Context, tables []*change.Table, each func(*change.Table, access)) error {
	byOID := make(map[uint32]*change.Table, len(tables))
	var oids []uint32
	for _, t := range tables {
		byOID[t.ID] = t
		oids = append(oids, t.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	const sql = `
		SELECT oid::int8,
			has_schema_privilege(relnamespace, 'USAGE') AS usage,
			has_table_privilege(oid, 'SELECT') AS select,
			pg_has_role(relowner, 'USAGE') AS owner,
			row_security_active(oid) AS filtered,
			pg_is_in_recovery() AND oid IN (
				SELECT coalesce(pg_partition_root(oid)::oid, oid)
				FROM pg_class
				WHERE relpersistence = 'u' AND relkind = 'r'
			) AS absent
		FROM pg_class
		WHERE oid = ANY ($1::oid[])
		ORDER BY relname`
	rows, err := queryAs[access](ctx, s.conn, sql, oidArray(oids))
	for _, a := range rows {
		each(byOID[a.OID], a)
	}
	return err
}

func (s *source) Check(ctx context.Context, tables []*change.Table) ([]*problem.Problem, error) {
	var found problem.List
	user := sqltext.Ident(s.conn.user)
	err := s.access(ctx, tables, func(t *change.Table, a access) {
		if !a.Usage {
			found.Addf(problem.Config, "%s may not use the schema %s", s.conn.user, t.Name.Schema).In(t.Name).
				Runf("GRANT USAGE ON SCHEMA %s TO %s", sqltext.Ident(t.Name.Schema), user)
		}
		if !a.Select {
			found.Addf(problem.Config, "%s may not read %s", s.conn.user, t.Name).In(t.Name).
				Runf("GRANT SELECT ON %s TO %s", quote(t.Name), user)
		}
		if a.Filtered {
			found.Addf(problem.Config, "row-level security would hide rows of %s from the copy", t.Name).In(t.Name).
				Runf("ALTER ROLE %s BYPASSRLS", user)
		}
		if a.Absent {
			found.Addf(problem.Config, "%s is unlogged, so the standby does not have its rows", t.Name).In(t.Name).
				Fixf("leave it out with --exclude, or connect to the primary")
		}
	})
	return s.locateRemedies(found), err
}

// locateRemedies has the remedies of a standby run on its primary.
func (s *source) locateRemedies(found problem.List) problem.List {
	if s.primary != nil {
		problem.Locate(found, s.primary.Address())
	}
	return found
}

func (s *source) CheckLog(ctx context.Context, tables []*change.Table, started bool) ([]*problem.Problem, error) {
	found, settings, err := s.checkServer(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.checkPrimary(ctx, &found); err != nil {
		return nil, err
	}
	if err := s.checkStandbys(ctx); problem.Is(err, problem.Config) {
		found = append(found, problem.From(err))
	} else if err != nil {
		return nil, err
	}
	pub, err := s.publication(ctx)
	if err != nil {
		return nil, err
	}
	// A primary and its standbys share their publications, but each has only its own slots.
	mayBeInUse := settings.Mine || settings.Standby || strings.Contains(pub.Comment, standbyLine)
	if peer, ours := pub.peer(); ours && mayBeInUse && !started && peer != s.Peer {
		found.Addf(problem.Config, "a sync named %s already reads this source, for %s", s.Sync, peer).
			Fixf("choose another --name, or drop that sync")
	}
	if settings.Standby && s.primary == nil {
		pub.Managed = false
	}
	s.checkPublicationOptions(&found, pub, started)
	err = s.checkPublishedTables(ctx, &found, pub, tables)
	return s.locateRemedies(found), err
}

// checkPublicationOptions checks the settings of a publication that exists.
func (s *source) checkPublicationOptions(found *problem.List, pub publication, started bool) {
	name := sqltext.Ident(s.slot)
	if pub.Exists && !pub.Complete {
		found.Addf(problem.Config, "the publication %s leaves out some kinds of change", s.slot).
			Runf("ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')", name)
	}
	if pub.LacksGenerated && !pub.Managed && !started {
		const cause = "under the publication %s, a generated column makes updates of a table with " +
			"REPLICA IDENTITY FULL fail"
		found.Addf(problem.Warning, cause, s.slot).Fixf("ALTER PUBLICATION %s SET %s", name, withGenerated)
	}
}

// checkPublishedTables checks that each table is published whole, or that the user may publish it.
func (s *source) checkPublishedTables(
	ctx context.Context, found *problem.List, pub publication, tables []*change.Table,
) error {
	relations, missing, err := s.relationsToList(ctx, tables)
	if err != nil {
		return err
	}
	var all []string
	for _, t := range tables {
		all = append(all, relations[t.ID]...)
	}
	name := sqltext.Ident(s.slot)
	delegate := "have a DBA run " + s.createPublication(all)
	if !pub.Exists && !pub.Managed {
		found.Addf(problem.Config, "%s is a standby, where the publication %s cannot be made", s.Address(), s.slot).
			Fixf("%s; or on the primary, %s", namePrimary, delegate)
		return nil
	}
	rows, err := s.query(ctx, "SELECT has_database_privilege(current_database(), 'CREATE')")
	if err != nil {
		return err
	}
	if !pub.Exists && rows[0][0] != "t" {
		database, user := sqltext.Ident(s.config.Database), sqltext.Ident(s.conn.user)
		found.Addf(problem.Config, "%s may not create a publication", s.conn.user).
			Fixf("GRANT CREATE ON DATABASE %s TO %s; or %s", database, user, delegate).
			Runf("%s", s.createPublication(all))
	}
	filtered := func(t *change.Table) bool {
		return slices.ContainsFunc(fingerprintOf(t).Parts, func(p part) bool {
			return slices.Contains(pub.Filtered, p.OID)
		})
	}
	setAll := "ALTER PUBLICATION " + name + " SET TABLE " + strings.Join(all, ", ")
	anyFiltered := slices.ContainsFunc(tables, filtered)
	// The remedy for one table must run beside those for the others, and takes no table from its owner.
	publish := func(t *change.Table) string {
		switch {
		case !pub.Exists:
			return s.createPublication(all)
		case anyFiltered:
			return setAll
		}
		return "ALTER PUBLICATION " + name + " ADD TABLE " + strings.Join(missing[t.ID], ", ")
	}
	return s.access(ctx, tables, func(t *change.Table, a access) {
		fp := fingerprintOf(t)
		switch {
		case fp.Partitioned && pub.ViaRoot:
			const cause = "the publication %s hides the partitions of %s, so the log would not show when one is emptied"
			found.Addf(problem.Config, cause, s.slot, t.Name).In(t.Name).
				Runf("ALTER PUBLICATION %s SET (publish_via_partition_root = false)", name)
		case filtered(t):
			found.Addf(problem.Config, "the publication %s has only some rows or columns of %s", s.slot, t.Name).
				In(t.Name).
				Runf("%s", setAll)
		case fp.listed():
		case !pub.Managed:
			found.Addf(problem.Config, "%s is not in the publication %s", t.Name, s.slot).In(t.Name).
				Runf("%s", publish(t))
		case !a.Owner:
			p := found.Addf(problem.Config, "%s does not own %s, so cannot publish it", s.conn.user, t.Name).In(t.Name).
				Fixf("ALTER TABLE %s OWNER TO %s", quote(t.Name), sqltext.Ident(s.conn.user)).
				Runf("%s", publish(t))
			if !pub.Exists && delegate != "" {
				p.Fix, delegate = p.Fix+"; or "+delegate, ""
			}
		}
	})
}

// relationsToList returns, by table, the names that a DBA's publication should list, and those of them that it lacks.
func (s *source) relationsToList(
	ctx context.Context, tables []*change.Table,
) (all, missing map[uint32][]string, _ error) {
	keyless, err := s.keylessRoots(ctx, tables)
	if err != nil {
		return nil, nil, err
	}
	all = map[uint32][]string{}
	missing = map[uint32][]string{}
	for _, t := range tables {
		fp := fingerprintOf(t)
		all[t.ID], missing[t.ID] = []string{quote(t.Name)}, []string{quote(t.Name)}
		if leaves := fp.leaves(); keyless[t.ID] && len(leaves) > 0 {
			all[t.ID], err = s.relationNames(ctx, leaves)
			if err != nil {
				return nil, nil, err
			}
		}
		// A table with a key may be listed by its leaves too. Adding its root would then count as a gap.
		if leaves := fp.unlistedLeaves(); len(leaves) > 0 {
			missing[t.ID], err = s.relationNames(ctx, leaves)
			if err != nil {
				return nil, nil, err
			}
		}
	}
	return all, missing, nil
}

// checkStandbys fails if the server would take a stream for a synchronous standby.
func (s *source) checkStandbys(ctx context.Context) error {
	rows, err := s.query(ctx, `
		SELECT WHERE NOT pg_is_in_recovery()
			AND current_setting('synchronous_standby_names') ~* '(^|[ ,("])(\*|millrace)($|[ ,)"])'`)
	if len(rows) == 0 {
		return err
	}
	return problem.Newf(problem.Config,
		"synchronous_standby_names on %s matches Millrace, so commits would wait for it in place of a standby",
		s.Address()).
		Fixf("list the standbys there by name")
}

// firstSafeMinor is, by major version, the release of May 2025. Before it, a table
// added to a publication during another transaction could lose changes, and
// advancing a slot could let catalog rows go that decoding still needs.
var firstSafeMinor = map[int]int{14: 18, 15: 13, 16: 9, 17: 5}

func (c *conn) outdated() bool { return c.version%10000 < firstSafeMinor[c.version/10000] }

// serverSettings is the row of serverSettingsQuery.
type serverSettings struct {
	Level, Retention string
	// Feedback and PrimarySlot matter on a Standby. Synced means that the sync's slot there mirrors the primary's.
	Standby, Feedback, Synced bool
	PrimarySlot               string
	// May means that the user may replicate. On RDS a role gives that right.
	May, RDS bool
	// Mine means that a slot has the sync's name, and Foreign that it belongs to another database.
	Mine, Foreign        bool
	Slots, Used, Senders int
}

const serverSettingsQuery = `
	SELECT current_setting('wal_level') AS level,
		current_setting('max_slot_wal_keep_size') AS retention,
		pg_is_in_recovery() AS standby,
		current_setting('hot_standby_feedback')::bool AS feedback,
		current_setting('primary_slot_name') AS primaryslot,
		bool_or(slot_name = $1 AND to_jsonb(s) ->> 'synced' = 'true') AS synced,
		(SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user)
			OR EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')) AS may,
		EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication') AS rds,
		current_setting('max_replication_slots')::int AS slots,
		current_setting('max_wal_senders')::int AS senders,
		count(*) FILTER (WHERE NOT temporary) AS used,
		bool_or(slot_name = $1) AS mine,
		bool_or(slot_name = $1 AND database IS DISTINCT FROM current_database()) AS foreign
	FROM pg_replication_slots s`

// checkServer checks the settings that logical replication needs.
func (s *source) checkServer(ctx context.Context) (found problem.List, r serverSettings, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := queryAs[serverSettings](ctx, s.conn, serverSettingsQuery, s.slot)
	if err != nil {
		return nil, r, err
	}
	r = rows[0]
	if r.Level != "logical" {
		found.Addf(problem.Config,
			"wal_level is %s on %s, so its log does not show changed rows", r.Level, s.Address()).
			Fixf("ALTER SYSTEM SET wal_level = logical; and restart the server. Or use --capture hash, " +
				"which needs no log")
	}
	if r.Standby {
		s.checkStandbySettings(&found, r)
	}
	if !r.May {
		found.Addf(problem.Config, "%s may not read the log of %s", s.conn.user, s.Address()).
			Fixf("ALTER ROLE %s REPLICATION; or on RDS, GRANT rds_replication TO %[1]s. Or use --capture hash, "+
				"which needs only SELECT", sqltext.Ident(s.conn.user)).
			Runf(map[bool]string{true: "GRANT rds_replication TO %s", false: "ALTER ROLE %s REPLICATION"}[r.RDS],
				sqltext.Ident(s.conn.user))
	}
	if r.Foreign {
		found.Addf(problem.Config, "another database of this server has a replication slot named %s", s.slot).
			Fixf("choose another --name")
	}
	free, class := r.Slots-r.Used, problem.Warning
	if !r.Mine {
		free--
	}
	if free < 0 {
		class = problem.Config
	}
	if free < 1 {
		found.Addf(class,
			"%d of %d replication slots are in use; a sync keeps one, and borrows another to copy a table again",
			r.Used, r.Slots).
			Fixf("ALTER SYSTEM SET max_replication_slots = %d; and restart the server", r.Slots+4)
	}
	if r.Senders < 2 && !r.Standby {
		found.Addf(problem.Config, "max_wal_senders is %d, and a sync needs two", r.Senders).
			Fixf("ALTER SYSTEM SET max_wal_senders = 10; and restart the server")
	}
	if r.Retention == "-1" {
		unlimited := found.Addf(problem.Warning,
			"the server of %s keeps its log for a stopped sync without limit, which can fill its disk", s.Address()).
			Fixf("ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf()")
		unlimited.Once = true
	}
	major, minor := s.conn.version/10000, s.conn.version%10000
	if s.conn.outdated() {
		const cause = "PostgreSQL %d.%d can lose changes of a table that joins a running sync"
		found.Addf(problem.Warning, cause, major, minor).
			Fixf("update the server to %d.%d or later", major, firstSafeMinor[major])
	}
	return found, r, nil
}
