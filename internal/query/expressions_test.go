package query

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/testenv"
)

// sorts has, for each sort of expression, the types of its columns, their values, and its forms. In a form, {name} is
// an expression of a sort, and <a|b> one of some words.
var sorts = map[string]struct{ types, values, forms []string }{
	"int": {
		[]string{"int2", "int4", "int8"},
		[]string{"0", "1", "2", "3", "-1", "-7", "12", "100", "999"},
		[]string{
			"({int} <+|-|*|/|%|&> {int})", "abs({int})", "length({text})", "strpos({text}, {text})",
			"({date} - {date})",
			"{num}::int8", "{float}::int8", "{bool}::int", "cardinality({ints})", "({ints})[{small}]", "scale({num})",
			"array_position({ints}, {small})", "ascii({text})",
		},
	},
	"small": {[]string{"int4"}, []string{"0", "1", "2", "3", "-1", "-2", "5"}, []string{"({small} <+|-> {small})"}},
	"num": {
		[]string{"numeric(9,2)", "numeric(20,6)", "numeric"},
		[]string{"0", "1", "0.5", "-0.5", "1.005", "2.50", "-7.25", "99999.99", "0.000123", "12345.678", "3.0"},
		[]string{
			"({num} <+|-|*|/|%> {num})", "({num} <+|-|*|/> {int})", "({int} <-|*|/> {num})", "{int}::numeric",
			"(- {num})",
			"<round|trunc>({num}, {small})", "<round|trunc>({num}, <0|1|2|4>)",
			"<round|trunc|floor|ceil|abs|sign>({num})",
			"{num}::numeric(<12,1|30,8|7,0>)", "{float}::numeric", "sqrt(abs({num}))", "<ln|log>(abs({num}) + 0.1)",
			"exp({num} % 5)", "power({num}, <2|3|-1>)", "power(abs({num}), <0.5|1.25>)", "trim_scale({num})",
			"extract(<year|quarter|month|week|day|dow|isodow|doy|isoyear|decade|century|epoch> from {date})",
			"extract(<year|month|week|day|hour|minute|second|milliseconds|dow|epoch> from <{stamp}|{moment}>)",
			"extract(<year|month|day|hour|minute|second|epoch> from {span})",
		},
	},
	"float": {
		[]string{"float8", "float4"},
		[]string{"0", "1", "0.1", "-2.5", "3.5", "1e10", "1e-7", "123456.789"},
		[]string{
			"({float} <+|-|*|/> <{float}|{num}|{int}>)", "<round|trunc|floor|ceil|abs|sign|cbrt>({float})",
			"sqrt(abs({float}))",
			"<{num}|{int}|{float}>::<float8|float4>", "date_part('<epoch|second|day>', <{stamp}|{span}>)",
			"({float} ^ 2)",
		},
	},
	"text": {
		[]string{"text", "varchar(20)", "char(6)"},
		[]string{"''", "' a'", "'a '", "'Ab'", "'b_c'", "'50%'", "'ß'", "'Éé'", "'😀x'", "'a,b'", `'a\b'`, "'it''s'",
			"'12'"},
		[]string{
			"({text} || <{text}|{num}|{bool}|{moment}>)", "<upper|lower|initcap|btrim|ltrim|rtrim|reverse|md5>({text})",
			"<left|right|substr|lpad|rpad|repeat>({text}, {small})", "substr({text}, {small}, {small})",
			"<replace|translate>({text}, {text}, {text})", "<btrim|ltrim>({text}, {text})",
			"split_part({text}, {text}, {small})",
			"concat({text}, <{int}|{num}|{float}|{bool}|{span}|{ints}>)", "{text}::<varchar(2)|char(3)>",
			"<{int}|{num}|{float}|{bool}|{date}|{stamp}|{moment}|{span}|{ints}|{json}>::text",
			"({json} ->> <'a'|'b'|0|-1>)",
			"to_char(<{stamp}|{moment}>, '<YYYY-MM-DD HH24:MI:SS.US OF|FMDay FMDDth Mon YY|IYYY IW ID Q DDD HH12 am>')",
			"to_char(<{num}|{int}>, '<9999999.99|FM9999990.0999|S9,999,999|0000000.0MI|FM9,999,999.00>')",
			`regexp_replace({text}, '<\w|[a-z]+|^\s*|(.)$|b?>', '<x|[\&]|\1>', '<g|i|>')`,
			"array_to_string({ints}, {text})", "jsonb_typeof({json})", "({json} #>> '<{b,1}|{1}>')",
			"to_char(<{stamp}|{moment}>, '<YYYY-MM|IYYY-IW|YYYY-MM-DD HH24:MI>')",
		},
	},
	"date": {
		[]string{"date"},
		[]string{"'2024-02-29'", "'2023-01-01'", "'2024-12-30'", "'1969-12-31'", "'2024-03-31'", "'2000-01-31'"},
		[]string{"({date} <+|-> {small})", "<{stamp}|{moment}>::date"},
	},
	"stamp": {
		[]string{"timestamp"},
		[]string{
			"'2024-03-10 02:30'", "'2024-11-03 01:30'", "'2024-01-31 23:59:59.999999'", "'1969-07-20 20:17:40.5'",
			"'2021-01-03'", "'2024-10-06 02:15'",
		},
		[]string{
			"(<{stamp}|{date}> <+|-> {span})", "<{date}|{moment}>::timestamp", "{stamp}::timestamp(<0|3>)",
			"date_trunc('<year|quarter|month|week|day|hour|minute|second>', {stamp})",
			"({moment} AT TIME ZONE '<UTC|Europe/London|Asia/Kathmandu|EST|-03>')",
			"date_bin('<1 hour|7 days|90 seconds>', {stamp}, <{stamp}|'2024-11-04'>)",
		},
	},
	"moment": {
		[]string{"timestamptz"},
		[]string{
			"'2024-03-10 06:59:59+00'", "'2024-11-03 05:30+00'", "'2024-11-03 06:30+00'",
			"'2024-01-01 00:00:00.25+05:30'",
			"'1965-06-01 12:00+00'", "'2024-04-06 14:45+00'",
		},
		[]string{
			"({moment} <+|-> {span})", "<{date}|{stamp}>::timestamptz",
			"({stamp} AT TIME ZONE '<America/New_York|CET>')",
			"date_trunc('<year|month|week|day|hour>', <{moment}|{date}>)", "to_timestamp({int})",
			"date_bin('<15 minutes|1 day>', {moment}, '2024-11-04')",
		},
	},
	"span": {
		[]string{"interval"},
		[]string{"'0'", "'1 day'", "'24 hours'", "'1 mon'", "'30 days'", "'-1 mon 2 days'", "'1 year -00:00:00.5'",
			"'90 min'"},
		[]string{
			"({span} <+|-> {span})", "({span} <*|/> <{small}|0.3|1.5>)", "(- {span})", "({stamp} - {stamp})",
			"({moment} - {moment})", "age({stamp}, {stamp})", "age({moment}, {moment})",
			"<justify_days|justify_hours|justify_interval>({span})", "date_trunc('<year|day|hour>', {span})",
		},
	},
	"ints": {
		[]string{"int4[]"},
		[]string{"'{}'", "'{1}'", "'{1,2,3}'", "'{2,NULL}'", "'{3,3}'"},
		[]string{
			"({ints} || <{ints}|{small}>)", "ARRAY[{small}, {small}]", "({ints})[{small}:{small}]",
			"array_remove({ints}, {small})",
		},
	},
	"json": {
		[]string{"jsonb"},
		[]string{`'{"a": 1.0, "b": [1, "x"]}'`, `'{"a": 1}'`, `'[1, {"a": null}]'`, `'"a"'`, "'null'", "'1'", "'[]'",
			"'true'"},
		[]string{
			"({json} -> <'a'|'b'|0|1>)", "({json} || {json})", "to_jsonb(<{num}|{text}|{moment}|{ints}|{float}>)",
			"jsonb_build_object('a', {json}, 'k', {int})", "({json} #> '<{b,1}|{1,a}|{}>')",
			"jsonb_strip_nulls({json})",
		},
	},
	"bool": {
		[]string{"bool"},
		[]string{"true", "false"},
		[]string{
			"({bool} <AND|OR> {bool})", "(NOT {bool})", "({same} <=|!=|OP1|OP2|IS DISTINCT FROM> {same})",
			"({same} IS NULL)",
			"({same} <=|!=|OP1|OP2> {same})", "({same} <IN|NOT IN> ({same}, {same}))",
			"({same} BETWEEN {same} AND {same})",
			"(<{int}|{num}|{float}> <=|OP1> <{int}|{num}|{float}>)",
			"(<{date}|{stamp}|{moment}> OP2 <{date}|{stamp}|{moment}>)",
			`({text} <LIKE|ILIKE|NOT LIKE> '<a%|_|%\_%|%b|%\%|é_>')`, `({text} <~|~*|!~> '<^a|\d+|[[:alpha:]]{2}|\W>')`,
			"({small} <=|OP1|!=> <ANY|ALL> ({ints}))", "({ints} <CONTAINS|&&> {ints})", "({json} CONTAINS {json})",
			"({json} ? 'a')", "({json} ?& '<{a,b}|{}>')", `({json} CONTAINS '<{"a": 1}|[1]|1>')`,
		},
	},
}

