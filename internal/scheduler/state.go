// Package scheduler runs jobs on their schedules, retries them with back-off, and tracks the state of each.
//
// A Job is one goroutine around a Spec's Work. Its State changes only by the Events of the table in state.go, which a
// person causes (Commands) or which follow from time and from the work. Each change is saved, so a job goes on from
// its Status after a restart.
package scheduler

import (
	"slices"

	"github.com/danielgtaylor/huma/v2"
)

// State is where a job stands.
type State string

// The states.
const (
	Pending   State = "PENDING"   // due
	Waiting   State = "WAITING"   // for its time
	Running   State = "RUNNING"   // also while there is nothing to do
	Hanging   State = "HANGING"   // no progress for too long
	Ready     State = "READY"     // a cycle is complete
	Done      State = "DONE"      // a one-off is complete
	Alerting  State = "ALERTING"  // failed, will be retried
	Retrying  State = "RETRYING"  // running after a failure
	Error     State = "ERROR"     // needs a person
	Failed    State = "FAILED"    // cancelled
	Suspended State = "SUSPENDED" // until it is resumed
	Disabled  State = "DISABLED"  // cannot be resumed until enabled
)

// States lists them all.
var States = []State{
	Pending, Waiting, Running, Hanging, Ready, Done, Alerting, Retrying, Error, Failed, Suspended, Disabled,
}

// Event is what moves a job. A person causes the Commands.
type Event string

// The events.
const (
	Run     Event = "run"
	Cancel  Event = "cancel"
	Suspend Event = "suspend"
	Resume  Event = "resume"
	Disable Event = "disable"
	Enable  Event = "enable"

	due      Event = "due"
	wait     Event = "wait"
	start    Event = "start"
	tryAgain Event = "retry"
	progress Event = "progress"
	stall    Event = "stall"
	cycle    Event = "cycle"
	finish   Event = "finish"
	fail     Event = "fail"
	giveUp   Event = "give up"
	restart  Event = "restart"
)

// Commands are the events that a person causes.
var Commands = []Event{Run, Cancel, Suspend, Resume, Disable, Enable}

var active = []State{Running, Hanging, Retrying}

// transitions is the state machine. No job's state is set in another way.
var transitions = map[Event]struct {
	from []State
	to   State
}{
	Run:     {[]State{Waiting, Ready, Done, Alerting, Error, Failed}, Pending},
	Cancel:  {append([]State{Pending, Alerting, Error}, active...), Failed},
	Suspend: {slices.DeleteFunc(slices.Clone(States), func(s State) bool { return s == Disabled }), Suspended},
	Resume:  {[]State{Suspended}, Waiting},
	Disable: {States, Disabled},
	Enable:  {[]State{Disabled}, Suspended},

	due:      {[]State{Waiting, Ready, Done, Failed}, Pending},
	wait:     {[]State{Ready}, Waiting},
	start:    {[]State{Pending}, Running},
	tryAgain: {[]State{Pending, Alerting}, Retrying},
	progress: {[]State{Hanging, Retrying}, Running},
	stall:    {[]State{Running, Retrying}, Hanging},
	cycle:    {active, Ready},
	finish:   {active, Done},
	fail:     {active, Alerting},
	giveUp:   {active, Error},
	restart:  {append([]State{Alerting}, active...), Pending},
}

// After returns the state that an event leads to, if it can happen.
func (s State) After(e Event) (State, bool) {
	if move := transitions[e]; slices.Contains(move.from, s) {
		return move.to, true
	}
	return s, false
}

// Active reports whether the job's work is under way.
func (s State) Active() bool { return slices.Contains(active, s) }

// cutShort reports whether the job's last run has failed or was cancelled.
func (s State) cutShort() bool { return s == Error || s == Failed || s == Alerting }

// Held reports whether a person has stopped the job for now.
func (s State) Held() bool { return s == Suspended || s == Disabled }

// Schema lists the states in the description of the API.
func (State) Schema(huma.Registry) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, s := range States {
		schema.Enum = append(schema.Enum, string(s))
	}
	return schema
}
