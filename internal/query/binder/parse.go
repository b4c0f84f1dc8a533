package binder

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/queryapi"
)

const (
	// MaxSQLBytes bounds the length of a statement.
	MaxSQLBytes = 256 << 10
	// maxDepth bounds how deeply the tokens of a statement may be nested or chained.
	maxDepth = 1500
)

// ErrNotASelect refuses every statement but a single SELECT.
var ErrNotASelect = queryapi.Errorf(queryapi.ReadOnly, "only one SELECT can be run, and nothing can be changed")

// Statement is a SELECT that has been parsed.
type Statement struct {
	// SQL is the text that the positions in Select refer to.
	SQL     string
	Select  *pg.SelectStmt
	Explain bool
}

// ParseAll returns the trees of any statements. It runs nothing.
func ParseAll(sql string) ([]*pg.RawStmt, error) {
	if len(sql) > MaxSQLBytes || strings.ContainsRune(sql, 0) || !utf8.ValidString(sql) {
		return nil, queryapi.Errorf(queryapi.LimitExceeded, "a statement may have %d KB of UTF-8, and no NUL character",
			MaxSQLBytes>>10)
	}
	scanned, err := pg.Scan(sql)
	if err != nil {
		return nil, syntaxError(err)
	}
	if depthOf(scanned.Tokens) > maxDepth {
		return nil, queryapi.Errorf(queryapi.TooComplex, "the query is nested too deeply").Fixf("split it")
	}
	tree, err := pg.Parse(sql)
	if err != nil {
		return nil, syntaxError(err)
	}
	return tree.Stmts, nil
}

func syntaxError(err error) error {
	if failure, is := errors.AsType[*parser.Error](err); is {
		return queryapi.At(queryapi.Errorf(queryapi.SyntaxError, "%s", failure.Message), failure.Cursorpos)
	}
	return queryapi.Errorf(queryapi.SyntaxError, "%v", err)
}

// depthOf returns at least about the depth of the tree for some tokens. The parser's C code follows that tree by
// recursion, and would overflow its stack on a long chain such as 1 + 1 + ….
func depthOf(tokens []*pg.ScanToken) int {
	// In a pair of brackets, chain counts the tokens since the last separator, longest is the greatest such count, and
	// links counts the tokens that nest across separators.
	type brackets struct{ chain, longest, links int }
	open := []brackets{{}}
	closeInnermost := func() {
		inner := open[len(open)-1]
		open = open[:len(open)-1]
		open[len(open)-1].chain += 1 + max(inner.chain, inner.longest) + inner.links
	}
	for _, token := range tokens {
		switch level := &open[len(open)-1]; token.Token {
		case pg.Token_ASCII_40, pg.Token_ASCII_91, pg.Token_CASE:
			open = append(open, brackets{})
		case pg.Token_ASCII_41, pg.Token_ASCII_93, pg.Token_END_P:
			if len(open) > 1 {
				closeInnermost()
			}
		case pg.Token_UNION, pg.Token_INTERSECT, pg.Token_EXCEPT, pg.Token_JOIN, pg.Token_BETWEEN:
			level.links++
			fallthrough
		case pg.Token_ASCII_44, pg.Token_ASCII_59, pg.Token_AND, pg.Token_OR, pg.Token_WHEN:
			level.longest = max(level.longest, level.chain)
			level.chain = 0
		case pg.Token_IDENT, pg.Token_ICONST, pg.Token_FCONST, pg.Token_SCONST, pg.Token_ASCII_46:
		default:
			level.chain++
		}
	}
	for len(open) > 1 {
		closeInnermost()
	}
	return max(open[0].chain, open[0].longest) + open[0].links
}

// Parse returns a single SELECT, which may be behind EXPLAIN.
func Parse(sql string) (*Statement, error) {
	all, err := ParseAll(sql)
	if err != nil {
		return nil, err
	}
	if len(all) != 1 {
		return nil, ErrNotASelect
	}
	return NewStatement(sql, all[0].Stmt)
}

// NewStatement takes a tree that ParseAll has made of a text, or a part of one.
func NewStatement(sql string, tree *pg.Node) (*Statement, error) {
	s := &Statement{SQL: sql}
	if explain := tree.GetExplainStmt(); explain != nil {
		s.Explain = true
		tree = explain.Query
		for _, option := range explain.Options {
			if name := option.GetDefElem().Defname; name != "analyze" && name != "verbose" {
				return nil, queryapi.Errorf(queryapi.Unsupported, "the option %s of EXPLAIN is not supported", name)
			}
		}
	}
	if s.Select = tree.GetSelectStmt(); s.Select == nil {
		return nil, ErrNotASelect
	}
	return s, nil
}

