package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// A history behind a router log misses no version that the log has.
func TestHubKeepsVersions(t *testing.T) {
	t.Parallel()
	p := between(t, "postgres", "postgres",
		"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0); CREATE TABLE u (id int PRIMARY KEY)")
	const versions = "SELECT string_agg(v::text || CASE WHEN _active THEN '*' ELSE '' END, ' ' ORDER BY _seq) FROM t"
	h := startHub(t)
	h.apply(channelTo("c", "integrate: {mode: history}\nrouter: {keep: 1h}", p.source, p.target))
	p.target.Await(versions, "0*")
	update := func(values ...int) {
		for _, v := range values {
			p.source.Exec(fmt.Sprint("UPDATE t SET v = ", v))
		}
	}
	pass := func(id string) {
		p.source.Exec("INSERT INTO u VALUES (" + id + ")")
		p.target.Await("SELECT max(id) FROM u", id)
	}
	backlog := func(values ...int) {
		h.do("job suspend c.integrate.c0").exits(0)
		update(values...)
		h.awaitJob("c.integrate.c0", func(j hubJob) bool { return j.Backlog >= len(values) })
	}
	refreshInBacklog := func() {
		refresh := h.do("refresh c --tables t").says("waiting until")
		h.do("job resume c.integrate.c0").exits(0)
		refresh.exits(0)
	}

	h.do("table pause c t").exits(0)
	update(1, 2)
	p.source.Exec("CREATE TABLE later (id int PRIMARY KEY)")
	p.target.Await("SELECT count(*) FROM later", "0")
	update(3)
	pass("1")
	p.target.Want(versions, "0*")
	h.do("table resume c t").exits(0)
	h.restart()
	update(4)
	p.target.Await(versions, "0 1 2 3 4*")

	backlog(5, 6)
	refreshInBacklog()
	p.target.Await(versions, "0 1 2 3 4 5 6*")
	h.do("refresh c --tables t").exits(0)

	// A refresh still gets past a change that the target refuses.
	p.target.Exec("ALTER TABLE t ADD CHECK (v <> 7)")
	backlog(7, 8)
	refreshInBacklog()
	p.target.Await(versions, "0 1 2 3 4 5 6 8*")
	h.do("refresh c --tables t").exits(0)

	// The versions before a change of definition come from the log, and the rest from a copy.
	h.do("table pause c t").exits(0)
	update(9, 10)
	pass("2")
	p.source.Exec("ALTER TABLE t ALTER v TYPE int USING v + 1")
	update(12)
	pass("3")
	h.do("table resume c t").exits(0)
	h.says("was altered or begun anew in its pause")
	p.target.Await(versions, "0 1 2 3 4 5 6 8 9 10 12*")

	// A pause holds back no pruning.
	h.apply(channelTo("c", "integrate: {mode: history}", p.source, p.target))
	h.do("table pause c t").exits(0)
	update(13, 14)
	pass("4")
	commits := h.router("commits/*/*.json")
	pass("5")
	testenv.Eventually(t, func() error {
		if _, err := os.Stat(commits[len(commits)-1]); err == nil {
			return fmt.Errorf("%s is kept", commits[len(commits)-1])
		}
		return nil
	})
	h.do("table resume c t").exits(0)
	h.says("the router log no longer has them")
	p.target.Await(versions, "0 1 2 3 4 5 6 8 9 10 12 14*")
}

func TestHubResumesAnAppendedTable(t *testing.T) {
	t.Parallel()
	p := between(t, "mariadb", "mariadb",
		"CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0); CREATE TABLE u (id int PRIMARY KEY)")
	const versions = "SELECT group_concat(v ORDER BY _seq) FROM t"
	h := startHub(t)
	h.apply(channelTo("c", "integrate: {mode: append}\nrouter: {keep: 1h}", p.source, p.target))
	p.target.Await(versions, "0")
	p.source.Exec("UPDATE t SET v = 1")
	p.target.Await(versions, "0,1")
	h.do("table pause c t").exits(0)
	p.source.Exec("UPDATE t SET v = 2; UPDATE t SET v = 3; INSERT INTO u VALUES (1)")
	p.target.Await("SELECT id FROM u", "1")
	h.do("table resume c t").exits(0)
	p.target.Await(versions, "0,1,2,3")
	h.restart()
	p.source.Exec("UPDATE t SET v = 4")
	p.target.Await(versions, "0,1,2,3,4")
}
