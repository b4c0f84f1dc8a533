package changelog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// source shows a log as the database that it was after one commit. A position's mark is the number of the next.
type source struct {
	*Log
	options connector.Options
	mirrors mirrors

	mu   sync.Mutex
	view view
	// wound means that the view stays where it is put. Otherwise it is the log's end.
	wound bool
	// reached is the mark of the last position that was resumed.
	reached uint64
}

// view is a log after a commit.
type view struct {
	place
	catalog *Commit
	tables  map[change.Name]*change.Table
}

// place is what a position's token holds.
type place struct {
	log string
	// run is random, and stays the same for as long as the target misses no commit. number and sum are of its last.
	run, number uint64
	sum         string
	trusted     bool
	// A router's position has the source's mark.
	routed bool
	mark   uint64
	// origin is the source's own position after that commit, from which another hub can go on.
	origin change.Position
	// generation is that of the hub which has written it.
	generation int
}

const logToken, routerToken = "log1 %s %d %s %t", "router1 %s %d %s %d"

// originToken follows a routerToken.
const originToken = "; %d %d %s"

func (p place) position() change.Position {
	if p.routed {
		return change.Position{Token: fmt.Sprintf(routerToken, p.log, p.run, p.sum, p.number) + fmt.Sprintf(originToken, p.generation, p.origin.Mark, p.origin.Token), Mark: p.mark}
	}
	return change.Position{Token: fmt.Sprintf(logToken, p.log, p.run, p.sum, p.trusted), Mark: p.number + 1}
}

func parsePlace(from change.Position) (p place, err error) {
	if p.routed = strings.HasPrefix(from.Token, "router"); p.routed {
		_, err = fmt.Sscanf(from.Token, routerToken, &p.log, &p.run, &p.sum, &p.number)
		_, origin, _ := strings.Cut(from.Token, "; ")
		if fields := strings.SplitN(origin, " ", 3); len(fields) == 3 {
			_, _ = fmt.Sscan(origin, &p.generation, &p.origin.Mark) // or they stay zero
			p.origin.Token = fields[2]
		}
	} else {
		_, err = fmt.Sscanf(from.Token, logToken, &p.log, &p.run, &p.sum, &p.trusted)
		p.number = from.Mark - 1
	}
	p.mark = from.Mark
	return p, err
}

// after returns the place that a commit leads to.
func (p place) after(m *Manifest) place {
	p.log, p.number, p.sum, p.routed, p.mark = m.Log, m.Number, m.Commit.SHA256, m.Router != nil, m.Position.Mark
	p.origin = change.Position{Token: m.Position.Token, Mark: m.Position.Mark}
	return p
}

// Source implements connector.Location.
func (l *Location) Source(ctx context.Context, o connector.Options) (connector.Source, error) {
	log, err := l.Open(ctx, o.Timeout)
	if err != nil {
		return nil, err
	}
	return &source{Log: log, options: o}, nil
}

func (s *source) Close() {
	s.mirrors.close()
	s.Log.Close()
}

// patiently tries again, under --follow, until files that are on their way have come.
func (s *source) patiently(ctx context.Context, try func() error) error {
	for start, told := time.Now(), false; ; {
		err := try()
		if !s.options.Follow || !isArriving(err) || s.router != nil {
			return err
		} else if !told && time.Since(start) > time.Second {
			told = true
			s.options.Log.Warn("waiting, as " + connector.AsProblem(err).Cause)
		}
		if !connector.Sleep(ctx, s.pause()) {
			return ctx.Err()
		}
	}
}

// pause is the time between two looks at the store.
func (s *source) pause() time.Duration {
	if s.store.Local() {
		return 100 * time.Millisecond
	}
	return time.Second
}

// commitAt opens a commit of the log with an id.
func (l *Log) commitAt(ctx context.Context, log string, n uint64) (*Commit, error) {
	m, err := l.manifest(ctx, n)
	if err == nil {
		err = l.follows(m, log, "")
	}
	if err != nil {
		return nil, err
	}
	return l.Commit(ctx, m)
}

