package e2e

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/millrace/millrace/internal/testenv"
)

func (h *hub) browse() *browser {
	return startBrowser(h.t, "http://"+h.address).open("/").signIn("admin", testenv.Password)
}

// answers checks an answer of the API.
func (h *hub) answers(path string, texts ...string) {
	h.t.Helper()
	testenv.Eventually(h.t, func() error {
		var answer any
		h.get(path, &answer)
		for _, text := range texts {
			wanted, absent := strings.CutPrefix(text, "no ")
			if strings.Contains(fmt.Sprint(answer), wanted) == absent {
				return fmt.Errorf("%s should have %s: %v", path, text, answer)
			}
		}
		return nil
	})
}

func (b *browser) describe(name string, db *testenv.DB) *browser {
	u, err := url.Parse(db.URL)
	must(b.t, err)
	return b.fill("Name", name, "Host", u.Hostname(), "Port", u.Port(), "Database", u.Path[1:], "User",
		u.User.Username(), "Password", testenv.Password)
}

const script = "<script>alert(1)</script>"

func TestWebFromAnEmptyHub(t *testing.T) {
	p := shared(t, "postgres", `CREATE TABLE orders (id int PRIMARY KEY, note text, total numeric);
		INSERT INTO orders VALUES (1, 'first', 9.50), (2, NULL, 120), (3, '', 0);
		CREATE TABLE "`+script+`" (id int PRIMARY KEY); CREATE TABLE secrets (id int PRIMARY KEY); `+
		`INSERT INTO secrets SELECT generate_series(1, 5000); ANALYZE`)
	h := startHub(t)
	b := startBrowser(t, "http://"+h.address).open("/").look("sign-in").signIn("admin", "wrong").sees("is wrong").
		signIn("admin", testenv.Password)
	b.sees("Set up your first channel").look("welcome").follow("Add a location").describe("shop", p.source)
	b.fill("Password", "wrong").click("Test the connection").sees("password authentication failed")
	b.fill("Password", testenv.Password).click("Test the connection").sees("has 3 tables").look("location").follow(
		"Save")
	b.follow("Add a location").describe("dw", p.target).follow("Save", "New channel")
	h.answers("locations", "name:dw", "name:shop", "password:${stored}")

	p.target.Exec(
		"CREATE TABLE orders (id int PRIMARY KEY, note text, total numeric); INSERT INTO orders VALUES (9, 'old', 1)")
	b.fill("Name", "c", "Source", "shop").click("dw", "Only some", "Tick these").fill("Filter the tables", "secr").
		click("Untick these").fill("Filter the tables", "")
	b.click("Check and review").sees("did not put there", "Start the channel anyway", "public."+script).look(
		"channel-form")
	b.sees("overwrite: true").click("Copy").await("getSelection().toString().startsWith('ALTER SYSTEM')")
	p.leftNothing()
	p.target.Exec("DELETE FROM orders")
	b.click("Check again").sees("Nothing else is in the way").follow("Start the channel")
	p.target.Await("SELECT count(*) FROM orders", "3")
	h.answers("channels/c/tables", "public.orders", script, "no secrets")
	b.sees("copied public.orders: 3 rows", "public."+script).look("channel")

	// The target refuses a change, which is first mended and then parked.
	const refusing = "ALTER TABLE orders ADD CONSTRAINT plain CHECK (note NOT LIKE '<%') NOT VALID"
	p.target.Exec(refusing)
	b.follow("Overview")
	p.source.Exec("INSERT INTO orders VALUES (4, '" + script + "', 9277.25)")
	b.sees("error ·", "1 to look at").look("overview-broken").follow("c", "See the problem").
		sees("id=4", script, "9277.25", "Fix").look("problem")
	h.viewerSeesNoRows("9277.25", "c/problems", "An operator")
	p.target.Exec("ALTER TABLE orders DROP CONSTRAINT plain")
	b.click("Retry").sees("No job has a problem")
	p.target.Await("SELECT total FROM orders WHERE id = 4", "9277.25")
	p.target.Exec(refusing)
	p.source.Exec("INSERT INTO orders VALUES (5, '<', 1); INSERT INTO orders VALUES (6, 'fine', 1)")
	b.click("Park and go on").sees("PARKED").click("List them").sees("id=5")
	h.do("job suspend c.integrate.dw").exits(0)
	h.restart()
	h.answers("jobs/c.integrate.dw", "parked_rows:1")
	h.do("job resume c.integrate.dw").exits(0)
	p.target.Await("SELECT string_agg(id::text, '' ORDER BY id) FROM orders", "12346")
	h.answers("events?kind=audit", "admin resumed c.integrate.dw", "admin parked the refused changes of c.integrate.dw")
	p.source.Exec("INSERT INTO orders VALUES (7, '<', 1)")
	h.await("c.integrate.dw", "ERROR")
	p.target.Exec("ALTER TABLE orders DROP CONSTRAINT plain")
	b.click("Retry").sees("PARKED").click("Retry them").sees("No changes are parked", "No job has a problem").
		click("Check now").sees("Nothing else is in the way")

	p.target.Exec("UPDATE orders SET total = 8431.75 WHERE id = 2; DELETE FROM orders WHERE id = 4; " +
		"INSERT INTO orders VALUES (8, 'stray', 1)")
	b.follow("Compare", "Compare now").sees("3 rows differed", "Missing row", "stray").look("compare")
	if marked := b.await("[...document.querySelectorAll('mark')].map(e => e.innerText)"); marked != "120,8431.75" {
		t.Fatal(marked)
	}
	h.viewerSeesNoRows("8431.75", "c/compare", "1 different")
	b.follow("Repair").sees("Repaired: 3 rows").await("document.querySelectorAll('.runs tbody tr').length === 2")
	const rows = "SELECT * FROM orders ORDER BY id"
	p.target.Want(rows, p.source.Text(rows))
	h.answers("jobs/c.compare.dw/runs", "repaired:3", "differences:3")

	b.follow("Status").click("Suspend: c.integrate.dw").sees("SUSPENDED")
	h.await("c.integrate.dw", "SUSPENDED")
	p.source.Exec("DELETE FROM orders WHERE id = 1")
	h.awaitJob("c.integrate.dw", func(j hubJob) bool { return j.Backlog > 0 })
	b.follow("Router files").sees("commits/").look("router").follow("Status").click("Resume: c.integrate.dw")
	p.target.Await(rows, p.source.Text(rows))
	b.click("Pause: public." + script).sees("paused")
	h.answers("status", "paused:[public."+script+"]")
	b.click("Resume: public." + script)
	h.answers("channels/c/tables", "no paused", "no copying", "no unknown")
	p.target.Exec("DELETE FROM orders")
	b.click("Refresh: public.orders in dw")
	p.target.Await(rows, p.source.Text(rows))
	b.click("Run now: c.compare.dw")
	h.awaitJob("c.compare.dw", func(j hubJob) bool { return j.Runs == 3 })
	b.follow("Log: c.compare.dw").sees("The copy is right").lacks("caught up")

	// A form keeps what only YAML can say.
	b.follow("Definitions")
	text := strings.Replace(b.await("document.querySelector('textarea').value"), "- public.orders",
		"- {name: public.orders, where: id < 6}", 1)
	b.fill("The definitions as YAML", text+"colour: red").click("Check and review").sees("colour")
	b.fill("The definitions as YAML", text).click("Check and review").sees("+      - {name: public.orders", "again").
		look("definitions").follow("Apply").sees("version 4")
	p.target.Await("SELECT max(id) FROM orders", "5")
	b.follow("Overview", "c", "Edit").click("public.secrets", "More options").
		fill("Compare at", "0 3 * * *", "Most rows a second", "1").click("Check and review").follow("Apply")
	b.sees("COPYING", "of about 5,000 rows").look("copying")
	h.answers("channels/c", "where:id < 6", "public.secrets", "schedule:0 3 * * *")
	b.follow("Locations").look("locations").follow("Edit: dw").click("More options").fill("sslmode", "allow").
		click("Review").sees("give it again")
	b.fill("Password", testenv.Password).click("Review").follow("Save")
	h.answers("locations/dw", "sslmode=allow")
	b.follow("Overview", "c", "Edit").sees("public.secrets").click("Remove…", "Drop it").follow("Remove c").
		sees("Set up your first channel")
	p.leftNothing()
}

