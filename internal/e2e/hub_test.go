package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

const withAPolledTable = manyRows + "CREATE TABLE polled (n int); INSERT INTO polled VALUES (1), (2);"

func TestHub(t *testing.T) {
	t.Parallel()
	for _, repository := range []string{"sqlite", "postgres"} {
		t.Run(repository, func(t *testing.T) {
			p := shared(t, "postgres", withAPolledTable)
			later := testenv.New(t, "sqlite")
			var flags []string
			if repository == "postgres" {
				flags = []string{"--repository", testenv.New(t, "postgres").URL}
			}
			h := startHub(t, flags...)
			first := h.file(channelTo("c", "", p.source, p.target))
			h.do("plan "+first).exits(0, "add channel c", "c would copy public.t to c0", "Nothing was changed")
			p.leftNothing()
			h.do("apply "+first).exits(0, "version 1")
			h.equal(p.source, p.target)
			h.do("check c").exits(0, "Ready")

			// A target and a table come later, and the first target is not copied again.
			p.source.Exec(rewriting +
				"INSERT INTO polled VALUES (3); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)")
			h.equal(p.source, p.target)
			second := h.file(channelTo("c", "", p.source, p.target, later))
			plan := h.do("plan "+second).exits(0, "public.u to c1").stdout.String()
			if strings.Contains(plan, "to c0") {
				t.Fatal(plan)
			}
			h.do("apply " + second).exits(0)
			h.equal(p.source, later)
			if copied := h.job("c.integrate.c0").Counts.Copied; copied > 3 {
				t.Fatal(copied)
			}

			h.do("table pause c t").exits(0)
			p.source.Exec("DELETE FROM t WHERE id = 1; INSERT INTO u VALUES (2)")
			p.target.Await("SELECT count(*) FROM u", "2")
			h.do("job suspend c.integrate.c1").exits(0, "SUSPENDED")
			h.restart()
			p.source.Exec("INSERT INTO u VALUES (3)")
			p.target.Await("SELECT count(*) FROM u", "3")
			p.target.Want("SELECT min(id) FROM t", "1")
			h.awaitJob("c.integrate.c1", func(j hubJob) bool {
				return j.State == "SUSPENDED" && j.Backlog > 0 && j.Lag > 0
			})
			h.do("status").exits(0, "c has paused public.t", "c.capture ")
			h.do("table resume c public.t").exits(0)
			h.do("job resume c.integrate.c1").exits(0)
			h.equal(p.source, p.target, later)

			p.target.Exec("DELETE FROM t WHERE id = 7; DELETE FROM polled WHERE n = 1; DELETE FROM u")
			h.do("refresh c --to c0 --tables u --json").exits(0, `"copied": 3`)
			h.do("compare c").exits(1, "c0: public.t", "id=7")
			h.do("compare c --repair --to c0").exits(0, "Repaired 2 rows")
			p.same()

			h.do("apply "+h.file(h.do("export").exits(0).stdout.String())).exits(0, "No changes")
			h.do("export versions").exits(0, "admin", "add location c1")
			h.do("event --kind audit --limit 100").exits(0, "admin suspended c.integrate.c1")
			h.do("job log c.integrate.c0 --limit 500").exits(0, "copied public.t: 5000 rows")
			h.do("apply "+h.file("locations: {}")).exits(2, "--slots drop")
			h.do("drop c").exits(0, "replication slot")
			p.leftNothing()
			h.interrupt().exits(0)
		})
	}
}

// receiver is where alerts go.
func receiver(t *testing.T) (url string, got *output) {
	got = new(output)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(got, "%s %s\n", r.URL.Path, body)
	}))
	t.Cleanup(server.Close)
	return server.URL, got
}

func hears(t *testing.T, got *output, words ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		for line := range strings.Lines(got.String()) {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
				return nil
			}
		}
		return fmt.Errorf("no %q in %s", words, got)
	})
}

