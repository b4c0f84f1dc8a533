package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/testenv"
)

func (h *hub) query(sql string, flags ...string) *process {
	return (&pair{t: h.t}).launch("query", append([]string{"query", sql, "--hub", "http://" + h.address}, flags...))
}

// selects checks the rows, without the heading.
func (h *hub) selects(sql, csv string) {
	h.t.Helper()
	_, rows, _ := strings.Cut(h.query(sql, "--format", "csv").exits(0).stdout.String(), "\n")
	if strings.Join(strings.Fields(rows), " ") != csv {
		h.t.Fatalf("%s\n got: %s\nwant: %s", sql, rows, csv)
	}
}

// asLocation spells the hub as another one's location.
func (h *hub) asLocation(name string) string {
	return fmt.Sprintf("  %s: {url: 'millrace://admin:%s@%s/default'}\n", name, testenv.Password, h.address)
}

func TestQueryWithoutAServer(t *testing.T) {
	p := shared(t, "sqlite", threeRows)
	p.target.Exec("CREATE TABLE u (id integer, note text); INSERT INTO u VALUES (1, '=1+1'), (2, NULL), (4, 'x')")
	run := func(args ...string) *process {
		return p.launch("query",
			append([]string{"query", "--location", "a=" + p.source.URL, "--location", "b=" + p.target.URL}, args...))
	}
	const sql = "SELECT t.id, v, note FROM a.public.t JOIN b.u USING (id) ORDER BY 1"
	run(sql).exits(0, "id  v  note\n1   a  =1+1\n2   b  NULL\n")
	run(sql, "--format", "csv").exits(0, `1,"a","'=1+1"`)
	run(sql, "--format", "json").exits(0, `[2,"b",null]`)
	run("EXPLAIN "+sql).exits(0, "b sent", "The answer has 2 rows")
	run("SELECT nothing FROM a.t").exits(2, `column "nothing" does not exist (at character 8)`)
	run("SELECT * FROM a.nothing").exits(2, "a has no table nothing")
	run("DELETE FROM a.t").exits(2, "only one SELECT")
	file := (&hub{t: t}).file(fmt.Sprintf(
		"locations: {c: {url: %q}}\nviews: {w: {query: SELECT max(v) FROM c.t, cache: {mode: live}}}", p.source.URL))
	run("SELECT * FROM w", "--config", file).exits(0, "max\nc\n")
	p.leftNothing()
}

func TestQueriesOnAHub(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	near := testenv.New(t, "mariadb")
	far := testenv.Counting(t, "postgres")
	near.Exec(threeRows)
	far.Exec("CREATE TABLE n (id int PRIMARY KEY); INSERT INTO n SELECT generate_series(1, 5000); " +
		"CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(600); ANALYZE")
	locations := behind(h.startAgent(far.URL).link,
		fmt.Sprintf("locations:\n  near: {url: %q}\n  far: {url: %q}\n", near.URL, far.URL), far)
	h.apply(locations + `views:
  pairs: {query: "SELECT v, id FROM near.t JOIN far.n USING (id) WHERE v <> 'b'"}
  kept: {query: SELECT * FROM pairs, cache: {mode: full}}
  current: {query: SELECT * FROM pairs, cache: {mode: live}}`)
	h.selects("SELECT * FROM pairs ORDER BY 1", `"a",1 "c",3`)
	if far.Sent() != 2 {
		t.Fatal("the keys were not sent through the agent")
	}
	h.do("cache load kept").exits(0, "ready")
	far.Exec("DELETE FROM n WHERE id = 1")
	h.restart()
	h.query("SELECT * FROM kept").exits(0, "a  1", "kept comes from its full cache")
	h.do("cache load current").exits(0, "ready")
	h.selects("SELECT * FROM current", `"c",3`)
	h.do("cache clear kept").exits(0, "empty")
	h.do("cache list").exits(0, "current", "kept")
	h.selects("SELECT * FROM kept", `"c",3`)

	const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() " +
		"AND wait_event = 'PgSleep'"
	slow := h.query("SELECT * FROM far.slow")
	far.Await(sleeping, "1")
	slow.kill()
	far.Await(sleeping, "0")

	h.do("apply "+h.file(locations+"views: {a: {query: SELECT * FROM b}, b: {query: SELECT * FROM a}}")).exits(2,
		"stands on itself")
	h.apply(locations)
	far.Want("SELECT slot_name"+slots+" UNION ALL SELECT pubname FROM pg_publication", "")
}

func TestAHubDelegatesToAnother(t *testing.T) {
	t.Parallel()
	remote := startHub(t)
	h := startHub(t)
	db := testenv.Counting(t, "postgres")
	// Views, so that their 15 million rows need no time to be written.
	db.Exec(`CREATE VIEW sales AS SELECT generate_series(1, 10000000) AS id; CREATE VIEW goods AS SELECT g AS id,
		g % 250 AS kind FROM (SELECT generate_series(1, 5000000) AS g) AS s;
		CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)`)
	shares := fmt.Sprintf("locations:\n  db: {url: %q}\n%sviews:\n  sales: {query: SELECT * FROM db.sales}\n  "+
		"goods: {query: "+
		"SELECT * FROM db.goods}\n  kept: {query: SELECT * FROM db.t, cache: {mode: full}}\n", db.URL,
		h.asLocation("back"))
	remote.apply(shares + "  round: {query: SELECT 1}")
	h.apply("locations:\n" + remote.asLocation("site") + "views: {round: {query: SELECT * FROM site.round}}")
	remote.apply(shares + "  round: {query: SELECT * FROM back.round}")

	var answer struct {
		Rows [][]json.Number
		queryapi.Summary
	}
	out := h.query("SELECT s.id, s.id / 2 FROM site.sales s JOIN site.goods g USING (id) WHERE g.kind = 0", "--json").
		exits(0).stdout.String()
	must(t, json.Unmarshal([]byte(out), &answer))
	sent := db.Sent()
	if len(answer.Rows) != 20000 || len(answer.Plan) != 1 || answer.Plan[0].Rows != 20000 || sent != 20000 {
		t.Fatal(len(answer.Rows), answer.Plan, sent)
	}
	h.query(`SELECT sum(id) FROM site.kept JOIN site."db.public".t USING (id) JOIN generate_series(0, 9) r(id)
		USING (id)`).
		exits(0, "sum\n3", "kept comes from its full cache")
	h.query("SELECT * FROM round").exits(2, "stands on itself")
	remote.kill()
	h.query("SELECT * FROM site.kept").exits(3, "no hub answers")
}

func TestAnotherHubsCacheTellsItsAgeToAQueryThatStopsEarly(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	h.apply("views: {kept: {query: 'SELECT * FROM generate_series(0, 2000000) t(n)', cache: {mode: full}}}")
	site := fmt.Sprintf("site=millrace://admin:%s@%s/default", testenv.Password, h.address)
	(&pair{t: t}).launch("query", []string{
		"query", "--location", site, "SELECT n FROM site.kept WHERE n / 2 >= (SELECT count(*) FROM pg_am) LIMIT 1",
	}).exits(0, "kept comes from its full cache")
}
