package dialect

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/syntax"
)

// Some forms repeat an operand, which doubles the SQL with each level of nesting.
const (
	// maxTermBytes bounds one expression, without its key lists.
	maxTermBytes = 1 << 20
	// maxWrittenBytes bounds the sum of all the expressions of a statement, inner ones included.
	maxWrittenBytes = 64 << 20
)

// Evaluator answers the questions that need DuckDB or a source.
type Evaluator interface {
	// Fold computes a constant expression. It returns nil if the result is NULL or an error.
	Fold(n *syntax.Node) *syntax.Node
	// RowCount computes a LIMIT or an OFFSET.
	RowCount(n *syntax.Node) (rows int64, known bool)
	// Indexed reports whether a column of the table that a leaf reads leads an index.
	Indexed(leaf *syntax.Node, col int) bool
	// Stopped reports whether the query has been cancelled.
	Stopped() bool
}

// writer writes one bound query in a dialect. After a refusal it goes on, and what it returns is void.
type writer struct {
	Evaluator
	d        *Dialect
	hideKeys bool
	failed   bool
	// tables counts the aliases given to tables.
	tables int
	// writtenBytes counts the bytes of all terms so far, and keyBytes those of the key lists among them.
	writtenBytes, keyBytes int
	// scope has the columns that are visible, by their bound names.
	scope map[string]term
	// groupKeys has the keys of GROUP BY, by fingerprint, while the clauses after it are written. It is nil otherwise.
	groupKeys map[string]term
}

// Of returns the dialect of a query's first table. It is nil for a cache.
func Of(q *syntax.Node) (d *Dialect) {
	q.Contains(func(n *syntax.Node) bool {
		t := TableOf(n)
		if t != nil {
			d = t.Dialect
		}
		return t != nil
	})
	return d
}

// Write returns the statement for a query whose tables are all at one backend, or false if the backend might give
// another answer than DuckDB. Columns are the query's own, and the statement has them as the backend returns them.
// With hideKeys, the statement is for display: it lacks the values of key lists.
func Write(e Evaluator, q *syntax.Node, columns []change.Column, hideKeys bool) (statement *change.Table, ok bool) {
	w := &writer{Evaluator: e, d: Of(q), hideKeys: hideKeys}
	statement = &change.Table{Columns: slices.Clone(columns)}
	if w.d == nil {
		q = q.Clone()
		syntax.DropUnusedColumns(q)
		statement.Query = syntax.Printer{Leaf: EngineLeaf, HideKeys: hideKeys}.Query(q)
		return statement, len(statement.Query) <= maxWrittenBytes
	}
	if q.Type != syntax.TypeSelect {
		q = syntax.Select(syntax.Outputs(q), syntax.DerivedTable(q))
	}
	sql, items := w.query(q, nil, w.resultColumn)
	for i := range statement.Columns {
		statement.Columns[i].Name = ""
		if !w.failed && items[i].column != nil {
			statement.Columns[i] = *items[i].column
		}
	}
	statement.Query = sql
	return statement, !w.failed
}

// resultColumn writes an item of the outermost query.
func (w *writer) resultColumn(_ int, t term) string {
	if t.kind == numericKey {
		return w.refuse().sql
	}
	if w.d.Untyped { // the sign keeps the driver from converting the value to the column's declared type
		return "+" + t.sql
	}
	if w.d.keepsTimeZone && t.kind == change.TimestampTZ {
		return w.d.toUTC.apply(t.sql)
	}
	return t.sql
}

func (w *writer) refuse() term {
	w.failed = true
	return term{}
}

// query writes a SELECT. Outer has the columns of the queries around it, and item writes each of its items.
func (w *writer) query(q *syntax.Node, outer map[string]term, item func(int, term) string) (sql string, items []term) {
	offsetOnly := q.Offset != nil && q.Limit == nil
	unsupported := q.GroupSets != nil || (q.Distinct || offsetOnly) && !w.d.is("postgres")
	if w.failed || q.Type != syntax.TypeSelect || unsupported {
		return w.refuse().sql, nil
	}
	defer func(terms, keys map[string]term) { w.scope, w.groupKeys = terms, keys }(w.scope, w.groupKeys)
	w.scope = map[string]term{}
	w.groupKeys = nil
	rest := " FROM " + w.from(q.From)
	maps.Copy(w.scope, outer)
	where := w.where(q.Where)
	if candidates := w.candidates(q, rest, where); candidates != "" {
		where = syntax.Clause("", where, " AND ") + candidates
	}
	rest += syntax.Clause(" WHERE ", where, "")
	if q.Grouped {
		rest += w.groupBy(q)
	}
	var list []string
	for i, n := range q.Items {
		t := w.value(n)
		list = append(list, item(i, t)+" AS "+n.Alias)
		items = append(items, t)
	}
	if q.Having != nil {
		rest += " HAVING " + w.condition(q.Having)
	}
	limit := w.limitClause(" LIMIT ", q.Limit)
	offset := w.limitClause(" OFFSET ", q.Offset)
	if w.d.offsetBeforeLimit {
		limit, offset = offset, limit
	}
	return "SELECT " + w.distinct(q) + strings.Join(list, ", ") + rest + w.orderBy(q.Orders) + limit + offset, items
}

