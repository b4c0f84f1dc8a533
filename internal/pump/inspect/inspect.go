// Package inspect reads both ends of a sync, and changes neither. It gathers the planner's input from the source's
// catalog and the target's state (catalog.go, plan.go), and finds what would keep a plan from working (preflight.go,
// vet.go).
//
// A pump calls it before it writes anything, and again before each plan. The command "check" calls the same functions,
// so it reports exactly what a sync would stop at.
package inspect

import (
	"context"
	"maps"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/feed"
	"github.com/millrace/millrace/internal/pump/planner"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/transform"
)

// Ends are the open connections of a sync.
type Ends struct {
	Source connector.Source
	// Log is nil if the source has none.
	Log  connector.Log
	Feed feed.Feed
	// Target is nil if only the source is looked at.
	Target *transform.Target
	// ReadTarget opens the target's location as a source.
	ReadTarget func(context.Context) (connector.Source, error)
}

// Close ends the connections.
func (e Ends) Close() {
	if e.Source != nil {
		e.Source.Close()
	}
	if e.Target != nil {
		e.Target.Close()
	}
}

// Settings is what an Inspector needs of a job, besides the planner's policy.
type Settings struct {
	SourceAddress string
	Tables        rules.Selection
	// Paused tables are left out, and with them the tables whose cascades pass through them.
	Paused []change.Name
	// AgentFilters and MaskKey are as in rules.Resolver.
	AgentFilters bool
	MaskKey      func() ([]byte, error)
	Schema       SchemaMode
	// Privileges adds owners and grants to the schema.
	Privileges bool
	// Role adds the tables and the checks that the job's role needs.
	Role Role
	// CheckOpposite returns a problem if a sync runs the other way.
	CheckOpposite func(context.Context, connector.Source) *problem.Problem
	// Throttle is called with the size of each batch that is read.
	Throttle func(ctx context.Context, rows int) error
	// Warn tells the user something once.
	Warn func(message string)
}

// Role is what a job needs beyond the user's tables.
type Role interface {
	// ExtraTables lists the tables of Millrace's own that the job reads, and that the source does not list.
	ExtraTables(defaultSchema string) []change.Name
	// IsInternal reports whether a table is such a one. It is always selected, and never shown to the user.
	IsInternal(name change.Name) bool
	// CheckTable finds what keeps a table out of the job. Unlogged is why the log cannot serve it, or "".
	CheckTable(def *change.Table, unlogged string) *problem.Problem
}

// Inspector looks at the ends of one connection. Only one goroutine may use it.
type Inspector struct {
	Planner planner.Planner

	ends     Ends
	settings Settings
	state    *planner.State
	// queries has what each view and query among the tables is read by.
	queries map[change.Name]string
	// skippedUntil has the new tables that cannot be copied, each with when it is tried again.
	skippedUntil map[change.Name]time.Time
	// refused has why, until such a table is copied or gone.
	refused map[change.Name]string
	// awaitingFilter has the tables that wait for their capture to take up new masks or filters.
	awaitingFilter map[change.Name]bool
	// missingAt has the tables that may have been renamed, each with the end of the log when it was first missed.
	missingAt map[change.Name]uint64
	// versionsUntil has the tables that need a copy, each with the offset up to which it first takes its changes.
	versionsUntil map[change.Name]uint64
	// refreshAt has the same for the tables that are to be refreshed behind a router log.
	refreshAt map[change.Name]uint64
	// waiting has the tables that have been blocked.
	waiting map[change.Name]*wait
	// rulesChecked means that every table has been compared with its rule.
	rulesChecked bool
}

// New returns an Inspector that has not read the target's state.
func New(ends Ends, policy planner.Policy, settings Settings) *Inspector {
	state := planner.NewState()
	return &Inspector{
		Planner:        planner.Planner{State: state, Policy: policy},
		ends:           ends,
		settings:       settings,
		state:          state,
		skippedUntil:   map[change.Name]time.Time{},
		refused:        map[change.Name]string{},
		awaitingFilter: map[change.Name]bool{},
		versionsUntil:  map[change.Name]uint64{},
		refreshAt:      map[change.Name]uint64{},
		waiting:        map[change.Name]*wait{},
		missingAt:      map[change.Name]uint64{},
	}
}

// Adopt takes over the state that the target has stored.
func (i *Inspector) Adopt(ctx context.Context, stored connector.State) (err error) {
	i.state.Records = stored.Records
	i.state.Position = stored.Position
	i.state.Schema = stored.Schema
	if stored.Exists {
		i.state.Requests, err = i.ends.Target.Requests(ctx)
		if err != nil {
			return err
		}
	}
	return i.Destinations(ctx, i.state.Active())
}

// Destinations asks the target about the places of some tables. The target needs that before any other use of their
// records, and again after a rollback.
func (i *Inspector) Destinations(ctx context.Context, records []*connector.Record) error {
	if len(records) == 0 {
		return nil
	}
	found, err := i.ends.Target.Inspect(ctx, records)
	maps.Copy(i.state.Destinations, found)
	return err
}

// Seek brings a recorded source to the position, so that its catalog is the one to plan by. That may move the position.
func (i *Inspector) Seek(ctx context.Context) error {
	if !i.ends.Feed.Traits().Recorded {
		return nil
	}
	fromStart := !i.state.BridgingGap
	for _, r := range i.state.Records {
		fromStart = fromStart && r.Installed() == nil
	}
	position, err := i.ends.Feed.Seek(ctx, i.state.Position, fromStart)
	if err != nil {
		return err
	}
	i.state.Position = position
	if i.state.Goal == 0 {
		i.state.Goal, err = i.ends.Log.End(ctx)
	}
	return err
}

// CanBridgeGap reports whether a gap in the log is to be bridged by new copies.
func (i *Inspector) CanBridgeGap() bool {
	return i.Planner.Policy.RefreshOnGap && i.ends.Feed.CanBridgeGap(i.state.Position, i.state.BridgingGap)
}
