package auth

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/config"
)

// join makes somebody a member of a directory's group, with its role.
func (id *Identity) join(g config.Group) {
	if !slices.Contains(id.Groups, g.Name) {
		id.Groups = append(id.Groups, g.Name)
	}
	hub := cmp.Or(g.Hub, "default")
	switch role := Role(g.Role); {
	case role == Admin:
		id.Admin = true
	case !id.Roles[hub].Includes(role):
		id.Roles[hub] = role
	}
}

func (id Identity) hasRole() bool { return id.Admin || len(id.Roles) > 0 }

func givesRole(g config.Group) bool { return g.Role != "" }

// HasGroup reports whether the members of a group can be told.
func (s *Service) HasGroup(name string) bool {
	inDirectory := s.directory != nil &&
		slices.ContainsFunc(s.directory.Groups, func(g config.LDAPGroup) bool { return g.Name == name })
	return inDirectory || s.provider != nil &&
		slices.ContainsFunc(s.provider.Groups, func(g config.Group) bool { return g.Name == name })
}

// HasUser reports whether a name is that of a local user, of one who has signed in by OpenID Connect, or of one to whom
// LDAP gives a role.
func (s *Service) HasUser(ctx context.Context, name string) (bool, error) {
	local, err := s.users.Get(ctx, name)
	if err != nil || local.Name != "" {
		return err == nil, err
	}
	known, err := s.accounts.Get(ctx, name)
	if err != nil || known.Subject != "" || s.directory == nil {
		return known.Subject != "", err
	}
	_, err = s.directory.find(name, "")
	if errors.Is(err, ErrDenied) {
		return false, nil
	}
	return err == nil, err
}
