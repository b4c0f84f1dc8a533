package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/repository"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newHistory(t *testing.T) *History {
	repo, err := repository.Open(t.Context(), filepath.Join(t.TempDir(), "db"), make([]byte, 32), "")
	must(t, err)
	t.Cleanup(repo.Close)
	return New(Options{Repo: repo, Hub: "h"})
}

func begin(h *History, sql string) (query.Recording, error) {
	request := query.Request{Question: queryapi.Question{SQL: sql}, Asker: query.Asker{Name: "ann"}}
	return h.Begin(request, func(error) {})
}

func TestWhoSeesWhatOfARecordOfFormat1(t *testing.T) {
	text, err := os.ReadFile("testdata/record-1.json")
	must(t, err)
	r, err := New(Options{}).read(text)
	must(t, err)
	again, err := json.Marshal(r)
	if err != nil || !bytes.Equal(again, bytes.TrimSpace(text)) {
		t.Fatalf("%s, %v", again, err)
	}
	nothing := func([]string) bool { return false }
	for name, test := range map[string]struct {
		who             query.Asker
		constants, sent bool
	}{
		"author":   {query.Asker{Name: "ann", May: nothing}, true, false},
		"operator": {query.Asker{Name: "olga", May: nothing, Operator: true}, false, false},
		"editor":   {query.Asker{Name: "ed", Operator: true}, false, true},
		"owner":    {query.Asker{Name: "owen", Operator: true, Owner: true}, true, true},
	} {
		shown, _ := json.Marshal(r.shownTo(test.who))
		if bytes.Contains(shown, []byte("hush")) != test.constants ||
			bytes.Contains(shown, []byte("4711")) != test.sent {
			t.Errorf("the %s sees %s", name, shown)
		}
	}
}

func TestNoConstantIsLeftInAShape(t *testing.T) {
	for sql, want := range map[string]string{
		`SELECT 'a', E'b\'', $x$c$x$, U&'d', x'ff', b'1'`: "SELECT ?, ?, ?, ?, ?, ?",
		`SELECT 1.5e3, 7, $1, "it's" /* e */ -- f`:        `SELECT ?, ?, $1, "it's"`,
		"SELECT 'a'\n'b', n'c'":                           "SELECT ?, n?",
		"SELEC 'ü' FROM":                                  "SELEC ? FROM",
		"SELECT 'open":                                    "",
	} {
		if got := binder.WithoutConstants(sql); got != want {
			t.Errorf("%s gives %s", sql, got)
		}
	}
}

func TestALongQueryIsCutShortAndExpires(t *testing.T) {
	h := newHistory(t)
	r, err := begin(h, "SELECT '"+strings.Repeat("ü", maxTextBytes)+"', 2")
	must(t, err)
	r.Done(query.Outcome{Err: context.Canceled})
	own, err := h.List(t.Context(), query.Asker{Name: "ann"}, Filter{})
	must(t, err)
	others, err := h.List(t.Context(), query.Asker{Operator: true}, Filter{})
	must(t, err)
	if !strings.HasSuffix(own[0].SQL, "ü…") || own[0].State != Cancelled || others[0].SQL != "SELECT ?, ?" {
		t.Errorf("%.20s, %s, %.20s", own[0].SQL, own[0].State, others[0].SQL)
	}
	for _, step := range []struct {
		before time.Time
		left   int
	}{{own[0].Started, 1}, {own[0].Started.Add(time.Second), 0}} {
		must(t, h.Repo.PruneBefore(t.Context(), step.before))
		if left, err := h.List(t.Context(), query.Asker{Name: "ann"}, Filter{}); err != nil || len(left) != step.left {
			t.Error(len(left), err)
		}
	}
}

func TestNoQueryRunsThatCannotBeRecorded(t *testing.T) {
	h := newHistory(t)
	for range maxUnstored {
		_, err := begin(h, "")
		must(t, err)
	}
	if _, err := begin(h, ""); !errors.Is(err, errUnrecorded) {
		t.Fatal(err)
	}
	must(t, h.Store(t.Context()))
	_, err := begin(h, "")
	must(t, err)
}
