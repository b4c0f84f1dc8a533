package web

import (
	"cmp"
	"maps"
	"slices"

	"github.com/millrace/millrace/internal/alert"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/scheduler"
)

// tone is how much something needs a person, and a class of the style sheet.
type tone int

const (
	quiet tone = iota
	good
	busy
	held
	warn
	bad
)

func (t tone) String() string { return [...]string{"quiet", "good", "busy", "held", "warn", "bad"}[t] }

// health is a job or a channel in one word.
type health struct {
	Tone tone
	Word string
	// problem is the most urgent kind that it has, if any.
	problem hub.ProblemKind
}

func (h health) compare(other health) int {
	return cmp.Or(cmp.Compare(h.problem.Urgency(), other.problem.Urgency()), cmp.Compare(h.Tone, other.Tone))
}

// problemWords name the problems that a job's state does not tell.
var problemWords = map[hub.ProblemKind]string{
	hub.LockWait:      "BLOCKED",
	hub.TableWaits:    "BLOCKED",
	hub.CopyDiffers:   "DIFFERS",
	hub.RowsParked:    "PARKED",
	hub.OpenConflicts: "CONFLICTS",
}

func healthWith(p hub.Problem, state scheduler.State) health {
	h := health{Tone: warn, Word: cmp.Or(problemWords[p.Kind], string(state)), problem: p.Kind}
	if p.Level == "error" {
		h.Tone = bad
	}
	return h
}

func healthOf(j hub.Job) health {
	if problems := hub.ProblemsOf(j); len(problems) > 0 {
		return healthWith(problems[0], j.State)
	}
	h := health{Tone: quiet, Word: string(j.State)}
	switch {
	case j.State.Held():
		h.Tone = held
	case j.Copying > 0:
		h = health{Tone: busy, Word: "COPYING"}
	case j.State == scheduler.Pending || j.State == scheduler.Running && !j.Flows():
		h.Tone = busy
	case j.Flows():
		h.Tone = good
	}
	return h
}

// channel is one with its jobs.
type channel struct {
	hub.Channel
	Jobs []hub.Job
	// Health is that of its worst job, and the figures are those of its targets.
	Health    health
	Lag, Rate float64
	Backlog   int64
	// Problems has the most urgent first.
	Problems []hub.Problem
}

func (c *channel) Of(kind hub.Kind) []hub.Job {
	return slices.DeleteFunc(slices.Clone(c.Jobs), func(j hub.Job) bool { return j.Kind != kind })
}

// Others lists the problems that have no card of their own on the page of problems.
func (c *channel) Others() []hub.Problem {
	return slices.DeleteFunc(slices.Clone(c.Problems), func(p hub.Problem) bool {
		isJobs := func(j hub.Job) bool { return j.Name == p.Job && j.Problem == p.Problem }
		return p.Kind == hub.CopyDiffers || p.Kind == hub.RowsParked || slices.ContainsFunc(c.Jobs, isJobs)
	})
}

func (c *channel) add(j hub.Job) {
	h := healthOf(j)
	// That a comparison is suspended or running says nothing of the copy.
	aboutCopy := j.Flows() || h.Tone != held && h.Tone != busy
	if len(c.Jobs) == 0 || aboutCopy && h.compare(c.Health) > 0 {
		c.Health = h
	}
	if j.Kind == hub.Integrate {
		c.Lag = max(c.Lag, j.Lag)
		c.Rate = max(c.Rate, j.Rate)
		c.Backlog = max(c.Backlog, j.Backlog)
	}
	c.Jobs = append(c.Jobs, j)
}

func (c *channel) addProblem(p hub.Problem) {
	c.Problems = append(c.Problems, p)
	if h := healthWith(p, ""); p.Job == "" && h.compare(c.Health) > 0 {
		c.Health = h
	}
}

// channelsOf has the worst first. A lag of a few seconds does not count, so that the rows stay in their places.
func channelsOf(status hub.Status) []*channel {
	byName := map[string]*channel{}
	for _, c := range status.Channels {
		byName[c.Name] = &channel{Channel: c}
	}
	for _, j := range status.Jobs {
		if byName[j.Channel] == nil {
			byName[j.Channel] = &channel{Channel: hub.Channel{Name: j.Channel}} // its definition is broken
		}
		byName[j.Channel].add(j)
	}
	for _, p := range status.Problems {
		if c := byName[p.Channel]; c != nil {
			c.addProblem(p)
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *channel) int {
		return cmp.Or(b.Health.compare(a.Health),
			cmp.Compare(int(b.Lag/10), int(a.Lag/10)), cmp.Compare(a.Name, b.Name))
	})
}

// mostDrawn is how many channels a picture can take.
const mostDrawn = 12

func (v *visit) overview() {
	status := get[hub.Status](v, "~/status")
	page := struct {
		Channels  []*channel
		Locations []location
		Alarms    []alert.Alarm
		Agents    []hub.Agent
		Receivers []hub.Problem
		Disk      alert.Disk
		Picture   picture
		Ailing    int64
		Lag, Rate float64
	}{
		Channels:  channelsOf(status),
		Locations: v.allLocations(),
		Alarms:    status.Alarms,
		Agents:    status.Agents,
		Receivers: failingReceivers(status),
		Disk:      status.Disk,
	}
	if len(page.Channels) == 0 {
		v.show("welcome", "Welcome", page.Locations)
		return
	}
	for _, c := range page.Channels {
		page.Lag = max(page.Lag, c.Lag)
		page.Rate = page.Rate + c.Rate
		if len(c.Problems) > 0 {
			page.Ailing++
		}
	}
	page.Picture = draw(page.Channels[:min(len(page.Channels), mostDrawn)], page.Locations)
	v.show("overview", "Overview", page)
}

func failingReceivers(status hub.Status) []hub.Problem {
	return slices.DeleteFunc(slices.Clone(status.Problems), func(p hub.Problem) bool {
		return p.Kind != hub.ReceiverFailing
	})
}
