package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/repository"
)

// Slots is what becomes of all that a channel has made in a source that it no longer reads.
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
	Version int64           `json:"version" doc:"After apply the new one, and else the present one"`
	Changes []config.Change `json:"changes"`
	Copies  []Copy          `json:"copies,omitempty" doc:"Only in a plan"`
	Leaves  []Leave         `json:"leaves,omitempty" doc:"The sources that channels no longer read"`
	Notes   []string        `json:"notes,omitempty"`
	Diff    string          `json:"diff,omitempty" doc:"Only in a plan: the change of the exported YAML, as a unified diff"`
}

// Copy is a table that a change would have copied.
type Copy struct {
	Channel string `json:"channel"`
	Target  string `json:"target"`
	pump.Copy
}

// Leave is a channel that is removed, or given another source.
type Leave struct {
	Channel string `json:"channel"`
	Source  string `json:"source"`
}

// ErrConflict means that a change cannot be made to the hub as it stands.
var ErrConflict = errors.New("nothing was changed")

func (h *Hub) prepare(e Edit) (plan Plan, was, next *design, err error) {
	h.mu.Lock()
	was, plan.Version = h.design, h.version
	h.mu.Unlock()
	if e.Version != 0 && e.Version != plan.Version {
		return plan, nil, nil, fmt.Errorf("%w, as the definitions are at version %d by now. Fix: plan again", ErrConflict, plan.Version)
	}
	defs, err := e.Next(was.Definitions).Restored(was.Definitions)
	if err == nil && !e.Local {
		err = was.Confine(defs, h.server.Allowed, h.server.Drivers)
	}
	if err == nil {
		next, err = h.compile(defs)
	}
	if err != nil {
		return plan, nil, nil, err
	}
	plan.Changes = was.Changes(defs)
	for _, name := range was.Names(config.Channels) {
		if old, now := was.channels[name], next.channels[name]; old == nil && now == nil {
			plan.Leaves = append(plan.Leaves, Leave{name, "its source"})
		} else if old != nil && (now == nil || old.source() != now.source()) {
			plan.Leaves = append(plan.Leaves, Leave{name, old.source()})
		}
	}
	return plan, was, next, nil
}

// Plan changes nothing. It asks the sources which tables would be copied.
func (h *Hub) Plan(ctx context.Context, e Edit) (Plan, error) {
	plan, was, next, err := h.prepare(e)
	if err != nil {
		return plan, err
	}
	plan.Diff = udiff.Unified("before", "after", string(was.Redacted().Text()), string(next.Redacted().Text()))
	for _, b := range byKey(next.channels) {
		old := was.channels[b.name]
		if old != nil && old.print == b.print {
			continue
		}
		for _, r := range b.routes {
			var before *pump.Job
			if old != nil && old.source() == b.source() {
				if at := slices.IndexFunc(old.routes, func(o config.Route) bool { return o.To == r.To && o.Job.Target.Address() == r.Job.Target.Address() }); at >= 0 {
					before = &old.routes[at].Job
				}
			}
			r.Job.Name, r.Job.Timeout, r.Job.Log = h.syncName(b.name), trialTimeout, h.log
			copies, err := pump.Copies(ctx, before, r.Job)
			if err != nil {
				plan.Notes = append(plan.Notes, "cannot tell what "+b.name+" would copy: "+err.Error())
				break
			}
			for _, c := range copies {
				plan.Copies = append(plan.Copies, Copy{b.name, r.To, c})
			}
		}
	}
	return plan, nil
}

