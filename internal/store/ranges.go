package store

import (
	"context"
	"io"
	"slices"
)

// RandomReader is a file that one goroutine reads in parts.
type RandomReader interface {
	io.ReaderAt
	io.Closer
}

// OpenRandom is Store.Open for a reader that needs only parts of a file. From a bucket, only those are downloaded.
func OpenRandom(ctx context.Context, s Store, name string) (RandomReader, error) {
	c, _ := s.(confined)
	b, isBucket := c.Store.(bucket)
	if !isBucket {
		return s.Open(ctx, name)
	}
	return &object{ctx: ctx, bucket: b, name: name}, inside(name, func() error { return nil })
}

// A request costs more than its bytes do. So an object is fetched in blocks, of which the latest are kept.
const blockBytes, keptBlocks = 256 << 10, 64

type object struct {
	ctx    context.Context
	bucket bucket
	name   string
	blocks []block
}

type block struct {
	start int64
	data  []byte
}

func (*object) Close() error { return nil }

func (o *object) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		at := offset + int64(n)
		b, err := o.block(at - at%blockBytes)
		if err != nil {
			return n, err
		}
		if at-b.start >= int64(len(b.data)) {
			return n, io.EOF
		}
		n += copy(p[n:], b.data[at-b.start:])
	}
	return n, nil
}

func (o *object) block(start int64) (block, error) {
	if at := slices.IndexFunc(o.blocks, func(b block) bool { return b.start == start }); at >= 0 {
		return o.blocks[at], nil
	}
	b := block{start: start}
	err := o.bucket.call(o.ctx, func(ctx context.Context, moving func(int64)) error {
		r, err := o.bucket.NewRangeReader(ctx, o.name, start, blockBytes, quietly())
		if err != nil {
			return err
		}
		defer func() { _ = r.Close() }()
		moving(blockBytes)
		b.data, err = readAll(r, blockBytes, blockBytes)
		return err
	})
	if err != nil {
		return b, err
	}
	o.blocks = append(o.blocks[max(0, len(o.blocks)+1-keptBlocks):], b)
	return b, nil
}
