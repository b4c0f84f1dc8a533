package target

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/testenv"
)

func TestStoredFormats(t *testing.T) {
	def := tableOf(change.History, "id int, a price")
	def.Transformed.Arrangement = &change.Arrangement{
		PartitionBy: []string{"bucket(id, 4)"},
		SortBy:      []string{"a desc"},
	}
	l := layoutOf(def)
	former := formerNames{"a": "b"}
	holds(t, "state", state{
		Version: 1, Layout: l, Seq: 7, Copy: "c", Cycle: 3, Snapshot: 99, SequenceNumber: 2,
		Truncated: 5, Redacted: "rule", Stale: "why",
	})
	fills := map[string]string{"a": "1"}
	holds(t, "alter", work{Version: 1, Alter: &alteration{Def: def, Former: former, Fills: fills}})
	holds(t, "place", work{
		Version: 1,
		Place:   &placement{ID: "c", Def: def, Former: former, Loads: []string{"c-range-0"}, Hides: true},
	})
	holds(t, "copy", copyRecord{Version: 1, ID: "c", Def: def, Ranges: []string{"all"}})
	holds(t, "load", loadRecord{
		Version: 1, Rows: 2, Changes: []byte("batch"),
		Files: []stagedFiles{{Layout: l, Arrangement: "digest", Spec: 1, Manifest: []byte("avro")}},
	})
}

// holds checks that a value is written as its golden file, and that reading the file loses nothing.
func holds[T any](t *testing.T, name string, value T) {
	t.Helper()
	path := "testdata/" + name + "-1.json"
	testenv.Golden(t, path, string(encode(value)))
	text, err := os.ReadFile(path)
	var read T
	if err := errors.Join(err, decode(text, &read)); err != nil || string(encode(read)) != string(text) {
		t.Errorf("%s is read as %s: %v", path, encode(read), err)
	}
}

func TestAStateThatCannotBeReadIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": 2}`:               "have the format 2",
		`{"seq": 1}`:                   "damaged",
		`{"version": 1, "seq": "one"}`: "damaged",
	} {
		if err := decode([]byte(text), new(state)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
