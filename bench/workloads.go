package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

const (
	createEvents = `CREATE TABLE events (id bigint PRIMARY KEY, account int, kind text, amount numeric(12,2),
		"at" timestamptz, ref uuid, body jsonb, note text);
		CREATE INDEX ON events (account);`
	insertEvents = `INSERT INTO events SELECT i, (random() * 100000)::int, (ARRAY['click', 'view', 'order',
		'refund'])[1 + i %% 4], (random() * 10000)::numeric(12,2),
		now() - i * interval '1.001 s', gen_random_uuid(), jsonb_build_object('page', i %% 1000, 'tag',
			left(md5(i::text), 12)), md5(i::text) || md5((-i)::text)
		FROM generate_series(1, %d) i;`
	// moveMarker ends each backlog.
	moveMarker = "UPDATE marker SET n = n + 1"
)

func (b *bench) database() *testenv.DB {
	source := b.source.Database(b)
	source.Exec("CREATE TABLE marker (n int PRIMARY KEY); INSERT INTO marker VALUES (0)")
	return source
}

func (b *bench) pgbench(db *testenv.DB, args ...string) {
	c := b.source.Command("pgbench", append(args, db.URL)...)
	c.Env = append(c.Env, "PGOPTIONS=-c synchronous_commit=off")
	b.run(c)
}

func (b *bench) accounts(db *testenv.DB, size int) {
	b.pgbench(db, "-i", "-q", "-s", strconv.Itoa(size))
	db.Exec("ALTER TABLE pgbench_history REPLICA IDENTITY FULL")
}

// copies times each contender's first copy of a source.
func (b *bench) copies(source *testenv.DB, contenders []contender) {
	source.Exec("VACUUM ANALYZE")
	check := b.checker(source)
	for round := range *rounds {
		for _, c := range inTurn(round, contenders) {
			b.scope(func() {
				r := c.new(b, source)
				b.results.add(c.name, "s", b.timed(r.sync))
				check(r.target)
			})
		}
	}
}

func (b *bench) fourMillionRows() *testenv.DB {
	source := b.database()
	b.accounts(source, scaled(30))
	source.Exec(createEvents + fmt.Sprintf(insertEvents, scaled(1_000_000)))
	return source
}

func firstCopy(b *bench) {
	b.copies(b.fourMillionRows(), entered(millrace, throughHub, pgcopydb, pgDump, toDuckDB))
}

// forEachTable runs statements for each of many small tables, in a transaction of its own.
func forEachTable(source *testenv.DB, statements string) {
	for i := range scaled(2000) {
		source.Exec(fmt.Sprintf(statements, i))
	}
}

func smallTables(source *testenv.DB) {
	forEachTable(source, `CREATE TABLE t%d (id int PRIMARY KEY, v text);
		INSERT INTO t%[1]d SELECT i, 'row' FROM generate_series(1, 10) i`)
}

func manyTables(b *bench) {
	source := b.database()
	smallTables(source)
	b.copies(source, entered(millrace, pgDump, toDuckDB, toSQLite))
}

func manyTablesChanged(b *bench) {
	b.catchUp(entered(millrace, toDuckDB, toSQLite), smallTables, func(source *testenv.DB) {
		forEachTable(source, "UPDATE t%d SET v = 'changed' WHERE id = 1; INSERT INTO t%[1]d VALUES (11, 'new')")
	})
}

// catchUp times each contender on one and the same backlog.
func (b *bench) catchUp(contenders []contender, setup, backlog func(source *testenv.DB)) {
	for round := range *rounds {
		b.scope(func() {
			source := b.database()
			setup(source)
			var replicas []replica
			for _, c := range contenders {
				r := c.new(b, source)
				r.sync()
				replicas = append(replicas, r)
				if r.target.Server != nil {
					r.target.Exec("VACUUM ANALYZE")
				}
			}
			backlog(source)
			source.Exec(moveMarker)
			source.Exec("VACUUM ANALYZE")
			check := b.checker(source)
			for i, r := range inTurn(round, replicas) {
				b.results.add(contenders[i].name, "s", b.timed(r.sync))
				check(r.target)
				if r.target.Server != nil {
					r.target.Exec("VACUUM ANALYZE") // or autovacuum would, in the next one's time
				}
			}
		})
	}
}

func catchers() []contender {
	return entered(millrace, throughHub, native, history, distant, toDuckDB, toIceberg)
}

func (b *bench) smallTransactions(contenders []contender) {
	b.catchUp(contenders, func(source *testenv.DB) { b.accounts(source, 10) }, func(source *testenv.DB) {
		b.pgbench(source, "-n", "-M", "prepared", "-c", "4", "-t", strconv.Itoa(scaled(25_000)))
	})
}

func largeTransactions(b *bench) {
	b.catchUp(catchers(), func(source *testenv.DB) { source.Exec(createEvents) }, func(source *testenv.DB) {
		source.Exec(fmt.Sprintf(insertEvents, scaled(600_000)))
		source.Exec("UPDATE events SET amount = amount + 1, kind = 'changed' WHERE id % 2 = 0")
		source.Exec("DELETE FROM events WHERE id % 6 = 1")
	})
}