// Apply stores a new version, and starts and stops jobs to match it.
func (h *Hub) Apply(ctx context.Context, e Edit) (Plan, error) {
	h.changing.Lock()
	defer h.changing.Unlock()
	plan, was, next, err := h.prepare(e)
	if err != nil || len(plan.Changes)+len(was.broken) == 0 {
		return plan, err
	} else if h.life.Err() != nil {
		return plan, connector.Problemf(connector.Transient, "the hub is stopping")
	} else if len(plan.Leaves) > 0 && e.Slots == "" {
		l := plan.Leaves[0]
		return plan, fmt.Errorf("%w, as the channel %s would no longer read %s, which may keep a slot and its log for it. Fix: apply with --slots drop to remove that, or with --slots keep to leave it", ErrConflict, l.Channel, l.Source)
	}
	// A client that hangs up must not leave this half done.
	ctx = context.WithoutCancel(ctx)
	h.stopChannels(func(c *channel) bool { return next.channels[c.name] == nil || next.channels[c.name].print != c.print })
	defer h.startChannels(true)
	left, gone := was.Definitions, []string{}
	for _, l := range plan.Leaves {
		notes, err := h.leave(ctx, l, was.channels[l.Channel], next.channels[l.Channel] == nil, e.Slots)
		for _, note := range notes {
			h.server.Record(repository.Event{Hub: h.Name, Kind: repository.Audit, Actor: e.Author, Message: note})
		}
		if plan.Notes = append(plan.Notes, notes...); err != nil {
			err = fmt.Errorf("the channel %s stays, as its slot could not be dropped (--slots keep would leave that): %w", l.Channel, err)
			if len(gone) == 0 {
				return plan, err
			}
			// Those that have lost their state cannot stay.
			rest, _ := h.compile(left) // what is wrong in it shows in the status
			_, failed := h.adopt(ctx, e.Author, rest)
			return plan, errors.Join(fmt.Errorf("%s was removed, and nothing else was changed: %w", strings.Join(gone, " and "), err), failed)
		} else if next.channels[l.Channel] == nil {
			left, gone = left.Without(config.Channels, l.Channel), append(gone, l.Channel)
		}
	}
	plan.Version, err = h.adopt(ctx, e.Author, next)
	return plan, err
}

// adopt makes some definitions the present ones, and returns their version. The channels that they change are stopped.
func (h *Hub) adopt(ctx context.Context, author string, next *design) (int64, error) {
	was, version := h.Definitions()
	var words []string
	for _, c := range was.Changes(next.Definitions) {
		words = append(words, c.String())
	}
	if len(words) > 0 {
		v := repository.Version{Number: version + 1, Author: author, At: time.Now(), Note: strings.Join(words, ", "), Text: next.Text()}
		if err := h.server.Repo.AddVersion(ctx, h.Name, v); err != nil {
			return version, err
		}
		h.server.Record(repository.Event{Hub: h.Name, Kind: repository.Audit, Actor: author, Message: fmt.Sprintf("version %d: %s", v.Number, v.Note)})
		version = v.Number
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.design, h.version = next, version
	for name := range h.channels {
		if next.channels[name] == nil {
			delete(h.channels, name)
		}
	}
	return version, nil
}

// leave drops or keeps what a stopped channel has in its source, and if it is gone for good in its targets and in the hub.
func (h *Hub) leave(ctx context.Context, l Leave, b *blueprint, gone bool, slots Slots) (notes []string, _ error) {
	if slots == Keep {
		return []string{fmt.Sprintf("%s has left its state, and in %s any slot and publication named after %s. Define it again to go on, or to drop them", l.Channel, l.Source, h.syncName(l.Channel))}, nil
	} else if b == nil {
		return nil, errors.New("its definition cannot be read")
	}
	c, err := h.openChannel(ctx, b)
	if err != nil {
		return nil, err
	}
	defer c.end()
	for _, j := range c.jobs {
		if j.kind != Capture && (j.kind != Integrate || !gone) {
			continue
		}
		removed, err := pump.Drop(ctx, j.pump)
		for _, thing := range removed {
			notes = append(notes, l.Channel+" has removed "+thing)
		}
		if err != nil && j.kind == Capture {
			return notes, err
		} else if err != nil {
			notes = append(notes, l.Channel+" has left its state in "+j.location+": "+err.Error())
		}
	}
	if !gone {
		return notes, os.RemoveAll(c.routerDir())
	}
	err = errors.Join(os.RemoveAll(c.dir), h.paused.Delete(ctx, c.name), h.held.Delete(ctx, c.name))
	statuses, failed := h.statuses.All(ctx)
	for name := range statuses {
		if strings.HasPrefix(name, c.name+".") {
			err = errors.Join(err, h.statuses.Delete(ctx, name), h.results.Delete(ctx, name), h.runs.Delete(ctx, name), h.parked.Delete(ctx, name), h.positions.Delete(ctx, name))
		}
	}
	return notes, errors.Join(err, failed)
}
