package channels

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/changelog/router"
	"github.com/millrace/millrace/internal/compare"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/cutover"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/scheduler"
)

// Result is what the last run of a job has found or done.
type Result struct {
	At      time.Time       `json:"at"`
	Refresh *pump.Result    `json:"refresh,omitempty"`
	Compare *compare.Result `json:"compare,omitempty"`
	Cutover *cutover.Proof  `json:"cutover,omitempty"`
	// Differs outlasts a later comparison of only some tables.
	Differs bool `json:"differs,omitempty"`
}

func (j *job) saveResult(ctx context.Context, r Result) error {
	r.At = time.Now().UTC()
	j.mu.Lock()
	j.result = r
	j.mu.Unlock()
	return j.pipeline.env.Store.results.Put(ctx, j.name, r)
}

// activate makes the slot, and lists the tables in the router. Once that is done, it only checks.
func (j *job) activate(ctx context.Context, _ Args) error {
	c := j.pipeline
	select {
	case <-c.active:
		problems, err := admin.Check(ctx, j.pump)
		for _, p := range problems {
			if p.Code != problem.Warning {
				err = cmp.Or(err, error(p))
			}
		}
		return err
	default:
	}
	err := c.recoverRouter(ctx, j)
	if err == nil {
		err = c.firstCapture(ctx, j)
	}
	if err == nil {
		c.markActive()
	}
	return err
}

// firstCapture runs the capture once, as the work of an activation.
func (l *pipeline) firstCapture(ctx context.Context, activation *job) error {
	p, own := l.capture.pump, activation.pump
	p.Hub = new(*p.Hub)
	p.Log = own.Log
	p.Progress = own.Progress
	p.Follow = false
	// The capture's figures begin with these.
	p.Hub.Alive = own.Hub.Alive
	p.Hub.Report = func(status pump.Status) {
		activation.onStatus(status)
		l.capture.onStatus(status)
	}
	defer l.capture.endRun()
	return l.runCapture(ctx, p)
}

func (j *job) capture(ctx context.Context, _ Args) error {
	p := j.pump
	p.RefreshOnGap = p.RefreshOnGap || j.skipGap.Load()
	return j.pipeline.runCapture(ctx, p)
}

func (l *pipeline) captureOptions() connector.Options {
	p := l.capture.pump
	return connector.Options{Sync: p.Name, State: p.StateDir, Shared: p.Shared, Timeout: p.Timeout}
}

func (l *pipeline) runCapture(ctx context.Context, p pump.Job) error {
	why, err := l.router.ResetIfDamaged(ctx, l.captureOptions())
	if why != "" {
		err = errors.Join(err, l.forgetInherited(ctx))
		p.Log.Warn("the router log is lost, so it is begun anew and every target is refreshed: " + why)
	}
	if err == nil {
		_, err = pump.Run(ctx, p)
	}
	return err
}

func (j *job) integrate(ctx context.Context, _ Args) error {
	p := j.pump
	p.RefreshOnGap = p.RefreshOnGap || j.skipGap.Load()
	p.ParkBacklog = j.parking.Load()
	result, err := pump.Run(ctx, p)
	j.mu.Lock()
	j.lastResults = append(j.lastResults[max(0, len(j.lastResults)-maxRuns):], result)
	j.mu.Unlock()
	if errors.Is(err, router.ErrSuperseded) {
		// Or it would take the other site's slot; it may be stopped already.
		_ = j.pipeline.capture.Command(ctx, scheduler.Suspend, nil)
		return err
	}
	// A rule may name a new column that the capture is about to find.
	if capture := j.pipeline.capture; problem.Is(err, problem.Config) && capture != nil && capture.schedule.Continuous {
		if caughtUp, _ := j.pipeline.catchUp(ctx, capture); caughtUp {
			_, err = pump.Run(ctx, p)
		}
	}
	return err
}

