package target

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var errKilled = errors.New("the process is killed")

// killableStore fails all writes after a number of them, and so leaves what a kill would.
type killableStore struct {
	store.Store
	writesLeft int
}

func (s *killableStore) write(do func() error) error {
	if s.writesLeft == 0 {
		return errKilled
	}
	s.writesLeft--
	return do()
}

func (s *killableStore) Put(ctx context.Context, name string, data []byte) error {
	return s.write(func() error { return s.Store.Put(ctx, name, data) })
}

func (s *killableStore) Create(ctx context.Context, name string, data []byte) error {
	return s.write(func() error { return s.Store.Create(ctx, name, data) })
}

func (s *killableStore) Delete(ctx context.Context, name string) error {
	return s.write(func() error { return s.Store.Delete(ctx, name) })
}

// process is one run of a sync, which writes the table t of a folder.
type process struct {
	*sink
	t     *testing.T
	lake  string
	files *killableStore
}

var tableT = change.Name{Schema: "main", Table: "t"}

// startProcess returns a process that lists no past snapshot, and retains the files of each for an hour.
func startProcess(t *testing.T, lake, sync string) process {
	w, err := warehouse.Open(t.Context(), warehouse.Config{Store: store.Folder(lake)}, time.Minute)
	must(t, err)
	t.Cleanup(w.Close)
	files := &killableStore{Store: w.Files, writesLeft: math.MaxInt}
	w.Files = files
	indexes, err := store.Folder(t.TempDir()).Open(t.Context(), 0)
	must(t, err)
	return process{t: t, lake: lake, files: files, sink: &sink{
		warehouse:  w,
		settings:   Settings{Expire: time.Hour},
		options:    connector.Options{Sync: sync, Log: slog.New(slog.DiscardHandler)},
		indexes:    indexes,
		checkClaim: func(context.Context) error { return nil },
		tables:     map[change.Name]*knownTable{},
	}}
}

// stage returns a writer with a copy of one row, which replaces the table's rows.
func (p process) stage(value string) *writer {
	w, err := p.openWriter(p.t.Context(), tableT, tableT)
	must(p.t, err)
	must(p.t, w.adopt(w.layout.evolve(step{def: tableOf("", "id int, v text"), replaces: true}).layout))
	w.files, w.copied = nil, true
	must(p.t, w.add(p.t.Context(), copiedSettledAt, func(emit func([][]byte) error) error {
		return emit([][]byte{[]byte("1"), []byte(value)})
	}))
	return w
}

func (p process) stageMasked() *writer {
	w := p.stage("masked")
	w.forgets = true
	return w
}

func (p process) flush(w *writer) error { return p.commit(p.t.Context(), w, cycle{}) }
func (p process) upkeep() error         { return p.Finalize(p.t.Context(), nil, false) }

// storedFiles lists the table's data files, manifests and manifest lists.
func (p process) storedFiles() (all []string) {
	for _, folder := range []string{dataFolder, manifestFolder} {
		found, err := filepath.Glob(filepath.Join(p.lake, "main", "t", folder, "*"))
		must(p.t, err)
		all = append(all, found...)
	}
	return all
}

func existing(files []string) []string {
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool {
		_, err := os.Stat(file)
		return err != nil
	})
}

// eachKill calls try with ever more writes before the kill, until try gets through.
func eachKill(t *testing.T, try func(writes int) error) {
	for writes := 0; ; writes++ {
		err := try(writes)
		if err == nil {
			return
		}
		if !errors.Is(err, errKilled) {
			t.Fatal(err)
		}
	}
}

// The files have another sync's name, so no sweep finds them. The same holds for those of another engine.
func TestAMaskRemovesEarlierFilesAfterAKillInItsCommit(t *testing.T) {
	eachKill(t, func(writes int) error {
		old := startProcess(t, t.TempDir(), "old")
		must(t, old.flush(old.stage("secret")))
		secret := old.storedFiles()

		killed := startProcess(t, old.lake, "new")
		w := killed.stageMasked()
		killed.files.writesLeft = writes
		err := killed.flush(w)

		next := startProcess(t, old.lake, "new")
		must(t, next.flush(next.stageMasked()))
		must(t, next.upkeep())
		if left := existing(secret); len(left) > 0 || len(next.storedFiles()) != len(secret) {
			t.Errorf("after %d writes, %d of the earlier files are left in %s", writes, len(left), next.storedFiles())
		}
		return err
	})
}

func TestAMaskRemovesEarlierFilesAfterAKillInAnExpiry(t *testing.T) {
	for _, expire := range []time.Duration{time.Hour, -time.Hour} {
		eachKill(t, func(writes int) error {
			old := startProcess(t, t.TempDir(), "old")
			old.settings.Expire = expire
			must(t, old.flush(old.stage("secret")))
			must(t, old.flush(old.stage("another secret")))
			secret := old.storedFiles()
			old.files.writesLeft = writes
			err := old.upkeep()

			next := startProcess(t, old.lake, "new")
			must(t, next.flush(next.stageMasked()))
			if left := existing(secret); len(left) > 0 {
				t.Errorf("with expire=%s, after %d writes, %d files are left", expire, writes, len(left))
			}
			return err
		})
	}
}

// The checkpoint follows the flush. After a kill there, nothing is delivered again, and no upkeep follows.
func TestAMaskRemovesAnAbandonedCopyBeforeTheCheckpoint(t *testing.T) {
	p := startProcess(t, t.TempDir(), "sync")
	must(t, p.flush(p.stage("secret")))
	p.stage("abandoned secret")
	secret := p.storedFiles()
	must(t, p.flush(p.stageMasked()))
	if left := existing(secret); len(left) > 0 {
		t.Error(left)
	}
}

func TestAQueryKeepsItsFilesAfterAKillInAnEarlyExpiry(t *testing.T) {
	eachKill(t, func(writes int) error {
		killed := startProcess(t, t.TempDir(), "sync")
		must(t, killed.flush(killed.stage("first")))
		must(t, killed.flush(killed.stage("second")))
		read := killed.storedFiles()
		killed.files.writesLeft = writes
		err := killed.upkeep()

		next := startProcess(t, killed.lake, "sync")
		must(t, next.flush(next.stage("third")))
		must(t, next.upkeep())
		if left := existing(read); len(left) != len(read) {
			t.Errorf("after %d writes, %d of %d files are left", writes, len(left), len(read))
		}
		return err
	})
}

func TestListedSnapshotsKeepTheirFilesAfterAnExpiryThatFailed(t *testing.T) {
	killed := startProcess(t, t.TempDir(), "sync")
	for _, value := range []string{"first", "second", "third"} {
		must(t, killed.flush(killed.stage(value)))
	}
	needed := killed.storedFiles()
	listed, err := killed.warehouse.Load(t.Context(), tableT)
	must(t, err)
	folder, err := killed.folderOf(tableT, listed)
	must(t, err)
	killed.files.writesLeft = 1
	if _, err := folder.expire(t.Context(), listed, time.Now(), 0); !errors.Is(err, errKilled) {
		t.Fatal(err)
	}

	killed.files.writesLeft = math.MaxInt
	notes, err := folder.retentions(t.Context())
	must(t, err)
	must(t, folder.release(t.Context(), listed, notes))
	if left := existing(needed); len(notes) != 1 || len(left) != len(needed) {
		t.Errorf("with %d notes, %d of %d files are left", len(notes), len(left), len(needed))
	}
}
