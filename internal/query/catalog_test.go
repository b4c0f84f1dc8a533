package query

import (
	"testing"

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
