package sqltarget

import (
	"context"
	"fmt"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/mesh/ledger"
	"github.com/millrace/millrace/internal/problem"
)

// The column revived of the table losers has these values.
const loserOpen, loserRestored, loserDismissed = "0", "1", "2"

// Losers implements ledger.Store.
func (t *Target) Losers(ctx context.Context, mesh string, f ledger.LoserFilter) ([]ledger.Loser, error) {
	if has, err := t.hasLedger(ctx); !has {
		return nil, err
	}
	where := losersOf(mesh, f.ID)
	if last := f.After; last.ID != "" {
		const later = "(lost_at < %[1]d OR lost_at = %[1]d AND id > %[2]s)"
		where = and(where, fmt.Sprintf(later, last.At, inlineString(last.ID)))
	}
	query := fmt.Sprintf("SELECT id, lost_at, record, revived FROM %s WHERE %s ORDER BY lost_at DESC, id LIMIT %d",
		t.ledgerTable("losers"), where, f.Limit)
	rows, err := t.query(ctx, query)
	losers := make([]ledger.Loser, len(rows))
	for i, row := range rows {
		losers[i] = ledger.Loser{
			ID:        row[0],
			Record:    row[2],
			Revived:   row[3] == loserRestored,
			Dismissed: row[3] == loserDismissed,
		}
		losers[i].At, _ = strconv.ParseInt(row[1], 10, 64)
	}
	return losers, err
}

// losersOf is the condition for a mesh's losers, or for the one of an id.
func losersOf(mesh, id string) string {
	if id == "" {
		return "mesh = " + inlineString(mesh)
	}
	return and("mesh = "+inlineString(mesh), "id = "+inlineString(id))
}

// OpenLosers implements ledger.Store.
func (t *Target) OpenLosers(ctx context.Context, mesh string) (int, error) {
	if has, err := t.hasLedger(ctx); !has {
		return 0, err
	}
	where := and(losersOf(mesh, ""), "revived = "+loserOpen)
	rows, err := t.query(ctx, "SELECT count(*) FROM "+t.ledgerTable("losers")+" WHERE "+where)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(rows[0][0])
}

// DismissLosers implements ledger.Store.
func (t *Target) DismissLosers(ctx context.Context, mesh, id string) error {
	if has, err := t.hasLedger(ctx); !has {
		return err
	}
	return t.atomically(ctx, func() error {
		where := and(losersOf(mesh, id), "revived = "+loserOpen)
		t.run("UPDATE " + t.ledgerTable("losers") + " SET revived = " + loserDismissed + " WHERE " + where)
		return nil
	})
}

// RestoreLoser implements ledger.Store.
func (t *Target) RestoreLoser(ctx context.Context, mesh, id string, row *change.Batch) error {
	if err := t.inspect(ctx, []*connector.Record{{Table: row.Table}}); err != nil {
		return err
	}
	table, where := t.ledgerTable("losers"), losersOf(mesh, id)
	return t.atomically(ctx, func() error {
		rows, err := t.query(ctx, "SELECT revived FROM "+table+" WHERE "+where+" FOR UPDATE")
		if err != nil {
			return err
		}
		if len(rows) == 0 || rows[0][0] == loserRestored {
			return problem.Newf(problem.Failed, "that row has been restored already, and may have changed since").
				Fixf("write it by hand, if you want its old values once more")
		}
		if err := t.applyInMode(ctx, []*change.Batch{row}, connector.ApplyRows); err != nil {
			return err
		}
		t.run("UPDATE " + table + " SET revived = " + loserRestored + " WHERE " + where)
		return nil
	})
}
