package query

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/testenv"
)

// Each value that is hidden from ann has the marker, and only those values make the expressions of the tests fail.
const (
	marker   = "4711081547"
	payTable = `CREATE TABLE pay (id int PRIMARY KEY, owner text, note text, iban text, bonus bigint, big bigint);
		INSERT INTO pay VALUES (1, 'ann', '10', 'x4711081547a', 4711081547110815001, 1),
			(2, 'bob', 'x4711081547', 'x4711081547b', 4711081547110815002, 4711081547110815000),
			(3, 'ann', '30', 'x4711081547c', 4711081547110815003, 3), (4, 'cy', '40', NULL, NULL, 4),
			(5, 'x4711081547', 'x4711081547', NULL, 5, 4711081547110815000);
		CREATE TABLE leads (lead text, member text); INSERT INTO leads VALUES ('ann', 'cy'), ('bob', 'ann');
		CREATE VIEW pay_again AS SELECT * FROM pay;
		CREATE VIEW allowed AS SELECT id, owner, note, '7'::text AS iban, NULL::bigint AS bonus, big
			FROM pay WHERE id IN (1, 3, 4)`
)

func payPolicies(tables ...string) []Policy {
	policies := []Policy{{Readers: []string{"ann", "bob"}}, {Readers: []string{"ann"}}, {Readers: []string{"cy"}}}
	policies[0].Where = "owner = current_user OR owner IN (SELECT member FROM s.leads WHERE lead = current_user)"
	policies[1].Mask = map[string]builtin.Mask{"iban": {Constant: new("7")}, "bonus": {}}
	policies[2].Where = "false"
	for i := range policies {
		policies[i].Tables = tables
	}
	return policies
}

// newPayroll has the table in the location s, which ann, bob and cy may read.
func newPayroll(t *testing.T) (*rig, judge) {
	j := newJudge(t)
	j.set(payTable)
	r := newRig(t, map[string]*testenv.DB{"s": j.DB})
	s := r.locations["s"]
	s.Readers = []string{"ann", "bob", "cy"}
	r.locations["s"] = s
	return r, j
}

func askedBy(name, sql string) Request {
	request := asking(sql)
	request.Asker = reader(name)
	return request
}

// probe returns a query over some tables, each of which is written %[1]s.
func probe(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	condition := func(table string) string {
		return strings.ReplaceAll(
			pick(
				"true",
				"#id = 2",
				"#id > 1",
				"#owner <> 'ann'",
				"#note::int > 10",
				"#iban::int = 7",
				"#iban LIKE 'x%%'",
				"#iban > 'x'",
				"#iban IS NULL",
				"#iban IN ('7', 'x')",
				"#bonus > 0",
				"#bonus IS NULL",
				"#bonus * 4 > 0",
				"#big * 4 > 0",
				"#big::int > 1",
				"1 / (#id - 2) <> 7",
				"#id = ANY('{2,3,5}')",
				"length(#iban) > 1",
				"#note ILIKE 'X%%'",
				"#big / 2 > 1",
			),
			"#",
			table+".",
		)
	}
	column := func() string { return "a." + pick("id", "owner", "note", "iban", "bonus", "big") }
	from := pick(
		"%[1]s a",
		"(SELECT * FROM %[1]s UNION ALL SELECT * FROM %[1]s) a",
		"%[1]s a "+pick(
			"JOIN",
			"LEFT JOIN",
		)+" %[1]s b ON "+pick(
			"a.iban = b.iban",
			"a.bonus = b.bonus",
			"a.id = b.big",
		),
		"(VALUES (2), (3)) k(n) LEFT JOIN %[1]s a ON a.id = n",
	)
	where := condition("a") + pick(" AND ", " OR ") + pick(condition("a"),
		"EXISTS (SELECT FROM %[1]s c WHERE c.id = a.id + 1 AND "+condition("c")+")",
		"a.id < (SELECT count(*) FROM %[1]s c WHERE "+condition("c")+")")
	rest := " FROM " + from + " WHERE " + where
	return pick("SELECT a.*"+rest, "SELECT DISTINCT "+column()+rest,
		"SELECT "+column()+", count(*), max("+column()+"), sum(a.bonus)"+rest+" GROUP BY ROLLUP (1)",
		"SELECT a.id"+rest+" ORDER BY "+column()+" DESC, a.id LIMIT 2",
		"SELECT to_jsonb(a.iban), a.note::int, rank() OVER (ORDER BY "+column()+")"+rest)
}

