// Package ledger is the contract for what each site of a mesh stores about who wrote its rows last, and about the rows
// that have lost a conflict. SQL targets implement [Store], and package mesh decides by it.
package ledger

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/change"
)

// Store is a Target that can be a site of a mesh. Beside the rows it keeps who wrote each last, and the rows that have
// lost a conflict. Its methods take the mesh's id. Announce, Note and Prune join the Applier's transaction, and the
// readings see it.
type Store interface {
	// CreateLedger makes the ledger's tables, and empties them of all but the losers. It needs no claim.
	CreateLedger(ctx context.Context, mesh string) error
	// DropLedger removes all of the mesh. It needs no claim.
	DropLedger(ctx context.Context, mesh string) error
	// Announce writes the position row of a site, which tells the log's reader where the transaction comes from. It
	// precedes all rows, and waits for the end of any other transaction that has announced itself.
	Announce(ctx context.Context, mesh string, o Origin) error
	// AnnounceNow commits a position row at once, beside the open transaction.
	AnnounceNow(ctx context.Context, mesh string, o Origin) error
	// Routes returns the state that each site's route has noted, and none without a ledger.
	Routes(ctx context.Context, mesh string) (map[string]string, error)
	// SaveRoute stores a route's state, and what it has written.
	SaveRoute(ctx context.Context, mesh, site, state string, versions []Version, losers []Loser) error
	// Versions returns those of some rows, and VersionsIn a page of a table's, by rising Row.
	Versions(ctx context.Context, mesh string, rows []string) ([]Version, error)
	VersionsIn(ctx context.Context, mesh, table, after string) ([]Version, error)
	// Prune forgets the rows whose versions are all at or before their sites' stamps.
	Prune(ctx context.Context, mesh string, stamps map[string]int64) error
	// Losers lists the newest first, and those of one time by id.
	Losers(ctx context.Context, mesh string, f LoserFilter) ([]Loser, error)
	// OpenLosers counts those that were neither restored nor dismissed.
	OpenLosers(ctx context.Context, mesh string) (int, error)
	// DismissLosers dismisses an open one, or without an id all.
	DismissLosers(ctx context.Context, mesh, id string) error
	// RestoreLoser writes a loser's row as an application would, in a transaction of its own. It does so once.
	RestoreLoser(ctx context.Context, mesh, id string, row *change.Batch) error
	ServerInfo(ctx context.Context) (ServerInfo, error)
}

// Origin is a row of the table origins, which is read from the log.
type Origin struct {
	Site string
	// Stamp is that of the last change applied. Beat differs from the one before, so that the row is logged.
	Stamp, Beat int64
}

// Version is the last write of a row by one site.
type Version struct {
	// Row and Table are digests in hex. Key is the row's, in hex.
	Row, Table, Key string
	Site            string
	Stamp, Rank     int64
	Deleted         bool
}

// LoserFilter picks losers. Its fields count unless they are zero.
type LoserFilter struct {
	ID string
	// After has the time and the id of the last one of the page before.
	After Loser
	Limit int
}

// Loser is a row that its own site has given up for another's.
type Loser struct {
	ID string
	// At is when, in microseconds.
	At int64
	// Record is for the mesh to read.
	Record             string
	Revived, Dismissed bool
}

// ServerInfo are a server's.
type ServerInfo struct {
	Now time.Time
	// Step and Offset are those of all auto-increments, in an engine that has them for the whole server.
	Step, Offset int64
}
