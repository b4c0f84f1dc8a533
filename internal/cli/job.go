package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
)

func (a *app) job() *cobra.Command {
	c := group("job", "List, run, suspend and resume a hub's jobs, and read their logs",
		listCommand(a, "list", "List the jobs", "~/jobs", jobHead, jobCells),
		listCommand(a, "history JOB", "List a job's past figures, the newest first", "~/jobs/%s/history",
			"TIME\tLAG\tROWS/S\tBACKLOG\tSOURCE LOG", func(s repository.Sample) []string {
				return []string{
					s.At.Local().Format(time.DateTime), fmt.Sprintf("%.1fs", s.Lag), fmt.Sprintf("%.0f", s.Rate),
					fmt.Sprint(s.Backlog), size(s.Held),
				}
			}),
		a.events("log JOB", "Show a job's log"), a.jobRun())
	shorts := map[scheduler.Event]string{
		scheduler.Cancel:  "End a job's run",
		scheduler.Suspend: "Stop a job until it is resumed",
		scheduler.Resume:  "Let a job go on that was suspended or has failed",
		scheduler.Disable: "Stop a job so that it cannot be resumed",
		scheduler.Enable:  "Let a disabled job be resumed",
	}
	for _, command := range scheduler.Commands[1:] {
		c.AddCommand(a.onHub(string(command)+" JOB", shorts[command],
			func(ctx context.Context, r *client, args []string) error {
				var j hub.Job
				err := r.call(ctx, r.route("POST ~/jobs/%s/%s", args[0], string(command)), nil, &j)
				return a.answer(r.json, err, j, j.Name+" is "+string(j.State)+".")
			}))
	}
	return c
}

func (a *app) jobRun() *cobra.Command {
	var wait bool
	c := a.onHub("run JOB", "Start a job now", func(ctx context.Context, r *client, args []string) error {
		var j hub.Job
		route := r.route("POST ~/jobs/%s/run?wait=%s", args[0], strconv.FormatBool(wait))
		err := r.call(ctx, route, nil, &j)
		if err = a.answer(r.json, err, j, j.Name+" is "+string(j.State)+"."); err == nil && wait && j.Differs {
			return errDiffers
		}
		return err
	})
	c.Flags().BoolVar(&wait, "wait", false, "return when that run has ended, or a continuous job has caught up")
	return c
}

func (a *app) table() *cobra.Command {
	const one = "POST ~/channels/%s/tables/%s/"
	return group("table", "List, pause and resume the tables of a hub's channel",
		listCommand(a, "list CHANNEL", "List a channel's tables in each target", "~/channels/%s/tables",
			"TABLE\tTARGET\tCAPTURE\tSTATE\tCOPIED", func(t hub.Table) []string {
				cells := []string{
					t.Name, hub.Job{From: t.Source, Location: t.Target}.Way(), string(t.Capture), t.State, "",
				}
				if t.Copy != nil {
					cells[4] = fmt.Sprintf("%d of about %d", t.Copy.Rows, max(t.Copy.Rows, t.Copy.Estimate))
				}
				return cells
			}),
		a.actionCommand("pause CHANNEL TABLE", "Stop applying a table's changes", one+"pause"),
		a.actionCommand("resume CHANNEL TABLE", "Bring a paused table up to date, and go on",
			one+"resume"))
}

func (a *app) alert() *cobra.Command {
	return group("alert", "List and test a hub's alerts",
		a.onHub("list", "List the alerts, and what fires", func(ctx context.Context, r *client, _ []string) error {
			var s hub.Status
			entries, err := all[api.Entry](ctx, r, r.route("GET ~/alerts"))
			if err == nil {
				err = r.call(ctx, r.route("GET ~/status"), nil, &s)
			}
			lines := []string{"ALERT\tSTATE\tMESSAGE"}
			for _, e := range entries {
				calm := len(lines)
				for _, alarm := range s.Alarms {
					if alarm.Alert == e.Name {
						lines = append(lines, e.Name+"\tfiring\t"+escapeControls(alarm.Message))
					}
				}
				if len(lines) == calm {
					lines = append(lines, e.Name+"\tcalm\t")
				}
			}
			return a.answer(r.json, err, map[string]any{"alerts": entries, "alarms": s.Alarms}, lines...)
		}),
		a.actionCommand("test NAME", "Send a notice to all whom an alert tells", "POST ~/alerts/%s/test"))
}
