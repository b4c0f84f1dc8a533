package binder

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// maxGroupingSets is PostgreSQL's limit.
const maxGroupingSets = 4096

// groupList collects the keys of GROUP BY. A grouping set has their indexes.
type groupList struct {
	*binder
	q       *query
	sc      *scope
	keys    []builtin.Expr
	indexes map[string]int
}

// groupKeys binds GROUP BY, and sets the query's grouping sets if it has any.
func (b *binder) groupKeys(s *pg.SelectStmt, q *query, sc *scope) []builtin.Expr {
	sc.clause = "GROUP BY"
	l := &groupList{binder: b, q: q, sc: sc, indexes: map[string]int{}}
	sets := [][]int{nil}
	for _, item := range s.GroupClause {
		sets = l.product(sets, l.sets(item))
	}
	for i := range sets {
		sets[i] = slices.Compact(slices.Sorted(slices.Values(sets[i])))
	}
	if s.GroupDistinct {
		slices.SortFunc(sets, slices.Compare)
		sets = slices.CompactFunc(sets, slices.Equal)
	}
	if len(sets) > 1 || s.GroupClause != nil && l.keys == nil {
		q.node.GroupSets = sets
	}
	return l.keys
}

// product returns each set of one list joined with each of another.
func (l *groupList) product(these, those [][]int) (all [][]int) {
	if len(these)*len(those) > maxGroupingSets {
		l.Failf(queryapi.TooComplex, "too many grouping sets present (maximum %d)", maxGroupingSets)
		return these
	}
	for _, this := range these {
		for _, that := range those {
			all = append(all, slices.Concat(this, that))
		}
	}
	return all
}

func (l *groupList) sets(item *pg.Node) (all [][]int) {
	set := item.GetGroupingSet()
	if set == nil {
		return [][]int{l.unit(item)}
	}
	all = [][]int{nil}
	if set.Kind == pg.GroupingSetKind_GROUPING_SET_SETS {
		all = nil
	}
	for _, part := range set.Content {
		switch set.Kind {
		case pg.GroupingSetKind_GROUPING_SET_ROLLUP:
			all = append(all, slices.Concat(all[len(all)-1], l.unit(part)))
		case pg.GroupingSetKind_GROUPING_SET_CUBE:
			all = l.product(all, [][]int{l.unit(part), nil})
		default:
			all = l.product([][]int{nil}, append(all, l.sets(part)...))
		}
	}
	return all
}

// unit binds a key, or several in parentheses. The name of a column comes before that of a target.
func (l *groupList) unit(n *pg.Node) []int {
	defer l.locate(n)
	if row := n.GetRowExpr(); row != nil && row.RowFormat == pg.CoercionForm_COERCE_IMPLICIT_CAST {
		return slices.Concat(lists.Map(row.Args, l.unit)...)
	}
	var key builtin.Expr
	var found bool
	if words := Words(n.GetColumnRef().GetFields()); len(words) != 1 ||
		matching(l.sc.columns, words[0], matchers[1]) == nil {
		key, found = l.targetOf(n, l.q, l.sc)
	}
	if !found {
		key = l.expr(n, l.sc)
	}
	node := l.Key(key)
	if l.stopped() {
		return nil
	}
	if node.HasAggregate() || node.Contains(syntax.IsWindow) && !node.Contains(syntax.IsSubquery) {
		l.Failf(queryapi.GroupingError, "aggregate and window functions are not allowed in GROUP BY")
	}
	fingerprint := syntax.Fingerprint(node)
	if _, known := l.indexes[fingerprint]; !known {
		l.indexes[fingerprint] = len(l.keys)
		l.keys = append(l.keys, key)
	}
	return []int{l.indexes[fingerprint]}
}

// grouping rewrites the expressions of a query that see only its groups.
type grouping struct {
	*binder
	q  *query
	sc *scope
	// values has what stands for an expression after GROUP BY, by its fingerprint.
	values map[string]*syntax.Node
	// heads has the class, type and name of those expressions, which spares most fingerprints.
	heads map[[3]string]bool
}

