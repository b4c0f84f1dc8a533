package postgres

import (
	"bytes"
	"context"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/postgres/pgschema"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

// dialect implements sqltarget.Dialect.
type dialect struct {
	server
	// first is the connection that proved the location, until it is used.
	first   *writer
	replica bool
	version int
	// anyBytes means that text need not be UTF-8.
	anyBytes bool
	// extensions has the schemas of hstore and PostGIS, if they are installed. For hstore, which needs no superuser, it
	// is enough that the server has it.
	extensions map[string]string
}

const maxName = 63

func (d *dialect) Traits() sqltarget.Traits {
	return sqltarget.Traits{
		Engine:        engine,
		Begin:         []string{"BEGIN", "SET CONSTRAINTS ALL DEFERRED"},
		CheckDeferred: []string{"SET CONSTRAINTS ALL IMMEDIATE"},
		Savepoints:    true,
		WritableCTE:   true,
		MaxName:       maxName,
		UserTypes:     true,
		MaxRowByRow:   32,
		MaxSetRows:    2000,
		BeforeMerge:   []string{"SET LOCAL enable_seqscan = on"},
		AfterMerge:    []string{"SET LOCAL enable_seqscan = off"},
		Reserved:      systemColumns,
		Lacks:         lacksExpression,
		ReadViews:     readViews,
		Raw:           portableBinary.MatchString,
	}
}

func (d *dialect) open(ctx context.Context) (*writer, error) {
	c, err := d.connect(ctx, writing)
	if err != nil {
		return nil, err
	}
	rows, err := c.run(ctx, byIndex+`
		DO 'BEGIN SET session_replication_role = replica; EXCEPTION WHEN insufficient_privilege THEN END';
		SHOW session_replication_role`)
	if err != nil {
		c.Close()
		return nil, err
	}
	return &writer{conn: c, replica: rows[0][0] == "replica", prepared: map[string]string{}}, nil
}

// pumpName is the application_name of connections that write for the sync.
func (d *dialect) pumpName() string { return "millrace " + d.Sync }

func (d *dialect) Connect(ctx context.Context, claimed bool) (sqltarget.Conn, error) {
	if w := d.first; w != nil {
		d.first = nil
		return w, nil
	}
	w, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	if claimed {
		if _, err := w.Query(ctx, "SELECT set_config('application_name', $1, false)", d.pumpName()); err != nil {
			w.Close()
			return nil, err
		}
	}
	return w, nil
}

const otherPumps = " FROM pg_stat_activity WHERE application_name = $1 AND datname = current_database() " +
	"AND pid <> pg_backend_pid()"

func (d *dialect) Enter(ctx context.Context, c sqltarget.Conn) error {
	// Another role's connections cannot be ended, but the epoch still fences them.
	_, err := c.Query(ctx, "SELECT pg_terminate_backend(pid)"+otherPumps, d.pumpName())
	if err != nil && sqlState(err) != insufficientPrivilege {
		return err
	}
	_, err = c.Query(ctx, "SELECT set_config('application_name', $1, false)", d.pumpName())
	return err
}

func (d *dialect) Running(ctx context.Context, c sqltarget.Conn) (bool, error) {
	rows, err := c.Query(ctx, "SELECT"+otherPumps, d.pumpName())
	return len(rows) > 0, err
}

func (d *dialect) Leave() {
	if d.first != nil {
		d.first.Close()
	}
}

func (d *dialect) Place(t *change.Table) change.Name {
	return t.Place("public")
}

func (d *dialect) StateTable(name string) change.Name {
	return change.Name{Schema: "millrace", Table: name}
}
func (d *dialect) Quote(n change.Name) string { return quote(n) }

func (d *dialect) Prepare(ctx context.Context, c sqltarget.Conn, schemas []string, tables []*change.Table) error {
	var stmts []string
	for _, schema := range schemas {
		stmts = append(stmts, needSchema(schema))
	}
	for _, t := range tables {
		stmts = append(stmts, t.Needs...)
	}
	seen := map[string]bool{}
	for _, sql := range stmts {
		if !seen[sql] {
			seen[sql] = true
			if _, err := c.(*writer).run(ctx, sql); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *dialect) Map(t *change.Table, c change.Column) (string, change.Type) {
	return pgschema.ScalarType(c.Type, t.Converted())
}

func (d *dialect) Limit(to *sqltarget.Column) fit.Test {
	if to.Type.Kind != change.Text {
		return nil
	}
	return func(v []byte) string {
		if bytes.IndexByte(v, 0) >= 0 {
			return "has a NUL character, which PostgreSQL cannot store"
		}
		if d.anyBytes {
			return ""
		}
		return fit.UTF8(v)
	}
}

func (d *dialect) Literal(_ sqltarget.Param, v string) string { return sqltext.String(v) }

func (d *dialect) Input(params []sqltarget.Param, many bool) (from string, exprs []string) {
	var arrays, aliases []string
	for i, p := range params {
		value := "$" + strconv.Itoa(i+1)
		if many {
			element := "text"
			if _, ok := codecOf(p.To); ok {
				element = castOf(p.To)
			}
			arrays = append(arrays, "unnest("+value+"::"+element+"[])")
			aliases = append(aliases, "c"+strconv.Itoa(i))
			value = "d." + aliases[i]
		}
		exprs = append(exprs, value+"::"+castOf(p.To))
	}
	if many {
		// In a select list, unlike in FROM, the elements are not stored on their way.
		from = "(SELECT " + strings.Join(arrays, ", ") + ") AS d (" + strings.Join(aliases, ", ") + ")"
	}
	return from, exprs
}

// fallbackIndexName is the name of an index whose own is taken, or too long.
func fallbackIndexName(table change.Name, name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxName-9)], "") + "_" + sqltext.Digest(table.Table, name)[:8]
}

