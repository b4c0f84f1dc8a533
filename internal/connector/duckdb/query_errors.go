package duckdb

import (
	"errors"
	"regexp"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/queryapi"
)

var errOutOfMemory = queryapi.Errorf(queryapi.OutOfMemory, "the query needs more memory than is allowed").
	Fixf("ask for less, or raise --query-memory")

// ownError matches the message of an error that a callback or the SQL of a query has raised. See queryapi.Raised.
var ownError = regexp.MustCompile(`(?s)^Invalid Input Error: \[(\w{5})\] (.*?)(\n\nLINE \d+: .*)?$`)

// queryErrors has PostgreSQL's words for DuckDB's errors, which have no finer code than their text.
var queryErrors = []struct {
	pattern *regexp.Regexp
	state   queryapi.State
	message string
}{
	{regexp.MustCompile(`More than one row returned by a subquery`), queryapi.TooManyRows,
		"more than one row returned by a subquery used as an expression"},
	{regexp.MustCompile(`Like pattern must not end with escape`), queryapi.InvalidEscape,
		"LIKE pattern must not end with escape character"},
	{regexp.MustCompile(`^[\w ]+: Max expression depth`), queryapi.TooComplex, "the query is nested too deeply"},
	{regexp.MustCompile(`^[\w ]+: LIMIT/OFFSET cannot be negative`), "2201W",
		"LIMIT and OFFSET must not be negative"},
	{regexp.MustCompile(`^(Out of Range|Conversion) Error.*(?i:interval|date|timestamp)`), queryapi.DatetimeOverflow,
		"date, timestamp or interval out of range"},
	{regexp.MustCompile(`^(Out of Range|Conversion) Error.*INT16\b( \(|$)`), queryapi.OutOfRange,
		"smallint out of range"},
	{regexp.MustCompile(`^(Out of Range|Conversion) Error.*INT32\b( \(|$)`), queryapi.OutOfRange,
		"integer out of range"},
	{regexp.MustCompile(`^(Out of Range|Conversion) Error.*INT64\b( \(|$)`), queryapi.OutOfRange,
		"bigint out of range"},
	{regexp.MustCompile(`^(Out of Range|Conversion) Error.*DECIMAL`), queryapi.OutOfRange, "numeric field overflow"},
	{regexp.MustCompile(`^(Out of Range|Conversion) Error`), queryapi.OutOfRange, "value out of range"},
	{regexp.MustCompile(`^Not implemented Error.*(?i:non-inner join on subquery)`), queryapi.Unsupported,
		"a correlated subquery in the condition of an outer join is not supported"},
	{regexp.MustCompile(`^Binder Error.*(?i:lateral)`), queryapi.Unsupported,
		"this form of a LATERAL join is not supported"},
	{regexp.MustCompile(`^Binder Error.*UNNEST`), queryapi.Unsupported,
		"a set-returning function is not supported in this place"},
	{regexp.MustCompile(`^(Binder|Parser|Not implemented) Error`), queryapi.Unsupported,
		"a query of this form is not supported"},
	{regexp.MustCompile(`^IO Error`), "58030", "the hub cannot read or write its files in --state"},
	{regexp.MustCompile(``), queryapi.InvalidData, "a value of the query cannot be computed"},
}

// queryError turns a message of DuckDB's, which speaks of SQL that the user has not written, into one of PostgreSQL's.
func queryError(message string) error {
	if parts := ownError.FindStringSubmatch(message); parts != nil {
		return queryapi.Errorf(queryapi.State(parts[1]), "%s", parts[2])
	}
	firstLine, _, _ := strings.Cut(message, "\n")
	for _, e := range queryErrors {
		if e.pattern.MatchString(firstLine) {
			details := &queryapi.SQLError{State: e.state, EngineMessage: message}
			return &problem.Problem{Code: problem.Config, Cause: e.message, Err: details}
		}
	}
	return nil // the last pattern matches all
}

func translateQueryError(err error) error {
	failure, is := errors.AsType[*duckdb.Error](err)
	switch {
	case !is:
		return err
	case failure.Type == duckdb.ErrorTypeOutOfMemory:
		return errOutOfMemory
	}
	return queryError(failure.Msg)
}

// translateCacheError keeps DuckDB's words, as they are about the cache's file. It leaves out the quoted line of SQL.
func translateCacheError(err error) error {
	failure, is := errors.AsType[*duckdb.Error](err)
	if !is || failure.Type == duckdb.ErrorTypeOutOfMemory {
		return translateQueryError(err)
	}
	cause, _, _ := strings.Cut(failure.Msg, "\n\nLINE ")
	return problem.Newf(problem.Config, "%s", strings.Join(strings.Fields(cause), " "))
}

func isInterrupt(err error) bool {
	failure, is := errors.AsType[*duckdb.Error](err)
	return is && strings.HasPrefix(failure.Msg, "INTERRUPT Error")
}
