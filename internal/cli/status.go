package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/scheduler"
)

func (a *app) status() *cobra.Command {
	f := new(flags)
	c := a.pairCommand(f, "status", "Show a hub's jobs and problems, a sync's position, or what is kept in a source",
		func(c *cobra.Command, job pump.Job) error { return a.syncStatus(c.Context(), f, job) })
	c.Use = "status [SOURCE [TARGET] | --config FILE CHANNEL]"
	checkPair, runPair := c.Args, c.RunE
	isPair := func(args []string) bool { return f.config != "" || len(args) > 1 }
	c.Args = func(c *cobra.Command, args []string) error {
		if isPair(args) {
			return checkPair(c, args)
		}
		return nil
	}
	c.RunE = func(c *cobra.Command, args []string) error {
		switch {
		case isPair(args):
			return runPair(c, args)
		case len(args) == 1:
			return a.sourceStatus(c.Context(), f, args[0])
		}
		return a.hubStatus(c.Context(), f)
	}
	return c
}

func (a *app) hubStatus(ctx context.Context, f *flags) error {
	if err := f.hub.open(); err != nil {
		return err
	}
	a.interrupted = interruptedOnHub
	var s hub.Status
	err := f.hub.call(ctx, f.hub.route("GET ~/status"), nil, &s)
	return a.answer(f.json, err, s, statusLines(s)...)
}

func size(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

func statusLines(s hub.Status) []string {
	lines := []string{
		fmt.Sprintf("The hub %s has definitions of version %d, and %s of disk free.", s.Hub, s.Version,
			size(s.Disk.Free)),
	}
	if s.Dormant {
		lines = append(lines, "It is a recovery hub, and runs nothing until millrace promote.")
	} else if len(s.Jobs) == 0 {
		lines = append(lines, "It has no channels. Add one in the web UI, or write a file with millrace init and "+
			"start the hub with --config.")
	}
	var notes []string
	for i, a := range s.Agents {
		if i == 0 {
			lines = append(lines, "", agentHead)
		}
		lines = append(lines, strings.Join(agentCells(a), "\t"))
	}
	for _, p := range s.Problems {
		text := escapeControls((&problem.Problem{Cause: p.Problem, Fix: p.Fix}).Error())
		if subject := cmp.Or(p.Job, p.Channel); subject != "" {
			text = subject + ": " + text
		}
		notes = append(notes, text)
	}
	if len(s.Jobs) == 0 {
		return append(lines, notes...)
	}
	lines = append(lines, "", "CHANNEL\tFROM\tTO\tROUTER LOG\tSOURCE LOG\tHEADROOM")
	for _, c := range s.Channels {
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%s of %s\t%s\t%.0f%%", c.Name, strings.Join(c.Sources, ", "),
			strings.Join(c.To, ", "), size(c.RouterBytes), size(c.RouterLimit), size(c.SourceBytes), 100*c.SourceRoom))
		if len(c.Paused) > 0 {
			notes = append(notes, c.Name+" has paused "+escapeControls(strings.Join(c.Paused, ", ")))
		}
	}
	lines = append(lines, "", jobHead)
	for _, j := range s.Jobs {
		if notable(j) {
			lines = append(lines, strings.Join(jobCells(j), "\t"))
		}
	}
	for _, alarm := range s.Alarms {
		notes = append(notes, fmt.Sprintf("The alert %s fires since %s: %s", alarm.Alert,
			alarm.Since.Local().Format(time.DateTime), escapeControls(alarm.Message)))
	}
	if len(notes) > 0 {
		lines = append(lines, "")
	}
	return append(lines, notes...)
}

func problemOf(j hub.Job) *problem.Problem { return &problem.Problem{Cause: j.Problem, Fix: j.Fix} }

// notable leaves out the one-offs that have nothing to say.
func notable(j hub.Job) bool {
	return j.Flows() || !j.Next.IsZero() ||
		j.State != scheduler.Waiting && (j.State != scheduler.Done || j.Kind == hub.Compare)
}

const jobHead = "JOB\tSTATE\tLAG\tROWS/S\tBACKLOG\tNOTE"

func jobCells(j hub.Job) []string {
	cells := []string{j.Name, string(j.State), "", "", ""}
	lag := time.Duration(j.Lag * float64(time.Second))
	if j.Flows() {
		if lag > 10*time.Second {
			lag = lag.Round(time.Second)
		}
		cells[2] = lag.Round(time.Millisecond).String()
		cells[3] = fmt.Sprintf("%.0f", j.Rate)
		cells[4] = fmt.Sprint(j.Backlog)
	}
	var notes []string
	note := func(holds bool, text string) {
		if holds {
			notes = append(notes, text)
		}
	}
	note(j.Node != "" && j.Flows(), "on "+j.Node)
	note(j.Copying > 0, "copying "+english.Plural(j.Copying, "table", ""))
	note(j.Parked > 0, change.RowCount(j.Parked)+" with parked changes")
	note(j.Blocked != "", "waits for a lock")
	note(j.Awaits != "", "waits for "+j.Awaits)
	note(len(j.Waiting) > 0, english.Plural(len(j.Waiting), "table waits", "tables wait"))
	note(j.Differs, "the copy differed")
	note(j.Kind == hub.Compare && j.Runs > 0 && !j.Differs, "the copy was right")
	note(j.Missed, "missed its last time")
	note(!j.Next.IsZero(), "next at "+j.Next.Local().Format("2006-01-02 15:04:05 MST"))
	return append(cells, strings.Join(notes, "; "))
}
