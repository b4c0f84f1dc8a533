package query

import (
	"encoding/json"
	"testing"
)

func TestAListIsAnArrayOrJSONByItsPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	request := asking(`SELECT $1::jsonb, $2::json, '[1, 2]'::jsonb @> $3, $4::jsonb[], $5::int[]`)
	must(t, json.Unmarshal([]byte(`[[], [1,"a"], [2], [[1]], []]`), &request.Params))
	if a, err := r.try(t.Context(), request); err != nil || a.String() != `[]|[1,"a"]|t|{[1]}|{}` {
		t.Error(a, err)
	}
}
