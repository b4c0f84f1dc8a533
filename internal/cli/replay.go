package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/transform"
)

func (a *app) replay() *cobra.Command {
	f := &flags{plans: true}
	var only, without []string
	c := a.routesCommand(f, "replay", "Apply a change log to a target; again later, only its new commits",
		func(c *cobra.Command, routes []config.Route) error {
			if source, _ := drivers.Find(routes[0].Job.Source.Address()); !source.ChangeLog {
				return problem.Newf(problem.Config, "replay reads a change log").
					Fixf("write the first location as log:STORE, or run millrace sync")
			}
			if f.job.Follow && f.last.number != 0 {
				return problem.Newf(problem.Config, "--follow has no last commit").Fixf("leave out --to")
			}
			job := &routes[0].Job
			for i, column := range append(only, without...) {
				at := strings.LastIndex(column, ".")
				if at <= 0 || at == len(column)-1 {
					return problem.Newf(problem.Config, "%q is no column of a table", column).
						Fixf("write it as TABLE.COLUMN")
				}
				rule := transform.Rule{Include: []string{column[at+1:]}}
				if i >= len(only) {
					rule = transform.Rule{Exclude: rule.Include}
				}
				job.Tables = job.Tables.Expecting(column[:at])
				job.Rules = append(job.Rules, rules.Rule{Pattern: column[:at], Transform: rule})
			}
			return a.pump(c, f, routes)
		})
	c.Use = "replay log:STORE TARGET | --config FILE CHANNEL"
	c.Example = `  millrace replay log:inbox duckdb:shop.duckdb --key-file secret.asc --trust sender.asc
  millrace replay log:s3://exchange/shop postgres://app@db2/shop --mode history --follow
  millrace replay log:inbox sqlite:then.db --to 42 --tables customers --exclude-columns customers.email`
	c.Flags().BoolVar(&f.job.Follow, "follow", false, "wait for new files until interrupted")
	c.Flags().BoolVar(&f.job.Overwrite, "overwrite", false,
		"replace rows in the target that this replay did not put there")
	c.Flags().StringSliceVar(&only, "columns", nil,
		"of their tables only these `columns`, as in 'orders.id,orders.total'")
	c.Flags().StringSliceVar(&without, "exclude-columns", nil, "not these `columns`, as in 'customers.email,*.note'")
	addChoice(c, &f.onSchema, "on-schema-change", "what to do when a table's definition changes", "follow", "stop")
	f.addRange(c)
	f.addSelection(c)
	f.addModes(c)
	f.addPumping(c)
	f.addMetrics(c)
	return c
}