func TestHubWithATargetDown(t *testing.T) {
	p := shared(t, "postgres", manyRows)
	server := testenv.Own(t, 0)
	down := server.Database(t)
	h := startHub(t)
	url, got := receiver(t)
	define := func(size string) {
		h.apply(channelTo("c", "router: {max_size: "+size+"}", p.source, p.target, down) +
			fmt.Sprintf("alerts:\n  pager: {lag: 1s, stopped: true, log_headroom: 60%%, webhook: %s/hook, heartbeat: "+
				"%[1]s/beat}", url))
	}
	define("1MB")
	h.equal(p.source, p.target, down)
	h.do("alert test pager").exits(0)
	hears(t, got, "/beat")
	server.Stop()
	written := p.source.Text("WITH u AS (" + strings.TrimSuffix(rewriting, ";") +
		" RETURNING pg_current_wal_insert_lsn() AS at) SELECT max(at) FROM u")
	h.equal(p.source, p.target)
	p.source.Await("SELECT confirmed_flush_lsn > '"+written+"'"+slots, "t")
	hears(t, got, "firing", `"lag"`, "c.integrate.c1")

	// The log is kept for the target across a restart, up to its limit.
	h.restart()
	for range 4 {
		p.source.Exec(rewriting)
	}
	h.awaitJob("c.capture", func(j hubJob) bool { return strings.Contains(j.Problem, "max_size") })
	hears(t, got, "firing", `"stopped"`, "c.integrate.c1")
	must(t, server.Start())
	define("1GB")
	h.equal(p.source, p.target, down)
	if copied := h.job("c.integrate.c1").Counts.Copied; copied > 0 {
		t.Fatal(copied)
	}
	hears(t, got, "resolved", `"lag"`, "c.integrate.c1")
	testenv.Eventually(t, func() error {
		p.source.Exec("UPDATE t SET v = v WHERE id = 1")
		if parts := h.router("parts/*/*"); len(parts) > 0 {
			return fmt.Errorf("not pruned: %v", parts)
		}
		return nil
	})
}

func TestHubHeals(t *testing.T) {
	p := shared(t, "postgres", withAPolledTable)
	h := startHub(t)
	h.apply(channelTo("c", "router: {keep: 1h}", p.source, p.target))
	h.equal(p.source, p.target)
	lose := func(sql string, remove func()) {
		h.do("job suspend c.integrate.c0").exits(0)
		p.source.Exec(sql + "; INSERT INTO polled VALUES (7)")
		h.awaitJob("c.integrate.c0", func(j hubJob) bool { return j.Backlog > 5000 })
		remove()
		h.do("job resume c.integrate.c0").exits(0)
		h.equal(p.source, p.target)
	}
	lose(rewriting, func() { must(t, os.Remove(h.router("parts/*/*")[len(h.router("parts/*/*"))-1])) })
	router := "log:" + h.router("")[0]
	p.launch("replay", []string{"replay", router, testenv.New(t, "sqlite").URL}).exits(2, "router log")
	p.launch("show", []string{"log", "show", router, "--tables", "polled"}).exits(0, `n="7"`)
	lose(rewriting, func() { must(t, os.RemoveAll(h.router("")[0])) })
	lose(rewriting, func() {
		h.kill()
		must(t, os.RemoveAll(filepath.Join(h.dir, "hubs")))
		h.restart()
	})

	// A gap at the source needs a person, whose refresh bridges it.
	h.do("job suspend c.capture").exits(0)
	waiting := h.do("refresh c").says("waiting until c.capture is resumed")
	h.do("job cancel c.refresh.c0").exits(0)
	waiting.exits(3, "FAILED")
	p.source.Await("SELECT count(pg_drop_replication_slot(slot_name))"+slots+" AND NOT active", "1")
	p.source.Exec("DELETE FROM t WHERE id < 9")
	h.do("job resume c.capture").exits(0)
	h.await("c.capture", "ERROR")
	h.do("refresh c").exits(0)
	p.same()
	h.await("c.capture", "RUNNING")
}

