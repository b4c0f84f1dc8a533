package duckdb

import (
	"errors"
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// Each key takes blocks of memory that cannot be evicted, 200 MB in all.
func TestManyKeysDoNotRunOutOfMemory(t *testing.T) {
	c := connect(t, newFile(t), true)
	c.exec("BEGIN")
	for i := range 400 {
		c.exec(fmt.Sprintf("CREATE TABLE t%d (id text PRIMARY KEY); INSERT INTO t%[1]d VALUES ('first'), ('second')", i))
	}
	c.exec("COMMIT")
	c.want("SELECT count(*) FROM t399", "[[2]]")
}

func TestTheCacheIsTrimmed(t *testing.T) {
	c := connect(t, newFile(t), true)
	c.text("CREATE TEMP TABLE t AS SELECT range AS n FROM range(30000000)")
	testenv.Eventually(t, func() error {
		if c.text("SELECT sum(memory_usage_bytes) < 128e6 FROM duckdb_memory()") != "[[true]]" {
			return errors.New("the engine still holds the table")
		}
		return nil
	})
	c.want("SELECT sum(n)::BIGINT FROM t", "[[449999985000000]]")
}
