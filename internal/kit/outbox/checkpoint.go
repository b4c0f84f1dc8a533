package outbox

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/problem"
)

// version is that of the pages, of a FileCheckpointStore and of the segments.
const version = 1

// Pages are the parts of a checkpoint, by name. In a change, nil removes a page.
type Pages map[string]json.RawMessage

// CheckpointStore is where the state of a sync is kept. Its methods are called one at a time.
type CheckpointStore interface {
	// Read returns the pages, and the owner who has last claimed them. Both are empty for a new sync.
	Read(ctx context.Context) (owner string, _ Pages, _ error)
	// Owner is Read without the pages, and is called often.
	Owner(ctx context.Context) (string, error)
	// Claim makes every later Write of an earlier owner fail with the code Fenced.
	Claim(ctx context.Context, owner string) error
	// Write changes some pages, all or none. They are durable on return.
	Write(ctx context.Context, changed Pages) error
	// DropState removes all pages and the owner.
	DropState(ctx context.Context) error
}

// head is the page that every commit changes. The other pages are a record for each table, and the Sink's notes.
type head struct {
	Version  int             `json:"version"`
	Position change.Position `json:"position"`
	// Seq is the number of the first event in the queue's first segment. Sent counts the events of that segment that
	// have been sent. At is the time of the event before the segment.
	Seq  int64 `json:"seq"`
	Sent int   `json:"sent,omitempty"`
	At   int64 `json:"at,omitempty"`
	// Queue has so many Bytes, which are Due at a time in microseconds.
	Queue []segmentRun `json:"queue,omitempty"`
	Bytes int64        `json:"bytes,omitempty"`
	Due   int64        `json:"due,omitempty"`
	// Stale tells why tables need a new copy, by Key.
	Stale map[string]string `json:"spoilt,omitempty"`
}

const headPage, recordPage, notePage = "head", "record-", "note-"

// Key is a short name for a table.
func Key(name change.Name) string { return change.Digest(name.Schema, name.Table) }

// Checkpoint is the state of a sync in memory, with the changes that are not yet written. A Sink can keep notes in it,
// which are written together with the progress of the delivery.
type Checkpoint struct {
	head           head
	pages, changed Pages
}

func newCheckpoint(pages Pages) (*Checkpoint, error) {
	c := &Checkpoint{pages: Pages{}, changed: Pages{}}
	maps.Copy(c.pages, pages)
	if pages[headPage] == nil {
		return c, nil
	}
	if err := json.Unmarshal(pages[headPage], &c.head); err != nil || c.head.Version == 0 {
		return nil, errDamaged
	}
	if c.head.Version > version {
		return nil, errNewer(c.head.Version)
	}
	return c, nil
}

var errDamaged = problem.Newf(problem.Failed, "the sync's state is damaged").
	Fixf("sync under a new --name, with --overwrite")

func errNewer(found int) error {
	return problem.Newf(problem.Config, "the sync's state has the format %d", found).
		Fixf("use the newer Millrace that wrote it")
}

func (c *Checkpoint) set(page string, text json.RawMessage) {
	if bytes.Equal(c.pages[page], text) {
		return
	}
	c.pages[page], c.changed[page] = text, text
	if text == nil {
		delete(c.pages, page)
	}
}

// Get fills a value from a note, if there is one.
func (c *Checkpoint) Get(name string, value any) error {
	if text := c.pages[notePage+name]; text != nil && json.Unmarshal(text, value) != nil {
		return errDamaged
	}
	return nil
}

// Set keeps a note, which must have plain fields. Nil removes the note.
func (c *Checkpoint) Set(name string, value any) {
	text, _ := json.Marshal(value)
	if value == nil {
		text = nil
	}
	c.set(notePage+name, text)
}

// Position is where the source stood after the last change that is queued.
func (c *Checkpoint) Position() change.Position { return c.head.Position }

// MarkStale asks for a new copy of a table.
func (c *Checkpoint) MarkStale(table change.Name, why string) {
	if c.head.Stale == nil {
		c.head.Stale = map[string]string{}
	}
	c.head.Stale[Key(table)] = why
}

func (c *Checkpoint) records() (map[change.Name]*connector.Record, error) {
	records := map[change.Name]*connector.Record{}
	for page, text := range c.pages {
		r := new(connector.Record)
		if !strings.HasPrefix(page, recordPage) {
			continue
		}
		if json.Unmarshal(text, r) != nil || r.Table == nil {
			return nil, errDamaged
		}
		records[r.Table.Name] = r
	}
	return records, nil
}
