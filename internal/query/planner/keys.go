package planner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/dialect"
	"github.com/millrace/millrace/internal/query/syntax"
)

// A join across backends is a semi-join in two steps. The smaller fetch, the donor, runs first and collects its join
// keys. The larger fetch then gets those keys as an IN list.

const (
	// maxKeys and maxKeyBytes bound the keys of one column.
	maxKeys, maxKeyBytes = 200_000, 1500 << 10
	// maxUnfilteredKeys is the bound for a donor without a filter, as more of its keys would hardly narrow a fetch.
	maxUnfilteredKeys = 10_000
	// unknownRows stands in for an estimate that a backend cannot give.
	unknownRows = 50_000
)

// fetchColumn is a column of a fetch.
type fetchColumn struct {
	*fetch
	col int
}

// keyEdge means that a row of the fetch to matters only if its value is among the values of from.
type keyEdge struct{ from, to fetchColumn }

type keySet struct {
	values map[string]struct{}
	bytes  int
}

// origins finds the columns of fetches behind a bound column. With narrowing, they are those where a filter drops
// only rows with the filtered values. Without it, they are those that have all the column's values.
func origins(from *syntax.Node, id string, narrowing bool) []fetchColumn {
	at := slices.Index(syntax.TableColumns(from), id)
	switch {
	case id == "" || at < 0:
	case fetchOf(from) != nil:
		return []fetchColumn{{fetchOf(from), at}}
	case from.Type == syntax.TypeJoin:
		return append(origins(from.Left, id, narrowing), origins(from.Right, id, narrowing)...)
	case from.IsDerivedTable():
		return itemOrigins(from.Subquery, at, narrowing)
	}
	return nil
}

func itemOrigins(q *syntax.Node, at int, narrowing bool) (all []fetchColumn) {
	// The rows that a view hides give no keys, and take them only in a column that cannot fail.
	if q.Barrier && (!narrowing || q.SafeColumns[q.Items[at].Alias].Native == "") {
		return nil
	}
	if q.IsUnionAll() && narrowing {
		for _, branch := range q.Children {
			all = append(all, itemOrigins(branch, at, true)...)
		}
	} else if q.Type == syntax.TypeSelect && (!narrowing || isRowwise(q)) {
		return origins(q.From, q.Items[at].ColumnID(), narrowing)
	}
	return all
}

// keysMatch reports whether the values of one column can be looked up in another.
func keysMatch(a, b change.Column) bool {
	if dialect.IsExact(a.Type.Kind) && dialect.IsExact(b.Type.Kind) {
		return true
	}
	return a.Native == b.Native && slices.Contains([]change.Kind{change.Text, change.Date, change.UUID}, a.Type.Kind)
}

func (p *planner) addEdges(donors, receivers []fetchColumn) {
	for _, from := range donors {
		if p.Stopped() || len(p.edges) >= maxEdges {
			return
		}
		for _, to := range receivers {
			if from.fetch != to.fetch && keysMatch(from.columns[from.col], to.columns[to.col]) {
				p.edges = append(p.edges, keyEdge{from, to})
			}
		}
	}
}

// addEquiJoinEdges adds an edge for each equality between a column of the donors and one of the receivers.
func (p *planner) addEquiJoinEdges(conditions *syntax.Node, donors []*syntax.Node, receivers *syntax.Node) {
	for _, c := range syntax.Conjuncts(conditions) {
		for i := 0; c.Type == syntax.TypeEqual && i < len(donors) && !p.Stopped(); i++ {
			p.addEdges(origins(donors[i], c.Left.ColumnID(), false), origins(receivers, c.Right.ColumnID(), true))
			p.addEdges(origins(donors[i], c.Right.ColumnID(), false), origins(receivers, c.Left.ColumnID(), true))
		}
	}
}

