package postgres

import (
	"cmp"
	"context"

	"github.com/millrace/millrace/internal/change"
)

// bundleSize is the usual bound on a bundle, in bytes. Three may exist at once: one being
// applied, one waiting and one being filled.
const bundleSize = 8 << 20

// bundler gathers rows into bundles. After each transaction the bundle is put
// out for the pump, and taken back for the next if the pump was busy. So a
// bundle is one transaction when the target keeps up, and grows when it lags.
type bundler struct {
	out      chan *change.Bundle
	spare    chan *change.Bundle
	position change.Position
	// backlog is the mark before which no reader waits for a single transaction.
	backlog uint64
	limit   int

	bundle *change.Bundle
	// offered means that bundle has been put out, and may have been taken.
	offered bool
	batches map[*change.Table]*change.Batch
	reuse   map[*change.Table]*change.Batch
	size    int
	seq     uint32
}

func newBundler(p change.Position, backlog uint64, limit int) bundler {
	return bundler{
		out: make(chan *change.Bundle, 1), spare: make(chan *change.Bundle, 1), position: p, backlog: backlog, limit: cmp.Or(limit, bundleSize),
		batches: map[*change.Table]*change.Batch{}, reuse: map[*change.Table]*change.Batch{},
	}
}

// hold makes sure that there is a bundle to add to.
func (b *bundler) hold() {
	if b.offered {
		b.offered = false
		// Small transactions do not start in a bundle that they might overflow.
		if b.size < b.limit*7/8 {
			select {
			case <-b.out:
				return
			default:
			}
		}
	} else if b.bundle != nil {
		return
	}
	bundle := &change.Bundle{}
	bundle.Release = func() {
		select {
		case b.spare <- bundle:
		default:
		}
	}
	b.bundle, b.size, b.seq = bundle, 0, 0
	clear(b.batches)
	select {
	case used := <-b.spare:
		if len(used.Batches) > 0 {
			clear(b.reuse)
		}
		for _, batch := range used.Batches {
			batch.Reset()
			b.reuse[batch.Table] = batch
		}
	default:
	}
}

// batch returns the held bundle's batch for a table.
func (b *bundler) batch(t *change.Table) *change.Batch {
	batch := b.batches[t]
	if batch == nil {
		if batch = b.reuse[t]; batch == nil {
			batch = &change.Batch{Table: t}
		}
		delete(b.reuse, t)
		b.batches[t], b.bundle.Batches = batch, append(b.bundle.Batches, batch)
	}
	return batch
}

// pass moves the position to a mark between transactions.
func (b *bundler) pass(ctx context.Context, mark uint64) error {
	b.position.Mark = max(b.position.Mark, mark)
	if b.position.Mark < b.backlog && 0 < b.size && b.size < b.limit/4 {
		return nil
	}
	return b.offer(ctx, false)
}

// offer puts the held bundle out.
func (b *bundler) offer(ctx context.Context, open bool) error {
	b.bundle.Position, b.bundle.Open, b.offered = b.position, open, true
	select {
	case b.out <- b.bundle:
		return nil
	default:
	}
	select {
	case b.out <- b.bundle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// grew notes added bytes, and cuts the bundle inside a transaction if it is full.
func (b *bundler) grew(ctx context.Context, bytes int) error {
	b.seq++
	if b.size += bytes; b.size < b.limit {
		return nil
	}
	if err := b.offer(ctx, true); err != nil {
		return err
	}
	b.hold()
	return nil
}
