package pump

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/planner"
)

// skipFor is how long a new table that cannot be copied is left alone.
const skipFor = time.Minute

// reconciler brings the records, the source's log and the target's tables in line with the catalog. No stream is open
// meanwhile, but a copy may be running.
type reconciler struct {
	session *session
	copies  *copies
}

// reconcile makes a plan and carries it out.
func (r reconciler) reconcile(ctx context.Context) (outcome, error) {
	s := r.session
	if err := r.seek(ctx); err != nil {
		return proceed, err
	}
	plan, next, err := r.plan(ctx)
	if next == replan || err != nil {
		return next, err
	}
	if next, err := r.resumePaused(ctx, plan); next == replan || err != nil {
		return next, err
	}
	if next, err := r.vet(ctx, plan); next == replan || err != nil {
		return next, err
	}
	if next, err := r.carryOut(ctx, plan); next == replan || err != nil {
		return next, err
	}
	s.inspector.PlanDone()
	if err := s.schema.beforeRows(ctx); err != nil {
		return proceed, err
	}
	if err := s.checkpoint.openHashes(); err != nil {
		return proceed, err
	}
	if err := r.startLog(ctx); err != nil {
		return proceed, err
	}
	return proceed, r.skipCopies(ctx)
}

// plan decides about the tables, and makes way for that in the target's schema. Renames are carried out at once, as all
// else goes by names.
func (r reconciler) plan(ctx context.Context) (planner.Plan, outcome, error) {
	s := r.session
	if _, err := s.schema.refresh(ctx); err != nil {
		return planner.Plan{}, proceed, err
	}
	plan, err := s.inspector.Plan(ctx, s.now())
	if err != nil {
		return plan, proceed, err
	}
	if len(plan.Renames) > 0 {
		return plan, replan, s.rename(ctx, plan.Renames)
	}
	next, err := s.schema.makeWay(ctx, plan)
	return plan, next, err
}

// seek stops a copy whose snapshot belongs to a position that the feed has left.
func (r reconciler) seek(ctx context.Context) error {
	s := r.session
	before := s.state.Position
	err := s.inspector.Seek(ctx)
	if s.state.Position != before {
		r.copies.stop()
		s.checkpoint.seen = s.state.Position
	}
	return err
}

// vet completes a plan, and fails if it cannot work.
func (r reconciler) vet(ctx context.Context, plan planner.Plan) (outcome, error) {
	s := r.session
	if err := r.pinAlters(ctx, plan); err != nil {
		return proceed, err
	}
	problems, err := s.inspector.Vet(ctx, plan, inspect.NewCopies)
	if err != nil {
		return proceed, err
	}
	if r.skipNewTables(problems) {
		return replan, nil
	}
	if tied := s.state.TiedToCopies(plan); len(tied) > 0 {
		s.state.MarkStale(tied, planner.TiedByForeignKeys)
		return replan, nil
	}
	if err := s.admit(problems); err != nil {
		return proceed, err
	}
	return proceed, s.inspector.GuardLeftOut(ctx, plan)
}

// pinAlters tells the definitions that are followed in place up to where the log may still show their old columns.
func (r reconciler) pinAlters(ctx context.Context, plan planner.Plan) error {
	s := r.session
	isSettled := func(d *planner.Decision) bool { return d.Current == nil }
	alters := slices.DeleteFunc(slices.Clone(plan.Decisions), isSettled)
	if len(alters) == 0 {
		return nil
	}
	end, err := s.raiseGoal(ctx)
	if err != nil {
		return err
	}
	for _, d := range alters {
		verdict := s.ends.Log.DiffSchema(s.state.Records[d.Table()].Table, d.Current, s.state.Position.Offset, end)
		if verdict.Err != nil {
			return verdict.Err
		}
		s.planner.Pin(d, verdict)
	}
	return nil
}

// skipNewTables leaves out, for a while, the tables that appear beside a running stream and cannot be copied. They are
// no reason to stop the others.
func (r reconciler) skipNewTables(problems []*problem.Problem) (skipped bool) {
	s := r.session
	if !s.run.tally.caughtUp {
		return false
	}
	for _, p := range problems {
		if p.Stops() && p.Table != (change.Name{}) && s.state.Records[p.Table] == nil {
			s.job.Log.Error("not copying a new table: " + p.Error())
			s.inspector.Refuse(p, s.now().Add(skipFor))
			skipped = true
		}
	}
	return skipped
}

func (r reconciler) carryOut(ctx context.Context, plan planner.Plan) (outcome, error) {
	s := r.session
	if len(plan.Decisions) == 0 {
		return proceed, nil
	}
	var toPrepare []*change.Table
	for _, d := range plan.Decisions {
		if d.Action == planner.Alter || d.Action == planner.Copy {
			toPrepare = append(toPrepare, d.Next.Table)
		}
		// Without a position the log is started anew, with a snapshot of its own.
		if d.EndsCopy() && (r.copies.has(d.Table()) || s.state.Position.Token == "") {
			r.copies.stop()
		}
	}
	if next, err := r.subscribe(ctx, plan); next == replan || err != nil {
		return next, err
	}
	if err := s.ends.Target.Prepare(ctx, toPrepare); err != nil {
		return proceed, err
	}
	for decisions := range slices.Chunk(plan.Decisions, planner.MaxTablesPerCommit) {
		if err := r.commit(ctx, decisions); err != nil {
			return proceed, err
		}
	}
	return proceed, s.inspector.Destinations(ctx, s.state.Active())
}

