package pgcatalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/datum"
)

// addKeys adds a table's primary key, and its foreign keys to the tables that the user may read.
func (s *Snapshot) addKeys(r catalog.Relation, all map[change.Name]catalog.Relation) {
	if len(r.Key) > 0 {
		s.addPrimaryKey(r, primaryKeyName(r, all))
	}
	for _, key := range r.ForeignKeys {
		parent := all[key.Parent]
		columns, to := columnIndexes(r, key.Columns), columnIndexes(parent, key.To)
		if !slices.Contains(columns, -1) && !slices.Contains(to, -1) {
			s.addForeignKey(r, key, columns, referencedKey{parent, to, primaryKeyName(parent, all)})
		}
	}
}

func columnIndexes(r catalog.Relation, names []string) []int {
	return lists.Map(names, func(name string) int {
		return slices.IndexFunc(r.Columns, func(c catalog.Field) bool { return c.Name == name })
	})
}

// numbers returns the array of the numbers of some columns.
func numbers(columns []int) string {
	return "{" + lists.Join(columns, ",", func(col int) string { return fmt.Sprint(col + 1) }) + "}"
}

func columnNames(r catalog.Relation, columns []int) []string {
	return lists.Map(columns, func(col int) string { return builtin.QuoteIdentifier(r.Columns[col].Name) })
}

func columnList(r catalog.Relation, columns []int) string {
	return "(" + strings.Join(columnNames(r, columns), ", ") + ")"
}

// primaryKeyName is also the name of the key's index. As in PostgreSQL, a number tells it from a table of that name.
func primaryKeyName(r catalog.Relation, all map[change.Name]catalog.Relation) string {
	name := change.Name{Schema: r.Schema, Table: r.Table + "_pkey"}
	for number := 1; all[name].Table != ""; number++ {
		name.Table = fmt.Sprint(r.Table, "_pkey", number)
	}
	return name.Table
}

// addConstraint returns the constraint's names as information_schema has them. Only a foreign key has positions.
func (s *Snapshot) addConstraint(r catalog.Relation, name, kind string, columns, positions []int, more record) record {
	s.records.add("pg_constraint", more.with(record{
		"conname": name, "connamespace": s.schemaOID(r.Schema), "conrelid": s.relationOID(r.Schema, r.Table),
		"contype": strings.ToLower(kind[:1]), "conkey": numbers(columns),
	}))
	names := record{"constraint_catalog": s.hub, "constraint_schema": r.Schema, "constraint_name": name}
	s.records.add("table_constraints", names.with(s.tableRecord(r), record{"constraint_type": kind}))
	for i, col := range columns {
		usage := names.with(s.tableRecord(r), record{"column_name": r.Columns[col].Name, "ordinal_position": i + 1})
		if positions != nil {
			usage["position_in_unique_constraint"] = positions[i]
		}
		s.records.add("key_column_usage", usage)
	}
	return names
}

func (s *Snapshot) addColumnUsage(constraint record, r catalog.Relation, columns []int) {
	for _, col := range columns {
		s.records.add("constraint_column_usage",
			constraint.with(s.tableRecord(r), record{"column_name": r.Columns[col].Name}))
	}
}

// addPrimaryKey gives the key's index and its constraint one OID.
func (s *Snapshot) addPrimaryKey(r catalog.Relation, name string) {
	oid := s.relationOID(r.Schema, name)
	definition := fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s USING btree %s", builtin.QuoteIdentifier(name),
		s.regclass(r.Schema, r.Table), columnList(r, r.Key))
	names := lists.Map(columnNames(r, r.Key), func(name string) any { return name })
	s.addClass(r.Schema, name, record{"relkind": "i", "relnatts": len(r.Key), "relam": btree}, record{
		"definition":       "PRIMARY KEY " + columnList(r, r.Key),
		"index_definition": definition,
		"columns":          datum.Format(datum.Of(datum.Text).AsArray(), names, datum.Session{}),
	})
	for i, col := range r.Key {
		s.addAttribute(oid, i+1, r.Columns[col])
	}
	zeros := "{" + strings.Repeat("0,", len(r.Key)-1) + "0}"
	s.records.add("pg_index", record{
		"indexrelid": oid, "indrelid": s.relationOID(r.Schema, r.Table), "indnatts": len(r.Key),
		"indnkeyatts": len(r.Key),
		"indkey":      numbers(r.Key), "indcollation": zeros, "indclass": zeros, "indoption": zeros,
	})
	s.records.add("pg_indexes",
		record{"schemaname": r.Schema, "tablename": r.Table, "indexname": name, "indexdef": definition})
	constraint := s.addConstraint(r, name, "PRIMARY KEY", r.Key, nil, record{"oid": oid, "conindid": oid})
	s.addColumnUsage(constraint, r, r.Key)
}

