package resolver

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/query/planner"
	"github.com/millrace/millrace/internal/queryapi"
)

// Namespace is all that a query can name, under one version of a hub's definitions.
type Namespace struct {
	// Hub is the hub's name, and ID tells the hub from every other.
	Hub, ID string
	Engine  *planner.Engine
	// Locations and Sources have the same keys.
	Locations map[string]catalog.Location
	Sources   map[string]*catalog.Source
	Views     map[string]*View
	// Policies has those of each location.
	Policies map[string][]Policy
	// Activity lists the unfinished queries that a user may see.
	Activity func(context.Context, Asker) ([]pgcatalog.Activity, error)
}

// TrailName is how a view appears in a queryapi.Trail.
func (ns *Namespace) TrailName(v *View) string { return ns.ID + "/" + v.Name }

// splitName returns the location that a table reference starts with, and the rest. A view has no location.
func (ns *Namespace) splitName(n binder.Name) (location string, name change.Name) {
	location = n.Catalog
	name = change.Name{Schema: n.Schema, Table: n.Table}
	if _, known := findFold(ns.Sources, location); location != "" && (known || location != ns.Hub) {
		return location, name
	}
	_, isView := findFold(ns.Views, name.Table)
	if name.Schema == "" || strings.EqualFold(name.Schema, "public") && (isView || ns.Sources["public"] == nil) {
		return "", name
	}
	location, name.Schema, _ = strings.Cut(name.Schema, ".")
	return location, name
}

// findFold prefers an exact match of a name, and else takes the only key that differs from it in case.
func findFold[T any](all map[string]*T, name string) (found *T, ok bool) {
	if found, ok = all[name]; ok {
		return found, true
	}
	for key, value := range all {
		if !strings.EqualFold(key, name) {
			continue
		}
		if ok {
			return nil, false
		}
		found, ok = value, true
	}
	return found, ok
}

// Catalog lists what a user may read. It asks all locations at once.
func (ns *Namespace) Catalog(ctx context.Context, who Asker, survey catalog.Survey) catalog.Catalog {
	all := catalog.Catalog{Tables: []catalog.Relation{}}
	if survey.Search != "" {
		survey.Columns, survey.Annotations = true, true
	}
	var mu sync.Mutex
	add := func(found []catalog.Relation, err error) {
		mu.Lock()
		defer mu.Unlock()
		for _, relation := range found {
			if shown, may := ns.asShown(who, relation); may && relation.Mentions(survey.Search) {
				all.Tables = append(all.Tables, shown)
			}
		}
		if err != nil {
			all.Problems = append(all.Problems, who.Redact(err).Error())
		}
	}
	var listing sync.WaitGroup
	for name, source := range ns.Sources {
		leftOut := survey.Views || survey.Own && source.IsHub()
		if who.MayRead(ns.Locations[name].Readers) && !leftOut {
			listing.Go(func() { add(source.Relations(ctx, survey)) })
		}
	}
	for _, v := range ns.Views {
		if !who.MayRead(v.Readers) {
			continue
		}
		relation := catalog.Relation{Schema: "public", Table: v.Name, View: true, Comment: v.Description}
		if v.Cache != nil {
			relation.Cache = v.Cache.Mode()
		}
		var err error
		if survey.Columns {
			relation.Columns, err = ns.viewFields(ctx, v)
		}
		if err == nil && survey.Columns && survey.Annotations {
			ns.describeFields(ctx, v, relation.Columns)
		}
		add([]catalog.Relation{relation}, err)
	}
	listing.Wait()
	slices.Sort(all.Problems)
	slices.SortFunc(all.Tables, func(a, b catalog.Relation) int {
		return cmp.Or(cmp.Compare(a.Location, b.Location), cmp.Compare(a.Schema, b.Schema),
			cmp.Compare(a.Table, b.Table))
	})
	return all
}

func (ns *Namespace) viewFields(ctx context.Context, v *View) ([]catalog.Field, error) {
	r, err := ns.Begin(ctx, Request{Question: queryapi.Question{Describe: true}})
	if err != nil {
		return nil, err
	}
	defer r.Abort(nil)
	r.viewStack = []*View{v}
	columns, err := r.ViewColumns(v)
	return catalog.Fields(columns), err
}

// describeFields gives a view's columns their descriptions, or those of the columns that they pass on.
func (ns *Namespace) describeFields(ctx context.Context, v *View, fields []catalog.Field) {
	trace, err := ns.Trace(ctx, v)
	for i := range fields {
		fields[i].Comment = v.Columns[fields[i].Name]
		if err == nil && i < len(trace.Columns) && trace.Columns[i].Name == fields[i].Name {
			fields[i].Comment = trace.Columns[i].Description
		}
	}
}
