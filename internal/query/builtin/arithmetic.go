package builtin

import (
	"math"
	"slices"

	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

func operatorsOnNumbers() (all []Function) {
	// As in PostgreSQL, each pair of integers and each pair of floats has its operators.
	for _, types := range []string{
		"int2, int2) int2", "int2, int4) int4", "int4, int2) int4", "int4, int4) int4", "int2, int8) int8",
		"int8, int2) int8", "int4, int8) int8", "int8, int4) int8", "int8, int8) int8",
	} {
		all = append(all, Function{Signature: "+, -, *, /(" + types, Build: operateOnIntegers})
	}
	for _, types := range []string{
		"float4, float4) float4", "float4, float8) float8", "float8, float4) float8", "float8, float8) float8",
	} {
		all = append(all, Function{Signature: "+, -, *, /(" + types, Build: operateOnFloats})
	}
	return slices.Concat(all,
		forEach("int2 int4 int8",
			Function{Signature: "%, mod(#, #) #", Build: operateOnIntegers},
			Function{Signature: "&(#, #) #", SQL: "($1 & $2)"},
			Function{Signature: "|(#, #) #", SQL: "($1 | $2)"},
			Function{Signature: "~(#) #", SQL: "(~ $1)"},
			Function{Signature: "<<(#, int4) #", Go: shift(func(n int64, by int) int64 { return n << by })},
			Function{Signature: ">>(#, int4) #", Go: shift(func(n int64, by int) int64 { return n >> by })},
		),
		forEach("int2 int4 int8 float4 float8",
			Function{Signature: "-(#) #", SQL: "(- $1)"},
			Function{Signature: "+(#) #", Build: retype},
			Function{Signature: "@, abs(#) #", SQL: "abs($1)"},
		),
		[]Function{
			{Signature: "#(int2, int2) int2", SQL: "xor($1, $2)"},
			{Signature: "#(int4, int4) int4", SQL: "xor($1, $2)"},
			{Signature: "#(int8, int8) int8", SQL: "xor($1, $2)"},

			{Signature: "+(numeric, numeric) numeric", Build: operateOnNumerics, Go: exact(datum.Numeric.Add)},
			{Signature: "-(numeric, numeric) numeric", Build: operateOnNumerics, Go: exact(datum.Numeric.Sub)},
			{Signature: "*(numeric, numeric) numeric", Build: operateOnNumerics, Go: exact(datum.Numeric.Mul)},
			{Signature: "/(numeric, numeric) numeric", Go: finite(try2(datum.Numeric.Quo))},
			{Signature: "%, mod(numeric, numeric) numeric", Go: finite(try2(remainder))},
			{Signature: "div(numeric, numeric) numeric", Go: finite(try2(wholeQuotient))},
			{Signature: "-(numeric) numeric", Build: keepingScale("(- $1)"), Go: pure1(datum.Numeric.Neg)},
			{Signature: "@, abs(numeric) numeric", Build: keepingScale("abs($1)"), Go: pure1(datum.Numeric.Abs)},
			{Signature: "+(numeric) numeric", Build: func(c Call) Expr { return c.Args[0] }},
			{Signature: "key of(any) text", Go: keyOf},

			{Signature: "+(money, money) money", SQL: "CAST($1 + $2 AS DECIMAL(19,2))"},
			{Signature: "-(money, money) money", SQL: "CAST($1 - $2 AS DECIMAL(19,2))"},
			{Signature: "*(money, float8) money", Go: scaleMoney('*')},
			{Signature: "/(money, float8) money", Go: scaleMoney('/')},
			{Signature: "/(money, money) float8", Go: try2(moneyRatio)},
		},
		forEach("int2 int4 int8",
			Function{Signature: "*(money, #) money", SQL: "CAST($1 * $2 AS DECIMAL(19,2))"},
			Function{Signature: "*(#, money) money", SQL: "CAST($1 * $2 AS DECIMAL(19,2))"},
			Function{Signature: "/(money, #) money", Go: try2(divideMoney)},
		),
	)
}

// arithmeticCallback has Go compute an operator on the engine's own numbers, which is nearly as fast as DuckDB.
func arithmeticCallback(c Call, callback, operands string) Expr {
	symbol := []rune(c.Name)[0]
	if c.Name == "mod" {
		symbol = '%'
	}
	form := "CAST(" + callback + "($1, CAST($2 AS " + operands + "), CAST($3 AS " + operands + ")) AS " +
		c.Result.Storage() + ")"
	n := syntax.Form(c.Signature, form, IntConstant(int(symbol)).Node, c.Args[0].Node, c.Args[1].Node)
	return Expr{Node: n, Type: c.Result}
}

// nativeOperator returns an operator that the package dialect knows.
func nativeOperator(symbol string, left, right *syntax.Node) *syntax.Node {
	return syntax.Form(symbol, "($1 "+symbol+" $2)", left, right)
}

// operateOnIntegers leaves division to Go, as DuckDB takes that by zero for NULL.
func operateOnIntegers(c Call) Expr {
	if c.Name == "+" || c.Name == "-" || c.Name == "*" {
		return Expr{Node: nativeOperator(c.Name, c.Args[0].Node, c.Args[1].Node), Type: c.Result}
	}
	return arithmeticCallback(c, queryapi.IntegerCallback, "BIGINT")
}

func integerArithmetic(operator rune, a, b int64) (int64, error) {
	switch {
	case b == 0:
		return 0, datum.ErrDivisionByZero
	case operator == '%':
		return a % b, nil
	case a == math.MinInt64 && b == -1:
		return 0, datum.RangeError(datum.Int8)
	}
	return a / b, nil
}

// shift takes its distance modulo the width of the processor's register, as PostgreSQL does in effect.
func shift(move func(n int64, by int) int64) Compute {
	return func(r *Row) (any, error) {
		bits := 8 * int(r.Result.Info().Length)
		moved := move(r.Values[0].(int64), r.int(1)&(max(bits, 32)-1))
		return moved << (64 - bits) >> (64 - bits), nil
	}
}

// operateOnFloats leaves all to Go, as DuckDB takes an overflow or a division by zero for infinity.
func operateOnFloats(c Call) Expr { return arithmeticCallback(c, queryapi.FloatCallback, "DOUBLE") }

func floatArithmetic(operator rune, a, b float64) (float64, error) {
	infinite := math.IsInf(a, 0) || math.IsInf(b, 0)
	switch operator {
	case '+':
		return checkFloat(a+b, infinite, true)
	case '-':
		return checkFloat(a-b, infinite, true)
	case '*':
		return checkFloat(a*b, infinite, a == 0 || b == 0)
	}
	if b == 0 && !math.IsNaN(a) {
		return 0, datum.ErrDivisionByZero
	}
	return checkFloat(a/b, infinite, a == 0 || infinite)
}

// checkFloat refuses a result that has overflowed or underflowed.
func checkFloat(result float64, mayBeInfinite, mayBeZero bool) (float64, error) {
	switch {
	case math.IsInf(result, 0) && !mayBeInfinite:
		return 0, queryapi.Errorf(queryapi.OutOfRange, "value out of range: overflow")
	case result == 0 && !mayBeZero:
		return 0, queryapi.Errorf(queryapi.OutOfRange, "value out of range: underflow")
	}
	return result, nil
}

// maxNarrowPrecision is the most digits of a DECIMAL in 64 bits. DuckDB keeps a result of two such in 64 bits, and
// fails if it needs more.
const maxNarrowPrecision = 18

// operateOnNumerics has the engine add, subtract and multiply fixed numerics.
func operateOnNumerics(c Call) Expr {
	left, right := c.Args[0], c.Args[1]
	resultOf := func(a, b datum.Type) (datum.Type, bool) {
		if c.Name == "*" {
			return fixedFor(a.Precision-a.Scale+b.Precision-b.Scale, a.Scale+b.Scale)
		}
		return fixedFor(max(a.Precision-a.Scale, b.Precision-b.Scale)+1, max(a.Scale, b.Scale))
	}
	result, fits := resultOf(left.Type, right.Type)
	if result.Precision > maxNarrowPrecision && max(left.Type.Precision, right.Type.Precision) <= maxNarrowPrecision {
		wide := datum.Fixed(maxNarrowPrecision+1, left.Type.Scale)
		result, fits = resultOf(wide, right.Type)
		if left.Type.IsFixed() {
			left = withStorage(left, wide)
			left.Node.Widens = left.Node.Class == syntax.ClassCast // withStorage has made the node
		}
	}
	if !left.Type.IsFixed() || !right.Type.IsFixed() || !fits {
		return c.Plain()
	}
	e := Expr{Node: nativeOperator(c.Name, left.Node, right.Node), Type: result}
	switch a, b := scaleOf(left), scaleOf(right); {
	case left.Scale == nil && right.Scale == nil:
	case c.Name == "*":
		e.Scale = nativeOperator("+", a, b)
	default:
		e.Scale = syntax.Case(syntax.Compare(a, ">", b), a, b)
	}
	return e
}

// keepingScale is a Build for a function of one numeric, which the engine computes by a form if that is fixed.
func keepingScale(form string) func(Call) Expr {
	return func(c Call) Expr {
		if !c.Args[0].Type.IsFixed() {
			return c.Plain()
		}
		return c.Args[0].With(c.InSQL(form).Node)
	}
}

// finite gives NaN for NaN, and refuses the infinities and results that are too long.
func finite(compute Compute) Compute {
	return func(r *Row) (any, error) {
		for _, value := range r.Values {
			n, isNumeric := value.(datum.Numeric)
			if isNumeric && !n.IsFinite() && n.String() == "NaN" {
				return n, nil
			}
			if isNumeric && !n.IsFinite() {
				return nil, unsupported("arithmetic on an infinite numeric")
			}
		}
		result, err := compute(r)
		if n, isNumeric := result.(datum.Numeric); isNumeric && err == nil {
			return n.Checked()
		}
		return result, err
	}
}

func exact(operate func(a, b datum.Numeric) datum.Numeric) Compute { return finite(pure2(operate)) }

func remainder(a, b datum.Numeric) (datum.Numeric, error) {
	_, remainder, err := a.QuoRem(b)
	return remainder, err
}

func wholeQuotient(a, b datum.Numeric) (datum.Numeric, error) {
	quotient, _, err := a.QuoRem(b)
	return quotient, err
}

func cents(amount datum.Numeric) int64 { return amount.Round(2).Digits().Int64() }

func fromCents(cents int64) datum.Numeric { return datum.Scaled(datum.Integer(cents).Digits(), 2) }

func divideMoney(amount datum.Numeric, by int64) (datum.Numeric, error) {
	quotient, err := integerArithmetic('/', cents(amount), by)
	return fromCents(quotient), err
}

func moneyRatio(a, b datum.Numeric) (float64, error) {
	return floatArithmetic('/', float64(cents(a)), float64(cents(b)))
}

func scaleMoney(operator rune) Compute {
	return try2(func(amount datum.Numeric, by float64) (datum.Numeric, error) {
		result, err := floatArithmetic(operator, float64(cents(amount)), by)
		if err == nil && !(math.Abs(result) < math.MaxInt64) {
			err = datum.RangeError(datum.Money)
		}
		return fromCents(int64(math.RoundToEven(result))), err
	})
}
