package planner

import (
	"slices"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// A join goes to a backend unless it is expected to have more than maxJoinGrowth times the rows of its two sides
// together, and more than smallJoin rows.
const maxJoinGrowth, smallJoin = 2, 5000

// joinGrouper finds the units that their backends are to join.
type joinGrouper struct {
	*planner
	backends   []catalog.Backend
	conditions []*syntax.Node
	// groups has each group under its first unit, and owner has the group of each column.
	groups [][]*syntax.Node
	owner  map[string]int
	// unique has the columns that have no value twice in their group.
	unique map[string]bool
}

// joinGroups groups the units that an equality joins at one backend, each group under its first unit. Units stay apart
// if their rows would multiply at the backend: without such a condition, or by the backend's estimate. The condition
// that thins out such a join often lies with another backend.
func (p *planner) joinGroups(
	all []*syntax.Node, backends []catalog.Backend, conditions []*syntax.Node,
) [][]*syntax.Node {
	g := joinGrouper{planner: p, backends: backends, conditions: conditions}
	g.owner = map[string]int{}
	g.unique = map[string]bool{}
	for i, u := range all {
		g.groups = append(g.groups, []*syntax.Node{u})
		for _, id := range syntax.TableColumns(u) {
			g.owner[id] = i
		}
		for _, id := range uniqueColumns(u) {
			g.unique[id] = true
		}
	}
	// A backend that has all units is left with all conditions, and may be able to aggregate its join.
	alone := lists.All(backends, func(b catalog.Backend) bool { return b == backends[0] })
	for _, byKey := range []bool{true, false} {
		for _, c := range conditions {
			a, b, joins := g.groupsJoinedBy(c)
			if !joins {
				continue
			}
			if g.unique[c.Left.ColumnID()] || g.unique[c.Right.ColumnID()] || !byKey && (alone || !g.multiplies(a, b)) {
				g.merge(a, b, c)
			}
		}
	}
	return g.groups
}

// groupsJoinedBy returns the two groups of an equality that their backend can run.
func (g joinGrouper) groupsJoinedBy(c *syntax.Node) (a, b int, joins bool) {
	var groups []int
	for _, id := range syntax.OuterColumns(c) {
		group, known := g.owner[id]
		if !known {
			return 0, 0, false
		}
		groups = append(groups, group)
	}
	slices.Sort(groups)
	groups = slices.Compact(groups)
	if c.Type != syntax.TypeEqual || len(groups) != 2 {
		return 0, 0, false
	}
	a, b = groups[0], groups[1]
	backend := g.backends[a]
	if backend == nil || backend != g.backends[b] {
		return 0, 0, false
	}
	// The backend would not be given such an equality, and so would return all pairs of rows.
	if dialect.CanFail(c) && !g.sendsAllConditionsOn(crossJoin(g.unitsAt(backend)), g.conditions) {
		return 0, 0, false
	}
	both := crossJoin(slices.Concat(g.groups[a], g.groups[b]))
	return a, b, g.sendable(syntax.Select(nil, both, c))
}

func (g joinGrouper) unitsAt(backend catalog.Backend) (units []*syntax.Node) {
	for i, group := range g.groups {
		if g.backends[i] == backend {
			units = append(units, group...)
		}
	}
	return units
}

func (g joinGrouper) merge(a, b int, c *syntax.Node) {
	// A group's rows are not repeated if the other side is joined by a unique column.
	repeated := map[int]bool{a: true, b: true}
	for _, id := range []string{c.Left.ColumnID(), c.Right.ColumnID()} {
		if g.unique[id] {
			repeated[a+b-g.owner[id]] = false
		}
	}
	g.groups[a], g.groups[b] = slices.Concat(g.groups[a], g.groups[b]), nil
	for _, id := range syntax.TableColumns(crossJoin(g.groups[a])) {
		g.unique[id] = g.unique[id] && !repeated[g.owner[id]]
		g.owner[id] = a
	}
}

// multiplies reports whether a join is likely to outgrow its sides. A backend has no statistics for the columns of
// derived tables, so its estimate and its plan for a join of two such are guesses.
func (g joinGrouper) multiplies(a, b int) bool {
	if slices.ContainsFunc(g.groups[a], (*syntax.Node).IsDerivedTable) &&
		slices.ContainsFunc(g.groups[b], (*syntax.Node).IsDerivedTable) {
		return true
	}
	joined := g.rowsOf(slices.Concat(g.groups[a], g.groups[b]))
	return joined > smallJoin && joined > maxJoinGrowth*(g.rowsOf(g.groups[a])+g.rowsOf(g.groups[b]))
}

// rowsOf estimates the join of some units, with the conditions that their backend would get.
func (g joinGrouper) rowsOf(units []*syntax.Node) int64 {
	from := crossJoin(units)
	ids := syntax.TableColumns(from)
	own := slices.DeleteFunc(slices.Clone(g.conditions), func(c *syntax.Node) bool {
		return !lists.Subset(syntax.OuterColumns(c), ids) || !g.sendable(syntax.Select(nil, from, c))
	})
	return g.estimate(g.Context, syntax.Select(nil, from, own...))
}
