package odbc

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// database is a connection, and what is known of its other end.
type database struct {
	*conn
	options  connector.Options
	postgres bool
	// schema is the default one, or empty where there are none.
	schema, quote string
}

// Unless it is told otherwise, PostgreSQL's driver holds a whole result in memory, and changes line ends and booleans.
const postgresSettings = ";UseDeclareFetch=1;Fetch=1000;BoolsAsChar=0;LFConversion=0;UseServerSidePrepare=1;ByteaAsLongVarBinary=1;Protocol=7.4-1"

func (l *location) open(ctx context.Context, o connector.Options) (_ *database, err error) {
	db := &database{options: o}
	if db.conn, err = l.connect(l.text, o); err != nil {
		return nil, err
	}
	name := narrow(db.info(dbmsName))
	switch db.postgres, db.quote = name == "PostgreSQL", strings.TrimSpace(narrow(db.info(quoteChar))); {
	case db.postgres:
		db.Close()
		if db.conn, err = l.connect(strings.TrimSuffix(l.text, ";")+postgresSettings, o); err != nil {
			return nil, err
		} else if err = db.exec(ctx, "SET TimeZone = UTC; SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET row_security = off"); err == nil {
			err = db.query(ctx, "SELECT current_schema()", func(row []string) { db.schema = cmp.Or(row[0], "public") })
		}
	case name == "Microsoft SQL Server":
		db.schema = "dbo"
	case slices.Max(db.info(schemaUsage)) > 0:
		db.schema = narrow(db.info(userName))
	}
	if err = cmp.Or(err, db.manual()); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

func (db *database) DefaultSchema() string { return cmp.Or(db.schema, "main") }

func (db *database) ident(name string) string {
	return db.quote + strings.ReplaceAll(name, db.quote, db.quote+db.quote) + db.quote
}

func (db *database) relation(name change.Name) string {
	if db.schema == "" {
		return db.ident(name.Table)
	}
	return db.ident(name.Schema) + "." + db.ident(name.Table)
}

// tables lists all, Millrace's too.
func (db *database) tables(ctx context.Context) (names []change.Name, err error) {
	// The driver would list both a partitioned table and its partitions.
	if db.postgres {
		err = db.query(ctx, `SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^pg_' AND nspname <> 'information_schema'`,
			func(row []string) { names = append(names, change.Name{Schema: row[0], Table: row[1]}) })
		return names, err
	}
	err = db.catalog(listTables, "", "", "TABLE", func(row []string) {
		names = append(names, change.Name{Schema: cmp.Or(row[1], db.DefaultSchema()), Table: row[2]})
	})
	return names, err
}

// table is what the catalog says of one.
type table struct {
	columns []column
	key     []int
}

func (t *table) column(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool { return c.Name == name })
}

// describe returns nil for a table that is not there.
func (db *database) describe(name change.Name) (*table, error) {
	t, schema := new(table), name.Schema
	if db.schema == "" {
		schema = ""
	}
	// Names are patterns here, and drivers differ in how they escape.
	loose := strings.NewReplacer(`\`, "_", "%", "_")
	err := db.catalog(listColumns, loose.Replace(schema), loose.Replace(name.Table), "", func(row []string) {
		if row[1] == schema && row[2] == name.Table {
			t.columns = append(t.columns, db.columnOf(row))
		}
	})
	if err != nil || t.columns == nil {
		return nil, err
	}
	key := map[int]int{}
	err = db.catalog(listKeys, schema, name.Table, "", func(row []string) { key[number(row[4])] = t.column(row[3]) })
	for _, place := range slices.Sorted(maps.Keys(key)) {
		t.key = append(t.key, key[place])
	}
	if slices.Contains(t.key, -1) {
		t.key = nil
	}
	return t, err
}

func number(text string) int {
	n, _ := strconv.Atoi(text) // NULL is zero
	return n
}

// selection spells what reads some columns.
func (db *database) selection(columns []column, from change.Name) string {
	terms := make([]string, len(columns))
	for i, c := range columns {
		// The driver would give infinity as a date in 9999, and leave out BC and the zone.
		if terms[i] = db.ident(c.Name); db.postgres && c.Type.Kind != change.Bytes && c.Type.Kind != change.Float {
			terms[i] = "CAST(" + terms[i] + " AS text)"
		}
	}
	return "SELECT " + strings.Join(terms, ", ") + " FROM " + db.relation(from)
}
