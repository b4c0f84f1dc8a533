package transform

import (
	"bytes"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
)

// Transform is a rule, checked against a table.
type Transform struct {
	// Def is the table that the target gets, and outputs says where each of its columns comes from.
	Def     *change.Table
	outputs []output
	// origin is the source's table.
	origin  *change.Table
	rule    Rule
	hashKey []byte
	// filter is the rule's. activeFilter is the same, or nil if a source filter has applied it already.
	filter, activeFilter *expression
	// passThrough means that rows keep their columns and values, and mirror the source's.
	passThrough bool
	// filteredAtSource means that a source filter has applied the filter.
	filteredAtSource bool
	// keyMaskedAtSource means that a source filter has masked the key, so the source cannot be asked for rows.
	keyMaskedAtSource bool
	// masksKey is set in such a source filter, which therefore sends along the cells that an update lacks.
	masksKey bool
}

// output is where a column's values come from: a column of the source, or else an expression.
type output struct {
	col  int
	mask *Mask
	expr *expression
	// computed is the name that the rule gives expr. verbatim means that expr only names a column.
	computed string
	verbatim bool
	// hashType is the type of the values of a mask that hashes.
	hashType change.Type
	// alreadyMasked means that a source filter has applied the mask. nulled means that this source filter hides the
	// column.
	alreadyMasked, nulled bool
	// sourceName is set for change.SourceColumn.
	sourceName bool
}

// Origin returns the source's column whose values a column of Def has, or -1.
func (s *Transform) Origin(col int) int {
	if out := s.outputs[col]; out.mask == nil && out.expr == nil {
		return out.col
	}
	return -1
}

// Inputs names the source's columns that a column of Def is made of, and reports whether a mask hides their values.
func (s *Transform) Inputs(col int) (names []string, masked bool) {
	out := s.outputs[col]
	switch {
	case out.expr != nil:
		for _, input := range out.expr.cols {
			names = append(names, s.origin.Columns[input].Name)
		}
	case !out.sourceName:
		names = []string{s.origin.Columns[out.col].Name}
	}
	return names, out.mask != nil
}

// shows reports whether a column of the source arrives as it is.
func (s *Transform) shows(col int) bool {
	return slices.ContainsFunc(s.outputs, func(out output) bool { return out == output{col: col} })
}

// checkNotExposed fails if next, which is the same rule on a later definition, shows a column that s hides.
func (s *Transform) checkNotExposed(next *Transform) error {
	if s == nil || next == nil || !bytes.Equal(s.origin.Rule, next.origin.Rule) {
		return nil
	}
	was, now := s.origin, next.origin
	for col, c := range was.Columns {
		at := now.Counterpart(was, c)
		// Without numbers, a rename looks like one column going and another coming.
		if at < 0 && (c.ID == 0 || was.ID != now.ID) {
			at = slices.IndexFunc(now.Columns, func(d change.Column) bool { return was.Column(d.Name) < 0 })
		}
		if at >= 0 && !s.shows(col) && next.shows(at) {
			return problem.Newf(problem.Config,
				"the column %s of %s, which a rule hides, seems to be called %s now",
				c.Name, now.Name, now.Columns[at].Name).
				In(now.Name).
				Fixf("change the rule to say what becomes of %s", now.Columns[at].Name)
		}
	}
	return nil
}

// expressionInputs lists the IDs of the columns that the expressions read.
func (s *Transform) expressionInputs() (ids []int) {
	for _, out := range append(slices.Clone(s.outputs), output{expr: s.filter}) {
		for i := 0; out.expr != nil && i < len(out.expr.cols); i++ {
			ids = append(ids, s.origin.Columns[out.expr.cols[i]].ID)
		}
	}
	return ids
}

// readsSameTexts reports whether the columns that are masked, or that expressions read, write each value in a later
// definition as they did. A number that has gained digits after the point does not.
func (s *Transform) readsSameTexts(next *Transform) bool {
	inputs := s.expressionInputs()
	for col, was := range s.origin.Columns {
		at := next.origin.Counterpart(s.origin, was)
		if at < 0 || next.origin.Columns[at].Type.Scale == was.Type.Scale {
			continue
		}
		masked := slices.ContainsFunc(s.outputs, func(out output) bool { return out.mask != nil && out.col == col })
		if masked || slices.Contains(inputs, was.ID) {
			return false
		}
	}
	return true
}

// Filters reports whether some rows may be left out.
func (s *Transform) Filters() bool { return s.filter != nil }
