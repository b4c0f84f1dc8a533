package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testenv"
)

func TestTrino(t *testing.T) {
	t.Parallel()
	lake := newSharedLake(t)
	server := testenv.Trino(t, map[string]string{"memory": "memory", "tpch": "tpch", "lake": lake.trinoSettings()})
	t.Run("as a location", func(t *testing.T) { queryTrino(t, server) })
	t.Run("beside a sync into Iceberg", func(t *testing.T) { lake.shareWith(t, server) })
}

func queryTrino(t *testing.T, server *testenv.Server) {
	h := startHub(t)
	testenv.Eventually(t, func() error {
		_, err := server.AskTrino(`CREATE TABLE IF NOT EXISTS memory.default.t AS SELECT * FROM (VALUES
			(1, 'a', CAST('x' AS char(3)), DECIMAL '-1234567890123456789012345678.0123456789', nan(),
				DATE '0000-01-01', TIMESTAMP '2024-01-01 00:00:00.123456',
				TIMESTAMP '2024-10-27 00:30:00 UTC' AT TIME ZONE 'Europe/Paris', X'00ff', ARRAY[1, 2], true),
			(2, 'A ', 'x y', 0.5, 1.5e0, DATE '2024-02-29', NULL, TIMESTAMP '2024-10-27 01:30:00 UTC' AT TIME ZONE
				'Europe/Paris', NULL, NULL, false),
			(3, U&'\+01F600', NULL, NULL, -infinity(), NULL, NULL, TIMESTAMP '2025-01-01 00:30:00 +02:00', X'',
				ARRAY[], NULL),
			(4, U&'\FFFD', NULL, 0.5, NULL, NULL, NULL, NULL, NULL, NULL, NULL)) AS t (id, s, c, n, f, d, local, at,
				b, list, ok)`)
		return err
	})
	// Trino takes statements before it has a node that reads each catalog.
	testenv.Eventually(t, func() error {
		_, err := server.AskTrino("SELECT max(t.id), max(nation.name) FROM memory.default.t, tpch.tiny.nation")
		return err
	})
	big := &testenv.DB{URL: fmt.Sprintf("trino://ann@127.0.0.1:%d/memory?catalogs=tpch", server.Port)}
	h.apply(fmt.Sprintf(`locations: {big: {url: %q}}
views:
  ranked: {at: big, query: "SELECT name, rank() OVER (PARTITION BY regionkey ORDER BY name) AS place `+
		`FROM tpch.tiny.nation;"}
  cached: {at: big, query: "SELECT cardinality(list) AS n FROM t WHERE id = 1", cache: {mode: full}}`, big.URL))
	h.selects("SELECT c, n, f, d, local, \"at\", b, list, ok FROM big.t WHERE id = 1",
		`"x","-1234567890123456789012345678.0123456789","NaN","0001-01-01 BC","2024-01-01 `+
			`00:00:00.123456","2024-10-27 00:30:00+00","\x00ff","[1,2]","t"`)
	h.selects("SELECT name, n FROM ranked, cached WHERE place = 1 AND name < 'B' ORDER BY 1",
		`"ALGERIA",2 "ARGENTINA",2`)

	// Each is one statement at Trino, and has the rows that the engine finds by itself.
	for _, sql := range []string{
		"SELECT id FROM big.t WHERE f > 1 OR 0 > f ORDER BY s DESC LIMIT 2 OFFSET 1",
		"SELECT id FROM big.t WHERE NOT f <= 1.5 OR f <> 1.5 AND id = 3 ORDER BY id LIMIT 9",
		`SELECT extract(year FROM "at"), count(*), min(s), max("at"), sum(n), count(DISTINCT n) FROM big.t WHERE
			s LIKE '%'
			GROUP BY 1 ORDER BY 1 NULLS FIRST LIMIT 9`,
		`SELECT id FROM big.t WHERE "at" = '2024-10-27 01:30:00' OR s IN ('a ', 'A') OR n > 10000000000000000000
			OR d < '1000-01-01' ORDER BY id LIMIT 9`,
		`SELECT land.name, count(*), sum(o.shippriority + buyer.custkey) FROM big."tpch.tiny".orders o
			JOIN big."tpch.tiny".customer buyer USING (custkey) JOIN big."tpch.tiny".nation land USING (nationkey)
			WHERE o.orderdate >= '1995-01-01' AND EXISTS (SELECT 1 FROM big.t WHERE t.id = land.regionkey)
				GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3`,
	} {
		sent := h.query(sql, "--format", "csv").exits(0).stdout.String()
		plan := h.query("EXPLAIN "+sql, "--format", "csv").exits(0).stdout.String()
		whole := h.query(sql, "--format", "csv", "--no-push-down").exits(0).stdout.String()
		if sent != whole || strings.Count(sent, "\n") < 2 || strings.Count(plan, "big sent") != 1 ||
			!strings.Contains(plan, "LIMIT") {
			t.Errorf("%s\n%s\n%s\n%s", sql, sent, whole, plan)
		}
	}
	h.query("SELECT * FROM big.missing").exits(2, "no table")
	h.do("import "+h.file("views: {v: {at: big, query: 'DROP TABLE t'}}")).exits(2, "mismatched input")

	p := newPair(t, big, testenv.New(t, "postgres"))
	p.did("sync --tables t --key id", "default.t copied 4")
	p.target.Want(`SELECT extract(epoch FROM max("at") - min("at"))::int FROM t WHERE id < 3`, "3600")
}