func TestHubUnderKills(t *testing.T) {
	p := shared(t, "postgres", "")
	stop := p.pgbench(100)
	history := testenv.New(t, "postgres")
	text := strings.Replace(channelTo("c", "", p.source, p.target, history), `"}`+"\nchannels",
		`", integrate: {mode: append}}`+"\nchannels", 1)
	h := startHub(t, "--config", (&hub{t: t}).file(text))
	for round := range 5 {
		if round > 0 {
			h.says("c.integrate.c0: RUNNING")
		}
		if round > 1 {
			h.says("c.integrate.c0: caught up").says("c.integrate.c1: caught up")
			// Every transaction adds the same amount to a branch and to a teller.
			p.target.Want("SELECT (SELECT sum(bbalance) FROM pgbench_branches) - sum(tbalance) FROM pgbench_tellers",
				"0")
		}
		if round == 3 {
			h.do("job run c.refresh.c0").exits(0)
			h.says("copied public.pgbench_")
		}
		h.restart()
	}
	h.do("compare c --to c0").exits(0)
	stop()
	h.equal(p.source, p.target)
	history.Await("SELECT count(*) FROM pgbench_history", p.source.Text("SELECT count(*) FROM pgbench_history"))
}

func TestHubOnSchedules(t *testing.T) {
	p := shared(t, "duckdb", people)
	h := startHub(t)
	url, got := receiver(t)
	h.apply(channelTo("c", "capture: {schedule: '@every 1s'}\nintegrate: {schedule: on-demand}\n"+
		"compare: {schedule: '0 3 * * *'}\ntimezone: Europe/Paris\n"+
		"tables: [{name: t, where: land == 'FR', exclude: [card], compute: {size: len(big)}}]", p.source, p.target) +
		"alerts: {chat: {compare: true, slack: " + url + "}}")
	h.awaitJob("c.capture", func(j hubJob) bool { return j.Runs > 1 })
	h.await("c.integrate.c0", "WAITING")
	for _, sql := range []string{"SELECT", "UPDATE t SET land = 'FR' WHERE id < 12"} {
		p.source.Exec(sql)
		h.do("job run c.integrate.c0").exits(0)
		h.await("c.integrate.c0", "READY")
		h.do("compare c").exits(0)
		p.target.Want("SELECT id, size FROM t ORDER BY id",
			p.source.Text("SELECT id, length(big) FROM t WHERE land = 'FR' ORDER BY id"))
	}
	p.target.Exec("DELETE FROM t WHERE id = 3")
	h.do("compare c").exits(1)
	hears(t, got, `{"text":"[FIRING]`, "differs")
	h.do("compare c --repair").exits(0)
	hears(t, got, "[RESOLVED]")
	h.do("job disable c.compare.c0").exits(0)
	h.do("job resume c.compare.c0").exits(2, "DISABLED")
}

func TestHubCutover(t *testing.T) {
	p := shared(t, "postgres", "CREATE TABLE t (id serial PRIMARY KEY, v text); INSERT INTO t (v) VALUES ('a')")
	h := startHub(t)
	h.apply(channelTo("c", "", p.source, p.target))
	h.equal(p.source, p.target)
	p.source.Exec("INSERT INTO t (v) VALUES ('b')")
	h.do("cutover c --quiet 200ms --proof "+filepath.Join(t.TempDir(), "proof")).
		exits(0, "Stop the application", "Point the application")
	p.target.Want("INSERT INTO t (v) VALUES ('c') RETURNING id", "3")
	h.await("c.integrate.c0", "RUNNING")
}

// The middle table of a cascade cannot pause alone.
func TestHubPausesACascade(t *testing.T) {
	t.Parallel()
	p := between(t, "mariadb", "postgres",
		`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, a int,
			FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE);
		CREATE TABLE c (id int PRIMARY KEY, b int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE CASCADE);
		INSERT INTO a VALUES (1), (2), (3); INSERT INTO b VALUES (1, 1), (2, 2), (3, 3); INSERT INTO c
			VALUES (1, 1), (2, 2), (3, 3);`)
	h := startHub(t)
	h.apply(channelTo("c", "", p.source, p.target))
	h.equal(p.source, p.target)
	p.source.Exec("DELETE FROM a WHERE id = 1")
	h.equal(p.source, p.target)
	if copied := h.job("c.integrate.c0").Counts.Copied; copied != 9 {
		t.Fatal(copied)
	}
	h.do("table pause c b").exits(0)
	p.source.Exec("DELETE FROM a WHERE id = 2")
	p.target.Await("SELECT id FROM a", "3")
	h.do("table resume c b").exits(0)
	h.equal(p.source, p.target)
}

