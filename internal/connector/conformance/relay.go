package conformance

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/postgres"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/testenv"
)

// Relay is a connector that no test can query. It is judged by what a second sync reads from it.
type Relay struct {
	Driver connector.Driver
	// New makes an empty place for a table, and returns the URLs that it is written and read by.
	New func(t testing.TB, table string) (target, source string)
}

// RunRelay tries a connector between two databases, of which the first has a log or has none.
func RunRelay(t *testing.T, relay Relay) {
	logged := Subject{Driver: postgres.Driver, New: func(t testing.TB) *testenv.DB { return testenv.New(t, "postgres") }}
	for role, from := range map[string]Subject{"logged": logged, "polled": reference} {
		for _, s := range scenarios {
			t.Run(role+"/"+s.name, func(t *testing.T) {
				t.Parallel()
				s.run(t, from, Subject{Driver: reference.Driver, New: reference.New, relay: &relay})
			})
		}
	}
	applies(t, Subject{Driver: reference.Driver, New: reference.New, relay: &relay})
}

// entrance returns where a table is written for it to arrive in a database, and what has to be called before that is looked at.
func (s Subject) entrance(t testing.TB, db *testenv.DB, table string) (_ connector.Location, forward func() pump.Result) {
	if s.relay == nil {
		return s.locate(t, db), func() (none pump.Result) { return none }
	}
	in, out := s.relay.New(t, table)
	to, err := s.relay.Driver.Parse(in)
	must(t, err)
	from, err := s.relay.Driver.Parse(out)
	must(t, err)
	job := pump.Job{Source: from, Target: s.locate(t, db), Name: rand.Text(), StateDir: t.TempDir(), Workers: 2, Timeout: time.Minute, Log: logger(t), Progress: quiet{}}
	return to, func() pump.Result {
		t.Helper()
		result, err := pump.Run(t.Context(), job)
		must(t, err)
		return result
	}
}

// events reports whether the mode is append.
func (s Subject) events() bool { return s.relay != nil && s.relay.Driver.Events }
