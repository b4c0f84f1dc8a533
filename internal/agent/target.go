package agent

import (
	"context"
	"io"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// target is the hub's proxy for a target. It has the methods of every ability that a target may have.
type target struct {
	*end
	// file means that it may have something to let go of. Asking any other would cost each transaction a round trip.
	file bool
}

func (t *target) State(ctx context.Context) (connector.State, error) {
	return ask[connector.State](ctx, t.object, "State")
}

func (t *target) Check(ctx context.Context) ([]*problem.Problem, error) {
	return ask[[]*problem.Problem](ctx, t.object, "Check")
}

func (t *target) Inspect(
	ctx context.Context, records []*connector.Record,
) (map[change.Name]connector.Destination, error) {
	return ask[map[change.Name]connector.Destination](ctx, t.object, "Inspect", records)
}

func (t *target) Layout(def *change.Table) (connector.Layout, error) {
	return ask[connector.Layout](context.Background(), t.object, "Layout", def)
}

func (t *target) Claim(ctx context.Context, owner string, again bool) (connector.State, error) {
	return ask[connector.State](ctx, t.object, "Claim", owner, again)
}

func (t *target) Requests(ctx context.Context) ([]connector.Request, error) {
	return ask[[]connector.Request](ctx, t.object, "Requests")
}

func (t *target) Parked(ctx context.Context) ([]connector.Parked, error) {
	return ask[[]connector.Parked](ctx, t.object, "Parked")
}

func (t *target) Running(ctx context.Context) (bool, error) {
	return ask[bool](ctx, t.object, "Running")
}

func (t *target) Blockers(ctx context.Context) ([]string, error) {
	return ask[[]string](ctx, t.object, "Blockers")
}

func (t *target) ParkedRows(ctx context.Context) (int, error) {
	return ask[int](ctx, t.object, "ParkedRows")
}

func (t *target) Prepare(ctx context.Context, tables []*change.Table) error {
	return t.do(ctx, "Prepare", tables)
}

func (t *target) AddRequests(ctx context.Context, requests []connector.Request) error {
	return t.do(ctx, "AddRequests", requests)
}

func (t *target) DropState(ctx context.Context) error      { return t.do(ctx, "DropState") }
func (t *target) DropRowIndexes(ctx context.Context) error { return t.do(ctx, "DropRowIndexes") }

func (t *target) Heartbeat(ctx context.Context) error { return t.do(ctx, "Heartbeat") }
func (t *target) ReleaseFile() bool                   { return t.file && askOrClose[bool](t.object, "ReleaseFile") }
func (t *target) FileWanted() bool                    { return t.file && askOrClose[bool](t.object, "FileWanted") }
func (t *target) Rollback(context.Context)            { askOrClose[struct{}](t.object, "Rollback") }

func (t *target) Apply(ctx context.Context, batches []*change.Batch, applyMode connector.ApplyMode) error {
	return t.do(ctx, "Apply", batches, applyMode)
}

func (t *target) Spool(ctx context.Context, batches []*change.Batch) error {
	return t.do(ctx, "Spool", batches)
}
func (t *target) Save(ctx context.Context, r *connector.Record) error { return t.do(ctx, "Save", r) }
func (t *target) Discard(ctx context.Context, def *change.Table) error {
	return t.do(ctx, "Discard", def)
}
func (t *target) Unpark(ctx context.Context, def *change.Table) error {
	return t.do(ctx, "Unpark", def)
}
func (t *target) RemoveRequest(ctx context.Context, r connector.Request) error {
	return t.do(ctx, "RemoveRequest", r)
}
func (t *target) Commit(ctx context.Context, p change.Position) error { return t.do(ctx, "Commit", p) }

func (t *target) Alter(ctx context.Context, was *change.Table, next *connector.Record) error {
	return t.do(ctx, "Alter", was, next)
}

func (t *target) Promote(
	ctx context.Context, records []*connector.Record, from map[change.Name]uint64, applyMode connector.ApplyMode,
) error {
	var built []*change.Table
	err := t.call(ctx, "Promote", []any{records, from, applyMode}, nil, &built)
	for i := range min(len(built), len(records)) {
		records[i].Built = built[i]
	}
	return err
}

func (t *target) Loader() connector.Loader {
	return loader{&object{link: t.link, objectInfo: askOrClose[objectInfo](t.object, "Loader")}}
}

// loader is also a connector.RawLoader and a connector.GroupLoader.
type loader struct{ *object }

func (l loader) Pending(ctx context.Context, def *change.Table) (pending []string, loaded int, err error) {
	err = l.call(ctx, "Pending", []any{def}, nil, &pending, &loaded)
	return pending, loaded, err
}

func (l loader) Stage(ctx context.Context, def *change.Table, ranges []string) error {
	return l.do(ctx, "Stage", def, ranges)
}
func (l loader) Finish(ctx context.Context, def *change.Table) error { return l.do(ctx, "Finish", def) }
func (l loader) RawColumns(def *change.Table) []int {
	return askOrClose[[]int](l.object, "RawColumns", def)
}

func (l loader) BeginGroup(ctx context.Context) (grouped bool, err error) {
	err = l.call(ctx, "BeginGroup", nil, nil, &grouped)
	return grouped, err
}
func (l loader) CommitGroup(ctx context.Context) error { return l.do(ctx, "CommitGroup") }
func (l loader) RollbackGroup(context.Context)         { askOrClose[struct{}](l.object, "RollbackGroup") }

func (l loader) Spooled(ctx context.Context, def *change.Table, each emitter) error {
	x, err := l.begin(ctx, "Spooled", def)
	if err != nil {
		return err
	}
	// The agent reads on only once it is told to, as each may use the loader.
	return x.finish(func(f frame) error {
		err := decoded(def, each)(f)
		if err == nil {
			_ = x.send(frame{})
		}
		return err
	})
}

// upload makes a call that takes rows. If they cannot be read it is given up, and the agent undoes it.
func (l loader) upload(
	ctx context.Context, method string, write func(send func(frame) error) error, args ...any,
) error {
	x, err := l.begin(ctx, method, args...)
	if err != nil {
		return err
	}
	var refused error
	if err := write(func(f frame) error { refused = x.send(f); return refused }); err != nil && refused == nil {
		x.cancel()
		return err
	}
	if refused == nil {
		_ = x.send(frame{Last: true})
	}
	return x.finish(nil)
}

func encoded(scan func(emitter) error) func(func(frame) error) error {
	return func(send func(frame) error) error {
		return scan(func(b *change.Batch) error { return send(frame{Data: b.Encode(nil)}) })
	}
}

func (l loader) Load(ctx context.Context, def *change.Table, part string, scan func(emitter) error) error {
	return l.upload(ctx, "Load", encoded(scan), def, part)
}

func (l loader) Reconcile(ctx context.Context, keys *change.Batch, fetch func(emitter) error) error {
	return l.upload(ctx, "Reconcile", encoded(fetch), keys)
}

func (l loader) LoadRaw(ctx context.Context, def *change.Table, part string, r io.Reader) error {
	return l.upload(ctx, "LoadRaw", func(send func(frame) error) error {
		out := &chunker{send: send}
		if _, err := io.Copy(out, r); err != nil {
			return err
		}
		return out.flush()
	}, def, part)
}

func (t *target) Rename(ctx context.Context, renames []connector.Rename) error {
	return t.do(ctx, "Rename", renames)
}

func (t *target) RemoveRanges(ctx context.Context, def *change.Table, ranges []change.Range) error {
	return t.do(ctx, "RemoveRanges", def, ranges)
}
