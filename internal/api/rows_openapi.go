package api

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/catalog"
)

const filtersHelp = "COLUMN=VALUE keeps the rows with that value, or with any of several. " +
	"COLUMN.TEST=VALUE has one of the tests eq, ne, lt, lte, gt, gte, like, ilike and null"

// reservedParameters are no filters. A column of such a name is filtered as in limit.eq.
var reservedParameters = []string{"limit", "cursor", "order", "format"}

// describeRows gives an operation the parameters and the responses that all views have.
func describeRows(op *huma.Operation, row *huma.Schema) {
	parameter := func(name, help string, schema *huma.Schema) {
		op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "query", Description: help, Schema: schema})
	}
	text := &huma.Schema{Type: huma.TypeString}
	parameter("limit", "Default: 100 in JSON, and else all rows",
		&huma.Schema{Type: huma.TypeInteger, Minimum: new(1.0), Maximum: new(float64(maxPageRows))})
	parameter("cursor", "The next of the page before", text)
	parameter("order", "Columns, separated by commas. A minus before one makes it fall", text)
	parameter("format", "", &huma.Schema{Type: huma.TypeString, Enum: []any{"json", "csv", "xlsx"}, Default: "json"})
	page := &huma.Schema{Type: huma.TypeObject, Required: []string{"items"}, Properties: map[string]*huma.Schema{
		"items": {Type: huma.TypeArray, Items: row},
		"next":  {Type: huma.TypeString, Description: "The cursor of the next page, if there is one"},
	}}
	op.Responses = map[string]*huma.Response{"200": {
		Description: "OK",
		Headers:     map[string]*huma.Param{nextHeader: {Description: "The cursor of the next page", Schema: text}},
		Content: map[string]*huma.MediaType{
			rowFormats["json"].mediaType: {Schema: page},
			rowFormats["csv"].mediaType:  {},
			rowFormats["xlsx"].mediaType: {},
		},
	}}
}

// describeViews returns an OpenAPI document with a route for each view that the caller may read.
func describeViews(ctx context.Context, v *caller, in *InHub) (json.RawMessage, error) {
	found, err := v.hub.Queries.Catalog(ctx, v.hub.Asker(v.Identity),
		catalog.Survey{Views: true, Columns: true, Annotations: true})
	if err != nil {
		return nil, err
	}
	document := &huma.OpenAPI{
		OpenAPI:    "3.1.0",
		Info:       &huma.Info{Title: "The views of the hub " + in.Hub, Version: "1"},
		Paths:      map[string]*huma.PathItem{},
		Components: &huma.Components{SecuritySchemes: securitySchemes},
		Security:   security,
	}
	for _, view := range found.Tables {
		op := &huma.Operation{OperationID: "get-" + view.Table, Summary: view.Comment, Description: filtersHelp}
		row := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}}
		for _, c := range view.Columns {
			row.Properties[c.Name] = schemaOfColumn(c)
			name := c.Name
			if slices.Contains(reservedParameters, name) {
				name += ".eq"
			}
			op.Parameters = append(
				op.Parameters,
				&huma.Param{
					Name:        name,
					In:          "query",
					Description: c.Comment,
					Schema:      &huma.Schema{Type: huma.TypeString},
				},
			)
		}
		describeRows(op, row)
		document.Paths[Prefix+"/hubs/"+in.Hub+"/views/"+view.Table+"/rows"] = &huma.PathItem{Get: op}
	}
	return json.Marshal(document)
}

func schemaOfColumn(c catalog.Field) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString, Description: c.Comment, Nullable: true}
	schema.Extensions = map[string]any{"x-sql-type": c.SQLType}
	switch c.Kind {
	case change.Bool:
		schema.Type = huma.TypeBoolean
	case change.Int:
		schema.Type = huma.TypeInteger
	case change.Decimal, change.Float:
		schema.Type = huma.TypeNumber
	}
	return schema
}
