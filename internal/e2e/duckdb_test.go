package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestDuckDBKeepsItsIndexesAfterAKill(t *testing.T) {
	p := shared(t, "duckdb", threeRows)
	p.sync()
	p.target.Exec("CREATE TABLE mine AS SELECT range AS n FROM range(50000); CREATE INDEX by_n ON mine (n)")
	// This leaves what a kill does: a row that is only in the file's log.
	p.target.Exec("PRAGMA disable_checkpoint_on_shutdown; INSERT INTO mine VALUES (70000)")
	_, err := os.Stat(strings.Replace(p.target.Name, "?", ".wal?", 1))
	must(t, err)
	p.sync()
	p.target.Want("SELECT count(*) FROM mine WHERE n = 70000", "1")
}

func TestASyncGoesOnInACompactedDuckDBFile(t *testing.T) {
	p := shared(t, "duckdb", threeRows)
	p.sync()
	p.source.Exec("UPDATE t SET v = 'new' WHERE id = 1")
	compact := p.state + "/compact.duckdb"
	p.target.Exec("CHECKPOINT; ATTACH '" + compact + "' AS compact; COPY FROM DATABASE f TO compact; DETACH compact")
	must(t, os.Rename(compact, p.target.Name))
	p.did("sync", "public.t updated 1")
	p.same()
}
