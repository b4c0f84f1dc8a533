package odbc

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/connector/outlet"
)

// book is a table that is written in the transactions of the rows. A page is Base64 in pieces that any database holds.
type book struct {
	*database
	owner string
	// exists means that the table was seen, and writing that a transaction holds the owner's row.
	exists, writing bool
}

const ownerPage, pieceSize = "owner", 2000

func (b *book) name() change.Name {
	return change.Name{Schema: b.DefaultSchema(), Table: "millrace_books"}
}

// sql puts the table's name into a statement.
func (b *book) sql(text string) string { return fmt.Sprintf(text, b.relation(b.name())) }

// rest ends a transaction that has only read.
func (b *book) rest() {
	if !b.writing {
		b.rollback()
	}
}

// look is query, with no rows while there is no table.
func (b *book) look(ctx context.Context, text string, each func(row []string), args ...string) error {
	defer b.rest()
	if !b.exists {
		t, err := b.describe(b.name())
		if b.exists = t != nil; !b.exists {
			return err
		}
	}
	return b.query(ctx, b.sql(text), each, args...)
}

func (b *book) Owner(ctx context.Context) (owner string, _ error) {
	err := b.look(ctx, "SELECT content FROM %s WHERE sync_name = ? AND page_name = ?", func(row []string) { owner = row[0] }, b.options.Sync, ownerPage)
	return owner, err
}

func (b *book) Read(ctx context.Context) (string, outlet.Pages, error) {
	texts, pages := map[string]string{}, outlet.Pages{}
	err := b.look(ctx, "SELECT page_name, content FROM %s WHERE sync_name = ? ORDER BY piece", func(row []string) { texts[row[0]] += row[1] }, b.options.Sync)
	for page, text := range texts {
		pages[page], _ = base64.StdEncoding.DecodeString(text) // what is damaged is no JSON
	}
	return texts[ownerPage], pages, err
}

func (b *book) put(ctx context.Context, page, text string) error {
	err, n := b.exec(ctx, b.sql("DELETE FROM %s WHERE sync_name = ? AND page_name = ?"), b.options.Sync, page), 0
	for piece := range slices.Chunk([]byte(text), pieceSize) {
		if n++; err == nil {
			err = b.exec(ctx, b.sql("INSERT INTO %s (sync_name, page_name, content, piece) VALUES (?, ?, ?, "+fmt.Sprint(n)+")"), b.options.Sync, page, string(piece))
		}
	}
	return err
}

// end commits, unless there is an error.
func (b *book) end(err error) error {
	if b.writing = false; err != nil {
		b.rollback()
		return err
	}
	return b.commit()
}

func (b *book) Claim(ctx context.Context, owner string) error {
	if b.info(txnCapable)[0] == 0 {
		return connector.Problemf(connector.Config, "%s has no transactions", b.address).Fixf("choose another target")
	}
	was, err := b.Owner(ctx)
	if err == nil && !b.exists {
		err = b.end(b.exec(ctx, b.sql(`CREATE TABLE %s (sync_name VARCHAR(128) NOT NULL, page_name VARCHAR(64) NOT NULL, piece INTEGER NOT NULL, content VARCHAR(2000) NOT NULL,
			PRIMARY KEY (sync_name, page_name, piece))`)))
	}
	if b.owner = owner; err != nil {
		return err
	} else if was == "" {
		return b.end(b.put(ctx, ownerPage, owner))
	}
	return b.end(b.exec(ctx, b.sql("UPDATE %s SET content = ? WHERE sync_name = ? AND page_name = ?"), owner, b.options.Sync, ownerPage))
}

// begin locks the owner's row, so that a successor's claim waits for the commit.
func (b *book) begin(ctx context.Context) error {
	if b.writing {
		return nil
	}
	b.writing = true
	err := b.exec(ctx, b.sql("UPDATE %s SET content = content WHERE sync_name = ? AND page_name = ?"), b.options.Sync, ownerPage)
	if err != nil {
		return err
	} else if owner, err := b.Owner(ctx); err != nil || owner != b.owner {
		return cmp.Or(err, error(outlet.ErrFenced))
	}
	return nil
}

func (b *book) Write(ctx context.Context, changed outlet.Pages) error {
	err := b.begin(ctx)
	for page, text := range changed {
		if err == nil {
			err = b.put(ctx, page, base64.StdEncoding.EncodeToString(text))
		}
	}
	return b.end(err)
}

// Forget leaves the table, which another sync may be about to use.
func (b *book) Forget(ctx context.Context) error {
	return b.end(b.exec(ctx, b.sql("DELETE FROM %s WHERE sync_name = ?"), b.options.Sync))
}
