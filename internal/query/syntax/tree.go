// Package syntax holds the tree of a query as the engine runs it.
//
// The package binder makes the tree from PostgreSQL's SQL, and has then put in all that makes DuckDB give PostgreSQL's
// answer. The planner rewrites the tree in place, and Printer writes it out as DuckDB's SQL. The SQL for sources is
// written by the package dialect.
package syntax

import (
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
)

// Node is a query, a table reference or an expression. Only expressions have a Class.
type Node struct {
	Class, Type, Alias string

	// Queries. The operands of a set operation are its Children.
	With       []CTE
	Items      []*Node
	From       *Node
	Where      *Node
	Groups     []*Node
	GroupSets  [][]int
	Having     *Node
	Distinct   bool
	DistinctOn []*Node
	Orders     []*Node
	Limit      *Node
	Offset     *Node
	SetType    string
	All        bool

	// Table references. Only a common table expression has a TableName.
	TableName   string
	ColumnNames []string
	JoinType    string
	Condition   *Node
	Function    *Node
	Ordinality  bool
	Values      [][]*Node
	Subquery    *Node
	// Leaf is what a table reference reads. ColumnNames then names its columns, and a column whose name is empty is not
	// read.
	Leaf Leaf
	// Fetched means that Leaf is a fetch.
	Fetched bool

	// Expressions.
	Left, Right, Child *Node
	Children           []*Node
	// Name is that of a column or a function.
	Name string
	// Form is DuckDB's SQL for a call, unless that is its Name and its Children. See Printer.
	Form string
	// Aggregate marks the call of one. A Volatile call gives another value each time, or another number of rows.
	Aggregate, Volatile bool
	Filter              *Node
	Checks              []*Node
	When, Then, Else    *Node
	SubqueryType        string
	Comparison          string
	// Native is DuckDB's name for the type of a cast, a constant or a key list.
	Native string
	// Widens marks a cast that only gives a decimal more digits, so that arithmetic on it cannot overflow.
	Widens bool
	// Text is a constant's value, or nil for NULL.
	Text *string
	// Keys are the values that an expression of ClassKeyList looks for.
	Keys []string
	// Over is the window of a call. It has Groups for its partitions, Orders, and a Form for its frame, whose offsets
	// are its Children.
	Over *Node

	// An item of ORDER BY has these.
	Expression             *Node
	Descending, NullsFirst bool

	// The planner sets the fields below.

	// Grouped marks a query that aggregates.
	Grouped bool
	// Placed marks a query whose tables are already arranged by backend.
	Placed bool
	// Passthrough marks a query that only hands on the rows of one fetch.
	Passthrough bool
	// Barrier marks a security barrier around a view. Once the query is bound, SafeColumns has those of its columns
	// whose expressions cannot fail.
	Barrier     bool
	SafeColumns map[string]change.Column
}

// Leaf is a source of rows at the bottom of a tree: a table of the catalog, or a fetch of the planner.
type Leaf interface {
	// LeafColumns returns the columns with the types that they have in a query.
	LeafColumns() []change.Column
}

// CTE is a common table expression that is computed once, or that is recursive.
type CTE struct {
	Name    string
	Columns []string
	Query   *Node
}

// Values of Node.Class.
const (
	ClassColumn     = "COLUMN_REF"
	ClassConstant   = "CONSTANT"
	ClassCast       = "CAST"
	ClassCase       = "CASE"
	ClassFunction   = "FUNCTION"
	ClassOperator   = "OPERATOR"
	ClassWindow     = "WINDOW"
	ClassSubquery   = "SUBQUERY" // also the Type of a derived table
	ClassComparison = "COMPARISON"
	// ClassKeyList tests a column for the join keys that another fetch has returned.
	ClassKeyList = "KEYS"
)

// Values of Node.Type for queries and table references.
const (
	TypeSelect        = "SELECT"
	TypeSetOperation  = "SET_OPERATION"
	TypeTable         = "TABLE"
	TypeTableFunction = "TABLE_FUNCTION"
	TypeValues        = "VALUES"
	TypeJoin          = "JOIN"
	TypeNoTable       = "EMPTY"
)

// Values of Node.Type for ClassOperator and ClassComparison. Each is the operator's SQL.
const (
	TypeAnd         = "AND"
	TypeOr          = "OR"
	TypeNot         = "NOT"
	TypeIsNull      = "IS NULL"
	TypeIsNotNull   = "IS NOT NULL"
	TypeIn          = "IN"
	TypeCoalesce    = "COALESCE"
	TypeGrouping    = "GROUPING"
	TypeEqual       = "="
	TypeDistinct    = "IS DISTINCT FROM"
	TypeNotDistinct = "IS NOT DISTINCT FROM"
)

// MaxNodes bounds the total Weight of a tree with its views and common table expressions inlined.
const MaxNodes = 200_000

func (n *Node) lists() [6]*[]*Node {
	return [...]*[]*Node{&n.Items, &n.Groups, &n.DistinctOn, &n.Orders, &n.Children, &n.Checks}
}

