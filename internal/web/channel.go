package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/api"
	"github.com/millrace/millrace/internal/changelog/router"
	"github.com/millrace/millrace/internal/compare"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
)

// named returns the channel of the path.
func (v *visit) named() *channel {
	name := v.r.PathValue("name")
	for _, c := range channelsOf(get[hub.Status](v, "~/status")) {
		if c.Name == name {
			return c
		}
	}
	v.fail(http.StatusNotFound, "there is no channel "+name)
	return new(channel)
}

func (v *visit) cursor() string { return cmp.Or(v.Asked("cursor"), "0") }

// command is a button of a job.
type command struct{ Verb, Label string }

func commandsOf(j hub.Job) (commands []command) {
	offer := func(e scheduler.Event, label string, wanted bool) {
		if _, can := j.State.After(e); can && wanted {
			commands = append(commands, command{string(e), label})
		}
	}
	// A cutover has people waiting at a terminal, and a refresh of all tables is asked for above the tables.
	run := "Run now"
	if j.Options != nil && j.Options.Repair { // a run that was cut short is repeated
		run = "Repair again"
	}
	offer(scheduler.Run, run, j.Kind != hub.Cutover && (j.Kind != hub.Refresh || j.Problem != ""))
	offer(scheduler.Cancel, "Cancel", !j.Flows())
	offer(scheduler.Suspend, "Suspend", (j.Flows() || !j.Next.IsZero()) && !j.State.Held())
	offer(scheduler.Resume, "Resume", true)
	offer(scheduler.Enable, "Enable", true)
	return commands
}

// Listed leaves out the one-offs that have nothing to say.
func (c *channel) Listed() []hub.Job {
	return slices.DeleteFunc(slices.Clone(c.Jobs), func(j hub.Job) bool {
		return !j.Flows() && j.Kind != hub.Compare && (j.State == scheduler.Waiting || j.State == scheduler.Done)
	})
}

func (v *visit) channel() {
	c := v.named()
	page := struct {
		*channel
		Spans  []span
		Span   string
		Charts []chart
		Tables api.Page[hub.Table]
		Log    []repository.Event
	}{channel: c, Spans: spans}
	shown := spans[max(0, slices.IndexFunc(spans, func(s span) bool { return s.Name == v.Asked("span") }))]
	var histories []history
	for _, j := range append(c.Of(hub.Integrate), c.Of(hub.Capture)...) {
		if j.From != "" && (j.Kind == hub.Capture || j.From == j.Location) {
			continue // with several sources, the routes are lines enough
		}
		step := fmt.Sprint(int(shown.length.Seconds() / mostPoints))
		since := time.Now().Add(-shown.length).Format(time.RFC3339)
		past := get[api.Page[repository.Sample]](v, "~/jobs/%s/history?limit=1000&since=%s&step=%s", j.Name, since,
			step)
		histories = append(histories, history{
			cmp.Or(j.Way(), "capture"),
			slices.Insert(past.Items, 0, repository.Sample{At: time.Now(), Lag: j.Lag, Rate: j.Rate}),
		})
	}
	page.Charts = []chart{
		plot("Lag", shown.length, histories, func(s repository.Sample) float64 { return s.Lag }, lag),
		plot("Rows a second", shown.length, histories, func(s repository.Sample) float64 { return s.Rate }, rate),
	}
	page.Span = shown.Name
	if c.From != "" {
		page.Tables = get[api.Page[hub.Table]](v, "~/channels/%s/tables?limit=50&cursor=%s&text=%s", c.Name, v.cursor(),
			v.Asked("table"))
	}
	page.Log = get[api.Page[repository.Event]](v, "~/events?limit=15&channel=%s&job=%s", c.Name, v.Asked("job")).Items
	v.show("channel", c.Name, page)
}

func (v *visit) problems() {
	c := v.named()
	v.show("problems", "Problems of "+c.Name, c)
}

func (v *visit) check() {
	var report api.Report
	v.call(nil, &report, "POST ~/channels/%s/check", v.r.PathValue("name"))
	v.show("report", "", report)
}

// parked asks the target, so it is not part of a page that is kept current.
func (v *visit) parked() {
	route := "GET ~/jobs/%s/parked"
	if v.Asked("action") == "retry" {
		route = "POST ~/jobs/%s/parked/retry"
	}
	var page api.Page[connector.Parked]
	v.call(nil, &page, route, v.Asked("job"))
	v.show("parked", "", page)
}

// comparison is a target's past runs, of which one is shown.
type comparison struct {
	Job   hub.Job
	Runs  []hub.Run
	Shown *hub.Run
}

// RunID tells a run from the others in a link.
func (comparison) RunID(r hub.Run) string { return fmt.Sprint(r.At.UnixMicro()) }

// pair is a column of a row that differs. A value is nil for NULL.
type pair struct {
	Column         string
	Source, Target *string
	Key, Differs   bool
}

// Pairs has the key first, then what differs.
func (comparison) Pairs(s compare.Sample) (pairs []pair) {
	for _, row := range []compare.Values{s.Key, s.Source, s.Target} {
		for column := range row {
			_, key := s.Key[column]
			if !slices.ContainsFunc(pairs, func(p pair) bool { return p.Column == column }) {
				pairs = append(pairs, pair{
					column, s.Source[column], s.Target[column], key,
					s.Kind == compare.Different && slices.Contains(s.Columns, column),
				})
			}
		}
	}
	for i, p := range pairs {
		// A table without a key has no rows beside its samples, as the row is the key.
		if s.Source == nil && s.Target == nil {
			pairs[i].Source, pairs[i].Target = s.Key[p.Column], s.Key[p.Column]
		}
	}
	order := func(p pair) string { return fmt.Sprint(!p.Key, !p.Differs, p.Column) }
	slices.SortFunc(pairs, func(a, b pair) int { return strings.Compare(order(a), order(b)) })
	return pairs
}

func (v *visit) comparisons() {
	page := struct {
		*channel
		Targets []comparison
	}{channel: v.named()}
	for _, j := range page.Of(hub.Compare) {
		one := comparison{Job: j, Runs: all[hub.Run](v, "~/jobs/%s/runs", j.Name)}
		if len(one.Runs) > 0 {
			one.Shown = &one.Runs[max(0,
				slices.IndexFunc(one.Runs, func(r hub.Run) bool { return one.RunID(r) == v.Asked("run") }))]
		}
		page.Targets = append(page.Targets, one)
	}
	v.show("compare", "Compare "+page.Name, page)
}

// conflicts asks the sites, so it is not kept current.
func (v *visit) conflicts() {
	c := v.named()
	v.show("conflicts", "Conflicts of "+c.Name, struct {
		*channel
		Page hub.Conflicts
	}{c, get[hub.Conflicts](v, "~/channels/%s/conflicts?cursor=%s", c.Name, v.Asked("cursor"))})
}

func (v *visit) router() {
	c := v.named()
	v.show("router", "Router files of "+c.Name, struct {
		*channel
		Commits api.Page[router.Routed]
	}{
		c,
		get[api.Page[router.Routed]](v, "~/channels/%s/router?limit=50&cursor=%s&from=%s", c.Name, v.cursor(),
			v.Asked("from")),
	})
}
