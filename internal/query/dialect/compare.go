package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/syntax"
)

// comparable returns a term in a form that can be compared. Text is put through a template.
func (w *writer) comparable(t term, text template) string {
	if !w.d.compares(t.kind) || t.kind == change.Float && w.d.ieeeNaN && text != "" {
		w.refuse()
	} else if t.kind == change.Text && (t.literal == nil || !w.d.coercesLiterals) {
		return text.apply(t.sql)
	}
	return t.sql
}

// forEquality returns a term in a form that can be tested for being equal to some others.
func (w *writer) forEquality(t term, others ...term) string {
	if w.d.unindexed != "" && t.literal == nil &&
		slices.ContainsFunc(others, func(other term) bool { return other.decimals() > t.scale }) {
		t.sql = w.d.unindexed.apply(t.sql)
	}
	return w.comparable(t, w.d.textEquality)
}

// decimals is the most digits that a number or a timestamp has after the point.
func (t term) decimals() int {
	if t.literal == nil || !IsExact(t.kind) && !t.kind.Dated() {
		return t.scale
	}
	_, fraction, _ := strings.Cut(strings.TrimSuffix(*t.literal, "+00"), ".")
	return len(strings.TrimRight(fraction, "0"))
}

// sortable is comparable for ORDER BY, GROUP BY and DISTINCT, where a database may cut long text short.
func (w *writer) sortable(t term, text template) string {
	if t.kind == change.Text && w.d.maxSortLength > 0 && (t.digits == 0 || t.digits > w.d.maxSortLength) {
		w.refuse()
	}
	return w.comparable(t, text)
}

// compare writes one of =, <>, <, <=, >, >= and IS [NOT] DISTINCT FROM.
func (w *writer) compare(left *syntax.Node, symbol string, right *syntax.Node) term {
	var a, b term
	if left.IsConstant() {
		b = w.value(right)
		a = w.comparand(left, b)
	} else if isLower(left) && right.IsConstant() && (symbol == "=" || symbol == "<>") {
		sought, _ := w.constantText(right)
		a = w.soughtIn(left, sought)
		b = w.value(right)
	} else {
		a = w.value(left)
		b = w.comparand(right, a)
	}
	floats := a.kind == change.Float && b.kind == change.Float
	oneLiteral := (a.literal != nil) != (b.literal != nil)
	switch {
	case w.d.ieeeNaN && floats && oneLiteral:
		return compareIEEE(a, symbol, b)
	case !sameFamily(a, b):
		return w.refuse()
	case symbol == "=" || symbol == "<>" || symbol == syntax.TypeDistinct || symbol == syntax.TypeNotDistinct:
		return w.equality(a, symbol, b)
	case a.kind == change.Text && w.d.NotUTF8:
		return w.refuse()
	}
	return boolean("(" + w.comparable(a, w.d.textOrder) + " " + symbol + " " + w.comparable(b, w.d.textOrder) + ")")
}

// equality writes a test for being equal, or for not being so. Beside an exact = it puts one that an index can serve,
// if there is any.
func (w *writer) equality(a term, symbol string, b term) term {
	sql := "(" + w.forEquality(a, b) + " " + symbol + " " + w.forEquality(b, a) + ")"
	sameCollation := a.indexable != "" && b.indexable != "" && a.collation == b.collation
	if symbol == "=" && (a.indexAccepts(b) || b.indexAccepts(a) || sameCollation) {
		sql = "(" + cmp.Or(a.indexable, a.sql) + " = " + cmp.Or(b.indexable, b.sql) + " AND " + sql + ")"
	}
	return boolean(sql)
}

// compareIEEE compares a float with a literal so that NaN counts as the greater, as it does in DuckDB.
func compareIEEE(a term, symbol string, b term) term {
	opposites := map[string]string{"<": ">=", "<=": ">"}
	if b.literal != nil {
		opposites = map[string]string{">": "<=", ">=": "<"}
	}
	if opposite := opposites[symbol]; opposite != "" {
		return boolean("(NOT (" + a.sql + " " + opposite + " " + b.sql + "))")
	}
	return boolean("(" + a.sql + " " + symbol + " " + b.sql + ")")
}

// indexAccepts reports whether other is a literal that the indexable form of t can be compared with.
func (t term) indexAccepts(other term) bool {
	return t.indexable != "" && other.literal != nil && (t.unicode || isASCII(*other.literal))
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > '~' })
}

// in tests a term against a list of literals. If shown is set, it is written in place of the list.
func (w *writer) in(t term, list []term, shown string) term {
	if len(list) == 0 {
		return boolean("(1 = 0)")
	}
	members := " IN (" + cmp.Or(shown, lists.Join(list, ", ", func(member term) string { return member.sql })) + ")"
	sql := "(" + w.forEquality(t, list...) + members + ")"
	if slices.ContainsFunc(list, func(member term) bool {
		return !sameFamily(t, member) || !w.d.compares(member.kind)
	}) {
		return w.refuse()
	}
	if lists.All(list, t.indexAccepts) {
		return boolean("(" + t.indexable + members + " AND " + sql + ")")
	}
	return boolean(sql)
}

func (w *writer) keyList(n *syntax.Node) term {
	kind := change.EngineType(n.Native)
	list := make([]term, len(n.Keys))
	for i, key := range n.Keys {
		list[i] = w.literal(key, kind)
	}
	return w.in(w.value(n.Child), list, syntax.Keyword(w.hideKeys, n.HiddenKeys()))
}
