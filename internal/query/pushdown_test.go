package query

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/testenv"
)

// shop has 2,000 orders of 5 items each in PostgreSQL, and their 200 customers and 1,000 older orders in MariaDB. Both
// count the rows that they send.
type shop struct {
	*rig
	pg, maria *testenv.DB
}

func newShop(t *testing.T) shop {
	t.Parallel()
	s := shop{pg: testenv.Counting(t, "postgres"), maria: testenv.Counting(t, "mariadb")}
	s.pg.Exec(`CREATE TABLE orders (id int PRIMARY KEY, customer int NOT NULL, state text, total numeric(9,2),
		day date);
		INSERT INTO orders SELECT g, g % 200 + 1, (ARRAY['new', 'paid', 'Paid', 'sent'])[g % 4 + 1], g / 4.0,
			DATE '2024-01-01' + g % 100 FROM generate_series(1, 2000) g;
		CREATE TABLE items (id int PRIMARY KEY, order_id int, amount int); INSERT INTO items SELECT g, g % 2000 + 1,
			1 FROM generate_series(1, 10000) g; ANALYZE`)
	s.maria.Exec(`CREATE TABLE customers (id int PRIMARY KEY, name varchar(20), land char(2)); INSERT INTO customers
		SELECT seq, concat('c', seq), elt(seq % 4 + 1, 'FR', 'fr', 'DE', 'NL') FROM seq_1_to_200;
		CREATE TABLE orders (id int PRIMARY KEY, customer int NOT NULL, state varchar(9), total decimal(9,2), day date);
		INSERT INTO orders SELECT 5000 + seq, seq % 200 + 1, 'sent', 1, '2020-01-01' FROM seq_1_to_1000;
			ANALYZE TABLE customers, orders`)
	s.rig = newRig(t, map[string]*testenv.DB{"pg": s.pg, "maria": s.maria})
	return s
}

// sends checks an answer, and the rows that the two servers have sent for it.
func (s shop) sends(sql, want string, fromPG, fromMaria int) answer {
	s.t.Helper()
	s.pg.Sent()
	s.maria.Sent()
	a := s.want(sql, want)
	if pg, maria := s.pg.Sent(), s.maria.Sent(); pg != fromPG || maria != fromMaria {
		s.t.Errorf("%s\nthe servers sent %d and %d rows, not %d and %d\n%s", sql, pg, maria, fromPG, fromMaria,
			a.plan())
	}
	return a
}

const allOrders = "SELECT 'now' AS era, * FROM pg.public.orders UNION ALL SELECT 'then', * FROM maria.orders"

func TestNumbersAreNotRoundedUnasked(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec("CREATE TABLE t (i int, n numeric(9,2), s text); INSERT INTO t VALUES (2, 1.01, '1.50')")
	r := newRig(t, map[string]*testenv.DB{"db": db})
	for _, condition := range []string{
		"n = '1.005'", "n IN ('1.005', '7')", "n <= '1005e-3'", "n BETWEEN '0' AND ' 1.009'", "s = '1.5'",
		"n = '1.010'",
		"i > 1.5", "i = 1.5", "s = '1.50'", "n = '1.005'::numeric(3,2)", "1.00051::numeric < 1.001",
		"1.00051::numeric(18,3) = 1.001", "(ARRAY[1.00051]::numeric[])[1] < 1.001",
	} {
		r.want("SELECT i FROM db.t WHERE "+condition, db.Text("SELECT i FROM t WHERE "+condition))
	}
	r.refuses(asking("SELECT i FROM db.t WHERE i = '1.5'"), "invalid input syntax for type integer")
}

