package query

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/testenv"
)

// The team red is open to all. Rows of the team blue are hidden, and only they make the expressions of these tests
// fail.
const (
	people = `CREATE TABLE p (id int, team varchar(9), note varchar(20), big bigint);
		INSERT INTO p VALUES (1, 'red', '10', 1), (2, 'blue', 'hidden-value', 4711081547110815000), (3, 'red', '30', 3)`
	openTeams = "CREATE TABLE teams (team varchar(9)); INSERT INTO teams VALUES ('red')"
)

func asReader(sql string) Request {
	request := asking(sql)
	request.Asker = reader("ann")
	return request
}

func reader(name string) Asker {
	isAmong := func(readers []string) bool { return slices.Contains(readers, name) }
	return Asker{Name: name, May: isAmong, Named: isAmong}
}

func quotesHiddenRow(err error) bool {
	return strings.Contains(fmt.Sprint(err), "hidden-value") || strings.Contains(fmt.Sprint(err), "47110815")
}

func newPeople(t *testing.T, engine string) *rig {
	s := testenv.New(t, engine)
	o := testenv.New(t, "sqlite")
	s.Exec(people + "; " + openTeams)
	o.Exec(openTeams)
	return newRig(t, map[string]*testenv.DB{"s": s, "o": o})
}

func readable(query, mode string) View {
	return View{Query: query, Readers: []string{"ann"}, Cache: cache.Settings{Mode: mode, Size: 1 << 20}}
}

// readerQueries all give the ids 1 and 3 if they run only on the rows of the view.
var readerQueries = []string{
	"SELECT id FROM v WHERE note::int > 0 ORDER BY id",
	"SELECT id FROM v WHERE note::numeric = 10 OR note::numeric = 30 ORDER BY id",
	"SELECT id FROM v WHERE big * 4 > 0 AND id > 0 ORDER BY id",
	"SELECT id FROM v WHERE big::int > 0 ORDER BY id",
	"SELECT id FROM v WHERE big < 9.000000000000000000000000000000000001 ORDER BY id",
	"SELECT id FROM v WHERE CASE WHEN note = 'hidden-value' THEN 1 / (id - 2) > 0 ELSE true END ORDER BY id",
	"SELECT id FROM v WHERE CASE WHEN note = 'hidden-value' THEN id = 1 / 0 ELSE true END ORDER BY id",
	"SELECT id FROM v WHERE 10 / (id - 2) <> 0 AND 1.0 / (id - 2) <> 0 ORDER BY id",
	"SELECT id FROM (SELECT id, rank() OVER (ORDER BY note::int) AS place FROM v) WHERE place < 3 ORDER BY id",
	"SELECT a.id FROM v a LEFT JOIN v b ON a.id = b.id GROUP BY 1 HAVING sum(10 / (b.id - 2)) <> 0 ORDER BY 1",
	"SELECT id FROM (SELECT id FROM v ORDER BY 10 / (id - 2) LIMIT 2) ORDER BY id",
	"SELECT id FROM v WHERE note::int > 0 AND random() < 2 ORDER BY id",
	"SELECT id FROM (SELECT id, note::int AS n FROM v) WHERE n > 0 ORDER BY id",
	"SELECT id FROM v JOIN generate_series(0, 99) r(n) ON n = note::int ORDER BY id",
	"SELECT a.id FROM v a JOIN v b ON a.big * 4 = b.big * 4 ORDER BY 1",
	"SELECT id FROM v GROUP BY id HAVING sum(big * 4) > 0 ORDER BY id",
	"SELECT id FROM v ORDER BY big * 4 LIMIT 2",
	"SELECT id FROM v WHERE (SELECT sum(CASE WHEN id IN (1, 2) THEN 1e308::float8 ELSE 0::float8 END) FROM v) > 0 " +
		"ORDER BY id",
	"SELECT id FROM v WHERE (SELECT sum(CASE WHEN id IN (1, 2) THEN 9000000000000000000 ELSE 0 END) FROM v) > 0 " +
		"ORDER BY id",
	"SELECT id FROM v, LATERAL (SELECT note::int AS n) WHERE n > 0 ORDER BY id",
	"WITH w AS (SELECT * FROM v UNION ALL SELECT * FROM v) SELECT DISTINCT id FROM w WHERE note::int > 0 ORDER BY id",
	"SELECT n FROM generate_series(0, 9) r(n) WHERE EXISTS (SELECT * FROM v WHERE id = n AND note::int > 0) ORDER BY n",
}

