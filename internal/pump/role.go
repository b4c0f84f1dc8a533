package pump

import (
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/rules"
)

// host is what the pump needs of whatever runs it. Only this file asks whether that is a command or a hub.
type host struct {
	timing timing
	// waker is the job's own, and capture that of the job whose router log it reads. Where there is no such job, nobody
	// listens to it.
	waker, capture *Waker
	// retriesJob means that the host runs the job again after a transient failure.
	retriesJob bool
	checkLease func() error
	alive      func()
	landed     func()
	newMonitor func(*session) monitor
	// sourceSync is the name of the sync that the source keeps its log for.
	sourceSync   string
	fetchesCells bool
	paused       []change.Name
}

// timing is how often a pump does what no change asks for.
type timing struct {
	// idleCommit is how often the position is stored while only other tables change. That lets the source forget its
	// log.
	idleCommit time.Duration
	// minChoreInterval is the least time between two checks of the catalog, or two readings of the requests.
	minChoreInterval time.Duration
	// idlePoll is how soon a pump without polled tables looks for one.
	idlePoll time.Duration
	// woken means that the pump is woken for each request, so that it need not look out for any.
	woken bool
	// confirmDelay is how long a position that has moved without changes is kept from the source. The targets behind a
	// router log store it meanwhile. So if the router log is lost, the source's log still reaches them.
	confirmDelay time.Duration
}

var (
	standaloneTiming = timing{idleCommit: 3 * time.Second, minChoreInterval: time.Second, idlePoll: minPollInterval}
	// A hub has many jobs, most of them idle.
	hostedTiming = timing{
		idleCommit:       30 * time.Second,
		minChoreInterval: maxChoreInterval,
		idlePoll:         time.Hour,
		woken:            true,
	}
)

func hostOf(job Job) host {
	h := host{
		timing:     standaloneTiming,
		waker:      NewWaker(),
		capture:    NewWaker(),
		checkLease: func() error { return nil },
		alive:      func() {},
		landed:     func() {},
		newMonitor: func(*session) monitor { return noMonitor{} },
		sourceSync: job.Name,
	}
	if job.Landed != nil {
		h.landed = job.Landed
	}
	if job.Report != nil {
		h.newMonitor = func(s *session) monitor { return &lagMonitor{session: s, report: job.Report} }
	}
	hub := job.Hub
	if hub == nil {
		return h
	}
	h.timing = hostedTiming
	h.waker = hub.Waker
	h.retriesJob = true
	h.alive = func() { hub.Alive() }
	h.newMonitor = func(s *session) monitor { return &lagMonitor{session: s, report: hub.Report} }
	h.fetchesCells = hub.FetchesCells
	h.paused = hub.Paused
	if hub.CheckLease != nil {
		h.checkLease = hub.CheckLease
	}
	if hub.Capture != nil {
		h.capture = hub.Capture.Hub.Waker
		h.sourceSync = hub.Capture.Name
	} else if job.Follow {
		h.timing.confirmDelay = h.timing.idleCommit + time.Second
	}
	return h
}

// policyOf returns the planner's policy for a job between two ends.
func policyOf(job Job, ends inspect.Ends) planner.Policy {
	policy := planner.Policy{
		Rules:              rules.NewSet(job.Rules),
		KeepTables:         job.KeepTables,
		Overwrite:          job.Overwrite,
		StopOnSchemaChange: job.StopOnSchemaChange,
		RefreshOnGap:       job.RefreshOnGap,
		Park:               job.Park,
		ParkBacklog:        job.ParkBacklog,
		SourceHasLog:       ends.Log != nil,
		Feed:               ends.Feed.Traits(),
		StaysPolled:        job.Hub != nil,
		FilterOnly:         job.FilterOnly,
		PublicLog:          job.Hub != nil,
		Peer:               meshRoleOf(job).peer(),
	}
	if ends.Target != nil {
		// A target that needs heartbeats has readers who follow it change by change.
		_, policy.DrainsBeforeRefresh = connector.As[connector.Heartbeater](ends.Target.Target)
	}
	return policy
}

// meshRole is a pump's part in a mesh of sites that all write the same tables.
type meshRole interface {
	inspect.Role
	// wrap puts what orders the sites' writes before the target.
	wrap(target connector.Target) (connector.Target, error)
	// peer describes the target if it is a site, and is nil otherwise.
	peer() *planner.Peer
	// stamper returns what is done to each bundle of a stream that starts at a position.
	stamper(from change.Position) func(*change.Bundle)
	// spools reports whether changes wait while their table is being copied.
	spools() bool
	// ownsSync reports whether a first run that fails may remove the sync.
	ownsSync() bool
}

func meshRoleOf(job Job) meshRole {
	switch {
	case job.Mesh == nil:
		return noMesh{}
	case job.Mesh.To == "":
		return siteCapture{site{job: job}}
	default:
		return siteRoute{site{job: job}}
	}
}

// noMesh is the role of most pumps.
type noMesh struct{}

func (noMesh) ExtraTables(string) []change.Name                  { return nil }
func (noMesh) IsInternal(change.Name) bool                       { return false }
func (noMesh) CheckTable(*change.Table, string) *problem.Problem { return nil }
func (noMesh) wrap(t connector.Target) (connector.Target, error) { return t, nil }
func (noMesh) peer() *planner.Peer                               { return nil }
func (noMesh) stamper(change.Position) func(*change.Bundle)      { return func(*change.Bundle) {} }
func (noMesh) spools() bool                                      { return true }
func (noMesh) ownsSync() bool                                    { return true }

// site is what both roles in a mesh share: they carry the position rows, which tell where a transaction comes from.
type site struct {
	noMesh
	job Job
}

func (site) IsInternal(name change.Name) bool { return mesh.IsOrigins(name) }

func (site) CheckTable(def *change.Table, unlogged string) *problem.Problem {
	return mesh.CheckTable(def, unlogged)
}

// siteCapture reads a site's log into a router log.
type siteCapture struct{ site }

func (c siteCapture) ExtraTables(defaultSchema string) []change.Name {
	return []change.Name{c.job.Mesh.Origins(defaultSchema)}
}

func (c siteCapture) stamper(from change.Position) func(*change.Bundle) {
	capture := &mesh.Capture{Mesh: c.job.Mesh.ID, Clock: from.Clock}
	return capture.Stamp
}

// siteRoute applies one site's changes to another. Its target's tables exist before any copy and are merged with it, so
// changes need not wait. Its sync belongs to the whole mesh.
type siteRoute struct{ site }

func (siteRoute) spools() bool   { return false }
func (siteRoute) ownsSync() bool { return false }

func (r siteRoute) wrap(target connector.Target) (connector.Target, error) {
	return r.job.Mesh.Wrap(target, r.job.Target, r.job.Options(r.job.Source))
}

func (r siteRoute) peer() *planner.Peer {
	route := r.job.Mesh
	return &planner.Peer{
		Site:      route.To,
		HasSeed:   route.Seed != "",
		FromSeed:  route.Seed == route.From,
		TakesCopy: func(name change.Name) bool { return !route.Witness() && !mesh.IsOrigins(name) },
	}
}
