package planner

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/rules"
)

// alteredInCopy is the reason to start a copy over whose table has changed its definition.
const alteredInCopy = "it was altered while it was being copied"

// NeedsVerdict reports whether the decision about a table depends on the log's DiffSchema.
func (p Planner) NeedsVerdict(current *change.Table) bool {
	r := p.State.Records[current.Name]
	if r == nil || r.Polled || ruleChanged(r.Table, current) {
		return false
	}
	return !p.hasMissedChanges(r) && !p.Polls(current)
}

// decide adds what one selected table needs to the plan.
func (p Planner) decide(plan *Plan, current *change.Table, verdict connector.Verdict) (err error) {
	var d *Decision
	r := p.State.Records[current.Name]
	switch {
	case r == nil:
		d = newCopy(nil, current, "")
	case ruleChanged(r.Table, current):
		d, err = p.followRule(plan, r, current)
	case p.Retypes(current.Name) && !r.Table.SameLogicalTypes(current):
		d = newCopy(r, current, "its columns get new types")
	case p.hasMissedChanges(r):
		d = newCopy(r, current, p.ReasonToCopy(r))
	case r.Polled && !p.Polls(current):
		d = newCopy(r, current, "the log can now serve it")
	case !r.Polled && p.Polls(current):
		d = newCopy(r, current, "it is polled from now on")
	case r.Polled:
		d, err = p.followSchema(plan, r, current, polledVerdict(r.Table, current))
	default:
		d, err = p.followSchema(plan, r, current, verdict)
	}
	if d != nil {
		plan.Decisions = append(plan.Decisions, d)
	}
	return err
}

func ruleChanged(stored, current *change.Table) bool {
	return !bytes.Equal(stored.Rule, current.Rule) || stored.Query != current.Query
}

// hasMissedChanges reports whether a table was not read for a while, or has no log to go on from.
func (p Planner) hasMissedChanges(r *connector.Record) bool {
	return r.Phase == connector.Idle || r.Phase == connector.Gone || !r.Polled && p.State.Position.Token == ""
}

func newCopy(r *connector.Record, current *change.Table, reason string) *Decision {
	next := &connector.Record{Phase: connector.Copying, Table: current}
	if r != nil {
		next.Built = r.Installed()
		next.Rows = r.Rows
	}
	return &Decision{Action: Copy, Next: next, Reason: reason}
}

// isDrained reports whether no waiting change keeps a refresh from starting.
func (p Planner) isDrained() bool {
	return !p.Policy.DrainsBeforeRefresh || p.State.Position.Offset >= p.State.Goal
}

// Retypes reports whether a table is now to be copied with the types of a first copy.
func (p Planner) Retypes(name change.Name) bool {
	asked := slices.ContainsFunc(p.State.Requests, func(r connector.Request) bool {
		return r.Table == name && strings.HasPrefix(r.ID, RetypePrefix)
	})
	r := p.State.Records[name]
	return asked && r != nil && (r.Phase != connector.Live || p.isDrained())
}

// ReasonToCopy says why a table must be copied again whatever its definition is, or returns "".
func (p Planner) ReasonToCopy(r *connector.Record) string {
	name := r.Table.Name
	switch {
	case r.Phase == connector.Idle:
		return "it was left out for a while"
	case r.Phase == connector.Gone:
		return "it is back at the source"
	case r.Phase == connector.Live && p.State.Refreshing(name) && p.isDrained():
		return "a refresh was asked for"
	case r.Phase == connector.Live && !p.State.Destinations[name].Exists:
		return "it is missing in the target, or was written with other options"
	case r.Phase == connector.Live && p.State.Destinations[name].Stale != "":
		return p.State.Destinations[name].Stale
	default:
		return p.State.Stale[name]
	}
}

// followSchema turns a verdict on a table's definition into a decision, or into none.
func (p Planner) followSchema(
	plan *Plan, r *connector.Record, current *change.Table, verdict connector.Verdict,
) (*Decision, error) {
	if err := p.checkPolicy(r, current, verdict); err != nil {
		return nil, err
	}
	if reason, needed := p.needsCopy(r, verdict); needed {
		d, partly := p.followPartitions(plan, r, current, verdict)
		if !partly {
			d = newCopy(r, current, reason)
		}
		if d != nil && d.Action == Copy {
			d.TakesVersions = p.takesVersionsFirst(r, verdict)
		}
		return d, nil
	}
	if verdict.Action == connector.Await {
		plan.ReadUntil = max(plan.ReadUntil, verdict.Until)
		return nil, nil
	}
	if verdict.Table == r.Table {
		return p.relist(r, current), nil
	}
	next := new(*r)
	next.Table = verdict.Table
	if verdict.Action == connector.Follow {
		return &Decision{Action: Alter, Next: next, Current: current}, nil
	}
	return &Decision{Action: Save, Next: next}, nil
}

