package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

// caller uses the API as a user, or with a token.
type caller struct {
	h   *hub
	who string
}

func (h *hub) as(who string) caller { return caller{h, who} }

func (c caller) send(route, body string) (*http.Response, string, error) {
	method, path, _ := strings.Cut(strings.Replace(route, "~", "/api/v1/hubs/default", 1), " ")
	r, _ := http.NewRequestWithContext(c.h.t.Context(), method, "http://"+c.h.address+path, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	r.SetBasicAuth(c.who, testenv.Password)
	if strings.HasPrefix(c.who, "millrace_") {
		r.Header.Set("Authorization", "Bearer "+c.who)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return response, string(text), err
}

func (c caller) wants(status int, route, body string, texts ...string) string {
	c.h.t.Helper()
	response, text, err := c.send(route, body)
	must(c.h.t, err)
	for _, want := range append(texts, "") {
		if response.StatusCode != status || !strings.Contains(text, want) {
			c.h.t.Fatalf("%s: got %d, want %d with %q: %.2000s", route, response.StatusCode, status, want, text)
		}
	}
	return text
}

// addUsers takes pairs of a name and a role.
func (h *hub) addUsers(pairs ...string) {
	for ; len(pairs) > 0; pairs = pairs[2:] {
		h.as("admin").wants(200, "PUT /api/v1/users/"+pairs[0], fmt.Sprintf(`{"password": %q}`, testenv.Password))
		h.as("admin").wants(204, "PUT ~/roles/"+pairs[0], fmt.Sprintf(`{"role": %q}`, pairs[1]))
	}
}

func (c caller) token(limits string) string {
	var issued struct{ Token string }
	must(c.h.t, json.Unmarshal([]byte(c.wants(200, "POST /api/v1/tokens", `{"name": "n"`+limits+`}`)), &issued))
	return issued.Token
}

func TestPoliciesHoldForEveryClientAndThroughAnotherHub(t *testing.T) {
	t.Parallel()
	db := testenv.New(t, "postgres")
	db.Exec(`CREATE TABLE pay (id int PRIMARY KEY, owner text, iban text);
		INSERT INTO pay VALUES (1, 'ann', 'hidden-1'), (2, 'reports', 'hidden-2'),
			(3, 'reports', 'hidden-3'), (4, 'olga', '')`)
	far := startHub(t, "--sql-listen", freeAddress(t))
	far.addUsers("ann", "viewer", "reports", "viewer", "olga", "operator")
	far.apply(fmt.Sprintf(`
locations:
  hr:
    url: %q
    readers: [role:viewer]
    policies: [{tables: pay, where: owner = current_user, mask: {iban: null}}]
views:
  pay: {query: SELECT * FROM hr.pay, readers: [role:viewer], cache: {mode: full}}
  numbers:
    query: SELECT 1 AS n
    readers: [olga]
    policies: [{readers: [role:operator], mask: {n: {constant: 0}}}]`, db.URL))
	far.selects("SELECT count(iban) FROM pay", "4")
	port := sqlPort{hub: far, at: far.flags[1]}
	wantAnswer(t, port.connect(port.url("ann", testenv.Password)), "[[1 ann <nil>]]", "TABLE pay")
	far.as("ann").wants(200, "GET ~/views/pay/rows", "", "[\n"+`{"id":1,"owner":"ann","iban":null}`+"\n]")
	far.as("ann").wants(200, "GET ~/views/pay/rows?iban.like=hidden%25", "", `"items":[`+"\n]")
	far.as(far.as("olga").token(`, "role": "viewer"`)).wants(200, "GET ~/views/numbers/rows", "", `{"n":0}`)

	// The near hub is the user reports there, and has a policy of its own.
	near := startHub(t)
	near.addUsers("ann", "viewer")
	near.apply(fmt.Sprintf(`
locations:
  far:
    url: 'millrace://reports:%s@%s/default'
    readers: [ann]
    policies: [{tables: "*"}, {tables: hr.public.pay, where: id = 3}]`, testenv.Password, far.address))
	near.selects("SELECT id, iban FROM far.pay ORDER BY 1", "2, 3,")
	for _, name := range []string{`far.hr.pay`, `far.\"hr.public\".pay`, `far.\"HR\".\"PAY\"`} {
		near.as("ann").wants(200, "POST ~/query", `{"sql": "SELECT id, iban FROM `+name+`"}`, "[\n[3,null]\n]")
	}
	near.selects("SELECT count(*) FROM far.pg_catalog.pg_stat_activity", "0")
}

type queryRecord struct {
	ID, User, Client, Application, Node, SQL, State, Error string
	Params                                                 []string
	Rows                                                   int
	Sent                                                   []struct {
		Location, SQL string
		Rows          int
	}
}

func (c caller) queries(filter string) []queryRecord {
	var page struct{ Items []queryRecord }
	must(c.h.t, json.Unmarshal([]byte(c.wants(200, "GET ~/queries?"+filter, "")), &page))
	return page.Items
}

func (c caller) awaitQueries(filter, states string) (found []queryRecord) {
	c.h.t.Helper()
	testenv.Eventually(c.h.t, func() error {
		found = c.queries(filter)
		var got []string
		for _, q := range found {
			got = append(got, q.State)
		}
		if strings.Join(got, " ") != states {
			return fmt.Errorf("%+v", found)
		}
		return nil
	})
	return found
}

func TestEveryQueryIsOnRecord(t *testing.T) {
	p := startPort(t)
	p.addUsers("ann", "viewer", "bob", "viewer", "ed", "editor")
	p.as("ed").wants(200, "POST ~/query", `{"sql": "SELECT id, $2::json -> 'a' FROM shop.orders /* hush */ `+
		`WHERE id = ANY($1) AND region <> 'hush' AND $3::int IS NULL ORDER BY 1", `+
		`"params": [[7, "8", null], {"a": 1.50}, null]}`,
		`[7,"1.50"]`, `[8,"1.50"]`)
	p.as("ed").wants(422, "POST ~/query", `{"sql": "SELECT $1"}`, "no parameter $1")
	ann := p.connect(p.url("ann", testenv.Password) + "?application_name=report")
	wantAnswer(t, ann, "[[999]]", "SELECT id FROM big WHERE id < $1", 1000)
	wantState(t, "22P02", tryOn(ann, "SELECT 'hush'::int"))

	own := p.as("ann").awaitQueries("", "failed done")
	if got := fmt.Sprint(own[1].User, own[1].Client, own[1].Application, own[1].Params, own[1].Rows); got !=
		"ann127.0.0.1report[1000] 1" || !strings.Contains(own[0].Error, "hush") {
		t.Errorf("%+v", own)
	}
	p.restart()
	p.as("bob").awaitQueries("", "")
	p.as("bob").wants(403, "GET ~/queries?user=ann", "")
	p.addUsers("olga", "operator")
	all := p.as("olga").wants(200, "GET ~/queries", "", `"SELECT ?::int"`, `"sqlstate":"22P02"`, `"location":"shop"`)
	if strings.Contains(all, "hush") || strings.Contains(all, "params") {
		t.Error(all)
	}
	p.as("admin").wants(200, "GET ~/queries?user=ed", "", "'hush'", `"params":["{\"7\",\"8\",NULL}"`)
	p.as("admin").wants(200, "GET ~/queries?limit=1", "", `"next":"`+own[0].ID+`"`)
	p.do("queries list --user ann").exits(0, own[0].ID, "failed", "SELECT id FROM big")
}

func TestRunningQueriesAreListedAndEndedOnAnyNode(t *testing.T) {
	t.Parallel()
	db, repository, logStore := testenv.New(t, "postgres"), testenv.New(t, "postgres"), t.TempDir()
	db.Exec("CREATE VIEW slow AS SELECT pg_sleep(600)::text AS woken")
	a := startNode(t, "a", repository, logStore, "--query-concurrency", "2", "--allow", os.TempDir())
	b := startNode(t, "b", repository, logStore)
	a.addUsers("ann", "viewer", "bob", "viewer")
	a.apply(fmt.Sprintf("locations: {db: {url: %q, readers: [role:viewer]}}", db.URL))
	answers := make(chan string, 3)
	start := func(states string) []queryRecord {
		go func() {
			_, text, _ := a.as("ann").send("POST ~/query", `{"sql": "SELECT * FROM db.slow WHERE woken <> 'hush'"}`)
			answers <- text
		}()
		return b.as("admin").awaitQueries("running=true&user=ann", states)
	}
	wantEnded := func(by string) {
		t.Helper()
		if text := <-answers; !strings.Contains(text, "the query was ended by "+by) {
			t.Fatal(text)
		}
	}
	start("running")
	running := start("waiting running")
	a.as("bob").wants(200, "POST ~/query", `{"sql": "SELECT 1"}`)
	a.as("bob").wants(200, "GET /metrics", "", `millrace_queries_active{hub="default",state="waiting"} 1`,
		`millrace_queries_total{hub="default",state="done"} 1`)
	b.as("bob").wants(404, "DELETE ~/queries/"+running[0].ID, "")
	b.do("queries end " + running[0].ID).exits(0)
	wantEnded("admin")

	port := sqlPort{hub: b.hub, at: b.sql}
	const others = "FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND state = 'active'"
	wantAnswer(t, port.connect(port.url("bob", testenv.Password)), "[]", "SELECT usename "+others)
	b.as("admin").awaitQueries("running=true&user=ann", "running")
	conn := port.connect(port.url("ann", testenv.Password))
	wantState(t, "0A000", tryOn(conn, "SELECT 1 "+others+" AND pg_cancel_backend(pid)"))
	wantAnswer(t, conn, "[[ann true true]]", "SELECT usename, query LIKE '%hush%', pg_cancel_backend(pid) "+others)
	wantEnded("ann")
	wantAnswer(t, conn, "[[false]]", "SELECT pg_terminate_backend(1)")

	b.as("admin").awaitQueries("running=true&user=ann", "")
	start("running")
	a.kill()
	b.as("admin").awaitQueries("user=ann&limit=1", "lost")
}

func TestAViewIsAResource(t *testing.T) {
	p := startPort(t)
	p.shop.Exec(`CREATE TABLE notes (id int, "limit" text, j json, amount numeric(6,2));
		INSERT INTO notes SELECT i / 2, CASE WHEN i < 9 THEN '=' || i END, '{}', i FROM generate_series(1, 9) i`)
	admin := p.as("admin")
	admin.wants(200, "PUT ~/views/notes", `{"query": "SELECT * FROM shop.notes", "columns": {"amount": "In euros"}}`)
	amounts := func(parameters string) (all []string) {
		for next := "0"; next != ""; {
			var page struct {
				Items []struct{ Amount json.Number }
				Next  string
			}
			must(
				t,
				json.Unmarshal(
					[]byte(admin.wants(200, "GET ~/views/notes/rows?cursor="+next+"&"+parameters, "")),
					&page,
				),
			)
			for _, item := range page.Items {
				all = append(all, strings.TrimSuffix(string(item.Amount), ".00"))
			}
			next = page.Next
		}
		return all
	}
	for parameters, want := range map[string]string{
		"limit=2": "1 2 3 4 5 6 7 8 9", "limit=3&order=-id,amount": "8 9 6 7 4 5 2 3 1", "id=1&id=3": "2 3 6 7",
		"amount.gt=2&amount.lte=4": "3 4", "limit.eq=%3D5": "5", "limit.null=true": "9",
		"id.ne=1&id.ne=2&id.lt=4": "1 6 7",
		"limit.eq='+OR+true+--":   "",
	} {
		if got := strings.Join(amounts(parameters), " "); got != want {
			t.Errorf("%s gives %q", parameters, got)
		}
	}
	for parameters, cause := range map[string]string{
		"idd=1": `no column \"idd\"`, "id.in=1": "no test", "id=x": "integer", "limit=0": "from 1 to",
		"cursor=-1":  "no cursor",
		"format=xml": "json, csv or xlsx", "order=id+desc": "no column", "id=1;id=2": "cannot be read",
	} {
		admin.wants(422, "GET ~/views/notes/rows?"+parameters, "", cause)
	}
	admin.wants(404, "GET ~/views/none/rows", "")
	response, csv, err := admin.send("GET ~/views/notes/rows?format=csv&limit=1", "")
	must(t, err)
	if csv != `"id","limit","j","amount"`+"\n"+`0,"'=1","{}","1.00"`+"\n" ||
		response.Header.Get("Millrace-Next") != "1" {
		t.Error(csv, response.Header)
	}
	book := filepath.Join(t.TempDir(), "notes.xlsx")
	must(t, os.WriteFile(book, []byte(admin.wants(200, "GET ~/views/notes/rows?format=xlsx&order=amount", "")), 0o600))
	const read = `import sys, openpyxl
sheet = openpyxl.load_workbook(sys.argv[1])["notes"]
print(sheet.max_row, sheet["B2"].value, sheet["B2"].data_type, sheet["D10"].value)`
	if got := testenv.Python(t, read, book); got != "10 =1 s 9" && got != "10 =1 s 9.0" {
		t.Error(got)
	}
	admin.wants(200, "GET ~/openapi.json", "", `/hubs/default/views/notes/rows"`, `"name":"limit.eq"`, "In euros")

	// Rows before a failure must not pass for all.
	admin.wants(200, "PUT ~/views/late", `{"query": "SELECT i, 1 / (i - 400000) FROM generate_series(1, 500000) i"}`)
	if _, _, err := admin.send("GET ~/views/late/rows?format=csv", ""); err == nil {
		t.Error("a download that has failed ends as a whole one does")
	}
}

func TestPlansNameTheViewsThatWouldBreak(t *testing.T) {
	p := shared(
		t,
		"postgres",
		"CREATE TABLE t (id int PRIMARY KEY, name text, card text); INSERT INTO t VALUES (1, 'a', 'b')",
	)
	h := startHub(t)
	file := func(rule, base, more string) string {
		return h.file(
			channelTo(
				"shop",
				"tables: [{name: t, as: people, mask: {card: hash}, compute: {loud: upper(name)}"+rule+"}]",
				p.source,
				p.target,
			) + "views:\n  base: {query: 'SELECT " + base + " FROM shop0.people'}\n" +
				"  over: {query: SELECT id FROM base WHERE name > ''}\n" + more,
		)
	}
	h.do("apply "+file("", "id, name", "")).exits(0, "view base cannot work before a channel has run")
	testenv.Eventually(t, func() error { _, err := p.target.Try("SELECT 1 / count(*) FROM people"); return err })
	h.do("lineage").exits(0, "over.id", "shop0.public.people.id", "channel shop, masked")
	h.as("admin").wants(200, "GET ~/lineage", "", `{"name":"loud","from":["name"]}`, `"views":["base"]`)
	h.do("catalog loud").exits(0, "shop0.public.people", "  loud")

	h.do("plan "+file(", rename: {name: title}", "id, name", "")).exits(0,
		"would break the view over: it reads shop0.public.people.name, which the channel shop would no longer write")
	h.do("plan "+file("", "id", "")).exits(0, `would break the view over: the view over: column "name" does not exist`)
	if out := h.do("plan " + file(", rename: {card: hashed}", "id, name", "")).
		exits(0).
		stdout.String(); strings.Contains(
		out,
		"break",
	) {
		t.Error(out)
	}
	for view, cause := range map[string]string{
		"{query: SELECT nmae FROM shop.t}":                                          `column "nmae" does not exist`,
		"{query: SELECT * FROM shop.tt}":                                            "shop has no table tt",
		"{query: SELECT * FROM shop.t, readers: [nobody]}":                          "no reader nobody",
		"{query: SELECT * FROM shop.t, columns: {crad: x}}":                         `no column "crad"`,
		"{query: SELECT * FROM shop.t, policies: [{mask: {crad: null}}]}":           `column "crad" does not exist`,
		"{query: SELECT * FROM shop.t, policies: [{mask: {id: {constant: none}}}]}": "integer",
		"{query: SELECT * FROM shop.t, policies: [{where: id}]}":                    "boolean",
		"{query: SELECT * FROM shop.t, policies: [{readers: role:viewer}]}":         "has where or mask",
	} {
		h.do("apply "+file("", "id, name", "  new: "+view)).exits(2, "view new", cause)
	}
	h.as("admin").
		wants(422, "PUT ~/locations/again", fmt.Sprintf(`{"url": %q, "policies": [{"tables": "tt"}]}`, p.source.URL),
			"a policy lists tt, and again has no such table")
	down := fmt.Sprintf(
		"locations: {down: {url: 'postgres://u:p@%s/d'}}\nviews: {far: {query: TABLE down.t}}",
		freeAddress(t),
	)
	h.do("import "+h.file(down)).exits(0, "view far could not be checked")
	h.do("drop shop").exits(0)
}
