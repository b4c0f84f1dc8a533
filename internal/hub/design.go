package hub

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/hub/recovery"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/repository"
)

// design is a version of the definitions, compiled.
type design struct {
	config.Definitions
	channels map[string]*channels.Spec
	// invalid has what is wrong with the channels that are left out.
	invalid map[string]error
	alerts  map[string]*alert.Alert
	// agents has, by an agent's address, the names of the locations that it serves.
	agents    map[string][]string
	queryable query.Definitions
}

// replaces reports whether a channel is gone from the design, or runs differently in it.
func (d *design) replaces(spec *channels.Spec) bool { return !spec.Equal(d.channels[spec.Name]) }

// compile returns a design with all that is valid, and the first error.
func (h *Hub) compile(defs config.Definitions) (*design, error) {
	d := &design{
		Definitions: defs,
		channels:    map[string]*channels.Spec{},
		invalid:     map[string]error{},
		alerts:      map[string]*alert.Alert{},
		agents:      map[string][]string{},
	}
	first := defs.Check(h.server.Drivers)
	for _, name := range defs.Names(config.Locations) {
		l, _, _ := defs.Location(name, h.server.Drivers)
		if remote, ok := l.(*agent.Location); ok {
			d.agents[remote.Agent] = append(d.agents[remote.Agent], name)
		}
	}
	for _, name := range defs.Names(config.Channels) {
		if spec, err := channels.Compile(h.env, defs, name); err != nil {
			first = cmp.Or(first, config.Within(config.Channels, name, err))
			d.invalid[name] = err
		} else {
			d.channels[name] = spec
		}
	}
	for _, name := range defs.Names(config.Alerts) {
		if a, err := compileAlert(defs, name); err != nil {
			first = cmp.Or(first, config.Within(config.Alerts, name, err))
		} else {
			d.alerts[name] = a
		}
	}
	var err error
	d.queryable, err = Queryable(defs, h.server.Drivers, h.env.Passes)
	h.markMigrated(d.queryable.Views)
	h.widenPolicies(d.queryable)
	return d, cmp.Or(first, err)
}

func compileAlert(defs config.Definitions, name string) (*alert.Alert, error) {
	settings, err := defs.Alert(name)
	if err != nil {
		return nil, err
	}
	a, err := alert.New(settings)
	if err != nil {
		return nil, err
	}
	for _, channel := range settings.Channels {
		if !slices.Contains(defs.Names(config.Channels), channel) {
			return nil, problem.Missing("channel", channel).Fixf("take it out of the alert's channels first")
		}
	}
	return a, nil
}

// Definitions returns the present definitions with their secrets, and their version.
func (h *Hub) Definitions() (config.Definitions, int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.design.Definitions, h.version
}

func (h *Hub) currentDesign() *design {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.design
}

// specs lists the channels that some node should run.
func (h *Hub) specs() []*channels.Spec {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.role.Dormant {
		return nil
	}
	return sortedValues(h.design.channels)
}

// refresh takes in what other nodes have changed.
func (h *Hub) refresh(ctx context.Context) error {
	last, role, err := h.stored(ctx)
	if err != nil {
		return err
	}
	pinned, err := h.pins.All(ctx)
	if err != nil {
		return err
	}
	h.mu.Lock()
	current := h.design != nil && last.Number == h.version && role == h.role
	h.pinned = pinned
	h.mu.Unlock()
	if !current {
		h.changing.Lock()
		err = h.reload(ctx)
		h.changing.Unlock()
	}
	return cmp.Or(err, h.Agents.Load(ctx))
}

// stored returns the newest version of the definitions, which is empty if there is none, and the role.
func (h *Hub) stored(ctx context.Context) (last repository.Version, role recovery.Role, _ error) {
	found, err := h.server.Repo.Versions(ctx, h.Name, math.MaxInt64, 1)
	if err != nil {
		return last, role, err
	}
	if len(found) > 0 {
		last = found[0]
	}
	role, err = h.roles.Get(ctx)
	return last, role, err
}

// reload makes the stored definitions the present ones. The caller holds h.changing.
func (h *Hub) reload(ctx context.Context) error {
	last, role, err := h.stored(ctx)
	if err != nil || h.design != nil && last.Number == h.version && role == h.role {
		return err
	}
	defs := config.Empty()
	if last.Number > 0 {
		if defs, err = config.Read(last.Text); err != nil {
			return err
		}
	}
	h.mu.Lock()
	h.role = role
	h.mu.Unlock()
	// What was valid when it was applied may not be now, as with a certificate that is gone. That stops no other
	// channel.
	next, err := h.compile(defs)
	if err != nil {
		h.log.Error(err.Error())
	}
	h.stopReplaced(next)
	h.setDesign(next, last.Number)
	h.defineQueries(context.WithoutCancel(ctx))
	h.startChannels(true)
	return nil
}

func (h *Hub) stopReplaced(next *design) {
	h.stopChannels(func(c *channels.Runner) bool { return next.replaces(c.Spec) })
}

// setDesign makes a design the present one. The channels that it lacks must have been stopped.
func (h *Hub) setDesign(next *design, version int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.design, h.version = next, version
	maps.DeleteFunc(h.runners, func(name string, _ *channels.Runner) bool { return next.channels[name] == nil })
}

func (h *Hub) defineQueries(ctx context.Context) (notes []string) {
	if h.role.Dormant {
		return h.Queries.Define(ctx, query.Definitions{})
	}
	return h.Queries.Define(ctx, h.design.queryable)
}

// exclusively calls do with the newest definitions loaded and h.changing held, while no other node changes them.
func (h *Hub) exclusively(ctx context.Context, do func() error) error {
	h.applying.Lock()
	defer h.applying.Unlock()
	return h.server.Repo.Exclusively(ctx, "hub "+h.Name, func() error {
		h.changing.Lock()
		defer h.changing.Unlock()
		if err := h.reload(ctx); err != nil {
			return err
		}
		return do()
	})
}

// isEmpty reports whether the hub has no channels and no views, either of which may have a replication slot.
func (h *Hub) isEmpty() bool {
	defs, _ := h.Definitions()
	return len(defs.Names(config.Channels))+len(defs.Names(config.Views)) == 0
}
