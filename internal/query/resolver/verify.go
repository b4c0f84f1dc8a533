package resolver

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/queryapi"
)

// Fault is why a view, or the policies of a location, cannot be used.
type Fault struct {
	Err error
	// Unasked means that a source has not answered, so that nothing is known.
	Unasked bool
	// Missing is the location that lacks a table, if that is the cause.
	Missing string
}

// verify runs a check on a request of its own. It returns nil if that passes.
func (ns *Namespace) verify(ctx context.Context, check func(*Resolver) error) *Fault {
	r, err := ns.beginDescribing(ctx)
	if err != nil {
		return &Fault{Err: err, Unasked: true}
	}
	defer r.Abort(nil)
	r.fault = new(Fault)
	if r.fault.Err = check(r); r.fault.Err == nil {
		return nil
	}
	r.fault.Unasked = r.fault.Unasked || ctx.Err() != nil
	return r.fault
}

// VerifyView checks a view, its descriptions and its policies against its sources. It reads no rows.
func (ns *Namespace) VerifyView(ctx context.Context, v *View) *Fault {
	return ns.verify(ctx, func(r *Resolver) error {
		relation, err := r.expandView(v)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(v.Columns)) {
			if !slices.ContainsFunc(relation.Columns, func(c builtin.Field) bool { return c.Name == name }) {
				return queryapi.Invalidf("the view %s has no column %q to describe", v.Name, name).
					Fixf("spell it as the query does, or take it out of columns")
			}
		}
		return r.verifyPolicies(relation, v.Name, v.Policies)
	})
}

// verifyPolicies tries each policy alone, as one mask may stand in the way of another.
func (r *Resolver) verifyPolicies(relation *binder.Relation, name string, policies []Policy) error {
	for _, p := range policies {
		if _, err := r.restrict(relation, name, []Policy{p}); err != nil {
			return err
		}
		r.nodes = 0
	}
	return nil
}

// VerifyPolicies checks those of a location against the tables that they list.
func (ns *Namespace) VerifyPolicies(ctx context.Context, location string) *Fault {
	return ns.verify(ctx, func(r *Resolver) error {
		source := ns.Sources[location]
		relations, err := source.Relations(r.Context, catalog.Survey{Fresh: true})
		if err != nil {
			r.fault.Unasked = true
			return err
		}
		for _, p := range ns.Policies[location] {
			for _, pattern := range p.Tables {
				p.Tables = []string{pattern}
				if err := r.verifyPattern(source, relations, p); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// verifyPattern checks a policy that has one pattern.
func (r *Resolver) verifyPattern(source *catalog.Source, relations []catalog.Relation, p Policy) error {
	var listed []change.Name
	for _, relation := range relations {
		if len(r.namespace.tablePolicies([]Policy{p}, source.Name(), relation.NameInLocation())) > 0 {
			listed = append(listed, relation.NameInLocation())
		}
	}
	if listed == nil {
		r.fault.Missing = source.Name()
		return queryapi.Invalidf("a policy lists %s, and %s has no such table", p.Tables[0], source.Name()).
			Fixf("see its tables with millrace catalog")
	}
	for i := 0; i < len(listed) && p.restricts(); i++ {
		t, err := r.table(source, listed[i])
		if err == nil {
			err = r.verifyPolicies(binder.Table(t.Leaf(), t.Def.Key), t.Def.Name.Table, []Policy{p})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// References returns the view or the location that each name stands for, by that name, in a query or in the conditions
// of some policies. It needs no source.
func (ns *Namespace) References(v *View) (map[binder.Name]string, error) {
	var names []binder.Name
	if v.Query != "" && v.At == "" && v.NeedsReview == "" {
		found, err := ns.tablesOf(v)
		if err != nil {
			return nil, err
		}
		names = found
	}
	for _, p := range v.Policies {
		if p.Where == "" {
			continue
		}
		condition, err := binder.ParseCondition(p.Where)
		if err != nil {
			return nil, failureIn("the condition of a policy", err)
		}
		for _, table := range binder.Tables(condition.Select) {
			names = append(names, binder.NameOf(table))
		}
	}
	references := map[binder.Name]string{}
	for _, name := range names {
		below, err := ns.tableLineage(name, nil)
		switch {
		case err != nil:
			return nil, err
		case below.Views != nil:
			references[name] = "the view " + below.Views[0].Name
		default:
			references[name] = "a table of " + below.Locations[0]
		}
	}
	return references, nil
}
