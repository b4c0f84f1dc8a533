package binder

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// unnamed is the name of a target that has none.
const unnamed = "?column?"

func (b *binder) expr(n *pg.Node, sc *scope) builtin.Expr { return b.named(n, sc).Expr }

func (b *binder) exprs(all []*pg.Node, sc *scope) []builtin.Expr {
	return lists.Map(all, func(n *pg.Node) builtin.Expr { return b.expr(n, sc) })
}

// target binds an expression, and gives it the name that PostgreSQL would.
func (b *binder) target(n *pg.Node, sc *scope) builtin.Field {
	f := b.named(n, sc)
	f.Name = cmp.Or(f.Name, fallbackName(n))
	return f
}

// fallbackName is that of an expression which has no column or function to be named after.
func fallbackName(n *pg.Node) string {
	switch n := n.Node.(type) {
	case *pg.Node_TypeCast:
		words := Words(n.TypeCast.TypeName.Names)
		return words[len(words)-1]
	case *pg.Node_CaseExpr:
		return "case"
	case *pg.Node_CollateClause:
		return fallbackName(n.CollateClause.Arg)
	case *pg.Node_AIndirection:
		return fallbackName(n.AIndirection.Arg)
	}
	return unnamed
}

// named binds an expression, and returns it with the name of its column or function, if it has one.
func (b *binder) named(n *pg.Node, sc *scope) builtin.Field {
	defer b.locate(n)
	if b.stopped() {
		return builtin.Field{Expr: builtin.Untyped(nil)}
	}
	f := b.namedConstruct(n, sc)
	for _, node := range f.Nodes() {
		b.measure(node)
	}
	if b.Err != nil {
		return builtin.Field{Expr: builtin.Untyped(nil)}
	}
	return f
}

func (b *binder) namedConstruct(node *pg.Node, sc *scope) builtin.Field {
	switch n := node.Node.(type) {
	case *pg.Node_ColumnRef:
		words := Words(n.ColumnRef.Fields)
		if last := len(words) - 1; words[last] == "" && last > 0 {
			return builtin.Field{Name: words[last-1], Expr: b.wholeRow(b.table(words[:last], sc))}
		}
		column := b.column(words, sc)
		b.operand(column.Expr)
		return column
	case *pg.Node_FuncCall:
		return b.call(n.FuncCall, sc)
	case *pg.Node_TypeCast:
		return b.cast(n.TypeCast, sc)
	case *pg.Node_CollateClause:
		return b.collate(n.CollateClause, sc)
	case *pg.Node_AIndirection:
		return b.indirection(n.AIndirection, sc)
	case *pg.Node_SubLink:
		return b.subquery(n.SubLink, sc)
	case *pg.Node_CaseExpr:
		return b.caseExpr(n.CaseExpr, sc)
	case *pg.Node_SqlvalueFunction:
		return b.keyword(n.SqlvalueFunction)
	case *pg.Node_AExpr:
		return builtin.Field{
			Name: syntax.Keyword(n.AExpr.Kind == pg.A_Expr_Kind_AEXPR_NULLIF, "nullif"),
			Expr: b.operator(n.AExpr, sc),
		}
	case *pg.Node_CoalesceExpr:
		return builtin.Field{Name: "coalesce", Expr: b.Coalesce(b.scalars(n.CoalesceExpr.Args, sc, "COALESCE")...)}
	case *pg.Node_MinMaxExpr:
		name := strings.ToLower(strings.TrimPrefix(n.MinMaxExpr.Op.String(), "IS_"))
		return builtin.Field{Name: name, Expr: b.Extreme(name, b.exprs(n.MinMaxExpr.Args, sc))}
	case *pg.Node_AArrayExpr:
		return builtin.Field{Name: "array", Expr: b.array(n.AArrayExpr, nil, sc)}
	case *pg.Node_RowExpr:
		return builtin.Field{Name: "row", Expr: b.row(n.RowExpr, sc)}
	case *pg.Node_GroupingFunc:
		return builtin.Field{Name: "grouping", Expr: b.groupingFunction(n.GroupingFunc, sc)}
	}
	return builtin.Field{Expr: b.unnamedConstruct(node, sc)}
}

