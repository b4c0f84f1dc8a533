// Package history keeps a record of each query of a hub, and ends running ones.
//
// A query does not wait for the repository. Each node stores what has changed once a second, and then looks whether
// another node has been asked to end one of its queries. So a crash may lose the records of the last second.
package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/repository"
)

const (
	storeEvery = time.Second
	// With storeAtOnce records waiting, they are stored before their time. With maxUnstored, queries are refused.
	storeAtOnce, maxUnstored = 500, 10_000
)

// Options is what a History is made with.
type Options struct {
	Repo      *repository.Repository
	Hub, Node string
	// UpSince returns when another node has started, or zero if it is down.
	UpSince func(node string) time.Time
}

// History implements query.History.
type History struct {
	Options
	opened time.Time
	// crowded has an element once storeAtOnce records are waiting.
	crowded chan struct{}
	// storing keeps an earlier state of a record from replacing a later one.
	storing sync.Mutex

	mu         sync.Mutex
	unfinished map[int64]*recording
	unstored   map[int64]storedRecord
	lastID     int64
	totals     Totals
}

// Totals count the queries of this node since its start.
type Totals struct {
	// Queries has the number that are in each state.
	Queries map[State]int64
	// Seconds is the time that those have taken which have ended.
	Seconds float64
}

// New returns a History, which stores nothing unasked until Keep is called.
func New(o Options) *History {
	return &History{
		Options:    o,
		opened:     time.Now(),
		crowded:    make(chan struct{}, 1),
		unfinished: map[int64]*recording{},
		unstored:   map[int64]storedRecord{},
		totals:     Totals{Queries: map[State]int64{Waiting: 0, Running: 0, Done: 0, Failed: 0, Cancelled: 0}},
	}
}

// recording implements query.Recording. Its record is guarded by the History's mu.
type recording struct {
	history *History
	record  storedRecord
	end     context.CancelCauseFunc
}

var errUnrecorded = problem.Newf(problem.Transient, "the repository does not take the records of queries").
	Fixf("see the server's log")

// Begin implements query.History.
func (h *History) Begin(request query.Request, end context.CancelCauseFunc) (query.Recording, error) {
	r := &recording{history: h, end: end}
	r.record = storedRecord{Version: formatVersion, Record: Record{
		ProcessID:   cmp.Or(request.Session.ProcessID, pgcatalog.NewProcessID()),
		User:        request.Asker.Name,
		Client:      request.Client,
		Application: clip(request.Session.Setting(pgcatalog.ApplicationName), maxValueBytes),
		Node:        h.Node,
		Parameters:  clipParameters(request.Parameters),
		Started:     time.Now().UTC(),
		State:       Waiting,
	}}
	r.record.ByEditor = request.Asker.IsEditor()
	r.record.setText(request.Text())
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.unstored) >= maxUnstored {
		return nil, errUnrecorded
	}
	h.lastID = max(h.lastID+1, repository.QueryID(r.record.Started, rand.Uint32()))
	r.record.ID = h.lastID
	h.unfinished[r.record.ID] = r
	h.unstored[r.record.ID] = r.record
	h.totals.Queries[Waiting]++
	if len(h.unstored) >= storeAtOnce && len(h.crowded) == 0 {
		h.crowded <- struct{}{}
	}
	return r, nil
}

// enter gives a record its next state. The caller holds the History's mu.
func (r *recording) enter(state State) {
	h := r.history
	h.totals.Queries[r.record.State]--
	h.totals.Queries[state]++
	r.record.State = state
	h.unstored[r.record.ID] = r.record
}

func (r *recording) Run() {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	r.enter(Running)
}

func (r *recording) Done(o query.Outcome) {
	h := r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	r.record.Seconds = time.Since(r.record.Started).Round(time.Microsecond).Seconds()
	r.record.Rows = o.Rows
	r.record.Sent = clipSteps(o.Sent)
	r.record.Guarded = o.Guarded
	state := Done
	if o.Err != nil {
		sqlState := queryapi.SQLErrorOf(o.Err).State
		r.record.SQLState = string(sqlState)
		r.record.Error = clip(o.Err.Error(), maxValueBytes)
		state = Failed
		if sqlState == queryapi.Cancelled || errors.Is(o.Err, context.Canceled) {
			state = Cancelled
		}
	}
	r.enter(state)
	h.totals.Seconds += r.record.Seconds
	delete(h.unfinished, r.record.ID)
}

// Totals returns the counts of this moment.
func (h *History) Totals() Totals {
	h.mu.Lock()
	defer h.mu.Unlock()
	return Totals{maps.Clone(h.totals.Queries), h.totals.Seconds}
}

// Keep stores the records, and ends the queries that other nodes ask for, until ctx ends. It reports each round.
func (h *History) Keep(ctx context.Context, report func(error)) {
	ticker := time.NewTicker(storeEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-h.crowded:
		}
		if err := errors.Join(h.Store(ctx), h.endAsked(ctx)); ctx.Err() == nil {
			report(err)
		}
	}
}

// Store writes the records that have changed to the repository.
func (h *History) Store(ctx context.Context) error {
	h.storing.Lock()
	defer h.storing.Unlock()
	h.mu.Lock()
	changed := slices.Collect(maps.Values(h.unstored))
	h.mu.Unlock()
	for records := range slices.Chunk(changed, storeAtOnce) {
		if err := h.storeAll(ctx, records); err != nil {
			return err
		}
	}
	return nil
}

func (h *History) storeAll(ctx context.Context, records []storedRecord) error {
	var queries []repository.Query
	for _, r := range records {
		details, _ := json.Marshal(r) // it has plain fields
		queries = append(queries, repository.Query{ID: r.ID, Author: r.User, Running: r.unfinished(), Details: details})
	}
	if err := h.Repo.PutQueries(ctx, h.Hub, queries); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range records {
		if h.unstored[r.ID].State == r.State {
			delete(h.unstored, r.ID)
		}
	}
	return nil
}
