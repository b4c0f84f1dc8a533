package sqltarget

import (
	"context"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/problem"
)

// Dialect is all that differs between engines. Its methods may be called from several goroutines. A Conn that a
// method is given comes from Connect, has nothing queued, and may be in a transaction.
type Dialect interface {
	// Traits and Statements return the same on every call, and need no connection.
	Traits() Traits
	Statements() Statements

	Server
	Catalog
	Values
}

// Server connects to a database, and tells which pumps are connected.
type Server interface {
	// Connect opens a connection. Without write, a missing file reads as an empty database and stays missing.
	Connect(ctx context.Context, write bool) (Conn, error)
	// Check finds what would keep any table from being written. It changes nothing.
	Check(ctx context.Context, c Conn) ([]*problem.Problem, error)
	// Enter announces this process as the sync's pump, and ends what it can of an earlier pump's connections. Safety
	// does not depend on it, as the epoch fences those that remain.
	Enter(ctx context.Context, c Conn) error
	// Running reports whether another process has entered and is alive.
	Running(ctx context.Context, c Conn) (bool, error)
	// Leave undoes Enter, and frees all that the Dialect holds. It is called once, also if Enter was not.
	Leave()
}

// LockWatcher is a Dialect whose server can tell who is in the way of the sync.
type LockWatcher interface {
	// Blockers describes the sessions whose locks the process that has entered waits for.
	Blockers(ctx context.Context, c Conn) ([]string, error)
}

// Catalog names tables, and reads their definitions. A method that returns statements does not run them.
type Catalog interface {
	// Place names the table that a source's table is copied to. The name is stored, and must never change.
	Place(t *change.Table) change.Name
	// StateTable names one of Millrace's own tables, such as "syncs". All are in one schema.
	StateTable(name string) change.Name
	// Quote writes a table's name for SQL, in a form that the user's own sessions take too.
	Quote(n change.Name) string
	// Inspect describes those of the tables that exist, as the open transaction sees them.
	Inspect(ctx context.Context, c Conn, names []change.Name) (map[change.Name]*Existing, error)
	// CheckTables finds what would keep these tables from being created. Each problem names its table.
	CheckTables(ctx context.Context, c Conn, tables []*change.Table) ([]*problem.Problem, error)
	// Prepare creates the schemas, and what else the tables need, which are of the same engine. It is called outside a
	// transaction, and may be repeated.
	Prepare(ctx context.Context, c Conn, schemas []string, tables []*change.Table) error
	// CreateIndexes returns the statements that give a live or staging table some indexes, and with key the key of t.
	CreateIndexes(
		ctx context.Context, c Conn, table change.Name, t *change.Table, key bool, indexes []change.Index,
	) ([]string, error)
	// DropIndex returns the statements that drop an index of a live table, or none if the table lacks the index.
	DropIndex(ctx context.Context, c Conn, t *change.Table, index change.Index) ([]string, error)
	// CompleteTable returns the statements that complete a new live table, whose source is of the same engine.
	CompleteTable(ctx context.Context, c Conn, t *change.Table) ([]string, error)
}

// Values maps types, and turns cells into SQL. Cells are in the canonical text of their change.Kind.
type Values interface {
	// Map chooses the column for values from another engine, and tells what that column holds. The choice is digested
	// into stored state, and compared with live tables, so it must not change between releases.
	Map(t *change.Table, c change.Column) (native string, holds change.Type)
	// MapLogical is Map for a column that has a Logical type. It reports false if the engine lacks that type.
	MapLogical(t *change.Table, c change.Column) (Column, bool)
	// Limit returns a test for the values that a column cannot hold although its Type suggests so, or nil.
	Limit(to *Column) fit.Test
	// Literal writes a constant for a column, in a form that can also be its default.
	Literal(p Param, v string) string
	// Input returns an expression for each parameter of a Template. The expressions may read from a relation, which is
	// then returned as from. With many, the statement is given several rows at once.
	Input(params []Param, many bool) (from string, exprs []string)
}

// DDLCommit is how an engine commits DDL.
type DDLCommit int

