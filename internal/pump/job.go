package pump

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh"
	"github.com/millrace/millrace/internal/poll"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/pump/inspect"
	"github.com/millrace/millrace/internal/pump/rules"
	"github.com/millrace/millrace/internal/store"
	"github.com/millrace/millrace/internal/transform"
)

// The default and the greatest number of Workers.
const (
	DefaultWorkers = 4
	MaxWorkers     = 64
)

// Job is one sync.
type Job struct {
	Source, Target connector.Location
	Name           string
	// Opposite, if set, names a sync from the target to the source, beside which this one must not begin.
	Opposite string
	Tables   rules.Selection
	Rules    []rules.Rule
	// KeepTables makes the sync go on with the tables and rules that it has stored, whatever Tables and Rules say.
	KeepTables bool
	// Configured means that Rules come from a file. A comparison then goes by them, and not by the stored ones.
	Configured bool

	// MaskKey is the secret of hashed columns. If it is empty, one is kept in KeyDir, or else in StateDir.
	MaskKey, KeyDir string
	// AgentFilters means that an agent filters and masks rows before they leave the source.
	AgentFilters bool
	// FilterOnly means that rows pass only their source filters, as in a hub's capture.
	FilterOnly bool

	// StateDir holds this sync's row hashes, and what a target cannot keep.
	StateDir string
	// Shared, unless it is nil, has the part of StateDir that another machine needs to go on.
	Shared store.Store

	// Follow goes on after the target has caught up.
	Follow bool
	// These are as in planner.Policy.
	Overwrite, StopOnSchemaChange, RefreshOnGap, Park, ParkBacklog bool
	Schema                                                         inspect.SchemaMode
	// Privileges adds owners and grants to the schema.
	Privileges bool

	// Workers is the number of ranges copied at once.
	Workers int
	// MaxRate limits the rows read each second, unless it is zero.
	MaxRate int
	Timeout time.Duration
	// BundleSize bounds the bytes applied at once. Zero leaves that to the source.
	BundleSize int

	Log      *slog.Logger
	Progress Progress
	// Report, unless it is nil, is as Host.Report for a job without a hub.
	Report func(Status)
	// Landed, unless it is nil, is called again and again while the target has all that the job knows of.
	Landed func()
	// Hub is nil for a job that a command runs by itself.
	Hub *Host
	// Mesh is set if the source is a site of a mesh.
	Mesh *mesh.Route
}

// Progress is told what a pump does, from several goroutines.
type Progress interface {
	// Copying announces a copy, with an estimate of its rows that may be zero.
	Copying(table change.Name, estimate int64)
	Copied(table change.Name, rows int64)
	// Loaded ends a copy, which is whole or given up.
	Loaded(table change.Name, whole bool)
	// Applied reports committed changes.
	Applied(counts change.Counts)
	// CaughtUp says that the target has all that the source had at the start.
	CaughtUp()
}

// NoProgress is the Progress of a job that nobody watches.
type NoProgress struct{}

func (NoProgress) Copying(change.Name, int64) {}
func (NoProgress) Copied(change.Name, int64)  {}
func (NoProgress) Loaded(change.Name, bool)   {}
func (NoProgress) Applied(change.Counts)      {}
func (NoProgress) CaughtUp()                  {}

// Options returns what one end of the job is opened with. Peer is the other end.
func (j Job) Options(peer connector.Location) connector.Options {
	o := connector.Options{
		Sync:       j.Name,
		Peer:       peer.Address(),
		Timeout:    j.Timeout,
		BundleSize: j.BundleSize,
		Workers:    j.Workers,
		Follow:     j.Follow,
		Hosted:     j.Hub != nil,
		Keeps:      !j.FilterOnly && rules.KeepPastRows(j.Rules),
		Park:       j.Park,
		State:      j.StateDir,
		Shared:     j.Shared,
		Log:        j.Log,
	}
	if narrow, ok := peer.(connector.NarrowBundler); ok {
		o.BundleColumns = narrow.BundleColumns()
	}
	return o
}

// OpenSource connects to the source alone.
func (j Job) OpenSource(ctx context.Context) (connector.Source, error) {
	return j.Source.Source(ctx, j.Options(j.Target))
}

// OpenTarget connects to the target alone. It takes rows as they are, without the job's transforms.
func (j Job) OpenTarget(ctx context.Context) (connector.Target, error) {
	return j.Target.Target(ctx, j.Options(j.Source))
}

// ReadTarget opens the target's location as a source.
func (j Job) ReadTarget(ctx context.Context) (connector.Source, error) {
	return j.Target.Source(ctx, j.Options(j.Source))
}

// OpenExisting connects to the target of a sync that has run before, and reads its state.
func (j Job) OpenExisting(ctx context.Context) (*transform.Target, connector.State, error) {
	plain, err := j.OpenTarget(ctx)
	if err != nil {
		return nil, connector.State{}, err
	}
	target := &transform.Target{Target: plain}
	state, err := target.State(ctx)
	if err == nil && len(state.Records) == 0 {
		err = problem.Newf(problem.Config, "%s has no sync named %s", j.Target.Address(), j.Name).
			Fixf("run millrace sync first, or give the same locations and --name as it had")
	}
	if err != nil {
		target.Close()
		return nil, state, err
	}
	return target, state, nil
}

// HashKey returns the secret of hashed columns.
func (j Job) HashKey() ([]byte, error) {
	if j.MaskKey != "" {
		return []byte(j.MaskKey), nil
	}
	hashes, err := poll.Open(cmp.Or(j.KeyDir, j.StateDir))
	if err != nil {
		return nil, err
	}
	return hashes.Derive("masks"), nil
}

// FilterRows puts a table's source filter before emit, unless an agent has applied that filter.
func (j Job) FilterRows(
	ctx context.Context, def *change.Table, emit func(*change.Batch) error,
) (func(*change.Batch) error, error) {
	filter := rules.Of(def).SourceFilter
	if filter == nil || !filter.InHub {
		return emit, nil
	}
	key, err := j.HashKey()
	if err != nil {
		return nil, err
	}
	return transform.FilterRows(ctx, def, key, transform.InHub, emit)
}