// show moves the view to a commit.
func (s *source) show(ctx context.Context, m *Manifest, run uint64) error {
	if m.Router != nil && s.router == nil {
		return connector.Problemf(connector.Config, "%s is a hub's router log, which lacks the tables' copies", s.Address()).Fixf("give the channel a log: target, and read that")
	}
	v, _ := s.current()
	// Its signature vouches for what the manifest points at.
	c, err := s.Commit(ctx, m)
	if err != nil {
		return err
	}
	if v.catalog == nil || v.catalog.Number != m.Catalog || v.log != m.Log || v.run != run {
		if !c.Lists() {
			if c, err = s.commitAt(ctx, m.Log, m.Catalog); err != nil {
				return err
			} else if !c.Lists() {
				return s.fault(m.Commit.Name, "cannot be read: its catalog is none")
			}
		}
		v.catalog, v.tables = c, map[change.Name]*change.Table{}
		for _, t := range c.Tables {
			v.tables[t.Def.Name] = s.adopt(t, run)
		}
	}
	v.place = place{run: run, trusted: len(s.keys.trusted) > 0}.after(m)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.view = v
	return nil
}

func (s *source) current() (_ view, wound bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view, s.wound
}

func (s *source) look(ctx context.Context) (view, error) {
	if v, wound := s.current(); wound {
		return v, nil
	}
	m, err := s.Head(ctx)
	if err == nil {
		err = s.show(ctx, m, 0)
	}
	v, _ := s.current()
	return v, err
}

