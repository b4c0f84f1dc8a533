package pump

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/retry"
)

// A target's file may allow only one process at a time. A pump that follows releases it as soon as it has caught up,
// and then lets changes gather for gatherFactor times as long as the last ones took, within bounds. A pump that is
// still busy releases it after releaseAfter without changes, and for releaseFor in each releaseEvery, or sooner if
// another process waits for it.
const (
	gatherFactor = 9
	minGather    = 500 * time.Millisecond
	maxGather    = 5 * time.Second

	releaseAfter = 200 * time.Millisecond
	releaseEvery = 5 * time.Second
	releaseFor   = 100 * time.Millisecond
)

// loop drives the parts of a connected pump.
type loop struct {
	session    *session
	reconciler reconciler
	stream     *stream
	copies     *copies
	polls      *polls
	requests   *requests
	monitor    monitor

	catalogCheck chore
	releasedAt   time.Time
	// writingSince is when the first change after releasedAt arrived, or zero.
	writingSince time.Time
}

func newLoop(s *session) *loop {
	l := &loop{session: s, polls: &polls{session: s}, monitor: s.host.newMonitor(s)}
	l.copies = &copies{session: s, polls: l.polls, pauses: retry.NewBackoff(time.Second, time.Minute)}
	l.reconciler = reconciler{session: s, copies: l.copies}
	l.requests = &requests{session: s, copies: l.copies, polls: l.polls, catalogCheck: &l.catalogCheck}
	l.stream = &stream{session: s, copies: l.copies, observe: l.observe}
	return l
}

// observe shows each batch from the log to the parts that follow it.
func (l *loop) observe(batch *change.Batch) {
	if l.writingSince.IsZero() {
		l.writingSince = l.session.now()
	}
	l.monitor.observe(batch)
	l.requests.observe(batch)
}

func (l *loop) stopBackground() {
	l.polls.stop()
	l.copies.stop()
}

// pump claims the target, then plans and applies changes in turn until the job is done.
func (l *loop) pump(ctx context.Context) error {
	s := l.session
	if err := s.claim(ctx); err != nil {
		return err
	}
	s.job.noteBegun()
	end, err := s.ends.Feed.Resume(ctx, s.state.Position)
	s.state.Goal = max(s.state.Goal, end)
	for next := proceed; next != finished; {
		if next == replan || err != nil {
			if err := l.prepareReplan(ctx, err); err != nil {
				return err
			}
		}
		if next, err = l.reconciler.reconcile(ctx); next == proceed && err == nil {
			next, err = l.applyChanges(ctx)
		}
	}
	parked, err := s.ends.Target.Parked(ctx)
	s.run.parked = len(parked)
	if err != nil || s.job.KeepTables {
		return err
	}
	return CheckWaiting(s.state.Records)
}

// prepareReplan goes back to the last commit. It turns a failure into work for the next plan, or else returns it.
func (l *loop) prepareReplan(ctx context.Context, failure error) error {
	s := l.session
	if ctx.Err() != nil {
		return cmp.Or(failure, ctx.Err())
	}
	l.polls.stop()
	s.checkpoint.rollback(ctx)
	if failure != nil {
		if err := l.noteFailure(failure); err != nil {
			return err
		}
	}
	return s.inspector.Destinations(ctx, s.state.Active())
}

func (l *loop) noteFailure(failure error) error {
	s := l.session
	if problem.Is(failure, problem.Stale) {
		failure = cmp.Or(s.ends.Feed.CheckRecopy(problem.From(failure), s.state.Position), failure)
	}
	p := problem.From(failure)
	switch {
	case s.state.NoteProblem(p):
		return nil
	case p.Code == problem.Blocked && !s.job.KeepTables:
		s.inspector.Block(p, s.now())
		return nil
	case s.inspector.HurryRefreshes(p):
		return nil
	case p.Code != problem.Gap:
		return failure
	case !s.inspector.CanBridgeGap():
		return planner.WithGapFix(p)
	}
	s.job.Log.Warn(p.Cause + "; copying every table again")
	s.state.Position = change.Position{}
	s.state.Goal, s.state.ReplanAt = 0, 0
	s.state.BridgingGap = true
	s.checkpoint.seen = change.Position{}
	l.stream.escalation.until, l.stream.unnettedUntil = 0, 0
	return nil
}

