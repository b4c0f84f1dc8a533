package pump

import (
	"context"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/poller"
)

// outcome tells the caller of a step how to go on.
type outcome int

const (
	proceed outcome = iota
	// replan ends the stream, rolls back the open transaction, and has the tables planned again.
	replan
	// finished means that a job without Follow has caught up.
	finished
)

// session is what the parts of a connected pump share. Only the loop's goroutine uses it: a copy, a poll or a repair
// runs beside that on what it was handed.
type session struct {
	run  *run
	job  Job
	host host
	mesh meshRole
	now  func() time.Time

	ends       inspect.Ends
	inspector  *inspect.Inspector
	planner    planner.Planner
	state      *planner.State
	checkpoint *checkpoint
	schema     schemaRole
}

func (r *run) connect(ctx context.Context) (*session, error) {
	ends, err := r.dialer.Connect(ctx)
	if err != nil {
		return nil, err
	}
	inspector := r.dialer.Inspector(ends)
	s := &session{
		run:       r,
		job:       r.job,
		host:      r.dialer.host,
		mesh:      r.dialer.mesh,
		now:       r.now,
		ends:      ends,
		inspector: inspector,
		planner:   inspector.Planner,
		state:     inspector.Planner.State,
	}
	s.checkpoint = newCheckpoint(s)
	s.schema = tablesOnly{}
	return s, nil
}

func (s *session) close() {
	if s.state.Records != nil {
		s.run.records = s.state.Records
	}
	s.schema.close()
	s.ends.Close()
}

// claim makes this pump the sync's only writer, if nothing speaks against it.
func (s *session) claim(ctx context.Context) error {
	if !s.run.claimed {
		if err := s.preflight(ctx); err != nil {
			return err
		}
	}
	if err := s.host.checkLease(); err != nil {
		return err
	}
	stored, err := s.ends.Target.Claim(ctx, s.run.owner, s.run.claimed)
	if err != nil {
		return err
	}
	if !s.run.claimed {
		s.run.claimed = true
		s.run.createdSync = len(stored.Records) == 0
	}
	if err := s.inspector.Adopt(ctx, stored); err != nil {
		return err
	}
	s.checkpoint.seen = stored.Position
	// A recording lists a renamed table as a new one, and has a copy of it.
	_, renames := connector.As[connector.Renamer](s.ends.Target.Target)
	s.state.TargetRenames = renames && !s.ends.Feed.Traits().Recorded
	_, s.state.TargetWritesRanges = connector.As[connector.RangeWriter](s.ends.Target.Target)
	s.state.Claimed = true
	if err := s.takeSchemaRole(ctx); err != nil {
		return err
	}
	return s.checkpoint.restoreHashes(ctx)
}

func (s *session) preflight(ctx context.Context) error {
	problems, err := s.inspector.Preflight(ctx, inspect.NewCopies, s.now())
	if err != nil {
		return err
	}
	return s.admit(problems)
}

// admit fails if any of the problems stops the sync, and otherwise logs them. Before the sync has caught up, a
// transient problem is returned by itself, so that the job is tried again.
func (s *session) admit(problems []*problem.Problem) error {
	if i := slices.IndexFunc(problems, isTransient); i >= 0 && !s.run.tally.caughtUp {
		return problems[i]
	}
	if s.state.Position.Token != "" {
		problems = slices.DeleteFunc(slices.Clone(problems), func(p *problem.Problem) bool { return p.Once })
	}
	if s.run.assumesCopy {
		// The caller has had the warnings from its check, and now the application is waiting.
		return inspect.Admit(problems, func(string) {})
	}
	return inspect.Admit(problems, s.run.dialer.Warn)
}

func isTransient(p *problem.Problem) bool { return p.Code == problem.Transient }

// failForGood returns the error to end the job with, and makes sure that the stopped sync does not hurt the source.
func (s *session) failForGood(ctx context.Context, err error) error {
	s.ends.Target.Rollback(ctx)
	// What a successor removes makes this pump fail in any number of ways.
	if _, fenced := s.ends.Target.Requests(ctx); problem.Is(fenced, problem.Fenced) {
		return fenced
	}
	if s.ends.Log != nil {
		if err := s.ends.Log.ProtectWrites(ctx); err != nil {
			s.job.Log.Warn(err.Error())
		}
	}
	return err
}

// behind reports whether the goal is still ahead.
func (s *session) behind() bool {
	seen := s.checkpoint.seen
	return seen.Offset < s.state.Goal || s.ends.Feed.Behind(seen)
}

