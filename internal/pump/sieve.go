package pump

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/shape"
)

// A sieve keeps hidden values from an agent's link and from a router log. An agent applies it to all that it sends.
// Without one, a hub's capture applies it before the router, and an integrate job to what it reads from the source.

// sifts reports whether the job's rows pass a sieve.
func (s *session) sifts() bool { return s.Sieves || s.Unshaped || s.relay != nil }

// sieve returns the part of a table's rule that is applied first, or nil.
func (s *session) sieve(def *change.Table, asked shape.Rule, journaled bool) *shape.Rule {
	if !s.sifts() {
		return nil
	}
	sieve, bare := asked.Sieve(def)
	if s.Sieves && sieve != nil && journaled {
		s.warn(def.Name.String() + " is filtered and masked only after it has left the agent, as it is captured by a change table")
		return nil
	}
	if s.Sieves && len(bare) > 0 {
		s.warn("the columns " + strings.Join(bare, ", ") + " of " + def.Name.String() + " leave the agent as they are, as others are computed from them")
	}
	return sieve
}

// digestOf is empty without a sieve.
func digestOf(sieve *shape.Rule) string {
	if sieve == nil {
		return ""
	}
	text, _ := json.Marshal(sieve) // it has plain fields
	return connector.Digest(string(text))
}

// Sift puts a table's sieve before what takes its rows, unless the source is an agent, which has applied it.
func (j Job) Sift(ctx context.Context, def *change.Table, emit func(*change.Batch) error) (func(*change.Batch) error, error) {
	sieve := rulingOf(def).Sieve
	if j.Sieves || sieve == nil {
		return emit, nil
	}
	key, err := j.maskKey()
	if err != nil {
		return nil, err
	}
	return shape.Sift(ctx, def, key, emit)
}

// findUnsifted notes the tables whose rows in the router log have passed another sieve than the job's rules ask for.
// They wait until the capture has listed them anew, or clear values would pass for masked ones.
func (s *session) findUnsifted(ctx context.Context, names []change.Name) error {
	clear(s.unsifted)
	if s.relay == nil {
		return nil
	}
	defs, err := s.source.Describe(ctx, names)
	if err != nil {
		return err
	}
	hides := slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Shape.Hides() })
	for name, listed := range defs {
		if !hides && listed.Sifted == "" || !s.Tables.Selects(listed) {
			continue
		}
		def, err := s.rule(listed)
		if err != nil {
			return err
		}
		if digestOf(rulingOf(def).Sieve) != listed.Sifted {
			s.unsifted[name] = true
		}
	}
	return nil
}

// withoutSieve returns a stored rule for a job that reads the source's rows as they are.
func withoutSieve(def *change.Table) json.RawMessage {
	r := rulingOf(def)
	if r.Sieve == nil {
		return def.Rule
	}
	r.Sieve = nil
	text, _ := json.Marshal(r) // it was read as JSON
	return text
}
