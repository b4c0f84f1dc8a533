package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
)

// remote is a hub's channel, as a command was asked about it.
type remote struct {
	*client
	flags *flags
	name  string
}

// orChannel lets a command for two locations take the name of a hub's channel, with some of its flags.
func (a *app) orChannel(
	c *cobra.Command, f *flags, run func(context.Context, remote) error, takes ...string,
) *cobra.Command {
	r, checkArgs, runHere := &f.hub, c.Args, c.RunE
	onHub := func(args []string) bool {
		return f.config == "" && len(args) == 1 && config.ValidName.MatchString(args[0])
	}
	c.Use += " | CHANNEL"
	c.Args = func(c *cobra.Command, args []string) (err error) {
		if !onHub(args) {
			return checkArgs(c, args)
		}
		c.Flags().Visit(func(flag *pflag.Flag) {
			if !slices.Contains(append(takes, "hub", "hub-ca", "json", "log-format"), flag.Name) &&
				(flag.Name != "from" || !slices.Contains(takes, "to")) {
				err = fmt.Errorf("%s does not take --%s for a hub's channel", c.Name(), flag.Name)
			}
		})
		return err
	}
	c.RunE = func(c *cobra.Command, args []string) error {
		if !onHub(args) {
			return runHere(c, args)
		}
		if err := r.open(); err != nil {
			return err
		}
		a.interrupted = interruptedOnHub
		return run(c.Context(), remote{r, f, args[0]})
	}
	return c
}

// jobs lists the channel's of a kind, for the target that --to names or else for all.
func (r remote) jobs(ctx context.Context, kind hub.Kind) ([]hub.Job, error) {
	jobs, err := all[hub.Job](ctx, r.client, r.route("GET ~/jobs"))
	jobs = slices.DeleteFunc(jobs, func(j hub.Job) bool {
		return j.Channel != r.name || j.Kind != kind || r.flags.to != "" && j.Location != r.flags.to ||
			r.flags.from != "" && j.From != r.flags.from
	})
	if err == nil && len(jobs) == 0 {
		err = problem.Newf(problem.Config, "the hub has no channel %s, or that has no such source, target or job",
			r.name).
			Fixf("see millrace status")
	}
	return jobs, err
}

// job is jobs for a command that takes one target.
func (r remote) job(ctx context.Context, kind hub.Kind) (string, error) {
	jobs, err := r.jobs(ctx, kind)
	if err != nil {
		return "", err
	}
	if len(jobs) > 1 {
		return "", errSeveralRoutes(len(jobs), "this", jobs[0].From, jobs[0].Location)
	}
	return jobs[0].Name, nil
}

// runJob starts a job, shows its log, and returns its result. One that fails is cancelled, as its caller then knows.
func (a *app) runJob(ctx context.Context, r remote, name string, args hub.Args) (result hub.Result, _ error) {
	var last api.Page[repository.Event]
	args.Tables, args.Exclude = r.flags.tables, r.flags.channel.Exclude
	if err := r.call(ctx, r.route("GET ~/events?limit=1"), nil, &last); err != nil {
		return result, err
	}
	if err := r.call(ctx, r.route("POST ~/jobs/%s/run", name), args, nil); err != nil {
		return result, err
	}
	var end scheduler.State
	var failed error
	ends := []scheduler.State{
		scheduler.Done, scheduler.Ready, scheduler.Alerting, scheduler.Error, scheduler.Failed, scheduler.Suspended,
		scheduler.Disabled,
	}
	err := r.follow(ctx, r.route("GET ~/events/stream?job=%s", name), append(last.Items, repository.Event{})[0].ID,
		func(e repository.Event) bool {
			if e.Kind == repository.Log {
				a.console.log.Log(ctx,
					map[string]slog.Level{"warning": slog.LevelWarn, "error": slog.LevelError}[e.Level],
					e.Message)
			} else if state, why, _ := strings.Cut(e.Message, ": "); e.Kind == repository.State &&
				slices.Contains(ends, scheduler.State(state)) {
				if end = scheduler.State(state); end != scheduler.Done && end != scheduler.Ready {
					failed = errors.New(cmp.Or(why, name+" is "+state))
				}
				return false
			}
			return true
		})
	if end == scheduler.Alerting || end == scheduler.Error {
		// An event quotes no row.
		if j := new(hub.Job); r.call(ctx, r.route("GET ~/jobs/%s", name), nil, j) == nil && j.Private != nil {
			failed = problemOf(*j)
		}
		_ = r.call(ctx, r.route("POST ~/jobs/%s/cancel", name), nil, nil) // or it shows in the status
	}
	if err = cmp.Or(err, failed); err == nil {
		err = r.call(ctx, r.route("GET ~/jobs/%s/result", name), nil, &result)
	}
	return result, err
}

// runJobs is runJob for each target in turn. With several, it tells each result's.
func (a *app) runJobs(
	ctx context.Context, r remote, kind hub.Kind, args hub.Args, each func(target string, result hub.Result),
) error {
	jobs, err := r.jobs(ctx, kind)
	for _, j := range jobs {
		result, failed := a.runJob(ctx, r, j.Name, args)
		way := j.Way()
		if len(jobs) == 1 {
			way = ""
		} else if failed != nil {
			failed = fmt.Errorf("%s: %w", way, failed)
		}
		err = errors.Join(err, failed)
		if failed == nil {
			each(way, result)
		}
	}
	return err
}
