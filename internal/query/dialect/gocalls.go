package dialect

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/builtin"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
)

// goCalls has, by signature, the functions that the engine leaves to Go and that PostgreSQL may be sent. Go's code
// imitates PostgreSQL, so a function belongs here if its value depends on no locale, time zone, setting or release.
var goCalls map[string]func(*writer, builtin.GoCall) term

func init() {
	goCalls = map[string]func(*writer, builtin.GoCall) term{
		"+(numeric, numeric) numeric":       sendAs("($1 + $2)"),
		"-(numeric, numeric) numeric":       sendAs("($1 - $2)"),
		"*(numeric, numeric) numeric":       sendAs("($1 * $2)"),
		numericQuotient:                     sendAs("($1 / $2)"),
		numericRemainder:                    sendAs("($1 % $2)"),
		"-(numeric) numeric":                sendAs("(- $1)"),
		"@, abs(numeric) numeric":           sendAs("abs($1)"),
		"round(numeric) numeric":            sendAs("round($1)"),
		"round(numeric, int4) numeric":      toConstantScale("round($1, $2)"),
		"trunc(numeric) numeric":            sendAs("trunc($1)"),
		"trunc(numeric, int4) numeric":      toConstantScale("trunc($1, $2)"),
		"floor(numeric) numeric":            sendAs("floor($1)"),
		"ceil, ceiling(numeric) numeric":    sendAs("ceil($1)"),
		"with scale(numeric, int4) numeric": sendAs("round($1, $2)"),
		"output of(any) text":               ofNumeric(freeNumeric),
		"key of(any) text":                  ofNumeric(numericKey),
		textInput:                           writeInput,

		"->(jsonb, text) jsonb":                    sendAs("($1 -> $2)"),
		"->(jsonb, int4) jsonb":                    sendAs("($1 -> $2)"),
		"->>(jsonb, text) text":                    sendAs("($1 ->> $2)"),
		"->>(jsonb, int4) text":                    sendAs("($1 ->> $2)"),
		"#>(jsonb, text[]) jsonb":                  sendAs("($1 #> $2)"),
		"#>>(jsonb, text[]) text":                  sendAs("($1 #>> $2)"),
		"jsonb_typeof(jsonb) text":                 sendAs("jsonb_typeof($1)"),
		"?, jsonb_exists(jsonb, text) bool":        sendAs("($1 ? $2)"),
		"?|, jsonb_exists_any(jsonb, text[]) bool": sendAs("($1 ?| $2)"),
		"?&, jsonb_exists_all(jsonb, text[]) bool": sendAs("($1 ?& $2)"),
		"@>(jsonb, jsonb) bool":                    sendAs("($1 @> $2)"),
		"<@(jsonb, jsonb) bool":                    sendAs("($1 <@ $2)"),

		"date_trunc(text, timestamp) timestamp":                    writeShortTruncation,
		"date_bin(interval, timestamp, timestamp) timestamp":       writeDateBin,
		"date_bin(interval, timestamptz, timestamptz) timestamptz": writeDateBin,
		"extract(text, date) numeric":                              writeExtract,
		"extract(text, timestamp) numeric":                         writeExtract,
		"extract(text, timestamptz) numeric":                       writeExtract,
		"to_char(timestamp, text) text":                            writeToChar,
		"to_char(timestamptz, text) text":                          writeToChar,
	}
}

// The signatures of the calls that fail on ordinary values.
const (
	numericQuotient  = "/(numeric, numeric) numeric"
	numericRemainder = "%, mod(numeric, numeric) numeric"
	textInput        = "input of(text) any"
)

func (w *writer) goCall(call builtin.GoCall) term {
	write := goCalls[call.Signature]
	if write == nil || !w.d.is("postgres") || dividesByZero(w, divisorOf(call)) {
		return w.refuse()
	}
	return write(w, call)
}

// sendAs writes a call by a form, in which $1 stands for the first argument.
func sendAs(form string) func(*writer, builtin.GoCall) term {
	return func(w *writer, call builtin.GoCall) term {
		return w.result(fill(form, lists.Map(call.Args, w.argument)), call.Result)
	}
}

var placeholder = regexp.MustCompile(`\$\d`)

