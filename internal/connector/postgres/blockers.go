package postgres

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/internal/kit/sqltarget"
	"github.com/millrace/millrace/internal/lists"
)

// lockHoldersQuery leaves out the sessions' statements, which may quote rows. The server shows the address and the
// state of another role's session only to pg_read_all_stats, and gives a prepared transaction the pid 0.
const lockHoldersQuery = `
	SELECT DISTINCT b.pid, concat_ws(', ', 'user ' || a.usename, 'application ' || nullif(a.application_name, ''),
		'from ' || host(a.client_addr), a.state)
	FROM pg_stat_activity pump
	CROSS JOIN unnest(pg_blocking_pids(pump.pid)) b (pid)
	LEFT JOIN pg_stat_activity a ON a.pid = b.pid
	WHERE pump.application_name = $1 AND pump.datname = current_database() AND a.application_name IS DISTINCT FROM $1
	ORDER BY 1`

func (d *dialect) Blockers(ctx context.Context, c sqltarget.Conn) ([]string, error) {
	rows, err := c.Query(ctx, lockHoldersQuery, d.pumpName())
	return lists.Map(rows, func(row []string) string {
		if row[0] == "0" {
			return "a prepared transaction"
		}
		return fmt.Sprintf("session %s (%s)", row[0], row[1])
	}), err
}
