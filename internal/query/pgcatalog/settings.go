// Package pgcatalog makes a hub look like PostgreSQL to the clients that explore it.
//
// It has PostgreSQL's settings, the tables of pg_catalog and information_schema, which are filled anew for each query,
// and the catalog's functions, which are macros in PostgreSQL's SQL.
package pgcatalog

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/query/datum"
)

// The settings that bear on answers.
const TimeZone, DateStyle, SearchPath = "TimeZone", "DateStyle", "search_path"

// ApplicationName is the setting by which a client names itself.
const ApplicationName = "application_name"

// Defaults has each setting that a hub has.
var Defaults = map[string]string{
	TimeZone: "UTC", DateStyle: "ISO, MDY", SearchPath: "public",

	"server_version": "15.0", "server_version_num": "150000", "server_encoding": "UTF8", "client_encoding": "UTF8",
	"IntervalStyle": "postgres", "bytea_output": "hex", "integer_datetimes": "on", "standard_conforming_strings": "on",
	"is_superuser": "off", "transaction_isolation": "read committed", "default_transaction_isolation": "read committed",
	"transaction_read_only": "on", "default_transaction_read_only": "on", "in_hot_standby": "off",
	"max_identifier_length": "63", "max_index_keys": "32", "lc_collate": "C", "lc_ctype": "C.UTF-8", "lc_monetary": "C",
	"lc_numeric": "C", "lc_time": "C", "default_tablespace": "", "role": "none",

	ApplicationName: "", "extra_float_digits": "1", "statement_timeout": "0", "client_min_messages": "notice",
	"lock_timeout": "0", "idle_in_transaction_session_timeout": "0", "jit": "off", "row_security": "on",
}

// Session is who asks a query, and with which settings. The zero Session has the Defaults.
type Session struct {
	// Changed has the settings that differ from the Defaults. Their values have been checked.
	Changed   map[string]string
	ProcessID uint32
}

// NewProcessID returns a positive int4. It is random, as the nodes of a cluster share pg_stat_activity.
func NewProcessID() uint32 { return 1 + rand.Uint32N(math.MaxInt32) }

// Setting returns the value of one.
func (s Session) Setting(name string) string {
	if value, changed := s.Changed[name]; changed {
		return value
	}
	return Defaults[name]
}

// Settings returns the values of all.
func (s Session) Settings() map[string]string {
	all := maps.Clone(Defaults)
	maps.Copy(all, s.Changed)
	return all
}

// Formats returns what the text of values depends on.
func (s Session) Formats(now time.Time) datum.Session {
	zone, _ := datum.SessionZone(s.Setting(TimeZone))
	return datum.Session{Zone: zone, DayFirst: strings.HasSuffix(s.Setting(DateStyle), "DMY"), Now: now}
}

var pathElement = regexp.MustCompile(`"((?:[^"]|"")*)"|([^\s,"]+)`)

// Path returns the schemas in which a name without one is looked for, after the catalog.
func (s Session) Path() (schemas []string) {
	for _, m := range pathElement.FindAllStringSubmatch(s.Setting(SearchPath), -1) {
		schema := cmp.Or(strings.ReplaceAll(m[1], `""`, `"`), strings.ToLower(m[2]))
		if schema != "$user" && schema != Schema && schema != "" {
			schemas = append(schemas, schema)
		}
	}
	return schemas
}

func (s Session) hasDefaultPath() bool { return slices.Equal(s.Path(), Session{}.Path()) }
