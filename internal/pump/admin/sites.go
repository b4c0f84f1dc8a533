package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/mesh/ledger"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/inspect"
)

// Sites is the routes of a mesh, from each site to each other. Its methods need no running pump.
type Sites []pump.Job

// visit opens each site once. It goes on past a site that fails.
func (m Sites) visit(ctx context.Context, do func(job pump.Job, site *mesh.Site) error) error {
	var errs []error
	visited := map[string]bool{}
	for _, job := range m {
		if visited[job.Mesh.From] {
			continue
		}
		visited[job.Mesh.From] = true
		site, err := job.Mesh.Open(ctx, job.Options(job.Target))
		if err == nil {
			err = do(job, site)
			site.Close()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Conflicts lists the newest first.
func (m Sites) Conflicts(ctx context.Context, f ledger.LoserFilter) ([]mesh.Conflict, error) {
	all := []mesh.Conflict{}
	err := m.visit(ctx, func(_ pump.Job, site *mesh.Site) error {
		some, err := site.Conflicts(ctx, f)
		all = append(all, some...)
		return err
	})
	slices.SortFunc(all, func(a, b mesh.Conflict) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID)) })
	return all[:min(len(all), f.Limit)], err
}

// Restore writes a conflict's losing row again.
func (m Sites) Restore(ctx context.Context, id string) error {
	var found bool
	var restoreErr error
	visitErr := m.visit(ctx, func(_ pump.Job, site *mesh.Site) error {
		if !found {
			found, restoreErr = site.Restore(ctx, id)
		}
		return nil
	})
	if found {
		return restoreErr
	}
	if err := cmp.Or(restoreErr, visitErr); err != nil {
		return err
	}
	return noConflict(id)
}

func noConflict(id string) error {
	return problem.Newf(problem.NotFound, "there is no conflict %q", id).Fixf("see millrace conflict list")
}

// OpenConflicts counts those that were neither restored nor dismissed.
func (m Sites) OpenConflicts(ctx context.Context) (open int, err error) {
	err = m.visit(ctx, func(job pump.Job, site *mesh.Site) error {
		count, err := site.OpenLosers(ctx, job.Mesh.ID)
		open += count
		return err
	})
	return open, err
}

// AllConflicts stands for the id of every conflict.
const AllConflicts = "all"

// Dismiss accepts that a conflict's row has lost. It can still be restored.
func (m Sites) Dismiss(ctx context.Context, id string) error {
	if id == AllConflicts {
		id = ""
	} else if found, err := m.Conflicts(ctx, ledger.LoserFilter{ID: id, Limit: 1}); len(found) == 0 || id == "" {
		return cmp.Or(err, noConflict(id))
	}
	return m.visit(ctx, func(job pump.Job, site *mesh.Site) error { return site.DismissLosers(ctx, job.Mesh.ID, id) })
}

// Drop removes the ledgers. Unless they are the caller's own, it leaves those that are in use.
func (m Sites) Drop(ctx context.Context, own bool) error {
	return m.visit(ctx, func(job pump.Job, site *mesh.Site) error {
		if routes, err := site.Routes(ctx, job.Mesh.ID); err != nil || len(routes) > 0 && !own {
			return err
		}
		return site.DropLedger(ctx, job.Mesh.ID)
	})
}

// Create readies the sites, unless they cannot begin: each gets a ledger, and the tables that only others have.
func (m Sites) Create(ctx context.Context) error {
	warn := pump.NewDialer(m[0]).Warn
	problems, err := m.Check(ctx, false)
	if err != nil {
		return err
	}
	if err := inspect.Admit(problems, warn); err != nil {
		return err
	}
	err = m.visit(ctx, func(job pump.Job, site *mesh.Site) error { return site.CreateLedger(ctx, job.Mesh.ID) })
	if err != nil {
		return err
	}
	// A table is best made after one of the same engine, so those routes go first.
	for _, sameEngine := range []bool{true, false} {
		for _, job := range m {
			if (job.Mesh.FromTraits == job.Mesh.ToTraits) != sameEngine {
				continue
			}
			if err := createTables(ctx, job); err != nil {
				return err
			}
		}
	}
	// Only now can the way back from a table that was made be checked.
	if problems, err = m.checkRoutes(ctx); err != nil {
		return err
	}
	return inspect.Admit(problems, warn)
}

// createTables gives a route's target the selected tables that it lacks.
func createTables(ctx context.Context, job pump.Job) error {
	c := pump.NewDialer(job)
	ends, err := c.Connect(ctx)
	if err != nil {
		return err
	}
	defer ends.Close()
	inspector := c.Inspector(ends)
	defs, err := inspector.Selected(ctx)
	if err != nil {
		return err
	}
	if err := inspector.Destinations(ctx, newCopies(defs)); err != nil {
		return err
	}
	return ends.Target.Prepare(ctx, defs)
}

func newCopies(defs []*change.Table) (records []*connector.Record) {
	for _, def := range defs {
		records = append(records, &connector.Record{Phase: connector.Copying, Table: def})
	}
	return records
}
