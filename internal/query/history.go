package query

import (
	"context"

	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
)

// History keeps a record of each query. Its methods may be called from several goroutines.
type History interface {
	// Begin is called before a query waits for its place. The History may call end until the query is done. A query
	// that cannot be recorded does not run.
	Begin(request Request, end context.CancelCauseFunc) (Recording, error)
	// Activity lists the unfinished queries that a user may see, on all nodes.
	Activity(ctx context.Context, who Asker) ([]pgcatalog.Activity, error)
	// EndProcess ends the queries of a process in pg_stat_activity, and reports whether the user could end any.
	EndProcess(ctx context.Context, who Asker, processID uint32) (bool, error)
}

// Recording is the record of a query that has not ended.
type Recording interface {
	// Run is called once the query has its place.
	Run()
	Done(Outcome)
}

// Outcome is how a query has ended.
type Outcome struct {
	Rows int64
	Sent []queryapi.Step
	// Guarded means that Sent tells of rows which are hidden from the query's author.
	Guarded bool
	// Err is as the author was told it.
	Err error
}

// noHistory is that of a service outside a hub.
type noHistory struct{}

func (noHistory) Begin(Request, context.CancelCauseFunc) (Recording, error)     { return noHistory{}, nil }
func (noHistory) Activity(context.Context, Asker) ([]pgcatalog.Activity, error) { return nil, nil }
func (noHistory) EndProcess(context.Context, Asker, uint32) (bool, error)       { return false, nil }
func (noHistory) Run()                                                          {}
func (noHistory) Done(Outcome)                                                  {}
