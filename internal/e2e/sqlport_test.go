package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/millrace/millrace/internal/testenv"
)

const portTables = `
CREATE TABLE orders (region text, id int, total numeric(10,2) NOT NULL, PRIMARY KEY (id, region));
INSERT INTO orders SELECT 'r' || i % 3, i, i FROM generate_series(1, 1000) i;
CREATE TABLE kinds (id int PRIMARY KEY, b bool, s int2, i int4, l int8, r float4, f float8, n numeric(30,6), t text,
	y bytea, d date, c time, ts timestamp, tz timestamptz, u uuid, j json);
INSERT INTO kinds VALUES
  (1, true, -32768, 2147483647, -9223372036854775808, 0.1, 0.1, -123456789012345678901234.000001, 'it''s \ "ü" 😀',
	'\x005c27ff', '2024-02-29', '23:59:59.999999',
    '2024-02-29 23:59:59.5', '2024-02-29 23:59:59.5+00', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, null]}'),
  (2, false, 0, 0, 0, 'NaN', '-Infinity', 0.000010, '', '', '0044-03-15 BC', '00:00', '0044-03-15 12:00 BC',
	'0044-03-15 12:00+00 BC', '00000000-0000-0000-0000-000000000000', 'null'),
  (3, true, 1, 1, 1, 3.4e38, 1e-300, 0, ' ', '\x41', 'infinity', '24:00', '-infinity', 'infinity', NULL, '"x"'),
  (4, NULL, NULL, NULL, NULL, NULL, NULL, 10000, NULL, NULL, '12345-01-01', NULL, '12345-01-01 01:02:03',
	'1969-12-31 23:59:59.999999+00', NULL, NULL);
CREATE TYPE state AS ENUM ('open', 'closed');
CREATE TABLE lines (order_id int, region text, item varchar(20), tags text[], state state, paid money, took interval,
	details jsonb, FOREIGN KEY (order_id, region) REFERENCES orders ON DELETE CASCADE);
COMMENT ON TABLE lines IS 'The parts of orders';
COMMENT ON COLUMN lines.item IS 'What was sold';
INSERT INTO lines VALUES (1, 'r1', E'a,"b"\t\\', '{a,"b c",NULL}', 'closed', 1234.5, '1 mon 2 hours', '{"a": 1.50}');
CREATE VIEW slow AS SELECT pg_sleep(600)::text AS woken;`

// sqlPort is a hub over a PostgreSQL database, shop, with the views big and private. Viewers may read only big.
type sqlPort struct {
	*hub
	shop *testenv.DB
	at   string
}

func startPort(t *testing.T, flags ...string) sqlPort {
	t.Parallel()
	p := sqlPort{shop: testenv.New(t, "postgres")}
	p.shop.Script(portTables)
	p.hub = startHub(t, append(flags, "--sql-listen", "127.0.0.1:0", "--config", (&hub{t: t}).file(fmt.Sprintf(`
locations:
  shop: {url: %q}
views:
  big:
    query: SELECT id, total FROM shop.public.orders WHERE total > 998
    readers: ["role:viewer"]
    cache: {mode: partial}
  private: {query: "SELECT region FROM shop.public.orders"}`, p.shop.URL)))...)
	p.at = regexp.MustCompile(`the SQL port is ([\d.:]+)`).FindStringSubmatch(p.stderr.String())[1]
	return p
}

func (p sqlPort) url(user, password string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/default", user, password, p.at)
}

func (p sqlPort) admin() string { return p.url("admin", testenv.Password) }