var (
	sortNames = slices.Sorted(maps.Keys(sorts))
	anyForms  = []string{
		"coalesce({same}, {same})", "CASE WHEN {bool} THEN {same} ELSE {same} END", "nullif({same}, {same})",
		"<greatest|least>({same}, {same})",
	}
	choice  = regexp.MustCompile(`<([^<>]*\|[^<>]*)>`)
	operand = regexp.MustCompile(`\{([a-z]+)\}`)
	// operators are those that cannot be written in a choice.
	operators = strings.NewReplacer("OP1", "<", "OP2", ">=", "CONTAINS", "@>")
)

// expression returns one of a sort, over the table that fillSorts makes.
func (g *generator) expression(sort string, depth int) string {
	s := sorts[sort]
	form := g.of(s.forms...)
	same := g.of(sortNames...)
	switch dice := g.IntN(10); {
	case (depth == 0 || dice < 2) && g.IntN(4) == 0:
		return "(" + g.of(s.values...) + ")::" + g.of(s.types...)
	case depth == 0 || dice < 2:
		return fmt.Sprint(sort, "_", g.IntN(len(s.types)))
	case dice < 4:
		form, same = g.of(anyForms...), sort
	}
	form = choice.ReplaceAllStringFunc(form, func(words string) string {
		return g.of(strings.Split(words[1:len(words)-1], "|")...)
	})
	return "(" + operand.ReplaceAllStringFunc(operators.Replace(form), func(name string) string {
		return g.expression(strings.Replace(name[1:len(name)-1], "same", same, 1), depth-1)
	}) + ")"
}