func TestAReadersExpressionsSeeOnlyTheRowsOfAView(t *testing.T) {
	t.Parallel()
	const across = "SELECT id, note, big FROM s.p WHERE team || '' IN (SELECT team FROM o.teams)"
	const within = "SELECT id, note, big FROM s.p JOIN s.teams USING (team)"
	for name, test := range map[string]struct{ engine, query, mode string }{
		"across sources": {"postgres", across, ""},
		"in postgres":    {"postgres", within, ""},
		"in mariadb":     {"mariadb", within, ""},
		"in duckdb":      {"duckdb", within, ""},
		"through a view": {"sqlite", "SELECT * FROM below", ""},
		"over a cache": {
			"sqlite",
			"SELECT id, note, big FROM kept JOIN (SELECT min(team) AS team FROM kept WHERE id = 1) USING (team)", "",
		},
		"partial cache": {"sqlite", across, cache.Partial},
		"full cache":    {"sqlite", across, cache.Full},
		"live cache":    {"sqlite", across, cache.Live},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newPeople(t, test.engine)
			kept := View{Query: "SELECT * FROM s.p", Cache: cache.Settings{Mode: cache.Partial, Size: 1 << 20}}
			r.define(map[string]View{"v": readable(test.query, test.mode), "below": {Query: across}, "kept": kept})
			if test.mode == cache.Live {
				r.load()
			}
			for _, sql := range readerQueries {
				for _, plain := range []bool{false, true} {
					request := asReader(sql)
					request.Plain = plain
					if a, err := r.try(t.Context(), request); err != nil || a.String() != "1 3" || a.Notes != nil {
						t.Errorf("%s (plain: %v)\n got: %s, %v, %v", sql, plain, a, a.Notes, err)
					}
				}
			}
			r.refuses(asReader("SELECT (note || 'x')::int FROM v WHERE id = 1"), "10x")
		})
	}
}

func TestAViewsOwnFailureQuotesNoRowToAReader(t *testing.T) {
	t.Parallel()
	r := newPeople(t, "postgres")
	const failing = "SELECT id FROM s.p WHERE note::int > 0"
	for _, mode := range []string{"", cache.Partial, cache.Full} {
		r.define(map[string]View{"v": readable(failing, mode)})
		if _, err := r.try(t.Context(), asking("SELECT * FROM v")); !quotesHiddenRow(err) {
			t.Fatal("an editor is told", err)
		}
		reader := asReader("SELECT * FROM v")
		_, err := r.try(t.Context(), reader)
		if err == nil || quotesHiddenRow(err) || !strings.Contains(err.Error(), "the cause is not shown") {
			t.Error(mode, err)
		}
		if mode == cache.Full {
			caches, _ := r.Caches(t.Context(), reader.Asker)
			_, err := r.Load(t.Context(), reader.Asker, "v")
			if err == nil || quotesHiddenRow(fmt.Errorf("%v %w", caches, err)) {
				t.Error(caches, err)
			}
		}
	}
}

func TestASourcesFailureQuotesNoRowToAReader(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(people + "; CREATE VIEW numbers AS SELECT id, note::int AS n FROM p")
	r := newRig(t, map[string]*testenv.DB{"s": db})
	r.define(map[string]View{"v": readable("SELECT id FROM s.numbers WHERE n > 0", "")})
	r.refuses(asking("SELECT * FROM v"), "hidden-value")
	r.refuses(asReader("SELECT * FROM v"), "the cause is not shown")
}

