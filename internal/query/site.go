package query

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

const (
	// remembered is how long a table's or a view's columns are taken to stay as they are.
	remembered = 10 * time.Second
	// mostIdle connections to a site are kept, each for lingering.
	mostIdle, lingering = 4, time.Minute
)

// site is where a fetch runs: a location, or a view with a partial cache.
type site struct {
	name     string
	location connector.Location
	options  connector.Options
	view     *view

	mu     sync.Mutex
	closed bool
	// idle has the connections for the catalog under false, and those that have run a SELECT under true.
	idle    map[bool][]*pooled
	listing *listing
	tables  map[change.Name]*table
	dialect *dialect
}

type pooled struct {
	connector.Source
	expiry *time.Timer
}

func (s *Service) newSite(name string, l connector.Location) *site {
	return &site{
		name: name, location: l, idle: map[bool][]*pooled{}, tables: map[change.Name]*table{},
		options: connector.Options{Sync: "query", State: s.Folder, Timeout: 30 * time.Second, Workers: 1, Hosted: true, Log: s.Log},
	}
}

// native means that it speaks the engine's own SQL.
func (s *site) native() bool {
	return s.view != nil || strings.HasPrefix(s.location.Address(), "millrace:")
}

// use lends a connection. One that was idle may have been cut, so a failure of it is tried again unless do has begun.
func (s *site) use(ctx context.Context, selects bool, do func(connector.Source) (begun bool, _ error)) error {
	source := s.take(selects)
	for again := source != nil; ; again = false {
		var err error
		if !again {
			if source, err = s.location.Source(ctx, s.options); err != nil {
				return s.failure(ctx, err)
			}
		}
		begun, err := do(source)
		if err == nil && ctx.Err() == nil { // or a cancel request may be on its way
			s.give(selects, source)
			return nil
		} else if source.Close(); err == nil {
			return nil
		} else if !again || begun || ctx.Err() != nil || !connector.Is(err, connector.Transient) {
			return s.failure(ctx, err)
		}
	}
}

// consult is use for the catalog, which may wait for a lock and cannot be broken off. It does not wait beyond ctx.
func (s *site) consult(ctx context.Context, do func(connector.Source) error) error {
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer connector.Contain(&err)
		err = s.use(ctx, false, func(source connector.Source) (bool, error) { return false, do(source) })
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// failure names the site, and forgets its catalog, which may be the cause.
func (s *site) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listing, s.dialect = nil, nil
	clear(s.tables)
	p := *connector.AsProblem(err)
	if p.Cause = s.name + ": " + p.Cause; p.Class != connector.Transient {
		p.Class = connector.Config
	}
	return &p
}

func (s *site) take(selects bool) connector.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.idle[selects]) > 0 {
		all := s.idle[selects]
		last := all[len(all)-1]
		if s.idle[selects] = all[:len(all)-1]; last.expiry.Stop() {
			return last.Source
		}
	}
	return nil
}

func (s *site) give(selects bool, source connector.Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, able := connector.As[connector.Selector](source); s.closed || !able || len(s.idle[selects]) >= mostIdle {
		source.Close()
	} else {
		s.idle[selects] = append(s.idle[selects], &pooled{source, time.AfterFunc(lingering, source.Close)})
	}
}

func (s *site) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, selects := range []bool{false, true} {
		for source := s.take(selects); source != nil; source = s.take(selects) {
			source.Close()
		}
	}
}

func selector(source connector.Source) connector.Selector {
	able, _ := connector.As[connector.Selector](source)
	return able
}

// Select runs SQL of the site's own.
func (s *site) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	if s.view != nil {
		return s.view.recall(ctx, t, emit)
	}
	return s.use(ctx, true, func(source connector.Source) (begun bool, _ error) {
		err := selector(source).Select(ctx, t, func(b *change.Batch) error {
			begun = true
			return emit(b)
		})
		return begun, err
	})
}

// Estimate is negative if there is no telling.
func (s *site) Estimate(ctx context.Context, query string) (rows int64, err error) {
	if s.native() {
		return -1, nil
	}
	err = s.use(ctx, true, func(source connector.Source) (_ bool, err error) {
		rows, err = selector(source).Estimate(ctx, query)
		return false, err
	})
	return rows, err
}

// scan reads a whole table of a location that runs no SQL.
func (s *site) scan(ctx context.Context, def *change.Table, emit func(*change.Batch) error) error {
	return s.use(ctx, false, func(source connector.Source) (bool, error) {
		snapshot, err := source.Snapshot(ctx, []change.Name{def.Name})
		if err != nil {
			return false, err
		}
		defer snapshot.Close()
		now := snapshot.Table(def.Name)
		if now == nil || !now.SameRows(def) {
			return false, connector.Problemf(connector.Transient, "%s has just been changed", def.Name).Fixf("run the query again")
		}
		return true, snapshot.Scan(ctx, now, "", emit)
	})
}

// listing is the names of a location's tables.
type listing struct {
	at            time.Time
	defaultSchema string
	// views tells of each name whether it is one.
	views map[change.Name]bool
}