// indexNamesQuery tells whether each of the names $2 and $3 is free, and whether $2 is an index of the table $1.
// Another worker may have given $2 to an index that it has yet to commit, so a lock reserves the name.
const indexNamesQuery = `SELECT
	CASE WHEN pg_try_advisory_xact_lock(hashtextextended('millrace index ' || $2::text, 0))
		THEN to_regclass($2) IS NULL ELSE false END,
	to_regclass($3) IS NULL,
	(SELECT indrelid = to_regclass($1) FROM pg_index WHERE indexrelid = to_regclass($2))`

func (d *dialect) CreateIndexes(
	ctx context.Context, c sqltarget.Conn, table change.Name, t *change.Table, key bool, indexes []change.Index,
) ([]string, error) {
	place := d.Place(t)
	if key {
		indexes = append([]change.Index{
			{Name: place.Table + "_pkey", Constraint: true, Body: "PRIMARY KEY (" + sqltarget.KeyList(t) + ")"},
		}, indexes...)
	}
	var stmts []string
	used := map[string]bool{}
	for _, index := range indexes {
		if d.lacksSyntax(index) != "" {
			continue
		}
		// If both names are taken, as by the kept copy of a renamed table, the
		// index is named after the staging table.
		names := []string{index.Name, fallbackIndexName(place, index.Name)}
		rows, err := c.Query(ctx, indexNamesQuery, quote(table),
			quote(change.Name{Schema: table.Schema, Table: names[0]}),
			quote(change.Name{Schema: table.Schema, Table: names[1]}))
		if err != nil {
			return nil, err
		}
		// A sync that follows the whole schema may have built the index already.
		if built := rows[0][2] == "t"; built {
			continue
		}
		name := fallbackIndexName(table, index.Name)
		for i, try := range names {
			if free := rows[0][i] == "t"; free && len(try) <= maxName && !used[try] {
				name = try
				break
			}
		}
		used[name] = true
		if index.Constraint {
			stmts = append(stmts, "ALTER TABLE "+quote(table)+" ADD CONSTRAINT "+sqltext.Ident(name)+" "+index.Body)
		} else {
			stmts = append(stmts, sqltarget.CreateIndex(index, name, quote(table)))
		}
	}
	return stmts, nil
}

// CompleteTable makes identity columns take the source's values too.
func (d *dialect) CompleteTable(_ context.Context, _ sqltarget.Conn, t *change.Table) (stmts []string, _ error) {
	for _, c := range t.Columns {
		if c.Identity {
			stmts = append(stmts, "ALTER TABLE "+quote(d.Place(t))+" ALTER "+sqltext.Ident(c.Name)+
				" ADD GENERATED BY DEFAULT AS IDENTITY")
		}
	}
	return stmts, nil
}

func (d *dialect) DropIndex(
	ctx context.Context, c sqltarget.Conn, t *change.Table, index change.Index,
) (stmts []string, err error) {
	place := d.Place(t)
	const sql = `
		SELECT CASE
			WHEN k.oid IS NULL THEN format('DROP INDEX %s', x.oid::regclass)
			ELSE format('ALTER TABLE %s DROP CONSTRAINT %I', indrelid::regclass, k.conname)
		END
		FROM pg_index
			JOIN pg_class x ON x.oid = indexrelid
			LEFT JOIN pg_constraint k ON k.conindid = x.oid AND k.conrelid = indrelid AND k.contype <> 'f'
		WHERE indrelid = $1::regclass AND x.relname IN ($2, $3)`
	rows, err := c.Query(ctx, sql, quote(place), index.Name, fallbackIndexName(place, index.Name))
	for _, row := range rows {
		stmts = append(stmts, row[0])
	}
	return stmts, err
}

func (d *dialect) Check(ctx context.Context, c sqltarget.Conn) ([]*problem.Problem, error) {
	rows, err := c.Query(ctx, `
		SELECT current_setting('transaction_read_only'),
			has_database_privilege(current_database(), 'TEMP'),
			has_database_privilege(current_database(), 'CREATE'),
			(
				SELECT has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE')
				FROM pg_namespace
				WHERE nspname = 'millrace'
			)`)
	if err != nil {
		return nil, err
	}
	var found problem.List
	r, user := rows[0], c.(*writer).user
	grant := "GRANT %s ON DATABASE " +
		strings.ReplaceAll(sqltext.Ident(d.config.Database)+" TO "+sqltext.Ident(user), "%", "%%")
	if r[0] == "on" {
		found.Addf(problem.Config, "%s is read-only", d.Address()).
			Fixf("connect to the primary, with default_transaction_read_only off")
	}
	if r[1] != "t" {
		found.Addf(problem.Config, "%s may not create temporary tables in the target", user).Runf(grant, "TEMP")
	}
	if r[3] == "" && r[2] != "t" {
		found.Addf(problem.Config, "%s may not create the schema millrace in the target", user).Runf(grant, "CREATE")
	} else if r[3] == "f" {
		found.Addf(problem.Config, "%s may not use the schema millrace in the target", user).
			Runf("GRANT ALL ON SCHEMA millrace TO %s; GRANT ALL ON ALL TABLES IN SCHEMA millrace TO %[1]s",
				sqltext.Ident(user))
	}
	return append(found, d.checkSearchPath(ctx, c)...), nil
}
