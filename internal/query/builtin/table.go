package builtin

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Kind says where a function may be called.
type Kind int

// The kinds of functions.
const (
	Scalar Kind = iota
	// Volatile gives another value each time.
	Volatile
	// SetReturning gives several rows. Its result has exactly one node named unnest, whose child is a list.
	SetReturning
	// Aggregate is called over a group or a window.
	Aggregate
	// OrderedSet is an aggregate with WITHIN GROUP. Its last argument is what that orders by.
	OrderedSet
	// Window is called only over a window.
	Window
)

// Function is an entry of the table.
type Function struct {
	// Signature is written as in "round(numeric, int4) numeric". The last argument may end in "...". T stands for one
	// type throughout a call, E for an enum, and "any" for a type that stays as it is. Several names that mean the same
	// are separated by commas.
	Signature string
	Kind      Kind
	// SQL is a syntax.Node's Form.
	SQL string
	Go  Compute
	// TakesNull has Go called with NULL. Otherwise the result is NULL if an argument is.
	TakesNull bool
	// Build may fall back on SQL or Go, by Call.Plain.
	Build func(Call) Expr

	parameters []datum.Type
	variadic   bool
	result     datum.Type
}

// The placeholders of a signature.
const anyType, someType, someEnum datum.Base = "any", "T", "E"

// table has the overloads of each name, and bySignature each entry. They are set by init, as entries call each other.
var (
	table       = map[string][]*Function{}
	bySignature = map[string]*Function{}
)

func init() {
	for _, f := range slices.Concat(
		castFunctions(), operatorsOnNumbers(), mathFunctions(), textFunctions(), patternFunctions(), timeFunctions(),
		timeOperators(), formatFunctions(), jsonReaders(), jsonWriters(), arrayFunctions(), aggregates(),
		windowFunctions(), maskFunctions(),
	) {
		names, rest, _ := strings.Cut(f.Signature, "(")
		parameters, result, _ := strings.Cut(rest, ") ")
		parameters, f.variadic = strings.CutSuffix(parameters, "...")
		f.parameters = lists.Map(strings.Fields(strings.ReplaceAll(parameters, ",", " ")), typeInSignature)
		f.result = typeInSignature(result)
		bySignature[f.Signature] = &f
		for name := range strings.SplitSeq(names, ", ") {
			table[name] = append(table[name], &f)
		}
	}
}

func typeInSignature(name string) datum.Type {
	base, isArray := strings.CutSuffix(name, "[]")
	return datum.Type{Base: datum.Base(base), Array: isArray}
}

// forEach repeats some entries with each of some words in place of # in their signatures.
func forEach(words string, entries ...Function) (all []Function) {
	for word := range strings.FieldsSeq(words) {
		for _, f := range entries {
			f.Signature = strings.ReplaceAll(f.Signature, "#", word)
			all = append(all, f)
		}
	}
	return all
}

// KindOf returns the kind of the functions of a name. Names with a space are the table's own.
func KindOf(name string) (_ Kind, exists bool) {
	if len(table[name]) == 0 || strings.Contains(name, " ") {
		return Scalar, false
	}
	return table[name][0].Kind, true
}

// Call is a call of an entry, whose arguments have been converted to its types.
type Call struct {
	*Builder
	*Function
	Name   string
	Args   []Expr
	Result datum.Type
	Clauses
}

// Clauses are those of a call of an aggregate or a window function.
type Clauses struct {
	Distinct bool
	Orders   []*syntax.Node
	Filter   *syntax.Node
	Over     *syntax.Node
}

// Apply calls a function or an operator.
func (b *Builder) Apply(name string, args ...Expr) Expr { return b.ApplyWith(Clauses{}, name, args...) }

// ApplyWith calls a function with the clauses of an aggregate.
func (b *Builder) ApplyWith(clauses Clauses, name string, args ...Expr) Expr {
	if b.Err != nil {
		return b.Fail(b.Err)
	}
	f, err := choose(name, args)
	if err != nil {
		return b.Fail(err)
	}
	c := Call{Builder: b, Function: f, Name: name, Clauses: clauses}
	some, _ := f.bind(args)
	for i, arg := range args {
		if wanted := f.parameter(i); wanted.Base != anyType {
			arg = b.convert(arg, resolved(wanted, some))
		}
		c.Args = append(c.Args, arg)
	}
	c.Result = resolved(f.result, some)
	switch {
	case b.Err != nil:
		return b.Fail(b.Err)
	case f.Build != nil:
		return f.Build(c)
	}
	return c.Plain()
}

func resolved(t, some datum.Type) datum.Type {
	if t.Base != someType && t.Base != someEnum {
		return t
	}
	some.Array = some.Array || t.Array
	return some
}

// Plain computes the call by its entry's Go or SQL.
func (c Call) Plain() Expr {
	if c.Go != nil {
		return c.InGo(c.Result)
	}
	return c.InSQL(c.SQL)
}

// InSQL computes the call by a form. Its node is named after the signature, which no dialect knows.
func (c Call) InSQL(form string) Expr {
	n := c.aggregated(c.Signature, form, nodesOf(c.Args)...)
	n.Volatile = c.Kind == Volatile
	return Expr{Node: n, Type: c.Result}
}

