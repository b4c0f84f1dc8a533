package channels

import (
	"cmp"
	"context"
	"errors"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/changelog"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/hub/recovery"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
)

// Store is what the repository keeps of a hub's channels.
type Store struct {
	// By job.
	statuses  repository.Facts[scheduler.Status]
	results   repository.Facts[Result]
	runs      repository.Facts[[]Run]
	positions repository.Facts[change.Position]
	parked    repository.Facts[int]
	// owed means that the hook of after has yet to be called.
	owed repository.Facts[bool]

	// By pipeline.
	retention repository.Facts[connector.Retention]
	keys      repository.Facts[map[string][]byte]
	inherited repository.Facts[inheritedPositions]

	// By channel.
	paused  repository.Facts[[]change.Name]
	reports repository.Facts[Report]
}

// NewStore returns the store of a hub. The names of the kinds are part of the stored format.
func NewStore(repo *repository.Repository, hub string) *Store {
	return &Store{
		statuses:  repository.NewFacts[scheduler.Status](repo, hub, "job"),
		results:   repository.NewFacts[Result](repo, hub, "result"),
		runs:      repository.NewFacts[[]Run](repo, hub, "runs"),
		positions: repository.NewFacts[change.Position](repo, hub, "position"),
		parked:    repository.NewFacts[int](repo, hub, "parked"),
		owed:      repository.NewFacts[bool](repo, hub, "after"),
		retention: repository.NewFacts[connector.Retention](repo, hub, "held"),
		keys:      repository.NewFacts[map[string][]byte](repo, hub, "keys").Watched(),
		inherited: repository.NewFacts[inheritedPositions](repo, hub, "heritage"),
		paused:    repository.NewFacts[[]change.Name](repo, hub, "paused").Watched(),
		reports:   repository.NewFacts[Report](repo, hub, "report"),
	}
}

// Result returns what a job's last run has found or done. It fails if there is none yet.
func (s *Store) Result(ctx context.Context, job string) (Result, error) {
	r, err := s.results.Get(ctx, job)
	if err == nil && r.At.IsZero() {
		err = problem.Missing("result of the job", job)
	}
	return r, err
}

// Runs lists the past runs of a comparison, the newest first.
func (s *Store) Runs(ctx context.Context, job string) ([]Run, error) { return s.runs.Get(ctx, job) }

// Reports returns what the nodes of a cluster last published, by channel, with the present state of each job.
func (s *Store) Reports(ctx context.Context) (map[string]Report, error) {
	reports, err := s.reports.All(ctx)
	if err != nil {
		return nil, err
	}
	statuses, err := s.statuses.All(ctx)
	for _, r := range reports {
		for i, j := range r.Jobs {
			if status, known := statuses[j.Name]; known {
				status.Args, status.Owed = nil, false
				r.Jobs[i].Status = status
			}
		}
	}
	return reports, err
}

// deleteJobs removes all that is kept of some jobs.
func (s *Store) deleteJobs(ctx context.Context, which func(job string) bool) error {
	statuses, err := s.statuses.All(ctx)
	for job := range statuses {
		if which(job) {
			err = errors.Join(err, s.statuses.Delete(ctx, job), s.results.Delete(ctx, job), s.runs.Delete(ctx, job))
			err = errors.Join(err, s.parked.Delete(ctx, job), s.positions.Delete(ctx, job), s.owed.Delete(ctx, job))
		}
	}
	return err
}

// Export fills in what a recovery server needs of the store. The checkpoints are those that the hub has inherited
// itself, which Runner.Checkpoints supersedes.
func (s *Store) Export(ctx context.Context, hub *recovery.Hub, secrets *recovery.HubSecrets) error {
	var errs [4]error
	var statuses map[string]scheduler.Status
	var inherited map[string]inheritedPositions
	hub.Paused, errs[0] = s.paused.All(ctx)
	secrets.Keys, errs[1] = s.keys.All(ctx)
	statuses, errs[2] = s.statuses.All(ctx)
	inherited, errs[3] = s.inherited.All(ctx)
	hub.Held = map[string]scheduler.State{}
	for job, status := range statuses {
		if status.State.Held() {
			hub.Held[job] = status.State
		}
	}
	hub.Captures = map[string]*changelog.Checkpoint{}
	for key, positions := range inherited {
		hub.Captures[key] = positions.Checkpoint
	}
	return cmp.Or(errs[:]...)
}

// Import replaces what Export fills in. Without secrets, the keys stay as they are.
func (s *Store) Import(ctx context.Context, hub recovery.Hub, secrets *recovery.HubSecrets) error {
	statuses := map[string]scheduler.Status{}
	for job, state := range hub.Held {
		if state.Held() {
			statuses[job] = scheduler.Status{State: state}
		}
	}
	inherited := map[string]inheritedPositions{}
	for key, checkpoint := range hub.Captures {
		inherited[key] = inheritedPositions{Checkpoint: checkpoint}
	}
	err := errors.Join(
		s.paused.Replace(ctx, hub.Paused),
		s.statuses.Replace(ctx, statuses),
		s.inherited.Replace(ctx, inherited),
	)
	if err != nil || secrets == nil {
		return err
	}
	return s.keys.Replace(ctx, secrets.Keys)
}
