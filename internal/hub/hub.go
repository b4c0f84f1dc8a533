package hub

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"sync"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/repository"
	"github.com/millrace/millrace/internal/scheduler"
)

// Hub is some definitions, and the jobs that they give.
type Hub struct {
	Name    string
	Queries *query.Service

	server  *Server
	dir     string
	log     *slog.Logger
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	// These go by job, but paused and held by channel.
	statuses  repository.Facts[scheduler.Status]
	results   repository.Facts[Result]
	runs      repository.Facts[[]Run]
	positions repository.Facts[change.Position]
	paused    repository.Facts[[]change.Name]
	parked    repository.Facts[int]
	held      repository.Facts[connector.Held]
	told      repository.Facts[notified]
	// enrolments go by address, and are changed under inviting.
	enrolments repository.Facts[agent.Enrolment]
	authority  agent.Authority
	inviting   sync.Mutex

	// changing is held while definitions or channels are replaced, and mu only to read or set the fields below.
	changing sync.Mutex
	started  bool
	mu       sync.Mutex
	design   *design
	version  int64
	channels map[string]*channel
	alarms   map[string]notified
	agents   map[string]*enrolled
}

func (s *Server) openHub(ctx context.Context, name string) (*Hub, error) {
	h := &Hub{
		Name: name, server: s, dir: filepath.Join(s.State, "hubs", name), log: s.logger(name, ""), channels: map[string]*channel{},
		statuses: repository.NewFacts[scheduler.Status](s.Repo, name, "job"), results: repository.NewFacts[Result](s.Repo, name, "result"),
		positions: repository.NewFacts[change.Position](s.Repo, name, "position"), paused: repository.NewFacts[[]change.Name](s.Repo, name, "paused"),
		told: repository.NewFacts[notified](s.Repo, name, "alarm"), runs: repository.NewFacts[[]Run](s.Repo, name, "runs"),
		enrolments: repository.NewFacts[agent.Enrolment](s.Repo, name, "agent"), agents: map[string]*enrolled{},
		held: repository.NewFacts[connector.Held](s.Repo, name, "held"), parked: repository.NewFacts[int](s.Repo, name, "parked"),
	}
	h.life, h.end = context.WithCancel(s.life)
	defs := config.Empty()
	last, err := s.Repo.Versions(ctx, name, math.MaxInt64, 1)
	if len(last) > 0 && err == nil {
		h.version = last[0].Number
		defs, err = config.Read(last[0].Text)
	}
	if err == nil {
		h.alarms, err = h.told.All(ctx)
	}
	if err == nil {
		err = h.loadAgents(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the hub %s: %w", name, err)
	}
	// What was right when it was applied may not be now, as with a certificate that is gone. That stops no other channel.
	if h.design, err = h.compile(defs); err != nil {
		h.log.Error(err.Error())
	}
	h.Queries = query.New(query.Options{
		Limits: cmp.Or(s.Limits, query.UsualLimits), Name: name, ID: h.syncName("hub", ""), Folder: filepath.Join(h.dir, ".queries"), Engine: s.Engine, Drivers: s.Drivers, Log: h.log,
	})
	h.Queries.Define(ctx, h.design.queryable)
	return h, nil
}

func (h *Hub) start() {
	h.changing.Lock()
	defer h.changing.Unlock()
	h.started = true
	h.startChannels(false)
	h.running.Go(h.watch)
}

func (h *Hub) stop() {
	h.end()
	h.changing.Lock()
	defer h.changing.Unlock()
	h.stopChannels(func(*channel) bool { return true })
	h.Queries.Close()
	h.running.Wait()
}

// startChannels starts those that are not running. With changed, their jobs that had failed are tried again.
func (h *Hub) startChannels(changed bool) {
	for _, plan := range byKey(h.design.channels) {
		if c := h.channels[plan.name]; !h.started || h.life.Err() != nil || c != nil && c.life.Err() == nil {
			continue
		}
		c, err := h.openChannel(h.life, plan)
		if err != nil {
			h.log.Error(config.Within(config.Channels, plan.name, err).Error())
			continue
		}
		c.start(changed)
		h.mu.Lock()
		h.channels[plan.name] = c
		h.mu.Unlock()
	}
}

// stopChannels leaves them in sight until they are replaced.
func (h *Hub) stopChannels(which func(*channel) bool) {
	for _, c := range h.channels {
		if which(c) {
			c.end()
		}
	}
	var last Status
	for _, c := range h.channels {
		if which(c) {
			c.running.Wait()
			for _, j := range c.jobs {
				last.Jobs = append(last.Jobs, j.describe(context.WithoutCancel(h.life)))
			}
			last.Channels = append(last.Channels, c.describe())
		}
	}
	// The next jobs count their lag from these figures, or else from the last regular ones.
	_ = keep(func(ctx context.Context) error { return h.sample(ctx, Status{}, last, 0) })
}

// Definitions returns the present ones with their secrets, and their version.
func (h *Hub) Definitions() (config.Definitions, int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.design.Definitions, h.version
}

func (h *Hub) alerts() map[string]*alert.Alert {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.design.alerts
}

func (h *Hub) channel(name string) (*channel, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.channels[name] == nil {
		return nil, missing("channel", name).Fixf("see millrace status")
	}
	return h.channels[name], nil
}
