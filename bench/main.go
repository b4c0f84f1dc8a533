// Command bench measures Millrace beside its peers, on throw-away servers.
// docs/performance.md describes the workloads.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

var (
	rounds  = flag.Int("rounds", 3, "how often each workload runs")
	warmUps = flag.Int("warm-ups", 2, "how often each contender runs the federated queries before they are timed")
	scale   = flag.Float64("scale", 1, "a factor for the number of rows or tables")
	follow  = flag.Duration("follow", time.Hour, "how long iceberg-scan changes its table")
	only    = flag.String("only", "", "the `workloads` to run, with commas between (default: all)")
	queries = flag.String("queries", "", "the federated `queries` to run, as in Q3,Q5 (default: all)")
	timeout = flag.Duration("timeout", time.Minute, "how long a contender may take for one federated query")
	with    = flag.String("with", "", "the `contenders` to run, with commas between (default: all)")
)

var workloads = []struct {
	name string
	run  func(*bench)
}{
	{"copy", firstCopy},
	{"small", func(b *bench) { b.smallTransactions(catchers()) }},
	{"large", largeTransactions},
	{"inserts", largeInserts},
	{"backfill", backfill},
	{"keyless", keylessUpdate},
	{"latency", func(b *bench) { latency(b, 0) }},
	{"latency-full", func(b *bench) { latency(b, scaled(3_000_000)) }},
	{"tables", manyTables},
	{"tables-changed", manyTablesChanged},
	{"idle", idle},
	{"idle-hub", idleHub},
	{"takeover", takeover},
	{"agent-copy", farCopy},
	{"agent-small", farSmall},
	{"hash", hashing},
	{"compare", func(b *bench) { comparing(b, 0) }},
	{"compare-10", func(b *bench) { comparing(b, 10) }},
	{"cutover", cutover},
	{"log", changeLog},
	{"log-open", longLog},
	{"parquet", toParquet},
	{"csv", fromCSV},
	{"iceberg-copy", icebergCopy},
	{"iceberg-updates", icebergUpdates},
	{"iceberg-scan", icebergScan},
	{"mysql-copy", mysqlCopy},
	{"mysql-schema", mysqlSchema},
	{"mysql-small", mysqlSmall},
	{"query", federated},
	{"query-point", delegated},
}

func scaled(n int) int { return max(1, int(float64(n)**scale)) }

func chosen(list, name string) bool {
	return list == "" || slices.Contains(strings.Split(list, ","), name)
}

// bench is the servers, and what a workload has measured on them. It implements testenv.T.
type bench struct {
	dir            string
	source, target *testenv.Server
	results        results

	mu       sync.Mutex
	cleanups []func()
	// ending keeps the failures that cleaning up causes from cutting it short.
	ending sync.Mutex
}

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	b := new(bench)
	defer b.cleanUpTo(0)
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	go func() { b.Fatal(<-interrupt) }()

	var err error
	b.dir, err = os.MkdirTemp("", "millrace-bench-")
	b.must(err)
	b.Cleanup(func() { _ = os.RemoveAll(b.dir) })
	b.run(exec.Command("go", "build", "-o", b.binary(), "github.com/millrace/millrace/cmd/millrace"))
	b.source, b.target = b.server(), b.server()
	for _, w := range workloads {
		if chosen(*only, w.name) {
			b.results = results{workload: w.name}
			b.scope(func() { w.run(b) })
			b.must(b.results.print(os.Stdout))
		}
	}
}

func (b *bench) binary() string { return filepath.Join(b.dir, "millrace") }

func (b *bench) server(settings ...string) *testenv.Server { return b.serverOf(0, settings...) }

// serverOf starts a given release of PostgreSQL, or the system's own for 0.
func (b *bench) serverOf(version int, settings ...string) *testenv.Server {
	// With the default retry interval, a subscription may wait 5 s before it starts.
	s, err := testenv.NewServer(version,
		append(settings, "fsync = on", "shared_buffers = 1GB", "max_wal_size = 16GB", "maintenance_work_mem = 256MB",
			"wal_retrieve_retry_interval = 10ms")...)
	b.must(err)
	b.Cleanup(s.Remove)
	return s
}

func (b *bench) Helper() {}

func (b *bench) Cleanup(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cleanups = append(b.cleanups, f)
}

func (b *bench) cleanUpTo(depth int) {
	b.mu.Lock()
	due := slices.Clone(b.cleanups[min(depth, len(b.cleanups)):])
	b.cleanups = b.cleanups[:len(b.cleanups)-len(due)]
	b.mu.Unlock()
	for _, f := range slices.Backward(due) {
		f()
	}
}

// scope runs work, then the cleanups that it added.
func (b *bench) scope(work func()) {
	defer b.cleanUpTo(len(b.cleanups))
	work()
}

func (b *bench) Fatal(args ...any) {
	b.ending.Lock()
	log.Println(args...)
	b.cleanUpTo(0)
	os.Exit(1)
}

func (b *bench) Fatalf(format string, args ...any) { b.Fatal(fmt.Sprintf(format, args...)) }

func (b *bench) must(err error) {
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) run(c *exec.Cmd) {
	if out, err := c.CombinedOutput(); err != nil {
		b.Fatalf("%s: %v\n%s", filepath.Base(c.Path), err, out)
	}
}
