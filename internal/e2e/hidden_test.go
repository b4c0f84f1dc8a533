package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

func TestRouterLogHoldsNoHiddenValue(t *testing.T) {
	t.Parallel()
	const rules = `router: {keep: 1h}
tables:
  - {name: people, where: "country == 'FR'", exclude: card, mask: {email: hash, low: hash}, compute: {low: lower(name)}}
  - {name: keyed, mask: {email: hash}, compute: {size: len(big) + n}}
  - {name: polled, where: "country == 'FR'", mask: {email: null}, capture: {cursor: id}}`
	h, source := startHub(t), testenv.New(t, "postgres")
	mirror, other := testenv.New(t, "postgres"), testenv.New(t, "sqlite")
	source.Exec(`CREATE TABLE people (id int PRIMARY KEY, country text, name text, card text, email text);
		INSERT INTO people VALUES (1, 'FR', 'Visible', 'secret', 'secret'), (2, 'DE', 'secret', 'secret', 'secret');
		CREATE TABLE keyed (email text PRIMARY KEY, n int, big text); ALTER TABLE keyed ALTER big SET STORAGE EXTERNAL;
		INSERT INTO keyed VALUES ('secret', 1, repeat('b', 3000));
		CREATE TABLE polled (id int PRIMARY KEY, country text, email text); INSERT INTO polled SELECT id, country, email FROM people`)
	h.apply(channelTo("c", rules, source, mirror, other))
	h.do("compare c").exits(0)
	source.Exec(`UPDATE people SET email = 'secret2'; UPDATE keyed SET n = 2;
		INSERT INTO polled VALUES (3, 'FR', 'secret'), (4, 'DE', 'secret'); DELETE FROM polled WHERE id = 1`)
	h.do("compare c").exits(0)
	mirror.Want("SELECT id, name, length(email), (SELECT size FROM keyed), (SELECT array_agg(id) FROM polled) FROM people", "1|Visible|64|3002|{3}")
	other.Want("SELECT email FROM people", mirror.Text("SELECT email FROM people"))

	p := newPair(t, source, mirror)
	shown := p.launch("log show", []string{"log", "show", "log:" + h.router("")[0]}).exits(0, "Visible").stdout.String()
	if strings.Contains(shown, "secret") {
		t.Errorf("the router log has a hidden value: %s", shown)
	}
	for _, path := range h.router("commits/*/*") {
		data, err := os.ReadFile(path)
		if must(t, err); bytes.Contains(data, []byte("people")) {
			t.Errorf("%s is in the clear", path)
		}
	}
	stolen := filepath.Join(t.TempDir(), "router")
	must(t, os.CopyFS(stolen, os.DirFS(h.router("")[0])))
	p.launch("log show", []string{"log", "show", "log:" + stolen}).exits(2, "MILLRACE_SECRET_KEY")
}

// The router log has the clear values of a polled table until the capture runs again.
func TestNewMaskWaitsForTheCapture(t *testing.T) {
	t.Parallel()
	h, source, first, second := startHub(t), testenv.New(t, "sqlite"), testenv.New(t, "sqlite"), testenv.New(t, "postgres")
	source.Exec("CREATE TABLE t (id int PRIMARY KEY, email text); INSERT INTO t VALUES (1, 'secret')")
	h.apply(channelTo("c", "", source, first))
	h.do("compare c").exits(0)
	h.do("job suspend c.capture").exits(0)
	h.apply(channelTo("c", "integrate: {schedule: on-demand}\ntables: [{name: t, mask: {email: hash}}]", source, first, second))
	h.do("job run c.integrate.c1").exits(0)
	h.awaitJob("c.integrate.c1", func(j hubJob) bool { return j.Runs > 0 && j.State == "READY" })
	newPair(t, source, second).nowhere("secret")

	h.do("job resume c.capture").exits(0)
	h.do("compare c").exits(0)
	for _, target := range []*testenv.DB{first, second} {
		target.Want("SELECT id, length(email) FROM t", "1|64")
	}
}

func TestPlanTellsOfMasks(t *testing.T) {
	t.Parallel()
	h, source, table, log := startHub(t), testenv.New(t, "sqlite"), testenv.New(t, "sqlite"), newEnd(t, "log")
	source.Exec("CREATE TABLE t (id int PRIMARY KEY, email text, card text)")
	h.apply(channelTo("c", "tables: [{name: t, exclude: card}]", source, table, log))
	plan := h.do("plan "+h.file(channelTo("c", "tables: [{name: t, mask: {email: hash}}]", source, table, log))).exits(0,
		"c to c1, main.t: the target cannot be rewritten, so the values of email that it has had stay there",
		"c to c0, main.t: a mask or exclusion is removed or weakened, so the target gets more of card")
	if strings.Count(plan.stdout.String()+plan.stderr.String(), "cannot be rewritten") != 1 {
		t.Fatal(plan.stdout.String())
	}
}
