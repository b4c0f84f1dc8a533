package pgcatalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
)

// objectSQL returns SQL for an expression over the object whose OID is $1.
func objectSQL(what string) string {
	return "(SELECT " + what + " FROM pg_catalog.millrace_objects WHERE oid = $1::oid)"
}

// isRelationNamed returns the condition that a row of millrace_objects is the table, view or index of a name.
func isRelationNamed(name string) string {
	return `kind = 'regclass' AND "unquote name"(` + name + `::text) IN ("unquote name"(name), qualified)`
}

// formatType is format_type for the types that are always there, and for the enums of the locations.
var formatType = "CASE $1::oid" + lists.Join(datum.Infos, "", func(t datum.Info) string {
	name := syntax.QuoteText(t.SQLName)
	switch t.Base {
	case datum.Varchar, datum.Bpchar:
		name += " || CASE WHEN $2::int4 > 4 THEN '(' || $2::int4 - 4 || ')' ELSE '' END"
	case datum.Decimal:
		name += " || CASE WHEN $2::int4 > 4 THEN '(' || ($2::int4 - 4) / 65536 || ',' " +
			"|| ($2::int4 - 4) % 65536 || ')' ELSE '' END"
	}
	return fmt.Sprintf(" WHEN %d THEN %s WHEN %d THEN %[2]s || '[]'", t.OID, name, t.ArrayOID)
}) + lists.Join(slices.Sorted(maps.Keys(namedTypes)), "", func(name string) string {
	return fmt.Sprintf(" WHEN %d THEN '%s'", namedTypes[name], name)
}) + " ELSE " + objectSQL("name") + " END"

// namedTypes has the OIDs of types that tools name, and that no query computes.
var namedTypes = map[string]uint32{"-": 0, "int2vector": 22, "oidvector": 30, "void": 2278, "trigger": 2279}

// macros has the functions that are the same for all sessions, by name.
var macros = func() map[string]string {
	const description = "(SELECT description FROM pg_catalog.pg_description WHERE objoid = $1::oid AND objsubid = %s)"
	regclass := "(SELECT min(oid)::regclass FROM pg_catalog.millrace_objects WHERE " + isRelationNamed("$1") + ")"
	const regproc = `(SELECT min(oid)::regproc FROM pg_catalog.pg_proc
		WHERE "unquote name"($1::text) IN (proname::text, 'pg_catalog.' || proname))`
	const regnamespace = `(SELECT oid::regnamespace FROM pg_catalog.pg_namespace WHERE nspname = btrim($1, '"'))`
	version := "PostgreSQL " + Defaults["server_version"] + " (Millrace) on x86_64-pc-linux-gnu"
	all := map[string]string{
		"version":                syntax.QuoteText(version) + "::text",
		"format_type":            formatType,
		"name of regtype":        formatType,
		"name of regclass":       objectSQL("name"),
		"name of regnamespace":   objectSQL("name"),
		"name of regproc":        objectSQL("name"),
		"to_regproc":             regproc,
		"to_regclass":            regclass,
		"to_regnamespace":        regnamespace,
		"to_regtype":             "(SELECT min(oid)::regtype FROM pg_catalog.pg_type WHERE typname = $1::text)",
		"pg_get_userbyid":        syntax.QuoteText(owner) + "::name",
		"pg_encoding_to_char":    "'UTF8'::name",
		"pg_client_encoding":     "'UTF8'::name",
		"getdatabaseencoding":    "'UTF8'::name",
		"pg_get_constraintdef":   objectSQL("definition"),
		"pg_get_indexdef":        objectSQL("CASE WHEN $2::int4 > 0 THEN columns[$2::int4] ELSE index_definition END"),
		"obj_description":        fmt.Sprintf(description, "0"),
		"col_description":        fmt.Sprintf(description, "$2::int4"),
		"pg_partition_ancestors": "unnest('{}'::regclass[])",
		"pg_my_temp_schema":      "0::oid",
		"pg_advisory_unlock_all": "''::text",
		"_pg_truetypid":          "($1).atttypid",
		"_pg_truetypmod":         "($1).atttypmod",
		"_pg_char_max_length":    "CASE WHEN $1::oid IN (1042, 1043) AND $2::int4 > 4 THEN $2::int4 - 4 END",
	}
	for sql, names := range map[string]string{
		"true": "pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_opclass_is_visible",
		"false": "pg_is_in_recovery pg_relation_is_publishable pg_is_other_temp_schema pg_has_role " +
			"pg_index_column_has_property",
		"NULL::text": "pg_get_expr pg_get_viewdef pg_get_partkeydef pg_get_statisticsobjdef_columns " +
			"pg_get_serial_sequence pg_get_ruledef pg_get_triggerdef pg_get_functiondef pg_get_function_result " +
			"pg_get_function_arguments pg_get_function_identity_arguments pg_tablespace_location pg_size_pretty " +
			"shobj_description",
		"NULL::int8": "pg_table_size pg_relation_size pg_total_relation_size pg_indexes_size pg_database_size " +
			"pg_stat_get_numscans",
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = sql
		}
	}
	for _, alias := range []string{"regclass", "regnamespace", "regtype", "regproc"} {
		all["name of "+alias+"[]"] = "CASE WHEN $1 IS NOT NULL THEN ARRAY(SELECT oid::" + alias +
			"::text FROM unnest($1) WITH ORDINALITY AS element(oid, place) ORDER BY place) END"
	}
	maps.Copy(all, privilegeMacros())
	return all
}()

// UserFunctions give the user's name.
var UserFunctions = []string{"current_user", "session_user", "current_role", "user"}

// Macro returns a function in SQL over its parameters, or "" if there is none of the name. Personal means that its
// value may differ from session to session.
func (s *Snapshot) Macro(name string) (sql string, personal bool) {
	asName := func(text string) string { return syntax.QuoteText(text) + "::name" }
	path := s.session.Path()
	if slices.Contains(UserFunctions, name) {
		return asName(s.user), true
	}
	switch name {
	case "current_database", "current_catalog":
		return asName(s.hub), false
	case "pg_backend_pid":
		return fmt.Sprintf("%d", s.session.ProcessID), true
	case "current_schema":
		return "(ARRAY[" + lists.Join(path, ", ", asName) + "]::name[])[1]", true
	case "current_schemas":
		const form = "CASE WHEN $1 THEN 'pg_catalog'::name || ARRAY[%s]::name[] ELSE ARRAY[%[1]s]::name[] END"
		return fmt.Sprintf(form, lists.Join(path, ", ", asName)), true
	case "pg_table_is_visible":
		// With the default path, psql's \dt lists the tables of all locations.
		if s.session.hasDefaultPath() {
			return "true", true
		}
		return objectSQL(`"unquote name"(name) <> qualified`), true
	case "current_setting":
		return s.currentSetting(), true
	case "set_config":
		// This changes nothing, so it takes only what makes no difference.
		const refusal = `"raise error"('0A000', 'set_config cannot change a setting. Fix: use SET')`
		return "CASE WHEN $1 = 'jit' OR $2 = current_setting($1) THEN $2::text ELSE " + refusal + " END", true
	}
	return macros[name], false
}

func (s *Snapshot) currentSetting() string {
	settings := s.session.Settings()
	return "CASE lower($1)" + lists.Join(slices.Sorted(maps.Keys(settings)), "", func(name string) string {
		return " WHEN " + syntax.QuoteText(strings.ToLower(name)) + " THEN " + syntax.QuoteText(settings[name])
	}) + ` ELSE CASE WHEN $2 THEN NULL ELSE "raise error"('42704', 'there is no setting ' || $1) END END`
}
