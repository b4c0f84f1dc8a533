package builtin

import (
	"encoding/json"

	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/syntax"
	"github.com/millrace/millrace/internal/queryapi"
)

// GoCall is a call that Go computes, without the conversions to and from text that the engine needs for it.
type GoCall struct {
	Signature string
	// Args have the storage of their types. An array is the text of a JSON array.
	Args   []Expr
	Result datum.Type
	// InUTC means that the session's time zone is UTC.
	InUTC bool
}

// IsGoCall reports whether a node calls Go with the text of its arguments.
func IsGoCall(n *syntax.Node) bool { return n.Form == queryapi.TextCallback+"($*)" }

// GoCallOf undoes Call.InGo, so that a source can be asked for the call. It reports false for any other node, and for a
// call that returns an array.
func GoCallOf(n *syntax.Node) (_ GoCall, found bool) {
	storage := "VARCHAR"
	if n.Class == syntax.ClassCast {
		storage, n = n.Native, n.Child
	}
	if !IsGoCall(n) || n.Children[0].Text == nil {
		return GoCall{}, false
	}
	var name callbackName
	err := json.Unmarshal([]byte(*n.Children[0].Text), &name)
	if err != nil || name.Result.Array || name.Result.Storage() != storage {
		return GoCall{}, false
	}
	call := GoCall{Signature: name.Signature, Result: name.Result, InUTC: name.Zone == ""}
	for i, arg := range n.Children[1:] {
		t := name.Types[i]
		if !t.Array && t.Storage() != "VARCHAR" {
			if arg.Class != syntax.ClassCast {
				return GoCall{}, false
			}
			arg = arg.Child
		}
		call.Args = append(call.Args, Expr{Node: arg, Type: t})
	}
	return call, true
}
