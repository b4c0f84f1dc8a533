package warehouse

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/store"
)

func FuzzFolderNames(f *testing.F) {
	for _, name := range []string{"orders", "..", "a/b", "_millrace", "a~41", "%2F", "größe x", `a\b?#`} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if !utf8.ValidString(name) {
			return
		}
		folder := escape(name, unicode.MaxRune)
		isHidden := strings.IndexAny(folder, "._") == 0
		if unescape(folder) != name || isHidden || strings.ContainsAny(folder, `/\%?#: `) {
			t.Fatalf("%q has the folder %q", name, folder)
		}
	})
}

func openFolder(t *testing.T) *Warehouse {
	location, err := store.Parse(filepath.Join(t.TempDir(), "lake"))
	if err != nil {
		t.Fatal(err)
	}
	w, err := Open(t.Context(), Config{Store: location}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	return w
}

// The late writer's version is free again by the end, as only the last two are kept.
func TestALateCommitConflicts(t *testing.T) {
	w := openFolder(t)
	name := change.Name{Schema: "main", Table: "t"}
	schema := ice.NewSchema(0, ice.NestedField{ID: 1, Name: "id", Type: ice.PrimitiveTypes.Int32})
	first, err := w.Create(t.Context(), name, schema, ice.Properties{
		table.MetadataDeleteAfterCommitEnabledKey: "true",
		table.MetadataPreviousVersionsMaxKey:      "1",
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.Create(t.Context(), name, schema, nil); !errors.Is(err, ErrConflict) {
		t.Fatal("a second table of the name:", err)
	}
	by := func(writer string) []table.Update {
		return []table.Update{table.NewSetPropertiesUpdate(ice.Properties{"by": writer})}
	}
	current := first
	for _, writer := range []string{"a", "b", "c", "d"} {
		if current, err = w.Commit(t.Context(), current, by(writer)); err != nil {
			t.Fatal(err)
		}
		if _, err := w.Commit(t.Context(), first, by("late")); !errors.Is(err, ErrConflict) {
			t.Fatalf("after %s: %v", writer, err)
		}
		if loaded, err := w.Load(t.Context(), name); err != nil || loaded.Properties()["by"] != writer {
			t.Fatalf("after %s: %v, %v", writer, loaded, err)
		}
	}
}

func TestNoFileOutsideTheStoreIsRead(t *testing.T) {
	w := openFolder(t)
	root := w.Store.Address()
	inside, beside := filepath.Join(root, "file"), filepath.Join(root+"2", "file")
	for _, file := range []string{inside, beside} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for uri, isInside := range map[string]bool{
		"file://" + inside:                  true,
		inside:                              true,
		"file://" + beside:                  false,
		"file://" + root + "/../lake2/file": false,
	} {
		file, err := w.IO(t.Context()).Open(uri)
		if err == nil {
			_ = file.Close()
		}
		if (err == nil) != isInside {
			t.Errorf("%s: %v", uri, err)
		}
	}
}
