package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile(testenv.Sample(t, name))
	must(t, err)
	return data
}

func TestPagila(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		p := shared(t, engine,
			string(sample(t, "pagila/pagila-schema.sql"))+string(sample(t, "pagila/pagila-data.sql")))
		first := p.sync().String()
		if !strings.Contains(first, "public.payment copied 16049, public.rental copied 16044") {
			t.Fatal(first)
		}
		p.source.Script(`
			INSERT INTO actor (first_name, last_name) VALUES ('ZOË', 'O''NEIL');
			UPDATE film SET rental_rate = rental_rate + 0.01, rating = 'NC-17', special_features = special_features
				|| '{"a, b"}' WHERE film_id <= 100;
			DELETE FROM film_actor WHERE (actor_id, film_id) IN (SELECT actor_id, film_id FROM film_actor LIMIT 7);
			UPDATE payment SET amount = 1.23, payment_date = '2022-07-30 12:00+02' WHERE payment_id = 16050;
			UPDATE staff SET picture = '\x00ff' WHERE staff_id = 1`)
		// The payment moves to another partition.
		p.did("sync", "public.actor inserted 1, public.film updated 100, public.film_actor deleted 7, "+
			"public.payment inserted 1 deleted 1, public.staff updated 1")
		p.same()
		p.did("sync", "")
	}, "mysql", "iceberg")
}

func TestChinook(t *testing.T) {
	t.Parallel()
	shop := testenv.New(t, "sqlite")
	duck := testenv.New(t, "duckdb")
	pg := testenv.New(t, "postgres")
	must(t, os.WriteFile(shop.Name, sample(t, "chinook/Chinook_Sqlite.sqlite"), 0o600))
	first := newPair(t, shop, duck)
	second := newPair(t, duck, pg)
	equal := func() {
		t.Helper()
		rows := 0
		for _, table := range shop.Query("SELECT name FROM sqlite_schema WHERE type = 'table'") {
			var columns []testenv.Column
			for _, c := range shop.Query("SELECT name, iif(type LIKE 'NUMERIC%', 'numeric', '') " +
				"FROM pragma_table_info('" + table[0] + "')") {
				columns = append(columns, testenv.Column{Name: c[0], Type: c[1]})
			}
			n, err := testenv.SameTable(shop, pg, "public", table[0], columns)
			must(t, err)
			rows += n
		}
		if rows != 15607 {
			t.Fatalf("%d rows", rows)
		}
	}
	first.run("sync")
	second.run("sync")
	equal()
	duck.Want(`SELECT sum("Total")::VARCHAR, any_value(typeof("Total")) FROM "Invoice"`, "2328.60|DECIMAL(10,2)")
	pg.Want(`SELECT sum("Total"), min(pg_typeof("Total")::text) FROM "Invoice"`, "2328.60|numeric")

	shop.Exec(`UPDATE Track SET UnitPrice = 1.1 WHERE TrackId <= 10; DELETE FROM InvoiceLine
		WHERE InvoiceLineId = 1; INSERT INTO Genre VALUES (26, 'Fado')`)
	for _, p := range []*pair{first, second} {
		p.did("sync", "main.Genre inserted 1, main.InvoiceLine deleted 1, main.Track updated 10")
	}
	equal()
}

func TestSakila(t *testing.T) {
	t.Parallel()
	source := testenv.New(t, "mariadb")
	script := string(sample(t, "sakila/sakila-mv-schema.sql")) + string(sample(t, "sakila/sakila-mv-data.sql"))
	source.Script(regexp.MustCompile(`\bsakila\b`).ReplaceAllString(script, source.Name))
	pairs := []*pair{newPair(t, source, testenv.New(t, "postgres")), newPair(t, source, testenv.New(t, "duckdb"))}
	for _, p := range pairs {
		if first := p.sync().String(); !strings.Contains(first, ".rental copied 16044") {
			t.Fatal(first)
		}
	}
	// The store's new number reaches four tables, and the payments lose their rentals.
	source.Exec(`UPDATE store SET store_id = 9 WHERE store_id = 1; UPDATE film SET film_id = 2000,
		special_features = 'Trailers' WHERE film_id = 1;
		UPDATE customer SET customer_id = customer_id + 1000 WHERE customer_id < 20; DELETE FROM rental
			WHERE rental_id <= 100`)
	for _, p := range pairs {
		p.did("sync", strings.ReplaceAll(
			"@.customer updated 19, @.film updated 1, @.film_text updated 1, @.rental deleted 100, @.store updated 1",
			"@", source.Name))
		p.same()
		p.target.Want("SELECT count(*) FROM inventory WHERE store_id = 9", "2270")
	}
}
