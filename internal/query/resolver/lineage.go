package resolver

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/queryapi"
)

// Lineage is what a view reads, directly or through other views.
type Lineage struct {
	Locations []string
	Views     []*View
	// Tables are named as the views name them. A view in a location's own SQL reads one without a name.
	Tables []TableName
	// Fingerprint is equal for views that have the same rows. The stored names of caches derive from it.
	Fingerprint string
}

// TableName names a table of a location.
type TableName struct {
	Location string
	change.Name
}

// add takes in what one of the view's tables or views reads.
func (l *Lineage) add(below *Lineage) {
	l.Locations = union(l.Locations, below.Locations)
	l.Views = union(l.Views, below.Views)
	l.Tables = union(l.Tables, below.Tables)
}

func union[T comparable](all, more []T) []T {
	for _, one := range more {
		if !slices.Contains(all, one) {
			all = append(all, one)
		}
	}
	return all
}

// Digest returns the short hash that the stored names of caches are made of.
func Digest(parts ...string) string { return change.Digest(parts...)[:24] }

// Lineage parses a view and those below it. It needs no source, and fails on unknown names and on cycles.
func (ns *Namespace) Lineage(v *View) (*Lineage, error) {
	return ns.lineage(v, nil)
}

func (ns *Namespace) lineage(v *View, above []*View) (*Lineage, error) {
	if known := v.lineage.Load(); known != nil {
		return known, nil
	}
	if slices.Contains(above, v) {
		return nil, cycleError(v)
	}
	if v.At != "" {
		return &Lineage{
			Locations:   []string{v.At},
			Tables:      []TableName{{Location: v.At}},
			Fingerprint: Digest(v.Query, ns.Locations[v.At].Fingerprint),
		}, nil
	}
	if v.NeedsReview != "" {
		return &Lineage{Fingerprint: Digest(v.Query, v.NeedsReview)}, nil
	}
	tables, err := ns.tablesOf(v)
	if err != nil {
		return nil, err
	}
	l := new(Lineage)
	sum := sha256.New()
	sum.Write([]byte(v.Query))
	for _, n := range tables {
		below, err := ns.tableLineage(n, append(above, v))
		if err != nil {
			return nil, err
		}
		l.add(below)
		sum.Write([]byte("\x00" + below.Fingerprint))
	}
	slices.Sort(l.Locations)
	l.Fingerprint = fmt.Sprintf("%x", sum.Sum(nil)[:16])
	v.lineage.Store(l)
	return l, nil
}

func (ns *Namespace) tablesOf(v *View) ([]binder.Name, error) {
	if v.GuessedTables != nil {
		return slices.DeleteFunc(slices.Clone(v.GuessedTables), func(n binder.Name) bool {
			location, name := ns.splitName(n)
			_, isView := findFold(ns.Views, name.Table)
			_, isTable := findFold(ns.Sources, location)
			return !isTable && (!isView || location != "")
		}), nil
	}
	statement, err := v.parse()
	if err != nil {
		return nil, err
	}
	return lists.Map(binder.Tables(statement.Select), binder.NameOf), nil
}

// tableLineage returns the lineage of one table reference in a view.
func (ns *Namespace) tableLineage(n binder.Name, above []*View) (*Lineage, error) {
	location, name := ns.splitName(n)
	if source, ok := findFold(ns.Sources, location); ok {
		return &Lineage{
			Locations:   []string{source.Name()},
			Tables:      []TableName{{source.Name(), name}},
			Fingerprint: ns.Locations[source.Name()].Fingerprint,
		}, nil
	}
	if v, ok := findFold(ns.Views, name.Table); ok && location == "" {
		below, err := ns.lineage(v, above)
		if err != nil {
			return nil, err
		}
		through := &Lineage{Views: []*View{v}, Fingerprint: below.Fingerprint}
		through.add(below)
		return through, nil
	}
	return nil, queryapi.Invalidf("%s is no view, and in no location", n).
		Fixf("name a table as location.schema.table")
}