// group has a query grouped by some keys.
func (b *binder) group(q *query, keys []builtin.Expr, sc *scope) {
	if b.stopped() {
		return
	}
	g := &grouping{binder: b, q: q, sc: sc, values: map[string]*syntax.Node{}, heads: map[[3]string]bool{}}
	q.node.Groups = lists.Map(keys, b.Key)
	values := lists.Map(q.node.Groups, g.valueOfKey)
	for i, key := range q.node.Groups {
		g.allow(key, values[i])
	}
	// Where values that differ are equal, as 1.0 and 1.00 are, one of the group's is shown.
	for i, key := range keys {
		for _, part := range key.Nodes() {
			shown := syntax.Aggregate("min", part)
			if q.node.GroupSets != nil {
				shown = syntax.Case(syntax.Operator(syntax.TypeIsNotNull, values[i]), shown, nil)
			}
			if !part.IsConstant() {
				g.allow(part, shown)
			}
		}
	}
	rewrite := func(n *syntax.Node) *syntax.Node { return g.rewrite(n, false) }
	q.targets = slices.Clone(q.targets)
	for i, target := range q.targets {
		if !target.Type.Is(datum.Unknown) {
			q.targets[i].Expr = target.Map(rewrite)
		}
	}
	q.node.Orders = lists.Map(q.node.Orders, rewrite)
	q.node.DistinctOn = lists.Map(q.node.DistinctOn, rewrite)
	if q.node.Having != nil {
		q.node.Having = rewrite(q.node.Having)
	}
	if q.node.GroupSets != nil {
		q.node.Groups = values
	}
	// Without keys, only an aggregate makes DuckDB give one row.
	if q.node.Groups == nil && q.node.GroupSets == nil && q.node.Having != nil {
		q.node.Having = syntax.And([]*syntax.Node{q.node.Having,
			syntax.Compare(syntax.CountRows(), ">=", builtin.IntConstant(0).Node)})
	}
}

func headOf(n *syntax.Node) [3]string { return [3]string{n.Class, n.Type, n.Name} }

// valueOfKey returns what stands for a key after GROUP BY. DuckDB does not recognize a key that has a subquery, so that
// is read by an aggregate. In grouping sets, which may leave it out, it becomes a column of a lateral join.
func (g *grouping) valueOfKey(key *syntax.Node) *syntax.Node {
	if !key.Contains(syntax.IsSubquery) {
		return key
	}
	if g.q.node.GroupSets == nil {
		return syntax.Aggregate("first", key)
	}
	computing := &query{node: syntax.Select(nil, noRelation().Source)}
	computing.targets = []builtin.Field{{Expr: builtin.Typed(datum.Opaque, key)}}
	source, provided := g.read(g.export(computing, unchanged), new(table), nil, g.sc)
	if from := g.q.node.From; from.Type != syntax.TypeNoTable {
		source = &syntax.Node{Type: syntax.TypeJoin, JoinType: "INNER", Left: from, Right: source}
	}
	g.q.node.From = source
	return provided.columns[0].Node
}

func (g *grouping) allow(n, value *syntax.Node) {
	if fingerprint := syntax.Fingerprint(n); g.values[fingerprint] == nil {
		g.values[fingerprint] = value
		g.heads[headOf(n)] = true
	}
}

func (g *grouping) rewrite(n *syntax.Node, inSubquery bool) *syntax.Node {
	if g.stopped() || syntax.IsAggregate(n) && !inSubquery {
		return n
	}
	if g.heads[headOf(n)] {
		if value := g.values[syntax.Fingerprint(n)]; value != nil {
			value = value.Copy()
			value.Alias = n.Alias
			return value
		}
	}
	switch {
	case n.Type == syntax.TypeGrouping && !inSubquery &&
		!lists.Subset(fingerprints(n.Children), fingerprints(g.q.node.Groups)):
		g.Failf(queryapi.GroupingError,
			"arguments to GROUPING must be grouping expressions of the associated query level")
	case n.Class == syntax.ClassColumn && g.owners[n.Name] == g.sc.level:
		g.addDependent(n)
	}
	n = n.Copy()
	n.Rewrite(func(child *syntax.Node) *syntax.Node { return g.rewrite(child, inSubquery || n.IsQuery()) })
	return n
}

// addDependent adds a column to the keys if those include its table's primary key, and else fails.
func (g *grouping) addDependent(column *syntax.Node) {
	name := "?column?"
	isUse := func(n *syntax.Node) bool { return n.ColumnID() == column.Name }
	for _, t := range g.sc.tables {
		at := slices.IndexFunc(t.columns, func(c builtin.Field) bool {
			return slices.ContainsFunc(c.Nodes(), func(n *syntax.Node) bool { return n.Contains(isUse) })
		})
		if at < 0 {
			continue
		}
		name = t.name + "." + t.columns[at].Name
		key := lists.Map(t.key, func(col int) *syntax.Node { return g.Key(t.columns[col].Expr) })
		if key != nil && g.q.node.GroupSets == nil && lists.Subset(fingerprints(key), fingerprints(g.q.node.Groups)) {
			column = syntax.Column(column.Name)
			g.q.node.Groups = append(g.q.node.Groups, column)
			g.allow(column, column)
			return
		}
	}
	const format = "column %q must appear in the GROUP BY clause or be used in an aggregate function"
	g.Failf(queryapi.GroupingError, format, name)
}
