package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/testenv"
)

// sharedLake is a bucket with a SQL catalog, which Millrace and Trino both write.
type sharedLake struct {
	catalog *testenv.DB
	store   string
}

func newSharedLake(t *testing.T) sharedLake {
	return sharedLake{testenv.New(t, "postgres"), testenv.Store(t, "s3")}
}

func (l sharedLake) trinoSettings() string {
	folder, query, _ := strings.Cut(l.store, "?")
	options, _ := url.ParseQuery(query)
	return fmt.Sprintf(`iceberg
iceberg.catalog.type=jdbc
iceberg.jdbc-catalog.catalog-name=default
iceberg.jdbc-catalog.driver-class=org.postgresql.Driver
iceberg.jdbc-catalog.connection-url=jdbc:postgresql://127.0.0.1:%d/%s
iceberg.jdbc-catalog.connection-user=postgres
iceberg.jdbc-catalog.connection-password=%[3]s
iceberg.jdbc-catalog.default-warehouse-dir=%[4]s
fs.hadoop.enabled=false
fs.native-s3.enabled=true
s3.endpoint=%[5]s
s3.region=us-east-1
s3.path-style-access=true
s3.aws-access-key=admin
s3.aws-secret-key=%[3]s`, l.catalog.Server.Port, l.catalog.Name, testenv.Password, folder, options.Get("endpoint"))
}

// askTrino returns rows as DB.Text does.
func askTrino(t *testing.T, server *testenv.Server, sql string) string {
	t.Helper()
	rows, err := server.AskTrino(sql)
	must(t, err)
	cell := func(value any) string {
		if value == nil {
			return testenv.Null
		}
		return fmt.Sprint(value)
	}
	return lists.Join(rows, " ", func(row []any) string { return lists.Join(row, "|", cell) })
}

func (l sharedLake) shareWith(t *testing.T, server *testenv.Server) {
	target := &testenv.DB{URL: "iceberg:" + l.store + "&catalog=" + url.QueryEscape(l.catalog.URL)}
	p := newPair(t, testenv.New(t, "postgres"), target)
	p.source.Script(lakeTable)
	p.configure(lakeRule)
	same := func() {
		t.Helper()
		p.run("sync")
		for _, sql := range lakeQueries {
			got := askTrino(t, server, strings.ReplaceAll(sql, "@t", "lake.main.t"))
			p.source.Want(strings.ReplaceAll(sql, "@t", "t"), got)
		}
	}
	p.run("sync")
	// Trino takes statements before it has a node that reads the catalog.
	testenv.Eventually(t, func() error {
		_, err := server.AskTrino("SELECT sum(id) FROM lake.main.t")
		return err
	})
	same()
	const typed = `SELECT CAST(ref AS varchar), CAST(at AS varchar), CAST(born AS varchar), ok, to_hex(bytes), ratio,
		array_join(tags, '+'), (place).city, json_extract_scalar(body, '$.a'), "odd name" FROM lake.main.t WHERE id = 7`
	const want = "8f14e45f-ceea-167a-5a36-dedd4bea2543|2024-01-01 07:00:00.123456 UTC|1900-01-08|false|00FF|1.75|" +
		"x+7|town 7|7|é7"
	if got := askTrino(t, server, typed); got != want {
		t.Fatalf("\n got: %s\nwant: %s", got, want)
	}
	p.source.Script(lakeChanges)
	same()

	// The rows move to other files and positions.
	askTrino(t, server, "ALTER TABLE lake.main.t EXECUTE optimize")
	p.source.Script(lakeChanges + lakeMigration)
	same()
	p.start("compare").exits(0)

	askTrino(t, server, "DELETE FROM lake.main.t WHERE id = 7")
	askTrino(t, server, "UPDATE lake.main.t SET amount = 0 WHERE id = 14")
	p.start("compare").exits(1)
	p.start("compare --repair").exits(0)
	same()

	askTrino(t, server, `CREATE TABLE lake.main.theirs WITH (format = 'PARQUET', partitioning = ARRAY['regionkey'])
		AS SELECT * FROM tpch.tiny.nation`)
	back := newPair(t, target, testenv.New(t, "postgres"))
	back.did("sync --tables theirs --key nationkey", "main.theirs copied 25")
	askTrino(t, server, "UPDATE lake.main.theirs SET name = 'new' WHERE nationkey = 3")
	askTrino(t, server, "DELETE FROM lake.main.theirs WHERE nationkey > 20")
	back.did("sync --tables theirs --key nationkey", "main.theirs updated 1 deleted 4")
	back.target.Want("SELECT * FROM theirs ORDER BY 1",
		askTrino(t, server, "SELECT * FROM lake.main.theirs ORDER BY 1"))

	other := newPair(t, testenv.New(t, "postgres"), target)
	other.source.Exec("CREATE TABLE theirs (id int PRIMARY KEY)")
	other.start("sync").exits(2, "--overwrite")
	back.did("sync --tables theirs --key nationkey", "")
}
