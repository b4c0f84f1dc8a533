-- A few values with no plain binary form, among enough rows for the bulk paths.
-- not into: duckdb sqlite iceberg
CREATE DOMAIN price AS numeric(8,3);
CREATE TABLE t (id int PRIMARY KEY, n numeric, p price, f float8, r real, d date, at timestamptz(3), c char(4), v varchar(9), b bytea, j jsonb, u uuid, ok bool, s smallint);
CREATE FUNCTION filled(i int, odd int) RETURNS t LANGUAGE sql AS $$
	SELECT i, CASE i WHEN odd THEN 'NaN' ELSE i / 7.0 END, (-i / 8.0)::price, CASE i WHEN odd + 1 THEN '-0' ELSE 1 / i::float8 END, (i / 3.0)::real,
		CASE i WHEN odd + 2 THEN '0044-03-15 BC' ELSE date '1999-01-01' + i END, CASE i WHEN odd + 3 THEN 'infinity' ELSE timestamptz '1999-12-31 23:00+02' + i * interval '7.001 s' END,
		'é'::char(4), nullif('"\' || i % 3, '"\0')::varchar(9), int4send(i), jsonb_build_array(i, 1.50), md5(i::text)::uuid, i % 2 = 0, (-i)::smallint $$;
-- sync
INSERT INTO t SELECT r.* FROM generate_series(1, 5000) i, filled(i, 2500) r;
-- sync
UPDATE t SET (n, p, f, r, d, at, c, v, b, j, u, ok, s) = (SELECT n, p, f, r, d, at, c, v, b, j, u, ok, s FROM filled(id + 1, 4500));
DELETE FROM t WHERE id % 50 = 0;
