package catalog

import (
	"context"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/queryapi"
)

// Relation is a table or a view, as a Catalog lists it.
type Relation struct {
	Schema   string  `json:"schema" doc:"public for the hub's views, and else location.schema"`
	Table    string  `json:"table"`
	Location string  `json:"location,omitempty"`
	View     bool    `json:"view,omitempty"`
	Cache    string  `json:"cache,omitempty" doc:"The mode of a view's cache"`
	Comment  string  `json:"description,omitempty"`
	Columns  []Field `json:"columns,omitempty"`

	// Key has the indexes of the primary key's columns.
	Key         []int        `json:"-"`
	ForeignKeys []ForeignKey `json:"-"`
}

// NameInLocation returns the name that the Location has for a table.
func (r Relation) NameInLocation() change.Name {
	return change.Name{Schema: strings.TrimPrefix(r.Schema, r.Location+"."), Table: r.Table}
}

// Mentions reports whether each of some words is in a name or a description of the relation or its columns.
func (r Relation) Mentions(words string) bool {
	texts := []string{r.Schema + "." + r.Table, r.Comment}
	for _, c := range r.Columns {
		texts = append(texts, c.Name, c.Comment)
	}
	all := strings.ToLower(strings.Join(texts, " "))
	return lists.All(
		strings.Fields(strings.ToLower(words)),
		func(word string) bool { return strings.Contains(all, word) },
	)
}

// Field is a column of a Relation.
type Field struct {
	queryapi.Heading
	NotNull bool   `json:"not_null,omitempty"`
	Comment string `json:"description,omitempty"`
}

// Catalog lists all that a user may read.
type Catalog struct {
	Tables []Relation `json:"tables"`

	Problems []string `json:"problems,omitempty" doc:"Why a location's tables or a view's columns are missing"`
}

// Survey says what a Catalog is to include.
type Survey struct {
	// Own leaves out other hubs, so that no list goes round in a circle.
	Own         bool   `query:"own" doc:"Leave out the tables of other hubs"`
	Views       bool   `query:"views" doc:"Leave out the tables of all locations"`
	Columns     bool   `query:"columns" doc:"Describe each table"`
	Annotations bool   `query:"descriptions" doc:"With columns, also read the sources' comments"`
	Search      string `query:"search" maxLength:"200" doc:"Words in names and descriptions"`
	// Fresh has the tables listed anew.
	Fresh bool
}

// Relations lists the location's tables and views, optionally with their columns.
func (s *Source) Relations(ctx context.Context, survey Survey) (all []Relation, _ error) {
	since := time.Now()
	if !survey.Fresh {
		since = since.Add(-MetadataTTL)
	}
	l, err := s.list(ctx, since)
	if err != nil {
		return nil, err
	}
	var tables map[change.Name]*Table
	if survey.Columns {
		tables, err = s.Describe(ctx, l.isView)
	}
	var annotated map[change.Name]annotation
	for _, t := range tables {
		if survey.Annotations && t.Dialect != nil {
			annotated, err = s.annotations(ctx, t.Dialect.AnnotationsQuery)
			break
		}
	}
	for name, isView := range l.isView {
		r := Relation{Schema: s.name + "." + name.Schema, Table: name.Table, Location: s.name, View: isView}
		if t := tables[name]; t != nil {
			r.Columns = Fields(t.Columns)
			r.Key = t.Def.Key
			if annotated != nil && t.Def.Engine == "postgres" {
				r.Key = t.Def.ColumnIndexes(annotated[name].primaryKey)
			}
		}
		r.Comment, r.ForeignKeys = annotated[name].comments[""], annotated[name].foreignKeys
		for i, c := range r.Columns {
			r.Columns[i].Comment = annotated[name].comments[c.Name]
		}
		all = append(all, r)
	}
	return all, err
}

// Fields describes columns for a Catalog.
func Fields(columns []change.Column) (all []Field) {
	for _, c := range columns {
		all = append(all, Field{Heading: queryapi.HeadingOf(datum.TypeOf(c).AnswerColumn(c.Name)), NotNull: c.NotNull})
	}
	return all
}