func (b *binder) unnamedConstruct(node *pg.Node, sc *scope) builtin.Expr {
	switch n := node.Node.(type) {
	case *pg.Node_AConst:
		return b.constant(n.AConst)
	case *pg.Node_ParamRef:
		return b.parameter(int(n.ParamRef.Number))
	case *pg.Node_BoolExpr:
		return b.logic(n.BoolExpr, sc)
	case *pg.Node_NullTest:
		return b.TestNull(strings.ReplaceAll(n.NullTest.Nulltesttype.String(), "_", " "), b.expr(n.NullTest.Arg, sc))
	case *pg.Node_BooleanTest:
		return b.truthTest(n.BooleanTest, sc)
	}
	return b.refuseNode(node)
}

// constructNames has the words for the nodes that have no translation.
var constructNames = map[string]string{
	"range_table_sample": "TABLESAMPLE", "range_table_func": "XMLTABLE", "xml_expr": "XML", "xml_serialize": "XML",
	"named_arg_expr": "a named argument", "set_to_default": "DEFAULT",
}

func (b *binder) refuseNode(n *pg.Node) builtin.Expr {
	message := n.ProtoReflect()
	name := string(message.WhichOneof(message.Descriptor().Oneofs().Get(0)).Name())
	return b.Refuse(cmp.Or(constructNames[name], strings.ToUpper(name)))
}

// scalars binds the alternatives of a construct that may leave some of them uncomputed.
func (b *binder) scalars(all []*pg.Node, sc *scope, construct string) []builtin.Expr {
	sets := sc.sets
	bound := b.exprs(all, sc)
	if sc.sets > sets {
		b.Failf(queryapi.Unsupported, "set-returning functions are not allowed in %s", construct)
	}
	return bound
}

var wholeNumber = regexp.MustCompile(`^-?\d+$`)

func (b *binder) constant(c *pg.A_Const) builtin.Expr {
	switch v := c.Val.(type) {
	case nil:
		return builtin.Untyped(nil)
	case *pg.A_Const_Sval:
		return builtin.Untyped(&v.Sval.Sval)
	case *pg.A_Const_Boolval:
		return builtin.BoolConstant(v.Boolval.Boolval)
	case *pg.A_Const_Ival:
		return builtin.IntConstant(int(v.Ival.Ival))
	case *pg.A_Const_Fval:
		base := datum.Decimal
		if n, err := strconv.ParseInt(v.Fval.Fval, 10, 64); err == nil && wholeNumber.MatchString(v.Fval.Fval) {
			base = datum.Int8
			if n == int64(int32(n)) {
				base = datum.Int4
			}
		}
		return b.Cast(builtin.Untyped(&v.Fval.Fval), datum.Of(base))
	}
	return b.Refuse("a string of bits")
}

// MaxParameters is what the protocol can count.
const MaxParameters = 1<<16 - 1

func (b *binder) parameter(number int) builtin.Expr {
	switch {
	case b.inMacro() && number <= len(b.arguments):
		return b.arguments[number-1]
	case b.inMacro():
		return builtin.Untyped(nil)
	case number < 1 || number > MaxParameters || number > len(b.options.Parameters) && !b.options.Describing:
		return b.Failf(queryapi.UndefinedParameter, "there is no parameter $%d", number)
	}
	for len(b.parameters) < number {
		b.parameters = append(b.parameters, datum.Type{})
	}
	value := builtin.Untyped(nil)
	if number <= len(b.options.Parameters) {
		value = builtin.Untyped(b.options.Parameters[number-1].Value)
		value.JSON = b.options.Parameters[number-1].JSON
	}
	if t := b.parameters[number-1]; t.Base != "" {
		return b.Cast(value, t)
	}
	value.Infer = func(t datum.Type) { b.parameters[number-1] = t }
	return value
}

func (b *binder) logic(n *pg.BoolExpr, sc *scope) builtin.Expr {
	word := strings.TrimSuffix(n.Boolop.String(), "_EXPR")
	operands := lists.Map(b.exprs(n.Args, sc), func(e builtin.Expr) builtin.Expr {
		return b.Coerce(e, datum.Bool, word)
	})
	switch word {
	case syntax.TypeAnd:
		return builtin.All(operands...)
	case syntax.TypeOr:
		return builtin.Any(operands...)
	}
	return builtin.Not(operands[0])
}

