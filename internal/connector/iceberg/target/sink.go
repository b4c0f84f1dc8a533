package target

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/kit/outbox"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/store"
)

// sink implements outbox.Sink. Only the pump's goroutine uses its tables and its writers.
type sink struct {
	warehouse *warehouse.Warehouse
	settings  Settings
	options   connector.Options
	// home is the sync's folder in the store.
	home       string
	indexes    store.Store
	checkClaim func(context.Context) error

	// catalog is the one that the sync has last committed to, or nil.
	catalog *string
	tables  map[change.Name]*knownTable
	// writers has those of the cycle, by the table's name in the warehouse, and committed what became of them.
	writers   map[change.Name]*writer
	committed []committed
}

// knownTable is what is kept of a table between cycles.
type knownTable struct {
	manifests manifestReader
	// forms hold all values that were accepted, whether or not they are delivered.
	forms fileformat.ParquetForms
	// expiry is when snapshots or retained files are due to be removed, and retainedSince the time of the oldest such
	// files. Each may be zero.
	expiry, retainedSince time.Time
	swept                 bool
}

func nameOf(def *change.Table) change.Name { return def.Place(warehouse.DefaultSchema) }

func (s *sink) table(name change.Name) *knownTable {
	if s.tables[name] == nil {
		s.tables[name] = &knownTable{manifests: manifestReader{}}
	}
	return s.tables[name]
}

// folderOf returns that of a table, which is nil if it is yet to be made.
func (s *sink) folderOf(name change.Name, t *warehouse.Table) (_ tableFolder, err error) {
	f := tableFolder{
		warehouse: s.warehouse,
		path:      s.warehouse.FolderOf(name),
		prefix:    "mr-" + change.Digest(s.options.Sync)[:8] + "-",
		indexes:   store.Within(s.indexes, outbox.Key(name), nil),
	}
	if t != nil {
		f.path, err = s.warehouse.Name(strings.TrimSuffix(t.Location(), "/"))
	}
	return f, err
}

func (s *sink) Close() { s.warehouse.Close() }

// Validate implements outbox.Sink.
func (s *sink) Validate(b *change.Batch) error {
	known := s.table(nameOf(b.Table))
	forms, err := known.forms.Admit(b)
	if err != nil {
		return err
	}
	known.forms = forms
	return checkValues(b, forms)
}

// checkValues fails if Iceberg cannot hold a value of a batch that has a definition of events.
func checkValues(b *change.Batch, forms fileformat.ParquetForms) error {
	fields := lists.Map(b.Table.Columns, func(c change.Column) fileformat.TableField {
		return fileformat.TableField{Name: c.Name, Type: types.Stored(forms.Stored(c))}
	})
	w, err := fileformat.NewTableWriter(io.Discard, fields)
	if err != nil {
		return err
	}
	stored := *b
	stored.Table = &change.Table{Name: b.Table.Name, Key: b.Table.Key, Columns: lists.Map(fields, columnOf)}
	return cmp.Or(w.Write(&stored), checkTerms(&stored, b.Table.Transformed.Arrangement))
}

// writerOf returns the cycle's writer of a table, for the events of a source's table.
func (s *sink) writerOf(ctx context.Context, def *change.Table) (_ *writer, err error) {
	name := nameOf(def)
	w := s.writers[name]
	if w == nil {
		if w, err = s.openWriter(ctx, name, def.Name); err != nil {
			return nil, err
		}
		s.writers[name] = w
	}
	w.source = def.Name
	return w, nil
}

// maxPending bounds the bytes of the changes that wait in memory, in all tables together.
const maxPending = 24 << 20

// Send implements outbox.Sink.
func (s *sink) Send(ctx context.Context, events []outbox.Event, _ *outbox.Checkpoint) error {
	for _, e := range events {
		w, err := s.writerOf(ctx, e.Table)
		if err != nil {
			return err
		}
		if err := w.send(ctx, e); err != nil {
			return err
		}
	}
	pending := 0
	for _, w := range s.writers {
		pending += w.pending.rows.Size()
	}
	for _, w := range s.writers {
		if pending > maxPending && !w.endsInChange() {
			if err := w.applyPending(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// work is that of a task. One of its parts is set.
type work struct {
	Version int         `json:"version"`
	Alter   *alteration `json:"alter,omitempty"`
	Place   *placement  `json:"place,omitempty"`
}

// RunTask implements outbox.TaskRunner.
func (s *sink) RunTask(ctx context.Context, task outbox.Task, seq int64) error {
	var todo work
	if err := decode(task.Work, &todo); err != nil {
		return err
	}
	if todo.Alter != nil {
		w, err := s.writerOf(ctx, todo.Alter.Def)
		if err != nil {
			return err
		}
		return w.alter(ctx, todo.Alter, seq)
	}
	w, err := s.writerOf(ctx, todo.Place.Def)
	if err != nil {
		return err
	}
	return w.place(ctx, todo.Place, task, seq)
}

// The checkpoint's notes: the number of the last cycle, and the catalog that it has committed to.
const cycleNote, catalogNote = "cycle", "catalog"

// Flush implements outbox.Sink. It commits to each table of the cycle, also to one that held all its events already.
func (s *sink) Flush(ctx context.Context, checkpoint *outbox.Checkpoint) error {
	byName := func(a, b *writer) int { return cmp.Compare(a.name.String(), b.name.String()) }
	all := slices.SortedFunc(maps.Values(s.writers), byName)
	clear(s.writers)
	writers := slices.DeleteFunc(slices.Clone(all), func(w *writer) bool {
		return w.layout.Source == nil || w.obstacle != nil
	})
	c := cycle{tables: len(writers), position: checkpoint.Position().Offset}
	if err := checkpoint.Get(cycleNote, &c.number); err != nil {
		return err
	}
	for _, w := range writers {
		c.number = max(c.number, w.state.Cycle)
	}
	// A cycle that was cut short has left no note. The time is most likely past its number too.
	c.number = max(c.number+1, time.Now().UnixMicro())
	for _, w := range writers {
		if err := s.commit(ctx, w, c); err != nil {
			return err
		}
	}
	for _, w := range all {
		if w.state.Stale != "" {
			checkpoint.MarkStale(w.source, w.state.Stale)
		}
	}
	checkpoint.Set(cycleNote, c.number)
	checkpoint.Set(catalogNote, s.catalogName())
	return nil
}

func (s *sink) commit(ctx context.Context, w *writer, c cycle) error {
	w.state.Cycle = c.number
	t, err := w.commit(ctx, c.summary())
	if err != nil {
		return err
	}
	s.table(w.name).forms = w.layout.Forms
	s.noteExpiry(t)
	s.committed = append(s.committed, committed{Table: t, source: w.source, copied: w.copied})
	if !w.copied {
		return nil
	}
	if err := s.stagingOf(w.name).remove(ctx); err != nil || !w.forgets {
		return err
	}
	// An abandoned copy may show what is now hidden, and a kill after the checkpoint would skip the upkeep's sweep.
	return s.sweep(ctx, w.name)
}

const noCatalog = "no catalog"

// catalogName is how messages name the catalog.
func (s *sink) catalogName() string {
	catalog := s.warehouse.Catalog
	if catalog.URL == "" {
		return noCatalog
	}
	return strings.TrimSpace("the catalog " + catalog.Address() + " " + catalog.Warehouse)
}

func (s *sink) stagingOf(name change.Name) staging {
	return staging{warehouse: s.warehouse, folder: path.Join(s.home, stagingFolder, outbox.Key(name))}
}
