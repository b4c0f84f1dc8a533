package e2e

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

func TestDuckDBKeepsItsIndexesAfterAKill(t *testing.T) {
	p := shared(t, "duckdb", threeRows)
	p.sync()
	p.target.Exec(`CREATE TABLE mine (twice AS (2 * n), n bigint); INSERT INTO mine FROM range(50000);
		CREATE INDEX by_n ON mine (n);
		CREATE MACRO next(x) AS x + 1; CREATE INDEX by_next ON t (next(id))`)
	// This leaves what a kill does: a row that is only in the file's log.
	p.target.Exec("PRAGMA disable_checkpoint_on_shutdown; INSERT INTO mine VALUES (70000)")
	_, err := os.Stat(strings.Replace(p.target.Name, "?", ".wal?", 1))
	must(t, err)
	p.sync()
	p.target.Want("SELECT count(*) FROM mine WHERE n = 70000", "1")
}

func TestASyncGoesOnInACompactedDuckDBFile(t *testing.T) {
	p := shared(t, "duckdb", threeRows)
	p.sync()
	p.source.Exec("UPDATE t SET v = 'new' WHERE id = 1")
	compact := p.state + "/compact.duckdb"
	p.target.Exec("CHECKPOINT; ATTACH '" + compact + "' AS compact; COPY FROM DATABASE f TO compact; DETACH compact")
	must(t, os.Rename(compact, p.target.Name))
	p.did("sync", "public.t updated 1")
	p.same()
}

func TestDuckDBFreesDeletedRows(t *testing.T) {
	p := shared(t, "duckdb", "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 30000)")
	p.sync()
	p.source.Exec("TRUNCATE t")
	p.sync()
	p.target.Want("SELECT count(*) FROM pragma_storage_info('t')", "0")
}

func TestACopyInDuckDBHasItsKeyAsASource(t *testing.T) {
	p := shared(t, "duckdb", `CREATE TABLE t (a int, n int, b text, PRIMARY KEY (b, a));
		INSERT INTO t VALUES (1, 1, 'x')`)
	p.sync()
	// The column is renamed in place, and the table is written anew once with its rows and once from a new copy.
	for _, alter := range []string{"RENAME a TO id", "ALTER id TYPE bigint", "ALTER n TYPE text"} {
		p.source.Exec("ALTER TABLE t " + alter)
		p.sync()
		p.target.Want("SELECT count(comment) FROM duckdb_columns() WHERE table_name = 't'", "2")
	}
	p.start("drop").exits(0)

	onward := newPair(t, p.target, testenv.New(t, "sqlite"))
	onward.run("sync")
	onward.target.Want("SELECT name FROM pragma_table_info('t') WHERE pk > 0 ORDER BY pk", "b id")
	p.target.Exec("UPDATE t SET n = 'two'")
	onward.did("sync", "main.t updated 1")
}

// The file is put into the form of the state's first version. TestUpgrade has files that the release itself wrote.
func TestDuckDBTablesLoseTheIndexesOfTheFirstVersion(t *testing.T) {
	p := shared(t, "duckdb", `CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a');
		CREATE TABLE mine (id int PRIMARY KEY)`)
	p.target.Exec("CREATE TABLE mine (id int PRIMARY KEY)")
	p.sync()
	const keys = "SELECT table_name FROM duckdb_constraints() WHERE constraint_type = 'PRIMARY KEY' " +
		"AND table_name NOT LIKE 'millrace%' ORDER BY 1"
	p.target.Exec("ALTER TABLE t ADD PRIMARY KEY (id)")
	p.did("sync", "")
	p.target.Want(keys, "mine t")

	p.target.Exec("UPDATE millrace_syncs SET version = 1; COMMENT ON COLUMN t.id IS NULL")
	p.source.Exec("INSERT INTO t VALUES (2, 'b')")
	p.did("sync", "public.t inserted 1")
	p.target.Want(keys, "mine")
	p.target.Want("SELECT version FROM millrace_syncs", "2")
	p.same()
}

