package query

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/shape"
)

// A live cache has a sync from each location of its view. The server that holds the lock runs those, and tells all others by entries.

// baseCopy is a table of a live cache.
type baseCopy struct {
	// Asked is how the view names the table, and Table how the cache does.
	Asked change.Name `json:"asked"`
	Table string      `json:"table"`
	// Columns are as the view sees them. Names has the source's own, and Padded tells those that end in spaces there.
	Columns []connector.Heading `json:"columns"`
	Names   []string            `json:"names"`
	Padded  []bool              `json:"padded"`
}

// base is a table that an expansion has found.
type base struct {
	location    string
	asked, name change.Name
}

var errNoCopy = errors.New("the live cache lacks a table")

func (x *expansion) live(v *view) (*node, error) {
	all, err := v.entries(x.ctx)
	if err != nil {
		return nil, err
	}
	inner, asOf := *x, x.now
	for _, e := range all {
		asOf = earlier(asOf, e.AsOf)
	}
	inner.bare, inner.tables = true, func(at *site, asked change.Name) (*table, error) {
		for _, e := range all {
			if i := slices.IndexFunc(e.Copies, func(c baseCopy) bool { return c.Asked == asked }); e.Name == at.name && i >= 0 {
				return x.copied(v, e.Copies[i])
			}
		}
		return nil, errNoCopy
	}
	inner.path = x.path[:len(x.path)-1]
	found, err := inner.view(v)
	if x.nodes = inner.nodes; errors.Is(err, errNoCopy) || asOf.Before(v.Cache.oldest()) {
		x.summary.note("the live cache of " + v.name + " is not current, so its sources were read")
		return nil, nil
	}
	x.summary.aged(connector.Age{View: v.name, Mode: Live, AsOf: asOf})
	return found, err
}

// copied gives a copy the types that its source has in a query.
func (x *expansion) copied(v *view, c baseCopy) (*table, error) {
	name, at := cachedName(c.Table), x.sites[v.Cache.Location]
	stored := &table{def: &change.Table{Name: name}, relation: x.engine.Relation(name)}
	if at == nil {
		var err error
		if stored.def.Columns, _, err = x.engine.Describe(x.ctx, "FROM "+stored.relation); err != nil {
			return nil, errNoCopy
		}
	} else if found, err := at.describe(x.ctx, map[change.Name]bool{name: false}); err != nil {
		return nil, err
	} else if stored = found[name]; stored == nil {
		return nil, errNoCopy
	}
	t := *stored
	t.columns, t.def = columnsOf(c.Columns), &change.Table{Name: name}
	for i, name := range c.Names {
		col := stored.def.Column(name)
		if col < 0 {
			return nil, errNoCopy
		} else if t.def.Columns = append(t.def.Columns, stored.def.Columns[col]); c.Padded[i] && at == nil {
			t.def.Columns[i].Native = "character"
		}
	}
	return &t, nil
}

// job is the sync from one location, without its tables.
func (v *view) job(key, location string) (job pump.Job, err error) {
	w := v.world
	owner := w.ID
	if at := w.sites[v.Cache.Location]; at != nil {
		job.Target, owner = at.location, w.Locations[at.name].Print
	} else if job.Target, err = w.Drivers.Open("duckdb:"+w.file(), connector.Keys{}); err != nil {
		return job, err
	}
	job.Source, job.Name = w.sites[location].location, "cache-"+digest(owner, key, location)
	job.StateDir, job.Follow, job.Overwrite, job.RefreshOnGap = filepath.Join(w.Folder, job.Name), true, true, true
	job.Workers, job.Timeout, job.Log, job.Progress = 2, time.Minute, w.Log, unwatched{}
	return job, nil
}

type unwatched struct{}

func (unwatched) Copying(change.Name, int64) {}
func (unwatched) Copied(change.Name, int64)  {}
func (unwatched) Loaded(change.Name, bool)   {}
func (unwatched) Applied(change.Counts)      {}
func (unwatched) CaughtUp()                  {}

func copyName(key, location string, name change.Name) string {
	return key + "_" + digest(location, name.Schema, name.Table)
}

// follow keeps a live cache current whenever no other server does.
func (v *view) follow(ctx context.Context) {
	for pause := time.Duration(0); connector.Sleep(ctx, pause); pause = min(2*pause+200*time.Millisecond, 15*time.Second) {
		start := time.Now()
		if v.report(ctx, v.shelf(ctx, "load", func(s shelf) error { return v.lead(ctx, s) })); time.Since(start) > lingering {
			pause = 0
		}
	}
}