// relist has a router log list a table with the Logical types that an earlier release did not know, so that its targets
// can get them. It returns nil if the table has those.
func (p Planner) relist(r *connector.Record, current *change.Table) *Decision {
	if !p.Policy.FilterOnly || r.Phase != connector.Live {
		return nil
	}
	def := *r.Table
	def.Columns = slices.Clone(def.Columns)
	for i, c := range def.Columns {
		at := current.Counterpart(r.Table, c)
		if at >= 0 && c.Logical == nil && current.Columns[at].Type == c.Type {
			def.Columns[i].Logical = current.Columns[at].Logical
		}
	}
	if r.Table.SameLogicalTypes(&def) {
		return nil
	}
	next := new(*r)
	next.Table = &def
	return &Decision{Action: Alter, Next: next}
}

func (p Planner) needsCopy(r *connector.Record, verdict connector.Verdict) (reason string, needed bool) {
	if reason := p.ReasonToCopy(r); reason != "" {
		return reason, true
	}
	mismatch := p.State.Mismatched[r.Table.Name]
	switch verdict.Action {
	case connector.Recopy, connector.Lost:
		return verdict.Why, true
	case connector.Follow:
		return alteredInCopy, r.Phase == connector.Copying && !r.Table.SameDefinition(verdict.Table)
	default:
		if mismatch != "" && !r.Polled {
			return mismatch, true
		}
		return alteredInCopy, r.Phase == connector.Copying && verdict.Action == connector.Await
	}
}

// checkPolicy fails if the user has asked to stop at what a verdict shows. A table that is being copied, or is about to
// be, stops nothing.
func (p Planner) checkPolicy(r *connector.Record, current *change.Table, verdict connector.Verdict) error {
	name := current.Name
	switch {
	case r.Phase == connector.Copying || p.State.Refreshing(name):
		return nil
	case verdict.Action == connector.Lost && !p.Policy.RefreshOnGap:
		return WithGapFix(problem.Newf(problem.Failed, "changes of %s may be missing: %s", name, verdict.Why))
	case p.Policy.StopOnSchemaChange && p.isSchemaChange(r, current, verdict):
		return errSchemaChanged(name)
	}
	return nil
}

func (p Planner) isSchemaChange(r *connector.Record, current *change.Table, verdict connector.Verdict) bool {
	switch verdict.Action {
	case connector.Await:
		return p.ReasonToCopy(r) != "" || p.State.Mismatched[current.Name] != ""
	case connector.Follow:
		return !r.Table.SameRows(current)
	case connector.Recopy:
		// A recording also asks for a copy when its sender has refreshed the table.
		return !p.Policy.Feed.Recorded || !r.Table.SameRows(current)
	default:
		return false
	}
}

// FollowAltered returns the next record of a table whose change of definition the log shows at a position. It fails
// with code Stale if the table's copy has to start over.
func (p Planner) FollowAltered(altered *change.Table, at change.Position) (*connector.Record, error) {
	r := p.State.Records[altered.Name]
	if r.Phase != connector.Live {
		return nil, problem.Newf(problem.Stale, alteredInCopy).In(altered.Name)
	}
	if p.Policy.StopOnSchemaChange && !r.Table.SameRows(altered) && !p.State.Refreshing(altered.Name) {
		return nil, errSchemaChanged(altered.Name)
	}
	next := new(*r)
	next.Table = rules.Attach(altered.WithLogicalTypes(r.Table), r.Table.Rule)
	// This keeps the change from being read twice, should only the DDL be committed.
	next.From = at.Offset
	return next, nil
}

func errSchemaChanged(name change.Name) error {
	return problem.Newf(problem.Failed, "the schema of %s changed at the source, and --on-schema-change is stop", name).
		Fixf("sync once with --on-schema-change follow")
}

// WithGapFix gives a problem the usual remedy for a gap, unless it has its own.
func WithGapFix(p *problem.Problem) *problem.Problem {
	p.Fix = cmp.Or(p.Fix, "run millrace refresh, or sync with --on-gap refresh, to copy again what is affected")
	return p
}

// followRule decides about a table whose rule has changed. It is always copied again, unless the target's table cannot
// take rows under the new rule.
func (p Planner) followRule(plan *Plan, r *connector.Record, current *change.Table) (*Decision, error) {
	d := newCopy(r, current, "its shape or capture was changed")
	if d.Next.Built == nil {
		return d, nil
	}
	was := rules.Of(d.Next.Built).TransformOrEmpty()
	now := rules.Of(current).TransformOrEmpty()
	destination, inspected := p.State.Destinations[current.Name]
	switch {
	case was.Schema != now.Schema || was.Table != now.Table || was.Place(current) != now.Place(current):
		// The copy goes to another table, which the sync has not written.
		d.Next.Built = nil
	case inspected && !destination.Exists:
	case was.Source != now.Source || was.SourceInKey != now.SourceInKey:
		const cause = "the target's table for %s was made with another source_column, or for a source of another name"
		return nil, problem.Newf(problem.Config, cause, current.Name).
			Fixf("put that back; or drop or rename that table, to start anew")
	case was.Mode != now.Mode || was.Fivetran != now.Fivetran:
		mode := cmp.Or(was.Mode, rules.Mirror)
		return nil, problem.Newf(problem.Config, "the target's table for %s is kept in the mode %s", current.Name,
			mode).
			Fixf("give the same mode and system columns as before; or drop or rename that table, to start anew")
	}
	if !p.Policy.FilterOnly {
		plan.Warnings = append(plan.Warnings, rules.ChangeNotes(current, *was, *now, destination.Permanent)...)
	}
	return d, nil
}