func TestRowsSentByTheSources(t *testing.T) {
	s := newShop(t)
	s.define(map[string]View{
		"all_orders": {Query: allOrders},
		"named": {
			Query: "SELECT o.*, c.name, c.land FROM all_orders o JOIN maria.customers c ON c.id = o.customer",
		},
		"sizes": {
			Query: "SELECT o.id, sum(i.amount) AS size FROM pg.orders o JOIN pg.items i ON i.order_id = o.id " +
				"GROUP BY 1",
		},
	})
	for _, c := range []struct {
		sql, want string
		pg, maria int
	}{
		{"SELECT state FROM pg.orders WHERE id = 6", "Paid", 1, 0},
		{"SELECT name FROM maria.customers WHERE land = 'fr' AND id < 6 ORDER BY 1", "c1 c5", 0, 2},
		{"SELECT id FROM pg.orders ORDER BY total DESC LIMIT 2 OFFSET 1", "1999 1998", 2, 0},
		{"SELECT count(*) FROM (SELECT * FROM pg.items LIMIT 7)", "7", 1, 0},
		{"SELECT state, count(*) FROM pg.orders GROUP BY 1 ORDER BY 1", "Paid|500 new|500 paid|500 sent|500", 4, 0},
		{"SELECT DISTINCT land FROM maria.customers ORDER BY 1", "DE FR NL fr", 0, 4},
		{"SELECT avg(total) FROM pg.orders WHERE day < DATE '2024-01-01' + INTERVAL '1' DAY", "262.5000000000000000", 1,
			0},
		{
			"SELECT sum(i.amount) FROM pg.orders o JOIN pg.items i ON i.order_id = o.id WHERE o.state = 'paid'",
			"2500", 1, 0,
		},
		{"SELECT size FROM sizes WHERE id = 9", "5", 1, 0},
		{"SELECT era FROM all_orders WHERE id IN (1, 5001) ORDER BY 1", "now then", 1, 1},
		{"SELECT era, count(*) FROM all_orders GROUP BY 1 ORDER BY 1", "now|2000 then|1000", 1, 1},
		{"SELECT id FROM all_orders ORDER BY id DESC LIMIT 2", "6000 5999", 2, 2},
		// The keys of the small side go to the large one.
		{
			"SELECT max(o.id + c.id) FROM pg.orders o JOIN maria.customers c ON c.id = o.customer WHERE c.name = 'c7'",
			"1813", 10, 1,
		},
		{"SELECT c.name FROM pg.orders o LEFT JOIN maria.customers c ON c.id = o.customer WHERE o.id = 3", "c4", 1, 1},
		{
			"SELECT count(*) FROM pg.orders WHERE customer IN (SELECT id FROM maria.customers WHERE name = 'c7')",
			"10", 1, 1,
		},
		{"SELECT max(id + length(name)) FROM named WHERE name = 'c7'", "5808", 10, 6},
		{
			"SELECT c.land, count(*) FROM pg.orders o JOIN maria.customers c ON c.id = o.customer " +
				"GROUP BY 1 ORDER BY 1 LIMIT 1",
			"DE|500", 200, 200,
		},
		// Arrays, division, time buckets and ILIKE.
		{"SELECT id FROM pg.orders WHERE id = ANY('{3,5,NULL}') ORDER BY 1", "3 5", 2, 0},
		{"SELECT name FROM maria.customers WHERE id = ANY(ARRAY[3, 500])", "c3", 0, 1},
		{"SELECT id FROM pg.orders WHERE id / 2.0 = 1.5", "3", 1, 0},
		{"SELECT id FROM pg.orders WHERE customer > 1 AND total / (customer - 1) > 400", "1601 1801", 2, 0},
		{"SELECT id / 100, count(*) FROM maria.customers GROUP BY 1 ORDER BY 1", "0|99 1|100 2|1", 0, 3},
		{"SELECT state FROM pg.orders GROUP BY 1 ORDER BY avg(total) DESC LIMIT 1", "new", 1, 0},
		{"SELECT count(*) FROM pg.orders GROUP BY date_trunc('month', day) ORDER BY 1", "180 580 620 620", 4, 0},
		{"SELECT count(*) FROM maria.orders GROUP BY date_trunc('week', day)", "1000", 0, 1},
		{"SELECT count(*) FROM pg.orders GROUP BY to_char(day, 'YYYY-Q') ORDER BY 1", "180 1820", 2, 0},
		{"SELECT count(*) FROM pg.orders WHERE state ILIKE 'PA_d'", "1000", 1, 0},
		{"SELECT count(*) FROM maria.customers WHERE land ILIKE 'f%'", "100", 0, 1},
		{"SELECT round(stddev(total), 2) FROM pg.orders", "144.37", 1, 0},
		{"SELECT round(stddev(id::float8)) FROM pg.orders", "577", 1, 0},
		{"SELECT count(*) FROM maria.customers GROUP BY ROLLUP (land) ORDER BY 1", "50 50 50 50 200", 0, 4},
		// PostgreSQL gets nested queries whole.
		{
			"SELECT max(id) FROM (SELECT id, rank() OVER (PARTITION BY state ORDER BY total) FROM pg.orders) " +
				"WHERE rank = 1", "4", 1, 0,
		},
		{"SELECT DISTINCT ON (state) id FROM pg.orders ORDER BY state, total DESC", "1998 2000 1997 1999", 4, 0},
		{"SELECT count(*) FROM (SELECT id FROM pg.items EXCEPT SELECT id FROM pg.orders)", "8000", 1, 0},
		// Groups and limits go below joins between locations.
		{
			"SELECT count(*), count(o.id), sum(o.total) FROM maria.customers c LEFT JOIN pg.orders o " +
				"ON o.customer = c.id AND o.state = 'new'", "650|500|125250.00", 50, 200,
		},
		{
			"SELECT count(*) FROM pg.orders o LEFT JOIN maria.customers c ON c.id = o.customer GROUP BY c.land",
			"500 500 500 500", 200, 200,
		},
		{
			"SELECT c.name FROM pg.orders o LEFT JOIN maria.customers c ON c.id = o.customer " +
				"ORDER BY o.total DESC LIMIT 2", "c1 c200", 2, 2,
		},
		{
			"SELECT c.name FROM maria.customers c JOIN pg.orders o ON c.id = o.customer ORDER BY o.total DESC LIMIT 2",
			"c1 c200", 24, 24,
		},
		{
			"SELECT count(*) FROM (SELECT 1 FROM pg.orders o LEFT JOIN maria.customers c ON c.id = o.id LIMIT 3)",
			"3", 3, 3,
		},
		{
			"SELECT count(*) FROM maria.customers c WHERE NOT EXISTS (SELECT FROM pg.orders WHERE customer = c.id)",
			"0", 200, 200,
		},
		// Keys pass between tables that the query joins only with a third.
		{
			"SELECT count(a.id + b.id) FROM maria.orders c JOIN pg.orders a ON a.id = c.customer " +
				"JOIN pg.items b ON b.order_id = c.customer WHERE a.total < 1", "75", 3 + 15, 15,
		},
		// None of the first rows has a partner, so the query is run again.
		{
			"SELECT o.id FROM pg.orders o JOIN maria.customers c ON c.id = o.id ORDER BY o.total DESC LIMIT 1",
			"200", 22 + 200, 200,
		},
		// The pairs of orders in one state are not made at the source.
		{
			"SELECT count(a.id + b.id + c.id) FROM pg.orders a JOIN pg.orders b ON a.state = b.state " +
				"JOIN maria.customers c ON c.id = a.id AND c.id = b.customer - 1", "1990", 200 + 2000, 200,
		},
		// MariaDB is not sent the length of text.
		{"SELECT min(id) FROM maria.customers WHERE length(name) = 3", "10", 0, 200},
	} {
		s.sends(c.sql, c.want, c.pg, c.maria)
	}

	s.want("SELECT o.id FROM all_orders o JOIN (SELECT id FROM maria.customers UNION ALL "+
		"SELECT id FROM maria.orders) k USING (id) ORDER BY total DESC LIMIT 1", "200")

	s.pg.Sent()
	s.maria.Sent()
	whole := asking("SELECT state FROM pg.orders WHERE id = 6")
	whole.Plain = true
	if a, err := s.try(t.Context(), whole); err != nil || a.String() != "Paid" || s.pg.Sent() != 2000 {
		t.Error(a, err)
	}
	lines := s.ask("EXPLAIN SELECT name FROM maria.customers WHERE id < 4").rows
	want := fmt.Sprintf("  SELECT t1.`name` AS c5 FROM `%s`.`customers` AS t1 WHERE (t1.`id` < 4)", s.maria.Name)
	if lines[0][0] != "maria sent "+strconv.Itoa(s.maria.Sent())+" rows for" || lines[1][0] != want {
		t.Error(lines)
	}
}