func TestHubFromALogAndParking(t *testing.T) {
	p := shared(t, "postgres", threeRows)
	log := &testenv.DB{URL: "log:" + testenv.Store(t, "folder")}
	h := startHub(t)
	h.apply(channelTo("c", "", p.source, log))
	h.do("import " + h.file(channelTo("d", "integrate: {on_error: park}", log, p.target))).exits(0)
	h.equal(p.source, p.target)
	p.target.Exec("ALTER TABLE t ADD CONSTRAINT short CHECK (v <> 'x')")
	p.source.Exec("INSERT INTO t VALUES (4, 'x'), (5, 'y')")
	p.target.Await("SELECT max(id) FROM t", "5")
	h.do("parked retry d").exits(1, "id=4")
	p.target.Exec("ALTER TABLE t DROP CONSTRAINT short")
	h.do("parked retry d").exits(0, "No changes")
	p.same()
}

func TestHubOverTLS(t *testing.T) {
	t.Parallel()
	pem := filepath.Join(t.TempDir(), "tls.pem")
	must(t, testenv.Certificate(pem))
	h := startHub(t, "--tls-cert", pem, "--tls-key", pem)
	status := []string{"status", "--hub", "https://" + h.address}
	(&pair{t: t}).launch("status", append(status, "--hub-ca", pem)).exits(0)
	(&pair{t: t}).launch("status", status).exits(3, "unknown authority", "--hub-ca")
	h.do("status").exits(2, "https://")
}

func TestHubDropsWithASourceAway(t *testing.T) {
	p := shared(t, "postgres", threeRows)
	away := testenv.New(t, "postgres")
	copied := testenv.New(t, "sqlite")
	h := startHub(t)
	away.Script(threeRows)
	h.apply(channelTo("a", "", p.source, p.target))
	h.do("import " + h.file(channelTo("b", "", away, copied))).exits(0)
	h.equal(p.source, p.target)
	h.equal(away, copied)
	p.source.Exec("ALTER DATABASE " + away.Name + " ALLOW_CONNECTIONS false")
	h.do("apply --slots drop "+h.file("{}")).exits(3, "a was removed", "b stays")
	p.source.Exec("ALTER DATABASE " + away.Name + " ALLOW_CONNECTIONS true")
	p.leftNothing()
	h.answers("channels", "name:b", "no from:a")
	away.Exec("DELETE FROM t WHERE id = 1")
	h.do("job resume b.capture").exits(0)
	h.equal(away, copied)
	if j := h.job("b.integrate.b0"); j.Counts.Copied > 0 {
		t.Fatal(j)
	}
}

