package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/retry"
)

var (
	sharedMu sync.Mutex
	shared   = map[string]*Server{}
	serial   atomic.Int64
)

// testSettings make room for tests that run side by side. A process crash,
// which is all that tests cause, loses nothing without fsync.
var testSettings = []string{
	"fsync = off", "max_connections = 300", "max_replication_slots = 200", "max_wal_senders = 100",
	"shared_buffers = 64MB",
}

// Main runs a package's tests, then removes the servers that they shared.
func Main(m interface{ Run() int }) int {
	defer func() {
		for _, s := range shared {
			s.Remove()
		}
	}()
	return m.Run()
}

// mysqlSettings are testSettings for MySQL and MariaDB, which they also keep small.
var mysqlSettings = []string{
	"innodb_flush_log_at_trx_commit = 2", "sync_binlog = 0", "innodb_flush_method = nosync", "innodb_doublewrite = 0",
	"performance_schema = 0",
	"max_connections = 500", "loose_innodb_redo_log_capacity = 32M", "innodb_log_file_size = 16M",
	"loose_gtid_mode = ON", "loose_enforce_gtid_consistency = ON",
}

// NeedsServer skips a test under -short, which runs without any server or installed program. The functions here that
// need one call it themselves.
func NeedsServer(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a server or an installed program")
	}
}

// Slow skips a test under -short, as it takes seconds.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it is slow")
	}
}

func started(t testing.TB, s *Server, err error) *Server {
	t.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return s
}

func start(t testing.TB, version int, settings ...string) *Server {
	t.Helper()
	NeedsServer(t)
	s, err := NewServer(version, slices.Concat(testSettings, settings)...)
	return started(t, s, err)
}

func startMySQL(t testing.TB, engine string, settings ...string) *Server {
	t.Helper()
	NeedsServer(t)
	s, err := NewMySQL(engine, slices.Concat(mysqlSettings, settings)...)
	return started(t, s, err)
}

func share(name string, start func() *Server) *Server {
	sharedMu.Lock()
	defer sharedMu.Unlock()
	if shared[name] == nil {
		shared[name] = start()
	}
	return shared[name]
}

// Shared returns the package's PostgreSQL server of a major version; 0 is the system's.
// A test that stops it, or keeps a transaction open, needs its Own.
func Shared(t testing.TB, version int) *Server {
	t.Helper()
	return share(fmt.Sprint(version), func() *Server { return start(t, version) })
}

// Own returns a PostgreSQL server for one test.
func Own(t testing.TB, version int, settings ...string) *Server {
	t.Helper()
	s := start(t, version, settings...)
	t.Cleanup(s.Remove)
	return s
}

// SharedMySQL is Shared for mysql or mariadb. Tests that give the same settings share a server.
func SharedMySQL(t testing.TB, engine string, settings ...string) *Server {
	t.Helper()
	return share(fmt.Sprint(engine, settings), func() *Server { return startMySQL(t, engine, settings...) })
}

// OwnMySQL is Own for mysql or mariadb.
func OwnMySQL(t testing.TB, engine string, settings ...string) *Server {
	t.Helper()
	s := startMySQL(t, engine, settings...)
	t.Cleanup(s.Remove)
	return s
}

// Database creates an empty database.
func (s *Server) Database(t T) *DB {
	t.Helper()
	name := fmt.Sprintf("db%d", serial.Add(1))
	admin := s.Admin(t)
	create := "CREATE DATABASE " + name
	// From PostgreSQL 15 on the template would pass through the log, which the slots of all other tests then read.
	if s.Engine == "postgres" && admin.Text("SELECT current_setting('server_version_num')::int >= 150000") == "t" {
		create += " STRATEGY FILE_COPY"
	}
	admin.Exec(create)
	admin.close()
	db := &DB{t: t, Engine: s.Engine, URL: s.URL(name), Server: s, Name: name}
	t.Cleanup(func() {
		// A failure here only leaves a database on a server that is about to go.
		db.close()
		if s.process != nil && IsMySQL(s.Engine) {
			_, _ = admin.Try("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1; DROP DATABASE " + name)
			admin.close()
		} else if s.process != nil {
			_, _ = admin.Try("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active " +
				"AND database = '" + name + "'")
			// A drop waits for any other test's COPY, and new slots wait for the drop.
			_, _ = admin.Try("SET statement_timeout = '5s'")
			_, _ = admin.Try("DROP DATABASE " + name + " WITH (FORCE)")
			admin.close()
		}
	})
	return db
}

// New returns an empty database of an engine: postgres, mysql, mariadb, sqlite, duckdb or iceberg.
func New(t testing.TB, engine string) *DB {
	t.Helper()
	if engine == "iceberg" {
		return newIceberg(t)
	}
	if engine == "postgres" {
		return Shared(t, 0).Database(t)
	}
	if IsMySQL(engine) {
		return SharedMySQL(t, engine).Database(t)
	}
	return File(t, engine, filepath.Join(t.TempDir(), "a file?."+engine))
}

// File returns the SQLite or DuckDB database at a path.
func File(t T, engine, path string) *DB {
	return &DB{t: t, Engine: engine, URL: engine + ":" + path, Name: path}
}

// Eventually tries until a check passes, and fails the test if it never does.
func Eventually(t T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	backoff := retry.NewBackoff(5*time.Millisecond, 400*time.Millisecond)
	for {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		<-time.After(backoff.NextBackOff())
	}
}

// Sample returns the path of a file among the public sample databases, which
// lie beside the checkout, and skips the test if they are not there.
func Sample(t testing.TB, name string) string {
	t.Helper()
	path, _ := filepath.Abs(filepath.Join("..", "..", "..", "shared", "samples", name))
	if _, err := os.Stat(path); err != nil {
		t.Skip("the sample databases are not beside the checkout")
	}
	return path
}

// PeakMemory returns the most bytes that a running process has had in memory.
func PeakMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kilobytes int64
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10, err
}
