package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

func (a *app) syncStatus(ctx context.Context, f *flags, job pump.Job) error {
	s, err := admin.StatusOf(ctx, job)
	activity := "is not running. Changes wait for its next run"
	switch {
	case s.Behind:
		activity = fmt.Sprintf("is running, and more than %s behind", admin.MaxLagWait)
	case s.Lag != nil:
		activity = fmt.Sprintf("is running, and has caught up within %.1fs", *s.Lag)
	}
	lines := []string{fmt.Sprintf("The sync %s %s.", s.Name, activity)}
	if len(s.Blockers) > 0 {
		lines = append(
			lines,
			"It waits for a lock that is held by "+escapeControls(strings.Join(s.Blockers, " and "))+".",
		)
	}
	if s.Position.Token != "" {
		const format = "Its position in the source's log is %d. The source keeps %s of log for it, " +
			"and has %.0f%% of its retention left."
		lines = append(lines, fmt.Sprintf(format, s.Position.Offset, size(s.SourceBytes), 100*s.SourceRoom))
	}
	if s.Parked > 0 {
		lines = append(lines, "It has parked changes of "+change.RowCount(s.Parked)+". See millrace parked list.")
	}
	lines = append(lines, "", "TABLE\tCAPTURE\tSTATE")
	for _, t := range s.Tables {
		if t.Waits != "" {
			t.State = "waits: " + t.Waits
		}
		lines = append(lines, escapeControls(t.Name)+"\t"+string(t.Capture)+"\t"+escapeControls(t.State))
	}
	return a.answer(f.json, err, s, lines...)
}

// sourceAlone returns a source of the command line, with what it is opened with.
func (a *app) sourceAlone(f *flags, url string) (connector.Location, connector.Options, error) {
	location, err := locate(url)
	return location, connector.Options{Timeout: f.job.Timeout, Workers: 1, Log: a.console.log}, err
}

func (a *app) sourceStatus(ctx context.Context, f *flags, url string) error {
	location, options, err := a.sourceAlone(f, url)
	if err != nil {
		return err
	}
	all, err := admin.Subscriptions(ctx, location, options)
	lines := []string{"NAME\tDATABASE\tHAS\tSTATE\tLOG KEPT\tTARGET"}
	for _, s := range all {
		cells := []string{
			s.Name,
			escapeControls(s.Database),
			partsOf(s),
			stateOf(s),
			size(s.Bytes),
			escapeControls(s.Target),
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	lines = append(lines, "", "To remove one whose target is gone, run millrace drop SOURCE --slot NAME.")
	if len(all) == 0 {
		lines = []string{"Millrace keeps no slot and no publication there."}
	}
	return a.answer(f.json, err, map[string]any{"subscriptions": append([]connector.Subscription{}, all...)}, lines...)
}

func partsOf(s connector.Subscription) string {
	switch {
	case s.Slot && s.Publication:
		return "slot, publication"
	case s.Slot:
		return "slot"
	}
	return "publication"
}

func stateOf(s connector.Subscription) string {
	switch {
	case s.Lost:
		return "lost"
	case s.Active:
		return "being read"
	case s.AtStandby:
		return "at a standby"
	}
	return "idle"
}
