package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh/ledger"
	"github.com/millrace/millrace/internal/problem"
)

// Conflict is a row that two sites wrote without knowing of each other. It is kept at the site that lost, with what
// that had written.
type Conflict struct {
	ID        string    `json:"id"`
	At        time.Time `json:"at" doc:"When the losing row was replaced"`
	Table     string    `json:"table"`
	Key       string    `json:"key"`
	Loser     Side      `json:"loser"`
	Winner    Side      `json:"winner"`
	Restored  bool      `json:"restored,omitempty"`
	Dismissed bool      `json:"dismissed,omitempty"`
}

// Cursor stands for the conflicts that are listed after this one.
func (c Conflict) Cursor() string { return fmt.Sprintf("%d-%s", c.At.UnixMicro(), c.ID) }

var cursorForm = regexp.MustCompile(`^([0-9]{1,18})-([a-z0-9]{1,64})$`)

// ParseCursor returns the place of a Cursor. An empty one is the start.
func ParseCursor(cursor string) (after ledger.Loser, _ error) {
	parts := cursorForm.FindStringSubmatch(cursor)
	if parts != nil {
		after.At, _ = strconv.ParseInt(parts[1], 10, 64)
		after.ID = parts[2]
	} else if cursor != "" {
		return after, problem.Newf(problem.Config, "that is no cursor").Fixf("give the next of the page before")
	}
	return after, nil
}

// Side is one of the two writes.
type Side struct {
	Site string        `json:"site"`
	At   time.Time     `json:"at"`
	Row  *change.Shown `json:"row"`
}

// record is what a ledger.Loser stores. Row is the whole losing row, as an encoded batch of Def.
type record struct {
	Conflict
	Def *change.Table `json:"def"`
	Row []byte        `json:"row"`
}

// losers reads the site's own rows that other sites' replace. Two equal writes are no conflict.
func (t *Target) losers(ctx context.Context, beaten []*contendedRow) (losers []ledger.Loser, err error) {
	versions := make([]ledger.Version, len(beaten))
	of := map[string]*contendedRow{}
	for i, c := range beaten {
		versions[i], of[c.own.Row] = c.own, c
	}
	err = t.committed(ctx, versions, func(tb *table, f committedRows, versions []ledger.Version) error {
		for _, v := range versions {
			w := of[v.Row].last()
			own := &change.Batch{Table: tb.own}
			if len(f.Table.Columns) > len(w.rowRef.Table.Columns) {
				// The winner was written before a column was added, and leaves the loser's value in that.
				t.markDivergence(ctx)
			}
			if f.holds(v.Key, w.rowRef) {
				continue
			}
			f.add(own, tb.def, v.Key)
			r := record{Def: tb.own, Row: own.Encode(nil), Conflict: Conflict{
				Table: tb.def.Name.String(), Key: own.Describe(0),
				Loser:  Side{t.To, time.UnixMicro(v.Stamp).UTC(), own.Show(0)},
				Winner: Side{t.From, time.UnixMicro(w.Stamp).UTC(), batchesOf([]*write{w})[0].Show(0)},
			}}
			if t.Stop {
				return &problem.Problem{
					Quotes: true, Table: w.rowRef.Table.Name, Row: r.Winner.Row,
					Cause: fmt.Sprintf("a conflict: %s and %s have both written %s %s. Each still has its own row",
						t.To, t.From, r.Table, r.Key),
					Fix: "write the same row at both; or set conflicts to latest until this job has caught up, " +
						"which keeps the losing row",
				}
			}
			text, err := json.Marshal(r)
			losers = append(losers, ledger.Loser{
				ID:     strings.ToLower(rand.Text()[:12]),
				At:     time.Now().UnixMicro(),
				Record: string(text),
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if len(losers) > 0 {
		t.options.Log.Warn(fmt.Sprintf(
			"%s has lost to %s in conflicts: %d. Its rows are kept; see millrace conflict list", t.To, t.From,
			len(losers)))
	}
	return losers, err
}

// Site is a connection to a site, for listing and restoring conflicts without a pump.
type Site struct {
	connector.Target
	ledger.Store
	mesh string
}

// Open connects to the site From.
func (r *Route) Open(ctx context.Context, o connector.Options) (*Site, error) {
	target, err := r.Origin.Target(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.From, err)
	}
	ledger, err := ledgerOf(target, r.Origin)
	if err != nil {
		target.Close()
		return nil, err
	}
	return &Site{target, ledger, r.ID}, nil
}

func (s *Site) records(ctx context.Context, f ledger.LoserFilter) ([]record, error) {
	losers, err := s.Losers(ctx, s.mesh, f)
	records := make([]record, len(losers))
	for i, l := range losers {
		err = cmp.Or(err, json.Unmarshal([]byte(l.Record), &records[i]))
		records[i].ID = l.ID
		records[i].At = time.UnixMicro(l.At).UTC()
		records[i].Restored = l.Revived
		records[i].Dismissed = l.Dismissed
	}
	return records, err
}

// Conflicts lists those that the site has lost, the newest first.
func (s *Site) Conflicts(ctx context.Context, f ledger.LoserFilter) (conflicts []Conflict, _ error) {
	records, err := s.records(ctx, f)
	for _, r := range records {
		conflicts = append(conflicts, r.Conflict)
	}
	return conflicts, err
}

// Restore writes a losing row again, as a new write that all sites take. It reports false if the site has no such
// conflict.
func (s *Site) Restore(ctx context.Context, id string) (bool, error) {
	records, err := s.records(ctx, ledger.LoserFilter{ID: id, Limit: 1})
	if err != nil || len(records) == 0 || records[0].ID != id {
		return false, err
	}
	row, err := change.Decode(records[0].Def, records[0].Row)
	if err == nil {
		err = s.RestoreLoser(ctx, s.mesh, id, row)
	}
	return true, err
}
