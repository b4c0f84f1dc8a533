package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
)

func (a *app) refresh() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "refresh", "Copy a sync's tables again, and write what differs", func(c *cobra.Command, job pump.Job) error {
		result, err := pump.Ask(c.Context(), job, connector.Refresh)
		return a.showResult(f, result, err)
	})
	f.addSelection(c)
	f.addPumping(c)
	return c
}