// visitor is a client with a session and no script.
type visitor struct {
	*http.Client
	h *hub
}

func (h *hub) visitor(name string) visitor {
	v := h.stranger()
	v.wants(200, "POST /sign-in", url.Values{"name": {name}, "password": {testenv.Password}}.Encode())
	return v
}

// wants takes pairs of a header's name and value.
func (v visitor) wants(status int, route, form string, headers ...string) (string, *http.Response) {
	v.h.t.Helper()
	method, path, _ := strings.Cut(strings.Replace(route, "~", "/hubs/default", 1), " ")
	r, _ := http.NewRequest(method, "http://"+v.h.address+path, strings.NewReader(form))
	for headers = append(headers, "Content-Type", "application/x-www-form-urlencoded"); len(headers) >
		0; headers = headers[2:] {
		r.Header.Set(headers[0], headers[1])
	}
	response, err := v.Do(r)
	must(v.h.t, err)
	text, err := io.ReadAll(response.Body)
	must(v.h.t, err, response.Body.Close())
	if response.StatusCode != status {
		v.h.t.Fatalf("%s: %d: %s", route, response.StatusCode, text)
	}
	return string(text), response
}

func (v visitor) proof() string {
	text, _ := v.wants(200, "GET ~/account", "")
	return regexp.MustCompile(`csrf-token" content="(\w+)`).FindStringSubmatch(text)[1]
}

