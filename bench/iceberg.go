package main

import (
	"fmt"
	"io/fs"
	"log"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

// icebergCopy stands beside Millrace's own copy into Parquet files.
func icebergCopy(b *bench) {
	source := b.fourMillionRows()
	source.Exec("VACUUM ANALYZE")
	check := b.checker(source)
	for round := range *rounds {
		for _, kind := range inTurn(round, []string{"parquet", "iceberg"}) {
			b.scope(func() {
				folder := b.folder()
				b.results.add(kind, "s", b.timed(b.millrace(source.URL, kind+":"+folder, nil).sync))
				if kind == "iceberg" {
					check(testenv.Iceberg(b, folder))
				}
			})
		}
	}
}

// randomEvents is a table whose keys have no order. Its ids find rows at the source.
func randomEvents(b *bench, rows int) *testenv.DB {
	source := b.database()
	source.Exec(createEvents + fmt.Sprintf(insertEvents, rows))
	source.Exec("ALTER TABLE events DROP CONSTRAINT events_pkey, ADD PRIMARY KEY (ref); CREATE INDEX ON events (id)")
	source.Exec("VACUUM ANALYZE")
	return source
}

// updateEvents changes some random rows of so many.
func updateEvents(count, rows int) string {
	const update = "UPDATE events SET amount = amount + 1 WHERE id = ANY (ARRAY(SELECT (1 + random() * %d)::int8 " +
		"FROM generate_series(1, %d)));"
	return fmt.Sprintf(update, rows, count)
}

// icebergUpdates times commits of 400 updates, of which the first builds the index. It also tells what they add to the
// table's files.
func icebergUpdates(b *bench) {
	rows := scaled(1_000_000)
	source := randomEvents(b, rows)
	r := toIceberg.new(b, source)
	r.sync()
	for round := range *rounds + 1 {
		before := b.bytesIn(r.target.Name)
		source.Exec(updateEvents(400, rows))
		b.results.add([]string{"first", "later"}[min(round, 1)], "s", b.timed(r.sync))
		log.Printf("the table has grown by %.2f%%", 100*float64(b.bytesIn(r.target.Name)-before)/float64(before))
	}
	b.checker(source)(r.target)
}

func (b *bench) bytesIn(folder string) (size int64) {
	b.must(filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	}))
	return size
}

// pyIcebergScan prints the seconds of the second of two scans, planning included.
const pyIcebergScan = `import sys, time
from pyiceberg.table import StaticTable
for _ in range(2):
    start = time.perf_counter()
    StaticTable.from_metadata(sys.argv[1] + "/main/events").scan().to_arrow()
print(time.perf_counter() - start)`

const clickHouseScan = `SELECT count(), sum(amount), max(at), max(ref), sum(length(body) + length(note) + length(kind))
	FROM @events`

// icebergScan follows a hundred updates, twenty inserts and ten deletes a second, with a commit every three seconds.
// Then it times scans of that table, and of a fresh copy.
func icebergScan(b *bench) {
	rows := scaled(1_000_000)
	source := randomEvents(b, rows)
	followed := b.folder()
	r := b.millrace(source.URL, "iceberg:"+followed+"?age=3s", nil)
	r.sync()
	_, stop := r.follow()
	// The new rows have ids that no change picks.
	insertTwo := strings.Replace(fmt.Sprintf(insertEvents, 2), "SELECT i,", "SELECT -i,", 1)
	for pace, end := time.Tick(100*time.Millisecond), time.Now().Add(*follow); time.Now().Before(end); <-pace {
		source.Exec(updateEvents(10, rows) + insertTwo +
			fmt.Sprintf("DELETE FROM events WHERE id = (SELECT (1 + random() * %d)::int8)", rows))
	}
	following := stop()
	log.Printf("following has taken %.0f s of CPU and %.0f MB", following.own, following.megabytes)
	r.sync()
	fresh := toIceberg.new(b, source)
	fresh.sync()
	b.checker(source)(testenv.Iceberg(b, followed))
	log.Printf("the table takes %d MB, and a fresh copy %d MB",
		b.bytesIn(followed)>>20, b.bytesIn(fresh.target.Name)>>20)

	names, folders := []string{"fresh", "followed"}, []string{fresh.target.Name, followed}
	for round := range *rounds {
		var answers [2]string
		for i, folder := range inTurn(round, folders) {
			out, err := testenv.RunPython(pyIcebergScan, folder)
			b.must(err)
			seconds, err := strconv.ParseFloat(out, 64)
			b.must(err)
			b.results.add("pyiceberg, "+names[i], "s", sample{value: seconds})
			answers[i], seconds, err = testenv.AskClickHouse(folder, clickHouseScan, clickHouseScan)
			b.must(err)
			b.results.add("clickhouse, "+names[i], "s", sample{value: seconds})
		}
		if answers[0] != answers[1] {
			b.Fatalf("ClickHouse finds %s in a fresh copy, and %s in the followed one", answers[0], answers[1])
		}
	}
}