// Wind implements connector.Recording.
func (s *source) Wind(ctx context.Context, p change.Position, anew bool) (change.Position, error) {
	err := s.patiently(ctx, func() error {
		if p.Token != "" {
			return s.resume(ctx, p)
		}
		return s.begin(ctx, anew)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wound = true
	return s.view.position(), err
}

func (s *source) resume(ctx context.Context, p change.Position) error {
	if s.reached = p.Mark; s.To != 0 && s.To+1 < p.Mark && !s.wound {
		s.options.Log.Warn(fmt.Sprintf("the target is at commit %d already, which is past --to, and stays there", p.Mark-1))
	}
	was, err := parsePlace(p)
	if err != nil || was.routed {
		return connector.Problemf(connector.Gap, "this sync has read a database before, not a log")
	} else if was.trusted && len(s.keys.trusted) == 0 {
		return connector.Problemf(connector.Config, "this target has taken only signed files so far").Fixf("give --trust again")
	} else if s.From > p.Mark {
		return connector.Problemf(connector.Gap, "the target needs commit %d next, and --from would skip it", p.Mark).
			Fixf("leave out --from; or add --on-gap refresh, to copy the tables as they were at commit %d", s.From)
	}
	m, err := s.manifest(ctx, p.Mark-1)
	if err == nil {
		if err = s.follows(m, was.log, ""); err == nil && m.Commit.SHA256 != was.sum {
			err = s.fault(manifestName(m.Number), "is not the commit that the target has had: it was altered or replaced")
		} else if err == nil {
			err = s.show(ctx, m, was.run)
		}
	}
	if err == nil || connector.Is(err, connector.Transient) {
		return err
	}
	// What the target has had may be gone, or be for an old key, if the next commit lists the tables again. That holds no changes.
	if next, failed := s.manifest(ctx, p.Mark); failed == nil && next.Lists() && s.follows(next, was.log, was.sum) == nil && (s.To == 0 || s.To >= p.Mark) {
		return s.show(ctx, next, was.run)
	}
	return err
}

// begin finds the commit to copy the tables at: for a new target the oldest that can be, and after a gap the newest.
func (s *source) begin(ctx context.Context, anew bool) error {
	last, err := s.last(ctx)
	if err != nil {
		return err
	}
	if s.From != 0 && s.From >= s.reached {
		return s.beginAt(ctx, s.From, last)
	} else if !anew {
		return s.beginAt(ctx, last, last)
	}
	first, err := s.edge(ctx, false)
	if err != nil {
		return err
	} else if want := max(s.pruned(ctx), 1); first > want && s.options.Keeps {
		return arriving{s.fault(manifestName(want), "is missing").Fixf("get it; or add --from %d, to do without the changes before", first)}
	}
	err = s.beginAfter(ctx, first, last)
	if _, shut := errors.AsType[locked](err); shut || connector.Is(err, connector.Failed) {
		head, failed := s.manifest(ctx, last)
		if failed != nil || head.Base <= first {
			return err
		} else if shut && len(s.keys.secret) > 0 {
			return s.beginAfter(ctx, head.Base, last)
		}
		connector.AsProblem(err).Fix += fmt.Sprintf("; or start at a later copy, with --from %d", head.Catalog)
	}
	return err
}

// beginAfter begins at the first commit that needs none before the given one.
func (s *source) beginAfter(ctx context.Context, first, last uint64) error {
	n, err := s.search(ctx, first, last, func(m *Manifest) bool { return m.Base >= first })
	if err != nil {
		return err
	} else if n > last {
		return arriving{s.fault(manifestName(max(min(first-1, last), 1)), "is missing, and no full copy follows it")}
	} else if err = s.beginAt(ctx, n, last); err == nil && first > 1 && !s.wound {
		s.options.Log.Warn(fmt.Sprintf("starting at the full copy of commit %d, as what came before is not there or not for these keys", n))
	}
	return err
}

// beginAt starts a run. No position vouches for its first commit, so the later ones have to.
func (s *source) beginAt(ctx context.Context, n, last uint64) error {
	m, err := s.manifest(ctx, n)
	if err != nil {
		return err
	}
	next, _ := s.manifest(ctx, n+1)
	if head, _ := s.manifest(ctx, max(last, n+2)); next != nil && head != nil && next.Log == head.Log && m.Log != head.Log {
		return s.follows(m, head.Log, "")
	}
	return s.show(ctx, m, rand.Uint64())
}

func (s *source) DefaultSchema() string {
	v, _ := s.current()
	for i := 0; v.catalog != nil && i < len(v.catalog.Tables); i++ {
		if def := v.catalog.Tables[i].Def; def.DefaultSchema {
			return def.Name.Schema
		}
	}
	return ""
}

func (s *source) Tables(ctx context.Context) (names []change.Name, _ error) {
	v, err := s.look(ctx)
	for name := range v.tables {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b change.Name) int { return strings.Compare(a.String(), b.String()) })
	return names, err
}

func (s *source) Describe(ctx context.Context, names []change.Name) (map[change.Name]*change.Table, error) {
	v, err := s.look(ctx)
	defs := map[change.Name]*change.Table{}
	for _, name := range names {
		if def := v.tables[name]; def != nil {
			defs[name] = def
		}
	}
	return defs, err
}

func (s *source) End(ctx context.Context) (uint64, error) {
	last, err := s.last(ctx)
	return last + 1, err
}

func (s *source) Judge(was, now *change.Table, _, _ uint64) connector.Verdict {
	switch a, b := printOf(was), printOf(now); {
	case a.Run != b.Run:
		return connector.Verdict{Ruling: connector.Recopy, Why: "commits were skipped"}
	case a.Copied != b.Copied:
		return connector.Verdict{Ruling: connector.Recopy, Why: s.whyCopied()}
	case a.Version == b.Version && was.SameShape(now):
		return connector.Verdict{Table: was}
	case a.Version == b.Follows:
		return connector.Verdict{Ruling: connector.Follow, Table: now}
	}
	return connector.Verdict{Ruling: connector.Recopy, Why: "its definition changed"}
}

func (s *source) whyCopied() string {
	if s.router != nil {
		return "the capture has begun it anew"
	}
	return "the log has a new copy of it"
}

// A reader leaves nothing in a log, and Wind has checked its position.

func (*source) Check(context.Context, []*change.Table) ([]*connector.Problem, error) { return nil, nil }
func (*source) Verify(context.Context, change.Position) error                        { return nil }
func (*source) Subscribe(context.Context, []*change.Table) error                     { return nil }
func (*source) Relieve(context.Context) error                                        { return nil }
func (*source) Drop(context.Context) ([]string, error)                               { return nil, nil }

func (*source) CheckLog(context.Context, []*change.Table, bool) ([]*connector.Problem, error) {
	return nil, nil
}

func (*source) Start(context.Context, []change.Name) (change.Position, connector.LogSnapshot, error) {
	return change.Position{}, nil, errors.ErrUnsupported
}
