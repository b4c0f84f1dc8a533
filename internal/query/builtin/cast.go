package builtin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// implicitCasts has the types that each is converted to unasked.
var implicitCasts = map[datum.Base]string{
	datum.Int2:      "int4 int8 numeric float4 float8 oid regclass regtype regnamespace regproc",
	datum.Int4:      "int8 numeric float4 float8 oid regclass regtype regnamespace regproc",
	datum.Int8:      "numeric float4 float8 oid regclass regtype regnamespace regproc",
	datum.Decimal:   "float4 float8",
	datum.Float4:    "float8",
	datum.OID:       "regclass regtype regnamespace regproc",
	datum.RegClass:  "oid",
	datum.RegType:   "oid",
	datum.RegSchema: "oid",
	datum.RegProc:   "oid",
	datum.Text:      "varchar bpchar name regclass",
	datum.Varchar:   "text bpchar name regclass",
	datum.Bpchar:    "text varchar name",
	datum.Name:      "text",
	datum.Char:      "text",
	datum.Citext:    "text varchar",
	datum.Date:      "timestamp timestamptz",
	datum.LocalTime: "timestamptz",
	datum.Time:      "interval",
}

func convertsImplicitly(from, to datum.Type) bool {
	if from.Base == datum.Unknown || from.Same(to) {
		return true
	}
	return from.Array == to.Array && slices.Contains(strings.Fields(implicitCasts[from.Base]), string(to.Base))
}

// castName is that of the entries for the casts between two types that are no strings.
const castName = "cast to"

func castFunctions() []Function {
	return slices.Concat(
		forEach("int2 int4 int8",
			Function{Signature: "cast to(int2) #", Build: nativeCast},
			Function{Signature: "cast to(int4) #", Build: nativeCast},
			Function{Signature: "cast to(int8) #", Build: nativeCast},
			Function{Signature: "cast to(oid) #", Build: nativeCast},
			Function{Signature: "cast to(float4) #", Build: nativeCast},
			Function{Signature: "cast to(float8) #", Build: nativeCast},
			Function{Signature: "cast to(numeric) #", Build: numericToInteger, Go: try1(roundToInteger)},
			Function{Signature: "cast to(#) numeric", Build: func(c Call) Expr { return asFixed(c.Args[0]) }},
			Function{Signature: "cast to(#) float4", Build: nativeCast},
			Function{Signature: "cast to(#) float8", Build: nativeCast},
			Function{Signature: "cast to(#) oid", Build: nativeCast},
			Function{Signature: "cast to(#) money", Build: nativeCast},
		),
		forEach("float4 float8",
			Function{Signature: "cast to(numeric) #", Build: numericToFloat},
			Function{Signature: "cast to(#) numeric", Go: floatToNumeric},
		),
		forEach("int2 int4 int8 float4 float8 numeric bool", Function{Signature: "cast to(jsonb) #", Go: jsonToScalar}),
		[]Function{
			{Signature: "cast to(float4) float8", Build: nativeCast},
			{Signature: "cast to(float8) float4", Go: try1(narrowFloat)},
			{Signature: "cast to(int4) bool", SQL: "($1 <> 0)"},
			{Signature: "cast to(bool) int4", Build: nativeCast},
			{Signature: "cast to(money) numeric", Build: func(c Call) Expr { return asFixed(c.Args[0]) }},
			{Signature: "cast to(numeric) money", Go: pure1(func(n datum.Numeric) datum.Numeric { return n.Round(2) })},
			{Signature: "cast to(date) timestamp", Build: nativeCast},
			{Signature: "cast to(timestamp) date", Build: nativeCast},
			{Signature: "cast to(timestamp) time", Go: pure1(timeOfDay)},
			{Signature: "cast to(date) timestamptz", Build: castInZone, Go: toMoment},
			{Signature: "cast to(timestamp) timestamptz", Build: castInZone, Go: toMoment},
			{Signature: "cast to(timestamptz) timestamp", Build: castInZone, Go: toLocal},
			{Signature: "cast to(timestamptz) date", Build: castInZone, Go: toLocal},
			{Signature: "cast to(timestamptz) time", Build: by(datum.LocalTime)},
			{Signature: "cast to(time) interval", Go: pure1(timeToInterval)},
			{Signature: "cast to(interval) time", Go: pure1(intervalToTime)},
			{Signature: "cast to(json) jsonb", Go: try1(datum.NormalizeJSON)},
			{Signature: "cast to(jsonb) json", Build: retype},

			{Signature: "input of(text) any", Go: func(r *Row) (any, error) {
				return datum.Parse(r.Result, r.text(0), r.Session)
			}},
			{Signature: "output of(any) text", Go: func(r *Row) (any, error) { return r.format(0, r.Values[0]), nil }},
			{Signature: "inet text(inet) text", Go: try1(inetWithMask)},
			{Signature: "with scale(numeric, int4) numeric", Go: pure2(withScale)},
			{Signature: "fit numeric(numeric, int4, int4) numeric", Go: fitNumeric},
			{Signature: "round seconds(any, int4) any", Go: roundSeconds},
		},
	)
}

