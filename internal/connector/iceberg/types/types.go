// Package types converts between Millrace's types and values and Iceberg's. It also has what the source and the target
// agree on about a table.
package types

import (
	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
)

// KeyProperty is the table property that has the IDs of the key's fields, with commas between. Iceberg's own identifier
// fields cannot be optional, or floats.
const KeyProperty = "millrace.key"

// CurrentRows has, by mode, the condition that a row stands for one that the source has now. The target gives it as a
// layout's Current, and the source takes it as a table's Where.
var CurrentRows = map[change.Mode]string{
	change.SoftDelete: "NOT _deleted",
	change.History:    "_active",
	change.Append:     "the last row of its key",
}

// microseconds is the scale of all times in format 2.
const microseconds = 6

// Stored returns the type that Iceberg has for one whose leaves Parquet has.
func Stored(t *change.Logical) *change.Logical {
	return t.In(change.PortableSyntax).MapLeaves(func(leaf change.Logical) change.Logical {
		stored := fit.PortableType(&leaf)
		switch stored.Kind {
		case change.Int, change.Float:
			if stored.Size == 0 || stored.Size > 4 {
				return change.Logical{Type: change.Type{Kind: stored.Kind, Size: 8}}
			}
			stored = change.Type{Kind: stored.Kind, Size: 4}
		case change.Time, change.Timestamp, change.TimestampTZ:
			stored = change.Type{Kind: stored.Kind, Scale: microseconds}
		case change.Bool, change.Bytes, change.Date, change.UUID:
			stored = change.Type{Kind: stored.Kind}
		case change.Decimal:
		default:
			stored = change.Type{Kind: change.Text}
		}
		return change.Logical{Type: stored}
	})
}

// primitives has the types without parameters, by what Stored returns.
var primitives = map[change.Type]ice.Type{
	{Kind: change.Bool}:                             ice.PrimitiveTypes.Bool,
	{Kind: change.Int, Size: 4}:                     ice.PrimitiveTypes.Int32,
	{Kind: change.Int, Size: 8}:                     ice.PrimitiveTypes.Int64,
	{Kind: change.Float, Size: 4}:                   ice.PrimitiveTypes.Float32,
	{Kind: change.Float, Size: 8}:                   ice.PrimitiveTypes.Float64,
	{Kind: change.Text}:                             ice.PrimitiveTypes.String,
	{Kind: change.Bytes}:                            ice.PrimitiveTypes.Binary,
	{Kind: change.UUID}:                             ice.PrimitiveTypes.UUID,
	{Kind: change.Date}:                             ice.PrimitiveTypes.Date,
	{Kind: change.Time, Scale: microseconds}:        ice.PrimitiveTypes.Time,
	{Kind: change.Timestamp, Scale: microseconds}:   ice.PrimitiveTypes.Timestamp,
	{Kind: change.TimestampTZ, Scale: microseconds}: ice.PrimitiveTypes.TimestampTz,
	{Kind: change.Timestamp, Scale: 9}:              ice.PrimitiveTypes.TimestampNs,
	{Kind: change.TimestampTZ, Scale: 9}:            ice.PrimitiveTypes.TimestampTzNs,
}

// Field returns a column of a type from Stored. It takes an ID for the column, and then for each part before that
// part's own parts.
func Field(name string, t *change.Logical, nextID func() int) ice.NestedField {
	field := ice.NestedField{ID: nextID(), Name: name}
	switch t.Kind {
	case change.List:
		element := Field("", t.Element, nextID)
		field.Type = &ice.ListType{ElementID: element.ID, Element: element.Type}
	case change.Map:
		key := Field("", t.Key, nextID)
		value := Field("", t.Element, nextID)
		field.Type = &ice.MapType{KeyID: key.ID, KeyType: key.Type, ValueID: value.ID, ValueType: value.Type}
	case change.Struct:
		record := new(ice.StructType)
		for _, part := range t.Fields {
			record.FieldList = append(record.FieldList, Field(part.Name, part.Type, nextID))
		}
		field.Type = record
	case change.Decimal:
		field.Type = ice.DecimalTypeOf(t.Size, t.Scale)
	default:
		field.Type = primitives[t.Type]
	}
	return field
}

// Meaning returns the Logical type of any engine's column. It is not Valid for a type that Millrace cannot read.
func Meaning(t ice.Type) *change.Logical {
	switch t := t.(type) {
	case *ice.ListType:
		return change.ListOf(Meaning(t.Element))
	case *ice.MapType:
		key, value := Meaning(t.KeyType), Meaning(t.ValueType)
		return &change.Logical{Type: change.Type{Kind: change.Map}, Key: key, Element: value}
	case *ice.StructType:
		record := &change.Logical{Type: change.Type{Kind: change.Struct}}
		for _, field := range t.FieldList {
			record.Fields = append(record.Fields, change.Field{Name: field.Name, Type: Meaning(field.Type)})
		}
		return record
	case ice.DecimalType:
		return &change.Logical{Type: change.Type{Kind: change.Decimal, Size: t.Precision(), Scale: t.Scale()}}
	case ice.FixedType:
		return &change.Logical{Type: change.Type{Kind: change.Bytes}}
	}
	for own, primitive := range primitives {
		if primitive.Equals(t) {
			return &change.Logical{Type: own}
		}
	}
	return new(change.Logical)
}