// addViewer adds vera, unless she is there.
func (h *hub) addViewer() visitor {
	admin := h.visitor("admin")
	if users, _ := admin.wants(200, "GET ~/users", ""); !strings.Contains(users, "user-vera") {
		admin.wants(204, "POST ~/users", "name=vera&role=viewer&password="+url.QueryEscape(testenv.Password),
			"X-CSRF-Token", admin.proof())
	}
	return h.visitor("vera")
}

func (h *hub) viewerSeesNoRows(value, page, instead string) {
	h.t.Helper()
	v := h.addViewer()
	text, _ := v.wants(200, "GET ~/channels/"+page, "")
	if !strings.Contains(strings.ToLower(text), strings.ToLower(instead)) {
		h.t.Fatal(text)
	}
	for _, path := range []string{
		"~/", "~/channels/c", "~/channels/" + page, "~/events", "/api/v1~/status", "/api/v1~/jobs/c.integrate.dw",
		"/api/v1~/jobs/c.compare.dw/runs",
	} {
		site, _ := url.Parse("http://" + h.address)
		text, _ := v.wants(200, "GET "+path, "", "Authorization", "Bearer "+v.Jar.Cookies(site)[0].Value)
		if strings.Contains(text, value) || strings.Contains(text, "id=4") {
			h.t.Fatal(path, text)
		}
	}
}

func TestWebOfAnAdministrator(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	address, got := receiver(t)
	b := h.browse().follow("Alerts", "New alert").fill("Name", "pager", "Disk", "100%", "Webhook", address+"/${hush}").
		look("alert-form").follow("Save")
	b.sees("pager fires since", "Disk: 100%").lacks("hush").click("Test: pager").sees("has taken the test").look(
		"alerts")
	hears(t, got, "/${hush}", `"test"`)
	b.follow("Edit: pager").lacks("hush").fill("Disk", "1%").follow("Save").sees("pager is resolved")
	hears(t, got, "/${hush}", "resolved")
	b.follow("Edit: pager").click("Remove…").follow("Remove pager")
	h.answers("alerts", "no pager")
	b.follow("Events").fill("Kind", "audit", "Text", "ALERT p").follow("Filter").sees("version 3: remove alert pager").
		lacks("is resolved").look("events")

	// The menus work by keyboard.
	b.await(`!document.querySelector('.menu.last summary').focus()`)
	b.do(chromedp.KeyEvent("\r\t\t\t\r"))
	b.sees("listening on").click("admin").follow("Users").
		fill("Name", "ann", "Password", testenv.Password, "Role", "operator").follow("Add")
	b.fill("Name", "ann", "Password", "another password", "Role", "viewer").click("Add").sees("such a user already")
	b.fill("User", "admin", "New role", "viewer").follow("Save")
	h.answers("roles", "name:admin role:admin")
	h.answers("roles", "name:ann role:operator")
	b.fill("New hub", "sales").follow("Add the hub").sees("Set up your first channel").click("Hub: sales").
		follow("Add or remove hubs")
	b.fill("User", "ann", "New role", "viewer").follow("Save").look("users").click("Hub: sales").follow("default").
		click("admin").follow("Users").click("Take the role away: ann")
	h.answers("roles", "no ann")

	b.click("admin").follow("Sign out").signIn("ann", testenv.Password).sees("Somebody with the role editor")
	b.open("/hubs/default/").sees("needs the role viewer").open("/hubs/sales/account")
	b.fill("Name", script, "Days", "7").click("Make a token").sees("not shown again", "This is the token "+script).look(
		"account")
	token := b.await("document.querySelector('.fix code').innerText")
	api := visitor{http.DefaultClient, h}
	api.wants(200, "GET /api/v1/hubs/sales/status", "", "Authorization", "Bearer "+token)
	b.click("Revoke: " + script).sees("Done").
		await(`!document.querySelector('[aria-label*="Revoke: <script>"]')`) // or that reload meets the ended session
	api.wants(401, "GET /api/v1/hubs/sales/status", "", "Authorization", "Bearer "+token)
	elsewhere := h.visitor("ann")
	b.fill("Present password", testenv.Password, "New password", "another one").follow("Change it").
		signIn("ann", "another one").sees("first channel")
	if _, response := elsewhere.wants(200, "GET /hubs/sales/", ""); response.Request.URL.Path != "/sign-in" {
		t.Fatal("a session outlasts its password")
	}
	b.click("ann").follow("Sign out").signIn("admin", testenv.Password).open("/hubs/default/users").
		click("Remove: ann").lacks("user-ann").follow("Remove: the hub sales")
	h.answers("../../users", "name:admin", "no ann")
	h.answers("../../hubs", "name:default", "no sales")

	b.follow("Overview")
	h.kill()
	b.sees("may be out of date")
	h.restart()
	b.await("document.getElementById('offline').hidden && document.body.innerText.includes('first channel')")
}

