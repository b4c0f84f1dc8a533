package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
)

// Break is a view that works now, and would not after an edit.
type Break struct {
	View  string `json:"view"`
	Cause string `json:"cause"`
}

// verify tries the views, policies and readers of an edit, and adds to the plan what does not refuse it.
func (h *Hub) verify(ctx context.Context, e Edit, plan *Plan, was, next *design) error {
	if h.dormant() { // its sources and its users are another site's
		return nil
	}
	refusals, err := h.unknownReaders(ctx, was, next)
	if err != nil {
		return err
	}
	faults, err := h.Queries.Verify(ctx, next.queryable)
	if err != nil {
		return err
	}
	for _, f := range faults {
		entry := "view " + f.View
		if f.View == "" {
			entry = "the policies of " + f.Location
		}
		switch {
		case f.Unasked:
			plan.Notes = append(plan.Notes, fmt.Sprintf("%s could not be checked: %v", entry, f.Err))
		case !f.Edited:
			plan.Breaks = append(plan.Breaks, Break{f.View, f.Err.Error()})
		case awaitsChannel(f, was, next):
			plan.Notes = append(plan.Notes, fmt.Sprintf("%s cannot work before a channel has run: %v", entry, f.Err))
		case f.View == "":
			refusals = append(refusals, config.Within(config.Locations, f.Location, f.Err))
		default:
			refusals = append(refusals, config.Within(config.Views, f.View, f.Err))
		}
	}
	if !e.Local && refusals != nil {
		return problem.Newf(problem.Config, "%v", errors.Join(refusals...))
	}
	// The administrator's file comes before the first user, and a view must not keep the channels from starting.
	for _, refusal := range refusals {
		plan.Notes = append(plan.Notes, refusal.Error())
	}
	return nil
}

// awaitsChannel reports whether a channel may yet make the table or the column that a view or a policy lacks.
func awaitsChannel(f query.Fault, was, next *design) bool {
	for _, spec := range next.channels {
		targets := spec.Targets()
		isTarget := func(location string) bool { return slices.Contains(targets, location) }
		if isTarget(f.Missing) || was.replaces(spec) && slices.ContainsFunc(f.Reads, isTarget) {
			return true
		}
	}
	return false
}

// brokenByChannels finds the views that read a table or a column which an edit has a channel no longer write. Views
// that the edit changes too are left out.
func (h *Hub) brokenByChannels(ctx context.Context, was, next *design) (breaks []Break, notes []string) {
	var traces []query.Trace
	for _, old := range sortedValues(was.channels) {
		if !next.replaces(old) || len(was.queryable.Views) == 0 {
			continue
		}
		before, err := old.Lineage(ctx, h.env)
		var after []channels.TableLineage
		if now := next.channels[old.Name]; now != nil && err == nil {
			after, err = now.Lineage(ctx, h.env)
		}
		if traces == nil && err == nil {
			traces, _, err = h.Queries.Lineage(ctx, query.Asker{}) // one that cannot be traced is broken already
		}
		if err != nil {
			notes = append(notes, "cannot tell which views the change of "+old.Name+" would break: "+err.Error())
			continue
		}
		isLost := func(o query.Origin) bool { return writes(before, o) && !writes(after, o) }
		for _, trace := range traces {
			lost := slices.IndexFunc(trace.Reads, isLost)
			if lost >= 0 && !editsAny(was, next, append([]string{trace.View}, trace.Views...)) {
				const format = "it reads %s, which the channel %s would no longer write"
				breaks = append(breaks, Break{trace.View, fmt.Sprintf(format, trace.Reads[lost], old.Name)})
			}
		}
	}
	return breaks, notes
}

func editsAny(was, next *design, views []string) bool {
	return slices.ContainsFunc(views, func(name string) bool {
		return was.queryable.Views[name].Query != next.queryable.Views[name].Query
	})
}

func writes(tables []channels.TableLineage, o query.Origin) bool {
	return slices.ContainsFunc(tables, func(t channels.TableLineage) bool {
		if t.To != o.Location || t.Table != o.Table || t.Schema != "" && t.Schema != o.Schema {
			return false
		}
		return o.Column == "" ||
			slices.ContainsFunc(t.Columns, func(c channels.ColumnLineage) bool { return c.Name == o.Column })
	})
}
