package query

import (
	"context"
	"maps"
	"reflect"

	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/resolver"
	"github.com/millrace/millrace/internal/query/upgrade"
)

// Definitions is all that a query can name.
type Definitions struct {
	Locations map[string]catalog.Location
	Views     map[string]View
	// Policies has those of each location.
	Policies map[string][]Policy
}

// Policy gives some readers only some rows, and masked columns.
type Policy = resolver.Policy

// View is a query with a name. It runs with the right to read everything.
type View struct {
	Query string
	// At, if it is set, is the location that runs Query, which is then in that location's SQL.
	At       string
	Readers  []string
	Policies []Policy
	// Description is the view's, and Columns has those of its columns by their names.
	Description string
	Columns     map[string]string
	// NeedsReview, if it is set, says why the view is refused.
	NeedsReview string
	// Migrated means that the query is as the upgrade from DuckDB's SQL has left it.
	Migrated bool
	Cache    cache.Settings
}

func (d Definitions) equal(other Definitions) bool {
	sameLocation := func(a, b catalog.Location) bool { return a.Revision == b.Revision }
	return maps.EqualFunc(d.Locations, other.Locations, sameLocation) &&
		maps.EqualFunc(d.Views, other.Views, View.equal) && reflect.DeepEqual(d.Policies, other.Policies)
}

func (v View) equal(other View) bool {
	sameCache := v.Cache.Equal(other.Cache)
	v.Cache, other.Cache = cache.Settings{}, cache.Settings{}
	return sameCache && reflect.DeepEqual(v, other)
}

// version is one set of definitions, with the connections and the caches that serve it.
type version struct {
	definitions Definitions
	namespace   *resolver.Namespace
	caches      *cache.Set
}

// newVersion takes over the sources of the previous version, if there is one, whose settings have not changed.
func (s *Service) newVersion(d Definitions, previous *version) *version {
	ns := &resolver.Namespace{
		Hub:       s.Name,
		ID:        s.ID,
		Engine:    s.engine,
		Locations: d.Locations,
		Policies:  d.Policies,
		Activity:  s.History.Activity,
		Sources:   map[string]*catalog.Source{},
		Views:     map[string]*resolver.View{},
	}
	for name, l := range d.Locations {
		if previous != nil && previous.definitions.Locations[name].Revision == l.Revision {
			ns.Sources[name] = previous.namespace.Sources[name]
		}
		if ns.Sources[name] == nil {
			ns.Sources[name] = catalog.NewSource(name, l, s.Folder, s.Log)
		}
	}
	settings := map[string]cache.Settings{}
	for name, v := range d.Views {
		ns.Views[name] = &resolver.View{
			Name:        name,
			Query:       v.Query,
			At:          v.At,
			Readers:     v.Readers,
			Policies:    v.Policies,
			Description: v.Description,
			Columns:     v.Columns,
			NeedsReview: v.NeedsReview,
			Migrated:    v.Migrated,
		}
		if v.NeedsReview == "" {
			settings[name] = v.Cache
		}
	}
	options := cache.Options{Node: s.Node, Folder: s.Folder, Drivers: s.Drivers, Log: s.Log}
	return &version{definitions: d, namespace: ns, caches: cache.NewSet(s.ctx, ns, settings, options)}
}

// close closes the connections that the next version, if there is one, has not taken over.
func (v *version) close(next *version) {
	for name, source := range v.namespace.Sources {
		if next == nil || next.namespace.Sources[name] != source {
			source.Close()
		}
	}
	v.caches.Close()
}

func (s *Service) current() *version {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Define replaces the definitions, and returns a note for each old cache that it could not remove. Calls must not
// overlap.
func (s *Service) Define(ctx context.Context, d Definitions) (notes []string) {
	previous := s.current()
	if previous.definitions.equal(d) {
		return nil
	}
	next := s.newVersion(d, previous)
	previous.caches.Stop()
	s.mu.Lock()
	s.version = next
	s.mu.Unlock()
	notes = previous.caches.DropReplaced(ctx, next.caches)
	previous.close(next)
	next.caches.Start()
	return notes
}

// DropReplacedCaches removes the caches of some definitions of the last release which their upgraded form does not take
// over. It returns a note for each that it could not remove.
func (s *Service) DropReplacedCaches(ctx context.Context, released, upgraded Definitions) (notes []string) {
	before, after := s.newVersion(released, nil), s.newVersion(upgraded, nil)
	for _, v := range before.namespace.Views {
		if _, err := binder.Parse(v.Query); err != nil {
			v.GuessedTables = upgrade.Tables(v.Query)
		}
	}
	notes = before.caches.DropReplaced(ctx, after.caches)
	for _, v := range []*version{before, after} {
		v.caches.Stop()
		v.close(nil)
	}
	return notes
}
