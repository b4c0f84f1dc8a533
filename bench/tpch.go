package main

import (
	"fmt"
	"log"
	"regexp"
	"time"

	"github.com/millrace/millrace/internal/testenv"
)

// The tables have the columns, sizes and ranges of TPC-H's at scale 1, but not its generator's rows. A hash stands in
// for chance.
const (
	// It takes the numbers of orders, customers, parts and suppliers. As in TPC-H, a third of the customers order
	// nothing.
	salesTables = `CREATE FUNCTION pick(seed int8, salt int8, n int) RETURNS int LANGUAGE sql IMMUTABLE RETURN
		(hashint8extended(seed, salt) & 2147483647) %% n;
		CREATE TABLE orders (o_orderkey bigint NOT NULL, o_custkey int NOT NULL, o_orderstatus varchar(1) NOT NULL,
			o_totalprice numeric(15,2) NOT NULL, o_orderdate date NOT NULL,
			o_orderpriority varchar(15) NOT NULL, o_clerk varchar(15) NOT NULL, o_shippriority int NOT NULL,
				o_comment varchar(79) NOT NULL);
		CREATE TABLE lineitem (l_orderkey bigint NOT NULL, l_partkey int NOT NULL, l_suppkey int NOT NULL,
			l_linenumber int NOT NULL, l_quantity numeric(15,2) NOT NULL,
			l_extendedprice numeric(15,2) NOT NULL, l_discount numeric(15,2) NOT NULL, l_tax numeric(15,2) NOT NULL,
				l_returnflag varchar(1) NOT NULL, l_linestatus varchar(1) NOT NULL,
			l_shipdate date NOT NULL, l_commitdate date NOT NULL, l_receiptdate date NOT NULL,
				l_shipinstruct varchar(25) NOT NULL, l_shipmode varchar(10) NOT NULL, l_comment varchar(44) NOT NULL);
		INSERT INTO orders SELECT i, 1 + pick(i, 1, %[2]d * 2 / 3) * 3 / 2, CASE WHEN day < date '1995-03-01' THEN
			'F' WHEN day < date '1995-06-17' THEN 'P' ELSE 'O' END,
			(85000 + pick(i, 2, 30000000)) * 0.01, day, (ARRAY['1-URGENT', '2-HIGH', '3-MEDIUM', '4-NOT SPECIFIED',
				'5-LOW'])[1 + pick(i, 3, 5)],
			'Clerk#' || lpad(pick(i, 4, 1000)::text, 9, '0'), 0,
			left(CASE WHEN pick(i, 20, 100) = 0 THEN 'special requests ' ELSE '' END || repeat(md5(i::text), 3),
				19 + pick(i, 5, 60))
			FROM generate_series(1, %[1]d) i, LATERAL (SELECT date '1992-01-01' + pick(i, 6, 2406) AS day) d;
		INSERT INTO lineitem SELECT o_orderkey, part, 1 + (part + pick(i, 7, 4) * (%[4]d / 4)) %% %[4]d, line, quantity,
			quantity * (90000 + part / 10 %% 20001 + 100 * (part %% 1000)) * 0.01, pick(i, 8, 11) * 0.01,
				pick(i, 9, 9) * 0.01,
			CASE WHEN shipped + way > date '1995-06-17' THEN 'N' WHEN pick(i, 10, 2) = 0 THEN 'R' ELSE 'A' END,
				CASE WHEN shipped > date '1995-06-17' THEN 'O' ELSE 'F' END,
			shipped, o_orderdate + 30 + pick(i, 11, 61), shipped + way, (ARRAY['DELIVER IN PERSON', 'COLLECT COD',
				'NONE', 'TAKE BACK RETURN'])[1 + pick(i, 12, 4)],
			(ARRAY['REG AIR', 'AIR', 'RAIL', 'SHIP', 'TRUCK', 'MAIL', 'FOB'])[1 + pick(i, 13, 7)],
				substr(o_comment, line, 10 + pick(i, 14, 34))
			FROM (SELECT *, generate_series(1, 1 + pick(o_orderkey, 15, 7)) AS line FROM orders) o,
				LATERAL (SELECT o_orderkey * 8 + line AS i) s,
			LATERAL (SELECT 1 + pick(i, 16, %[3]d) AS part, 1 + pick(i, 17, 50) AS quantity,
				o_orderdate + 1 + pick(i, 18, 121) AS shipped, 1 + pick(i, 19, 30) AS way) l;
		ALTER TABLE orders ADD PRIMARY KEY (o_orderkey); CREATE INDEX ON orders (o_custkey);
		ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, l_linenumber); CREATE INDEX ON lineitem (l_partkey);
			CREATE INDEX ON lineitem (l_suppkey)`

	// It takes the numbers of customers, parts, suppliers and offers. Each part has offers from four suppliers, which
	// its line items name.
	partyTables = `CREATE FUNCTION pick(seed bigint, salt int, n int) RETURNS int DETERMINISTIC RETURN
		conv(left(md5(concat(seed, ' ', salt)), 8), 16, 10) %% n;
		CREATE TABLE region (r_regionkey int PRIMARY KEY, r_name varchar(25) NOT NULL, r_comment varchar(152) NOT NULL);
		CREATE TABLE nation (n_nationkey int PRIMARY KEY, n_name varchar(25) NOT NULL, n_regionkey int NOT NULL,
			n_comment varchar(152) NOT NULL, KEY (n_regionkey));
		CREATE TABLE customer (c_custkey int PRIMARY KEY, c_name varchar(25) NOT NULL,
			c_address varchar(40) NOT NULL, c_nationkey int NOT NULL, c_phone varchar(15) NOT NULL,
			c_acctbal decimal(15,2) NOT NULL, c_mktsegment varchar(10) NOT NULL, c_comment varchar(117) NOT NULL,
				KEY (c_nationkey));
		CREATE TABLE part (p_partkey int PRIMARY KEY, p_name varchar(55) NOT NULL, p_mfgr varchar(25) NOT NULL,
			p_brand varchar(10) NOT NULL, p_type varchar(25) NOT NULL,
			p_size int NOT NULL, p_container varchar(10) NOT NULL, p_retailprice decimal(15,2) NOT NULL,
				p_comment varchar(23) NOT NULL);
		CREATE TABLE supplier (s_suppkey int PRIMARY KEY, s_name varchar(25) NOT NULL,
			s_address varchar(40) NOT NULL, s_nationkey int NOT NULL, s_phone varchar(15) NOT NULL,
			s_acctbal decimal(15,2) NOT NULL, s_comment varchar(101) NOT NULL, KEY (s_nationkey));
		CREATE TABLE partsupp (ps_partkey int, ps_suppkey int, ps_availqty int NOT NULL,
			ps_supplycost decimal(15,2) NOT NULL, ps_comment varchar(199) NOT NULL,
			PRIMARY KEY (ps_partkey, ps_suppkey));
		INSERT INTO region SELECT seq, elt(1 + seq, 'AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST'), md5(seq)
			FROM seq_0_to_4;
		INSERT INTO nation SELECT seq, concat('NATION ', seq), seq %% 5, md5(seq) FROM seq_0_to_24;
		INSERT INTO customer SELECT seq, concat('Customer#', lpad(seq, 9, '0')), left(sha1(seq), 10 + seq %% 31),
			pick(seq, 1, 25), concat(10 + pick(seq, 1, 25), '-', lpad(crc32(seq), 12, '0')),
			pick(seq, 2, 1100000) / 100 - 1000,
			elt(1 + pick(seq, 3, 5), 'AUTOMOBILE', 'BUILDING', 'FURNITURE', 'MACHINERY', 'HOUSEHOLD'),
				left(repeat(md5(seq), 4), 29 + seq %% 88) FROM seq_1_to_%d;
		INSERT INTO part SELECT seq, concat_ws(' ', if(pick(seq, 7, 92) = 0, 'forest', left(md5(seq), 6)),
				if(pick(seq, 8, 18) = 0, 'green', right(md5(seq), 5)), left(sha1(seq), 20)),
			concat('Manufacturer#', 1 + pick(seq, 9, 5)), concat('Brand#', 1 + pick(seq, 9, 5), 1 + pick(seq, 10, 5)),
			concat_ws(' ', elt(1 + pick(seq, 4, 6), 'STANDARD', 'SMALL', 'MEDIUM', 'LARGE', 'ECONOMY', 'PROMO'),
				elt(1 + seq %% 5, 'ANODIZED', 'BURNISHED', 'PLATED', 'POLISHED', 'BRUSHED'),
				elt(1 + seq DIV 5 %% 5, 'TIN', 'NICKEL', 'BRASS', 'STEEL', 'COPPER')),
			1 + pick(seq, 11, 50), concat_ws(' ', elt(1 + pick(seq, 12, 5), 'SM', 'MED', 'LG', 'JUMBO', 'WRAP'),
				elt(1 + pick(seq, 13, 8), 'CASE', 'BOX', 'BAG', 'JAR', 'PKG', 'PACK', 'CAN', 'DRUM')),
				(90000 + seq DIV 10 %% 20001 + 100 * (seq %% 1000)) / 100, left(sha1(seq), 5 + seq %% 18)
					FROM seq_1_to_%d;
		INSERT INTO supplier SELECT seq, concat('Supplier#', lpad(seq, 9, '0')), left(sha1(seq), 10 + seq %% 31),
			pick(seq, 5, 25), lpad(crc32(seq), 15, '0'), pick(seq, 6, 1100000) / 100 - 1000,
			left(concat(if(seq %% 2000 = 7, 'Customer Complaints ', ''), repeat(md5(seq), 4)), 25 + seq %% 76)
			FROM seq_1_to_%d;
		INSERT INTO partsupp SELECT part, 1 + (part + seq %% 4 * (%[3]d DIV 4)) %% %[3]d, 1 + pick(seq, 14, 9999),
			1 + pick(seq, 15, 99900) / 100, left(repeat(md5(seq), 7), 49 + seq %% 150)
			FROM (SELECT seq, (seq + 3) DIV 4 AS part FROM seq_1_to_%[4]d) s;
		CREATE INDEX by_supplier ON partsupp (ps_suppkey);
		ANALYZE TABLE region, nation, customer, part, supplier, partsupp PERSISTENT FOR ALL`
)

