package duckdb

import (
	"errors"
	"fmt"
	"testing"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

const countNew = "SELECT count(*) FROM query_table(['t0', 't4', 't9']) WHERE v = 'new'"

// beginChanges leaves a transaction open that has updated and added a row in each of ten tables.
func beginChanges(t *testing.T, l location) client {
	c := connect(t, l, true)
	c.exec("BEGIN")
	for i := range 10 {
		c.exec(fmt.Sprintf("CREATE TABLE t%d AS SELECT range AS id, 'old' AS v FROM range(10)", i))
	}
	c.exec("COMMIT", "BEGIN")
	for i := range 10 {
		c.exec(fmt.Sprintf("UPDATE t%d SET v = 'new' WHERE id = 1; INSERT INTO t%[1]d VALUES (11, 'new')", i))
	}
	return c
}

func TestACommitUnderALimitHasTheEngineToItself(t *testing.T) {
	l := newFile(t)
	c := beginChanges(t, l)
	const settings = "SELECT current_setting('memory_limit') SIMILAR TO '.* [GT]iB', " +
		"current_setting('checkpoint_threshold')"
	before := c.text(settings)
	other := connect(t, l, false)
	if c.reserveEngine() {
		t.Fatal("the limit would apply to another connection")
	}
	other.Close()
	if !c.reserveEngine() {
		t.Fatal("the engine was not reserved")
	}
	if _, err := l.tryOpen(t.Context(), false, connector.Options{}); !errors.Is(err, errBusy) {
		t.Fatal("another connection has joined:", err)
	}
	if err := c.commitReserved(t.Context(), commitRoom); err != nil {
		t.Fatal(err)
	}
	connect(t, l, false).want(settings, before)
	c.afterAKill().Want(countNew, "6")
}

// With each room, the commit runs out of memory at another step.
func TestACommitThatReachesItsLimitLeavesTheFileAsItWas(t *testing.T) {
	for _, room := range []int64{0, 3 * blockSize, 9 * blockSize} {
		l := newFile(t)
		c := beginChanges(t, l)
		c.reserveEngine()
		if err := c.commitReserved(t.Context(), room); !problem.Is(err, problem.Transient) {
			t.Fatal(room, err)
		}
		if _, err := c.Query(t.Context(), countNew); err == nil {
			t.Error("the engine goes on")
		}
		c.Close()

		c = connect(t, l, true)
		c.want(countNew, "[[0]]")
		c.want("SELECT count(*) FROM t9", "[[10]]")
		if c.reserveEngine() {
			t.Error("a limit would be set again")
		}
	}
}
