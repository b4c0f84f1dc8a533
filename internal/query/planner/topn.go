package planner

import (
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// A query with LIMIT needs only the first rows of the table that it is sorted by, if each of those rows is in the
// answer. That holds for its only table, and for the left side of left joins.
//
// An inner join may drop rows. But if it gives a full answer from the first rows of that table, no later row can come
// before those. So such a query is first tried on a few more rows than it wants, and is run without that limit only if
// the answer is short.

const (
	// maxTrialRows and maxTrialBytes bound the answer of a trial, which is held in memory.
	maxTrialRows, maxTrialBytes = 5000, 16 << 20
	// A trial reads trialFactor times the rows that are wanted, and trialMargin more.
	trialFactor, trialMargin = 2, 20
)

// limitEarly limits the rows of one unit of a placed query to those that the query may return.
func (p *planner) limitEarly(q *syntax.Node) {
	unlimited := *q
	unlimited.Limit = nil
	unlimited.Offset = nil
	unlimited.Orders = nil
	rows, known := p.RowCount(q.Limit)
	skipped, alsoKnown := p.RowCount(q.Offset)
	if q.Limit == nil || !known || !alsoKnown || !isMergeable(&unlimited) {
		return
	}
	if q.Where == nil {
		p.limitUnit(leftmost(q.From), q.Orders, rows+skipped)
		return
	}
	// A trial also sorts the rows that the join drops.
	mayFail := slices.ContainsFunc(q.Orders, dialect.CanFail)
	if q != p.trial.query || rows == 0 || rows+skipped > maxTrialRows || mayFail {
		return
	}
	for _, u := range trialUnits(q) {
		// The first rows of a union's branches may come after rows that another branch has left out.
		if u.IsDerivedTable() && u.Subquery.Placed && p.limitUnit(u, q.Orders, trialFactor*(rows+skipped)+trialMargin) {
			p.trial.rows = rows
			return
		}
	}
}

// leftmost returns the table whose rows all pass some left joins.
func leftmost(from *syntax.Node) *syntax.Node {
	for from.JoinType == "LEFT" {
		from = from.Left
	}
	return from
}

// trialUnits returns the units that a query may be tried on, those with the most rows for each key first. A trial is
// likely to be wasted if anything but the unit itself has a filter.
func trialUnits(q *syntax.Node) []*syntax.Node {
	all, _ := flattenInnerJoins(q.From)
	if !lists.All(syntax.Conjuncts(q.Where), joinsColumns) {
		return nil
	}
	filtered := slices.DeleteFunc(slices.Clone(all), func(u *syntax.Node) bool {
		return !u.Contains(func(n *syntax.Node) bool {
			return n.Having != nil || n.HasLimit() || !lists.All(syntax.Conjuncts(n.Where), joinsColumns)
		})
	})
	if len(filtered) > 1 {
		return nil
	}
	if len(filtered) == 1 {
		all = filtered
	}
	joined := syntax.ColumnUses(q.Where)
	var many, one []*syntax.Node
	for _, u := range lists.Map(all, leftmost) {
		if slices.ContainsFunc(uniqueColumns(u), func(id string) bool { return joined[id] > 0 }) {
			one = append(one, u)
		} else {
			many = append(many, u)
		}
	}
	return append(many, one...)
}

// limitUnit has a backend return only the first rows of a unit, and reports whether it could.
func (p *planner) limitUnit(u *syntax.Node, orders []*syntax.Node, rows int64) bool {
	if !takesFirstRound(u) {
		return false
	}
	ids := syntax.Outputs(u.Subquery)
	top := syntax.Select(ids, nil)
	top.Limit = syntax.Literal("BIGINT", strconv.FormatInt(rows, 10))
	top.Orders = lists.Map(orders, (*syntax.Node).Clone)
	sortsByOtherRows := top.Contains(syntax.IsSubquery) || top.Contains(syntax.IsWindow)
	if sortsByOtherRows || !lists.Subset(syntax.OuterColumns(top), ids) {
		return false
	}
	if u.Subquery.Placed {
		top.Items = u.Subquery.Items
	}
	limited := p.applyBelow(top, u.Subquery)
	if limited != nil {
		u.Subquery = limited
	}
	return limited != nil
}
