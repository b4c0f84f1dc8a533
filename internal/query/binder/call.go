package binder

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

func (b *binder) call(n *pg.FuncCall, sc *scope) builtin.Field {
	name := b.unqualified(n.Funcname)
	kind, exists := builtin.KindOf(name)
	hasClauses := n.AggStar || n.AggDistinct || n.AggOrder != nil || n.AggFilter != nil || n.Over != nil
	var value builtin.Expr
	switch {
	case n.FuncVariadic:
		value = b.Refuse("VARIADIC")
	case kind >= builtin.Aggregate:
		value = b.aggregate(name, kind, n, sc)
	case hasClauses && exists:
		value = b.Failf("42809", "%s is not an aggregate or a window function", name)
	case kind == builtin.SetReturning:
		value = b.setReturning(name, n, sc)
	case exists:
		value = b.Apply(name, b.argumentsOf(name, n.Args, sc)...)
	default:
		value = b.otherCall(name, b.exprs(n.Args, sc))
	}
	return builtin.Field{Name: name, Expr: value}
}

// otherCall binds a function of the catalog, or a cast that is written as a function.
func (b *binder) otherCall(name string, args []builtin.Expr) builtin.Expr {
	if strings.Contains(name, " ") && !b.inMacro() { // as only the names of internal functions do
		return b.Fail(builtin.NoSuchFunction(name, args))
	}
	if value, isLookup := b.lookUpConstant(name, args); isLookup {
		return value
	}
	for _, macro := range []string{overloadName(name, args), name} {
		if value, exists := b.macro(macro, args...); exists {
			return value
		}
	}
	if base, isType := datum.Lookup(name); isType && len(args) == 1 {
		return b.Cast(args[0], datum.Of(base))
	}
	if b.inMacro() {
		return b.Apply(name, args...)
	}
	return b.Fail(builtin.NoSuchFunction(name, args))
}

// lookUpConstant binds to_regtype or to_regnamespace of a constant as its cast does, which knows more spellings than
// the
// catalog's tables.
func (b *binder) lookUpConstant(function string, args []builtin.Expr) (_ builtin.Expr, isLookup bool) {
	of := datum.Base(strings.TrimPrefix(function, OIDMacro))
	if len(args) != 1 || function == string(of) || of != datum.RegType && of != datum.RegSchema {
		return builtin.Expr{}, false
	}
	name, isConstant := builtin.ValueOf[string](b.Resolve(args[0]))
	if !isConstant {
		return builtin.Expr{}, false
	}
	oid, err := b.OID(of, name)
	return builtin.Constant(datum.Of(of), oid), err == nil
}

// overloadName names the macro of a function that takes each object by its name or by its number, as in
// "has_table_privilege of oid text".
func overloadName(function string, args []builtin.Expr) string {
	return function + " of " + lists.Join(args, " ", func(arg builtin.Expr) string {
		if arg.Type.Category() == datum.Numbers {
			return "oid"
		}
		return "text"
	})
}

// argumentsOf puts named arguments in their places.
func (b *binder) argumentsOf(function string, written []*pg.Node, sc *scope) []builtin.Expr {
	parameters := builtin.NamedParameters[function]
	if parameters == nil || len(written) > len(parameters) {
		return b.exprs(written, sc)
	}
	args := slices.Repeat([]builtin.Expr{builtin.IntConstant(0)}, len(parameters))
	for at, arg := range written {
		if named := arg.GetNamedArgExpr(); named != nil {
			at, arg = slices.Index(parameters, named.Name), named.Arg
			if at < 0 {
				b.Failf(queryapi.UndefinedFunction, "%s has no parameter %s", function, named.Name)
				break
			}
		}
		args[at] = b.expr(arg, sc)
	}
	return args
}

func (b *binder) setReturning(name string, n *pg.FuncCall, sc *scope) builtin.Expr {
	if sc.clause != inTargets && sc.clause != inFrom {
		return b.Failf(queryapi.Unsupported, "set-returning functions are not allowed in %s", sc.clause)
	}
	sets := sc.sets
	args := b.exprs(n.Args, sc)
	if sc.sets > sets {
		return b.Refuse("a set-returning function in the arguments of another")
	}
	sc.sets++
	value := b.Apply(name, args...)
	if len(value.Fields) == 1 && sc.clause != inFrom {
		return value.Fields[0].Expr
	}
	return value
}

