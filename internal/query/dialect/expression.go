package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
)

// term is an expression in a dialect's SQL that has the same value as in DuckDB.
type term struct {
	sql  string
	kind change.Kind
	// digits is the most digits that DuckDB's type has before the point. For text it is the most characters, or zero
	// if that is not known.
	digits, scale     int
	notNull, unsigned bool
	// column is set if the term has the values of a source's column, and literal if it is a constant.
	column  *change.Column
	literal *string
	// indexable is SQL for the same text that an index can serve, but that equals more values than it should. It can be
	// compared with a term of the same collation and with ASCII literals, and if unicode is set with any literal.
	indexable, collation string
	unicode              bool
}

// computed returns a term of the same type for a value that is computed from t, and may be NULL.
func (t term) computed(sql string) term {
	t.sql = sql
	t.literal = nil
	t.indexable = ""
	t.notNull = false
	return t
}

// Two kinds mark terms that cannot be compared. An opaque term can be selected and tested for NULL. An unknown term can
// only be selected.
const opaque, unknown = change.Mixed, change.Kind("")

// freeNumeric is the kind of a numeric that the engine has as text. Only the functions named "numeric …" take it.
const freeNumeric = change.Kind("numeric")

// Only PostgreSQL has these kinds. A numericKey is a numeric in place of the text that the engine sorts it by, so it
// can be compared and cannot be returned.
const jsonb, numericKey = change.Kind("jsonb"), change.Kind("numeric key")

func boolean(sql string) term { return term{sql: sql, kind: change.Bool} }

// sameFamily reports whether two terms can be compared without a cast.
func sameFamily(a, b term) bool { return a.kind == b.kind || IsExact(a.kind) && IsExact(b.kind) }

func typedTerm(sql string, t change.Type) term {
	switch {
	case t.Kind == change.Int:
		return term{sql: sql, kind: t.Kind, digits: map[int]int{1: 3, 2: 5, 4: 10, 8: 19}[t.Size]}
	case t.Kind == change.Decimal:
		return term{sql: sql, kind: t.Kind, digits: t.Size - t.Scale, scale: t.Scale}
	case t.Kind == change.Float && t.Size != 8:
		return term{sql: sql, kind: opaque}
	}
	return term{sql: sql, kind: t.Kind, scale: t.Scale}
}

// column returns the term for a source's column c, which a query sees as seen.
func (w *writer) column(sql string, c *change.Column, seen change.Column) term {
	t := typedTerm(sql, seen.Type)
	t.column, t.notNull = c, c.NotNull
	if t.kind == change.Text {
		t.digits = c.Type.Size
	}
	switch {
	case w.d.hasFreeNumerics && c.Type.Kind == change.Decimal && seen.Type.Kind == change.Text:
		t.kind = freeNumeric
	case w.d.is("postgres") && c.Type.Kind == change.JSON && datum.TypeOf(seen).Is(datum.JSONB):
		t.kind = jsonb
	case c.Lossy || c.Type.Kind == change.Other: // a row of NULLs IS NULL in PostgreSQL
		t.kind = unknown
	case c.Type.Kind != seen.Type.Kind || !w.d.compares(t.kind):
		t.kind = opaque
	}
	w.d.refineColumn(&t, *c)
	return t
}

func (w *writer) condition(n *syntax.Node) string {
	t := w.term(n)
	if t.kind != change.Bool {
		w.refuse()
	}
	return t.sql
}

// value writes an expression for use as a value. Not every database has booleans outside conditions.
func (w *writer) value(n *syntax.Node) term {
	t := w.term(n)
	if t.kind == change.Bool && !w.d.compares(t.kind) {
		w.refuse()
	}
	return t
}

// operand returns an exact number in a form whose arithmetic overflows no earlier than DuckDB's.
func (w *writer) operand(t term) string {
	switch {
	case !IsExact(t.kind) || w.d.toBigint == "":
		w.refuse()
	case t.unsigned:
		return fmt.Sprintf("CAST(%s AS DECIMAL(65,%d))", t.sql, t.scale)
	case t.kind == change.Int && t.literal == nil:
		return w.d.toBigint.apply(t.sql)
	}
	return t.sql
}

// branch returns a term in a form that can be one branch of a CASE, a COALESCE or a UNION.
func (w *writer) branch(t term) string {
	if t.unsigned {
		return w.operand(t)
	}
	if t.kind == change.Text {
		return w.d.textBranch.apply(t.sql)
	}
	if t.kind == freeNumeric {
		return t.sql
	}
	return w.comparable(t, "")
}

// alike takes the literals among some branches for numerics, if another branch is one that the engine has as text.
func alike(branches []term) []term {
	if slices.ContainsFunc(branches, func(t term) bool { return t.kind == freeNumeric }) {
		return lists.Map(branches, asFreeNumeric)
	}
	return branches
}