// holding checks the answers to some queries over a location db that a script has filled, on each of some engines.
func holding(t *testing.T, engines, script string, answers map[string]string) {
	t.Parallel()
	for engine := range strings.FieldsSeq(engines) {
		t.Run(engine, func(t *testing.T) {
			db := testenv.New(t, engine)
			db.Exec(script)
			r := newRig(t, map[string]*testenv.DB{"db": db})
			for sql, want := range answers {
				if a, err := r.try(t.Context(), asking(sql)); err != nil || a.Notes != nil || a.String() != want {
					t.Errorf("%s\n%v %q\n got: %s\nwant: %s\n%s", sql, err, a.Notes, a, want, a.plan())
				}
			}
		})
	}
}

const letters = "CREATE TABLE t (id int PRIMARY KEY, s varchar(9)); INSERT INTO t VALUES (1, 'a'), (2, 'A'), " +
	"(3, 'a '), (4, 'b'), (5, 'B');" +
	"CREATE TABLE u (s varchar(9)); INSERT INTO u VALUES ('a'), ('B'), ('B')"

func TestSubqueriesTellOuterTextsApart(t *testing.T) {
	holding(t, "mariadb mysql", letters, map[string]string{
		"SELECT id FROM db.t WHERE NOT EXISTS (SELECT 1 FROM db.u WHERE u.s = t.s) ORDER BY id": "2 3 4",
		"SELECT (SELECT count(*) FROM db.u WHERE u.s = t.s) FROM db.t ORDER BY id":              "1 0 0 0 2",
	})
}

