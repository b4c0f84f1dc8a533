package hub

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/changelog"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/scheduler"
)

// channel is a blueprint's jobs. A change of it replaces them all.
type channel struct {
	*blueprint
	hub     *Hub
	dir     string
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	// router and capture are nil if the source is a change log already.
	router  *changelog.Router
	capture *job
	jobs    []*job
	paused  []change.Name
	// active is closed once the source has been prepared.
	active     chan struct{}
	activation sync.Once

	mu   sync.Mutex
	held connector.Held
}

// syncName differs between repositories, so that no hub takes another's slot.
func (h *Hub) syncName(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(append([]string{h.server.Repo.ID, h.Name}, parts...), "\n")))
	return fmt.Sprintf("%.28s-%x", strings.Join(parts, "-"), sum[:4])
}

func (c *channel) routerDir() string { return filepath.Join(c.dir, "router") }

// openChannel makes the jobs, and starts none.
func (h *Hub) openChannel(ctx context.Context, b *blueprint) (c *channel, err error) {
	c = &channel{blueprint: b, hub: h, dir: filepath.Join(h.dir, b.name), active: make(chan struct{}), held: connector.Held{Room: 1}}
	if c.paused, err = h.paused.Get(ctx, b.name); err != nil {
		return nil, err
	}
	// An alarm on the source's log lasts until that is measured again.
	if held, err := h.held.Get(ctx, b.name); err != nil {
		return nil, err
	} else if held != (connector.Held{}) {
		c.held = held
	}
	if kind(b.source()) == "log" {
		c.open()
	} else if c.router, err = changelog.OpenRouter(ctx, c.routerDir()); err != nil {
		return nil, err
	} else {
		c.addCapture()
	}
	for i := range b.routes {
		c.addTarget(i)
	}
	for _, j := range c.jobs {
		if err := j.load(ctx); err != nil {
			return nil, err
		}
	}
	c.life, c.end = context.WithCancel(ctx)
	return c, nil
}

// open lets the jobs start that wait for the activation.
func (c *channel) open() { c.activation.Do(func() { close(c.active) }) }

func (c *channel) addCapture() {
	p, routing, visible := c.routes[0].Job, changelog.Routing{Computes: true, Room: c.room}, false
	for _, r := range c.routes {
		to := kind(r.Job.Target.Address())
		routing.Blind, routing.Computes = routing.Blind || to == "log", routing.Computes && to == kind(c.source())
		for _, rule := range r.Job.Rules {
			visible = visible || rule.Shape.Fetches()
			rule.Shape.Schema, rule.Shape.Table = "", ""
			routing.Computes = routing.Computes && reflect.ValueOf(rule.Shape).IsZero()
		}
	}
	// The router has the source's rows as they are, and each target shapes its own.
	p.Unshaped = true
	p.Target, p.Name, p.StateDir, p.Park = c.router.Writer(routing), c.hub.syncName(c.name), filepath.Join(c.dir, "capture"), false
	p.Hub = &pump.Hosting{Bell: pump.NewBell(), Visible: visible, CatchUp: func(ctx context.Context) (bool, error) { return c.catchUp(ctx, c.capture) }}
	c.add(Activate, "", scheduler.Schedule{}, p, (*job).activate)
	c.capture = c.add(Capture, "", c.captureAt, p, (*job).capture)
}

func (c *channel) addTarget(i int) {
	r := c.routes[i]
	whole, sum := r.Job, sha256.Sum256([]byte(r.Job.Target.Address()))
	whole.Name, whole.StateDir = c.hub.syncName(c.name, r.To), filepath.Join(c.dir, fmt.Sprintf("to-%s-%x", r.To, sum[:4]))
	var integrate *job
	whole.Hub = &pump.Hosting{Bell: pump.NewBell(), Paused: c.paused, CatchUp: func(ctx context.Context) (bool, error) { return c.catchUp(ctx, c.capture, integrate) }}
	relayed := whole
	if c.router != nil {
		whole.Hub.Capture = &c.capture.pump
		relayed.Source = c.router.Reader(changelog.Origin{Location: whole.Source, Sync: c.capture.pump.Name, Recopy: c.recopy})
		relayed.RefreshOnGap, relayed.StopOnSchemaChange = true, false
	}
	integrate = c.add(Integrate, r.To, c.integrateAt[i], relayed, (*job).integrate)
	c.add(Refresh, r.To, scheduler.Schedule{}, relayed, (*job).refresh)
	c.add(Compare, r.To, c.compareAt, whole, (*job).compare)
	c.add(Cutover, r.To, scheduler.Schedule{}, whole, (*job).cutover)
}

func (c *channel) start(changed bool) {
	if c.router != nil && c.router.Begun() {
		c.open()
	}
	for _, j := range c.jobs {
		j.start(changed)
	}
	for _, j := range c.jobs {
		close(j.begun)
	}
	c.running.Go(c.watch)
}

func (c *channel) job(kind Kind, location string) *job {
	return c.jobs[slices.IndexFunc(c.jobs, func(j *job) bool { return j.kind == kind && j.location == location })]
}