// largeInserts is a backlog in which no key repeats, so that netting has nothing to gain.
func largeInserts(b *bench) {
	setup := func(source *testenv.DB) { source.Exec(createEvents) }
	b.catchUp(entered(millrace, throughHub, native), setup, func(source *testenv.DB) {
		source.Exec("CREATE TEMP TABLE new_events (LIKE events);" +
			strings.Replace(fmt.Sprintf(insertEvents, scaled(900_000)), "events", "new_events", 1))
		for third := range 3 {
			source.Exec(fmt.Sprintf("INSERT INTO events SELECT * FROM new_events WHERE (id - 1) / %d = %d",
				scaled(300_000), third))
		}
		source.Exec("DROP TABLE new_events")
	})
}

// backfill updates each old row once, on PostgreSQL 18. Its subscriptions apply a large transaction while it arrives.
func backfill(b *bench) {
	source, target := b.source, b.target
	defer func() { b.source, b.target = source, target }()
	b.source, b.target = b.serverOf(18), b.serverOf(18)
	rows := scaled(1_000_000)
	setup := func(source *testenv.DB) { source.Exec(createEvents + fmt.Sprintf(insertEvents, rows)) }
	b.catchUp(entered(millrace, throughHub, nativeBinary), setup, func(source *testenv.DB) {
		for _, half := range []string{"<=", ">"} {
			source.Exec(fmt.Sprintf("UPDATE events SET amount = amount + 1, kind = 'changed' WHERE id %s %d", half,
				rows/2))
		}
	})
}

// keylessUpdate changes one row of a large table without a key, which has had such a change before.
func keylessUpdate(b *bench) {
	source := b.database()
	source.Exec(createEvents + "ALTER TABLE events DROP CONSTRAINT events_pkey, REPLICA IDENTITY FULL;" +
		fmt.Sprintf(insertEvents, scaled(1_000_000)))
	r := millrace.new(b, source)
	r.sync()
	for round := range 1 + *rounds {
		source.Exec(fmt.Sprintf("UPDATE events SET kind = 'changed' WHERE id = %d", scaled(1_000_000)-round))
		name := "later"
		if round == 0 {
			name = "first"
		}
		b.results.add(name, "s", b.timed(r.sync))
	}
	b.checker(source)(r.target)
}

// latency measures from an insert at the source to its write in the target,
// at 1,000 transactions a second, in a table that has some rows already.
func latency(b *bench, rows int) {
	script := filepath.Join(b.folder(), "insert.sql")
	b.must(os.WriteFile(script, []byte("INSERT INTO pings (sent) VALUES (clock_timestamp());"), 0o600))
	for round := range *rounds {
		for _, c := range inTurn(round, entered(millrace, throughHub, throughMinIO, native)) {
			b.scope(func() {
				source := b.database()
				source.Exec(fmt.Sprintf("CREATE TABLE pings (id bigserial PRIMARY KEY, sent timestamptz); "+
					"INSERT INTO pings (sent) SELECT NULL FROM generate_series(1, %d)", rows))
				r := c.new(b, source)
				r.sync()
				r.target.Exec("ALTER TABLE pings ADD arrived timestamptz; " +
					"ALTER TABLE pings ALTER arrived SET DEFAULT clock_timestamp()")
				source.Exec("VACUUM ANALYZE")
				r.target.Exec("VACUUM ANALYZE")
				s := b.timed(func() sample {
					_, stop := r.follow()
					source.Exec(moveMarker)
					b.awaitMarker(source, r.target)
					b.run(b.source.Command("pgbench", "-n", "-M", "prepared", "-c", "4", "-R", "1000", "-T", "10", "-f",
						script, source.URL))
					source.Exec(moveMarker)
					b.awaitMarker(source, r.target)
					return stop()
				})
				b.checker(source)(r.target)
				_, err := fmt.Sscan(r.target.Text("SELECT 1000 * extract(epoch "+
					"FROM percentile_disc(0.99) WITHIN GROUP (ORDER BY arrived - sent)) FROM pings"), &s.value)
				b.must(err)
				b.results.add(c.name, "ms", s)
			})
		}
	}
}

// idle measures the share of a core that following takes while nothing changes.
func idle(b *bench) {
	const span = 20 * time.Second
	source := b.database()
	b.accounts(source, 1)
	for range *rounds {
		for _, c := range entered(millrace, toDuckDB) {
			b.scope(func() {
				r := c.new(b, source)
				r.sync()
				pid, stop := r.follow()
				own := func() float64 { return b.ticks(fmt.Sprintf("/proc/%d/stat", pid), 13, 14) }
				time.Sleep(span / 4)
				before := own()
				s := b.timed(func() sample {
					time.Sleep(span)
					return sample{own: own() - before}
				})
				s.value, s.megabytes = 100*s.own/s.value, stop().megabytes
				b.results.add(c.name, "%", s)
			})
		}
	}
}
