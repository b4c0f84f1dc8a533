package channels

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
)

// Copy is a table that a change would have copied.
type Copy struct {
	Channel string `json:"channel"`
	Target  string `json:"target"`
	admin.Copy
}

// Leave is a source that a channel no longer reads, as the channel is changed or removed.
type Leave struct {
	Channel string `json:"channel"`
	Source  string `json:"source"`

	label string
}

// KeptNote tells what stays behind if a source is left without dropping anything.
func (l Leave) KeptNote(env *Env) string {
	const format = "%s has left its state, and in %s any slot and publication named after %s. " +
		"Define it again to go on, or to drop them"
	return fmt.Sprintf(format, l.Channel, l.Source, env.SyncName(l.Channel, l.label))
}

// find returns the source with the same label and address as another, or nil.
func (s *Spec) find(other *source) *source {
	for _, own := range s.sources {
		if own.label == other.label && own.address == other.address {
			return own
		}
	}
	return nil
}

// continuation returns the source that shares its state with a source of another spec, or nil. The sites of a mesh
// begin together, so none of them goes on unless all do.
func (s *Spec) continuation(other *Spec, of *source) *source {
	if s == nil {
		return nil
	}
	if s.sites != nil || other.sites != nil {
		bothMeshes := s.sites != nil && other.sites != nil
		isNew := func(own *source) bool { return other.find(own) == nil }
		if !bothMeshes || len(s.sources) != len(other.sources) || slices.ContainsFunc(s.sources, isNew) {
			return nil
		}
	}
	return s.find(of)
}

// Leaves lists the sources that the next spec no longer reads. Next is nil if the channel is removed.
func (s *Spec) Leaves(next *Spec) (leaves []Leave, _ error) {
	for _, from := range s.sources {
		becomesOnlySource := next != nil && next.sources[0].label == "" && next.sources[0].address == from.address
		if becomesOnlySource && s.sites == nil && from.label != "" {
			return nil, errors.New("its tables have the column _source, which one source alone does not get. " +
				"Fix: give it source_column: " + cmp.Or(s.settings.SourceColumn, "plain"))
		}
		if next.continuation(s, from) == nil {
			leaves = append(leaves, Leave{s.Name, from.address, from.label})
		}
	}
	return leaves, nil
}

// PlanCopies asks the sources which tables would be copied if this spec replaced another, which may be nil.
func (s *Spec) PlanCopies(ctx context.Context, env *Env, old *Spec) (copies []Copy, notes []string) {
	for _, from := range s.sources {
		if s.sites != nil {
			const rule = " only if it is empty there, or if another site is the seed"
			notes = append(notes, s.Name+" copies a table to "+from.from+rule)
			continue
		}
		before := old.continuation(s, from)
		for _, r := range from.routes {
			found, err := admin.Copies(ctx, before.jobLike(r), s.previewJob(env, from, r), r.TargetDriver.Permanent)
			if err != nil {
				notes = append(notes, "cannot tell what "+s.Name+" would copy: "+err.Error())
				break
			}
			for _, c := range found {
				copies = append(copies, Copy{s.Name, r.To, c})
				for _, note := range c.Notes {
					notes = append(notes, s.Name+" to "+r.To+", "+note)
				}
			}
		}
	}
	return copies, notes
}

// previewJob returns the job of a route, for a look at its source while somebody waits.
func (s *Spec) previewJob(env *Env, from *source, r config.Route) pump.Job {
	r.Job.Name = env.SyncName(s.Name, from.label)
	r.Job.Timeout = InteractiveTimeout
	r.Job.Log = env.Logger("")
	return r.Job
}

// jobLike returns the job of the route to the same target as r, or nil. The source may be nil.
func (s *source) jobLike(r config.Route) *pump.Job {
	if s == nil {
		return nil
	}
	for i, own := range s.routes {
		if own.To == r.To && own.Job.Target.Address() == r.Job.Target.Address() {
			return &s.routes[i].Job
		}
	}
	return nil
}
