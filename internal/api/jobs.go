package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/changelog/router"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
)

// OneJob is part of the input of each route of a job.
type OneJob struct {
	InHub
	Job string `path:"job" doc:"As in shop.capture or shop.integrate.dw"`
}

// OneOfHub is the input of a route of a channel or an alert.
type OneOfHub struct {
	InHub
	Named
}

func (v *caller) seesRows() bool { return v.In(v.hub.Name).Includes(auth.Operator) }

func (v *caller) shown(j hub.Job) hub.Job {
	if !v.seesRows() {
		j.Status = j.Discreet()
	}
	return j
}

func (v *caller) status(ctx context.Context) hub.Status {
	status := v.hub.Status(ctx)
	for i, j := range status.Jobs {
		status.Jobs[i] = v.shown(j)
	}
	status.Problems = status.FindProblems()
	return status
}

func (s *service) addJobs() {
	add(s, "GET /hubs/{hub}/status", auth.Viewer, "Get the status",
		func(ctx context.Context, v *caller, _ *InHub) (hub.Status, error) { return v.status(ctx), nil })
	add(s, "GET /hubs/{hub}/jobs", auth.Viewer, "List jobs", func(ctx context.Context, v *caller, in *struct {
		InHub
		Paging
	}) (Page[hub.Job], error) {
		return pageOf(v.status(ctx).Jobs, in.Paging), nil
	})
	const job = " /hubs/{hub}/jobs/{job}"
	add(s, "GET"+job, auth.Viewer, "Get one job", func(ctx context.Context, v *caller, in *OneJob) (hub.Job, error) {
		j, err := v.hub.Job(ctx, in.Job)
		return v.shown(j), err
	})
	add(s, "POST"+job+"/run", auth.Operator, "Run a job", func(ctx context.Context, v *caller, in *struct {
		OneJob
		Wait bool `query:"wait" doc:"Answer when the run has ended, or a continuous job has caught up"`
		Body *hub.Args
	}) (hub.Job, error) {
		if j, err := v.hub.Job(ctx, in.Job); err == nil {
			v.deed = runDeed(j, *cmp.Or(in.Body, j.Options, &hub.Args{}))
		}
		j, err := v.hub.Command(ctx, in.Job, scheduler.Run, in.Body)
		if err != nil || !in.Wait {
			return j, err
		}
		return v.hub.AwaitRun(ctx, in.Job)
	})
	for _, command := range scheduler.Commands[1:] {
		word := string(command)
		add(s, "POST"+job+"/"+word, auth.Operator, strings.ToUpper(word[:1])+word[1:]+" a job",
			func(ctx context.Context, v *caller, in *OneJob) (hub.Job, error) {
				return v.hub.Command(ctx, in.Job, command, nil)
			})
	}
	add(s, "POST"+job+"/park", auth.Operator, "Park a refused change",
		func(ctx context.Context, v *caller, in *OneJob) (hub.Job, error) { return v.hub.Park(ctx, in.Job) })
	// These two show values of rows.
	add(s, "GET"+job+"/result", auth.Operator, "Get the last result",
		func(ctx context.Context, v *caller, in *OneJob) (hub.Result, error) { return v.hub.Result(ctx, in.Job) })
	for route, summary := range map[string]string{
		"GET" + job + "/parked":        "List parked changes",
		"POST" + job + "/parked/retry": "Retry parked changes",
	} {
		add(s, route, auth.Operator, summary, func(ctx context.Context, v *caller, in *struct {
			OneJob
			Paging
		}) (Page[connector.Parked], error) {
			parked, err := v.hub.Parked(ctx, in.Job, strings.HasPrefix(route, "POST"))
			return pageOf(parked, in.Paging), err
		})
	}
	add(s, "GET"+job+"/runs", auth.Viewer, "List past comparisons", func(ctx context.Context, v *caller, in *struct {
		OneJob
		Paging
	}) (Page[hub.Run], error) {
		runs, err := v.hub.Runs(ctx, in.Job)
		for i := 0; i < len(runs) && !v.seesRows(); i++ {
			for _, t := range runs[i].Notable {
				t.Samples = nil
			}
		}
		return pageOf(runs, in.Paging), err
	})
	add(s, "GET"+job+"/history", auth.Viewer, "List past figures", func(ctx context.Context, _ *caller, in *struct {
		OneJob
		Paging
		Since time.Time `query:"since"`
		Step  int64     `query:"step" minimum:"1" default:"1" doc:"Seconds per sample: mean rate, other figures' peak"`
	}) (Page[repository.Sample], error) {
		return pageBy(in.Paging, func(s repository.Sample) int64 { return s.At.Unix() },
			func(before int64, limit int) ([]repository.Sample, error) {
				return s.Repo.Samples(ctx, in.Hub, in.Job, in.Since.Unix(), before, in.Step, limit)
			})
	})
	s.addChannels()
	do(s, "POST /hubs/{hub}/alerts/{name}/test", auth.Operator, "Test an alert",
		func(ctx context.Context, v *caller, in *OneOfHub) error { return v.hub.TestAlert(ctx, in.Name) })
}

