package postgres

import (
	"context"
	"strings"

	"github.com/millrace/millrace/internal/connector"
	"github.com/millrace/millrace/internal/lists"
)

// subscriptionsQuery pairs slots and publications by name. Slots are the whole server's, and those of its other
// databases fill the same disk.
const subscriptionsQuery = `
	SELECT coalesce(slot_name, pubname) AS name,
		coalesce(database, current_database()) AS database,
		coalesce(database <> current_database(), false) AS elsewhere,
		slot_name IS NOT NULL AS slot,
		pubname IS NOT NULL AS publication,
		coalesce(active, false) AS active,
		coalesce(wal_status = 'lost', false) AS lost,
		coalesce(pg_wal_lsn_diff(` + decodableEnd + `, restart_lsn), 0)::int8 AS bytes,
		obj_description(p.oid, 'pg_publication') AS comment
	FROM (SELECT * FROM pg_replication_slots WHERE NOT temporary AND slot_type = 'logical') s
	FULL JOIN pg_publication p ON pubname = slot_name AND database = current_database()
	WHERE starts_with(coalesce(slot_name, pubname), $1)
	ORDER BY 1, 2`

// Subscriptions implements connector.Subscriber.
func (s *source) Subscriptions(ctx context.Context) ([]connector.Subscription, error) {
	type row struct {
		Name, Database, Comment                    string
		Elsewhere, Slot, Publication, Active, Lost bool
		Bytes                                      int64
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := queryAs[row](ctx, s.conn, subscriptionsQuery, slotPrefix)
	return lists.Map(rows, func(r row) connector.Subscription {
		target, ours := publication{Comment: r.Comment}.peer()
		if !ours {
			target = ""
		}
		return connector.Subscription{
			Name:        r.Name,
			Sync:        strings.TrimPrefix(r.Name, slotPrefix), // which slotName leaves as it is
			Database:    r.Database,
			Elsewhere:   r.Elsewhere,
			Target:      target,
			Slot:        r.Slot,
			Publication: r.Publication,
			AtStandby:   !r.Slot && strings.Contains(r.Comment, standbyLine),
			Active:      r.Active,
			Lost:        r.Lost,
			Bytes:       r.Bytes,
		}
	}), err
}

// SlotName implements connector.Subscriber.
func (s *source) SlotName(context.Context) (string, error) { return s.slot, nil }
