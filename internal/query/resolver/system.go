package resolver

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
)

var errCatalogInView = queryapi.Invalidf("a view cannot read the catalog, which differs from user to user")

// systemTable returns a table of PostgreSQL's catalog, or nil if a name means none.
func (r *Resolver) systemTable(written binder.Name) (*binder.Relation, error) {
	name := change.Name{Schema: cmp.Or(written.Schema, pgcatalog.Schema), Table: written.Table}
	otherDatabase := written.Catalog != "" && written.Catalog != r.namespace.Hub
	if otherDatabase || name.Schema != pgcatalog.Schema && name.Schema != pgcatalog.InformationSchema {
		return nil, nil
	}
	columns := pgcatalog.Columns(name)
	_, isView := findFold(r.namespace.Views, name.Table)
	switch {
	case written.Schema == "" && (isView || columns == nil):
		return nil, nil
	case columns == nil:
		return nil, problem.Newf(problem.NotFound, "a hub's catalog has no table %s", name).
			Fixf("see its tables in information_schema.tables")
	case r.inView():
		return nil, errCatalogInView
	}
	t := &catalog.Table{Origin: "the catalog"}
	t.Columns = columns
	t.Def = &change.Table{Name: name, Columns: columns}
	t.Scan = func(ctx context.Context, def *change.Table, emit func(*change.Batch) error) error {
		if name.Table == pgcatalog.ActivityTable {
			return r.scanActivity(ctx, def, emit)
		}
		return r.system.Scan(def, emit)
	}
	var key []int
	if columns[0].Name == "oid" {
		key = []int{0}
	}
	return binder.Table(t.Leaf(), key), nil
}

func (r *Resolver) scanActivity(ctx context.Context, def *change.Table, emit func(*change.Batch) error) error {
	if len(r.request.Trail) > 0 { // all users of another hub are one user here
		return nil
	}
	all, err := r.namespace.Activity(ctx, r.request.Asker)
	if err != nil {
		return err
	}
	return r.system.ScanActivity(def, all, emit)
}

// listRelations leaves out a location that does not answer, and says so in a note.
func (r *Resolver) listRelations() []catalog.Relation {
	found := r.namespace.Catalog(r.Context, r.request.Asker, catalog.Survey{Columns: true, Annotations: true})
	for _, cause := range found.Problems {
		r.Summary.AddNote("the catalog is not whole: " + cause)
	}
	return found.Tables
}

// Macro implements binder.Catalog.
func (r *Resolver) Macro(name string) (string, error) {
	if slices.Contains(pgcatalog.CancelFunctions, name) {
		const format = "%s can only be a whole item of the outermost select list, before any star"
		return "", queryapi.Errorf(queryapi.Unsupported, format, name)
	}
	sql, personal := r.system.Macro(name)
	namesUser := slices.Contains(pgcatalog.UserFunctions, name)
	if personal && r.inPolicy() && !namesUser {
		return "", queryapi.Invalidf("a policy cannot use %s, which the reader can change", name)
	}
	if personal && r.inView() && !r.inPolicy() {
		return "", queryapi.Invalidf("a view cannot use %s, as it has the same rows for all its readers", name).
			Fixf("give the view a policy, whose condition may use current_user")
	}
	return sql, nil
}

// OID implements binder.Catalog.
func (r *Resolver) OID(of datum.Base, name string) (int64, error) {
	if r.inView() {
		return 0, errCatalogInView
	}
	if oid, found := r.system.OID(of, name); found {
		return int64(oid), nil
	}
	return 0, problem.Newf(problem.NotFound, "there is no %s %s", of, name).Fixf("spell it as pg_catalog does")
}
