package hub

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/scheduler"
)

// design is definitions that have been read.
type design struct {
	config.Definitions
	channels map[string]*blueprint
	alerts   map[string]*alert.Alert
	// broken has what is wrong with the channels that are left out.
	broken map[string]error
	// agents has the names of the locations that each one serves.
	agents map[string][]string
}

// blueprint is a channel with all that it refers to.
type blueprint struct {
	name   string
	routes []config.Route
	// print is equal for two that run alike.
	print string

	captureAt, compareAt scheduler.Schedule
	integrateAt          []scheduler.Schedule
	keep, hangAfter      time.Duration
	maxSize              int64
}

func (b *blueprint) source() string { return b.routes[0].Job.Source.Address() }

// compile returns all that is right, and the first error.
func (h *Hub) compile(defs config.Definitions) (*design, error) {
	d := &design{Definitions: defs, channels: map[string]*blueprint{}, alerts: map[string]*alert.Alert{}, broken: map[string]error{}}
	first := defs.Check(h.server.Drivers)
	d.agents = map[string][]string{}
	for _, name := range defs.Names(config.Locations) {
		l, _ := defs.Location(name, h.server.Drivers)
		if far, is := l.(*agent.Location); is {
			d.agents[far.Agent] = append(d.agents[far.Agent], name)
		}
	}
	for _, name := range defs.Names(config.Channels) {
		if b, err := h.blueprintOf(defs, name); err != nil {
			d.broken[name], first = err, cmp.Or(first, config.Within(config.Channels, name, err))
		} else {
			d.channels[name] = b
		}
	}
	for _, name := range defs.Names(config.Alerts) {
		settings, err := defs.Alert(name)
		if err == nil {
			d.alerts[name], err = alert.New(settings)
		}
		for _, channel := range settings.Channels {
			if !slices.Contains(defs.Names(config.Channels), channel) {
				err = cmp.Or(err, error(missing("channel", channel).Fixf("take it out of the alert's channels first")))
			}
		}
		if err != nil {
			delete(d.alerts, name)
			first = cmp.Or(first, config.Within(config.Alerts, name, err))
		}
	}
	return d, first
}

func (h *Hub) blueprintOf(defs config.Definitions, name string) (*blueprint, error) {
	routes, err := defs.Routes(name, h.server.Drivers)
	if err != nil {
		return nil, err
	}
	b, c := &blueprint{name: name, routes: routes}, routes[0].Channel
	schedule := func(text, usual string) scheduler.Schedule {
		s, failed := scheduler.Parse(cmp.Or(text, usual), c.Timezone)
		err = cmp.Or(err, failed)
		return s
	}
	parts, places := []any{defs.Value(config.Channels, name), defs.Value(config.Locations, routes[0].From)}, []string{b.source()}
	for _, r := range routes {
		if agent.Admit(h.Pass, r.Job.Source, r.Job.Target); slices.Contains(places, r.Job.Target.Address()) {
			err = errors.New("it has " + r.Job.Target.Address() + " twice among its source and targets. Fix: remove one")
		}
		parts, places = append(parts, r.To, defs.Value(config.Locations, r.To)), append(places, r.Job.Target.Address())
		b.integrateAt = append(b.integrateAt, schedule(r.Channel.Integrate.Schedule, "continuous"))
	}
	if b.captureAt, b.compareAt = schedule(c.Capture.Schedule, "continuous"), schedule(c.Compare.Schedule, "on-demand"); b.compareAt.Continuous {
		err = errors.New("a comparison cannot be continuous. Fix: give it a cron line")
	} else if c.Compare.Quick == "true" && c.Compare.Repair == "true" {
		err = errors.New("a quick comparison finds no keys, which a repair needs. Fix: leave one out")
	}
	var errs [3]error
	b.keep, errs[0] = config.Duration(cmp.Or(c.Router.Keep, "0s"))
	b.maxSize, errs[1] = config.Size(cmp.Or(c.Router.MaxSize, "10GB"))
	if b.hangAfter, errs[2] = config.Duration(cmp.Or(c.HangAfter, "5m")); errs[2] == nil && b.hangAfter < quietest {
		errs[2] = errors.New("hang_after takes " + quietest.String() + " or more")
	}
	text, _ := json.Marshal(parts) // they are JSON's own values
	b.print = string(text)
	return b, cmp.Or(err, cmp.Or(errs[:]...))
}

// kind is the scheme of a location's address.
func kind(address string) string {
	scheme, _, _ := strings.Cut(address, ":")
	return scheme
}
