package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

const twoTables = `CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a');
	CREATE TABLE u (id int PRIMARY KEY, v text); INSERT INTO u VALUES (1, 'a');`

// Each case waits for the same timers, so they share a hub and run side by side.
func TestStatusNamesTheSessionInTheWay(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	url, got := receiver(t)
	h.do("import " + h.file("alerts: {pager: {webhook: "+url+"}}")).exits(0)
	// An open transaction would hold up the new slots of a shared server.
	postgres := testenv.Own(t, 0).Database(t)
	mysql := testenv.OwnMySQL(t, "mysql", "performance_schema = ON").Database(t)
	cases := []struct {
		engine, lock, id string
		source, target   *testenv.DB
	}{
		{engine: "postgres", target: postgres, lock: "BEGIN; LOCK TABLE t", id: "SELECT pg_backend_pid()"},
		{engine: "mysql", target: mysql, lock: "LOCK TABLES t WRITE", id: "SELECT connection_id()"},
		{
			engine: "mariadb",
			target: testenv.New(t, "mariadb"),
			lock:   "BEGIN; SELECT * FROM t FOR UPDATE",
			id:     "SELECT connection_id()",
		},
	}
	for i := range cases {
		c := &cases[i]
		c.source = testenv.New(t, "postgres")
		c.source.Exec(twoTables)
		h.do("import " + h.file(channelTo(c.engine, "", c.source, c.target))).exits(0)
	}
	for i := range cases {
		c := &cases[i]
		h.equal(c.source, c.target)
		h.answers("channels/"+c.engine+"/tables", "live", "no copying")
		c.id = c.target.Text(c.id)
		c.target.Exec(c.lock)
		c.source.Exec("UPDATE t SET v = 'b'")
	}
	for _, c := range cases {
		h.answers("jobs/"+c.engine+".integrate."+c.engine+"0", "blocked_by:session "+c.id+" (user ")
		h.answers("channels/"+c.engine+"/tables", "stalled", "no live")
		hears(t, got, "firing", c.engine+".integrate", "session "+c.id)
		h.do("status").exits(0, "waits for a lock in "+c.engine+"0 that is held by session "+c.id)
		c.target.Exec(map[bool]string{true: "UNLOCK TABLES", false: "ROLLBACK"}[c.engine == "mysql"])
	}
	for _, c := range cases {
		h.equal(c.source, c.target)
	}
	h.answers("status", "problems:[]", "no blocked_by")
}

func TestWorkWaitsForASuspendedJob(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	h := startHub(t)
	h.apply(channelTo("c", "", p.source, p.target))
	h.equal(p.source, p.target)
	for i, command := range []string{"compare c", "refresh c --tables t", "compare c --repair"} {
		h.do("job suspend c.integrate.c0").exits(0)
		p.source.Exec(fmt.Sprintf("INSERT INTO t VALUES (%d, 'queued')", 10+i))
		if i > 0 {
			p.target.Exec("DELETE FROM t WHERE id = 1")
		}
		waiting := h.do(command).says("waiting until c.integrate.c0 is resumed")
		h.do("status").exits(0, "waits for c.integrate.c0")
		h.answers("channels/c/tables", "stalled")
		h.do("job resume c.integrate.c0").exits(0)
		waiting.exits(0)
		p.same()
		h.answers("status", "problems:[]")
	}
	h.do("event --kind audit --channel c --user admin").exits(0, "admin compared all tables in c0",
		"admin refreshed t in c0", "admin repaired all tables in c0", "admin added the channel c in version 1")
	h.answers("events?user=ann", "items:[]")

	p.source.Exec("INSERT INTO t VALUES (20, 'new')")
	h.do("job run c.integrate.c0 --wait").exits(0)
	p.same()
	p.target.Exec("DELETE FROM u")
	h.do("job run c.compare.c0 --wait").exits(1)
	h.do("job run c.refresh.c0 --wait").exits(0, "DONE")
	p.same()
}

