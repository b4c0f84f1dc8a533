package binder

import (
	"context"
	"maps"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Restriction hides some rows and values of a relation.
type Restriction struct {
	// Where is a condition that the rows must meet, or empty.
	Where string
	// Mask has what stands in for the values of some columns, by their names.
	Mask map[string]builtin.Mask
}

// ParseCondition returns a SELECT that has nothing but a condition.
func ParseCondition(condition string) (*Statement, error) {
	s, err := Parse("SELECT WHERE " + condition)
	if err != nil {
		return nil, err
	}
	bare := &pg.SelectStmt{WhereClause: s.Select.WhereClause, Op: s.Select.Op, LimitOption: s.Select.LimitOption}
	if !proto.Equal(s.Select, bare) {
		return nil, queryapi.Errorf(queryapi.SyntaxError, "there is more than a condition")
	}
	return s, nil
}

// Restrict returns a relation under all of some restrictions. Their conditions see the values that the masks hide, and
// know the relation by a name. Of several masks on one column, the one that tells least counts.
func Restrict(ctx context.Context, r *Relation, name string, all []Restriction, o Options) (*Result, error) {
	b := newBinder(ctx, o)
	sc := newScope(nil)
	q := &query{node: &syntax.Node{Type: syntax.TypeSelect}}
	q.node.From, sc.names = b.read(r, &table{name: name}, nil, sc)
	masks := map[string]builtin.Mask{}
	for _, restriction := range all {
		if restriction.Where != "" {
			conditions := append(syntax.Conjuncts(q.node.Where), b.rowCondition(restriction.Where, sc))
			q.node.Where = syntax.And(conditions)
		}
		for _, written := range slices.Sorted(maps.Keys(restriction.Mask)) {
			column := b.field(sc.columns, written).Name
			if other, masked := masks[column]; !masked || other.Hash {
				masks[column] = restriction.Mask[written]
			}
		}
	}
	key := r.Key
	for i, column := range sc.columns {
		if mask, masked := masks[column.Name]; masked {
			column.Expr = b.Masked(column, mask)
			if slices.Contains(key, i) {
				key = nil
			}
		}
		q.targets = append(q.targets, column)
	}
	restricted := b.export(q, b.Resolve)
	restricted.Key = key
	return b.result(restricted)
}

func (b *binder) rowCondition(text string, sc *scope) *syntax.Node {
	s, err := ParseCondition(text)
	if err != nil {
		return b.Fail(err).Node
	}
	b.sql = s.SQL
	return b.condition(s.Select.WhereClause, sc, "WHERE").Node
}
