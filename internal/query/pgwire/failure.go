package pgwire

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/queryapi"
)

const protocolViolation = "08P01"

// failure is an error with its SQLSTATE.
type failure struct {
	code    queryapi.State
	message string
	// position counts the characters of the statement from 1, or is zero.
	position int
	// fatal ends the connection.
	fatal bool
}

func failf(code queryapi.State, format string, args ...any) *failure {
	return &failure{code: code, message: fmt.Sprintf(format, args...)}
}

// WrongPassword marks an error of Server.Admit, so that clients ask for another.
func WrongPassword(err error) error { return failf("28P01", "%v", err) }

func (f *failure) Error() string { return f.message }

func (f *failure) Unwrap() error { return &queryapi.SQLError{State: f.code} }

func (f *failure) response(severity string) *pgproto3.ErrorResponse {
	message := strings.ToValidUTF8(strings.ReplaceAll(f.message, "\x00", "?"), "?")
	return &pgproto3.ErrorResponse{
		Severity:            severity,
		SeverityUnlocalized: severity,
		Code:                string(f.code),
		Message:             message,
		Position:            int32(f.position),
	}
}

func failureOf(err error) *failure {
	if f, is := errors.AsType[*failure](err); is {
		return f
	}
	class := problem.From(err).Code
	// A source that is down is not of the class 08, which tells a pool that this connection is broken.
	code := map[problem.Code]queryapi.State{
		problem.Config:    "42000",
		problem.NotFound:  "42P01",
		problem.Denied:    "42501",
		problem.Transient: "58000",
	}[class]
	details := queryapi.SQLErrorOf(err)
	return &failure{code: cmp.Or(details.State, code, "XX000"), message: err.Error(), position: details.Position}
}
