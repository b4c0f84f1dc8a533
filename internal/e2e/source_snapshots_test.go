package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// inBackground runs a statement in a session of its own. The function returned waits for it to succeed.
func inBackground(t *testing.T, db *testenv.DB, sql string) (wait func()) {
	session := db.Via(db.URL)
	session.Exec("SET lock_timeout = '60s'")
	ended := make(chan error, 1)
	go func() {
		_, err := session.Try(sql)
		ended <- err
	}()
	return func() {
		t.Helper()
		must(t, <-ended)
	}
}

// awaitIndexBuild waits until a statement has waited for a snapshot for several of Millrace's checks.
func awaitIndexBuild(db *testenv.DB) {
	db.Await(`SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database()
		AND locktype = 'virtualxid' AND NOT granted AND waitstart < clock_timestamp() - interval '2 s'`, "1")
}

const indexOther = "CREATE INDEX CONCURRENTLY ON other (id)"

// tableAndOther makes a table t without a key, whose rows have 500 bytes.
func tableAndOther(rows int) string {
	return fmt.Sprintf(`CREATE TABLE t AS SELECT generate_series(1, %d) AS id, repeat('v', 500) AS v;
		ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE other (id int PRIMARY KEY)`, rows)
}

func TestQueryOutlastsAnIndexBuild(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(tableAndOther(stalledRows))
	var built func()
	ids, err := stalledRead(t, db, "select", func() {
		built = inBackground(t, db, indexOther)
		awaitIndexBuild(db)
		asApplication(t, db, "INSERT INTO other VALUES (1)")
	})
	wantEachRowOnce(t, ids, err)
	built()
}

func TestQueryGivesWayToDDLBehindAnIndexBuild(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(tableAndOther(stalledRows))
	_, err := stalledRead(t, db, "select", func() {
		built := inBackground(t, db, indexOther)
		awaitIndexBuild(db)
		asApplication(t, db, "ALTER TABLE other ADD c int")
		built()
	})
	wantGaveWay(t, err)
}

// The copy has several ranges, so some rows are in staging when it starts over.
func TestCopyGivesWayToIndexBuildsOnceAndIsCountedOnce(t *testing.T) {
	p := shared(t, "postgres", tableAndOther(60_000))
	copying := p.start("sync --tables t --workers 1 --max-rate 8000")
	p.target.Await("SELECT count(*) > 0 FROM pg_tables WHERE schemaname = 'millrace' AND tablename = 'ranges'", "t")
	p.target.Await("SELECT count(*) > 0 FROM millrace.ranges WHERE done = 1 AND part ~ '^[0-9]'", "t")
	asApplication(t, p.source, indexOther)
	copying.says("another session was waiting")

	awaitReader(p.source)
	asApplication(t, p.source, "REINDEX TABLE CONCURRENTLY other")
	if got := copying.result().String(); got != "public.t copied 60000" {
		t.Fatal(got)
	}
	if times := strings.Count(copying.stderr.String(), "another session was waiting"); times != 1 {
		t.Fatalf("the copy gave way %d times", times)
	}
	p.target.Want("SELECT count(*), count(DISTINCT id) FROM t", p.source.Text("SELECT count(*), count(*) FROM t"))
}

// Publishing waits for the index, the index for the copy's snapshot, and the end of the copy for publishing.
func TestCopyGivesWayToAnIndexBuildThatHoldsUpPublishing(t *testing.T) {
	p := shared(t, "postgres", tableAndOther(stalledRows))
	p.start("sync --follow --tables t --max-rate 100")
	awaitReader(p.source)
	asApplication(t, p.source, indexOther)

	awaitReader(p.source)
	built := inBackground(t, p.source, indexOther)
	awaitIndexBuild(p.source)
	publisher := p.source.Via(p.source.URL)
	publisher.Exec("SET application_name = millrace")
	asApplication(t, publisher, "CREATE PUBLICATION of_another_sync FOR TABLE other")
	built()
}
