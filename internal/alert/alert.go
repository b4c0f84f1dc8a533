// Package alert checks the conditions of alerts, and tells people when an alarm begins and ends.
//
// An Alert is some conditions (conditions.go) and the sinks that are notified (send.go). A condition that holds is an
// Alarm. A Tracker remembers which sinks know of each alarm, so that each is told once, also across a restart.
package alert

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/scheduler"
)

// Alert is some conditions, and those who are notified.
type Alert struct {
	// channels limits the conditions on jobs, unless it is empty.
	channels []string
	checks   []namedCheck

	// Sinks go by their keys in the definition.
	Sinks     map[string]Sink
	heartbeat string
}

type namedCheck struct {
	name Condition
	check
}

// New checks the definition of an alert.
func New(c config.Alert) (*Alert, error) {
	a := &Alert{channels: c.Channels, Sinks: map[string]Sink{}, heartbeat: c.Heartbeat}
	for _, kind := range conditions {
		if err := a.enable(kind, kind.setting(c)); err != nil {
			return nil, err
		}
	}
	if len(a.checks) == 0 {
		for _, kind := range conditions {
			if kind.byDefault && kind.setting(c) == "" {
				_ = a.enable(kind, "true") // which is valid
			}
		}
	}
	if err := a.addSinks(c); err != nil {
		return nil, err
	}
	if len(a.Sinks) == 0 && a.heartbeat == "" {
		return nil, errors.New("it tells nobody. Fix: give it webhook, slack, email or heartbeat")
	}
	return a, nil
}

func (a *Alert) enable(kind condition, setting string) error {
	if setting == "" {
		return nil
	}
	c, err := kind.compile(setting)
	if c.job != nil || c.hub != nil {
		a.checks = append(a.checks, namedCheck{kind.name, c})
	}
	return err
}

// CheckCanFire fails for an alert that would stay silent whatever happens. One with only a heartbeat has its use.
func (a *Alert) CheckCanFire(inCluster bool) error {
	for _, c := range a.checks {
		if c.never {
			return fmt.Errorf("its %s of zero can never fire. Fix: give it a limit above zero", c.name)
		}
	}
	switch {
	case len(a.checks) == 0 && len(a.Sinks) > 0:
		return errors.New("it can never fire, as all its conditions are off. Fix: turn one on, such as stopped")
	case len(a.checks) == 1 && a.has("node_down") && !inCluster:
		return errors.New("it can never fire, as node_down needs a cluster. Fix: give it a heartbeat and stopped")
	}
	return nil
}

func (a *Alert) has(name Condition) bool {
	return slices.ContainsFunc(a.checks, func(c namedCheck) bool { return c.name == name })
}

// Snapshot is what conditions look at.
type Snapshot struct {
	Jobs []Job
	Disk Disk
	// LostNodes are the nodes of a cluster that are down.
	LostNodes []string
}

// Job is a job's part of a Snapshot.
type Job struct {
	scheduler.Status
	Name, Channel string
	Lag           time.Duration
	// Hindrance is a lock that it waits for, or a table that takes no changes.
	Hindrance string
	// Alarming means that an alarm tells of it as stopped, or as a comparison.
	Alarming bool
	// Compares means that it is a comparison, and Differs that its last one found differences.
	Compares, Differs bool
	// Held, SourceRoom and RouterRoom are set for a capture.
	Captures               bool
	Held                   int64
	SourceRoom, RouterRoom float64
}

// Disk is the hub's, in bytes.
type Disk struct {
	Free int64 `json:"free_bytes"`
	Size int64 `json:"size_bytes"`
}

// Alarm is a condition that holds.
type Alarm struct {
	Hub       string    `json:"hub"`
	Alert     string    `json:"alert"`
	Condition Condition `json:"condition"`
	Channel   string    `json:"channel,omitempty"`
	Job       string    `json:"job,omitempty"`
	Node      string    `json:"node,omitempty"`
	Message   string    `json:"message"`
	Since     time.Time `json:"since"`
}

// Key is equal for as long as it is the same alarm.
func (a Alarm) Key() string { return a.Alert + " " + string(a.Condition) + " " + a.Job + a.Node }

// Alarms returns the conditions that hold, without their hub, alert and time.
func (a *Alert) Alarms(s Snapshot) (alarms []Alarm) {
	for _, c := range a.checks {
		if c.hub == nil {
			continue
		}
		for _, alarm := range c.hub(s) {
			alarm.Condition = c.name
			alarms = append(alarms, alarm)
		}
	}
	for _, j := range s.Jobs {
		if len(a.channels) > 0 && !slices.Contains(a.channels, j.Channel) {
			continue
		}
		for _, c := range a.checks {
			if c.job == nil {
				continue
			}
			if message := c.job(a, j); message != "" {
				alarm := Alarm{Condition: c.name, Channel: j.Channel, Job: j.Name, Message: j.Name + " " + message}
				alarms = append(alarms, alarm)
			}
		}
	}
	return alarms
}
