package builtin

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// Callbacks returns those for an engine, which hash masked values under a key.
func Callbacks(maskKey []byte) queryapi.Callbacks {
	return queryapi.Callbacks{
		Text:    func(name string) (func([]*string) (*string, error), error) { return prepareCallback(name, maskKey) },
		Integer: integerArithmetic,
		Float:   floatArithmetic,
	}
}

// Compute returns a function's value for one row.
type Compute func(*Row) (any, error)

// Row has the arguments of a call for one row.
type Row struct {
	datum.Session
	Types  []datum.Type
	Result datum.Type
	Values []any

	maskKey     []byte
	lastPattern *pattern
	patternKey  string
}

func (r *Row) text(i int) string               { return r.Values[i].(string) }
func (r *Row) int(i int) int                   { return int(r.Values[i].(int64)) }
func (r *Row) array(i int) []any               { return r.Values[i].([]any) }
func (r *Row) timestamp(i int) datum.Timestamp { return r.Values[i].(datum.Timestamp) }
func (r *Row) format(i int, value any) string  { return datum.Format(r.Types[i], value, r.Session) }
func (r *Row) has(i int) bool                  { return i < len(r.Values) }

// textOr returns an argument that may be left out.
func (r *Row) textOr(i int, fallback string) string {
	if r.has(i) {
		return r.text(i)
	}
	return fallback
}

// These turn a typed function into a Compute.

func pure1[A, R any](f func(A) R) Compute {
	return func(r *Row) (any, error) { return f(r.Values[0].(A)), nil }
}

func pure2[A, B, R any](f func(A, B) R) Compute {
	return func(r *Row) (any, error) { return f(r.Values[0].(A), r.Values[1].(B)), nil }
}

func try1[A, R any](f func(A) (R, error)) Compute {
	return func(r *Row) (any, error) { return f(r.Values[0].(A)) }
}

func try2[A, B, R any](f func(A, B) (R, error)) Compute {
	return func(r *Row) (any, error) { return f(r.Values[0].(A), r.Values[1].(B)) }
}

// callbackName is all that the engine tells Go of a call, beside the values.
type callbackName struct {
	Signature string
	Types     []datum.Type
	Result    datum.Type
	Zone      string `json:",omitempty"`
	DayFirst  bool   `json:",omitempty"`
}

func (name callbackName) literal() *syntax.Node {
	encoded, _ := json.Marshal(name) // it has plain fields
	return syntax.Literal("VARCHAR", string(encoded))
}

// callbackForm returns SQL for a Form that calls the first entry of a name with one argument. That and the result are
// stored as text.
func callbackForm(result datum.Type, name string, argument datum.Type, sql string) string {
	call := callbackName{Signature: table[name][0].Signature, Types: []datum.Type{argument}, Result: result}
	return queryapi.TextCallback + "(" + syntax.InForm(syntax.Fingerprint(call.literal())) + ", " + sql + ")"
}

// InGo computes the call by its entry's Go. The result may have another type than the signature's: a fixed numeric, or
// an array for a function that returns a set.
func (c Call) InGo(result datum.Type) Expr {
	name := callbackName{Signature: c.Signature, Result: result, DayFirst: c.DayFirst}
	if !c.Zone.IsUTC() {
		name.Zone = c.Zone.Name
	}
	texts := []*syntax.Node{nil}
	for _, arg := range c.Args {
		arg = c.Settle(c.Resolve(arg))
		name.Types = append(name.Types, arg.Type)
		texts = append(texts, toText(arg))
	}
	texts[0] = name.literal()
	if !result.Array && c.Err == nil {
		if value, folded := fold(texts); folded {
			constant := &syntax.Node{Class: syntax.ClassConstant, Native: result.Storage(), Text: value}
			return Expr{Node: constant, Type: result}
		}
	}
	call := syntax.Form(c.Signature, queryapi.TextCallback+"($*)", texts...)
	return Expr{Node: fromText(call, result), Type: result}
}

