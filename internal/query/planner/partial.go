package planner

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// pushPartially has backends do a first round of a placed query's aggregates or LIMIT. It works on one
// derived table, or on each branch of a union.
func (p *planner) pushPartially(q *syntax.Node) {
	if p.existenceTests[q] && isMergeable(q) {
		p.dropRepeats(q.From)
		return
	}
	if !q.Grouped {
		p.limitEarly(q)
		return
	}
	p.countEarly(q)
	for _, o := range operandsOf(q.From, false) {
		if takesFirstRound(o.unit) && p.aggregateEarly(q, o) {
			return
		}
	}
}

func takesFirstRound(u *syntax.Node) bool {
	return u.IsDerivedTable() && (u.Subquery.Placed || u.Subquery.IsUnionAll())
}

// markExistenceTest notes the subquery of a condition that is EXISTS or NOT EXISTS.
func (p *planner) markExistenceTest(c *syntax.Node) {
	if c.Type == syntax.TypeNot {
		c = c.Children[0]
	}
	if c.SubqueryType == "EXISTS" {
		p.existenceTests[c.Subquery] = true
	}
}

// dropRepeats has a backend return each value of a unit's only column once.
func (p *planner) dropRepeats(u *syntax.Node) {
	if !takesFirstRound(u) || !u.Subquery.Placed || len(u.Subquery.Items) != 1 || uniqueColumns(u) != nil {
		return
	}
	distinct := syntax.Select(syntax.Outputs(u.Subquery), nil)
	distinct.Grouped = true
	distinct.Groups = []*syntax.Node{distinct.Items[0].As("")}
	if grouped := p.applyBelow(distinct, u.Subquery); grouped != nil {
		u.Subquery = grouped
	}
}

// operand is a table of inner and left joins. It is optional if a left join may put NULLs in place of its rows.
type operand struct {
	unit     *syntax.Node
	optional bool
}

func operandsOf(from *syntax.Node, optional bool) []operand {
	if from.JoinType != "INNER" && from.JoinType != "LEFT" {
		return []operand{{from, optional}}
	}
	return append(operandsOf(from.Left, optional), operandsOf(from.Right, optional || from.JoinType == "LEFT")...)
}

// joinsOf returns the joins between the operands of from.
func joinsOf(from *syntax.Node) []*syntax.Node {
	if from.Type != syntax.TypeJoin {
		return nil
	}
	return slices.Concat([]*syntax.Node{from}, joinsOf(from.Left), joinsOf(from.Right))
}

// applyBelow completes top, which has no FROM, to read what below reads, or each branch of below. It returns
// nil if the result cannot be sent.
func (p *planner) applyBelow(top, below *syntax.Node) *syntax.Node {
	if !below.IsUnionAll() {
		top.From = below.From
		top.Where = below.Where
		top.Placed = true
		if !p.sendable(top) {
			return nil
		}
		return top
	}
	ids := syntax.Outputs(below)
	union := &syntax.Node{Type: syntax.TypeSetOperation, SetType: "UNION", All: true}
	for _, branch := range below.Children {
		if p.Stopped() {
			return nil
		}
		one := p.substituted(top, ids, lists.Map(syntax.Outputs(branch), syntax.Column))
		one.From = &syntax.Node{Type: syntax.ClassSubquery, Subquery: branch.Clone(), Alias: p.newID()}
		one = p.simplify(one)
		pruneColumns(one)
		union.Children = append(union.Children, one)
	}
	return union
}

// aggregateSplit splits a query's aggregates into a partial round at the backends and a final round in DuckDB.
type aggregateSplit struct {
	*planner
	// ids are the columns that the partial round sees.
	ids     []string
	partial *syntax.Node
	// optional means that the final round may get a row of NULLs in place of the partial round's. With filtered, it
	// leaves out some of the partial round's rows.
	optional, filtered bool
	// itemIDs has the names of the partial round's items, by fingerprint.
	itemIDs map[string]string
	// extraKeys counts the keys of the partial round that the query itself is not grouped by.
	extraKeys int
	// needsWholeGroups means that an aggregate is right only if the partial round has the query's own groups.
	needsWholeGroups bool
	refused          bool
}

// isLocal reports whether the partial round can compute an expression.
func (s *aggregateSplit) isLocal(n *syntax.Node) bool {
	failsNeedlessly := s.filtered && dialect.CanFail(n)
	return !n.Contains(syntax.IsSubquery) && lists.Subset(syntax.OuterColumns(n), s.ids) && !failsNeedlessly &&
		(!s.optional || needsRow(n))
}

// needsRow reports whether an expression is NULL where all its columns are. An aggregate ignores such a row.
func needsRow(n *syntax.Node) bool {
	switch {
	case n == nil || syntax.IsNull(n) || n.Class == syntax.ClassColumn:
		return true
	case n.Class == syntax.ClassCast:
		return needsRow(n.Child)
	case n.Class == syntax.ClassCase:
		return needsRow(n.Else) && lists.All(n.Checks, func(check *syntax.Node) bool { return needsRow(check.Then) })
	case syntax.IsAggregate(n), n.Class == syntax.ClassFunction && slices.Contains([]string{"+", "-", "*"}, n.Name):
		return slices.ContainsFunc(n.Children, needsRow)
	}
	return false
}

