package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

// configure has the pair's commands read a channel, of which the given lines follow from and to.
func (p *pair) configure(channel string) {
	p.config = filepath.Join(p.state, "millrace.yaml")
	must(p.t, os.WriteFile(p.config,
		fmt.Appendf(nil, "locations: {a: {url: %q}, b: {url: %q}}\nchannels:\n  c%s:\n    from: a\n    to: b\n    %s\n",
			p.source.URL, p.target.URL, p.channel(), strings.ReplaceAll(channel, "\n", "\n    ")), 0o600))
}

// channel keeps the names of syncs apart on a shared server.
func (p *pair) channel() string {
	if p.source.Server == nil {
		return ""
	}
	return p.source.Name
}

// toasted has a column that updates leave out of the log.
const toasted = `CREATE TABLE t (id int PRIMARY KEY, v int, big text); ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
	INSERT INTO t SELECT i, i, repeat(i::text, 3000) FROM generate_series(1, 3) i;`

const lifeOfRows = `UPDATE t SET v = 10 WHERE id = 1; UPDATE t SET v = 11 WHERE id = 1; DELETE FROM t WHERE id = 2;
	BEGIN; INSERT INTO t VALUES (4, 4, 'brief'); DELETE FROM t WHERE id = 4; COMMIT; UPDATE t SET id = 5 WHERE id = 3;`

// overlaps counts the versions that overlap another of their row, or are active but closed.
const overlaps = `SELECT count(*) FROM t a WHERE (_valid_to IS NULL) <> _active OR _valid_to < _valid_from
	OR EXISTS (SELECT 1 FROM t b WHERE b.id = a.id AND b._seq > a._seq AND (a._valid_to IS NULL
		OR b._valid_from < a._valid_to))`

func TestModes(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		for mode, c := range map[string]struct{ query, changed, refreshed, truncated string }{
			"history": {
				"SELECT id, v, substr(big, 1, 2), CASE WHEN _active THEN '+' ELSE '-' END FROM t ORDER BY id, _seq",
				"1|1|11|- 1|10|11|- 1|11|11|+ 2|2|22|- 3|3|33|- 4|4|br|- 5|3|33|+",
				"1|1|11|- 1|10|11|- 1|11|11|- 2|2|22|- 3|3|33|- 4|4|br|- 5|3|33|- 5|50|33|+",
				"1|1|11|- 1|10|11|- 1|11|11|- 2|2|22|- 2|0|ne|+ 3|3|33|- 4|4|br|- 5|3|33|- 5|50|33|-",
			},
			"soft-delete": {
				"SELECT id, v, substr(big, 1, 2), CASE WHEN _deleted THEN '-' ELSE '+' END FROM t " +
					"WHERE _synced IS NOT NULL ORDER BY id",
				"1|11|11|+ 2|2|22|- 3|3|33|- 4|4|br|- 5|3|33|+", "1|11|11|- 2|2|22|- 3|3|33|- 4|4|br|- 5|50|33|+",
				"1|11|11|- 2|0|ne|+ 3|3|33|- 4|4|br|- 5|50|33|-",
			},
			"append": {
				"SELECT _op, coalesce(id, 0), coalesce(substr(big, 1, 2), '') FROM t " +
					"WHERE _seq > (SELECT min(_seq) + 2 FROM t) AND _at IS NOT NULL ORDER BY _seq",
				"update|1|11 update|1|11 delete|2| insert|4|br delete|4| delete|3| insert|5|33",
				"… delete|1| copy|5|33", "… truncate|0| insert|2|ne",
			},
		} {
			t.Run(mode, func(t *testing.T) {
				p := shared(t, engine, toasted)
				want := ""
				step := func(command, rows string) {
					t.Helper()
					p.run(command)
					want = strings.Replace(rows, "…", want, 1)
					p.target.Want(c.query, want)
					if mode == "history" {
						p.target.Want(overlaps, "0")
					}
				}
				p.run("sync --mode " + mode)
				p.source.Script(lifeOfRows)
				step("sync --mode "+mode, c.changed)
				step("refresh", "…")
				// These changes reach the target only by the difference that a new copy finds.
				p.source.Script("DELETE FROM t WHERE id = 1; UPDATE t SET v = 50 WHERE id = 5")
				if engine == "iceberg" { // but for a target behind a queue, which reads the log first
					c.refreshed = strings.Replace(c.refreshed, "copy|", "update|", 1)
				}
				step("refresh", c.refreshed)
				p.source.Script("TRUNCATE t; INSERT INTO t VALUES (2, 0, 'new')")
				step("sync --mode "+mode, c.truncated)
				p.start("sync").exits(2, "is kept in the mode "+mode)
			})
		}
	}, "mariadb", "iceberg")
}

