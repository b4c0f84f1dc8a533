package builtin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/queryapi"
)

// jsonReaders take documents apart.
func jsonReaders() []Function {
	return append(forEach("json jsonb",
		Function{Signature: "->(#, text) #", Go: member},
		Function{Signature: "->(#, int4) #", Go: member},
		Function{Signature: "->>(#, text) text", Go: asText(member)},
		Function{Signature: "->>(#, int4) text", Go: asText(member)},
		Function{Signature: "#_extract_path(#, text...) #", Build: byPath("#>")},
		Function{Signature: "#_extract_path_text(#, text...) text", Build: byPath("#>>")},
		Function{Signature: "#_typeof(#) text", Go: pure1(datum.JSONKind)},
		Function{Signature: "#_array_length(#) int4", Go: membersOf(datum.JSONArray, countMembers)},
		jsonSet("#_array_elements(#) #", setOfValues, datum.JSONArray, memberValues),
		jsonSet("#_array_elements_text(#) text", setOfValues, datum.JSONArray, memberValues),
		jsonSet("#_object_keys(#) text", setInGo, datum.JSONObject, memberKeys),
		jsonSet("#_each(#) #", setOfPairs, datum.JSONObject, memberPairs),
		jsonSet("#_each_text(#) text", setOfPairs, datum.JSONObject, memberPairs),
	),
		Function{Signature: "#>(json, text[]) json", Go: pure2(atPath)},
		Function{Signature: "#>(jsonb, text[]) jsonb", Go: pure2(atPath)},
		Function{Signature: "#>>(json, text[]) text", Go: asText(pure2(atPath))},
		Function{Signature: "#>>(jsonb, text[]) text", Go: asText(pure2(atPath))},
		Function{Signature: "json text(any) text", Go: try1(datum.JSONText)},
		Function{Signature: "?, jsonb_exists(jsonb, text) bool", Go: pure2(hasKey)},
		Function{Signature: "?|, jsonb_exists_any(jsonb, text[]) bool", Go: hasKeys(false)},
		Function{Signature: "?&, jsonb_exists_all(jsonb, text[]) bool", Go: hasKeys(true)},
		Function{Signature: "@>(jsonb, jsonb) bool", Go: pure2(containsAtTop)},
		Function{Signature: "<@(jsonb, jsonb) bool", Go: pure2(func(a, b string) bool { return containsAtTop(b, a) })},
	)
}

// child returns the value of a key or at an index, of which a negative one counts from the end. It returns nil for
// none.
func child(document string, step any) any {
	members := datum.Members(document)
	kind := datum.JSONKind(document)
	switch step := step.(type) {
	case string:
		for _, m := range slices.Backward(members) {
			if kind == datum.JSONObject && m.Key == step {
				return m.Value
			}
		}
	case int64:
		if step < 0 {
			step += int64(len(members))
		}
		if kind == datum.JSONArray && 0 <= step && step < int64(len(members)) {
			return members[step].Value
		}
	}
	return nil
}

func isScalar(document string) bool {
	kind := datum.JSONKind(document)
	return kind != datum.JSONObject && kind != datum.JSONArray
}

// member takes a jsonb scalar for an array of one, as PostgreSQL stores it so.
func member(r *Row) (any, error) {
	document := r.text(0)
	if r.Types[0].Base == datum.JSONB && isScalar(document) {
		document = "[" + document + "]"
	}
	return child(document, r.Values[1]), nil
}

// stepInto returns a step of a path as child takes it.
func stepInto(document string, step any) any {
	text, _ := step.(string)
	index, err := strconv.ParseInt(strings.TrimLeft(text, " "), 10, 32)
	if err == nil && datum.JSONKind(document) == datum.JSONArray {
		return index
	}
	return step
}

func atPath(document string, path []any) any {
	for _, step := range path {
		next, found := child(document, stepInto(document, step)).(string)
		if !found {
			return nil
		}
		document = next
	}
	return strings.TrimSpace(document)
}

func asText(find Compute) Compute {
	return func(r *Row) (any, error) {
		document, err := find(r)
		if document == nil || err != nil {
			return nil, err
		}
		return datum.JSONText(document.(string))
	}
}

func byPath(operator string) func(Call) Expr {
	return func(c Call) Expr { return c.Apply(operator, c.Args[0], c.Array(c.Args[1:])) }
}

// membersOf is for a function that takes only one kind of document.
func membersOf(kind string, use func([]datum.Member) any) Compute {
	return try1(func(document string) (any, error) {
		if found := datum.JSONKind(document); found != kind {
			const format = "a JSON %s is needed, and the value is of the kind %s"
			return nil, queryapi.Errorf(queryapi.InvalidParameter, format, kind, found)
		}
		return use(datum.Members(document)), nil
	})
}

func jsonSet(signature string, build func(Call) Expr, kind string, each func(datum.Member) any) Function {
	list := func(all []datum.Member) any { return append([]any{}, lists.Map(all, each)...) }
	return Function{Signature: signature, Kind: SetReturning, Build: build, Go: membersOf(kind, list)}
}

func countMembers(all []datum.Member) any { return len(all) }

func memberValues(m datum.Member) any { return m.Value }

func memberKeys(m datum.Member) any { return m.Key }

func memberPairs(m datum.Member) any { return "[" + datum.QuoteJSON(m.Key) + ", " + m.Value + "]" }

// valueField returns a document as the column value, and as text if the function gives that.
func valueField(c Call, document Expr) Field {
	if c.Result.Is(datum.Text) {
		document = c.Apply("json text", document)
	}
	return Field{Name: "value", Expr: document}
}

func setOfValues(c Call) Expr {
	return Record([]Field{valueField(c, unnest(c.InGo(c.Args[0].Type.AsArray())))})
}

func setOfPairs(c Call) Expr {
	pair := unnest(c.InGo(c.Args[0].Type.AsArray()))
	key := Field{Name: "key", Expr: c.Apply("->>", pair, IntConstant(0))}
	return Record([]Field{key, valueField(c, c.Apply("->", pair, IntConstant(1)))})
}

// hasKey also finds a string among the elements of an array, or by itself.
func hasKey(document, key string) bool {
	if datum.JSONKind(document) == datum.JSONObject {
		return child(document, key) != nil
	}
	return containsAtTop(document, datum.QuoteJSON(key))
}

func hasKeys(every bool) Compute {
	return pure2(func(document string, keys []any) bool {
		for _, key := range keys {
			if key != nil && hasKey(document, key.(string)) != every {
				return !every
			}
		}
		return every
	})
}

// containsAtTop lets an array contain a scalar, which it does not further down.
func containsAtTop(whole, part string) bool {
	if isScalar(part) && datum.JSONKind(whole) == datum.JSONArray {
		part = "[" + part + "]"
	}
	return contains(whole, part)
}

func contains(whole, part string) bool {
	kind := datum.JSONKind(whole)
	if kind != datum.JSONKind(part) {
		return false
	}
	if isScalar(whole) {
		wholeKey, _ := datum.JSONKey(whole) // a jsonb scalar has one
		partKey, _ := datum.JSONKey(part)
		return wholeKey == partKey
	}
	members := datum.Members(whole)
	return lists.All(datum.Members(part), func(wanted datum.Member) bool {
		return slices.ContainsFunc(members, func(m datum.Member) bool {
			return m.Key == wanted.Key && contains(m.Value, wanted.Value)
		})
	})
}
