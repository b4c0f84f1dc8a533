package inspect

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/poller"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/transform"
)

// Vet completes the plan's new copies from what the target holds, and finds what would keep the plan from working.
func (i *Inspector) Vet(ctx context.Context, plan planner.Plan, depth Depth) ([]*problem.Problem, error) {
	copied, err := i.completeCopies(ctx, plan)
	if err != nil {
		return nil, err
	}
	records := i.state.After(plan.Decisions)
	problems := i.Planner.CheckRuleColumns(records)
	var toRead []*connector.Record
	for _, r := range records {
		if r.Phase == connector.Gone {
			continue
		}
		inFull := depth == Everything || copied[r.Table.Name]
		problems = append(problems, i.vetDestination(r, inFull)...)
		if !inFull {
			continue
		}
		found, readable := i.vetRules(r, records)
		problems = append(problems, found...)
		if readable {
			toRead = append(toRead, r)
		}
	}
	for _, vet := range []func() ([]*problem.Problem, error){
		func() ([]*problem.Problem, error) { return i.vetPartitions(ctx, plan) },
		func() ([]*problem.Problem, error) { return i.vetReturning(ctx, plan) },
		func() ([]*problem.Problem, error) { return i.vetSource(ctx, toRead) },
	} {
		found, err := vet()
		if err != nil {
			return nil, err
		}
		problems = append(problems, found...)
	}
	return problems, nil
}

// completeCopies returns the names of the tables that the plan copies.
func (i *Inspector) completeCopies(ctx context.Context, plan planner.Plan) (map[change.Name]bool, error) {
	copied := map[change.Name]bool{}
	for _, d := range plan.With(planner.Copy) {
		copied[d.Table()] = true
	}
	if len(copied) == 0 {
		return copied, nil
	}
	// A table that is about to be altered still has its old columns in the target.
	withoutAlters := slices.DeleteFunc(slices.Clone(plan.Decisions), func(d *planner.Decision) bool {
		return d.Action == planner.Alter
	})
	if err := i.Destinations(ctx, i.state.After(withoutAlters)); err != nil {
		return nil, err
	}
	i.Planner.CompleteCopies(plan)
	return copied, nil
}

func (i *Inspector) vetDestination(r *connector.Record, withWarnings bool) (problems []*problem.Problem) {
	for _, p := range i.state.Destinations[r.Table.Name].Problems {
		if p.Stops() || withWarnings {
			problems = append(problems, p.In(r.Table.Name))
		}
	}
	if p := i.Planner.CheckOccupied(r); p != nil {
		problems = append(problems, p)
	}
	if p := i.checkOrphans(r); p != nil && (p.Stops() || withWarnings) {
		problems = append(problems, p)
	}
	return problems
}

// checkOrphans finds the target's foreign keys that would claim to be valid, although a filter keeps rows that they
// refer to from a table. That stops only the table's first copy. A sync that follows the schema sees to them itself.
func (i *Inspector) checkOrphans(r *connector.Record) *problem.Problem {
	name := r.Table.Name
	statements := i.state.Destinations[name].Unvalidate
	if len(statements) == 0 || rules.Hiding(r.Table).Where == "" || i.FollowsSchema() {
		return nil
	}
	code := problem.Warning
	if r.Installed() == nil {
		code = problem.Config
	}
	const cause = "%s is filtered, so rows may lack their parents under the target's validated foreign keys to it"
	return problem.Newf(code, cause, name).In(name).Fixf("%s", strings.Join(statements, "; "))
}

// vetRules checks a table's rule and its capture method. Readable is false if the table has no place in the job at all.
func (i *Inspector) vetRules(
	r *connector.Record, after []*connector.Record,
) (problems []*problem.Problem, readable bool) {
	if p := i.Planner.CheckExposure(r.Table, after); p != nil {
		problems = append(problems, p)
	}
	if i.Planner.Policy.FilterOnly {
		if err := transform.CheckSourceFilter(nil, r.Table); err != nil {
			problems = append(problems, problem.From(err))
		}
	}
	if p := i.settings.Role.CheckTable(r.Table, i.Planner.Unlogged(r.Table)); p != nil {
		return append(problems, p), false
	}
	if p := i.Planner.CheckCapture(r); p != nil {
		return append(problems, p), p.Code != problem.Transient
	}
	return problems, true
}

// vetSource asks the source whether it can serve some tables.
func (i *Inspector) vetSource(ctx context.Context, records []*connector.Record) ([]*problem.Problem, error) {
	var tables []*change.Table
	for _, r := range records {
		if err := poller.CheckDeletes(ctx, i.ends.Source, r.Table); err != nil {
			return nil, err
		}
		if r.Table.Query == "" {
			tables = append(tables, r.Table)
		}
	}
	if len(tables) == 0 {
		return nil, nil
	}
	problems, err := i.ends.Source.Check(ctx, tables)
	problem.Locate(problems, i.settings.SourceAddress)
	logged := planner.Definitions(planner.Logged(records))
	if err != nil || len(logged) == 0 {
		return problems, err
	}
	found, err := i.ends.Log.CheckLog(ctx, logged, i.state.Position.Token != "")
	problem.Locate(found, i.settings.SourceAddress)
	return append(problems, found...), err
}

// vetPartitions checks that the log can carry the partitioned tables that are altered in place. A new partition may be
// missing from a publication that Subscribe cannot change. Warnings are left out, as the table's copy gave them.
func (i *Inspector) vetPartitions(ctx context.Context, plan planner.Plan) ([]*problem.Problem, error) {
	var tables []*change.Table
	for _, d := range plan.With(planner.Alter) {
		if len(d.Next.Table.Partitions) > 0 {
			tables = append(tables, d.Next.Table)
		}
	}
	if len(tables) == 0 {
		return nil, nil
	}
	problems, err := i.ends.Log.CheckLog(ctx, tables, true)
	problem.Locate(problems, i.settings.SourceAddress)
	return slices.DeleteFunc(problems, func(p *problem.Problem) bool { return !p.Stops() }), err
}
