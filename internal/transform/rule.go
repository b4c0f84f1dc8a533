package transform

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/change"
)

// Rule says how one table is transformed. It names columns as the source does. It is stored with the table's record,
// under the state's version.
type Rule struct {
	Where   string            `json:"where,omitempty"`
	Include []string          `json:"include,omitempty"`
	Exclude []string          `json:"exclude,omitempty"`
	Rename  map[string]string `json:"rename,omitempty"`
	Types   map[string]string `json:"types,omitempty"`
	Compute map[string]string `json:"compute,omitempty"`
	Mask    map[string]Mask   `json:"mask,omitempty"`
	// TypesBySource has types for the columns that Types does not name, by their types at the source.
	TypesBySource map[string]string `json:"types_by_source,omitempty"`
	// Optional lists the columns named above that the table need not have.
	Optional []string `json:"optional,omitempty"`
	// Exact is set if the expressions do arithmetic. A table whose stored rule lacks Exact was copied with floats, and
	// has its computed numbers in columns of doubles and bigints. KeepsTypes keeps those types, for its past rows.
	Exact      bool `json:"exact,omitempty"`
	KeepsTypes bool `json:"keeps_types,omitempty"`
	// Typed is set if the rule changes any column. Masked and computed columns then keep their types, and the table its
	// indexes. A table whose stored rule lacks Typed was copied with its hashes and constants as text.
	Typed bool `json:"typed,omitempty"`
	// KeptHashes has the type of a column's hashes, where past rows have another than the column's type would give.
	KeptHashes map[string]change.Type `json:"kept_hashes,omitempty"`
	// KeyID identifies the key of the hashes, so that a change of key is noticed.
	KeyID string `json:"key_id,omitempty"`
	// Schema and Table replace the parts of the name.
	Schema   string      `json:"schema,omitempty"`
	Table    string      `json:"table,omitempty"`
	Mode     change.Mode `json:"mode,omitempty"`
	Fivetran bool        `json:"fivetran,omitempty"`
	// Arrangement is as in change.Transformed.
	Arrangement *change.Arrangement `json:"arrangement,omitempty"`
	// TargetSchema is the schema of a table without a Schema. Lower gives lower case to the names that the rule keeps.
	TargetSchema string `json:"target_schema,omitempty"`
	Lower        bool   `json:"lower,omitempty"`
	// Converted is as in change.Transformed.
	Converted bool `json:"converted,omitempty"`
	// Lenient is for a capture that cannot tell an insert from an update.
	Lenient bool `json:"lenient,omitempty"`
	// These are as in change.Transformed.
	Source      string `json:"source,omitempty"`
	SourceInKey bool   `json:"source_in_key,omitempty"`
	Peer        bool   `json:"peer,omitempty"`
	// InHub marks a source filter that a hub applies, and not an agent.
	InHub bool `json:"in_hub,omitempty"`
	// sourceFilter is the part that the source has applied already, if any.
	sourceFilter *Rule
	// computesOtherTypes is set by Resolve if Exact changes the type of a column.
	computesOtherTypes bool
}

// Columns lists the source's columns that the rule names outside expressions.
func (r Rule) Columns() []string {
	names := slices.Concat(r.Include, r.Exclude, slices.Sorted(maps.Keys(r.Rename)), slices.Sorted(maps.Keys(r.Types)),
		slices.Sorted(maps.Keys(r.Mask)))
	return slices.DeleteFunc(names, func(name string) bool {
		return r.Compute[name] != "" && !slices.Contains(r.Exclude, name)
	})
}

func (r Rule) changesColumns() bool { return len(r.Columns())+len(r.Compute)+len(r.TypesBySource) > 0 }

func (r Rule) drops(column string) bool {
	return slices.Contains(r.Exclude, column) || len(r.Include) > 0 && !slices.Contains(r.Include, column)
}

// Of returns a table's rule and its source filter. Either may be nil.
func Of(def *change.Table) (rule, sourceFilter *Rule) {
	var stored struct {
		Rule         *Rule `json:"shape"`
		SourceFilter *Rule `json:"sieve"`
	}
	_ = json.Unmarshal(def.Rule, &stored) // a table without a rule leaves both nil
	if stored.Rule != nil {
		stored.Rule.sourceFilter = stored.SourceFilter
	}
	return stored.Rule, stored.SourceFilter
}

// Hashes reports whether the rule needs a key.
func (r Rule) Hashes() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Mask)), func(m Mask) bool { return m.Hash })
}
