package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

// The routes between sites wait for each other, so a command runs them in a hub of its own that listens nowhere.

func sitesOf(routes []config.Route) (sites admin.Sites) {
	for _, r := range routes {
		sites = append(sites, r.Job)
	}
	return sites
}

func (f *flags) sitesFolder() string {
	return filepath.Join(stateFolder(f.state), "sites-"+nameOf(f.named))
}

func (f *flags) hasBegun() bool {
	routers, _ := filepath.Glob(filepath.Join(f.sitesFolder(), "hubs", "*", "*", "router"))
	return routers != nil
}

// warnings passes on no line below that level.
type warnings struct{ slog.Handler }

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelWarn }

// onOwnHub gives that hub the file's channel, unless it is to be dropped, and starts it.
func (a *app) onOwnHub(ctx context.Context, f *flags, drop bool, do func(*hub.Hub) error) (*hub.Hub, error) {
	file, err := config.Load(f.config)
	if err != nil {
		return nil, err
	}
	defs, err := file.Only(f.named)
	if err != nil {
		return nil, err
	}
	server, err := hub.Open(ctx, hub.Options{
		State:   f.sitesFolder(),
		Drivers: drivers,
		History: 24 * time.Hour,
		Passes:  f.hub.pass,
		Console: slog.New(warnings{a.console}),
	})
	if err != nil {
		return nil, err
	}
	defer server.Close()
	h, _ := server.Hub(hub.Default)
	if drop {
		return h, do(h)
	}
	_, err = h.Apply(ctx, hub.Edit{
		Author: "--config",
		Local:  true,
		Next:   func(config.Definitions) config.Definitions { return defs },
	})
	if errors.Is(err, hub.ErrConflict) {
		return nil, problem.Newf(problem.Config, "%s has begun with other sites", f.named).
			Fixf("run millrace drop --config %s %s, and begin anew", f.config, f.named)
	}
	if err != nil {
		return nil, err
	}
	server.Start()
	return h, do(h)
}

func (a *app) syncSites(ctx context.Context, f *flags) error {
	if f.from+f.to != "" {
		return problem.Newf(problem.Config, "the routes between sites run together").Fixf("leave out --from and --to")
	}
	if f.metricsListen != "" {
		return problem.Newf(problem.Config, "--metrics-listen is not for a channel between sites").
			Fixf("run it in a hub")
	}
	var level func()
	if f.job.Follow {
		level = a.console.CaughtUp
	}
	h, err := a.onOwnHub(ctx, f, false, func(h *hub.Hub) error { return h.Run(ctx, f.named, level) })
	if h == nil || err != nil && (!f.job.Follow || ctx.Err() == nil) {
		return err
	}
	return a.showResult(f, h.Done(f.named), nil)
}

var errNeedsWinner = problem.Newf(problem.Config, "a refresh between sites overwrites rows").
	Fixf("name the site whose rows win with --from")

func (a *app) refreshSites(ctx context.Context, f *flags) error {
	if f.from == "" {
		return errNeedsWinner
	}
	var result pump.Result
	_, err := a.onOwnHub(ctx, f, false, func(h *hub.Hub) (err error) {
		result, err = h.Refresh(ctx, f.named, f.from, f.to, hub.Args{Tables: f.tables, Exclude: f.channel.Exclude})
		return err
	})
	result.Name = f.named
	return a.showResult(f, result, err)
}

func (a *app) dropSites(ctx context.Context, f *flags, sites admin.Sites) error {
	var plan hub.Plan
	begun := f.hasBegun()
	_, err := a.onOwnHub(ctx, f, true, func(h *hub.Hub) (err error) {
		plan, err = h.Apply(ctx, hub.Edit{
			Author: "drop",
			Local:  true,
			Slots:  hub.Drop,
			Next:   func(config.Definitions) config.Definitions { return config.Empty() },
		})
		return err
	})
	if err == nil {
		err = os.RemoveAll(f.sitesFolder())
	}
	lines := plan.Notes
	if !begun && err == nil {
		lines = []string{f.named + " has no state in " + stateFolder(f.state) + ", so only its ledgers were removed."}
		err = sites.Drop(ctx, true)
	}
	return a.answer(f.json, err, map[string][]string{"removed": append([]string{}, plan.Notes...)}, lines...)
}

