package api

import (
	"context"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
)

// addPublic registers a route for callers who have not signed in.
func addPublic[I, O any](s *service, route, summary string, handle func(context.Context, *caller, *I) (O, error)) {
	op := operation(route, auth.None, summary)
	op.Security = []map[string][]string{{}}
	op.Extensions[publicKey] = true
	register(s, op, handle)
}

func (s *service) addOIDC() {
	addPublic(s, "POST /oidc/attempt", "Begin a sign-in by OpenID Connect",
		func(ctx context.Context, _ *caller, _ *struct{}) (auth.Attempt, error) { return s.Auth.BeginOIDC(ctx) })
	addPublic(s, "POST /oidc/session", "Finish a sign-in by OpenID Connect", s.finishOIDC)
}

func (s *service) finishOIDC(ctx context.Context, v *caller, in *struct{ Body auth.Callback }) (out Issued, _ error) {
	id, err := s.Auth.FinishOIDC(ctx, v.from, in.Body)
	if problem.Is(err, problem.Denied) {
		s.Log.Warn("a sign-in from " + v.from + " has failed: " + err.Error())
	}
	if err != nil {
		return out, err
	}
	s.Record(repository.Event{
		Kind:    repository.Audit,
		Actor:   id.Name,
		Message: "signed in by OpenID Connect from " + v.from,
	})
	out.Token, out.Secret, err = s.Auth.BeginSession(ctx, id)
	return out, err
}