// refresh copies tables to a target again. It also restarts the jobs that had stopped for want of that.
func (j *job) refresh(ctx context.Context, args Args) error {
	all := !args.partial()
	c := j.pipeline
	p := j.pump
	p.Tables = args.selection()
	// A target takes the request while it is suspended, and carries it out with its backlog.
	if c.sites != nil || c.capture != nil && c.capture.stoppedByPerson() {
		if err := j.awaitFeeders(ctx); err != nil {
			return err
		}
	}
	if err := c.prepareRefresh(ctx, p.Tables, all); err != nil {
		return err
	}
	p.Hub = new(*p.Hub)
	p.Hub.CatchUp = func(ctx context.Context) (bool, error) {
		c.job(Integrate, j.location).restartAfterError(ctx, all)
		return j.catchUpPatiently(ctx)
	}
	result, err := admin.Refresh(ctx, p, args.Retype)
	if err != nil {
		return err
	}
	c.requestVerify(ctx)
	return j.saveResult(ctx, Result{Refresh: &result})
}

// prepareRefresh gets the jobs going that a refresh of some tables depends on. All means that it is of every table.
func (l *pipeline) prepareRefresh(ctx context.Context, tables rules.Selection, all bool) error {
	if l.sites != nil {
		// A copy spares the changes that its route has yet to apply.
		if caughtUp, err := l.restartAll(ctx); !caughtUp {
			return cmp.Or(err, l.blockingProblem(), error(admin.ErrStopped))
		}
		return nil
	}
	if l.capture == nil {
		return nil
	}
	switch state := l.capture.state(); {
	case state.Held() || state == scheduler.Failed:
		return admin.ErrStopped
	case state != scheduler.Error:
		return nil
	}
	var requests []connector.Request
	for _, r := range l.capture.tables() {
		if tables.Selects(r.Table) && (r.Phase == connector.Live || r.Phase == connector.Copying) {
			requests = append(requests, connector.Request{
				ID:    rand.Text(),
				Kind:  connector.Refresh,
				Table: r.Table.Name,
			})
		}
	}
	if err := admin.Post(ctx, l.capture.pump, requests...); err != nil {
		return err
	}
	l.capture.restartAfterError(ctx, all)
	if caughtUp, err := l.catchUp(ctx, l.capture); !caughtUp {
		return cmp.Or(err, error(admin.ErrStopped))
	}
	return nil
}

// restartAfterError starts a job that waits for a person, as a person has now acted.
func (j *job) restartAfterError(ctx context.Context, skipGap bool) {
	if j.state() == scheduler.Error {
		j.skipGap.Store(skipGap)
		_ = j.Command(ctx, scheduler.Run, nil) // it shows in the state
	}
}

func (j *job) compare(ctx context.Context, args Args) error {
	if err := j.awaitFeeders(ctx); err != nil {
		return err
	}
	began := time.Now()
	p := j.pump
	p.Tables = p.Tables.Only(args.selection())
	p.Hub = new(*p.Hub)
	var queued atomic.Bool
	p.Hub.CatchUp = func(ctx context.Context) (bool, error) {
		caughtUp, err := j.catchUpPatiently(ctx)
		queued.Store(!caughtUp)
		return caughtUp, err
	}
	found, err := admin.Compare(ctx, p, admin.Comparison{Quick: args.Quick, Repair: args.Repair})
	if err != nil {
		return err
	}
	run := runOf(found, args, began)
	if err := j.addRun(ctx, run); err != nil {
		return err
	}
	line := fmt.Sprintf("compared %s: %d differed, %d were repaired", change.RowCount(run.Rows), run.Differences,
		run.Repaired)
	j.mu.Lock()
	differs := j.result.Differs
	j.mu.Unlock()
	switch {
	case found.Equal:
		p.Log.Info(line + ". The copy is right")
		differs = differs && run.Partial
	case queued.Load():
		p.Log.Warn(line + ". That need not be damage: changes are still queued behind a job that is in ERROR")
	default:
		p.Log.Warn(line + ". The copy differs")
		differs = true
	}
	return j.saveResult(ctx, Result{Compare: found, Differs: differs})
}

func (j *job) cutover(ctx context.Context, args Args) error {
	plan, _ := args.plan() // it was checked
	plan.Job = j.pump
	plan.Tables = plan.Tables.Only(args.selection())
	proof, err := cutover.Run(ctx, plan)
	if err != nil && !errors.Is(err, cutover.ErrDiffers) {
		// People are waiting for this one, so it is not tried again behind their backs.
		p := *problem.From(err)
		p.Quotes = p.Private()
		p.Code = problem.Failed
		return &p
	}
	return j.saveResult(ctx, Result{Cutover: proof})
}
