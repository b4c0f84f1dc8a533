package e2e

import (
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
// which tables may be "copied again", and which engines it can go "not into".
type testCase string

func (c testCase) lists(label, word string) bool {
	m := regexp.MustCompile(`(?m)^-- ` + label + `: (.*)$`).FindStringSubmatch(string(c))
	return m != nil && slices.Contains(strings.Fields(m[1]), word)
}

func TestCases(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("testdata/cases/postgres/*.sql")
	if len(files) == 0 {
		t.Fatal("no cases")
	}
	ways := []struct {
		name    string
		version int
		engine  string
		follow  bool
	}{
		{"twice", 0, "postgres", false},
		{"following", 0, "postgres", true},
		{"twice on 18", 18, "postgres", false},
		{"into sqlite", 18, "sqlite", true},
		{"into duckdb", 0, "duckdb", false},
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		for _, way := range ways {
			if c := testCase(text); !c.lists("not into", way.engine) {
				t.Run(strings.TrimSuffix(filepath.Base(file), ".sql")+"/"+way.name, func(t *testing.T) {
					t.Parallel()
					server := testenv.Shared(t, way.version)
					var target *testenv.DB
					if way.engine == "postgres" {
						target = server.Database(t)
					} else {
						target = testenv.New(t, way.engine)
					}
					c.run(newPair(t, server.Database(t), target), way.follow)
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
		if p.source.Script(step); follow {
			follower.eventually(p.compare)
			// A published table without a replica identity would refuse the next step.
			p.source.Await(`SELECT c.relname FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid
				WHERE relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)`, "")
		} else {
			results = append(results, p.sync())
		}
	}
	if follow {
		results = append(results, follower.interrupt().result(), p.sync())
	}
	for _, r := range results {
		for _, t := range r.Tables {
			name := t.Name[strings.LastIndex(t.Name, ".")+1:]
			if t.Copied > 0 && !c.lists("copied again", name) && !c.lists("copied again in "+p.target.Engine, name) &&
				(!follow || !c.lists("copied again when following", name)) {
				p.t.Errorf("%s was copied again", t.Name)
			}
		}
	}
}
