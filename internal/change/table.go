package change

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// Name is a table's exact name.
type Name struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// String is for people; it is not unique when a part contains a dot.
func (n Name) String() string { return n.Schema + "." + n.Table }

// Kind is the family of a portable type. It fixes the canonical text of values.
type Kind string

// The kinds, each with examples of its canonical text.
const (
	Bool        Kind = "bool"        // t, f
	Int         Kind = "int"         // -12
	Float       Kind = "float"       // 0.1, 1e+300, NaN, Infinity, -Infinity
	Decimal     Kind = "decimal"     // 12.50, NaN, Infinity, -Infinity
	Text        Kind = "text"        // itself
	Bytes       Kind = "bytes"       // \x00ff
	Date        Kind = "date"        // 2024-02-29, 0044-03-15 BC, infinity, -infinity
	Time        Kind = "time"        // 23:59:59.999999
	Duration    Kind = "duration"    // -838:59:59.5
	Timestamp   Kind = "timestamp"   // 2024-02-29 23:59:59.5, with BC and infinities as Date
	TimestampTZ Kind = "timestamptz" // 2024-02-29 23:59:59.5+00, always in UTC
	UUID        Kind = "uuid"        // lower case, with hyphens
	JSON        Kind = "json"        // itself
	Mixed       Kind = "mixed"       // each cell's State tells whether it is text, a number or bytes
	Other       Kind = "other"       // the source's own text
)

// Dated reports whether its values have a date.
func (k Kind) Dated() bool { return k == Date || k == Timestamp || k == TimestampTZ }

// Type is a column's portable type.
type Type struct {
	Kind Kind `json:"kind"`
	// Size is bytes for Int and Float, digits for Decimal, characters for
	// Text. Zero means no limit.
	Size int `json:"size,omitempty"`
	// Scale is the digits after the point, for a Decimal with a Size and for
	// Time, Duration, Timestamp and TimestampTZ.
	Scale int `json:"scale,omitempty"`
}

// Holds reports whether every value of u is a value of t.
func (t Type) Holds(u Type) bool {
	switch {
	case t.Kind != u.Kind:
		return false
	case t.Size == 0:
		return t.Kind == Decimal || t.Scale >= u.Scale
	}
	return u.Size != 0 && t.Scale >= u.Scale && t.Size-t.Scale >= u.Size-u.Scale
}

// Column describes one column of a table.
type Column struct {
	// ID survives a rename. It is zero where the source has no such number.
	ID      int    `json:"id,omitempty"`
	Name    string `json:"name"`
	Type    Type   `json:"type"`
	NotNull bool   `json:"not_null,omitempty"`
	// Logical is what the values mean. It is nil if Type says all.
	Logical *Logical `json:"logical,omitempty"`
	// Native, Collation and Default are SQL of the source's engine, and mean
	// nothing to another.
	Native    string `json:"native"`
	Collation string `json:"collation,omitempty"`
	Default   string `json:"default,omitempty"`
	// SQLType is PostgreSQL's name for the type of a query's column.
	SQLType string `json:"-" cbor:"sql_type,omitempty"`
	// Generated makes Default the expression that computes every value.
	Generated bool `json:"generated,omitempty"`
	// Computed is Generated with values that the source gives, in its log too.
	Computed bool `json:"computed,omitempty"`
	// Inputs names the columns that the source generates this one from, or has AnyColumn.
	Inputs   []string `json:"inputs,omitempty"`
	Equality Equality `json:"equality,omitzero"`
	// Hidden columns are left out of SELECT *.
	Hidden bool `json:"hidden,omitempty"`
	// Remedy is the option of the source's URL that deals with values which
	// other engines lack: dates outside the calendar, or text with a NUL.
	Remedy string `json:"remedy,omitempty"`
	// Identity marks a column that the engine numbers by itself.
	Identity bool `json:"identity,omitempty"`
	// Mapped means that Native is of no use to a target, which goes by Cast, or else by Type.
	Mapped bool  `json:"mapped,omitempty"`
	Cast   *Type `json:"cast,omitempty"`
	// Normalizes means that the type stores JSON by its meaning, and prints it in a way of its own.
	Normalizes bool `json:"-" cbor:"respells,omitempty"`
	// HoldsJSON means that a column of text is declared to hold JSON.
	HoldsJSON bool `json:"holds_json,omitempty"`
	// Lossy means that a remedy changes some values, so that the source cannot be asked for them.
	Lossy bool `json:"-" cbor:"lossy,omitempty"`
	// Masked means that a source filter has put text in place of the values, whatever their type.
	Masked bool `json:"masked,omitempty"`
	// Fill is the value of this column in rows older than the column.
	Fill *string `json:"fill,omitempty"`
}

// ValueKind is the kind whose canonical text the column's values have.
func (c Column) ValueKind() Kind {
	if c.Masked {
		return Text
	}
	return c.Type.Kind
}

// Index is a secondary index, which only a target of the same engine builds.
type Index struct {
	Name   string `json:"name"`
	Unique bool   `json:"unique,omitempty"`
	// Constraint makes Body a table constraint, not what follows "ON table".
	Constraint bool   `json:"constraint,omitempty"`
	Body       string `json:"body"`
}

// RowIndexPrefix begins the name of the index by which a target finds the rows of a table without a key.
const RowIndexPrefix = "millrace_rows_"