func TestChangesGatherWholeForDuckDB(t *testing.T) {
	p := shared(t, "duckdb", "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0)")
	p.sync()
	sync := p.follow()
	for round := 1; round <= 2; round++ {
		for range 20 {
			p.source.Exec("UPDATE t SET n = n + 1 WHERE id = 1; UPDATE t SET n = n - 1 WHERE id = 2")
		}
		sync.eventually(func() error {
			rows, err := p.target.Try("SELECT max(n), sum(n)::int FROM t")
			if err != nil {
				return err
			}
			if rows[0][1] != "0" {
				t.Fatal("a part of a transaction has arrived")
			}
			if rows[0][0] != strconv.Itoa(20*round) {
				return errors.New("changes are missing")
			}
			return nil
		})
	}
	p.source.Exec("DELETE FROM t WHERE id = 1")
	p.start("compare").exits(0)
	sync.interrupt()
}

func TestAPassOverManyColumnsReachesDuckDBInParts(t *testing.T) {
	var columns string
	for i := range 160 {
		columns += ", c" + strconv.Itoa(i) + " int"
	}
	for _, engine := range []string{"postgres", "mariadb"} {
		t.Run(engine, func(t *testing.T) {
			p := between(t, engine, "duckdb",
				"CREATE TABLE a (id int PRIMARY KEY"+columns+"); CREATE TABLE b (id int PRIMARY KEY, n int)")
			p.target.Exec("CREATE TABLE b (id int, n int CHECK (n > 0))")
			p.sync()
			p.source.Exec("INSERT INTO a (id) VALUES (1)")
			p.source.Exec("INSERT INTO b VALUES (1, 0)")
			p.start("sync").exits(3, "id=1")
			p.target.Want("SELECT id FROM a", "1")

			p.target.Exec("DROP TABLE b; CREATE TABLE b (id int, n int)")
			p.sync()
		})
	}
}

func TestOneTransactionOverManyColumnsReachesDuckDB(t *testing.T) {
	var columns, create, change string
	for i := range 20 {
		columns += ", c" + strconv.Itoa(i) + " int"
	}
	for i := range 16 {
		table := "t" + strconv.Itoa(i)
		create += "CREATE TABLE " + table + " (id int PRIMARY KEY, v text COMPRESSION lz4" + columns + ");" +
			"INSERT INTO " + table + " VALUES (0);"
		change += "INSERT INTO " + table + " SELECT max(id) + 1 FROM " + table + ";" +
			"UPDATE " + table + " SET c0 = txid_current() WHERE id = 0;"
	}
	p := shared(t, "duckdb", create)
	p.run("sync")
	const failed = "failed under a limit of memory"
	p.source.Exec(change)
	if said := p.start("sync").exits(0).stderr.String(); strings.Contains(said, failed) {
		t.Error(said)
	}
	p.same()

	// DuckDB pins all these values at once, which the limit has no room for.
	p.source.Exec(change + "INSERT INTO t0 SELECT i, repeat(md5(i::text), 2000) FROM generate_series(10, 1200) i")
	p.start("sync").exits(0, failed)
	for _, table := range []string{"t0", "t15"} {
		summary := "SELECT count(*), max(c0), max(length(v)) FROM " + table
		p.target.Want(summary, p.source.Text(summary))
	}
}

func TestRowsOf50MBReachDuckDBAtTheFirstTry(t *testing.T) {
	p := shared(t, "duckdb", `CREATE TABLE t (id int PRIMARY KEY, v text COMPRESSION lz4);
		INSERT INTO t SELECT i, repeat(md5(i::text), 1600000) FROM generate_series(1, 4) i`)
	if said := p.start("sync").exits(0).stderr.String(); strings.Contains(said, "memory") {
		t.Error(said)
	}
	const digests = "SELECT md5(v) FROM t ORDER BY id"
	p.target.Want(digests, p.source.Text(digests))
}
