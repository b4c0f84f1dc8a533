package alert

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/repository"
)

// tracked is an alarm, with the sinks that have been told that it fires and not yet that it is resolved.
type tracked struct {
	Alarm
	Sinks    []string `json:"sinks"`
	Resolved bool     `json:"resolved"`
}

// Tracker follows the alarms of one hub. Load and Check must not run at once.
type Tracker struct {
	hub            string
	repo           *repository.Repository
	stored         repository.Facts[tracked]
	storedFailures repository.Facts[Failure]
	record         func(repository.Event)
	warn           func(what string, err error)
	courier        courier

	mu     sync.Mutex
	alarms map[string]tracked
	// failures go by the receiver's key.
	failures map[string]Failure
}

// NewTracker returns a tracker that must be loaded before it checks. It records an event when an alarm begins or ends,
// and passes the outcome of each delivery and write to warn.
func NewTracker(
	repo *repository.Repository, hub string, record func(repository.Event), warn func(string, error),
) *Tracker {
	return &Tracker{
		hub:     hub,
		repo:    repo,
		stored:  repository.NewFacts[tracked](repo, hub, "alarm"),
		record:  record,
		warn:    warn,
		courier: newCourier(),

		storedFailures: repository.NewFacts[Failure](repo, hub, "failing receiver"),
	}
}

// Load reads the alarms from the repository.
func (t *Tracker) Load(ctx context.Context) error {
	alarms, err := t.stored.All(ctx)
	if err != nil {
		return err
	}
	failures, err := t.storedFailures.All(ctx)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.alarms = alarms
	t.failures = failures
	return nil
}

// Firing lists the alarms that are not resolved.
func (t *Tracker) Firing() []Alarm {
	t.mu.Lock()
	defer t.mu.Unlock()
	firing := []Alarm{}
	for _, key := range slices.Sorted(maps.Keys(t.alarms)) {
		if !t.alarms[key].Resolved {
			firing = append(firing, t.alarms[key].Alarm)
		}
	}
	return firing
}

// Check evaluates some alerts, notifies their sinks of what has changed, and sends the heartbeats that are due.
func (t *Tracker) Check(ctx context.Context, alerts map[string]*Alert, s Snapshot) {
	t.mu.Lock()
	known := maps.Clone(t.alarms)
	t.mu.Unlock()
	next := evaluate(t.hub, alerts, s, known, time.Now().UTC())
	t.send(ctx, alerts, next)
	for r, d := range t.courier.collect(ctx) {
		for _, notice := range d.notices[:d.delivered] {
			if alarm, isKnown := next[notice.Key()]; isKnown {
				next[notice.Key()] = alarm.toldTo(r.name, notice)
			}
		}
		t.noteOutcome(ctx, r, d.err)
	}
	for _, key := range slices.Sorted(maps.Keys(next)) {
		t.warn("cannot keep an alarm", t.save(ctx, known[key], next[key]))
	}
	for _, f := range t.Failures() {
		if a := alerts[f.Alert]; a == nil || a.receivers()[f.Receiver] == nil {
			t.noteOutcome(ctx, receiver{f.Alert, f.Receiver}, nil)
		}
	}
}

// send starts the deliveries that are due.
func (t *Tracker) send(ctx context.Context, alerts map[string]*Alert, alarms map[string]tracked) {
	due := map[receiver][]Notice{}
	for _, key := range slices.Sorted(maps.Keys(alarms)) {
		alarm := alarms[key]
		for _, name := range alarm.untold(alerts[alarm.Alert]) {
			r := receiver{alarm.Alert, name}
			due[r] = append(due[r], alarm.notice())
		}
	}
	for name, a := range alerts {
		if r := (receiver{name, heartbeatKey}); a.heartbeat != "" && t.courier.isFree(r) && t.repo.Ping(ctx) == nil {
			due[r] = []Notice{{}}
		}
	}
	for r, notices := range due {
		t.courier.start(ctx, r, alerts[r.alert].receivers()[r.name], notices)
	}
}

// Failures lists the receivers whose last delivery has failed.
func (t *Tracker) Failures() (failures []Failure) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(t.failures)) {
		failures = append(failures, t.failures[key])
	}
	return failures
}