// where writes a query's condition, if it has one. A part that can fail is tried only on the rows that pass the simple
// tests before it, whichever order the source would choose.
func (w *writer) where(n *syntax.Node) string {
	if n == nil {
		return ""
	}
	if !CanFail(n) {
		return w.condition(n)
	}
	var guards []string
	return lists.Join(syntax.Conjuncts(n), " AND ", func(c *syntax.Node) string {
		sql := w.condition(c)
		guarded := sql
		if guards != nil && CanFail(c) {
			guarded = "CASE WHEN " + strings.Join(guards, " AND ") + " THEN " + sql + " ELSE false END"
		}
		joins := c.Type == syntax.TypeEqual && !c.Left.IsConstant() && !c.Right.IsConstant()
		if !joins && !c.Contains(syntax.IsSubquery) {
			guards = append(guards, sql)
		}
		if len(guarded) > maxTermBytes+w.keyBytes {
			return w.refuse().sql
		}
		return guarded
	})
}

// distinct writes DISTINCT ON, whose keys have to be spelled as ORDER BY has them.
func (w *writer) distinct(q *syntax.Node) string {
	if !q.Distinct {
		return ""
	}
	if q.DistinctOn == nil {
		return w.refuse().sql
	}
	keys := lists.Join(q.DistinctOn, ", ", func(n *syntax.Node) string { return w.key(n, w.d.textOrder) })
	return "DISTINCT ON (" + keys + ") "
}

// key writes an expression that rows are sorted or told apart by.
func (w *writer) key(n *syntax.Node, text template) string {
	t := w.value(n)
	if t.literal != nil {
		return w.refuse().sql
	}
	return w.sortable(t, text)
}

// groupBy writes GROUP BY. After it, only its keys are in scope.
func (w *writer) groupBy(q *syntax.Node) string {
	keys := map[string]term{}
	sql := lists.Join(q.Groups, ", ", func(n *syntax.Node) string {
		t := w.value(n)
		by := w.sortable(t, w.d.textEquality)
		if t.literal != nil {
			w.refuse()
		} else if w.d.hidesGroupKeys && (by != t.sql || strings.HasPrefix(by, "(") || n.ColumnID() == "") {
			t.sql = "min(" + t.sql + ")"
		} else if by != t.sql {
			t.sql = by
		}
		t.indexable = ""
		keys[syntax.Fingerprint(n)] = t
		return by
	})
	if len(q.Groups) == 0 && !slices.ContainsFunc(q.Items, (*syntax.Node).HasAggregate) {
		w.refuse()
	}
	w.groupKeys = keys
	return syntax.Clause(" GROUP BY ", sql, "")
}

func (w *writer) orderBy(orders []*syntax.Node) string {
	return syntax.Clause(" ORDER BY ", lists.Join(orders, ", ", func(o *syntax.Node) string {
		t := w.value(o.Expression)
		sql := w.sortable(t, w.d.textOrder) + syntax.Keyword(o.Descending, " DESC")
		switch {
		case t.literal != nil || t.kind == change.Text && w.d.NotUTF8:
			return w.refuse().sql
		case t.notNull || w.d.nullIsLeast && w.sortsNullsAsAsked(o): // so that an index can serve
			return sql
		case w.d.hasNullsLast:
			return sql + map[bool]string{true: " NULLS FIRST", false: " NULLS LAST"}[o.NullsFirst]
		}
		return w.d.isNull.apply(t.sql) + syntax.Keyword(o.NullsFirst, " DESC") + ", " + sql
	}), "")
}

func (w *writer) limitClause(word string, n *syntax.Node) string {
	if n == nil {
		return ""
	}
	if rows, known := w.RowCount(n); known {
		return word + strconv.FormatInt(rows, 10)
	}
	return w.refuse().sql
}

