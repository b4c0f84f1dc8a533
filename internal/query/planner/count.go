package planner

import (
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/syntax"
)

// countEarly has a table without SQL count its own rows, if it can and that is all that a query wants of it.
func (p *planner) countEarly(q *syntax.Node) {
	t := catalog.TableOf(q.From)
	needsRows := q.Contains(func(n *syntax.Node) bool {
		otherAggregate := syntax.IsAggregate(n) && (n.Name != "count_star" || n.Filter != nil)
		return n.Class == syntax.ClassColumn || syntax.IsSubquery(n) || otherAggregate
	})
	if t == nil || t.Scan == nil || !t.Def.Counts || q.Where != nil || q.Groups != nil || needsRows {
		return
	}
	counting := *t
	counting.Columns = []change.Column{syntax.EngineColumn("count", "BIGINT")}
	counting.Def = t.Def.WithOnly(nil)
	counting.Def.Columns = counting.Columns
	counting.Def.CountOnly = true
	id := p.newID()
	q.From.Leaf, q.From.ColumnNames = &counting, []string{id}
	q.Rewrite(func(n *syntax.Node) *syntax.Node {
		if !syntax.IsAggregate(n) {
			return nil
		}
		return totalOf(syntax.Column(id)).As(n.Alias)
	})
}
