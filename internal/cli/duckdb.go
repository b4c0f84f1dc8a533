//go:build cgo

package cli

import "github.com/millrace/millrace/internal/connector/duckdb"

var duckDriver = duckdb.Driver