// reached reports whether the log has been read up to an offset. If not, a capture that feeds this job is asked not to
// hold back its position.
func (s *session) reached(offset uint64) bool {
	if s.checkpoint.seen.Offset >= offset {
		return true
	}
	s.host.capture.askForCommit()
	return false
}

// raiseGoal makes the pump catch up with all that the source has committed by now.
func (s *session) raiseGoal(ctx context.Context) (end uint64, err error) {
	if end, err = s.ends.Log.End(ctx); err == nil {
		s.state.Goal = max(s.state.Goal, end)
	}
	return end, err
}

// approximateEnd returns about where the source's log ends, without waiting for it.
func (s *session) approximateEnd(ctx context.Context) (uint64, error) {
	if log, ok := connector.As[connector.EndEstimator](s.ends.Log); ok {
		return log.ApproximateEnd(ctx)
	}
	return s.ends.Log.End(ctx)
}

// backlogEnd returns the end of the backlog in which a commit lies. It also leaves that offset in the job's Waker, as
// the readers of a capture's router log cannot see how much the capture has yet to read.
func (s *session) backlogEnd(ctx context.Context, commit uint64) (end uint64, err error) {
	end = max(s.state.Goal, s.host.capture.backlogEnd.Load())
	if commit >= end && s.job.Follow && !s.ends.Feed.Traits().Recorded {
		end, err = s.approximateEnd(ctx)
	}
	s.host.waker.backlogEnd.Store(end)
	return end, err
}

// afterRefusal returns the mode in which a failed transaction is tried again, or an error if it is not. The transaction
// must have been rolled back.
func (s *session) afterRefusal(
	ctx context.Context, err error, attempt planner.Attempt,
) (connector.ApplyMode, error) {
	if problem.IsRefusal(err) {
		loosened, failure := s.schema.loosen(ctx, problem.From(err), attempt.Mode, attempt.MayCopy)
		if loosened || failure != nil {
			return attempt.Mode, failure
		}
	}
	attempt.CaughtUp = s.run.tally.caughtUp
	next, final := s.planner.Escalate(err, attempt)
	if final == nil && next == connector.ApplyOrPark {
		s.run.dialer.Warn("parking the changes of " + problem.From(err).Table.String() + " that the target refuses")
	}
	return next, final
}

// retrying runs a transaction that can be repeated, and escalates its mode for as long as that may help.
func (s *session) retrying(ctx context.Context, attempt planner.Attempt, write func(connector.ApplyMode) error) error {
	for {
		err := write(attempt.Mode)
		if err == nil {
			return nil
		}
		s.ends.Target.Rollback(ctx)
		if attempt.Mode, err = s.afterRefusal(ctx, err, attempt); err != nil {
			return err
		}
		if err := s.inspector.Destinations(ctx, s.state.Active()); err != nil {
			return err
		}
	}
}

// alter makes a live table follow a harmless change of definition, and commits.
func (s *session) alter(ctx context.Context, next *connector.Record) error {
	was := s.state.Records[next.Table.Name].Table
	if err := s.ends.Target.Alter(ctx, was, next); err != nil {
		return err
	}
	if !was.SameDefinition(next.Table) {
		s.job.Log.Info("following the new definition of " + next.Table.Name.String())
	}
	return s.checkpoint.save(ctx, []*connector.Record{next})
}

// goLive commits the records of tables that the target has put in place, and ends the requests for their refresh.
func (s *session) goLive(ctx context.Context, live []*connector.Record) error {
	var open []connector.Request
	for _, request := range s.state.Requests {
		if !slices.ContainsFunc(live, func(r *connector.Record) bool {
			return s.planner.Fulfils(r.Table.Name, request)
		}) {
			open = append(open, request)
			continue
		}
		if err := s.ends.Target.RemoveRequest(ctx, request); err != nil {
			return err
		}
	}
	if err := s.checkpoint.save(ctx, live); err != nil {
		return err
	}
	for _, r := range live {
		destination := s.state.Destinations[r.Table.Name]
		destination.Exists = true
		destination.Stale = ""
		s.state.Destinations[r.Table.Name] = destination
	}
	s.state.Requests = open
	s.state.BridgingGap = false
	s.run.createdSync = false
	return nil
}

// pollerTemplate returns the poller of any table, without the table and its snapshot. It may be used on any goroutine.
func (s *session) pollerTemplate() poller.Table {
	return poller.Table{
		Source:        s.ends.Source,
		Hashes:        s.checkpoint.hashes,
		Throttle:      s.run.dialer.Throttle,
		Log:           s.job.Log,
		TargetIsEmpty: s.run.createdSync && !s.job.Overwrite,
	}
}
