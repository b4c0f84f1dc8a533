package builtin

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

func arrayFunctions() []Function {
	const hasDimension = "CASE WHEN $2 = 1 AND len($1) > 0 THEN "
	const containsAll = "(list_count($2) = len($2) AND list_has_all($1, $2))"
	sets := []Function{
		{Signature: "unnest(T[]) T", Build: func(c Call) Expr { return unnest(c.Args[0]) }},
		{Signature: "generate_subscripts(T[], int4) int4", Build: subscripts},
		{Signature: "_pg_expandarray(T[]) record", Build: expandArray},
		{Signature: "string_to_table(text, text) text", Build: setInGo, Go: stringToArray, TakesNull: true},
		{Signature: "generate_series(numeric, numeric) numeric", Build: setInGo, Go: finite(numericSeries)},
		{Signature: "generate_series(numeric, numeric, numeric) numeric", Build: setInGo, Go: finite(numericSeries)},
	}
	sets = slices.Concat(sets,
		forEach("int4 int8",
			Function{Signature: "generate_series(#, #) #", Build: integerSeries},
			Function{Signature: "generate_series(#, #, #) #", Build: integerSeries},
		),
		forEach("timestamp timestamptz",
			Function{Signature: "generate_series(#, #, interval) #", Build: setInGo, Go: timestampSeries},
		),
	)
	for i := range sets {
		sets[i].Kind = SetReturning
	}
	return append(sets, []Function{
		{Signature: "cardinality(T[]) int4", SQL: "CAST(len($1) AS INTEGER)"},
		{Signature: "array_length(T[], int4) int4", SQL: hasDimension + "CAST(len($1) AS INTEGER) END"},
		{Signature: "array_lower(T[], int4) int4", SQL: hasDimension + "1 END", Build: bound},
		{Signature: "array_upper(T[], int4) int4", SQL: hasDimension + "CAST(len($1) AS INTEGER) END", Build: bound},
		{Signature: "array_ndims(T[]) int4", SQL: "CASE WHEN len($1) > 0 THEN 1 END"},
		{Signature: "@>(T[], T[]) bool", SQL: "CASE WHEN $1 IS NOT NULL THEN " + containsAll + " END", Build: byKeys},
		{Signature: "<@(T[], T[]) bool", Build: func(c Call) Expr { return c.Apply("@>", c.Args[1], c.Args[0]) }},
		{Signature: "&&(T[], T[]) bool", SQL: "list_has_any($1, $2)", Build: byKeys},
		{Signature: "array_position(T[], T) int4", Build: arrayPosition},
		{Signature: "array_remove(T[], T) T[]", Build: arrayRemove},
		{Signature: "||, array_cat(T[], T[]) T[]", Build: concatenateArrays},
		{Signature: "||, array_append(T[], T) T[]", Build: concatenateArrays},
		{Signature: "||, array_prepend(T, T[]) T[]", Build: concatenateArrays},
		{Signature: "array concatenate(any, any) any", Build: concatenateArrays},
		{Signature: "array_to_string(T[], text) text", Go: arrayToString},
		{Signature: "array_to_string(T[], text, text) text", Go: arrayToString, TakesNull: true},
		{Signature: "string_to_array(text, text) text[]", Go: stringToArray, TakesNull: true},
		{Signature: "string_to_array(text, text, text) text[]", Go: stringToArray, TakesNull: true},
	}...)
}

// Array is ARRAY[…] with some elements.
func (b *Builder) Array(elements []Expr) Expr {
	elements = b.Unify("ARRAY", elements)
	stored := lists.Map(elements, b.Settle)
	if stored[0].Type.Array {
		return b.Fail(datum.ErrDimensions)
	}
	list := syntax.Call("list_value", nodesOf(stored)...)
	return Expr{Node: list, Type: stored[0].Type.AsArray(), Elements: elements}
}