// from writes a table reference, and brings its columns into scope.
func (w *writer) from(n *syntax.Node) string {
	w.tables++
	name := "t" + strconv.Itoa(w.tables)
	switch table := TableOf(n); {
	case table != nil:
		for i, id := range n.ColumnNames {
			c := &table.Def.Columns[i]
			if id != "" {
				w.scope[id] = w.column(name+"."+w.d.quoteName(c.Name), c, table.Columns[i])
			}
		}
		return table.Relation + " AS " + name
	case n.IsDerivedTable():
		sql, items := w.derived(n.Subquery)
		ids := syntax.Outputs(n.Subquery)
		for i, t := range items {
			id := ids[i]
			t.sql, t.literal = name+"."+id, nil
			if t.indexable != "" && w.d.keepsCollation {
				t.indexable = t.sql
			} else {
				t.indexable = ""
			}
			w.scope[id] = t
		}
		return "(" + sql + ") AS " + name
	case n.Type != syntax.TypeJoin || n.JoinType != "INNER" && n.JoinType != "LEFT":
		return w.refuse().sql
	}
	left := w.from(n.Left)
	right := w.from(n.Right)
	on := "1 = 1"
	if n.Right.Type == syntax.TypeJoin {
		right = "(" + right + ")"
	}
	if n.Condition != nil {
		on = w.condition(n.Condition)
	}
	if n.JoinType == "INNER" {
		return left + " JOIN " + right + " ON " + on
	}
	for _, id := range syntax.TableColumns(n.Right) {
		t := w.scope[id]
		t.notNull = false
		w.scope[id] = t
	}
	return left + " LEFT JOIN " + right + " ON " + on
}

func (w *writer) derived(q *syntax.Node) (sql string, items []term) {
	if !w.nests(q) {
		return w.refuse().sql, nil
	}
	if q.Type == syntax.TypeSelect {
		return w.query(q, nil, func(_ int, t term) string { return t.sql })
	}
	arms := make([][]term, len(syntax.Outputs(q)))
	sql = lists.Join(q.Children, " "+q.SetType+syntax.Keyword(q.All, " ALL")+" ", func(branch *syntax.Node) string {
		if branch.Type != syntax.TypeSelect || branch.HasLimit() || branch.Orders != nil || branch.Barrier {
			branch = syntax.Select(syntax.Outputs(branch), syntax.DerivedTable(branch))
		}
		sql, _ := w.query(branch, nil, func(i int, t term) string {
			arms[i] = append(arms[i], t)
			if !q.IsUnionAll() {
				w.comparable(t, "")
			}
			return w.branch(t)
		})
		return sql
	})
	for _, terms := range arms {
		items = append(items, w.unify(terms))
	}
	return sql, items
}

// nests reports whether a query may be a part of another. An order without a limit would be lost there.
func (w *writer) nests(q *syntax.Node) bool {
	if q.Barrier || q.Orders != nil && !q.HasLimit() && !q.Distinct {
		return false
	}
	return w.d.is("postgres") || !q.HasLimit() && (q.Type == syntax.TypeSelect || q.IsUnionAll())
}

// subquery writes a subquery in an expression.
func (w *writer) subquery(n *syntax.Node) term {
	q, outer := n.Subquery, w.scope
	// In MySQL a key of only outer columns would make the outer query aggregate.
	groupsByOuter := slices.ContainsFunc(q.Groups, func(key *syntax.Node) bool {
		return slices.ContainsFunc(syntax.OuterColumns(key), func(id string) bool { return outer[id].sql != "" })
	})
	runsForEachRow := n.SubqueryType == "SCALAR" || q.HasLimit() || q.Distinct
	if groupsByOuter || !w.nests(q) || runsForEachRow && !w.runsInLinearTime(q) {
		return w.refuse()
	}
	if w.groupKeys != nil { // not all databases let a subquery see the keys of GROUP BY
		outer = nil
	}
	var sought term
	if n.Child != nil {
		sought = w.value(n.Child)
	}
	sql, items := w.query(q, outer, func(_ int, t term) string {
		t.literal = nil
		if n.Child != nil { // the sought value may be a literal too
			return w.forEquality(t, sought)
		}
		return t.sql
	})
	switch {
	case w.failed:
	case n.SubqueryType == "EXISTS":
		return boolean("EXISTS (" + sql + ")")
	case len(items) != 1:
	// SQLite would take the first of several rows.
	case n.SubqueryType == "SCALAR" && (q.Grouped && q.Groups == nil || w.d.is("postgres", "mysql")):
		return items[0].computed("(" + sql + ")")
	case n.Comparison == syntax.TypeEqual && sameFamily(sought, items[0]):
		return boolean("(" + w.forEquality(sought, items[0]) + " IN (" + sql + "))")
	}
	return w.refuse()
}
