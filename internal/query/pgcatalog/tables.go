package pgcatalog

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/datum"
)

// The schemas of PostgreSQL's catalog.
const Schema, InformationSchema = "pg_catalog", "information_schema"

// dynamicTables describe the hub's locations and views, and staticTables do not. Each column is written
// name:type=default, with a letter of systemTypes for the type. Without a value or a default, a column is NULL.
var (
	dynamicTables = map[string]string{
		"pg_catalog.pg_namespace": "oid:o nspname nspowner:o=10 nspacl:T",
		"pg_catalog.pg_class": `oid:o relname relnamespace:o reltype:o=0 reloftype:o=0 relowner:o=10 relam:o=0
			relfilenode:o=0 reltablespace:o=0 relpages:i=0 reltuples:f=-1 relallvisible:i=0 reltoastrelid:o=0
			relhasindex:b=f relisshared:b=f relpersistence:c=p relkind:c relnatts:s relchecks:s=0 relhasrules:b=f
			relhastriggers:b=f relhassubclass:b=f relrowsecurity:b=f relforcerowsecurity:b=f relispopulated:b=t
			relreplident:c=d relispartition:b=f relacl:T reloptions:T relpartbound`,
		"pg_catalog.pg_attribute": `attrelid:o attname atttypid:o attstattarget:i=-1 attlen:s attnum:s attndims:i=0
			atttypmod:i attbyval:b=f attalign:c=i attstorage:c=p attcompression:c= attnotnull:b atthasdef:b=f
			atthasmissing:b=f attidentity:c= attgenerated:c= attisdropped:b=f attislocal:b=t attinhcount:i=0
			attcollation:o=0 attacl:T attoptions:T attfdwoptions:T`,
		"pg_catalog.pg_index": `indexrelid:o indrelid:o indnatts:s indnkeyatts:s indisunique:b=t
			indnullsnotdistinct:b=f indisprimary:b=t indisexclusion:b=f indimmediate:b=t indisclustered:b=f
			indisvalid:b=t indcheckxmin:b=f indisready:b=t indislive:b=t indisreplident:b=f indkey:v indcollation:w
			indclass:w indoption:v indexprs indpred`,
		"pg_catalog.pg_constraint": `oid:o conname connamespace:o contype:c condeferrable:b=f condeferred:b=f
			convalidated:b=t conrelid:o contypid:o=0 conindid:o=0 conparentid:o=0 confrelid:o=0 confupdtype:c
			confdeltype:c confmatchtype:c conislocal:b=t coninhcount:i=0 connoinherit:b=t conperiod:b=f conkey:S
			confkey:S conexclop:O conbin`,
		"pg_catalog.pg_type": `oid:o typname typnamespace:o=11 typowner:o=10 typlen:s typbyval:b=f typtype:c=b
			typcategory:c typispreferred:b=f typisdefined:b=t typdelim:c=, typrelid:o=0 typelem:o=0 typarray:o=0
			typinput:p typoutput:p typreceive:p typsend:p typalign:c=i typstorage:c=p typnotnull:b=f typbasetype:o=0
			typtypmod:i=-1 typndims:i=0 typcollation:o=0 typdefaultbin typdefault typacl:T`,
		"pg_catalog.pg_proc": `oid:o proname pronamespace:o=11 proowner:o prolang:o prokind:c=f proretset:b
			prorettype:o pronargs:s proargtypes:w proallargtypes:O proargmodes:C proargnames:T proargdefaults prosrc
			proacl:T`,
		"pg_catalog.pg_enum":        "oid:o enumtypid:o enumsortorder:f enumlabel:n",
		"pg_catalog.pg_description": "objoid:o classoid:o objsubid:i description",
		"pg_catalog.pg_tables": `schemaname tablename tableowner tablespace hasindexes:b hasrules:b=f hastriggers:b=f
			rowsecurity:b=f`,
		"pg_catalog.pg_views":   "schemaname viewname viewowner definition",
		"pg_catalog.pg_indexes": "schemaname tablename indexname tablespace indexdef",
		"pg_catalog.pg_stat_user_tables": `relid:o schemaname relname seq_scan:l seq_tup_read:l idx_scan:l
			n_tup_ins:l n_tup_upd:l n_tup_del:l n_live_tup:l n_dead_tup:l`,
		"pg_catalog.pg_statio_all_tables": "relid:o schemaname relname",
		"pg_catalog.millrace_objects":     "oid:o kind schema name:t qualified definition index_definition columns:T",

		"information_schema.schemata": `catalog_name schema_name schema_owner default_character_set_catalog
			default_character_set_schema default_character_set_name sql_path`,
		"information_schema.tables": `table_catalog table_schema table_name table_type is_insertable_into=NO is_typed=NO
			commit_action`,
		"information_schema.views": `table_catalog table_schema table_name view_definition check_option=NONE
			is_updatable=NO is_insertable_into=NO`,
		"information_schema.columns": `table_catalog table_schema table_name column_name ordinal_position:i
			column_default is_nullable data_type character_maximum_length:i character_octet_length:i
			numeric_precision:i numeric_precision_radix:i numeric_scale:i datetime_precision:i interval_type
			character_set_catalog character_set_schema character_set_name collation_catalog collation_schema
			collation_name domain_catalog domain_schema domain_name udt_catalog udt_schema=pg_catalog udt_name
			is_identity=NO identity_generation is_generated=NEVER generation_expression is_updatable=NO`,
		"information_schema.table_constraints": constraintNames + tableNames +
			"constraint_type is_deferrable=NO initially_deferred=NO enforced=YES",
		"information_schema.key_column_usage": constraintNames + tableNames +
			"column_name ordinal_position:i position_in_unique_constraint:i",
		"information_schema.constraint_column_usage": tableNames + "column_name " + constraintNames,
		"information_schema.referential_constraints": constraintNames + `unique_constraint_catalog
			unique_constraint_schema unique_constraint_name match_option=NONE update_rule delete_rule`,
	}
	staticTables = map[string]string{
		"pg_catalog.pg_database": `oid:o=1 datname datdba:o=10 encoding:i=6 datlocprovider:c=c datistemplate:b=f
			datallowconn:b=t datconnlimit:i=-1 dattablespace:o=0 datcollate=C datctype=C.UTF-8 daticulocale datacl:T`,
		"pg_catalog.pg_roles": `oid:o=10 rolname rolsuper:b=f rolinherit:b=t rolcreaterole:b=f rolcreatedb:b=f
			rolcanlogin:b=f rolreplication:b=f rolconnlimit:i=-1 rolvaliduntil:z rolbypassrls:b=f`,
		"pg_catalog.pg_user":     "usename usesysid:o=10 usecreatedb:b=f usesuper:b=f userepl:b=f usebypassrls:b=f",
		"pg_catalog.pg_settings": "name:t setting unit category short_desc context=user vartype=string",
		"pg_catalog." + ActivityTable: `datid:o=1 datname pid:i leader_pid:i usesysid:o=10 usename application_name:t
			client_addr:a client_hostname:t client_port:i backend_start:z xact_start:z query_start:z state_change:z
			wait_event_type wait_event state=active backend_xid:l backend_xmin:l query_id:l query backend_type`,
		"pg_catalog.pg_am": "oid:o amname amtype:c",
		"information_schema.character_sets": `character_set_catalog character_set_schema character_set_name=UTF8
			character_repertoire=UCS form_of_use=UTF8 default_collate_catalog default_collate_schema
			default_collate_name`,

		// A hub has none of these, but clients ask.
		"pg_catalog.pg_attrdef":      "oid:o adrelid:o adnum:s adbin",
		"pg_catalog.pg_auth_members": "roleid:o member:o grantor:o admin_option:b",
		"pg_catalog.pg_collation": "oid:o collname collnamespace:o collowner:o collencoding:i collcollate " +
			"collctype",
		"pg_catalog.pg_depend":        "classid:o objid:o objsubid:i refclassid:o refobjid:o refobjsubid:i deptype:c",
		"pg_catalog.pg_extension":     "oid:o extname extowner:o extnamespace:o extversion extconfig:O",
		"pg_catalog.pg_foreign_table": "ftrelid:o ftserver:o ftoptions:T",
		"pg_catalog.pg_inherits":      "inhrelid:o inhparent:o inhseqno:i inhdetachpending:b",
		"pg_catalog.pg_language":      "oid:o lanname",
		"pg_catalog.pg_matviews":      "schemaname matviewname matviewowner hasindexes:b ispopulated:b definition",
		"pg_catalog.pg_opclass":       "oid:o opcmethod:o opcname opcnamespace:o opcintype:o opcdefault:b",
		"pg_catalog.pg_policy": "oid:o polname polrelid:o polcmd:c polpermissive:b polroles:O polqual " +
			"polwithcheck",
		"pg_catalog.pg_publication": "oid:o pubname puballtables:b",
		"pg_catalog.pg_range":       "rngtypid:o rngsubtype:o rngmultitypid:o",
		"pg_catalog.pg_rewrite":     "oid:o rulename ev_class:o ev_type:c ev_enabled:c is_instead:b",
		"pg_catalog.pg_sequence": `seqrelid:o seqtypid:o seqstart:l seqincrement:l seqmax:l seqmin:l seqcache:l
			seqcycle:b`,
		"pg_catalog.pg_shdescription": "objoid:o classoid:o description",
		"pg_catalog.pg_statistic_ext": "oid:o stxrelid:o stxname stxnamespace:o stxstattarget:i stxkind:C",
		"pg_catalog.pg_tablespace":    "oid:o spcname spcowner:o spcacl:T spcoptions:T",
		"pg_catalog.pg_trigger": "oid:o tgrelid:o tgparentid:o tgname tgfoid:o tgenabled:c tgisinternal:b " +
			"tgconstraint:o",

		"pg_catalog.pg_partitioned_table":     "partrelid:o partstrat:c partnatts:s partattrs:v",
		"pg_catalog.pg_publication_namespace": "oid:o pnpubid:o pnnspid:o",
		"pg_catalog.pg_publication_rel":       "oid:o prpubid:o prrelid:o prqual prattrs:v",
		"pg_catalog.pg_aggregate":             "aggfnoid:p aggkind:c aggtransfn:p aggfinalfn:p aggtranstype:o",
		"pg_catalog.pg_available_extensions":  "name default_version installed_version comment",
		"pg_catalog.pg_conversion":            "oid:o conname connamespace:o conforencoding:i contoencoding:i",
		"pg_catalog.pg_default_acl":           "oid:o defaclrole:o defaclnamespace:o defaclobjtype:c defaclacl:T",
		"pg_catalog.pg_event_trigger":         "oid:o evtname evtevent:n evtowner:o evtfoid:o evtenabled:c",
		"pg_catalog.pg_foreign_data_wrapper":  "oid:o fdwname fdwowner:o fdwhandler:o fdwvalidator:o fdwoptions:T",
		"pg_catalog.pg_foreign_server":        "oid:o srvname srvowner:o srvfdw:o srvtype srvversion srvoptions:T",
		"information_schema.routines":         "routine_catalog routine_schema routine_name routine_type data_type",
		"information_schema.sequences":        "sequence_catalog sequence_schema sequence_name data_type",
	}
	systemTypes = map[string]string{
		"b": "boolean", "s": "smallint", "i": "integer", "l": "bigint", "o": "oid", "f": "real", "c": `"char"`,
		"t": "text", "a": "inet",
		"n": "name", "p": "regproc", "z": "timestamp with time zone", "T": "text[]", "S": "smallint[]", "O": "oid[]",
		"C": `"char"[]`, "v": "int2vector", "w": "oidvector",
	}
	// namesObject matches the columns whose type is name, unless they have a letter.
	namesObject = regexp.MustCompile(`(name|owner|_schema|_catalog)$`)
)