var (
	tpchTables = []string{"lineitem", "orders", "customer", "part", "supplier", "partsupp", "nation", "region"}
	marked     = regexp.MustCompile(`@(\w+)`)
)

// tpch has the large tables in PostgreSQL, and the others in MariaDB.
type tpch struct{ sales, parties *testenv.DB }

func (b *bench) tpch() tpch {
	t := tpch{b.source.Database(b), b.mariadb("skip_log_bin").Database(b)}
	customers := max(3, scaled(150_000))
	parts := scaled(200_000)
	suppliers := max(4, scaled(10_000))
	start := time.Now()
	t.sales.Exec(fmt.Sprintf(salesTables, scaled(1_500_000), customers, parts, suppliers))
	t.sales.Exec("VACUUM ANALYZE")
	t.parties.Exec(fmt.Sprintf(partyTables, customers, parts, suppliers, 4*parts))
	log.Printf("the tables took %.1f s to make, and have %s line items", time.Since(start).Seconds(),
		t.sales.Text("SELECT count(*) FROM lineitem"))
	return t
}

// inFull names a query's tables by location, schema and table.
func (t tpch) inFull(sql string) string {
	return marked.ReplaceAllStringFunc(sql, func(table string) string {
		if table == "@lineitem" || table == "@orders" {
			return "sales.public." + table[1:]
		}
		return "parties." + t.parties.Name + "." + table[1:]
	})
}
