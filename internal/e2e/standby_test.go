package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/postgres"
	"github.com/millrace/millrace/internal/testenv"
)

// standbyPair is a pair whose source is a standby.
type standbyPair struct {
	*pair
	primary *testenv.DB
}

// fromStandby makes a primary and a standby for one test, with a role that is no superuser. The source's URL names
// the primary.
func fromStandby(t *testing.T, setup string) standbyPair {
	t.Parallel()
	// Nothing but Millrace ends a read that holds up replay.
	primary := testenv.Own(t, 18, "hot_standby_feedback = on", "max_standby_streaming_delay = -1").Database(t)
	primary.Script(fmt.Sprintf(`CREATE ROLE app LOGIN REPLICATION PASSWORD '%s'; ALTER DATABASE %s OWNER TO app;
		GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot TO app`, testenv.Password, primary.Name))
	primary = primary.As("app")
	primary.Script(setup)
	source := standbyOf(t, primary).As("app")
	source.URL += primaryOption(primary)
	return standbyPair{newPair(t, source, testenv.New(t, "postgres")), primary}
}

func standbyOf(t *testing.T, db *testenv.DB) *testenv.DB {
	server, err := db.Server.Standby()
	must(t, err)
	t.Cleanup(server.Remove)
	standby := db.Via(server.URL(db.Name))
	standby.Server = server
	return standby
}

func primaryOption(db *testenv.DB) string { return fmt.Sprint("&primary=127.0.0.1:", db.Server.Port) }

func (p standbyPair) matchesPrimary() error { return testenv.Same(p.primary, p.target) }

// replayed waits until the standby has all that the primary has.
func (p standbyPair) replayed() {
	p.source.Await("SELECT pg_last_wal_replay_lsn() >= '"+p.primary.Text("SELECT pg_current_wal_lsn()")+"'", "t")
}

func (p standbyPair) pauseReplay() {
	asAdmin(p.source).Exec("SELECT pg_wal_replay_pause()")
	p.source.Await("SELECT pg_get_wal_replay_pause_state()", "paused")
}

func (p standbyPair) resumeReplay() { asAdmin(p.source).Exec("SELECT pg_wal_replay_resume()") }

func asAdmin(db *testenv.DB) *testenv.DB { return db.Via(db.Server.URL(db.Name)) }

const onePartition = `CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10);`

// attachWithARow is one transaction, whose row is not published. Replayed, it looks like CREATE TABLE PARTITION OF.
const attachWithARow = `CREATE TABLE high (id int PRIMARY KEY); INSERT INTO high VALUES (11);
	ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (10) TO (20)`

func TestStandby(t *testing.T) {
	p := fromStandby(t, threeRows+onePartition+"CREATE TABLE polled (n int)")
	p.start("check").exits(0, "primary_slot_name")
	p.did("sync", "public.t copied 3")
	p.primary.Want("SELECT count(*) FROM pg_replication_slots", "0")

	// The primary cannot tell whether the slot is being read.
	publication := p.primary.Text("SELECT pubname FROM pg_publication")
	p.launch("status", []string{"status", p.primary.URL}).exits(0, publication, "at a standby")
	p.launch("drop", []string{"drop", p.primary.URL, "--slot", publication}).exits(2, "is on a standby")
	p.primary.Want("SELECT pubname FROM pg_publication", publication)

	// The primary has the publication without its slot, and must not give it to another sync.
	name := p.primary.Text("SELECT replace(pubname, 'millrace_', '') FROM pg_publication")
	newPair(t, p.primary, testenv.New(t, "sqlite")).start("sync --tables t --name "+name).exits(2, "already reads")

	// A run ends only once it has what the primary had at its start.
	p.pauseReplay()
	p.primary.Exec("INSERT INTO t VALUES (4, 'd'); INSERT INTO polled VALUES (1)")
	run := p.start("sync").says("waiting for the standby")
	p.resumeReplay()
	run.exits(0)
	must(t, p.matchesPrimary())

	p.primary.Exec(attachWithARow)
	p.sync()
	p.target.Want("SELECT id FROM parted", "11")

	follower := p.follow()
	p.primary.Script(`ALTER TABLE t ADD w int DEFAULT 7; UPDATE t SET w = 8 WHERE id = 1;
		CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)`)
	follower.eventually(p.matchesPrimary)
	follower.kill()
	p.primary.Exec("INSERT INTO u VALUES (2); DELETE FROM t WHERE id = 2")
	p.source.Server.Crash()
	must(t, p.source.Server.Start())
	p.did("sync", "public.t deleted 1, public.u inserted 1")
	must(t, p.matchesPrimary())

	p.start("cutover").exits(2, "is a standby", "sync from the primary")
	p.start("drop").exits(0, "replication slot", "publication")
	p.replayed()
	p.leftNothing()
}

