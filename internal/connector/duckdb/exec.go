package duckdb

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/millrace/millrace/internal/kit/dbfile"
	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/problem"
)

// inputTable holds the rows of a statement, as text.
const inputTable = "millrace_input"

func (c *conn) Exec(ctx context.Context, stmts []sqltarget.Stmt) (counts []int64, err error) {
	for i := range stmts {
		var n int64
		switch s := &stmts[i]; {
		case s.SQL == beginPacing || s.SQL == endPacing:
			err = c.pace(ctx, s.SQL == beginPacing)
		case s.SQL == "COMMIT":
			err = c.commit(ctx)
		case s.SQL == "ROLLBACK":
			_, err = c.exec(ctx, s.SQL)
			err = cmp.Or(c.pace(ctx, false), err)
		case s.Template == nil && s.Args == nil && c.paced:
			n, err = c.execPaced(ctx, s.SQL)
		case s.Template == nil:
			n, err = c.exec(ctx, s.SQL, dbfile.Arguments(s.Args)...)
		case !s.Template.Many:
			n, err = c.exec(ctx, s.Template.SQL, arguments(s)...)
		case hasFewCells(s):
			n, err = c.exec(ctx, withInputAsValues(s), arguments(s)...)
		default:
			n, err = c.execMany(ctx, s)
		}
		if err == nil {
			c.noteWritten(&stmts[i])
			err = c.makeDurable(ctx, stmts[i].SQL)
		} else if stmts[i].SQL == "COMMIT" || stmts[i].SQL == "ROLLBACK" {
			c.inTransaction = false
		}
		if err != nil {
			return counts, nameColumn(c.classify(err), stmts[i].Template)
		}
		counts = append(counts, n)
	}
	return counts, nil
}

// nameColumn puts the user's name for a column in place of the input table's.
func nameColumn(err error, t *sqltarget.Template) error {
	if t == nil || !problem.Is(err, problem.Refused) {
		return err
	}
	p := problem.From(err)
	for i, param := range t.Params {
		if cause, found := strings.CutSuffix(p.Cause, "source column c"+strconv.Itoa(i)); found {
			p.Cause = cause + "column " + param.To.Name
		}
	}
	return p
}

func (c *conn) exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := c.sql.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// maxBoundCells is the number of cells up to which a statement's rows are passed as arguments. A temporary table costs
// three more statements, and holds its memory until the transaction ends.
const maxBoundCells = 100

func hasFewCells(s *sqltarget.Stmt) bool {
	cells := len(s.Rows) * len(s.Template.Params)
	return cells > 0 && cells <= maxBoundCells
}

// arguments returns the cells of a statement's rows, row by row.
func arguments(s *sqltarget.Stmt) (args []any) {
	for _, row := range s.Rows {
		for i := range s.Template.Params {
			param := &s.Template.Params[i]
			var arg any
			if _, v := s.Cell(row, param); v != nil {
				arg = string(castable(param, v))
			}
			args = append(args, arg)
		}
	}
	return args
}

// withInputAsValues returns a statement for many rows that reads them from its arguments.
func withInputAsValues(s *sqltarget.Stmt) string {
	width := len(s.Template.Params)
	rows := make([]string, len(s.Rows))
	cells := make([]string, width)
	for row := range rows {
		for i := range cells {
			cells[i] = "$" + strconv.Itoa(row*width+i+1) + "::VARCHAR"
		}
		rows[row] = "(" + strings.Join(cells, ", ") + ")"
	}
	return "WITH " + inputTable + " (" + inputColumns(width, "") + ") AS (VALUES " + strings.Join(rows, ", ") + ") " +
		s.Template.SQL
}

// inputColumns lists the columns of the input table, each followed by a suffix.
func inputColumns(width int, suffix string) string {
	columns := make([]string, width)
	for i := range columns {
		columns[i] = "c" + strconv.Itoa(i) + suffix
	}
	return strings.Join(columns, ", ")
}

func (c *conn) execMany(ctx context.Context, s *sqltarget.Stmt) (int64, error) {
	params := s.Template.Params
	columns := inputColumns(len(params), " VARCHAR")
	if _, err := c.exec(ctx, "CREATE TEMP TABLE "+inputTable+" ("+columns+")"); err != nil {
		return 0, err
	}
	err := c.sql.Raw(func(raw any) error {
		appender, err := duckdb.NewAppender(raw.(driver.Conn), "temp", "main", inputTable)
		if err != nil {
			return err
		}
		values := make([]driver.Value, len(params))
		for _, row := range s.Rows {
			for i := range params {
				values[i] = nil
				if _, v := s.Cell(row, &params[i]); v != nil {
					values[i] = castable(&params[i], v)
				}
			}
			if err = appender.AppendRow(values...); err != nil {
				break
			}
		}
		return errors.Join(err, appender.Close())
	})
	if err != nil {
		return 0, err
	}
	n, err := c.exec(ctx, s.Template.SQL)
	if err == nil {
		_, err = c.exec(ctx, "DROP TABLE "+inputTable)
	}
	return n, err
}
