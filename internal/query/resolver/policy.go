package resolver

import (
	"path"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/queryapi"
)

// Policy gives some readers of a view, or of a location's tables, only some rows, and masked columns. It holds
// wherever they read that view or table, also through other views.
type Policy struct {
	// Readers are those to whom it applies. Without any, it applies to all but editors.
	Readers []string
	// ForAll means that not all of those can be told. It then restricts everybody, and opens no table to the others.
	ForAll bool
	// Tables has the patterns of a location's policy, as in orders or sales.*.
	Tables []string
	binder.Restriction
}

func (p Policy) restricts() bool { return p.Where != "" || len(p.Mask) > 0 }

// lists reports whether a policy names a table, in any letter case. A pattern without a schema matches in all schemas,
// and so does a name without one.
func (p Policy) lists(name change.Name) bool {
	return slices.ContainsFunc(p.Tables, func(pattern string) bool {
		dot := strings.LastIndex(pattern, ".")
		inSchema := dot < 0 || name.Schema == "" || matches(pattern[:dot], name.Schema)
		return inSchema && matches(pattern[dot+1:], name.Table)
	})
}

// matches takes only the star for a wildcard.
func matches(pattern, name string) bool {
	literal := strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`, "/", "\x00")
	name = strings.ReplaceAll(name, "/", "\x00")
	found, _ := path.Match(literal.Replace(strings.ToLower(pattern)), strings.ToLower(name)) // it has been escaped
	return found
}

// bound returns the policies that apply to the user.
func (a Asker) bound(policies []Policy) []Policy {
	if a.IsEditor() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(policies), func(p Policy) bool { return !p.ForAll && !a.isNamedBy(p) })
}

func (a Asker) isNamedBy(p Policy) bool { return len(p.Readers) == 0 || a.Named(p.Readers) }

// tablePolicies returns those of some policies of a location that name a table. Another hub has several names for one
// table, as its locations have default schemas, so there only the table's own name counts.
func (ns *Namespace) tablePolicies(policies []Policy, location string, name change.Name) []Policy {
	if ns.Sources[location].IsHub() {
		name.Schema = ""
	}
	return slices.DeleteFunc(slices.Clone(policies), func(p Policy) bool { return !p.lists(name) })
}

// mayName reports whether a reader of a location may name one of its tables. A source has other ways to a table's rows,
// such as its own views and partitions. So a reader to whom any of its policies applies gets only the tables that
// those list.
func (ns *Namespace) mayName(who Asker, location string, name change.Name) bool {
	policies := who.bound(ns.Policies[location])
	return len(policies) == 0 || slices.ContainsFunc(ns.tablePolicies(policies, location, name), who.isNamedBy)
}

// asShown returns a relation of the catalog as a user has it, and whether the user may name it. A masked column is in
// no key, and may be NULL.
func (ns *Namespace) asShown(who Asker, r catalog.Relation) (_ catalog.Relation, may bool) {
	if r.Location == "" {
		return r, true
	}
	for _, p := range ns.tablePolicies(who.bound(ns.Policies[r.Location]), r.Location, r.NameInLocation()) {
		for masked := range p.Mask {
			isMasked := func(name string) bool { return strings.EqualFold(name, masked) }
			col := slices.IndexFunc(r.Columns, func(c catalog.Field) bool { return isMasked(c.Name) })
			if col < 0 {
				continue
			}
			r.Columns[col].NotNull = false
			if slices.Contains(r.Key, col) {
				r.Key = nil
			}
			r.ForeignKeys = slices.DeleteFunc(slices.Clone(r.ForeignKeys), func(k catalog.ForeignKey) bool {
				return slices.ContainsFunc(k.Columns, isMasked)
			})
		}
	}
	return r, ns.mayName(who, r.Location, r.NameInLocation())
}

// policyView is on the stack of views while the condition of a policy is bound. That may read everything, unrestricted.
var policyView = new(View)

// applying returns the policies that apply here.
func (r *Resolver) applying(policies []Policy) []Policy {
	if slices.Contains(r.viewStack, policyView) {
		return nil
	}
	return r.request.Asker.bound(policies)
}

// inPolicy reports whether the text at hand is a policy's own, and not that of a view which the policy reads.
func (r *Resolver) inPolicy() bool { return slices.Equal(r.viewStack, []*View{policyView}) }

// restrict puts a view or a table under some policies.
func (r *Resolver) restrict(relation *binder.Relation, name string, policies []Policy) (*binder.Relation, error) {
	var restrictions []binder.Restriction
	for _, p := range policies {
		if p.restricts() {
			restrictions = append(restrictions, p.Restriction)
		}
	}
	if restrictions == nil {
		return relation, nil
	}
	defer func(stack []*View) { r.viewStack = stack }(r.viewStack)
	r.viewStack = []*View{policyView}
	bound, err := binder.Restrict(r.Context, relation, name, restrictions, r.bindOptions(binder.ForView))
	if err != nil {
		return nil, failureIn("a policy on "+name, err)
	}
	return &bound.Relation, r.count(bound)
}

// restrictedBelow reports whether a policy applies to something that a view reads. The view's cache then has rows or
// values that the user must not get.
func (r *Resolver) restrictedBelow(v *View) (bool, error) {
	if r.request.Asker.IsEditor() {
		return false, nil
	}
	lineage, err := r.namespace.Lineage(v)
	if err != nil {
		return false, err
	}
	var policies []Policy
	for _, below := range lineage.Views {
		policies = append(policies, below.Policies...)
	}
	for _, t := range lineage.Tables {
		all := r.namespace.Policies[t.Location]
		if t.Name != (change.Name{}) {
			all = r.namespace.tablePolicies(all, t.Location, t.Name)
		}
		policies = append(policies, all...)
	}
	return slices.ContainsFunc(r.applying(policies), Policy.restricts), nil
}

// Restricted reports whether a policy keeps a user from some of a view's rows or values.
func (ns *Namespace) Restricted(who Asker, v *View) bool {
	r := &Resolver{namespace: ns, request: Request{Asker: who}}
	below, err := r.restrictedBelow(v)
	return below || err != nil || slices.ContainsFunc(who.bound(v.Policies), Policy.restricts)
}

func errUnlisted(location string, name change.Name) error {
	return problem.Newf(problem.Denied, "you may not read %s.%s", location, name).
		Fixf("have an editor list it in a policy of %s that applies to you", location)
}

func errOpaqueView(v *View) error {
	return queryapi.Invalidf("the view %s is in the SQL of %s, where its policies cannot hold", v.Name, v.At).
		Fixf("have an editor write the view without at")
}
