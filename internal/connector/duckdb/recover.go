package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/dbfile"
	"github.com/millrace/millrace/internal/connector/sqltarget"
)

// loadIndexes gives the indexes the rows that a killed writer has left in the log. A checkpoint would leave
// those out of each index that was not used since, and queries by that index would miss them.
func (c *conn) loadIndexes() (err error) {
	h, ctx := c.handle, context.Background()
	if _, err := os.Stat(c.beside(".wal")); !h.writable || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	defer func() {
		if err != nil {
			_, _ = h.db.Exec("PRAGMA disable_checkpoint_on_shutdown") // an engine that refuses this writes no more
			h.stop()
		}
	}()
	own, err := h.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = own.Close() }()
	// A generated column has a cast for its default.
	tables, err := dbfile.Query(ctx, own, "USE "+catalog+`; SELECT schema_name, table_name, first(column_name ORDER BY starts_with(coalesce(column_default, ''), 'CAST('))
		FROM duckdb_columns() SEMI JOIN duckdb_indexes() USING (database_oid, table_oid) GROUP BY ALL`)
	for i := 0; i < len(tables) && err == nil; i++ {
		_, err = own.ExecContext(ctx, insertNothing(change.Name{Schema: tables[i][0], Table: tables[i][1]}, tables[i][2]))
		// Millrace cannot have written a table whose index needs an extension.
		if e, is := errors.AsType[*duckdb.Error](err); is && e.Type == duckdb.ErrorTypeMissingExtension {
			err = nil
		}
	}
	return err
}

// insertNothing makes DuckDB load the indexes of a table.
func insertNothing(table change.Name, column string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %[1]s WHERE false", quote(table), sqltarget.Ident(column))
}
