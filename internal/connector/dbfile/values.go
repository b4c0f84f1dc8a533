package dbfile

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"strconv"
)

// Each calls each with the driver's own values for every row of a query. Its
// errors are returned as they are; the driver's go through classify.
func Each(ctx context.Context, c *sql.Conn, query string, classify func(error) error, each func([]driver.Value) error) error {
	return c.Raw(func(conn any) error {
		rows, err := conn.(driver.QueryerContext).QueryContext(ctx, query, nil)
		if err != nil {
			return classify(err)
		}
		defer func() { _ = rows.Close() }()
		values := make([]driver.Value, len(rows.Columns()))
		for ctx.Err() == nil {
			if err := rows.Next(values); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return classify(err)
			}
			if err := each(values); err != nil {
				return err
			}
		}
		return ctx.Err()
	})
}

// AppendFloat spells a float as change.Float does. The format is 'g' or 'f'.
func AppendFloat(dst []byte, f float64, format byte, bits int) []byte {
	switch {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case math.Abs(f) >= 1e-4 && math.Abs(f) < 1e15:
		format = 'f'
	}
	return strconv.AppendFloat(dst, f, format, -1, bits)
}
