package planner

import (
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/rules"
)

// Attempt describes a transaction that has failed.
type Attempt struct {
	Mode connector.ApplyMode
	// MayCopy means that a new copy of a table is a way to get the transaction's effect.
	MayCopy bool
	// CaughtUp means that the sync has caught up at least once.
	CaughtUp bool
	// Parked are the tables that have parked changes, if the transaction puts their new copies in place.
	Parked map[string]bool
}

// Escalate decides what follows a failed transaction. If the target has refused a change, the transaction is tried
// again in the mode that Escalate returns: first row by row, to name the row, and then parking it if the user allows.
// Otherwise Escalate fails: with code Stale if a new copy will help, and else with err.
func (p Planner) Escalate(err error, attempt Attempt) (connector.ApplyMode, error) {
	refusal := problem.From(err)
	if refusal.Code != problem.Refused && refusal.Code != problem.Conflict {
		return attempt.Mode, err
	}
	if attempt.Mode == connector.ApplySets {
		return connector.ApplyRows, nil
	}
	if peer := p.Policy.Peer; peer != nil {
		return attempt.Mode, peer.refused(refusal, err)
	}
	if attempt.MayCopy && refusal.Code == problem.Conflict && !p.Policy.Park {
		if stale := p.orderConflict(refusal); stale != nil {
			return attempt.Mode, stale
		}
	}
	parks := p.Policy.Park || p.Policy.ParkBacklog && !attempt.CaughtUp || attempt.Mode == connector.ApplyOrPark
	if (parks || attempt.Parked[refusal.Table.String()]) && refusal.Key != "" {
		return connector.ApplyOrPark, nil
	}
	if attempt.Parked[refusal.Table.String()] {
		const cause = "the target refuses a row of its new copy that cannot be parked"
		return attempt.Mode, problem.Newf(problem.Blocked, cause).
			In(refusal.Table).
			Fixf("remove the cause that millrace parked list shows")
	}
	return attempt.Mode, err
}

// refused makes a conflict transient, as the row that is needed, or that is in the way, may be on another route.
func (peer *Peer) refused(refusal *problem.Problem, err error) error {
	if refusal.Code != problem.Conflict {
		return err
	}
	withoutFix := *refusal
	withoutFix.Fix = ""
	return &problem.Problem{
		Code:   problem.Transient,
		Quotes: true,
		Table:  refusal.Table,
		Row:    refusal.Row,
		Cause:  withoutFix.Error(),
		Fix:    "if this lasts, change the other row at " + peer.Site + " so that this one fits",
	}
}

// orderConflict finds a conflict that may come from the order of the changes alone: a polled table's changes have no
// order, and foreign keys that are in force check each row by itself. A copy depends on neither.
func (p Planner) orderConflict(conflict *problem.Problem) *problem.Problem {
	name := conflict.Table
	if name == (change.Name{}) {
		// A deferred check fails at the commit, and names no table. All tables with foreign keys are copied together.
		for _, r := range p.State.Active() {
			if p.State.Destinations[r.Table.Name].HasForeignKeys {
				name = r.Table.Name
			}
		}
	}
	r := p.State.Records[name]
	if r == nil || !rules.IsPolled(r) && !p.State.Destinations[name].HasForeignKeys {
		return nil
	}
	if p.Policy.PublicLog {
		return problem.Newf(problem.Stale, "its changes conflict in the target").In(name)
	}
	return problem.Newf(problem.Stale, "its changes conflict in the target: %s", conflict.Cause).In(name)
}
