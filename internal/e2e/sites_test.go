package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/testenv"
)

const everyRow = "SELECT id, v FROM t ORDER BY id"

func (top *topology) want(rows string) {
	top.t.Helper()
	for _, db := range top.dbs {
		db.Want(everyRow, rows)
	}
}

type conflict struct {
	ID, Key       string
	Loser, Winner struct{ Site string }
}

func (top *topology) conflicts() (all []conflict, spelled string) {
	var out struct{ Conflicts []conflict }
	must(top.t, json.Unmarshal([]byte(top.do("conflict list --json").exits(0).stdout.String()), &out))
	var words []string
	for _, c := range out.Conflicts {
		words = append(words, c.Key+" "+c.Loser.Site+"<"+c.Winner.Site)
	}
	slices.Sort(words)
	return out.Conflicts, strings.Join(words, ", ")
}

// owner makes a database whose user is no superuser.
func owner(t *testing.T) *testenv.DB {
	db := testenv.New(t, "postgres")
	db.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'; ALTER DATABASE %[1]s OWNER TO %[1]s", db.Name, testenv.Password))
	return db.As(db.Name)
}

func TestTwoSites(t *testing.T) {
	t.Parallel()
	a, b := owner(t), owner(t)
	const table = "CREATE TABLE t (id serial PRIMARY KEY, v text UNIQUE, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;"
	a.Exec(table + "INSERT INTO t SELECT g, 'v' || g, repeat('a', 3000) FROM generate_series(1, 5) g; CREATE TABLE only_a (id int PRIMARY KEY); INSERT INTO only_a VALUES (1)")
	b.Exec(table + "INSERT INTO t VALUES (9, 'old'); CREATE TABLE bag (n int)")
	top := newTopology(t, "between: [a, b]", a, b)
	top.do("check").exits(1, "same keys", "unique index t_v_key", "bag cannot be written at several sites")
	b.Exec("DROP TABLE bag")
	top.do("sync").exits(2, "seed: a or seed: b")
	top.define("between: [a, b], seed: b")
	top.do("sync").exits(2, "has no rows in only_a")
	b.Want(everyRow, "9|old")
	newPair(t, a, b).leftNothing()
	top.define("between: [a, b], seed: a")
	top.do("sync").exits(0)
	top.want("1|v1 2|v2 3|v3 4|v4 5|v5")

	a.Exec("UPDATE t SET v = 'a1', big = repeat('x', 3000) WHERE id = 1; DELETE FROM t WHERE id IN (2, 5); INSERT INTO t VALUES (6, 'a6')")
	b.Exec("UPDATE t SET v = 'b' || id WHERE id < 4; UPDATE t SET id = 40 WHERE id = 4; DELETE FROM t WHERE id = 5")
	a.Exec("DELETE FROM t WHERE id = 3")
	top.do("sync").exits(0)
	top.want("1|b1 2|b2 6|a6 40|v4")
	must(t, testenv.Same(a, b)) // with the cells that the log has left out
	found, spelled := top.conflicts()
	if spelled != "id=1 a<b, id=2 a<b, id=3 b<a" {
		t.Fatal(spelled)
	}
	for _, c := range found {
		top.do("conflict restore", c.ID).exits(0)
	}
	top.do("conflict restore", "none").exits(2, "no conflict")
	top.do("sync").exits(0)
	top.want("1|a1 3|b3 6|a6 40|v4")
	b.Want("SELECT big = repeat('x', 3000) FROM t WHERE id = 1", "t")
	if did := top.do("sync --json").result().String(); did != "" {
		t.Fatalf("changes go round: %s", did)
	}

	top.define("between: [a, b], conflicts: {prefer: a}")
	a.Exec("UPDATE t SET v = 'preferred' WHERE id = 1")
	b.Exec("UPDATE t SET v = 'later' WHERE id = 1; ALTER TABLE t ADD n int DEFAULT 3")
	top.do("sync").exits(0)
	b.Exec("UPDATE t SET v = v || '!' WHERE id = 1")
	top.do("sync").exits(0)
	top.want("1|preferred! 3|b3 6|a6 40|v4")
	a.Want("SELECT DISTINCT n FROM t", "3")

	top.define("between: [a, b], conflicts: stop")
	a.Exec("UPDATE t SET v = 'mine' WHERE id = 3")
	b.Exec("UPDATE t SET v = 'yours' WHERE id = 3")
	top.do("sync").exits(3, "a conflict", "id=3")
	a.Want("SELECT v FROM t WHERE id = 3", "mine")
	b.Want("SELECT v FROM t WHERE id = 3", "yours")
	a.Exec("UPDATE t SET v = 'yours' WHERE id = 3")
	top.do("sync").exits(0)

	b.Exec("TRUNCATE t; INSERT INTO t VALUES (7, 'alone')")
	top.do("sync").exits(3, "differ in public.t")
	top.do("compare").exits(1)
	top.do("refresh").exits(2, "--from")
	top.do("refresh --from b").exits(0)
	top.do("sync").exits(0)
	top.want("7|alone")
	top.do("drop").exits(0)
	for _, db := range top.dbs {
		newPair(t, db, db).leftNothing()
		db.Want("SELECT count(*) FROM pg_namespace WHERE nspname = 'millrace'", "0")
	}
}

