package pgcatalog

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/datum"
)

// record is a row of a system table, by the names of its columns.
type record map[string]any

// with returns a record that also has the columns of others.
func (r record) with(others ...record) record {
	r = maps.Clone(r)
	for _, other := range others {
		maps.Copy(r, other)
	}
	return r
}

// records has the rows of system tables, by their names without a schema.
type records map[string][]record

func (all records) add(table string, r record) { all[table] = append(all[table], r) }

// owner is the role that owns every object, and btree the OID of the access method of every key.
const owner, btree = "millrace", 403

// fixedOIDs has those that clients know without asking.
var fixedOIDs = map[string]uint32{
	"schema " + Schema: 11, "schema public": 2200, "pg_type": 1247, "pg_attribute": 1249, "pg_proc": 1255,
	"pg_class": 1259, "pg_database": 1262, "pg_constraint": 2606, "pg_namespace": 2615,
	"function array_in": 750, "function array_recv": 2400,
}

// Snapshot is the catalog as one query sees it. It may be used from several goroutines.
type Snapshot struct {
	hub, user string
	session   Session
	list      func() []catalog.Relation

	once    sync.Once
	records records
	// oids has those that have been given out, by a name of the object.
	oids     map[string]uint32
	usedOIDs map[uint32]bool
	// relations has those of the hub, and parents those that a foreign key refers to.
	relations map[change.Name]catalog.Relation
	parents   map[change.Name]bool
}

// NewSnapshot returns the catalog of a hub. List is called at most once, when a table needs it.
func NewSnapshot(hub, user string, session Session, list func() []catalog.Relation) *Snapshot {
	return &Snapshot{hub: hub, user: user, session: session, list: list}
}

func (s *Snapshot) staticRecords() records {
	all := records{
		"pg_database":    {{"datname": s.hub}},
		"pg_roles":       {{"rolname": owner}},
		"pg_user":        {{"usename": owner}},
		"pg_am":          {{"oid": btree, "amname": "btree", "amtype": "i"}},
		"character_sets": {{}},
	}
	settings := s.session.Settings()
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		all.add("pg_settings", record{"name": name, "setting": settings[name]})
	}
	return all
}

// OID finds the object that a name means when it is cast to regclass, regnamespace, regproc or regtype.
func (s *Snapshot) OID(of datum.Base, name string) (oid uint32, found bool) {
	wanted := builtin.UnquoteName(name)
	own := strings.TrimPrefix(wanted, Schema+".")
	switch {
	case of == datum.RegType && namedTypes[own] != 0:
		return namedTypes[own], true
	case of == datum.RegType:
		t := datum.TypeOf(change.Column{SQLType: own})
		return t.OID(), t.Base != datum.Opaque
	case of == datum.RegClass && fixedOIDs[own] != 0:
		return fixedOIDs[own], true
	}
	names := []string{wanted}
	for _, schema := range append([]string{Schema}, s.session.Path()...) {
		names = append(names, schema+"."+wanted)
	}
	for _, qualified := range names {
		for _, r := range s.dynamicRecords()["millrace_objects"] {
			if r["kind"] == of && r["qualified"] == qualified {
				return r["oid"].(uint32), true
			}
		}
	}
	return 0, false
}

// dynamicRecords returns the rows that describe the catalog's own tables, and those of the hub.
func (s *Snapshot) dynamicRecords() records {
	s.once.Do(func() {
		s.records = records{}
		s.oids = map[string]uint32{}
		s.usedOIDs = map[uint32]bool{}
		s.schemaOID("public")
		for _, info := range datum.Infos {
			s.addType(datum.Of(info.Base), string(info.Base), record{"typcategory": string(info.Category)})
		}
		for _, tables := range []map[string]string{dynamicTables, staticTables} {
			for _, name := range slices.Sorted(maps.Keys(tables)) {
				schema, table, _ := strings.Cut(name, ".")
				columns := Columns(change.Name{Schema: schema, Table: table})
				s.addRelation(catalog.Relation{Schema: schema, Table: table, Columns: catalog.Fields(columns)})
			}
		}
		relations := s.list()
		s.relations = map[change.Name]catalog.Relation{}
		s.parents = map[change.Name]bool{}
		for _, r := range relations {
			s.relations[change.Name{Schema: r.Schema, Table: r.Table}] = r
			for _, key := range r.ForeignKeys {
				s.parents[key.Parent] = true
			}
		}
		for _, r := range relations {
			s.addRelation(r)
		}
		for _, r := range relations {
			s.addKeys(r, s.relations)
		}
	})
	return s.records
}

// oid derives an OID from a name, as clients carry OIDs from one query to the next.
func (s *Snapshot) oid(name string) uint32 {
	if s.oids[name] != 0 {
		return s.oids[name]
	}
	oid := fixedOIDs[strings.TrimPrefix(name, Schema+"\x00")]
	if oid == 0 {
		oid = 1<<14 + crc32.ChecksumIEEE([]byte(name))>>2
	}
	for s.usedOIDs[oid] {
		oid++
	}
	s.oids[name] = oid
	s.usedOIDs[oid] = true
	return oid
}

func (s *Snapshot) relationOID(schema, name string) uint32 { return s.oid(schema + "\x00" + name) }

