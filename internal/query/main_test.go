package query

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/duckdb"
	"github.com/millrace/millrace/internal/connector/files"
	"github.com/millrace/millrace/internal/connector/mysql"
	"github.com/millrace/millrace/internal/connector/postgres"
	"github.com/millrace/millrace/internal/connector/sqlite"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/testenv"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m)) }

var drivers = connector.Registry{postgres.Driver, mysql.Driver, sqlite.Driver, duckdb.Driver, files.Parquet}

// rig is a service with some locations.
type rig struct {
	*Service
	t         testing.TB
	locations map[string]catalog.Location
	policies  map[string][]Policy
}

func newRig(t testing.TB, dbs map[string]*testenv.DB, limits ...Limits) *rig {
	r := &rig{t: t, locations: map[string]catalog.Location{}}
	for name, db := range dbs {
		l, err := drivers.Open(db.URL, connector.Keys{})
		must(t, err)
		r.locations[name] = catalog.Location{Location: l, Fingerprint: db.URL, Revision: db.URL}
	}
	folder := t.TempDir()
	r.Service = New(Options{
		Limits:  append(limits, DefaultLimits)[0],
		Name:    "default",
		ID:      folder,
		Folder:  folder,
		MaskKey: []byte("mask key"),
		Engine:  duckdb.OpenEngine,
		Drivers: drivers,
		Log:     slog.New(slog.DiscardHandler),
	})
	t.Cleanup(r.Close)
	r.define(nil)
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) define(views map[string]View) {
	r.t.Helper()
	d := Definitions{Locations: r.locations, Views: maps.Clone(views), Policies: r.policies}
	must(r.t, r.Check(context.Background(), d))
	if notes := r.Define(context.Background(), d); notes != nil {
		r.t.Fatal(notes)
	}
}

type answer struct {
	queryapi.Summary
	columns []change.Column
	rows    [][]string
}

func (a answer) String() string {
	return lists.Join(a.rows, " ", func(row []string) string { return strings.Join(row, "|") })
}

func (a answer) plan() string {
	return lists.Join(a.Plan, "\n", func(s queryapi.Step) string {
		return fmt.Sprintf("%s sent %d for %.3000s", s.Location, s.Rows, s.SQL)
	})
}

func (a answer) moved() (rows int64) {
	for _, step := range a.Plan {
		rows += step.Rows
	}
	return rows
}

func asking(sql string) Request { return Request{Question: queryapi.Question{SQL: sql}} }

func (r *rig) try(ctx context.Context, request Request) (a answer, err error) {
	a.Summary, err = r.Ask(ctx, request, func(f Description) (func(*change.Batch) error, error) {
		a.columns = f.Columns
		return func(b *change.Batch) error {
			for row := range b.Rows {
				cells := make([]string, len(f.Columns))
				for col := range cells {
					_, v := b.Cell(row, col)
					cells[col] = string(v)
					if v == nil {
						cells[col] = testenv.Null
					}
				}
				a.rows = append(a.rows, cells)
			}
			return nil
		}, nil
	})
	return a, err
}

func (r *rig) ask(sql string) answer {
	r.t.Helper()
	a, err := r.try(context.Background(), asking(sql))
	if err != nil {
		r.t.Fatalf("%s: %v", sql, err)
	}
	return a
}

func (r *rig) want(sql, want string) answer {
	r.t.Helper()
	a := r.ask(sql)
	if a.String() != want {
		r.t.Fatalf("%s\n got: %.500s\nwant: %s\n%s", sql, a, want, a.plan())
	}
	return a
}

func (r *rig) await(sql, want string) (a answer) {
	r.t.Helper()
	testenv.Eventually(r.t, func() (err error) {
		if a, err = r.try(context.Background(), asking(sql)); err == nil && (a.String() != want || a.Notes != nil) {
			err = fmt.Errorf("%s gives %s, with %q", sql, a, a.Notes)
		}
		return err
	})
	return a
}

func (r *rig) refuses(request Request, cause string) {
	r.t.Helper()
	if a, err := r.try(context.Background(), request); err == nil || !strings.Contains(err.Error(), cause) {
		r.t.Errorf("%.200s\n got: %.300v\nwant: %s", request.SQL, cmp.Or(err, fmt.Errorf("the rows %s", a)), cause)
	}
}