func TestSitesSpellAKeyInTheirOwnWays(t *testing.T) {
	t.Parallel()
	a, b := testenv.New(t, "postgres"), testenv.New(t, "mysql")
	a.Exec(`CREATE TABLE t (id int, day timestamptz, price numeric(6, 2), code char(4), flag bool, ref uuid, raw bytea, v text, PRIMARY KEY (day, price, code, flag, ref, raw, id));
		INSERT INTO t SELECT g, '2024-02-29 10:00:00.5+00', 1.5, 'x', true, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '\x00ff', 'v' FROM generate_series(1, 3) g`)
	top := newTopology(t, "between: [a, b]", a, b)
	top.do("sync").exits(0)
	a.Exec("UPDATE t SET v = 'a' WHERE id < 3")
	b.Exec("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 3")
	a.Exec("UPDATE t SET v = 'a' WHERE id = 3")
	top.do("sync").exits(0)
	top.want("1|b 2|a 3|a")
	found, _ := top.conflicts()
	for _, c := range found {
		top.do("conflict restore", c.ID).exits(0)
	}
	top.do("sync").exits(0)
	top.want("1|a 2|a")
}

// Three sites write the same few keys, also while their links are cut and the hub is killed.
func TestSitesConverge(t *testing.T) {
	t.Parallel()
	for seed, conflicts := range []string{"latest", "{prefer: b}"} {
		t.Run(conflicts, func(t *testing.T) {
			t.Parallel()
			h, random := startHub(t), rand.New(rand.NewPCG(uint64(seed), 0))
			sites := []*testenv.DB{testenv.New(t, "postgres"), testenv.New(t, "mariadb"), testenv.New(t, []string{"mysql", "postgres"}[seed])}
			sites[0].Exec("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT g, 'first' FROM generate_series(0, 2000) g")
			for _, db := range sites[1:] {
				db.Exec("CREATE TABLE t (id int PRIMARY KEY, v text)")
			}
			// One site is behind an agent, and the others behind links that can fail.
			far := h.startAgent(sites[2].URL)
			links, reached := []*testenv.Proxy{nil, nil, far.link}, slices.Clone(sites)
			for i, db := range sites[:2] {
				link, err := db.Server.Proxy()
				must(t, err)
				t.Cleanup(link.Cut)
				links[i], reached[i] = link, db.Via(link.Route(db.URL))
			}
			top := newTopology(t, "between: [a, b, c], seed: a, conflicts: "+conflicts, reached...)
			text, err := os.ReadFile(top.path)
			must(t, err)

			var writes atomic.Int64
			var writers sync.WaitGroup
			ctx, stop := context.WithCancel(t.Context())
			defer writers.Wait()
			defer stop()
			for i, db := range sites {
				writers.Go(func() { scribble(ctx, db.Via(db.URL), rand.New(rand.NewPCG(uint64(seed), uint64(i+1))), &writes) })
			}
			// The writes race with the routes for as long as it takes each of those to apply some.
			race := func() {
				for _, route := range []string{"a.b", "a.c", "b.a", "b.c", "c.a", "c.b"} {
					h.awaitJob(top.name()+".integrate."+route, func(j hubJob) bool { return j.State == "RUNNING" && j.Counts.Updated > 20 })
				}
			}
			busy := func(n int64) {
				goal := writes.Load() + n
				testenv.Eventually(t, func() error { return map[bool]error{true: errors.New("too few writes")}[writes.Load() < goal] })
			}
			h.apply(behind(far.link, string(text), sites[2]))
			for range 3 {
				race()
				link := links[random.IntN(len(links))]
				link.Cut()
				busy(60)
				must(t, link.Mend())
				busy(60)
				h.restart()
			}
			race()
			busy(300)
			stop()
			writers.Wait()
			h.equal(sites[0], sites[1:]...)
			h.do("compare " + top.name()).exits(0)
			before := h.applied()
			h.do("compare " + top.name()).exits(0)
			if after := h.applied(); after != before {
				t.Errorf("%d changes have gone round", after-before)
			}
			h.equal(sites[0], sites[1:]...)
			h.do("conflict list "+top.name()).exits(0, "id=")
		})
	}
}

// scribble writes until ctx ends. A write may fail, as on a key that is taken.
func scribble(ctx context.Context, db *testenv.DB, random *rand.Rand, writes *atomic.Int64) {
	pace := rate.NewLimiter(60, 1)
	for n := 0; pace.Wait(ctx) == nil; n++ {
		// Some keys are hot. The others are written so seldom that a wrong row would stay to be seen.
		key := func() int { return random.IntN([]int{6, 6, 2200}[n%3]) + n/100*(n%3%2)*6 }
		id, value := key(), fmt.Sprint(db.Name, "-", n)
		_, _ = db.Try([]string{
			fmt.Sprintf("INSERT INTO t VALUES (%d, '%s')", id, value), fmt.Sprintf("DELETE FROM t WHERE id = %d", id),
			fmt.Sprintf("UPDATE t SET v = '%s' WHERE id = %d", value, id), fmt.Sprintf("UPDATE t SET v = '%s' WHERE id IN (%d, %d)", value, id, key()),
			fmt.Sprintf("UPDATE t SET id = %d WHERE id = %d", key(), id), fmt.Sprintf("INSERT INTO t VALUES (%d, '%s')", id, value),
		}[random.IntN(6)])
		writes.Add(1)
	}
}

// applied counts the changes that all jobs have passed on.
func (h *hub) applied() (n int) {
	var status struct{ Jobs []hubJob }
	h.get("status", &status)
	for _, j := range status.Jobs {
		n += j.Counts.Inserted + j.Counts.Updated + j.Counts.Deleted
	}
	return n
}
