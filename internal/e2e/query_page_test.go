package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/millrace/millrace/internal/testenv"
)

func (b *browser) ask(sql string) *browser {
	b.t.Helper()
	return b.fill("SQL", sql).click("Run")
}

// wantsCells takes the text of those of a query's rows, with NULL in brackets.
func (b *browser) wantsCells(want string) *browser {
	b.t.Helper()
	b.await("[...document.querySelectorAll('.rows td')].map(e => e.querySelector('.null') ? '[NULL]' : "+
		"e.textContent).join('|') === %s", want)
	return b
}

func TestQueryPage(t *testing.T) {
	t.Parallel()
	shop := testenv.New(t, "postgres")
	h := startHub(t)
	shop.Exec(`CREATE TABLE orders (id int PRIMARY KEY, note text, total numeric(30, 2), paid bool);
		CREATE TABLE many AS SELECT generate_series(1, 1001) AS n;
		INSERT INTO orders VALUES (1, '` + script +
		`', 12345678901234567890123.10, true), (2, NULL, 120, false), (3, '', NULL, NULL);
		CREATE VIEW slow AS SELECT 1 AS n FROM pg_sleep(600)`)
	h.apply(fmt.Sprintf("locations: {shop: {url: %q}, down: {url: 'postgres://u:%s@%s/d'}}", shop.URL, testenv.Password,
		freeAddress(t)))
	b := h.browse().follow("Query").sees("connection refused").click("shop", "orders").sees("DECIMAL(30,2)").
		click("Insert: shop.public.orders")
	b.do(chromedp.KeyEvent(" ORDER BY id"), chromedp.KeyEvent("\r", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	b.wantsCells("1|" + script + "|12345678901234567890123.10|true|2|[NULL]|120.00|false|3||[NULL]|[NULL]").
		sees("3 rows").look("query")
	b.ask("SELECT note FROM shop.public.orders WHERE id = 3").wantsCells("")
	b.await("/^shop\\s+SELECT .* WHERE .*3.*\\s+1$/s.test(document.querySelector('.plan tbody')?.innerText.trim())")
	b.ask("SELECT * FROM shop.public.many").sees("The first 1,000 rows", "There are more").
		await("document.querySelectorAll('.rows td').length === 1000")
	b.ask("SELECT * FROM nothing").sees("There is no view nothing", "Fix", "location.schema.table").lacks("The first")
	b.ask("SELECT repeat('x', 40000) FROM shop.public.many").sees("too large for a page")

	const sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() " +
		"AND wait_event = 'PgSleep'"
	b.ask("SELECT * FROM shop.public.slow")
	shop.Await(sleeping, "1")
	b.click("Cancel").sees("The query was cancelled")
	shop.Await(sleeping, "0")

	b.ask("SELECT count(*) AS n\nFROM shop.public.orders").wantsCells("3").follow("Save as view")
	b.fill("Name", "tally", "Mode", "full", "Size", "1MB").click("Save").sees("only a partial cache has a size").
		fill("Size", "").look("view-form").follow("Save")
	h.answers("views/tally", "AS n\nFROM shop.public.orders", "mode:full")
	b.click("Load: tally").sees("It is loaded", "ready", "1 row").look("views")
	shop.Exec("DELETE FROM orders WHERE id = 3")
	b.follow("tally").click("Run").wantsCells("3").
		sees("tally comes from its full cache, and is", "No location was asked").look("query-cached")
	b.follow("Views").click("Clear: tally").sees("It is cleared").follow("tally").click("Run").wantsCells("2")

	vera := h.addViewer()
	says := func(status int, route, sql, want string) {
		t.Helper()
		text, _ := vera.wants(status, route, "sql="+url.QueryEscape(sql), "X-CSRF-Token", vera.proof())
		if wanted, absent := strings.CutPrefix(want, "no "); strings.Contains(text, wanted) == absent {
			t.Fatal(route, want, text)
		}
	}
	says(200, "POST ~/query/catalog", "", "nothing that you may read")
	says(403, "POST ~/query", "SELECT * FROM tally", "add you to its readers")
	b.follow("Views", "Edit: tally").fill("Readers", "vera, role:operator").click("Review").follow("Save").
		sees("role:operator")
	says(200, "POST ~/query", "SELECT * FROM tally", `"value">2<`)
	says(403, "POST ~/query", "SELECT * FROM shop.public.orders", "may not read shop")
	says(403, "POST ~/query/columns?schema=shop.public&table=orders", "", "no total")
	says(200, "GET ~/query", "", "no Save as view")
	says(200, "GET ~/views", "", "no data-do")
	says(403, "POST ~/view?action=apply&new-name=mine&query=FROM+shop.public.orders", "", "role editor")
	says(403, "POST /act~/caches/tally/clear", "", "operator")
	b.follow("Edit: tally").click("Remove…").follow("Remove tally").sees("A view is a query")
	h.answers("views", "no tally")
}

func TestQueryPageOverAnotherHub(t *testing.T) {
	t.Parallel()
	source := testenv.New(t, "postgres")
	far := startHub(t)
	h := startHub(t)
	source.Exec("CREATE TABLE t AS SELECT 7 AS n")
	far.apply(fmt.Sprintf("locations: {s: {url: %q}}\nviews: {v: {query: SELECT * FROM s.public.t}}", source.URL))
	host, port, _ := strings.Cut(far.address, ":")
	b := h.browse().follow("Locations", "Add a location", "Another hub")
	b.fill("Name", "far", "Host", host, "Port", port, "Hub", "default", "User", "admin", "Password", testenv.Password,
		"Readers", "admin, role:operator")
	b.click("Test the connection").sees("has 2 tables").look("location-hub").follow("Save")
	b.follow("Locations", "Edit: far").click("More options").fill("tls", "off", "Password", testenv.Password).
		click("Review").follow("Save")
	h.answers("locations/far", "millrace://admin@"+far.address+"/default?tls=off", "readers:[admin role:operator]")
	b.follow("Query").click("far", "s.public", "t").sees("INTEGER").click(`Insert: far."s.public".t`, "Run").wantsCells(
		"7")

	// A location that never answers holds up only the catalog.
	proxy, err := source.Server.Proxy()
	must(t, err)
	t.Cleanup(proxy.Cut)
	must(t, proxy.Freeze())
	h.apply(fmt.Sprintf("locations: {frozen: {url: %q}}", proxy.Route(source.URL)))
	b.follow("Query").ask("SELECT 42").wantsCells("42").sees("Asking the locations")
}