const (
	// Transactional DDL is part of the open transaction, and a rollback undoes it.
	Transactional DDLCommit = iota
	// Autocommit DDL is atomic, but each statement commits what came before it, and then itself. DDL on temporary
	// tables does not commit. See autocommit.go.
	Autocommit
)

// Traits are an engine's fixed properties. The zero value of each is the plainest case.
type Traits struct {
	// Engine is the change.Table.Engine of the sources whose types and indexes the target takes as they are.
	Engine string

	// Begin opens a transaction, and then sets it up. CheckDeferred runs the checks that the setup has deferred.
	Begin, CheckDeferred []string
	// DDL says how DDL commits.
	DDL DDLCommit
	// Savepoints can undo a failed statement.
	Savepoints bool
	// OneWriter allows one transaction at a time.
	OneWriter bool
	// WritableCTE can run several writing statements as one, in WITH, and checks foreign keys only after the last.
	WritableCTE bool

	// InProcess means that a connection is an open file. It cannot be lost, and has to be opened anew for writing.
	InProcess bool
	// FileWanted is set if the open file shuts out other processes. It reports whether one is waiting.
	FileWanted func() bool

	// MaxName is the longest name in bytes, or zero.
	MaxName int
	// Reserved are the names that no column can have, as FoldColumn gives them.
	Reserved []string
	// FoldTables means that the names of tables are equal in any case of their ASCII letters.
	FoldTables bool
	// FoldColumn, if it is set, returns the same text for all names that stand for one column.
	FoldColumn func(name string) string

	// UserTypes means that a type's name may stand for different types in two databases.
	UserTypes bool
	// Lacks, if it is set, reports whether the server is too old for a column's expression from the same engine.
	Lacks func(ctx context.Context, c Conn, expression string) (bool, error)
	// Decimals are the limits of an engine whose decimals all have a fixed scale. See elastic.go.
	Decimals fit.DecimalLimits
	// FloatDigits is how many digits a decimal keeps in an engine that stores decimals as floats.
	FloatDigits int
	// AnyDate means that a date column takes dates outside the calendar.
	AnyDate bool
	// ReplacesNull means that a NOT NULL column may make up a value in place of a NULL, without a warning.
	ReplacesNull bool
	// ExactKeys means that the tables which Millrace makes take two keys for equal only if they are identical. Key
	// columns then need not be updated along with their row.
	ExactKeys bool

	// InlineKey means that a key can only be declared with its table.
	InlineKey bool
	// KeyChecker is set for an engine whose tables get no index on their key. See keycheck.go.
	KeyChecker KeyChecker
	// LateIndexes means that a staging table does not get its source's indexes. CompleteTable builds them.
	LateIndexes bool
	// SlowDDL means that DDL takes the longer the more tables there are, and a rename longest. It needs InlineKey and
	// LateIndexes, no Decimals, and a source whose generated columns become plain ones. See held.go.
	SlowDDL bool
	// ReadViews is set for an engine whose tables may have HasViews. It needs Savepoints and Transactional DDL.
	ReadViews func(ctx context.Context, c Conn, table change.Name) (Views, error)
	// Rebuilder is set for an engine that cannot change a column's type or a key in place. It needs Transactional DDL.
	Rebuilder Rebuilder

	// MaxRowByRow is the number of rows up to which a bundle is applied row by row.
	MaxRowByRow int
	// MaxSetRows is the most rows that one UPDATE or DELETE should get, or zero. A server works on one set while the
	// next is encoded and sent.
	MaxSetRows int
	// PrefersReplace means that deleting and inserting a row costs less than updating it.
	PrefersReplace bool
	// MaxUpdatedTable is the number of rows up to which a table is exempt from PrefersReplace, or zero.
	MaxUpdatedTable int64
	// NeedsNoIndexes means that a search is quick without an index.
	NeedsNoIndexes bool
	// BeforeMerge and AfterMerge surround statements that read whole tables.
	BeforeMerge, AfterMerge []string
	// Raw reports whether a type has a bulk format that a RawConn takes from another server of the engine. It is nil if
	// no type has.
	Raw func(native string) bool
}
