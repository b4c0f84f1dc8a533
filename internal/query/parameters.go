package query

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/millrace/millrace/internal/lists"
)

// parameterOf reads a value that is valid JSON. Like a constant in quotes, it takes its type from its place in the
// query. A list becomes an array, and an object its JSON text.
func parameterOf(value json.RawMessage) Parameter {
	var elements []json.RawMessage
	if !bytes.HasPrefix(value, []byte("[")) || json.Unmarshal(value, &elements) != nil {
		return Parameter{Value: textOf(value)}
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	array := lists.Join(elements, ",", func(element json.RawMessage) string {
		if text := textOf(element); text != nil {
			return `"` + quote.Replace(*text) + `"`
		}
		return "NULL"
	})
	return Parameter{Value: new("{" + array + "}")}
}

// textOf returns nil for null. A number keeps all of its digits.
func textOf(value json.RawMessage) (text *string) {
	if json.Unmarshal(value, &text) != nil {
		return new(string(value))
	}
	return text
}
