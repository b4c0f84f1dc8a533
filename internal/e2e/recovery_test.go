package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

func TestPromotion(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"postgres", "mariadb"} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			p := between(t, engine, "postgres", threeRows)
			behind := testenv.New(t, "postgres")
			k := newKeyring(t, map[string]string{"site": "future-default"})
			recovery := startHub(t, "--recovery", "--recovery-key", k.in("@site.key"))
			h := startHub(t, "--push-to", "http://"+recovery.address, "--push-encrypt-to", k.in("@site.asc"))
			h.apply(channelTo("c", "integrate: {mode: append}\ntables: [{name: t, mask: {v: hash}}]", p.source,
				p.target, behind))
			write := func(id int) { p.source.Exec(fmt.Sprintf("INSERT INTO t VALUES (%d, 'a')", id)) }
			const seen = "SELECT string_agg(id || left(_op, 1), ' ' ORDER BY id), count(DISTINCT v) FROM t"
			for _, target := range []*testenv.DB{p.target, behind} {
				target.Await(seen, "1c 2c 3c|3")
			}
			h.do("job suspend c.integrate.c1").exits(0)
			write(4)
			p.target.Await(seen, "1c 2c 3c 4i|3")
			if engine == "postgres" {
				p.source.Await("SELECT confirmed_flush_lsn - '0/0' > "+behind.Text("SELECT mark FROM millrace.syncs")+
					slots, "t")
			}
			h.do("hub add last").exits(0)
			recovery.says("admin imported a server").eventually(func() error {
				if !strings.Contains(recovery.do("hub list").exits(0).stdout.String(), "last") {
					return os.ErrNotExist
				}
				return nil
			})
			h.kill()
			write(5)
			recovery.do("status").exits(0, "recovery hub")
			recovery.do("promote").exits(0)
			recovery.await("c.integrate.c1", "SUSPENDED")
			write(6)
			p.target.Await(seen, "1c 2c 3c 4i 5i 6i|3")
			recovery.restart()
			recovery.do("job resume c.integrate.c1").exits(0)
			// A slot has let go of what the second target lacks, and a binlog has not.
			behind.Await("SELECT count(*), count(DISTINCT v) FROM t", "6|3")
			if want := map[string]int{"postgres": 1}[engine]; recovery.copies() != want {
				t.Fatal(recovery.copies())
			}
			write(7)
			p.target.Await(seen, "1c 2c 3c 4i 5i 6i 7i|3")
			recovery.do("compare c").exits(0)

			// The first site comes back, and gives way.
			h.restart()
			h.awaitJob("c.integrate.c0", func(j hubJob) bool {
				return strings.Contains(j.Problem, "has been promoted")
			})
			h.await("c.capture", "SUSPENDED")
			write(8)
			p.target.Await(seen, "1c 2c 3c 4i 5i 6i 7i 8i|3")
			recovery.do("import "+h.file(recovery.do("export --all").exits(0).stdout.String())).exits(2, "promoted")
			recovery.do("drop c").exits(0)
			if engine == "postgres" {
				p.leftNothing()
			}
		})
	}
}

func TestPromotionAfterTheSourceHasFailedOver(t *testing.T) {
	t.Parallel()
	primary := testenv.OwnMySQL(t, "mariadb")
	replica := testenv.OwnMySQL(t, "mariadb", "log_slave_updates = 1")
	source := primary.Database(t)
	level := testenv.New(t, "postgres")
	behind := testenv.New(t, "postgres")
	// The replica's files are numbered unlike the primary's.
	replica.Admin(t).Exec(fmt.Sprintf("FLUSH BINARY LOGS; CHANGE MASTER TO master_host = '127.0.0.1', "+
		"master_port = %d, master_user = 'admin', master_password = '%s', master_use_gtid = slave_pos; START REPLICA",
		primary.Port, testenv.Password))
	source.Script("CREATE TABLE k (n int); INSERT INTO k VALUES (1)")
	h := startHub(t)
	other := startHub(t)
	h.apply(channelTo("c", "", source, level, behind))
	h.equal(source, level, behind)
	source.Exec("INSERT INTO k VALUES (2)")
	h.equal(source, level, behind)
	bundle := h.file(h.do("export --all").exits(0).stdout.String())
	h.do("job suspend c.integrate.c1").exits(0)
	source.Exec("INSERT INTO k VALUES (3)")
	h.equal(source, level)
	promoted := source.Via(replica.URL(source.Name))
	promoted.Await("SELECT count(*) FROM k", "3")
	h.kill()
	primary.Crash()
	promoted.Exec("STOP REPLICA")
	other.do("import " + bundle + " --override " +
		h.file(fmt.Sprintf("locations: {c: {url: %q}, c0: {password: %s}, c1: {password: %[2]s}}", promoted.URL,
			testenv.Password))).exits(0)
	other.do("promote").exits(0)
	promoted.Exec("INSERT INTO k VALUES (4)")
	for _, target := range []*testenv.DB{level, behind} {
		target.Await("SELECT string_agg(n::text, ' ' ORDER BY n) FROM k", "1 2 3 4")
	}
}