// aggregated returns a node with the clauses of the call, if it has any.
func (c Call) aggregated(name, form string, args ...*syntax.Node) *syntax.Node {
	n := syntax.Form(name, form, args...)
	if c.Kind >= Aggregate {
		n.Aggregate = true
		n.Distinct, n.Orders, n.Filter, n.Over = c.Distinct, c.Orders, c.Filter, c.Over
	}
	if n.Filter != nil && !n.Filter.Contains(syntax.IsVolatile) {
		n.Children = lists.Map(args, c.filtered)
	}
	if n.Over != nil {
		n.Class = syntax.ClassWindow
	}
	return n
}

// filtered keeps an aggregate's argument from being computed, and from failing, for a row that FILTER leaves out.
func (c Call) filtered(arg *syntax.Node) *syntax.Node {
	if arg.ColumnID() != "" || syntax.OuterColumns(arg) == nil {
		return arg
	}
	return syntax.Case(c.Filter, arg, nil)
}

// known is a Build for a call that the package dialect knows by a name.
func known(name, form string) func(Call) Expr {
	return func(c Call) Expr { return Expr{Node: c.aggregated(name, form, nodesOf(c.Args)...), Type: c.Result} }
}

// refused is a Build for an overload that has to be in the table, as another would otherwise be chosen in its place.
func refused(c Call) Expr { return c.Refuse(describeCall(c.Name, c.Args)) }

func (f *Function) parameter(i int) datum.Type { return f.parameters[min(i, len(f.parameters)-1)] }

// bind returns the type that T stands for in a call, and whether the entry can take the arguments.
func (f *Function) bind(args []Expr) (some datum.Type, fits bool) {
	if len(args) != len(f.parameters) && (!f.variadic || len(args) < len(f.parameters)) {
		return some, false
	}
	var found []datum.Type
	for i, arg := range args {
		switch wanted, t := f.parameter(i), arg.Type; {
		case wanted.Base == anyType || t.Base == datum.Unknown:
		case wanted.Base != someType && wanted.Base != someEnum:
			if !convertsImplicitly(t, wanted) {
				return some, false
			}
		case wanted.Array && !t.Array, wanted.Base == someEnum && !t.Is(datum.Enum):
			return some, false
		case wanted.Array:
			found = append(found, t.Element())
		default:
			found = append(found, t)
		}
	}
	some, fits = commonType(found)
	nests := some.Array && slices.Contains(lists.Map(f.parameters, datum.Type.String), "T[]")
	return some, fits && !nests
}

var preferredTypes = []datum.Base{datum.Float8, datum.OID, datum.Text, datum.ZonedTime, datum.Span, datum.Bool}

func isPreferred(t datum.Type) bool { return t.Is(preferredTypes...) }

// choose picks an overload by the rules of "Type Conversion" in PostgreSQL's manual.
func choose(name string, args []Expr) (*Function, error) {
	candidates := slices.DeleteFunc(slices.Clone(table[name]), func(f *Function) bool {
		_, fits := f.bind(args)
		return !fits
	})
	// keep leaves the candidates for which a test holds at the most arguments.
	keep := func(test func(arg, wanted datum.Type) bool) {
		scores := map[*Function]int{}
		best := 0
		for _, f := range candidates {
			for i, arg := range args {
				if test(arg.Type, f.parameter(i)) {
					scores[f]++
				}
			}
			best = max(best, scores[f])
		}
		candidates = slices.DeleteFunc(candidates, func(f *Function) bool { return scores[f] < best })
	}
	keep(datum.Type.Same)
	isUnknown := func(t datum.Type) bool { return t.Base == datum.Unknown }
	likeOthers := func(arg, wanted datum.Type) bool {
		return isUnknown(arg) && slices.ContainsFunc(args, func(other Expr) bool {
			return other.Type.Same(wanted) || other.Type.Array && wanted.Array && wanted.Base == someType
		})
	}
	if isOperator(name) {
		keep(likeOthers)
	}
	keep(func(arg, wanted datum.Type) bool {
		return arg.Same(wanted) || isPreferred(wanted) && wanted.Category() == arg.Category()
	})
	keep(func(arg, wanted datum.Type) bool { return isUnknown(arg) && wanted.Category() == datum.Strings })
	if len(candidates) > 1 && oneCategoryEach(candidates, len(args)) {
		keep(func(arg, wanted datum.Type) bool { return isUnknown(arg) && isPreferred(wanted) })
	}
	keep(likeOthers)
	switch len(candidates) {
	case 0:
		return nil, NoSuchFunction(name, args)
	case 1:
		return candidates[0], nil
	}
	return nil, queryapi.Errorf(queryapi.AmbiguousFunction, "%s is not unique", describeCall(name, args)).
		Fixf("cast its arguments")
}

// NoSuchFunction is the error for a call that the table has no entry for.
func NoSuchFunction(name string, args []Expr) error {
	return queryapi.Errorf(queryapi.UndefinedFunction, "%s does not exist, or is not supported",
		describeCall(name, args))
}

// oneCategoryEach reports whether some overloads agree on the category of each argument.
func oneCategoryEach(candidates []*Function, args int) bool {
	for i := range args {
		category := candidates[0].parameter(i).Category()
		if !lists.All(candidates, func(f *Function) bool { return f.parameter(i).Category() == category }) {
			return false
		}
	}
	return true
}

func isOperator(name string) bool { return strings.Trim(name, "+-*/<>=~!@#%^&|`?") == "" }

func describeCall(name string, args []Expr) string {
	types := lists.Map(args, func(e Expr) string { return e.Type.Bare().String() })
	if !isOperator(name) {
		return "function " + name + "(" + strings.Join(types, ", ") + ")"
	}
	return "operator " + strings.Join(slices.Insert(types, max(0, len(types)-1), name), " ")
}