// list asks again unless it has since some time.
func (s *site) list(ctx context.Context, since time.Time) (*listing, error) {
	s.mu.Lock()
	l := s.listing
	s.mu.Unlock()
	if l != nil && l.at.After(since) {
		return l, nil
	}
	l = &listing{at: time.Now(), views: map[change.Name]bool{}}
	err := s.consult(ctx, func(source connector.Source) error {
		var views []change.Name
		tables, err := source.Tables(ctx)
		if querier, is := connector.As[connector.Querier](source); is && err == nil {
			views, err = querier.Views(ctx)
		}
		for i, name := range append(tables, views...) {
			if !strings.EqualFold(name.Schema, connector.CacheSchema) {
				l.views[name] = i >= len(tables)
			}
		}
		l.defaultSchema = source.DefaultSchema()
		return err
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listing = l
	return l, nil
}

// find takes an empty schema for the default one.
func (l *listing) find(name change.Name) (found change.Name, matches int) {
	name.Schema = cmp.Or(name.Schema, l.defaultSchema)
	if _, exact := l.views[name]; exact {
		return name, 1
	}
	for other := range l.views {
		if strings.EqualFold(other.Table, name.Table) && strings.EqualFold(other.Schema, name.Schema) {
			found, matches = other, matches+1
		}
	}
	return found, matches
}

// table finds one as a query names it.
func (s *site) table(ctx context.Context, asked change.Name) (*table, error) {
	name, isView, matches := change.Name{Schema: cmp.Or(asked.Schema, "public"), Table: asked.Table}, false, 1
	for _, since := range []time.Time{time.Now().Add(-remembered), time.Now()} {
		if s.native() { // whose list would need all of its locations
			break
		}
		l, err := s.list(ctx, since)
		if err != nil {
			return nil, err
		} else if name, matches = l.find(asked); matches > 0 {
			isView = l.views[name]
			break
		}
	}
	if matches > 1 {
		return nil, mistake("%s has several tables named like %s", s.name, asked.Table).Fixf("spell it with its exact case")
	} else if matches == 1 {
		if found, err := s.describe(ctx, map[change.Name]bool{name: isView}); err != nil || found[name] != nil {
			return found[name], err
		}
	}
	return nil, connector.Problemf(connector.Missing, "%s has no table %s", s.name, strings.TrimPrefix(asked.String(), ".")).Fixf("see its tables in information_schema.tables")
}

// describe takes names as a listing has them, and leaves out those that are gone.
func (s *site) describe(ctx context.Context, views map[change.Name]bool) (map[change.Name]*table, error) {
	found, now := map[change.Name]*table{}, time.Now()
	var tables, others []change.Name
	s.mu.Lock()
	for name, isView := range views {
		if t := s.tables[name]; t != nil && now.Sub(t.seen) < remembered {
			found[name] = t
		} else if isView {
			others = append(others, name)
		} else {
			tables = append(tables, name)
		}
	}
	s.mu.Unlock()
	if len(found) == len(views) {
		return found, nil
	}
	err := s.consult(ctx, func(source connector.Source) error {
		defs, err := source.Describe(ctx, tables)
		querier, _ := connector.As[connector.Querier](source)
		for i := 0; i < len(others) && err == nil; i++ {
			def := &change.Table{Name: others[i]}
			def.Query = "SELECT * FROM " + querier.Relation(def)
			if err = querier.DescribeQuery(ctx, def); err == nil {
				defs[def.Name], def.Query = def, ""
			} else if len(views) > 1 && !connector.Is(err, connector.Transient) { // one broken view hides no other
				err = nil
			}
		}
		for name, def := range defs {
			t := newTable(def)
			switch t.seen = now; {
			case selector(source) == nil:
				t.origin, t.scan = s.name, func(ctx context.Context, emit func(*change.Batch) error) error { return s.scan(ctx, def, emit) }
			case querier != nil:
				t.site, t.relation = s, querier.Relation(&change.Table{Name: def.Name}) // as any client names it, with the tables that inherit from it
			default:
				t.site, t.relation = s, ident(name.Schema)+"."+ident(name.Table)
			}
			found[name] = t
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, t := range found {
		if t.site != nil && t.dialect == nil && !s.native() {
			if t.dialect, err = s.speech(ctx, t.def.Engine); err != nil {
				return nil, err
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range found {
		s.tables[name] = t
	}
	return found, nil
}

// query describes a statement in the site's own SQL as a table.
func (s *site) query(ctx context.Context, sql string) (t *table, _ error) {
	def := &change.Table{Query: strings.TrimRight(sql, "; \n\t")}
	key := change.Name{Table: def.Query}
	s.mu.Lock()
	t = s.tables[key]
	if s.mu.Unlock(); t != nil && time.Since(t.seen) < remembered {
		return t, nil
	}
	var relation string
	err := s.consult(ctx, func(source connector.Source) error {
		querier, _ := connector.As[connector.Querier](source)
		relation = querier.Relation(def)
		return querier.DescribeQuery(ctx, def)
	})
	if err != nil {
		return nil, err
	}
	t = newTable(def)
	t.site, t.relation, t.seen = s, relation, time.Now()
	if t.dialect, err = s.speech(ctx, def.Engine); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[key] = t
	return t, nil
}

// speech asks a database what its dialect depends on.
func (s *site) speech(ctx context.Context, engine string) (*dialect, error) {
	s.mu.Lock()
	d := s.dialect
	s.mu.Unlock()
	if d != nil && time.Since(d.seen) < remembered {
		return d, nil
	}
	known, is := dialects[engine]
	if !is {
		return nil, fmt.Errorf("no SQL can be written for %s", engine)
	}
	if known.seen = time.Now(); known.probe != "" {
		err := s.Select(ctx, &change.Table{Query: known.probe, Columns: []change.Column{engineColumn("a", "VARCHAR")}}, func(b *change.Batch) error {
			_, encoding := b.Cell(0, 0)
			known.alien = string(encoding) != "UTF8" && string(encoding) != "UTF-8"
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialect = &known
	return &known, nil
}
