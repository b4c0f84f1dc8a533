package postgres

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// hashOf spells a hash of some columns' binary form. The hashes of the types
// themselves are not exact: they take 1.0 for 1.00, and json has none.
func hashOf(t *change.Table, cols []int, seed int64) string {
	terms := make([]string, len(cols))
	for i, col := range cols {
		if terms[i] = selectList(t, cols[i:i+1]); !portableBinary.MatchString(t.Columns[col].Native) {
			terms[i] = "ROW(" + terms[i] + ")::text"
		}
	}
	return fmt.Sprintf("hash_record_extended(ROW(record_send(ROW(%s))), %d)", strings.Join(terms, ", "), seed)
}

func bucketOf(t *change.Table) string {
	// Neighbours share a bucket, which keeps its sum in the processor's cache.
	if key := t.Key; len(key) == 1 && t.Columns[key[0]].Type.Kind == change.Int {
		return fmt.Sprintf("(coalesce(%s::int8 >> 6, 0) & %d)", selectList(t, key), connector.Buckets-1)
	}
	return fmt.Sprintf("(%s & %d)", hashOf(t, t.Identity(), 0), connector.Buckets-1)
}

// Sums implements connector.Hasher.
func (s *snapshot) Sums(ctx context.Context, t *change.Table, seed int64, sums *connector.Sums) error {
	return s.read(ctx, t, func(c *conn, from string) error {
		rows, err := c.run(ctx, fmt.Sprintf("SET LOCAL enable_sort = off; SELECT %s, count(*), sum(%s) %% 9223372036854775807 FROM %s AS t WHERE %s GROUP BY 1",
			bucketOf(t), hashOf(t, t.All(), seed), from, t.Condition()))
		for _, row := range rows {
			bucket, _ := strconv.Atoi(row[0])
			count, _ := strconv.ParseInt(row[1], 10, 64)
			hash, _ := strconv.ParseInt(row[2], 10, 64)
			sums[bucket] = connector.Sum{Rows: count, Hash: uint64(hash)}
		}
		return err
	})
}

// Within implements connector.Hasher.
func (s *snapshot) Within(t *change.Table, buckets []uint32) string {
	return bucketOf(t) + " = ANY ('" + oidArray(buckets) + "'::int8[])"
}