func TestExportOfAServer(t *testing.T) {
	p := shared(t, "postgres", threeRows+"CREATE TABLE polled (n int); INSERT INTO polled VALUES (1)")
	h := startHub(t)
	other := startHub(t)
	k := newKeyring(t, map[string]string{"site": "future-default", "wrong": "future-default"})
	h.apply(channelTo("c", "", p.source, p.target))
	h.equal(p.source, p.target)
	h.addViewer()
	bare := h.file(h.do("export --all").exits(0).stdout.String())
	sealed := h.file(h.do(k.in("export --encrypt-to @site.asc")).exits(0).stdout.String())
	h.kill()
	p.source.Exec("INSERT INTO t VALUES (4, 'd'); INSERT INTO polled VALUES (2); ALTER TABLE t ADD w int")

	link, err := p.source.Server.Proxy()
	must(t, err)
	t.Cleanup(link.Cut)
	overrides := " --override " +
		h.file(fmt.Sprintf("locations: {c: {url: %q}, c0: {password: %s}, typo: {url: x}}", link.Route(p.source.URL),
			testenv.Password))
	other.do("import "+bare).exits(2, "no password")
	other.do("plan "+bare+overrides).exits(0, "default: add channel c", "who needs a password",
		"locations.typo matches nothing", "Nothing was changed")
	other.do("promote").exits(2, "import")
	other.do("import "+sealed).exits(2, "--key-file")
	other.do(k.in("import "+sealed+" --key-file @wrong.key")).exits(2, "none of the keys")
	other.do(k.in("import "+sealed+" --key-file @site.key")+overrides).exits(0, "millrace promote")
	other.do("export").exits(0, link.Address())
	other.do("user list").exits(0, "viewer")
	other.do("promote").exits(0)
	other.equal(p.source, p.target)
	other.do("job log c.activate").exits(0, "c0 goes on from its position")
	if other.copies() != 1 {
		t.Fatalf("%d copies, and only the polled table needs one", other.copies())
	}
	startHub(t).do("import testdata/export-1.json"+overrides).exits(0, "default: add channel c", "add user")
}

func TestAnImportReplacesTheLast(t *testing.T) {
	p := shared(t, "postgres", threeRows)
	h := startHub(t)
	other := startHub(t, "--recovery")
	k := newKeyring(t, map[string]string{"site": "future-default"})
	h.addViewer()
	other.addViewer()
	as := func(at *hub, command string) *process {
		return p.launch(command,
			append(strings.Fields(command), "--hub", "http://vera:"+testenv.Password+"@"+at.address))
	}
	as(h, "token create mine --json").exits(0)
	other.do("user grant vera admin").exits(0)
	carry := func() *process {
		return as(other, k.in("import "+h.file(h.do(k.in("export --encrypt-to @site.asc")).exits(0).stdout.String())+
			" --key-file @site.key")).exits(0)
	}
	h.do("hub add sales").exits(0)
	p.launch("apply", []string{
		"apply", h.file(channelTo("c", "", p.source, p.target)), "--hub", "http://" + h.address + "/sales",
	}).exits(0)
	out := carry().stdout.String()
	if !strings.Contains(out, "sales: add channel c") || strings.Contains(out, "token") {
		t.Fatal(out)
	}
	p.launch("drop", []string{"drop", "c", "--hub", "http://" + h.address + "/sales"}).exits(0)
	h.do("hub remove sales").exits(0)
	carry().exits(0, "sales: remove channel c")
}
