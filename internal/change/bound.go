package change

// Bound compares a column with constants of its type.
type Bound struct {
	Column   string
	Operator Operator
	// Values are in canonical text. Only OneOf has several.
	Values []string
}

// Operator is the comparison of a Bound. Text is ordered by its bytes.
type Operator string

// The operators.
const (
	OneOf   Operator = "="
	Below   Operator = "<"
	AtMost  Operator = "<="
	Above   Operator = ">"
	AtLeast Operator = ">="
)

// WithOnly returns a definition that Prunes with only some of its columns, for a scan.
func (t *Table) WithOnly(cols []int) *Table {
	some := *t
	some.Columns, some.Key = nil, nil
	for _, col := range cols {
		some.Columns = append(some.Columns, t.Columns[col])
	}
	return &some
}
