package shape

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm"

	"github.com/millrace/millrace/internal/change"
)

// expression is one in expr-lang over the columns of a table.
type expression struct {
	program *vm.Program
	// cols are the columns that it reads.
	cols  []int
	gives change.Type
}

// zeroOf is a value of the Go type that a kind has in expressions.
func zeroOf(kind change.Kind) any {
	switch kind {
	case change.Bool:
		return false
	case change.Int:
		return 0
	case change.Float, change.Decimal:
		return 0.0
	case change.Date, change.Timestamp, change.TimestampTZ:
		return time.Time{}
	default:
		return ""
	}
}

// compile checks an expression by the columns' types, then builds it without them, as any value may be NULL.
func compile(t *change.Table, source string, condition bool) (*expression, error) {
	env := map[string]any{}
	for _, c := range t.Columns {
		env[c.Name] = zeroOf(c.Type.Kind)
	}
	// A copy and a change of one row have to give one result.
	common := []expr.Option{expr.DisableBuiltin("now"), expr.Timezone("UTC")}
	checked, err := expr.Compile(source, append(common, expr.Env(env), expr.Optimize(false))...)
	if err != nil {
		line, _, _ := strings.Cut(err.Error(), "\n")
		return nil, fmt.Errorf("%s. Fix: write it in expr-lang, over the source's columns", line)
	}
	e, result := &expression{gives: change.Type{Kind: change.Text}}, checked.Node().Type()
	switch kind := result.Kind(); {
	case condition && kind != reflect.Bool && kind != reflect.Interface:
		return nil, fmt.Errorf("it gives %s, not true or false", result)
	case kind == reflect.Bool:
		e.gives = change.Type{Kind: change.Bool}
	case result == reflect.TypeFor[int]():
		e.gives = change.Type{Kind: change.Int, Size: 8}
	case kind == reflect.Float64:
		e.gives = change.Type{Kind: change.Float, Size: 8}
	case result == reflect.TypeFor[time.Time]():
		e.gives = change.Type{Kind: change.TimestampTZ, Scale: 6}
	case kind != reflect.String && kind != reflect.Interface:
		return nil, fmt.Errorf("it gives %s, which no column holds", result)
	}
	p := &nullable{table: t}
	for _, c := range t.Columns {
		common = append(common, expr.DisableBuiltin(c.Name))
	}
	e.program, err = expr.Compile(source, append(common, expr.Patch(p), expr.Optimize(false))...)
	e.cols = p.cols
	return e, err
}

// nullable makes NULL spread through operators and functions as in SQL, and notes the columns that are read.
type nullable struct {
	table  *change.Table
	cols   []int
	serial int
}

func (p *nullable) Visit(node *ast.Node) {
	var operands []*ast.Node
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if n.Value == "$env" {
			p.cols = p.table.All()
		} else if col := p.table.Column(n.Value); col >= 0 && !slices.Contains(p.cols, col) {
			p.cols = append(p.cols, col)
		}
	case *ast.BinaryNode:
		switch n.Operator {
		case "==", "!=", "??":
		case "&&", "and", "||", "or":
			// NULL is neither true nor false, so it decides nothing that the other side does.
			decisive := n.Operator == "||" || n.Operator == "or"
			p.bind(node, []*ast.Node{&n.Left, &n.Right}, func(v []ast.Node) ast.Node {
				decides := &ast.BinaryNode{Operator: "||", Left: equals(v[0], &ast.BoolNode{Value: decisive}), Right: equals(v[1], &ast.BoolNode{Value: decisive})}
				return &ast.ConditionalNode{Cond: decides, Exp1: &ast.BoolNode{Value: decisive}, Exp2: unlessNull(v, &ast.BoolNode{Value: !decisive})}
			})
		default:
			operands = []*ast.Node{&n.Left, &n.Right}
		}
	case *ast.UnaryNode:
		operands = []*ast.Node{&n.Node}
	case *ast.ConditionalNode:
		n.Cond = equals(n.Cond, &ast.BoolNode{Value: true})
	case *ast.SliceNode:
		operands = []*ast.Node{&n.Node}
	case *ast.BuiltinNode:
		for i, argument := range n.Arguments {
			if _, closure := argument.(*ast.PredicateNode); !closure && n.Name != "type" {
				operands = append(operands, &n.Arguments[i])
			}
		}
	case *ast.CallNode:
		if method, ok := n.Callee.(*ast.MemberNode); ok {
			operands = []*ast.Node{&method.Node}
		}
	}
	if inner := *node; operands != nil {
		p.bind(node, operands, func(v []ast.Node) ast.Node { return unlessNull(v, inner) })
	}
}

// bind replaces a node by a body in which some operands are variables, so that each is computed once.
func (p *nullable) bind(node *ast.Node, operands []*ast.Node, body func(variables []ast.Node) ast.Node) {
	var variables []ast.Node
	var lets []*ast.VariableDeclaratorNode
	for _, operand := range operands {
		p.serial++
		name := "millrace " + strconv.Itoa(p.serial)
		lets = append(lets, &ast.VariableDeclaratorNode{Name: name, Value: *operand})
		*operand, variables = &ast.IdentifierNode{Value: name}, append(variables, &ast.IdentifierNode{Value: name})
	}
	inner := body(variables)
	for _, let := range slices.Backward(lets) {
		let.Expr, inner = inner, let
	}
	*node = inner
}

func equals(a, b ast.Node) ast.Node { return &ast.BinaryNode{Operator: "==", Left: a, Right: b} }

func unlessNull(values []ast.Node, result ast.Node) ast.Node {
	for _, v := range values {
		result = &ast.ConditionalNode{Cond: equals(v, &ast.NilNode{}), Exp1: &ast.NilNode{}, Exp2: result}
	}
	return result
}

// run evaluates the expression for a row. Its errors quote no value, which may be one to hide.
func (e *expression) run(b *change.Batch, row int) (any, error) {
	env := make(map[string]any, len(e.cols))
	for _, col := range e.cols {
		c := b.Table.Columns[col]
		_, v := b.Cell(row, col)
		if v != nil && padded.MatchString(c.Native) {
			v = v[:len(bytes.TrimRight(v, " "))]
		}
		value, err := valueOf(c.Type.Kind, v)
		if env[c.Name] = value; err != nil {
			return nil, fmt.Errorf("its column %s has a value that expressions cannot hold", c.Name)
		}
	}
	result, err := expr.Run(e.program, env)
	if err != nil {
		return nil, fmt.Errorf("the expression %s fails", e.program.Source().String())
	}
	return result, nil
}

// padded matches the types whose spaces at the end do not count.
var padded = regexp.MustCompile(`^(character(\(|$)|bpchar)`)

func valueOf(kind change.Kind, v []byte) (any, error) {
	if v == nil {
		return nil, nil
	}
	switch text := string(v); zeroOf(kind).(type) {
	case bool:
		return text == "t", nil
	case int:
		return strconv.Atoi(text)
	case float64:
		return strconv.ParseFloat(text, 64)
	case time.Time:
		if kind == change.Date {
			return time.Parse(time.DateOnly, text)
		}
		return time.Parse(time.DateTime, strings.TrimSuffix(text, "+00"))
	default:
		return text, nil
	}
}

// spell appends a result as a cell, or returns nil for NULL.
func spell(dst []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return nil
	case bool:
		return append(dst, strconv.FormatBool(v)[0])
	case float64:
		return change.AppendFloat(dst, v, 'g', 64)
	case time.Time:
		return append(v.UTC().AppendFormat(dst, "2006-01-02 15:04:05.999999"), "+00"...)
	}
	return fmt.Append(dst, value)
}
