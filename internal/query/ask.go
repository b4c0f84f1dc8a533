package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/planner"
	"github.com/millrace/millrace/internal/query/resolver"
	"github.com/millrace/millrace/internal/queryapi"
)

// The types that a caller of Ask needs.
type (
	// Request is a query, and who asks it.
	Request = resolver.Request
	// Asker is the user who has sent a query.
	Asker = resolver.Asker
	// Parameter is the value of a placeholder.
	Parameter = binder.Parameter
	// Description is what is known of a query before it runs.
	Description = resolver.Description
	// Receiver gets the description, and returns the function that gets the rows.
	Receiver = resolver.Receiver
)

// MaxSQLBytes bounds the length of a statement.
const MaxSQLBytes = binder.MaxSQLBytes

var errOlderHub = queryapi.Invalidf("the hub that asks is of an earlier release, whose SQL means something else").
	Fixf("upgrade it")

// Ask runs a query. Rows that were emitted before an error are no answer.
func (s *Service) Ask(ctx context.Context, request Request, begin Receiver) (queryapi.Summary, error) {
	ctx, leave, err := s.enter(ctx, s.Timeout)
	if err != nil {
		return queryapi.Summary{}, err
	}
	defer leave()
	if len(request.Trail) > 0 && request.Dialect != queryapi.Dialect {
		return queryapi.Summary{}, errOlderHub
	}
	if request.Params != nil {
		request.Parameters = lists.Map(request.Params, parameterOf)
	}
	r, err := s.current().namespace.Begin(request.Asker.Restrict(ctx), request)
	if err != nil {
		return queryapi.Summary{}, err
	}
	defer r.Abort(nil)
	var recording Recording = noHistory{}
	if !request.Describe {
		if recording, err = s.History.Begin(request, r.Abort); err != nil {
			return queryapi.Summary{}, err
		}
	}
	var outcome Outcome
	if err := s.answer(r, request, recording, counting(&outcome.Rows, begin)); err != nil {
		outcome.Err = request.Asker.Redact(cmp.Or(context.Cause(r.Context), err))
	}
	outcome.Sent, outcome.Guarded = r.Summary.Plan, r.Guarded()
	recording.Done(outcome)
	if outcome.Err != nil {
		return queryapi.Summary{}, outcome.Err
	}
	return r.Told(), nil
}

// counting returns a receiver that counts the rows which another one has taken.
func counting(rows *int64, begin Receiver) Receiver {
	return func(d Description) (func(*change.Batch) error, error) {
		emit, err := begin(d)
		return func(b *change.Batch) error {
			err := emit(b)
			if err == nil {
				*rows += int64(b.Len())
			}
			return err
		}, err
	}
}

// answer waits for a place, and then describes, explains or runs a query.
func (s *Service) answer(r *resolver.Resolver, request Request, recording Recording, begin Receiver) (err error) {
	defer problem.Recover(&err)
	release, err := s.places.take(r.Context, request.Asker.Name)
	if err != nil {
		return err
	}
	defer release()
	recording.Run()
	statement := request.Statement
	if statement == nil {
		if statement, err = binder.Parse(request.SQL); err != nil {
			return err
		}
	}
	statement, cancels := withoutCancels(statement)
	q, err := r.Prepare(statement, binder.ForAnswer)
	if err != nil {
		return err
	}
	description := q.Description
	description.Columns = asTruthValues(q.Columns, cancels)
	if statement.Explain {
		description.Columns = []change.Column{datum.Of(datum.Text).Column("QUERY PLAN")}
	}
	emit, err := begin(description)
	if err != nil || request.Describe {
		return err
	}
	if statement.Explain {
		return explain(r, q, change.NewBatcher(&change.Table{Columns: description.Columns}, emit))
	}
	if cancels != nil {
		emit = s.cancelling(r.Context, request.Asker, cancels, emit)
	}
	return run(r, q, request.Limit, emit)
}

// run emits up to limit rows, of which zero means all.
func run(r *resolver.Resolver, q *resolver.Prepared, limit int64, emit func(*change.Batch) error) error {
	left := limit
	err := r.Run(q, func(b *change.Batch) error {
		left -= int64(b.Len())
		if limit == 0 || left >= 0 {
			return emit(b)
		}
		wanted := b.Len() + int(left)
		if err := emit(b.Filter(func(row int) bool { return row < wanted })); err != nil {
			return err
		}
		return planner.ErrEnough
	})
	r.Summary.Cut = limit > 0 && left < 0
	if errors.Is(err, planner.ErrEnough) {
		return nil
	}
	return err
}

// explain runs the query, as only then is it known how many rows the sources send.
func explain(r *resolver.Resolver, q *resolver.Prepared, out *change.Batcher) error {
	rows := 0
	start := time.Now()
	err := r.Run(q, func(b *change.Batch) error {
		rows += b.Len()
		return nil
	})
	if err != nil {
		return err
	}
	took := time.Since(start).Round(100 * time.Microsecond)
	var lines []string
	for _, step := range r.Told().Plan {
		lines = append(lines, fmt.Sprintf("%s sent %s for", step.Location, change.RowCount(step.Rows)), "  "+step.SQL)
	}
	if r.Guarded() {
		const hidden = "Only editors are shown what sources send here, as that tells of the rows that are hidden"
		lines = append(lines, hidden)
	}
	lines = append(lines, Remarks(r.Summary.Summary)...)
	lines = append(lines, fmt.Sprintf("The answer has %s, and took %s", change.RowCount(rows), took))
	for _, line := range lines {
		out.Add(change.Value, []byte(line))
		out.End(change.Row{})
	}
	return out.Flush()
}

// Remarks returns the lines that a person should read with an answer.
func Remarks(s queryapi.Summary) (lines []string) {
	for _, a := range s.Caches {
		age := time.Duration(a.Seconds * float64(time.Second)).Round(100 * time.Millisecond)
		lines = append(lines, fmt.Sprintf("%s comes from its %s cache, and is %s old", a.View, a.Mode, age))
	}
	return append(lines, s.Notes...)
}
