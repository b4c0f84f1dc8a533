package postgres

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/millrace/millrace/internal/change"
)

// The golden file has every field.
func TestFingerprintOfFormat1(t *testing.T) {
	golden, err := os.ReadFile("testdata/fingerprint-1.json")
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(printOf(&change.Table{Fingerprint: golden}))
	if err != nil || !bytes.Equal(got, bytes.TrimSpace(golden)) {
		t.Fatalf("it reads as %s (%v)", got, err)
	}
}
