package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

func (a *app) check() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "check", "Report all that would keep a sync from working; change nothing",
		func(c *cobra.Command, job pump.Job) error {
			problems, err := admin.Check(c.Context(), job)
			return a.showReport(f, api.ReportOf(problems), err)
		})
	f.addPlan(c)
	f.onSites = func(ctx context.Context, routes []config.Route) error {
		problems, err := sitesOf(routes).Check(ctx, f.hasBegun())
		return a.showReport(f, api.ReportOf(problems), err)
	}
	return a.orChannel(c, f, func(ctx context.Context, r remote) error {
		var report api.Report
		err := r.call(ctx, r.route("POST ~/channels/%s/check", r.name), nil, &report)
		return a.showReport(f, report, err)
	})
}

func (a *app) showReport(f *flags, report api.Report, err error) error {
	var lines []string
	for _, found := range report.Problems {
		lines = append(lines, found.Level+": "+escapeControls(found.Problem))
		if found.Fix != "" {
			lines = append(lines, "  fix: "+escapeControls(found.Fix))
		}
	}
	for _, script := range report.Scripts {
		lines = append(lines, "", "-- For an administrator of "+escapeControls(script.Location)+":")
		for statement := range strings.Lines(script.SQL) {
			lines = append(lines, escapeControls(strings.TrimSuffix(statement, "\n")))
		}
	}
	if report.OK {
		lines = append(lines, "Ready to sync.")
	}
	if err = a.answer(f.json, err, report, lines...); err == nil && !report.OK {
		return errDiffers
	}
	return err
}