// impliedEqualities returns an equality for each two columns that a condition sets equal to a third.
func impliedEqualities(condition *syntax.Node) (implied []*syntax.Node) {
	partners := map[string][]*syntax.Node{}
	for _, c := range syntax.Conjuncts(condition) {
		if !joinsColumns(c) || len(implied) >= maxEdges {
			continue
		}
		for _, pair := range [][2]*syntax.Node{{c.Left, c.Right}, {c.Right, c.Left}} {
			middle, end := pair[0].ColumnID(), pair[1]
			for _, other := range partners[middle] {
				implied = append(implied, syntax.Equal(other, end))
			}
			partners[middle] = append(partners[middle], end)
		}
	}
	return implied
}

// joinsColumns reports whether a condition is an equality of two columns.
func joinsColumns(c *syntax.Node) bool {
	return c.Type == syntax.TypeEqual && c.Left.ColumnID() != "" && c.Right.ColumnID() != ""
}

// findKeyEdges finds the edges of a planned query. Outer has the tables of the queries around it.
func (p *planner) findKeyEdges(q *syntax.Node, outer []*syntax.Node) {
	if q.Type == syntax.TypeSelect {
		outer = append(slices.Clip(outer), q.From)
		p.addEquiJoinEdges(q.Where, outer, q.From)
		p.addEquiJoinEdges(syntax.And(impliedEqualities(q.Where)), outer, q.From)
		q.From.Walk(func(n *syntax.Node) bool {
			if n.JoinType == "LEFT" {
				p.addEquiJoinEdges(n.Condition, []*syntax.Node{n.Left}, n.Right)
			}
			return n.Type == syntax.TypeJoin
		})
	}
	for _, c := range syntax.Conjuncts(q.Where) {
		inner := c.Subquery
		if c.Class == syntax.ClassSubquery && c.Comparison == syntax.TypeEqual && c.Child != nil {
			p.addEdges(itemOrigins(inner, 0, false), origins(q.From, c.Child.ColumnID(), true))
			p.addEdges(origins(q.From, c.Child.ColumnID(), false), itemOrigins(inner, 0, true))
		} else if c.SubqueryType == "EXISTS" && inner.Type == syntax.TypeSelect && !inner.Grouped {
			p.addEquiJoinEdges(inner.Where, []*syntax.Node{inner.From}, q.From)
		}
	}
	for _, slot := range q.Subqueries() {
		p.findKeyEdges(*slot, outer)
	}
}

// estimateRows asks the backends about the fetches that have an edge. Any other estimate is negative.
func (p *planner) estimateRows(ctx context.Context, fetches []*fetch) map[*fetch]int64 {
	guesses := make([]int64, len(fetches))
	rows := map[*fetch]int64{}
	var asking sync.WaitGroup
	for i, f := range fetches {
		guesses[i] = -1
		if slices.ContainsFunc(p.edges, func(e keyEdge) bool { return e.from.fetch == f || e.to.fetch == f }) {
			asking.Go(func() { guesses[i] = p.estimate(ctx, f.query) })
		}
	}
	asking.Wait()
	for i, f := range fetches {
		rows[f] = guesses[i]
	}
	return rows
}

