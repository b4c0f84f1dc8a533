package fileformat

import (
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/logical"
)

// shredder splits the values of a column, or of a part of one, into the entries of its leaves. It is the reverse of
// parquetField.
type shredder struct {
	kind     change.Kind
	children []*shredder
	// leaves are all that lie below it.
	leaves []leafBuffer
	// required is set for the key of a map, and for a column that takes no NULL.
	required bool
	// repetition is the level of each element after the first, in a list or a map.
	repetition int16
	// elements is scratch space.
	elements [][]byte
}

// shredderBuilder makes the shredder of one column.
type shredderBuilder struct {
	leafOf func(change.Type) parquetColumn
	// ids are those of the fields that are yet to be built, each before its parts. Without any, fields have none.
	ids []int
}

func (b *shredderBuilder) nextID() int32 {
	if len(b.ids) == 0 {
		return -1
	}
	id := b.ids[0]
	b.ids = b.ids[1:]
	return int32(id)
}

// build returns the shredder and the schema for a type that lies within some lists or maps.
func (b *shredderBuilder) build(
	name string, t *change.Logical, own parquet.Repetition, lists int16,
) (*shredder, schema.Node, error) {
	s := &shredder{kind: t.Kind, required: own == parquet.Repetitions.Required, repetition: lists}
	id := b.nextID()
	if !t.Kind.Nested() {
		leaf := b.leafOf(t.Type)
		s.leaves = []leafBuffer{leaf.buffer}
		node, err := schema.NewPrimitiveNodeLogical(name, own, leaf.logical, leaf.physical, leaf.length, id)
		return s, node, err
	}
	if t.Kind != change.Struct {
		s.repetition++
	}
	var nodes schema.FieldList
	for i, field := range parquetParts(t) {
		repetition := parquet.Repetitions.Optional
		if t.Kind == change.Map && i == 0 {
			repetition = parquet.Repetitions.Required
		}
		child, node, err := b.build(field.Name, field.Type, repetition, s.repetition)
		if err != nil {
			return nil, nil, err
		}
		s.children = append(s.children, child)
		s.leaves = append(s.leaves, child.leaves...)
		nodes = append(nodes, node)
	}
	node, err := parquetGroup(name, t.Kind, nodes, id)
	return s, node, err
}

// parquetParts returns the parts of a nested type, under the names that Parquet gives them.
func parquetParts(t *change.Logical) []change.Field {
	switch t.Kind {
	case change.List:
		return []change.Field{{Name: "element", Type: t.Element}}
	case change.Map:
		return []change.Field{{Name: "key", Type: t.Key}, {Name: "value", Type: t.Element}}
	default:
		return t.Fields
	}
}

func parquetGroup(name string, kind change.Kind, parts schema.FieldList, id int32) (schema.Node, error) {
	if kind == change.Struct {
		return schema.NewGroupNode(name, parquet.Repetitions.Optional, parts, id)
	}
	wrapper, annotation := "list", schema.NewListLogicalType()
	if kind == change.Map {
		wrapper, annotation = "key_value", schema.MapLogicalType{}
	}
	repeated, err := schema.NewGroupNode(wrapper, parquet.Repetitions.Repeated, parts, -1)
	if err != nil {
		return nil, err
	}
	return schema.NewGroupNodeLogical(name, parquet.Repetitions.Optional, schema.FieldList{repeated}, annotation, id)
}

// addCell adds a row's cell, which is nil for NULL. It returns why it cannot, or "".
func (s *shredder) addCell(t *change.Logical, cell []byte) string {
	switch {
	case cell == nil && s.required:
		return "is NULL"
	case cell == nil:
		s.addNull(levels{})
		return ""
	case s.children == nil:
		return s.leaves[0].add(cell, levels{definition: 1})
	}
	elements, ok := logical.AppendElements(s.elements[:0], t, cell)
	s.elements = elements
	if ok {
		return s.addElements(elements)
	}
	v, err := logical.Parse(t, cell)
	if err != nil {
		return err.Error()
	}
	return s.add(v, levels{})
}

// addElements is add for a whole column's list of scalars.
func (s *shredder) addElements(elements [][]byte) string {
	const emptyList, nullElement, presentElement = 1, 2, 3
	leaf := s.leaves[0]
	if len(elements) == 0 {
		leaf.addNull(levels{definition: emptyList})
	}
	for i, element := range elements {
		repetition := int16(min(i, 1))
		if element == nil {
			leaf.addNull(levels{nullElement, repetition})
		} else if reason := leaf.add(element, levels{presentElement, repetition}); reason != "" {
			return reason
		}
	}
	return ""
}

func (s *shredder) addNull(at levels) {
	for _, leaf := range s.leaves {
		leaf.addNull(at)
	}
}

// add adds a value whose parent is present at some levels.
func (s *shredder) add(v logical.Value, at levels) string {
	if v.IsNull() {
		if s.required {
			return "has a map with a key that is NULL"
		}
		s.addNull(at)
		return ""
	}
	if !s.required {
		at.definition++
	}
	switch {
	case v.LowerBounds != nil || (v.Kind == change.List) != (s.kind == change.List):
		return "has an array with other dimensions or bounds than its column"
	case s.children == nil:
		return s.leaves[0].add(v.Text, at)
	case len(v.Items) == 0:
		s.addNull(at)
	case s.kind != change.Struct:
		at.definition++
	}
	for i, item := range v.Items {
		if i == len(s.children) { // the second element of a list or a map
			at.repetition = s.repetition
		}
		if reason := s.children[i%len(s.children)].add(item, at); reason != "" {
			return reason
		}
	}
	return ""
}