const (
	constraintNames = "constraint_catalog constraint_schema constraint_name "
	tableNames      = "table_catalog table_schema table_name "
)

// Columns returns those of a table of the catalog, or nil if there is no such table. Its arrays are in text form.
func Columns(table change.Name) (columns []change.Column) {
	for field := range strings.FieldsSeq(cmp.Or(dynamicTables[table.String()], staticTables[table.String()])) {
		field, fallback, given := strings.Cut(field, "=")
		name, letter, _ := strings.Cut(field, ":")
		sqlType := systemTypes[letter]
		switch {
		case letter != "":
		case namesObject.MatchString(name):
			sqlType = "name"
		case table.Schema == InformationSchema:
			sqlType = "character varying"
		default:
			sqlType = "text"
		}
		c := datum.TypeOf(change.Column{SQLType: sqlType}).TextColumn(name)
		if given {
			c.Fill = &fallback
		}
		columns = append(columns, c)
	}
	return columns
}

// Scan emits the rows of a table of the catalog.
func (s *Snapshot) Scan(t *change.Table, emit func(*change.Batch) error) error {
	if _, dynamic := dynamicTables[t.Name.String()]; dynamic {
		return emitRecords(t, s.dynamicRecords()[t.Name.Table], emit)
	}
	return emitRecords(t, s.staticRecords()[t.Name.Table], emit)
}

func emitRecords(t *change.Table, all []record, emit func(*change.Batch) error) error {
	b := change.NewBatcher(t, emit)
	for _, r := range all {
		for _, c := range t.Columns {
			switch v, has := r[c.Name]; {
			case has && c.Type.Kind == change.Bool:
				b.Add(change.Value, fmt.Append(nil, v)[:1])
			case has:
				b.Add(change.Value, fmt.Append(nil, v))
			case c.Fill != nil:
				b.Add(change.Value, []byte(*c.Fill))
			default:
				b.Add(change.Null, nil)
			}
		}
		if err := b.EndRow(); err != nil {
			return err
		}
	}
	return b.Flush()
}
