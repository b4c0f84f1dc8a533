package query

import (
	"testing"

	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/testenv"
)

func TestTheCatalogHasTheSourcesForeignKeysAndComments(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"mariadb", "sqlite"} {
		db := testenv.New(t, engine)
		db.Exec("CREATE TABLE parent (a int, b int, PRIMARY KEY (a, b))")
		db.Exec(`CREATE TABLE child (id int PRIMARY KEY, y int, x int,
			FOREIGN KEY (x, y) REFERENCES parent (a, b) ON DELETE CASCADE)`)
		comments := ""
		if engine != "sqlite" {
			db.Exec("ALTER TABLE child COMMENT 'Children', MODIFY id int COMMENT 'Their number'")
			comments = "Children Their number"
		}
		r := newRig(t, map[string]*testenv.DB{"db": db})
		r.want(`SELECT conrelid::regclass::text ~ 'child$', conkey, confrelid::regclass::text ~ 'parent$', confkey,
			confdeltype FROM pg_constraint WHERE contype = 'f'`, "t|{3,2}|t|{1,2}|c")
		r.want("SELECT description FROM pg_description ORDER BY objsubid", comments)
	}
}

func TestTheCatalogDescribesKeysAsPostgreSQLDoes(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE parent_pkey (only_column int);
		CREATE TABLE parent (a int, b int, PRIMARY KEY (a, b));
		CREATE TABLE child (x int, " ON DELETE NO ACTION" int,
			CONSTRAINT swapped FOREIGN KEY (x, " ON DELETE NO ACTION") REFERENCES parent (b, a) ON UPDATE CASCADE)`)
	r := newRig(t, map[string]*testenv.DB{"db": db})
	for sql, want := range map[string]string{
		`SELECT position_in_unique_constraint FROM information_schema.key_column_usage
			WHERE constraint_name = 'swapped' ORDER BY ordinal_position`: "2 1",
		"SELECT unique_constraint_name FROM information_schema.referential_constraints": "parent_pkey1",
		`SELECT relname, relkind FROM pg_constraint JOIN pg_class c ON c.oid = conindid
			WHERE contype = 'f'`: "parent_pkey1|i",
		`SELECT attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
			WHERE relname = 'parent_pkey' AND attnum > 0`: "only_column",
		"SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'f'": `FOREIGN KEY ` +
			`(x, " ON DELETE NO ACTION") REFERENCES parent(b, a) ON UPDATE CASCADE`,
	} {
		if got := r.ask(sql).String(); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
		}
	}
}

func TestNamesAreFoundAlongThePath(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.t (id int PRIMARY KEY, code int NOT NULL UNIQUE);
		ALTER TABLE a.t REPLICA IDENTITY USING INDEX t_code_key; CREATE TABLE b.t (id int REFERENCES a.t)`)
	r := newRig(t, map[string]*testenv.DB{"db": db})
	const sql = `SELECT oid::regclass::text, pg_table_is_visible(oid), oid = to_regclass('t'), relhastriggers
		FROM pg_class WHERE relname = 't' ORDER BY relnamespace::regnamespace::text`
	for path, want := range map[string]string{
		`"db.a", "db.b"`: `t|t|t|t "db.b".t|f|f|t`, `"db.b", "db.a"`: `"db.a".t|f|f|t t|t|t|t`,
	} {
		request := asking(sql)
		request.Session.Changed = map[string]string{pgcatalog.SearchPath: path}
		if a, err := r.try(t.Context(), request); err != nil || a.String() != want {
			t.Error(path, a, err)
		}
	}
	r.want("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contype = 'p'", "PRIMARY KEY (id)")
	r.want(
		"SELECT to_regtype('integer'), to_regtype('pg_catalog.int4[]'), to_regtype('none'), to_regnamespace('PUBLIC')",
		"integer|integer[]|<null>|public",
	)
}
