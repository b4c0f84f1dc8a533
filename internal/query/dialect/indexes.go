package dialect

import (
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/syntax"
)

// IndexQuery returns a statement for the names of the columns that lead a table's ordered indexes, or "" if the
// database cannot be asked.
func (d *Dialect) IndexQuery(table change.Name) string {
	if d.indexQuery == "" {
		return ""
	}
	return fill(d.indexQuery, []string{syntax.QuoteText(table.Schema), syntax.QuoteText(table.Table)})
}

const (
	postgresIndexes = `SELECT a.attname FROM pg_catalog.pg_index i
		JOIN pg_catalog.pg_class t ON t.oid = i.indrelid JOIN pg_catalog.pg_namespace n ON n.oid = t.relnamespace
		JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid JOIN pg_catalog.pg_am m ON m.oid = x.relam
		JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid AND a.attnum = i.indkey[0]
		WHERE n.nspname = $1 AND t.relname = $2 AND m.amname = 'btree' AND i.indisvalid AND i.indpred IS NULL`
	mysqlIndexes = `SELECT column_name FROM information_schema.statistics
		WHERE table_schema = $1 AND table_name = $2 AND seq_in_index = 1 AND index_type = 'BTREE'
		AND column_name IS NOT NULL`
)

// leadsIndex reports whether an expression is a column of one of from's tables that leads an index.
func (w *writer) leadsIndex(from, n *syntax.Node) bool {
	return n.ColumnID() != "" && from.Contains(func(leaf *syntax.Node) bool {
		col := slices.Index(leaf.ColumnNames, n.ColumnID())
		return TableOf(leaf) != nil && col >= 0 && w.Indexed(leaf, col)
	})
}

// runsInLinearTime reports whether a subquery costs the source less than a scan for each row around it. The
// engine turns such a subquery into a join.
func (w *writer) runsInLinearTime(q *syntax.Node) bool {
	outer := syntax.OuterColumns(q)
	if outer == nil || w.d.indexQuery == "" {
		return true
	}
	seeks := func(column, value *syntax.Node) bool {
		return !value.IsConstant() && lists.Subset(syntax.OuterColumns(value), outer) && w.leadsIndex(q.From, column)
	}
	return slices.ContainsFunc(syntax.Conjuncts(q.Where), func(c *syntax.Node) bool {
		return c.Type == syntax.TypeEqual && (seeks(c.Left, c.Right) || seeks(c.Right, c.Left))
	})
}

// candidates returns a condition that holds for the rows that a query with ORDER BY and LIMIT returns, or "" if none
// would help. An index cannot give NULLs at the other end than its own. So the source finds the keys of the first rows
// with a value and of the first rows without, each by the index, and sorts only those.
func (w *writer) candidates(q *syntax.Node, from, where string) string {
	table := TableOf(q.From)
	keepsRows := !q.Grouped && !q.Distinct && !q.Contains(syntax.IsWindow) && !q.Contains(syntax.IsSubquery)
	if table == nil || q.Limit == nil || q.Orders == nil || !keepsRows || w.d.indexQuery == "" {
		return ""
	}
	first := *q.Orders[0]
	sorted := w.scope[first.Expression.ColumnID()]
	nullable := sorted.sql != "" && !sorted.notNull && sorted.kind != change.Text
	optionalKey := slices.ContainsFunc(table.Def.Key, func(col int) bool { return !table.Def.Columns[col].NotNull })
	if !nullable || w.sortsNullsAsAsked(&first) || len(table.Def.Key) == 0 || optionalKey ||
		!w.leadsIndex(q.From, first.Expression) {
		return ""
	}
	rows, _ := w.RowCount(q.Limit) // limitClause refuses what is not known
	skipped, _ := w.RowCount(q.Offset)
	key := lists.Join(table.Def.Key, ", ", func(col int) string { return w.d.quoteName(table.Def.Columns[col].Name) })
	part := func(test string, orders []*syntax.Node) string {
		return "(SELECT " + key + from + " WHERE " + syntax.Clause("", where, " AND ") + test + w.orderBy(orders) +
			" LIMIT " + strconv.FormatInt(rows+skipped, 10) + ")"
	}
	first.NullsFirst = !first.NullsFirst
	valued := part(sorted.sql+" IS NOT NULL", slices.Concat([]*syntax.Node{&first}, q.Orders[1:]))
	missing := part(w.d.isNull.apply(sorted.sql), q.Orders[1:])
	return "(" + key + ") IN (SELECT * FROM (" + valued + " UNION ALL " + missing + ") AS candidates)"
}

// sortsNullsAsAsked reports whether an item of ORDER BY has NULLs where the database and its indexes have them.
func (w *writer) sortsNullsAsAsked(o *syntax.Node) bool {
	return (o.NullsFirst == o.Descending) != w.d.nullIsLeast
}