// enterAggregate checks that an aggregate or a window function may be called here, and returns the function that ends
// the call.
func (b *binder) enterAggregate(overWindow bool, sc *scope) (leave func()) {
	clause := sc.clause
	switch {
	case overWindow && clause != inTargets:
		b.Failf(queryapi.WindowingError, "window functions are not allowed in %s", clause)
	case !overWindow && clause != inTargets && clause != inHaving && clause != inWindow:
		b.Failf(queryapi.GroupingError, "aggregate functions are not allowed in %s", clause)
	}
	sc.clause = inWindow
	if !overWindow {
		sc.clause = "aggregate functions"
		sc.aggregates = true
	}
	return func() { sc.clause = clause }
}

func (b *binder) aggregate(name string, kind builtin.Kind, n *pg.FuncCall, sc *scope) builtin.Expr {
	b.checkClauses(name, kind, n)
	defer b.enterAggregate(n.Over != nil, sc)()
	args := b.exprs(n.Args, sc)
	var terms []builtin.Expr
	clauses := builtin.Clauses{Distinct: n.AggDistinct}
	clauses.Orders = b.orders(n.AggOrder, func(n *pg.Node) builtin.Expr {
		terms = append(terms, b.expr(n, sc))
		return terms[len(terms)-1]
	})
	if n.AggOrder == nil && n.Over == nil && !n.AggDistinct && strings.HasSuffix(name, "_agg") {
		clauses.Orders = b.orderOfRows(sc)
	}
	if n.AggWithinGroup {
		args = append(args, terms...)
	}
	if n.AggFilter != nil {
		clauses.Filter = b.Coerce(b.expr(n.AggFilter, sc), datum.Bool, "FILTER").Node
	}
	if n.Over != nil {
		clauses.Over = b.window(b.completeWindow(n.Over, sc), sc)
	}
	if n.AggDistinct && b.Err == nil && !lists.Subset(nodeFingerprints(terms), nodeFingerprints(args)) {
		b.Failf(queryapi.InvalidReference,
			"in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list")
	}
	if n.Over == nil && b.Err == nil && b.usesOnlyOuterColumns(args, sc) {
		b.Refuse("an aggregate over the columns of an outer query")
	}
	return b.ApplyWith(clauses, name, args...)
}

func nodeFingerprints(all []builtin.Expr) (found []string) {
	for _, e := range all {
		found = append(found, fingerprints(e.Nodes())...)
	}
	return found
}

func (b *binder) checkClauses(name string, kind builtin.Kind, n *pg.FuncCall) {
	switch {
	case kind == builtin.Window && n.AggWithinGroup:
		b.Refuse(name + " with WITHIN GROUP")
	case kind == builtin.Window && (n.Over == nil || n.AggFilter != nil):
		b.Failf("42809", "window function %s requires an OVER clause, and takes no FILTER", name)
	case (kind == builtin.OrderedSet) != n.AggWithinGroup:
		b.Failf("42809", "WITHIN GROUP is required for an ordered-set aggregate, and allowed for no other")
	case n.Over != nil && (n.AggDistinct || n.AggOrder != nil):
		b.Refuse("DISTINCT, ORDER BY or WITHIN GROUP in a window function")
	case n.AggStar != (name == "count" && n.Args == nil):
		b.Failf("42809", "only count takes a star, and it needs that or an argument")
	}
}

func (b *binder) usesOnlyOuterColumns(args []builtin.Expr, sc *scope) bool {
	own, outer := false, false
	for _, arg := range args {
		for _, n := range arg.Nodes() {
			for _, id := range syntax.OuterColumns(n) {
				own = own || b.owners[id] == sc.level
				outer = outer || b.owners[id] != sc.level
			}
		}
	}
	return outer && !own
}

func (b *binder) groupingFunction(n *pg.GroupingFunc, sc *scope) builtin.Expr {
	defer b.enterAggregate(false, sc)()
	keys := lists.Map(b.exprs(n.Args, sc), b.Key)
	return builtin.Typed(datum.Int4, syntax.Cast("INTEGER", syntax.Operator(syntax.TypeGrouping, keys...)))
}
