package channels

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/agent"
	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/pump"
	"github.com/millrace/millrace/internal/pump/admin"
	"github.com/millrace/millrace/internal/scheduler"
)

// Spec is a channel's definition, with all that it refers to.
type Spec struct {
	Name string
	// Local means that one of its locations is a file of this machine.
	Local bool

	sources []*source
	// sites is nil unless the channel is a mesh.
	sites admin.Sites
	// fingerprint is equal for two specs that run alike.
	fingerprint string
	// settings are those that all routes share.
	settings        config.Channel
	compareSchedule scheduler.Schedule
	keep, hangAfter time.Duration
	maxSize         int64
}

// source is one source of a channel, with its routes to the targets.
type source struct {
	from, address string
	// label is from in a channel that has, or may get, several sources. It is then part of the names of the jobs.
	label string
	// isLog means that the source is a change log already, and so needs no capture.
	isLog              bool
	routes             []config.Route
	captureSchedule    scheduler.Schedule
	integrateSchedules []scheduler.Schedule
}

// Compile reads and checks the definition of a channel.
func Compile(env *Env, defs config.Definitions, name string) (*Spec, error) {
	routes, err := defs.Routes(name, env.Drivers)
	if err != nil {
		return nil, err
	}
	spec := &Spec{Name: name, settings: routes[0].Channel, fingerprint: fingerprintOf(defs, name, routes)}
	for _, r := range routes {
		if err := spec.addRoute(env, r); err != nil {
			return nil, err
		}
	}
	return spec, spec.readSettings()
}

// fingerprintOf has the channel's definition and those of its locations, but for their readers.
func fingerprintOf(defs config.Definitions, name string, routes []config.Route) string {
	location := func(name string) any {
		fields, _ := defs.Value(config.Locations, name).(map[string]any)
		delete(fields, "readers")
		return fields
	}
	parts := []any{defs.Value(config.Channels, name)}
	for i, r := range routes {
		if i == 0 || routes[i-1].From != r.From {
			parts = append(parts, r.From, location(r.From))
		}
		parts = append(parts, r.To, location(r.To))
	}
	text, _ := json.Marshal(parts) // they are JSON's own values
	return string(text)
}

// addRoute takes routes in the order of their sources.
func (s *Spec) addRoute(env *Env, r config.Route) error {
	if len(s.sources) == 0 || s.sources[len(s.sources)-1].from != r.From {
		if err := s.addSource(r); err != nil {
			return err
		}
	}
	from := s.sources[len(s.sources)-1]
	to := r.Job.Target.Address()
	sameTarget := func(other config.Route) bool { return other.Job.Target.Address() == to }
	if to == from.address || slices.ContainsFunc(from.routes, sameTarget) {
		return errors.New("it has " + to + " twice among its source and targets. Fix: remove one")
	}
	agent.Admit(env.Passes, r.Job.Source, r.Job.Target)
	if r.Job.Mesh != nil {
		site := r.Job
		site.Name = env.SyncName(s.Name, r.From)
		site.Timeout = serverTimeout
		site.Log = env.Logger("")
		s.sites = append(s.sites, site)
	}
	s.Local = s.Local || isLocal(r.Job.Source) || isLocal(r.Job.Target)
	schedule, err := scheduler.Parse(cmp.Or(r.Channel.Integrate.Schedule, "continuous"), s.settings.Timezone)
	from.routes = append(from.routes, r)
	from.integrateSchedules = append(from.integrateSchedules, schedule)
	return err
}

func (s *Spec) addSource(r config.Route) (err error) {
	address := r.Job.Source.Address()
	if slices.ContainsFunc(s.sources, func(other *source) bool { return other.address == address }) {
		return errors.New("it has " + address + " twice among its sources. Fix: remove one")
	}
	added := &source{from: r.From, address: address, label: r.SourceLabel, isLog: sameKind(address, "log:")}
	added.captureSchedule, err = scheduler.Parse(cmp.Or(r.Channel.Capture.Schedule, "continuous"), s.settings.Timezone)
	s.sources = append(s.sources, added)
	return err
}

func (s *Spec) readSettings() error {
	c := s.settings
	var errs [4]error
	s.compareSchedule, errs[0] = scheduler.Parse(cmp.Or(c.Compare.Schedule, "on-demand"), c.Timezone)
	s.keep, errs[1] = config.Duration(cmp.Or(c.Router.Keep, "0s"))
	s.maxSize, errs[2] = config.Size(cmp.Or(c.Router.MaxSize, "10GB"))
	s.hangAfter, errs[3] = config.Duration(cmp.Or(c.HangAfter, "5m"))
	switch err := cmp.Or(errs[:]...); {
	case s.compareSchedule.Continuous:
		return errors.New("a comparison cannot be continuous. Fix: give it a cron line")
	case c.Compare.Quick == "true" && c.Compare.Repair == "true":
		return errors.New("a quick comparison finds no keys, which a repair needs. Fix: leave one out")
	case err != nil:
		return err
	case s.hangAfter < pump.MaxStatusGap:
		return errors.New("hang_after takes " + pump.MaxStatusGap.String() + " or more")
	}
	return nil
}

func isLocal(l connector.Location) bool {
	_, remote := l.(*agent.Location)
	return !remote && connector.PathOf(l) != ""
}

// Equal reports whether another spec, which may be nil, runs just as this one does.
func (s *Spec) Equal(other *Spec) bool { return other != nil && other.fingerprint == s.fingerprint }

// Digest is equal for specs that are Equal, and tells no secret.
func (s *Spec) Digest() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.fingerprint))) }

// Weight counts the channel's capture and integrate jobs.
func (s *Spec) Weight() (jobs int) {
	for _, from := range s.sources {
		jobs += 1 + len(from.routes)
	}
	return jobs
}
