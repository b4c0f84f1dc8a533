package target

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// arrangement is the partitioning and the sort order that new files get.
type arrangement struct {
	spec  ice.PartitionSpec
	order table.SortOrder
	// partitionBy has a term for each of the spec's fields, and sortBy one for each of the order's.
	partitionBy, sortBy []term
}

// term is a function of a column.
type term struct {
	column     string
	field      int // its index in the layout
	transform  ice.Transform
	descending bool
}

var (
	timeTerm  = regexp.MustCompile(`(?i)^(year|month|day|hour)s?\(\s*(.+?)\s*\)$`)
	widthTerm = regexp.MustCompile(`(?i)^(bucket|truncate)\(\s*(.+?)\s*,\s*([1-9]\d{0,8})\s*\)$`)
	direction = regexp.MustCompile(`(?i)\s+(asc|desc)$`)
)

func parseTerm(text string) term {
	text = strings.TrimSpace(text)
	t := term{column: text, transform: ice.IdentityTransform{}}
	// The patterns allow only what ParseTransform reads.
	if match := timeTerm.FindStringSubmatch(text); match != nil {
		t.column = match[2]
		t.transform, _ = ice.ParseTransform(match[1])
	} else if match := widthTerm.FindStringSubmatch(text); match != nil {
		t.column = match[2]
		t.transform, _ = ice.ParseTransform(match[1] + "[" + match[3] + "]")
	}
	return t
}

// truncatesInteger reports whether the term may wrap around for the lowest values of its column. Readers would miss
// such a row.
func (t term) truncatesInteger(of change.Type) bool {
	_, truncates := t.transform.(ice.TruncateTransform)
	return truncates && of.Kind == change.Int
}

