package source

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/mysql/wire"
)

// selecting lends the shared connection, which ctx then can close. The server would not notice that before it has a row
// to send.
func (s *source) selecting(ctx context.Context, sql string, to wire.Receiver) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.selects {
		setup := "SET SESSION TRANSACTION READ ONLY; SET max_sort_length = 1024"
		// By default MariaDB joins without an index by comparing all pairs, and gives 'A' what a subquery has found for
		// 'a'. At level 8 it hashes only where it has no index, while at 3 and 4 it hashes in place of any index.
		if s.MariaDB {
			setup += "; SET join_cache_level = 8, join_buffer_size = greatest(@@join_buffer_size, 16777216), " +
				"optimizer_switch = 'subquery_cache=off,mrr=off'"
		}
		if _, err := s.conn.Query(ctx, setup); err != nil {
			return err
		}
		s.selects = true
	}
	err := s.conn.Run(ctx, []byte(sql), to)
	if err != nil && ctx.Err() != nil {
		s.conn.Kill(ctx, "QUERY")
	}
	return err
}

func (s *source) Select(ctx context.Context, t *change.Table, emit func(*change.Batch) error) error {
	b := change.NewBatcher(t, emit)
	codecs := make([]*codec, len(t.Columns))
	for i, c := range t.Columns {
		codecs[i] = &codec{
			kind:      c.Type.Kind,
			signless:  s.MariaDB,
			nullDates: s.remedies.Dates == "null",
			dropNUL:   s.remedies.NUL == "drop",
		}
		if c.Type == (change.Type{Kind: change.Float, Size: 4}) {
			codecs[i].Name = "float"
		}
	}
	defer s.conn.GuardQuery(ctx, t.Query)()
	var refused error
	err := s.selecting(ctx, t.Query, wire.Receiver{Row: func(cells [][]byte) error {
		for i, v := range cells {
			if refused = codecs[i].add(ctx, &b.Batch, v); refused != nil {
				return refused
			}
		}
		refused = b.EndRow()
		return refused
	}})
	if err = cmp.Or(refused, err); err != nil {
		return err
	}
	return b.Flush()
}

// Estimate multiplies the rows that the plan expects of each table in the outermost join.
func (s *source) Estimate(ctx context.Context, query string) (int64, error) {
	var names []string
	explain, rows := "EXPLAIN ", 1.0
	if s.MariaDB {
		explain = "EXPLAIN EXTENDED "
	}
	err := s.selecting(ctx, explain+query, wire.Receiver{
		Column: func(packet []byte) { names = append(names, resultColumn(packet).Name) },
		Row: func(cells [][]byte) error {
			figure := func(name string, usual float64) float64 {
				if at := slices.Index(names, name); at >= 0 && cells[at] != nil {
					usual, _ = strconv.ParseFloat(string(cells[at]), 64)
				}
				return usual
			}
			if figure("id", 0) == 1 {
				rows *= figure("rows", 1) * figure("filtered", 100) / 100
			}
			return nil
		},
	})
	return int64(min(rows, 1e15)), err
}
