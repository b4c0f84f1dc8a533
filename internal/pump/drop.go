package pump

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/poll"
)

// Drop removes all that a sync has made but the copied tables, and lists it. If one end cannot be opened, it goes as
// far as it can with the other.
func Drop(ctx context.Context, job Job) (removed []string, _ error) {
	// The claim comes first, as it stops a running pump.
	claimed := false
	target, targetErr := job.OpenTarget(ctx)
	if targetErr == nil {
		defer target.Close()
		claimed, targetErr = claimExisting(ctx, target)
	}
	removed, sourceErr := dropLog(ctx, job)
	if sourceErr != nil && hostOf(job).retriesJob {
		return removed, sourceErr // the job goes on, and so needs its state
	}
	if claimed {
		if targetErr = target.DropState(ctx); targetErr == nil {
			removed = append(removed, "the sync's state in "+job.Target.Address())
		}
	}
	_ = os.Remove(job.begunFile()) // there may be none
	if poll.Destroy(job.StateDir) {
		removed = append(removed, "row hashes in "+job.StateDir)
	}
	return removed, cmp.Or(sourceErr, targetErr)
}

// claimExisting reports false if the target does not know the sync.
func claimExisting(ctx context.Context, target connector.Target) (bool, error) {
	state, err := target.State(ctx)
	if err != nil || !state.Exists {
		return false, err
	}
	_, err = target.Claim(ctx, rand.Text(), false)
	return err == nil, err
}

func dropLog(ctx context.Context, job Job) ([]string, error) {
	source, err := job.OpenSource(ctx)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	if log, ok := connector.As[connector.Log](source); ok {
		return log.Drop(ctx)
	}
	return nil, nil
}
