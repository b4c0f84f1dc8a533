// Package rules turns what a user asks for into one stored rule for each table.
//
// A user picks tables with a Selection, and describes them with a list of Rules, each of which applies to the tables
// that its pattern matches. A Set merges the rules that match one table. A Resolver then checks the merged rule against
// the table's columns and the source's abilities, and attaches it to the definition as a Resolved rule.
//
// The target stores that definition. So the planner notices any later change of the user's rules by comparing bytes,
// and has the table copied again. Nothing here reads from a server.
package rules

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/transform"
)

// Rule is what a user asks for the tables that a pattern matches. Later rules add to earlier ones. If the pattern has
// wildcards, a table need not have the columns that the rule names.
type Rule struct {
	Pattern string
	// Query defines a table that the source does not have. Pattern is then its name.
	Query string
	// Key applies to tables that have none. Under an exact name it also replaces a table's own key.
	Key     []string
	Polling Polling
	// MaxDeletes is the greatest share of a table's rows that one poll may delete. Zero is no limit.
	MaxDeletes float64
	Transform  transform.Rule
	// OwnNames takes back an earlier rule's Fivetran.
	OwnNames bool
	Names    Names
}

// Mirror is the mode of a rule that takes back an earlier rule's mode.
const Mirror change.Mode = "mirror"

// Set is a list of rules, with their patterns compiled.
type Set struct {
	rules    []Rule
	patterns []pattern
}

// NewSet compiles the patterns of rules.
func NewSet(rules []Rule) Set {
	s := Set{rules: rules}
	for _, r := range rules {
		s.patterns = append(s.patterns, newPattern(r.Pattern))
	}
	return s
}

// Hides reports whether any rule keeps values or rows from the target.
func (s Set) Hides() bool {
	return slices.ContainsFunc(s.rules, func(r Rule) bool { return r.Transform.Hides() })
}

// Hashes reports whether any rule masks a column by its hash.
func (s Set) Hashes() bool {
	return slices.ContainsFunc(s.rules, func(r Rule) bool { return r.Transform.Hashes() })
}

// KeepPastRows reports whether any rule asks for a mode other than a mirror.
func KeepPastRows(rules []Rule) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool {
		return r.Transform.Mode != "" && r.Transform.Mode != Mirror
	})
}

// For merges the rules that match a table, and adds what the rules of its ancestors hide. The result has a Pattern only
// if a rule names the table exactly.
func (s Set) For(def *change.Table) Rule {
	merged := Rule{Polling: Polling{Method: Auto}}
	for i, r := range s.rules {
		switch {
		case s.patterns[i].matches(def.Name, defaultSchemaOf(def)):
			merged.add(r, def)
		case slices.ContainsFunc(def.Ancestors, s.patterns[i].matchesAncestor):
			inherit(&merged.Transform, r.Transform)
		}
	}
	if merged.Transform.Mode == Mirror || merged.Transform.Mode == "" {
		merged.Transform.Mode = ""
		merged.Transform.Fivetran = false
	}
	merged.Transform.TypesBySource = merged.Transform.UsedSourceTypes(def)
	return merged
}

// Comparable returns the part of a table's rules whose change has the table copied again.
func (s Set) Comparable(def *change.Table, maskKey string) Rule {
	r := s.For(def)
	r.Pattern = ""
	r.MaxDeletes = 0
	if r.Polling.Method == Log {
		r.Polling.Method = Auto
	} else if r.Transform.Hashes() {
		r.Transform.KeyID = maskKey
	}
	for i, rule := range s.rules {
		if s.patterns[i].matches(def.Name, def.Name.Schema) {
			r.Query += rule.Query
		}
	}
	return r
}

// add merges in a later rule that matches the table.
func (r *Rule) add(later Rule, def *change.Table) {
	t := &r.Transform
	named := later.Transform.Columns()
	if exact(later.Pattern) {
		r.Pattern = later.Pattern
		t.Optional = slices.DeleteFunc(t.Optional, func(name string) bool { return slices.Contains(named, name) })
	} else {
		t.Optional = append(t.Optional, named...)
	}
	fillsMissingKey := len(def.Key) == 0 && def.ColumnIndexes(later.Key) != nil
	if later.Key != nil && (exact(later.Pattern) || fillsMissingKey) {
		r.Key = later.Key
	}
	r.Polling = r.Polling.overriddenBy(later.Polling)
	r.MaxDeletes = cmp.Or(later.MaxDeletes, r.MaxDeletes)

	addHiding(t, later.Transform)
	t.Rename = union(t.Rename, later.Transform.Rename)
	t.Types = union(t.Types, later.Transform.Types)
	t.TypesBySource = union(t.TypesBySource, later.Transform.TypesBySource)
	t.Compute = union(t.Compute, later.Transform.Compute)
	t.Source = cmp.Or(later.Transform.Source, t.Source)
	t.SourceInKey = t.SourceInKey || later.Transform.SourceInKey
	t.Peer = t.Peer || later.Transform.Peer
	t.Schema = cmp.Or(later.Transform.Schema, t.Schema)
	t.TargetSchema = cmp.Or(later.Transform.TargetSchema, t.TargetSchema)
	r.Names = cmp.Or(later.Names, r.Names)
	t.Table = cmp.Or(later.Transform.Table, t.Table)
	t.Mode = cmp.Or(later.Transform.Mode, t.Mode)
	t.Arrangement = cmp.Or(later.Transform.Arrangement, t.Arrangement)
	t.Fivetran = t.Fivetran && !later.OwnNames || later.Transform.Fivetran
}