func (b *binder) truthTest(n *pg.BooleanTest, sc *scope) builtin.Expr {
	words := strings.ReplaceAll(n.Booltesttype.String(), "_", " ")
	condition := b.Coerce(b.expr(n.Arg, sc), datum.Bool, words)
	if test, isUnknown := strings.CutSuffix(words, "UNKNOWN"); isUnknown {
		return b.TestNull(test+"NULL", condition)
	}
	test := syntax.TypeNotDistinct
	if strings.Contains(words, "NOT") {
		test = syntax.TypeDistinct
	}
	return builtin.Is(condition, test, strings.HasSuffix(words, "TRUE"))
}

// unqualified returns the name of a function, an operator or a type, which has to be one of PostgreSQL's own.
func (b *binder) unqualified(name []*pg.Node) string {
	words := Words(name)
	last := len(words) - 1
	if last > 0 && !slices.Contains([]string{"pg_catalog", "information_schema"}, words[last-1]) {
		b.Failf(queryapi.UndefinedFunction, "%s does not exist", strings.Join(words, "."))
	}
	return words[last]
}

func (b *binder) operator(n *pg.A_Expr, sc *scope) builtin.Expr {
	symbol := b.unqualified(n.Name)
	if n.Lexpr == nil {
		return b.Apply(symbol, b.expr(n.Rexpr, sc))
	}
	left := b.expr(n.Lexpr, sc)
	if list := n.Rexpr.GetList(); list != nil {
		return b.listOperator(symbol, b.repeatable(left, "IN or BETWEEN"), b.exprs(list.Items, sc))
	}
	right := b.expr(n.Rexpr, sc)
	switch n.Kind {
	case pg.A_Expr_Kind_AEXPR_OP_ANY, pg.A_Expr_Kind_AEXPR_OP_ALL:
		return b.Quantify(symbol, n.Kind == pg.A_Expr_Kind_AEXPR_OP_ALL, b.repeatable(left, "ANY or ALL"), right)
	case pg.A_Expr_Kind_AEXPR_DISTINCT:
		return b.Compare(syntax.TypeDistinct, left, right)
	case pg.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		return b.Compare(syntax.TypeNotDistinct, left, right)
	case pg.A_Expr_Kind_AEXPR_NULLIF:
		return b.NullIf(b.repeatable(left, "NULLIF"), right)
	}
	return b.Operate(symbol, left, right)
}

// repeatable refuses an operand that changes each time, for a construct that would compute it more than once.
func (b *binder) repeatable(e builtin.Expr, construct string) builtin.Expr {
	for _, n := range e.Nodes() {
		if n.Contains(isRandom) {
			const format = "a random value as the operand of %s is not supported"
			return b.Fail(queryapi.Errorf(queryapi.Unsupported, format, construct).Fixf("compute it in a subquery"))
		}
	}
	return e
}

func isRandom(n *syntax.Node) bool { return n.Volatile && !isSet(n) }

// listOperator binds IN and BETWEEN, which the grammar names =, <>, and by their words.
func (b *binder) listOperator(name string, left builtin.Expr, list []builtin.Expr) builtin.Expr {
	between := func(lower, upper builtin.Expr) builtin.Expr {
		return builtin.All(b.Compare(">=", left, lower), b.Compare("<=", left, upper))
	}
	var test builtin.Expr
	switch {
	case name == "=" || name == "<>":
		test = b.In(left, list)
	case strings.HasSuffix(name, "SYMMETRIC"):
		test = builtin.Any(between(list[0], list[1]), between(list[1], list[0]))
	default:
		test = between(list[0], list[1])
	}
	if name == "<>" || strings.HasPrefix(name, "NOT") {
		return builtin.Not(test)
	}
	return test
}

