package dialect

import (
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/syntax"
)

// window writes a rank, or an aggregate over a window. Only PostgreSQL is sent one.
func (w *writer) window(n *syntax.Node) term {
	write := functions[n.Name].write
	switch {
	case !w.d.is("postgres") || n.Distinct:
	case n.Name == "row_number, rank, dense_rank() int8":
		name, _, _ := strings.Cut(n.Form, "$")
		return term{sql: name + "()" + w.over(n.Over), kind: change.Int, digits: 19, notNull: true}
	case write != nil:
		return write(w, n)
	}
	return w.refuse()
}

// over writes the OVER clause of a call, if it has one. Only a frame of ROWS may have offsets.
func (w *writer) over(window *syntax.Node) string {
	if window == nil {
		return ""
	}
	if window.Children != nil && !strings.HasPrefix(window.Form, "ROWS") {
		return w.refuse().sql
	}
	partitions := lists.Join(window.Groups, ", ", func(n *syntax.Node) string { return w.key(n, w.d.textEquality) })
	frame := fill(window.Form, lists.Map(window.Children, func(n *syntax.Node) string { return w.limitClause("", n) }))
	return " OVER (" + syntax.Clause("PARTITION BY ", partitions, "") + w.orderBy(window.Orders) + " " + frame + ")"
}
