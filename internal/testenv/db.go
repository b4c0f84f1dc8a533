package testenv

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	_ "github.com/duckdb/duckdb-go/v2" // the duckdb driver
	"github.com/jackc/pgx/v5/pgconn"
	_ "modernc.org/sqlite" // the sqlite driver
)

// T is a test or a benchmark. Fatal and Fatalf do not return.
type T interface {
	Helper()
	Cleanup(func())
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// Null is how Query shows a NULL.
const Null = "<null>"

// DB is a database that a test seeds and judges with plain SQL.
type DB struct {
	Engine string
	URL    string
	// Name is the database's name on its Server, or the path of its file.
	Name   string
	Server *Server

	t    T
	conn *pgconn.PgConn
	// handle is a file's engine, which holds the file only during a call.
	handle *sql.DB
	// session is the connection to MySQL.
	session *sql.Conn
	// atLastCycle means that Iceberg's tables are read as of the last cycle that has reached all of its tables.
	atLastCycle bool
	// sent is the total when Sent was last called.
	sent int
}

// Via returns the database as reached by another URL, over its own connection.
func (db *DB) Via(url string) *DB {
	other := *db
	other.URL = url
	other.conn = nil
	other.session = nil
	other.handle = nil
	db.t.Cleanup(other.close)
	return &other
}

// As returns the database as another role sees it.
func (db *DB) As(role string) *DB {
	return db.Via(strings.NewReplacer("//postgres:", "//"+role+":", "//admin:", "//"+role+":").Replace(db.URL))
}

func (db *DB) close() {
	if db.conn != nil {
		_ = db.conn.Close(context.Background())
		db.conn = nil
	}
	if db.session != nil {
		_ = db.session.Close()
		db.session = nil
	}
	if db.handle != nil {
		_ = db.handle.Close()
	}
}

// Exec runs statements, and fails the test on an error.
func (db *DB) Exec(sql string) {
	db.t.Helper()
	db.Query(sql)
}

// Query runs statements and returns the rows of the last as text.
func (db *DB) Query(sql string) [][]string {
	db.t.Helper()
	rows, err := db.Try(sql)
	if err != nil {
		db.t.Fatalf("%s: %v\n%.300s", db.Engine, err, sql)
	}
	return rows
}

// Text returns a query's result with | between cells and a space between rows.
func (db *DB) Text(sql string) string {
	db.t.Helper()
	return join(db.Query(sql))
}

func join(rows [][]string) string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, "|")
	}
	return strings.Join(lines, " ")
}

// Want fails the test unless a query gives the wanted Text.
func (db *DB) Want(sql, want string) {
	db.t.Helper()
	if got := db.Text(sql); got != want {
		db.t.Fatalf("%s\n got: %s\nwant: %s", sql, got, want)
	}
}

// Await waits until a query gives the wanted Text.
func (db *DB) Await(sql, want string) {
	db.t.Helper()
	Eventually(db.t, func() error {
		rows, err := db.Try(sql)
		if err == nil && join(rows) != want {
			err = fmt.Errorf("%s\n got: %s\nwant: %s", sql, join(rows), want)
		}
		return err
	})
}

// Script runs a script through the server's own client, which commits statement by statement.
func (db *DB) Script(script string) {
	db.t.Helper()
	c := db.Server.Command("psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", db.URL)
	if IsMySQL(db.Engine) {
		c = db.Server.mysqlClient(db.Name)
	}
	c.Stdin = strings.NewReader(script)
	if out, err := c.CombinedOutput(); err != nil {
		db.t.Fatalf("%s: %v\n%s", db.Engine, err, out)
	}
}

// Try is Query that returns its error.
func (db *DB) Try(sql string) ([][]string, error) {
	if db.Engine == "postgres" {
		return db.tryPostgres(sql)
	}
	if IsMySQL(db.Engine) {
		return db.tryMySQL(sql)
	}
	if db.Engine == "iceberg" {
		return db.tryIceberg(sql)
	}
	for deadline := time.Now().Add(time.Minute); ; <-time.After(10 * time.Millisecond) {
		rows, err := db.tryFile(sql)
		if err == nil || !strings.Contains(err.Error(), "Could not set lock") || time.Now().After(deadline) {
			return rows, err
		}
	}
}

// printing makes values print alike, whatever a test sets for the database.
const printing = `SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 3;
	SET bytea_output = hex;
	SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;
	SET search_path = public; SET quote_all_identifiers = off; SET client_encoding = UTF8;
		SET standard_conforming_strings = on`

// connectPostgres leaves out the option that names a standby's primary, which only Millrace knows.
func connectPostgres(ctx context.Context, url string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	delete(config.RuntimeParams, "primary")
	return pgconn.ConnectConfig(ctx, config)
}

func (db *DB) tryPostgres(sql string) (rows [][]string, err error) {
	ctx := context.Background()
	if db.conn != nil && db.conn.TxStatus() == 'I' && db.conn.Ping(ctx) != nil {
		db.close()
	}
	if db.conn == nil {
		db.conn, err = connectPostgres(ctx, db.URL)
		if err != nil {
			return nil, err
		}
		if err := db.conn.Exec(ctx, printing).Close(); err != nil {
			return nil, err
		}
	}
	results, err := db.conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	for _, raw := range results[len(results)-1].Rows {
		row := make([]string, len(raw))
		for i, v := range raw {
			row[i] = string(v)
			if v == nil {
				row[i] = Null
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (db *DB) tryFile(query string) (out [][]string, err error) {
	dsn, setup, leave := "", "ATTACH '"+db.Name+"' AS f; USE f; SET TimeZone = 'UTC'", "USE memory; DETACH f"
	if db.Engine == "sqlite" {
		dsn = (&url.URL{Scheme: "file", OmitHost: true, Path: db.Name}).String()
		setup = "PRAGMA busy_timeout = 60000"
		leave = "SELECT 1"
	}
	if db.handle == nil {
		db.handle, err = sql.Open(db.Engine, dsn)
		if err != nil {
			return nil, err
		}
		db.handle.SetMaxOpenConns(1)
		db.t.Cleanup(db.close)
	}
	handle := db.handle
	if _, err := handle.Exec(setup); err != nil {
		return nil, err
	}
	defer func() {
		_, failed := handle.Exec(leave)
		err = errors.Join(err, failed)
	}()
	if !strings.HasPrefix(query, "SELECT") {
		_, err := handle.Exec(query)
		return nil, err
	}
	return readRows(handle.Query(query))
}

// readRows returns the last result that has columns.
func readRows(rows *sql.Rows, err error) (out [][]string, _ error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for more := true; more; more = rows.NextResultSet() {
		names, _ := rows.Columns()
		cells := make([]sql.NullString, len(names))
		into := make([]any, len(names))
		for i := range cells {
			into[i], out = &cells[i], nil
		}
		for rows.Next() {
			if err := rows.Scan(into...); err != nil {
				return nil, err
			}
			row := make([]string, len(cells))
			for i, c := range cells {
				row[i] = c.String
				if !c.Valid {
					row[i] = Null
				}
			}
			out = append(out, row)
		}
	}
	return out, rows.Err()
}
