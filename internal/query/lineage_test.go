package query

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/cache"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/testenv"
)

func newStore(t *testing.T) *rig {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE o (id int, c int, total numeric(9,2), note text); CREATE TABLE c (id int, land text);
		COMMENT ON TABLE o IS 'Orders'; COMMENT ON COLUMN o.total IS 'Gross amount';
		COMMENT ON COLUMN c.land IS 'Country'`)
	return newRig(t, map[string]*testenv.DB{"s": db})
}

func origins(all []Origin) string {
	names := lists.Map(all, func(o Origin) string { return strings.TrimPrefix(o.String(), "s.public.") })
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

func TestLineageGoesDownToColumns(t *testing.T) {
	r := newStore(t)
	for sql, want := range map[string]string{
		"SELECT land, sum(total) FROM s.o JOIN s.c ON c.id = c GROUP BY 1": "[c.land o.total] c.id c.land o.c o.total",
		"SELECT twice, 1 FROM below":                                       "[o.total ] o.note o.total",
		"SELECT count(*) FROM s.c":                                         "[] c",
		"SELECT id FROM s.o UNION SELECT id FROM s.c":                      "[c.id o.id] c.id o.id",
		"SELECT (SELECT land FROM s.c WHERE id = c) FROM s.o":              "[c.land] c.id c.land o.c",
		"SELECT w FROM s.o, string_to_table(note, ' ') w":                  "[o.note] o.note",
		`WITH RECURSIVE w(a, b) AS (SELECT 0, id FROM s.c UNION ALL SELECT b, 0 FROM w WHERE b > 0)
			SELECT a FROM w`: "[c.id] c.id",
	} {
		below := View{
			Query: "SELECT 2 * total AS twice FROM s.o WHERE note > ''",
			Cache: cache.Settings{Mode: cache.Full},
		}
		r.define(map[string]View{"v": {Query: sql}, "below": below})
		traces, problems, err := r.Lineage(t.Context(), Asker{})
		if err != nil || problems != nil {
			t.Fatal(sql, problems, err)
		}
		v := traces[1]
		var columns []string
		for _, c := range v.Columns {
			columns = append(columns, origins(c.From))
		}
		if got := fmt.Sprint(columns, " ", origins(v.Reads)); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
		}
	}
}

func TestDescriptionsComeThroughAndCanBeSearched(t *testing.T) {
	r := newStore(t)
	r.define(map[string]View{
		"a": {
			Query:   "SELECT total AS paid, total + 1 AS more, note FROM s.o",
			Columns: map[string]string{"note": "Remark"},
		},
		"b": {Query: "SELECT * FROM a", Description: "Sales by day"},
	})
	r.want("SELECT obj_description('b'::regclass), col_description('b'::regclass, n) FROM generate_series(1, 3) n",
		"Sales by day|Gross amount Sales by day|<null> Sales by day|Remark")
	for words, want := range map[string]string{
		"GROSS": "a b o", "gross sales": "b", "countr": "c", "s.public": "c o", "%": "",
	} {
		found, err := r.Catalog(t.Context(), Asker{}, catalog.Survey{Search: words})
		if got := lists.Join(
			found.Tables,
			" ",
			func(r catalog.Relation) string { return r.Table },
		); err != nil ||
			got != want {
			t.Errorf("%s finds %q, %v", words, got, err)
		}
	}
}

func TestNoChangeRepointsAView(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	lower, upper, over := View{Query: "SELECT 1 AS n"}, View{Query: "SELECT 2 AS n"}, View{Query: "SELECT n FROM pay"}
	both := map[string]View{"pay": lower, "Pay": upper, "over": over}
	one := map[string]View{"Pay": upper, "over": over}
	for _, step := range [][2]map[string]View{{both, one}, {one, both}} {
		r.define(nil)
		r.define(step[0])
		err := r.Check(t.Context(), Definitions{Views: step[1]})
		if err == nil || !strings.Contains(err.Error(), "view over: its name pay means") {
			t.Error(err)
		}
	}
}
