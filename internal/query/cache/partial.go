package cache

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/resolver"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// maxAnswerBytes bounds one answer, which is held in memory until it is whole.
const maxAnswerBytes = 16 << 20

// partialBackend makes a view with a partial cache a catalog.PlanRunner, so that the planner gives it as much of a
// query as it can.
type partialBackend struct{ *Cache }

func (c partialBackend) Name() string { return c.view.Name }

// Joins implements catalog.PlanRunner. The rows of a view are stored nowhere but in the location of its cache.
func (c partialBackend) Joins(other catalog.Backend) bool {
	partner, isPartial := other.(partialBackend)
	return isPartial && partner.settings.Location == c.settings.Location
}

func cacheOf(leaf *syntax.Node) *Cache { return catalog.TableOf(leaf).Backend.(partialBackend).Cache }

// withPartners returns c, and after it the other partial caches that a query reads. The query may be nil.
//
// Such a query is run over all its views at once, so that their sources can join them. The answer is stored in c. Each
// partner gets an entry of the same name with a receipt in place of the answer, and the answer counts only while all of
// those last. So clearing any of the caches, changing its view or passing its TTL has the query run again.
func (c *Cache) withPartners(q *syntax.Node) []*Cache {
	all := []*Cache{c}
	q.Walk(func(n *syntax.Node) bool {
		if n.Leaf != nil && !slices.Contains(all, cacheOf(n)) {
			all = append(all, cacheOf(n))
		}
		return true
	})
	return all
}

const receipt = "{}"

// overViews returns a query that reads each view's own query wherever another reads its cache.
func overViews(q *syntax.Node, views map[*Cache]*resolver.Prepared) (_ *syntax.Node, err error) {
	sameType := func(a, b change.Column) bool { return a.Native == b.Native && a.SQLType == b.SQLType }
	q = q.Clone()
	q.Rewrite(func(n *syntax.Node) *syntax.Node {
		if n.Leaf == nil {
			return nil
		}
		view := views[cacheOf(n)]
		if !slices.EqualFunc(n.Leaf.LeafColumns(), view.Columns, sameType) {
			err = problem.Newf(problem.Transient, "the columns of a view have just been changed").Fixf("try again")
		}
		table := syntax.DerivedTable(view.Query.Clone())
		table.Alias = n.Alias
		for i, name := range n.ColumnNames {
			table.ColumnNames = append(table.ColumnNames, cmp.Or(name, n.Alias+"_"+strconv.Itoa(i)))
		}
		return table
	})
	return q, err
}

func (c *Cache) readPartial(r *resolver.Resolver) (*binder.Relation, error) {
	columns, err := r.ViewColumns(c.view)
	if err != nil {
		return nil, err
	}
	t := &catalog.Table{Backend: partialBackend{c}}
	t.Columns = columns
	t.Def = &change.Table{Columns: columns}
	t.Relation = "public." + syntax.QuoteName(c.view.Name)
	return binder.Table(t.Leaf(), nil), nil
}

var errNotKept = errors.New("the answer is not to be kept")

// RunPlan emits the stored answer to a query, and first computes and stores it if there is none. It emits nothing while
// it holds a lock.
func (c partialBackend) RunPlan(ctx context.Context, q *syntax.Node, t *change.Table,
	emit func(*change.Batch) error) error {
	e := entry{
		Name: resolver.Digest(t.Query, lists.Join(t.Columns, ",", func(c change.Column) string { return c.Native })),
	}
	caches := c.withPartners(q)
	answer, err := findAnswer(ctx, caches, &e)
	if err == nil && answer == "" {
		err = c.withEntries(ctx, e.Name, func(entryTable) (err error) {
			answer, err = findAnswer(ctx, caches, &e)
			if err == nil && answer == "" {
				answer, err = c.storeAnswer(ctx, q, t, &e)
			}
			return err
		})
	}
	// The age comes first, as a reader may stop before the end.
	reportAge := func() {
		if tell := queryapi.TrailOf(ctx).Aged; tell != nil && !e.AsOf.IsZero() {
			for _, used := range caches {
				tell(queryapi.Age{View: used.view.Name, Mode: Partial, AsOf: e.AsOf})
			}
		}
	}
	reportAge()
	if errors.Is(err, errNotKept) {
		begin := func(resolver.Description) (func(*change.Batch) error, error) { return emit, nil }
		e.AsOf, err = c.runUncached(ctx, q, begin)
		reportAge()
	} else if err == nil {
		_, err = queryapi.ReadAnswer(strings.NewReader(answer), func([]change.Column) (*change.Batcher, error) {
			return change.NewBatcher(t, emit), nil
		})
	}
	return err
}

