package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// A case is a script in testdata/cases, with a line "-- sync" wherever the copy
// has to equal the source, as it also must at the end. Lines at its top say
// which tables may be "copied again", which engines it can go "not from" and "not
// into", and which "options" the source's URL needs for another engine.
type testCase string

func (c testCase) line(label string) []string {
	if m := regexp.MustCompile(`(?m)^-- ` + label + `: (.*)$`).FindStringSubmatch(string(c)); m != nil {
		return strings.Fields(m[1])
	}
	return nil
}

func (c testCase) lists(label, word string) bool { return slices.Contains(c.line(label), word) }

// way is a pair of ends that cases run between.
type way struct {
	name     string
	from, to string
	follow   bool
	// ends makes the source and the target.
	ends func(t *testing.T, w way) (source, target *testenv.DB)
}

func onPostgres(version int) func(*testing.T, way) (source, target *testenv.DB) {
	return func(t *testing.T, w way) (source, target *testenv.DB) {
		server := testenv.Shared(t, version)
		if w.to == "postgres" {
			return server.Database(t), server.Database(t)
		}
		return server.Database(t), testenv.New(t, w.to)
	}
}

func onUsual(t *testing.T, w way) (source, target *testenv.DB) {
	return testenv.New(t, w.from), testenv.New(t, w.to)
}

func onOdd(t *testing.T, w way) (source, target *testenv.DB) {
	if testenv.IsMySQL(w.to) {
		return oddMySQL(t, w.from).Database(t), oddMySQL(t, w.to).Database(t)
	}
	return oddMySQL(t, w.from).Database(t), testenv.New(t, w.to)
}

const throughALog, throughAHub = "through a log", "through a hub"

func TestCases(t *testing.T) {
	runCases(t, "postgres", []way{
		{"twice", "postgres", "postgres", false, onPostgres(0)},
		{throughAHub, "postgres", "postgres", true, onPostgres(0)},
		{"twice on 18", "postgres", "postgres", false, onPostgres(18)},
		{throughALog, "postgres", "postgres", false, onPostgres(0)},
		{"into sqlite", "postgres", "sqlite", true, onPostgres(18)},
		{"into duckdb", "postgres", "duckdb", false, onPostgres(0)},
		{"into iceberg", "postgres", "iceberg", false, onPostgres(0)},
	})
}

func TestMySQLCases(t *testing.T) {
	runCases(t, "mysql", []way{
		{"twice on mariadb", "mariadb", "mariadb", false, onUsual},
		{"twice on odd mysql", "mysql", "mysql", false, onOdd},
		{throughALog, "mariadb", "mariadb", false, onUsual},
		{throughAHub, "mariadb", "postgres", true, onUsual},
		{"following odd mariadb into mysql", "mariadb", "mysql", true, onOdd},
		{"following mysql into postgres", "mysql", "postgres", true, onUsual},
		{"mariadb into duckdb", "mariadb", "duckdb", false, onUsual},
		{"mariadb into sqlite", "mariadb", "sqlite", false, onUsual},
		{"mariadb into iceberg", "mariadb", "iceberg", false, onUsual},
	})
}

// Each step is sent to a log. One target replays them all, and another starts at the end.
func (c testCase) runThroughALog(p *pair, late *testenv.DB) {
	send, receive := p.through("folder")
	for _, step := range strings.Split(string(c), "-- sync\n") {
		p.source.Script(step)
		send.run("sync")
	}
	receive.run("replay --sender-sql")
	p.same()
	p.target, receive.target = late, late
	receive.run(fmt.Sprint("replay --from ", len(send.commits())))
	p.same()
}

var everyWay = flag.Bool("every-way", false, "run each case in all ways")

// In a hub, every other case has both ends behind an agent; with -every-way, the rest have.
// Each case runs in the first ways. To keep the suite short, each further way gets one case in so many turns.
const always, turns = 2, 3

func runCases(t *testing.T, folder string, ways []way) {
	t.Parallel()
	files, _ := filepath.Glob("testdata/cases/" + folder + "/*.sql")
	if len(files) == 0 {
		t.Fatal("no cases")
	}
	h := startHub(t)
	for n, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for i, w := range ways {
			if i >= always && !*everyWay && (n+i)%turns != 0 {
				continue
			}
			c := testCase(text)
			if !c.lists("not into", w.to) && !c.lists("not from", w.from) &&
				(w.from == w.to || !c.lists("not into", "another")) {
				t.Run(strings.TrimSuffix(filepath.Base(file), ".sql")+"/"+w.name, func(t *testing.T) {
					t.Parallel()
					source, target := w.ends(t, w)
					if options := c.line("options"); w.from != w.to && options != nil {
						source = source.Via(source.URL + "?" + options[0])
					}
					switch w.name {
					case throughALog:
						c.runThroughALog(newPair(t, source, target), testenv.New(t, w.to))
					case throughAHub:
						c.runThroughAHub(h.of(t), newPair(t, source, target), n%2 == 0 != *everyWay)
					default:
						c.run(newPair(t, source, target), w.follow)
					}
				})
			}
		}
	}
}

func (c testCase) run(p *pair, follow bool) {
	steps := strings.Split(string(c), "-- sync\n")
	p.source.Script(steps[0])
	p.sync()
	var follower *process
	var results []result
	if follow {
		follower = p.follow()
	}
	for _, step := range steps[1:] {
		p.source.Script(step)
		if follow {
			follower.eventually(p.compare)
			if p.source.Engine != "postgres" {
				continue
			}
			// A published table without a replica identity would refuse the next step.
			p.source.Await(`SELECT c.relname FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
				WHERE relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`,
				"")
		} else {
			results = append(results, p.sync())
		}
	}
	if follow {
		results = append(results, follower.interrupt().result(), p.sync())
	}
	p.finds("compare", "")
	for _, r := range results {
		for _, t := range r.Tables {
			name := t.Name[strings.LastIndex(t.Name, ".")+1:]
			expected := c.lists("copied again", name) || c.lists("copied again in "+p.target.Engine, name) ||
				follow && c.lists("copied again when following", name)
			if t.Copied > 0 && !expected {
				p.t.Errorf("%s was copied again", t.Name)
			}
		}
	}
}