const noAction = "NO ACTION"

var actionLetters = map[string]string{noAction: "a", "RESTRICT": "r", "CASCADE": "c", "SET NULL": "n",
	"SET DEFAULT": "d"}

// parentName is how the definition of a foreign key names its parent. PostgreSQL leaves out the schema of a visible
// table, as all are with the default path. Here only the child's own schema is left out, which SQLAlchemy 1.4 needs: it
// splits the name at the first dot, even between quotes.
func (s *Snapshot) parentName(child, parent catalog.Relation) string {
	if s.session.hasDefaultPath() && child.Schema == parent.Schema {
		return builtin.QuoteIdentifier(parent.Table)
	}
	return s.regclass(parent.Schema, parent.Table)
}

// referencedKey is the columns of a parent that a foreign key names, in the foreign key's order.
type referencedKey struct {
	parent         catalog.Relation
	columns        []int
	primaryKeyName string
}

func (k referencedKey) isPrimary() bool {
	return slices.Equal(slices.Sorted(slices.Values(k.columns)), slices.Sorted(slices.Values(k.parent.Key)))
}

// positions returns the place of each column in the parent's key. Only the order of a primary key is known.
func (k referencedKey) positions() []int {
	order := k.columns
	if k.isPrimary() {
		order = k.parent.Key
	}
	return lists.Map(k.columns, func(col int) int { return slices.Index(order, col) + 1 })
}

// actionClause is empty for the default action.
func actionClause(event, action string) string {
	if action == noAction {
		return ""
	}
	return " ON " + event + " " + action
}

func (s *Snapshot) addForeignKey(r catalog.Relation, key catalog.ForeignKey, columns []int, to referencedKey) {
	parent := to.parent
	oid := s.oid("foreign key " + r.Schema + "\x00" + r.Table + "\x00" + key.Name)
	onUpdate, onDelete := cmp.Or(key.OnUpdate, noAction), cmp.Or(key.OnDelete, noAction)
	definition := "FOREIGN KEY " + columnList(r, columns) + " REFERENCES " + s.parentName(r, parent) +
		columnList(parent, to.columns) + actionClause("UPDATE", onUpdate) + actionClause("DELETE", onDelete)
	s.records.add("millrace_objects", record{"oid": oid, "definition": definition})
	constraint := record{
		"oid": oid, "confrelid": s.relationOID(parent.Schema, parent.Table), "confkey": numbers(to.columns),
		"confmatchtype": "s",
		"confupdtype":   actionLetters[onUpdate], "confdeltype": actionLetters[onDelete],
	}
	reference := record{"update_rule": onUpdate, "delete_rule": onDelete}
	if to.isPrimary() {
		constraint["conindid"] = s.relationOID(parent.Schema, to.primaryKeyName)
		reference = reference.with(record{
			"unique_constraint_catalog": s.hub, "unique_constraint_schema": parent.Schema,
			"unique_constraint_name": to.primaryKeyName,
		})
	}
	names := s.addConstraint(r, key.Name, "FOREIGN KEY", columns, to.positions(), constraint)
	s.records.add("referential_constraints", names.with(reference))
	s.addColumnUsage(names, parent, to.columns)
}