func TestStandbyCopyGivesWayToReplay(t *testing.T) {
	p := fromStandby(t, fmt.Sprintf(
		"CREATE TABLE t AS SELECT generate_series(1, %d) AS id; ALTER TABLE t REPLICA IDENTITY FULL", stalledRows))
	run := p.start("sync --max-rate 10")
	awaitReader(p.source)
	p.primary.Exec("ALTER TABLE t ADD w int")
	p.replayed()
	run.kill()
	p.sync()
	must(t, p.matchesPrimary())
}

func TestLaggingStandbyLeavesThePrimaryWritable(t *testing.T) {
	p := fromStandby(t, threeRows)
	follower := p.follow()
	follower.eventually(p.matchesPrimary)
	p.pauseReplay()
	p.primary.Exec("ALTER TABLE t DROP CONSTRAINT t_pkey")
	p.primary.Await("SELECT count(*) FROM pg_publication_rel", "0")
	p.primary.Exec("UPDATE t SET v = 'changed'")
	p.resumeReplay()
	follower.eventually(p.matchesPrimary)

	// A sync that waits for the standby keeps watch too, also after it has lost its connection to the primary.
	p.primary.Exec("CREATE TABLE u (id int PRIMARY KEY)")
	follower.eventually(p.matchesPrimary)
	follower.interrupt().exits(0)
	p.pauseReplay()
	p.primary.Exec("INSERT INTO u VALUES (1)")
	waiting := p.start("sync").says("waiting for the standby")
	p.primary.Exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'millrace';
		ALTER TABLE u DROP CONSTRAINT u_pkey`)
	p.primary.Await("SELECT count(*) FROM pg_publication_rel", "0")
	p.resumeReplay()
	waiting.exits(0)
	must(t, p.matchesPrimary())
}

func TestStandbyWithoutItsPrimary(t *testing.T) {
	p := fromStandby(t, threeRows+"CREATE UNLOGGED TABLE scratch (n int)")
	alone := strings.TrimSuffix(p.source.URL, primaryOption(p.primary))
	p.source.URL = alone + primaryOption(p.source)
	p.start("sync --tables t").exits(3, "is not the primary of")
	p.source.URL = alone
	p.start("check --name dba").exits(1, "public.scratch is unlogged", "primary=HOST:PORT",
		`CREATE PUBLICATION \"millrace_dba\" FOR TABLE \"public\".\"t\"`)
	p.primary.Exec("DROP TABLE scratch; CREATE PUBLICATION millrace_dba FOR TABLE t")
	p.replayed()

	run := p.start("sync --name dba").says("SELECT pg_log_standby_snapshot()")
	p.primary.Exec("SELECT pg_log_standby_snapshot()")
	run.exits(0)
	p.primary.Exec("INSERT INTO t VALUES (4, 'd')")
	p.replayed()
	p.pauseReplay()
	p.primary.Exec("INSERT INTO t VALUES (5, 'not replayed')")
	p.did("sync --name dba", "public.t inserted 1")
	p.same()
}