// computeAs calls one of the table's own entries, whose result has the type that the caller knows.
func (b *Builder) computeAs(result datum.Type, name string, args ...Expr) Expr {
	return Call{Builder: b, Function: table[name][0], Args: args}.InGo(result)
}

func (b *Builder) input(text Expr, to datum.Type) Expr { return b.computeAs(to, "input of", text) }

// Resolve gives the type text to an expression that has none.
func (b *Builder) Resolve(e Expr) Expr {
	if e.Type.Base == datum.Unknown {
		return b.convert(e, datum.Of(datum.Text))
	}
	return e
}

// Settle returns an expression that is all in its Node.
func (b *Builder) Settle(e Expr) Expr {
	switch {
	case e.Type.Base == datum.Record:
		return b.Fail(queryapi.Errorf(queryapi.Unsupported, "a whole row is not supported as a value here").
			Fixf("name its columns, or use to_json"))
	case e.Scale != nil:
		return b.Apply("with scale", Expr{Node: e.Node, Type: e.Type}, Typed(datum.Int4, e.Scale))
	}
	return e
}

// Coerce converts an expression for a place that wants a type.
func (b *Builder) Coerce(e Expr, to datum.Base, place string) Expr {
	if !convertsImplicitly(e.Type, datum.Of(to)) {
		const format = "argument of %s must be type %s, not type %s"
		return b.Failf(queryapi.TypeMismatch, format, place, datum.Of(to), e.Type.Bare())
	}
	return b.convert(e, datum.Of(to))
}

// Cast is CAST(e AS to). A numeric with a precision is Declared, whether or not the engine can store it as fixed.
func (b *Builder) Cast(e Expr, to datum.Type) Expr {
	e = b.convert(e, to.Bare())
	switch {
	case b.Err != nil:
		return e
	case to.Array && (to.Declared || to.Length > 0):
		return b.mapElements(e, func(element Expr) Expr { return b.Cast(element, to.Element()) })
	case to.Declared:
		return b.castToScale(e, to)
	case to.Length > 0:
		return castToLength(e, to)
	}
	return e
}

func castToLength(e Expr, to datum.Type) Expr {
	cut := syntax.Form("left", "left($1, $2)", e.Node, IntConstant(to.Length).Node)
	if to.Base == datum.Bpchar {
		cut = unpadded(cut)
	}
	return Expr{Node: cut, Type: to}
}

func unpadded(n *syntax.Node) *syntax.Node { return syntax.Form("rtrim", "rtrim($1, ' ')", n) }

func (b *Builder) castToScale(e Expr, to datum.Type) Expr {
	storable := to.Precision <= datum.MaxPrecision && 0 <= to.Scale && to.Scale <= to.Precision
	result := to
	if !storable {
		result = datum.Of(datum.Decimal)
	}
	if storable && e.Type.IsFixed() && e.Type.Scale <= to.Scale {
		return Expr{Node: syntax.Cast(to.Storage(), e.Node), Type: to}
	}
	return b.computeAs(result, "fit numeric", Expr{Node: e.Node, Type: e.Type}, IntConstant(to.Precision),
		IntConstant(to.Scale))
}

// RoundSeconds applies the precision of a time, a timestamp or an interval.
func (b *Builder) RoundSeconds(e Expr, digits int) Expr {
	if digits >= 6 || b.Err != nil {
		return e
	}
	return b.computeAs(e.Type, "round seconds", e, IntConstant(digits))
}

// convert changes the type of an expression, but applies no parameters.
func (b *Builder) convert(e Expr, to datum.Type) Expr {
	from := e.Type
	switch {
	case b.Err != nil:
		return e
	case from.Same(to):
		e.Type.Declared = false
		if from.Base == datum.Varchar {
			e.Type.Length = 0
		}
		return e
	case from.Base == datum.Unknown:
		return b.convertConstant(e, to.Bare())
	case from.Array && to.Array && from.Element().IsAlias() && to.Element().Category() == datum.Strings:
		return b.convert(b.Objects.NameOf(e), to)
	case from.Array && to.Array:
		return b.mapElements(e, func(element Expr) Expr { return b.convert(element, to.Element()) })
	case to.Category() == datum.Strings || to.Is(datum.Char) && from.Category() == datum.Strings:
		return b.convertToString(e, to.Bare())
	case from.Category() == datum.Strings:
		return b.convertString(b.convert(e, datum.Of(datum.Text)), to.Bare())
	}
	return b.convertByTable(e, to)
}