func TestHistoryWithoutAKey(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		p := shared(t, engine, "CREATE TABLE t (n numeric(4,1)); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t "+
			"VALUES (1), (1), (1), (NULL)")
		const versions = "SELECT CAST(coalesce(n, 0) AS INTEGER), count(*), count(_valid_to) FROM t " +
			"GROUP BY 1 ORDER BY 1"
		p.start("sync --mode soft-delete").exits(2, "no key", "--key")
		p.run("sync --mode history")
		p.source.Exec("UPDATE t SET n = 2 WHERE ctid = '(0,1)'; DELETE FROM t WHERE n IS NULL")
		p.run("sync --mode history")
		p.target.Want(versions, "0|1|1 1|3|1 2|1|0")
		p.source.Exec("DELETE FROM t WHERE ctid = '(0,2)'; INSERT INTO t VALUES (2)")
		p.run("refresh")
		p.target.Want(versions, "0|1|1 1|3|2 2|2|0")
	}, "mariadb", "iceberg")
}

func TestFivetranColumns(t *testing.T) {
	p := shared(t, "postgres", toasted)
	const sync = "sync --mode history --system-columns fivetran"
	p.run(sync)
	p.source.Script("BEGIN; UPDATE t SET v = 10, big = '' WHERE id = 1; UPDATE t SET v = 11 WHERE id = 1; " +
		"UPDATE t SET v = 20 WHERE id = 2; UPDATE t SET v = 21 WHERE id = 2; COMMIT")
	p.run(sync)
	p.target.Want(`SELECT count(*), count(DISTINCT (id, _fivetran_start)), count(_fivetran_synced),
		bool_and(_fivetran_end >= _fivetran_start AND
		_fivetran_end = coalesce(next - interval '1 ms', '9999-12-31 23:59:59.999+00')
			AND _fivetran_active = (next IS NULL))
		FROM (SELECT *, lead(_fivetran_start) OVER (PARTITION BY id ORDER BY _seq) AS next FROM t) AS versions`,
		"7|7|7|t")

	// A busy row runs ahead of the clock, and takes no other table along.
	p.source.Exec("CREATE TABLE calm (id int PRIMARY KEY); DO 'BEGIN FOR i IN 1..9000 LOOP UPDATE t SET v = i " +
		"WHERE id = 1; END LOOP; END'")
	p.run(sync)
	p.source.Exec("INSERT INTO calm VALUES (1)")
	p.run(sync)
	p.target.Want("SELECT _fivetran_start < _fivetran_synced + interval '0.1 s' FROM calm", "t")
}

// Each update is one version, however often the sync is killed, and a dropped column keeps its past.
func TestHistoryUnderKills(t *testing.T) {
	t.Parallel()
	for _, ends := range [][2]string{{"postgres", "postgres"}, {"mariadb", "mysql"}} {
		t.Run(ends[0], func(t *testing.T) {
			t.Parallel()
			p := between(t, ends[0], ends[1],
				"CREATE TABLE t (id int PRIMARY KEY, v int, old int); INSERT INTO t VALUES (1, 0, 7), (2, 0, 7), "+
					"(3, 0, 7)")
			p.run("sync --mode history")
			stop := p.keepWriting(2*time.Millisecond, func(r *rand.Rand) string {
				return fmt.Sprint("UPDATE t SET v = v + 1 WHERE id = ", 1+r.IntN(3))
			})
			for i := range 6 {
				r := p.start("sync --follow --mode history --bundle-size 2000")
				<-time.After(time.Duration(100+70*i) * time.Millisecond) // the moment of the kill
				r.kill()
			}
			stop()
			p.run("sync --mode history")
			p.source.Exec("ALTER TABLE t DROP old; ALTER TABLE t ADD w int")
			p.run("sync --mode history")
			p.run("refresh")
			p.target.Want("SELECT id, count(*) - 1, count(DISTINCT v) - 1 FROM t GROUP BY id ORDER BY id",
				p.source.Text("SELECT id, v, v FROM t ORDER BY id"))
			p.target.Want(overlaps, "0")
			if oldest := p.target.Text("SELECT * FROM t ORDER BY _seq LIMIT 1"); !strings.Contains(oldest, "|7|") {
				t.Fatal(oldest)
			}
		})
	}
}