func TestStandbySlotInConflict(t *testing.T) {
	p := fromStandby(t, threeRows)
	p.sync()
	asAdmin(p.source).Script("ALTER SYSTEM SET hot_standby_feedback = off; SELECT pg_reload_conf()")
	asAdmin(p.primary).Await("SELECT backend_xmin IS NULL FROM pg_stat_replication", "t")
	p.start("check").exits(1, "SET hot_standby_feedback = on")
	p.primary.Script(`UPDATE t SET v = 'missed' WHERE id = 1;
		CREATE TABLE brief (n int); DROP TABLE brief; VACUUM pg_class`)
	p.source.Await("SELECT conflicting"+slots, "t")
	asAdmin(p.source).Script("ALTER SYSTEM RESET hot_standby_feedback; SELECT pg_reload_conf()")
	p.source.Await("SHOW hot_standby_feedback", "on")

	p.start("sync").exits(3, "a conflict with recovery invalidated", "--on-gap refresh")
	p.target.Want("SELECT v FROM t WHERE id = 1", "a")
	p.sync("--on-gap refresh")
	must(t, p.matchesPrimary())
}

// Both syncs stream across the fork: one from the standby that is promoted, and one from a standby that follows it.
func TestStandbyPromoted(t *testing.T) {
	p := fromStandby(t, threeRows)
	heir := asAdmin(p.source)
	second := newPair(t, standbyOf(t, heir), testenv.New(t, "postgres"))
	secondURL := second.source.URL
	second.source.URL += primaryOption(p.primary)
	followers := map[*pair]*process{p.pair: p.follow(), second: second.follow()}
	for pair, follower := range followers {
		p.primary.Exec("UPDATE t SET v = v || '.'")
		follower.eventually(func() error { return testenv.Same(p.primary, pair.target) })
	}

	p.primary.Server.Crash()
	heir.Exec("SELECT pg_promote()")
	heir.Exec("INSERT INTO t VALUES (4, 'after')")
	for pair, follower := range followers {
		follower.eventually(func() error { return testenv.Same(heir, pair.target) })
		follower.kill()
	}

	second.source.URL = secondURL + primaryOption(heir)
	heir.As("app").Exec(`INSERT INTO t VALUES (5, 'later');
		CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)`)
	for pair := range followers {
		pair.did("sync", "public.t inserted 1, public.u copied 1")
		must(t, testenv.Same(heir, pair.target))
	}
}

func TestStandbyPromotedAfterAnAttach(t *testing.T) {
	p := fromStandby(t, onePartition)
	p.sync()
	p.primary.Exec(attachWithARow)
	p.replayed()
	asAdmin(p.source).Exec("SELECT pg_promote()")
	p.did("sync", "public.parted copied 1")
	p.source.Exec("CREATE TABLE top PARTITION OF parted FOR VALUES FROM (20) TO (30); INSERT INTO top VALUES (21)")
	p.did("sync", "public.parted inserted 1")
	p.same()
}

func TestHubFromAStandby(t *testing.T) {
	p := fromStandby(t, threeRows)
	h := startHub(t)
	h.apply(channelTo("c", "", p.source, p.target))
	h.eventually(p.matchesPrimary)
	h.do("export").exits(0, primaryOption(p.primary))
	p.primary.Exec("INSERT INTO t VALUES (4, 'd')")
	h.eventually(p.matchesPrimary)

	// The end by which the hub measures lag is the primary's.
	p.pauseReplay()
	p.primary.Exec("INSERT INTO t VALUES (5, 'e')")
	location, err := postgres.Driver.Parse(p.source.URL)
	must(t, err)
	source, err := location.Source(t.Context(), connector.Options{Timeout: time.Minute})
	must(t, err)
	defer source.Close()
	end, err := source.(connector.EndEstimator).ApproximateEnd(t.Context())
	must(t, err)
	p.source.Want(fmt.Sprint("SELECT pg_last_wal_replay_lsn() - '0/0' < ", end), "t")
}
