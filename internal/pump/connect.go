package pump

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"golang.org/x/time/rate"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/feed"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/transform"
)

// Dialer opens a job's ends. It has what outlasts a connection: the rate limit, and the warnings that were given.
type Dialer struct {
	job     Job
	host    host
	mesh    meshRole
	limiter *rate.Limiter
	warned  map[string]bool
}

// NewDialer does not connect yet.
func NewDialer(job Job) *Dialer {
	c := &Dialer{job: job, host: hostOf(job), mesh: meshRoleOf(job), warned: map[string]bool{}}
	if job.MaxRate > 0 {
		c.limiter = rate.NewLimiter(rate.Limit(job.MaxRate), max(1, job.MaxRate/10))
	}
	return c
}

// Warn logs a message once.
func (c *Dialer) Warn(message string) {
	if !c.warned[message] {
		c.warned[message] = true
		c.job.Log.Warn(message)
	}
}

// Throttle waits until some more rows may be read. It may be called from several goroutines.
func (c *Dialer) Throttle(ctx context.Context, rows int) error {
	c.host.alive()
	for ; c.limiter != nil && rows > 0; rows -= c.limiter.Burst() {
		if err := c.limiter.WaitN(ctx, min(rows, c.limiter.Burst())); err != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
	return nil
}

// Connect opens both ends, and claims nothing. They are opened at once, as each takes several round trips.
func (c *Dialer) Connect(ctx context.Context) (inspect.Ends, error) {
	var target connector.Target
	var targetErr error
	var opening sync.WaitGroup
	opening.Go(func() {
		defer problem.Recover(&targetErr)
		target, targetErr = c.openTarget(ctx)
	})
	source, sourceErr := c.openSource(ctx)
	opening.Wait()

	err := cmp.Or(sourceErr, targetErr)
	if err == nil && source.Identity() == target.Identity() {
		err = problem.Newf(problem.Config, "the source and the target are the same database").
			Fixf("name another target")
	}
	if err == nil {
		return c.Ends(source, target), nil
	}
	if sourceErr == nil {
		source.Close()
	}
	if targetErr == nil {
		target.Close()
	}
	return inspect.Ends{}, err
}

func (c *Dialer) openSource(ctx context.Context) (_ connector.Source, err error) {
	options := c.job.Options(c.job.Target)
	options.Sync = c.host.sourceSync
	if c.job.AgentFilters && rules.NewSet(c.job.Rules).Hashes() {
		options.MaskKey, err = c.job.HashKey()
		if err != nil {
			return nil, err
		}
	}
	return c.job.Source.Source(ctx, options)
}

func (c *Dialer) openTarget(ctx context.Context) (connector.Target, error) {
	plain, err := c.job.OpenTarget(ctx)
	if err != nil {
		return nil, err
	}
	target, err := c.mesh.wrap(plain)
	if err != nil {
		plain.Close()
		return nil, err
	}
	return target, nil
}

// Ends puts the job's transforms between an open source and an open target. The target may be nil.
func (c *Dialer) Ends(source connector.Source, target connector.Target) inspect.Ends {
	ends := inspect.Ends{Source: source, Feed: feed.Of(source), ReadTarget: c.job.ReadTarget}
	ends.Log, _ = connector.As[connector.Log](source)
	if target != nil {
		ends.Target = &transform.Target{
			Target:          target,
			Key:             c.job.HashKey,
			Fetch:           transform.From(source),
			FiltersAtSource: c.job.FilterOnly,
		}
	}
	return ends
}

// Inspector returns one for the job's ends.
func (c *Dialer) Inspector(ends inspect.Ends) *inspect.Inspector {
	return inspect.New(ends, policyOf(c.job, ends), inspect.Settings{
		Tables:        c.job.Tables,
		Paused:        c.host.paused,
		AgentFilters:  c.job.AgentFilters,
		MaskKey:       c.job.HashKey,
		Schema:        c.job.Schema,
		Privileges:    c.job.Privileges,
		Role:          c.mesh,
		CheckOpposite: c.checkOpposite,
		Throttle:      c.Throttle,
		Warn:          c.Warn,
		SourceAddress: c.job.Source.Address(),
	})
}

// checkOpposite returns a problem if the source is the target of the job's Opposite.
func (c *Dialer) checkOpposite(ctx context.Context, source connector.Source) *problem.Problem {
	if _, migrates := connector.As[connector.Tapper](source); !migrates || c.job.Opposite == "" {
		return nil
	}
	back := c.job
	back.Source, back.Target = c.job.Target, c.job.Source
	back.Name = c.job.Opposite
	target, _, err := back.OpenExisting(ctx)
	if err != nil {
		return nil
	}
	target.Close()
	const cause = "the sync %s goes the other way, as after a cutover with --reverse, " +
		"so this one would overwrite newer rows"
	return problem.Newf(problem.Config, cause, c.job.Opposite).
		Fixf("swap the two locations; or run millrace drop with them swapped")
}
