package target

import (
	"fmt"
	"reflect"
	"slices"

	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/kit/outbox"
	"github.com/millrace/millrace/internal/lists"
)

// plainOf returns a definition as events have it, with what else decides about the table.
func plainOf(def *change.Table) *change.Table {
	plain := outbox.PlainTable(def)
	for i := range plain.Columns {
		c := &plain.Columns[i]
		c.NotNull = def.Columns[i].NotNull
		c.Logical = c.Logical.WithoutLabels()
	}
	plain.Transformed.Lenient = false
	return plain
}

// layout is how a source's rows are stored. It is never changed once it is shared.
type layout struct {
	// Source is from plainOf. It is nil in the layout of a table that has none yet.
	Source *change.Table `json:"source"`
	// Fields are the source's columns, then the mode's, and then the retired ones, which only past rows have.
	Fields []fileformat.TableField `json:"fields"`
	// Forms are what the values have decided about the types.
	Forms fileformat.ParquetForms `json:"forms,omitempty"`
	// LastID is the highest that a field of the table has ever had.
	LastID int `json:"last_id"`
}

func (l *layout) mode() change.Mode { return l.Source.Mode() }

// system returns where the mode's columns are.
func (l *layout) system() mode.Layout { return mode.LayoutOf(l.Source) }

// definition describes rows that have the first so many fields.
func (l *layout) definition(fields int) *change.Table {
	return &change.Table{Name: l.Source.Name, Key: l.Source.Key, Columns: lists.Map(l.Fields[:fields], columnOf)}
}

func (l *layout) storedRows() *change.Table { return l.definition(len(l.Fields)) }
func (l *layout) sourceRows() *change.Table { return l.definition(len(l.Source.Columns)) }

func columnOf(f fileformat.TableField) change.Column {
	c := change.Column{Name: f.Name, Type: fit.PortableType(f.Type)}
	if f.Type.Kind.Nested() {
		c.Logical = f.Type
	}
	return c
}

func (l *layout) schema() *ice.Schema {
	var fields []ice.NestedField
	for _, f := range l.Fields {
		ids := f.IDs
		field := types.Field(f.Name, f.Type, func() (id int) {
			id, ids = ids[0], ids[1:]
			return id
		})
		field.Required = f.Required
		fields = append(fields, field)
	}
	mayIdentify := func(col int) bool { return l.Fields[col].Required && l.Fields[col].Type.Kind != change.Float }
	if !lists.All(l.Source.Key, mayIdentify) {
		return ice.NewSchema(0, fields...)
	}
	return ice.NewSchemaWithIdentifiers(0, l.keyIDs(), fields...)
}

// keyIDs returns the fields whose values no two rows share.
func (l *layout) keyIDs() []int {
	if mode.Versioned(l.Source) {
		return nil
	}
	return lists.Map(l.Source.Key, func(col int) int { return l.Fields[col].IDs[0] })
}

// describes reports whether a schema has the layout's fields, whatever their order and their comments.
func (l *layout) describes(schema *ice.Schema) bool {
	return schema.NumFields() == len(l.Fields) && lists.All(l.schema().Fields(), func(own ice.NestedField) bool {
		found, _ := schema.FindFieldByID(own.ID)
		return found.Name == own.Name && reflect.DeepEqual(types.Meaning(found.Type), types.Meaning(own.Type))
	})
}

// takes reports whether the rows of events are those of the layout's source.
func (l *layout) takes(def *change.Table) bool {
	sameColumn := func(a, b change.Column) bool {
		return a.Name == b.Name && a.Type == b.Type && reflect.DeepEqual(a.Logical, b.Logical.WithoutLabels())
	}
	return l.Source != nil && l.Source.Name == def.Name && l.mode() == def.Mode() &&
		slices.Equal(l.Source.Key, def.Key) &&
		slices.EqualFunc(l.Source.Columns, def.Columns, sameColumn)
}

// sourceFor returns the layout's source without the NOT NULLs that a batch breaks. A source may have dropped such a
// constraint, and put it back before its catalog was read.
func (l *layout) sourceFor(b *change.Batch) *change.Table {
	source := l.Source
	for col := range source.Columns {
		for row := 0; l.Fields[col].Required && source.Columns[col].NotNull && row < b.Len(); row++ {
			isWhole := b.Rows[row].Op == change.Insert || b.Rows[row].Op == change.Update
			if state, _ := b.Cell(row, col); state == change.Null && isWhole {
				source = new(*source)
				source.Columns = slices.Clone(source.Columns)
				source.Columns[col].NotNull = false
			}
		}
	}
	return source
}

// formerNames has the name that a column had in an earlier definition, where that is another. It is empty for a new
// column.
type formerNames map[string]string

func formerNamesOf(was, now *change.Table) formerNames {
	names := formerNames{}
	for _, c := range now.Columns {
		if at := was.Counterpart(now, c); at < 0 {
			names[c.Name] = ""
		} else if was.Columns[at].Name != c.Name {
			names[c.Name] = was.Columns[at].Name
		}
	}
	return names
}

