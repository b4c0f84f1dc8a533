package planner

import (
	"testing"

	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/syntax"
)

func TestKeysGoFromTheSmallerFetchToTheLarger(t *testing.T) {
	for _, test := range []struct {
		name         string
		aRows, bRows int64
		aFiltered    bool
		wantDonor    string
	}{
		{"a is smaller", 10, 1000, false, "a"},
		{"b is smaller", 1000, 10, false, "b"},
		{"equal sizes form no cycle", 10, 10, false, "a"},
		{"a filter outweighs a somewhat smaller size", 300, 100, true, "a"},
		{"both are too large", 1e6, 1e7, false, ""},
		{"a filtered fetch may give more keys", 1e6, 1e7, true, "a"},
		{"a missing estimate counts as large", -1, 100, false, "b"},
	} {
		a := &fetch{backend: new(catalog.Source), filtered: test.aFiltered}
		b := &fetch{backend: new(catalog.Source)}
		edges := []keyEdge{{fetchColumn{a, 0}, fetchColumn{b, 0}}, {fetchColumn{b, 0}, fetchColumn{a, 0}}}
		chooseKeyEdges(edges, []*fetch{a, b}, map[*fetch]int64{a: test.aRows, b: test.bRows})
		if got := syntax.Keyword(b.keyInputs != nil, "a") +
			syntax.Keyword(a.keyInputs != nil, "b"); got != test.wantDonor {
			t.Errorf("%s: the donor is %q, want %q", test.name, got, test.wantDonor)
		}
	}
}

func TestAFilteredFetchGivesKeysToALargeOneThatCannotGiveAny(t *testing.T) {
	a := &fetch{backend: new(catalog.Source), filtered: true}
	b := &fetch{backend: new(catalog.Source), filtered: true}
	edges := []keyEdge{{fetchColumn{a, 0}, fetchColumn{b, 0}}}
	chooseKeyEdges(edges, []*fetch{a, b}, map[*fetch]int64{a: 200_000, b: 100_000})
	if b.keyInputs == nil {
		t.Error("the edge is not used")
	}
}