// Walk visits a message of a parsed tree and, unless visit returns false, those below it in the order of their fields.
func Walk(m proto.Message, visit func(proto.Message) bool) {
	if !visit(m) {
		return
	}
	message := m.ProtoReflect()
	if _, isNode := m.(*pg.Node); isNode {
		if field := message.WhichOneof(message.Descriptor().Oneofs().Get(0)); field != nil {
			Walk(message.Get(field).Message().Interface(), visit)
		}
		return
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		switch {
		case field.Kind() != protoreflect.MessageKind || !message.Has(field):
		case field.IsList():
			list := message.Get(field).List()
			for j := range list.Len() {
				Walk(list.Get(j).Message().Interface(), visit)
			}
		default:
			Walk(message.Get(field).Message().Interface(), visit)
		}
	}
}

// Name is that of a table as a query has it. The first parts may be empty.
type Name struct{ Catalog, Schema, Table string }

// NameOf returns the name in a table reference.
func NameOf(table *pg.RangeVar) Name { return Name{table.Catalogname, table.Schemaname, table.Relname} }

func (n Name) String() string { return strings.TrimLeft(n.Catalog+"."+n.Schema+"."+n.Table, ".") }

// Tables lists the table references of a query, except those to its common table expressions. The stored names of
// caches depend on their order.
func Tables(q *pg.SelectStmt) []*pg.RangeVar { return tablesOfQuery(q, nil) }

func tablesOfQuery(q *pg.SelectStmt, ctes []string) (all []*pg.RangeVar) {
	for _, n := range q.WithClause.GetCtes() {
		before := ctes
		ctes = append(slices.Clip(ctes), n.GetCommonTableExpr().Ctename)
		if q.WithClause.Recursive {
			before = ctes
		}
		all = append(all, tablesBelow(n, before)...)
	}
	for _, n := range slices.Concat(q.FromClause,
		[]*pg.Node{q.WhereClause, q.HavingClause, q.LimitCount, q.LimitOffset},
		q.TargetList, q.GroupClause, q.DistinctClause, q.SortClause, q.WindowClause, q.ValuesLists) {
		all = append(all, tablesBelow(n, ctes)...)
	}
	if q.Larg != nil {
		all = slices.Concat(all, tablesOfQuery(q.Larg, ctes), tablesOfQuery(q.Rarg, ctes))
	}
	return all
}

func tablesBelow(n *pg.Node, ctes []string) (all []*pg.RangeVar) {
	Walk(n, func(m proto.Message) bool {
		if table, is := m.(*pg.RangeVar); is && (table.Schemaname != "" || !slices.Contains(ctes, table.Relname)) {
			all = append(all, table)
		}
		q, isQuery := m.(*pg.SelectStmt)
		if isQuery {
			all = append(all, tablesOfQuery(q, ctes)...)
		}
		return !isQuery
	})
	return all
}

// Words returns the strings of a qualified name. A star is the empty string.
func Words(name []*pg.Node) []string {
	return lists.Map(name, func(n *pg.Node) string { return n.GetString_().GetSval() })
}

// Position returns the place of a message in a text, counted in characters from 1, or 0 if it has none.
func Position(sql string, m proto.Message) (position int) {
	Walk(m, func(part proto.Message) bool {
		located, has := part.(interface{ GetLocation() int32 })
		if has && position == 0 && located.GetLocation() >= 0 && int(located.GetLocation()) < len(sql) {
			position = utf8.RuneCountInString(sql[:located.GetLocation()]) + 1
		}
		return position == 0
	})
	return position
}

// WithoutConstants returns a statement with a question mark for each constant, and without its comments. It returns
// nothing for a text in which those cannot be told, as one with an open quote.
func WithoutConstants(sql string) string {
	if len(sql) > MaxSQLBytes || strings.ContainsRune(sql, 0) {
		return ""
	}
	scanned, err := pg.Scan(sql)
	if err != nil {
		return ""
	}
	var shape strings.Builder
	end := int32(0)
	for _, token := range scanned.Tokens {
		if token.Start > end {
			shape.WriteByte(' ')
		}
		switch token.Token {
		case pg.Token_SCONST, pg.Token_USCONST, pg.Token_BCONST, pg.Token_XCONST, pg.Token_ICONST, pg.Token_FCONST:
			shape.WriteByte('?')
		case pg.Token_SQL_COMMENT, pg.Token_C_COMMENT:
		default:
			shape.WriteString(sql[token.Start:token.End])
		}
		end = token.End
	}
	return strings.TrimSpace(shape.String())
}
