package builtin

import (
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

func aggregates() (all []Function) {
	const spreads = "variance, var_samp, var_pop, stddev, stddev_samp, stddev_pop"
	all = slices.Concat(
		forEach("int2 int4 int8 float4 float8 numeric money text bpchar citext date time timestamp timestamptz "+
			"interval inet oid E T[]", Function{Signature: "min, max(#) #", Build: extreme}),
		forEach("int2 int4", Function{Signature: "sum(#) int8", Build: known("sum", "CAST(sum$($1$) AS BIGINT)")}),
		forEach("int2 int4 int8 numeric",
			Function{Signature: "avg(#) numeric", Build: average},
			Function{Signature: spreads + "(#) numeric", Build: exactSpread},
		),
		forEach("float4 float8",
			Function{Signature: "avg(#) float8", Build: average},
			Function{Signature: spreads + "(#) float8", Build: floatStatistic},
		),
		forEach("int2 int4 int8",
			Function{Signature: "bit_and(#) #", SQL: "bit_and$($1$)"},
			Function{Signature: "bit_or(#) #", SQL: "bit_or$($1$)"},
		),
		forEach("json jsonb",
			Function{Signature: "#_agg(any) #", Build: jsonAggregate},
			Function{Signature: "#_object_agg(any, any) #", Build: jsonObjectAggregate},
		),
		[]Function{
			{Signature: "count() int8", Build: known("count_star", "count$(*$)")},
			{Signature: "count(any) int8", Build: count},
			{Signature: "sum(int8) numeric", Build: sumOfExact},
			{Signature: "sum(numeric) numeric", Build: sumOfExact},
			{Signature: "sum(float4) float4", SQL: "CAST(sum$($1$) AS FLOAT)"},
			{Signature: "sum(float8) float8", Build: known("sum", "")},
			{Signature: "sum(money) money", Build: known("sum", "CAST(sum$($1$) AS DECIMAL(19,2))")},
			{Signature: "sum(interval) interval", Build: sumOfIntervals},
			{Signature: "avg(interval) interval", Build: average},
			{Signature: "bool_and, every(bool) bool", SQL: "bool_and$($1$)"},
			{Signature: "bool_or(bool) bool", SQL: "bool_or$($1$)"},
			{Signature: "string_agg(text, text) text", Build: stringAggregate},
			{Signature: "array_agg(T) T[]", Build: func(c Call) Expr { return c.collect(c.Args[0]) }},
			{
				Signature: "corr, covar_pop, covar_samp, regr_slope, regr_intercept, regr_r2(float8, float8) float8",
				Build:     floatStatistic,
			},
		},
	)
	for i := range all {
		all[i].Kind = Aggregate
	}
	return append(all,
		Function{Signature: "percentile_disc(float8, T) T", Kind: OrderedSet, Build: percentiles(discretePercentile)},
		Function{Signature: "percentile_disc(float8[], T) T[]", Kind: OrderedSet,
			Build: percentiles(discretePercentile)},
		Function{Signature: "percentile_cont(float8, float8) float8", Kind: OrderedSet,
			Build: percentiles(interpolate)},
		Function{Signature: "percentile_cont(float8[], float8) float8[]", Kind: OrderedSet,
			Build: percentiles(interpolate)},
		Function{Signature: "percentile_cont(float8, interval) interval", Kind: OrderedSet,
			Build: percentiles(interpolate)},
		Function{Signature: "mode(T) T", Kind: OrderedSet, Build: mode},

		Function{Signature: "longest run(text[]) int4", Go: pure1(longestRun)},
		Function{Signature: "sum term(numeric) text", Go: try1(sumTerm)},
		Function{Signature: "sum total(text) numeric", Go: try1(sumTotal)},
		Function{Signature: "spread of(text, int8, numeric, numeric) numeric", Go: finite(spread)},
	)
}

// unordered returns the call for an aggregate whose result does not depend on the order of its rows.
func (c Call) unordered() Call {
	c.Orders = nil
	return c
}

// sibling calls another aggregate with the same clauses.
func (c Call) sibling(name string, args ...Expr) Expr { return c.ApplyWith(c.Clauses, name, args...) }

func count(c Call) Expr {
	counted := c.Resolve(c.Args[0])
	if counted.Fields != nil {
		return c.Settle(counted)
	}
	if c.Distinct {
		counted.Node = c.Key(counted)
	}
	return Expr{Node: c.unordered().aggregated("count", "", counted.Node), Type: c.Result}
}

// extreme is min and max.
func extreme(c Call) Expr {
	c = c.unordered()
	c.Distinct = false
	e := c.Settle(c.Args[0])
	key := c.Key(e)
	switch {
	case e.Type.IsFree():
		keyOf := callbackForm(datum.Of(datum.Text), "key of", e.Type, "$1")
		return e.With(c.aggregated("numeric "+c.Name, "arg_"+c.Name+"$($1, "+keyOf+"$)", e.Node))
	case key != e.Node:
		return e.With(c.aggregated("arg_"+c.Name, "", e.Node, key))
	}
	return e.With(c.aggregated(c.Name, "", e.Node))
}

func sumOfExact(c Call) Expr {
	c = c.unordered()
	e := c.Args[0]
	if e.Type.IsInteger() {
		return Expr{Node: c.aggregated("sum", "CAST(sum$($1$) AS DECIMAL(38,0))", e.Node), Type: datum.Fixed(38, 0)}
	}
	if e.Type.IsFree() {
		return sumOfFree(c)
	}
	sum := Expr{Node: c.aggregated("sum", "", e.Node), Type: datum.Fixed(datum.MaxPrecision, e.Type.Scale)}
	if e.Scale != nil {
		c.Distinct = false
		sum.Scale = c.aggregated("max", "", syntax.Case(syntax.Operator(syntax.TypeIsNotNull, e.Node), e.Scale, nil))
	}
	return sum
}

// termScale is the scale at which numerics of any scale are added, as integers of any length.
const termScale = 64

func sumOfFree(c Call) Expr {
	text := datum.Of(datum.Text)
	term := callbackForm(text, "sum term", c.Args[0].Type, "$1")
	digits := "CAST(sum$(CAST(" + term + " AS BIGNUM)$) AS VARCHAR)"
	scale := "max$(length(split_part($1, '.', 2))$)"
	form := callbackForm(c.Result, "sum total", text, digits+" || 'e' || "+scale)
	return Expr{Node: c.aggregated("numeric sum", form, c.Args[0].Node), Type: c.Result}
}

func sumTerm(n datum.Numeric) (string, error) {
	if !n.IsFinite() || n.Scale() > termScale {
		return "", unsupported("a sum of NaN, of infinity, or of numerics with a scale above " +
			strconv.Itoa(termScale))
	}
	return n.Round(termScale).Digits().String(), nil
}

// sumTotal takes the sum of the terms, an e, and the greatest scale.
func sumTotal(text string) (datum.Numeric, error) {
	sum, greatest, _ := strings.Cut(text, "e")
	digits, _ := new(big.Int).SetString(sum, 10) // the engine has written them
	scale, err := strconv.Atoi(greatest)
	return datum.Scaled(digits, termScale).Round(scale), err
}

func sumOfIntervals(c Call) Expr {
	const form = "(to_months(CAST(sum$(12 * year($1) + month($1)$) AS INTEGER)) + " +
		"to_days(CAST(sum$(day($1)$) AS INTEGER)) + " +
		"to_microseconds(CAST(sum$(3600000000 * hour($1) + 60000000 * minute($1) + microsecond($1)$) AS BIGINT)))"
	if c.Distinct {
		return c.Refuse("DISTINCT in a sum of intervals")
	}
	return c.InSQL(form)
}

// average divides a sum by a count, each of which a source can compute.
func average(c Call) Expr {
	e := c.Args[0]
	if e.Type.Is(datum.Float4) {
		e = c.convert(e, c.Result)
	}
	return c.Apply("/", c.convert(c.sibling("sum", e), c.Result), c.sibling("count", e))
}

func floatStatistic(c Call) Expr {
	c.Args = lists.Map(c.Args, func(e Expr) Expr { return c.convert(e, c.Result) })
	form := c.Name + "$($*$)"
	switch c.Name {
	case "corr", "regr_slope", "regr_intercept": // which DuckDB makes NaN if a side is constant
		form = "nullif(" + form + ", CAST('NaN' AS DOUBLE))"
	}
	return Expr{Node: c.unordered().aggregated(c.Name, form, nodesOf(c.Args)...), Type: c.Result}
}

func exactSpread(c Call) Expr {
	if c.Distinct {
		return c.Refuse("DISTINCT in " + c.Name)
	}
	e := asFixed(c.Args[0])
	squares := c.sibling("sum", c.Apply("*", e, e))
	return c.Apply("spread of", TextConstant(c.Name), c.sibling("count", e), c.sibling("sum", e), squares)
}

// spread computes a variance or a standard deviation from a count, a sum and a sum of squares.
func spread(r *Row) (any, error) {
	name, rows := r.text(0), r.Values[1].(int64)
	sum, squares := r.Values[2].(datum.Numeric), r.Values[3].(datum.Numeric)
	divisor := rows
	if name != "var_pop" && name != "stddev_pop" {
		divisor--
	}
	if divisor <= 0 {
		return nil, nil
	}
	dividend := squares.Mul(datum.Integer(rows)).Sub(sum.Mul(sum))
	if dividend.Sign() <= 0 {
		return datum.Integer(0), nil
	}
	variance, err := dividend.Quo(datum.Integer(rows).Mul(datum.Integer(divisor)))
	if name[0] == 'v' || err != nil {
		return variance, err
	}
	return squareRoot(variance, variance.Scale()), nil
}

// sortedIfDistinct returns the call with the order that PostgreSQL gives distinct values.
func (c Call) sortedIfDistinct(e Expr) Call {
	if c.Distinct && HasKey(e.Type) {
		c.Refuse("DISTINCT in " + c.Name + " of the type " + e.Type.String())
	}
	if c.Distinct && c.Orders == nil {
		c.Orders = []*syntax.Node{{Expression: c.Key(e)}}
	}
	return c
}

func stringAggregate(c Call) Expr {
	if !c.Args[1].Node.IsConstant() {
		return c.Refuse("string_agg with a delimiter that is no constant")
	}
	return c.sortedIfDistinct(c.Args[0]).InSQL("string_agg$($1, coalesce($2, '')$)")
}

// collect returns an array of the rows' values.
func (c Call) collect(e Expr) Expr {
	e = c.Settle(c.Resolve(e))
	if e.Type.Array {
		return c.Fail(datum.ErrDimensions)
	}
	return Expr{Node: c.sortedIfDistinct(e).aggregated("list", "", e.Node), Type: e.Type.AsArray()}
}

// sorted returns an array of the values that are not NULL, in the order of WITHIN GROUP.
func (c Call) sorted(e Expr) Expr {
	present := syntax.Operator(syntax.TypeIsNotNull, c.Args[len(c.Args)-1].Node)
	c.Filter = syntax.And(append(syntax.Conjuncts(c.Filter), present))
	return c.collect(e)
}

func itemAt(array Expr, index *syntax.Node) Expr {
	return Expr{Node: syntax.Form("list_extract", "", array.Node, index), Type: array.Type.Element()}
}

// percentiles is a Build for one fraction or an array of them.
func percentiles(at func(c Call, sorted Expr, fraction *syntax.Node) Expr) func(Call) Expr {
	outside := queryapi.Errorf(queryapi.OutOfRange, "a percentile value must be between 0 and 1")
	return func(c Call) Expr {
		sorted := c.sorted(c.Args[1])
		one := func(fraction Expr) Expr {
			form := "CASE WHEN $1 NOT BETWEEN 0 AND 1 THEN " + raise(outside) + " ELSE $1 END"
			return at(c, sorted, syntax.Form("fraction", form, fraction.Node))
		}
		switch fractions := c.Args[0]; {
		case !fractions.Node.IsConstant() || fractions.Type.Array && len(fractions.Elements) == 0:
			return c.Refuse(c.Name + " with a fraction that is no constant")
		case fractions.Type.Array:
			all := c.Array(lists.Map(fractions.Elements, one))
			return all.With(syntax.Case(syntax.Operator(syntax.TypeIsNotNull, sorted.Node), all.Node, nil))
		default:
			return one(fractions)
		}
	}
}

func discretePercentile(_ Call, sorted Expr, fraction *syntax.Node) Expr {
	const form = "CAST(ceil($1 * len($2)) AS BIGINT) + CAST($1 = 0 AS BIGINT)"
	return itemAt(sorted, syntax.Form("rank", form, fraction, sorted.Node))
}

func interpolate(c Call, sorted Expr, fraction *syntax.Node) Expr {
	place := syntax.Form("place", "($1 * (len($2) - 1))", fraction, sorted.Node)
	low := itemAt(sorted, syntax.Form("below", "CAST(floor($1) AS BIGINT) + 1", place))
	high := itemAt(sorted, syntax.Form("above", "CAST(ceil($1) AS BIGINT) + 1", place))
	share := Typed(datum.Float8, syntax.Form("share", "($1 - floor($1))", place))
	between := c.Apply("+", low, c.Apply("*", c.Apply("-", high, low), share))
	return c.Case([]Expr{c.Compare("=", share, IntConstant(0))}, []Expr{low, between})
}

func mode(c Call) Expr {
	key := c.Key(c.Args[0])
	if t := c.Args[0].Type; t.Is(datum.Float4, datum.Float8) {
		key = syntax.Form("unsigned zero", "($1 + 0)", key)
	}
	keys := c.sorted(Typed(datum.Text, syntax.Cast("VARCHAR", key)))
	return itemAt(c.sorted(c.Args[0]), c.Apply("longest run", keys).Node)
}

// longestRun returns the place where the first of the longest runs of equal values begins.
func longestRun(values []any) int {
	best, bestLength, start := 0, 0, 0
	for i, value := range values {
		if value != values[start] {
			start = i
		}
		if length := i - start + 1; length > bestLength {
			best, bestLength = start, length
		}
	}
	return best + 1
}

func windowFunctions() []Function {
	all := []Function{
		{Signature: "row_number, rank, dense_rank() int8", Build: nativeWindow},
		{Signature: "percent_rank, cume_dist() float8", Build: nativeWindow},
		{Signature: "ntile(int4) int4", SQL: "CAST(ntile$($1$) AS INTEGER)"},
		{Signature: "first_value, last_value, lag, lead(T) T", Build: valueOfRow},
		{Signature: "nth_value, lag, lead(T, int4) T", Build: valueOfRow},
		{Signature: "lag, lead(T, int4, T) T", Build: valueOfRow},
	}
	for i := range all {
		all[i].Kind = Window
	}
	return all
}

func nativeWindow(c Call) Expr { return c.InSQL(c.Name + "$($*$)") }

// valueOfRow is for the functions that return their argument's value in another row.
func valueOfRow(c Call) Expr {
	if len(c.Args) == 3 {
		pair := c.Unify(c.Name, []Expr{c.Args[0], c.Args[2]})
		c.Args[0], c.Args[2] = pair[0], c.Settle(pair[1])
	}
	c.Args[0] = c.Settle(c.Args[0])
	if c.Name == "nth_value" {
		invalid := queryapi.Errorf("22016", "argument of nth_value must be greater than zero")
		c.Args[1].Node = syntax.Form("positive", "CASE WHEN $1 < 1 THEN "+raise(invalid)+" ELSE $1 END", c.Args[1].Node)
	}
	c.Result = c.Args[0].Type
	return nativeWindow(c)
}
