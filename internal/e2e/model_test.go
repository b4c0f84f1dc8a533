package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var seeds = flag.Int("seeds", 1, "how many seeds TestModel tries for each engine")

// model writes a random workload. The source itself is the model of the result.
type model struct {
	*rand.Rand
	serial  int
	columns map[string][]string
}

const modelSchema = `CREATE TYPE mood AS ENUM ('low', 'high');
	CREATE TABLE plain (id int PRIMARY KEY, v int, big text, m mood DEFAULT 'low'); ALTER TABLE plain ALTER big
		SET STORAGE EXTERNAL;
	CREATE TABLE ranked (id int PRIMARY KEY, v int UNIQUE, big text);
	CREATE TABLE keyless (id int, v int, big text); ALTER TABLE keyless REPLICA IDENTITY FULL;
	CREATE TABLE polled (id int, v int, big text);
	CREATE TABLE parted (id int PRIMARY KEY, v int, big text) PARTITION BY RANGE (id);
	CREATE TABLE parted_low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (100);
	CREATE TABLE parted_high PARTITION OF parted FOR VALUES FROM (100) TO (MAXVALUE);`

func (m *model) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m *model) table() string { return m.pick("plain", "ranked", "keyless", "polled", "parted") }

// fill completes a statement: @ is the table, ? a few rows, # a new number and % a random one.
func (m *model) fill(table, sql string) string {
	m.serial++
	from := m.IntN(200)
	return strings.NewReplacer("@", table, "?", fmt.Sprintf("BETWEEN %d AND %d", from, from+m.IntN(60)), "#",
		fmt.Sprint(m.serial), "%", fmt.Sprint(m.IntN(200))).Replace(sql)
}

func (m *model) write() string {
	table := m.table()
	if columns := m.columns[table]; len(columns) > 0 && m.IntN(4) == 0 {
		return m.fill(table, "UPDATE @ SET "+m.pick(columns...)+" = '#' WHERE id ?;")
	}
	const insert = "INSERT INTO @ (id, v, big) SELECT i, #000 + i, CASE WHEN mod(i, 9) = 0 THEN repeat('#', " +
		"3000) END FROM generate_series(0, 199) i WHERE i ? ON CONFLICT DO NOTHING;"
	return m.fill(table, m.pick(insert, insert, insert,
		"UPDATE @ SET v = -v WHERE id ?;",
		"UPDATE @ SET big = repeat('#', 2500) WHERE id = %;",
		"UPDATE @ SET id = % WHERE id = (SELECT min(id) FROM @ WHERE id ?) AND NOT EXISTS (SELECT FROM @ "+
			"WHERE id = %);",
		"DELETE FROM @ WHERE id ? AND mod(id, 2) = 0;",
	))
}

func (m *model) alter() string {
	table := m.table()
	name := fmt.Sprint("c", m.IntN(3))
	columns := m.columns[table]
	for i, c := range columns {
		if c != name {
			continue
		}
		switch m.IntN(4) {
		case 0:
			m.columns[table] = append(columns[:i:i], columns[i+1:]...)
			return m.fill(table, "ALTER TABLE @ DROP "+name+";")
		case 1:
			columns[i] = m.fill(table, "renamed#")
			return m.fill(table, "ALTER TABLE @ RENAME "+name+" TO "+columns[i]+";")
		}
		return m.fill(table, m.pick("ALTER TABLE @ ALTER "+name+" TYPE text USING "+name+" || '#';",
			"ALTER TABLE @ DROP "+name+", ADD "+name+" int;"))
	}
	if m.IntN(2) == 0 {
		m.columns[table] = append(columns, name)
		return m.fill(table,
			"ALTER TABLE @ ADD "+name+m.pick(" int;", " int DEFAULT #;", " int DEFAULT random() * 100;"))
	}
	return m.fill(table,
		m.pick("TRUNCATE @;", "TRUNCATE parted_low;", "VACUUM FULL @;", "ALTER TABLE @ ALTER v TYPE bigint;",
			"ALTER TYPE mood ADD VALUE 'm#'; UPDATE plain SET m = 'm#' WHERE id ?;",
			"ALTER TABLE parted DETACH PARTITION parted_high; DELETE FROM parted_high WHERE id ?; "+
				"ALTER TABLE parted ATTACH PARTITION parted_high FOR VALUES FROM (100) TO (MAXVALUE);",
			"CREATE TABLE new# (id int PRIMARY KEY); INSERT INTO new# SELECT DISTINCT id FROM @;"))
}

func (m *model) script() string {
	var sql strings.Builder
	for range 1 + m.IntN(12) {
		if m.IntN(7) == 0 {
			sql.WriteString(m.alter())
		} else {
			sql.WriteString("BEGIN;" + m.write() + "SAVEPOINT s;" + m.write() + m.pick("", "", "ROLLBACK TO s;") +
				m.write() + m.pick("COMMIT;", "COMMIT;", "COMMIT;", "ROLLBACK;"))
		}
		sql.WriteString("\n")
	}
	return sql.String()
}

func TestModel(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		for seed := range uint64(*seeds) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				p := shared(t, engine, modelSchema)
				m := &model{Rand: rand.New(rand.NewPCG(seed, uint64(engine[0]))), columns: map[string][]string{}}
				m.run(p, m.script)
			})
		}
	}, "iceberg")
}

// run writes scripts while syncs start and are killed.
func (m *model) run(p *pair, script func() string) {
	for round := range 20 {
		size := "--bundle-size " + m.pick("1", "2000", "50000", "8000000")
		if m.IntN(3) == 0 {
			p.source.Script(script())
		}
		follower := p.start("sync --follow " + size)
		for range m.IntN(4) {
			p.source.Script(script())
		}
		if m.IntN(3) == 0 {
			follower.eventually(p.compare)
		}
		select {
		case <-follower.exited:
			p.t.Fatal("it exited by itself")
		case <-time.After(time.Duration(m.IntN(300)) * time.Millisecond): // the moment of the kill
			follower.kill()
		}
		if round%5 == 4 {
			p.sync(size)
		}
	}
}
