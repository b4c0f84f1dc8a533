package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/pump"
)

func (a *app) sync() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "sync", "Copy a database, or bring its copy up to date", func(c *cobra.Command, job pump.Job) error {
		result, err := pump.Run(c.Context(), job)
		if job.Follow && c.Context().Err() != nil {
			err = nil // an interrupt is how following ends
		}
		return a.showResult(f, result, err)
	})
	c.Example = `  millrace sync postgres://app@db1/shop duckdb:shop.duckdb
  millrace sync postgres://app@db1/shop postgres://app@db2/shop --follow --exclude 'audit.*'`
	c.Flags().BoolVar(&f.job.Follow, "follow", false, "keep the copy current until interrupted")
	addChoice(c, &f.onSchema, "on-schema-change", "what to do when a table's definition changes", "follow", "stop")
	f.addPlan(c)
	f.addPumping(c)
	return c
}
