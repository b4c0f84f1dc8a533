package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/repository"
)

// Slots says what becomes of all that a channel has made in a source that it no longer reads.
type Slots string

// The choices. Without one, such a change is refused.
const (
	Drop Slots = "drop"
	Keep Slots = "keep"
)

// Edit is a change of definitions.
type Edit struct {
	Author string
	// Next returns the new definitions from the present ones.
	Next func(config.Definitions) config.Definitions
	// Local means that they come from the server's administrator, and so may use all that is on the server.
	Local bool
	Slots Slots
	// Version, unless it is zero, has to be the present one.
	Version int64
}

// Plan is what an Edit does.
type Plan struct {
	Version int64            `json:"version" doc:"After apply the new one, and else the present one"`
	Changes []config.Change  `json:"changes"`
	Copies  []channels.Copy  `json:"copies,omitempty" doc:"Only in a plan"`
	Leaves  []channels.Leave `json:"leaves,omitempty" doc:"The sources that channels no longer read"`
	Breaks  []Break          `json:"breaks,omitempty" doc:"The views that would stop working"`
	Notes   []string         `json:"notes,omitempty"`

	Diff string `json:"diff,omitempty" doc:"Only in a plan: the change of the exported YAML, as a unified diff"`
}

// ErrConflict means that a change cannot be made to the hub as it stands.
var ErrConflict = errors.New("nothing was changed")

// prepare checks an edit, and returns its plan with the designs before and after it.
func (h *Hub) prepare(e Edit) (plan Plan, was, next *design, err error) {
	h.mu.Lock()
	was, plan.Version = h.design, h.version
	h.mu.Unlock()
	if e.Version != 0 && e.Version != plan.Version {
		return plan, nil, nil, fmt.Errorf("%w, as the definitions are at version %d by now. Fix: plan again",
			ErrConflict, plan.Version)
	}
	defs, err := e.Next(was.Definitions).Restored(was.Definitions)
	if err == nil && !e.Local {
		err = was.Confine(defs, h.server.Allowed, h.server.Drivers)
	}
	if err == nil {
		next, err = h.compile(defs)
	}
	if err == nil {
		err = h.Queries.Check(h.ctx, next.queryable)
	}
	if err != nil {
		return plan, nil, nil, err
	}
	plan.Changes = was.Changes(defs)
	if plan.Notes, err = h.changedMeanings(h.ctx, was, next); err != nil {
		return plan, nil, nil, err
	}
	for _, name := range was.Names(config.Channels) {
		old, now := was.channels[name], next.channels[name]
		if old == nil {
			if now == nil { // it was invalid, so its source is not known
				plan.Leaves = append(plan.Leaves, channels.Leave{Channel: name, Source: "its source"})
			}
			continue
		}
		leaves, err := old.Leaves(now)
		if err != nil {
			return plan, nil, nil, config.Within(config.Channels, name, err)
		}
		plan.Leaves = append(plan.Leaves, leaves...)
	}
	return plan, was, next, nil
}

// Plan changes nothing. It asks the sources which tables would be copied.
func (h *Hub) Plan(ctx context.Context, e Edit) (Plan, error) {
	plan, was, next, err := h.prepare(e)
	if err == nil {
		err = h.verify(ctx, e, &plan, was, next)
	}
	if err != nil {
		return plan, err
	}
	breaks, notes := h.brokenByChannels(ctx, was, next)
	plan.Breaks = append(plan.Breaks, breaks...)
	plan.Notes = append(plan.Notes, notes...)
	plan.Diff = udiff.Unified("before", "after", string(was.Redacted().Text()), string(next.Redacted().Text()))
	for _, spec := range sortedValues(next.channels) {
		if was.replaces(spec) {
			copies, notes := spec.PlanCopies(ctx, h.env, was.channels[spec.Name])
			plan.Copies = append(plan.Copies, copies...)
			plan.Notes = append(plan.Notes, notes...)
		}
	}
	return plan, nil
}

// Apply stores a new version, and starts and stops jobs to match it.
func (h *Hub) Apply(ctx context.Context, e Edit) (plan Plan, err error) {
	err = h.exclusively(ctx, func() (err error) {
		plan, err = h.apply(ctx, e)
		return err
	})
	if err == nil && len(plan.Changes) > 0 {
		h.awaitStart(ctx)
	}
	return plan, err
}

