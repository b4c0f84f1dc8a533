package main

// tpchQuery has an @ before each table.
type tpchQuery struct{ name, sql string }

// tpchQueries ask TPC-H's 22 questions, with its validation parameters as far as the tables have such values. Q17 and
// Q22 widen what they average, as Trino rounds an average to the scale of its operand.
var tpchQueries = []tpchQuery{
	{
		"Q1",
		`SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
			sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
		avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*) FROM @lineitem
			WHERE l_shipdate <= date '1998-12-01' - interval '90' day
		GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus`,
	},
	{
		"Q2",
		`SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
		FROM @part JOIN @partsupp ON ps_partkey = p_partkey JOIN @supplier ON s_suppkey = ps_suppkey
			JOIN @nation ON n_nationkey = s_nationkey JOIN @region ON r_regionkey = n_regionkey
		WHERE r_name = 'EUROPE' AND p_size = 15 AND p_type LIKE '%BRASS' AND ps_supplycost = (
			SELECT min(offer.ps_supplycost) FROM @partsupp offer JOIN @supplier s ON s.s_suppkey = offer.ps_suppkey
				JOIN @nation n ON n.n_nationkey = s.s_nationkey JOIN @region r ON r.r_regionkey = n.n_regionkey
			WHERE offer.ps_partkey = p_partkey AND r.r_name = 'EUROPE')
		ORDER BY s_acctbal DESC, n_name, s_name, p_partkey LIMIT 100`,
	},
	{
		"Q3",
		`SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
			FROM @customer, @orders, @lineitem
		WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
			AND o_orderdate < date '1995-03-15' AND l_shipdate > date '1995-03-15'
		GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10`,
	},
	{
		"Q4",
		`SELECT o_orderpriority, count(*) FROM @orders
		WHERE o_orderdate >= date '1993-07-01' AND o_orderdate < date '1993-10-01'
			AND EXISTS (SELECT 1 FROM @lineitem WHERE l_orderkey = o_orderkey AND l_receiptdate > l_commitdate)
		GROUP BY 1 ORDER BY 1`,
	},
	{
		"Q5",
		`SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue FROM @customer, @orders, @lineitem,
			@supplier, @nation, @region
		WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey
			AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey
		AND r_name = 'ASIA' AND o_orderdate >= date '1994-01-01' AND o_orderdate < date '1994-01-01' + interval '1'
			year GROUP BY n_name ORDER BY revenue DESC`,
	},
	{
		"Q6",
		`SELECT sum(l_extendedprice * l_discount) FROM @lineitem WHERE l_shipdate >= date '1994-01-01'
			AND l_shipdate < date '1994-01-01' + interval '1' year
		AND l_discount BETWEEN 0.06 - 0.01 AND 0.06 + 0.01 AND l_quantity < 24`,
	},
	{
		"Q7",
		`SELECT seller.n_name, buyer.n_name, extract(year FROM l_shipdate), sum(l_extendedprice * (1 - l_discount))
		FROM @lineitem JOIN @orders ON o_orderkey = l_orderkey
			JOIN @supplier ON s_suppkey = l_suppkey JOIN @nation seller ON seller.n_nationkey = s_nationkey
			JOIN @customer ON c_custkey = o_custkey JOIN @nation buyer ON buyer.n_nationkey = c_nationkey
		WHERE l_shipdate BETWEEN date '1995-01-01' AND date '1996-12-31'
			AND (seller.n_name = 'NATION 6' AND buyer.n_name = 'NATION 7'
				OR seller.n_name = 'NATION 7' AND buyer.n_name = 'NATION 6')
		GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`,
	},
	{
		"Q8",
		`SELECT extract(year FROM o_orderdate),
			sum(CASE WHEN seller.n_name = 'NATION 1' THEN l_extendedprice * (1 - l_discount) ELSE 0 END) /
				sum(l_extendedprice * (1 - l_discount))
		FROM @lineitem JOIN @orders ON o_orderkey = l_orderkey JOIN @part ON p_partkey = l_partkey
			JOIN @supplier ON s_suppkey = l_suppkey JOIN @nation seller ON seller.n_nationkey = s_nationkey
			JOIN @customer ON c_custkey = o_custkey JOIN @nation buyer ON buyer.n_nationkey = c_nationkey
			JOIN @region ON r_regionkey = buyer.n_regionkey
		WHERE r_name = 'AMERICA' AND p_type = 'ECONOMY ANODIZED STEEL'
			AND o_orderdate BETWEEN date '1995-01-01' AND date '1996-12-31'
		GROUP BY 1 ORDER BY 1`,
	},
	{
		"Q9",
		`SELECT n_name, extract(year FROM o_orderdate),
			sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity)
		FROM @lineitem JOIN @orders ON o_orderkey = l_orderkey JOIN @part ON p_partkey = l_partkey
			JOIN @partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey
			JOIN @supplier ON s_suppkey = l_suppkey JOIN @nation ON n_nationkey = s_nationkey
		WHERE p_name LIKE '%green%' GROUP BY 1, 2 ORDER BY 1, 2 DESC`,
	},
	{
		"Q10",
		`SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS revenue, c_acctbal, n_name, c_address,
			c_phone, c_comment FROM @customer, @orders, @lineitem, @nation
		WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate >= date '1993-10-01'
			AND o_orderdate < date '1993-10-01' + interval '3' month
		AND l_returnflag = 'R' AND c_nationkey = n_nationkey GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name,
			c_address, c_comment ORDER BY revenue DESC LIMIT 20`,
	},
	{
		"Q11",
		`WITH stock AS (
			SELECT ps_partkey, ps_supplycost * ps_availqty AS worth
			FROM @partsupp JOIN @supplier ON s_suppkey = ps_suppkey JOIN @nation ON n_nationkey = s_nationkey
			WHERE n_name = 'NATION 7')
		SELECT ps_partkey, sum(worth) FROM stock GROUP BY 1
		HAVING sum(worth) > (SELECT sum(worth) * 0.0001 FROM stock) ORDER BY 2 DESC, 1`,
	},
	{
		"Q12",
		`SELECT l_shipmode, sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' THEN 1 ELSE 0 END),
		sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' THEN 1 ELSE 0 END) FROM @orders,
			@lineitem
		WHERE o_orderkey = l_orderkey AND l_shipmode IN ('MAIL', 'SHIP') AND l_commitdate < l_receiptdate
			AND l_shipdate < l_commitdate
		AND l_receiptdate >= date '1994-01-01' AND l_receiptdate < date '1994-01-01' + interval '1' year
			GROUP BY l_shipmode ORDER BY l_shipmode`,
	},
	{
		"Q13",
		`SELECT placed, count(*) FROM (
			SELECT c_custkey, count(o_orderkey) AS placed
			FROM @customer LEFT JOIN @orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%special%requests%'
			GROUP BY 1) customers
		GROUP BY 1 ORDER BY 2 DESC, 1 DESC`,
	},
	{
		"Q14",
		`SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END) /
			sum(l_extendedprice * (1 - l_discount)) FROM @lineitem, @part
		WHERE l_partkey = p_partkey AND l_shipdate >= date '1995-09-01' AND l_shipdate < date '1995-09-01' +
			interval '1' month`,
	},
	{
		"Q15",
		`WITH sold AS (
			SELECT l_suppkey, sum(l_extendedprice * (1 - l_discount)) AS revenue FROM @lineitem
			WHERE l_shipdate >= date '1996-01-01' AND l_shipdate < date '1996-04-01' GROUP BY 1)
		SELECT s_suppkey, s_name, s_address, s_phone, revenue FROM @supplier JOIN sold ON l_suppkey = s_suppkey
		WHERE revenue = (SELECT max(revenue) FROM sold) ORDER BY 1`,
	},
	{
		"Q16",
		`SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) FROM @part JOIN @partsupp ON ps_partkey = p_partkey
		WHERE p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%' AND p_size IN (3, 9, 14, 19, 23, 36, 45, 49)
			AND ps_suppkey NOT IN (SELECT s_suppkey FROM @supplier WHERE s_comment LIKE '%Customer%Complaints%')
		GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3`,
	},
	{
		"Q17",
		`SELECT sum(l_extendedprice) / 7.0 FROM @lineitem JOIN @part ON p_partkey = l_partkey
		WHERE p_brand = 'Brand#23' AND p_container = 'MED BOX' AND l_quantity < (
			SELECT 0.2 * avg(CAST(other.l_quantity AS decimal(21,8))) FROM @lineitem other
			WHERE other.l_partkey = p_partkey)`,
	},
	{
		"Q18",
		`SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity)
		FROM @customer JOIN @orders ON o_custkey = c_custkey JOIN @lineitem ON l_orderkey = o_orderkey
		WHERE o_orderkey IN (SELECT l_orderkey FROM @lineitem GROUP BY 1 HAVING sum(l_quantity) > 300)
		GROUP BY 1, 2, 3, 4, 5 ORDER BY 5 DESC, 4, 3 LIMIT 100`,
	},
	{
		"Q19",
		`SELECT sum(l_extendedprice * (1 - l_discount)) FROM @lineitem JOIN @part ON p_partkey = l_partkey
		WHERE l_shipmode IN ('AIR', 'REG AIR') AND l_shipinstruct = 'DELIVER IN PERSON' AND (
			p_brand = 'Brand#12' AND p_size BETWEEN 1 AND 5 AND l_quantity BETWEEN 1 AND 11
				AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
			OR p_brand = 'Brand#23' AND p_size BETWEEN 1 AND 10 AND l_quantity BETWEEN 10 AND 20
				AND p_container IN ('MED BAG', 'MED BOX', 'MED PACK', 'MED PKG')
			OR p_brand = 'Brand#34' AND p_size BETWEEN 1 AND 15 AND l_quantity BETWEEN 20 AND 30
				AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG'))`,
	},
	{
		"Q20",
		`SELECT s_name, s_address FROM @supplier JOIN @nation ON n_nationkey = s_nationkey
		WHERE n_name = 'NATION 3' AND s_suppkey IN (
			SELECT ps_suppkey FROM @partsupp
			WHERE ps_partkey IN (SELECT p_partkey FROM @part WHERE p_name LIKE 'forest%') AND ps_availqty > (
				SELECT 0.5 * sum(l_quantity) FROM @lineitem WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey
					AND l_shipdate >= date '1994-01-01' AND l_shipdate < date '1995-01-01'))
		ORDER BY 1`,
	},
	{
		"Q21",
		`SELECT s_name, count(*)
		FROM @lineitem late JOIN @orders ON o_orderkey = late.l_orderkey
			JOIN @supplier ON s_suppkey = late.l_suppkey JOIN @nation ON n_nationkey = s_nationkey
		WHERE n_name = 'NATION 20' AND o_orderstatus = 'F' AND late.l_receiptdate > late.l_commitdate
			AND EXISTS (SELECT 1 FROM @lineitem other
				WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey)
			AND NOT EXISTS (SELECT 1 FROM @lineitem other
				WHERE other.l_orderkey = late.l_orderkey AND other.l_suppkey <> late.l_suppkey
					AND other.l_receiptdate > other.l_commitdate)
		GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100`,
	},
	{
		"Q22",
		`WITH chosen AS (
			SELECT c_custkey, c_acctbal, substring(c_phone, 1, 2) AS code FROM @customer
			WHERE substring(c_phone, 1, 2) IN ('13', '17', '18', '23', '29', '30', '31'))
		SELECT code, count(*), sum(c_acctbal) FROM chosen
		WHERE c_acctbal > (SELECT avg(CAST(c_acctbal AS decimal(21,8))) FROM chosen WHERE c_acctbal > 0)
			AND NOT EXISTS (SELECT 1 FROM @orders WHERE o_custkey = c_custkey)
		GROUP BY 1 ORDER BY 1`,
	},
}
