package dialect

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
)

// Dialect describes how to make a database give the answer that DuckDB would.
type Dialect struct {
	name string

	// EncodingQuery, if it is set, returns the name of the database's encoding.
	EncodingQuery string
	// AnnotationsQuery, if it is set, returns comments and foreign keys. A row has a schema, a table, a column that is
	// empty for the table itself, and a comment. For a column of a foreign key there follow the key's name, the
	// parent's schema, table and column, and the actions on update and on delete. The columns of a key are in their
	// order. A key without a parent is the primary key.
	AnnotationsQuery string
	// NotUTF8 is for the caller to set from that answer. Text then sorts differently, and may lack characters.
	NotUTF8 bool
	// Untyped means that a value can have any format, whatever the type of its column.
	Untyped bool
	// NarrowSums means that a sum of integers fails past 64 bits.
	NarrowSums bool

	quoteName func(string) string
	// refineColumn adjusts the term for a column to the column's type and collation.
	refineColumn func(t *term, c change.Column)
	// kinds are those that can be compared and grouped.
	kinds    []change.Kind
	literals map[change.Kind]template

	// textEquality and textOrder make text compare as bytes. textFromOrder undoes textOrder.
	textEquality, textOrder, textFromOrder template
	// textBranch lets texts of different collations be the branches of one CASE or UNION.
	textBranch template
	// maxSortLength, unless it is zero, is the most characters that the database sorts by.
	maxSortLength int
	// coercesLiterals means that a text literal is compared as bytes if the other operand is.
	coercesLiterals bool
	// keepsCollation means that a derived table's column is still indexable, as its SQL changes no collation.
	keepsCollation bool

	// toBigint casts an integer to 64 bits with a sign. widenSum casts a sum to the widest type there is.
	toBigint, widenSum template
	// hasFreeNumerics means that each value of a numeric keeps its own scale, as in a query.
	hasFreeNumerics bool
	// hasUnsigned means that a whole number beyond 63 bits may be taken as unsigned.
	hasUnsigned bool
	// unindexed hides a column from its index. It is set if an index rounds the sought value to the column's scale.
	unindexed template
	// ieeeNaN means that NaN is neither equal to nor greater than any value.
	ieeeNaN bool

	// toUTC converts a timestamp with a time zone to UTC.
	toUTC template
	// fromUTC undoes toUTC. toTimestamp casts a date to its midnight.
	fromUTC, toTimestamp template
	// keepsTimeZone means that a timestamp is returned in the zone that it was stored with.
	keepsTimeZone bool

	isNull       template
	hasNullsLast bool
	// nullIsLeast means that NULL sorts before all values, unless a query says otherwise.
	nullIsLeast bool
	// indexQuery is the form of IndexQuery, with $1 for the schema and $2 for the table.
	indexQuery string
	// hidesGroupKeys means that an expression of GROUP BY cannot be repeated in other clauses.
	hidesGroupKeys    bool
	offsetBeforeLimit bool
}

func (d *Dialect) is(names ...string) bool { return slices.Contains(names, d.name) }

func (d *Dialect) compares(kind change.Kind) bool { return slices.Contains(d.kinds, kind) }

// template is SQL with @ in place of an operand. An empty template means that the database lacks the feature.
type template string

func (t template) apply(operand string) string { return strings.ReplaceAll(string(t), "@", operand) }
