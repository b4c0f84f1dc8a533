package query

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/pgcatalog"
)

// The engine may compute a function for rows that it later leaves out, so it never runs one that ends a query. Such a
// call gives its argument, and the service acts on the rows of the answer.

// withoutCancels returns a statement in which each item of the select list that ends a process gives that process's id,
// and the places of those items.
func withoutCancels(s *binder.Statement) (_ *binder.Statement, columns []int) {
	for i, item := range s.Select.TargetList {
		target := item.GetResTarget()
		if hasStar(target.Val) { // the places of later items are not known
			break
		}
		call := target.Val.GetFuncCall()
		name := binder.Words(call.GetFuncname())
		if len(call.GetArgs()) != 1 || !slices.Contains(pgcatalog.CancelFunctions, name[len(name)-1]) {
			continue
		}
		if columns == nil {
			s = &binder.Statement{SQL: s.SQL, Select: proto.CloneOf(s.Select), Explain: s.Explain}
		}
		integer := &pg.TypeName{Names: []*pg.Node{pg.MakeStrNode(string(datum.Int4))}}
		processID := &pg.Node{Node: &pg.Node_TypeCast{TypeCast: &pg.TypeCast{Arg: call.Args[0], TypeName: integer}}}
		s.Select.TargetList[i] = pg.MakeResTargetNodeWithNameAndVal(
			cmp.Or(target.Name, name[len(name)-1]),
			processID,
			-1,
		)
		columns = append(columns, i)
	}
	return s, columns
}

func hasStar(n *pg.Node) bool {
	parts := slices.Concat(n.GetColumnRef().GetFields(), n.GetAIndirection().GetIndirection())
	return slices.ContainsFunc(parts, func(part *pg.Node) bool { return part.GetAStar() != nil })
}

// asTruthValues returns the columns of an answer in which some tell whether a process was ended.
func asTruthValues(all []change.Column, cancels []int) []change.Column {
	all = slices.Clone(all)
	for _, col := range cancels {
		all[col] = datum.Of(datum.Bool).AnswerColumn(all[col].Name)
	}
	return all
}

// cancelling returns a function that ends the processes in some columns of a batch, and emits the rows with the
// results.
func (s *Service) cancelling(
	ctx context.Context, who Asker, cancels []int, emit func(*change.Batch) error,
) func(*change.Batch) error {
	return func(b *change.Batch) error {
		out := change.NewBatcher(&change.Table{Columns: asTruthValues(b.Table.Columns, cancels)}, emit)
		for row := range b.Rows {
			for col := range b.Table.Columns {
				state, value := b.Cell(row, col)
				if value != nil && slices.Contains(cancels, col) {
					processID, _ := strconv.ParseUint(string(value), 10, 32) // no process is 0
					ended, err := s.History.EndProcess(ctx, who, uint32(processID))
					if err != nil {
						return err
					}
					value = []byte(strconv.FormatBool(ended)[:1])
				}
				out.Add(state, value)
			}
			if err := out.EndRow(); err != nil {
				return err
			}
		}
		return out.Flush()
	}
}
