package hub

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/scheduler"
	"github.com/millrace/millrace/internal/store"
)

// Status is all of a hub at a glance.
type Status struct {
	Hub      string        `json:"hub"`
	Version  int64         `json:"version" doc:"Of the definitions"`
	Dormant  bool          `json:"dormant,omitempty" doc:"It is a recovery hub, and runs nothing until it is promoted"`
	Disk     alert.Disk    `json:"disk"`
	Channels []Channel     `json:"channels"`
	Jobs     []Job         `json:"jobs"`
	Alarms   []alert.Alarm `json:"alarms"`
	Agents   []Agent       `json:"agents"`
	Problems []Problem     `json:"problems" doc:"All that needs a person, the most urgent first"`

	failures []alert.Failure
}

func (s *Status) add(r channels.Report) {
	s.Jobs = append(s.Jobs, r.Jobs...)
	if r.Channel.Name != "" {
		s.Channels = append(s.Channels, r.Channel)
	}
}

// Status asks no source or target. It leaves Problems to the caller, who may first hide the rows that jobs quote.
func (h *Hub) Status(ctx context.Context) Status {
	s := Status{Hub: h.Name, Channels: []Channel{}, Jobs: []Job{}, Alarms: h.alarms.Firing()}
	s.failures = h.alarms.Failures()
	s.Disk.Free, s.Disk.Size = store.DiskSpace(h.server.State)
	h.mu.Lock()
	runners, design := maps.Clone(h.runners), h.design
	s.Version, s.Dormant = h.version, h.role.Dormant
	h.mu.Unlock()
	s.Agents = h.Agents.List(design.agents)
	for _, name := range slices.Sorted(maps.Keys(design.invalid)) {
		s.Jobs = append(s.Jobs, channels.Placeholder(name, scheduler.Status{
			State:   scheduler.Error,
			Problem: design.invalid[name].Error(),
			Fix:     "mend that, and apply the definitions again",
		}))
	}
	remote := sync.OnceValue(func() map[string]remoteReport { return h.remoteReports(ctx) })
	for _, name := range slices.Sorted(maps.Keys(design.channels)) {
		if c := runners[name]; c != nil && !c.LeaseLost() {
			s.add(c.Report(ctx))
		} else if !s.Dormant {
			s.add(h.describeRemote(name, remote()[name]))
		}
	}
	return s
}

// ListAgents returns the agents by address.
func (h *Hub) ListAgents() []Agent { return h.Agents.List(h.currentDesign().agents) }

// Of returns the channel of a job, or an empty one.
func (s Status) Of(j Job) Channel {
	if at := slices.IndexFunc(s.Channels, func(c Channel) bool { return c.Name == j.Channel }); at >= 0 {
		return s.Channels[at]
	}
	return Channel{}
}