// applyChanges runs until the job is finished, or a table needs a new plan.
func (l *loop) applyChanges(ctx context.Context) (next outcome, err error) {
	s := l.session
	now := s.now()
	l.releasedAt = now
	l.catalogCheck = chore{minInterval: s.host.timing.minChoreInterval}
	l.catalogCheck.done(now, now)
	l.copies.afterPlan()
	l.requests.afterPlan(now)
	l.stream.afterPlan()
	defer l.stream.close()
	defer l.requests.stopRepair()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for next == proceed && err == nil {
		if !l.stream.inTransaction {
			if next, err = l.betweenTransactions(ctx); next == replan || err != nil {
				return next, err
			}
		}
		l.monitor.update(l.copies.active() || l.polls.running(), l.polls.lastStart)
		if next == proceed {
			next, err = l.wait(ctx, timer)
		}
	}
	return next, err
}

// wait handles the next event. Inside one of the source's transactions, only the rest of it can be handled.
func (l *loop) wait(ctx context.Context, timer *time.Timer) (outcome, error) {
	s := l.session
	var copied, polled, repairReady, woken <-chan struct{}
	var alarm <-chan time.Time
	if !l.stream.inTransaction {
		copied = l.copies.done()
		polled = l.polls.done()
		repairReady = l.requests.repairReady()
		woken = s.host.waker.wakeups
		alarm = timer.C
		now := s.now()
		timer.Reset(l.nextAlarm(now).Sub(now))
	}
	l.stream.confirm()
	select {
	case <-ctx.Done():
		return proceed, ctx.Err()
	case bundle, open := <-l.stream.bundles():
		if !open {
			return proceed, l.stream.failure(ctx)
		}
		return l.stream.apply(ctx, bundle)
	case <-copied:
		return proceed, l.copies.finishStep()
	case <-polled:
		return l.polls.apply(ctx, l.requests.hasBarriers())
	case <-repairReady:
		return proceed, l.requests.noteRepairReady()
	case <-woken:
		l.requests.check.doBy(time.Time{})
	case <-alarm:
		s.ends.Target.ReleaseFile()
		l.noteRelease()
	}
	return proceed, nil
}

// nextAlarm is when the loop has something to do even if nothing happens.
func (l *loop) nextAlarm(now time.Time) time.Time {
	s := l.session
	alarm := l.catalogCheck
	alarm.doBy(l.requests.check.next)
	if l.copies.waiting() {
		alarm.doBy(l.copies.notBefore)
	}
	if s.checkpoint.targetUsed {
		alarm.doBy(now.Add(releaseAfter))
	}
	if s.checkpoint.pending() {
		alarm.doBy(l.idleCommitDue())
	}
	if l.polls.scheduled() {
		alarm.doBy(l.polls.next)
	}
	return alarm.next
}

// idleCommitDue is when a position that has moved without changes is stored.
func (l *loop) idleCommitDue() time.Time {
	s := l.session
	if s.host.waker.commitAwaited.Load() {
		return s.checkpoint.committedAt
	}
	return s.checkpoint.committedAt.Add(s.host.timing.idleCommit)
}

// betweenTransactions does all that may only happen between two of the source's transactions.
func (l *loop) betweenTransactions(ctx context.Context) (outcome, error) {
	s := l.session
	if next, err := l.advanceParts(ctx); next == replan || err != nil {
		return next, err
	}
	if due := s.state.ReplanAt; due != 0 && s.reached(due) {
		s.state.ReplanAt = 0
		return replan, s.checkpoint.commit(ctx)
	}
	if s.schema.owesLateChanges() && l.rowsAreIn() {
		return replan, s.schema.afterRows(ctx)
	}
	// Before anybody is told that the target has caught up, it gets the position and one more look at the catalog.
	arriving := (!s.run.tally.caughtUp || l.requests.hasBarriers()) && l.caughtUp()
	if next, err := l.doChores(ctx, arriving); next == replan || err != nil {
		return next, err
	}
	// A request or the catalog may have moved the goal.
	caughtUp := l.caughtUp()
	arriving = arriving && caughtUp
	if arriving || caughtUp && s.run.tally.caughtUp {
		if err := s.ends.Target.Heartbeat(ctx); err != nil {
			return proceed, err
		}
		s.host.landed()
	}
	if arriving {
		if err := l.requests.answerBarriers(ctx); err != nil {
			return proceed, err
		}
		s.run.tally.markCaughtUp()
	}
	if s.job.Follow {
		return proceed, l.shareFile(ctx)
	}
	if arriving {
		return finished, nil
	}
	return proceed, nil
}

// advanceParts starts whatever is ready to start, and finishes whatever the stream has reached.
func (l *loop) advanceParts(ctx context.Context) (outcome, error) {
	s := l.session
	if next, err := l.copies.advance(ctx); next == replan || err != nil {
		return next, err
	}
	needsLog := s.job.Follow || !l.copies.allDone() || s.behind()
	if needsLog && !l.copies.holdsStream() {
		if err := l.stream.open(ctx); err != nil {
			return proceed, err
		}
	}
	l.polls.startIfDue(ctx)
	return proceed, l.requests.finishRepair(ctx)
}

