package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/auth"
)

// Member is a role in a hub.
type Member struct {
	Name string    `json:"name" doc:"The hub's or the user's"`
	Role auth.Role `json:"role"`
}

// Account is what is set of a user.
type Account struct {
	Password string `json:"password,omitempty"`
	Admin    *bool  `json:"admin,omitempty"`
}

// TokenRequest is the name and the limits of a new token.
type TokenRequest struct {
	Name    string    `json:"name" minLength:"1" maxLength:"100"`
	Hub     string    `json:"hub,omitempty" maxLength:"64"`
	Role    auth.Role `json:"role,omitempty" enum:"viewer,operator,editor,owner"`
	Expires time.Time `json:"expires,omitzero" required:"false"`
}

// Issued is a new token.
type Issued struct {
	auth.Token
	Secret string `json:"token" doc:"It is shown only now"`
}

// Grant is a role to give.
type Grant struct {
	Role auth.Role `json:"role" enum:"viewer,operator,editor,owner"`
}

// Named is a path's last part.
type Named struct {
	Name string `path:"name"`
}

// refuseLimitedToken refuses a token with limits, which could escape them by making another token or setting a
// password.
func refuseLimitedToken(v *caller) error {
	t := v.Token
	if t == nil || t.Session {
		return nil
	}
	if t.Hub != "" || t.Role != auth.None || !t.Expires.IsZero() {
		return huma.Error403Forbidden("a token with limits cannot manage tokens or users. Fix: sign in with a password")
	}
	return nil
}

func (s *service) addAccess() {
	add(s, "GET /hubs", auth.None, "List hubs", func(_ context.Context, v *caller, in *Paging) (Page[Member], error) {
		var own []Member
		for _, h := range s.Hubs() {
			if role := v.In(h.Name); role != auth.None {
				own = append(own, Member{h.Name, role})
			}
		}
		return pageOf(own, *in), nil
	})
	do(s, "PUT /hubs/{name}", auth.Admin, "Add a hub", func(ctx context.Context, _ *caller, in *Named) error {
		return s.AddHub(ctx, in.Name)
	})
	do(s, "DELETE /hubs/{name}", auth.Admin, "Remove a hub", func(ctx context.Context, _ *caller, in *Named) error {
		return s.RemoveHub(ctx, in.Name)
	})

	add(s, "GET /me", auth.None, "Get yourself",
		func(_ context.Context, v *caller, _ *struct{}) (auth.Identity, error) {
			return v.Identity, nil
		})
	do(s, "PUT /me", auth.None, "Change your password",
		func(ctx context.Context, v *caller, in *struct{ Body Account }) error {
			if v.Token != nil || v.Directory || in.Body.Admin != nil {
				return huma.Error403Forbidden(
					"only a local user's password can be changed here, and only by showing the old one")
			}
			_, err := s.Auth.SetUser(ctx, auth.Change, v.Name, in.Body.Password, nil)
			return err
		})
	add(s, "GET /users", auth.Admin, "List users",
		func(ctx context.Context, _ *caller, in *Paging) (Page[auth.Identity], error) {
			users, err := s.Auth.Users(ctx)
			return pageOf(users, *in), err
		})
	add(s, "PUT /users/{name}", auth.Admin, "Add or change a user", func(ctx context.Context, v *caller, in *struct {
		Named
		Only auth.Intent `query:"only" enum:"add,change" doc:"Refuses to do the other"`
		Body Account
	}) (auth.Identity, error) {
		if err := refuseLimitedToken(v); err != nil {
			return auth.Identity{}, err
		}
		v.deed.object += in.Body.details()
		if in.Only == auth.Add {
			v.deed.verb, v.deed.past = "add", "added"
		}
		return s.Auth.SetUser(ctx, in.Only, in.Name, in.Body.Password, in.Body.Admin)
	})
	do(s, "DELETE /users/{name}", auth.Admin, "Remove a user", func(ctx context.Context, v *caller, in *Named) error {
		return s.RemoveUser(ctx, v.Name, in.Name)
	})
	s.addRoles()
	s.addTokens()
}

func (s *service) addRoles() {
	add(s, "GET /hubs/{hub}/roles", auth.Owner, "List roles", func(ctx context.Context, _ *caller, in *struct {
		InHub
		Paging
	}) (Page[Member], error) {
		users, err := s.Auth.Users(ctx)
		var members []Member
		for _, u := range users {
			members = append(members, Member{u.Name, u.In(in.Hub)})
		}
		return pageOf(slices.DeleteFunc(members, func(m Member) bool { return m.Role == auth.None }), in.Paging), err
	})
	do(s, "PUT /hubs/{hub}/roles/{name}", auth.Owner, "Give a role", func(ctx context.Context, v *caller, in *struct {
		InHub
		Named
		Body Grant
	}) error {
		v.deed.object = fmt.Sprintf("%.150s the role %s", in.Name, in.Body.Role)
		_, err := s.Auth.Grant(ctx, in.Name, in.Hub, in.Body.Role)
		return err
	})
	do(s, "DELETE /hubs/{hub}/roles/{name}", auth.Owner, "Take a role away",
		func(ctx context.Context, _ *caller, in *struct {
			InHub
			Named
		}) error {
			_, err := s.Auth.Grant(ctx, in.Name, in.Hub, auth.None)
			return err
		})
}

func (s *service) addTokens() {
	add(s, "POST /session", auth.None, "Begin a session",
		func(ctx context.Context, v *caller, _ *struct{}) (out Issued, err error) {
			if v.Token != nil {
				return out, huma.Error403Forbidden("a session begins with a password")
			}
			out.Token, out.Secret, err = s.Auth.BeginSession(ctx, v.Identity)
			return out, err
		})
	do(s, "DELETE /session", auth.None, "End a session", func(ctx context.Context, v *caller, _ *struct{}) error {
		if v.Token == nil || !v.Token.Session {
			return huma.Error404NotFound("that is no session's token")
		}
		return s.Auth.Revoke(ctx, v.Identity, v.Token.ID)
	})
	add(s, "GET /tokens", auth.None, "List tokens",
		func(ctx context.Context, v *caller, in *Paging) (Page[auth.Token], error) {
			tokens, err := s.Auth.Tokens(ctx, v.Identity)
			return pageOf(tokens, *in), cmp.Or(refuseLimitedToken(v), err)
		})
	add(s, "POST /tokens", auth.None, "Make a token",
		func(ctx context.Context, v *caller, in *struct{ Body TokenRequest }) (out Issued, err error) {
			v.deed.object = fmt.Sprintf("the token %q", in.Body.Name)
			if err = refuseLimitedToken(v); err == nil {
				out.Token, out.Secret, err = s.Auth.Issue(ctx, v.Identity, auth.Token{
					Name:    in.Body.Name,
					Hub:     in.Body.Hub,
					Role:    in.Body.Role,
					Expires: in.Body.Expires,
				})
			}
			return out, err
		})
	do(s, "DELETE /tokens/{name}", auth.None, "Revoke a token", func(ctx context.Context, v *caller, in *Named) error {
		if err := refuseLimitedToken(v); err != nil {
			return err
		}
		return s.Auth.Revoke(ctx, v.Identity, in.Name)
	})
}
