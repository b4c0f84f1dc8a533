package auth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/argon2"

	"github.com/millrace/millrace/internal/problem"
)

// user is a local user, as it is stored.
type user struct {
	Identity
	Hash string `json:"hash"`
	// Verifier is nil after an upgrade or an import, until the user next signs in with the password.
	Verifier *verifier `json:"scram,omitempty"`
	// Imported means that it goes when an import lacks it.
	Imported bool `json:"imported,omitempty"`
}

// hashForm is the PHC string format. The costs are the least that OWASP recommends for argon2id.
const hashForm, memory, passes = "$argon2id$v=19$m=%d,t=%d,p=1$%s", 19 << 10, 2

func hashPassword(password string, salt []byte, memory, passes uint32) string {
	spell := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf(hashForm, memory, passes,
		spell(salt)+"$"+spell(argon2.IDKey([]byte(password), salt, passes, memory, 1, 32)))
}

// passwordMatches checks a password. It takes the same time for an empty hash, so that timing does not tell who is a
// user.
func passwordMatches(password, hash string) bool {
	m, t, rest := uint32(memory), uint32(passes), ""
	_, _ = fmt.Sscanf(hash, hashForm, &m, &t, &rest)
	spelled, _, _ := strings.Cut(rest, "$")
	salt, _ := base64.RawStdEncoding.DecodeString(spelled)
	return subtle.ConstantTimeCompare([]byte(hashPassword(password, salt, m, t)), []byte(hash)) == 1
}

// setPassword keeps the verifier of an unchanged password, as another would end the connections that it has admitted.
func (u *user) setPassword(password string) (err error) {
	if u.Verifier == nil || !passwordMatches(password, u.Hash) {
		u.Verifier, err = newVerifier(password)
	}
	u.Hash = hashPassword(password, []byte(rand.Text()), memory, passes)
	return err
}

func (s *Service) byPassword(ctx context.Context, name, password string) (Identity, error) {
	u, err := s.users.Get(ctx, name)
	if err != nil {
		return Identity{}, err
	}
	if passwordMatches(password, u.Hash) {
		if u.Verifier == nil {
			_ = s.addVerifier(ctx, u, password) // or the next sign-in does it
		}
		return u.Identity, nil
	}
	if u.Name == "" && s.directory != nil && password != "" { // without a password, LDAP binds as nobody
		return s.directory.find(name, password)
	}
	return Identity{}, ErrDenied
}

// Users lists the local users by name.
func (s *Service) Users(ctx context.Context) (users []Identity, _ error) {
	all, err := s.users.All(ctx)
	for _, u := range sortedValues(all) {
		users = append(users, u.Identity)
	}
	return users, err
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

const shortestPassword = 8

// SetUser adds or changes a user. It leaves what is empty or nil as it is.
func (s *Service) SetUser(ctx context.Context, name, password string, admin *bool) (Identity, error) {
	id, err := s.change(ctx, name, func(u *user) error {
		known, err := s.accounts.Get(ctx, name)
		switch {
		case err != nil:
			return err
		case known.Subject != "":
			return problem.Newf(problem.Config, "%s signs in by OpenID Connect", name).Fixf("choose another name")
		case !validName.MatchString(name):
			return problem.Newf(problem.Config, "a user's name has up to 64 letters, digits and any of _ . @ -")
		case len(password) < shortestPassword && (password != "" || u.Name == ""):
			return problem.Newf(problem.Config, "a password has at least %d characters", shortestPassword)
		case password != "":
			err = u.setPassword(password)
		}
		u.Name = name
		if admin != nil {
			u.Admin = *admin
		}
		return err
	})
	if err == nil && password != "" {
		err = s.revoke(ctx, func(t Token) bool { return t.Session && t.User == name && !t.Directory })
	}
	return id, err
}

// Grant gives a local user a role in a hub, or with None takes it away.
func (s *Service) Grant(ctx context.Context, name, hub string, role Role) (Identity, error) {
	return s.change(ctx, name, func(u *user) error {
		if u.Name == "" {
			return noUser(name)
		}
		if u.Roles == nil {
			u.Roles = map[string]Role{}
		}
		u.Roles[hub] = role
		if role == None {
			delete(u.Roles, hub)
		}
		return nil
	})
}

func noUser(name string) error {
	return problem.Newf(problem.NotFound, "there is no user %q", name).Fixf("see millrace user list")
}

// RemoveUser also revokes the user's tokens. A user of OpenID Connect can sign in anew.
func (s *Service) RemoveUser(ctx context.Context, name string) error {
	known, err := s.accounts.Get(ctx, name)
	if err != nil {
		return err
	}
	if known.Subject != "" {
		isOwn := func(t Token) bool { return t.User == name && t.OIDC }
		return errors.Join(s.accounts.Delete(ctx, name), s.revoke(ctx, isOwn))
	}
	_, err = s.change(ctx, name, func(u *user) error {
		if u.Name == "" {
			return noUser(name)
		}
		*u = user{}
		return nil
	})
	return err
}

// change edits a user under the lock of all users. A user that is left without a name is removed.
func (s *Service) change(ctx context.Context, name string, change func(*user) error) (id Identity, err error) {
	err = s.withUsersLocked(ctx, func() (err error) {
		id, err = s.changeLocked(ctx, name, change)
		return err
	})
	return id, err
}

func (s *Service) withUsersLocked(ctx context.Context, do func() error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	defer s.Forget()
	return s.repo.Exclusively(ctx, "users", do)
}

func (s *Service) changeLocked(ctx context.Context, name string, change func(*user) error) (Identity, error) {
	all, err := s.users.All(ctx)
	if err != nil {
		return Identity{}, err
	}
	u := all[name]
	if err := change(&u); err != nil {
		return Identity{}, err
	}
	all[name] = u
	if !slices.ContainsFunc(sortedValues(all), func(u user) bool { return u.Admin }) {
		return Identity{}, problem.Newf(problem.Config, "that would leave the server without an administrator").
			Fixf("make another one first")
	}
	if u.Name != "" {
		return u.Identity, s.users.Put(ctx, name, u)
	}
	if err := s.revoke(ctx, func(t Token) bool { return t.User == name && !t.Directory }); err != nil {
		return Identity{}, err
	}
	return Identity{}, s.users.Delete(ctx, name)
}

// RemoveHub takes away all roles in a hub, and the tokens for it.
func (s *Service) RemoveHub(ctx context.Context, hub string) error {
	users, err := s.Users(ctx)
	for _, u := range users {
		if err == nil && u.Roles[hub] != None {
			_, err = s.Grant(ctx, u.Name, hub, None)
		}
	}
	if err != nil {
		return err
	}
	return s.revoke(ctx, func(t Token) bool { return t.Hub == hub })
}
