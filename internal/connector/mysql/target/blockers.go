package target

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/lists"
)

// holderQueries each find the connections that hold a lock which some others wait for. A server has only some of these
// tables, and shows them only to a user with PROCESS and SELECT on performance_schema.
var holderQueries = []string{
	// Rows, in MariaDB and in MySQL.
	`SELECT holder.trx_mysql_thread_id FROM information_schema.innodb_lock_waits w
	JOIN information_schema.innodb_trx waiter ON waiter.trx_id = w.requesting_trx_id
	JOIN information_schema.innodb_trx holder ON holder.trx_id = w.blocking_trx_id
	WHERE waiter.trx_mysql_thread_id IN (%s)`,
	`SELECT holder.processlist_id FROM performance_schema.data_lock_waits w
	JOIN performance_schema.threads waiter ON waiter.thread_id = w.requesting_thread_id
	JOIN performance_schema.threads holder ON holder.thread_id = w.blocking_thread_id
	WHERE waiter.processlist_id IN (%s)`,
	// Tables. MariaDB fills this one only with performance_schema turned on.
	`SELECT holder.processlist_id FROM performance_schema.metadata_locks wanted
	JOIN performance_schema.metadata_locks held ON held.object_type = wanted.object_type
		AND held.object_schema <=> wanted.object_schema AND held.object_name <=> wanted.object_name
	JOIN performance_schema.threads waiter ON waiter.thread_id = wanted.owner_thread_id
	JOIN performance_schema.threads holder ON holder.thread_id = held.owner_thread_id
	WHERE wanted.lock_status = 'PENDING' AND held.lock_status = 'GRANTED' AND waiter.processlist_id IN (%s)`,
}

func (d *dialect) Blockers(ctx context.Context, c sqltarget.Conn) ([]string, error) {
	own, err := d.others(ctx, c)
	if err != nil || len(own) == 0 {
		return nil, err
	}
	var holders []string
	for _, query := range holderQueries {
		rows, _ := c.Query(ctx, fmt.Sprintf(query, strings.Join(own, ", "))) // another may answer
		holders = append(holders, slices.Concat(rows...)...)
	}
	holders = slices.DeleteFunc(holders, func(id string) bool { return id == "" || slices.Contains(own, id) })
	if len(holders) == 0 {
		return unnamedBlocker(ctx, c, own)
	}
	const describe = "SELECT id, user, host FROM information_schema.processlist WHERE id IN (%s) ORDER BY id"
	rows, err := c.Query(ctx, fmt.Sprintf(describe, strings.Join(holders, ", ")))
	if err == nil && len(rows) == 0 {
		return []string{"session " + holders[0]}, nil
	}
	return lists.Map(rows, func(row []string) string {
		return fmt.Sprintf("session %s (user %s, from %s)", row[0], row[1], row[2])
	}), err
}

// unnamedBlocker goes by the state of the sync's own connections, which their user may always see.
func unnamedBlocker(ctx context.Context, c sqltarget.Conn, own []string) ([]string, error) {
	const waiting = "SELECT 1 FROM information_schema.processlist WHERE state LIKE 'Waiting for %%lock' AND id IN (%s)"
	rows, err := c.Query(ctx, fmt.Sprintf(waiting, strings.Join(own, ", ")))
	if len(rows) == 0 {
		return nil, err
	}
	return []string{"a session that the server names only in performance_schema.metadata_locks"}, nil
}
