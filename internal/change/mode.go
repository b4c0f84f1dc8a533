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

// Shaped is what a table that a rule has made says to its target.
type Shaped struct {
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
}

// Mode returns how the table's changes are kept.
func (t *Table) Mode() Mode {
	if t.Shaped == nil {
		return ""
	}
	return t.Shaped.Mode
}

// Place returns the table's name in a target that has the given default schema.
func (t *Table) Place(defaultSchema string) Name {
	n := t.Name
	if t.Shaped != nil {
		n = t.Shaped.As
	} else if t.DefaultSchema {
		n.Schema = ""
	}
	if n.Schema == "" {
		n.Schema = defaultSchema
	}
	return n
}

// From spells what a table's rows are read from, given its quoted name.
func (t *Table) From(quoted string) string {
	if t.Query != "" {
		return "(" + t.Query + "\n)"
	}
	return quoted
}

// Condition spells Where, even if that is empty.
func (t *Table) Condition() string { return "(" + cmp.Or(t.Where, "1 = 1") + ")" }
