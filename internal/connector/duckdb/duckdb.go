// Package duckdb is DuckDB as a source, as a target, and as the engine of queries.
//
// The process has one handle on each file, which all its connections share (handle.go). As a target, a file is a
// sqltarget.Dialect (dialect.go, exec.go). Its tables get no index (keys.go). Most other files work around DuckDB's
// ways with memory (memory.go, pace.go, written.go, widecommit.go), and with the indexes that users make
// (checkpoint.go, recover.go). The engine of queries is in sandbox.go, with its analyzer.
package duckdb

import (
	"context"
	"database/sql"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/dbfile"
	"github.com/millrace/millrace/internal/kit/sqltarget"
)

const (
	engine = "duckdb"
	// catalog is the name that the file is attached by. DuckDB would name it
	// after the file, and then confuse it with a schema of that name.
	catalog = "millrace_file"
	// engineOptions keep DuckDB from downloading code.
	engineOptions = "?autoinstall_known_extensions=false&autoload_known_extensions=false"
)

// Driver opens duckdb: URLs.
var Driver = connector.Driver{
	Title:   "DuckDB",
	Path:    "A file on the machine of the hub or the agent",
	Schemes: []string{engine},
	Example: "duckdb:PATH",

	ExclusiveFile: true,
	OpensFiles:    func(string) bool { return true },
	Parse: func(url string) (connector.Location, error) {
		file, err := dbfile.Parse(url)
		return location{file}, err
	},
}

type location struct{ dbfile.File }

func (l location) Source(_ context.Context, o connector.Options) (connector.Source, error) {
	return dbfile.Source{File: l.File, Dialect: dialect{}, Open: func(ctx context.Context) (dbfile.Reader, error) {
		c, err := l.open(ctx, o, false)
		if err != nil {
			return nil, err
		}
		if _, err := c.Query(ctx, "BEGIN"); err != nil {
			c.Close()
			return nil, err
		}
		return reader{c}, nil
	}}, l.Usable(true)
}

func (l location) Target(_ context.Context, o connector.Options) (connector.Target, error) {
	if err := l.Usable(false); err != nil {
		return nil, err
	}
	d := dialect{location: l, Presence: dbfile.NewPresence(l.File, o.Sync), options: o, private: l.isSandboxed()}
	return sqltarget.New(d, l.Identity(), o), nil
}

// conn is one connection. It implements sqltarget.Conn.
type conn struct {
	location
	handle *handle
	sql    *sql.Conn
	// inTransaction follows the statements of Exec.
	inTransaction bool
	paced         bool
	released      bool
	// uncommitted has the tables that were written since the last commit, with the numbers of their columns.
	uncommitted map[change.Name]int
}

func (c *conn) Query(ctx context.Context, query string, args ...string) ([][]string, error) {
	rows, err := dbfile.Query(ctx, c.sql, query, args...)
	return rows, c.classify(err)
}
