package hub

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/query"
)

// These start a reader that is a role, and one that is a directory's group. No user's name has a colon.
const rolePrefix, groupPrefix = "role:", "group:"

// Asker returns what somebody may query. An editor could make themselves a reader of all.
func (h *Hub) Asker(id auth.Identity) query.Asker {
	role := id.In(h.Name)
	// A token with a lesser role must not shed the policies for its user's own.
	ownRole := id.Roles[h.Name]
	if id.Admin || ownRole.Includes(auth.Editor) {
		ownRole = role
	}
	return query.Asker{
		Name: id.Name,
		May: func(readers []string) bool {
			return role.Includes(auth.Editor) || role != auth.None && isAmong(readers, id, role)
		},
		Named:    func(readers []string) bool { return isAmong(readers, id, ownRole) },
		Operator: role.Includes(auth.Operator),
		Owner:    role.Includes(auth.Owner),
	}
}

func isAmong(readers []string, id auth.Identity, role auth.Role) bool {
	return slices.ContainsFunc(readers, func(reader string) bool {
		if needed, isRole := strings.CutPrefix(reader, rolePrefix); isRole {
			return slices.Contains(auth.Roles, auth.Role(needed)) && role.Includes(auth.Role(needed))
		}
		if group, isGroup := strings.CutPrefix(reader, groupPrefix); isGroup {
			return slices.Contains(id.Groups, group)
		}
		return reader == id.Name
	})
}

func checkReaders(readers []string) error {
	for _, reader := range readers {
		role, isRole := strings.CutPrefix(reader, rolePrefix)
		if isRole && (role == "" || !slices.Contains(auth.Roles, auth.Role(role))) {
			return fmt.Errorf("there is no role %q. Fix: write role:viewer or role:operator", role)
		}
	}
	return nil
}

// widenPolicies has a policy apply to all if it names a group whose members this server cannot tell, as after that has
// been taken out of the directory's file. A location's policy then opens no table.
func (h *Hub) widenPolicies(d query.Definitions) {
	unknown := func(reader string) bool {
		group, isGroup := strings.CutPrefix(reader, groupPrefix)
		return isGroup && !h.server.Auth.HasGroup(group)
	}
	widen := func(policies []query.Policy) {
		for i, p := range policies {
			policies[i].ForAll = slices.ContainsFunc(p.Readers, unknown)
		}
	}
	for _, v := range d.Views {
		widen(v.Policies)
	}
	for _, policies := range d.Policies {
		widen(policies)
	}
}

// readersOf lists those that a view or a location names, also in its policies.
func readersOf(d query.Definitions, kind config.Kind, name string) []string {
	readers, policies := d.Views[name].Readers, d.Views[name].Policies
	if kind == config.Locations {
		readers, policies = d.Locations[name].Readers, d.Policies[name]
	}
	for _, p := range policies {
		readers = slices.Concat(readers, p.Readers)
	}
	return readers
}

// unknownReaders returns an error for each user or group that an edit newly names, and that does not exist.
func (h *Hub) unknownReaders(ctx context.Context, was, next *design) (unknown []error, _ error) {
	for _, kind := range []config.Kind{config.Locations, config.Views} {
		for _, name := range next.Names(kind) {
			seen := readersOf(was.queryable, kind, name)
			for _, reader := range readersOf(next.queryable, kind, name) {
				if slices.Contains(seen, reader) {
					continue
				}
				seen = append(slices.Clip(seen), reader)
				fix, err := h.findReader(ctx, reader)
				if err != nil {
					return nil, err
				}
				if fix != "" {
					missing := fmt.Errorf("there is no reader %s. Fix: %s", reader, fix)
					unknown = append(unknown, config.Within(kind, name, missing))
				}
			}
		}
	}
	return unknown, nil
}

// findReader returns what to do about a reader that does not exist, or nothing.
func (h *Hub) findReader(ctx context.Context, reader string) (fix string, _ error) {
	group, isGroup := strings.CutPrefix(reader, groupPrefix)
	switch {
	case strings.HasPrefix(reader, rolePrefix), isGroup && h.server.Auth.HasGroup(group):
		return "", nil
	case isGroup:
		return "name a group that the file of --ldap or --oidc lists", nil
	}
	exists, err := h.server.Auth.HasUser(ctx, reader)
	if exists || err != nil {
		return "", err
	}
	return "check the spelling, or add the user first. A user of OpenID Connect has to sign in once", nil
}
