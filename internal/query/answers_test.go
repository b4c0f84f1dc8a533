package query

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/query/datum"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
	"github.com/millrace/millrace/internal/testenv"
)

// judge is a PostgreSQL database whose text sorts as a query's does.
type judge struct {
	*testenv.DB
	t    testing.TB
	conn *pgconn.PgConn
}

func newJudge(t *testing.T) judge {
	server := testenv.Shared(t, 0)
	name := strings.ToLower(t.Name())
	admin := server.Admin(t)
	admin.Exec("CREATE DATABASE " + name + " TEMPLATE template0 ENCODING UTF8 LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'")
	conn, err := pgconn.Connect(t.Context(), server.URL(name))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	j := judge{admin.Via(server.URL(name)), t, conn}
	j.set("SET DateStyle = ISO, MDY; SET IntervalStyle = postgres; SET bytea_output = hex; SET " +
		"extra_float_digits = 1; " +
		"SET lc_monetary = 'C'; SET lc_numeric = 'C'; SET lc_time = 'C'; SET TimeZone = UTC; SET jit = off")
	return j
}

func (j judge) set(sql string) {
	_, err := j.conn.Exec(j.t.Context(), sql).ReadAll()
	must(j.t, err)
}

// result has a line for the names and types of the columns, and one for each row.
type result []string

// firstUserOID is the first of the types that differ from database to database.
const firstUserOID = 16000

func heading(name string, oid uint32) string { return fmt.Sprint(name, ":", min(oid, firstUserOID)) }

func (j judge) answer(sql string) (result, error) {
	reader := j.conn.ExecParams(j.t.Context(), sql, nil, nil, nil, nil)
	lines := result{lists.Join(reader.FieldDescriptions(), " | ", func(f pgconn.FieldDescription) string {
		return heading(f.Name, f.DataTypeOID)
	})}
	for reader.NextRow() {
		lines = append(lines, lists.Join(reader.Values(), " | ", func(v []byte) string {
			if v == nil {
				return testenv.Null
			}
			return string(v)
		}))
	}
	_, err := reader.Close()
	return lines, err
}

// result returns an answer as the SQL port would send it.
func (a answer) result() result {
	var headings []string
	for col, c := range a.columns {
		t := datum.TypeOf(c)
		headings = append(headings, heading(c.Name, t.OID()))
		for _, row := range a.rows {
			if amount, err := datum.ParseNumeric(row[col]); t.Is(datum.Money) && err == nil {
				row[col] = datum.Format(t, amount, datum.Session{})
			}
		}
	}
	return append(result{strings.Join(headings, " | ")},
		lists.Map(a.rows, func(row []string) string { return strings.Join(row, " | ") })...)
}

// difference describes the first cells in which an answer differs from the right one, or is empty.
func (r result) difference(want result, ordered bool) string {
	if !ordered {
		r, want = slices.Clone(r), slices.Clone(want)
		slices.Sort(r[1:])
		slices.Sort(want[1:])
	}
	if len(r) != len(want) {
		return fmt.Sprintf(" got: %.600q\nwant: %.600q", r, want)
	}
	var differences []string
	for line := range r {
		got, right := strings.Split(r[line], " | "), strings.Split(want[line], " | ")
		for col := 0; col < len(right) && len(differences) < 6; col++ {
			if len(got) != len(right) {
				return fmt.Sprintf(" got: %s\nwant: %s", r[line], want[line])
			}
			if got[col] != right[col] {
				differences = append(differences,
					fmt.Sprintf("line %d, column %d: got %q, want %q", line, col+1, got[col], right[col]))
			}
		}
	}
	return strings.Join(differences, "\n")
}

// explained adds what the engine has said to an error.
func explained(err error) string {
	return fmt.Sprintf("%v\n%.600s", err, queryapi.SQLErrorOf(err).EngineMessage)
}

func queriesIn(t testing.TB, file string) []string {
	text, err := os.ReadFile(file)
	must(t, err)
	isQuery := func(line string) bool { return line != "" && !strings.HasPrefix(line, "--") }
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return !isQuery(line) })
}

func TestAnswersArePostgreSQLs(t *testing.T) {
	t.Parallel()
	j := newJudge(t)
	setup, err := os.ReadFile("testdata/setup.sql")
	must(t, err)
	j.set(string(setup))
	r := newRig(t, map[string]*testenv.DB{"pg": j.DB})
	for _, sql := range queriesIn(t, "testdata/answers.sql") {
		for _, zone := range []string{"UTC", "America/New_York"} {
			j.set("SET TimeZone = '" + zone + "'")
			want, refusal := j.answer(sql)
			request := asking(sql)
			request.Plain = zone != "UTC"
			request.Session.Changed = map[string]string{pgcatalog.TimeZone: zone, pgcatalog.SearchPath: "pg"}
			got, err := r.try(t.Context(), request)
			var fault string
			switch {
			case refusal != nil && err == nil:
				fault = fmt.Sprintf("got %s, want %v", got, refusal)
			case refusal != nil:
				var want *pgconn.PgError
				state := queryapi.SQLErrorOf(err).State
				if !errors.As(refusal, &want) || string(state) != want.Code {
					fault = fmt.Sprintf("got %s %s, want %v", state, explained(err), refusal)
				}
			case err != nil:
				fault = explained(err)
			case got.Notes != nil:
				fault = got.Notes[0]
			default:
				fault = got.result().difference(want, strings.Contains(sql, "order by"))
			}
			if fault != "" {
				t.Errorf("%s in %s\n%s", sql, zone, fault)
				break
			}
		}
	}
}

func TestWhatWouldGetAnotherAnswerIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	for sql, cause := range map[string]string{
		"SELECT CASE floor(random() * 2) WHEN 0 THEN 'a' WHEN 1 THEN 'b' END": "a random value as the operand of CASE",
		"SELECT floor(random() * 2) IN (0, 1)":                                "the operand of IN",
		"SELECT nullif(floor(random() * 2), 0)":                               "the operand of NULLIF",
		"SELECT substring('https' FROM '(http|ftp|https)(.*)')":               "alternatives that can begin alike",
		"SELECT 'a' ~ '[[.a.]]'":                                              "a collating element",
		`SELECT "name of regclass"(1)`:                                        "does not exist",
	} {
		r.refuses(asking(sql), cause)
	}
}

// DuckDB's threads race to report a failure, and one that was only interrupted by it does not know the cause.
func TestAFailureFarIntoAnAnswerHasItsCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	for range 20 {
		r.refuses(asking("SELECT i / (i - 100000) FROM generate_series(1, 200000) AS t(i)"), "division by zero")
	}
}