// Table is one version of a table's definition. It is never changed once it
// is shared; a new version is a new Table.
type Table struct {
	Name   Name   `json:"name"`
	Engine string `json:"engine"`
	// ID tells this table from another that later takes its name.
	ID            uint32   `json:"id,omitempty"`
	DefaultSchema bool     `json:"default_schema,omitempty"`
	Columns       []Column `json:"columns"`
	// Key lists the indexes in Columns that identify a row; it may be empty.
	Key     []int   `json:"key,omitempty"`
	Indexes []Index `json:"indexes,omitempty"`
	Links   []Link  `json:"links,omitempty"`
	// Needs holds repeatable statements that create, in a target of the same
	// engine, the types and sequences that the columns use.
	Needs []string `json:"needs,omitempty"`
	// Unlogged says why the source's log cannot serve this table; it is empty
	// if the log can.
	Unlogged string `json:"unlogged,omitempty"`
	// HasChildren means that other tables inherit from it. Their rows are in its queries, and not in its copies.
	HasChildren bool `json:"-" cbor:"heirs,omitempty"`
	// Ancestors are the tables that it inherits from, directly or not.
	Ancestors []Ancestor `json:"ancestors,omitempty"`
	// SourceFilter is, in a router log, the digest of the source filter that the table's rows have passed.
	SourceFilter string `json:"sifted,omitempty"`
	// Partitions identifies the partitions that hold the table's rows, where the source numbers them.
	Partitions []uint32 `json:"partitions,omitempty"`
	// Lenient means that the source's changes are as Transformed.Lenient says.
	Lenient bool `json:"lenient,omitempty"`
	// StampedParts means that each range of the table is a name, a NUL and a stamp, and that equal ranges have equal
	// rows. An empty stamp says that the part cannot be read now.
	StampedParts bool `json:"parted,omitempty"`
	// Seeks means that a source without SQL takes, as the range of a scan, the lowest value of a cursor that is wanted.
	Seeks bool `json:"seeks,omitempty"`
	// Query is read in place of the table, if it is set.
	Query string `json:"query,omitempty"`
	// Where, if it is set, is SQL about a row t. A scan emits only the rows for which it holds.
	Where string `json:"-" cbor:"where,omitempty"`
	// Prunes means that a scan may be given only some of the columns, and Bounds. It then leaves out what it cheaply
	// can of the rows that fail a bound.
	Prunes bool    `json:"-" cbor:"prunes,omitempty"`
	Bounds []Bound `json:"-" cbor:"bounds,omitempty"`
	// Counts means that a table that Prunes may be scanned with CountOnly and one column of integers. The scan then
	// emits numbers whose sum is the number of the table's rows.
	Counts    bool `json:"-" cbor:"counts,omitempty"`
	CountOnly bool `json:"-" cbor:"count_only,omitempty"`
	// Rule is what the user has asked for this table, for the pump to read.
	Rule        json.RawMessage `json:"rule,omitempty"`
	Transformed *Transformed    `json:"shaped,omitempty"`
	// Fingerprint is what the source needs to notice changes that its log omits.
	Fingerprint json.RawMessage `json:"fingerprint,omitempty"`
}

// WithName returns the definition under another name. With defaultSchema, that name is in the source's default schema.
func (t *Table) WithName(name Name, defaultSchema bool) *Table {
	next := *t
	next.Name, next.DefaultSchema = name, defaultSchema
	return &next
}

// Identity lists the columns that identify a row: the key, or else all.
func (t *Table) Identity() []int {
	if len(t.Key) > 0 {
		return t.Key
	}
	return t.All()
}

// All lists every column.
func (t *Table) All() []int {
	all := make([]int, len(t.Columns))
	for i := range all {
		all[i] = i
	}
	return all
}

// SameRows reports whether rows of t can stand for rows of u.
func (t *Table) SameRows(u *Table) bool {
	return t.ID == u.ID && slices.Equal(t.Key, u.Key) &&
		slices.EqualFunc(t.Columns, u.Columns, func(a, b Column) bool {
			return a.ID == b.ID && a.Name == b.Name && a.Type == b.Type &&
				a.Native == b.Native && reflect.DeepEqual(a.Cast, b.Cast) && a.Generated == b.Generated
		})
}

// SameDefinition reports whether t and u make the same table in a target.
func (t *Table) SameDefinition(u *Table) bool {
	return t.SameRows(u) && slices.Equal(t.Indexes, u.Indexes) &&
		slices.EqualFunc(t.Links, u.Links, func(a, b Link) bool { return slices.Equal(a.Columns, b.Columns) }) &&
		slices.EqualFunc(t.Columns, u.Columns, func(a, b Column) bool {
			return a.NotNull == b.NotNull && a.Default == b.Default && a.Collation == b.Collation
		})
}

// Column returns the index of the column with this name, or -1.
func (t *Table) Column(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
}

// ColumnInAnyCase is Column, but takes another letter case if need be, as most engines take the two for one.
func (t *Table) ColumnInAnyCase(name string) int {
	if col := t.Column(name); col >= 0 {
		return col
	}
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Counterpart returns the index in t of the column that c, a column of
// another version of the table, became or was; or -1.
func (t *Table) Counterpart(other *Table, c Column) int {
	if c.ID == 0 || t.ID != other.ID {
		return t.Column(c.Name)
	}
	return slices.IndexFunc(t.Columns, func(d Column) bool { return d.ID == c.ID })
}
