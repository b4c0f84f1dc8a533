package planner

import (
	"slices"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// pushDown replaces the largest parts of a bound query that one backend can run by fetches.
func (p *planner) pushDown(q *syntax.Node) *syntax.Node {
	if p.Stopped() {
		return q
	}
	if whole := p.pushWhole(q); whole != nil {
		return whole
	}
	if q.Type == syntax.TypeSelect && !q.Placed {
		var rest []*syntax.Node
		q.From, rest = (&joinLayout{p, syntax.ColumnUses(q)}).place(q.From, syntax.Conjuncts(q.Where))
		q.Where = syntax.And(rest)
		p.pushPartially(q)
		for _, c := range syntax.Conjuncts(q.Where) {
			p.markExistenceTest(c)
		}
	}
	for _, slot := range q.Subqueries() {
		*slot = p.pushDown(*slot)
	}
	return q
}

// joinLayout arranges the tables of one query by backend. A unit is one operand of the query's inner joins.
type joinLayout struct {
	*planner
	// uses counts the uses of each column that have not been moved to its backend.
	uses map[string]int
}

// flattenInnerJoins returns the units of a table reference, and the conditions that join them.
func flattenInnerJoins(from *syntax.Node) (all, conditions []*syntax.Node) {
	if from.Type != syntax.TypeJoin || from.JoinType != "INNER" {
		return []*syntax.Node{from}, nil
	}
	left, before := flattenInnerJoins(from.Left)
	right, after := flattenInnerJoins(from.Right)
	return append(left, right...), slices.Concat(before, after, syntax.Conjuncts(from.Condition))
}

func crossJoin(all []*syntax.Node) *syntax.Node {
	from := all[0]
	for _, next := range all[1:] {
		from = &syntax.Node{Type: syntax.TypeJoin, JoinType: "INNER", Left: from, Right: next}
	}
	return from
}

// place rearranges from so that the tables which a backend can join become one subquery. It moves what it
// can of the conditions into those subqueries, and returns the rest.
func (l *joinLayout) place(from *syntax.Node, conditions []*syntax.Node) (_ *syntax.Node, rest []*syntax.Node) {
	all, rest := flattenInnerJoins(from)
	rest = append(rest, conditions...)
	backends := lists.Map(all, l.backendFor)
	for i, u := range all {
		l.boundScan(u, rest)
		if u.Type == syntax.TypeJoin && dialect.CanFail(u) && !l.sendsAllConditionsOn(u, rest) {
			backends[i] = nil
		}
		if !u.IsDerivedTable() {
			continue
		}
		// A backend may not move a condition into a derived table by itself. A condition that it cannot run stays
		// outside, unless that may be what keeps the table's own expressions from failing.
		takesAll := backends[i] == nil || dialect.CanFail(u)
		takes := func(c *syntax.Node) bool {
			return !c.Contains(syntax.IsSubquery) && (takesAll || l.sendable(syntax.Select(nil, u, c))) &&
				l.pushFilter(u.Subquery.Clone(), c)
		}
		for _, c := range l.takeConditions(&rest, u, takes) {
			l.pushFilter(u.Subquery, c)
			l.countUses(c, -1)
		}
		if takesAll {
			backends[i] = l.backendFor(u)
		}
	}
	var placed []*syntax.Node
	for i, members := range l.joinGroups(all, backends, rest) {
		switch u := all[i]; {
		case members == nil:
		case backends[i] != nil:
			placed = append(placed, l.pushGroup(members, &rest))
		case u.Type == syntax.TypeJoin:
			placed = append(placed, l.placeOuterJoin(u, &rest))
		default:
			placed = append(placed, u)
		}
	}
	return crossJoin(placed), rest
}

// backendFor returns the backend that can run a unit, or nil.
func (l *joinLayout) backendFor(u *syntax.Node) catalog.Backend {
	if l.sendable(syntax.Select(syntax.TableColumns(u), u)) {
		return backendOf(u)
	}
	return nil
}

// sendsAllConditionsOn reports whether a backend can run each of the conditions that refer only to from. Otherwise it
// must not join by one that can fail, as the guard may be among those that it lacks.
func (p *planner) sendsAllConditionsOn(from *syntax.Node, conditions []*syntax.Node) bool {
	ids := syntax.TableColumns(from)
	return lists.All(conditions, func(c *syntax.Node) bool {
		return !lists.Subset(syntax.OuterColumns(c), ids) || p.sendable(syntax.Select(nil, from, c))
	})
}

// takeConditions removes and returns the conditions that refer only to from and pass a test. It also
// returns what the remaining conditions imply for from. A condition that can fail is taken only with all the others on
// from, as any of those may be its guard.
func (l *joinLayout) takeConditions(
	conditions *[]*syntax.Node, from *syntax.Node, test func(*syntax.Node) bool,
) (taken []*syntax.Node) {
	ids := syntax.TableColumns(from)
	isOwn := func(c *syntax.Node) bool { return !l.Stopped() && lists.Subset(syntax.OuterColumns(c), ids) }
	fits := func(c *syntax.Node) bool { return isOwn(c) && !dialect.CanFail(c) && test(c) }
	takesAll := slices.ContainsFunc(*conditions, dialect.CanFail) &&
		lists.All(*conditions, func(c *syntax.Node) bool { return !isOwn(c) || test(c) })
	*conditions = slices.DeleteFunc(*conditions, func(c *syntax.Node) bool {
		if takesAll && isOwn(c) || fits(c) {
			taken = append(taken, c)
			return true
		}
		if c.Type != syntax.TypeOr || c.Contains(syntax.IsSubquery) {
			return false
		}
		if part := implied(c, fits); part != nil {
			taken = append(taken, part)
			l.countUses(part, 1)
		}
		return false
	})
	return taken
}

// implied returns a condition that fits, and holds wherever another does, or nil.
func implied(c *syntax.Node, fits func(*syntax.Node) bool) *syntax.Node {
	if c.Type != syntax.TypeAnd && c.Type != syntax.TypeOr {
		if fits(c) {
			return c.Clone()
		}
		return nil
	}
	var parts []*syntax.Node
	for _, child := range c.Children {
		if part := implied(child, fits); part != nil {
			parts = append(parts, part)
		} else if c.Type == syntax.TypeOr {
			return nil
		}
	}
	if c.Type == syntax.TypeAnd {
		return syntax.And(parts)
	}
	return &syntax.Node{Class: c.Class, Type: syntax.TypeOr, Children: parts}
}

func (l *joinLayout) countUses(n *syntax.Node, times int) {
	for id, count := range syntax.ColumnUses(n) {
		l.uses[id] += times * count
	}
}

// pushGroup makes one subquery of some units at a backend.
func (l *joinLayout) pushGroup(members []*syntax.Node, conditions *[]*syntax.Node) *syntax.Node {
	from := crossJoin(members)
	taken := l.takeConditions(conditions, from, func(c *syntax.Node) bool {
		return l.sendable(syntax.Select(nil, from, c))
	})
	for _, n := range taken {
		l.countUses(n, -1)
	}
	for _, u := range members {
		u.Walk(func(n *syntax.Node) bool {
			l.countUses(n.Condition, -1)
			return n.Type == syntax.TypeJoin
		})
	}
	return l.enclose(from, taken)
}

func (l *joinLayout) enclose(from *syntax.Node, conditions []*syntax.Node) *syntax.Node {
	used := slices.DeleteFunc(syntax.TableColumns(from), func(id string) bool { return l.uses[id] <= 0 })
	q := syntax.Select(used, from, conditions...)
	q.Placed = true
	if q.Items[0].Class == syntax.ClassConstant {
		q.Items[0].Alias = l.newID()
	}
	return &syntax.Node{Type: syntax.ClassSubquery, Subquery: q, Alias: l.newID()}
}

// placeOuterJoin places the sides of an outer join that the engine runs.
func (l *joinLayout) placeOuterJoin(n *syntax.Node, conditions *[]*syntax.Node) *syntax.Node {
	var left, right []*syntax.Node
	on := syntax.Conjuncts(n.Condition)
	always := func(*syntax.Node) bool { return true }
	if n.JoinType == "LEFT" {
		left = l.takeConditions(conditions, n.Left, always)
		right = l.takeConditions(&on, n.Right, always)
		n.Condition = syntax.And(on)
		if n.Condition == nil {
			n.Condition = syntax.Literal("BOOLEAN", "true")
		}
	}
	side := func(from *syntax.Node, conditions []*syntax.Node) *syntax.Node {
		if from, conditions = l.place(from, conditions); len(conditions) == 0 {
			return from
		}
		return l.enclose(from, conditions)
	}
	n.Left, n.Right = side(n.Left, left), side(n.Right, right)
	return n
}
