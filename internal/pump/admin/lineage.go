package admin

import (
	"context"

	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/transform"
)

// TableLineage tells where a table of a target comes from.
type TableLineage struct {
	Source  string          `json:"source" doc:"The source's table"`
	Schema  string          `json:"schema,omitempty" doc:"Default: the target's default schema"`
	Table   string          `json:"table"`
	Columns []ColumnLineage `json:"columns"`
}

// ColumnLineage tells where a column of a target comes from.
type ColumnLineage struct {
	Name   string   `json:"name"`
	From   []string `json:"from,omitempty" doc:"The columns of the source's table"`
	Masked bool     `json:"masked,omitempty"`
}

// Lineage tells what a job's rules make of each table. It asks only the source.
func Lineage(ctx context.Context, job pump.Job) (tables []TableLineage, _ error) {
	source, err := job.OpenSource(ctx)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	defs, err := describeSelected(ctx, job, source, false)
	if err != nil {
		return nil, err
	}
	set := rules.NewSet(job.Rules)
	for _, def := range defs {
		if def.Columns == nil { // it is gone, or its query fails
			continue
		}
		rule, _ := set.For(def).Transform.Resolve(def)
		transformed, err := transform.New(def, rule, nil)
		if err != nil {
			return nil, err
		}
		place := rule.Place(def)
		t := TableLineage{Source: def.Name.String(), Schema: place.Schema, Table: place.Table}
		for col, c := range transformed.Def.Columns {
			from, masked := transformed.Inputs(col)
			t.Columns = append(t.Columns, ColumnLineage{c.Name, from, masked})
		}
		tables = append(tables, t)
	}
	return tables, nil
}