func TestSubqueriesOfConstantsAndOuterColumns(t *testing.T) {
	holding(t, "mariadb mysql", letters, map[string]string{
		"SELECT id FROM db.t WHERE 'NOW' IN (SELECT 'now' FROM db.u)":                             "",
		"SELECT CASE WHEN s IN (SELECT DISTINCT t.s FROM db.u) THEN id END FROM db.t ORDER BY id": "1 2 3 4 5",
	})
}

func TestIndexesRoundNoKey(t *testing.T) {
	answers := map[string]string{}
	for condition, rows := range map[string]string{
		"i = 1.5": "", "n = 1.005": "", "n IN (1.014)": "", "NOT (n <> 1.014)": "", "m = '2020-01-01 00:00:00.4'": "",
		"z = '2020-01-01 00:00:00.4'":            "",
		"i IN (SELECT 1.5)":                      "",
		"i IN (SELECT n FROM db.u WHERE id = 1)": "",
		"i = (SELECT max(n) FROM db.u)":          "",
		"m IN (SELECT m FROM db.u WHERE id = 1)": "",
		"i = 2.0":                                "1",
		"n = 1.010":                              "1",
		"m = '2020-01-01 00:00:00.0'":            "1",
		"z = '2020-01-01'":                       "1",
	} {
		answers["SELECT id FROM db.t WHERE "+condition] = rows
		answers["SELECT id FROM db.v WHERE "+condition] = rows
	}
	for _, on := range []string{"t.i = u.n", "u.m = t.m"} {
		answers["SELECT t.id FROM db.t JOIN db.u ON "+on+" WHERE u.id = 1"] = ""
	}
	holding(t, "mariadb mysql", `CREATE TABLE t (id int PRIMARY KEY, i int, n decimal(5,2), m datetime,
		z timestamp NULL, KEY (i), KEY (n), KEY (m), KEY (z));
		INSERT INTO t VALUES (1, 2, 1.01, '2020-01-01', '2020-01-01'), (2, 7, 7, '2021-01-01', '2021-01-01');
			CREATE VIEW v AS SELECT * FROM t;
		CREATE TABLE u (id int PRIMARY KEY, n decimal(5,2), m datetime(3)); INSERT INTO u
			VALUES (1, 1.5, '2020-01-01 00:00:00.4'), (2, 0, NULL)`, answers)
}

