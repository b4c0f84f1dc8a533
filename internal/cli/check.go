package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
)

// finding is a problem as check shows it.
type finding struct {
	Level   string `json:"level"`
	Problem string `json:"problem"`
	Fix     string `json:"fix,omitempty"`
}

func (a *app) check() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "check", "Report all that would keep a sync from working; change nothing", func(c *cobra.Command, job pump.Job) error {
		problems, err := pump.Check(c.Context(), job)
		if err != nil {
			return err
		}
		report := struct {
			OK       bool      `json:"ok"`
			Problems []finding `json:"problems"`
		}{OK: true, Problems: []finding{}}
		var lines []string
		for _, p := range problems {
			found := finding{Level: "warning", Problem: p.Cause, Fix: p.Fix}
			if p.Class != connector.Warning {
				found.Level, report.OK = "error", false
			}
			report.Problems, lines = append(report.Problems, found), append(lines, found.Level+": "+plain(found.Problem))
			if p.Fix != "" {
				lines = append(lines, "  fix: "+plain(p.Fix))
			}
		}
		if report.OK {
			lines = append(lines, "Ready to sync.")
		}
		if f.json {
			err = a.showJSON(report)
		} else {
			err = a.show(lines...)
		}
		if err == nil && !report.OK {
			return errDiffers
		}
		return err
	})
	f.addPlan(c)
	return c
}