func TestCascadeInHistory(t *testing.T) {
	t.Parallel()
	p := between(t, "mariadb", "sqlite",
		threeRows+"CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE); "+
			"INSERT INTO child VALUES (1), (2)")
	p.run("sync --mode history")
	p.source.Exec("DELETE FROM t WHERE id = 1")
	p.start("sync --mode history").exits(0, "a foreign key changed its rows")
	p.target.Want("SELECT id, _active FROM child ORDER BY id", "1|0 2|1")
}

const people = `CREATE TABLE t (id int PRIMARY KEY, land text, mail text, card text, n int, big text);
	ALTER TABLE t ALTER big SET STORAGE EXTERNAL;
	INSERT INTO t SELECT i, (ARRAY['FR', 'DE', NULL])[1 + i % 3], 'secret' || i, 'secret', nullif(i % 5, 0),
		repeat(i::text, 3000) FROM generate_series(1, 30) i;`

// A random workload moves rows in and out of a filter. Plain SQL on the source says what the target should hold.
func TestShaping(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		for mode, current := range map[string]string{
			"mirror": "TRUE", "history": "_active", "soft-delete": "NOT _deleted",
			"append": "_op <> 'delete' AND NOT EXISTS (SELECT 1 FROM clients b WHERE b.id = a.id AND b._seq > a._seq)",
		} {
			t.Run(mode, func(t *testing.T) {
				p := shared(t, engine, people)
				p.configure("integrate: {mode: " + mode + `}
mask_key: pepper
tables:
  - name: t
    as: clients
    where: land == 'FR' || n > 3
    exclude: [card]
    rename: {land: country}
    types: {n: text}
    mask: {mail: hash}
    compute: {size: len(big) + n}
    constants: {site: 007}`)
				m := &model{Rand: rand.New(rand.NewPCG(1, uint64(mode[0])))}
				for round := range 4 {
					command := "sync --bundle-size " + m.pick("1", "8000000")
					if round == 3 {
						command = "refresh"
					}
					p.run(command)
					p.target.Want("SELECT id, country, n, size, substr(big, 1, 3), site, length(mail) FROM clients a "+
						"WHERE "+current+" ORDER BY id",
						p.source.Text("SELECT id, land, n, length(big) + n, substr(big, 1, 3), '007', 64 FROM t "+
							"WHERE land = 'FR' OR n > 3 ORDER BY id"))
					for range 25 {
						p.source.Exec(strings.NewReplacer("@", fmt.Sprint(m.IntN(35)), "#",
							fmt.Sprint(m.IntN(35))).Replace(m.pick(
							"UPDATE t SET land = 'FR' WHERE id = @",
							"UPDATE t SET land = NULL, n = nullif(# % 6, 0) WHERE id = @", "DELETE FROM t WHERE id = @",
							"UPDATE t SET id = # WHERE id = @ AND NOT EXISTS (SELECT FROM t WHERE id = #)",
							"UPDATE t SET big = repeat('#', 4000) WHERE id = @",
							"INSERT INTO t VALUES (@, 'DE', 'secret', 'secret', # % 6, repeat('x', 3000)) "+
								"ON CONFLICT DO NOTHING")))
					}
				}
				all := p.target.Text("SELECT * FROM clients")
				if strings.Contains(all, "secret") || strings.Contains(all, "pepper") {
					t.Fatal("a hidden value has arrived")
				}
			})
		}
	}, "mariadb", "iceberg")
}

func TestShapeChanges(t *testing.T) {
	p := shared(t, "postgres", people+
		"CREATE SCHEMA sales; CREATE TABLE sales.other (mail text PRIMARY KEY); INSERT INTO sales.other "+
		"VALUES ('secret1')")
	for rule, says := range map[string]string{
		"mask: {Mail: hash}":     `no column "Mail"`,
		"mask: {id: null}":       "would make its keys equal",
		"exclude: id":            "its key needs",
		"where: land > 1":        "mismatched types",
		"where: lnd == 'FR'":     "unknown name lnd",
		"where: n + 1":           "not true or false",
		"types: {land: integer}": "does not turn into",
		"rename: {land: mail}":   "cannot tell column",
	} {
		p.configure("tables: [{name: t, " + rule + "}]")
		p.start("sync").exits(2, says)
	}
	p.leftNothing()

	const tables = "mask_key: key\nschemas: {sales: shop}\ntables: [{name: '*', mask: {mail: hash}}, {name: t, %s}]"
	p.configure(fmt.Sprintf(tables, "where: id < 10"))
	p.did("sync", "public.t copied 30, sales.other copied 1")
	p.target.Want("SELECT id, mail FROM t JOIN shop.other USING (mail)", "1|"+keyed("secret1"))
	p.configure(fmt.Sprintf(tables, "where: id < 4, mask: {card: {constant: x}, n: null}, include: [id, card, n]"))
	p.source.Exec("UPDATE sales.other SET mail = 'secret2'")
	p.did("sync", "public.t copied 30, sales.other updated 1")
	p.target.Want("SELECT * FROM t ORDER BY id", "1|x|"+testenv.Null+" 2|x|"+testenv.Null+" 3|x|"+testenv.Null)
	p.target.Want("TABLE shop.other", keyed("secret2"))
	p.source.Exec("CREATE TABLE t_backup AS TABLE t")
	p.start("sync").exits(2, "public.t_backup has the columns of public.t, but not its masks")
}

