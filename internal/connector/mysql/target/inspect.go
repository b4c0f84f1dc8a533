package target

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/mysql/catalog"
	"github.com/millrace/millrace/internal/connector/mysql/wire"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/kit/sqltext"
	"github.com/millrace/millrace/internal/problem"
)

func (d *dialect) Inspect(
	ctx context.Context, c sqltarget.Conn, names []change.Name,
) (map[change.Name]*sqltarget.Existing, error) {
	bySchema := map[string][]string{}
	for _, name := range names {
		if badName(name.Schema) == "" && badName(name.Table) == "" {
			bySchema[name.Schema] = append(bySchema[name.Schema], name.Table)
		}
	}
	found := map[change.Name]*sqltarget.Existing{}
	for schema, names := range bySchema {
		tables, err := catalog.Read(ctx, c.(*writer).Conn, schema, names)
		if err != nil {
			return nil, err
		}
		if len(tables) == 0 {
			continue
		}
		triggers, err := c.Query(ctx,
			"SELECT event_object_table, trigger_name FROM information_schema.triggers WHERE event_object_schema = "+
				sqltext.String(schema)+" AND event_object_table IN ("+sqltext.List(names, sqltext.String)+")")
		if err != nil {
			return nil, err
		}
		for table, t := range tables {
			name := change.Name{Schema: schema, Table: table}
			found[name] = existing(name, t)
			for _, r := range triggers {
				if d.FoldName(r[0]) == d.FoldName(table) {
					found[name].Problems = append(found[name].Problems, problem.Newf(problem.Config,
						"the trigger %s of the target's %s would act a second time on copied rows, "+
							"and cannot be suspended", r[1], name).
						Fixf("DROP TRIGGER %s", wire.Quote(change.Name{Schema: schema, Table: r[1]})))
				}
			}
		}
	}
	return found, nil
}

func existing(name change.Name, t *catalog.Table) *sqltarget.Existing {
	e := &sqltarget.Existing{}
	for _, c := range t.Columns {
		e.Columns = append(e.Columns, sqltarget.Column{
			Name:        c.Name,
			Native:      c.Native,
			Type:        catalog.ParseType(c.Native).Portable(),
			Logical:     catalog.ParseType(c.Native).Logical(),
			NotNull:     c.NotNull,
			Generated:   c.Expression != "",
			Filled:      c.HasDefault || c.Expression != "" || strings.Contains(c.Extra, "auto_increment"),
			AutoUpdated: strings.Contains(strings.ToLower(c.Extra), "on update"),
		})
	}
	for _, x := range t.Indexes {
		if x.Name == catalog.PrimaryIndex {
			e.KeyName = x.Name
		}
		if x.Unique {
			e.Uniques = append(e.Uniques, x.Columns)
		}
	}
	var found problem.List
	if t.Kind == "VIEW" {
		found.Addf(problem.Config, "the target's %s is a view", name).
			Fixf("rename it, or leave the source's table out with --exclude")
	} else if t.Engine != "InnoDB" {
		found.Addf(problem.Config,
			"the target's %s has the engine %s, which cannot commit rows together with the position", name, t.Engine).
			Fixf("ALTER TABLE %s ENGINE = InnoDB", wire.Quote(name))
	}
	e.Problems = found
	return e
}

const longestName = 64

// badName says why MySQL cannot take a name, if it cannot.
func badName(name string) string {
	switch {
	case utf8.RuneCountInString(name) > longestName:
		return "is longer than the target's limit of 64 characters"
	case name == "" || strings.HasSuffix(name, " "):
		return "is empty or ends in a space, which the target does not allow"
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r > 0xffff }):
		return "has a character that the target does not allow in names"
	}
	return ""
}

func (d *dialect) CheckTables(
	ctx context.Context, c sqltarget.Conn, tables []*change.Table,
) ([]*problem.Problem, error) {
	var found problem.List
	checked := map[string]bool{d.Schema: true}
	demands, err := c.Query(ctx, "SHOW VARIABLES WHERE variable_name IN ('sql_require_primary_key', "+
		"'innodb_force_primary_key') AND value = 'ON'")
	if err != nil {
		return nil, err
	}
	for _, t := range tables {
		if len(demands) > 0 && (len(t.Key) == 0 || len(t.Links) > 0) {
			found.Addf(problem.Config, "%s needs tables without a key in the target, which %s forbids", t.Name,
				demands[0][0]).
				In(t.Name).
				Fixf("SET GLOBAL %s = OFF; or leave the table out with --exclude", demands[0][0])
		}
		place := d.Place(t)
		names := []string{place.Schema, place.Table}
		for _, c := range t.Columns {
			names = append(names, c.Name)
		}
		for _, name := range names {
			if why := badName(name); why != "" {
				found.Addf(problem.Config, "%s: the name %s %s", t.Name, sqltext.Ident(name), why).In(t.Name).
					Fixf("rename it at the source, or leave the table out with --exclude")
			}
		}
		if !checked[place.Schema] && badName(place.Schema) == "" {
			checked[place.Schema] = true
			p, err := d.checkGrants(ctx, c, place.Schema)
			if err != nil {
				return nil, err
			}
			if p != nil {
				found = append(found, p.In(t.Name))
			}
		}
	}
	return found, nil
}