// chooseKeyEdges keeps the edges that lead from a smaller fetch to a larger one. It then adds those from a filtered
// fetch to any large one, as far as they form no cycle, since a filter often leaves far fewer rows than its source
// expects.
func chooseKeyEdges(edges []keyEdge, fetches []*fetch, estimates map[*fetch]int64) {
	size := func(f *fetch) int64 {
		switch {
		case estimates[f] >= 0:
			return estimates[f]
		case f.filtered:
			return unknownRows / 10
		}
		return unknownRows
	}
	// The keys of a filtered fetch are worth more, and MariaDB seldom knows what a filter leaves.
	weight := func(f *fetch) int64 {
		if f.filtered {
			return size(f)
		}
		return 4 * size(f)
	}
	ranked := slices.SortedStableFunc(slices.Values(fetches), func(a, b *fetch) int {
		return cmp.Compare(weight(a), weight(b))
	})
	for rank, f := range ranked {
		for _, e := range edges {
			donor := e.from.fetch
			if e.to.fetch != f || f.backend == nil || !slices.Contains(ranked[:rank], donor) {
				continue
			}
			tooManyKeys := donor.keyInputs == nil && size(donor) > 5*donor.keyLimit()
			if !tooManyKeys && !slices.Contains(f.keyInputs, e) {
				e.activate()
			}
		}
	}
	for _, e := range edges {
		donor, f := e.from.fetch, e.to.fetch
		promising := donor.filtered && size(donor) <= 5*maxKeys && estimates[f] > maxUnfilteredKeys
		if promising && !slices.Contains(f.keyInputs, e) && !donor.waitsFor(f, map[*fetch]bool{}) {
			e.activate()
		}
	}
}

// waitsFor reports whether a fetch takes keys from another, also by way of others. It skips those that it has seen.
func (f *fetch) waitsFor(other *fetch, seen map[*fetch]bool) bool {
	if seen[f] {
		return false
	}
	seen[f] = true
	return f == other || slices.ContainsFunc(f.keyInputs, func(e keyEdge) bool { return e.from.waitsFor(other, seen) })
}

// activate has an edge's donor collect its keys, and the receiver wait for them.
func (e keyEdge) activate() {
	donor, receiver := e.from.fetch, e.to.fetch
	if donor.keyOutputs == nil {
		donor.keyOutputs = map[int]*keySet{}
		donor.keysReady = make(chan struct{})
	}
	donor.keyOutputs[e.from.col] = &keySet{values: map[string]struct{}{}}
	receiver.keyInputs = append(receiver.keyInputs, e)
	receiver.filtered = receiver.filtered || donor.filtered
}

func (f *fetch) keyLimit() int64 {
	if f.filtered {
		return maxKeys
	}
	return maxUnfilteredKeys
}

// collectKeys adds the keys of a batch, and reports whether any column's keys are still few enough to send.
func (f *fetch) collectKeys(b *change.Batch) bool {
	for col, set := range f.keyOutputs {
		for row := range b.Rows {
			_, v := b.Cell(row, col)
			if _, known := set.values[string(v)]; v != nil && !known {
				set.values[string(v)] = struct{}{}
				set.bytes = set.bytes + len(v) + 1
			}
		}
		if int64(len(set.values)) > f.keyLimit() || set.bytes > maxKeyBytes {
			delete(f.keyOutputs, col)
		}
	}
	return len(f.keyOutputs) > 0
}

// withKeyFilters waits for the donors of a fetch, and returns its query with the keys that can be sent.
func (p *planner) withKeyFilters(ctx context.Context, f *fetch) (*syntax.Node, error) {
	q, room := f.query, maxKeyBytes
	sent := map[int]*keySet{}
	for _, e := range f.keyInputs {
		select {
		case <-e.from.keysReady:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		set := e.from.keyOutputs[e.from.col]
		if set == nil || set.bytes > room {
			continue
		}
		if earlier := sent[e.to.col]; earlier != nil && maps.Equal(earlier.values, set.values) {
			continue
		}
		// Fetches run concurrently and a planner counts the nodes that it copies, so each needs its own.
		narrower := q.Clone()
		own := &planner{Session: p.Session}
		keys := &syntax.Node{
			Class:  syntax.ClassKeyList,
			Child:  syntax.Column(syntax.Outputs(q)[e.to.col]),
			Native: e.from.columns[e.from.col].Native,
			Keys:   slices.Sorted(maps.Keys(set.values)),
		}
		if own.pushFilter(narrower, keys) && !own.failed && p.sendable(narrower) {
			q, room = narrower, room-set.bytes
			sent[e.to.col] = set
		}
	}
	return q, nil
}
