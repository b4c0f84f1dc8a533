package dialect

import (
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/syntax"
)

// Function is what is known of a function or an operator. Each field may be left out.
type Function struct {
	// write returns the call in a source's SQL, or refuses it. Without write, DuckDB always computes the call.
	write func(*writer, *syntax.Node) term
	// Leakproof says on which operands a call cannot fail. Only such a call may be tried on rows that a view hides.
	Leakproof Operands
	// Returns is DuckDB's type for the result of a leakproof call. Without it, the type follows from the operands.
	Returns string
}

// functions is set by init, as its entries write their operands and so refer back to it.
var functions map[string]Function

func init() { functions = functionTable() }

// functionTable has one entry for each function, under its Node.Name, and for each operator, under its Node.Type.
//
// To send another function to sources, give its entry a write. See writeDateField for one that differs from database
// to database. Send a call only where the source gives DuckDB's answer for every value, which
// TestPushDownChangesNoAnswer checks.
func functionTable() map[string]Function {
	const text, integer = change.Text, change.Int
	startsWith := inPostgres("starts_with($1, $2)", change.Bool, text, text)
	return map[string]Function{
		// Logic.
		syntax.TypeAnd:       {write: conjunction("AND"), Leakproof: BooleanOperands, Returns: "BOOLEAN"},
		syntax.TypeOr:        {write: conjunction("OR"), Leakproof: BooleanOperands, Returns: "BOOLEAN"},
		syntax.TypeNot:       {write: writeNot, Leakproof: BooleanOperands, Returns: "BOOLEAN"},
		syntax.TypeIsNull:    {write: writeIsNull, Leakproof: OneOperand, Returns: "BOOLEAN"},
		syntax.TypeIsNotNull: {write: not(writeIsNull), Leakproof: OneOperand, Returns: "BOOLEAN"},
		syntax.TypeCoalesce:  {write: writeCoalesce, Leakproof: CompatibleOperands},

		// Comparisons.
		"=":                    comparison(writeComparison),
		"<>":                   comparison(writeComparison),
		"<":                    comparison(writeComparison),
		"<=":                   comparison(writeComparison),
		">":                    comparison(writeComparison),
		">=":                   comparison(writeComparison),
		syntax.TypeDistinct:    comparison(writeDistinct),
		syntax.TypeNotDistinct: comparison(writeDistinct),
		syntax.TypeIn:          comparison(writeIn),
		"contains":             {write: writeContains},

		// Exact numbers.
		"+": {write: writeArithmetic},
		"-": {write: writeArithmetic},
		"*": {write: writeArithmetic},

		// Numerics that the engine has as text.
		"numeric =":   comparison(compareFreeNumerics),
		"numeric <>":  comparison(compareFreeNumerics),
		"numeric <":   comparison(compareFreeNumerics),
		"numeric <=":  comparison(compareFreeNumerics),
		"numeric >":   comparison(compareFreeNumerics),
		"numeric >=":  comparison(compareFreeNumerics),
		"numeric min": {write: aggregate(aggregateFreeNumerics), Leakproof: OneOperand},
		"numeric max": {write: aggregate(aggregateFreeNumerics), Leakproof: OneOperand},
		"numeric sum": {write: aggregate(aggregateFreeNumerics)},

		// Text. The operator ~~ is LIKE.
		"~~":          {write: writeLike, Leakproof: TextOperands, Returns: "BOOLEAN"},
		"like_escape": {write: writeLike},
		"starts_with": {write: startsWith, Leakproof: TextOperands, Returns: "BOOLEAN"},
		"||":          {write: inPostgres("($1 || $2)", text, text, text), Leakproof: TextOperands, Returns: "VARCHAR"},
		"lower":       {Leakproof: TextOperands, Returns: "VARCHAR"},
		"upper":       {Leakproof: TextOperands, Returns: "VARCHAR"},
		"trim":        {write: writeTrim, Leakproof: TextOperands, Returns: "VARCHAR"},

		// These go by their signatures in the package builtin.
		"length, char_length, character_length(text) int4": {write: inPostgres("length($1)", integer, text)},

		"left(text, int4) text":                    {write: inPostgres("left($1, $2)", text, text, integer)},
		"right(text, int4) text":                   {write: inPostgres("right($1, $2)", text, text, integer)},
		"replace(text, text, text) text":           {write: inPostgres("replace($1, $2, $3)", text, text, text, text)},
		"strpos, position(text, text) int4":        {write: inPostgres("strpos($1, $2)", integer, text, text)},
		"substr, substring(text, int4) text":       {write: writeSubstring},
		"substr, substring(text, int4, int4) text": {write: writeSubstring},
		"date_trunc(text, timestamp) timestamp":    {write: writeTruncation},

		// Dates. The year of infinity is an error.
		"year":    {write: writeDateField},
		"month":   {write: writeDateField, Leakproof: DateOperand, Returns: "INTEGER"},
		"day":     {write: writeDateField, Leakproof: DateOperand, Returns: "INTEGER"},
		"quarter": {write: only(writeDateField, "postgres", "duckdb", "mysql")},
		"week":    {write: only(writeDateField, "postgres", "duckdb")},
		"isodow":  {write: only(writeDateField, "postgres", "duckdb")},

		// Aggregates. An average is a sum and a count.
		"count_star":  {write: aggregate(writeCount), Leakproof: NoOperands, Returns: "BIGINT"},
		"count":       {write: aggregate(writeCount), Leakproof: OneOperand, Returns: "BIGINT"},
		"min":         {write: aggregate(writeMinMax), Leakproof: OneOperand},
		"max":         {write: aggregate(writeMinMax), Leakproof: OneOperand},
		"sum":         {write: aggregate(writeSum), Leakproof: SummableOperand},
		"stddev":      {write: aggregate(writeSpread)},
		"stddev_samp": {write: aggregate(writeSpread)},
		"stddev_pop":  {write: aggregate(writeSpread)},
		"variance":    {write: aggregate(writeSpread)},
		"var_samp":    {write: aggregate(writeSpread)},
		"var_pop":     {write: aggregate(writeSpread)},
	}
}

