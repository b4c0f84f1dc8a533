package cli

import (
	"strings"

	"github.com/millrace/millrace/internal/changelog"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/files"
	"github.com/millrace/millrace/internal/connector/httpapi"
	"github.com/millrace/millrace/internal/connector/iceberg"
	"github.com/millrace/millrace/internal/connector/kafka"
	"github.com/millrace/millrace/internal/connector/millrace"
	"github.com/millrace/millrace/internal/connector/mysql"
	"github.com/millrace/millrace/internal/connector/odbc"
	"github.com/millrace/millrace/internal/connector/oracle"
	"github.com/millrace/millrace/internal/connector/postgres"
	"github.com/millrace/millrace/internal/connector/sharepoint"
	"github.com/millrace/millrace/internal/connector/snowflake"
	"github.com/millrace/millrace/internal/connector/sqlite"
	"github.com/millrace/millrace/internal/connector/sqlserver"
	"github.com/millrace/millrace/internal/connector/trino"
)

// drivers is all that the help, the web UI, a hub and an agent know of connectors.
var drivers = connector.Registry{
	postgres.Driver,
	mysql.Driver,
	sqlite.Driver,
	duckDriver,
	odbc.Driver,
	files.CSV, files.JSONL, files.Parquet, files.XLSX, files.Blob,
	iceberg.Driver,
	changelog.Driver,
	kafka.Driver,
	httpapi.HTTPS, httpapi.HTTP,
	millrace.Driver,
	trino.Driver,
	sqlserver.Driver,
	oracle.Driver,
	snowflake.Driver,
	sharepoint.Driver,
}

// kinds lists the drivers for the help.
func kinds() (text string) {
	for _, d := range drivers {
		text += "    " + d.Title + strings.Repeat(" ", max(1, 18-len(d.Title))) + d.Example + "\n"
	}
	return text
}
