package hub

import (
	"context"

	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/mesh/ledger"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

// Conflicts are a page of those of a mesh, the newest first.
type Conflicts struct {
	Conflicts []mesh.Conflict `json:"conflicts"`
	Next      string          `json:"next,omitempty" doc:"The cursor of the next page, if there is one"`
	Problem   string          `json:"problem,omitempty" doc:"Why some site's are missing"`
}

// ConflictsOf asks the sites of a mesh, and goes on past a site that does not answer.
func ConflictsOf(ctx context.Context, sites admin.Sites, cursor string, limit int) (page Conflicts, _ error) {
	after, err := mesh.ParseCursor(cursor)
	if err != nil {
		return page, err
	}
	page.Conflicts, err = sites.Conflicts(ctx, ledger.LoserFilter{After: after, Limit: limit + 1})
	if err != nil {
		page.Problem = err.Error()
	}
	if len(page.Conflicts) > limit {
		page.Conflicts = page.Conflicts[:limit]
		page.Next = page.Conflicts[limit-1].Cursor()
	}
	return page, nil
}

// Conflicts asks the sites of a channel.
func (h *Hub) Conflicts(ctx context.Context, channel, cursor string, limit int) (Conflicts, error) {
	_, sites, err := h.sites(channel)
	if err != nil {
		return Conflicts{}, err
	}
	return ConflictsOf(ctx, sites, cursor, limit)
}

func (h *Hub) sites(channel string) (*channels.Runner, admin.Sites, error) {
	c, err := h.runner(channel)
	if err != nil {
		return nil, nil, err
	}
	sites, err := c.Sites()
	return c, sites, err
}

// Settlement is what a person does about a conflict: admin.Sites.Restore or admin.Sites.Dismiss.
type Settlement func(sites admin.Sites, ctx context.Context, id string) error

// Settle restores or dismisses a conflict.
func (h *Hub) Settle(ctx context.Context, channel, id string, settle Settlement) error {
	c, sites, err := h.sites(channel)
	if err != nil {
		return err
	}
	defer c.CountConflicts(ctx)
	return settle(sites, ctx, id)
}

// Run is for a command that runs a mesh in a hub of its own. See channels.Runner.Run.
func (h *Hub) Run(ctx context.Context, channel string, caughtUp func()) error {
	c, err := h.runner(channel)
	if err != nil {
		return err
	}
	return c.Run(ctx, caughtUp)
}

// Refresh has the rows of one site of a mesh replace those of another, or of all others.
func (h *Hub) Refresh(ctx context.Context, channel, from, to string, args Args) (pump.Result, error) {
	c, err := h.runner(channel)
	if err != nil {
		return pump.Result{}, err
	}
	return c.Refresh(ctx, from, to, args)
}

// Done tells what the routes of a mesh have done, once its server is closed.
func (h *Hub) Done(channel string) pump.Result { return h.runners[channel].Done() }