func TestWebGuards(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	viewer := h.addViewer()
	admin := h.visitor("admin")
	for _, route := range []string{"POST ~/hubs?name=x", "PUT /act/hubs/x", "POST /sign-out"} {
		admin.wants(403, route, "")
		admin.wants(403, route, "", "X-CSRF-Token", viewer.proof())
		admin.wants(403, route, "", "X-CSRF-Token", admin.proof(), "Sec-Fetch-Site", "same-site")
		visitor{http.DefaultClient, h}.wants(401, route, "", "X-CSRF-Token", admin.proof())
	}
	admin.wants(401, "GET /api/v1/me", "")
	for _, route := range []string{
		"PUT /act/hubs/x", "POST /act~/jobs/x/run", "GET ~/location", "GET ~/channel", "GET ~/users",
		"GET ~/server-log",
		"POST ~/definitions?action=apply", "POST ~/location?action=test", "POST ~/channel/tables",
		"POST ~/channels/x/parked?job=x", "POST ~/users?name=vera&role=owner",
		"POST ~/users/change?name=vera&role=owner",
	} {
		viewer.wants(403, route, "", "X-CSRF-Token", viewer.proof())
	}
	admin.wants(404, "GET ~/channels/%3Cb%3E", "")
	admin.wants(422, "GET ~/events?cursor=x", "")
	admin.wants(400, "POST ~/definitions", "yaml="+strings.Repeat("x", 13<<20), "X-CSRF-Token", admin.proof())
	text, _ := admin.wants(422, "POST ~/location?kind=sqlite", "new-name=x&action=test&path=/etc/x.db", "X-CSRF-Token",
		admin.proof())
	if !strings.Contains(text, "--allow") {
		t.Fatal(text)
	}

	admin.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for next, want := range map[string]string{
		"//evil.example":                "/",
		"/hubs/../\\evil.example":       "/",
		"/hubs/default/events?kind=log": "/hubs/default/events?kind=log",
	} {
		form := url.Values{"name": {"admin"}, "password": {testenv.Password}, "next": {next}}
		_, response := admin.wants(303, "POST /sign-in", form.Encode(), "Origin", "https://"+h.address)
		c := response.Cookies()[0]
		safeCookie := c.Secure && c.HttpOnly && c.SameSite == http.SameSiteLaxMode
		policy := response.Header.Get("Content-Security-Policy")
		strict := strings.HasPrefix(policy, "default-src 'none'; script-src 'self';")
		if response.Header.Get("Location") != want || !safeCookie || !strict {
			t.Fatal(response.Header)
		}
	}
}

