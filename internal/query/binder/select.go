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

// The clauses in which aggregates, windows or sets may be.
const (
	inTargets = "the select list"
	inHaving  = "HAVING"
	inFrom    = "functions in FROM"
	inWindow  = "window functions"
)

// query is a SELECT that lacks only its items, as whoever reads it may still convert its targets.
type query struct {
	node    *syntax.Node
	targets []builtin.Field
}

// export completes a query, and returns it as a derived table.
func (b *binder) export(q *query, convert func(builtin.Expr) builtin.Expr) *Relation {
	node := q.node.Copy()
	node.Items = nil
	r := &Relation{Source: syntax.DerivedTable(node)}
	for _, target := range q.targets {
		target.Expr = convert(target.Expr).Map(func(n *syntax.Node) *syntax.Node {
			item := n.Copy()
			item.Alias = b.newID()
			node.Items = append(node.Items, item)
			return syntax.Column(item.Alias)
		})
		r.Columns = append(r.Columns, target)
	}
	if node.Items == nil {
		node.Items = []*syntax.Node{builtin.IntConstant(1).Node.As(b.newID())}
	}
	r.Source.ColumnNames = syntax.Outputs(node)
	return r
}

// selectAll returns a query for the columns of a relation, and its scope.
func (b *binder) selectAll(r *Relation, outer *scope) (*query, *scope) {
	sc := newScope(outer)
	var source *syntax.Node
	source, sc.names = b.read(r, new(table), nil, sc)
	return &query{node: &syntax.Node{Type: syntax.TypeSelect, From: source}, targets: sc.columns}, sc
}

// query binds any SELECT, VALUES or set operation.
func (b *binder) query(s *pg.SelectStmt, outer *scope) *query {
	switch {
	case s == nil || s.IntoClause != nil || s.LockingClause != nil:
		b.Fail(ErrNotASelect)
	case s.LimitOption == pg.LimitOption_LIMIT_OPTION_WITH_TIES:
		b.Refuse("WITH TIES")
		b.locate(s.LimitCount)
	}
	if b.stopped() {
		return &query{node: syntax.Select(nil, noRelation().Source)}
	}
	outer, kept := b.with(s, outer)
	var q *query
	var sc *scope
	switch {
	case s.Op != pg.SetOperation_SETOP_NONE:
		q, sc = b.selectAll(b.setOperation(s, outer), outer)
	case s.ValuesLists != nil:
		q, sc = b.selectAll(b.values(s.ValuesLists, outer), outer)
	default:
		q, sc = b.selectFrom(s, outer)
	}
	q.node.With = kept
	b.arrange(q, s, sc)
	q.node.Limit = b.rowCount(s.LimitCount, outer, "LIMIT")
	q.node.Offset = b.rowCount(s.LimitOffset, outer, "OFFSET")
	return q
}

// selectFrom binds FROM, WHERE and the select list.
func (b *binder) selectFrom(s *pg.SelectStmt, outer *scope) (*query, *scope) {
	sc := newScope(outer)
	q := &query{node: &syntax.Node{Type: syntax.TypeSelect, From: b.from(s.FromClause, sc)}}
	sc.from = q.node.From
	if s.WhereClause != nil {
		q.node.Where = b.condition(s.WhereClause, sc, "WHERE").Node
	}
	sc.windows = map[string]*pg.WindowDef{}
	for _, w := range s.WindowClause {
		sc.windows[w.GetWindowDef().Name] = b.completeWindow(w.GetWindowDef(), sc)
	}
	if s.GroupClause != nil || s.DistinctClause != nil {
		sc.subqueries = map[string]builtin.Field{}
	}
	sc.clause = inTargets
	q.targets = b.targetList(lists.Map(s.TargetList, (*pg.Node).GetResTarget), sc)
	return q, sc
}

// maxColumns bounds those of a query, of a row and of a join, with the fields of the rows among them.
const maxColumns = 16_384

func (b *binder) checkWidth(columns int) {
	if columns > maxColumns {
		b.Failf(queryapi.LimitExceeded, "a query, a row or a join may have %d columns", maxColumns)
	}
}

func (b *binder) targetList(items []*pg.ResTarget, sc *scope) (all []builtin.Field) {
	width := 0
	for _, item := range items {
		if b.stopped() {
			return nil
		}
		targets := b.targets(item, sc)
		all = append(all, targets...)
		width += len(builtin.Record(targets).Nodes())
		b.checkWidth(width)
	}
	return all
}

// targets binds an item of the select list, which is several for a star.
func (b *binder) targets(item *pg.ResTarget, sc *scope) []builtin.Field {
	defer b.locate(item)
	var target builtin.Field
	switch words := Words(item.Val.GetColumnRef().GetFields()); {
	case words == nil:
		target = b.target(item.Val, sc)
	case words[len(words)-1] == "":
		return b.star(words[:len(words)-1], sc)
	default:
		target = b.column(words, sc)
	}
	if steps := item.Val.GetAIndirection().GetIndirection(); steps != nil && steps[len(steps)-1].GetAStar() != nil {
		return target.Fields
	}
	if item.Name != "" {
		target.Name = item.Name
	}
	return []builtin.Field{target}
}

func (b *binder) condition(n *pg.Node, sc *scope, clause string) builtin.Expr {
	defer b.locate(n)
	defer func(outer string) { sc.clause = outer }(sc.clause)
	sc.clause = clause
	return b.Coerce(b.expr(n, sc), datum.Bool, clause)
}

