package sqltarget

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
)

// replaces reports whether a staging table will be renamed into place, rather
// than compared with a live table. A file database rebuilds a table whose
// shape has changed; its views find tables by name, and it has no grants.
func (s *shared) replaces(def *change.Table) bool {
	site := (*s.sites.Load())[def.Name]
	return site == nil || s.traits.File && site.built != nil && !site.built.SameShape(def) && len(site.Columns) == len(site.built.Columns)
}

// Promote implements connector.Applier.
func (t *Target) Promote(ctx context.Context, records []*connector.Record, from uint64, care connector.Care) error {
	if err := t.write(ctx); err != nil {
		return err
	}
	t.restoreTriggers()
	var defs, merged []*change.Table
	var live []*connector.Record
	var finish []string
	for _, r := range records {
		def := r.Table
		parts, err := t.parts(ctx, def)
		if err != nil {
			return err
		}
		if !parts[t.layoutRow(def)] || t.replaces(def) && !parts[indexed] {
			return connector.Problemf(connector.Stale, "the target's table changed during the copy").In(def.Name)
		}
		if place := t.dialect.Place(def); t.replaces(def) {
			if (*t.sites.Load())[def.Name] != nil {
				t.run("DROP TABLE " + t.dialect.Quote(place))
			}
			t.run("ALTER TABLE " + t.dialect.Quote(t.stage(def)) + " RENAME TO " + Ident(place.Table))
			if t.native(def) {
				t.run(t.dialect.Placed(def)...)
			}
		} else {
			after, err := t.reshape(ctx, r.Built, def)
			if err != nil {
				return err
			}
			merged, finish = append(merged, def), append(finish, after...)
		}
		defs, live = append(defs, def), append(live, &connector.Record{Phase: connector.Live, Table: def})
	}
	if err := t.inspect(ctx, live); err != nil {
		return err
	}
	if err := t.merge(ctx, merged); err != nil {
		return err
	}
	if len(finish) > 0 {
		t.run(t.traits.Settle...)
		t.run(finish...)
		t.run(t.traits.Begin[1:]...)
		if err := t.inspect(ctx, live); err != nil {
			return err
		}
	}
	for _, def := range defs {
		t.clearLot(def)
	}
	err := t.readSpool(ctx, defs, func(batches []*change.Batch) error {
		for i, b := range batches {
			batches[i] = b.Filter(func(row int) bool { return b.Rows[row].Commit >= from })
		}
		return t.apply(ctx, batches, care)
	})
	if err != nil {
		return err
	}
	for _, def := range defs {
		if err := t.Discard(ctx, def); err != nil {
			return err
		}
	}
	return t.flush(ctx)
}

// merge makes live tables equal to their staging tables, by writing only the
// rows that differ.
func (t *Target) merge(ctx context.Context, defs []*change.Table) error {
	if len(defs) == 0 {
		return nil
	}
	if err := t.writeRows(ctx); err != nil {
		return err
	}
	t.run(t.traits.BeforeMerge...)
	var bound []string
	var first *table
	for _, def := range defs {
		tb, err := t.layout(def)
		if err != nil {
			return err
		}
		if stmts := tb.difference(t.dialect.Quote(t.stage(def))); tb.bound {
			bound, first = append(bound, stmts...), tb
		} else {
			t.together(tb, stmts)
		}
	}
	if first != nil {
		t.together(first, bound)
	}
	t.run(t.traits.AfterMerge...)
	return t.flush(ctx)
}

// difference returns the statements that make the table equal to stage. They
// touch no row twice, so they may also run as one.
func (t *table) difference(stage string) []string {
	insert := "INSERT INTO " + t.insert(true).Into + t.traits.Override + " SELECT " + strings.Join(t.names("s.", t.written), ", ") + " FROM " + stage + " AS s"
	if len(t.def.Key) == 0 {
		return []string{"DELETE FROM " + t.quoted, insert}
	}
	match := t.match(t.names("s.", t.def.Key))
	same := t.dialect.RowText(t.names("t.", t.written)) + " = " + t.dialect.RowText(t.names("s.", t.written))
	insert += " WHERE NOT EXISTS (SELECT 1 FROM " + t.quoted + " AS t WHERE " + match + ")"
	remove := "DELETE FROM " + t.quoted + " AS t WHERE NOT EXISTS (SELECT 1 FROM " + stage + " AS s WHERE " + match
	if (t.crowded || t.fixed) && !t.bound {
		return []string{remove + " AND " + same + ")", insert}
	}
	// Keys that compare as equal can still be spelled differently, as 1.0 and 1.00.
	set := slices.DeleteFunc(slices.Clone(t.written), func(col int) bool {
		return slices.Contains(t.def.Key, col) && (t.traits.File || t.to[col].Fixed)
	})
	if len(set) == 0 {
		return []string{remove + ")", insert}
	}
	update := "UPDATE " + t.quoted + " AS t SET " + t.assign(set, t.names("s.", set)) + " FROM " + stage + " AS s WHERE " + match + " AND NOT (" + same + ")"
	return []string{remove + ")", update, insert}
}
