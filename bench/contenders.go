package main

import (
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

// replica is a target, and the tool that fills it.
type replica struct {
	target *testenv.DB
	// sync brings the target up to date.
	sync func() sample
	// follow keeps it so until stop is called.
	follow func() (pid int, stop func() sample)
}

type contender struct {
	name string
	new  func(b *bench, source *testenv.DB) replica
}

var (
	millrace = contender{"millrace", func(b *bench, source *testenv.DB) replica {
		target := b.target.Database(b)
		return b.millrace(source.URL, target.URL, target)
	}}
	history = contender{"history", func(b *bench, source *testenv.DB) replica {
		target := b.target.Database(b)
		return b.millrace(source.URL, target.URL, target, "--mode", "history")
	}}
	toDuckDB = contender{"to-duckdb", func(b *bench, source *testenv.DB) replica {
		target := testenv.File(b, "duckdb", filepath.Join(b.folder(), "copy.duckdb"))
		return b.millrace(source.URL, target.URL, target)
	}}
	toIceberg = contender{"to-iceberg", func(b *bench, source *testenv.DB) replica {
		folder := b.folder()
		return b.millrace(source.URL, "iceberg:"+folder, testenv.Iceberg(b, folder))
	}}
	distant = contender{"20ms-away", func(b *bench, source *testenv.DB) replica {
		target := b.target.Database(b)
		return b.millrace(b.far(source), b.far(target), target)
	}}
	toSQLite = contender{"to-sqlite", func(b *bench, source *testenv.DB) replica {
		target := testenv.File(b, "sqlite", filepath.Join(b.folder(), "copy.sqlite"))
		return b.millrace(source.URL, target.URL, target)
	}}
	native       = contender{"native", func(b *bench, source *testenv.DB) replica { return b.subscribe(source, false) }}
	nativeBinary = contender{"native", func(b *bench, source *testenv.DB) replica { return b.subscribe(source, true) }}
	pgcopydb     = contender{"pgcopydb", func(b *bench, source *testenv.DB) replica {
		if _, err := exec.LookPath("pgcopydb"); err != nil {
			b.Fatal("pgcopydb is missing. Fix: apt-get install pgcopydb")
		}
		target := b.target.Database(b)
		return replica{target: target, sync: func() sample {
			b.run(exec.Command("pgcopydb", "clone", "--source", source.URL, "--target", target.URL, "--dir",
				b.folder()))
			return sample{}
		}}
	}}
	pgDump = contender{"pg_dump", func(b *bench, source *testenv.DB) replica {
		target := b.target.Database(b)
		return replica{target: target, sync: func() sample {
			b.dump(source, target)
			return sample{}
		}}
	}}
)

// entered returns those contenders that were asked for.
func entered(all ...contender) []contender {
	return slices.DeleteFunc(all, func(c contender) bool { return !chosen(*with, c.name) })
}

// inTurn yields a round's contenders with their numbers. Each round begins with another of them.
func inTurn[T any](round int, all []T) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for turn := range all {
			i := (round + turn) % len(all)
			if !yield(i, all[i]) {
				return
			}
		}
	}
}

func (b *bench) folder() string {
	dir, err := os.MkdirTemp(b.dir, "")
	b.must(err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (b *bench) far(db *testenv.DB) string {
	proxy, err := db.Server.Proxy()
	b.must(err)
	b.Cleanup(proxy.Cut)
	b.must(proxy.Delay(20 * time.Millisecond))
	return proxy.Route(db.URL)
}

func (b *bench) command(from, to string, args ...string) *exec.Cmd {
	return exec.Command(b.binary(), append(args, from, to, "--state", b.dir)...)
}

func (b *bench) millrace(from, to string, target *testenv.DB, flags ...string) replica {
	command := func(args ...string) *exec.Cmd { return b.command(from, to, args...) }
	b.Cleanup(func() { _ = command("drop").Run() })
	return replica{
		target: target,
		sync:   func() sample { return b.watch(command(append([]string{"sync"}, flags...)...))() },
		follow: func() (int, func() sample) {
			c := command("sync", "--follow")
			wait := b.watch(c)
			return c.Process.Pid, func() sample {
				b.must(c.Process.Signal(os.Interrupt))
				return wait()
			}
		},
	}
}

// dump runs pg_dump | psql.
func (b *bench) dump(source, target *testenv.DB, options ...string) {
	dump := b.source.Command("pg_dump", append(options, "--no-publications", source.URL)...)
	load := b.target.Command("psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", target.URL)
	var err error
	load.Stdin, err = dump.StdoutPipe()
	b.must(err)
	b.must(dump.Start())
	b.run(load)
	b.must(dump.Wait())
}

// subscribe sets up PostgreSQL's own logical replication, with its defaults but for binary values.
func (b *bench) subscribe(source *testenv.DB, binary bool) replica {
	target := b.target.Database(b)
	b.dump(source, target, "--schema-only")
	name := "native_" + target.Name
	source.Exec("CREATE PUBLICATION " + name + " FOR ALL TABLES")
	target.Exec("CREATE SUBSCRIPTION " + name + " CONNECTION '" + source.URL + "' PUBLICATION " + name +
		" WITH (enabled = false, binary = " + strconv.FormatBool(binary) + ")")
	b.Cleanup(func() {
		_, _ = target.Try("DROP SUBSCRIPTION " + name)
		_, _ = source.Try("DROP PUBLICATION " + name)
	})
	follow := func() (int, func() sample) {
		target.Exec("ALTER SUBSCRIPTION " + name + " ENABLE")
		return 0, func() sample {
			target.Exec("ALTER SUBSCRIPTION " + name + " DISABLE")
			return sample{}
		}
	}
	return replica{target: target, follow: follow, sync: func() sample {
		_, stop := follow()
		b.awaitMarker(source, target)
		for target.Text("SELECT count(*) FROM pg_subscription_rel WHERE srsubstate NOT IN ('r', 's')") != "0" {
			time.Sleep(10 * time.Millisecond)
		}
		return stop()
	}}
}

// awaitMarker waits until the target has the source's last transaction.
func (b *bench) awaitMarker(source, target *testenv.DB) {
	for want := source.Text("TABLE marker"); ; time.Sleep(10 * time.Millisecond) {
		if rows, _ := target.Try("TABLE marker"); len(rows) > 0 && rows[0][0] == want {
			return
		}
	}
}