// schemaOID adds a schema if it is new.
func (s *Snapshot) schemaOID(name string) uint32 {
	isNew := s.oids["schema "+name] == 0
	oid := s.oid("schema " + name)
	if isNew {
		s.records.add("pg_namespace", record{"oid": oid, "nspname": name})
		s.records.add("schemata", record{"catalog_name": s.hub, "schema_name": name, "schema_owner": owner})
		s.records.add("millrace_objects",
			record{"oid": oid, "kind": datum.RegSchema, "name": builtin.QuoteIdentifier(name), "qualified": name})
	}
	return oid
}

// isVisible reports whether a table's name without its schema means that table.
func (s *Snapshot) isVisible(schema, table string) bool {
	for _, earlier := range s.session.Path() {
		if _, hides := s.relations[change.Name{Schema: earlier, Table: table}]; hides || earlier == schema {
			return earlier == schema || schema == Schema
		}
	}
	return schema == Schema
}

// regclass is a table's name as a query would have it.
func (s *Snapshot) regclass(schema, table string) string {
	if s.isVisible(schema, table) {
		return builtin.QuoteIdentifier(table)
	}
	return builtin.QuoteIdentifier(schema) + "." + builtin.QuoteIdentifier(table)
}

// addClass adds a table, a view or an index.
func (s *Snapshot) addClass(schema, name string, class, object record) {
	oid := s.relationOID(schema, name)
	s.records.add("pg_class", class.with(record{"oid": oid, "relname": name, "relnamespace": s.schemaOID(schema)}))
	s.records.add("millrace_objects", object.with(record{
		"oid": oid, "kind": datum.RegClass, "schema": schema, "name": s.regclass(schema, name),
		"qualified": schema + "." + name,
	}))
}

// tableRecord names a table as information_schema does.
func (s *Snapshot) tableRecord(r catalog.Relation) record {
	return record{"table_catalog": s.hub, "table_schema": r.Schema, "table_name": r.Table}
}

func (s *Snapshot) addRelation(r catalog.Relation) {
	oid := s.relationOID(r.Schema, r.Table)
	kind, tableType := "r", "BASE TABLE"
	if r.View {
		kind, tableType = "v", "VIEW"
		s.records.add("views", s.tableRecord(r))
		s.records.add("pg_views", record{"schemaname": r.Schema, "viewname": r.Table, "viewowner": owner})
	} else {
		s.records.add("pg_tables",
			record{"schemaname": r.Schema, "tablename": r.Table, "tableowner": owner, "hasindexes": len(r.Key) > 0})
	}
	if !r.View && r.Location != "" {
		s.records.add("pg_stat_user_tables", record{"relid": oid, "schemaname": r.Schema, "relname": r.Table})
		s.records.add("pg_statio_all_tables", record{"relid": oid, "schemaname": r.Schema, "relname": r.Table})
	}
	s.records.add("tables", s.tableRecord(r).with(record{"table_type": tableType}))
	// psql looks for foreign keys only where there are triggers, by which PostgreSQL enforces them.
	s.addClass(r.Schema, r.Table, record{
		"relkind": kind, "relnatts": len(r.Columns), "relhasindex": len(r.Key) > 0,
		"relhastriggers": r.ForeignKeys != nil || s.parents[change.Name{Schema: r.Schema, Table: r.Table}],
	}, record{})
	s.addComment(oid, 0, r.Comment)
	for i, c := range r.Columns {
		s.addColumn(r, i)
		s.addComment(oid, i+1, c.Comment)
	}
}

func (s *Snapshot) addComment(table uint32, column int, text string) {
	if text != "" {
		s.records.add("pg_description",
			record{"objoid": table, "classoid": fixedOIDs["pg_class"], "objsubid": column, "description": text})
	}
}

func (s *Snapshot) addAttribute(class uint32, number int, c catalog.Field) {
	t := datum.TypeOf(c.Column())
	s.records.add("pg_attribute", record{
		"attrelid": class, "attname": c.Name, "attnum": number, "atttypid": t.OID(), "attlen": t.Size(),
		"atttypmod": t.Modifier(), "attnotnull": c.NotNull, "attndims": map[bool]int{true: 1}[t.Array],
	})
}

func (s *Snapshot) addColumn(r catalog.Relation, i int) {
	c := r.Columns[i]
	s.addAttribute(s.relationOID(r.Schema, r.Table), i+1, c)
	t := datum.TypeOf(c.Column())
	column := s.tableRecord(r).with(record{
		"column_name": c.Name, "ordinal_position": i + 1,
		"is_nullable": map[bool]string{true: "NO", false: "YES"}[c.NotNull],
		"data_type":   t.Info().SQLName, "udt_catalog": s.hub, "udt_name": t.Info().Base,
	})
	if t.Base == datum.Enum {
		name := s.addEnum(r.Schema, t.Element())
		column = column.with(record{"data_type": "USER-DEFINED", "udt_schema": r.Schema, "udt_name": name})
	}
	if t.Array {
		column = column.with(record{"data_type": "ARRAY", "udt_name": fmt.Sprint("_", column["udt_name"])})
	}
	s.records.add("columns", column.with(typeDetails(t)))
}
