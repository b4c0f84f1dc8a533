package pump

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/retry"
)

// copies copies tables beside the stream, one snapshot at a time:
//
//  1. The tables are loaded into staging, while the stream spools their changes.
//  2. A table with ranges from an older snapshot is reconciled, once the spool has its changes up to this snapshot.
//     Now all tables are exactly as of the snapshot.
//  3. They are promoted: put in place, together with the spooled changes that follow the snapshot.
type copies struct {
	session *session
	polls   *polls

	// loader has the tables of the current snapshot. It is nil while no copy is under way.
	loader     *loader
	step       background
	reconciled bool

	// allStarted means that no table waits for its copy to start.
	allStarted bool
	// notBefore delays the next copy. A relay's catalog may be older than the snapshot, and takes time to follow.
	notBefore time.Time
	pauses    *retry.Backoff
}

func (c *copies) afterPlan()    { c.allStarted = false }
func (c *copies) active() bool  { return c.loader != nil }
func (c *copies) waiting() bool { return !c.active() && !c.allStarted }
func (c *copies) allDone() bool { return !c.active() && c.allStarted }

// done is closed when the running step ends. It is nil if none runs.
func (c *copies) done() <-chan struct{} { return c.step.done }

func (c *copies) finishStep() error { return c.step.stop() }

func (c *copies) has(name change.Name) bool { return c.active() && c.loader.table(name) != nil }

// holdsStream reports whether the changes can wait in the log, which spares the spool.
func (c *copies) holdsStream() bool {
	return c.active() && (c.loader.first && c.step.running() || c.session.ends.Feed.Traits().CopiesAtPosition)
}

// retryNow ends the wait for the feed's catalog.
func (c *copies) retryNow() {
	c.notBefore = time.Time{}
	c.pauses.Reset()
}

// start begins to copy tables. If first is nil, they get a snapshot of their own.
func (c *copies) start(ctx context.Context, records []*connector.Record, first connector.LogSnapshot) {
	c.stop()
	c.loader = newLoader(c.session, records, first)
	c.reconciled = false
	c.step.start(ctx, c.loader.load)
}

// stop ends the copy, whether it has been promoted or not. Committed ranges stay in staging.
func (c *copies) stop() {
	if !c.active() {
		return
	}
	_ = c.step.stop()
	c.loader.closeSnapshot()
	for _, t := range c.loader.tables {
		r := c.session.state.Records[t.record.Table.Name]
		c.session.run.tally.copied(t, r != nil && r.Phase == connector.Live)
	}
	c.loader = nil
}

// advance starts the next step, if the last one has ended and the stream has come far enough.
func (c *copies) advance(ctx context.Context) (outcome, error) {
	s := c.session
	if c.waiting() && s.now().After(c.notBefore) {
		c.allStarted = true
		if copying := s.state.Copying(); len(copying) > 0 {
			c.start(ctx, copying, nil)
		}
	}
	if !c.active() || c.step.running() || !s.reached(c.loader.readyAt) {
		return proceed, nil
	}
	if !c.reconciled && slices.ContainsFunc(c.loader.tables, func(t *tableCopy) bool { return t.resumed }) {
		c.reconciled = true
		c.step.start(ctx, c.loader.rereadSpooledKeys)
		return proceed, nil
	}
	if next, err := c.finish(ctx); next == replan || err != nil {
		return next, err
	}
	return c.advance(ctx)
}