func TestWebAtScale(t *testing.T) {
	t.Parallel()
	source := testenv.New(t, "sqlite")
	h := startHub(t)
	var tables strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&tables, "CREATE TABLE t%04d (id int PRIMARY KEY);", i)
	}
	source.Exec("BEGIN;" + tables.String() + "COMMIT")
	repository, err := sql.Open("sqlite", filepath.Join(h.dir, "repository.db")+"?_pragma=busy_timeout(60000)")
	must(t, err)
	_, err = repository.Exec(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
		INSERT INTO millrace_events (hub, at, kind, level, job, actor, message) SELECT 'default',
			unixepoch() * 1000000, 'log', 'info', 'old.capture', '', 'line ' || i || '%' FROM n`)
	must(t, err, repository.Close())
	h.apply(fmt.Sprintf("locations: {big: {url: %q}, copy: {url: %q}}", source.URL, testenv.New(t, "sqlite").URL))
	b := h.browse().follow("Events").sees("line 100000%").follow("Next page").sees("line 99850%").lacks("line 100000%")
	b.fill("Text", "e 7%").follow("Filter").sees("line 7%").await("document.querySelectorAll('tbody tr').length === 1")
	b.follow("Overview", "New channel").fill("Name", "c", "Source", "big").click("copy", "Only some").
		fill("Filter the tables", "t19").click("Tick these", "Check and review")
	b.sees("main.t1999").follow("Start the channel").sees("main.t1949").lacks("main.t1950").follow("Next page").sees(
		"main.t1999")
	b.fill("Find tables", "T1907").follow("Find").sees("main.t1907").
		await("document.querySelectorAll('#tables tbody tr').length === 1")
}

func TestDemoUI(t *testing.T) {
	t.Parallel()
	demo := (&pair{t: t}).launch("demo", []string{"demo", "--ui", "--no-open"})
	var link []string
	demo.eventually(func() error {
		link = regexp.MustCompile(`(http://127.0.0.1:\d+)(\S+)\n`).FindStringSubmatch(demo.stdout.String())
		if link == nil {
			return io.EOF
		}
		return nil
	})
	b := startBrowser(t, link[1]).open(link[2]).sees("no problems", "warehouse")
	b.await("[...document.querySelectorAll('.tag')].filter(e => e.textContent.startsWith('running')).length === 5 && " +
		"!document.querySelector('.picture').textContent.includes(' 0 rows/s')")
	b.look("overview").follow("analytics").await(
		"document.querySelector('.chart path').getAttribute('d').split('L').length > 4")
	b.look("demo-channel").open(link[2]).sees("Sign in")
	demo.interrupt().exits(0)
}

func TestFormsLoseNothing(t *testing.T) {
	t.Parallel()
	source := testenv.New(t, "sqlite")
	h := startHub(t)
	source.Exec(threeRows)
	define := func(lines string) {
		h.apply(strings.Replace(channelTo("c", lines, source, testenv.New(t, "sqlite")), "locations:",
			"locations:\n  p: {url: 'postgres://u:p@127.0.0.1:1/d?options=-c%20a%3Db+c'}", 1))
	}
	define("tables: [main.*, {name: t, mask: {v: hash}}]")
	admin := h.visitor("admin")
	says := func(status int, route, form, want string) {
		t.Helper()
		if text, _ := admin.wants(status, route, form, "X-CSRF-Token", admin.proof()); !strings.Contains(text, want) {
			t.Fatal(text)
		}
	}
	says(200, "POST ~/location?name=p", "action=review&host=127.0.0.1&port=2&database=d&user=u&password=p",
		":2/d?options=-c%20a%3Db%2Bc")
	const form = "action=review&from=c&to=c0&mode=mirror&scope=some&table=main.*"
	says(422, "POST ~/channel?name=c", form, "would drop its masks")
	page, _ := admin.wants(200, "GET ~/channel?name=c", "")
	stale := form + "&table=t&was=" + regexp.MustCompile(`name="was" value="(\w+)`).FindStringSubmatch(page)[1]
	says(200, "POST ~/channel?name=c", stale, "Nothing would change")
	define("tables: [main.*, {name: t, mask: {v: hash}}]\nexclude: u")
	says(409, "POST ~/channel?name=c", stale, "reload the page")
}

func TestWebWithAnAgentAndSites(t *testing.T) {
	t.Parallel()
	h := startHub(t)
	a := testenv.New(t, "postgres")
	c := testenv.New(t, "postgres")
	a.Exec(threeRows)
	listen := freeAddress(t)
	b := h.browse().follow("Agents").fill("Address", listen).click("Invite an agent").
		sees("millrace agent --listen "+listen, "invited")
	command := strings.Fields(b.await("document.querySelector('.fix code').innerText"))
	(&pair{t: t}).launch("agent", append(command[1:len(command)-1], c.URL, "--state", t.TempDir()))
	h.apply(fmt.Sprintf("locations: {a: {url: %q}, c: {url: %q, agent: %q}}\nchannels: {x: {between: [a, c]}}", a.URL,
		c.URL, listen))
	b.sees("connected").look("agents")
	h.equal(a, c)
	h.do("job suspend x.integrate.a.c").exits(0)
	a.Exec("UPDATE t SET v = '" + script + "' WHERE id = 1")
	c.Exec("UPDATE t SET v = 'later' WHERE id = 1")
	a.Await("SELECT v FROM t WHERE id = 1", "later")
	h.do("job resume x.integrate.a.c").exits(0)
	b.follow("Overview").sees("a ↔ c", "agent").look("sites").follow("x").sees("a → c").look("sites-channel")
	b.follow("Conflicts").sees(script, "later").look("conflicts").click("Restore: id=1").sees("restored")
	c.Await("SELECT v FROM t WHERE id = 1", script)
}
