package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/testenv"
)

// checker returns a function that ends the benchmark unless a target holds the rows that the source has now.
func (b *bench) checker(source *testenv.DB) func(target *testenv.DB) {
	tables := source.Query(`SELECT table_name, string_agg(format('"%s", CASE WHEN "%1$s" IS NULL THEN 0 END',
		column_name), ', ' ORDER BY ordinal_position)
		FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1 ORDER BY 1`)
	sums := tableSums(source, tables)
	return func(target *testenv.DB) {
		want, read := sums, tableSums
		// SQLite has no hash function.
		if target.Engine == "sqlite" {
			want, read = tableRows(source, tables), tableRows
		}
		if got := read(target, tables); !slices.Equal(got, want) {
			b.Fatalf("the copy is wrong\nsource: %.500s\ntarget: %.500s", fmt.Sprint(want), fmt.Sprint(got))
		}
	}
}

// tableSums returns each table's count and a sum of its rows' hashes. A table is given as its name and its columns.
func tableSums(db *testenv.DB, tables [][]string) []string {
	hash := "('0x' || left(md5(concat_ws('|', %[2]s)), 8))::int8"
	if db.Engine == "postgres" {
		hash = "('x' || left(md5(concat_ws('|', %[2]s)), 8))::bit(32)::int8"
	}
	query := "SELECT '%[1]s', count(*), sum(" + hash + ")::text FROM %[1]s"
	if db.Text("SELECT count(*) FROM information_schema.columns WHERE column_name = '_active'") != "0" {
		query += " WHERE _active"
	}
	return queryEach(db, tables, query)
}

func tableRows(db *testenv.DB, tables [][]string) []string {
	return queryEach(db, tables, "SELECT '%[1]s', concat_ws('|', %[2]s) FROM %[1]s")
}

// queryEach returns the sorted rows of a query on each table. It asks about many at once, as a file is opened anew for
// each query.
func queryEach(db *testenv.DB, tables [][]string, query string) []string {
	var rows []string
	for some := range slices.Chunk(tables, 400) {
		var queries []string
		for _, table := range some {
			queries = append(queries, fmt.Sprintf(query, table[0], table[1]))
		}
		for _, row := range db.Query(strings.Join(queries, " UNION ALL ")) {
			rows = append(rows, strings.Join(row, " "))
		}
	}
	slices.Sort(rows)
	return rows
}
