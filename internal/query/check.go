package query

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/query/resolver"
	"github.com/millrace/millrace/internal/queryapi"
)

// trial lends the namespace of some definitions, beside the present one. Its caches are never used.
func (s *Service) trial(
	ctx context.Context,
	d Definitions,
	timeout time.Duration,
	use func(_ context.Context, was, next *resolver.Namespace),
) error {
	ctx, leave, err := s.enter(ctx, timeout)
	if err != nil {
		return err
	}
	defer leave()
	present := s.current()
	next := s.newVersion(d, present)
	defer next.close(present)
	defer next.caches.Stop()
	use(ctx, present.namespace, next.namespace)
	return nil
}

// Check finds what is wrong with the views and the policies, as far as that needs no source.
func (s *Service) Check(ctx context.Context, d Definitions) (fault error) {
	err := s.trial(ctx, d, 0, func(_ context.Context, was, next *resolver.Namespace) { fault = checkNames(was, next) })
	if err != nil {
		return err
	}
	return fault
}

func checkNames(was, next *resolver.Namespace) error {
	for _, name := range slices.Sorted(maps.Keys(next.Views)) {
		_, err := next.Lineage(next.Views[name])
		if err == nil {
			err = checkReferences(was, next, was.Views[name], next.Views[name])
		}
		if err != nil {
			return queryapi.Invalidf("view %s: %v", name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next.Policies)) {
		before, after := &resolver.View{Policies: was.Policies[name]}, &resolver.View{Policies: next.Policies[name]}
		if err := checkReferences(was, next, before, after); err != nil {
			return queryapi.Invalidf("location %s: %v", name, err)
		}
	}
	return nil
}

// checkReferences refuses a name in an unchanged view that would come to mean something else, as happens where two
// names differ only in their case. Before is nil for a new view.
func checkReferences(was, next *resolver.Namespace, before, after *resolver.View) error {
	now, err := next.References(after)
	if err != nil || before == nil || before.Query != after.Query {
		return err
	}
	then, _ := was.References(before) // or it meant nothing
	for name, meaning := range now {
		if old, known := then[name]; known && old != meaning {
			return queryapi.Invalidf("its name %s means %s, and would come to mean %s", name, old, meaning).
				Fixf("change or remove this entry too")
		}
	}
	return nil
}

// Fault is why a view, or the policies of a location, could not be used under new definitions.
type Fault struct {
	resolver.Fault
	// View is empty for the policies of a Location.
	View, Location string
	// Edited means that the entry itself is new or changed. Otherwise it has worked so far.
	Edited bool
	// Reads has the locations that it reads.
	Reads []string
}

// verifyTimeout bounds the wait for sources while definitions are saved.
const verifyTimeout = 15 * time.Second

// Verify tries the views and policies that some definitions change against their sources, and those that stand on a
// change. Check must have passed.
func (s *Service) Verify(ctx context.Context, d Definitions) (faults []Fault, _ error) {
	err := s.trial(ctx, d, verifyTimeout, func(ctx context.Context, was, next *resolver.Namespace) {
		for _, name := range slices.Sorted(maps.Keys(next.Views)) {
			if f := verifyView(ctx, was, next, name); f != nil {
				faults = append(faults, *f)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(next.Policies)) {
			sameRows := was.Locations[name].Fingerprint == next.Locations[name].Fingerprint
			if sameRows && reflect.DeepEqual(was.Policies[name], next.Policies[name]) {
				continue
			}
			if f := next.VerifyPolicies(ctx, name); f != nil {
				faults = append(faults, Fault{Fault: *f, Location: name, Edited: true, Reads: []string{name}})
			}
		}
	})
	return faults, err
}

func verifyView(ctx context.Context, was, next *resolver.Namespace, name string) *Fault {
	before, after := was.Views[name], next.Views[name]
	lineage, err := next.Lineage(after)
	if err != nil || after.NeedsReview != "" {
		return nil
	}
	edited := before == nil || before.Query != after.Query || before.At != after.At || before.NeedsReview != "" ||
		!reflect.DeepEqual(before.Policies, after.Policies) || !maps.Equal(before.Columns, after.Columns)
	if !edited {
		if old, err := was.Lineage(before); err == nil && old.Fingerprint == lineage.Fingerprint {
			return nil
		}
	}
	found := next.VerifyView(ctx, after)
	if found == nil || !edited && was.VerifyView(ctx, before) != nil {
		return nil
	}
	return &Fault{Fault: *found, View: name, Edited: edited, Reads: lineage.Locations}
}
