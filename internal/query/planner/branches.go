package planner

import (
	"slices"

	"github.com/millrace/millrace/internal/query/syntax"
)

// DuckDB computes a correlated subquery for every row, also where a CASE or a COALESCE does not need it, so it may fail
// where PostgreSQL answers. Such a subquery therefore gets the condition of its branch as a filter.

// maxBranchConditions bounds the conditions that are copied into a subquery.
const maxBranchConditions = 16

// branch says for which rows a part of an expression is needed. It may allow more rows than those.
type branch struct {
	// condition is nil for all rows.
	condition *syntax.Node
	count     int
}

// narrowed returns the branch for the rows that also pass a test. A test that is left out may have kept later ones from
// failing, so those are left out too.
func (b branch) narrowed(test *syntax.Node) branch {
	unrepeatable := func(n *syntax.Node) bool { return n.Volatile || syntax.IsSubquery(n) || syntax.IsWindow(n) }
	if b.count == maxBranchConditions || test.Contains(unrepeatable) {
		return branch{b.condition, maxBranchConditions}
	}
	if b.condition != nil {
		test = syntax.Case(b.condition, test, nil)
	}
	return branch{test, b.count + 1}
}

// filterBranches adds the filters to the subqueries below n, which is needed for the rows of a branch.
func filterBranches(n *syntax.Node, needed branch) {
	switch {
	case n == nil:
	case n.IsQuery():
		filterBranchesOfQuery(n)
	case n.Class == syntax.ClassCase:
		for _, check := range n.Checks {
			filterBranches(check.When, needed)
			filterBranches(check.Then, needed.narrowed(check.When))
			needed = needed.narrowed(syntax.Compare(check.When, syntax.TypeDistinct, syntax.Literal("BOOLEAN", "t")))
		}
		filterBranches(n.Else, needed)
	case n.Type == syntax.TypeCoalesce:
		for _, argument := range n.Children {
			filterBranches(argument, needed)
			needed = needed.narrowed(syntax.Operator(syntax.TypeIsNull, argument))
		}
	case syntax.IsAggregate(n) || syntax.IsWindow(n): // these read other rows than the one at hand
		for slot := range n.Slots {
			filterBranches(*slot, branch{count: needed.count})
		}
	default:
		for slot := range n.Slots {
			filterBranches(*slot, needed)
		}
		if syntax.IsSubquery(n) && needed.condition != nil && len(syntax.OuterColumns(n.Subquery)) > 0 {
			addFilter(n.Subquery, needed.condition)
		}
	}
}

func filterBranchesOfQuery(q *syntax.Node) {
	grouped := isGrouped(q)
	for slot := range q.Slots {
		var needed branch
		if grouped && slot != &q.Where && slot != &q.From {
			// A subquery cannot repeat the keys and the aggregates of the query around it.
			needed.count = maxBranchConditions
		}
		filterBranches(*slot, needed)
	}
}

func addFilter(q, condition *syntax.Node) {
	if q.Type != syntax.TypeSelect {
		return
	}
	q.Where = syntax.And(append(syntax.Conjuncts(q.Where), condition))
	if isGrouped(q) && q.Groups == nil { // it has a row even if no row passes WHERE
		q.Having = syntax.And(append(syntax.Conjuncts(q.Having), condition))
	}
}

func isGrouped(q *syntax.Node) bool {
	return q.Groups != nil || q.GroupSets != nil || q.Having != nil ||
		slices.ContainsFunc(slices.Concat(q.Items, q.Orders), (*syntax.Node).HasAggregate)
}