func TestAReaderIsNotToldWhatSourcesSend(t *testing.T) {
	t.Parallel()
	r := newPeople(t, "sqlite")
	r.define(map[string]View{
		"v": readable("SELECT id, note FROM s.p WHERE team || '' IN (SELECT team FROM o.teams)", ""),
	})
	for _, sql := range []string{"SELECT * FROM v WHERE note = 'hidden-value'",
		"EXPLAIN SELECT * FROM v WHERE note = 'hidden-value'"} {
		a, err := r.try(t.Context(), asReader(sql))
		if err != nil || a.Plan != nil || strings.Contains(a.String(), " sent ") {
			t.Error(a, a.Plan, err)
		}
	}
}

// planOf returns what sources are sent for a reader's query, which the reader is not shown.
func (r *rig) planOf(sql string) string {
	request := asReader(sql)
	session, err := r.current().namespace.Begin(request.Asker.Restrict(r.t.Context()), request)
	must(r.t, err)
	defer session.Abort(nil)
	statement, err := binder.Parse(sql)
	must(r.t, err)
	prepared, err := session.Prepare(statement, binder.ForAnswer)
	must(r.t, err)
	columns, err := session.Describe(prepared.Query)
	must(r.t, err)
	statements, err := session.Statements(prepared.Query, columns)
	must(r.t, err)
	return strings.Join(statements, "\n")
}

func TestWhatCannotFailIsStillSentToTheSource(t *testing.T) {
	t.Parallel()
	r := newPeople(t, "postgres")
	r.define(map[string]View{"v": readable("SELECT id, note, big FROM s.p WHERE team = 'red'", "")})
	for sql, want := range map[string]string{
		"SELECT note::int FROM v WHERE id = 77":                            "= 77",
		"SELECT id FROM v WHERE id IN ('77', 78) AND note::int > 0":        "77",
		"SELECT id FROM v WHERE note ILIKE 'a%' AND big * 4 > 0":           "LIKE 'a%'",
		"SELECT id FROM v WHERE note LIKE 'a%' AND big * 4 > 0":            "LIKE 'a%'",
		"SELECT note, round(sum(big) / 2) FROM v WHERE id > 1 GROUP BY 1":  "GROUP BY",
		"SELECT a.id FROM v a JOIN v b ON a.id = b.big ORDER BY 1 LIMIT 5": "LIMIT 5",
	} {
		if sent := r.planOf(sql); !strings.Contains(sent, want) || strings.Contains(sent, "* 4") {
			t.Errorf("%s\nsends %s", sql, sent)
		}
	}
}

// Whether a sum overflows would tell a reader one bit of a hidden row with each query.
func TestASumDoesNotOverflowOnHiddenRows(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"postgres", "sqlite"} {
		s := testenv.New(t, engine)
		o := testenv.New(t, "duckdb")
		s.Exec(people + ", (4, 'blue', 'hidden-value', 4)")
		o.Exec(openTeams)
		r := newRig(t, map[string]*testenv.DB{"s": s, "o": o})
		r.define(map[string]View{
			"v": readable("SELECT id, note FROM s.p WHERE team || '' IN (SELECT team FROM o.teams)", ""),
		})
		for _, large := range []string{
			"1e308::float8", "9000000000000000000", strings.Repeat("9", 38) + "::decimal(38,0)",
		} {
			sql := fmt.Sprintf("SELECT sum(CASE WHEN id IN (2, 4) THEN %s END) IS NULL FROM v", large)
			if a, err := r.try(t.Context(), asReader(sql)); err != nil || a.String() != "t" {
				t.Errorf("%s: %s gives %v, %v", engine, sql, a, err)
			}
		}
	}
}

func TestAReadersTimeZoneDoesNotMoveTheBoundsOfAView(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE t (id int, at timestamptz);
		INSERT INTO t VALUES (1, '2024-03-06 23:00+00'), (2, '2024-03-07 01:00+00')`)
	r := newRig(t, map[string]*testenv.DB{"s": db})
	for _, condition := range []string{"at < '2024-03-07'", "at::date < date '2024-03-07'"} {
		r.define(map[string]View{"v": readable("SELECT id FROM s.t WHERE "+condition, "")})
		request := asReader("SELECT * FROM v")
		request.Session.Changed = map[string]string{pgcatalog.TimeZone: "America/Los_Angeles"}
		if a, err := r.try(t.Context(), request); err != nil || a.String() != "1" {
			t.Error(condition, a, err)
		}
	}
}
