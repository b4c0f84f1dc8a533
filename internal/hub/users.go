package hub

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/config"
)

// RemoveUser removes a user, and takes from the name all that the next user of it would inherit: its grants in every
// hub, and its queries. Policies keep the name, as a user of a directory may be back at the next sign-in.
func (s *Server) RemoveUser(ctx context.Context, author, name string) error {
	if err := s.Auth.RemoveUser(ctx, name); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // a second attempt would find no such user
	var failures []error
	for _, h := range s.Hubs() {
		if err := h.forgetUser(ctx, author, name); err != nil {
			const format = "%s was removed, but may still be a reader in the hub %s. Fix: take the name out there: %w"
			failures = append(failures, fmt.Errorf(format, name, h.Name, err))
		}
	}
	return errors.Join(failures...)
}

func (h *Hub) forgetUser(ctx context.Context, author, name string) error {
	_, err := h.Apply(ctx, Edit{
		Author: author,
		Local:  true, // it adds nothing
		Next:   func(d config.Definitions) config.Definitions { return d.WithoutReader(name) },
	})
	return errors.Join(err, h.History.Disown(ctx, name))
}
