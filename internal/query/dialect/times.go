package dialect

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
)

// Times are sent only in UTC. A source has its own rules for other zones, which may be older or newer than the
// engine's.

// extractField has a template for each dialect that has dates, with # in place of the field's name.
var extractField = map[string]template{
	"postgres": "CAST(extract(# FROM @) AS bigint)",
	"duckdb":   "extract(# FROM @)",
	"mysql":    "extract(# FROM @)",
	"trino":    "extract(# FROM @)",
}

// writeDateField writes a function that is named after a field, such as year(d).
func writeDateField(w *writer, n *syntax.Node) term {
	form := extractField[w.d.name]
	if form == "" || len(n.Children) != 1 {
		return w.refuse()
	}
	if n.Name == "year" && w.d.is("duckdb", "trino") { // which have a year 0
		form = "(" + form + " - CASE WHEN " + form + " < 1 THEN 1 ELSE 0 END)"
	}
	form = template(strings.ReplaceAll(string(form), "#", n.Name))
	return term{sql: form.apply(w.inUTC(w.value(n.Children[0]))), kind: change.Int, digits: 10}
}

// writeExtract writes the fields that Go computes.
func writeExtract(w *writer, call builtin.GoCall) term {
	word, _ := w.constantText(call.Args[0].Node)
	fields := []string{"dow", "doy", "hour", "minute"}
	if call.Args[1].Type.Is(datum.Date) {
		fields = fields[:2]
	}
	if !slices.Contains(fields, datum.Unit(word)) {
		return w.refuse()
	}
	return w.result("extract("+datum.Unit(word)+" FROM "+w.localTime(call, 1)+")", call.Result)
}

// localTime writes an argument that is a date or a timestamp, as the session sees it.
func (w *writer) localTime(call builtin.GoCall, arg int) string {
	if call.Args[arg].Type.Is(datum.ZonedTime) && !call.InUTC {
		return w.refuse().sql
	}
	return w.inUTC(w.value(call.Args[arg].Node))
}

// mysqlTruncations has MySQL's text of a time that is cut to each unit.
var mysqlTruncations = map[string]template{
	"year":    "DATE_FORMAT(@, '%Y-01-01')",
	"quarter": "CONCAT(DATE_FORMAT(@, '%Y-'), 3 * QUARTER(@) - 2, '-01')",
	"month":   "DATE_FORMAT(@, '%Y-%m-01')",
	"week":    "coalesce(DATE(@) - INTERVAL WEEKDAY(@) DAY, DATE(@))",
	"day":     "DATE(@)",
	"hour":    "DATE_FORMAT(@, '%Y-%m-%d %H:00:00')",
}

// writeTruncation writes date_trunc for the units that the engine computes.
func writeTruncation(w *writer, n *syntax.Node) term {
	unit, _ := w.constantText(n.Children[0])
	t := w.value(n.Children[1])
	switch {
	case t.kind != change.Timestamp || mysqlTruncations[unit] == "":
	case w.d.is("postgres", "duckdb"):
		return term{sql: "CAST(date_trunc('" + unit + "', " + t.sql + ") AS timestamp)", kind: t.kind}
	case w.d.is("mysql"):
		// A date such as 2020-00-00 stays as it is, and so is an error when it is read.
		form := "CASE WHEN MONTH(@) = 0 OR DAYOFMONTH(@) = 0 THEN @ ELSE CAST(" + mysqlTruncations[unit] +
			" AS DATETIME) END"
		return term{sql: form.apply(t.sql), kind: t.kind}
	}
	return w.refuse()
}

// writeShortTruncation writes date_trunc for the units that Go computes.
func writeShortTruncation(w *writer, call builtin.GoCall) term {
	word, _ := w.constantText(call.Args[0].Node)
	unit := datum.Unit(word)
	if unit != "minute" && unit != "second" {
		return w.refuse()
	}
	return w.result("date_trunc('"+unit+"', "+w.localTime(call, 1)+")", call.Result)
}

// writeDateBin takes a constant stride of whole seconds, and a constant origin.
func writeDateBin(w *writer, call builtin.GoCall) term {
	stride, isConstant := builtin.ValueOf[datum.Interval](call.Args[0])
	seconds := stride.Days*(datum.Day/datum.Second) + stride.Micros/datum.Second
	t := w.value(call.Args[1].Node)
	origin := w.value(call.Args[2].Node)
	plainStride := stride.Months == 0 && stride.Micros%datum.Second == 0 && 0 < seconds && seconds < math.MaxInt32
	if !isConstant || !plainStride || !t.kind.Dated() || origin.literal == nil || origin.kind != t.kind {
		return w.refuse()
	}
	// Before 15.7, PostgreSQL puts the start of a bin that lies before the origin into the bin before it.
	const form = "CASE WHEN date_bin($1, $2, $3) + $1 <= $2 THEN $2 ELSE date_bin($1, $2, $3) END"
	return w.result(fill(form, []string{fmt.Sprintf("INTERVAL '%d seconds'", seconds), t.sql, origin.sql}), call.Result)
}

// numericFormat matches the formats of to_char that have only numbers, with separators between them.
var numericFormat = regexp.MustCompile(`^((YYYY|MM|DD|HH24|MI|SS|IYYY|IW|Q)([-/:. ]|$))+$`)

func writeToChar(w *writer, call builtin.GoCall) term {
	format, _ := w.constantText(call.Args[1].Node)
	if !numericFormat.MatchString(format) {
		return w.refuse()
	}
	return w.result("to_char("+w.localTime(call, 0)+", '"+format+"')", call.Result)
}

// toTimestamp casts a date or a timestamp to a timestamp, with or without the zone UTC.
func (w *writer) toTimestamp(t term, kind change.Kind) term {
	sql := w.inUTC(t)
	if t.kind == change.Date {
		sql = w.d.toTimestamp.apply(sql)
	}
	if kind == change.TimestampTZ && sql != "" {
		sql = w.d.fromUTC.apply(sql)
	}
	if sql == "" {
		return w.refuse()
	}
	return term{sql: sql, kind: kind, scale: t.scale}
}