// fold computes a callback whose name and arguments are constants. It leaves an error to the row that reaches the call.
func fold(call []*syntax.Node) (value *string, folded bool) {
	var texts []*string
	for _, n := range call {
		if n.Class == syntax.ClassCast {
			n = n.Child
		}
		if n.Class != syntax.ClassConstant {
			return nil, false
		}
		texts = append(texts, n.Text)
	}
	compute, err := prepareCallback(*texts[0], nil)
	if err == nil {
		value, err = compute(texts[1:])
	}
	return value, err == nil && (value == nil || len(*value) <= maxFoldedBytes)
}

// maxFoldedBytes keeps long values out of the text of a query.
const maxFoldedBytes = 4 << 10

// toText returns the text that datum.Decode reads.
func toText(e Expr) *syntax.Node {
	switch {
	case e.Type.Array:
		return syntax.Form("to_json", "CAST(to_json(CAST($1 AS VARCHAR[])) AS VARCHAR)", e.Node)
	case e.Type.Storage() == "VARCHAR":
		return e.Node
	}
	return syntax.Cast("VARCHAR", e.Node)
}

// fromText reads the text that datum.Encode writes.
func fromText(n *syntax.Node, t datum.Type) *syntax.Node {
	if t.Array {
		n = syntax.Form("from_json", `from_json($1, '["VARCHAR"]')`, n)
	}
	if t.Element().Storage() == "VARCHAR" {
		return n
	}
	return syntax.Cast(t.Storage(), n)
}

// maxValueBytes bounds a value that Go computes, as that memory is outside the engine's limit.
const maxValueBytes = 64 << 20

var errValueTooLong = queryapi.Errorf(queryapi.LimitExceeded, "a computed value may have %d MB", maxValueBytes>>20)

// maxChunkGrowth bounds the bytes by which the results for one chunk of the engine's rows exceed their arguments.
const maxChunkGrowth = 2 * maxValueBytes

var errChunkTooLarge = queryapi.Errorf(queryapi.LimitExceeded, "a function may add %d MB to 2,048 rows",
	maxChunkGrowth>>20)

// prepareCallback returns the function for one chunk of rows.
func prepareCallback(encoded string, maskKey []byte) (func([]*string) (*string, error), error) {
	var name callbackName
	if err := json.Unmarshal([]byte(encoded), &name); err != nil {
		return nil, err
	}
	f := bySignature[name.Signature]
	zone, err := datum.SessionZone(name.Zone)
	if f == nil || err != nil {
		return nil, fmt.Errorf("there is no callback %s", encoded)
	}
	row := &Row{
		Session: datum.Session{Zone: zone, DayFirst: name.DayFirst, Now: time.Now()},
		Types:   name.Types,
		Result:  name.Result,
		Values:  make([]any, len(name.Types)),
		maskKey: maskKey,
	}
	growth := 0
	return func(texts []*string) (*string, error) {
		result, err := row.compute(f, texts)
		growth += totalLength(result) - totalLength(texts...)
		if growth > maxChunkGrowth {
			return nil, errChunkTooLarge
		}
		return result, err
	}, nil
}

func totalLength(texts ...*string) (length int) {
	for _, text := range texts {
		if text != nil {
			length += len(*text)
		}
	}
	return length
}

func (r *Row) compute(f *Function, texts []*string) (_ *string, err error) {
	for i, text := range texts {
		switch {
		case text != nil:
			r.Values[i], err = datum.Decode(r.Types[i], *text)
		case f.TakesNull:
			r.Values[i] = nil
		default:
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
	}
	value, err := f.Go(r)
	if value == nil || err != nil {
		return nil, err
	}
	if n, isInt := value.(int); isInt {
		value = int64(n)
	}
	text := datum.Encode(r.Result, value)
	if len(text) > maxValueBytes {
		return nil, errValueTooLong
	}
	return &text, nil
}
