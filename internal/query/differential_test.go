package query

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/testenv"
)

var firstSeed, seeds = flag.Uint64("seed", 1, "the first query of the differential test"),
	flag.Uint64("queries", 700, "how many it runs")

// awkward has the values on which databases disagree, by column.
var awkward = map[string][]string{
	"i": {"0", "1", "2", "3", "-1", "-7", "7", "100", "32767"},
	"u": {"0", "1", "2", "7", "65535"},
	"n": {"0", "1", "1.5", "-1.5", "2.25", "7", "0.01", "99999.99"},
	"f": {"0", "1", "1.5", "-2.5", "0.125", "7", "1048576.5"},
	"s": {
		"''", "' '", "'a'", "'A'", "'a '", "'b'", "'B'", "'ä'", "'ab'", "'a_b'", "'a%'", "'ß'", "'ss'", "'Z'", "'😀'",
		"'😁'", "'�'", "'1'", "'01'", "'it''s'",
	},
	"c": {"''", "'a'", "'A'", "'b'", "'ä'", "'É'", "'e'", "'1'"},
	"d": {"'1999-12-31'", "'2000-01-01'", "'2024-02-29'", "'2024-03-31'", "'1000-01-01'"},
	"m": {"'1999-12-31 23:59:59.999999'", "'2000-01-01 00:00:00'", "'2024-02-29 20:00:00'", "'2024-03-31 01:30:00'"},
	"z": {"'1999-12-31 23:59:59.999999'", "'2000-01-01 00:00:00'", "'2024-02-29 20:00:00'", "'2024-03-31 01:30:00'"},
}

// kindsOf has the columns by the kind of expression that they are.
var kindsOf = map[byte][]string{
	'i': {"id", "i", "u"},
	'n': {"n"},
	'f': {"f"},
	's': {"s", "s", "c"},
	'd': {"d"},
	'm': {"m", "z"},
}

// judged has the types that a query gives to those columns in which the tables differ.
var judged = map[string][]string{
	"pg": {
		"i int2, u int4, n numeric(7,2), f float8, s text, c char(3), z timestamptz",
		"i int4, u int8, n numeric, f float8, s text, c varchar(3), z timestamptz",
	},
	"maria": {inMySQLTypes, inMySQLTypes},
	"my":    {inMySQLTypes, strings.Replace(inMySQLTypes, "u int8", "u numeric(20)", 1)},
	"lite":  {inSQLiteTypes, inSQLiteTypes},
	"duck": {
		"i int2, u int8, n numeric(7,2), f float8, s text, c text, z timestamptz",
		"i int4, u numeric(20), n numeric(9,3), f float8, s text, c text, z timestamptz",
	},
}

const (
	inMySQLTypes  = "i int2, u int8, n numeric(7,2), f float8, s varchar(9), c varchar(3), z timestamptz"
	inSQLiteTypes = "i int8, u int8, n numeric(7,2), f float8, s text, c text, z timestamp"
)

