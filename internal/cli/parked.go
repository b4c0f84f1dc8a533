package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
)

func (a *app) parked() *cobra.Command {
	c := &cobra.Command{Use: "parked", Short: "List or retry the changes that --on-error park kept aside", Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error { return c.Help() }}
	c.AddCommand(a.parkedList(), a.parkedRetry())
	return c
}

func (a *app) parkedList() *cobra.Command {
	f := new(flags)
	return a.pairCommand(f, "list", "List the parked changes, oldest first", func(c *cobra.Command, job pump.Job) error {
		parked, err := pump.Parked(c.Context(), job)
		switch {
		case err != nil:
			return err
		case f.json:
			return a.showJSON(map[string][]connector.Parked{"parked": parked})
		case len(parked) == 0:
			return a.show("No changes are parked.")
		}
		lines := []string{"TABLE\tKEY\tCHANGE\tCAUSE"}
		for _, p := range parked {
			lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s", plain(p.Table), plain(p.Key), p.Op, plain(p.Cause)))
		}
		return a.show(lines...)
	})
}

func (a *app) parkedRetry() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "retry", "Apply the parked changes; those refused again stay parked", func(c *cobra.Command, job pump.Job) error {
		job.Park = true
		result, err := pump.Ask(c.Context(), job, connector.Retry)
		if err = a.showResult(f, result, err); err == nil && result.Parked > 0 {
			return errDiffers
		}
		return err
	})
	f.addSelection(c)
	return c
}