// spareDisk is what the routers leave of a disk, for the repository.
const spareDisk = 200 << 20

func (c *channel) room(bytes int64) error {
	if c.router.Size()+bytes > c.maxSize {
		return connector.Problemf(connector.Transient, "the router log has reached its max_size of %s, so the source keeps the changes for now", humanize.Bytes(uint64(c.maxSize))).
			Fixf("get the slowest target going or remove it, raise max_size, or shorten keep")
	} else if d := disk(c.hub.server.State); d.Size > 0 && d.Free < spareDisk {
		return connector.Problemf(connector.Transient, "the hub's disk is nearly full, so the source keeps the changes for now").Fixf("make room in %s", c.hub.server.State)
	}
	return nil
}

// recopy has the capture read a polled table whole, now.
func (c *channel) recopy(ctx context.Context, table change.Name, id string) error {
	err := pump.Post(ctx, c.capture.pump, connector.Request{ID: pump.Unasked + id, Kind: connector.Refresh, Table: table})
	if s := c.capture.state(); s == scheduler.Waiting || s == scheduler.Ready {
		_ = c.capture.Command(ctx, scheduler.Run, nil) // or it has just been started
	}
	return err
}

// catchUp has each of some jobs, in order, reach what its source has now.
func (c *channel) catchUp(ctx context.Context, jobs ...*job) (bool, error) {
	for _, j := range jobs {
		for level := j == nil; !level; {
			running, err := j.Rouse(ctx)
			if level = running; running && j.schedule.Continuous {
				level, err = pump.Mark(ctx, j.pump)
			}
			if !running || err != nil {
				return false, err
			} else if !level {
				connector.Sleep(ctx, 100*time.Millisecond) // it is still connecting
			}
		}
	}
	return true, nil
}

// The channel is looked after once in a round, and its source is measured once in gaugeEvery, or sooner while it is not being read.
const round, gaugeEvery, idleGaugeEvery = 2 * time.Second, time.Minute, 10 * time.Second

// nextRound wakes all channels at once, which costs less than each at its own time.
func nextRound(ctx context.Context) bool {
	return connector.Sleep(ctx, time.Until(time.Now().Truncate(round).Add(round)))
}

func (c *channel) watch() {
	var gauged time.Time
	complain := c.hub.complainer()
	for nextRound(c.life) {
		// The positions are those of the round before, so that a target that has just come to a copy can still take it.
		var positions []change.Position
		for _, j := range c.jobs {
			if j.measure(); j.kind == Integrate && c.router != nil {
				at, err := j.store(c.life)
				positions = append(positions, at, j.position())
				complain("cannot note the position of "+j.name, err)
			}
		}
		if c.router == nil {
			continue
		}
		complain("cannot prune the router log of "+c.name, c.router.Trim(c.life, positions, time.Now().Add(-c.keep)))
		if since, at := time.Since(gauged), c.capture.position(); at.Token != "" && (since > gaugeEvery || since > idleGaugeEvery && c.capture.state() != scheduler.Running) {
			p := c.capture.pump
			p.Timeout, gauged = idleGaugeEvery, time.Now()
			// What keeps the source from answering shows in the capture.
			if held, err := pump.Gauge(c.life, p, at); err == nil && held != c.held {
				c.mu.Lock()
				c.held = held
				c.mu.Unlock()
				complain("cannot note the source log of "+c.name, c.hub.held.Put(c.life, c.name, held))
			}
		}
	}
}

// complainer logs a trouble when it begins, and not in every round.
func (h *Hub) complainer() func(what string, err error) {
	known := map[string]bool{}
	return func(what string, err error) {
		if err != nil && !known[what] && !errors.Is(err, context.Canceled) {
			h.log.Warn(what + ": " + err.Error())
		}
		known[what] = err != nil
	}
}

func (j *job) load(ctx context.Context) (err error) {
	h := j.channel.hub
	if j.loaded, err = h.statuses.Get(ctx, j.name); err != nil {
		return err
	}
	switch j.pulsedAt = time.Now(); j.kind {
	case Compare:
		j.result, err = h.results.Get(ctx, j.name)
		return err
	case Capture:
		state, _ := pump.Stored(ctx, j.pump) // it is a local file, and there once it has run
		j.pulse.Position, j.records = state.Position, slices.Collect(maps.Values(state.Records))
	case Integrate:
		if j.stored, err = h.positions.Get(ctx, j.name); err != nil {
			return err
		}
		j.pulse.Position, j.pulse.Seen = j.stored, j.stored
		if j.pulse.Parked, err = h.parked.Get(ctx, j.name); err != nil {
			return err
		}
	default:
		return nil
	}
	last, err := h.server.Repo.Samples(ctx, h.Name, j.name, 0, math.MaxInt64, 1, 1)
	if len(last) > 0 && j.loaded.State != "" {
		j.pulsedAt = last[0].At.Add(-time.Duration(last[0].Lag * float64(time.Second)))
	}
	return err
}
