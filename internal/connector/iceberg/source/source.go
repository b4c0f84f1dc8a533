// Package source reads Iceberg tables, whichever engine has written them.
//
// The library plans a scan and reads its files, with their deletes and under the current schema. This package turns the
// result into text. A table has no log. Each data file is a stamped part, so a poll reads only the files that are new
// or have new deletes.
package source

import (
	"context"
	"slices"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/problem"
)

type source struct{ *warehouse.Warehouse }

// New returns a source that closes the warehouse.
func New(w *warehouse.Warehouse) connector.Source { return source{w} }

func (source) DefaultSchema() string { return warehouse.DefaultSchema }

func (s source) Describe(ctx context.Context, names []change.Name) (map[change.Name]*change.Table, error) {
	found, err := s.snapshot(ctx, names)
	if err != nil {
		return nil, err
	}
	defs := map[change.Name]*change.Table{}
	for name, t := range found {
		defs[name] = t.def
	}
	return defs, nil
}

func (source) Check(_ context.Context, tables []*change.Table) (problems []*problem.Problem, _ error) {
	for _, def := range tables {
		if p := checkTypes(def); p != nil {
			problems = append(problems, p)
		}
	}
	return problems, nil
}

func checkTypes(def *change.Table) *problem.Problem {
	for _, c := range def.Columns {
		if c.Type.Kind == change.Other {
			const cause = "column %s of %s is a %s, which Millrace cannot read from Iceberg"
			return problem.Newf(problem.Config, cause, c.Name, def.Name, c.Native).In(def.Name).
				Fixf("leave the table out with --exclude, or read it through Trino")
		}
	}
	return nil
}

func (s source) Snapshot(ctx context.Context, names []change.Name) (connector.Snapshot, error) {
	return s.snapshot(ctx, names)
}

func (s source) snapshot(ctx context.Context, names []change.Name) (snapshot, error) {
	tables := snapshot{}
	for _, name := range names {
		t, err := s.Load(ctx, name)
		if err != nil {
			return nil, err
		}
		if t != nil {
			tables[name] = &version{warehouse: s.Warehouse, table: t, def: describe(t)}
		}
	}
	return tables, nil
}

func describe(t *warehouse.Table) *change.Table {
	def := &change.Table{
		Name:          t.Name,
		Engine:        "iceberg",
		DefaultSchema: t.Name.Schema == warehouse.DefaultSchema,
		StampedParts:  true,
		Prunes:        true,
		Unlogged:      "Iceberg keeps no log of rows",
	}
	fields := t.CurrentSchema().Fields()
	for _, field := range fields {
		def.Columns = append(def.Columns, describeColumn(field))
	}
	for _, id := range keyIDs(t) {
		def.Key = append(def.Key, slices.IndexFunc(fields, func(f ice.NestedField) bool { return f.ID == id }))
	}
	if slices.Contains(def.Key, -1) { // the key lies within a struct, or has lost a column
		def.Key = nil
	}
	return def
}

func describeColumn(field ice.NestedField) change.Column {
	meaning := types.Meaning(field.Type)
	if !meaning.Valid() {
		return change.Column{Name: field.Name, Type: change.Type{Kind: change.Other}, Native: field.Type.String()}
	}
	c := fileformat.Column(field.Name, fit.PortableType(meaning))
	c.NotNull = field.Required
	if meaning.Kind.Nested() {
		c.Logical = meaning
		c.Native = meaning.String()
	}
	return c
}

// keyIDs returns the fields of the key that Millrace has noted. Iceberg's own identifier fields are no key, as nothing
// keeps their values unique.
func keyIDs(t *warehouse.Table) (ids []int) {
	for text := range strings.FieldsFuncSeq(t.Properties()[types.KeyProperty], func(r rune) bool { return r == ',' }) {
		id, _ := strconv.Atoi(text) // zero is no field
		ids = append(ids, id)
	}
	return ids
}