func TestNumbersBeyondAnInteger(t *testing.T) {
	holding(t, "postgres mariadb",
		"CREATE TABLE t (id int, n decimal(10,0)); INSERT INTO t VALUES (1, 9999999999), (2, 1)", map[string]string{
			"SELECT id FROM db.t WHERE CAST(n AS bigint) > 2147483647":                  "1",
			"SELECT id FROM db.t WHERE id - 9223372036854775808 < -9223372036854775806": "1",
		})
}

func TestSQLiteComparesTextAsText(t *testing.T) {
	holding(t, "sqlite", "CREATE TABLE t (id integer, hour time, s string, x text); INSERT INTO t "+
		"VALUES (1, '09:30', '1x', '5'), (2, '10:30', 'abc', '5')", map[string]string{
		"SELECT id FROM db.t WHERE hour >= '10'": "2",
		"SELECT id FROM db.t WHERE s < x":        "1",
		"SELECT id FROM db.t WHERE s = 'abc'":    "2",
	})
}

func TestConditionsOnTextKeys(t *testing.T) {
	holding(t, "postgres", letters+`; CREATE TABLE c (s text COLLATE "C"); INSERT INTO c SELECT s FROM u`,
		map[string]string{
			"SELECT s FROM db.u GROUP BY s HAVING s = 'a' OR count(*) > 7":                                 "a",
			"SELECT s FROM db.c GROUP BY s HAVING s = 'a' OR count(*) > 7":                                 "a",
			"SELECT CASE WHEN s IN ('a', 'b') THEN 1 ELSE 0 END, count(*) FROM db.u GROUP BY s ORDER BY s": "0|2 1|1",
		})
}

func TestATableHasTheRowsOfItsHeirs(t *testing.T) {
	holding(t, "postgres", "CREATE TABLE t (i int); CREATE TABLE heir () INHERITS (t); INSERT INTO t VALUES (1); "+
		"INSERT INTO heir VALUES (2)", map[string]string{
		"SELECT i FROM db.t ORDER BY i": "1 2", "SELECT i FROM db.heir": "2",
	})
}

func TestAWithQueryMeansTheSameWhereverItIsRead(t *testing.T) {
	holding(t, "mariadb", "CREATE TABLE t (id int PRIMARY KEY, k int, s text, KEY (k)); INSERT INTO t SELECT seq, "+
		"-seq, 'a' FROM seq_1_to_100", map[string]string{
		"WITH c AS (SELECT * FROM db.t LIMIT 3) " +
			"SELECT id FROM c EXCEPT SELECT id FROM c WHERE length(s) > 0": "",
		"SELECT (WITH c AS (SELECT id AS n) " +
			"SELECT (SELECT n FROM c) FROM db.t WHERE k = -9) FROM db.t WHERE id = 1": "1",
	})
}

func TestNumbersThatMeetKeepTheirDecimals(t *testing.T) {
	const sum = "(SELECT sum(price) FROM db.t)"
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec("CREATE TABLE t (id int, rate numeric, price numeric(7,2)); INSERT INTO t VALUES (1, 1.004, 1)")
	r := newRig(t, map[string]*testenv.DB{"db": db})
	for _, sql := range []string{
		"SELECT rate FROM db.t UNION ALL SELECT sum(price) FROM db.t ORDER BY rate",
		"SELECT sum FROM (SELECT sum(price) AS sum FROM db.t EXCEPT SELECT rate FROM db.t) s",
		"SELECT * FROM (SELECT sum(price), 1 FROM db.t UNION SELECT 1.5, 2 UNION SELECT 1.005, 3) s ORDER BY 2",
		"SELECT id FROM db.t WHERE rate IN " + sum,
		"SELECT id FROM db.t WHERE 1.004 IN " + sum,
		"SELECT coalesce(rate, " + sum + "), greatest(" + sum + ", 1.004) FROM db.t",
		"SELECT CASE WHEN id = 1 THEN sum(price * 1.004) ELSE sum(price) END FROM db.t GROUP BY id",
		"SELECT coalesce(coalesce(sum(price), 0.005), sum(price)) FROM db.t WHERE id = 0",
		"SELECT coalesce(rate, price::numeric(38,2)), count(*) FROM db.t GROUP BY coalesce(rate, price::numeric(38,2))",
	} {
		r.want(sql, db.Text(strings.ReplaceAll(sql, "db.t", "t")))
	}
}

