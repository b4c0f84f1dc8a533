package query

import (
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/query/binder"
	"github.com/millrace/millrace/internal/query/cache"
)

// A partial cache runs the expressions of the policies and views above it, on rows that those hide.
func TestNoErrorInAPartialCacheQuotesAHiddenRow(t *testing.T) {
	t.Parallel()
	r, _ := newPayroll(t)
	under := func(condition, mode string) View {
		v := readable("SELECT * FROM s.pay", mode)
		v.Policies = []Policy{{Restriction: binder.Restriction{Where: condition}}}
		return v
	}
	r.define(map[string]View{
		"whole":  {Query: "SELECT * FROM s.pay", Cache: cache.Settings{Mode: cache.Partial, Size: 1 << 20}},
		"own":    under("note::int > 0", cache.Partial),
		"beside": under("id IN (SELECT note::int FROM whole)", ""),
		"over":   readable("SELECT id FROM whole WHERE note::int > 0", ""),
	})
	for _, view := range []string{"own", "beside", "over"} {
		_, err := r.try(t.Context(), asReader("SELECT id FROM "+view))
		if err == nil || strings.Contains(err.Error(), marker) {
			t.Error(view, err)
		}
	}
}
