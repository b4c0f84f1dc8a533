package pgcatalog

import (
	"time"

	"github.com/millrace/millrace/internal/change"
)

// ActivityTable lists the queries that have not ended.
const ActivityTable = "pg_stat_activity"

// CancelFunctions end the queries of a process. Each can only be a whole item of the outermost select list.
var CancelFunctions = []string{"pg_cancel_backend", "pg_terminate_backend"}

// Activity is a query that has not ended.
type Activity struct {
	ID                        int64
	ProcessID                 uint32
	User, Client, Application string
	SQL                       string
	Started                   time.Time
	// Waiting means that it has no place yet.
	Waiting bool
}

// ScanActivity emits the rows of the ActivityTable.
func (s *Snapshot) ScanActivity(t *change.Table, all []Activity, emit func(*change.Batch) error) error {
	var rows []record
	for _, a := range all {
		started := a.Started.UTC().Format("2006-01-02 15:04:05.999999-07")
		row := record{
			"datname": s.hub, "pid": a.ProcessID, "usename": a.User, "application_name": a.Application,
			"query_start": started, "xact_start": started, "state_change": started, "query_id": a.ID, "query": a.SQL,
			"backend_type": "client backend",
		}
		if a.Client != "" {
			row["client_addr"] = a.Client
		}
		if a.Waiting {
			row = row.with(record{"wait_event_type": "Lock", "wait_event": "query_concurrency"})
		}
		rows = append(rows, row)
	}
	return emitRecords(t, rows, emit)
}
