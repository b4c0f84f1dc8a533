package postgres

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/sqltarget"
)

// filtered is the condition that a row of pg_publication_rel leaves out rows or columns.
func (c *conn) filtered() string {
	if c.version < 150000 {
		return "false"
	}
	return "(prqual IS NOT NULL OR prattrs IS NOT NULL)"
}

// comment marks a publication as made for one target.
func (s *source) comment() string { return "Millrace sync to " + s.Peer }

// publication is the state of the sync's publication.
type publication struct {
	Exists, Owned, Managed, Complete, ViaRoot bool
	Comment                                   string
	Tables                                    []uint32
	// Filtered are tables of which only some rows or columns are published.
	Filtered []uint32
}

func (s *source) publication(ctx context.Context) (publication, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := queryAs[publication](ctx, s.conn, `SELECT true AS exists, pg_has_role(pubowner, 'USAGE') AS owned, pubviaroot AS viaroot,
		pubinsert AND pubupdate AND pubdelete AND pubtruncate AS complete, obj_description(p.oid, 'pg_publication') AS comment,
		ARRAY(SELECT prrelid::int8 FROM pg_publication_rel WHERE prpubid = p.oid) AS tables,
		ARRAY(SELECT prrelid::int8 FROM pg_publication_rel r WHERE prpubid = p.oid AND `+s.conn.filtered()+`) AS filtered
		FROM pg_publication p WHERE pubname = $1`, s.slot)
	if len(rows) == 0 {
		return publication{Managed: true}, err
	}
	// One that a DBA made is used as it is.
	rows[0].Managed = rows[0].Owned && strings.HasPrefix(rows[0].Comment, "Millrace sync to ")
	return rows[0], nil
}

func (s *source) Subscribe(ctx context.Context, tables []*change.Table) error {
	pub, err := s.publication(ctx)
	if err != nil || !pub.Managed {
		return err
	}
	name := sqltarget.Ident(s.slot)
	var stmts, add []string
	if !pub.Exists {
		// Changes come under the partition's own name, so that the log also shows
		// when a single partition is emptied.
		stmts = append(stmts, "CREATE PUBLICATION "+name+"; COMMENT ON PUBLICATION "+name+" IS "+sqltarget.String(s.comment()))
	}
	extra := make(map[uint32]bool, len(pub.Tables))
	for _, oid := range pub.Tables {
		extra[oid] = true
	}
	for _, t := range tables {
		if !extra[t.ID] {
			add = append(add, "ONLY "+quote(t.Name))
		}
		delete(extra, t.ID)
	}
	var drop []uint32
	for oid := range extra {
		drop = append(drop, oid)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(drop) > 0 {
		rows, err := s.conn.Query(ctx, "SELECT oid::regclass FROM pg_class WHERE oid = ANY ($1::oid[])", oidArray(drop))
		if err != nil {
			return err
		}
		for _, row := range rows {
			stmts = append(stmts, "ALTER PUBLICATION "+name+" DROP TABLE ONLY "+row[0])
		}
	}
	// Each table takes a lock, of which a transaction has only so many.
	for some := range slices.Chunk(add, 200) {
		stmts = append(stmts, "ALTER PUBLICATION "+name+" ADD TABLE "+strings.Join(some, ", "))
	}
	defer s.reportBlockers(ctx, s.conn, "changing the publication")()
	for _, sql := range stmts {
		if _, err := s.conn.run(ctx, sql); err != nil {
			if c := code(err); c == "42P01" || c == "42704" || c == "42710" { // the catalog moved under us
				connector.AsProblem(err).Class = connector.Transient
			}
			return err
		}
	}
	return nil
}

func (s *source) Relieve(ctx context.Context) error {
	pub, err := s.publication(ctx)
	if err != nil || !pub.Managed {
		return err
	}
	rows, err := s.query(ctx, "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY ($1::oid[])", oidArray(pub.Tables))
	if err != nil {
		return err
	}
	tables, err := s.Describe(ctx, namesIn(rows))
	for _, t := range tables {
		if t.Unlogged != "" && err == nil {
			_, err = s.query(ctx, "ALTER PUBLICATION "+sqltarget.Ident(s.slot)+" DROP TABLE ONLY "+quote(t.Name))
		}
	}
	return err
}
