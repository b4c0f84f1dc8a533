package admin

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/compare"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/rules"
)

// Comparison is what Compare is asked for.
type Comparison struct {
	Quick, Repair bool
	// Each, if set, is called with every key that differs before any repair.
	Each func(compare.Difference) error
}

// Compare finds how a job's target differs from its source. After a repair, the counts are of what was found, and Equal
// tells whether anything is left.
//
// A repair takes up to three rounds. The first writes the rows that differ. The second copies the tables that still
// differ, and the third only compares those again.
func Compare(ctx context.Context, job pump.Job, c Comparison) (*compare.Result, error) {
	if c.Repair && job.Mesh != nil {
		return nil, problem.Newf(problem.Config, "a comparison cannot tell which site is right").
			Fixf("name that one, with millrace refresh --from")
	}
	found, repaired, err := c.round(ctx, job, true)
	if err != nil {
		return found, err
	}
	for next := (Comparison{Repair: true}); len(repaired) > 0; next.Repair = false {
		job.Tables = job.Tables.Named(repaired)
		var left *compare.Result
		if left, repaired, err = next.round(ctx, job, false); err != nil {
			return nil, err
		}
		noteRepaired(found, left)
	}
	return found, nil
}

// noteRepaired updates the first round's result by what a later round has left.
func noteRepaired(found, left *compare.Result) {
	leftIn := map[change.Name]*compare.TableResult{}
	for _, t := range left.Tables {
		leftIn[t.Table] = t
	}
	found.Equal = true
	for _, t := range found.Tables {
		if now := leftIn[t.Table]; now != nil {
			t.Repaired = max(0, t.Differences()-now.Differences())
			t.Equal = now.Equal
		}
		found.Equal = found.Equal && t.Equal
	}
}

// round compares once, and lists the tables that it has then had repaired.
func (c Comparison) round(
	ctx context.Context, job pump.Job, first bool,
) (found *compare.Result, repaired []change.Name, err error) {
	a, err := openAudit(ctx, job, c.Repair || !first)
	if err != nil {
		return nil, nil, err
	}
	defer a.Close()
	a.Each = c.Each
	if found, err = a.Run(ctx, c.Quick); err == nil && first {
		found.Others, err = a.Others(ctx)
	}
	if err != nil || found.Equal {
		return found, nil, err
	}
	if !c.Repair {
		a.Explain(found)
		return found, nil, nil
	}
	repaired, err = a.repair(ctx, found, first)
	return found, repaired, err
}

// Explain logs why a copy may differ without being damaged.
func (a *Audit) Explain(found *compare.Result) {
	if len(a.Records) > 0 && a.CatchUp == nil && a.job.Hub == nil {
		a.Log.Info("no sync is running, so changes since its last run count as differences")
	}
	for _, t := range found.Tables {
		t.Unsynced = !t.Equal && a.unsynced(t.Table)
		if t.Unsynced {
			a.Log.Info(t.Name + " is not among the sync's tables. Sync it, or leave it out with --exclude")
		}
	}
}

// unsynced reports whether there is a sync, and it does not keep a table current.
func (a *Audit) unsynced(name change.Name) bool {
	return len(a.Records) > 0 && !isSynced(a.Records[name])
}

// repair has the sync write the rows that differ, and lists their tables.
func (a *Audit) repair(ctx context.Context, found *compare.Result, byKeys bool) (tables []change.Name, _ error) {
	var requests []connector.Request
	for _, t := range found.Tables {
		if t.Equal || a.unsynced(t.Table) {
			continue
		}
		request, err := a.repairRequest(t, byKeys)
		if err != nil {
			return nil, err
		}
		requests = append(requests, request)
		tables = append(tables, t.Table)
	}
	if len(a.Records) == 0 {
		return tables, a.copyOnce(ctx, tables)
	}
	a.Explain(found)
	if len(requests) == 0 {
		return nil, nil
	}
	if done, err := a.submit(ctx, requests...); done || err != nil {
		return tables, err
	}
	return tables, a.runSync(ctx)
}

// repairRequest asks for single rows where it may and can, and otherwise for a new copy.
func (a *Audit) repairRequest(t *compare.TableResult, byKeys bool) (connector.Request, error) {
	refresh := connector.Request{Kind: connector.Refresh, Table: t.Table}
	r := a.Records[t.Table]
	if r == nil {
		return refresh, nil
	}
	if a.job.Hub == nil && !bytes.Equal(r.Table.Rule, a.defs[t.Table].Rule) {
		const cause = "the file has other rules for %s than the sync last ran with"
		return refresh, problem.Newf(problem.Config, cause, t.Name).Fixf("run millrace sync first")
	}
	if !byKeys || rules.IsPolled(r) || t.Keys == nil || t.Keys.Len() == 0 {
		return refresh, nil
	}
	return connector.Request{Kind: connector.Repair, Table: t.Table, Keys: t.Keys.Encode(nil)}, nil
}

// copyOnce repairs tables that no sync keeps, by a sync that leaves nothing behind.
func (a *Audit) copyOnce(ctx context.Context, names []change.Name) error {
	if a.job.Hub != nil {
		return ErrStopped
	}
	// The other sync's rules may keep from the target what a plain copy would bring.
	if len(a.otherSyncs) > 0 {
		other := a.otherSyncs[0]
		return problem.Newf(problem.Config, "the target is kept by the sync %s, and only that may repair it", other).
			Fixf("give its --config, or add --name %s. For tables of another source, run millrace sync --overwrite",
				other)
	}
	job := a.job
	job.Tables = job.Tables.Named(names)
	job.Overwrite = true
	job.Rules = append(slices.Clone(job.Rules), rules.Rule{Pattern: "*", Polling: rules.Polling{Method: rules.Hash}})
	a.ends.Target.ReleaseFile()
	_, err := pump.Run(ctx, job)
	_, dropErr := pump.Drop(context.WithoutCancel(ctx), job)
	return errors.Join(err, dropErr)
}
