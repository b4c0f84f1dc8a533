package agent

import (
	"context"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/mesh/ledger"
)

func (t *target) CreateLedger(ctx context.Context, mesh string) error {
	return t.do(ctx, "CreateLedger", mesh)
}
func (t *target) DropLedger(ctx context.Context, mesh string) error {
	return t.do(ctx, "DropLedger", mesh)
}

func (t *target) Announce(ctx context.Context, mesh string, o ledger.Origin) error {
	return t.do(ctx, "Announce", mesh, o)
}

func (t *target) AnnounceNow(ctx context.Context, mesh string, o ledger.Origin) error {
	return t.do(ctx, "AnnounceNow", mesh, o)
}

func (t *target) Routes(ctx context.Context, mesh string) (map[string]string, error) {
	return ask[map[string]string](ctx, t.object, "Routes", mesh)
}

func (t *target) SaveRoute(
	ctx context.Context, mesh, site, state string, versions []ledger.Version, losers []ledger.Loser,
) error {
	return t.do(ctx, "SaveRoute", mesh, site, state, versions, losers)
}

func (t *target) Versions(ctx context.Context, mesh string, rows []string) ([]ledger.Version, error) {
	return ask[[]ledger.Version](ctx, t.object, "Versions", mesh, rows)
}

func (t *target) VersionsIn(ctx context.Context, mesh, table, after string) ([]ledger.Version, error) {
	return ask[[]ledger.Version](ctx, t.object, "VersionsIn", mesh, table, after)
}

func (t *target) Prune(ctx context.Context, mesh string, stamps map[string]int64) error {
	return t.do(ctx, "Prune", mesh, stamps)
}

func (t *target) Losers(ctx context.Context, mesh string, f ledger.LoserFilter) ([]ledger.Loser, error) {
	return ask[[]ledger.Loser](ctx, t.object, "Losers", mesh, f)
}

func (t *target) OpenLosers(ctx context.Context, mesh string) (int, error) {
	return ask[int](ctx, t.object, "OpenLosers", mesh)
}

func (t *target) DismissLosers(ctx context.Context, mesh, id string) error {
	return t.do(ctx, "DismissLosers", mesh, id)
}

func (t *target) RestoreLoser(ctx context.Context, mesh, id string, row *change.Batch) error {
	return t.do(ctx, "RestoreLoser", mesh, id, row)
}

func (t *target) ServerInfo(ctx context.Context) (ledger.ServerInfo, error) {
	return ask[ledger.ServerInfo](ctx, t.object, "ServerInfo")
}
