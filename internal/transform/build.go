package transform

import (
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/problem"
)

// New checks a rule against a table, and works out the table that the target gets. hashKey is the key of the masks
// that hash.
func New(t *change.Table, r Rule, hashKey []byte) (*Transform, error) {
	r = r.withColumnTypes(t)
	keepsColumns := !r.changesColumns() && r.Source == "" && !r.breaksExpressions(t)
	s := &Transform{
		Def:         emptyTarget(t, r),
		origin:      t,
		rule:        r,
		hashKey:     hashKey,
		passThrough: keepsColumns && r.Where == "" && r.Mode == "" && !r.Lenient,
	}
	steps := []func() error{
		s.checkRule, s.addSourceColumns, s.addComputedColumns, s.castAndRename, s.addSourceName, s.checkNames,
		s.addIndexes, s.compileFilter,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if !s.passThrough {
		s.Def.Links = nil
	} else if r.Lower {
		s.Def.Links = r.foldLinks(t.Links)
	}
	return s, nil
}

// emptyTarget returns the target's table without its columns.
func emptyTarget(t *change.Table, r Rule) *change.Table {
	keyed := len(t.Key) > 0
	def := *t
	def.Columns = nil
	def.Key = make([]int, len(t.Key))
	def.Rule = nil
	def.Fingerprint = nil
	def.Transformed = &change.Transformed{
		Origin:      t,
		As:          r.Place(t),
		Mode:        r.Mode,
		Fivetran:    r.Fivetran,
		Lenient:     keyed && (r.Lenient || r.Peer || r.Where != ""),
		Filtered:    keyed && r.Where != "",
		Source:      r.Source,
		SourceInKey: r.SourceInKey,
		Peer:        r.Peer,
		Converted:   r.Converted,
		Arrangement: r.Arrangement,
	}
	return &def
}

// invalidf returns the problem of a rule that does not suit its table.
func (s *Transform) invalidf(format string, args ...any) *problem.Problem {
	name := s.origin.Name
	return problem.Newf(problem.Config, "%s: "+format, append([]any{name}, args...)...).In(name)
}

// checkRule fails if the rule names a column that the table lacks, or needs a key that it lacks.
func (s *Transform) checkRule() error {
	var names []string
	for _, c := range s.origin.Columns {
		names = append(names, c.Name)
	}
	for _, name := range s.rule.Columns() {
		if s.origin.Column(name) >= 0 {
			continue
		}
		// A mask that misses its column by a letter's case must not pass for a mask of another table.
		wrongCase := slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
		if wrongCase || !slices.Contains(s.rule.Optional, name) {
			return s.invalidf("it has no column %q", name).Fixf("name one of %s", strings.Join(names, ", "))
		}
	}
	if s.rule.Mode == change.SoftDelete && len(s.origin.Key) == 0 {
		return s.invalidf("it has no key, which a soft delete needs").
			Fixf("name one with --key, or use another mode, or leave the table out")
	}
	return nil
}

func (s *Transform) addColumn(c change.Column, out output) {
	s.Def.Columns = append(s.Def.Columns, c)
	s.outputs = append(s.outputs, out)
}

// addSourceColumns adds the source's columns that the rule keeps, with their masks.
func (s *Transform) addSourceColumns() error {
	for col, c := range s.origin.Columns {
		inKey := slices.Index(s.origin.Key, col)
		mask, masked := s.rule.Mask[c.Name]
		dropped := s.rule.drops(c.Name)
		switch {
		case inKey >= 0 && dropped:
			return s.invalidf("its key needs the column %s", c.Name).Fixf("keep it, if need be with the mask hash")
		case dropped:
			continue
		case inKey >= 0 && masked && !mask.Hash:
			return s.invalidf("that mask would make its keys equal").Fixf("give the column %s the mask hash", c.Name)
		case inKey >= 0:
			s.Def.Key[inKey] = len(s.Def.Columns)
		}
		c = s.relaxed(c)
		out := output{col: col}
		if !masked {
			s.addColumn(c, out)
			continue
		}
		if s.rule.sourceFilter != nil {
			_, out.alreadyMasked = s.rule.sourceFilter.Mask[c.Name]
		}
		s.keyMaskedAtSource = s.keyMaskedAtSource || out.alreadyMasked && inKey >= 0
		if err := s.addMaskedColumn(c, out, mask); err != nil {
			return err
		}
	}
	return nil
}

// relaxed returns a column without the constraints and defaults that transformed rows may not meet.
func (s *Transform) relaxed(c change.Column) change.Column {
	if !s.passThrough && c.Generated {
		c.Generated, c.Default = false, ""
	}
	if s.rule.Mode != "" || s.rule.Source != "" {
		c.NotNull = false
		c.Default = ""
		c.Identity = false
		c.Computed = false
	}
	return c
}

func (s *Transform) addComputedColumns() error {
	for _, name := range slices.Sorted(maps.Keys(s.rule.Compute)) {
		e, err := compile(s.origin, s.rule.Compute[name], false)
		if err != nil {
			return s.invalidf("the expression of %s: %v", name, err)
		}
		if !s.rule.Exact || s.rule.KeepsTypes {
			e.resultType = e.floatType
		}
		out := output{expr: e, computed: name}
		c := change.Column{Name: name, Type: e.resultType, Mapped: true}
		mask, masked := s.rule.Mask[name]
		if s.rule.Typed {
			c, out.verbatim = s.describeResult(c, e)
		}
		if !masked {
			s.addColumn(c, out)
		} else if err := s.addMaskedColumn(c, out, mask); err != nil {
			return err
		}
	}
	return nil
}

// castAndRename gives the columns the types and the names that the rule asks for.
func (s *Transform) castAndRename() error {
	for i := range s.Def.Columns {
		c := &s.Def.Columns[i]
		if text := s.rule.Types[c.Name]; text != "" {
			if err := s.retype(c, text); err != nil {
				return err
			}
		}
		if s.rule.Converted && c.Cast == nil {
			c.Cast = s.origin.IntendedType(*c)
		}
		c.Name = s.rule.ColumnName(c.Name)
		c.Inputs = slices.Clone(c.Inputs)
		for j, input := range c.Inputs {
			c.Inputs[j] = s.rule.ColumnName(input)
		}
	}
	return nil
}

// addSourceName adds the column that tells several sources' rows apart in one table.
func (s *Transform) addSourceName() error {
	if s.rule.Source == "" {
		return nil
	}
	if s.Def.Column(change.SourceColumn) >= 0 {
		return s.invalidf("it has a column %s already", change.SourceColumn).
			Fixf("%s", mode.AdviseRename(s.Def, change.SourceColumn))
	}
	if len(s.Def.Key) > 0 {
		s.Def.Key = append(s.Def.Key, len(s.Def.Columns))
	}
	c := change.Column{Name: change.SourceColumn, Type: change.Type{Kind: change.Text, Size: 64}, Mapped: true}
	s.addColumn(c, output{col: -1, sourceName: true})
	return nil
}

// checkNames fails if the rule gives two columns one name. Names that merely look alike are left to each target.
func (s *Transform) checkNames() error {
	if len(s.rule.Rename)+len(s.rule.Compute) == 0 && !s.rule.Lower {
		return nil
	}
	for i, c := range s.Def.Columns {
		if s.Def.Column(c.Name) < i {
			return s.invalidf("the target cannot tell column %q from another of that name", c.Name).
				Fixf("change rename or compute, or leave the source's column out with exclude: [%s]", c.Name)
		}
	}
	return nil
}

func (s *Transform) compileFilter() (err error) {
	if s.rule.Where == "" {
		return nil
	}
	s.filter, err = compile(s.origin, s.rule.Where, true)
	if err != nil {
		return s.invalidf("the filter: %v", err)
	}
	s.filteredAtSource = s.rule.sourceFilter != nil
	if !s.filteredAtSource {
		s.activeFilter = s.filter
	}
	return nil
}