// Subscript returns an element of an array, or a member of a jsonb value.
func (b *Builder) Subscript(e, index Expr) Expr {
	if e.Type.Is(datum.JSONB) {
		return b.Apply("#>", e, b.Array([]Expr{b.convert(index, datum.Of(datum.Text))}))
	}
	if !e.Type.Array {
		return b.Failf(queryapi.TypeMismatch, "cannot subscript type %s", e.Type.Bare())
	}
	// DuckDB counts a negative place from the end.
	return itemAt(e, syntax.Form("place", "CASE WHEN $1 > 0 THEN $1 END", b.place(e, index)))
}

// place returns a subscript as DuckDB counts it.
func (b *Builder) place(array, index Expr) *syntax.Node {
	if index.Type.Category() != datum.Numbers {
		index = b.Coerce(index, datum.Int4, "a subscript")
	}
	index = b.convert(index, datum.Of(datum.Int4))
	if array.Type.Vector {
		index = b.Apply("+", index, IntConstant(1))
	}
	return index.Node
}

// Slice returns the elements of an array between two places, of which nil is the end.
func (b *Builder) Slice(array Expr, lower, upper *Expr) Expr {
	if !array.Type.Array {
		return b.Failf(queryapi.TypeMismatch, "cannot subscript type %s", array.Type.Bare())
	}
	from, to := IntConstant(1).Node, syntax.Call("len", array.Node)
	if lower != nil {
		from = b.place(array, *lower)
	}
	if upper != nil {
		to = b.place(array, *upper)
	}
	const form = "list_slice($1, CASE WHEN $2 < 1 THEN 1 ELSE $2 END, CASE WHEN $3 < 0 THEN 0 ELSE $3 END)"
	return Expr{Node: syntax.Form("slice", form, array.Node, from, to), Type: array.Type.Element().AsArray()}
}

// bound is array_lower and array_upper.
func bound(c Call) Expr {
	if c.Args[0].Type.Vector {
		return c.Apply("-", c.Plain(), IntConstant(1))
	}
	return c.Plain()
}

// byKeys is a Build for an operator that compares the elements of two arrays.
func byKeys(c Call) Expr {
	c.Args = lists.Map(c.Unify(c.Name, c.Args), func(e Expr) Expr { return e.With(c.Key(e)) })
	return c.Plain()
}

// sameAs returns a list that tells of each element of an array whether it is the second argument.
func sameAs(c Call) *syntax.Node {
	return c.eachElement(c.Args[0], func(element Expr) *syntax.Node {
		return c.Compare(syntax.TypeNotDistinct, element, c.Args[1]).Node
	})
}

func arrayPosition(c Call) Expr {
	return Typed(datum.Int4, syntax.Form("position", "list_position($1, true)", sameAs(c)))
}

func arrayRemove(c Call) Expr {
	const form = "list_where($1, list_transform($2, lambda same: NOT same))"
	return c.Args[0].With(syntax.Form("remove", form, c.Args[0].Node, sameAs(c)))
}

// concatenateArrays takes an argument that is no array for one element, and NULL for an empty array.
func concatenateArrays(c Call) Expr {
	arrays := c.Unify("||", lists.Map(c.Args, func(e Expr) Expr {
		if e.Type.Array {
			return e
		}
		return c.Array([]Expr{e})
	}))
	const form = "CASE WHEN $1 IS NOT NULL OR $2 IS NOT NULL THEN list_concat($1, $2) END"
	return Expr{Node: syntax.Form("concatenate", form, nodesOf(arrays)...), Type: arrays[0].Type.Element().AsArray()}
}

func arrayToString(r *Row) (any, error) {
	if r.Values[0] == nil || r.Values[1] == nil {
		return nil, nil
	}
	var texts []string
	for _, element := range r.array(0) {
		if element != nil {
			texts = append(texts, datum.Format(r.Types[0].Element(), element, r.Session))
		} else if r.has(2) && r.Values[2] != nil {
			texts = append(texts, r.text(2))
		}
	}
	length := 0
	for _, text := range texts {
		length += len(text) + len(r.text(1))
	}
	if length > maxValueBytes {
		return nil, errValueTooLong
	}
	return strings.Join(texts, r.text(1)), nil
}

