package planner

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// boundScan tells the scan of a table that prunes what some conditions imply for its columns. The conditions stay with
// the engine, as such a scan leaves out only whole files and row groups.
func (p *planner) boundScan(n *syntax.Node, conditions []*syntax.Node) {
	t := catalog.TableOf(n)
	if t == nil || t.Scan == nil || !t.Def.Prunes {
		return
	}
	bounded := *t
	bounded.Def = new(*t.Def)
	bounded.Def.Bounds = slices.Clone(t.Def.Bounds)
	for _, c := range conditions {
		for _, test := range comparisonsIn(c) {
			col := slices.Index(n.ColumnNames, test.column.ColumnID())
			if test.column.ColumnID() == "" || col < 0 {
				continue
			}
			if values := p.exactValues(test.constants, t.Columns[col]); values != nil {
				bound := change.Bound{Column: t.Def.Columns[col].Name, Operator: test.operator, Values: values}
				bounded.Def.Bounds = append(bounded.Def.Bounds, bound)
			}
		}
	}
	n.Leaf = &bounded
}

// comparison is a condition that may be of a column and constants.
type comparison struct {
	column    *syntax.Node
	operator  change.Operator
	constants []*syntax.Node
}

// operators has each comparison's operator, and the one for its operands in the other order.
var operators = map[string][2]change.Operator{
	"=":  {change.OneOf, change.OneOf},
	"<":  {change.Below, change.Above},
	"<=": {change.AtMost, change.AtLeast},
	">":  {change.Above, change.Below},
	">=": {change.AtLeast, change.AtMost},
}

// comparisonsIn returns ones that hold wherever a condition does.
func comparisonsIn(c *syntax.Node) []comparison {
	one := func(n *syntax.Node) []*syntax.Node { return []*syntax.Node{n} }
	switch pair, isComparison := operators[c.Type]; {
	case isComparison && c.Class == syntax.ClassComparison:
		return []comparison{{c.Left, pair[0], one(c.Right)}, {c.Right, pair[1], one(c.Left)}}
	case c.Type == syntax.TypeIn:
		return []comparison{{c.Children[0], change.OneOf, c.Children[1:]}}
	}
	return nil
}

// maxBoundValues limits the constants of one bound, as each costs a query of the engine.
const maxBoundValues = 100

// exactValues returns constants as values of a column's type. It returns nil unless the engine compares them as such.
func (p *planner) exactValues(constants []*syntax.Node, column change.Column) (values []string) {
	if len(constants) > maxBoundValues {
		return nil
	}
	for _, n := range constants {
		if !p.comparesExactly(n, column) {
			return nil
		}
		// The result is NULL unless the cast keeps the value.
		cast := syntax.Cast(column.Native, n)
		value := p.Fold(syntax.Case(syntax.Equal(cast, n), cast, nil))
		if value == nil {
			return nil
		}
		values = append(values, *value.Text)
	}
	return values
}

// comparesExactly reports whether an expression is a constant that the engine compares with a column in a type which
// keeps all the column's values apart, and in their order.
func (p *planner) comparesExactly(n *syntax.Node, column change.Column) bool {
	if !n.IsConstant() || p.Fold(n) == nil {
		return false
	}
	own, kind := column.Type.Kind, change.EngineType(p.Fold(n).Native).Kind
	switch {
	case dialect.IsExact(own):
		return dialect.IsExact(kind)
	case own.Dated():
		return kind.Dated()
	default:
		return (own == change.Text || own == change.Bool) && kind == own
	}
}

// describeScan is what a plan shows of one. It has no values, as those may be a view's.
func describeScan(def *change.Table) string {
	text := "a scan of " + def.Name.String()
	if def.CountOnly {
		return "a count of " + def.Name.String() + ", for each file"
	}
	if len(def.Bounds) == 0 {
		return text
	}
	columns := slices.Sorted(slices.Values(lists.Map(def.Bounds, func(b change.Bound) string { return b.Column })))
	return text + ", pruned by " + strings.Join(slices.Compact(columns), ", ")
}
