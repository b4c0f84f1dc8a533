package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Selection picks rows of a view without SQL.
type Selection struct {
	View string
	// Filters has values by a column's name, which may end in a dot and one of FilterTests. A row passes a filter if
	// it passes for any of its values.
	Filters map[string][]string
	// Order has names of columns, each with a minus before it for a falling order.
	Order []string
	// Limit is zero for all rows.
	Limit, Offset int64
}

// FilterTests has the SQL of each test, over a column and a value.
var FilterTests = map[string]string{
	"eq": "%s = %s", "ne": "%s IS DISTINCT FROM %s", "lt": "%s < %s", "lte": "%s <= %s", "gt": "%s > %s",
	"gte": "%s >= %s", "like": "%s LIKE %s", "ilike": "%s ILIKE %s", "null": "(%s IS NULL) = %s",
}

// AskRows runs a Selection as the query of a request. Pages are sorted by all columns, so that they fit together.
func (s *Service) AskRows(
	ctx context.Context,
	request Request,
	rows Selection,
	begin Receiver,
) (queryapi.Summary, error) {
	if _, exists := s.current().definitions.Views[rows.View]; !exists {
		return queryapi.Summary{}, problem.Missing("view", rows.View).Fixf("see the route views")
	}
	request.SQL = "SELECT * FROM public." + syntax.QuoteName(rows.View)
	describe := request
	describe.Describe = true
	var columns []change.Column
	_, err := s.Ask(ctx, describe, func(d Description) (func(*change.Batch) error, error) {
		columns = d.Columns
		return nil, nil
	})
	if err != nil {
		return queryapi.Summary{}, err
	}
	where, parameters, err := rows.conditions(columns)
	if err != nil {
		return queryapi.Summary{}, err
	}
	order, err := rows.sortKeys(columns)
	if err != nil {
		return queryapi.Summary{}, err
	}
	request.SQL += syntax.Clause(" WHERE ", strings.Join(where, " AND "), "")
	request.SQL += syntax.Clause(" ORDER BY ", strings.Join(order, ", "), "")
	if rows.Limit > 0 { // one row more tells whether there is another page
		request.SQL += fmt.Sprintf(" LIMIT %d", rows.Limit+1)
	}
	if rows.Offset > 0 {
		request.SQL += fmt.Sprintf(" OFFSET %d", rows.Offset)
	}
	request.Parameters, request.Limit = parameters, rows.Limit
	return s.Ask(ctx, request, begin)
}

func (rows Selection) noColumn(name string) error {
	return queryapi.Errorf(queryapi.UndefinedColumn, "the view %s has no column %.100q", rows.View, name).
		Fixf("spell it as the view does")
}

func columnAt(columns []change.Column, name string) int {
	return slices.IndexFunc(columns, func(c change.Column) bool { return c.Name == name })
}

func (rows Selection) conditions(columns []change.Column) (all []string, values []Parameter, _ error) {
	for _, filter := range slices.Sorted(maps.Keys(rows.Filters)) {
		name, test := filter, "eq"
		if dot := strings.LastIndex(filter, "."); dot >= 0 && columnAt(columns, filter) < 0 {
			name, test = filter[:dot], filter[dot+1:]
		}
		if columnAt(columns, name) < 0 {
			return nil, nil, rows.noColumn(name)
		}
		if FilterTests[test] == "" {
			return nil, nil, queryapi.Invalidf("there is no test %.20q", test).
				Fixf("write one of %s", strings.Join(slices.Sorted(maps.Keys(FilterTests)), ", "))
		}
		either := " OR "
		if test == "ne" { // which would else hold for every row
			either = " AND "
		}
		all = append(all, "("+lists.Join(rows.Filters[filter], either, func(value string) string {
			values = append(values, Parameter{Value: &value})
			return fmt.Sprintf(FilterTests[test], syntax.QuoteName(name), fmt.Sprint("$", len(values)))
		})+")")
	}
	return all, values, nil
}

func (rows Selection) sortKeys(columns []change.Column) (keys []string, _ error) {
	key := func(c change.Column) string {
		if t := datum.TypeOf(c); t.Base == datum.JSON || t.Base == datum.Opaque { // which have no order
			return syntax.QuoteName(c.Name) + "::text"
		}
		return syntax.QuoteName(c.Name)
	}
	for _, item := range rows.Order {
		name, falling := strings.CutPrefix(item, "-")
		col := columnAt(columns, name)
		if col < 0 {
			return nil, rows.noColumn(name)
		}
		keys = append(keys, key(columns[col])+syntax.Keyword(falling, " DESC"))
	}
	if rows.Limit > 0 || rows.Offset > 0 {
		keys = append(keys, lists.Map(columns, key)...)
	}
	return keys, nil
}
