package planner

import (
	"slices"

	"github.com/millrace/millrace/internal/query/syntax"
)

// The binder widens a product of decimals to 128 bits if its types allow more than 18 digits. Few values need that, and
// it makes a sum of products three times as slow. In 64 bits DuckDB gives the same sum, or fails. So a query that reads
// only the engine's own tables is first run that way. The sums of its outermost query are complete before its first
// row.

// withNarrowSums returns such a variant of a planned query, or nil if it has none.
func withNarrowSums(q *syntax.Node) *syntax.Node {
	if !q.Contains(func(n *syntax.Node) bool { return n.Widens }) || fetchesOf(q) != nil {
		return nil
	}
	narrow := q.Clone()
	changed := false
	narrow.Walk(func(n *syntax.Node) bool {
		if syntax.IsAggregate(n) && n.Name == "sum" && narrowProducts(n.Children[0]) {
			changed = true
		}
		return n == narrow || !n.IsQuery()
	})
	if !changed {
		return nil
	}
	return narrow
}

// narrowProducts removes the widening casts from some arithmetic, and reports whether there were any.
func narrowProducts(n *syntax.Node) (changed bool) {
	if n.Class != syntax.ClassFunction || !slices.Contains([]string{"+", "-", "*"}, n.Name) {
		return false
	}
	for i, operand := range n.Children {
		if operand.Widens && n.Name == "*" {
			n.Children[i] = operand.Child
			changed = true
		}
		changed = narrowProducts(n.Children[i]) || changed
	}
	return changed
}