// doChores does those that are due, or with all every one.
func (l *loop) doChores(ctx context.Context, all bool) (outcome, error) {
	s := l.session
	if s.checkpoint.pending() && (all || !s.now().Before(l.idleCommitDue())) {
		s.host.waker.commitAwaited.Store(false)
		if err := s.checkpoint.commit(ctx); err != nil {
			return proceed, err
		}
	}
	now := s.now()
	// A pump that is one of many does both chores at one waking.
	together := s.host.timing.woken && l.catalogCheck.due(now)
	if all || together || l.requests.check.due(now) {
		if err := l.requests.handle(ctx); err != nil {
			return proceed, err
		}
	}
	if all || l.catalogCheck.due(s.now()) {
		if next, err := l.checkCatalog(ctx); next == replan || err != nil {
			return next, err
		}
	}
	return proceed, l.monitor.countParked(ctx)
}

// checkCatalog finds the changes of definition that the log does not show.
func (l *loop) checkCatalog(ctx context.Context) (outcome, error) {
	s := l.session
	start := s.now()
	plan, err := s.inspector.Plan(ctx, start)
	if err != nil {
		return proceed, err
	}
	if err := l.monitor.probe(ctx); err != nil {
		return proceed, err
	}
	if migrated, err := s.schema.isDue(ctx); migrated || err != nil || plan.InterruptsStream() {
		return replan, err
	}
	l.catalogCheck.done(start, s.now())
	if len(plan.Decisions) == 0 {
		return proceed, nil
	}
	return proceed, l.reconciler.commit(ctx, plan.Decisions)
}

// caughtUp reports whether the target has all that the source had when the goal was set.
func (l *loop) caughtUp() bool { return l.rowsAreIn() && !l.session.schema.owesLateChanges() }

func (l *loop) rowsAreIn() bool {
	return l.copies.allDone() && !l.requests.repairing() && !l.polls.owed() && !l.session.behind()
}

// shareFile gives other processes their turn at the target's file.
func (l *loop) shareFile(ctx context.Context) error {
	s := l.session
	if !s.checkpoint.targetUsed {
		return nil
	}
	if !l.caughtUp() || l.requests.hasBarriers() {
		l.interruptWriting(ctx)
		return nil
	}
	if !s.ends.Target.ReleaseFile() {
		return nil
	}
	writingSince := l.writingSince
	l.noteRelease()
	if writingSince.IsZero() || l.polls.running() {
		return nil
	}
	if err := l.gather(ctx, gatherTime(s.now().Sub(writingSince))); err != nil {
		return err
	}
	l.releasedAt = s.now()
	return l.aimAtEnd(ctx)
}

func (l *loop) noteRelease() {
	l.session.checkpoint.targetUsed = false
	l.releasedAt = l.session.now()
	l.writingSince = time.Time{}
}

// interruptWriting releases the file for a moment, if a busy pump has had it for long enough.
func (l *loop) interruptWriting(ctx context.Context) {
	s := l.session
	held := s.now().Sub(l.releasedAt)
	if held > releaseEvery || held > releaseAfter && s.ends.Target.FileWanted() {
		if s.ends.Target.ReleaseFile() {
			retry.Sleep(ctx, releaseFor)
		}
		l.releasedAt = s.now()
	}
}

// gatherTime is how long the file stays free after changes have held it for some time.
func gatherTime(held time.Duration) time.Duration {
	return min(max(gatherFactor*held, minGather), maxGather)
}

// gather leaves the target alone for a time, unless the host wakes the pump for a request. The host is told meanwhile
// how long a change may have waited.
func (l *loop) gather(ctx context.Context, d time.Duration) error {
	s := l.session
	l.stream.confirm()
	unreadSince := cmp.Or(l.polls.lastStart, s.now())
	over := time.After(d)
	reports := time.NewTicker(releaseAfter)
	defer reports.Stop()
	for {
		l.monitor.update(false, unreadSince)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.host.waker.wakeups:
			l.requests.check.doBy(time.Time{})
			return nil
		case <-over:
			return nil
		case <-reports.C:
		}
	}
}

// aimAtEnd makes the log's end the goal, so that all that has gathered is applied in one turn at the file.
func (l *loop) aimAtEnd(ctx context.Context) error {
	s := l.session
	end, err := s.approximateEnd(ctx)
	if err != nil {
		return err
	}
	s.state.Goal = max(s.state.Goal, end)
	if s.behind() {
		l.requests.check.doBy(s.now()) // the file is about to be opened anyway
	}
	return nil
}
