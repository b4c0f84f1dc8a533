package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// wantParked checks the parked changes, each as "insert id=2", in any order.
func wantParked(p *pair, want ...string) {
	p.t.Helper()
	var list struct{ Parked []struct{ Op, Key string } }
	must(p.t, json.Unmarshal([]byte(p.start("parked list").exits(0).stdout.String()), &list))
	var got []string
	for _, change := range list.Parked {
		got = append(got, change.Op+" "+change.Key)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		p.t.Fatalf("parked: %q, want %q", got, want)
	}
}

func TestRowsRefusedInACopyAreParked(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		p := newPair(t, sqlASCII(t), testenv.New(t, engine))
		p.source.Exec(memos + strayBytes + "INSERT INTO memo VALUES (5, 'later')")
		p.start("sync").exits(3, "public.memo id=")
		p.run("sync --on-error park")
		p.target.Want("SELECT body FROM memo ORDER BY id", "plain later")
		wantParked(p, "insert id=2", "insert id=3", "insert id=4")

		p.source.Exec("UPDATE memo SET body = 'mended' WHERE id <= 2")
		p.run("sync --on-error park")
		p.target.Want("SELECT body FROM memo ORDER BY id", "mended later")
		wantParked(p, "insert id=2", "insert id=3", "insert id=4", "update id=2")

		p.run("refresh --on-error park")
		p.target.Want("SELECT body FROM memo ORDER BY id", "mended mended later")
		wantParked(p, "insert id=3", "insert id=4")

		p.source.Exec("UPDATE memo SET tags = NULL, doc = NULL")
		p.run("refresh --on-error park")
		wantParked(p)
		p.same()
	}, "mariadb")
}

func TestRowParkedInACopyArrivesOnRetry(t *testing.T) {
	p := shared(t, "postgres", `CREATE TABLE t (id int PRIMARY KEY, v text);
		INSERT INTO t SELECT g, CASE WHEN g % 5 = 0 THEN 'too long' ELSE 'ok' END FROM generate_series(1, 1000) g`)
	p.target.Exec("CREATE TABLE t (id int PRIMARY KEY, v varchar(2))")
	if parked := p.run("sync --on-error park").Parked; parked != 200 {
		t.Fatalf("%d changes are parked", parked)
	}
	p.target.Want("SELECT count(*) FROM t", "800")
	p.target.Exec("ALTER TABLE t ALTER v TYPE text")
	p.run("parked retry")
	wantParked(p)
	p.same()
}

// The refresh is the first that its process does, so no change has made it read the parked rows.
func TestRefreshWithoutARunningSyncKeepsARowParked(t *testing.T) {
	for _, engine := range []string{"postgres", "mariadb"} {
		t.Run(engine, func(t *testing.T) {
			p := shared(t, engine, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
			p.sync()
			p.target.Exec("ALTER TABLE t ADD CONSTRAINT plain CHECK (v <> 'bad')")
			p.source.Exec("INSERT INTO t VALUES (2, 'bad'), (3, 'c')")
			p.run("sync --on-error park")
			p.target.Exec("DELETE FROM t WHERE id = 1")
			p.run("refresh")
			p.target.Want("SELECT v FROM t ORDER BY id", "a c")
			wantParked(p, "insert id=2")

			p.target.Exec("ALTER TABLE t DROP CONSTRAINT plain")
			p.run("refresh")
			wantParked(p)
			p.same()
		})
	}
}

// With its new column, the source's table has as many as the target's.
func TestCopyWithANewColumnKeepsOwnValuesOfAParkedRow(t *testing.T) {
	p := shared(t, "postgres", "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
	p.sync()
	p.target.Exec("ALTER TABLE t ADD note text, ADD CHECK (v <> 'bad'); UPDATE t SET note = 'mine'")
	p.source.Exec("UPDATE t SET v = 'bad' WHERE id = 2")
	p.run("sync --on-error park")
	p.source.Exec("UPDATE t SET v = 'mended' WHERE id = 2; ALTER TABLE t ADD r float DEFAULT random()")
	p.run("sync --on-error park")
	p.target.Want("SELECT v || '/' || coalesce(note, 'lost') FROM t ORDER BY id", "a/mine mended/mine")
	wantParked(p)
}

func TestRowRefusedInACopyOfAPolledOrShapedTable(t *testing.T) {
	for name, rule := range map[string]string{
		"polled": "capture: {method: hash}",
		"shaped": "exclude: [doc]",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, sqlASCII(t), testenv.New(t, "sqlite"))
			p.source.Exec(memos + `INSERT INTO memo VALUES (2, E'caf\351')`)
			p.configure("tables: [{name: memo, " + rule + "}]")
			p.run("sync --on-error park")
			p.target.Want("SELECT id FROM memo", "1")
			wantParked(p, "insert id=2")
		})
	}
}

func TestRowRefusedInACopyStopsATableWithoutAKey(t *testing.T) {
	t.Parallel()
	p := newPair(t, sqlASCII(t), testenv.New(t, "sqlite"))
	p.source.Exec(`CREATE TABLE note AS SELECT E'caf\351'::text AS body; ALTER TABLE note REPLICA IDENTITY FULL`)
	p.start("sync --on-error park").exits(3, "public.note", "UTF-8")
}

func TestRowsRefusedInACopySurviveAKill(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		p := newPair(t, sqlASCII(t), testenv.New(t, engine))
		p.source.Exec(`CREATE TABLE t (id int PRIMARY KEY, v text);
			INSERT INTO t SELECT g, CASE WHEN g <= 4 THEN E'caf\351' ELSE repeat('v', 1000) END
				FROM generate_series(1, 24000) g`)
		copying := p.start("sync --on-error park --workers 1 --max-rate 3000")
		// One worker reads a range only once the one before it is committed. The first has the refused rows.
		p.source.Await(`SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database()
			AND application_name = 'millrace' AND query ~ 'ctid >= ''\([1-9]'`, "t")
		copying.kill()

		p.source.Exec(`UPDATE t SET v = 'mended' WHERE id = 1; DELETE FROM t WHERE id = 2;
			UPDATE t SET v = E'\351' WHERE id IN (3, 5)`)
		// Without parking, the rows that were put off still stop the sync.
		stopped := p.start("sync").exits(3, "public.t id=")
		if strings.Contains(stopped.stderr.String(), "again") {
			t.Fatal("the copy started over")
		}
		if copied := p.run("sync --on-error park").Tables[0].Copied; copied > 20000 {
			t.Fatalf("the resumed copy read %d rows", copied)
		}
		wantParked(p, "insert id=3", "insert id=4", "insert id=5")
		p.target.Want("SELECT v FROM t WHERE id <= 5", "mended")
		p.target.Want("SELECT count(*) FROM t", "23996")
	}, "mariadb")
}

func TestCopyThatCannotParkDoesNotAdviseParking(t *testing.T) {
	p := shared(t, "postgres", threeRows)
	p.target.Exec("CREATE TABLE t (id int PRIMARY KEY CHECK (id < 3), v text)")
	p.start("sync").exits(3, "t_id_check", "--on-error park")
	stopped := p.start("sync --on-error park").exits(3, "t_id_check", "takes the row")
	if strings.Contains(stopped.stderr.String(), "--on-error") {
		t.Fatal(stopped.stderr.String())
	}
}
