package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/planner"
	"github.com/millrace/millrace/internal/query/resolver"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// The modes of a cache.
const (
	Partial = "partial"
	Full    = "full"
	Live    = "live"
)

// Settings say how a view is cached. Without a Mode it is not.
type Settings struct {
	Mode string
	// TTL is how old the rows may be, unless it is zero.
	TTL time.Duration
	// Size bounds the bytes of a partial cache.
	Size int64
	// Next tells when a full cache is due after a load. It is nil unless there is a Schedule.
	Schedule string
	Next     func(time.Time) time.Time
	// Location holds the cache. It is empty for the engine's file.
	Location string
}

// Equal reports whether two settings are the same.
func (s Settings) Equal(other Settings) bool {
	sameLimits := s.TTL == other.TTL && s.Size == other.Size
	return sameLimits && s.Mode == other.Mode && s.Schedule == other.Schedule && s.Location == other.Location
}

// cutoff is the earliest moment whose rows may still be used.
func (s Settings) cutoff() time.Time {
	if s.TTL == 0 {
		return time.Time{}
	}
	return time.Now().Add(-s.TTL)
}

// Cache is the cache of one view. It may be used from several goroutines.
type Cache struct {
	set      *Set
	view     *resolver.View
	settings Settings
	store    store
	// legacyKey selects the key that earlier releases used. See dropLegacyCache.
	legacyKey bool

	// drops counts the times that this server has dropped the syncs of a live cache.
	drops atomic.Int64
	// wake ends the pause after a live cache has failed.
	wake chan struct{}

	mu sync.Mutex
	// loading is the load of a full cache that is running, or nil.
	loading *load
	// lastErr is the outcome of the last work on this server, which ended at lastErrAt.
	lastErr   error
	lastErrAt time.Time
}

// Mode implements resolver.ViewCache.
func (c *Cache) Mode() string { return c.settings.Mode }

// Read implements resolver.ViewCache.
func (c *Cache) Read(r *resolver.Resolver) (*binder.Relation, error) {
	switch c.settings.Mode {
	case Partial:
		return c.readPartial(r)
	case Full:
		return c.readFull(r)
	}
	return c.readLive(r)
}

// Load returns once the cache has the rows of this moment.
func (c *Cache) Load(ctx context.Context, who resolver.Asker) error {
	switch c.settings.Mode {
	case Partial:
		return queryapi.Invalidf("a partial cache is filled by queries").
			Fixf("clear it, to have them read the sources again")
	case Full:
		_, err := c.awaitLoad(ctx, time.Now())
		return who.Redact(err)
	}
	return c.awaitSyncs(ctx, who, time.Now())
}

// Clear empties the cache. A live cache then copies its tables again.
func (c *Cache) Clear(ctx context.Context) error { return c.clear(ctx, false) }

// clear empties the cache. ForGood means that no view uses it any more.
func (c *Cache) clear(ctx context.Context, forGood bool) error {
	if c.settings.Mode == Live {
		return c.dropSyncs(ctx, forGood)
	}
	return c.withEntries(ctx, loadLock, func(t entryTable) error {
		all, err := t.list(ctx)
		return errors.Join(err, t.removeAll(ctx, all, c.settings.Mode == Full))
	})
}

// maintain does the cache's work in the background, until ctx ends.
func (c *Cache) maintain(ctx context.Context) {
	if c.settings.Location != "" {
		c.dropLegacyCache(ctx)
	}
	switch c.settings.Mode {
	case Full:
		c.maintainFull(ctx)
	case Live:
		c.maintainLive(ctx)
	}
}

func (c *Cache) lineage() (*resolver.Lineage, error) { return c.set.namespace.Lineage(c.view) }

// source returns the location that holds the cache, or nil for the engine's file.
func (c *Cache) source() *catalog.Source { return c.set.namespace.Sources[c.settings.Location] }

func (c *Cache) location() catalog.Location { return c.set.namespace.Locations[c.settings.Location] }

// runUncached reads the view past this cache, or runs a query of the partial cache over it. It returns the moment that
// the rows are from.
func (c *Cache) runUncached(ctx context.Context, over *syntax.Node, begin resolver.Receiver) (asOf time.Time,
	err error) {
	defer problem.Recover(&err)
	ns := c.set.namespace
	// The query that needs the cache has passed this view, which is no cycle.
	isOwn := func(passed string) bool {
		return slices.ContainsFunc(c.withPartners(over), func(own *Cache) bool {
			return passed == ns.TrailName(own.view)
		})
	}
	trail := slices.DeleteFunc(slices.Clone(queryapi.TrailOf(ctx).Passed), isOwn)
	r, err := ns.Begin(ctx, resolver.Request{Question: queryapi.Question{Trail: trail}})
	if err != nil {
		return asOf, err
	}
	defer r.Abort(nil)
	q, err := c.prepareUncached(r, over)
	if err != nil {
		return asOf, cmp.Or(context.Cause(r.Context), err)
	}
	emit, err := begin(q.Description)
	if err == nil {
		err = r.Run(q, emit)
	}
	if c.settings.Mode == Full { // a load runs for no user, and all users are told of its failure
		err = planner.MarkPrivate(err)
	}
	asOf = r.Now
	for _, age := range r.Summary.Caches {
		asOf = earlier(asOf, age.AsOf)
	}
	return asOf, err
}

func (c *Cache) prepareUncached(r *resolver.Resolver, over *syntax.Node) (*resolver.Prepared, error) {
	views := map[*Cache]*resolver.Prepared{}
	for _, own := range c.withPartners(over) {
		statement, err := binder.Parse("SELECT * FROM public." + syntax.QuoteName(own.view.Name))
		if err != nil {
			return nil, err
		}
		r.Bypass = own.view
		views[own], err = r.Prepare(statement, binder.ForStorage)
		if err != nil {
			return nil, err
		}
	}
	if over == nil {
		return views[c], nil
	}
	q, err := overViews(over, views)
	if err != nil {
		return nil, err
	}
	return r.PrepareTree(q)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
