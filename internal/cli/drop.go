package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

func (a *app) drop() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "drop", "Remove a sync's slot, publication and state; keep the copied tables",
		func(c *cobra.Command, job pump.Job) error {
			removed, err := pump.Drop(c.Context(), job)
			return a.showRemoved(f, removed, err, "There is no sync named "+job.Name+" between these locations.")
		})
	f.onSites = func(ctx context.Context, routes []config.Route) error { return a.dropSites(ctx, f, sitesOf(routes)) }
	a.orSlot(c, f)
	return a.orChannel(c, f, func(ctx context.Context, r remote) error {
		var plan hub.Plan
		err := r.call(ctx, r.route("DELETE ~/channels/%s?slots=drop", r.name), nil, &plan)
		return a.answer(f.json, err, map[string][]string{"removed": append([]string{}, plan.Notes...)},
			planLines(plan, true)...)
	})
}

// orSlot lets drop take a source alone, with the name of a slot.
func (a *app) orSlot(c *cobra.Command, f *flags) {
	var slot string
	c.Use += " | SOURCE --slot NAME"
	c.Flags().
		StringVar(&slot, "slot", "", "the `name` of a slot whose target is gone, as millrace status SOURCE lists it")
	checkPair, runPair := c.Args, c.RunE
	c.Args = func(c *cobra.Command, args []string) error {
		if slot == "" {
			return checkPair(c, args)
		}
		return cobra.ExactArgs(1)(c, args)
	}
	c.RunE = func(c *cobra.Command, args []string) error {
		if slot == "" {
			return runPair(c, args)
		}
		location, options, err := a.sourceAlone(f, args[0])
		if err != nil {
			return err
		}
		removed, err := admin.DropSubscription(c.Context(), location, options, slot)
		return a.showRemoved(f, removed, err, "That publication is a DBA's, who has to drop it.")
	}
}

// showRemoved prints what was removed before any failure, or else a line that says why nothing was.
func (a *app) showRemoved(f *flags, removed []string, err error, nothing string) error {
	if f.json {
		return errors.Join(err, a.showJSON(map[string][]string{"removed": append([]string{}, removed...)}))
	}
	var lines []string
	for _, thing := range removed {
		lines = append(lines, "Removed "+thing+".")
	}
	if len(lines) == 0 && err == nil {
		lines = append(lines, nothing)
	}
	return errors.Join(err, a.show(lines...))
}
