package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

// pgbench runs its workload on the source until stop is called.
func (p *pair) pgbench(rate int) (stop func()) {
	server := p.source.Server
	if out, err := server.Command("pgbench", "-i", "-q", p.source.URL).CombinedOutput(); err != nil {
		p.t.Fatalf("%v: %s", err, out)
	}
	p.source.Exec("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
	load := server.Command("pgbench", "-n", "-c", "2", "-T", "900", "-R", strconv.Itoa(rate), p.source.URL)
	must(p.t, load.Start())
	end := func() {
		_ = load.Process.Kill()
		_ = load.Wait()
	}
	p.t.Cleanup(end)
	return func() {
		end()
		p.source.Await(
			"SELECT FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()", "")
	}
}

// balanced is true in every state that pgbench commits.
const balanced = `SELECT count(DISTINCT n) FROM (SELECT sum(abalance) AS n FROM pgbench_accounts UNION ALL
	SELECT sum(tbalance) FROM pgbench_tellers
	UNION ALL SELECT sum(bbalance) FROM pgbench_branches UNION ALL SELECT coalesce(sum(delta), 0)
		FROM pgbench_history) AS sums`

func TestKilledAtRandom(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		p := shared(t, engine, "")
		stop := p.pgbench(100)
		p.killAtRandom(balanced)
		stop()
		if r := p.sync(); r.Tables[0].Copied > 0 {
			t.Fatal(r)
		}
	}, "iceberg")
}

func TestInterrupt(t *testing.T) {
	p := shared(t, "postgres",
		"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100000); ANALYZE t")
	r := p.start("sync --max-rate 10")
	p.target.Await("SELECT count(*) > 0 FROM millrace.ranges", "t")
	r.interrupt().exits(3, "Run the same command to go on")
	follower := p.follow()
	p.source.Exec("DELETE FROM t WHERE id > 10")
	follower.eventually(p.compare)
	if got := follower.interrupt().result().String(); got != "public.t copied 100000 deleted 99990" {
		t.Fatal(got)
	}
	p.source.Await("SELECT active"+slots, "f")
}

func TestCopyResumes(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		const rows = 90_000
		// Pages that are nine tenths empty make a table of many ranges out of few bytes.
		t.Parallel()
		p := newPair(t, testenv.Own(t, 0, "log_statement = all").Database(t), testenv.New(t, engine))
		p.source.Script(fmt.Sprintf(`CREATE TABLE t (id int PRIMARY KEY, v text, big text) WITH (fillfactor = 10);
			ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
			INSERT INTO t SELECT i, md5(i::text) || md5(i::text), CASE WHEN i %% 1000 = 0 THEN repeat('x', 9000) END
				FROM generate_series(1, %d) i`, rows))
		lastRange := p.source.Text("SELECT format('ctid < ''(%s,0)', pg_relation_size('t') / 8192)")
		r := p.start("sync --workers 1 --max-rate 20000")
		r.eventually(func() error {
			log, err := os.ReadFile(filepath.Join(p.source.Server.Dir, "log"))
			if err == nil && !bytes.Contains(log, []byte(lastRange)) {
				err = errors.New("the last range has not begun")
			}
			return err
		})
		r.kill()
		p.source.Exec(`UPDATE t SET v = 'changed' WHERE id % 500 = 0; UPDATE t SET id = -id WHERE id % 3000 = 0;
			DELETE FROM t WHERE id % 7001 = 0;
			INSERT INTO t SELECT i, 'new' FROM generate_series(200001, 200100) i`)
		if copied := p.sync().Tables[0].Copied; copied > rows/8 {
			t.Fatalf("%d rows were copied again", copied)
		}
	}, "iceberg")
}

func TestTwoPumps(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		p := shared(t, engine, "")
		stop := p.pgbench(50)
		first := p.follow()
		second := p.follow()
		first.exits(3, "taken over")
		stop()
		second.eventually(p.compare)
		second.interrupt().exits(0)
	}, "iceberg")
}

// A small bundle size makes a backlog of many slices out of little.
func TestBacklog(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"by SQL":                nil,
		"no slot to spare":      {"max_replication_slots = 2"},
		"small temporary files": {"work_mem = 64kB", "temp_file_limit = 1MB"},
	} {
		t.Run(name, func(t *testing.T) {
			p := own(t, threeRows+"CREATE TABLE history (n int); ALTER TABLE history REPLICA IDENTITY FULL",
				append(settings, "log_statement = all")...)
			p.sync()
			// One transaction stays open across all the slices.
			long := p.source.Via(p.source.URL)
			long.Exec("BEGIN; INSERT INTO history VALUES (-1)")
			backlog := "DO 'BEGIN FOR i IN 1..10000 LOOP INSERT INTO history VALUES (i); UPDATE t SET v = i " +
				"WHERE id = 1 + i % 3; COMMIT; END LOOP; END';"
			p.source.Script(backlog + "ALTER TABLE t ADD w int DEFAULT 7;" + backlog)
			long.Exec("COMMIT")
			const flags = "--bundle-size 100000"
			for _, rows := range []string{"1000", "9000"} {
				r := p.start("sync --max-rate 20000 " + flags)
				p.target.Await("SELECT count(*) > "+rows+" FROM history", "t")
				r.kill()
			}
			if r := p.sync(flags).String(); strings.Contains(r, "copied") {
				t.Fatal(r)
			}
			p.did("sync", "")
			log, err := os.ReadFile(filepath.Join(p.source.Server.Dir, "log"))
			must(t, err)
			tried := bytes.Contains(log, []byte("pg_logical_slot_get_binary_changes"))
			if tried == (name == "no slot to spare") {
				t.Fatalf("the backlog was read by SQL: %v", tried)
			}
			p.source.Await("SELECT count(*) FROM pg_replication_slots", "1")
		})
	}
}

func TestResumeAfterTheKeysTypeNarrowed(t *testing.T) {
	p := shared(t, "postgres", `CREATE DOMAIN number AS int; CREATE TABLE t (id number PRIMARY KEY,
		v char(200) DEFAULT '') WITH (fillfactor = 10);
		INSERT INTO t SELECT generate_series(-1, 12000)`)
	r := p.start("sync --workers 1 --max-rate 3000")
	p.target.Await("SELECT count(*) > 1 FROM millrace.ranges WHERE done = 1", "t")
	r.kill()
	p.source.Script("DELETE FROM t WHERE id < 1; ALTER DOMAIN number ADD CHECK (VALUE > 0)")
	p.start("sync").exits(0, "no longer takes all the keys")
	p.same()
}

// killAtRandom kills syncs in the first copy and after it, when a query on the target has to give 1.
func (p *pair) killAtRandom(invariant string) {
	random := rand.New(rand.NewPCG(1, 2))
	// The pauses choose the moments of the kills; nothing depends on their length.
	kill := func(r *process, within time.Duration) {
		<-time.After(time.Duration(random.Int64N(int64(within))))
		select {
		case <-r.exited:
			p.t.Fatal("it exited by itself")
		default:
			r.kill()
		}
	}
	// At this rate the first copy takes longer than all these runs together.
	for range 6 {
		kill(p.start("sync --follow --max-rate 10000"), 1500*time.Millisecond)
	}
	for range 6 {
		kill(p.start("sync --follow"), 1500*time.Millisecond)
	}
	p.run("sync")
	for range 5 {
		kill(p.follow(), 300*time.Millisecond)
		p.target.AtOneMoment().Want(invariant, "1")
	}
}
