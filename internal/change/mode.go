package change

import "cmp"

// Mode is how a target keeps changes. The empty one is a mirror.
type Mode string

// The other modes.
const (
	SoftDelete Mode = "soft-delete"
	History    Mode = "history"
	Append     Mode = "append"
)

// Transformed tells a target how a rule has derived a table from the source's own.
type Transformed struct {
	// Origin is the source's own definition.
	Origin *Table `json:"origin"`
	// As is the table's name in the target. Without a schema it is in the default one.
	As   Name `json:"as"`
	Mode Mode `json:"mode,omitempty"`
	// Fivetran gives the mode's columns the names and conventions of that product.
	Fivetran bool `json:"fivetran,omitempty"`
	// Lenient means that an update or delete may be of a row that the target
	// lacks, and an insert of one that it has.
	Lenient bool `json:"lenient,omitempty"`
	// Filtered means that some of those changes are of rows which the target must not learn of.
	Filtered bool `json:"filtered,omitempty"`
	// Source, if it is set, is what all rows have in SourceColumn, which ends the key. Other sources have rows in the
	// table too. SourceInKey means that the table's own key has that column, so that two sources may use the same keys.
	Source      string `json:"source,omitempty"`
	SourceInKey bool   `json:"source_in_key,omitempty"`
	// Peer means that the target is a site of a mesh, whose applications write the table too.
	Peer bool `json:"peer,omitempty"`
	// Converted is as Table.Converted says.
	Converted bool `json:"converted,omitempty"`
	// Arrangement is nil unless the rule gives one.
	Arrangement *Arrangement `json:"arrangement,omitempty"`
}

// Arrangement is how a target that keeps a table in files divides and orders its rows. It has the terms as the user
// wrote them, such as day(created_at) and id desc, with the names that the columns have in the target.
type Arrangement struct {
	PartitionBy []string `json:"partition_by,omitempty"`
	SortBy      []string `json:"sort_by,omitempty"`
}

// SourceColumn tells the rows of several sources apart.
const SourceColumn = "_source"

// Source returns Transformed.Source, or "" for a table that no rule has changed.
func (t *Table) Source() string {
	if t.Transformed == nil {
		return ""
	}
	return t.Transformed.Source
}

// Peer reports whether the target is a site of a mesh.
func (t *Table) Peer() bool { return t.Transformed != nil && t.Transformed.Peer }

// Filtered reports whether a filter keeps some of the source's rows from the target.
func (t *Table) Filtered() bool { return t.Transformed != nil && t.Transformed.Filtered }

// Shared reports whether others write the target's table too. It is then never replaced, and loses no column.
func (t *Table) Shared() bool { return t.Source() != "" || t.Peer() }

// OwnKey is the key that the target's table has.
func (t *Table) OwnKey() []int {
	if t.Source() != "" && !t.Transformed.SourceInKey && len(t.Key) > 0 {
		return t.Key[:len(t.Key)-1]
	}
	return t.Key
}

// Mode returns how the table's changes are kept.
func (t *Table) Mode() Mode {
	if t.Transformed == nil {
		return ""
	}
	return t.Transformed.Mode
}

// Place returns the table's name in a target that has the given default schema.
func (t *Table) Place(defaultSchema string) Name {
	n := t.Name
	if t.Transformed != nil {
		n = t.Transformed.As
	} else if t.DefaultSchema {
		n.Schema = ""
	}
	if n.Schema == "" {
		n.Schema = defaultSchema
	}
	return n
}

// From returns the SQL that follows FROM for a table, given its quoted name.
func (t *Table) From(quoted string) string {
	if t.Query != "" {
		return "(" + t.Query + "\n)"
	}
	return quoted
}

// Condition returns Where as SQL that is valid even if Where is empty.
func (t *Table) Condition() string { return "(" + cmp.Or(t.Where, "1 = 1") + ")" }
