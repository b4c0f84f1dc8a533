package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"path"
	"time"

	"github.com/millrace/millrace/internal/change"
)

// writeCheckpoint stores the pages that have changed, after the segments that they name.
func (t *Target) writeCheckpoint(ctx context.Context) error {
	if err := t.saveSegments(ctx); err != nil {
		return err
	}
	text, _ := json.Marshal(t.checkpoint.head) // it has plain fields
	t.checkpoint.set(headPage, text)
	if len(t.checkpoint.changed) == 0 {
		return nil
	}
	changed := t.checkpoint.changed
	t.checkpoint.changed = Pages{}
	return t.config.Checkpoints.Write(ctx, changed)
}

// delivery is the emptying of the queue.
type delivery struct {
	*Target
	// known has the definitions that the Sink was last sent.
	known map[change.Name]*change.Table
	// used are the files of the segments that were sent since the last checkpoint.
	used       []string
	recordedAt time.Time
}

// deliver empties the queue. The caller holds t.mu.
func (t *Target) deliver(ctx context.Context) error {
	d := &delivery{Target: t, known: map[change.Name]*change.Table{}, recordedAt: time.Now()}
	h := &t.checkpoint.head
	for len(h.Queue) > 0 {
		var err error
		if r := &h.Queue[0]; r.stage != nil {
			delete(h.Stale, Key(r.table))
			err = r.stage.Place(ctx, t.checkpoint)
			h.Queue = h.Queue[1:]
		} else if r.Task != nil {
			err = d.runTask(ctx, r.Task)
			h.Queue = h.Queue[1:]
		} else if r.Next == r.End {
			h.Queue = h.Queue[1:]
		} else {
			err = d.send(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	h.Queue = nil
	h.Bytes = 0
	h.Due = 0
	return d.recordProgress(ctx)
}

// send sends what is left of a run's next segment.
func (d *delivery) send(ctx context.Context, r *segmentRun) error {
	name := r.segmentName(r.Next)
	h := &d.checkpoint.head
	batches, err := d.readSegment(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) {
		d.skipLost(r)
		return nil
	}
	if err != nil {
		return ClassifyStoreError(err)
	}
	events := r.events(batches)
	if !d.config.FillsAbsent {
		events = withFetched(events)
	}
	lastAt := d.number(events)
	for h.Sent < len(events) {
		if every := d.config.CheckpointEvery; every > 0 && time.Since(d.recordedAt) > every {
			if err := d.recordProgress(ctx); err != nil {
				return err
			}
		}
		some := events[h.Sent:min(h.Sent+d.config.MaxEvents, len(events))]
		if err := d.config.Send(ctx, some, d.checkpoint); err != nil {
			return err
		}
		h.Sent += len(some)
	}
	r.Next++
	h.Seq += int64(len(events))
	h.Sent = 0
	h.At = lastAt
	if d.unsaved[name] == nil {
		d.used = append(d.used, name)
	}
	delete(d.unsaved, name)
	return nil
}

func (d *delivery) readSegment(ctx context.Context, name string) (_ []*change.Batch, err error) {
	data := d.unsaved[name]
	if data == nil {
		data, err = d.config.Queue.Get(ctx, path.Join(d.config.Folder, name), math.MaxInt32)
		if err != nil {
			return nil, err
		}
	}
	return decodeSegment(data, d.known)
}

// skipLost gives up the rest of a run whose next segment is lost. Nobody can tell which tables that was about, so all
// are copied again.
func (d *delivery) skipLost(r *segmentRun) {
	for table := range d.records {
		d.checkpoint.MarkStale(table, "changes that waited for their delivery are lost or damaged")
	}
	h := &d.checkpoint.head
	r.Next = r.End
	h.Seq += int64(h.Sent)
	h.Sent = 0
}

// number gives a segment's events their numbers, and times that never go back. It returns the last time. A table whose
// new copy begins is no longer stale.
func (d *delivery) number(events []Event) int64 {
	h := &d.checkpoint.head
	at := h.At
	for i := range events {
		e := &events[i]
		at = max(at, e.At)
		e.Seq = h.Seq + int64(i)
		e.At = at
		if e.Op == Begin && h.Sent == 0 {
			delete(h.Stale, Key(e.Table.Name))
		}
	}
	return at
}

// recordProgress flushes the Sink, writes the checkpoint, and then deletes the segments that were sent.
func (d *delivery) recordProgress(ctx context.Context) error {
	err := d.config.Flush(ctx, d.checkpoint)
	if err == nil {
		err = d.writeCheckpoint(ctx)
	}
	if finalizer, is := d.config.Sink.(Finalizer); is && err == nil {
		if err = finalizer.Finalize(ctx, d.checkpoint, false); err == nil {
			err = d.writeCheckpoint(ctx)
		}
	}
	for i := 0; i < len(d.used) && err == nil; i++ {
		err = ClassifyStoreError(d.config.Queue.Delete(ctx, path.Join(d.config.Folder, d.used[i])))
	}
	d.used = nil
	d.recordedAt = time.Now()
	return err
}