func TestNumericsOfAnyScaleAreComparedAndAddedAtTheSource(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec("CREATE TABLE t AS SELECT n / 3.0 AS third FROM generate_series(1, 100) n")
	r := newRig(t, map[string]*testenv.DB{"db": db})
	for _, sql := range []string{"SELECT third FROM db.t WHERE third > 33",
		"SELECT sum(third), avg(third), max(third) FROM db.t"} {
		if a := r.want(sql, db.Text(strings.ReplaceAll(sql, "db.t", "t"))); a.moved() != 1 {
			t.Error(a.plan())
		}
	}
}

func TestJSONAndArraysAreTestedAtTheSource(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE t AS SELECT n AS id, ARRAY[n, -n] AS numbers, ARRAY['t' || n] AS tags, 'u' || n AS owner,
		jsonb_build_object('n', n, 'k' || n, ARRAY['x']) AS doc FROM generate_series(1, 50) n`)
	r := newRig(t, map[string]*testenv.DB{"db": db})
	for _, condition := range []string{
		"doc ->> 'n' = '7'", "(doc ->> 'n')::int = 7", "(doc ->> 'n')::numeric / 2 = 3.5", `doc @> '{"n": 7.0}'`,
		"doc ? 'k7'", "doc ?| '{k7,z}'", "doc #>> '{k7,0}' = 'x'", "doc -> 'k7' ->> 0 ILIKE 'X'",
		"-7 = ANY(numbers)", "'t7' = ANY(tags)", "owner = 'u7'::name",
	} {
		if a := r.want("SELECT id FROM db.t WHERE "+condition, "7"); a.moved() != 1 {
			t.Error(condition, a.plan())
		}
	}
	request := asking("SELECT id FROM db.t WHERE id = ANY($1) AND owner = ANY($2::text[])")
	request.Parameters = []binder.Parameter{{Value: new("{7,8}")}, {Value: new("{u7,u9}")}}
	if a, err := r.try(t.Context(), request); err != nil || a.String() != "7" || a.moved() != 1 {
		t.Error(a, err, a.plan())
	}
}

// A source is sent the capitals that Go knows in place of lower, so the engine must know no others.
func TestTheEngineHasGosCapitals(t *testing.T) {
	t.Parallel()
	const lastCased = 0x1ffff
	r := newRig(t, nil)
	a := r.ask(fmt.Sprintf(`SELECT n, ascii(lower(chr(n))) FROM generate_series(1, %d) n
		WHERE CASE WHEN n NOT BETWEEN 55296 AND 57343 THEN lower(chr(n)) <> chr(n) END`, lastCased))
	for _, row := range a.rows {
		capital, _ := strconv.Atoi(row[0])
		if small := strconv.Itoa(int(unicode.ToLower(rune(capital)))); small != row[1] {
			t.Errorf("%U is %s in the engine, and %s in Go", capital, row[1], small)
		}
	}
}

func TestILIKEFoldsWhatTheEngineFolds(t *testing.T) {
	holding(t, "postgres mariadb mysql duckdb", "CREATE TABLE t (id int, s varchar(9)); INSERT INTO t VALUES "+
		"(1, 'k'), (2, '\u212a'), (3, 'İ'), (4, 'ı'), (5, 'É'), (6, 'e'), (7, 'ẞ'), (8, 'ss')", map[string]string{
		"SELECT id FROM db.t WHERE s ILIKE 'K' ORDER BY id": "1 2",
		"SELECT id FROM db.t WHERE s ILIKE 'i'":             "3",
		"SELECT id FROM db.t WHERE s ILIKE '%é'":            "5",
		"SELECT id FROM db.t WHERE lower(s) = 'ß'":          "7",
		"SELECT id FROM db.t WHERE lower(s) = 'É'":          "",
	})
}

func TestAnInvalidDateIsNotTruncatedToAValidOne(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"mariadb", "mysql"} {
		db := testenv.New(t, engine)
		db.Exec(`SET sql_mode = ''; CREATE TABLE t (id int, at datetime(3));
			INSERT INTO t VALUES (1, '2020-00-00'), (2, '2020-05-00'), (3, '2020-05-06 07:08:09.5')`)
		r := newRig(t, map[string]*testenv.DB{"db": db})
		for unit, want := range map[string]string{
			"year": "2020-01-01", "quarter": "2020-04-01", "month": "2020-05-01", "week": "2020-05-04",
		} {
			sql := "SELECT date_trunc('" + unit + "', at) FROM db.t WHERE id = "
			r.want(sql+"3", want+" 00:00:00")
			for _, id := range []string{"1", "2"} {
				if a, err := r.try(t.Context(), asking(sql+id)); err == nil {
					t.Error(engine, sql+id, a)
				}
			}
		}
	}
}

func TestADivisionKeepsItsGuards(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	other := testenv.New(t, "sqlite")
	db.Exec("CREATE TABLE t (id int, n int, s text); INSERT INTO t VALUES (1, 0, 'none'), (2, 5, '5')")
	other.Exec("CREATE TABLE u (id int); INSERT INTO u VALUES (2)")
	r := newRig(t, map[string]*testenv.DB{"db": db, "other": other})
	for _, sql := range []string{
		`SELECT id FROM db.t WHERE s ~ '^\d+$' AND s::int = 5`,
		"SELECT id FROM db.t WHERE s IN ('1', '2', '3', '4', '5', '6', '7') AND 10 / n = 2",
		"SELECT sum(10 / n) FROM db.t WHERE md5(s) <> md5('none')",
		"SELECT sum(10 / n) FROM db.t JOIN other.u ON u.id + 0 = t.id",
		"SELECT b.id FROM db.t a LEFT JOIN db.t b ON b.id = 10 / a.n WHERE md5(a.s) <> md5('none')",
		"SELECT t.id FROM db.t JOIN other.u USING (id) ORDER BY 10 / n LIMIT 1",
		"SELECT q FROM (SELECT s, 10 / sum(n) AS q FROM db.t GROUP BY s) WHERE md5(s) <> md5('none')",
	} {
		r.want(sql, "2")
	}
}

func TestAJoinThatCanFailIsNotSentAsAllPairs(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE t (id int PRIMARY KEY, s text);
		INSERT INTO t SELECT n, CASE WHEN n > 1 THEN n::text ELSE 'none' END FROM generate_series(1, 50) n`)
	r := newRig(t, map[string]*testenv.DB{"db": db})
	const join = "SELECT count(*) FROM db.t a JOIN db.t b ON b.id = a.s::int "
	for rest, most := range map[string]int64{
		"WHERE a.s <> 'none'": 1,
		`WHERE a.s ~ '^\d+$'`: 100,
		`JOIN db.t c ON c.id = b.id WHERE a.s <> 'none' AND c.s ~ '^\d+$'`: 100,
	} {
		if a := r.want(join+rest, "49"); a.moved() > most {
			t.Error(rest, a.plan())
		}
	}
}