// awkwardLocations have tables a and b, whose collations and time zones are not the engine's. The judge gets a schema
// for each, with the same rows.
func awkwardLocations(t *testing.T, j judge) map[string]*testenv.DB {
	server := testenv.Shared(t, 0)
	admin := server.Admin(t)
	admin.Exec(
		"CREATE DATABASE awkward TEMPLATE template0 ENCODING UTF8 LOCALE_PROVIDER icu ICU_LOCALE 'en' LOCALE 'C'")
	admin.Exec("ALTER DATABASE awkward SET TimeZone = 'Asia/Kolkata'")
	dbs := map[string]*testenv.DB{
		"pg":   admin.Via(server.URL("awkward")),
		"lite": testenv.New(t, "sqlite"),
		"duck": testenv.New(t, "duckdb"),
	}
	dbs["pg"].Exec("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
	const inMySQL = "i smallint, u int unsigned, n decimal(7,2), f double, s varchar(9) %s, " +
		"c char(3) CHARSET latin1, d date, m datetime(6), z timestamp(6) NULL, KEY (s), KEY (c), " +
		"KEY (d), KEY (n), KEY (m)"
	for name, engine := range map[string]string{"maria": "mariadb", "my": "mysql"} {
		dbs[name] = testenv.SharedMySQL(t, engine, "default_time_zone = '-07:30'").Database(t)
		dbs[name].Exec("SET time_zone = '+00:00'")
	}
	for name, tables := range map[string][]string{
		"pg": {
			"i smallint, u int, n numeric(7,2), f float8, s text, c char(3), d date, m timestamp, z timestamptz",
			"i int, u bigint, n numeric, f float8, s text COLLATE blind, c varchar(3), d date, m timestamp, " +
				"z timestamptz",
		},
		"maria": {
			fmt.Sprintf(inMySQL, "COLLATE utf8mb4_general_ci"), fmt.Sprintf(inMySQL, "COLLATE utf8mb4_unicode_ci"),
		},
		"my": {
			fmt.Sprintf(inMySQL, "COLLATE utf8mb4_0900_ai_ci"),
			strings.Replace(fmt.Sprintf(inMySQL, "COLLATE utf8mb4_bin"), "int unsigned", "bigint unsigned", 1),
		},
		"lite": {
			"i integer, u integer, n decimal(7,2), f real, s text COLLATE NOCASE, c text COLLATE RTRIM, d date, " +
				"m timestamp, z timestamp",
			"i integer, u integer, n decimal(7,2), f real, s text, c text, d date, m timestamp, z timestamp",
		},
		"duck": {
			"i smallint, u uinteger, n decimal(7,2), f double, s text COLLATE NOCASE, c text, d date, m timestamp, " +
				"z timestamptz",
			"i int, u ubigint, n decimal(9,3), f double, s text, c text COLLATE NOACCENT, d date, m timestamp, " +
				"z timestamptz",
		},
	} {
		for at, columns := range tables {
			g := generator{Rand: rand.New(rand.NewPCG(uint64(len(name)), uint64(at)))}
			names := slices.Sorted(maps.Keys(awkward))
			rows := make([]string, 30-12*at)
			for id := range rows {
				rows[id] = fmt.Sprintf("(%d, %s)", id,
					lists.Join(names, ", ", func(column string) string {
						return g.of(append([]string{"NULL"}, awkward[column]...)...)
					}))
			}
			dbs[name].Exec(fmt.Sprintf(
				"CREATE TABLE %c (id integer PRIMARY KEY, %s); INSERT INTO %[1]c (id, %[3]s) VALUES %s", 'a'+at,
				columns, strings.Join(names, ", "), strings.Join(rows, ", ")))
			j.set(fmt.Sprintf(`CREATE SCHEMA IF NOT EXISTS %s; CREATE TABLE %[1]s.%c (id int%d, %s, d date, m
				timestamp);
				INSERT INTO %[1]s.%[2]c (id, %[5]s) VALUES %s`, name, 'a'+at,
				map[bool]int{false: 4, true: 8}[name == "lite"],
				judged[name][at], strings.Join(names, ", "), strings.Join(rows, ", ")))
		}
	}
	dbs["pg"].Exec("CREATE INDEX ON a (d); CREATE INDEX ON a (i); CREATE INDEX ON b (m)")
	folder := t.TempDir()
	dbs["files"] = &testenv.DB{URL: "parquet:" + folder}
	j.set("CREATE SCHEMA files")
	for _, table := range []string{"a", "b"} {
		dbs["duck"].Exec(fmt.Sprintf("COPY %s TO '%s/%[1]s.parquet'", table, folder))
		j.set(fmt.Sprintf("CREATE TABLE files.%s AS TABLE duck.%[1]s", table))
	}
	return dbs
}

// generator writes queries. All that it reads from has the columns of the tables.
type generator struct {
	*rand.Rand
	// home is the location of most tables.
	home    string
	aliases int
}

func (g *generator) of(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g *generator) kind() byte                  { return "iiinfsssdm"[g.IntN(10)] }

// fill puts an expression of the kind k in place of {k}, and one of the same kind as the others in place of {*}. The
// kind of a condition is b.
func (g *generator) fill(form string, same byte, from []string, depth int) string {
	before, rest, found := strings.Cut(form, "{")
	if !found {
		return form
	}
	kind := rest[0]
	if kind == '*' {
		kind = same
	}
	var made string
	if kind == '=' {
		made = g.constant(same)
	} else {
		made = g.expr(kind, from, depth-1)
	}
	return before + made + g.fill(rest[2:], same, from, depth)
}

func (g *generator) constant(kind byte) string {
	value := g.of(awkward[string(kind)]...)
	switch kind {
	case 'd':
		return g.of("DATE ", "DATE ", "TIMESTAMP ") + value
	case 'm':
		return g.of("TIMESTAMP "+value, "TIMESTAMPTZ "+value, "TIMESTAMPTZ '2024-03-01 01:30:00+05:30'",
			"DATE '2000-01-01'")
	case 's':
		return value
	}
	return "(" + value + ")"
}

var forms = map[byte][]string{
	'i': {
		"({i} + {i})", "({i} - {i})", "({i} / 2)", "({i} % 3)", "length({s})", "extract(year FROM {d})",
		"extract(day FROM {m})",
		"extract(month FROM {m})", "CAST({n} AS integer)", "abs({i})", "(CAST({i} AS bigint) * 3)",
		"({i} / -3)", "({i} / nullif({i}, 0))", "extract(quarter FROM {d})", "extract(week FROM {m})",
		"extract(hour FROM {m})", "extract(dow FROM {d})", "strpos({s}, 'b')",
	},
	'n': {"({n} + {i})", "({n} * (1 - {n}))", "({i} - {n})", "round({n}, 1)", "({n} / 4)",
		"CAST({i} AS decimal(30,2))", "round({n} / 7, 2)", "({i} / nullif({n}, 0))"},
	'f': {"({f} / 4)", "CAST({n} AS float)", "({f} * 2)", "({f} + {i})"},
	's': {"lower({s})", "({s} || {s})", "CAST({i} AS varchar)", "substr({s}, 1, 1)",
		"substr({s}, 2)", "btrim({s})", "to_char({m}, 'YYYY-MM')"},
	'd': {"CAST({m} AS date)", "CAST({d} + INTERVAL '1' DAY AS date)"},
	'm': {
		"date_trunc('day', {m})", "({m} + INTERVAL '5 hours')", "date_trunc('year', {m})", "date_trunc('quarter', {d})",
		"date_trunc('month', {d})", "date_trunc('week', {m})", "date_trunc('hour', {m})", "date_trunc('minute', {m})",
		"date_bin('30 minutes', {m}, '2001-01-01')",
	},
	'b': {
		"({b} AND {b})", "({b} OR {b})", "(NOT {b})", "({*} IS NULL)", "({*} IS NOT NULL)", "({*} = {=})",
		"({*} = {=})", "({*} <> {=})", "({*} < {=})", "({=} <= {*})", "({*} = {*})", "({*} > {*})",
		"({*} IN ({=}, {=}, {=}))", "({*} NOT IN ({=}, {=}))", "({*} NOT IN ({=}, NULL))", "({*} BETWEEN {=} AND {=})",
		"({*} IS DISTINCT FROM {*})", "({i} = {n})", "({f} >= {n})", "({d} < {m})",
		"({s} LIKE 'a%')", "({s} NOT LIKE '%b')", "({s} LIKE '_')", "({s} ILIKE 'A%')", "({d} >= '2000-01-01')",
		"({m} < '2024-02-29 22:00:00')", "({i} = '7')", "({i} > 1.5)", "({i} - 2 < 0)",
		"({s} ILIKE '%Ä%')", "({s} NOT ILIKE 'S_')", `({s} LIKE 'a\_%')`, "(lower({s}) = 'a')",
		"({*} = ANY(ARRAY[{=}, {=}]))", "({i} = ANY(ARRAY[1, 7, NULL]))", "({*} IS DISTINCT FROM {=})",
	},
}

func (g *generator) expr(kind byte, from []string, depth int) string {
	switch dice := g.IntN(20); {
	case kind == 'b' && dice < 3 && depth > 0:
		return g.nested(from, depth)
	case kind == 'b' && depth <= 0:
		return g.fill(g.of(forms[kind][3:]...), g.kind(), from, 0)
	case kind == 'b':
		return g.fill(g.of(forms[kind]...), g.kind(), from, depth)
	case depth <= 0 || dice < 12:
		return g.of(from...) + "." + g.of(kindsOf[kind]...)
	case dice < 15:
		return g.fill(g.of("coalesce({*}, {=})", "coalesce({*}, {*})", "CASE WHEN {b} THEN {*} ELSE {=} END",
			"CASE WHEN {b} THEN {*} END", "nullif({*}, {=})"), kind, from, depth)
	}
	return g.fill(g.of(forms[kind]...), kind, from, depth)
}

func (g *generator) nested(outer []string, depth int) string {
	table, alias := g.table(depth - 1)
	kind := g.kind()
	inner := []string{alias}
	this := g.expr(kind, outer, 0)
	that := g.expr(kind, inner, 0)
	filter := g.of("true", g.expr('b', inner, 0))
	return fmt.Sprintf(g.of(
		"(%s IN (SELECT %s FROM %s WHERE %s))", "(%s NOT IN (SELECT %s FROM %s WHERE %s))",
		"(%s >= (SELECT max(%s) FROM %s WHERE %s))", "(%s >= (SELECT %s FROM %s WHERE %s ORDER BY 1 LIMIT 1))",
		"(%s <= (SELECT max(%s) FROM %s WHERE %s AND id = "+outer[0]+".i))",
		"EXISTS (SELECT 1 FROM %[3]s WHERE %[1]s = %[2]s AND %[4]s)",
		"(NOT EXISTS (SELECT 1 FROM %[3]s WHERE %[1]s = %[2]s AND %[4]s))",
		"(1 < (SELECT count(*) FROM %[3]s WHERE %[1]s = %[2]s AND %[4]s))",
	), this, that, table, filter)
}

func (g *generator) table(depth int) (sql, alias string) {
	g.aliases++
	alias = "t" + strconv.Itoa(g.aliases)
	switch dice := g.IntN(20); {
	case dice < 2:
		return g.of("everywhere", "paired") + " " + alias, alias
	case dice < 5 && depth > 0:
		return "(" + g.rows(depth) + ") " + alias, alias
	case dice < 7 && depth > 0:
		return "((" + g.rows(depth) + ") " +
			g.of("UNION ALL", "UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT") + " (" +
			g.rows(depth) + ")) " + alias, alias
	}
	return g.of(g.home, g.home, g.home, g.of("pg", "maria", "my", "lite", "duck", "files")) + g.of(".a ", ".b ") +
		alias, alias
}

// rows is a subquery with the columns of a table.
func (g *generator) rows(depth int) string {
	from, aliases := g.from(depth - 1)
	grouped := g.IntN(5) == 0
	key := g.of("s", "i", "c")
	items := lists.Join([]string{"i:id", "i:i", "i:u", "n:n", "f:f", "s:s", "s:c", "d:d", "m:m", "m:z"}, ", ",
		func(column string) string {
			value := g.of(aliases...) + "." + column[2:]
			switch {
			case grouped && column[2:] == key:
				value = aliases[0] + "." + key
			case grouped:
				value = g.of("min(", "max(") + value + ")"
			case g.IntN(8) == 0:
				value = g.of(g.expr(column[0], aliases, 1), g.constant(column[0]))
			}
			return value + " AS " + column[2:]
		})
	if grouped {
		return "SELECT " + items + from + " GROUP BY " + aliases[0] + "." + key
	}
	return "SELECT " + g.of("", "", "", "DISTINCT ") + items + from +
		g.of("", "", "", " ORDER BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 LIMIT 9")
}

func (g *generator) from(depth int) (sql string, aliases []string) {
	sql, alias := g.table(depth)
	for aliases = []string{alias}; len(aliases) <= depth+1 && len(aliases) < 3 &&
		g.IntN(5) < 2; aliases = append(aliases, alias) {
		var table string
		table, alias = g.table(depth - 1)
		kind := "iiiissdn"[g.IntN(8)]
		on := g.expr(kind, aliases, 0) + " = " + g.expr(kind, []string{alias}, 0) +
			g.of("", "", " AND "+g.expr('b', append(aliases, alias), 0))
		sql += g.of(" JOIN ", " JOIN ", " JOIN ", " LEFT JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN ") + table +
			" ON " + on
	}
	return " FROM " + sql + g.of("", " WHERE "+g.expr('b', aliases, depth),
		" WHERE "+g.expr('b', aliases, 0)+" AND "+g.expr('b', aliases, depth)), aliases
}

// query has a whole order if it has any.
func (g *generator) query() (sql string, ordered bool) {
	from, aliases := g.from(g.IntN(3))
	var items []string
	for range g.IntN(3) {
		items = append(items, g.expr(g.kind(), aliases, g.IntN(3)))
	}
	if g.IntN(2) == 0 {
		if items != nil {
			from += " GROUP BY " + g.of(strings.Join(items, ", "),
				"ROLLUP ("+strings.Join(items, ", ")+")")
		}
		for range 1 + g.IntN(3) {
			items = append(items, g.fill(g.of("count(*)", "count({*})", "count(DISTINCT {*})", "min({*})", "max({*})",
				"sum({i})", "sum({n})", "sum({f})", "sum(DISTINCT {i})", "avg({i})",
				"avg({n})", "stddev({i})", "var_pop({n})",
				"round(stddev_pop({f})::numeric, 3)",
				"count(*) FILTER (WHERE {b})", "sum(CASE WHEN {b} THEN {n} ELSE 0 END)"),
				g.kind(), aliases, g.IntN(3)))
		}
		from += g.of("", "", "", " HAVING count(*) > 1", g.fill(" HAVING max({*}) > {=}", g.kind(), aliases, 0))
	} else {
		items = append(items, g.expr(g.kind(), aliases, 0))
		if g.IntN(10) == 0 {
			items = append(items, g.fill(g.of("rank() OVER (ORDER BY {*})", "count(*) OVER (PARTITION BY {*})", "{b}",
				"sum({n}) OVER (PARTITION BY {s} ORDER BY {*} DESC)"),
				g.kind(), aliases, 1))
		}
	}
	if ordered = g.IntN(2) == 0; ordered {
		from += " ORDER BY " + lists.Join(g.Perm(len(items)), ", ", func(i int) string {
			return strconv.Itoa(i+1) + g.of("", " DESC") + g.of("", "", " NULLS FIRST")
		}) + g.of("", " LIMIT 4", " LIMIT 3 OFFSET 2")
	}
	return "SELECT " + g.of("", "", "", "DISTINCT ") + strings.Join(items, ", ") + from, ordered
}

// report is a query over a join by plain columns, of the shapes that can be grouped or limited before the join.
func (g *generator) report() (sql string, ordered bool) {
	table := func() string { return g.of("pg", "pg", "maria", "my", "lite", "duck", "files") + g.of(".a", ".b") }
	first := g.of(table(), table(), table(), "everywhere")
	left, right, both := []string{"l"}, []string{"r"}, []string{"l", "r"}
	from := " FROM " + first + " l" + g.of(" LEFT JOIN ", " LEFT JOIN ", " JOIN ") + table() + " r ON " +
		g.of("l.i = r.id", "l.id = r.i", "l.u = r.i", "l.s = r.s", "l.id = r.id") +
		g.of("", "", " AND "+g.expr('b', right, 0), " AND "+g.expr('b', both, 0)) +
		g.of("", "", "", " LEFT JOIN "+table()+" x ON x.id = r.u", " WHERE "+g.expr('b', left, 0),
			" WHERE "+g.expr('b', both, 0))
	order := g.of("", " DESC") + g.of("", " NULLS FIRST", " NULLS LAST")
	limit := g.of(" LIMIT 1", " LIMIT 3", " LIMIT 2 OFFSET 1", " LIMIT 25")
	sorted := "l." + g.of("i", "n", "d", "m", "s", "id")
	switch g.IntN(8) {
	case 0:
		return "SELECT l.id, l.c FROM " + table() + " l" + g.of("", " WHERE "+g.expr('b', left, 0)) +
			" ORDER BY " + sorted + order + ", l.id" + limit, true
	case 1:
		return "SELECT DISTINCT ON (l.s) l.s, l.id FROM " + table() + " l ORDER BY l.s, " +
			sorted + order + ", l.id", true
	case 2, 3:
		return "SELECT " + sorted + ", l.id" + from + " ORDER BY 1" + order + ", 2" + limit, true
	}
	key := g.expr(g.kind(), both, g.IntN(2))
	measured := []string{g.of(both...)}
	aggregate := func() string {
		return g.fill(g.of("count(*)", "count({*})", "sum({i})", "sum({n})", "avg({n})", "max({*})", "sum(1)",
			"count(*) FILTER (WHERE {b})", "sum({i}) FILTER (WHERE {b})", "count(DISTINCT {*})"),
			g.kind(), measured, 1+g.IntN(2))
	}
	return "SELECT " + key + ", " + aggregate() + ", " + aggregate() + from + " GROUP BY " +
		g.of("1", "1", "ROLLUP (1)"), false
}

// rounded has numbers with 12 digits and without their scale, and characters without their padding. A sum of floats
// depends on the order of its terms, and which of 1.0 and 1.00 stands for both is left to the plan.
func (r result) rounded() result {
	headings := strings.Split(r[0], " | ")
	return lists.Map(r, func(line string) string {
		cells := strings.Split(line, " | ")
		for col, cell := range cells {
			_, oid, _ := strings.Cut(headings[col], ":")
			f, err := strconv.ParseFloat(cell, 64)
			switch {
			case oid == strconv.Itoa(pgtype.BPCharOID):
				cells[col] = strings.TrimRight(cell, " ")
			case err == nil && (oid == strconv.Itoa(pgtype.Float8OID) || oid == strconv.Itoa(pgtype.NumericOID)):
				cells[col] = strconv.FormatFloat(f+0, 'g', 12, 64)
			}
		}
		return strings.Join(cells, " | ")
	})
}

// forJudge hides the conditions of a ROLLUP from PostgreSQL's planner. That leaves a key out of ORDER BY and DISTINCT
// if WHERE sets it equal to a constant, although ROLLUP makes it NULL in some rows.
func forJudge(sql string) string {
	if !strings.Contains(sql, "ROLLUP") {
		return sql
	}
	return strings.ReplaceAll(sql, " WHERE ", " WHERE random() < 0 OR ")
}

func TestPushDownChangesNoAnswer(t *testing.T) {
	t.Parallel()
	j := newJudge(t)
	r := newRig(t, awkwardLocations(t, j))
	const columns = "SELECT id, i, u, n, f, s, c, d, m, z FROM "
	views := map[string]View{
		"everywhere": {Query: columns + "pg.a UNION ALL " + columns + "maria.b UNION ALL " + columns +
			"duck.b WHERE id < 9"},
		"paired": {
			Query: "SELECT e.id, e.i, b.u, e.n, b.f, e.s, b.c, b.d, e.m, b.z FROM everywhere e LEFT " +
				"JOIN pg.b b ON b.id = e.i",
		},
	}
	r.define(views)
	for _, name := range slices.Sorted(maps.Keys(views)) {
		j.set("CREATE VIEW " + name + " AS " + views[name].Query)
	}
	var refused, narrowed, failed uint64
	for seed := *firstSeed; seed < *firstSeed+*seeds && failed < 8; seed++ {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		g.home = g.of("pg", "pg", "maria", "my", "lite", "duck")
		write := g.query
		if seed%4 == 0 {
			write = g.report
		}
		sql, ordered := write()
		want, refusal := j.answer(forJudge(sql))
		if refusal != nil { // as when a sum overflows
			refused++
			t.Logf("%d: %.150v", seed, refusal)
			continue
		}
		var moved []int64
		for _, plain := range []bool{false, true} {
			request := asking(sql)
			request.Plain = plain
			got, err := r.try(t.Context(), request)
			moved = append(moved, got.moved())
			if err != nil {
				failed++
				t.Errorf("-seed %d, plain %v: %s\n%s", seed, plain, sql, explained(err))
			} else if difference := got.result().rounded().difference(want.rounded(), ordered); difference != "" ||
				got.Notes != nil {
				failed++
				t.Errorf("-seed %d, plain %v: %s\n%q\n%s\n%s", seed, plain, sql, got.Notes, got.plan(), difference)
			}
		}
		if moved[0] < moved[1] {
			narrowed++
		}
	}
	if refused > *seeds/10 || narrowed < *seeds/2 {
		t.Errorf("of %d queries, %d were refused, and only %d moved fewer rows", *seeds, refused, narrowed)
	}
}
