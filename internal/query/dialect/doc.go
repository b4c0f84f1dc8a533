// Package dialect writes the SQL that is sent to sources.
//
// The rule is that a source must give the answer that DuckDB would. So Write refuses every query that might mean
// something else there, and the planner then leaves that part to DuckDB. Where databases differ, the SQL makes up for
// it. For example, text is compared as bytes, beside a plain comparison that an index can serve.
//
// To send another function or operator to sources, add an entry to the table in functions.go, or to that in gocalls.go
// if the engine leaves the function to Go. To support another database, add a Dialect in dialects.go.
//
// The tables of a partial cache and of the engine's file have no Dialect. A query for them is printed as it is.
package dialect