// fieldFor returns the field that has held a column of a later definition, or -1.
func (l *layout) fieldFor(column string, former formerNames) int {
	if l.Source == nil {
		return -1
	}
	if name, differs := former[column]; differs {
		column = name
	}
	current := l.Fields[:len(l.Source.Columns)+len(l.system().Columns)]
	return slices.IndexFunc(current, func(f fileformat.TableField) bool { return f.Name == column })
}

// formsFor returns forms of a later definition that also hold the values which the layout has stored.
func (l *layout) formsFor(
	def *change.Table, former formerNames, forms fileformat.ParquetForms,
) fileformat.ParquetForms {
	for _, c := range def.Columns {
		at := l.fieldFor(c.Name, former)
		if at < 0 || at >= len(l.Source.Columns) || c.Logical == nil {
			continue
		}
		stored := l.Fields[at]
		wasFixed := !reflect.DeepEqual(l.Source.Columns[at].Logical, c.Logical) && !stored.Type.Kind.Nested()
		if form, known := l.Forms[stored.Name]; known {
			forms = forms.With(c, form)
		} else if wasFixed && c.Logical.Kind == change.Decimal {
			forms = forms.With(c, fileformat.FormOfNumbers(stored.Type.Type))
		}
	}
	return forms
}

// evolution is the step from one layout to the next.
type evolution struct {
	*layout
	// origins has, for each field, the earlier one whose values it takes, or -1.
	origins []int
	// converts means that some field takes the values of one with another ID, so that files have to be rewritten.
	converts bool
	// loses means that some column has an earlier field whose values it cannot take.
	loses bool
}

// step is what a layout is to become.
type step struct {
	def    *change.Table
	forms  fileformat.ParquetForms
	former formerNames
	// replaces means that no earlier row stays.
	replaces bool
}

// evolve keeps the ID of each field that Iceberg can turn into what its column needs.
func (l *layout) evolve(to step) evolution {
	e := evolution{layout: &layout{Source: to.def, Forms: to.forms, LastID: l.LastID}}
	for _, c := range mode.Widen(to.def).Columns {
		field := fileformat.TableField{Name: c.Name, Type: types.Stored(to.forms.Stored(c))}
		origin := l.fieldFor(c.Name, to.former)
		if origin >= 0 {
			field, origin = e.continueField(l, origin, field, to)
		}
		if field.IDs == nil {
			field.IDs = e.newIDs(field.Type)
		}
		mayRequire := to.replaces || origin >= 0 && l.Fields[origin].Required
		field.Required = mayRequire && c.NotNull && !field.Type.Kind.Nested()
		e.Fields = append(e.Fields, field)
		e.origins = append(e.origins, origin)
	}
	if to.def.Mode() != "" && !to.replaces {
		e.retire(l)
	}
	return e
}

// continueField returns a field with the IDs of an earlier one where it can keep them, and with its origin.
func (e *evolution) continueField(
	l *layout, origin int, field fileformat.TableField, to step,
) (fileformat.TableField, int) {
	old := l.Fields[origin]
	col := to.def.Column(field.Name)
	onlyFormDiffers := col >= 0 && origin < len(l.Source.Columns) && to.def.Columns[col].Logical != nil &&
		reflect.DeepEqual(l.Source.Columns[origin].Logical, to.def.Columns[col].Logical)
	switch {
	case reflect.DeepEqual(old.Type, field.Type):
		field.IDs = old.IDs
	case promotes(old.Type, field.Type) && !l.partitionsBy(old.Name):
		field.IDs = old.IDs
	case to.replaces:
		return field, -1
	case fit.Widens(field.Type, old.Type):
		field.Type, field.IDs = old.Type, old.IDs
	case onlyFormDiffers || field.Type.Kind == change.Text || fit.Widens(old.Type, field.Type):
		e.converts = true
	default:
		e.loses = true
		return field, -1
	}
	return field, origin
}

// promotes reports whether Iceberg lets a field change from one type to another.
func promotes(from, to *change.Logical) bool {
	if from.Kind.Nested() {
		return fit.Widens(from, to) && slices.EqualFunc(from.Parts(), to.Parts(), promotes) &&
			reflect.DeepEqual(from.Key, to.Key)
	}
	return from.Kind == to.Kind && from.Scale == to.Scale && from.Size <= to.Size
}

func (l *layout) newIDs(t *change.Logical) (ids []int) {
	types.Field("", t, func() int {
		l.LastID++
		ids = append(ids, l.LastID)
		return l.LastID
	})
	return ids
}

// retiredMark follows the name of a retired field that has had to make room for a column.
const retiredMark = "_dropped_"

// retire keeps the earlier fields that no column continues.
func (e *evolution) retire(l *layout) {
	for at, field := range l.Fields {
		if slices.Contains(e.origins, at) {
			continue
		}
		taken := func(f fileformat.TableField) bool { return fileformat.Key(f.Name) == fileformat.Key(field.Name) }
		if slices.ContainsFunc(e.Fields, taken) {
			field.Name = fmt.Sprint(field.Name, retiredMark, field.IDs[0])
		}
		field.Required = false
		e.Fields = append(e.Fields, field)
		e.origins = append(e.origins, at)
	}
}