// rowCount binds a LIMIT or an OFFSET. It returns nil for none.
func (b *binder) rowCount(n *pg.Node, outer *scope, clause string) *syntax.Node {
	if n == nil {
		return nil
	}
	defer b.locate(n)
	sc := newScope(outer)
	sc.clause = clause
	rows := b.expr(n, sc)
	if rows.Type.Category() != datum.Numbers {
		rows = b.Coerce(rows, datum.Int8, clause)
	}
	if rows = b.Cast(rows, datum.Of(datum.Int8)); rows.IsNull() {
		return nil
	}
	return rows.Node
}

// arrange binds the clauses that group, order and thin out the rows of a query.
func (b *binder) arrange(q *query, s *pg.SelectStmt, sc *scope) {
	if s.HavingClause != nil {
		q.node.Having = b.condition(s.HavingClause, sc, inHaving).Node
	}
	sc.clause = inTargets
	q.node.Orders = b.orders(s.SortClause, func(n *pg.Node) builtin.Expr { return b.sortTerm(n, q, sc) })
	distinct := len(s.DistinctClause) == 1 && s.DistinctClause[0].Node == nil
	if !distinct {
		q.node.DistinctOn = lists.Map(s.DistinctClause, func(n *pg.Node) *syntax.Node {
			return b.Key(b.sortTerm(n, q, sc))
		})
		q.node.Distinct = q.node.DistinctOn != nil
	}
	b.checkDistinctOrder(q, distinct)
	grouped := s.GroupClause != nil || s.HavingClause != nil || sc.aggregates
	if grouped {
		b.group(q, b.groupKeys(s, q, sc), sc)
	}
	if distinct {
		b.removeDuplicates(q, grouped, sc)
	}
}

// orders binds the items of ORDER BY. In PostgreSQL, NULL is greater than any value.
func (b *binder) orders(items []*pg.Node, term func(*pg.Node) builtin.Expr) []*syntax.Node {
	return lists.Map(items, func(item *pg.Node) *syntax.Node {
		defer b.locate(item.GetSortBy().Node)
		by := item.GetSortBy()
		if by.SortbyDir == pg.SortByDir_SORTBY_USING {
			b.Refuse("ORDER BY with USING")
		}
		o := &syntax.Node{Expression: b.Key(term(by.Node)), Descending: by.SortbyDir == pg.SortByDir_SORTBY_DESC}
		o.NullsFirst = by.SortbyNulls == pg.SortByNulls_SORTBY_NULLS_FIRST ||
			o.Descending && by.SortbyNulls != pg.SortByNulls_SORTBY_NULLS_LAST
		return o
	})
}

// sortTerm binds an item of ORDER BY or DISTINCT ON, where the name of a target comes before that of a column.
func (b *binder) sortTerm(n *pg.Node, q *query, sc *scope) builtin.Expr {
	if target, found := b.targetOf(n, q, sc); found {
		return target
	}
	return b.expr(n, sc)
}

// targetOf returns the target that a number or a bare name stands for.
func (b *binder) targetOf(n *pg.Node, q *query, sc *scope) (_ builtin.Expr, found bool) {
	if constant := n.GetAConst(); constant != nil {
		at := int(constant.GetIval().GetIval())
		if at < 1 || at > len(q.targets) {
			return b.Failf(queryapi.InvalidReference, "the constant is no position in the select list"), true
		}
		return q.targets[at-1].Expr, true
	}
	words := Words(n.GetColumnRef().GetFields())
	if len(words) != 1 || b.Err != nil {
		return builtin.Expr{}, false
	}
	named := matching(q.targets, words[0], matchers[0])
	if named == nil && matching(sc.columns, words[0], matchers[1]) == nil {
		named = matching(q.targets, words[0], matchers[1])
	}
	named = slices.CompactFunc(named, func(x, y builtin.Field) bool {
		return x.Node != nil && y.Node != nil && syntax.Fingerprint(x.Node) == syntax.Fingerprint(y.Node)
	})
	if named == nil {
		return builtin.Expr{}, false
	}
	return b.only(named, words[0]).Expr, true
}

func fingerprints(nodes []*syntax.Node) []string { return lists.Map(nodes, syntax.Fingerprint) }

// checkDistinctOrder refuses an order that DISTINCT would leave open.
func (b *binder) checkDistinctOrder(q *query, distinct bool) {
	if b.Err != nil || q.node.Orders == nil || !distinct && q.node.DistinctOn == nil {
		return
	}
	sorted := fingerprints(lists.Map(q.node.Orders, func(o *syntax.Node) *syntax.Node { return o.Expression }))
	if distinct {
		if !lists.Subset(sorted, fingerprints(lists.Map(exprsOf(q.targets), b.Key))) {
			b.Failf(queryapi.InvalidReference, "for SELECT DISTINCT, ORDER BY expressions must appear in select list")
		}
		return
	}
	keys := fingerprints(q.node.DistinctOn)
	other := slices.IndexFunc(sorted, func(key string) bool { return !slices.Contains(keys, key) })
	if other >= 0 && !lists.Subset(keys, sorted[:other]) {
		b.Failf(queryapi.InvalidReference, "SELECT DISTINCT ON expressions must match initial ORDER BY expressions")
	}
}

// removeDuplicates is DISTINCT. Where it can, it groups, which sources can be asked to do.
func (b *binder) removeDuplicates(q *query, grouped bool, sc *scope) {
	targets := exprsOf(q.targets)
	keys := lists.Map(targets, b.Key)
	ungroupable := func(n *syntax.Node) bool { return n.Volatile || syntax.IsWindow(n) || syntax.IsSubquery(n) }
	if grouped || slices.ContainsFunc(keys, func(key *syntax.Node) bool { return key.Contains(ungroupable) }) {
		q.node.Distinct, q.node.DistinctOn = true, keys
		return
	}
	b.group(q, targets, sc)
}
