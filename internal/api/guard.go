package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
)

// caller is the signed-in caller of a request, with the hub that the request is about.
type caller struct {
	auth.Identity
	// from is the address.
	from string
	// hub is nil on the server's own routes.
	hub *hub.Hub
	// stillAllowed checks the credentials anew, for a stream that may outlast them.
	stillAllowed func() bool
}

type callerKey struct{}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

// An operation with readsKey changes nothing, whatever its method. One with publicKey needs no sign-in.
const roleKey, readsKey, publicKey = "x-role", "x-reads", "x-public"

// guard signs the caller in, checks the role, and audits every request that may change something.
func (s *service) guard(ctx huma.Context, next func(huma.Context)) {
	r, _ := humago.Unwrap(ctx)
	login := credentialsOf(r)
	if ctx.Operation().Extensions[publicKey] != nil {
		next(huma.WithValue(ctx, callerKey{}, &caller{from: login.from}))
		return
	}
	hubName := ctx.Param("hub")
	needs := ctx.Operation().Extensions[roleKey].(auth.Role)
	id, err := s.signIn(ctx.Context(), login)
	v := &caller{Identity: id, from: login.from, stillAllowed: func() bool {
		id, err := s.Auth.SignIn(ctx.Context(), login.from, login.name, login.secret)
		return err == nil && id.In(hubName).Includes(needs)
	}}
	switch {
	case err != nil:
		ctx.SetHeader("WWW-Authenticate", `Basic realm="millrace", charset="UTF-8"`)
	case !id.In(hubName).Includes(needs):
		err = huma.Error403Forbidden(fmt.Sprintf("that needs the role %s, which %s does not have here", needs, id.Name))
	case hubName != "":
		v.hub, err = s.Hub(hubName)
	}
	if err == nil && v.hub != nil {
		var served bool
		served, err = forward(ctx, v.hub)
		if served {
			return // the other node has audited it
		}
	}
	if err != nil {
		s.refuse(ctx, err)
	} else {
		next(huma.WithValue(ctx, callerKey{}, v))
	}
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || ctx.Operation().Extensions[readsKey] != nil
	if id.Name != "" && !reads {
		s.audit(ctx, id.Name, login.from)
	}
}

// credentials are what a request signs in with: a name and a password, or a token as the secret alone.
type credentials struct {
	from, name, secret string
}

func credentialsOf(r *http.Request) credentials {
	from, _, _ := net.SplitHostPort(r.RemoteAddr)
	name, secret, basic := r.BasicAuth()
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !basic && strings.EqualFold(scheme, "bearer") {
		secret = token
	}
	return credentials{from, name, secret}
}

func (s *service) signIn(ctx context.Context, login credentials) (auth.Identity, error) {
	if login.name+login.secret == "" {
		return auth.Identity{}, auth.ErrDenied
	}
	s.Refresh(ctx)
	id, err := s.Auth.SignIn(ctx, login.from, login.name, login.secret)
	if errors.Is(err, auth.ErrDenied) {
		// The event leaves out the name, which may be a password that was typed in its place.
		s.Record(repository.Event{
			Kind:    repository.Log,
			Level:   "warning",
			Message: "a sign-in from " + login.from + " has failed",
		})
	} else if err != nil && !errors.Is(err, auth.ErrLimited) {
		s.Log.Error("cannot check a sign-in: " + err.Error())
		err = problem.Newf(problem.Transient, "the sign-in cannot be checked now")
	}
	return id, err
}

func (s *service) refuse(ctx huma.Context, err error) {
	failure := statusOf(err)
	if failure.GetStatus() == http.StatusTooManyRequests {
		ctx.SetHeader("Retry-After", "60")
	}
	_ = huma.WriteErr(s.api, ctx, failure.GetStatus(), failure.Error())
}

func (s *service) audit(ctx huma.Context, actor, from string) {
	r, _ := humago.Unwrap(ctx)
	e := repository.Event{
		Kind:    repository.Audit,
		Actor:   actor,
		Job:     fmt.Sprintf("%.150s", ctx.Param("job")),
		Message: fmt.Sprintf("%s %.500s from %s: %d", r.Method, r.URL.RequestURI(), from, ctx.Status()),
	}
	if _, err := s.Hub(ctx.Param("hub")); err == nil {
		e.Hub = ctx.Param("hub")
	}
	s.Record(e)
}
