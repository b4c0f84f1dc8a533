package testenv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	sharedMu sync.Mutex
	shared   = map[int]*Server{}
	serial   atomic.Int64
)

// testSettings make room for tests that run side by side. A process crash,
// which is all that tests cause, loses nothing without fsync.
var testSettings = []string{
	"fsync = off", "max_connections = 300", "max_replication_slots = 200", "max_wal_senders = 100", "shared_buffers = 64MB",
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

func start(t testing.TB, version int, settings ...string) *Server {
	t.Helper()
	s, err := NewServer(version, append(testSettings[:len(testSettings):len(testSettings)], settings...)...)
	if errors.Is(err, ErrMissing) && os.Getenv("CI") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return s
}

// Shared returns the package's server of a major version; 0 is the system's.
// A test that stops it, or keeps a transaction open, needs its Own.
func Shared(t testing.TB, version int) *Server {
	t.Helper()
	sharedMu.Lock()
	defer sharedMu.Unlock()
	if shared[version] == nil {
		shared[version] = start(t, version)
	}
	return shared[version]
}

// Own returns a server for one test.
func Own(t testing.TB, version int, settings ...string) *Server {
	t.Helper()
	s := start(t, version, settings...)
	t.Cleanup(s.Remove)
	return s
}

// Database creates an empty database.
func (s *Server) Database(t T) *DB {
	t.Helper()
	name := fmt.Sprintf("db%d", serial.Add(1))
	admin := &DB{t: t, Engine: "postgres", URL: s.URL("postgres"), Server: s}
	admin.Exec("CREATE DATABASE " + name)
	admin.close()
	db := &DB{t: t, Engine: "postgres", URL: s.URL(name), Server: s, Name: name}
	t.Cleanup(func() {
		if db.close(); s.process != nil {
			// A failure here only leaves a database on a server that is about to go.
			_, _ = admin.Try("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active AND database = '" + name + "'")
			_, _ = admin.Try("DROP DATABASE " + name + " WITH (FORCE)")
			admin.close()
		}
	})
	return db
}

// New returns an empty database of an engine: postgres, sqlite or duckdb.
func New(t testing.TB, engine string) *DB {
	t.Helper()
	if engine == "postgres" {
		return Shared(t, 0).Database(t)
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
	deadline := time.Now().Add(time.Minute)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
		<-time.After(pause)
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
