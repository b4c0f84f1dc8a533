package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump/planner"
)

// Plan reads the source's catalog, and has the planner decide about every table.
func (i *Inspector) Plan(ctx context.Context, now time.Time) (planner.Plan, error) {
	maps.DeleteFunc(i.skippedUntil, func(_ change.Name, until time.Time) bool { return now.After(until) })
	i.endWaits(now)
	names, err := i.Tables(ctx)
	if err != nil {
		return planner.Plan{}, err
	}
	maps.DeleteFunc(i.refused, func(name change.Name, _ string) bool { return !slices.Contains(names, name) })
	if err := i.findAwaitingFilter(ctx, names); err != nil {
		return planner.Plan{}, err
	}
	selected := make(map[change.Name]bool, len(names))
	var undecided []change.Name
	for _, name := range names {
		selected[name] = i.selects(name)
		if selected[name] && !i.pollChecks(name) {
			undecided = append(undecided, name)
		}
	}
	catalog, err := i.catalog(ctx, undecided)
	if err != nil {
		return planner.Plan{}, err
	}
	renames, err := i.renamesByID(ctx, catalog.Tables, selected)
	if len(renames) > 0 || err != nil {
		return planner.Plan{Renames: renames}, err
	}
	catalog.Selected = selected
	return i.plan(ctx, catalog)
}

// PlanTables is Plan for some tables that are selected.
func (i *Inspector) PlanTables(ctx context.Context, names []change.Name) (planner.Plan, error) {
	catalog, err := i.catalog(ctx, names)
	if err != nil {
		return planner.Plan{}, err
	}
	plan, err := i.plan(ctx, catalog)
	// A renamed table goes on, so its definition has to be judged under the new name.
	plan.Incomplete = i.state.TargetRenames && slices.ContainsFunc(names, func(name change.Name) bool {
		isDescribed := slices.ContainsFunc(catalog.Tables, func(def *change.Table) bool { return def.Name == name })
		return !isDescribed && i.state.Records[name].Table.ID != 0
	})
	return plan, err
}

func (i *Inspector) plan(ctx context.Context, catalog planner.Catalog) (planner.Plan, error) {
	plan, err := i.Planner.Plan(catalog)
	if err == nil && catalog.Selected != nil {
		i.noteWaits(&plan, catalog.Selected)
		err = i.awaitRenames(ctx, &plan)
	}
	if err == nil && i.state.Claimed {
		err = i.awaitVersions(ctx, &plan)
	}
	if err == nil && i.state.Claimed {
		err = i.awaitRefreshes(ctx, &plan)
	}
	i.state.ReplanBy(plan.ReplanAt)
	i.state.Goal = max(i.state.Goal, plan.ReadUntil)
	for _, warning := range plan.Warnings {
		i.settings.Warn(warning)
	}
	return plan, err
}

// awaitVersions puts off the copies of tables that keep past rows, until they have those that the log still holds.
func (i *Inspector) awaitVersions(ctx context.Context, plan *planner.Plan) error {
	for _, d := range plan.With(planner.Copy) {
		if !d.TakesVersions {
			continue
		}
		if i.versionsUntil[d.Table()] == 0 {
			end, err := i.ends.Log.End(ctx)
			if err != nil {
				return err
			}
			i.versionsUntil[d.Table()] = end
			plan.ChangesWatches = true
		}
		if until := i.versionsUntil[d.Table()]; i.state.Position.Offset < until {
			plan.PutOff(d, until)
		}
	}
	return nil
}

// AwaitsCopy reports whether a table's copy is put off, while it takes the versions that the log holds.
func (i *Inspector) AwaitsCopy(name change.Name) bool { return i.versionsUntil[name] != 0 }

// catalog describes some tables, and asks the log for its verdicts.
func (i *Inspector) catalog(ctx context.Context, names []change.Name) (catalog planner.Catalog, _ error) {
	if len(names) == 0 {
		return catalog, nil
	}
	defs, err := i.Describe(ctx, names)
	if err != nil {
		return catalog, err
	}
	catalog.Verdicts = map[change.Name]connector.Verdict{}
	for _, name := range names {
		current := defs[name]
		if current == nil {
			continue
		}
		catalog.Tables = append(catalog.Tables, current)
		if !i.Planner.NeedsVerdict(current) {
			continue
		}
		verdict := i.ends.Log.DiffSchema(i.state.Records[name].Table, current, i.state.Position.Offset, 0)
		if verdict.Err != nil {
			return catalog, verdict.Err
		}
		catalog.Verdicts[name] = verdict
	}
	return catalog, nil
}

// pollChecks reports whether a table need not be described, as each of its polls looks at its definition.
func (i *Inspector) pollChecks(name change.Name) bool {
	r := i.state.Records[name]
	if r == nil || !r.Polled || !i.Planner.Polls(r.Table) {
		return false
	}
	if i.state.Mismatched[name] != "" || i.Planner.ReasonToCopy(r) != "" || i.Planner.Retypes(name) {
		return false
	}
	// A capture may have to list the table with its Logical types.
	return i.rulesChecked || !i.Planner.Policy.FilterOnly && i.staysWithoutRule(r.Table)
}

// staysWithoutRule reports whether a table has had no rule, and gets none.
func (i *Inspector) staysWithoutRule(stored *change.Table) bool {
	if stored.Rule != nil || stored.Query != "" || i.queries[stored.Name] != "" {
		return false
	}
	resolved, err := i.resolve(stored)
	return err == nil && resolved.Rule == nil
}

// PlanDone tells the Inspector that a plan has been carried out, so that nothing is left over for the next.
func (i *Inspector) PlanDone() {
	if !i.rulesChecked {
		i.warnOfKeptCopies()
	}
	i.rulesChecked = true
	maps.DeleteFunc(i.versionsUntil, func(name change.Name, _ uint64) bool {
		r := i.state.Records[name]
		return r == nil || r.Phase != connector.Live
	})
	clear(i.state.Stale)
	clear(i.state.Mismatched)
}

// warnOfKeptCopies names the copies that show what the rules hide by now, and that no new copy will reach.
func (i *Inspector) warnOfKeptCopies() {
	policy := i.Planner.Policy
	if policy.KeepTables || policy.FilterOnly {
		return
	}
	for _, r := range planner.Sorted(i.state.Records) {
		leftOut := r.Phase == connector.Idle && !i.settings.Tables.Selects(r.Table)
		if r.Phase != connector.Gone && !leftOut || r.Installed() == nil {
			continue
		}
		if hidden := policy.Rules.NewlyHidden(r.Installed()); len(hidden) > 0 {
			i.settings.Warn(fmt.Sprintf(
				"%s is no longer synced, so its copy in the target keeps the values of %s. Drop that copy yourself",
				r.Table.Name, strings.Join(hidden, ", ")))
		}
	}
}