// item adds an expression to the partial round, once, and returns a reference to it.
func (s *aggregateSplit) item(n *syntax.Node, key bool) *syntax.Node {
	sql := syntax.Fingerprint(n)
	if s.itemIDs[sql] == "" {
		s.itemIDs[sql] = s.newID()
		s.partial.Items = append(s.partial.Items, n.As(s.itemIDs[sql]))
		if key {
			s.partial.Groups = append(s.partial.Groups, n.As(""))
			s.extraKeys++
		}
	}
	return syntax.Column(s.itemIDs[sql])
}

// final returns what replaces n in the final round, or nil if only its children change.
func (s *aggregateSplit) final(n *syntax.Node) *syntax.Node {
	switch {
	case n.IsQuery(): // whose aggregates are its own
		n.Rewrite(func(m *syntax.Node) *syntax.Node {
			if slices.Contains(s.ids, m.ColumnID()) {
				return s.item(m, true).As(m.Alias)
			}
			return nil
		})
		return n
	case n.Class == "" || s.Stopped():
		return nil
	case syntax.IsAggregate(n):
		if final := s.aggregate(n.As("")); final != nil {
			return final.As(n.Alias)
		}
		return nil
	case slices.Contains(s.ids, n.ColumnID()), s.itemIDs[syntax.Fingerprint(n)] != "":
		return s.item(n, true).As(n.Alias)
	}
	return nil
}

// aggregate returns the final round of an aggregate, or nil if it has no partial round.
func (s *aggregateSplit) aggregate(n *syntax.Node) *syntax.Node {
	name := strings.TrimPrefix(n.Name, "numeric ")
	extreme := name == "min" || name == "max"
	switch {
	case n.Orders != nil:
	case n.Distinct, extreme && !s.isLocal(n): // to which repeated rows make no difference
		return nil
	case name == "count_star" && s.optional && n.Filter == nil: // a row of NULLs counts too
		return totalOf(syntax.Operator(syntax.TypeCoalesce, s.item(n, false), syntax.Literal("INTEGER", "1")))
	case !s.isLocal(n):
	case extreme || name == "sum":
		final := n.Copy()
		final.Children = []*syntax.Node{s.item(n, false)}
		final.Filter = nil
		return final
	case name == "count" || name == "count_star":
		return totalOf(s.item(n, false))
	case strings.HasPrefix(name, "stddev") || strings.HasPrefix(name, "var"): // of floats
		s.needsWholeGroups = true
		return syntax.Aggregate("min", s.item(n, false))
	}
	s.refused = true
	return nil
}

// shrinks reports whether the partial round is likely to have far fewer rows than its unit.
func (s *aggregateSplit) shrinks(u *syntax.Node) bool {
	unique := uniqueColumns(u)
	isUnique := func(key *syntax.Node) bool { return slices.Contains(unique, key.ColumnID()) }
	aggregates := len(s.partial.Groups) < len(s.partial.Items)
	return s.extraKeys <= 1 && aggregates && !slices.ContainsFunc(s.partial.Groups, isUnique)
}

// totalOf adds counts.
func totalOf(count *syntax.Node) *syntax.Node {
	total := syntax.Aggregate("sum", count)
	return syntax.Cast("BIGINT", syntax.Operator(syntax.TypeCoalesce, total, syntax.Literal("INTEGER", "0")))
}

// aggregateEarly groups an operand by all that the rest of q needs of it, and so by the keys of all grouping sets.
// Unless it is the only operand, that pays only with few keys, none of which is unique.
func (p *planner) aggregateEarly(q *syntax.Node, o operand) bool {
	u := o.unit
	alone := q.From == u
	s := &aggregateSplit{
		planner:  p,
		ids:      syntax.Outputs(u.Subquery),
		partial:  &syntax.Node{Type: syntax.TypeSelect, Grouped: true},
		optional: o.optional,
		filtered: !alone || q.Where != nil,
		itemIDs:  map[string]string{},
	}
	for _, key := range q.Groups {
		probe := &syntax.Node{Type: syntax.TypeSelect, Grouped: true, From: u.Subquery.From}
		probe.Items, probe.Groups = []*syntax.Node{key.As("c")}, []*syntax.Node{key}
		if s.isLocal(key) && !key.IsConstant() && (u.Subquery.IsUnionAll() || p.sendable(probe)) {
			s.item(key, true)
		}
	}
	s.extraKeys = 0
	from, joins := q.From, joinsOf(q.From)
	q.From = nil
	final := q.Clone()
	q.From = from
	final.Rewrite(s.final)
	conditions := lists.Map(joins, func(join *syntax.Node) *syntax.Node {
		holder := &syntax.Node{Condition: join.Condition.Clone()}
		holder.Rewrite(s.final)
		return holder.Condition
	})
	wholeGroups := !s.filtered && s.extraKeys == 0 && q.GroupSets == nil && !u.Subquery.IsUnionAll()
	s.refused = s.refused || s.needsWholeGroups && !wholeGroups
	if s.refused || s.partial.Items == nil || !alone && !s.shrinks(u) {
		return false
	}
	if s.partial.Groups == nil {
		s.partial.Having = compareCountWithZero(">")
	}
	first := p.applyBelow(s.partial, u.Subquery)
	if first == nil {
		return false
	}
	for i, join := range joins {
		join.Condition = conditions[i]
	}
	u.Subquery, final.From = first, from
	*q = *final
	return true
}
