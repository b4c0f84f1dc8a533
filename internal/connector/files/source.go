package files

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/store"
)

// source reads tables.
type source struct {
	watch
	memory fileformat.ProfileCache[tableProfile]
	// learning guards the maps. The first two have what memory has, by table and by file.
	learning sync.Mutex
	known    map[string]*tableProfile
	inside   map[string]contents
	// reported has the files that are left out and have been named.
	reported map[string]reportedBy
}

// table is a file, a sheet, a member of an archive, or a folder of parts.
type table struct {
	// places has the file or the folder, unless several have its name.
	places []string
	files  []store.Entry
	// busy names a file that is still being written.
	busy string

	label    *label
	def      *change.Table
	layout   fileformat.Layout
	warnings []*problem.Problem
	// profiles has what is known of the files, by their names. A mirror has none.
	profiles map[string]fileProfile
}

func (s *source) Tables(ctx context.Context) (names []change.Name, _ error) {
	s.learning.Lock()
	defer s.learning.Unlock()
	defer s.containers.clear()
	c, err := s.catalog(ctx)
	if err != nil {
		return nil, err
	}
	if len(c.tables) == 0 { // so nothing will be checked or read
		s.logOmitted(c.omitted)
	}
	for _, name := range slices.Sorted(maps.Keys(c.tables)) {
		names = append(names, change.Name{Schema: schema, Table: name})
	}
	return names, nil
}

// describeTables returns the named tables that exist, with their definitions. It calls omitted, under s.learning, with
// the files that are not read.
func (s *source) describeTables(
	ctx context.Context, names []change.Name, omitted func(omissions),
) (map[change.Name]*table, error) {
	s.learning.Lock()
	defer s.learning.Unlock()
	defer s.containers.clear()
	for waited := false; ; waited = true {
		c, err := s.catalog(ctx)
		if err != nil {
			return nil, err
		}
		found, fresh, err := s.find(ctx, c, names)
		if err != nil {
			return nil, err
		}
		if !waited && s.wait(ctx, fresh) {
			continue
		}
		omitted(c.omitted)
		for name, t := range found {
			if err := s.define(ctx, name.Table, t); err != nil {
				return nil, err
			}
		}
		return found, ctx.Err()
	}
}

// find returns those of some tables that are there, and their files that are new or changed.
func (s *source) find(
	ctx context.Context, c *catalog, names []change.Name,
) (_ map[change.Name]*table, fresh []store.Entry, err error) {
	found := map[change.Name]*table{}
	for _, name := range names {
		t := c.tables[name.Table]
		if t == nil || name.Schema != schema {
			continue
		}
		found[name] = t
		if len(t.places) > 1 {
			return nil, nil, problem.Newf(problem.Config, "%s would be one table", strings.Join(t.places, " and ")).
				Fixf("rename or remove one")
		}
		if isFolder := t.places[0] != t.files[0].Name; isFolder {
			t.label, err = s.label(ctx, t.places[0])
			if err != nil {
				return nil, nil, err
			}
		}
		if t.label != nil && t.label.Kind != s.kind {
			t.label = nil
		} else if t.label == nil {
			fresh = append(fresh, s.recall(ctx, name.Table).fresh(t.files)...)
		}
	}
	return found, fresh, nil
}

func (s *source) Describe(ctx context.Context, names []change.Name) (map[change.Name]*change.Table, error) {
	found, err := s.describeTables(ctx, names, func(omissions) {})
	defs := map[change.Name]*change.Table{}
	for name, t := range found {
		defs[name] = t.def
	}
	return defs, err
}

func (s *source) Check(ctx context.Context, tables []*change.Table) (problems []*problem.Problem, _ error) {
	names := make([]change.Name, len(tables))
	for i, def := range tables {
		names[i] = def.Name
	}
	found, err := s.describeTables(ctx, names, func(o omissions) { problems = s.checkOmitted(o) })
	for _, name := range names {
		if t := found[name]; t != nil {
			problems = append(problems, t.warnings...)
		}
	}
	return problems, err
}

func (s *source) Snapshot(ctx context.Context, names []change.Name) (connector.Snapshot, error) {
	found, err := s.describeTables(ctx, names, s.logOmitted)
	return snapshot{s, found}, err
}

// snapshot is the files as they were listed. One that changes before it is read to its end makes that fail.
type snapshot struct {
	source *source
	tables map[change.Name]*table
}

func (snapshot) Offset() uint64 { return 0 }
func (s snapshot) Close()       { s.source.containers.clear() }

func (s snapshot) Table(name change.Name) *change.Table {
	if t := s.tables[name]; t != nil {
		return t.def
	}
	return nil
}

// Split has the options and the notations in each stamp, as they decide about the rows too.
func (s snapshot) Split(_ context.Context, def *change.Table) ([]string, int64, error) {
	t := s.tables[def.Name]
	if t.busy != "" {
		return nil, 0, s.source.notReady(t.busy)
	}
	return ranges(t.files, change.Digest(s.source.readOptions, fmt.Sprint(readerVersion, t.layout.Notations))), 0, nil
}

func (s snapshot) Scan(ctx context.Context, def *change.Table, part string, emit func(*change.Batch) error) error {
	t := s.tables[def.Name]
	if t.busy != "" {
		return s.source.notReady(t.busy)
	}
	to := change.NewBatcher(def, func(b *change.Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return emit(b)
	})
	for _, file := range within(part, t.files) {
		known := t.profiles[file.Name]
		if 0 < known.Folders && known.Folders <= len(known.Names) &&
			outOfBounds(def, file.Name, known.Names[known.Folders:]) {
			continue
		}
		err := s.source.readPart(ctx, t, file, to)
		if err != nil {
			return err
		}
	}
	return to.Flush()
}

// mirror returns the label of a table that Millrace keeps as one.
func (t *table) mirror() *label {
	if t.label == nil || t.label.Mode != "" {
		return nil
	}
	return t.label
}

func (s *source) readPart(ctx context.Context, t *table, file store.Entry, to *change.Batcher) error {
	return s.checkUnchanged(ctx, file, s.read(ctx, file, t.label, func(rows fileformat.Rows) error {
		if typed, is := rows.(*fileformat.Parquet); is {
			return s.readParquetPart(t, file, typed, to)
		}
		return t.layout.Read(s.complete(t, file, rows), to)
	}))
}

// complete gives the rows of a file the columns of its folders, and the NULLs that the user has named.
func (s *source) complete(t *table, file store.Entry, rows fileformat.Rows) fileformat.Rows {
	if t.label == nil {
		rows = partition(rows, fileOf(file).Name)
	}
	if t.mirror() == nil {
		rows = s.style.WithNulls(rows)
	}
	return rows
}