// Slots yields a pointer to each direct child.
func (n *Node) Slots(yield func(**Node) bool) {
	more := true
	offer := func(slot **Node) { more = more && (*slot == nil || yield(slot)) }
	for i := range n.With {
		offer(&n.With[i].Query)
	}
	for _, slot := range [...]**Node{
		&n.From, &n.Left, &n.Right, &n.Condition, &n.Function, &n.Where, &n.Having, &n.Limit, &n.Offset,
		&n.Child, &n.Subquery, &n.Expression, &n.Filter, &n.When, &n.Then, &n.Else, &n.Over,
	} {
		offer(slot)
	}
	for _, list := range n.lists() {
		for i := range *list {
			offer(&(*list)[i])
		}
	}
	for _, row := range n.Values {
		for i := range row {
			offer(&row[i])
		}
	}
}

// Walk visits n and, unless visit returns false, the nodes below it.
func (n *Node) Walk(visit func(*Node) bool) {
	if n != nil && visit(n) {
		for slot := range n.Slots {
			(*slot).Walk(visit)
		}
	}
}

// Contains reports whether n or a node below it passes a test.
func (n *Node) Contains(test func(*Node) bool) (found bool) {
	n.Walk(func(m *Node) bool {
		found = found || test(m)
		return !found
	})
	return found
}

// Rewrite replaces the topmost nodes below n for which swap returns a node.
func (n *Node) Rewrite(swap func(*Node) *Node) {
	for slot := range n.Slots {
		if other := swap(*slot); other != nil {
			*slot = other
		} else {
			(*slot).Rewrite(swap)
		}
	}
}

// Copy returns a node whose children can be replaced without a change to n.
func (n *Node) Copy() *Node {
	c := *n
	for _, list := range c.lists() {
		*list = slices.Clone(*list)
	}
	c.With = slices.Clone(c.With)
	c.ColumnNames = slices.Clone(c.ColumnNames)
	c.Values = slices.Clone(c.Values)
	for i := range c.Values {
		c.Values[i] = slices.Clone(c.Values[i])
	}
	return &c
}

// Clone returns a deep copy, which shares only the leaves.
func (n *Node) Clone() *Node {
	if n == nil {
		return nil
	}
	c := n.Copy()
	for slot := range c.Slots {
		*slot = (*slot).Clone()
	}
	return c
}

// As returns a deep copy with another alias.
func (n *Node) As(alias string) *Node {
	c := n.Clone()
	c.Alias = alias
	return c
}

// ColumnID returns the name of a column reference, and "" for any other node.
func (n *Node) ColumnID() string {
	if n.Class != ClassColumn {
		return ""
	}
	return n.Name
}

// IsDerivedTable reports whether n is a subquery in FROM.
func (n *Node) IsDerivedTable() bool { return n.Class == "" && n.Type == ClassSubquery }

// IsSubquery reports whether n is a subquery in an expression.
func IsSubquery(n *Node) bool { return n.Class == ClassSubquery }

// IsWindow reports whether n calls a window function.
func IsWindow(n *Node) bool { return n.Class == ClassWindow }

// IsAggregate reports whether n calls an aggregate over a group.
func IsAggregate(n *Node) bool { return n.Class == ClassFunction && n.Aggregate }

// IsVolatile reports whether n is a call that must be neither moved nor repeated.
func IsVolatile(n *Node) bool { return n.Volatile }

// IsUnionAll reports whether n is a UNION ALL.
func (n *Node) IsUnionAll() bool { return n.Type == TypeSetOperation && n.SetType == "UNION" && n.All }

// HasLimit reports whether a query has a LIMIT or an OFFSET.
func (n *Node) HasLimit() bool { return n.Limit != nil || n.Offset != nil }

// HasAggregate reports whether an expression has an aggregate of its own query.
func (n *Node) HasAggregate() (found bool) {
	n.Walk(func(m *Node) bool {
		found = found || IsAggregate(m)
		return !found && !m.IsQuery()
	})
	return found
}

// IsConstant reports whether an expression has the same value in every row.
func (n *Node) IsConstant() bool {
	return !n.Contains(func(m *Node) bool {
		varies := m.Class == ClassColumn || m.Class == ClassSubquery || m.Class == ClassWindow
		return varies || m.Aggregate || m.Volatile
	})
}

// Weight is what n counts for against MaxNodes. A long text counts as several nodes, as each copy is printed.
func (n *Node) Weight() int {
	const bytesPerNode, bytesPerName = 256, 32
	size := len(n.Alias) + len(n.Name) + len(n.Native) + len(n.Form) + bytesPerName*len(n.ColumnNames)
	if n.Text != nil {
		size += len(*n.Text)
	}
	for _, set := range n.GroupSets {
		size += bytesPerName * (1 + len(set))
	}
	return 1 + size/bytesPerNode
}

// Repeats returns how often each child of n is printed at most.
func (n *Node) Repeats() int {
	most := max(1, strings.Count(n.Form, "$)"), len(n.GroupSets))
	counts := map[string]int{}
	for _, placeholder := range childPlaceholder.FindAllString(n.Form, -1) {
		counts[placeholder]++
		most = max(most, counts[placeholder])
	}
	return most
}

// IsNull reports whether n is the constant NULL.
func IsNull(n *Node) bool { return n.Class == ClassConstant && n.Text == nil }

// IsBarrier reports whether n is a security barrier.
func IsBarrier(n *Node) bool { return n.Barrier }
