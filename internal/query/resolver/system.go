package resolver

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

var errCatalogInView = queryapi.Invalidf("a view cannot read the catalog, which differs from user to user")

// systemTable returns a derived table if a reference is to PostgreSQL's catalog, and else nil.
func (r *Resolver) systemTable(n *syntax.Node) (*syntax.Node, error) {
	schema := strings.ToLower(cmp.Or(n.SchemaName, pgcatalog.Schema))
	otherDatabase := n.CatalogName != "" && n.CatalogName != r.namespace.Hub
	if otherDatabase || schema != pgcatalog.Schema && schema != pgcatalog.InformationSchema {
		return nil, nil
	}
	name := change.Name{Schema: schema, Table: strings.ToLower(n.TableName)}
	columns := pgcatalog.Columns(name)
	_, isView := findFold(r.namespace.Views, n.TableName)
	switch {
	case n.SchemaName == "" && (isView || columns == nil):
		return nil, nil
	case columns == nil:
		return nil, problem.Newf(problem.NotFound, "a hub's catalog has no table %s", name).
			Fixf("see its tables in information_schema.tables")
	case r.inView():
		return nil, errCatalogInView
	}
	q := &syntax.Node{Type: syntax.TypeSelect}
	for i, c := range columns {
		item := syntax.Column(c.Name).As(c.Name)
		if c.Type.Kind == change.Other { // a list travels as text
			item = syntax.Cast(c.Native, item)
			columns[i] = syntax.EngineColumn(c.Name, "VARCHAR")
		}
		q.Items = append(q.Items, item)
	}
	t := &catalog.Table{Origin: "the catalog"}
	t.Columns = columns
	t.Def = &change.Table{Name: name, Columns: columns}
	t.Scan = func(_ context.Context, def *change.Table, emit func(*change.Batch) error) error {
		return r.system.Scan(def, emit)
	}
	q.From = t.Leaf("t")
	return syntax.DerivedTable(q), nil
}

// listRelations leaves out a location that does not answer, and says so in a note.
func (r *Resolver) listRelations() []catalog.Relation {
	found := r.namespace.Catalog(r.Context, r.request.Asker, catalog.Survey{Columns: true})
	for _, cause := range found.Problems {
		r.Summary.AddNote("the catalog is not whole: " + cause)
	}
	return found.Tables
}

// oidOf returns the OID that a text means when it is cast to regclass, regnamespace or regtype.
func (r *Resolver) oidOf(castType, name string) (string, error) {
	if _, err := strconv.ParseUint(name, 10, 32); err == nil {
		return name, nil
	}
	if r.inView() {
		return "", errCatalogInView
	}
	if oid, found := r.system.OID(castType, name); found {
		return oid, nil
	}
	return "", problem.Newf(problem.NotFound, "there is no %s %s", castType, name).Fixf("spell it as pg_catalog does")
}