func TestTheFirstRowsAreFoundByANullableIndex(t *testing.T) {
	t.Parallel()
	for engine, order := range map[string]string{"postgres": "DESC NULLS LAST", "mariadb": "DESC", "mysql": "DESC"} {
		db := testenv.New(t, engine)
		db.Exec(`CREATE TABLE t (id int PRIMARY KEY, day date, plain date); CREATE INDEX by_day ON t (day);
			INSERT INTO t (id, day) VALUES (1, '2020-01-02'), (2, NULL), (3, '2020-01-03'), (4, '2020-01-01')`)
		r := newRig(t, map[string]*testenv.DB{"db": db})
		want := map[string]string{"DESC": "2 3", "DESC NULLS LAST": "3 1"}[order]
		a := r.want("SELECT id FROM db.t ORDER BY day "+order+" LIMIT 2", want)
		if !strings.Contains(a.plan(), "UNION") {
			t.Error(a.plan())
		}
		if a := r.ask("SELECT id FROM db.t ORDER BY plain " + order + " LIMIT 2"); strings.Contains(a.plan(), "UNION") {
			t.Error(a.plan())
		}
	}
}

func TestParquetIsReadOnlyWhereItIsNeeded(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	testenv.New(t, "duckdb").Exec(fmt.Sprintf(`SET threads = 1; COPY (SELECT n AS id, 'p' || n // 8192 AS part,
		DATE '2000-01-01' + n::int AS day, TIMESTAMPTZ '2000-01-01 00:00:00+00' + to_milliseconds(n) AS moment,
		(n / 100)::decimal(9,2) AS price, printf('%%05d', n) AS code FROM range(16384) r(n))
		TO '%s/t' (FORMAT parquet, PARTITION_BY part, ROW_GROUP_SIZE 2048)`, folder))
	r := newRig(t, map[string]*testenv.DB{"files": {URL: "parquet:" + folder + "?settle=0s"}})
	for condition, want := range map[string]struct {
		count string
		read  int64
	}{
		"":                         {"16384", 2},
		"WHERE part = 'p1'":        {"8192", 8192},
		"WHERE part > 'p1'":        {"0", 0},
		"WHERE id IN (2047, 2048)": {"2", 4096},
		"WHERE id < 2048":          {"2048", 2048},
		"WHERE price >= 163.83":    {"1", 2048},
		"WHERE day = '2000-01-05'": {"1", 2048},
		"WHERE code = '09000'":     {"1", 2048},
		"WHERE moment <= '2000-01-01 00:00:02.048'": {"2049", 4096},
	} {
		if a := r.want("SELECT count(*) FROM files.t "+condition, want.count); a.moved() != want.read {
			t.Error(condition, a.plan())
		}
	}
}

