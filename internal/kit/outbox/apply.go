package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/retry"
)

// transaction is what the pump has done since the last commit.
type transaction struct {
	runs  []segmentRun
	bytes int64
	// due is when its changes must be delivered, in microseconds.
	due     int64
	records map[change.Name]json.RawMessage
	done    []connector.Request
}

// maxUnsaved bounds the bytes of segments that are only in memory.
const maxUnsaved = 8 << 20

// extend adds a run to a queue, or lengthens the queue's last run if the new one continues it.
func extend(queue []segmentRun, r segmentRun) []segmentRun {
	if last := len(queue) - 1; last >= 0 && queue[last].Name == r.Name && queue[last].End == r.Next {
		queue[last].End = r.End
		return queue
	}
	return append(queue, r)
}

// earlier returns the earlier of two times, of which zero stands for never.
func earlier(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Apply implements connector.Applier.
func (t *Target) Apply(ctx context.Context, batches []*change.Batch, _ connector.ApplyMode) error {
	return t.enqueue(ctx, batches, func(change.Name) uint64 { return t.checkpoint.head.Position.Offset })
}

// enqueue queues the changes from some offsets on.
func (t *Target) enqueue(ctx context.Context, batches []*change.Batch, from func(change.Name) uint64) error {
	var plain []*change.Batch
	for _, b := range batches {
		b, err := t.admit(ctx, b, from(b.Table.Name))
		if err != nil {
			return err
		}
		if b.Len() == 0 {
			continue
		}
		if err := t.config.Validate(b); err != nil {
			return err
		}
		t.open.bytes += int64(b.Size())
		plain = append(plain, b)
		t.open.due = earlier(t.open.due, time.Now().Add(t.config.FlushAge[b.Table.Mode()]).UnixMicro())
	}
	if len(plain) == 0 || t.failure != nil {
		return t.failure
	}
	r := t.changes
	r.End = r.Next + 1
	t.changes.Next = r.End
	t.unsaved[r.segmentName(r.Next)] = encodeSegment(plain)
	t.open.runs = extend(t.open.runs, r)
	if t.open.bytes > maxUnsaved {
		return t.saveSegments(ctx)
	}
	return nil
}

// admit returns the changes from an offset on as the Sink gets them.
func (t *Target) admit(ctx context.Context, b *change.Batch, from uint64) (_ *change.Batch, err error) {
	switch {
	case b.Table.Filtered() && !t.config.MatchesRows:
		if b, err = t.sent.Admit(ctx, b, from); err != nil {
			return nil, err
		}
	case b.Table.Mode() == change.Append && !t.config.FillsAbsent:
		b = withoutFetched(b)
	}
	return plainRows(b, t.plain(b.Table), from, false, t.keepsFetchedInBefore(b.Table))
}

// keepsFetchedInBefore reports whether a table's fetched cells stay in their Before rows, rather than move into the
// updates.
func (t *Target) keepsFetchedInBefore(def *change.Table) bool {
	return t.config.FillsAbsent || def.Mode() == change.Append
}

// saveSegments gives the segments in memory their files.
func (t *Target) saveSegments(ctx context.Context) error {
	for name, data := range t.unsaved {
		if err := t.config.Queue.Put(ctx, path.Join(t.config.Folder, name), data); err != nil {
			return ClassifyStoreError(err)
		}
		delete(t.unsaved, name)
	}
	return nil
}

// Spool implements connector.Applier.
func (t *Target) Spool(_ context.Context, batches []*change.Batch) error {
	return t.Classify(t.spool.Add(batches))
}

// Save implements connector.Applier.
func (t *Target) Save(_ context.Context, r *connector.Record) (err error) {
	if t.open.records == nil {
		t.open.records = map[change.Name]json.RawMessage{}
	}
	t.open.records[r.Table.Name], err = json.Marshal(r)
	return err
}

// Alter implements connector.Applier.
func (t *Target) Alter(_ context.Context, was *change.Table, next *connector.Record) error {
	// A table would show, in a column that has come back, the values from before it was dropped.
	if !canFollow(was, next.Table) || t.config.FillsAbsent && !sameRows(PlainTable(was), PlainTable(next.Table)) {
		return problem.Newf(problem.Stale, "its columns changed").In(was.Name)
	}
	return nil
}

// Discard implements connector.Applier.
func (t *Target) Discard(ctx context.Context, def *change.Table) error {
	t.dropCopy(ctx, def.Name)
	t.spool.Discard(def.Name)
	return nil
}

// Promote implements connector.Applier.
func (t *Target) Promote(
	ctx context.Context, records []*connector.Record, from map[change.Name]uint64, _ connector.ApplyMode,
) error {
	for _, r := range records {
		found, _ := t.copies.LoadAndDelete(r.Table.Name)
		if found == nil {
			return problem.Newf(problem.Stale, "its copy was given up").In(r.Table.Name)
		}
		if err := t.queueRedactions(ctx, r); err != nil {
			return err
		}
		t.sent.Promote(r.Table.Name)
		c := found.(*pendingCopy)
		now := time.Now().UnixMicro()
		c.End = int(c.segments.Load())
		c.Copied = cmp.Or(r.Taken, now)
		c.Again = r.Built != nil
		t.open.runs = append(t.open.runs, c.segmentRun)
		t.open.bytes += c.bytes.Load()
		t.open.due = earlier(t.open.due, now)
	}
	return t.QueueSpooled(ctx, records, from)
}

// QueueSpooled is the end of Promote: it queues the spooled changes of some tables, each from its offset on.
func (t *Target) QueueSpooled(ctx context.Context, records []*connector.Record, from map[change.Name]uint64) error {
	names := lists.Map(records, func(r *connector.Record) change.Name { return r.Table.Name })
	return t.spool.Drain(names, func(batches []*change.Batch) error {
		return t.enqueue(ctx, batches, func(name change.Name) uint64 { return from[name] })
	})
}

// RemoveRequest implements connector.Applier.
func (t *Target) RemoveRequest(_ context.Context, r connector.Request) error {
	t.open.done = append(t.open.done, r)
	return nil
}

// Rollback implements connector.Applier. It leaves files to the next Claim.
func (t *Target) Rollback(context.Context) {
	t.open = transaction{}
	clear(t.unsaved)
	t.spool.Rollback()
	t.sent.Rollback()
}

// Commit implements connector.Applier.
func (t *Target) Commit(ctx context.Context, p change.Position) error {
	tx := t.open
	if t.failure != nil {
		return t.failure
	}
	if err := t.linger(ctx); err != nil {
		return err
	}
	sets, changed, err := t.sent.Prepare(ctx)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if changed {
		t.checkpoint.Set(sentNote, sets)
	}
	t.open = transaction{}
	t.addToCheckpoint(tx, p)

	// A request is done only once all before it is delivered. A Stage exists only in memory, so no checkpoint can name
	// it.
	due := t.due() || len(t.checkpoint.head.Queue) > 0 && len(tx.done) > 0
	hasStage := slices.ContainsFunc(tx.runs, func(r segmentRun) bool { return r.stage != nil })
	deliversFirst := due && (t.config.Atomic || hasStage)
	if deliversFirst {
		t.failure = t.deliver(ctx)
	} else {
		t.failure = t.writeCheckpoint(ctx)
	}
	if t.failure != nil {
		return t.failure
	}
	t.spool.Commit()
	t.sent.Commit(ctx, sets)
	t.wroteAt = time.Now()
	if !due || deliversFirst {
		return t.RemoveRequests(ctx, tx.done)
	}
	return t.deliverCommitted(ctx, tx.done)
}

// deliverCommitted follows a commit, which stands whatever comes of the delivery. The next call tells of a failure.
// Whoever waits at a barrier is about to read the target, so barriers are done only after the delivery.
func (t *Target) deliverCommitted(ctx context.Context, done []connector.Request) error {
	isBarrier := func(r connector.Request) bool { return r.Kind == connector.Barrier }
	err := t.RemoveRequests(ctx, slices.DeleteFunc(slices.Clone(done), isBarrier))
	t.failure = t.deliver(ctx)
	if err != nil || t.failure != nil {
		return err
	}
	return t.RemoveRequests(ctx, slices.DeleteFunc(done, func(r connector.Request) bool { return !isBarrier(r) }))
}

// linger delays the commit of a few changes that will wait in the queue anyway. The next bundle is then larger, and
// segments stay few.
func (t *Target) linger(ctx context.Context) error {
	wait := time.Until(time.UnixMicro(t.open.due))
	small := t.open.records == nil && t.open.bytes < 1<<20
	if !t.options.Follow || !small || wait <= 0 {
		return nil
	}
	if !retry.Sleep(ctx, time.Until(t.wroteAt.Add(min(wait/4, time.Second)))) {
		return ctx.Err()
	}
	return nil
}

// addToCheckpoint changes the checkpoint in memory. The caller holds t.mu.
func (t *Target) addToCheckpoint(tx transaction, p change.Position) {
	h := &t.checkpoint.head
	for _, r := range tx.runs {
		h.Queue = extend(h.Queue, r)
	}
	h.Due = earlier(h.Due, tx.due)
	h.Bytes += tx.bytes
	h.Position = p
	for name, text := range tx.records {
		t.checkpoint.set(recordPage+Key(name), text)
		r := new(connector.Record)
		_ = json.Unmarshal(text, r) // Save has made it
		t.records[name] = r
	}
}

// due reports whether the queue is large or old enough to be delivered.
func (t *Target) due() bool {
	h := &t.checkpoint.head
	return len(h.Queue) > 0 && (h.Bytes >= t.config.FlushBytes || h.Due <= time.Now().UnixMicro())
}

// Heartbeat implements connector.Heartbeater.
func (t *Target) Heartbeat(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure == nil && (t.due() || !t.options.Follow && len(t.checkpoint.head.Queue) > 0) {
		t.failure = t.deliver(ctx)
	}
	if err := cmp.Or(t.failure, t.sent.Check()); err != nil || len(t.checkpoint.head.Stale) == 0 {
		return err
	}
	for name, r := range t.records {
		if why := t.checkpoint.head.Stale[Key(name)]; why != "" && r.Phase == connector.Live {
			return problem.Newf(problem.Stale, "%s", why).In(name)
		}
	}
	return nil
}