// Each version has the large value that it had at the time, though the source has moved on.
func TestLargeValuesInVersions(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine string) {
		t.Parallel()
		for rule, want := range map[string]string{
			"history}\ntables: [{name: t, where: v != 3, compute: {size: len(big)}}]": "1|1|11 1|10|11 1|11|ne " +
				"2|2|22 2|20|22 3|30|33 4|30|33",
			"append}": "1|1|11 1|10|11 1|11|ne 2|2|22 2|20|22 3|3|33 3|30|33 4|30|33",
		} {
			t.Run(rule[:6], func(t *testing.T) {
				p := shared(t, engine, toasted)
				p.configure("integrate: {mode: " + rule)
				p.run("sync")
				p.source.Script("UPDATE t SET v = 10 * v; UPDATE t SET v = 11, big = 'new' WHERE id = 1; " +
					"DELETE FROM t WHERE id = 2")
				p.run("sync")
				p.source.Script("UPDATE t SET id = 4 WHERE id = 3")
				p.run("sync")
				p.target.Want("SELECT id, v, substr(big, 1, 2) FROM t WHERE v IS NOT NULL ORDER BY id, _seq", want)
				p.finds("compare", "")
			})
		}
	}, "mariadb", "iceberg")
}

func TestRulesOutlastRenames(t *testing.T) {
	p := shared(t, "postgres", "CREATE TABLE t (id int PRIMARY KEY, mail text, card text, k int, j int, l char(3)); "+
		"INSERT INTO t VALUES (1, 'A', 'c', 1, 0, 'FR'), (2, 'B', 'c', 0, 1, 'FR')")
	p.configure("tables: [{name: '*', mask: {mial: hash}}]")
	p.start("sync").exits(2, `no table in * has a column "mial"`)
	const tables = "mask_key: key\ntables: [{name: '*', exclude: %s}, {name: t, where: k == 1 && l == 'FR', compute: " +
		"{low: lower(mail)}, mask: {low: hash%s}}]"
	p.configure(fmt.Sprintf(tables, "card", ""))
	p.run("sync")
	p.target.Want("SELECT id, low FROM t", "1|"+keyed("a"))
	p.source.Exec("ALTER TABLE t RENAME k TO x; ALTER TABLE t RENAME j TO k")
	p.run("sync")
	p.target.Want("SELECT id FROM t", "2")
	p.source.Exec("ALTER TABLE t RENAME card TO number; UPDATE t SET number = 'secret'")
	p.start("sync").exits(2, "card of public.t, which a rule hides, seems to be called number")
	p.start("refresh").exits(2, "which a rule hides")
	p.configure(fmt.Sprintf(tables, "number", ", id: hash"))
	p.run("sync")
	p.target.Want("SELECT id FROM t", keyed("2"))
}

func TestSoftDeleteKeepsKeysAndSecretsApart(t *testing.T) {
	p := shared(t, "mariadb",
		"CREATE TABLE t (k varchar(9) PRIMARY KEY, card text); INSERT INTO t VALUES ('a', 'secret')")
	p.target.Exec("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, card TEXT, _deleted BOOLEAN, " +
		"_synced DATETIME(6))")
	p.run("sync --mode soft-delete")
	p.source.Exec("UPDATE t SET k = 'A'")
	p.run("sync --mode soft-delete")
	p.target.Want("SELECT k, _deleted FROM t", "A|0")
	p.source.Exec("INSERT INTO t VALUES ('a', 'other')")
	p.start("sync --mode soft-delete").exits(3, "Duplicate entry")

	p = newPair(t, p.source, testenv.New(t, "postgres"))
	for _, rule := range []string{"t", "{name: t, exclude: card}"} {
		p.configure("integrate: {mode: soft-delete}\ntables: [" + rule + "]")
		p.run("sync")
	}
	p.target.Want("SELECT count(*) FROM t WHERE t::text ~ 'secret'", "0")
}

func keyed(text string) string {
	mac := hmac.New(sha256.New, []byte("key"))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}