func (d *dialect) Check(ctx context.Context, c sqltarget.Conn) ([]*problem.Problem, error) {
	rows, err := c.Query(ctx, "SELECT @@read_only, @@log_bin AND @@sql_log_bin AND @@binlog_format = 'STATEMENT'")
	if err != nil {
		return nil, err
	}
	var found problem.List
	if rows[0][0] != "0" && rows[0][0] != "OFF" {
		found.Addf(problem.Config, "%s is read-only", d.Address()).Fixf("connect to the primary")
	}
	if rows[0][1] == "1" {
		found.Addf(problem.Config, "binlog_format is STATEMENT on %s, which cannot log all that a sync writes",
			d.Address()).
			Fixf("SET GLOBAL binlog_format = 'ROW'")
	}
	p, err := d.checkGrants(ctx, c, d.Schema)
	if p != nil {
		found = append(found, p)
	}
	return found, err
}

// checkGrants tries statements on a table that is not there. The server looks at
// the privilege first, whichever role or wildcard it comes from.
func (d *dialect) checkGrants(ctx context.Context, c sqltarget.Conn, schema string) (*problem.Problem, error) {
	none := wire.Quote(change.Name{Schema: schema, Table: "millrace_stage_none"})
	var lacking []string
	for _, try := range [][2]string{
		{"SELECT", "SELECT 1 FROM @"},
		{"INSERT", "INSERT INTO @ VALUES ()"},
		{"UPDATE", "UPDATE @ SET c = 1"},
		{"DELETE", "DELETE FROM @"},
		{"CREATE", "CREATE TABLE @ (c int, c int)"}, {"DROP", "DROP TABLE @"}, {"ALTER", "ALTER TABLE @ FORCE"},
		{"CREATE TEMPORARY TABLES", "CREATE TEMPORARY TABLE @ (c int, c int)"},
	} {
		if _, err := c.Query(ctx, strings.Replace(try[1], "@", none, 1)); wire.IsDenied(err) {
			lacking = append(lacking, try[0])
		} else if wire.ErrorCode(err) == 0 && err != nil {
			return nil, err
		}
	}
	if len(lacking) == 0 {
		return nil, nil
	}
	return problem.Newf(problem.Config, "%s may not do all that a sync does in the target's database %s", d.Account,
		schema).
		Runf("GRANT %s ON %s.* TO %s", strings.Join(lacking, ", "), wire.Ident(schema), d.Account), nil
}

// indexNames lists the indexes that a table has.
func indexNames(ctx context.Context, c sqltarget.Conn, table change.Name) (has func(string) bool, err error) {
	rows, err := c.Query(ctx, "SHOW INDEX FROM "+wire.Quote(table))
	return func(name string) bool {
		return slices.ContainsFunc(rows, func(r []string) bool { return strings.EqualFold(r[2], name) })
	}, err
}

// CreateIndexes leaves out those that an interrupted run has built. The key is declared with its table.
func (d *dialect) CreateIndexes(
	ctx context.Context, c sqltarget.Conn, table change.Name, _ *change.Table, _ bool, indexes []change.Index,
) (stmts []string, _ error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	has, err := indexNames(ctx, c, table)
	var together []string
	for _, index := range indexes {
		switch {
		case has(index.Name):
		case index.Constraint: // InnoDB builds one FULLTEXT index at a time
			stmts = append(stmts, "ALTER TABLE "+wire.Quote(table)+" ADD "+index.Body)
		case index.Unique:
			together = append(together, "ADD UNIQUE "+wire.Ident(index.Name)+" "+index.Body)
		default:
			together = append(together, "ADD INDEX "+wire.Ident(index.Name)+" "+index.Body)
		}
	}
	if len(together) > 0 {
		stmts = append(stmts, "ALTER TABLE "+wire.Quote(table)+" "+strings.Join(together, ", "))
	}
	return stmts, err
}

func (d *dialect) CompleteTable(context.Context, sqltarget.Conn, *change.Table) ([]string, error) {
	return nil, nil
}

func (d *dialect) DropIndex(
	ctx context.Context, c sqltarget.Conn, t *change.Table, index change.Index,
) ([]string, error) {
	has, err := indexNames(ctx, c, d.Place(t))
	if !has(index.Name) || index.Name == catalog.PrimaryIndex {
		return nil, err
	}
	return []string{"ALTER TABLE " + wire.Quote(d.Place(t)) + " DROP INDEX " + wire.Ident(index.Name)}, nil
}