func TestRefusedRows(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	h := startHub(t)
	url, got := receiver(t)
	h.apply(channelTo("c", "", p.source, p.target) + "alerts: {pager: {webhook: " + url + "}}")
	h.equal(p.source, p.target)
	p.target.Exec("ALTER TABLE t ADD CONSTRAINT plain CHECK (v <> 'bad')")
	p.source.Exec("INSERT INTO t VALUES (2, 'bad'), (3, 'good')")
	hears(t, got, "firing", "c.integrate.c0")

	// What is queued behind the row is no damage.
	h.do("compare c").exits(1, "still queued")
	h.answers("jobs/c.compare.c0", "no differs")

	// A retry that fails again is no news.
	h.do("job resume c.integrate.c0").exits(0)
	h.await("c.integrate.c0", "ERROR")
	admin := visitor{http.DefaultClient, h}
	admin.wants(200, "POST /api/v1/hubs/default/jobs/c.integrate.c0/park", "", "Authorization", h.bearer())
	p.target.Await("SELECT max(id) FROM t", "3")
	h.answers("jobs/c.integrate.c0", "parked_rows:1")
	h.do("job run c.integrate.c0 --wait").exits(0)

	// A refresh that has not come to its end is repeated for its own tables.
	h.do("job suspend c.capture").exits(0)
	refresh := h.do("refresh c --tables t").says("waiting until")
	h.do("job cancel c.refresh.c0").exits(0)
	refresh.exits(3)
	h.do("job resume c.capture").exits(0)
	p.target.Exec("UPDATE u SET v = 'edited'; DELETE FROM t WHERE id = 1")
	h.do("job run c.refresh.c0 --wait").exits(0)
	p.target.Want("SELECT id FROM t ORDER BY id", "1 3")
	p.target.Want("SELECT v FROM u", "edited")

	// The row has stayed parked, and the target goes on.
	h.do("parked list c").exits(0, "id=2")
	p.source.Exec("INSERT INTO t VALUES (4, 'good')")
	p.target.Await("SELECT max(id) FROM t", "4")
	hears(t, got, "resolved", "c.integrate.c0")
	if notices := got.String(); strings.Count(notices, `"firing"`) != 1 {
		t.Error(notices)
	}

	// With a column of the target's own, the copy cannot go without the row. Only that table waits then.
	p.target.Exec("ALTER TABLE t ADD note text")
	h.do("refresh c --tables t")
	h.answers("status", "public.t waits: the target refuses a row of its new copy")
	p.source.Exec("INSERT INTO u VALUES (2, 'b')")
	p.target.Await("SELECT max(id) FROM u", "2")
}

func (h *hub) bearer() string {
	return "Bearer " + strings.TrimSpace(h.do("token create test").exits(0).stdout.String())
}

func TestProblemsOfTablesAndReceivers(t *testing.T) {
	p := shared(t, "postgres", twoTables)
	h := startHub(t)
	release := make(chan struct{})
	hanging := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	t.Cleanup(hanging.Close)
	t.Cleanup(func() { close(release) })
	broken := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(broken.Close)
	url, got := receiver(t)
	channel := channelTo("c", "", p.source, p.target)
	h.apply(channel + fmt.Sprintf("alerts:\n  a: {webhook: %s, slack: %[1]s}\n  b: {webhook: %s}\n  c: {webhook: %s}",
		hanging.URL, broken.URL, url))
	h.equal(p.source, p.target)
	h.await("c.integrate.c0", "RUNNING")
	h.do("job run c.integrate.c0 --wait").exits(0)

	p.target.Exec("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (9)")
	p.source.Exec("CREATE TABLE later (id int PRIMARY KEY)")
	hears(t, got, "firing", "a new table is not copied", "later")
	h.answers("status", "the alert b cannot send its webhook", "no the alert a cannot")
	h.do("status").exits(0, "c.integrate.c0: a new table is not copied", "millrace alert test b")
	p.source.Exec("DROP TABLE later")
	h.apply(channel)
	h.answers("status", "problems:[]")
}
