package repository

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

var key = bytes.Repeat([]byte{7}, 32)

func fill(t *testing.T, r *Repository) {
	ctx := t.Context()
	facts := NewFacts[[]string](r, "h", "kind")
	must(t, facts.Put(ctx, "a", nil), facts.Put(ctx, "a", []string{"hush"}), facts.Put(ctx, "b", nil),
		facts.Delete(ctx, "b"), NewFacts[int](r, "other", "kind").Put(ctx, "a", 1))
	for n := range int64(3) {
		must(t, r.AddVersion(ctx, "h", Version{
			Number: n + 1,
			Author: "ann",
			At:     time.Now(),
			Text:   fmt.Append(nil, "hush ", n+1),
		}),
			r.Record(ctx, Event{
				Hub:     "h",
				Kind:    []string{Audit, Log, Log}[n],
				Level:   "info",
				Job:     "j",
				Message: fmt.Sprint("\x00\xff", n),
			}),
			r.AddSamples(ctx, "h", []Sample{{Job: "j", At: time.Unix(100+n, 0), Lag: 1.5}}))
	}
}

func check(t *testing.T, r *Repository) {
	ctx := t.Context()
	facts, err := NewFacts[[]string](r, "h", "kind").All(ctx)
	versions, err2 := r.Versions(ctx, "h", 3, 1)
	events, err3 := r.Events(ctx, Filter{Hub: "h", Kind: Log, Job: "j", Limit: 9})
	samples, err4 := r.Samples(ctx, "h", "j", 0, 102, 1, 9)
	must(t, err, err2, err3, err4)
	got := fmt.Sprintf("%v %s %d %s %d %v", facts, versions[0].Text, len(events), events[0].Message, len(samples),
		samples[0].Lag)
	if got != "map[a:[hush]] hush 2 2 ??2 2 1.5" {
		t.Fatal(got)
	}
}

func TestRepository(t *testing.T) {
	for _, engine := range []string{"sqlite", "postgres"} {
		t.Run(engine, func(t *testing.T) {
			ctx := t.Context()
			db := testenv.New(t, engine)
			address := strings.TrimPrefix(db.URL, "sqlite:")
			refused := func(key []byte, want string) {
				t.Helper()
				testenv.Eventually(t, func() error {
					if _, err := Open(ctx, address, key, ""); err == nil || !strings.Contains(err.Error(), want) {
						return fmt.Errorf("got %w, want %s", err, want)
					}
					return nil
				})
			}
			r, err := Open(ctx, address, key, "")
			must(t, err)
			fill(t, r)
			check(t, r)
			query := Query{ID: QueryID(time.Now(), 0), Author: "ann", Running: true, Details: []byte("hush")}
			must(t, r.PutQueries(ctx, "h", []Query{query}), r.AskToEnd(ctx, "h", query.ID, "bob"),
				r.PutQueries(ctx, "h", []Query{query}))
			queries, err := r.Queries(ctx, QueryFilter{Hub: "h", Author: "ann", Running: true})
			if err != nil || len(queries) != 1 || queries[0].EndedBy != "bob" || string(queries[0].Details) != "hush" {
				t.Fatal(queries, err)
			}
			if r.AddVersion(ctx, "h", Version{Number: 3}) == nil {
				t.Fatal("a version was replaced")
			}
			if engine == "postgres" {
				refused(key, "another hub")
			}
			db.Want("SELECT value FROM millrace_facts WHERE value LIKE '%hush%' UNION SELECT text "+
				"FROM millrace_versions WHERE text LIKE '%hush%' UNION SELECT details FROM millrace_queries "+
				"WHERE details LIKE '%hush%'", "")
			must(t, r.PruneBefore(ctx, time.Now().Add(time.Hour)), r.RemoveHub(ctx, "h"))
			db.Want("SELECT kind, (SELECT count(*) FROM millrace_samples), (SELECT count(*) FROM millrace_facts "+
				"WHERE hub <> '') FROM millrace_events", "audit|0|1")
			r.Close()
			refused(make([]byte, 32), "another key")
			db.Exec(fmt.Sprintf("INSERT INTO millrace_migrations (version_id, is_applied) VALUES (%d, true)",
				math.MaxInt16))
			refused(key, "newer Millrace")
		})
	}
}

func TestRepositoryOfFormat1(t *testing.T) {
	data, err := os.ReadFile("testdata/repository-1.db")
	path := filepath.Join(t.TempDir(), "db")
	must(t, err, os.WriteFile(path, data, 0o600))
	r, err := Open(t.Context(), path, key, "")
	must(t, err)
	defer r.Close()
	check(t, r)
}
