package query

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/query/resolver"
)

// The types of a view's lineage.
type (
	// Trace tells where a view's rows come from.
	Trace = resolver.Trace
	// Origin is a column of a location's table.
	Origin = resolver.Origin
)

// Lineage traces the views that a user may read. It also tells why some could not be traced.
func (s *Service) Lineage(ctx context.Context, who Asker) (traces []Trace, problems []string, _ error) {
	ctx, leave, err := s.enter(ctx, s.Timeout)
	if err != nil {
		return nil, nil, err
	}
	defer leave()
	ns := s.current().namespace
	for _, name := range slices.Sorted(maps.Keys(ns.Views)) {
		if !who.MayRead(ns.Views[name].Readers) {
			continue
		}
		if trace, err := ns.Trace(ctx, ns.Views[name]); err != nil {
			problems = append(problems, "cannot trace "+name+": "+err.Error())
		} else {
			traces = append(traces, *trace)
		}
	}
	return traces, problems, context.Cause(ctx)
}