// Operands describes the operands of a call.
type Operands byte

// The operands on which a call may be leakproof. The zero value means that any call can fail.
const (
	NoOperands         Operands = iota + 1
	OneOperand                  // of any type
	BooleanOperands             // any number of them
	TextOperands                // any number of them
	CompatibleOperands          // which convert to one type without a cast that can fail
	DateOperand                 // a date, or a timestamp without a zone
	SummableOperand             // a number too small for its sum to overflow
)

// Lookup returns the entry for the function or operator that an expression calls, and the operands of the call. For
// any other expression the entry is empty.
func Lookup(n *syntax.Node) (_ Function, operands []*syntax.Node) {
	switch n.Class {
	case syntax.ClassFunction:
		return functions[n.Name], n.Children
	case syntax.ClassOperator:
		return functions[n.Type], n.Children
	case syntax.ClassComparison:
		return functions[n.Type], []*syntax.Node{n.Left, n.Right}
	}
	return Function{}, nil
}

func comparison(write func(*writer, *syntax.Node) term) Function {
	return Function{write: write, Leakproof: CompatibleOperands, Returns: "BOOLEAN"}
}

// only limits a function to some dialects.
func only(write func(*writer, *syntax.Node) term, dialects ...string) func(*writer, *syntax.Node) term {
	return func(w *writer, n *syntax.Node) term {
		if !w.d.is(dialects...) {
			return w.refuse()
		}
		return write(w, n)
	}
}

// not negates what another function writes.
func not(write func(*writer, *syntax.Node) term) func(*writer, *syntax.Node) term {
	return func(w *writer, n *syntax.Node) term { return boolean("(NOT " + write(w, n).sql + ")") }
}

func conjunction(word string) func(*writer, *syntax.Node) term {
	return func(w *writer, n *syntax.Node) term {
		return boolean("(" + lists.Join(n.Children, " "+word+" ", w.condition) + ")")
	}
}

func writeNot(w *writer, n *syntax.Node) term {
	return boolean("(NOT " + w.condition(n.Children[0]) + ")")
}

func writeIsNull(w *writer, n *syntax.Node) term {
	t := w.term(n.Children[0])
	if t.kind == unknown {
		return w.refuse()
	}
	return boolean(w.d.isNull.apply(t.sql))
}

func writeCoalesce(w *writer, n *syntax.Node) term {
	if len(n.Children) < 2 {
		return w.refuse()
	}
	operands := alike(lists.Map(n.Children, w.value))
	t := w.unify(operands)
	t.sql = "coalesce(" + lists.Join(operands, ", ", w.branch) + ")"
	return t
}

func writeComparison(w *writer, n *syntax.Node) term {
	return w.compare(n.Left, n.Type, n.Right)
}

// writeDistinct takes only a comparison with a constant, as a source cannot join by this one.
func writeDistinct(w *writer, n *syntax.Node) term {
	if !w.d.is("postgres", "duckdb") || !n.Right.IsConstant() {
		return w.refuse()
	}
	return w.compare(n.Left, n.Type, n.Right)
}

func compareFreeNumerics(w *writer, n *syntax.Node) term {
	operands := lists.Map(n.Children, func(operand *syntax.Node) string {
		t := w.term(operand)
		if t.literal != nil && PlainNumber.MatchString(*t.literal) {
			return "(" + *t.literal + ")"
		}
		if t.kind != freeNumeric {
			w.refuse()
		}
		return t.sql
	})
	return boolean("(" + strings.Join(operands, strings.TrimPrefix(n.Name, "numeric")+" ") + ")")
}

func aggregateFreeNumerics(w *writer, n *syntax.Node, operand term) term {
	if operand.kind != freeNumeric {
		return w.refuse()
	}
	return operand.computed(w.aggregateCall(n, strings.TrimPrefix(n.Name, "numeric "), operand.sql))
}

