package postgres

import (
	"context"
	"regexp"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// inspectQuery also looks at partitions, whose triggers, indexes and foreign
// keys act on rows written through their parent. No index finds the foreign keys to a table, so they are read once.
const inspectQuery = `
	WITH foreign_keys AS MATERIALIZED (
		SELECT oid, conname, conrelid, confrelid, confdeltype, confupdtype, convalidated, conparentid
		FROM pg_constraint
		WHERE contype = 'f'
	)
	SELECT n.nspname AS schema,
		c.relname AS name,
		c.relkind IN ('r', 'p') AS istable,
		has_table_privilege(c.oid, 'SELECT') AND has_table_privilege(c.oid, 'INSERT')
			AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE')
			AND has_schema_privilege(n.oid, 'USAGE') AS writable,
		has_schema_privilege(n.oid, 'CREATE') AS stageable,
		pg_has_role(c.relowner, 'USAGE') AS owner,
		row_security_active(c.oid) AS filtered,
		c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS inherited,
		EXISTS (
			SELECT FROM pg_depend
			WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (tree.rels)
				AND classid = 'pg_rewrite'::regclass AND deptype = 'n'
		) AS hasviews,
		(SELECT json_agg(q ORDER BY attnum) FROM (
			SELECT attnum,
				attname AS name,
				format_type(atttypid, atttypmod) AS native,
				atttypid::int8 AS oid,
				atttypmod AS mod,
				attndims AS dimensions,
				attnotnull AS notnull,
				atthasdef OR attidentity <> '' AS filled,
				attgenerated <> '' AS generated,
				attidentity = 'a' AS fixed
			FROM pg_attribute
			WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
		) AS q) AS columns,
		(
			SELECT json_agg(ARRAY(
				SELECT attname FROM pg_attribute
				WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])
					AND indexprs IS NULL AND indpred IS NULL AND NOT overlap
			))
			-- A temporal key is both unique and an exclusion.
			FROM pg_index, (VALUES (false), (true)) AS kind (overlap)
			WHERE indrelid = ANY (tree.rels) AND CASE WHEN overlap THEN indisexclusion ELSE indisunique END
		) AS uniques,
		(SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p') AS keyname,
		EXISTS (
			SELECT FROM pg_trigger
			WHERE tgrelid = ANY (tree.rels) AND tgconstrrelid <> 0 AND tgisinternal AND tgenabled = 'O'
		) AS bound,
		EXISTS (
			SELECT FROM foreign_keys
			WHERE confrelid = ANY (tree.rels || c.oid)
				AND (confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'))
		) AS acting,
		ARRAY(
			SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) || CASE
				WHEN child.relkind = 'r' AND current_setting('session_replication_role') = 'replica'
				THEN format(', ADD CONSTRAINT %I %s NOT VALID', conname, pg_get_constraintdef(k.oid))
				ELSE ''
			END
			FROM foreign_keys k JOIN pg_class child ON child.oid = conrelid
			WHERE confrelid = c.oid AND convalidated AND conparentid = 0
			ORDER BY k.oid
		) AS unvalidate,
		ARRAY(
			SELECT ARRAY[tgrelid::regclass::text, quote_ident(tgname)]
			FROM pg_trigger JOIN pg_class t ON t.oid = tgrelid
			WHERE tgrelid = ANY (tree.rels)
				AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstraint = 0)
				AND tgenabled = 'O'
		) AS triggers
	FROM ` + namedTablesSQL + `,
		LATERAL (
			SELECT CASE c.relkind
				WHEN 'p' THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))
				ELSE ARRAY[c.oid]
			END AS rels
		) AS tree`

// inspected is a row of inspectQuery.
type inspected struct {
	Schema, Name, KeyName               string
	IsTable, Writable, Stageable, Owner bool
	// Filtered means that row-level security applies, and Inherited that other tables inherit from this one.
	Filtered, Inherited bool
	HasViews            bool
	// Bound means that foreign keys are enforced on the table, and Acting that some of them cascade.
	Bound, Acting bool
	Columns       []struct {
		sqltarget.Column
		OID             uint32
		Mod, Dimensions int
	}
	Uniques    [][]string
	Unvalidate []string
	Triggers   [][2]string
}

func (d *dialect) Inspect(
	ctx context.Context, conn sqltarget.Conn, names []change.Name,
) (map[change.Name]*sqltarget.Existing, error) {
	c := conn.(*writer).conn
	rows, err := queryAs[inspected](ctx, c, inspectQuery, nameArrays(names)...)
	if len(rows) == 0 {
		return nil, err
	}
	var oids []uint32
	for _, t := range rows {
		for _, col := range t.Columns {
			oids = append(oids, col.OID)
		}
	}
	types, err := loadTypes(ctx, c, oids)
	if err != nil {
		return nil, err
	}
	found := make(map[change.Name]*sqltarget.Existing, len(rows))
	for _, t := range rows {
		name := change.Name{Schema: t.Schema, Table: t.Name}
		e := &sqltarget.Existing{
			Uniques:        t.Uniques,
			KeyName:        t.KeyName,
			HasForeignKeys: t.Bound && !d.replica,
			HasCascades:    t.Acting && !d.replica,
			HasChildren:    t.Inherited,
			HasViews:       t.HasViews,
			Unvalidate:     t.Unvalidate,
			Problems:       d.checkExisting(name, t, c.user),
		}
		for _, col := range t.Columns {
			base, _ := types.base(col.OID, col.Mod)
			col.Type = types.portable(col.OID, col.Mod)
			col.Logical = types.logical(col.OID, col.Mod, col.Dimensions)
			col.Cast = base.Bare
			col.Equals = base.Equals
			e.Columns = append(e.Columns, col.Column)
		}
		for _, trigger := range t.Triggers {
			if !d.replica && t.Owner {
				e.BeforeWrite = append(e.BeforeWrite, "ALTER TABLE ONLY "+trigger[0]+" DISABLE TRIGGER "+trigger[1])
				e.AfterWrite = append(e.AfterWrite, "ALTER TABLE ONLY "+trigger[0]+" ENABLE TRIGGER "+trigger[1])
			}
		}
		found[name] = e
	}
	return found, nil
}

func (d *dialect) checkExisting(name change.Name, t inspected, user string) problem.List {
	var found problem.List
	role := sqltext.Ident(user)
	switch {
	case !t.IsTable:
		found.Addf(problem.Config, "the target's %s is not a table", name).
			Fixf("rename it, or leave the source's table out with --exclude")
	case !t.Writable:
		found.Addf(problem.Config, "%s may not write to the target's %s", user, name).
			Runf("GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %[2]s",
				sqltext.Ident(name.Schema), role, quote(name))
	}
	if !t.Stageable {
		found = append(found, mayNotCreate(user, name.Schema))
	}
	if t.Filtered {
		found.Addf(problem.Config, "row-level security would hide rows of the target's %s", name).
			Runf("ALTER ROLE %s BYPASSRLS", role)
	}
	if d.replica || len(t.Triggers) == 0 && !t.Bound {
		return found
	}
	suspend := "GRANT SET ON PARAMETER session_replication_role TO " + role
	if d.version < 150000 {
		suspend = "ALTER ROLE " + role + " SET session_replication_role = replica"
	}
	if len(t.Triggers) > 0 && !t.Owner {
		const cause = "the triggers of the target's %s would act a second time on copied rows, " +
			"and %s cannot suspend them"
		found.Addf(problem.Config, cause, name, user).Fixf("%s", suspend)
	} else {
		found.Addf(problem.Warning, "%s cannot suspend the target's triggers and foreign keys for its session, "+
			"so changes are applied more slowly", user).
			Fixf("%s", suspend)
	}
	return found
}

func mayNotCreate(user, schema string) *problem.Problem {
	return problem.Newf(problem.Config, "%s may not create tables in the target's schema %s", user, schema).
		Runf("GRANT USAGE, CREATE ON SCHEMA %s TO %s", sqltext.Ident(schema), sqltext.Ident(user))
}

// neededExtension finds the name in what extension.needs wrote.
var neededExtension = regexp.MustCompile(
	`^DO 'BEGIN IF NOT \(EXISTS \(SELECT FROM pg_extension WHERE extname = ''([^']+)''`)

func (d *dialect) CheckTables(
	ctx context.Context, conn sqltarget.Conn, tables []*change.Table,
) ([]*problem.Problem, error) {
	c := conn.(*writer)
	const privilegesQuery = `
		SELECT 'schema ' || nspname, has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
		FROM pg_namespace
		UNION ALL
		SELECT 'database', has_database_privilege(current_database(), 'CREATE')
		UNION ALL
		SELECT 'extension ' || name,
			bool_or(installed OR trusted OR NOT superuser OR current_setting('is_superuser')::bool OR $1)
		FROM pg_available_extension_versions
		WHERE $2
		GROUP BY name`
	rows, err := c.Query(ctx, privilegesQuery, boolText(d.replica), boolText(needsExtension(tables)))
	if err != nil {
		return nil, err
	}
	may := map[string]string{}
	for _, row := range rows {
		may[row[0]] = row[1]
	}
	found, err := d.checkTypeNames(ctx, c, tables)
	if err != nil {
		return nil, err
	}
	found = append(found, d.checkIndexes(tables)...)
	for _, t := range tables {
		schema := d.Place(t).Schema
		if allowed := may["schema "+schema]; allowed == "f" {
			found = append(found, mayNotCreate(c.user, schema).In(t.Name))
		} else if allowed == "" && may["database"] != "t" {
			found.Addf(problem.Config, "%s may not create the schema %s in the target", c.user, schema).In(t.Name).
				Runf("CREATE SCHEMA %s AUTHORIZATION %s", sqltext.Ident(schema), sqltext.Ident(c.user))
		}
		for _, need := range t.Needs {
			if m := neededExtension.FindStringSubmatch(need); m != nil && may["extension "+m[1]] != "t" {
				const cause = "%s needs the extension %s, which %s cannot create in the target"
				found.Addf(problem.Config, cause, t.Name, m[1], c.user).In(t.Name).
					Fixf("install it on that server, and as a superuser run CREATE EXTENSION %s", sqltext.Ident(m[1]))
			}
		}
	}
	return found, nil
}

// needsExtension spares the reading of every extension's control files.
func needsExtension(tables []*change.Table) bool {
	for _, t := range tables {
		if strings.Contains(strings.Join(t.Needs, ""), "pg_extension") {
			return true
		}
	}
	return false
}

func boolText(b bool) string {
	if b {
		return "t"
	}
	return "f"
}
