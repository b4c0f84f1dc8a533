package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/connector"
)

// lockMonitor finds the connections of a source that other sessions wait for. DDL waits for a reader's ACCESS SHARE
// lock, and every later query of the table waits behind that DDL. CREATE INDEX CONCURRENTLY waits for a snapshot.
//
// All readers share the monitor's one connection, which is open only while one of them is slow enough to be checked.
type lockMonitor struct {
	server server

	mu      sync.Mutex
	readers int
	conn    *conn
	// blockers are the process numbers that were waited for at the time checked.
	blockers []string
	checked  time.Time
	warned   bool
}

// blockersQuery reads pg_locks, which unlike pg_stat_activity shows the waits of all roles. Waits for rows are left
// out, as a reader locks none.
const blockersQuery = `SELECT DISTINCT unnest(pg_blocking_pids(pid)) FROM pg_locks
	WHERE NOT granted AND locktype IN ('relation', 'virtualxid')`

// guard cuts c as soon as another session waits for it, until stop is called.
func (m *lockMonitor) guard(ctx context.Context, c *conn) (stop func()) {
	m.mu.Lock()
	m.readers++
	m.mu.Unlock()

	blocking := func(ctx context.Context) bool { return m.blocking(ctx, c.pid) }
	stopChecks := connector.GiveWay(ctx, blocking, c.giveWay)
	return func() {
		stopChecks()
		m.mu.Lock()
		defer m.mu.Unlock()
		m.readers--
		if m.readers == 0 {
			m.disconnect()
		}
	}
}

func (m *lockMonitor) blocking(ctx context.Context, pid string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.checked) > connector.LockCheckInterval/2 {
		err := m.check(ctx)
		if err != nil {
			m.disconnect()
		}
		if err != nil && ctx.Err() == nil && !m.warned && m.server.Log != nil {
			m.warned = true
			m.server.Log.Warn("cannot check whether other sessions wait for Millrace's locks: " + err.Error())
		}
	}
	return slices.Contains(m.blockers, pid)
}

// check reads who is waited for. The caller holds m.mu.
func (m *lockMonitor) check(ctx context.Context) (err error) {
	m.blockers = nil
	if m.conn == nil {
		if m.conn, err = m.server.connect(ctx, reading); err != nil {
			return err
		}
	}
	rows, err := m.conn.Query(ctx, blockersQuery)
	if err != nil {
		return err
	}
	for _, row := range rows {
		m.blockers = append(m.blockers, row[0])
	}
	m.checked = time.Now()
	return nil
}

func (m *lockMonitor) disconnect() {
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

// giveWay ends the connection's transaction from another goroutine. It takes two steps: a server that waits to send
// ignores a cancel request, and one that computes does not notice a closed socket.
func (c *conn) giveWay() {
	c.gaveWay.Store(true)
	_ = c.wire.Close()
	ctx, cancel := context.WithTimeout(context.Background(), c.server.Timeout)
	defer cancel()
	_ = c.pg.CancelRequest(ctx)
}