// finish promotes the copies that are right, and has the others start over.
func (c *copies) finish(ctx context.Context) (outcome, error) {
	s := c.session
	c.loader.closeSnapshot()
	var logged []change.Name
	for _, t := range c.loader.tables {
		switch name, reason := t.record.Table.Name, t.stale.Load(); {
		case reason != nil && len(t.record.Ranges) > 0:
			// If only more partitions have changed, the copy can still be one of some ranges.
			s.state.Mismatched[name] = *reason
		case reason != nil:
			s.state.Stale[name] = *reason
		case !t.record.Polled:
			logged = append(logged, name)
		}
	}
	// An ALTER during the copy shows only in the catalog.
	plan, err := s.inspector.PlanTables(ctx, logged)
	if err != nil {
		return proceed, err
	}
	err = c.promote(ctx, plan)
	c.stop()
	c.allStarted = false
	if err != nil {
		return proceed, err
	}
	if len(s.state.Stale) > 0 && s.ends.Feed.Traits().Relayed {
		c.notBefore = s.now().Add(c.pauses.NextBackOff())
	}
	if len(s.state.Stale)+len(s.state.Mismatched) > 0 || plan.InterruptsStream() {
		return replan, nil
	}
	return proceed, nil
}

// promote puts in place the copies that are not stale, and that the plan does not start over.
func (c *copies) promote(ctx context.Context, plan planner.Plan) error {
	s := c.session
	ready := map[change.Name]bool{}
	var records []*connector.Record
	for _, t := range c.loader.tables {
		r := s.state.Records[t.record.Table.Name]
		r.Taken = c.loader.taken.UnixMicro()
		records = append(records, r)
		ready[r.Table.Name] = s.state.Stale[r.Table.Name] == "" && t.stale.Load() == nil
	}
	for _, d := range plan.With(planner.Copy) {
		ready[d.Table()] = false
	}
	if err := s.inspector.Destinations(ctx, records); err != nil {
		return err
	}
	promotion := s.state.PlanPromotion(records, func(name change.Name) bool { return ready[name] })
	s.state.MarkStale(promotion.StartOver, planner.TiedByCascades)
	for _, r := range records {
		if err := c.checkReplace(r, ready[r.Table.Name]); err != nil {
			return err
		}
	}
	parked, err := c.tablesWithParked(ctx)
	if err != nil {
		return err
	}
	attempt := planner.Attempt{Mode: connector.ApplySets, Parked: parked}
	for _, together := range promotion.Commits {
		err := s.retrying(ctx, attempt, func(mode connector.ApplyMode) error {
			return c.commit(ctx, together, mode)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// tablesWithParked returns the names of those that have parked changes.
func (c *copies) tablesWithParked(ctx context.Context) (map[string]bool, error) {
	target := c.session.ends.Target
	if rows, err := target.ParkedRows(ctx); rows == 0 || err != nil {
		return nil, err
	}
	parked, err := target.Parked(ctx)
	tables := map[string]bool{}
	for _, p := range parked {
		tables[p.Table] = true
	}
	return tables, err
}

// checkReplace fails if a copy must not replace the rows that the target has. A refresh that a user has asked for may
// delete any number of them.
func (c *copies) checkReplace(r *connector.Record, ready bool) error {
	s := c.session
	if p := s.planner.CheckOccupied(r); p != nil {
		return p
	}
	askedByUser := slices.ContainsFunc(s.state.Requests, func(request connector.Request) bool {
		isRefresh := request.Kind == connector.Refresh && request.Table == r.Table.Name
		return isRefresh && !strings.HasPrefix(request.ID, AutomaticPrefix)
	})
	if !r.Polled || !ready || askedByUser {
		return nil
	}
	gone := r.Rows - c.loader.table(r.Table.Name).committedRows.Load()
	return s.planner.Policy.Rules.LimitDeletes(r.Table, gone, r.Rows)
}

// commit promotes some copies in one transaction.
func (c *copies) commit(ctx context.Context, records []*connector.Record, mode connector.ApplyMode) error {
	s := c.session
	if err := s.ends.Target.Promote(ctx, records, c.loader.offsets, mode); err != nil {
		return err
	}
	live := make([]*connector.Record, len(records))
	for i, r := range records {
		live[i] = c.loader.table(r.Table.Name).liveRecord(r)
	}
	if err := s.goLive(ctx, live); err != nil {
		return err
	}
	if slices.ContainsFunc(live, func(r *connector.Record) bool { return r.Polled }) {
		c.polls.tableAdded()
	}
	return nil
}