func (a *app) conflict() *cobra.Command {
	var limit int
	var cursor string
	list := a.onSites("list CHANNEL", "List the rows that have lost a conflict, the newest first",
		func(ctx context.Context, r *client, sites admin.Sites, args []string) (err error) {
			var found hub.Conflicts
			if limit < 1 {
				return problem.Newf(problem.Config, "--limit takes a number from 1")
			}
			if sites != nil {
				found, err = hub.ConflictsOf(ctx, sites, cursor, limit)
			} else {
				route := r.route("GET ~/channels/%s/conflicts?limit=%s&cursor=%s", args[0], fmt.Sprint(limit), cursor)
				err = r.call(ctx, route, nil, &found)
			}
			lines := []string{"ID\tTIME\tTABLE\tKEY\tLOST\tWON\tLOSING ROW"}
			for _, c := range found.Conflicts {
				row := formatRow(c.Loser.Row)
				if c.Restored {
					row = "(restored) " + row
				} else if c.Dismissed {
					row = "(dismissed) " + row
				}
				lines = append(lines, strings.Join([]string{
					c.ID, c.At.Local().Format(time.DateTime), escapeControls(c.Table), escapeControls(c.Key),
					c.Loser.Site, c.Winner.Site,
					row,
				}, "\t"))
			}
			if found.Next != "" {
				lines = append(lines, "", "For older ones, add --cursor "+found.Next)
			}
			if len(found.Conflicts) == 0 {
				lines = []string{"No row has lost a conflict."}
			}
			if err = a.answer(r.json, err, found, lines...); err == nil && found.Problem != "" {
				return errors.New("not every site has answered: " + found.Problem)
			}
			return err
		})
	list.Flags().IntVar(&limit, "limit", 100, "how many to show")
	list.Flags().StringVar(&cursor, "cursor", "", "where the page before has ended")
	return group("conflict", "List, restore and dismiss the rows that have lost a conflict between sites", list,
		a.settle("restore", "Write a losing row again, once, as a new change that every site takes",
			admin.Sites.Restore),
		a.settle("dismiss", "Accept that a row has lost, or with the ID all that every row has", admin.Sites.Dismiss))
}

func (a *app) settle(verb, short string, settle hub.Settlement) *cobra.Command {
	return a.onSites(verb+" CHANNEL ID", short,
		func(ctx context.Context, r *client, sites admin.Sites, args []string) (err error) {
			if sites == nil {
				err = r.call(ctx, r.route("POST ~/channels/%s/conflicts/%s/"+verb, args...), nil, nil)
			} else if err = settle(sites, ctx, args[1]); problem.Is(err, problem.NotFound) {
				problem.From(err).Code = problem.Config
			}
			return a.answer(r.json, err, struct{}{}, "Done.")
		})
}

// onSites is onHub for a command that with --config asks the sites itself, and is then given those.
func (a *app) onSites(
	use, short string, run func(context.Context, *client, admin.Sites, []string) error,
) *cobra.Command {
	f := &flags{job: pump.Job{Workers: 1, Timeout: time.Minute}}
	c := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.ExactArgs(strings.Count(use, " ")),
		RunE: func(c *cobra.Command, args []string) error {
			if f.config == "" {
				if err := f.hub.open(); err != nil {
					return err
				}
				return run(c.Context(), &f.hub, nil, args)
			}
			routes, err := f.routes(a, c, args)
			if err != nil {
				return err
			}
			if routes[0].Job.Mesh == nil {
				return problem.Newf(problem.Config, "%s is no channel between sites, so it has no conflicts", args[0])
			}
			return run(c.Context(), &f.hub, sitesOf(routes), args)
		},
	}
	f.hub.addFlags(c)
	c.Flags().StringVar(&f.config, "config", "", "the `file` that has the channel, in place of a hub")
	c.Flags().BoolVar(&f.hub.json, "json", false, "print the result as one JSON object")
	return c
}

func formatRow(row *change.Shown) string {
	const widest = 100
	if row.Op == "delete" {
		return "deleted"
	}
	var cells []string
	for _, c := range row.Cells {
		if c.Value == nil {
			cells = append(cells, c.Column+"=NULL")
		} else if !c.Key {
			cells = append(cells, c.Column+"="+*c.Value)
		}
	}
	if text := []rune(escapeControls(strings.Join(cells, ", "))); len(text) > widest {
		return string(text[:widest]) + "…"
	}
	return escapeControls(strings.Join(cells, ", "))
}
