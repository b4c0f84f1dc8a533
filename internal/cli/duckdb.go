//go:build cgo

package cli

import "github.com/millrace/millrace/internal/connector/duckdb"

var duckDriver, openEngine = duckdb.Driver, duckdb.OpenEngine