// stringToArray splits into characters for NULL, and not at all for an empty delimiter.
func stringToArray(r *Row) (any, error) {
	if r.Values[0] == nil {
		return nil, nil
	}
	delimiter, isGiven := r.Values[1].(string)
	parts := strings.Split(r.text(0), delimiter)
	if isGiven && delimiter == "" {
		parts = []string{r.text(0)}
	}
	elements := []any{}
	for _, part := range parts {
		switch {
		case r.text(0) == "":
		case r.has(2) && r.Values[2] == part:
			elements = append(elements, nil)
		default:
			elements = append(elements, part)
		}
	}
	return elements, nil
}

// UnnestName is that of the one node in the result of a SetReturning function that gives its rows. Its child is a list.
// If that is named SeriesName, it can be read as a table with the same arguments.
const UnnestName, SeriesName = "unnest", "generate_series"

func unnest(array Expr) Expr {
	n := syntax.Call(UnnestName, array.Node)
	n.Volatile = true
	element := array.Type.Element()
	element.Declared = false
	return Expr{Node: n, Type: element}
}

// setInGo is a Build for an entry whose Go returns its rows as an array.
func setInGo(c Call) Expr { return unnest(c.InGo(c.Result.AsArray())) }

var errZeroStep = queryapi.Errorf(queryapi.InvalidParameter, "step size cannot equal zero")

func integerSeries(c Call) Expr {
	args := nodesOf(c.Args)
	if len(args) == 3 {
		args[2] = syntax.Form("step", "CASE WHEN $1 = 0 THEN "+raise(errZeroStep)+" ELSE $1 END", args[2])
	}
	series := Expr{Node: syntax.Call(SeriesName, args...), Type: datum.Of(datum.Int8).AsArray()}
	return c.convert(unnest(series), c.Result)
}

func subscripts(c Call) Expr {
	return c.Apply(SeriesName, c.Apply("array_lower", c.Args...), c.Apply("array_upper", c.Args...))
}

func expandArray(c Call) Expr {
	place := c.Apply(SeriesName, IntConstant(1), c.Apply("cardinality", c.Args[0]))
	return Record([]Field{{Name: "x", Expr: itemAt(c.Args[0], place.Node)}, {Name: "n", Expr: place}})
}

// Record returns a row.
func Record(fields []Field) Expr { return Expr{Type: datum.Of(datum.Record), Fields: fields} }

// maxSeries bounds a series that Go computes, as it is held whole.
const maxSeries = 1_000_000

// series lists values from a first one, for as long as they have not passed the last in the direction of the step.
func series[T any](first T, direction int, compareWithLast func(T) int, next func(T) (T, error)) (any, error) {
	if direction == 0 {
		return nil, errZeroStep
	}
	values := []any{}
	for value := first; compareWithLast(value)*direction <= 0; {
		if len(values) == maxSeries {
			const format = "a series of numerics or timestamps may have %d values"
			return nil, queryapi.Errorf(queryapi.LimitExceeded, format, maxSeries)
		}
		values = append(values, value)
		var err error
		if value, err = next(value); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func numericSeries(r *Row) (any, error) {
	step := datum.Integer(1)
	if r.has(2) {
		step = r.Values[2].(datum.Numeric)
	}
	return series(r.Values[0].(datum.Numeric), step.Sign(),
		func(n datum.Numeric) int { return n.Compare(r.Values[1].(datum.Numeric)) },
		func(n datum.Numeric) (datum.Numeric, error) { return n.Add(step), nil })
}

func timestampSeries(r *Row) (any, error) {
	step := r.Values[2].(datum.Interval)
	if r.timestamp(0).Infinity != 0 || r.timestamp(1).Infinity != 0 {
		return nil, unsupported("a series of infinite timestamps")
	}
	return series(r.timestamp(0), intervalLength(step).Sign(),
		func(t datum.Timestamp) int { return t.Compare(r.timestamp(1).Time) },
		func(t datum.Timestamp) (datum.Timestamp, error) { return addInterval(t, step, r.zoneOf(0)) })
}