func TestARestartChangesNothing(t *testing.T) {
	p := shared(t, "postgres", threeRows)
	url, got := receiver(t)
	repository := testenv.New(t, "postgres")
	alerts := "alerts: {held: {log_held: 1B, webhook: " + url + "}}"
	file := (&hub{t: t}).file(channelTo("c", "", p.source, p.target) + alerts)
	h := startHub(t, "--config", file, "--repository", repository.URL)
	h.apply(channelTo("c", "tables: [{name: t, mask: {v: null}}]", p.source, p.target) + alerts)
	hears(t, got, "firing")
	h.do("cutover c --quiet 1h --proof " + filepath.Join(t.TempDir(), "proof")).says("Stop the application").kill()
	h.restart()
	h.says("has been changed in the hub").says("c.integrate.c0: caught up")
	h.answers("channels/c", "mask")
	h.await("c.cutover.c0", "ERROR")
	must(t, os.WriteFile(file, []byte(channelTo("c", "timezone: UTC", p.source, p.target)+alerts), 0o600))
	h.restart()
	h.equal(p.source, p.target)
	if strings.Contains(got.String(), "resolved") {
		t.Fatal(got)
	}

	// Another server takes the repository's lock as soon as the connection is lost.
	repository.Exec(`SELECT pg_terminate_backend(pid), pg_advisory_lock(x'6d696c6c72616365'::int8) FROM pg_locks
		WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
	h.exits(2, "another hub")
}

func TestHubRereadsAPolledTable(t *testing.T) {
	p := shared(t, "postgres", "CREATE TABLE t (id int PRIMARY KEY, at int NOT NULL, v text); INSERT INTO t "+
		"SELECT n, n * 10000, 'old' FROM generate_series(1, 100) n;"+
		"CREATE TABLE u (id int PRIMARY KEY)")
	h := startHub(t)
	h.apply(channelTo("c", "capture: {cursor: at, max_deletes: 10%}", p.source, p.target))
	h.equal(p.source, p.target)
	// A cursor sees neither of these.
	for i, command := range []string{"refresh c", "compare c --repair"} {
		p.source.Exec(fmt.Sprint("UPDATE t SET v = 'new' WHERE id = ", i+1))
		h.do(command).exits(0)
		p.same()
	}

	// The copy that a resumed table needs is no leave to empty it.
	h.do("table pause c t").exits(0)
	p.source.Exec("UPDATE t SET at = at + 1 WHERE id = 100; INSERT INTO u VALUES (1)")
	p.target.Await("SELECT id FROM u", "1")
	h.do("job suspend c.capture").exits(0)
	p.source.Exec("DELETE FROM t WHERE id > 5")
	h.do("table resume c t").exits(0)
	h.says("waits for the capture")
	h.do("job resume c.capture").exits(0)
	h.awaitJob("c.capture", func(j hubJob) bool { return j.State == "ERROR" && strings.Contains(j.Problem, "95") })
	p.target.Want("SELECT count(*) FROM t", "100")
	h.do("refresh c").exits(0)
	p.same()
}

func TestHubMasksANewColumn(t *testing.T) {
	p := shared(t, "postgres", threeRows+
		"CREATE TABLE g (id int PRIMARY KEY, v text, twice int GENERATED ALWAYS AS (2 * id) STORED); INSERT INTO g "+
		"VALUES (1, 'a')")
	h := startHub(t)
	h.apply(channelTo("c", "tables: [t, {name: g, mask: {v: null}}]", p.source, p.target))
	h.do("compare c").exits(0)
	h.do("job suspend c.integrate.c0").exits(0)
	p.source.Exec("INSERT INTO t VALUES (4, 'd')")
	p.source.Exec("ALTER TABLE t ADD ssn text; INSERT INTO t VALUES (5, 'e', 'secret')")
	h.apply(channelTo("c", "tables: [{name: t, mask: {ssn: {constant: x}}}, g]", p.source, p.target))
	h.do("job resume c.integrate.c0").exits(0)
	p.target.Await("SELECT count(*), max(ssn), (SELECT v || twice FROM g) FROM t", "5|x|a2")
}

func TestAComparisonWaitsForTheFirstClaim(t *testing.T) {
	t.Parallel()
	// Where an open transaction holds up no other test's slot.
	p := newPair(t, testenv.New(t, "sqlite"), testenv.Own(t, 0).Database(t))
	p.source.Exec(threeRows)
	h := startHub(t)
	other := p.target.Via(p.target.URL)
	// This holds the job up after it has shown itself, and before it has made its tables.
	other.Exec("BEGIN; CREATE SCHEMA millrace")
	h.apply(channelTo("c", "", p.source, p.target))
	p.target.Await(
		"SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'",
		"1")
	made := p.target.Text("SELECT sessions + 5 FROM pg_stat_database WHERE datname = current_database()")
	compare := h.do("compare c")
	// It has asked several times.
	p.target.Await("SELECT sessions > "+made+" FROM pg_stat_database WHERE datname = current_database()", "t")
	other.Exec("ROLLBACK")
	compare.exits(0)
}
