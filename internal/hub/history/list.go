package history

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/repository"
)

// Filter picks records. Its fields count unless they are zero.
type Filter struct {
	User string
	// Unfinished picks the queries that are waiting or running.
	Unfinished bool
	// Before is an id.
	Before int64
	Limit  int
}

// List returns the records that a user may see, the newest first: all for an operator, and else the user's own.
func (h *History) List(ctx context.Context, who query.Asker, f Filter) (records []Record, _ error) {
	if !who.Operator && f.User != "" && f.User != who.Name {
		return nil, problem.Newf(problem.Denied, "only an operator sees the queries of others")
	}
	picked := repository.QueryFilter{Hub: h.Hub, Author: f.User, Running: f.Unfinished, Before: f.Before}
	if !who.Operator {
		picked.Author = who.Name
	}
	if !f.Unfinished { // some of those will turn out to be lost
		picked.Limit = f.Limit
	}
	if err := h.Store(ctx); err != nil {
		return nil, err
	}
	stored, err := h.Repo.Queries(ctx, picked)
	if err != nil {
		return nil, err
	}
	for _, q := range stored {
		r, err := h.read(q.Details)
		if err != nil {
			return nil, err
		}
		if (!f.Unfinished || r.unfinished()) && (f.Limit == 0 || len(records) < f.Limit) {
			records = append(records, r.shownTo(who))
		}
	}
	return records, nil
}

func (h *History) read(details []byte) (r storedRecord, _ error) {
	if err := json.Unmarshal(details, &r); err != nil {
		return r, err
	}
	if r.Version != formatVersion {
		return r, problem.Newf(problem.Config, "the record of a query has the format %d", r.Version).
			Fixf("use the newer Millrace that wrote it")
	}
	if !r.unfinished() {
		return r, nil
	}
	since := h.opened
	if r.Node != h.Node {
		since = h.UpSince(r.Node)
	}
	if since.IsZero() || since.After(r.Started) {
		r.State = Lost
	}
	return r, nil
}

// Activity implements query.History.
func (h *History) Activity(ctx context.Context, who query.Asker) ([]pgcatalog.Activity, error) {
	records, err := h.List(ctx, who, Filter{Unfinished: true})
	return lists.Map(records, func(r Record) pgcatalog.Activity {
		return pgcatalog.Activity{
			ID:          r.ID,
			ProcessID:   r.ProcessID,
			User:        r.User,
			Client:      r.Client,
			Application: r.Application,
			SQL:         r.SQL,
			Started:     r.Started,
			Waiting:     r.State == Waiting,
		}
	}), err
}

// End ends a query that a user may see. On another node that takes up to a second.
func (h *History) End(ctx context.Context, who query.Asker, id int64) error {
	found, err := h.endMatching(ctx, who, func(r Record) bool { return r.ID == id })
	if err == nil && !found {
		return problem.Newf(problem.NotFound, "no query that you may end is running under that id").
			Fixf("see millrace queries list --running")
	}
	return err
}

// EndProcess implements query.History.
func (h *History) EndProcess(ctx context.Context, who query.Asker, processID uint32) (bool, error) {
	return h.endMatching(ctx, who, func(r Record) bool { return r.ProcessID == processID })
}

func (h *History) endMatching(ctx context.Context, who query.Asker, matches func(Record) bool) (found bool, _ error) {
	records, err := h.List(ctx, who, Filter{Unfinished: true})
	if err != nil {
		return false, err
	}
	records = slices.DeleteFunc(records, func(r Record) bool { return !matches(r) })
	for _, r := range records {
		if r.Node == h.Node {
			h.endHere(r.ID, who.Name)
		} else if err := h.Repo.AskToEnd(ctx, h.Hub, r.ID, who.Name); err != nil {
			return false, err
		}
	}
	return len(records) > 0, nil
}

func (h *History) endHere(id int64, by string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r := h.unfinished[id]; r != nil {
		r.end(queryapi.Errorf(queryapi.Cancelled, "the query was ended by %s", by))
	}
}

// endAsked ends the queries for which other nodes have asked that.
func (h *History) endAsked(ctx context.Context) error {
	h.mu.Lock()
	idle := len(h.unfinished) == 0
	h.mu.Unlock()
	if idle || h.Node == "" {
		return nil
	}
	running, err := h.Repo.Queries(ctx, repository.QueryFilter{Hub: h.Hub, Running: true})
	for _, q := range running {
		if q.EndedBy != "" {
			h.endHere(q.ID, q.EndedBy)
		}
	}
	return err
}
