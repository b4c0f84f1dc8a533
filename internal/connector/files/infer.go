package files

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/store"
)

// tableProfile is what the files of a table have shown, so that none is read twice for its types.
type tableProfile struct {
	fileformat.Profile
	Files map[string]fileProfile `json:"files"`
	// Reader is the readerVersion that has read the files.
	Reader int `json:"reader,omitempty"`
}

// readerVersion rises when the same file may give other names or rows than it did, so that each is read again.
const readerVersion = 1

// fileProfile is what one file has. Only Parquet has Types, and for each a Logical type or nil.
type fileProfile struct {
	Stamp   string            `json:"stamp"`
	Names   []string          `json:"names"`
	Types   []change.Type     `json:"types,omitempty"`
	Logical []*change.Logical `json:"logical,omitempty"`
	Titles  int               `json:"titles,omitempty"`
	// Folders counts the first Names of a Parquet file that are known to come from its folders.
	Folders int `json:"folders,omitempty"`
}

func (s *source) recall(ctx context.Context, name string) *tableProfile {
	if s.known[name] != nil {
		return s.known[name]
	}
	k := new(s.memory.Load(ctx, name))
	for file, found := range k.Files {
		if k.Reader != readerVersion || !found.hasLogicalTypes() {
			found.Stamp = "outdated"
			k.Files[file] = found
		}
	}
	s.known[name] = k
	return k
}

// hasLogicalTypes reports false for a profile of Parquet from an earlier release, or with types that are damaged.
func (f fileProfile) hasLogicalTypes() bool {
	invalid := func(t *change.Logical) bool { return t != nil && !t.Valid() }
	return len(f.Logical) == len(f.Types) && !slices.ContainsFunc(f.Logical, invalid)
}

// fresh returns the files that are new or changed.
func (k *tableProfile) fresh(files []store.Entry) []store.Entry {
	return slices.DeleteFunc(slices.Clone(files), func(e store.Entry) bool { return k.Files[e.Name].Stamp == e.Stamp })
}

// define finds a table's columns. While it is busy, they are those that it had.
func (s *source) define(ctx context.Context, name string, t *table) error {
	if l := t.mirror(); l != nil {
		t.layout = fileformat.Layout{Own: true}
		for _, c := range l.Columns {
			column := fileformat.Column(c.Name, c.Type)
			column.Logical = c.Logical
			column.Normalizes = s.kind == jsonl && c.Type.Kind == change.JSON
			t.layout.Columns = append(t.layout.Columns, column)
		}
		t.def = newTable(name, s.kind, t.layout.Columns)
		t.def.Key = l.Key
		return nil
	}
	k := s.recall(ctx, name)
	// Some writers leave parts that never had a row.
	filled := slices.DeleteFunc(slices.Clone(t.files), func(e store.Entry) bool {
		return e.Size == 0 && k.Files[e.Name].Stamp == ""
	})
	if len(filled) > 0 {
		t.files = filled
	}
	fresh := k.fresh(t.files)
	if at := slices.IndexFunc(fresh, s.busy); at >= 0 && t.label == nil {
		t.busy = fresh[at].Name
	}
	if t.busy == "" && (len(fresh) > 0 || len(k.Files) > len(t.files)) {
		next, err := s.learn(ctx, t, k)
		if problem.Is(err, problem.NotReady) {
			t.busy = t.places[0]
		} else if err != nil {
			return err
		} else {
			*k = next
			s.memory.Save(ctx, name, next)
		}
	}
	if len(k.Files) == 0 {
		return s.notReady(t.busy)
	}
	t.profiles = k.Files
	err := s.layOut(t, k)
	t.def = newTable(name, s.kind, t.layout.Columns)
	if err == nil && len(t.def.Columns) == 0 {
		return problem.Newf(problem.Config, "%s has no columns", t.places[0]).
			Fixf("wait until it has rows, or leave it out with --exclude")
	}
	return err
}

// learn reads the files that are fresh. A bad one leaves no trace.
func (s *source) learn(ctx context.Context, t *table, k *tableProfile) (tableProfile, error) {
	next := tableProfile{Profile: k.Clone(), Files: map[string]fileProfile{}, Reader: readerVersion}
	for _, file := range t.files {
		if known := k.Files[file.Name]; known.Stamp == file.Stamp {
			next.Files[file.Name] = known
			continue
		}
		if file.Size == 0 { // as after a shell's >, before the first row comes
			return next, s.notReady(file.Name)
		}
		err := s.read(ctx, file, t.label, func(rows fileformat.Rows) error {
			return s.learnFile(ctx, t, file, rows, &next)
		})
		if err := s.checkUnchanged(ctx, file, err); err != nil {
			return next, err
		}
	}
	return next, s.checkUnrelatedParts(next)
}

