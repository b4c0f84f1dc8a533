package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
)

func (a *app) sync() *cobra.Command {
	f := new(flags)
	c := a.routesCommand(f, "sync", "Copy a database, or bring its copy up to date",
		func(c *cobra.Command, routes []config.Route) error {
			if routes[0].Job.Mesh != nil {
				return a.syncSites(c.Context(), f)
			}
			return a.pump(c, f, routes)
		})
	c.Example = `  millrace sync postgres://app@db1/shop duckdb:shop.duckdb
  millrace sync postgres://app@db1/shop postgres://app@db2/shop --follow --exclude 'audit.*'
  millrace sync mysql://app@db3/crm duckdb:crm.duckdb --mode history
  millrace sync postgres://app@db1/shop log:outbox --encrypt-to partner.asc --sign-with secret.asc
  millrace sync --config millrace.yaml shop`
	c.Flags().BoolVar(&f.job.Follow, "follow", false, "keep the copy current until interrupted")
	addChoice(c, &f.onSchema, "on-schema-change", "what to do when a table's definition changes", "follow", "stop")
	f.addPlan(c)
	f.addPumping(c)
	f.addMetrics(c)
	return c
}

// pump runs some jobs, and shows what they did.
func (a *app) pump(c *cobra.Command, f *flags, routes []config.Route) error {
	ctx := c.Context()
	if f.metricsListen != "" {
		if !f.job.Follow {
			return problem.Newf(problem.Config, "--metrics-listen is for a command that goes on").Fixf("add --follow")
		}
		stop, err := a.serveMetrics(ctx, f.metricsListen, routes)
		if err != nil {
			return err
		}
		defer stop()
	}
	finishHooks := a.watchLandings(ctx, f, routes)
	result, err := runAll(ctx, routes, f.job.Follow)
	hookFailure := finishHooks(err)
	if f.job.Follow && ctx.Err() != nil {
		err = nil // an interrupt is how following ends
	}
	defer a.tellOfSlots(c, result.Slots)
	return cmp.Or(a.showResult(f, result, err), hookFailure)
}

// runAll runs the jobs one after another, or if they follow all at once until one fails.
func runAll(ctx context.Context, routes []config.Route, follow bool) (all pump.Result, _ error) {
	if len(routes) == 1 {
		return pump.Run(ctx, routes[0].Job)
	}
	g := new(errgroup.Group)
	g.SetLimit(1)
	if follow {
		g, ctx = errgroup.WithContext(ctx)
	}
	results := make([]pump.Result, len(routes))
	errs := make([]error, len(routes))
	for i, r := range routes {
		g.Go(func() (err error) {
			results[i], err = pump.Run(ctx, r.Job)
			if err != nil && !errors.Is(err, context.Canceled) {
				errs[i] = fmt.Errorf("%s: %w", routeName(r), err)
			}
			return err
		})
	}
	first := g.Wait()
	all.Name = results[0].Name
	all.Tables = []pump.TableResult{}
	for i, result := range results {
		all.Add(routeName(routes[i]), result)
	}
	return all, cmp.Or(errors.Join(errs...), first)
}

func routeName(r config.Route) string { return hub.Job{From: r.SourceLabel, Location: r.To}.Way() }