func (b *Builder) convertByTable(e Expr, to datum.Type) Expr {
	if to.IsAlias() {
		return Expr{Node: b.convert(e, datum.Of(datum.OID)).Node, Type: to}
	}
	if e.Type.IsAlias() {
		return b.convert(Typed(datum.OID, e.Node), to)
	}
	for _, f := range table[castName] {
		if !f.parameters[0].Same(e.Type) || !f.result.Same(to) {
			continue
		}
		c := Call{Builder: b, Function: f, Args: []Expr{e}, Result: f.result}
		if f.Build != nil {
			return f.Build(c)
		}
		return c.Plain()
	}
	return b.Failf(queryapi.CannotCast, "cannot cast type %s to %s", e.Type.Bare(), to.Bare())
}

func (b *Builder) convertConstant(e Expr, to datum.Type) Expr {
	if e.Infer != nil {
		e.Infer(to)
	}
	if e.JSON != nil && to.Is(datum.JSON, datum.JSONB) {
		e = Untyped(e.JSON)
	}
	if e.Node.Text == nil && to.IsFree() {
		return Null(datum.Fixed(1, 0)) // which leaves its neighbours fixed
	}
	if e.Node.Text == nil {
		return Null(to)
	}
	value, err := datum.Parse(to, *e.Node.Text, b.Session)
	if err != nil && to.IsAlias() {
		value, err = b.Objects.OID(to.Base, *e.Node.Text)
	}
	if err != nil {
		return b.Fail(err)
	}
	return Constant(to, value)
}

func (b *Builder) convertString(text Expr, to datum.Type) Expr {
	switch {
	case text.Node.Class == syntax.ClassConstant && (to.IsAlias() || text.IsNull()):
		return b.convertConstant(text, to)
	case to.IsAlias():
		return b.Objects.OIDOf(to.Base, text)
	}
	return b.input(text, to)
}

func (b *Builder) convertToString(e Expr, to datum.Type) Expr {
	switch from := e.Type; {
	case from.Is(datum.Bpchar) && from.Length == 0:
		e.Node = unpadded(e.Node)
	case from.Is(datum.Bool):
		e.Node = syntax.Cast("VARCHAR", e.Node)
	case from.Is(datum.Inet):
		e = b.Apply("inet text", e)
	case !from.Is(datum.Bpchar):
		e = b.Output(e)
	}
	if to.Is(datum.Name, datum.Char) {
		return b.input(Typed(datum.Text, e.Node), to)
	}
	return Expr{Node: e.Node, Type: to}
}

// Output returns the text that PostgreSQL would send for a value.
func (b *Builder) Output(e Expr) Expr {
	e = b.Settle(b.Resolve(e))
	switch t := e.Type; {
	case t.IsAlias():
		return b.Objects.NameOf(e)
	case t.Array && t.Element().IsAlias():
		return b.Refuse("the text of a " + t.String())
	case t.Is(datum.Bpchar) && t.Length > 0:
		return Typed(datum.Text, syntax.Form("rpad", "rpad($1, $2, ' ')", e.Node, IntConstant(t.Length).Node))
	case t.Storage() == "VARCHAR":
		return Typed(datum.Text, e.Node)
	case t.IsInteger() || t.Is(datum.OID, datum.UUID, datum.Enum):
		return Typed(datum.Text, syntax.Cast("VARCHAR", e.Node))
	}
	return b.Apply("output of", e)
}

// ForAnswer returns an expression whose text, as the engine or a source gives it, is the one that an answer has. That
// is PostgreSQL's, except that money has no currency sign.
func (b *Builder) ForAnswer(e Expr) Expr {
	e = b.Settle(b.Resolve(e))
	t := e.Type
	padded := t.Is(datum.Bpchar) && t.Length > 0
	if t.Array || t.IsAlias() || t.Is(datum.Span, datum.Float4) || padded || t.Is(datum.ZonedTime) && !b.Zone.IsUTC() {
		return Expr{Node: b.Output(e).Node, Type: t}
	}
	return e
}

// mapElements converts each element of an array.
func (b *Builder) mapElements(array Expr, convert func(Expr) Expr) Expr {
	var element datum.Type
	list := b.eachElement(array, func(e Expr) *syntax.Node {
		e = b.Settle(convert(e))
		element = e.Type
		return e.Node
	})
	mapped := Expr{Node: list, Type: element.AsArray()}
	if array.Elements != nil {
		mapped.Elements = append([]Expr{}, lists.Map(array.Elements, convert)...)
	}
	return mapped
}

