package planner

import (
	"context"
	"slices"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// What the sources say of their tables only chooses between plans. No answer depends on it.

// estimate returns how many rows a backend expects of a query, or a negative number if it cannot tell.
func (p *planner) estimate(ctx context.Context, q *syntax.Node) int64 {
	source, takesSQL := backendOf(q).(connector.Selector)
	if !takesSQL {
		return -1
	}
	statement, ok := dialect.Write(p, q, nil, false)
	if !ok {
		return -1
	}
	rows, err := source.Estimate(ctx, statement.Query)
	if err != nil { // the fetch will tell
		return -1
	}
	return rows
}

// Indexed implements dialect.Evaluator.
func (p *planner) Indexed(leaf *syntax.Node, col int) bool {
	t := catalog.TableOf(leaf)
	source, isSource := t.Backend.(*catalog.Source)
	if !isSource {
		return false
	}
	indexed, _ := source.Indexed(p.Context, t, col) // the fetch will tell of a failure
	return indexed
}

// uniqueColumns names the columns of a table reference that are known to have no value twice.
func uniqueColumns(from *syntax.Node) []string {
	if t := catalog.TableOf(from); t != nil && len(t.Def.Key) == 1 {
		return []string{from.ColumnNames[t.Def.Key[0]]}
	}
	if !from.IsDerivedTable() || from.Subquery.Type != syntax.TypeSelect {
		return nil
	}
	q := from.Subquery
	inner := uniqueColumns(q.From)
	if q.Grouped && len(q.Groups) == 1 {
		inner = []string{q.Groups[0].ColumnID()}
	}
	var unique []string
	for _, item := range q.Items {
		if item.ColumnID() != "" && slices.Contains(inner, item.ColumnID()) {
			unique = append(unique, item.Alias)
		}
	}
	return unique
}
