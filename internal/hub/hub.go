package hub

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/hub/agents"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/hub/history"
	"github.com/millrace/millrace/internal/hub/recovery"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/repository"
)

// Hub is one set of definitions, and the jobs that they give. It may be used from several goroutines.
type Hub struct {
	Name    string
	Queries *query.Service
	History *history.History
	Agents  *agents.Registry

	server *Server
	env    *channels.Env
	log    *slog.Logger
	alarms *alert.Tracker
	roles  recovery.RoleStore
	// pins has, by channel, the only node that may run a channel with local files.
	pins repository.Facts[string]

	// releasedVersion is the last version of the definitions whose views are in the SQL of the last release, or 0.
	releasedVersion int64
	// migrated has the queries of the views as the upgrade from the last release has left them.
	migrated atomic.Pointer[map[string]string]

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// The locks are taken in this order. applying is held while the other nodes are kept from changing the definitions.
	applying sync.Mutex
	// changing is held while definitions or channels are replaced.
	changing sync.Mutex
	started  bool
	// mu is held only to read or set the fields below. But for pinned and remote, setting them takes changing too.
	mu      sync.Mutex
	design  *design
	version int64
	role    recovery.Role
	// runners has the channels of this node, and startErrors why others could not be started.
	runners     map[string]*channels.Runner
	startErrors map[string]error
	// locks has the channels whose locks this node holds in a cluster.
	locks map[string]*repository.Lease
	// pinned is the last that was read of pins, and remote of the other nodes' channels.
	pinned map[string]string
	remote map[string]remoteReport
}

// newHub returns a hub that has loaded nothing yet.
func (s *Server) newHub(name string) *Hub {
	h := &Hub{
		Name:        name,
		server:      s,
		log:         s.logger(name, ""),
		roles:       recovery.NewRoleStore(s.Repo, name),
		pins:        repository.NewFacts[string](s.Repo, name, "pin").Watched(),
		runners:     map[string]*channels.Runner{},
		startErrors: map[string]error{},
		locks:       map[string]*repository.Lease{},
	}
	h.ctx, h.cancel = context.WithCancel(s.ctx)
	h.alarms = alert.NewTracker(s.Repo, name, s.Record, channels.WarnOnce(h.log))
	h.Agents = agents.New(h.ctx, agents.Options{
		Hub:     name,
		Repo:    s.Repo,
		Log:     h.log,
		Record:  s.Record,
		Dormant: h.dormant,
	})
	h.env = &channels.Env{
		Hub:     name,
		Node:    s.Node,
		State:   s.State,
		Dir:     filepath.Join(s.State, "hubs", name),
		Secret:  s.secret,
		Repo:    s.Repo,
		Store:   channels.NewStore(s.Repo, name),
		Drivers: s.Drivers,
		Passes:  s.Passes,
		Role:    h.currentRole,
		Logger:  func(job string) *slog.Logger { return s.logger(name, job) },
		Record:  s.Record,
	}
	if s.Passes == nil {
		h.env.Passes = h.Agents.PassForJob
	}
	h.History = history.New(history.Options{Repo: s.Repo, Hub: name, Node: s.Node, UpSince: s.upSince})
	queries := query.Options{
		History: h.History,
		MaskKey: s.maskKey(name),
		Limits:  cmp.Or(s.Limits, query.DefaultLimits),
		Name:    name,
		ID:      h.env.SyncName("hub", ""),
		Folder:  filepath.Join(h.env.Dir, ".queries"),
		Engine:  s.Engine,
		Drivers: s.Drivers,
		Log:     h.log,
	}
	if c := s.cluster; c != nil {
		h.env.LogStore, h.env.LogFiles = c.LogStore, c.Files
		queries.Node = c.CacheName
	}
	h.Queries = query.New(queries)
	return h
}

// openHub loads a hub, and adds it to the server. The caller holds s.naming.
func (s *Server) openHub(ctx context.Context, name string) error {
	h := s.newHub(name)
	err := h.alarms.Load(ctx)
	if err == nil && s.Recovery {
		err = h.makeDormant(ctx)
	}
	if err == nil {
		err = s.Repo.Exclusively(ctx, "upgrade", func() error { return h.upgradeStoredViews(ctx) })
	}
	if err == nil {
		err = h.refresh(ctx)
	}
	if err != nil {
		h.stop()
		return err
	}
	s.mu.Lock()
	s.hubs[name] = h
	s.mu.Unlock()
	if s.started {
		h.start()
	}
	return nil
}

