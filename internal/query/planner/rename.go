package planner

import (
	"slices"

	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/syntax"
)

// renamer renames the columns of a query so that no two have one name, as the copies of a view do, and expressions can
// be moved. It gives up on whatever must not be moved or repeated.
//
// In a bound query, each item has its unique name as its alias, and each table but a derived one has them in
// ColumnNames. There is no RIGHT JOIN. Only WHERE, HAVING and the items of a subquery in an expression refer to the
// query around it.
type renamer struct{ *planner }

// scope has the new name of each column.
type scope struct {
	ids   map[string]string
	outer *scope
}

// query binds a query in place.
func (r renamer) query(q *syntax.Node, outer *scope) {
	r.failed = r.failed || r.Stopped() || q.With != nil
	if r.failed {
		return
	}
	if q.Type != syntax.TypeSelect {
		for _, side := range q.Children {
			r.query(side, nil)
		}
		return
	}
	sc := &scope{ids: map[string]string{}, outer: outer}
	r.from(q.From, sc.ids)
	for slot := range q.Slots {
		if slot != &q.From {
			r.expr(*slot, sc)
		}
	}
	for _, item := range q.Items {
		item.Alias = r.newID()
	}
	r.failed = r.failed || slices.ContainsFunc(q.Groups, func(key *syntax.Node) bool {
		return key.Contains(syntax.IsSubquery)
	})
	q.Placed = false
	q.Grouped = isGrouped(q)
}

// from binds a table reference, and adds its columns to ids.
func (r renamer) from(n *syntax.Node, ids map[string]string) {
	if n.Type == syntax.TypeJoin {
		r.from(n.Left, ids)
		r.from(n.Right, ids)
		r.expr(n.Condition, &scope{ids: ids})
		if n.JoinType == "RIGHT" {
			n.JoinType, n.Left, n.Right = "LEFT", n.Right, n.Left
		}
		return
	}
	names := syntax.TableColumns(n)
	table := catalog.TableOf(n)
	if n.IsDerivedTable() {
		r.query(n.Subquery, nil)
		n.ColumnNames = nil
	} else if table == nil {
		r.expr(n, nil)
		r.failed = r.failed || n.Type == syntax.TypeTable || n.Contains(syntax.IsSubquery)
	}
	for i := range n.ColumnNames {
		n.ColumnNames[i] = r.newID()
		if table != nil {
			r.columns[n.ColumnNames[i]] = table.Columns[i]
		}
	}
	for i, id := range syntax.TableColumns(n) {
		ids[names[i]] = id
	}
	n.Alias = r.newID()
}

// expr binds an expression in place.
func (r renamer) expr(n *syntax.Node, sc *scope) {
	switch {
	case n == nil || r.failed:
		return
	case n.Volatile:
		r.failed = true
	case n.Class == syntax.ClassColumn:
		r.column(n, sc)
	case n.IsQuery():
		r.query(n, sc)
		return
	case syntax.IsAggregate(n):
		// An aggregate over the columns of an outer query would belong to that query.
		sc = &scope{ids: sc.ids}
	}
	for slot := range n.Slots {
		r.expr(*slot, sc)
	}
}

func (r renamer) column(n *syntax.Node, innermost *scope) {
	for sc := innermost; sc != nil; sc = sc.outer {
		if id, found := sc.ids[n.Name]; found {
			n.Name = id
			return
		}
	}
	r.failed = true
}