// apply is Apply for a caller that is in h.exclusively.
func (h *Hub) apply(ctx context.Context, e Edit) (Plan, error) {
	plan, was, next, err := h.prepare(e)
	if err != nil || len(plan.Changes)+len(was.invalid) == 0 {
		return plan, err
	}
	if h.ctx.Err() != nil {
		return plan, problem.Newf(problem.Transient, "the hub is stopping")
	}
	if err := h.verify(ctx, e, &plan, was, next); err != nil {
		return plan, err
	}
	if h.role.Dormant {
		plan.Leaves = nil // their slots are the primary's
	} else if len(plan.Leaves) > 0 && e.Slots == "" {
		l := plan.Leaves[0]
		return plan, fmt.Errorf("%w, as the channel %s would no longer read %s, which may keep a slot and its log "+
			"for it. Fix: apply with --slots drop to remove that, or with --slots keep to leave it", ErrConflict,
			l.Channel, l.Source)
	}
	release, err := h.lockChangedChannels(ctx, was, next)
	if err != nil {
		return plan, err
	}
	defer release()
	// A client that hangs up must not leave this half done.
	ctx = context.WithoutCancel(ctx)
	h.stopReplaced(next)
	defer h.startChannels(true)
	if err := h.leaveSources(ctx, e, &plan, was, next); err != nil {
		return plan, err
	}
	plan.Version, err = h.storeVersion(ctx, e.Author, next)
	if err == nil {
		plan.Notes = append(plan.Notes, h.defineQueries(ctx)...)
		err = h.pinHere(ctx, was)
	}
	return plan, err
}

// leaveSources drops or keeps what the stopped channels have in the sources that they leave, and adds notes to the
// plan. If a drop fails, it stores the removal of the channels that have lost their state by then, and no other change.
func (h *Hub) leaveSources(ctx context.Context, e Edit, plan *Plan, was, next *design) error {
	remaining := was.Definitions
	var removed []string
	for _, name := range was.Names(config.Channels) {
		leaves := slices.DeleteFunc(slices.Clone(plan.Leaves), func(l channels.Leave) bool { return l.Channel != name })
		if len(leaves) == 0 {
			continue
		}
		notes, err := h.leave(ctx, leaves, was.channels[name], next.channels[name], e.Slots)
		for _, note := range notes {
			h.server.Record(repository.Event{Hub: h.Name, Kind: repository.Audit, Actor: e.Author, Message: note})
		}
		plan.Notes = append(plan.Notes, notes...)
		if err != nil {
			const format = "the channel %s stays, as its slot could not be dropped (--slots keep would leave that): %w"
			err = fmt.Errorf(format, name, err)
			if len(removed) == 0 {
				return err
			}
			rest, _ := h.compile(remaining) // what is wrong in it shows in the status
			_, failed := h.storeVersion(ctx, e.Author, rest)
			err = fmt.Errorf("%s was removed, and nothing else was changed: %w", strings.Join(removed, " and "), err)
			return errors.Join(err, failed)
		}
		if next.channels[name] == nil {
			remaining = remaining.Without(config.Channels, name)
			removed = append(removed, name)
		}
	}
	return nil
}

// leave drops or keeps what one channel has in some sources. Old is nil if the channel was invalid, and next if it is
// removed.
func (h *Hub) leave(
	ctx context.Context, leaves []channels.Leave, old, next *channels.Spec, slots Slots,
) (notes []string, _ error) {
	if slots == Keep {
		for _, l := range leaves {
			notes = append(notes, l.KeptNote(h.env))
		}
		return notes, nil
	}
	if old == nil {
		return nil, errors.New("its definition cannot be read")
	}
	c, err := h.openChannel(ctx, old)
	if err != nil {
		return nil, err
	}
	defer c.Cancel()
	notes, err = c.Drop(ctx, leaves, next)
	if err == nil && next == nil {
		err = h.pins.Delete(ctx, old.Name)
	}
	return notes, err
}

// storeVersion makes a design the present one, and returns its version. The channels that it changes must have been
// stopped.
func (h *Hub) storeVersion(ctx context.Context, author string, next *design) (int64, error) {
	was, version := h.Definitions()
	var words []string
	for _, c := range was.Changes(next.Definitions) {
		words = append(words, c.String())
	}
	if len(words) > 0 {
		v := repository.Version{
			Number: version + 1,
			Author: author,
			At:     time.Now(),
			Note:   strings.Join(words, ", "),
			Text:   next.Text(),
		}
		if err := h.server.Repo.AddVersion(ctx, h.Name, v); err != nil {
			return version, err
		}
		h.server.Record(repository.Event{
			Hub:     h.Name,
			Kind:    repository.Audit,
			Actor:   author,
			Message: fmt.Sprintf("version %d: %s", v.Number, v.Note),
		})
		version = v.Number
	}
	h.setDesign(next, version)
	return version, nil
}
