package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/problem"
)

// Token acts for a user, and never has more rights than the user has at the time.
type Token struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	User      string    `json:"user"`
	Directory bool      `json:"ldap,omitempty"`
	OIDC      bool      `json:"oidc,omitempty"`
	Hub       string    `json:"hub,omitempty" doc:"The only hub that it is for"`
	Role      Role      `json:"role,omitempty" doc:"The most that it may do"`
	Session   bool      `json:"session,omitempty" doc:"It is a browser's, and ends with a change of password"`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires,omitzero"`
}

func (t *Token) expired() bool { return t != nil && !t.Expires.IsZero() && time.Now().After(t.Expires) }

// storedToken needs no slow hash, as its secret is random.
type storedToken struct {
	Token
	Hash     []byte `json:"hash"`
	Imported bool   `json:"imported,omitempty"`
}

const tokenPrefix = "millrace_"

func (s *Service) byToken(ctx context.Context, secret string) (id Identity, _ error) {
	name, _, _ := strings.Cut(strings.TrimPrefix(secret, tokenPrefix), "_")
	t, err := s.tokens.Get(ctx, name)
	switch sum := sha256.Sum256([]byte(secret)); {
	case err != nil:
	case subtle.ConstantTimeCompare(sum[:], t.Hash) != 1 || t.expired() || t.Directory && s.directory == nil:
	case t.Directory:
		id, err = s.directory.find(t.User, "")
	case t.OIDC:
		id, err = s.byAccount(ctx, t.User)
	default:
		var u user
		u, err = s.users.Get(ctx, t.User)
		id = u.Identity
	}
	id.Token = &t.Token
	if err == nil && id.Name == "" {
		return Identity{}, ErrDenied
	}
	return id, err
}

// Issue makes a token for somebody, with the name and the limits of t. It also returns the secret, which is not kept.
func (s *Service) Issue(ctx context.Context, id Identity, t Token) (_ Token, secret string, _ error) {
	t.ID = strings.ToLower(rand.Text()[:10])
	t.User = id.Name
	t.Directory = id.Directory
	t.OIDC = id.OIDC
	t.Created = time.Now().UTC()
	secret = tokenPrefix + t.ID + "_" + rand.Text()
	sum := sha256.Sum256([]byte(secret))
	return t, secret, s.tokens.Put(ctx, t.ID, storedToken{Token: t, Hash: sum[:]})
}

// SessionLife is how long a browser stays signed in.
const SessionLife = 12 * time.Hour

// BeginSession issues the token of a session, and removes those that have run out.
func (s *Service) BeginSession(ctx context.Context, id Identity) (_ Token, secret string, _ error) {
	if err := s.revoke(ctx, func(t Token) bool { return t.Session && t.expired() }); err != nil {
		return Token{}, "", err
	}
	return s.Issue(ctx, id, Token{Name: "browser", Session: true, Expires: time.Now().Add(SessionLife).UTC()})
}

// Tokens lists a user's own tokens, or for an administrator all tokens.
func (s *Service) Tokens(ctx context.Context, id Identity) (tokens []Token, _ error) {
	all, err := s.tokens.All(ctx)
	for _, t := range sortedValues(all) {
		if id.In("") == Admin || t.User == id.Name && t.Directory == id.Directory && t.OIDC == id.OIDC {
			tokens = append(tokens, t.Token)
		}
	}
	return tokens, err
}

// Revoke removes a token, if Tokens lists it for that user.
func (s *Service) Revoke(ctx context.Context, id Identity, token string) error {
	is := func(t Token) bool { return t.ID == token }
	own, err := s.Tokens(ctx, id)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(own, is) {
		return problem.Newf(problem.NotFound, "you have no token with that id").Fixf("see millrace token list")
	}
	return s.revoke(ctx, is)
}

func (s *Service) revoke(ctx context.Context, which func(Token) bool) error {
	defer s.Forget()
	all, err := s.tokens.All(ctx)
	for id, t := range all {
		if err == nil && which(t.Token) {
			err = s.tokens.Delete(ctx, id)
		}
	}
	return err
}
