package agent

import (
	"bytes"
	"context"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/compare"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// source is the hub's proxy for a source. It has the methods of every ability that a source may have.
type source struct {
	*end
	idents *sync.Map
}

func (s source) DefaultSchema() string { return s.objectInfo.DefaultSchema }

func (s source) Tables(ctx context.Context) ([]change.Name, error) {
	return ask[[]change.Name](ctx, s.object, "Tables")
}

func (s source) Describe(ctx context.Context, names []change.Name) (map[change.Name]*change.Table, error) {
	return ask[map[change.Name]*change.Table](ctx, s.object, "Describe", names)
}

func (s source) Check(ctx context.Context, tables []*change.Table) ([]*problem.Problem, error) {
	return ask[[]*problem.Problem](ctx, s.object, "Check", tables)
}

func (s source) Views(ctx context.Context) ([]change.Name, error) {
	return ask[[]change.Name](ctx, s.object, "Views")
}

func (s source) DescribeQuery(ctx context.Context, t *change.Table) error {
	return s.call(ctx, "DescribeQuery", []any{t}, nil, t)
}

func (s source) Select(ctx context.Context, t *change.Table, emit emitter) error {
	return s.call(ctx, "Select", []any{t}, decoded(t, emit))
}

func (s source) Estimate(ctx context.Context, query string) (int64, error) {
	return ask[int64](ctx, s.object, "Estimate", query)
}

func (s source) Relation(t *change.Table) string { return askOrClose[string](s.object, "Relation", t) }

func (s source) Ident(name string) string {
	ident, known := s.idents.Load(name)
	if !known {
		ident = askOrClose[string](s.object, "Ident", name)
		s.idents.Store(name, ident)
	}
	return ident.(string)
}

func (s source) Literal(c change.Column, values ...string) string {
	return askOrClose[string](s.object, "Literal", c, values)
}

func (s source) Writers(since, now uint64) (horizon, condition string) {
	if s.call(context.Background(), "Writers", []any{since, now}, nil, &horizon, &condition) != nil {
		s.close() // as in sure
	}
	return horizon, condition
}

func (s source) CheckLog(ctx context.Context, tables []*change.Table, started bool) ([]*problem.Problem, error) {
	return ask[[]*problem.Problem](ctx, s.object, "CheckLog", tables, started)
}

func (s source) Subscribe(ctx context.Context, tables []*change.Table) error {
	return s.do(ctx, "Subscribe", tables)
}
func (s source) ProtectWrites(ctx context.Context) error             { return s.do(ctx, "ProtectWrites") }
func (s source) Verify(ctx context.Context, p change.Position) error { return s.do(ctx, "Verify", p) }
func (s source) Align(ctx context.Context, p change.Position) error  { return s.do(ctx, "Align", p) }
func (s source) End(ctx context.Context) (uint64, error)             { return ask[uint64](ctx, s.object, "End") }

func (s source) ApproximateEnd(ctx context.Context) (uint64, error) {
	return ask[uint64](ctx, s.object, "ApproximateEnd")
}

func (s source) Drop(ctx context.Context) ([]string, error) {
	return ask[[]string](ctx, s.object, "Drop")
}

// DiffSchema asks only about a table that has changed, as it is called for each of thousands.
func (source) ReportsRenames() {}

func (s source) DiffSchema(was, now *change.Table, applied, end uint64) connector.Verdict {
	if bytes.Equal(was.Fingerprint, now.Fingerprint) && was.SameDefinition(now) {
		return connector.Verdict{Table: was}
	}
	verdict, err := ask[connector.Verdict](context.Background(), s.object, "DiffSchema", was, now, applied, end)
	if both, _ := pack(was, verdict.Table); bytes.Equal(both[0], both[1]) {
		verdict.Table = was
	}
	verdict.Err = err
	return verdict
}

func (s source) Seek(ctx context.Context, p change.Position, anew bool) (change.Position, error) {
	return ask[change.Position](ctx, s.object, "Seek", p, anew)
}

func (s source) SlotName(ctx context.Context) (string, error) {
	return ask[string](ctx, s.object, "SlotName")
}

func (s source) Subscriptions(ctx context.Context) ([]connector.Subscription, error) {
	return ask[[]connector.Subscription](ctx, s.object, "Subscriptions")
}

func (s source) Retention(ctx context.Context, p change.Position) (connector.Retention, error) {
	return ask[connector.Retention](ctx, s.object, "Retention", p)
}

func (s source) Read(
	ctx context.Context, p change.Position, backlog uint64, tables []connector.Watch,
) (connector.Stream, error) {
	stream, _, err := s.stream(ctx, "Read", tables, p, backlog)
	return stream, err
}

func (s source) Tap(ctx context.Context, tables []connector.Watch) (connector.Stream, uint64, error) {
	return s.stream(ctx, "Tap", tables)
}

func (s source) Sessions(ctx context.Context) ([]connector.Session, error) {
	return ask[[]connector.Session](ctx, s.object, "Sessions")
}

func (s source) Counters(ctx context.Context) ([]connector.Counter, error) {
	return ask[[]connector.Counter](ctx, s.object, "Counters")
}

func (s source) Advance(ctx context.Context, counters []connector.Counter) ([]connector.Counter, error) {
	return ask[[]connector.Counter](ctx, s.object, "Advance", counters)
}

func (s source) Snapshot(ctx context.Context, names []change.Name) (connector.Snapshot, error) {
	_, snap, err := s.snapshot(ctx, "Snapshot", names)
	return snap, err
}

func (s source) LogSnapshot(ctx context.Context, names []change.Name) (connector.LogSnapshot, error) {
	_, snap, err := s.snapshot(ctx, "LogSnapshot", names)
	return snap, err
}

func (s source) Start(ctx context.Context, names []change.Name) (change.Position, connector.LogSnapshot, error) {
	return s.snapshot(ctx, "Start", names)
}

func (s source) snapshot(
	ctx context.Context, method string, names []change.Name,
) (at change.Position, _ connector.LogSnapshot, _ error) {
	snap := &snapshot{object: &object{link: s.link}}
	if err := s.call(ctx, method, []any{names}, nil, &snap.objectInfo, &at); err != nil {
		return at, nil, err
	}
	return at, snap, nil
}

// snapshot is the hub's proxy for a snapshot. It has the methods of every ability that a snapshot may have.
type snapshot struct {
	*object
	mu sync.Mutex // guards the outline's Late
}

var _ compare.Reader = (*snapshot)(nil)

func (s *snapshot) Table(name change.Name) *change.Table    { return s.Tables[name] }
func (s *snapshot) Offset() uint64                          { return s.objectInfo.Offset }
func (s *snapshot) Taken() time.Time                        { return s.objectInfo.Taken }
func (s *snapshot) End(ctx context.Context) (uint64, error) { return ask[uint64](ctx, s.object, "End") }

func (s *snapshot) Late(name change.Name) (uint64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offset, late := s.objectInfo.Late[name]
	return offset, late
}

func (s *snapshot) Split(ctx context.Context, t *change.Table) (ranges []string, rows int64, err error) {
	err = s.call(ctx, "Split", []any{t}, nil, &ranges, &rows)
	return ranges, rows, err
}

func (s *snapshot) scan(ctx context.Context, method string, each func(frame) error, args ...any) error {
	var late map[change.Name]uint64
	err := s.call(ctx, method, args, each, &late)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.objectInfo.Late, late)
	return err
}