func (h *Hub) start() {
	h.changing.Lock()
	defer h.changing.Unlock()
	h.started = true
	h.startChannels(false)
	h.running.Go(h.monitor)
	h.running.Go(func() {
		warn := channels.WarnOnce(h.log)
		h.History.Keep(h.ctx, func(err error) { warn("cannot keep the records of queries", err) })
	})
}

func (h *Hub) stop() {
	h.cancel()
	h.changing.Lock()
	defer h.changing.Unlock()
	h.stopChannels(func(*channels.Runner) bool { return true })
	h.Queries.Close()
	h.running.Wait()
	if err := channels.Persist(h.History.Store); err != nil {
		h.server.Console.Error("the repository did not take the last records of queries: " + err.Error())
	}
	h.Agents.Wait()
}

// shouldStart reports whether a channel is this node's to run, and is not running. The caller holds h.changing.
func (h *Hub) shouldStart(name string) bool {
	if !h.started || h.role.Dormant || h.ctx.Err() != nil {
		return false
	}
	mine := h.server.cluster == nil || h.locks[name] != nil
	return mine && (h.runners[name] == nil || h.runners[name].Cancelled())
}

// startChannels starts those that should run. With changed, their jobs that had failed are tried again. The caller
// holds h.changing.
func (h *Hub) startChannels(changed bool) {
	var starting errgroup.Group
	starting.SetLimit(8)
	specs := slices.DeleteFunc(sortedValues(h.design.channels), func(s *channels.Spec) bool {
		return !h.shouldStart(s.Name)
	})
	for _, spec := range specs {
		starting.Go(func() error {
			err := h.startChannel(spec, changed)
			h.mu.Lock()
			was := h.startErrors[spec.Name]
			h.startErrors[spec.Name] = err
			h.mu.Unlock()
			if err != nil && was == nil {
				h.log.Error(config.Within(config.Channels, spec.Name, err).Error())
			}
			return nil
		})
	}
	_ = starting.Wait() // none fails
}

func (h *Hub) startChannel(spec *channels.Spec, changed bool) error {
	c, err := h.openChannel(h.ctx, spec)
	if err != nil {
		return err
	}
	if err := c.Start(changed); err != nil {
		c.Cancel()
		return err
	}
	h.mu.Lock()
	h.runners[spec.Name] = c
	h.mu.Unlock()
	return c.Publish(c.Context())
}

// openChannel makes the jobs of a channel, and starts none.
func (h *Hub) openChannel(ctx context.Context, spec *channels.Spec) (*channels.Runner, error) {
	h.mu.Lock()
	lease := cmp.Or(h.locks[spec.Name], h.server.Repo.Lease())
	h.mu.Unlock()
	return channels.Open(ctx, h.env, spec, lease)
}

// stopChannels stops some channels, which stay in the status until they are replaced. The caller holds h.changing.
func (h *Hub) stopChannels(which func(*channels.Runner) bool) {
	var stopping []*channels.Runner
	for _, c := range h.runners {
		if which(c) {
			c.Cancel()
			stopping = append(stopping, c)
		}
	}
	var last Status
	for _, c := range stopping {
		c.Wait()
		_ = channels.Persist(func(ctx context.Context) error {
			if c.CheckLease() != nil {
				return nil
			}
			last.add(c.Report(ctx))
			return c.Publish(ctx)
		})
	}
	// The next jobs count their lag from these figures, or else from the last regular ones.
	if last.Jobs != nil {
		_ = channels.Persist(func(ctx context.Context) error { return h.sample(ctx, Status{}, last, 0) })
	}
}

// runner returns a channel that this node runs.
func (h *Hub) runner(name string) (*channels.Runner, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch c := h.runners[name]; {
	case c != nil:
		return c, nil
	case h.role.Dormant:
		return nil, recovery.ErrDormant
	}
	return nil, problem.Missing("channel", name).Fixf("see millrace status")
}
