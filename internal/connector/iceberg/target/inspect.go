package target

import (
	"cmp"
	"context"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/kit/mode"
	"github.com/millrace/millrace/internal/kit/outbox"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// InspectTable implements outbox.Sink. It tells only what follows from the definition, and target.Inspect the rest.
func (s *sink) InspectTable(
	_ context.Context, def *change.Table, _ bool, checkpoint *outbox.Checkpoint,
) (outbox.TableStatus, error) {
	own := lists.Map(mode.LayoutOf(def).Columns, mode.Column.Name)
	forms := s.table(nameOf(def)).forms
	status := outbox.TableStatus{
		Name:     nameOf(def),
		Key:      strings.ToLower(s.warehouse.FolderOf(nameOf(def))),
		Reserved: own,
		Own:      own,
		FoldName: fileformat.Key,
		Current:  types.CurrentRows[def.Mode()],
		IsText: func(c change.Column) bool {
			return types.Stored(forms.Stored(c)).Kind == change.Text
		},
	}
	if checkpoint == nil {
		return status, nil
	}
	return status, checkpoint.Get(catalogNote, &s.catalog)
}

// Inspect implements connector.Target.
func (t *target) Inspect(
	ctx context.Context, records []*connector.Record,
) (map[change.Name]connector.Destination, error) {
	destinations, err := t.Target.Inspect(ctx, records)
	if err != nil {
		return nil, err
	}
	for _, r := range records {
		d := destinations[r.Table.Name]
		err := t.sink.inspect(ctx, r, &d)
		if err != nil && !problem.Is(err, problem.Config) {
			return nil, err
		}
		if err != nil && r.Phase != connector.Gone {
			d.Problems = append(d.Problems, new(*problem.From(err)).In(r.Table.Name))
		}
		destinations[r.Table.Name] = d
	}
	return destinations, nil
}

// inspect looks at a table in the warehouse, and fails with what keeps the sync from writing it.
func (s *sink) inspect(ctx context.Context, r *connector.Record, d *connector.Destination) error {
	name := nameOf(r.Table)
	if err := s.checkDefinition(r.Table); err != nil {
		return err
	}
	t, err := s.warehouse.Load(ctx, name)
	if err != nil {
		return err
	}
	if err := s.checkCatalog(t != nil); err != nil && r.Installed() != nil {
		return err
	}
	if t == nil {
		return s.inspectMissing(ctx, r, d)
	}
	d.Exists = true
	if owner := t.Properties()[syncProperty]; r.Installed() == nil {
		d.HasRows = true
		if owner != s.options.Sync {
			d.Owner = owner
		}
	} else if owner != s.options.Sync {
		// A copy that replaces another's table may be committed, and yet to be delivered.
		if staged, err := s.stagingOf(name).exists(ctx); !staged {
			return cmp.Or(err, s.checkOwner(t, r.Table.Name))
		}
	}
	return s.inspectExisting(t, r, d)
}

// longestFolder is what file systems take for a name.
const longestFolder = 255

// checkDefinition fails if no table can be made of a definition.
func (s *sink) checkDefinition(def *change.Table) error {
	name := nameOf(def)
	for _, part := range []string{name.Schema, name.Table} {
		if len(s.warehouse.FolderOf(change.Name{Table: part})) > longestFolder {
			return problem.Newf(problem.Config, "the name of %s is too long for a folder", def.Name).
				Fixf("%s", mode.AdviseAs(def))
		}
	}
	_, err := arrange(new(layout).evolve(step{def: plainOf(def), replaces: true}).layout, nil)
	return err
}

// checkCatalog fails if the URL has another catalog than the last commit had. One that has the table may only have
// moved. But some catalogs name their files as a table without one does, and would miss a commit that is made there.
func (s *sink) checkCatalog(hasTable bool) error {
	now := s.catalogName()
	if s.catalog == nil || *s.catalog == now || hasTable && now != noCatalog {
		return nil
	}
	const cause = "the sync keeps its tables in %s with %s, and the URL has %s"
	return problem.Newf(problem.Config, cause, s.warehouse.Store.Address(), *s.catalog, now).
		Fixf("give the options catalog and warehouse as before")
}

func (s *sink) inspectMissing(ctx context.Context, r *connector.Record, d *connector.Destination) (err error) {
	name := nameOf(r.Table)
	if r.Installed() == nil {
		return s.warehouse.CheckVacant(ctx, name)
	}
	d.Exists, err = s.stagingOf(name).exists(ctx) // its copy is yet to be delivered
	if d.Exists || err != nil {
		return err
	}
	return s.warehouse.CheckVacant(ctx, name)
}

func (s *sink) inspectExisting(t *warehouse.Table, r *connector.Record, d *connector.Destination) error {
	if t.Version() > tableFormat {
		return problem.Newf(problem.Config, "the target's %s has Iceberg's format %d", t.Name, t.Version()).
			Fixf("drop it or give the copy another name, as Millrace writes the format %d", tableFormat)
	}
	if _, err := s.folderOf(t.Name, t); err != nil {
		return err
	}
	stored, err := stateOf(t)
	if err != nil || stored.Layout.Source == nil {
		return err
	}
	if kept := stored.Layout.mode(); kept != "" && kept != r.Table.Mode() {
		return problem.Newf(problem.Config, "the target's %s keeps past rows in the mode %s", t.Name, kept).
			Fixf("keep that mode, give the copy another name, or drop that table")
	}
	if r.Installed() == nil {
		return nil
	}
	if known := s.table(t.Name); known.forms == nil {
		known.forms = stored.Layout.Forms
	}
	s.noteExpiry(t)
	if stored.rolledBack(t) {
		d.Stale = wasRolledBack
	}
	return checkColumns(t, stored.Layout)
}

// checkOwner fails unless this sync is the one that writes a table.
func (s *sink) checkOwner(t *warehouse.Table, source change.Name) error {
	switch owner := t.Properties()[syncProperty]; owner {
	case s.options.Sync:
		return nil
	case "":
		return problem.Newf(problem.Config, "the target's %s is no longer the table that this sync made", t.Name).
			In(source).Fixf("drop it, and it is copied again; or leave it out with --exclude")
	default:
		return problem.Newf(problem.Config, "the sync %s has taken over the target's %s", owner, t.Name).
			In(source).Fixf("drop one of the two syncs")
	}
}
