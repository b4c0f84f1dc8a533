// Package auth signs users in, and knows their roles.
//
// [Service.SignIn] takes a local user's password, an LDAP user's password or a token, and returns an [Identity].
// [Service.FinishOIDC] returns one for a user of OpenID Connect.
// [Identity.In] gives its [Role] in a hub, which a token can only narrow. Successful sign-ins are cached for a minute,
// because hashing a password is slow on purpose; failures are limited by address and by name.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/repository"
)

// Role is what somebody may do in a hub. Each includes those before it.
type Role string

// The roles. Admin is an owner of every hub, and runs the server.
const (
	None     Role = ""
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Editor   Role = "editor"
	Owner    Role = "owner"
	Admin    Role = "admin"
)

// Roles are in rising order.
var Roles = []Role{None, Viewer, Operator, Editor, Owner, Admin}

// Includes reports whether r may do all that another role may.
func (r Role) Includes(other Role) bool { return slices.Index(Roles, r) >= slices.Index(Roles, other) }

// Identity is somebody who has signed in.
type Identity struct {
	Name  string          `json:"name"`
	Admin bool            `json:"admin,omitempty"`
	Roles map[string]Role `json:"roles,omitempty" doc:"By hub"`
	// Directory means that LDAP vouches for the name.
	Directory bool `json:"ldap,omitempty"`
	// OIDC means that the provider of OpenID Connect does.
	OIDC bool `json:"oidc,omitempty"`
	// Groups are those of either that the server's files list.
	Groups []string `json:"groups,omitempty"`
	// Token is the token that signed in, if any.
	Token *Token `json:"-"`
}

// In returns the role in a hub. The hub "" is the server, where only Admin counts.
func (id Identity) In(hub string) Role {
	role := id.Roles[hub]
	if id.Admin {
		role = Admin
	}
	t := id.Token
	if t != nil && t.Hub != "" && t.Hub != hub {
		return None
	}
	if t != nil && t.Role != None && role.Includes(t.Role) {
		return t.Role
	}
	return role
}

// The ways in which signing in fails.
var (
	ErrDenied  = errors.New("the name, password or token is wrong")
	ErrLimited = errors.New("too many failed attempts; try again in a minute")
)

// Service may be used from several goroutines.
type Service struct {
	repo      *repository.Repository
	users     repository.Facts[user]
	tokens    repository.Facts[storedToken]
	secrets   repository.Facts[string]
	accounts  repository.Facts[account]
	directory *Directory
	provider  *Provider
	// changing orders changes of users, and hashing bounds the memory of password checks.
	changing sync.Mutex
	hashing  chan struct{}

	mu sync.Mutex
	// known caches recent sign-ins, by a hash of the credentials under key.
	key      []byte
	known    map[string]Identity
	failures map[string]int
	since    time.Time
	// generation rises when known is outdated.
	generation int
}

// New returns a Service. The directory and the provider may be nil.
func New(r *repository.Repository, directory *Directory, provider *Provider) *Service {
	return &Service{
		repo:      r,
		users:     repository.NewFacts[user](r, "", "user").Watched(),
		tokens:    repository.NewFacts[storedToken](r, "", "token").Watched(),
		secrets:   repository.NewFacts[string](r, "", "sign-in secret"),
		accounts:  repository.NewFacts[account](r, "", "oidc account").Watched(),
		directory: directory,
		provider:  provider,
		hashing:   make(chan struct{}, 2),
		key:       []byte(rand.Text()),
		known:     map[string]Identity{},
		failures:  map[string]int{},
	}
}

// The limits on the failed sign-ins of one address within a window. A successful sign-in is cached for no longer.
const (
	window             = time.Minute
	maxFailuresPerName = 10
	maxFailures        = 50
)

// cachedIdentity returns the cached identity for some credentials, or ErrLimited if their address has failed too often.
func (s *Service) cachedIdentity(from, name, shown string) (id Identity, generation int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.since) > window {
		s.since = time.Now()
		s.known = map[string]Identity{}
		s.failures = map[string]int{}
	}
	// A token cannot be guessed, so one that is known passes.
	id = s.known[shown]
	if id.Token == nil && (s.failures[from] >= maxFailures || s.failures[from+" "+name] >= maxFailuresPerName) {
		return Identity{}, 0, ErrLimited
	}
	return id, s.generation, nil
}

// Forget empties the cache of sign-ins.
func (s *Service) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = map[string]Identity{}
	s.generation++
}

// SignIn checks a password, or without a name a token, that comes from an address.
func (s *Service) SignIn(ctx context.Context, from, name, secret string) (Identity, error) {
	name = name[:min(len(name), maxName)]
	return s.signIn(ctx, from, name, "secret "+secret, func() (Identity, error) {
		if name == "" {
			return s.byToken(ctx, secret)
		}
		return s.byPassword(ctx, name, secret)
	})
}

// maxName bounds the bytes of a name whose failures are counted.
const maxName = 256

// signIn puts the cache and the limits around the check of a secret.
func (s *Service) signIn(
	ctx context.Context, from, name, secret string, check func() (Identity, error),
) (Identity, error) {
	mac := hmac.New(sha256.New, s.key)
	mac.Write([]byte(name + "\x00" + secret))
	shown := string(mac.Sum(nil))
	cached, _, limited := s.cachedIdentity(from, name, shown)
	if limited == nil && cached.Name != "" && !cached.Token.expired() {
		return cached, nil
	}
	if limited != nil && name != "" {
		return Identity{}, limited
	}
	select {
	case s.hashing <- struct{}{}:
		defer func() { <-s.hashing }()
	case <-ctx.Done():
		return Identity{}, ctx.Err()
	}
	id, generation, limited := s.cachedIdentity(from, name, shown)
	var err error
	if name != "" && limited != nil {
		return id, limited
	}
	if name == "" || id.Name == "" {
		id, err = check()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case errors.Is(err, ErrDenied) && limited != nil:
		return Identity{}, limited
	case errors.Is(err, ErrDenied):
		s.failures[from]++
		s.failures[from+" "+name]++
	case err == nil && generation == s.generation:
		s.known[shown] = id
	}
	return id, err
}

func sortedValues[T any](all map[string]T) (values []T) {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		values = append(values, all[key])
	}
	return values
}
