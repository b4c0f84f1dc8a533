package pump

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/rules"
)

// stream applies the log's changes. It is opened anew after each plan.
type stream struct {
	session *session
	copies  *copies
	// observe is shown each batch before it is applied.
	observe    func(*change.Batch)
	escalation escalation

	// reader is nil while the stream is closed.
	reader connector.Stream
	stamp  func(*change.Bundle)
	// ahead has taken over the reader's bundles, unless it is nil. It may net the changes of the tables in nettable.
	ahead    *readAhead
	nettable map[*change.Table]bool
	// unnettedUntil is the offset up to which the log is applied as it is, as netted changes were refused.
	unnettedUntil uint64
	// inTransaction means that the target's transaction holds a part of one of the source's.
	inTransaction bool
	// uncommitted counts the changes in the target's transaction.
	uncommitted   map[change.Name]change.Counts
	confirmations confirmations
}

// escalation is the apply mode for a stretch of the log in which the target has refused a change.
type escalation struct {
	mode connector.ApplyMode
	// The mode holds for the changes that follow the position from, and for all before the offset until.
	from  change.Position
	until uint64
}

// modeAt returns the mode for the changes that follow a position.
func (e *escalation) modeAt(position change.Position) connector.ApplyMode {
	if position.Offset >= e.until && position != e.from {
		e.mode = connector.ApplySets
	}
	return e.mode
}

// confirmations decides up to which offset the source may forget its log.
type confirmations struct {
	// delay is as confirmDelay in timing.
	delay time.Duration
	// confirmed may be forgotten now. So may candidate, once it has been committed for the delay.
	confirmed, candidate uint64
	candidateSince       time.Time
}

func (c *confirmations) offset(committed uint64, now time.Time) uint64 {
	switch {
	case c.delay == 0:
		return committed
	case c.candidate <= c.confirmed:
		c.candidate = committed
		c.candidateSince = now
	case now.Sub(c.candidateSince) > c.delay:
		c.confirmed = c.candidate
	}
	return c.confirmed
}

func (st *stream) afterPlan() {
	s := st.session
	st.stamp = s.mesh.stamper(s.state.Position)
	st.inTransaction = false
	st.uncommitted = map[change.Name]change.Counts{}
	st.confirmations = confirmations{delay: s.host.timing.confirmDelay, confirmed: s.state.Position.Offset}
}

// open starts to read the log at the position, unless the stream is open or the source keeps no log for the sync.
func (st *stream) open(ctx context.Context) error {
	s := st.session
	if st.reader != nil || s.state.Position.Token == "" {
		return nil
	}
	logged := planner.Logged(s.state.Active())
	var watches []connector.Watch
	// If two records are of one table, as after a rename, the reader goes by the first.
	for _, phase := range []connector.Phase{connector.Live, connector.Copying, connector.Gone} {
		for _, r := range logged {
			if r.Phase != phase {
				continue
			}
			fetchesCells := s.host.fetchesCells || rules.Of(r.Table).FetchesCells()
			watches = append(watches, connector.Watch{
				Table:      r.Table,
				From:       r.From,
				Visible:    fetchesCells,
				Gone:       phase == connector.Gone,
				AwaitsCopy: s.inspector.AwaitsCopy(r.Table.Name),
				Hides:      r.Table.Rule != nil && rules.Hiding(r.Table).Hides(),
				Renamable:  r.Table.ID == 0 && s.planner.MayRename(r),
			})
		}
	}
	reader, err := s.ends.Log.Read(ctx, s.state.Position, s.state.Goal, watches)
	if err != nil {
		return err
	}
	st.reader = reader
	st.nettable = s.state.Nettable(watches)
	return nil
}

// bundles is nil while the stream is closed.
func (st *stream) bundles() <-chan *change.Bundle {
	if st.reader == nil {
		return nil
	}
	if st.ahead != nil {
		return st.ahead.out
	}
	return st.reader.Bundles()
}

// confirm lets the source forget what the target has committed.
func (st *stream) confirm() {
	if st.reader != nil {
		st.reader.Confirm(st.confirmations.offset(st.session.state.Position.Offset, st.session.now()))
	}
}

func (st *stream) close() {
	_ = st.stopReadingAhead()
	if st.reader != nil {
		st.confirm()
		st.reader.Close()
		st.reader = nil
	}
}

// failure tells why the reader has ended.
func (st *stream) failure(ctx context.Context) error {
	s := st.session
	if err := st.stopReadingAhead(); err != nil {
		return err
	}
	err := cmp.Or(st.reader.Err(), error(problem.Newf(problem.Transient, "the log's reader has ended")))
	if !problem.Is(err, problem.Gap) {
		return err
	}
	// A successor drops the slot when it starts over.
	if _, fenced := s.ends.Target.Requests(ctx); fenced != nil {
		return fenced
	}
	return cmp.Or(s.ends.Log.Verify(ctx, s.state.Position), err)
}

// apply handles a bundle, and commits it unless it ends inside a transaction.
func (st *stream) apply(ctx context.Context, b *change.Bundle) (outcome, error) {
	s := st.session
	if st.ahead == nil && b.Open && !st.inTransaction {
		if began, err := st.startReadingAhead(ctx, b); began || err != nil {
			return proceed, err
		}
	}
	netted := st.ahead != nil
	if netted && st.ahead.isLast(b) {
		_ = st.stopReadingAhead()
	}
	st.stamp(b)
	if next, err := st.checkSuspects(ctx, b.Suspects); next == replan || err != nil {
		return next, err
	}
	switch {
	case b.Altered != nil:
		return replan, st.followAltered(ctx, b)
	case b.Renamed != nil:
		return replan, st.followRenamed(ctx, b)
	case b.TablesChanged:
		st.copies.retryNow()
		s.checkpoint.seen = b.Position
		return replan, s.checkpoint.commit(ctx)
	case st.dividesCascade(b):
		return replan, nil
	case len(b.Batches) == 0 && !st.inTransaction && !b.Open:
		s.checkpoint.seen = b.Position
		return proceed, nil
	}
	return st.applyRows(ctx, b, netted)
}

