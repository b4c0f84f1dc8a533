package resolver

import (
	"cmp"
	"context"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Asker is the user who has sent a query.
type Asker struct {
	Name string
	// May reports whether the user can read a location or a view with some readers. Nil allows all.
	May func(readers []string) bool
	// Named reports whether the user is among the readers of a policy. It is needed unless May is nil.
	Named func(readers []string) bool
	// An Operator sees and ends the queries of all users. An Owner also sees their constants.
	Operator, Owner bool
}

// MayRead reports whether the user can read a location or a view with some readers.
func (a Asker) MayRead(readers []string) bool { return a.May == nil || a.May(readers) }

// IsEditor reports whether the user can read even what has no readers.
func (a Asker) IsEditor() bool { return a.MayRead(nil) }

type restrictedKey struct{}

// Restrict returns the context for the user's queries. Unless the user is an editor, it has views read through
// barriers, also by the queries that fill a partial cache on the user's behalf.
func (a Asker) Restrict(ctx context.Context) context.Context {
	if a.IsEditor() {
		return ctx
	}
	return context.WithValue(ctx, restrictedKey{}, true)
}

// guard puts a barrier around a view, or a table under a policy, that a restricted query names.
// A leaf needs none: a full cache has only the view's
// rows, and a partial cache guards the queries that fill it.
func (r *Resolver) guard(view *syntax.Node) *syntax.Node {
	if r.inView() || r.Context.Value(restrictedKey{}) == nil || !view.IsDerivedTable() {
		return view
	}
	return r.Guard(view)
}

// checkGrant refuses a name that the user may not read, unless a view reads it.
func (r *Resolver) checkGrant(name string, readers []string) error {
	if r.inView() || r.request.Asker.MayRead(readers) {
		return nil
	}
	return Denied(name)
}

// Denied returns the error for a location or a view that the user may not read.
func Denied(name string) error {
	return problem.Newf(problem.Denied, "you may not read %s", name).Fixf("have an editor add you to its readers")
}

// Redact returns an error as the user may read it.
func (a Asker) Redact(err error) error {
	if err == nil || a.IsEditor() || !problem.From(err).Private() {
		return err
	}
	state := cmp.Or(queryapi.SQLErrorOf(err).State, queryapi.InvalidData)
	return queryapi.Errorf(state, "the cause is not shown, as it may quote a row that a view hides").
		Fixf("have an editor run the same command")
}
