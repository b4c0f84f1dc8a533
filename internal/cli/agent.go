package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/hub"
)

func (a *app) agent() *cobra.Command {
	c := agent.Command("agent", agent.Options{Drivers: drivers, Log: a.console.log})
	c.Example = `  millrace agent add db2.example:4343
  millrace agent --listen :4343 --allow mysql://localhost/sales --token TOKEN`
	var replace bool
	add := a.onHub("add HOST:PORT", "Invite an agent to a hub, and print the command that starts it",
		func(ctx context.Context, r *client, args []string) error {
			var invitation api.Invitation
			route := r.route("PUT ~/agents/%s?replace=%s", args[0], strconv.FormatBool(replace))
			err := r.call(ctx, route, nil, &invitation)
			return a.answer(r.json, err, invitation,
				"Within a day, run this beside the database. The token serves once.", "", "  "+invitation.Command())
		})
	add.Flags().BoolVar(&replace, "replace", false, "revoke an agent that has joined at that address")
	c.AddCommand(add,
		listCommand(a, "list", "List a hub's agents", "~/agents", agentHead, agentCells),
		a.actionCommand("renew HOST:PORT", "Give an agent a new key and certificate now", "POST ~/agents/%s/renew"),
		a.actionCommand("revoke HOST:PORT", "Cut an agent's links, and never trust its certificate again",
			"DELETE ~/agents/%s"))
	return c
}

const agentHead = "AGENT\tSTATE\tRELEASE\tSYSTEM\tEXPIRES\tLOCATIONS"

func agentCells(a hub.Agent) []string {
	return []string{
		a.Address, a.State, escapeControls(a.Release), escapeControls(a.System),
		a.Expires.Local().Format(time.DateOnly),
		strings.Join(a.Locations, ", "),
	}
}

// pass borrows a hub's, as an agent serves nobody else.
func (r client) pass(ctx context.Context, address string) (pass agent.Pass, err error) {
	if err = r.open(); err == nil {
		err = r.call(ctx, r.route("POST ~/agents/%s/pass", address), nil, &pass)
	}
	if err != nil {
		err = fmt.Errorf("the agent %s serves only its hub, which has to let this command in: %w", address, err)
	}
	return pass, err
}