// checkTerms fails if a value of a batch, which has stored types, cannot be arranged as a rule asks.
func checkTerms(b *change.Batch, asked *change.Arrangement) error {
	if asked == nil {
		return nil
	}
	terms := append(lists.Map(asked.PartitionBy, parseTerm), lists.Map(asked.SortBy, parseSortTerm)...)
	for _, t := range terms {
		t.field = b.Table.Column(t.column)
		if t.field < 0 || !t.truncatesInteger(b.Table.Columns[t.field].Type) {
			continue
		}
		for row := range b.Rows {
			if _, err := evaluate(nil, []term{t}, b, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func parseSortTerm(text string) term {
	ending := direction.FindString(text)
	t := parseTerm(strings.TrimSuffix(text, ending))
	t.descending = strings.EqualFold(strings.TrimSpace(ending), "desc")
	return t
}

func (l *layout) asked() change.Arrangement {
	return *cmp.Or(l.Source.Transformed.Arrangement, new(change.Arrangement))
}

func (l *layout) partitionsBy(column string) bool {
	isOfColumn := func(text string) bool { return parseTerm(text).column == column }
	return slices.ContainsFunc(l.asked().PartitionBy, isOfColumn)
}

// arrange returns what a layout's rule asks for, under the IDs that it has or will get in a table, which may be nil.
func arrange(l *layout, t *warehouse.Table) (a *arrangement, err error) {
	a = new(arrangement)
	schema := l.schema()
	a.partitionBy, err = l.bind(schema, "partition_by", l.asked().PartitionBy, parseTerm)
	if err != nil {
		return nil, err
	}
	a.sortBy, err = l.bind(schema, "sort_by", l.asked().SortBy, parseSortTerm)
	if err != nil {
		return nil, err
	}
	if err := a.chooseSpec(l, schema, t); err != nil {
		return nil, err
	}
	return a, a.chooseOrder(l, t)
}

func (l *layout) invalidTerm(key, format string, args ...any) *problem.Problem {
	name := l.Source.Name
	return problem.Newf(problem.Config, "%s: %s: %s", name, key, fmt.Sprintf(format, args...)).In(name)
}

func (l *layout) bind(schema *ice.Schema, key string, texts []string, parse func(string) term) (terms []term, _ error) {
	stored := l.storedRows()
	for _, text := range texts {
		t := parse(text)
		t.field = stored.Column(t.column)
		if t.field < 0 {
			return nil, l.invalidTerm(key, "the target's table has no column %q", t.column).
				Fixf("write COLUMN, day(COLUMN) or \"bucket(COLUMN, 16)\", with the column's name in the target")
		}
		kind := l.Fields[t.field].Type.Kind
		if kind.Nested() || kind == change.Float || !t.transform.CanTransform(schema.Field(t.field).Type) {
			return nil, l.invalidTerm(key, "%s does not apply to a %s", text, l.Fields[t.field].Type).
				Fixf("choose another column, or another function")
		}
		terms = append(terms, t)
	}
	return terms, nil
}

// firstPartitionID is what Iceberg gives the first field of a partition spec.
const firstPartitionID = 1000

func (a *arrangement) chooseSpec(l *layout, schema *ice.Schema, t *warehouse.Table) error {
	specs := []ice.PartitionSpec{*ice.UnpartitionedSpec}
	lastField := firstPartitionID - 1
	if t != nil {
		specs = t.PartitionSpecs()
		lastField = max(lastField, *cmp.Or(t.LastPartitionSpecID(), &lastField))
	}
	var fields []ice.PartitionField
	for _, term := range a.partitionBy {
		field := ice.PartitionField{SourceIDs: l.Fields[term.field].IDs[:1], Transform: term.transform}
		field.Name, _ = ice.GeneratePartitionFieldName(schema, field) // bind has found the column
		named := l.storedRows().Column(field.Name)
		if named >= 0 && named != term.field || slices.ContainsFunc(fields, sameFunction(field)) {
			return l.invalidTerm("partition_by", "the table would have two fields named %s", field.Name).
				Fixf("take the term out, or rename the column")
		}
		if field.FieldID = knownPartitionID(specs, field); field.FieldID == 0 {
			lastField++
			field.FieldID = lastField
		}
		fields = append(fields, field)
	}
	id := 0
	for _, spec := range specs {
		if spec.CompatibleWith(new(ice.NewPartitionSpec(fields...))) {
			a.spec = spec
			return nil
		}
		id = max(id, spec.ID()+1)
	}
	a.spec = ice.NewPartitionSpecID(id, fields...)
	return nil
}

func sameFunction(a ice.PartitionField) func(ice.PartitionField) bool {
	return func(b ice.PartitionField) bool {
		return a.SourceID() == b.SourceID() && a.Transform.Equals(b.Transform)
	}
}

// knownPartitionID returns the ID that some spec has given to a function of a column, or zero.
func knownPartitionID(specs []ice.PartitionSpec, field ice.PartitionField) int {
	for _, spec := range specs {
		for _, known := range spec.Fields() {
			if sameFunction(field)(known) {
				return known.FieldID
			}
		}
	}
	return 0
}

func (a *arrangement) chooseOrder(l *layout, t *warehouse.Table) (err error) {
	a.order = table.UnsortedSortOrder
	if len(a.sortBy) == 0 {
		return nil
	}
	var fields []table.SortField
	for _, term := range a.sortBy {
		field := table.SortField{SourceIDs: l.Fields[term.field].IDs[:1], Transform: term.transform}
		field.Direction, field.NullOrder = table.SortASC, table.NullsFirst
		if term.descending {
			field.Direction, field.NullOrder = table.SortDESC, table.NullsLast
		}
		fields = append(fields, field)
	}
	var orders []table.SortOrder
	if t != nil {
		orders = t.SortOrders()
	}
	id := 1
	for _, order := range orders {
		if same, _ := table.NewSortOrder(order.OrderID(), fields); !order.IsUnsorted() && same.Equals(order) {
			a.order = order
			return nil
		}
		id = max(id, order.OrderID()+1)
	}
	a.order, err = table.NewSortOrder(id, fields)
	return err
}

// digest is equal for two arrangements under which files are described alike.
func (a *arrangement) digest() string {
	return change.Digest(string(encode(a.spec)), string(encode(a.order)))
}

// compareValues orders two values of one term, with NULL first.
func compareValues(a, b any) int {
	switch {
	case a == nil && b == nil:
		return 0
	case a == nil:
		return -1
	case b == nil:
		return 1
	}
	switch a := a.(type) {
	case int32:
		return compareAs(a, b)
	case int64:
		return compareAs(a, b)
	case ice.Date:
		return compareAs(a, b)
	case ice.Time:
		return compareAs(a, b)
	case ice.Timestamp:
		return compareAs(a, b)
	case ice.Decimal:
		return a.Val.Cmp(b.(ice.Decimal).Val)
	case []byte:
		return bytes.Compare(a, b.([]byte))
	case uuid.UUID:
		other := b.(uuid.UUID)
		return bytes.Compare(a[:], other[:])
	case string:
		return compareAs(a, b)
	default: // false precedes true
		return strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
	}
}

func compareAs[T cmp.Ordered](a T, b any) int { return cmp.Compare(a, b.(T)) }