// applyRows writes a bundle's rows. If the target refuses them, it arranges for another attempt.
func (st *stream) applyRows(ctx context.Context, b *change.Bundle, netted bool) (outcome, error) {
	s := st.session
	mode := st.escalation.modeAt(s.state.Position)
	end := max(b.LastCommit()+1, b.Position.Offset)
	if err := st.write(ctx, b, mode); err != nil {
		if netted && problem.IsRefusal(err) {
			st.unnettedUntil = end
			return replan, nil
		}
		return replan, st.escalate(ctx, err, end, mode)
	}
	if b.Release != nil {
		b.Release()
	}
	if !b.Open {
		st.confirmations.confirmed = s.state.Position.Offset
		s.run.tally.applied(st.uncommitted)
		clear(st.uncommitted)
	}
	return proceed, nil
}

// startReadingAhead is given the first bundle of a large transaction, and reports whether it has taken that over.
func (st *stream) startReadingAhead(ctx context.Context, b *change.Bundle) (bool, error) {
	s := st.session
	end, err := s.backlogEnd(ctx, b.LastCommit())
	if err != nil {
		return false, err
	}
	from := s.state.Position
	wasRefused := from.Offset < st.unnettedUntil || st.escalation.modeAt(from) != connector.ApplySets
	if len(st.nettable) == 0 || wasRefused || s.job.MaxRate > 0 {
		return false, nil
	}
	st.ahead = &readAhead{tables: st.nettable, from: from.Offset, end: end}
	st.ahead.start(ctx, b, st.reader.Bundles())
	return true, nil
}

func (st *stream) stopReadingAhead() error {
	ahead := st.ahead
	if ahead == nil {
		return nil
	}
	st.ahead = nil
	return ahead.work.stop()
}

// checkSuspects looks at the definitions that the log has called into question.
func (st *stream) checkSuspects(ctx context.Context, suspects []change.Name) (outcome, error) {
	s := st.session
	if len(suspects) == 0 {
		return proceed, nil
	}
	suspects = slices.DeleteFunc(suspects, func(name change.Name) bool {
		return s.state.Records[name].Phase == connector.Gone
	})
	plan, err := s.inspector.PlanTables(ctx, suspects)
	if plan.InterruptsStream() {
		return replan, err
	}
	return proceed, err
}

// followAltered follows a change of definition at its place in the log.
func (st *stream) followAltered(ctx context.Context, b *change.Bundle) error {
	s := st.session
	next, err := s.planner.FollowAltered(b.Altered, b.Position)
	if err != nil {
		return err
	}
	// Users may have put views on the table since it was last looked at.
	if err := s.inspector.Destinations(ctx, s.state.Active()); err != nil {
		return err
	}
	s.checkpoint.seen = b.Position
	return s.alter(ctx, next)
}

// dividesCascade reports whether a bundle has a cascade through both live tables and copies. Those tables are then
// copied again, together.
func (st *stream) dividesCascade(b *change.Bundle) bool {
	if !st.copies.active() {
		return false
	}
	divided := st.session.state.DividedByCascades(b)
	st.session.state.MarkStale(divided, planner.TiedByCascades)
	return len(divided) > 0
}

// write applies the changes of live tables, and spools those of tables that are being copied.
func (st *stream) write(ctx context.Context, b *change.Bundle, mode connector.ApplyMode) error {
	s := st.session
	var live, spooled []*change.Batch
	rows := 0
	for _, batch := range b.Batches {
		name := batch.Table.Name
		st.observe(batch)
		if !s.mesh.IsInternal(name) {
			counts := st.uncommitted[name]
			counts.Add(batch.Counts())
			st.uncommitted[name] = counts
			rows += batch.Len()
		}
		if b.Net != nil {
			b.Net(batch)
		}
		if s.state.Records[name].Phase == connector.Copying && s.mesh.spools() {
			spooled = append(spooled, batch)
		} else if batch.Len() > 0 {
			live = append(live, batch)
		}
	}
	st.inTransaction = b.Open
	if err := s.run.dialer.Throttle(ctx, rows); err != nil {
		return err
	}
	if len(live) > 0 {
		if err := s.ends.Target.Apply(ctx, live, mode); err != nil {
			return err
		}
	}
	if len(spooled) > 0 {
		if err := s.ends.Target.Spool(ctx, spooled); err != nil {
			return err
		}
	}
	if b.Open {
		return nil
	}
	s.checkpoint.seen = b.Position
	return s.checkpoint.commit(ctx)
}

// escalate has the log read again from the position, and applied in the next mode up to the end of a refused bundle.
func (st *stream) escalate(ctx context.Context, failure error, end uint64, mode connector.ApplyMode) error {
	st.session.checkpoint.rollback(ctx)
	next, err := st.session.afterRefusal(ctx, failure, planner.Attempt{Mode: mode, MayCopy: true})
	if err != nil {
		return err
	}
	st.escalation = escalation{
		mode:  next,
		from:  st.session.state.Position,
		until: max(st.escalation.until, end),
	}
	return nil
}