// writeIn takes only a list of constants.
func writeIn(w *writer, n *syntax.Node) term {
	t := w.value(n.Children[0])
	var list []term
	for _, member := range n.Children[1:] {
		if syntax.IsNull(member) {
			continue
		}
		list = append(list, w.comparand(member, t))
		if list[len(list)-1].literal == nil {
			return w.refuse()
		}
	}
	if len(list) < len(n.Children)-1 {
		return boolean("(" + w.in(t, list, "").sql + " OR NULL)")
	}
	return w.in(t, list, "")
}

// writeArithmetic adds, subtracts or multiplies exact numbers.
func writeArithmetic(w *writer, n *syntax.Node) term {
	const maxScale = 30        // beyond which MySQL rounds
	const maxNarrowDigits = 18 // beyond which DuckDB fails, unless an operand has more
	if len(n.Children) != 2 {
		return w.refuse()
	}
	a := w.value(n.Children[0])
	b := w.value(n.Children[1])
	t := term{
		kind:   a.kind,
		digits: max(a.digits, b.digits) + 1,
		scale:  max(a.scale, b.scale),
	}
	if n.Name == "*" {
		t.digits, t.scale = a.digits+b.digits, a.scale+b.scale
	}
	if a.kind != b.kind {
		t.kind = change.Decimal
	} else if t.kind == change.Int {
		t.digits = max(a.digits, b.digits)
	}
	t.digits = min(t.digits, 38-t.scale)
	if t.scale > maxScale {
		return w.refuse()
	}
	left := w.operand(a)
	if w.d.is("duckdb") && t.kind == change.Decimal && t.digits+t.scale > maxNarrowDigits {
		left = fmt.Sprintf("CAST(%s AS DECIMAL(38,%d))", left, a.scale)
	}
	t.sql = "(" + left + " " + n.Name + " " + w.operand(b) + ")"
	return t
}

// aggregate writes the one operand of an aggregate, and leaves the call to write.
func aggregate(write func(w *writer, n *syntax.Node, operand term) term) func(*writer, *syntax.Node) term {
	return func(w *writer, n *syntax.Node) term {
		keys := w.groupKeys
		if keys == nil && n.Over == nil || n.Orders != nil || len(n.Children) > 1 {
			return w.refuse()
		}
		if n.Over == nil { // inside an aggregate over a group, all columns are in scope again
			w.groupKeys = nil
			defer func() { w.groupKeys = keys }()
		}
		operand := term{sql: "1", kind: change.Int}
		if len(n.Children) == 1 {
			operand = w.value(n.Children[0])
		}
		return write(w, n, operand)
	}
}

// aggregateCall writes FILTER as a CASE, which all databases have.
func (w *writer) aggregateCall(n *syntax.Node, name, operand string) string {
	if n.Filter != nil {
		operand = "CASE WHEN " + w.condition(n.Filter) + " THEN " + operand + " END"
	}
	return name + "(" + syntax.Keyword(n.Distinct, "DISTINCT ") + operand + ")" + w.over(n.Over)
}

func writeCount(w *writer, n *syntax.Node, operand term) term {
	count := term{kind: change.Int, digits: 19, notNull: true}
	switch {
	case n.Name == "count_star" && n.Filter == nil:
		count.sql = "count(*)" + w.over(n.Over)
	case n.Name == "count" && n.Distinct:
		count.sql = w.aggregateCall(n, "count", w.sortable(operand, w.d.textEquality))
	case operand.kind == unknown:
		return w.refuse()
	default:
		count.sql = w.aggregateCall(n, "count", operand.sql)
	}
	return count
}

func writeSum(w *writer, n *syntax.Node, operand term) term {
	sql := w.aggregateCall(n, "sum", operand.sql)
	switch {
	case operand.kind == change.Float:
		return term{sql: sql, kind: change.Float}
	case !IsExact(operand.kind):
		return w.refuse()
	}
	return term{
		sql:      w.d.widenSum.apply(sql),
		kind:     change.Decimal,
		digits:   38 - operand.scale,
		scale:    operand.scale,
		unsigned: w.d.hasUnsigned && operand.scale == 0 || operand.unsigned,
	}
}

func writeMinMax(w *writer, n *syntax.Node, operand term) term {
	if operand.kind == change.Bool || operand.kind == change.UUID || operand.kind == change.Text && w.d.NotUTF8 {
		return w.refuse()
	}
	if operand.kind == freeNumeric { // which the engine compares as text
		text := w.d.textOrder.apply("CAST(" + operand.sql + " AS text)")
		return operand.computed("CAST(" + w.aggregateCall(n, n.Name, text) + " AS numeric)")
	}
	sql := w.aggregateCall(n, n.Name, w.sortable(operand, w.d.textOrder))
	if operand.kind == change.Text {
		sql = w.d.textFromOrder.apply(sql)
	}
	return operand.computed(sql)
}