// lead runs the syncs until one fails.
func (v *view) lead(ctx context.Context, s shelf) error {
	x, err := v.world.expansion(ctx, Request{Question: connector.Question{Describe: true}})
	if err != nil {
		return err
	}
	bases := map[string][]base{}
	x.bare, x.tables = true, func(at *site, asked change.Name) (*table, error) {
		t, err := at.table(x.trailed(ctx), asked)
		if err == nil && !slices.ContainsFunc(bases[at.name], func(b base) bool { return b.asked == asked }) {
			bases[at.name] = append(bases[at.name], base{at.name, asked, t.def.Name})
		}
		return t, err
	}
	if _, err := x.view(v); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var syncs sync.WaitGroup
	var writing sync.Mutex
	for location, tables := range bases {
		syncs.Go(func() {
			fail(v.sync(ctx, s.key, tables, func(e *entry) {
				writing.Lock()
				defer writing.Unlock()
				err := s.atomically(ctx, func() error {
					if err := s.remove(ctx, location); err != nil || e == nil {
						return err
					}
					return s.add(ctx, *e, "")
				})
				if v.report(ctx, err); err != nil {
					fail(err)
				}
			}))
		})
	}
	<-ctx.Done()
	syncs.Wait()
	return context.Cause(ctx)
}

// sync copies the tables of one location. It tells nil while one of them cannot be read.
func (v *view) sync(ctx context.Context, key string, tables []base, tell func(*entry)) error {
	location := tables[0].location
	job, err := v.job(key, location)
	if err != nil {
		return err
	}
	names := mapped(tables, func(b base) change.Name { return b.name })
	job.Tables = pump.Select(mapped(names, change.Name.String), nil).Named(names)
	for _, name := range names {
		job.Rules = append(job.Rules, pump.Rule{Pattern: name.String(), Shape: shape.Rule{Schema: connector.CacheSchema, Table: copyName(key, location, name)}})
	}
	var copies []baseCopy
	var told time.Time
	job.Hub = &pump.Hosting{Bell: pump.NewBell(), Alive: func() {}, Pulse: func(p pump.Pulse) {
		if p.Records != nil {
			if now := copiesOf(key, tables, p.Records); !reflect.DeepEqual(now, copies) {
				copies, told = now, time.Time{}
			}
		}
		switch asOf := time.Now().Add(-p.Behind); {
		case time.Since(told) < time.Second/4:
		case copies == nil:
			told = time.Now()
			tell(nil)
		default:
			told = time.Now()
			tell(&entry{Name: location, Loaded: asOf, AsOf: asOf, Copies: copies})
		}
	}}
	_, err = pump.Run(ctx, job)
	return err
}

// copiesOf returns nil unless all are current.
func copiesOf(key string, tables []base, records []*connector.Record) (all []baseCopy) {
	for _, b := range tables {
		at := slices.IndexFunc(records, func(r *connector.Record) bool { return r.Table.Name == b.name })
		if at < 0 || records[at].Phase != connector.Live {
			return nil
		}
		def := records[at].Table
		all = append(all, baseCopy{
			Asked: b.asked, Table: copyName(key, b.location, b.name), Columns: headings(newTable(def).columns),
			Names: mapped(def.Columns, func(c change.Column) string { return c.Name }), Padded: mapped(def.Columns, padded),
		})
	}
	return all
}

func (v *view) caughtUp(ctx context.Context, since time.Time) error {
	for {
		if s := v.state(ctx); s.Problem != "" {
			return connector.Problemf(connector.Failed, "%s", s.Problem)
		} else if s.AsOf.After(since) {
			return nil
		} else if !connector.Sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// unfollow drops the syncs, which stops them on any server. Unless they are gone, they then copy all again.
func (v *view) unfollow(ctx context.Context, gone bool) error {
	f, err := v.footing(ctx)
	if err != nil {
		return err
	}
	return v.shelf(ctx, "sweep", func(s shelf) (err error) {
		for _, location := range f.locations {
			job, failed := v.job(s.key, location)
			if failed == nil {
				_, failed = pump.Drop(ctx, job)
			}
			if failed != nil {
				failed = connector.Problemf(connector.Failed, "%s may still have a slot and a publication named after %s: %v", location, job.Name, failed)
			} else if gone {
				failed = os.RemoveAll(job.StateDir)
			}
			err = errors.Join(err, failed, s.remove(ctx, location))
		}
		if gone {
			tables, failed := s.Query(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = $1 AND starts_with(table_name, $2)", connector.CacheSchema, s.key)
			for _, row := range tables {
				failed = errors.Join(failed, s.drop(ctx, row[0]))
			}
			err = errors.Join(err, failed)
		}
		return err
	})
}
