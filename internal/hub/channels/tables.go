package channels

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/changelog/router"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/scheduler"
)

// Table is one of a channel's, in one target.
type Table struct {
	Name    string        `json:"name"`
	Source  string        `json:"source,omitempty" doc:"In a channel that has several"`
	Target  string        `json:"target"`
	Capture rules.Capture `json:"capture"`

	// Only an integrate job that has run knows the state. A live table is stalled while no changes can reach it.
	State string `json:"state" enum:"unknown,copying,live,stalled,paused,dropped"`

	Copy *Copying `json:"copy,omitempty"`
}

func (m *meter) tables() []*connector.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records
}

// tables returns the records of those that the channel reads or has paused.
func (l *pipeline) tables() []*connector.Record {
	from := l.capture
	if from == nil {
		from = l.job(Integrate, l.routes[0].To)
	}
	records := slices.DeleteFunc(slices.Clone(from.tables()), func(r *connector.Record) bool {
		return r.Phase == connector.Idle && !slices.Contains(l.paused, r.Table.Name) || mesh.IsOrigins(r.Table.Name)
	})
	slices.SortFunc(records, func(a, b *connector.Record) int {
		return strings.Compare(a.Table.Name.String(), b.Table.Name.String())
	})
	return records
}

// Tables lists the channel's tables, by target and name.
func (c *Runner) Tables() (tables []Table) {
	states := map[connector.Phase]string{
		"":                "unknown",
		connector.Copying: "copying",
		connector.Live:    "live",
		connector.Idle:    "paused",
		connector.Gone:    "dropped",
	}
	for _, j := range c.jobs {
		if j.kind != Integrate || c.sites != nil && j.location == j.from {
			continue
		}
		phases := map[change.Name]connector.Phase{}
		for _, r := range j.tables() {
			phases[r.Table.Name] = r.Phase
		}
		stalled := slices.ContainsFunc([]*job{j.pipeline.capture, j}, (*job).isDown)
		for _, r := range j.pipeline.tables() {
			t := Table{
				Name:    r.Table.Name.String(),
				Source:  j.from,
				Target:  j.location,
				Capture: rules.CaptureOf(r),
				State:   states[phases[r.Table.Name]],
			}
			if t.State == "unknown" && slices.Contains(c.paused, r.Table.Name) {
				t.State = "paused"
			}
			if t.State == "live" && stalled {
				t.State = "stalled"
			}
			j.mu.Lock()
			if copying := j.copies[r.Table.Name]; copying != nil {
				t.Copy = new(*copying)
			}
			j.mu.Unlock()
			tables = append(tables, t)
		}
	}
	return tables
}

// isDown reports whether a job is stopped, failing or waiting for a lock. The job may be nil.
func (j *job) isDown() bool {
	if j == nil {
		return false
	}
	s, _ := j.Status()
	j.mu.Lock()
	defer j.mu.Unlock()
	blocked := j.blockers != "" && s.State.Active()
	return blocked || s.Failures > 0 || s.State.Held() || s.State == scheduler.Failed || s.State == scheduler.Hanging
}

// Pause stores that the tables which match a pattern are left out of all targets, or are taken in again by a
// new copy. That takes effect in the next Runner.
func (c *Runner) Pause(ctx context.Context, pattern string, pause bool) error {
	if c.sites != nil {
		return problem.Newf(problem.Config, "a paused table would drift apart at the sites").
			Fixf("suspend the channel's jobs, or exclude the table")
	}
	selection := rules.Select([]string{pattern}, nil)
	paused := slices.Clone(c.paused)
	found := false
	// A table's own name is no pattern.
	named := func(r *connector.Record) bool { return r.Table.Name.String() == pattern }
	var records []*connector.Record
	for _, l := range c.pipelines {
		records = append(records, l.tables()...)
	}
	exact := slices.ContainsFunc(records, named)
	for _, r := range records {
		if exact && !named(r) || !selection.Selects(r.Table) {
			continue
		}
		found = true
		paused = slices.DeleteFunc(paused, func(n change.Name) bool { return n == r.Table.Name })
		if pause {
			paused = append(paused, r.Table.Name)
		}
	}
	if !found {
		return problem.Missing("table", pattern).Fixf("see millrace table list %s", c.Name)
	}
	return c.env.Store.paused.Put(ctx, c.Name, paused)
}

// Check finds what would keep the channel from working.
func (c *Runner) Check(ctx context.Context) (problems []*problem.Problem) {
	add := func(found []*problem.Problem, err error) {
		if err != nil {
			found = append(found, problem.From(err))
		}
		for _, p := range found {
			p = withChannelKeys(p)
			if !slices.ContainsFunc(problems, func(known *problem.Problem) bool { return *known == *p }) {
				problems = append(problems, p)
			}
		}
	}
	if c.sites != nil {
		add(c.sites.Check(ctx, c.begun()))
	}
	for _, j := range c.jobs {
		p, l := j.pump, j.pipeline
		p.Follow = false
		if j.kind != Integrate && j.kind != Capture || c.sites != nil && !l.router.Begun() {
			continue
		}
		if j.kind == Integrate && l.router != nil && !l.router.Begun() {
			p = l.job(Compare, j.location).pump // as if there were no router
		}
		add(admin.Check(ctx, p))
	}
	return problems
}

// Commits lists those that the router log of a channel's source keeps before a number, the newest first. Without a name
// it is the first source.
func (c *Runner) Commits(ctx context.Context, from string, before int64, limit int) ([]router.Routed, error) {
	at := slices.IndexFunc(c.pipelines, func(l *pipeline) bool { return from == "" || l.from == from })
	if at < 0 {
		return nil, problem.Missing("source", from)
	}
	if c.pipelines[at].router == nil {
		return nil, nil
	}
	return c.pipelines[at].router.Commits(ctx, uint64(before), limit), nil
}

// Parked lists the changes that wait in the target of an integrate job, after trying them again if that is asked for.
func (c *Runner) Parked(ctx context.Context, name string, retry bool) ([]connector.Parked, error) {
	j, err := c.jobNamed(name)
	if err != nil {
		return nil, err
	}
	if j.kind != Integrate {
		return nil, problem.Missing("integrate job", name)
	}
	p := j.pump
	p.Tables = rules.Select(nil, nil)
	if retry {
		if _, err := admin.Request(ctx, p, connector.Retry); err != nil {
			return nil, err
		}
	}
	return admin.Parked(ctx, p)
}
