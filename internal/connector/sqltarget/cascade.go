package sqltarget

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// linkIndexes are what a table of another engine needs for cascades to find its rows.
func (s *shared) linkIndexes(def *change.Table) (indexes []change.Index) {
	for _, link := range def.Links {
		names := make([]string, len(link.Columns))
		for i, name := range link.Columns {
			names[i] = Ident(name)
		}
		list := strings.Join(names, ", ")
		index := change.Index{Name: "millrace_link_" + Digest(id(def.Name), list)[:8], Body: "(" + list + ")"}
		if !s.traits.Scans && !strings.HasPrefix(KeyList(def), list) && !slices.Contains(indexes, index) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// applyCascading queues changes among which there are cascades. The tables that
// these reach are changed in order, a stretch between two cascades at a time.
func (t *Target) applyCascading(ctx context.Context, batches []*change.Batch, care connector.Care) error {
	var reached, others []*change.Batch
	for _, b := range batches {
		if tb, err := t.layout(b.Table); err != nil {
			return err
		} else if tb.bound || slices.Contains(t.reached, b.Table) {
			reached = append(reached, b)
		} else {
			others = append(others, b)
		}
	}
	if err := t.applyPlain(ctx, others, care); err != nil {
		return err
	}
	for moves := interleave(reached); len(moves) > 0; {
		n, cascade := 1, moves[0].op() >= change.Sweep
		for n < len(moves) && cascade == (moves[n].op() >= change.Sweep) {
			n++
		}
		var err error
		if cascade {
			err = t.cascade(moves[:n])
		} else {
			err = t.applyPlain(ctx, gather(moves[:n]), care)
		}
		if moves = moves[n:]; err == nil && len(t.queue) >= maxQueue {
			err = t.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// gather puts changes back into batches.
func gather(moves []move) (batches []*change.Batch) {
	for _, m := range moves {
		at := slices.IndexFunc(batches, func(b *change.Batch) bool { return b.Table == m.batch.Table })
		if at < 0 {
			at, batches = len(batches), append(batches, &change.Batch{Table: m.batch.Table})
		}
		m.copyTo(batches[at])
	}
	return batches
}

// sweep is some cascades of one form.
type sweep struct {
	batch *change.Batch
	// find are the columns to look at; values and nulls are those to set.
	find, values, nulls []int
	rows                []int32
}

func sweepOf(m move) *sweep {
	s, old := &sweep{batch: m.batch, rows: []int32{m.row}}, int(m.row)
	if m.moved() {
		old--
	}
	for col := range m.batch.Table.Columns {
		if state, _ := m.batch.Cell(old, col); state != change.Absent {
			s.find = append(s.find, col)
		}
		if state, _ := m.batch.Cell(int(m.row), col); m.moved() && state == change.Null {
			s.nulls = append(s.nulls, col)
		} else if m.moved() && state != change.Absent {
			s.values = append(s.values, col)
		}
	}
	return s
}

// cascade queues adjacent cascades. Those that delete or set NULL give the same
// result in any order, so they go as sets.
func (t *Target) cascade(moves []move) error {
	var sweeps []*sweep
	open := 0
	for _, m := range moves {
		s := sweepOf(m)
		at := slices.IndexFunc(sweeps[open:], func(o *sweep) bool {
			return o.batch == s.batch && slices.Equal(o.find, s.find) && slices.Equal(o.nulls, s.nulls)
		})
		switch {
		case len(s.find) == 0:
		case len(s.values) > 0:
			sweeps = append(sweeps, s)
			open = len(sweeps)
		case at >= 0:
			sweeps[open+at].rows = append(sweeps[open+at].rows, m.row)
		default:
			sweeps = append(sweeps, s)
		}
	}
	for _, s := range sweeps {
		if err := t.sweep(s); err != nil {
			return err
		}
	}
	return nil
}

// reach is the rows of one table that a cascade changes: those whose columns
// find equal some values, which may be read from a relation.
type reach struct {
	*table
	find   []int
	from   string
	values []string
	also   string
	nested bool
	// set holds the new values of the columns cols; without any, the rows go.
	cols []int
	set  []string
}

// mostStatements bounds one cascade, whose paths may multiply. The source
// itself gives up below a depth of deepestCascade.
const mostStatements, deepestCascade = 200, 15

func (t *Target) sweep(s *sweep) error {
	tb, err := t.layout(s.batch.Table)
	if err != nil {
		return err
	}
	reassign, rows := len(s.values)+len(s.nulls) > 0, slices.Clone(s.rows)
	if reassign {
		for _, row := range s.rows {
			rows = append(rows, row-1)
		}
	}
	if _, p := tb.misfit(s.batch, rows); p != nil {
		return connector.Problemf(connector.Stale, "a foreign key changed its rows by a value that the target cannot hold").In(tb.def.Name)
	}
	params := append(tb.params(s.find, reassign), tb.params(s.values, false)...)
	many := len(s.rows) > 1
	from, exprs := t.dialect.Input(params, many)
	root := reach{table: tb, find: s.find, from: from, values: exprs[:len(s.find)], cols: slices.Concat(s.values, s.nulls)}
	root.set = slices.Concat(exprs[len(s.find):], slices.Repeat([]string{"NULL"}, len(s.nulls)))

	// Every statement has to use every parameter, if only for its type.
	for _, value := range exprs[len(s.find):] {
		root.also += " AND " + value + " IS NOT NULL"
	}

	count := 0
	queue := func(r reach, sql string, want int64) {
		count++
		t.push(Stmt{Template: &Template{SQL: sql, Params: params, Many: many}, Batch: s.batch, Rows: s.rows}, step{table: r.table, want: want})
	}
	var descend func(r reach, depth int) error
	descend = func(r reach, depth int) error {
		if guard := r.guard(); guard != "" {
			queue(r, guard, 0)
		}
		// The rows further down go first, while those that lead to them are there.
		for _, child := range t.reached {
			for _, link := range child.Links {
				if link.Parent != r.def.Name || depth == deepestCascade {
					continue
				}
				below, err := t.layout(child)
				if err != nil {
					return err
				} else if count > mostStatements {
					return connector.Problemf(connector.Stale, "its cascading foreign keys have too many paths to follow").In(tb.def.Name)
				}
				if next, ok := r.through(link, below); ok {
					if err := descend(next, depth+1); err != nil {
						return err
					}
				}
			}
		}
		queue(r, r.sql(), -1)
		return nil
	}
	return descend(root, 1)
}

// through returns the rows of a child that the change of r's rows reaches, if it reaches any.
func (r reach) through(link change.Link, child *table) (next reach, ok bool) {
	next = reach{table: child, nested: true}
	var list []string
	for i, name := range link.To {
		to, col := r.def.Column(name), child.def.Column(link.Columns[i])
		if to < 0 {
			return next, false
		}
		alias := fmt.Sprint("k", i)
		list = append(list, r.names("t.", []int{to})[0]+" AS "+alias)
		next.find, next.values = append(next.find, col), append(next.values, "p."+alias)
		if at := slices.Index(r.cols, to); at >= 0 {
			next.cols, next.set = append(next.cols, col), append(next.set, r.set[at])
		}
	}
	next.from = "(SELECT DISTINCT " + strings.Join(list, ", ") + " FROM " + r.quoted + " AS t" + clause(",", r.from) + " WHERE " + r.where() + ") AS p"
	action := link.OnDelete
	if len(r.cols) > 0 {
		action = link.OnUpdate
	}
	ok = action != "" && (len(r.cols) == 0 || len(next.cols) > 0)
	if action == change.SetNull {
		next.cols, next.set = next.find, slices.Repeat([]string{"NULL"}, len(next.find))
	}
	return next, ok
}

func (r reach) where() string { return r.match(r.find, r.values) + r.also }

func (r reach) sql() string {
	switch {
	case len(r.cols) > 0:
		return r.updateSQL(r.cols, r.set, r.from, r.where())
	case r.nested && r.traits.MySQL == nil:
		return r.deleteSQL("", "EXISTS (SELECT 1 FROM "+r.from+" WHERE "+r.where()+")")
	}
	return r.deleteSQL(r.from, r.where())
}

// guard returns a statement that touches the rows which the source may take
// for equal to the values while the target does not, or "" if there can be none.
func (r reach) guard() string {
	terms, needed := r.names("t.", r.find), false
	for i, col := range r.find {
		c := r.def.Columns[col]
		loose := slices.ContainsFunc(r.def.Links, func(l change.Link) bool { return l.Loose && slices.Contains(l.Columns, c.Name) })
		if !loose || c.Type.Kind != change.Text || r.to[col].Type.Kind != change.Text || r.native(r.def) && r.asWanted(r.def, c, r.to[col]) {
			terms[i] = r.match([]int{col}, r.values[i:])
			continue
		}
		needed = true
		terms[i] = fmt.Sprintf("(lower(rtrim(%s)) = lower(rtrim(%s)) OR %s OR %s)", terms[i], r.values[i],
			fmt.Sprintf(r.traits.NonASCII, terms[i]), fmt.Sprintf(r.traits.NonASCII, r.values[i]))
	}
	if !needed {
		return ""
	}
	return r.updateSQL(r.find[:1], r.names("t.", r.find[:1]), r.from, strings.Join(terms, " AND ")+" AND NOT ("+r.where()+")")
}