func (b *binder) caseExpr(n *pg.CaseExpr, sc *scope) builtin.Field {
	var conditions, results []builtin.Expr
	var subject builtin.Expr
	if n.Arg != nil {
		subject = b.repeatable(b.Resolve(b.expr(n.Arg, sc)), "CASE")
	}
	for _, item := range n.Args {
		pair := b.scalars([]*pg.Node{item.GetCaseWhen().Expr, item.GetCaseWhen().Result}, sc, "CASE")
		if n.Arg != nil {
			pair[0] = b.Compare("=", subject, pair[0])
		}
		conditions = append(conditions, b.Coerce(pair[0], datum.Bool, "CASE/WHEN"))
		results = append(results, pair[1])
	}
	otherwise := builtin.Field{Expr: builtin.Untyped(nil)}
	if n.Defresult != nil {
		otherwise = b.named(n.Defresult, sc)
	}
	return builtin.Field{Name: otherwise.Name, Expr: b.Case(conditions, append(results, otherwise.Expr))}
}

// array binds ARRAY[…]. A cast around it gives the type of its elements.
func (b *binder) array(n *pg.A_ArrayExpr, to *datum.Type, sc *scope) builtin.Expr {
	elements := b.exprs(n.Elements, sc)
	switch {
	case elements == nil && to == nil:
		return b.Failf("42P18", "cannot determine type of empty array")
	case elements == nil:
		return builtin.Constant(to.Bare(), []any{})
	case to != nil && !slices.ContainsFunc(elements, func(e builtin.Expr) bool { return e.Type.Array }):
		elements = lists.Map(elements, func(e builtin.Expr) builtin.Expr { return b.Cast(e, to.Element()) })
	}
	return b.Array(elements)
}

func (b *binder) row(n *pg.RowExpr, sc *scope) builtin.Expr {
	fields := b.targetList(lists.Map(n.Args,
		func(arg *pg.Node) *pg.ResTarget { return &pg.ResTarget{Val: arg, Location: -1} }), sc)
	for i := range fields {
		fields[i].Name = "f" + strconv.Itoa(i+1)
	}
	if fields == nil {
		return b.Refuse("an empty row")
	}
	return builtin.Record(fields)
}

// indirection binds subscripts and the fields of records. It leaves a star to the select list.
func (b *binder) indirection(n *pg.A_Indirection, sc *scope) builtin.Field {
	f := b.named(n.Arg, sc)
	optional := func(n *pg.Node) *builtin.Expr {
		if n == nil {
			return nil
		}
		return new(b.expr(n, sc))
	}
	for i, step := range n.Indirection {
		index := step.GetAIndices()
		switch {
		case index == nil && f.Fields == nil:
			f.Expr = b.Failf(queryapi.TypeMismatch, "the type %s has no fields", f.Type)
		case step.GetAStar() != nil:
		case index == nil:
			f = b.field(f.Fields, step.GetString_().Sval)
		case i > 0 && n.Indirection[i-1].GetAIndices() != nil && !f.Type.Is(datum.JSONB):
			f.Expr = b.Fail(datum.ErrDimensions)
		case index.IsSlice:
			f.Expr = b.Slice(f.Expr, optional(index.Lidx), optional(index.Uidx))
		default:
			f.Expr = b.Subscript(f.Expr, b.expr(index.Uidx, sc))
		}
	}
	return f
}

// collate takes the collations that compare by code point, as all text does.
func (b *binder) collate(n *pg.CollateClause, sc *scope) builtin.Field {
	f := b.named(n.Arg, sc)
	if name := b.unqualified(n.Collname); !slices.Contains([]string{"default", "C", "POSIX", "ucs_basic"}, name) {
		f.Expr = b.Refuse("the collation " + name)
	}
	return f
}

// keyword binds a function that needs no parentheses.
func (b *binder) keyword(n *pg.SQLValueFunction) builtin.Field {
	name := strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(n.Op.String(), "SVFOP_"), "_N"))
	base, isClock := map[string]datum.Base{
		"current_date": datum.Date, "current_timestamp": datum.ZonedTime, "localtimestamp": datum.LocalTime,
		"localtime": datum.Time,
	}[name]
	if !isClock {
		value, exists := b.macro(name)
		if !exists {
			value = b.Refuse(name)
		}
		return builtin.Field{Name: name, Expr: value}
	}
	now := b.Cast(b.Apply("now"), datum.Of(base))
	if n.Typmod >= 0 {
		now = b.RoundSeconds(now, int(n.Typmod))
	}
	return builtin.Field{Name: name, Expr: now}
}
