package outbox

import (
	"reflect"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/kit/fileformat"
)

// PlainTable returns a definition as a Sink gets it: with the types that were asked for, and nothing of the source's
// engine or rule.
func PlainTable(def *change.Table) *change.Table {
	t := &change.Table{
		Name:        def.Name,
		Key:         def.Key,
		Transformed: &change.Transformed{As: def.Place(""), Mode: def.Mode()},
	}
	if def.Transformed != nil {
		t.Transformed.Lenient = def.Transformed.Lenient
		t.Transformed.Arrangement = def.Transformed.Arrangement
	}
	for _, c := range def.Columns {
		t.Columns = append(t.Columns, plainColumn(c))
	}
	return t
}

// plainColumn gives a column with a Logical type the Type of its portable text. It keeps the Logical type, in
// change.PortableSyntax, where that still says more.
func plainColumn(c change.Column) change.Column {
	plain := change.Column{Name: c.Name, Type: fit.Portable(c).Type}
	switch kind := plain.Type.Kind; {
	case c.Cast != nil:
		plain.Type = *c.Cast
		if c.Logical != nil {
			plain.Logical = change.ElasticDecimal(plain.Type)
		}
	case c.Masked || kind == change.Mixed || kind == change.Other:
		plain.Type = change.Type{Kind: change.Text}
	case c.Logical != nil && (kind == change.Decimal || kind != c.Logical.Kind):
		plain.Logical = c.Logical.In(change.PortableSyntax)
	}
	return plain
}

// withSourceSyntax returns a table from PlainTable whose nested values stay as the source has written them.
func withSourceSyntax(plain, source *change.Table) *change.Table {
	t := *plain
	t.Columns = slices.Clone(plain.Columns)
	for i, c := range t.Columns {
		if c.Meaning().Kind.Nested() {
			t.Columns[i].Logical = source.Columns[i].Logical
		}
	}
	return &t
}

// rewritesOf returns, for each column of a table from PlainTable, how the source's cells become its own. It returns nil
// if all stay as they are.
func rewritesOf(source, plain *change.Table) (rewrites []fit.Rewrite) {
	for col, c := range source.Columns {
		conversion := fit.Conversion{Type: c.Type}
		if !c.Masked && plain.Columns[col].Meaning().Syntax == change.PortableSyntax {
			conversion = fit.Portable(c)
		}
		rewrite := conversion.Rewrite
		if c.Cast != nil && !c.Cast.Holds(conversion.Type) {
			rewrite = thenCast(rewrite, *c.Cast)
		}
		if rewrite != nil && rewrites == nil {
			rewrites = make([]fit.Rewrite, len(source.Columns))
		}
		if rewrite != nil {
			rewrites[col] = rewrite
		}
	}
	return rewrites
}

// thenCast adds a cast to a Rewrite, which may be nil. Its result holds until the next call.
func thenCast(first fit.Rewrite, to change.Type) fit.Rewrite {
	notation := &fileformat.Notation{Type: to}
	var buffer []byte
	return func(v []byte) (_ []byte, reason string) {
		if first != nil {
			if v, reason = first(v); reason != "" {
				return nil, reason
			}
		}
		v, ok := notation.Convert(&buffer, v)
		if !ok {
			return nil, "is no " + to.String()
		}
		return v, ""
	}
}

// PlainCopy returns the rows of a copy as they are in a table from PlainTable.
func PlainCopy(b *change.Batch, def *change.Table) (*change.Batch, error) {
	return plainRows(b, def, 0, true, false)
}

// plainRows returns the rows from an offset on, as they are in a table from PlainTable. Unless they are of a copy, each
// has a time.
//
// A transform puts the cells that it has fetched for an update into the Before row. With keepFetched they stay there.
// Otherwise they move into the update.
func plainRows(b *change.Batch, def *change.Table, from uint64, copied, keepFetched bool) (*change.Batch, error) {
	rewrites := rewritesOf(b.Table, def)
	if copied && rewrites == nil {
		same := *b
		same.Table = def
		return &same, nil
	}
	// A table that a cascade changes is polled, so the cascades here only concern its parent.
	wanted := func(r change.Row) bool { return r.Op <= change.Truncate && (r.Commit == 0 || r.Commit >= from) }
	c := rowConverter{
		from:         b,
		to:           &change.Batch{Table: def},
		movesFetched: !keepFetched && len(def.Key) > 0,
		rewrites:     rewrites,
	}
	c.to.Grow(b.Len(), b.Size())
	now := time.Now().UnixMicro()
	for row, r := range b.Rows {
		needless := r.Op == change.Before && (!wanted(b.Rows[row+1]) || c.movesFetched && SameKey(b, row))
		if needless || !wanted(r) {
			continue
		}
		if err := c.addCells(row); err != nil {
			return nil, err
		}
		if r.At == 0 && !copied {
			r.At = now
		}
		c.to.End(r)
	}
	return c.to, nil
}

// rowConverter writes the rows of a source's batch into a batch of its PlainTable.
type rowConverter struct {
	from, to     *change.Batch
	movesFetched bool
	rewrites     []fit.Rewrite
}

func (c *rowConverter) addCells(row int) error {
	b := c.from
	takesFetched := c.movesFetched && row > 0 && b.Rows[row-1].Op == change.Before
	onlyKey := c.movesFetched && b.Rows[row].Op == change.Before
	for col := range c.to.Table.Columns {
		state, v := b.Cell(row, col)
		if state == change.Absent && takesFetched {
			state, v = b.Cell(row-1, col)
		} else if onlyKey && !slices.Contains(c.to.Table.Key, col) {
			state, v = change.Absent, nil
		}
		if v != nil && c.rewrites != nil && c.rewrites[col] != nil {
			var reason string
			if v, reason = c.rewrites[col](v); reason != "" {
				return fileformat.Unfit(b, row, col, reason)
			}
		}
		if v != nil {
			state = change.Value
		}
		c.to.Add(state, v)
	}
	return nil
}

// canFollow reports whether events of a new definition can follow those of the old, with no new copy.
func canFollow(was, now *change.Table) bool {
	a := PlainTable(was)
	b := PlainTable(now)
	if same := sameRows(a, b); same || now.Mode() != change.Append {
		return same
	}
	// A reader would not learn of a default in old rows, and would take a new name for a new column.
	return !slices.ContainsFunc(now.Columns, func(c change.Column) bool {
		at := was.Counterpart(now, c)
		return at < 0 && (c.Fill != nil || was.Column(c.Name) >= 0) || at >= 0 && was.Columns[at].Name != c.Name
	})
}

// sameRows reports whether two tables from PlainTable differ at most in the labels of their enums.
func sameRows(a, b *change.Table) bool {
	return a.SameRows(b) && slices.EqualFunc(a.Columns, b.Columns, func(x, y change.Column) bool {
		return reflect.DeepEqual(x.Logical.WithoutLabels(), y.Logical.WithoutLabels())
	})
}
