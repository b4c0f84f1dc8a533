// Package problem has Millrace's errors. A Problem names its cause and the user's next step, and has a Code.
//
// The Code alone decides what the program does about an error. A connector translates its driver's errors once, where
// they arise. The pump then connects again after Transient, copies a table again after Stale, applies row by row after
// Refused, and stops for the rest. An error that is no Problem counts as Failed.
package problem

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/millrace/millrace/internal/change"
)

// Code says what can be done about a Problem.
type Code int

// The codes. Agents and the nodes of a cluster send them as numbers, so new ones go at the end.
const (
	// Failed needs a person.
	Failed Code = iota
	// Config is a mistake in what the user has typed or set up.
	Config
	// Warning does not stop a sync.
	Warning
	// Transient may pass: connect and try again.
	Transient
	// Fenced means that another pump has taken over.
	Fenced
	// Gap means that the log no longer holds all changes since the position.
	Gap
	// Refused means that the target will not take a row.
	Refused
	// Conflict is a refusal because of other rows, which another order of changes might have avoided.
	Conflict
	// SchemaChanged means that the log shows a table with another definition.
	SchemaChanged
	// Stale means that a table must be copied again.
	Stale
	// NotFound means that a hub has nothing of the name that it was given.
	NotFound
	// Denied means that somebody may not read what they have named.
	Denied
	// NotReady means that a file is still being written.
	NotReady
	// Blocked means that an object of the user's keeps one table of the target from changing. The others can go on.
	Blocked
)

// Problem is an error that names its cause and the next step.
type Problem struct {
	Code Code
	// Table is the source's name of the table concerned, if there is one.
	Table change.Name
	// Key describes the row concerned, if it is known.
	Key   string
	Cause string
	Fix   string
	// Remedy, if there is one, goes into the script of a check.
	Remedy Remedy
	// Once marks a warning that a sync gives only at its first run.
	Once bool
	// Row is the change that was refused, if it is known.
	Row *change.Shown
	// Quotes means that the Cause may have a row's values, as that of a refusal always may.
	Quotes bool
	// Err is the error behind the Cause, if there is one. It does not travel to or from an agent.
	Err error `json:"-" cbor:"-"`
}

// Remedy is SQL that mends a problem as it stands, and the address of the database that has to run it.
type Remedy struct {
	Location, SQL string
}

// Newf makes a Problem. As in fmt.Errorf, it wraps the error that a %w stands for.
func Newf(code Code, format string, args ...any) *Problem {
	cause := fmt.Errorf(format, args...)
	return &Problem{Code: code, Cause: cause.Error(), Err: errors.Unwrap(cause)}
}

// Fixf sets the next step.
func (p *Problem) Fixf(format string, args ...any) *Problem {
	p.Fix = fmt.Sprintf(format, args...)
	return p
}

// Runf sets the remedy, which is also the next step unless there is one.
func (p *Problem) Runf(format string, args ...any) *Problem {
	p.Remedy.SQL = fmt.Sprintf(format, args...)
	p.Fix = cmp.Or(p.Fix, p.Remedy.SQL)
	return p
}

// Locate gives the remedies of some problems the address of their database, unless they have one.
func Locate(problems []*Problem, address string) {
	for _, p := range problems {
		if p.Remedy.SQL != "" {
			p.Remedy.Location = cmp.Or(p.Remedy.Location, address)
		}
	}
}

// In sets the table.
func (p *Problem) In(table change.Name) *Problem {
	p.Table = table
	return p
}

// Stops reports whether the problem is more than a warning.
func (p *Problem) Stops() bool { return p.Code != Warning }

// Private reports whether only those who may see rows should read the problem.
func (p *Problem) Private() bool { return p.Quotes || p.Code == Refused || p.Code == Conflict }

func (p *Problem) Unwrap() error { return p.Err }

func (p *Problem) Error() string {
	text := p.Cause
	if p.Code == Refused || p.Code == Conflict {
		row := strings.TrimSpace("the target refused " + p.Table.String() + " " + p.Key)
		text = row + ": " + strings.TrimSuffix(text, ".") + ". Nothing was skipped"
	}
	if p.Fix != "" {
		text = strings.TrimSuffix(text, ".") + ". Fix: " + p.Fix
	}
	return text
}

// From returns the outermost Problem in err, or else one of code Failed that wraps err.
func From(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	return &Problem{Cause: err.Error(), Err: err}
}

// Is reports whether err is a Problem with the given code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}

var secrets = regexp.MustCompile(`(?s)(://).*@|(?i)(password=|pwd=|token=|secret=|odbc:|mra1_).*`)

// WithoutSecrets hides credentials in a message that quotes a command line.
func WithoutSecrets(message string) string { return secrets.ReplaceAllString(message, "$1$2…") }

// Preview is the warning of a connector that was built from its vendor's documentation alone.
func Preview(title string) *Problem {
	return Newf(Warning, "%s is a preview: not yet run against a real server", title).
		Fixf("try it on a test system first, and prove the copy with millrace compare")
}

// Missing returns the error for a thing that is not found by its name.
func Missing(kind, name string) *Problem { return Newf(NotFound, "there is no %s %q", kind, name) }

// IsRefusal reports whether a target has refused a row, for its values or for a conflict with another row.
func IsRefusal(err error) bool { return Is(err, Refused) || Is(err, Conflict) }

// These are the fixes for a row that a SQL target refuses. The first is for a sync that parks already.
const (
	FixTable       = "alter the target's table so that it takes the row"
	FixTableOrPark = FixTable + ", or use --on-error park"
)