func TestAJoinOfPartialCachesIsOneAnswer(t *testing.T) {
	s := newShop(t)
	caching := cache.Settings{Mode: cache.Partial, TTL: time.Hour, Size: 1 << 20}
	s.define(map[string]View{
		"o": {Query: "SELECT * FROM pg.orders", Cache: caching},
		"i": {Query: "SELECT * FROM pg.items", Cache: caching},
	})
	const sql = "SELECT sum(amount) FROM o JOIN i ON i.order_id = o.id"
	s.sends(sql, "10000", 1, 0)
	if a := s.sends(sql, "10000", 0, 0); len(a.Caches) != 2 {
		t.Error(a.Caches)
	}
	for i, view := range []string{"o", "i"} {
		s.pg.Exec("UPDATE items SET amount = amount + 1 WHERE id = 1")
		_, err := s.Clear(t.Context(), Asker{}, view)
		must(t, err)
		s.sends(sql, strconv.Itoa(10001+i), 1, 0)
	}
}

func TestSumsOfProductsInACacheAreExact(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE t (id int, a numeric(15,2), b numeric(15,3));
		INSERT INTO t VALUES (1, 1.25, 0.125), (2, -7.77, 3.333), (3, 9999999999999.99, 999999999999.999)`)
	r := newRig(t, map[string]*testenv.DB{"db": db})
	r.define(map[string]View{"t": {Query: "SELECT * FROM db.t", Cache: cache.Settings{Mode: cache.Full}}})
	for _, rows := range []string{"id < 3", "true"} {
		sql := "SELECT sum(a * (1 - b)), sum(a * b * id - a), avg(b * id) FROM t WHERE " + rows
		r.want(sql, db.Text(sql))
	}
}