func (s *snapshot) Scan(ctx context.Context, t *change.Table, part string, emit emitter) error {
	return s.scan(ctx, "Scan", decoded(t, emit), t, part)
}

func (s *snapshot) ScanRaw(
	ctx context.Context, t *change.Table, cols []int, part string, w io.Writer, count func(rows int) error,
) error {
	return s.scan(ctx, "ScanRaw", func(f frame) error {
		if _, err := w.Write(f.Data); err != nil {
			return err
		}
		return count(f.Count)
	}, t, cols, part)
}

func (s *snapshot) Fetch(ctx context.Context, keys *change.Batch, emit emitter) error {
	return s.call(ctx, "Fetch", []any{keys}, decoded(keys.Table, emit))
}

func (s *snapshot) Sums(ctx context.Context, t *change.Table, seed int64, sums *connector.Sums) error {
	return s.call(ctx, "Sums", []any{t, seed}, nil, sums)
}

func (s *snapshot) Within(t *change.Table, buckets []uint32) string {
	return askOrClose[string](s.object, "Within", t, buckets)
}

func (s *snapshot) Rows(ctx context.Context, r compare.Reading, pace compare.Throttle, emit emitter) error {
	return s.compare(ctx, "Rows", r, pace, emit)
}

func (s *snapshot) Sum(ctx context.Context, r compare.Reading, pace compare.Throttle, sums *connector.Sums) error {
	return s.compare(ctx, "Sum", r, pace, nil, sums)
}

func (s *snapshot) compare(
	ctx context.Context, method string, r compare.Reading, pace compare.Throttle, emit emitter, results ...any,
) error {
	x, err := s.begin(ctx, method, r)
	if err != nil {
		return err
	}
	return x.finish(func(f frame) error {
		if f.Data != nil {
			return decoded(r.Canon, emit)(f)
		}
		err := pace(ctx, f.Count)
		_ = x.send(frame{})
		return err
	}, results...)
}
