package inspect

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/rules"
)

// selects reports whether the sync is to keep a table current now.
func (i *Inspector) selects(name change.Name) bool {
	if i.settings.Role.IsInternal(name) {
		return true
	}
	if i.Planner.Policy.KeepTables {
		r := i.state.Records[name]
		return r != nil && r.Phase != connector.Idle
	}
	if _, skipped := i.skippedUntil[name]; skipped {
		return false
	}
	return i.settings.Tables.Has(name, i.ends.Source.DefaultSchema()) && !i.paused(name)
}

// Skip leaves a new table out of the plans until a time.
func (i *Inspector) Skip(name change.Name, until time.Time) { i.skippedUntil[name] = until }

// Refuse is Skip for a table that has a problem.
func (i *Inspector) Refuse(p *problem.Problem, until time.Time) {
	i.Skip(p.Table, until)
	i.refused[p.Table] = "a new table is not copied: " + p.Error()
	if p.Private() {
		i.refused[p.Table] = "the new table " + p.Table.String() + " is not copied. The job's log says why"
	}
}

// Uncopied has the reason for each new table that was refused, and has not been taken since.
func (i *Inspector) Uncopied() []string {
	maps.DeleteFunc(i.refused, func(name change.Name, _ string) bool { return i.state.Records[name] != nil })
	return slices.Sorted(maps.Values(i.refused))
}

// paused reports whether a table has to wait. Path has the tables whose cascades have led to this one.
func (i *Inspector) paused(name change.Name, path ...change.Name) bool {
	nothingWaits := len(i.settings.Paused)+len(i.awaitingFilter)+len(i.waiting) == 0 && !i.ends.Feed.CatalogOutdated()
	if nothingWaits || slices.Contains(path, name) {
		return false
	}
	if r := i.state.Records[name]; r != nil {
		for _, link := range r.Table.Links {
			if i.paused(link.Parent, append(path, name)...) {
				return true
			}
		}
	}
	return slices.Contains(i.settings.Paused, name) || i.awaitsCatalog(name) || i.awaitingFilter[name] ||
		i.isBlocked(name)
}

// awaitsCatalog reports whether a table's new rules have to wait for the feed's last catalog, as they may name a column
// that only that catalog has.
func (i *Inspector) awaitsCatalog(name change.Name) bool {
	r := i.state.Records[name]
	if r == nil || !i.ends.Feed.CatalogOutdated() {
		return false
	}
	resolved, err := i.resolve(r.Table)
	return err == nil && !bytes.Equal(resolved.Rule, r.Table.Rule)
}

// findAwaitingFilter notes the tables whose relayed rows have passed another source filter than the job's rules ask
// for. They wait until the capture has listed them anew, or clear values would pass for masked ones.
func (i *Inspector) findAwaitingFilter(ctx context.Context, names []change.Name) error {
	clear(i.awaitingFilter)
	if !i.Planner.Policy.Feed.Relayed {
		return nil
	}
	defs, err := i.ends.Source.Describe(ctx, names)
	if err != nil {
		return err
	}
	hides := i.Planner.Policy.Rules.Hides()
	for name, listed := range defs {
		if !hides && listed.SourceFilter == "" || !i.settings.Tables.Selects(listed) {
			continue
		}
		resolved, err := i.resolve(listed)
		if err != nil {
			return err
		}
		if rules.Of(resolved).DigestOfFilter() != listed.SourceFilter {
			i.awaitingFilter[name] = true
		}
	}
	return nil
}
