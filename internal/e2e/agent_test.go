package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	agents "github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/mysql"
	"github.com/millrace/millrace/internal/connector/postgres"
	"github.com/millrace/millrace/internal/connector/sqlite"
	"github.com/millrace/millrace/internal/kit/conformance"
	"github.com/millrace/millrace/internal/testenv"
)

func TestConformanceThroughAnAgent(t *testing.T) {
	t.Parallel()
	authority, err := agents.NewAuthority()
	must(t, err)
	for engine, driver := range map[string]connector.Driver{
		"postgres": postgres.Driver,
		"mariadb":  mysql.Driver,
		"sqlite":   sqlite.Driver,
	} {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			drivers := connector.Registry{driver}
			far := driver
			far.Example += " at an agent"
			far.Parse = func(url string) (connector.Location, error) {
				e, token := authority.Invite()
				server, err := agents.New(agents.Options{
					State:   t.TempDir(),
					Token:   token,
					Allow:   []string{url},
					Drivers: drivers,
					Log:     slog.New(slog.DiscardHandler),
				})
				if err != nil {
					return nil, err
				}
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				if err != nil {
					return nil, err
				}
				go func() { _ = server.Serve(t.Context(), listener) }()
				if _, e, err = authority.Greet(t.Context(), listener.Addr().String(), e, false); err != nil {
					return nil, err
				}
				l, err := agents.Locate(listener.Addr().String(), url, connector.Keys{}, drivers)
				agents.Admit(func(context.Context, string) (agents.Pass, error) { return authority.Pass(e) }, l)
				return l, err
			}
			conformance.Run(t, conformance.Subject{
				Driver: far,
				New:    func(t testing.TB) *testenv.DB { return testenv.New(t, engine) },
			})
		})
	}
}

// agent is a process behind a link that can fail.
type agent struct {
	*process
	t    *testing.T
	link *testenv.Proxy
	args []string
}

func (h *hub) invite(listen string) (link *testenv.Proxy, token string) {
	link, err := testenv.NewProxy(listen)
	must(h.t, err)
	h.t.Cleanup(link.Cut)
	var invitation struct{ Token string }
	must(h.t, json.Unmarshal([]byte(h.do("agent add --json "+link.Address()).exits(0).stdout.String()), &invitation))
	return link, invitation.Token
}

func TestAnInvitationCutsOffNoAgentUnasked(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	address := h.startAgent("sqlite:" + t.TempDir()).link.Address()
	h.answers("agents", "state:connected")
	h.do("agent add "+address).exits(2, "would cut it off", "--replace")
	h.answers("agents", "state:connected")
	h.do("agent add --replace " + address).exits(0)
	h.answers("agents", "state:invited")
	h.do("agent add " + address).exits(0)
}

