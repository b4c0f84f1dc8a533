package target

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/lists"
)

var testTypes = map[string]change.Type{
	"int":    {Kind: change.Int, Size: 4},
	"long":   {Kind: change.Int, Size: 8},
	"text":   {Kind: change.Text},
	"date":   {Kind: change.Date},
	"price":  {Kind: change.Decimal, Size: 8, Scale: 2},
	"sum":    {Kind: change.Decimal, Size: 12, Scale: 2},
	"rate":   {Kind: change.Decimal, Size: 12, Scale: 4},
	"double": {Kind: change.Float, Size: 8},
}

// tableOf takes columns as in "id int, v text". The first is the key.
func tableOf(mode change.Mode, columns string) *change.Table {
	def := &change.Table{Name: change.Name{Schema: "public", Table: "t"}, Key: []int{0}}
	def.Transformed = &change.Transformed{Mode: mode}
	for column := range strings.SplitSeq(columns, ", ") {
		name, kind, _ := strings.Cut(column, " ")
		def.Columns = append(def.Columns, change.Column{Name: name, Type: testTypes[kind], NotNull: name == "id"})
	}
	return plainOf(def)
}

func layoutOf(def *change.Table) *layout {
	return new(layout).evolve(step{def: def, replaces: true}).layout
}

func TestFieldsKeepTheirIDsWhereIcebergAllows(t *testing.T) {
	for _, c := range []struct {
		mode     change.Mode
		from, to string
		former   formerNames
		want     string
	}{
		{"", "id int, a text", "id int, b text", formerNames{"b": "a"}, "id:1 b:2"},
		{"", "id int, a text, b text", "id int, b text, a text", formerNames{"b": "a", "a": "b"}, "id:1 b:2 a:3"},
		{"", "id int, a text", "id int, a text", formerNames{"a": ""}, "id:1 a:3"},
		{"", "id int, a price", "id long, a sum", nil, "id:1 a:2"},
		{"", "id int, a price", "id int, a rate", nil, "id:1 a:3 rewritten"},
		{"", "id int, a date", "id int, a text", nil, "id:1 a:3 rewritten"},
		{"", "id int, a date", "id int, a int", nil, "id:1 a:3 lost"},
		{change.Append, "id int, a text", "id int, a int", formerNames{"a": ""}, "id:1 a:6 a_dropped_2:2"},
	} {
		e := layoutOf(tableOf(c.mode, c.from)).evolve(step{def: tableOf(c.mode, c.to), former: c.former})
		var got []string
		for _, f := range e.Fields {
			if !strings.HasPrefix(f.Name, "_") {
				got = append(got, fmt.Sprint(f.Name, ":", f.IDs[0]))
			}
		}
		if e.converts {
			got = append(got, "rewritten")
		}
		if e.loses {
			got = append(got, "lost")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s to %s: %s, want %s", c.from, c.to, got, c.want)
		}
	}
}

func arranged(partitionBy, sortBy string) (*arrangement, error) {
	def := tableOf("", "id int, at date, name text, size double, id_bucket_4 int")
	def.Transformed.Arrangement = &change.Arrangement{
		PartitionBy: strings.Split(partitionBy, ";"),
		SortBy:      strings.Split(sortBy, ";"),
	}
	return arrange(layoutOf(def), nil)
}

func TestTerms(t *testing.T) {
	describe := func(t term) string { return fmt.Sprint(t.transform, " ", t.column, " ", t.descending) }
	for _, c := range [][3]string{
		{"name", "id", "identity name false, identity id false"},
		{"Months( at )", "at DESC", "month at false, identity at true"},
		{"bucket(id,16)", "truncate(name, 2) asc", "bucket[16] id false, truncate[2] name false"},
		{"hour(at)", "id", "hour(at) does not apply"},
		{"size", "id", "size does not apply"},
		{"bucket(id, 0)", "id", "no column"},
		{"id", "weight desc", `no column "weight"`},
		{"day(at);day(at)", "id", "two fields"},
		{"bucket(id, 4)", "id", "two fields"},
	} {
		a, err := arranged(c[0], c[1])
		got := fmt.Sprint(err)
		if err == nil {
			got = lists.Join(append(a.partitionBy, a.sortBy...), ", ", describe)
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%s, %s: %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func FuzzTerms(f *testing.F) {
	f.Add("day(at);bucket(id, 16)", "truncate(name, 999999999) desc")
	f.Add("hourſ(at)", "bucKet(id, 1)")
	f.Fuzz(func(t *testing.T, partitionBy, sortBy string) {
		a, err := arranged(partitionBy, sortBy)
		if err == nil && a.spec.NumFields() != strings.Count(partitionBy, ";")+1 {
			t.Fatal(a.spec)
		}
	})
}
