package pgwire

import (
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/queryapi"
)

// statement is one that has been prepared. It keeps only its text, as its tree is many times larger.
type statement struct {
	sql string
	// place is its index among the statements of the text.
	place int
	// byPrepare means that the text has it inside PREPARE.
	byPrepare bool
	// declared are the types of its parameters, with zero for those that the client has left open. In oids, those are
	// filled in when it is described.
	declared, oids []uint32
	// promised are the columns that the client was told of and will read the rows by.
	promised []pgproto3.FieldDescription
}

// size is about the bytes that it holds.
func (s *statement) size() int { return len(s.sql) + 8*len(s.oids) }

// tree returns nil for an empty statement.
func (s *statement) tree() *pg.Node {
	all, _ := binder.ParseAll(s.sql) // it has been parsed before
	if len(all) == 0 {
		return nil
	}
	if s.byPrepare {
		return all[s.place].Stmt.GetPrepareStmt().Query
	}
	return all[s.place].Stmt
}

// prepare keeps a statement under a name.
func (c *session) prepare(name string, s *statement, tree *pg.Node) error {
	switch {
	case name != "" && c.statements[name] != nil:
		return failf("42P05", "there is a prepared statement %q already", name)
	case len(c.statements) >= maxNamed:
		return failf(queryapi.LimitExceeded, "a connection may have %d prepared statements. Fix: close some", maxNamed)
	}
	binder.Walk(tree, func(m proto.Message) bool {
		if p, is := m.(*pg.ParamRef); is && int(p.Number) > len(s.declared) && p.Number <= binder.MaxParameters {
			s.declared = append(s.declared, make([]uint32, int(p.Number)-len(s.declared))...)
		}
		_, preparesAnother := m.(*pg.PrepareStmt)
		return !preparesAnother
	})
	s.oids = slices.Clone(s.declared)
	if err := c.reserve(s.size()); err != nil {
		return err
	}
	c.statements[name] = s
	return nil
}

func (c *session) statement(name string) (*statement, error) {
	if s := c.statements[name]; s != nil {
		return s, nil
	}
	return nil, failf("26000", "there is no prepared statement %q", name)
}

// reserve fails if a connection cannot hold so many more bytes in statements and portals.
func (c *session) reserve(bytes int) error {
	for _, s := range c.statements {
		bytes += s.size()
	}
	for _, p := range c.portals {
		bytes += p.size() + p.valueBytes
	}
	if bytes > maxHeldBytes {
		return failf(queryapi.LimitExceeded,
			"a connection may hold %d MB in prepared statements and portals. Fix: close some",
			maxHeldBytes>>20)
	}
	return nil
}

// declaredType is empty for a parameter whose type is open. An enum is found again by its place in the query.
func declaredType(oid uint32) (datum.Type, error) {
	t, known := datum.ByOID(oid)
	if !known && oid != 0 && oid != pgtype.UnknownOID && !datum.IsEnumOID(oid) {
		return t, failf(queryapi.Unsupported, "a parameter cannot have the type with the OID %d. Fix: send it as text",
			oid)
	}
	return t, nil
}

// describe returns the columns of a statement, and gives each open parameter the type that its place calls for.
func (c *session) describe(s *statement) ([]pgproto3.FieldDescription, error) {
	tree := s.tree()
	switch n := tree.GetNode().(type) {
	case *pg.Node_SelectStmt, *pg.Node_ExplainStmt:
		return c.describeQuery(s, tree)
	case *pg.Node_DeclareCursorStmt:
		_, err := c.describeQuery(s, n.DeclareCursorStmt.Query)
		return nil, err
	case *pg.Node_ExecuteStmt:
		prepared, err := c.preparedByName(n.ExecuteStmt.Name)
		if err != nil {
			return nil, err
		}
		return c.describe(prepared)
	}
	return c.commandFields(tree)
}

// preparedByName returns a statement that EXECUTE can run.
func (c *session) preparedByName(name string) (*statement, error) {
	s, err := c.statement(name)
	if err == nil && s.tree().GetSelectStmt() == nil {
		err = binder.ErrNotASelect
	}
	return s, err
}

func (c *session) describeQuery(s *statement, tree *pg.Node) (fields []pgproto3.FieldDescription, _ error) {
	var parameters []query.Parameter
	for _, oid := range s.declared {
		t, err := declaredType(oid)
		if err != nil {
			return nil, err
		}
		parameters = append(parameters, query.Parameter{Type: t})
	}
	service, request, err := c.request(s.sql, tree, parameters)
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.queryContext()
	defer cancel(nil)
	request.Describe = true
	_, err = service.Ask(ctx, request, func(d query.Description) (func(*change.Batch) error, error) {
		fields = fieldsOf(d.Columns)
		for i, t := range d.Parameters[:len(s.oids)] {
			if s.oids[i] == 0 || s.oids[i] == pgtype.UnknownOID {
				s.oids[i] = t.OID()
			}
		}
		return nil, nil
	})
	return fields, err
}

// request returns that for a query in a text, under the session's settings.
func (c *session) request(sql string, tree *pg.Node, values []query.Parameter) (*query.Service, query.Request, error) {
	request := query.Request{Session: c.querySession(), Parameters: values, Client: c.credentials.From}
	service, who, err := c.admit()
	if err == nil {
		request.Asker = who
		request.Statement, err = binder.NewStatement(sql, tree)
	}
	return service, request, err
}