// findAnswer returns the answer that the first of some caches has under the name of e, and completes e. It returns ""
// unless the others have their receipts for it.
func findAnswer(ctx context.Context, caches []*Cache, e *entry) (string, error) {
	found, answer, err := caches[0].find(ctx, e.Name)
	if answer == "" || err != nil {
		return "", err
	}
	for _, partner := range caches[1:] {
		noted, _, err := partner.find(ctx, e.Name)
		if err != nil || !noted.Loaded.Equal(found.Loaded) {
			return "", err
		}
	}
	*e = found
	return answer, nil
}

// find returns an entry and its answer, or nothing if it is missing or too old.
func (c *Cache) find(ctx context.Context, name string) (e entry, answer string, _ error) {
	err := c.withEntries(ctx, "", func(s entryTable) error {
		rows, err := s.Query(ctx, "SELECT facts, answer FROM "+entries+" WHERE cache = $1 AND name = $2", s.key, name)
		if err != nil || len(rows) == 0 {
			return err
		}
		found, err := readEntry(rows[0][0])
		if err == nil && !found.Loaded.Before(c.settings.cutoff()) {
			e, answer = found, rows[0][1]
		}
		return err
	})
	return e, answer, err
}

// storeAnswer runs a query, and stores its answer.
func (c *Cache) storeAnswer(ctx context.Context, q *syntax.Node, t *change.Table, e *entry) (_ string, err error) {
	var text strings.Builder
	out := queryapi.NewAnswerWriter(&text, t.Columns)
	e.Loaded = time.Now()
	e.AsOf, err = c.runUncached(ctx, q, func(resolver.Description) (func(*change.Batch) error, error) {
		return func(b *change.Batch) error {
			e.Rows += int64(b.Len())
			if out.Rows(b) != nil || int64(text.Len()) > min(c.settings.Size, maxAnswerBytes) {
				return errNotKept
			}
			return nil
		}, nil
	})
	if err != nil {
		return "", err
	}
	_ = out.End(queryapi.Summary{}) // a Builder takes all
	e.Bytes = int64(text.Len())
	noted := entry{Name: e.Name, Loaded: e.Loaded, AsOf: e.AsOf, Bytes: int64(len(e.Name) + len(receipt))}
	for _, partner := range c.withPartners(q)[1:] {
		if err := partner.keep(ctx, noted, receipt); err != nil {
			return "", err
		}
	}
	return text.String(), c.keep(ctx, *e, text.String())
}

// keep stores an answer in place of the oldest ones.
func (c *Cache) keep(ctx context.Context, e entry, answer string) error {
	return c.withEntries(ctx, loadLock, func(s entryTable) error {
		all, err := s.list(ctx)
		old := evict(all, e, c.settings.Size, c.settings.cutoff())
		if err = errors.Join(err, s.removeAll(ctx, old, false)); err != nil {
			return err
		}
		return s.add(ctx, e, answer)
	})
}

// evict returns the stored answers, which are given newest first, that have to go when one is added: its earlier
// version, those from before the cutoff, and the oldest of those that no longer fit in size bytes.
func evict(stored []entry, added entry, size int64, cutoff time.Time) (evicted []entry) {
	room := size - added.Bytes
	for _, e := range stored {
		if e.Name == added.Name || e.Loaded.Before(cutoff) {
			evicted = append(evicted, e)
			continue
		}
		room -= e.Bytes
		if room < 0 {
			evicted = append(evicted, e)
		}
	}
	return evicted
}
