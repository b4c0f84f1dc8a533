package query

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/query/resolver"
)

// CacheState is what a view's cache holds.
type CacheState cache.Status

// Caches lists the caches of the views that a user may read, and for an operator all.
func (s *Service) Caches(ctx context.Context, who Asker) ([]CacheState, error) {
	ctx, leave, err := s.enter(ctx, s.Timeout)
	if err != nil {
		return nil, err
	}
	defer leave()
	all := []CacheState{}
	v := s.current()
	for _, name := range slices.Sorted(maps.Keys(v.definitions.Views)) {
		if c := v.caches.Get(name); c != nil && (who.Operator || who.MayRead(v.definitions.Views[name].Readers)) {
			all = append(all, CacheState(c.Status(ctx, who)))
		}
	}
	return all, nil
}

// Load returns once a view's cache has the rows of this moment.
func (s *Service) Load(ctx context.Context, who Asker, view string) (CacheState, error) {
	return s.withCache(ctx, who, view, func(c *cache.Cache, ctx context.Context) error { return c.Load(ctx, who) })
}

// Clear empties a view's cache.
func (s *Service) Clear(ctx context.Context, who Asker, view string) (CacheState, error) {
	return s.withCache(ctx, who, view, (*cache.Cache).Clear)
}

// withCache acts on the cache of a view for an operator or a reader, and returns the state that follows.
func (s *Service) withCache(
	ctx context.Context, who Asker, view string, act func(*cache.Cache, context.Context) error,
) (CacheState, error) {
	ctx, leave, err := s.enter(ctx, 0)
	if err != nil {
		return CacheState{}, err
	}
	defer leave()
	v := s.current()
	c := v.caches.Get(view)
	if c == nil {
		return CacheState{}, problem.Newf(problem.NotFound, "there is no view %s with a cache", view).
			Fixf("see millrace cache list")
	}
	if !who.Operator && !who.MayRead(v.definitions.Views[view].Readers) {
		return CacheState{}, resolver.Denied(view)
	}
	if err := act(c, ctx); err != nil {
		return CacheState{}, err
	}
	return CacheState(c.Status(ctx, who)), nil
}