// unify returns the type that the branches of a CASE, a COALESCE or a UNION have together.
func (w *writer) unify(branches []term) (t term) {
	unlimited := false
	for i, b := range branches {
		if i > 0 && !sameFamily(t, b) {
			return w.refuse()
		}
		if i == 0 || b.kind == change.Decimal {
			t.kind = b.kind
		}
		t.digits = max(t.digits, b.digits)
		t.scale = max(t.scale, b.scale)
		unlimited = unlimited || b.digits == 0
	}
	engineRounds := t.kind == change.Decimal && t.scale > 0 && t.digits+t.scale > 38
	if len(branches) == 0 || engineRounds {
		return w.refuse()
	}
	if t.kind == change.Text && unlimited {
		t.digits = 0
	}
	return t
}

// term writes an expression. It refuses one that grows too large, and all once the query has been stopped.
func (w *writer) term(n *syntax.Node) term {
	if w.failed || w.Stopped() {
		return w.refuse()
	}
	t := w.write(n)
	w.writtenBytes += len(t.sql)
	if n.Class == syntax.ClassKeyList {
		w.keyBytes += len(t.sql)
	}
	if len(t.sql) > maxTermBytes+w.keyBytes || w.writtenBytes > maxWrittenBytes {
		return w.refuse()
	}
	return t
}

func (w *writer) write(n *syntax.Node) term {
	if w.groupKeys != nil {
		if t, isKey := w.groupKeys[syntax.Fingerprint(n)]; isKey {
			return t
		}
	}
	if n.IsConstant() {
		return w.constant(n)
	}
	if call, found := builtin.GoCallOf(n); found {
		return w.goCall(call)
	}
	if call, found := numberCallOf(n); found {
		return w.numberCall(call)
	}
	switch n.Class {
	case syntax.ClassWindow:
		return w.window(n)
	case syntax.ClassColumn:
		if t, known := w.scope[n.ColumnID()]; known && w.groupKeys == nil {
			return t
		}
	case syntax.ClassCase:
		return w.caseWhen(n)
	case syntax.ClassCast:
		return w.cast(w.value(n.Child), n.Native)
	case syntax.ClassSubquery:
		return w.subquery(n)
	case syntax.ClassKeyList:
		return w.keyList(n)
	}
	if f, _ := Lookup(n); f.write != nil && !builtin.IsGoCall(n) {
		return f.write(w, n)
	}
	return w.refuse()
}

func (w *writer) caseWhen(n *syntax.Node) term {
	results := append(lists.Map(n.Checks, func(c *syntax.Node) *syntax.Node { return c.Then }), n.Else)
	isNull := func(result *syntax.Node) bool { return result == nil || syntax.IsNull(result) }
	branches := alike(lists.Map(slices.DeleteFunc(slices.Clone(results), isNull), w.value))
	t := w.unify(branches)
	t.sql = "CASE"
	for i, result := range results {
		if i < len(n.Checks) {
			t.sql += " WHEN " + w.condition(n.Checks[i].When) + " THEN "
		} else {
			t.sql += " ELSE "
		}
		if isNull(result) {
			t.sql += "NULL"
		} else {
			t.sql += w.branch(branches[0])
			branches = branches[1:]
		}
	}
	t.sql += " END"
	return t
}

// parameterless are the types to which a cast changes no value of the same kind.
var parameterless = []string{"VARCHAR", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "DOUBLE", "BOOLEAN", "UUID"}

// cast writes the casts that lose nothing, and those between dates and timestamps in UTC. PostgreSQL also gets those
// that round an exact number to fewer places, or to a float.
func (w *writer) cast(t term, native string) term {
	to := typedTerm(t.sql, change.EngineType(native))
	widens := IsExact(t.kind) && IsExact(to.kind) && to.digits >= t.digits && to.scale >= t.scale
	switch {
	case widens && !strings.HasPrefix(native, "U"):
		return w.widen(t, to)
	case t.kind == to.kind && slices.Contains(parameterless, native):
		return t
	case IsExact(t.kind) && w.d.is("postgres"):
		return w.round(t, to)
	case to.kind.Dated() && to.kind != change.Date && t.kind.Dated():
		return w.toTimestamp(t, to.kind)
	case to.kind == change.Date && t.kind.Dated():
		return term{sql: "CAST(" + w.inUTC(t) + " AS DATE)", kind: change.Date}
	}
	return w.refuse()
}

// widen casts an exact number to a type with at least as many digits.
func (w *writer) widen(t, to term) term {
	// An integer type holds only some of the numbers that have its most digits.
	if t.kind == change.Decimal && to.kind == change.Int && to.digits == t.digits {
		return w.refuse()
	}
	if t.kind == change.Int && to.kind == change.Decimal {
		if to.scale > 19 {
			return w.refuse()
		}
		to.sql = fmt.Sprintf("CAST(%s AS DECIMAL(38,%d))", w.operand(t), to.scale)
	}
	to.unsigned = t.unsigned
	return to
}

// inUTC returns a date or a timestamp, converted to UTC if it has a time zone.
func (w *writer) inUTC(t term) string {
	if t.kind == change.TimestampTZ && w.d.toUTC != "" {
		return w.d.toUTC.apply(t.sql)
	}
	if t.kind != change.Date && t.kind != change.Timestamp || !w.d.compares(t.kind) {
		w.refuse()
	}
	return t.sql
}
