package alert

import (
	"fmt"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/dustin/go-humanize"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/scheduler"
)

// condition is one kind of alarm.
type condition struct {
	// name is its key in an alert's definition, and label its name on a page.
	name  Condition
	label string
	// setting returns the value of that key.
	setting func(config.Alert) string
	// byDefault means that it is on in an alert that turns on no condition.
	byDefault bool
	// compile reads a setting that is not empty. A check without functions is off.
	compile func(setting string) (check, error)
}

// check finds the alarms of one condition. It has one of its two functions.
type check struct {
	// job returns what is wrong with a job, as the words after its name, or "".
	job func(*Alert, Job) string
	// hub returns alarms that concern no job.
	hub func(Snapshot) []Alarm
	// never means that its limit is one that nothing can pass.
	never bool
}

// conditions has all kinds of alarms. To add one, give it a key in config.Alert and an entry here.
var conditions = []condition{
	{"lag", "Lag", func(c config.Alert) string { return c.Lag }, false, lagAbove},
	{"stopped", "Stopped", func(c config.Alert) string { return c.Stopped }, true, onOff(check{job: stopped})},
	{"missed", "Missed", func(c config.Alert) string { return c.Missed }, true, onOff(check{job: missed})},
	{"compare", "Compare", func(c config.Alert) string { return c.Compare }, true, onOff(check{job: differs})},
	{"log_headroom", "Log headroom", func(c config.Alert) string { return c.LogHeadroom }, false, headroomBelow},
	{"log_held", "Log held", func(c config.Alert) string { return c.LogHeld }, false, heldAbove},
	{"disk", "Disk", func(c config.Alert) string { return c.Disk }, false, diskBelow},
	{"node_down", "Node down", func(c config.Alert) string { return c.NodeDown }, false, onOff(check{hub: nodesDown})},
}

// Condition names a kind of alarm.
type Condition string

// testCondition is that of the notice which tests an alert.
const testCondition Condition = "test"

// Schema lists the conditions in the description of the API.
func (Condition) Schema(huma.Registry) *huma.Schema {
	schema := &huma.Schema{Type: huma.TypeString}
	for _, c := range conditions {
		schema.Enum = append(schema.Enum, string(c.name))
	}
	schema.Enum = append(schema.Enum, string(testCondition))
	return schema
}

// Labels returns the key of each condition, followed by its label.
func Labels() (pairs []string) {
	for _, c := range conditions {
		pairs = append(pairs, string(c.name), c.label)
	}
	return pairs
}

// onOff compiles a setting that is true or false.
func onOff(on check) func(string) (check, error) {
	return func(setting string) (check, error) {
		if setting != "true" {
			return check{}, nil
		}
		return on, nil
	}
}

// when returns a message if a condition holds, and else "".
func when(holds bool, format string, args ...any) string {
	if !holds {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

func lagAbove(setting string) (check, error) {
	limit, err := config.Duration(setting)
	return check{never: limit <= 0, job: func(_ *Alert, j Job) string {
		return when(limit > 0 && j.Lag > limit, "is %s behind", j.Lag.Round(time.Second))
	}}, err
}

// failuresToStop keeps a connection that is lost once from waking anybody.
const failuresToStop = 3

// broken stays true while a job that has raised an alarm is tried again, until it has got past its failure.
func (j Job) broken() bool {
	return !j.State.Held() &&
		(j.State == scheduler.Error || j.Failures >= failuresToStop || j.Failures > 0 && j.Alarming)
}

func (j Job) stateAndProblem() string {
	return strings.TrimSuffix(string(j.State)+": "+j.Problem, ": ")
}

func stopped(_ *Alert, j Job) string {
	if j.Hindrance != "" && !j.broken() {
		return "is held up: " + j.Hindrance
	}
	cancelled := j.State == scheduler.Failed && j.Schedule == "continuous"
	return when(j.broken() || j.State == scheduler.Hanging || cancelled, "is %s", j.stateAndProblem())
}

func missed(_ *Alert, j Job) string { return when(j.Missed, "did not start at its time") }

// differs also tells of a comparison that fails, unless the condition stopped does.
func differs(a *Alert, j Job) string {
	if j.broken() && !a.has("stopped") {
		return when(j.Compares, "is %s", j.stateAndProblem())
	}
	return when(j.Differs, "has found that the copy differs")
}

func headroomBelow(setting string) (check, error) {
	const format = "has %.0f%% left of the source's retention, and %.0f%% of its router log"
	limit, err := config.Share(setting)
	return check{never: limit <= 0, job: func(_ *Alert, j Job) string {
		return when(j.Captures && min(j.SourceRoom, j.RouterRoom) < limit, format, 100*j.SourceRoom, 100*j.RouterRoom)
	}}, err
}

func heldAbove(setting string) (check, error) {
	limit, err := config.Size(setting)
	return check{job: func(_ *Alert, j Job) string {
		return when(limit > 0 && j.Held > limit, "makes the source keep %s of log", humanize.Bytes(uint64(j.Held)))
	}}, err
}

// diskBelow takes a share or a size.
func diskBelow(setting string) (_ check, err error) {
	var share float64
	var size int64
	if strings.HasSuffix(setting, "%") {
		share, err = config.Share(setting)
	} else {
		size, err = config.Size(setting)
	}
	return check{never: share <= 0 && size <= 0, hub: func(s Snapshot) []Alarm {
		if d := s.Disk; d.Size > 0 && (d.Free < size || float64(d.Free) < share*float64(d.Size)) {
			return []Alarm{{Message: "the hub's disk has " + humanize.Bytes(uint64(d.Free)) + " free"}}
		}
		return nil
	}}, err
}

func nodesDown(s Snapshot) (alarms []Alarm) {
	for _, node := range s.LostNodes {
		alarms = append(alarms, Alarm{Node: node, Message: "the node " + node + " is down"})
	}
	return alarms
}