// commit stores the records of some decisions.
func (r reconciler) commit(ctx context.Context, decisions []*planner.Decision) error {
	s := r.session
	var records []*connector.Record
	for _, d := range decisions {
		old := cmp.Or(s.state.Records[d.Table()], new(connector.Record))
		if d.Action == planner.Alter && old.Phase == connector.Live {
			if err := r.removeRanges(ctx, old.Table, d.Removed); err != nil {
				return err
			}
			// It commits by itself, as some targets cannot undo DDL with the rest.
			if err := s.alter(ctx, d.Next); err != nil {
				return err
			}
			continue
		}
		// A copy of some ranges that starts over still needs its spool.
		if d.EndsCopy() && old.Phase == connector.Copying && len(d.Next.Ranges) == 0 {
			if err := s.ends.Target.Discard(ctx, old.Table); err != nil {
				return err
			}
		}
		if d.EndsCopy() {
			delete(s.state.Unrenamed, d.Table())
		}
		r.announce(d)
		records = append(records, d.Next)
	}
	return s.checkpoint.save(ctx, records)
}

// removeRanges deletes the rows of partitions that are gone, and commits. Should the record not follow, that is done
// again, and finds no rows.
func (r reconciler) removeRanges(ctx context.Context, def *change.Table, ranges []change.Range) error {
	s := r.session
	if len(ranges) == 0 {
		return nil
	}
	if err := s.ends.Target.RemoveRanges(ctx, def, ranges); err != nil {
		return err
	}
	s.job.Log.Info("removing the rows of a dropped or detached partition from " + def.Name.String())
	return s.checkpoint.commit(ctx)
}

func (r reconciler) announce(d *planner.Decision) {
	switch {
	case d.Reason == "":
	case len(d.Next.Ranges) > 0:
		r.session.job.Log.Info("copying some partitions of " + d.Table().String() + ": " + d.Reason)
	case d.Action == planner.Copy:
		r.session.job.Log.Info("copying " + d.Table().String() + " again: " + d.Reason)
	default:
		r.session.job.Log.Warn(d.Table().String() + " " + d.Reason)
	}
}

// subscribe makes the log carry the tables that the plan leaves.
func (r reconciler) subscribe(ctx context.Context, plan planner.Plan) (outcome, error) {
	s := r.session
	if s.ends.Log == nil || s.ends.Feed.Traits().Recorded || !plan.InterruptsStream() {
		return proceed, nil
	}
	logged := planner.Logged(s.state.After(plan.Decisions))
	if len(logged) == 0 && s.state.Position.Token == "" {
		return proceed, nil
	}
	logged = slices.DeleteFunc(logged, func(r *connector.Record) bool { return r.Phase == connector.Gone })
	if err := s.ends.Log.Subscribe(ctx, planner.Definitions(logged)); err != nil {
		return proceed, err
	}
	var copied []*connector.Record
	for _, d := range plan.With(planner.Copy) {
		if len(d.Next.Ranges) == 0 {
			copied = append(copied, d.Next)
		}
	}
	return r.noteSubscription(ctx, planner.Logged(copied))
}

// noteSubscription gives the records of new copies the offset from which the log carries their tables. They are
// described again, as the subscription is part of a table's fingerprint.
func (r reconciler) noteSubscription(ctx context.Context, records []*connector.Record) (outcome, error) {
	s := r.session
	if len(records) == 0 {
		return proceed, nil
	}
	defs, err := s.inspector.Describe(ctx, planner.Names(records))
	if err != nil {
		return proceed, err
	}
	var from uint64
	if s.state.Position.Token != "" {
		if from, err = s.ends.Log.End(ctx); err != nil {
			return proceed, err
		}
	}
	for _, record := range records {
		def := defs[record.Table.Name]
		if def == nil || !def.SameDefinition(record.Table) || def.Unlogged != "" {
			return replan, nil
		}
		record.Table = def
		record.From = from
	}
	return proceed, nil
}

// startLog has the source keep its log for the sync, if it does not yet. The first copy uses the snapshot at which that
// log begins.
func (r reconciler) startLog(ctx context.Context) error {
	s := r.session
	if s.state.Position.Token != "" {
		return nil
	}
	logged := planner.Logged(s.state.Active())
	if len(logged) == 0 {
		return nil
	}
	copying := s.state.Copying()
	start, snap, err := s.ends.Log.Start(ctx, planner.BaseTables(copying))
	if err != nil {
		return err
	}
	s.checkpoint.seen = start
	if err := s.checkpoint.commit(ctx); err != nil {
		snap.Close()
		return err
	}
	s.state.Goal = start.Offset
	if s.run.assumesCopy || s.state.Destinations[logged[0].Table.Name].ChangesOnly {
		snap.Close()
		return nil
	}
	r.copies.start(ctx, copying, snap)
	return nil
}

// skipCopies makes the logged tables live at once whose target takes only their changes.
func (r reconciler) skipCopies(ctx context.Context) error {
	s := r.session
	var live []*connector.Record
	for _, record := range planner.Logged(s.state.Copying()) {
		if s.state.Destinations[record.Table.Name].ChangesOnly && record.Seeding == "" {
			live = append(live, &connector.Record{Phase: connector.Live, Table: record.Table, From: record.From})
		}
	}
	if len(live) == 0 {
		return nil
	}
	if err := s.ends.Target.Promote(ctx, live, nil, connector.ApplySets); err != nil {
		return err
	}
	return s.goLive(ctx, live)
}