// fillSorts makes a table with a column for each type of each sort.
func fillSorts(j judge) {
	g := generator{Rand: rand.New(rand.NewPCG(1, 1))}
	var columns []string
	rows := make([]string, 12)
	for _, sort := range sortNames {
		for i, native := range sorts[sort].types {
			columns = append(columns, fmt.Sprint(sort, "_", i, " ", native))
			for id := range rows {
				rows[id] += ", " + g.of(append([]string{"NULL"}, sorts[sort].values...)...)
			}
		}
	}
	j.set("CREATE TABLE sorts (id int PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
	for id, row := range rows {
		j.set(fmt.Sprintf("INSERT INTO sorts VALUES (%d%s)", id, row))
	}
}

func TestExpressionsGivePostgreSQLsValues(t *testing.T) {
	t.Parallel()
	j := newJudge(t)
	fillSorts(j)
	r := newRig(t, map[string]*testenv.DB{"pg": j.DB})
	var compared, failed uint64
	for seed := *firstSeed; seed < *firstSeed+*seeds && failed < 25; seed++ {
		g := generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		depths := []int{1, 2, 3}
		if seed%2 == 0 { // a source is sent the items only if it can run all of them
			depths = []int{1 + g.IntN(2)}
		}
		items := lists.Map(depths, func(depth int) string { return g.expression(g.of(sortNames...), depth) })
		sql := "SELECT " + strings.Join(items, ", ") + " FROM sorts ORDER BY id"
		zone := g.of("UTC", "UTC", "America/New_York", "Australia/Lord_Howe")
		j.set("SET TimeZone = '" + zone + "'")
		want, refusal := j.answer(sql)
		request := asking(sql)
		request.Plain = len(depths) > 1 && g.IntN(2) == 0
		request.Session.Changed = map[string]string{pgcatalog.TimeZone: zone, pgcatalog.SearchPath: "pg"}
		got, err := r.try(t.Context(), request)
		var fault string
		switch {
		case refusal != nil: // whether an error is reached may depend on the plan, also in PostgreSQL
		case queryapi.SQLErrorOf(err).State == queryapi.Unsupported && queryapi.SQLErrorOf(err).EngineMessage == "":
		case err != nil:
			fault = explained(err)
		default:
			compared++
			fault = got.result().difference(want, true) + strings.Join(got.Notes, "")
		}
		if fault != "" {
			failed++
			t.Errorf("-seed %d in %s, plain %v: %s\n%s", seed, zone, request.Plain, sql, fault)
		}
	}
	if compared < *seeds/2 {
		t.Errorf("only %d of %d answers were compared", compared, *seeds)
	}
}