func (s *service) addChannels() {
	const channel = " /hubs/{hub}/channels/{name}"
	add(s, "POST"+channel+"/check", auth.Operator, "Check a channel",
		func(ctx context.Context, v *caller, in *OneOfHub) (Report, error) {
			problems, err := v.hub.Check(ctx, in.Name)
			return ReportOf(problems), err
		})
	add(s, "GET"+channel+"/tables", auth.Viewer, "List tables", func(_ context.Context, v *caller, in *struct {
		OneOfHub
		Paging
		Text string `query:"text" maxLength:"200" doc:"A part of the name or the state, in any letter case"`
	}) (Page[hub.Table], error) {
		tables, err := v.hub.Tables(in.Name)
		text := strings.ToLower(in.Text)
		return pageOf(slices.DeleteFunc(tables, func(t hub.Table) bool {
			return t.State != text && !strings.Contains(strings.ToLower(t.Name), text)
		}), in.Paging), err
	})
	add(s, "GET"+channel+"/router", auth.Viewer, "List router commits",
		func(ctx context.Context, v *caller, in *struct {
			OneOfHub
			Paging
			From string `query:"from" doc:"The source. Default: the first"`
		}) (Page[router.Routed], error) {
			return pageBy(in.Paging, func(c router.Routed) int64 { return int64(c.Number) },
				func(before int64, limit int) ([]router.Routed, error) {
					return v.hub.Commits(ctx, in.Name, in.From, before, limit)
				})
		})
	add(s, "GET"+channel+"/conflicts", auth.Operator, "List conflicts",
		func(ctx context.Context, v *caller, in *struct {
			OneOfHub
			Limit  int    `query:"limit" minimum:"1" maximum:"10000" default:"100"`
			Cursor string `query:"cursor" maxLength:"100" doc:"The next of the page before"`
		}) (hub.Conflicts, error) {
			return v.hub.Conflicts(ctx, in.Name, in.Cursor, in.Limit)
		})
	do(s, "POST"+channel+"/conflicts/{id}/restore", auth.Operator, "Restore a losing row",
		func(ctx context.Context, v *caller, in *struct {
			OneOfHub
			ID string `path:"id" maxLength:"64"`
		}) error {
			return v.hub.Settle(ctx, in.Name, in.ID, admin.Sites.Restore)
		})
	do(s, "POST"+channel+"/conflicts/{id}/dismiss", auth.Operator, "Dismiss a conflict",
		func(ctx context.Context, v *caller, in *struct {
			OneOfHub
			ID string `path:"id" maxLength:"64" doc:"Or all"`
		}) error {
			return v.hub.Settle(ctx, in.Name, in.ID, admin.Sites.Dismiss)
		})
	for _, word := range []string{"Pause", "Resume"} {
		do(s, "POST"+channel+"/tables/{table}/"+strings.ToLower(word), auth.Operator, word+" a table",
			func(ctx context.Context, v *caller, in *struct {
				OneOfHub
				Table string `path:"table" doc:"A name or a pattern"`
			}) error {
				return v.hub.Pause(ctx, in.Name, in.Table, word == "Pause")
			})
	}
}