func freeAddress(t *testing.T) string {
	port, err := testenv.FreePort()
	must(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

func (h *hub) startAgent(allow ...string) *agent {
	listen := freeAddress(h.t)
	link, token := h.invite(listen)
	a := &agent{
		t:    h.t,
		link: link,
		args: []string{"agent", "--listen", listen, "--state", h.t.TempDir(), "--token", token},
	}
	for _, entry := range allow {
		a.args = append(a.args, "--allow", entry)
	}
	a.restart()
	return a
}

func (a *agent) restart() {
	if a.process != nil {
		a.kill()
	}
	a.process = (&pair{t: a.t}).launch("agent", a.args).says("listens on")
}

// behind puts some databases of a file behind an agent.
func behind(link *testenv.Proxy, text string, dbs ...*testenv.DB) string {
	for _, db := range dbs {
		text = strings.ReplaceAll(text, fmt.Sprintf("url: %q", db.URL),
			fmt.Sprintf("url: %q, agent: %q", db.URL, link.Address()))
	}
	return text
}

func TestAgentsLoseNothingThroughCutsAndKills(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	source := testenv.New(t, "postgres")
	target := testenv.New(t, "mariadb")
	source.Exec("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, 0 " +
		"FROM generate_series(1, 20000) g; CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL")
	near := h.startAgent(source.URL)
	far := h.startAgent(target.URL)
	h.apply(behind(far.link, behind(near.link, channelTo("c", "", source, target), source), target))
	for round, harm := range []func(){
		near.restart, far.restart, func() { near.link.Cut(); must(t, near.link.Mend()) },
		func() { far.link.Cut(); must(t, far.link.Mend()) },
	} {
		h.await("c.integrate.c0", "RUNNING")
		source.Exec(fmt.Sprintf("UPDATE t SET v = v + 1; INSERT INTO keyless SELECT %d FROM generate_series(1, 500); "+
			"DELETE FROM t WHERE id %% 100 = %[1]d", round))
		harm()
		source.Exec("INSERT INTO keyless VALUES (-1)")
		h.equal(source, target)
	}
	h.do("compare c").exits(0)
	target.Exec("UPDATE t SET v = -1 WHERE id = 77")
	h.do("compare c").exits(1, "id=77")
	h.do("compare c --repair").exits(0)
	h.do("status").exits(0, near.link.Address(), "connected")

	h.do("agent renew " + near.link.Address()).exits(0)
	h.do("agent revoke " + near.link.Address()).exits(0)
	h.awaitJob("c.capture", func(j hubJob) bool { return strings.Contains(j.Problem, "there is no agent") })
}

func TestAnAgentFiltersAndMasks(t *testing.T) {
	t.Parallel()
	const rules = `mask_key: k
tables:
  - {name: people, where: "country == 'FR' && card != 'x'", exclude: [card, country], mask: {email: hash, age: ` +
		`{constant: "99"}, pin: hash}, compute: {twice: id * 2}}
  - {name: keyed, mask: {email: hash}}
  - {name: polled, where: "country == 'FR'", mask: {email: null}, capture: {cursor: n, overlap: "0"}}`
	h := startHub(t)
	source := testenv.New(t, "postgres")
	sifted := testenv.New(t, "postgres")
	plain := testenv.New(t, "postgres")
	source.Exec(`CREATE TABLE people (id int PRIMARY KEY, country text, card text, email text, age int NOT NULL,
		big text); ALTER TABLE people ALTER big SET STORAGE EXTERNAL;
		INSERT INTO people SELECT g, CASE WHEN g % 2 = 0 THEN 'FR' ELSE 'DE' END, 'secret' || g, 'secret@' || g, g,
			repeat(g::text, 3000) FROM generate_series(1, 9) g;
		ALTER TABLE people ADD pin bytea DEFAULT 'secret';
		CREATE TABLE keyed (email text PRIMARY KEY, n int, big text); ALTER TABLE keyed ALTER big
			SET STORAGE EXTERNAL; INSERT INTO keyed VALUES ('secret@1', 1, repeat('b', 3000));
		CREATE TABLE polled (id int PRIMARY KEY, country text, email text, n int); INSERT INTO polled SELECT id,
			country, email, id FROM people`)
	a := h.startAgent(source.URL)
	h.apply(behind(a.link, channelTo("c", "router: {keep: 1h}\n"+rules, source, sifted), source))
	// The same rules without an agent tell what is right.
	p := newPair(t, source, plain)
	direct := h.file(channelTo("d", rules, source, plain))
	for _, change := range []string{
		"SELECT",
		`UPDATE people SET country = 'FR' WHERE id = 1; UPDATE people SET country = 'DE' WHERE id = 2; UPDATE people
			SET email = 'secret@new' WHERE id IN (3, 4);
		UPDATE people SET id = 60 WHERE id = 6; DELETE FROM people WHERE id IN (7, 8); INSERT INTO people
			VALUES (10, 'FR', 'secret', 'secret@', 1, NULL), (11, 'DE', 'c', 'e', 1, 'secret');
		UPDATE keyed SET n = 2; UPDATE keyed SET email = 'secret@2';
		UPDATE polled SET country = 'DE', n = 20 WHERE id = 2; UPDATE polled SET country = 'FR', n = 21
			WHERE id = 3; DELETE FROM polled WHERE id = 4`,
	} {
		source.Exec(change)
		h.do("compare c").exits(0)
		p.launch("sync", []string{"sync", "--config", direct, "d", "--state", p.state}).exits(0)
		must(t, testenv.Same(plain, sifted))
	}
	sifted.Want("SELECT id, length(big) FROM people ORDER BY id", "1|3000 4|3000 10|<null> 60|3000")
	if h.job("c.integrate.c0").Counts.Copied != 9 {
		t.Errorf("a table was copied again: %+v", h.job("c.integrate.c0"))
	}

	// A hidden column gets another name.
	source.Exec("ALTER TABLE people ADD ship text DEFAULT 'FR'")
	h.do("compare c").exits(0)
	source.Exec("ALTER TABLE people RENAME country TO home; ALTER TABLE people RENAME ship TO country; " +
		"INSERT INTO people (id, age, home) VALUES (12, 1, 'secret')")
	h.awaitJob("c.capture", func(j hubJob) bool { return strings.Contains(j.Problem, "seems to be called home") })
	shown := p.launch("log", []string{
		"log", "show", "log:" + filepath.Join(h.dir, "hubs", "default", "c", "router"), "--json",
	}).exits(0, "people").stdout.String()
	if strings.Contains(shown, "secret") {
		t.Errorf("a hidden value has reached the hub: %s", shown)
	}
}

func TestAHubIsAnAgentAndACommandBorrowsItsPass(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	source := testenv.New(t, "postgres")
	target := testenv.New(t, "sqlite")
	data := t.TempDir()
	source.Exec(threeRows)
	listen := freeAddress(t)
	link, token := h.invite(listen)
	startHub(t, "--agent-listen", listen, "--agent-token", token, "--agent-allow", source.URL, "--agent-allow", data)
	state := " --state " + t.TempDir()
	run := func(command, text string) *process { return h.do(command + " c --config " + h.file(text) + state) }
	far := behind(link, channelTo("c", "", source, target), source)
	run("sync", far).exits(0)
	source.Exec("UPDATE t SET v = 'new'")
	run("sync", far).exits(0)
	must(t, testenv.Same(source, target))
	run("compare", far).exits(0)
	filtered := behind(link, channelTo("c", `tables: [{name: t, where: "v == 'new'"}]`, source, target), source)
	source.Exec("ALTER TABLE t ADD w text")
	run("sync", filtered).exits(0)
	source.Exec("ALTER TABLE t RENAME v TO old; ALTER TABLE t RENAME w TO v")
	run("sync", filtered).exits(0, "now read other columns")
	target.Want("SELECT count(*) FROM t", "0")
	run("sync", far).exits(0)
	run("sync", behind(link, far, target)).exits(2, "has not allowed")
	run("drop", far).exits(0, "slot")

	moved := testenv.New(t, "postgres")
	source.Exec("CREATE SEQUENCE n START 7; CREATE VIEW w AS SELECT * FROM t")
	far = behind(link, channelTo("c", "", source, moved), source)
	run("sync --schema full", far).exits(0)
	run("cutover --quiet 100ms --proof "+filepath.Join(t.TempDir(), "proof.json"), far).exits(0)
	moved.Want("SELECT nextval('n'), count(*) FROM w", "7|3")
	run("drop", far).exits(0)

	late := testenv.New(t, "sqlite")
	outbox := fmt.Sprintf("locations: {l: {url: %q, agent: %q}, s: {url: %q}, t: {url: %q}}\n",
		"log:"+filepath.Join(data, "log"), link.Address(), target.URL, late.URL)
	run("sync", outbox+"channels: {c: {from: s, to: l}}").exits(0)
	run("sync", outbox+"channels: {c: {from: l, to: t}}").exits(0)
	late.Want("SELECT count(*) FROM t", "3")

	// A query on an allowed file reaches no other.
	outside := filepath.Join(t.TempDir(), "other.csv")
	must(t, os.WriteFile(outside, []byte("a\n1\n"), 0o600))
	duck := testenv.File(t, "duckdb", filepath.Join(data, "a.duckdb"))
	run("sync", behind(link, channelTo("c", "", target, duck), duck)).exits(0)
	run("compare", behind(link, channelTo("c", "", target, duck), duck)).exits(0)
	run("sync", behind(link, channelTo("c",
		fmt.Sprintf(`tables: [{name: q, query: "SELECT * FROM read_csv('%s')"}]`, outside), duck,
		testenv.New(t, "sqlite")), duck)).exits(2, "disabled by configuration")
}
