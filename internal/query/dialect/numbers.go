package dialect

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// withScale returns an exact number as a numeric of PostgreSQL's that is shown with so many digits after its point.
func withScale(t term, scale int) string {
	return fmt.Sprintf("round(CAST(%s AS numeric), %d)", t.sql, scale)
}

// round has PostgreSQL cast an exact number to fewer places, or to a float where DuckDB finds the nearest one too.
func (w *writer) round(t, to term) term {
	const exactDigits = 15
	switch {
	case t.kind == change.Decimal && to.kind == change.Decimal && to.digits > t.digits:
		to.sql = withScale(t, to.scale)
	case to.kind == change.Float && (t.kind == change.Int || t.digits+t.scale <= exactDigits):
		to.sql = "CAST(" + t.sql + " AS float8)"
	default:
		return w.refuse()
	}
	return to
}

// numberCall is an operator on integers or floats that Go computes.
type numberCall struct {
	symbol      string
	onFloats    bool
	left, right *syntax.Node
}

func numberCallOf(n *syntax.Node) (_ numberCall, found bool) {
	onFloats := strings.HasPrefix(n.Form, "CAST("+queryapi.FloatCallback+"(")
	if !onFloats && !strings.HasPrefix(n.Form, "CAST("+queryapi.IntegerCallback+"(") || n.Children[0].Text == nil {
		return numberCall{}, false
	}
	symbol, err := strconv.Atoi(*n.Children[0].Text)
	return numberCall{string(rune(symbol)), onFloats, n.Children[1], n.Children[2]}, err == nil
}

func (c numberCall) divisor() *syntax.Node {
	if c.symbol == "/" || c.symbol == "%" {
		return c.right
	}
	return nil
}

func divisorOf(call builtin.GoCall) *syntax.Node {
	if call.Signature == numericQuotient || call.Signature == numericRemainder {
		return call.Args[1].Node
	}
	return nil
}

// dividesByZero reports whether a divisor is the constant zero. A source might fail on that before it has a row.
func dividesByZero(w *writer, divisor *syntax.Node) bool {
	if divisor == nil {
		return false
	}
	text, isConstant := w.constantText(divisor)
	return isConstant && strings.Trim(text, "-0.") == ""
}

// integerDivision has each dialect's operator for a quotient that is cut towards zero.
var integerDivision = map[string]string{"postgres": "/", "duckdb": "//", "mysql": "DIV"}

func (w *writer) numberCall(c numberCall) term {
	a := w.value(c.left)
	b := w.value(c.right)
	switch {
	case dividesByZero(w, c.divisor()):
	case c.onFloats && w.d.is("postgres") && a.kind == change.Float && b.kind == change.Float:
		return term{sql: "(" + a.sql + " " + c.symbol + " " + b.sql + ")", kind: change.Float}
	case c.onFloats || a.kind != change.Int || b.kind != change.Int || integerDivision[w.d.name] == "":
	// The others take a division by zero for NULL.
	case w.d.is("postgres") || b.literal != nil && *b.literal != "-1":
		symbol := c.symbol
		if symbol == "/" {
			symbol = integerDivision[w.d.name]
		}
		sql := "(" + w.operand(a) + " " + symbol + " " + w.operand(b) + ")"
		return term{sql: sql, kind: change.Int, digits: max(a.digits, b.digits)}
	}
	return w.refuse()
}

// writeSpread writes a variance or a standard deviation of floats. That of exact numbers is made of sums.
func writeSpread(w *writer, n *syntax.Node, operand term) term {
	if !w.d.is("postgres") || operand.kind != change.Float {
		return w.refuse()
	}
	return term{sql: w.aggregateCall(n, n.Name, operand.sql), kind: change.Float}
}

// CanFail reports whether n has a call that may be sent to a source and that fails on ordinary values, as a division by
// a column does. A query's other conditions may be there to keep such values from the call, so a source must not be
// given the call without them.
func CanFail(n *syntax.Node) bool {
	return n.Contains(func(m *syntax.Node) bool {
		var divisor *syntax.Node
		if call, found := builtin.GoCallOf(m); found && call.Signature == textInput {
			return true
		} else if found {
			divisor = divisorOf(call)
		} else if call, found := numberCallOf(m); found {
			divisor = call.divisor()
		}
		return divisor != nil && !divisor.IsConstant()
	})
}
