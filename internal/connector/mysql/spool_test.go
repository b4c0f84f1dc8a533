package mysql

import (
	"bytes"
	"io"
	"slices"
	"testing"
)

func TestSpoolIsEncryptedAndGoesBackToASavepoint(t *testing.T) {
	var s spool
	defer s.close()
	body := func(word string) []byte { return bytes.Repeat([]byte(word), spoolMemory/len(word)+1) }
	add := func(word string) {
		if err := s.add(event{body: body(word)}); err != nil {
			t.Fatal(err)
		}
	}
	add("first")
	savepoint := s.size()
	add("undone")
	s.truncate(savepoint)
	add("last")

	var bodies [][]byte
	err := s.each(func(e event) error {
		bodies = append(bodies, bytes.Clone(e.body))
		return nil
	})
	if err != nil || !slices.EqualFunc(bodies, [][]byte{body("first"), body("last")}, bytes.Equal) {
		t.Fatalf("%d events came back, or other ones (%v)", len(bodies), err)
	}
	stored, err := io.ReadAll(io.NewSectionReader(s.file, 0, s.stored))
	if err != nil || bytes.Contains(stored, []byte("firstfirst")) {
		t.Fatalf("the file can be read (%v)", err)
	}
}
