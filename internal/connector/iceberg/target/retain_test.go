package target

import (
	"os"
	"path"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/store"
)

func TestStoredRetention(t *testing.T) {
	const name = "1798898884994-1798898902577.txt"
	w, err := warehouse.Open(t.Context(), warehouse.Config{Store: store.Folder(t.TempDir())}, time.Minute)
	must(t, err)
	defer w.Close()
	text, err := os.ReadFile("testdata/" + name)
	must(t, err)
	must(t, w.Files.Put(t.Context(), path.Join("main/t/metadata/retained", name), text))

	folder := tableFolder{warehouse: w, path: "main/t"}
	notes, err := folder.retentions(t.Context())
	must(t, err)
	files, err := folder.retainedBy(t.Context(), notes)
	must(t, err)
	if oldestOf(notes).UnixMilli() != 1798898884994 || len(files) != 2 || !files["main/t/data/mr-1-a.parquet"] {
		t.Fatal(notes, files)
	}
}
