package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/syntax"
)

// ForeignKey is one of a Relation's.
type ForeignKey struct {
	Name        string
	Columns, To []string
	// Parent has the Schema and the Table of another Relation.
	Parent change.Name
	// OnUpdate and OnDelete are in the words of standard SQL.
	OnUpdate, OnDelete string
}

// annotation is what a location says of a table beside its columns.
type annotation struct {
	// comments has that of each column, and the table's under the empty name.
	comments    map[string]string
	foreignKeys []ForeignKey
	// primaryKey is told by PostgreSQL, where a table's Key is its replica identity.
	primaryKey []string
}

type annotations struct {
	at      time.Time
	byTable map[change.Name]annotation
}

// annotations returns the comments and the foreign keys of a location that has an AnnotationsQuery.
func (s *Source) annotations(ctx context.Context, query string) (map[change.Name]annotation, error) {
	s.mu.Lock()
	known := s.annotated
	s.mu.Unlock()
	if query == "" || time.Since(known.at) < MetadataTTL {
		return known.byTable, nil
	}
	fresh := annotations{at: time.Now(), byTable: map[change.Name]annotation{}}
	const width = 10
	columns := slices.Repeat([]change.Column{syntax.EngineColumn("", "VARCHAR")}, width)
	err := s.Select(ctx, &change.Table{Query: query, Columns: columns}, func(b *change.Batch) error {
		for row := range b.Rows {
			var cells [width]string
			for col := range cells {
				_, v := b.Cell(row, col)
				cells[col] = string(v)
			}
			fresh.add(s.name, cells)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.annotated = fresh
	return fresh.byTable, nil
}

// Comments returns those of a table's columns, by their names, as far as they can be read.
func (s *Source) Comments(ctx context.Context, t *Table) map[string]string {
	if t.Dialect == nil {
		return nil
	}
	all, _ := s.annotations(ctx, t.Dialect.AnnotationsQuery)
	return all[t.Def.Name].comments
}

// add takes a row as dialect.Dialect describes it.
func (all annotations) add(location string, cells [10]string) {
	table := change.Name{Schema: cells[0], Table: cells[1]}
	column, comment, key := cells[2], cells[3], cells[4]
	a := all.byTable[table]
	if a.comments == nil {
		a.comments = map[string]string{}
	}
	last := len(a.foreignKeys) - 1
	switch {
	case key == "":
		a.comments[column] = comment
	case cells[6] == "": // a key without a parent
		a.primaryKey = append(a.primaryKey, column)
	case last >= 0 && a.foreignKeys[last].Name == key:
		a.foreignKeys[last].Columns = append(a.foreignKeys[last].Columns, column)
		a.foreignKeys[last].To = append(a.foreignKeys[last].To, cells[7])
	default:
		a.foreignKeys = append(a.foreignKeys, ForeignKey{
			Name:     key,
			Columns:  []string{column},
			Parent:   change.Name{Schema: location + "." + cells[5], Table: cells[6]},
			To:       []string{cells[7]},
			OnUpdate: cells[8],
			OnDelete: cells[9],
		})
	}
	all.byTable[table] = a
}