func (t *Tracker) noteOutcome(ctx context.Context, r receiver, err error) {
	if ctx.Err() != nil {
		return
	}
	now := Failure{Alert: r.alert, Receiver: r.name}
	t.mu.Lock()
	was, hadFailed := t.failures[r.key()]
	delete(t.failures, r.key())
	if err != nil {
		now.Cause = err.Error()
		t.failures[r.key()] = now
	}
	t.mu.Unlock()
	var notKept error
	if err != nil && now != was {
		notKept = t.storedFailures.Put(ctx, r.key(), now)
	} else if err == nil && hadFailed {
		notKept = t.storedFailures.Delete(ctx, r.key())
	}
	t.warn("cannot send the alert "+r.alert+" by "+r.name, err)
	t.warn("cannot note the state of a receiver", notKept)
}

// Test sends a notice to all of an alert's sinks, and the heartbeat.
func (t *Tracker) Test(ctx context.Context, name string, a *Alert) (failures error) {
	alarm := Alarm{
		Hub:       t.hub,
		Alert:     name,
		Condition: testCondition,
		Message:   "this is a test",
		Since:     time.Now().UTC(),
	}
	for key, sink := range a.receivers() {
		err := sink(ctx, Notice{Status: "test", Alarm: alarm})
		t.noteOutcome(ctx, receiver{name, key}, err)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", key, err))
		}
	}
	return failures
}

// evaluate returns the alarms that hold, and as resolved the known ones that no longer do.
func evaluate(
	hub string, alerts map[string]*Alert, s Snapshot, known map[string]tracked, now time.Time,
) map[string]tracked {
	next := map[string]tracked{}
	for key, alarm := range known {
		alarm.Resolved = true
		alarm.Sinks = alerts[alarm.Alert].stillHas(alarm.Sinks)
		next[key] = alarm
	}
	for name, a := range alerts {
		for _, alarm := range a.Alarms(s) {
			alarm.Hub = hub
			alarm.Alert = name
			alarm.Since = now
			was, isKnown := known[alarm.Key()]
			if isKnown && !was.Resolved {
				alarm.Since = was.Since
			}
			next[alarm.Key()] = tracked{Alarm: alarm, Sinks: a.stillHas(was.Sinks)}
		}
	}
	return next
}

// stillHas leaves out the sinks that an alert has lost. The alert is nil if it was removed.
func (a *Alert) stillHas(sinks []string) []string {
	return slices.DeleteFunc(slices.Clone(sinks), func(name string) bool { return a == nil || a.Sinks[name] == nil })
}

func (t tracked) notice() Notice {
	if t.Resolved {
		return Notice{Status: "resolved", Alarm: t.Alarm}
	}
	return Notice{Status: "firing", Alarm: t.Alarm}
}

// untold lists the sinks that do not know the alarm's state yet.
func (t tracked) untold(a *Alert) []string {
	if t.Resolved {
		return t.Sinks
	}
	knows := func(name string) bool { return slices.Contains(t.Sinks, name) }
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.Sinks)), knows)
}

// toldTo returns the alarm after a sink has got a notice, which may be of an earlier state.
func (t tracked) toldTo(sink string, n Notice) tracked {
	t.Sinks = slices.DeleteFunc(slices.Clone(t.Sinks), func(name string) bool { return name == sink })
	if n.Status == "firing" {
		t.Sinks = append(t.Sinks, sink)
	}
	return t
}

// save keeps what has become of an alarm. It forgets an alarm once all sinks know that it is resolved.
func (t *Tracker) save(ctx context.Context, was, now tracked) error {
	over := now.Resolved && len(now.Sinks) == 0 && !t.courier.carries(now.Alarm)
	t.mu.Lock()
	t.alarms[now.Key()] = now
	if over {
		delete(t.alarms, now.Key())
	}
	t.mu.Unlock()
	changed := was.Alert == "" || was.Resolved != now.Resolved
	if changed {
		level, verb := "warning", " fires: "
		if now.Resolved {
			level, verb = "info", " is resolved: "
		}
		message := now.Alert + verb + now.Message
		t.record(repository.Event{Hub: t.hub, Kind: repository.Alert, Job: now.Job, Level: level, Message: message})
	}
	if over {
		return t.stored.Delete(ctx, now.Key())
	}
	if changed || !slices.Equal(was.Sinks, now.Sinks) {
		return t.stored.Put(ctx, now.Key(), now)
	}
	return nil
}