func (s *source) learnFile(
	ctx context.Context, t *table, file store.Entry, rows fileformat.Rows, k *tableProfile,
) error {
	all := s.complete(t, file, rows)
	found := fileProfile{Stamp: file.Stamp}
	if titled, is := rows.(fileformat.Titled); is {
		found.Titles = titled.Titles()
	}
	if delimited, is := rows.(*fileformat.CSV); is {
		if other := k.Separator != 0 && k.Separator != delimited.Separator(); other && len(t.files) == 1 {
			k.Forget()
		} else if other {
			k.Mixed = true
		}
		k.Separator = delimited.Separator()
	}
	if typed, is := rows.(*fileformat.Parquet); is {
		found.Folders = len(all.Names()) - len(typed.Columns)
		found.Types = slices.Repeat([]change.Type{{Kind: change.Text}}, found.Folders)
		found.Logical = make([]*change.Logical, len(found.Types))
		for _, c := range typed.Columns {
			found.Types = append(found.Types, c.Type)
			found.Logical = append(found.Logical, c.Logical)
		}
	} else if err := k.Learn(ctx, all); err != nil {
		return err
	}
	found.Names = all.Names()
	k.Files[file.Name] = found
	return nil
}

// checkUnrelatedParts refuses some parts if they share no column with the others of their table. A .txt file or a
// member of an archive often lies beside data without being any, and in a part with a title the wrong row may have
// given the names.
func (s *source) checkUnrelatedParts(k tableProfile) error {
	parts := map[string]int{}
	for _, found := range k.Files {
		for _, name := range found.Names {
			parts[fileformat.Key(name)]++
		}
	}
	for _, file := range slices.Sorted(maps.Keys(k.Files)) {
		names := k.Files[file].Names
		shares := len(k.Files) == 1 || len(names) == 0 ||
			slices.ContainsFunc(names, func(name string) bool { return parts[fileformat.Key(name)] > 1 })
		if _, member := splitMember(file); !shares && (member != "" || s.isTxt(file) || k.Files[file].Titles > 0) {
			return problem.Newf(problem.Config, "%s shares no column with the other parts in its folder", file).
				Fixf("move it out of that folder, or add ?header= with the line of the names to the URL")
		}
	}
	return nil
}

var unnamed = regexp.MustCompile(`^column\d+$`)

func (s *source) headerWarning(file string, found fileProfile) *problem.Problem {
	at := slices.IndexFunc(found.Names, unnamed.MatchString)
	switch {
	case found.Titles > 0:
		return problem.Newf(problem.Warning,
			"%s has %s above its header, taken for a title", s.displayName(file), change.RowCount(found.Titles)).
			Fixf("if that is wrong, add ?header= with the number of its line to the URL")
	case at > 0 && s.dialect.Header == 0 && (s.kind == csv || s.kind == xlsx):
		return problem.Newf(problem.Warning,
			"the header of %s has no name for %s", s.displayName(file), found.Names[at]).
			Fixf("if the names are in a later line, add ?header= with its number to the URL")
	}
	return nil
}

// layOut joins the columns of a table's files by their names.
func (s *source) layOut(t *table, k *tableProfile) error {
	var names []string
	types := map[string]change.Type{}
	for _, file := range slices.Sorted(maps.Keys(k.Files)) {
		found := k.Files[file]
		names = fileformat.Union(names, found.Names)
		if warning := s.headerWarning(file, found); warning != nil && len(t.warnings) < namesInAWarning {
			t.warnings = append(t.warnings, warning)
		}
		for i, now := range found.Types {
			key := fileformat.Key(found.Names[i])
			if was, known := types[key]; !known || now.Holds(was) {
				types[key] = now
			} else if !was.Holds(now) {
				return problem.Newf(problem.Config,
					"the column %s is %s in %s, and %s in an earlier part", found.Names[i], now, file, was).
					Fixf("write the parts with the same types")
			}
		}
	}
	t.layout.Own = s.kind == parquet
	if t.layout.Own {
		meanings := k.logicalTypes()
		for _, name := range names {
			column := fileformat.Column(name, types[fileformat.Key(name)])
			column.Logical = meanings[fileformat.Key(name)]
			t.layout.Columns = append(t.layout.Columns, column)
		}
		return nil
	}
	style := s.style
	if t.label != nil { // appended files, whose counter has as many digits as a code
		style.Types = map[string]change.Type{"_seq": {Kind: change.Int, Size: 8}}
		maps.Copy(style.Types, s.style.Types)
	}
	layout, warnings, err := k.Layout(s.displayName(t.places[0]), names, style)
	t.layout = layout
	t.warnings = append(t.warnings, warnings...)
	return err
}

// logicalTypes returns, by fileformat.Key, the Logical types that hold the values of all files. A column whose files
// disagree has none, and goes by its Type.
func (k *tableProfile) logicalTypes() map[string]*change.Logical {
	types := map[string]*change.Logical{}
	for _, file := range slices.Sorted(maps.Keys(k.Files)) {
		found := k.Files[file]
		if !found.hasLogicalTypes() {
			return nil
		}
		for i, now := range found.Logical {
			key := fileformat.Key(found.Names[i])
			was, known := types[key]
			switch {
			case !known || reflect.DeepEqual(was, now):
				types[key] = now
			case was == nil || now == nil:
				types[key] = nil
			default:
				types[key], _ = fit.Union(now, was)
			}
		}
	}
	return types
}