// addHiding adds the filter, the masks and the choice of columns of another rule.
func addHiding(r *transform.Rule, other transform.Rule) {
	if r.Where != "" && other.Where != "" {
		r.Where = "(" + r.Where + ") && (" + other.Where + ")"
	}
	r.Where = cmp.Or(r.Where, other.Where)
	r.Include = append(r.Include, other.Include...)
	r.Exclude = append(r.Exclude, other.Exclude...)
	r.Mask = union(r.Mask, other.Mask)
}

// inherit adds what an ancestor's rule hides, and weakens no mask. The columns become optional, as that rule may name
// some which only the ancestor computes.
func inherit(r *transform.Rule, ancestor transform.Rule) {
	ancestor.Mask = maps.Clone(ancestor.Mask)
	maps.DeleteFunc(ancestor.Mask, func(name string, _ transform.Mask) bool {
		return r.Secrecy(name) == transform.Erased
	})
	addHiding(r, ancestor)
	masked := slices.Sorted(maps.Keys(ancestor.Mask))
	r.Optional = slices.Concat(r.Optional, ancestor.Include, ancestor.Exclude, masked)
}

func union[V any](a, b map[string]V) map[string]V {
	if a == nil {
		return maps.Clone(b)
	}
	maps.Copy(a, b)
	return a
}

// Queries returns the tables that rules define by a query.
func (s Set) Queries(defaultSchema string) map[change.Name]string {
	queries := map[change.Name]string{}
	for _, r := range s.rules {
		if r.Query == "" {
			continue
		}
		name := change.Name{Schema: defaultSchema, Table: r.Pattern}
		if schema, table, dotted := strings.Cut(r.Pattern, "."); dotted {
			name = change.Name{Schema: schema, Table: table}
		}
		queries[name] = strings.TrimRight(r.Query, "; \n\t")
	}
	return queries
}

// WithoutChangeTables leaves out the tables that only serve the capture of others, unless a rule names them.
func (s Set) WithoutChangeTables(names []change.Name, defaultSchema string) []change.Name {
	if !slices.ContainsFunc(s.rules, func(r Rule) bool { return r.Polling.Changes != "" }) {
		return names
	}
	ruleFor := func(name change.Name) Rule {
		return s.For(&change.Table{Name: name, DefaultSchema: name.Schema == defaultSchema})
	}
	isChangeTable := map[change.Name]bool{}
	for _, name := range names {
		if polling := ruleFor(name).Polling; polling.Method == ChangeTable {
			isChangeTable[polling.ChangeTable(name)] = true
		}
	}
	return slices.DeleteFunc(names, func(name change.Name) bool {
		return isChangeTable[name] && ruleFor(name).Pattern == ""
	})
}

// CheckColumns finds the columns that a rule with wildcards names, and that none of its tables has. Those are most
// likely mistyped. Only a rule that matches a table for which isNew holds is checked, as a column may be dropped later.
func (s Set) CheckColumns(tables []*change.Table, isNew func(*change.Table) bool) (problems []*problem.Problem) {
	for i, r := range s.rules {
		columns := slices.Concat(r.Transform.Columns(), r.Key)
		if exact(r.Pattern) || len(columns) == 0 {
			continue
		}
		matched := slices.DeleteFunc(slices.Clone(tables), func(def *change.Table) bool {
			return !s.patterns[i].matches(def.Name, defaultSchemaOf(def))
		})
		if !slices.ContainsFunc(matched, isNew) {
			continue
		}
		for _, column := range columns {
			if !slices.ContainsFunc(matched, func(def *change.Table) bool { return def.Column(column) >= 0 }) {
				problems = append(problems,
					problem.Newf(problem.Config, "no table in %s has a column %q", r.Pattern, column).
						Fixf("name it as the source does, or take it out of the rule"))
			}
		}
	}
	return problems
}

// CheckSourceTypes warns of the source's types that a rule maps, and that no column of some tables has.
func (s Set) CheckSourceTypes(tables []*change.Table) (problems []*problem.Problem) {
	for _, r := range s.rules {
		for _, name := range slices.Sorted(maps.Keys(r.Transform.TypesBySource)) {
			hasType := func(c change.Column) bool { return transform.HasSourceType(c, name) }
			hasColumn := func(def *change.Table) bool { return slices.ContainsFunc(def.Columns, hasType) }
			if !slices.ContainsFunc(tables, hasColumn) {
				const cause = "the channel's types map %q, and no column has that type at the source"
				problems = append(problems, problem.Newf(problem.Warning, cause, name).
					Fixf("name the type as the source does; or, for one column, use the types of its table"))
			}
		}
	}
	return problems
}

// LimitDeletes fails if more of a table's rows are gone than its rule allows.
func (s Set) LimitDeletes(def *change.Table, gone, rows int64) error {
	share := s.For(def).MaxDeletes
	if share <= 0 || float64(gone) <= share*float64(rows) {
		return nil
	}
	const cause = "%d of the %d rows of %s are gone at the source, which is more than max_deletes allows; " +
		"nothing was changed"
	return problem.Newf(problem.Failed, cause, gone, rows, def.Name).
		Fixf("if that is right, run millrace refresh for the table, or raise the limit")
}