func (p sqlPort) connect(url string) *pgx.Conn {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), url)
	must(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// call uses the API as admin, and returns the token of the answer, if it has one.
func (p sqlPort) call(method, path, body string) string {
	p.t.Helper()
	request, _ := http.NewRequest(method, "http://"+p.address+"/api/v1/"+path, strings.NewReader(body))
	request.SetBasicAuth("admin", testenv.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(p.t, err)
	var answer struct{ Token, Detail string }
	_ = json.NewDecoder(response.Body).Decode(&answer) // or it has no body
	must(p.t, response.Body.Close())
	if response.StatusCode >= 300 {
		p.t.Fatal(response.Status, answer.Detail)
	}
	return answer.Token
}

// needsClient skips a test whose client is missing, unless CI is set.
func needsClient(t *testing.T, program string, files ...string) {
	_, err := exec.LookPath(program)
	for _, file := range files {
		_, missing := os.Stat(file)
		err = errors.Join(err, missing)
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
}

// drive runs a client far from UTC, and returns all that it has printed.
func drive(t *testing.T, program string, args ...string) string {
	t.Helper()
	c := exec.CommandContext(t.Context(), program, args...)
	c.Env = append(os.Environ(), "TZ=Asia/Kolkata", "LC_ALL=C.UTF-8")
	out, err := c.CombinedOutput()
	if err != nil {
		t.Errorf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func wantAnswer(t *testing.T, conn *pgx.Conn, want, sql string, args ...any) {
	t.Helper()
	rows, _ := conn.Query(t.Context(), sql, args...)
	got, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() })
	if err != nil || fmt.Sprint(got) != want {
		t.Errorf("%s\n got: %v %v\nwant: %s", sql, got, err, want)
	}
}

func wantState(t *testing.T, state string, err error) {
	t.Helper()
	if failure, is := errors.AsType[*pgconn.PgError](err); !is || failure.Code != state {
		t.Errorf("got %v, want the SQLSTATE %s", err, state)
	}
}

func tryOn(conn *pgx.Conn, sql string) error {
	_, err := conn.Exec(context.Background(), sql)
	return err
}

func TestSQLPortWithPsql(t *testing.T) {
	needsClient(t, "psql")
	p := startPort(t)
	for _, c := range [][2]string{
		{`\dt`, "shop.public|kinds|table|millrace\nshop.public|lines|table|millrace\n" +
			"shop.public|orders|table|millrace\n"},
		{`\dt "shop.public".o*`, "shop.public|orders|table|millrace\n"},
		{`\dv`, "public|big|view|millrace\npublic|private|view|millrace\nshop.public|slow|view|millrace\n"},
		{`\dn`, "public|millrace\nshop.public|millrace\n"},
		{`\l`, "default|millrace|UTF8|"},
		{`\d big`, "id|integer|||\ntotal|numeric(10,2)|||\n"},
		{`\d+ big`, "id|integer||||plain|\n"},
		{`\d+ orders`, "region|text||not null||plain|"},
		{`\d orders`, "region|text||not null|\nid|integer||not null|\ntotal|numeric(10,2)||not null|\n"},
		{
			`SET application_name = 'a;b'; SHOW application_name; SELECT ';' /* ; */, count(*)
				FROM shop.public.orders;;`,
			"SET\na;b\n;|1000\n",
		},
	} {
		got := drive(t, "psql", "-XAt", "-c", c[0], p.admin())
		if !strings.HasPrefix(got, c[1]) || strings.Contains(got, "NOTICE") {
			t.Errorf("%s\n got: %s\nwant: %s", c[0], got, c[1])
		}
	}
	got := drive(t, "psql", "-X", "-c", `\d "shop.public".orders`, "-c", "SELECT * FROM big", "-c", "SELECT * FROM big",
		p.admin())
	for _, want := range []string{
		`"orders_pkey" PRIMARY KEY, btree (id, region)`, "NOTICE:  big comes from its partial cache", "1000 | 1000.00",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the output lacks %q\n%s", want, got)
		}
	}
}

func TestSQLPortWithJDBC(t *testing.T) {
	const driver = "/usr/share/java/postgresql.jar"
	needsClient(t, "javac", driver)
	got := drive(t, "java", "-XX:TieredStopAtLevel=1", "-cp", driver, "testdata/sqlport/Client.java",
		"jdbc:postgresql://"+startPort(t).at+"/default", testenv.Password)
	want, err := os.ReadFile("testdata/sqlport/Client.txt")
	must(t, err)
	if got != string(want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// PostgreSQL itself is the judge of each value's bytes, as a result and as a parameter.
func TestSQLPortSpellsValuesAsPostgreSQL(t *testing.T) {
	p := startPort(t)
	source := p.connect(p.shop.URL)
	port := p.connect(p.admin())
	must(t, tryOn(source, "SET TimeZone = 'UTC'; SET DateStyle = ISO; SET IntervalStyle = postgres; "+
		"SET bytea_output = hex; SET extra_float_digits = 1"))
	const columns = "SELECT *, INTERVAL '14 months 3 days 04:05:06.7' AS v FROM "
	for _, format := range [][]int16{{pgx.TextFormatCode}, {pgx.BinaryFormatCode}} {
		want := source.PgConn().ExecParams(t.Context(), columns+"kinds ORDER BY id", nil, nil, nil, format).Read()
		got := port.PgConn().ExecParams(t.Context(), columns+
			"shop.public.kinds ORDER BY id", nil, nil, nil, format).Read()
		must(t, want.Err, got.Err)
		if len(got.Rows) != len(want.Rows) {
			t.Fatalf("%d rows", len(got.Rows))
		}
		for col, f := range want.FieldDescriptions {
			g := got.FieldDescriptions[col]
			if g.Name != f.Name || g.DataTypeOID != f.DataTypeOID || g.TypeModifier != f.TypeModifier {
				t.Errorf("got %+v, want %+v", g, f)
			}
			for row, values := range want.Rows {
				echo := port.PgConn().ExecParams(t.Context(), "SELECT $1", values[col:col+1], []uint32{f.DataTypeOID},
					format, format).Read()
				if echo.Err != nil {
					t.Errorf("%s %q: %v", f.Name, values[col], echo.Err)
					continue
				}
				for _, v := range [][]byte{got.Rows[row][col], echo.Rows[0][0]} {
					if !bytes.Equal(v, values[col]) || (v == nil) != (values[col] == nil) {
						t.Errorf("%s in format %d: got %q, want %q", f.Name, format, v, values[col])
					}
				}
			}
		}
	}
}

func TestSQLPortWithPgx(t *testing.T) {
	p := startPort(t)
	conn := p.connect(p.admin())
	rows, _ := p.connect(p.shop.URL).Query(t.Context(), "SELECT * FROM kinds WHERE id = 1")
	values, err := pgx.CollectOneRow(rows, func(row pgx.CollectableRow) ([]any, error) { return row.Values() })
	must(t, err)
	for i, name := range strings.Fields("id b s i l r f n t y d c ts tz u") {
		wantAnswer(t, conn, "[[1]]", "SELECT min(id) FROM shop.public.kinds WHERE "+name+" = $1", values[i])
	}
	wantAnswer(t, conn, "[[2]]", "SELECT count(*) FROM shop.public.orders WHERE total > $1", "998.999")
	wantAnswer(t, conn, "[[1] [4]]",
		"SELECT id FROM shop.public.orders WHERE id = ANY($1) AND region = ANY($2) ORDER BY id LIMIT $3",
		[]int32{1, 2, 4, 7}, []string{"r1", `a"\,`}, 2)
	wantAnswer(t, conn, `[[a"\, NULL <nil>]]`, "SELECT l[1], l[2], l[3] FROM (SELECT $1::text[] AS l)",
		[]*string{new(`a"\,`), new("NULL"), nil})
	wantAnswer(t, conn, "[[a 3]]", "SELECT $1, count(*) FROM shop.public.orders WHERE id < $2", "a", 4)
	wantAnswer(t, conn, "[[admin default public UTC]]",
		"SELECT current_user, current_database(), current_schema(), current_setting('timezone')")
	wantAnswer(t, conn, "[[true false true false true]]",
		"SELECT 'abc' ~ 'b', 'abc' !~ 'b', 'abc' ~* 'B', 'abc' SIMILAR TO 'b', 1 OPERATOR(pg_catalog.<) 2")
	wantAnswer(t, conn, "[[total 10 2 NO]]",
		"SELECT column_name, numeric_precision, numeric_scale, is_nullable FROM information_schema.columns "+
			"WHERE table_name = $1 AND data_type = 'numeric'", "orders")
	wantAnswer(t, conn, "[[3]]", "SELECT count(*) FROM pg_attribute WHERE attrelid = $1::regclass",
		"shop.public.orders")

	for sql, state := range map[string]string{
		"DELETE FROM shop.public.orders":           "25006",
		"CREATE TABLE t (a int)":                   "25006",
		"SELECT 1; DROP VIEW big":                  "25006",
		"COPY big FROM STDIN":                      "25006",
		"COPY big TO 'big.csv'":                    "25006",
		"SELEC 1":                                  "42601",
		"SELECT * FROM nothing":                    "42P01",
		"SELECT nothing FROM big":                  "42703",
		"SELECT nothing()":                         "42883",
		"SELECT 'a'::int":                          "22P02",
		"SELECT current_setting('temp_directory')": "42704",
		"SELECT * FROM pg_catalog.duckdb_tables":   "42P01",
		"SHOW temp_directory":                      "42704",
		"SET TIME ZONE 'Europe/Nowhere'":           "22023",
		"SET client_encoding TO LATIN1":            "0A000",
		"SET DateStyle = German":                   "0A000",
		"BEGIN ISOLATION LEVEL SERIALIZABLE":       "0A000",
	} {
		t.Run(sql, func(t *testing.T) { wantState(t, state, tryOn(conn, sql)) })
	}
	p.shop.Want("SELECT count(*) FROM orders", "1000")
	must(t, tryOn(conn, `SET TIME ZONE 'UTC'; SET DateStyle TO ISO, MDY; SET search_path = "$user", public;
		RESET ALL; BEGIN; SAVEPOINT a; -- nothing`))
	wantState(t, "42601", tryOn(conn, "SELEC"))
	wantState(t, "25P02", tryOn(conn, "SELECT 1"))
	must(t, tryOn(conn, "ROLLBACK TO a; SELECT 1; COMMIT"), conn.Ping(t.Context()), conn.DeallocateAll(t.Context()),
		tryOn(conn, "DISCARD ALL"))

	rows, _ = conn.Query(t.Context(),
		"SELECT CASE WHEN i < 900000 THEN i ELSE i / 0 END FROM generate_series(1, 1000000) AS t(i)")
	if !rows.Next() {
		t.Error("no row came before the error")
	}
	rows.Close()
	wantState(t, "22012", rows.Err())

	// A client must not read rows by the types that they had before.
	wantAnswer(t, conn, "[[1000]]", "SELECT max(id) FROM big")
	p.call("PUT", "hubs/default/views/big", `{"query": "SELECT 1.5::float AS id"}`)
	rows, _ = conn.Query(t.Context(), "SELECT max(id) FROM big")
	rows.Close()
	wantState(t, "0A000", rows.Err())
}

func TestSQLPortKeepsToGrants(t *testing.T) {
	p := startPort(t)
	refused := func(state, url string) {
		t.Helper()
		_, err := pgx.Connect(t.Context(), url)
		wantState(t, state, err)
	}
	p.call("PUT", "users/vera", `{"password": "verapassword"}`)
	refused("28P01", p.url("vera", "wrong"))
	refused("28P01", p.url("token", "wrong"))
	refused("28000", p.url("vera", "verapassword"))
	refused("3D000", p.admin()+"x")
	refused("0A000", p.admin()+"?bytea_output=escape")
	wantAnswer(t, p.connect(p.url("token", p.call("POST", "tokens", `{"name": "sql"}`))), "[[admin]]",
		"SELECT current_user")

	for state, lose := range map[string]string{"28000": "hubs/default/roles/vera", "28P01": "users/vera"} {
		p.call("PUT", "users/vera", `{"password": "verapassword"}`)
		p.call("PUT", "hubs/default/roles/vera", `{"role": "viewer"}`)
		vera := p.connect(p.url("vera", "verapassword"))
		wantAnswer(t, vera, "[[big]]",
			"SELECT table_name FROM information_schema.tables WHERE table_schema NOT IN ('pg_catalog', "+
				"'information_schema')")
		wantAnswer(t, vera, "[]", "SELECT attname FROM pg_attribute WHERE attname = 'region' UNION ALL "+
			"SELECT nspname FROM pg_namespace WHERE nspname ~ 'shop|cache'")
		wantState(t, "42501", tryOn(vera, "SELECT * FROM shop.public.orders"))
		wantState(t, "42501", tryOn(vera, "SELECT * FROM private"))
		wantAnswer(t, vera, "[[2]]", "SELECT count(*) FROM big")
		p.call("DELETE", lose, "")
		wantState(t, state, tryOn(vera, "SELECT count(*) FROM big"))
	}
}

func TestSQLPortTakesSCRAM(t *testing.T) {
	p := startPort(t)
	conn, err := net.Dial("tcp", p.at)
	must(t, err)
	defer func() { _ = conn.Close() }()
	client := pgproto3.NewFrontend(conn, conn)
	parameters := map[string]string{"user": "admin", "database": "default"}
	client.Send(&pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: parameters})
	must(t, client.Flush())
	request, err := client.Receive()
	must(t, err)
	if _, is := request.(*pgproto3.AuthenticationSASL); !is {
		t.Fatalf("the port asks for %T", request)
	}
	wantAnswer(t, p.connect(p.admin()), "[[admin]]", "SELECT current_user")
	_, err = pgx.Connect(t.Context(), p.url("admin", "wrong-password"))
	wantState(t, "28P01", err)
}

func TestSQLPortOverTLS(t *testing.T) {
	pem := filepath.Join(t.TempDir(), "tls.pem")
	must(t, testenv.Certificate(pem))
	p := startPort(t, "--tls-cert", pem, "--tls-key", pem)
	wantAnswer(t, p.connect(p.admin()+"?sslmode=verify-full&sslrootcert="+pem), "[[2]]", "SELECT count(*) FROM big")
	_, err := pgx.Connect(t.Context(), p.admin()+"?sslmode=disable")
	wantState(t, "28000", err)
}

// The hub has one place, so each query shows that the one before has given it up.
func TestSQLPortEndsQueries(t *testing.T) {
	p := startPort(t, "--query-concurrency", "1")
	const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() " +
		"AND wait_event = 'PgSleep'"
	conn := p.connect(p.admin())
	ended := make(chan error)
	sleep := func() {
		go func() { ended <- tryOn(conn, "SELECT * FROM shop.public.slow") }()
		p.shop.Await(sleeping, "1")
	}
	sleep()
	must(t, conn.PgConn().CancelRequest(t.Context()))
	wantState(t, "57014", <-ended)
	p.shop.Await(sleeping, "0")

	wantState(t, "57014", tryOn(conn, "SET LOCAL statement_timeout = '200ms'; SELECT * FROM shop.public.slow"))
	p.shop.Await(sleeping, "0")

	sleep()
	must(t, conn.PgConn().Conn().Close())
	if <-ended == nil {
		t.Error("a query outlived its connection")
	}
	p.shop.Await(sleeping, "0")

	stalled, _ := p.connect(p.admin()+"?statement_timeout=2s").Query(t.Context(),
		"SELECT * FROM generate_series(1, 10000000000)")
	if !stalled.Next() {
		t.Fatal(stalled.Err())
	}
	wantAnswer(t, p.connect(p.admin()), "[[1]]", "SELECT 1")
	stalled.Close()
	wantState(t, "57014", stalled.Err())

	conn = p.connect(p.admin())
	sleep()
	p.interrupt().exits(0)
	if <-ended == nil {
		t.Error("a query outlived its hub")
	}
}

func TestSQLPortThatIsTaken(t *testing.T) {
	t.Parallel()
	const usual = "127.0.0.1:4341"
	if taken, err := net.Listen("tcp", usual); err == nil {
		defer func() { _ = taken.Close() }()
	}
	args := []string{"hub", "--state", t.TempDir(), "--listen", "127.0.0.1:0"}
	(&pair{t: t}).launch("hub", append(args, "--sql-listen", usual)).exits(2, "--sql-listen")
	(&pair{t: t}).launch("hub", args).says("there is no SQL port").says("listening on")
}
