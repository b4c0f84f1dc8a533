package resolver

import (
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/queryapi"
)

// Relation implements binder.Catalog. It finds a table of the catalog, a view, or a table of a location.
func (r *Resolver) Relation(name binder.Name) (*binder.Relation, error) {
	if found, err := r.systemTable(name); found != nil || err != nil {
		return found, err
	}
	if name.Schema != "" || r.inView() {
		return r.lookUp(name)
	}
	for _, name.Schema = range r.request.Session.Path() {
		if found, err := r.lookUp(name); !problem.Is(err, problem.NotFound) {
			return found, err
		}
	}
	return nil, notFound("view", name.Table)
}

func (r *Resolver) lookUp(written binder.Name) (*binder.Relation, error) {
	location, name := r.namespace.splitName(written)
	if location == "" {
		return r.lookUpView(name.Table)
	}
	return r.lookUpTable(location, name)
}

func notFound(kind, name string) error {
	missing := problem.Newf(problem.NotFound, "there is no %s %s", kind, name)
	missing.Err = &queryapi.SQLError{State: queryapi.UndefinedTable}
	return missing.Fixf("name a table as location.schema.table")
}

func (r *Resolver) lookUpView(name string) (*binder.Relation, error) {
	v, ok := findFold(r.namespace.Views, name)
	if !ok {
		return nil, notFound("view", name)
	}
	if err := r.checkGrant(v.Name, v.Readers); err != nil {
		return nil, err
	}
	found, err := r.expandView(v)
	if err == nil {
		found, err = r.restrict(found, v.Name, r.applying(v.Policies))
	}
	if err != nil {
		return nil, err
	}
	found.Source = r.guard(found.Source)
	return found, nil
}

func (r *Resolver) lookUpTable(location string, name change.Name) (*binder.Relation, error) {
	source, ok := findFold(r.namespace.Sources, location)
	if !ok {
		return nil, notFound("location", location)
	}
	if err := r.checkGrant(source.Name(), r.namespace.Locations[source.Name()].Readers); err != nil {
		return nil, err
	}
	t, err := r.table(source, name)
	if r.inView() && problem.Is(err, problem.NotFound) { // what the user has named does exist
		return nil, queryapi.Invalidf("%v", err)
	}
	if err != nil {
		return nil, err
	}
	return r.readTable(source, t)
}

func (r *Resolver) table(source *catalog.Source, name change.Name) (*catalog.Table, error) {
	if r.findTable != nil {
		return r.findTable(r.WithTrail(r.Context), source, name)
	}
	t, err := source.Table(r.WithTrail(r.Context), name)
	switch {
	case err == nil || r.fault == nil:
	case problem.Is(err, problem.NotFound):
		r.fault.Missing = source.Name()
	default:
		r.fault.Unasked = true
	}
	return t, err
}

// readTable returns a table of a location as the user may read it.
func (r *Resolver) readTable(source *catalog.Source, t *catalog.Table) (*binder.Relation, error) {
	location := source.Name()
	if !r.inView() && !r.namespace.mayName(r.request.Asker, location, t.Def.Name) {
		return nil, errUnlisted(location, t.Def.Name)
	}
	relation := binder.Table(t.Leaf(), t.Def.Key)
	if r.describing && r.fault == nil {
		comments := source.Comments(r.Context, t)
		for i, c := range relation.Columns {
			relation.Columns[i].Description = comments[c.Name]
		}
	}
	policies := r.namespace.tablePolicies(r.applying(r.namespace.Policies[location]), location, t.Def.Name)
	relation, err := r.restrict(relation, t.Def.Name.Table, policies)
	if err != nil {
		return nil, err
	}
	relation.Source = r.guard(relation.Source)
	return relation, nil
}