func fill(form string, arguments []string) string {
	return placeholder.ReplaceAllStringFunc(form, func(found string) string { return arguments[found[1]-'1'] })
}

// toConstantScale is sendAs for a function whose second argument is a scale. Releases differ in its limits.
func toConstantScale(form string) func(*writer, builtin.GoCall) term {
	const maxScale = 30
	return func(w *writer, call builtin.GoCall) term {
		if scale, known := w.RowCount(call.Args[1].Node); !known || scale > maxScale {
			return w.refuse()
		}
		return sendAs(form)(w, call)
	}
}

// ofNumeric is for a function that the source need not compute, as it can use the number in place of the result.
func ofNumeric(kind change.Kind) func(*writer, builtin.GoCall) term {
	return func(w *writer, call builtin.GoCall) term {
		if !call.Args[0].Type.Is(datum.Decimal) {
			return w.refuse()
		}
		return term{sql: w.argument(call.Args[0]), kind: kind}
	}
}

// writeInput casts text to a number, as conditions on JSON do.
func writeInput(w *writer, call builtin.GoCall) term {
	if !call.Result.IsInteger() && !call.Result.IsFree() {
		return w.refuse()
	}
	return w.result("CAST("+w.argument(call.Args[0])+" AS "+string(call.Result.Base)+")", call.Result)
}

// argument writes an expression so that it has a type in PostgreSQL. A numeric has the scale that Go would see.
func (w *writer) argument(e builtin.Expr) string {
	if e.Type.Array {
		return w.textArray(e)
	}
	t := w.value(e.Node)
	isText := t.kind == change.Text && !w.d.NotUTF8
	switch {
	case e.Type.IsFixed() && IsExact(t.kind):
		return withScale(t, e.Type.Scale)
	case e.Type.IsFree() && asFreeNumeric(t).kind == freeNumeric:
		return asFreeNumeric(t).sql
	case e.Type.Is(datum.Int4) && t.kind == change.Int:
		return "CAST(" + t.sql + " AS integer)"
	case e.Type.Is(datum.JSONB) && t.kind == jsonb:
		return t.sql
	case e.Type.Is(datum.JSONB, datum.Text) && isText && t.literal != nil:
		return "CAST(" + t.sql + " AS " + string(e.Type.Base) + ")"
	case e.Type.Is(datum.Text) && isText:
		return t.sql
	}
	return w.refuse().sql
}

// textArray writes a constant array of text that has no NULL.
func (w *writer) textArray(e builtin.Expr) string {
	var elements []*string
	text, isConstant := w.constantText(e.Node)
	if !isConstant || json.Unmarshal([]byte(text), &elements) != nil {
		return w.refuse().sql
	}
	return "CAST(ARRAY[" + lists.Join(elements, ", ", func(element *string) string {
		if element == nil {
			return w.refuse().sql
		}
		return w.literal(*element, change.Type{Kind: change.Text}).sql
	}) + "] AS text[])"
}

// constantText returns the value of a constant that is not NULL.
func (w *writer) constantText(n *syntax.Node) (text string, isConstant bool) {
	if !n.IsConstant() || w.Fold(n) == nil {
		return "", false
	}
	return *w.Fold(n).Text, true
}

// result returns the term for SQL that has a type in PostgreSQL.
func (w *writer) result(sql string, t datum.Type) term {
	switch {
	case t.IsFree():
		return term{sql: sql, kind: freeNumeric}
	case t.Is(datum.JSONB):
		return term{sql: sql, kind: jsonb}
	}
	return typedTerm(sql, change.EngineType(t.Storage()))
}

// canonicalNumber matches the numbers that PostgreSQL prints as they are written, and the negative zeros.
var canonicalNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

// asFreeNumeric takes a text literal for a numeric, if that has the same text. It returns any other term as it is.
func asFreeNumeric(t term) term {
	if t.kind != change.Text || t.literal == nil || !canonicalNumber.MatchString(*t.literal) {
		return t
	}
	if strings.TrimRight(*t.literal, "0.") == "-" {
		return t
	}
	return term{sql: "CAST(" + t.sql + " AS numeric)", kind: freeNumeric}
}
