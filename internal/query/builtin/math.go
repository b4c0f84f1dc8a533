package builtin

import (
	"math"
	"math/big"
	"slices"

	"github.com/cockroachdb/apd/v3"

	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

var (
	errNegativeRoot = queryapi.Errorf(queryapi.InvalidPower, "cannot take square root of a negative number")
	errZeroPower    = queryapi.Errorf(queryapi.InvalidPower, "zero raised to a negative power is undefined")
	errComplexPower = queryapi.Errorf(queryapi.InvalidPower,
		"a negative number raised to a non-integer power is complex")
	errLogOfZero     = queryapi.Errorf(queryapi.InvalidLogarithm, "cannot take logarithm of zero")
	errLogOfNegative = queryapi.Errorf(queryapi.InvalidLogarithm, "cannot take logarithm of a negative number")
	errInputRange    = queryapi.Errorf(queryapi.OutOfRange, "input is out of range")
	errOverflow      = queryapi.Errorf(queryapi.OutOfRange, "value out of range: overflow")
	errUnderflow     = queryapi.Errorf(queryapi.OutOfRange, "value out of range: underflow")
)

// mathFunctions takes those of floats from DuckDB, which like PostgreSQL has them from the C library.
func mathFunctions() []Function {
	logarithm := func(name string) string {
		return "CASE WHEN $1 = 0 THEN " + raise(errLogOfZero) + " WHEN $1 < 0 THEN " + raise(errLogOfNegative) +
			" ELSE " + name + "($1) END"
	}
	within := func(test, name string) string {
		return "CASE WHEN " + test + " THEN " + raise(errInputRange) + " ELSE " + name + "($1) END"
	}
	const outsideUnit = "abs($1) > 1 AND NOT isnan($1)"
	return slices.Concat([]Function{
		{Signature: "round(float8) float8", Go: pure1(math.RoundToEven)},
		{Signature: "trunc(float8) float8", SQL: "trunc($1)"},
		{Signature: "floor(float8) float8", SQL: "floor($1)"},
		{Signature: "ceil, ceiling(float8) float8", SQL: "ceil($1)"},
		{Signature: "sign(float8) float8", SQL: "CAST(sign($1) AS DOUBLE)"},
		{Signature: "sqrt, |/(float8) float8",
			SQL: "CASE WHEN $1 < 0 THEN " + raise(errNegativeRoot) + " ELSE sqrt($1) END"},
		{Signature: "cbrt, ||/(float8) float8", SQL: "cbrt($1)"},
		{Signature: "ln(float8) float8", SQL: logarithm("ln")},
		{Signature: "log, log10(float8) float8", SQL: logarithm("log10")},
		{Signature: "exp(float8) float8", SQL: "CASE WHEN isfinite($1) AND isinf(exp($1)) THEN " + raise(errOverflow) +
			" WHEN isfinite($1) AND exp($1) = 0 THEN " + raise(errUnderflow) + " ELSE exp($1) END"},
		{Signature: "^, power, pow(float8, float8) float8", Build: floatPower},
		{Signature: "check power(float8, float8, float8) float8", Go: checkPower},
		{Signature: "sin(float8) float8", SQL: within("isinf($1)", "sin")},
		{Signature: "cos(float8) float8", SQL: within("isinf($1)", "cos")},
		{Signature: "tan(float8) float8", SQL: within("isinf($1)", "tan")},
		{Signature: "asin(float8) float8", SQL: within(outsideUnit, "asin")},
		{Signature: "acos(float8) float8", SQL: within(outsideUnit, "acos")},
		{Signature: "atan(float8) float8", SQL: "atan($1)"},
		{Signature: "atan2(float8, float8) float8", SQL: "atan2($1, $2)"},
		{Signature: "degrees(float8) float8", Go: byDegree('/')},
		{Signature: "radians(float8) float8", Go: byDegree('*')},
		{Signature: "pi() float8", SQL: "pi()"},
		{Signature: "random() float8", Kind: Volatile, SQL: "random()"},
		{Signature: "gen_random_uuid() uuid", Kind: Volatile, SQL: "gen_random_uuid()"},
		{Signature: "width_bucket(float8, float8, float8, int4) int4", Go: floatBucket},

		{Signature: "round(numeric) numeric", Build: rounding, Go: toScale(datum.Numeric.Round)},
		{Signature: "round(numeric, int4) numeric", Build: rounding, Go: toScale(datum.Numeric.Round)},
		{Signature: "trunc(numeric) numeric", Build: rounding, Go: toScale(datum.Numeric.Truncate)},
		{Signature: "trunc(numeric, int4) numeric", Build: rounding, Go: toScale(datum.Numeric.Truncate)},
		{Signature: "floor(numeric) numeric", Build: rounding, Go: pure1(datum.Numeric.Floor)},
		{Signature: "ceil, ceiling(numeric) numeric", Build: rounding, Go: pure1(datum.Numeric.Ceil)},
		{Signature: "sign(numeric) numeric", Go: finite(pure1(signOf))},
		{Signature: "scale(numeric) int4", Go: pure1(scaleOrNull)},
		{Signature: "trim_scale(numeric) numeric", Go: pure1(datum.Numeric.Trimmed)},
		{Signature: "sqrt(numeric) numeric", Go: finite(try1(numericRoot))},
		{Signature: "ln(numeric) numeric", Go: finite(try1(numericLn))},
		{Signature: "log, log10(numeric) numeric", Go: finite(try1(numericLog10))},
		{Signature: "log(numeric, numeric) numeric", Go: finite(try2(numericLog))},
		{Signature: "exp(numeric) numeric", Go: finite(try1(numericExp))},
		{Signature: "^, power, pow(numeric, numeric) numeric", Go: finite(try2(numericPower))},
		{Signature: "width_bucket(numeric, numeric, numeric, int4) int4", Go: finite(numericBucket)},
	}, forEach("int4 int8", Function{Signature: "gcd(#, #) #", SQL: "gcd($1, $2)", Build: castResult}))
}

func castResult(c Call) Expr {
	return Expr{Node: syntax.Cast(c.Result.Storage(), c.Plain().Node), Type: c.Result}
}

func byDegree(operator rune) Compute {
	return try1(func(f float64) (float64, error) { return floatArithmetic(operator, f, math.Pi/180) })
}

func floatPower(c Call) Expr {
	return c.Apply("check power", c.Args[0], c.Args[1], c.InSQL("pow($1, $2)"))
}

func checkPower(r *Row) (any, error) {
	base, exponent, result := r.Values[0].(float64), r.Values[1].(float64), r.Values[2].(float64)
	switch {
	case base == 0 && exponent < 0:
		return nil, errZeroPower
	case base < 0 && math.Floor(exponent) != exponent && !math.IsNaN(exponent):
		return nil, errComplexPower
	}
	infinite := math.IsInf(base, 0) || math.IsInf(exponent, 0)
	return checkFloat(result, infinite, infinite || base == 0)
}

// rounding gives a fixed numeric where the scale of the result is known, so that the engine can go on with it.
func rounding(c Call) Expr {
	scale, isKnown := int64(0), true
	if len(c.Args) == 2 {
		scale, isKnown = ValueOf[int64](c.Args[1])
	}
	from := c.Args[0].Type
	c.Args[0].Scale = nil
	if !isKnown || scale < 0 || scale > maxRoomyScale {
		return c.Plain()
	}
	if !from.IsFixed() {
		return c.InGo(datum.Fixed(datum.MaxPrecision, int(scale)))
	}
	result, _ := fixedFor(from.Precision-from.Scale+1, int(scale))
	if c.Name == "round" || from.Scale <= int(scale) {
		return Expr{Node: syntax.Cast(result.Storage(), c.Args[0].Node), Type: result}
	}
	return c.InGo(result)
}

func toScale(rescale func(datum.Numeric, int) datum.Numeric) Compute {
	return func(r *Row) (any, error) {
		scale := 0
		if r.has(1) {
			scale = min(max(r.int(1), -2*datum.MaxNumericDigits), 2*datum.MaxNumericDigits)
		}
		return rescale(r.Values[0].(datum.Numeric), scale).Checked()
	}
}

func signOf(n datum.Numeric) datum.Numeric { return datum.Integer(int64(n.Sign())) }

func scaleOrNull(n datum.Numeric) any {
	if !n.IsFinite() {
		return nil
	}
	return n.Scale()
}

// resultScale leaves an inexact result its significant digits, given about how many it has before its point.
func resultScale(weight int, operands ...datum.Numeric) int {
	scale := max(datum.SignificantDigits-weight, 0)
	for _, n := range operands {
		scale = max(scale, n.Scale())
	}
	return min(scale, datum.MaxNumericDigits)
}

func numericRoot(n datum.Numeric) (datum.Numeric, error) {
	if n.Sign() < 0 {
		return n, errNegativeRoot
	}
	weight, _ := n.FirstGroup()
	return squareRoot(n, resultScale(2*weight+1, n)), nil
}

func squareRoot(n datum.Numeric, scale int) datum.Numeric {
	return datum.Scaled(new(big.Int).Sqrt(n.Truncate(2*scale+2).Digits()), scale+1).Round(scale)
}

// approximate has apd compute a result with some digits before its point, and rounds it to a scale.
func approximate(digits, scale int, compute func(*apd.ErrDecimal, *apd.Decimal)) (datum.Numeric, error) {
	const guardDigits = 20
	if digits > datum.MaxNumericDigits {
		return datum.Numeric{}, errOverflow
	}
	context := apd.MakeErrDecimal(apd.BaseContext.WithPrecision(uint32(max(digits, 0) + scale + guardDigits)))
	result := new(apd.Decimal)
	compute(&context, result)
	if result.Form != apd.Finite || context.Err() != nil {
		return datum.Numeric{}, errOverflow
	}
	if int(result.NumDigits())+int(result.Exponent) < -scale {
		return datum.Integer(0).Round(scale), nil
	}
	digitsOf := result.Coeff.MathBigInt()
	if result.Negative {
		digitsOf.Neg(digitsOf)
	}
	return datum.Scaled(digitsOf, -int(result.Exponent)).Round(scale), nil
}

func toAPD(n datum.Numeric) *apd.Decimal {
	return apd.NewWithBigInt(new(apd.BigInt).SetMathBigInt(n.Digits()), -int32(n.Scale()))
}

// roughLn is the logarithm of a positive number that may be beyond the range of floats.
func roughLn(n datum.Numeric) float64 {
	magnitude := n.Magnitude()
	return math.Log(datum.Scaled(n.Digits(), n.Scale()+magnitude).Float()) + float64(magnitude)*math.Ln10
}

// lnWeight is about the power of ten of a number's logarithm.
func lnWeight(n datum.Numeric) (int, error) {
	switch f := n.Float(); {
	case n.Sign() == 0:
		return 0, errLogOfZero
	case n.Sign() < 0:
		return 0, errLogOfNegative
	case 0.9 <= f && f <= 1.1:
		distance := n.Sub(datum.Integer(1))
		if distance.Sign() == 0 {
			return 0, nil
		}
		return distance.Magnitude() - 1, nil
	}
	return int(math.Log10(math.Abs(roughLn(n)))), nil
}

func numericLn(n datum.Numeric) (datum.Numeric, error) {
	weight, err := lnWeight(n)
	if err != nil {
		return n, err
	}
	return approximate(weight, resultScale(weight, n), func(c *apd.ErrDecimal, result *apd.Decimal) {
		c.Ln(result, toAPD(n))
	})
}

func numericLog10(n datum.Numeric) (datum.Numeric, error) { return numericLog(datum.Integer(10), n) }

func numericLog(base, n datum.Numeric) (datum.Numeric, error) {
	baseWeight, err := lnWeight(base)
	if err != nil {
		return n, err
	}
	weight, err := lnWeight(n)
	if err != nil {
		return n, err
	}
	if base.Compare(datum.Integer(1)) == 0 {
		return n, datum.ErrDivisionByZero
	}
	weight -= baseWeight
	return approximate(weight, resultScale(weight, base, n), func(c *apd.ErrDecimal, result *apd.Decimal) {
		c.Quo(result, c.Ln(new(apd.Decimal), toAPD(n)), c.Ln(new(apd.Decimal), toAPD(base)))
	})
}

func clampWeight(weight float64) int {
	return int(min(max(weight, -2*datum.MaxNumericDigits), 2*datum.MaxNumericDigits))
}

// roughLog10E is log10(e) with the digits that PostgreSQL has of it.
const roughLog10E = 0.434294481903252

func numericExp(n datum.Numeric) (datum.Numeric, error) {
	weight := clampWeight(n.Float() * roughLog10E)
	if weight < -datum.MaxNumericDigits-1 {
		return datum.Integer(0).Round(datum.MaxNumericDigits), nil
	}
	return approximate(weight, resultScale(weight, n), func(c *apd.ErrDecimal, result *apd.Decimal) {
		c.Exp(result, toAPD(n))
	})
}

// powerWeight is about the power of ten of a positive base to an exponent. It decides the result's scale, so it is
// rounded as PostgreSQL rounds it: an exact power of ten may fall on either side of its own weight.
func powerWeight(base, exponent datum.Numeric) (int, error) {
	const roughDigits = 8
	weight, err := lnWeight(base)
	if err != nil {
		return 0, err
	}
	scale := max(roughDigits-weight, 0)
	ln, err := approximate(weight, scale, func(c *apd.ErrDecimal, result *apd.Decimal) { c.Ln(result, toAPD(base)) })
	if err != nil {
		return 0, err
	}
	return clampWeight(ln.Mul(exponent).Round(scale).Float() * roughLog10E), nil
}

func numericPower(base, exponent datum.Numeric) (datum.Numeric, error) {
	isWhole := exponent.Trimmed().Scale() == 0
	switch {
	case base.Sign() == 0 && exponent.Sign() < 0:
		return base, errZeroPower
	case base.Sign() < 0 && !isWhole:
		return base, errComplexPower
	case exponent.Sign() == 0:
		return datum.Integer(1).Round(resultScale(0, base)), nil
	case base.Sign() == 0 && isWhole:
		return base.Round(resultScale(0, base)), nil
	case base.Sign() == 0:
		return base.Round(datum.SignificantDigits), nil
	}
	weight, err := powerWeight(base.Abs(), exponent)
	if err != nil {
		return base, err
	}
	scale := resultScale(weight, base, exponent)
	if isWhole && math.Abs(exponent.Float()) <= math.MaxInt32 {
		scale = resultScale(0, base)
	}
	if weight < -scale-1 {
		return datum.Integer(0).Round(scale), nil
	}
	return approximate(weight+1, scale, func(c *apd.ErrDecimal, result *apd.Decimal) {
		c.Pow(result, toAPD(base), toAPD(exponent))
	})
}

var errBuckets = queryapi.Errorf("2201G", "width_bucket needs a positive count, and two finite bounds that differ")

// bucket takes how the value compares with the two bounds, in the direction from the first to the second.
func bucket(count int, belowFirst, reachesSecond bool, inside func() int) int {
	switch {
	case belowFirst:
		return 0
	case reachesSecond:
		return count + 1
	}
	return inside() + 1
}

func floatBucket(r *Row) (any, error) {
	value, first, second := r.Values[0].(float64), r.Values[1].(float64), r.Values[2].(float64)
	if r.int(3) <= 0 || first == second || math.IsNaN(value) || !datum.IsFinite(second-first) {
		return nil, errBuckets
	}
	if first > second {
		value, first, second = -value, -first, -second
	}
	return bucket(r.int(3), value < first, value >= second, func() int {
		return int(float64(r.int(3)) * (value - first) / (second - first))
	}), nil
}

func numericBucket(r *Row) (any, error) {
	value, first, second := r.Values[0].(datum.Numeric), r.Values[1].(datum.Numeric), r.Values[2].(datum.Numeric)
	if r.int(3) <= 0 || first.Compare(second) == 0 {
		return nil, errBuckets
	}
	if first.Compare(second) > 0 {
		value, first, second = value.Neg(), first.Neg(), second.Neg()
	}
	return bucket(r.int(3), value.Compare(first) < 0, value.Compare(second) >= 0, func() int {
		place, _, _ := value.Sub(first).Mul(datum.Integer(r.Values[3].(int64))).QuoRem(second.Sub(first))
		return int(place.Digits().Int64())
	}), nil
}