func nativeCast(c Call) Expr {
	if n, isConstant := ValueOf[int64](c.Args[0]); isConstant && c.Result.Is(datum.Int8, datum.OID) {
		return Constant(c.Result, n)
	}
	return Expr{Node: syntax.Cast(c.Result.Storage(), c.Args[0].Node), Type: c.Result}
}

func retype(c Call) Expr { return Expr{Node: c.Args[0].Node, Type: c.Result} }

// by casts by way of another type.
func by(base datum.Base) func(Call) Expr {
	return func(c Call) Expr { return c.convert(c.convert(c.Args[0], datum.Of(base)), c.Result) }
}

// asFixed returns an integer or an amount of money as a numeric. It leaves any other expression as it is.
func asFixed(e Expr) Expr {
	if n, isConstant := ValueOf[int64](e); isConstant {
		return Constant(datum.Of(datum.Decimal), datum.Integer(n))
	}
	if e.Type.Is(datum.Money) {
		return Expr{Node: e.Node, Type: datum.Fixed(19, 2)}
	}
	if digits := map[datum.Base]int{datum.Int2: 5, datum.Int4: 10, datum.Int8: 19}[e.Type.Base]; digits > 0 {
		return withStorage(e, datum.Fixed(digits, 0))
	}
	return e
}

// withStorage has the engine store a number in a fixed numeric that holds it.
func withStorage(e Expr, t datum.Type) Expr {
	n, isConstant := ValueOf[datum.Numeric](e)
	switch {
	case e.Type.Storage() == t.Storage():
	case e.IsNull():
		e.Node = Null(t).Node
	case isConstant && n.Magnitude() <= t.Precision-t.Scale:
		e.Node = Constant(t, n.Round(t.Scale)).Node
	default:
		e.Node = syntax.Cast(t.Storage(), e.Node)
	}
	e.Type = t
	return e
}

// asFree has the engine store a numeric as text.
func (b *Builder) asFree(e Expr) Expr {
	free := datum.Of(datum.Decimal)
	if e.Node.Class == syntax.ClassConstant && e.Scale == nil {
		return Expr{Node: Untyped(e.Node.Text).Node, Type: free}
	}
	return Expr{Node: b.Output(e).Node, Type: free}
}

func numericToInteger(c Call) Expr {
	if t := c.Args[0].Type; t.IsFixed() && t.Scale == 0 {
		return nativeCast(c)
	}
	return c.Plain()
}

func roundToInteger(n datum.Numeric) (int64, error) {
	if !n.IsFinite() {
		return 0, unsupported("a cast of " + n.String() + " to an integer")
	}
	if n = n.Round(0); !n.Digits().IsInt64() {
		return 0, datum.RangeError(datum.Int8)
	}
	return n.Digits().Int64(), nil
}

// numericToFloat goes by text where DuckDB might not find the nearest float.
func numericToFloat(c Call) Expr {
	const exactDigits = 15
	t := c.Args[0].Type
	if t.IsFree() {
		return c.input(Typed(datum.Text, c.Args[0].Node), c.Result)
	}
	if t.Precision > exactDigits || c.Result.Is(datum.Float4) {
		c.Args = []Expr{Typed(datum.Text, syntax.Cast("VARCHAR", c.Args[0].Node))}
	}
	return nativeCast(c)
}

// floatToNumeric keeps only the digits that a float is sure of.
func floatToNumeric(r *Row) (any, error) {
	digits := map[datum.Base]int{datum.Float4: 6, datum.Float8: 15}[r.Types[0].Base]
	return datum.ParseNumeric(strconv.FormatFloat(r.Values[0].(float64), 'g', digits, 64))
}

func narrowFloat(f float64) (float64, error) {
	return checkFloat(float64(float32(f)), !datum.IsFinite(f), f == 0)
}

func withScale(n datum.Numeric, scale int64) datum.Numeric { return n.Round(int(scale)) }

func fitNumeric(r *Row) (any, error) { return r.Values[0].(datum.Numeric).Fit(r.int(1), r.int(2)) }

func inetWithMask(text string) (string, error) {
	network, err := datum.Network(text)
	return network.String(), err
}

func jsonToScalar(r *Row) (any, error) {
	kind := datum.JSONKind(r.text(0))
	wanted := datum.JSONNumber
	if r.Result.Is(datum.Bool) {
		wanted = datum.JSONBoolean
	}
	if kind != wanted {
		return nil, queryapi.Errorf(queryapi.InvalidParameter, "cannot cast jsonb %s to type %s", kind, r.Result)
	}
	if !r.Result.IsInteger() {
		return datum.Parse(r.Result, r.text(0), r.Session)
	}
	n, err := datum.ParseNumeric(r.text(0))
	if err != nil {
		return nil, err
	}
	return roundToInteger(n)
}