// A reader gets what PostgreSQL answers over only the rows and values that the policies allow, by each way to them.
func TestPoliciesHoldByEveryRoute(t *testing.T) {
	t.Parallel()
	r, j := newPayroll(t)
	r.policies = map[string][]Policy{"s": payPolicies("pay")}
	views := map[string]View{}
	routes := []string{"s.pay", `S."PAY"`}
	for _, mode := range []string{"", cache.Partial, cache.Full, cache.Live} {
		add := func(name, query string, policies []Policy) {
			v := readable(query, mode)
			v.Readers, v.Policies = []string{"ann", "bob"}, policies
			views[name+mode] = v
			routes = append(routes, name+mode)
		}
		add("own", "SELECT * FROM s.pay_again", payPolicies())
		add("over_view", "SELECT * FROM own"+mode, nil)
		add("over_table", "SELECT * FROM s.pay", nil)
	}
	r.define(views)
	for _, name := range []string{"ownlive", "over_viewlive", "over_tablelive"} {
		_, err := r.Load(t.Context(), Asker{}, name)
		must(t, err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 10 * len(routes) {
		form := probe(random)
		want, err := j.answer(fmt.Sprintf(form, "allowed"))
		must(t, err)
		sql := fmt.Sprintf(form, routes[i%len(routes)])
		// These fill the caches with what ann must not get. They may fail on the values that they see.
		_, _ = r.try(t.Context(), asking(sql))
		_, _ = r.try(t.Context(), askedBy("bob", sql))
		request := askedBy("ann", sql)
		request.Plain = random.IntN(4) == 0
		got, err := r.try(t.Context(), request)
		if err != nil {
			t.Fatalf("%s\n%s", sql, explained(err))
		}
		if fault := got.result().difference(want, strings.Contains(sql, "LIMIT")); fault != "" || got.Plan != nil {
			t.Fatalf("%s\n%s\n%s", sql, fault, got.plan())
		}
		plan, err := r.try(t.Context(), askedBy("ann", "EXPLAIN "+sql))
		_, failure := r.try(t.Context(), askedBy("ann", "SELECT (q::text || 'x')::int FROM ("+sql+") q"))
		if told := fmt.Sprint(
			plan,
			plan.Summary,
			err,
			failure,
		); strings.Contains(told, marker) ||
			strings.Contains(told, " sent ") {
			t.Fatalf("%s\n%s", sql, told)
		}
	}
	if a, err := r.try(t.Context(), askedBy("ann", "SELECT count(*) FROM ownfull")); err != nil || len(a.Caches) != 1 {
		t.Error("a view's own policy keeps its reader from the cache:", a.Summary, err)
	}
	caches, err := r.Caches(t.Context(), reader("ann"))
	must(t, err)
	for _, c := range caches {
		if c.Rows != 0 {
			t.Errorf("a reader is told that the cache of %s has %d rows", c.View, c.Rows)
		}
	}
}

func TestAStoredJoinOfPartialCachesKeepsEachReadersPolicies(t *testing.T) {
	t.Parallel()
	r, _ := newPayroll(t)
	all := readable("SELECT id FROM s.pay", cache.Partial)
	all.Readers = []string{"ann", "bob", "cy"}
	own := readable("SELECT * FROM s.pay", cache.Partial)
	own.Readers, own.Policies = []string{"ann", "bob"}, payPolicies()[:2]
	own.Policies[0].Where = "owner = current_user"
	r.define(map[string]View{"ids": all, "own": own})
	for _, from := range []string{"ids JOIN own USING (id)", "own JOIN ids USING (id)"} {
		sql := "SELECT sum(id), min(iban) FROM " + from
		r.want(sql, "15|x4711081547a")
		for name, want := range map[string]string{"ann": "4|7", "bob": "2|x4711081547b"} {
			if a, err := r.try(t.Context(), askedBy(name, sql)); err != nil || a.String() != want {
				t.Error(name, sql, a, err)
			}
		}
		if a, err := r.try(t.Context(), askedBy("cy", sql)); err == nil {
			t.Error("a reader of one view is given the join:", a)
		}
	}
}

func TestAPolicyOfALocationOpensOnlyItsTables(t *testing.T) {
	t.Parallel()
	r, _ := newPayroll(t)
	r.policies = map[string][]Policy{
		"s": {payPolicies("public.pay")[0], {Readers: []string{"bob"}, Tables: []string{"l*"}}},
	}
	r.define(map[string]View{"teams": readable("SELECT * FROM s.leads", "")})
	r.refuses(askedBy("ann", "SELECT * FROM s.pay_again"), "you may not read s.public.pay_again")
	r.refuses(askedBy("ann", "SELECT * FROM s.leads"), "you may not read")
	for name, want := range map[string]string{
		"ann": "pay teams", "bob": "leads pay", "cy": "allowed leads pay pay_again",
	} {
		const sql = "SELECT table_name FROM information_schema.tables WHERE table_schema LIKE '%public' ORDER BY 1"
		if a, err := r.try(t.Context(), askedBy(name, sql)); err != nil || a.String() != want {
			t.Error(name, a, err)
		}
	}
	if a, err := r.try(t.Context(), askedBy("ann", "SELECT count(*) FROM teams")); err != nil || a.String() != "2" {
		t.Error(a, err)
	}
}

func TestAHashKeepsTypeAndEquality(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE t (id bigint PRIMARY KEY, u uuid, short varchar(12), long text, n int);
		INSERT INTO t VALUES (1, gen_random_uuid(), 'a', 'a', 1), (2, NULL, 'a', 'b', 2)`)
	r := newRig(t, map[string]*testenv.DB{"s": db})
	hashed := func(columns ...string) View {
		v := readable("SELECT * FROM s.t", "")
		v.Policies = []Policy{{Restriction: binder.Restriction{Mask: map[string]builtin.Mask{}}}}
		for _, name := range columns {
			v.Policies[0].Mask[name] = builtin.Mask{Hash: true}
		}
		return v
	}
	r.define(map[string]View{"v": hashed("id", "u", "short", "long"), "w": hashed("n")})
	// The digits are those of HMAC-SHA256 of "a" under the rig's key, by openssl.
	const sql = "SELECT short, left(long, 12) = short, id > 2, u IS NULL, pg_typeof(id), pg_typeof(u) FROM v ORDER BY n"
	const want = "HASH|t|t|f|bigint|uuid HASH|f|t|t|bigint|uuid"
	if a, err := r.try(
		t.Context(),
		asReader(sql),
	); err != nil ||
		a.String() != strings.ReplaceAll(want, "HASH", "96f2bd0ec84e") {
		t.Error(a, err)
	}
	r.refuses(asReader("SELECT * FROM w"), "only text, bigint and uuid can hold a hash")
	r.refuses(asReader(`SELECT "mask hash"('a')`), "does not exist")
}

func TestAReaderCannotSteerAPolicy(t *testing.T) {
	t.Parallel()
	r, _ := newPayroll(t)
	under := func(condition string) {
		v := readable("SELECT * FROM s.pay", "")
		v.Policies = []Policy{{Restriction: binder.Restriction{Where: condition}}}
		r.define(map[string]View{"v": v})
	}
	under("owner = current_setting('application_name')")
	r.refuses(asReader("SELECT * FROM v"), "which the reader can change")
	under("id = extract(day FROM timestamptz '2024-01-01 23:00+00')")
	request := asReader("WITH leads AS (SELECT 1) SELECT id FROM v")
	request.Session.Changed = map[string]string{pgcatalog.TimeZone: "Asia/Tokyo"}
	if a, err := r.try(t.Context(), request); err != nil || a.String() != "1" {
		t.Error(a, err)
	}
	under("owner = current_user")
	request = askedBy("ann' OR 'a' = 'a", "SELECT id FROM v")
	request.Asker.May = reader("ann").May
	if a, err := r.try(t.Context(), request); err != nil || a.String() != "" {
		t.Error(a, err)
	}
	d := Definitions{Locations: map[string]catalog.Location{}, Views: map[string]View{"v": {Query: "SELECT 1 AS n"}}}
	for _, condition := range []string{"true LIMIT 1", "true UNION SELECT", "true; SELECT 1", "n IN (TABLE gone)"} {
		d.Views["v"] = View{
			Query:    "SELECT 1 AS n",
			Policies: []Policy{{Restriction: binder.Restriction{Where: condition}}},
		}
		if r.Check(t.Context(), d) == nil {
			t.Error("the condition is taken:", condition)
		}
	}
}

// announcingHistory tells when a query is about to wait for its place.
type announcingHistory struct {
	noHistory
	begun chan struct{}
}

func (h announcingHistory) Begin(Request, context.CancelCauseFunc) (Recording, error) {
	close(h.begun)
	return h, nil
}

func TestAWaitingQueryGetsThePoliciesOfItsStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil, Limits{Concurrency: 1, Memory: DefaultLimits.Memory})
	history := announcingHistory{begun: make(chan struct{})}
	r.History = history
	v := readable("SELECT 1 AS n", "")
	r.define(map[string]View{"v": v})
	release, err := r.places.take(t.Context(), "bob")
	must(t, err)
	answered := make(chan string)
	go func() {
		a, err := r.try(t.Context(), asReader("TABLE v"))
		answered <- fmt.Sprint(a, " ", err)
	}()
	<-history.begun
	v.Policies = []Policy{{Restriction: binder.Restriction{Mask: map[string]builtin.Mask{"n": {Constant: new("0")}}}}}
	r.define(map[string]View{"v": v})
	release()
	if got := <-answered; got != "0 <nil>" {
		t.Error(got)
	}
}
