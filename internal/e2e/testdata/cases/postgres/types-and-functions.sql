-- Types in other schemas are created; defaults, indexes and generated columns that call users' functions do not stand in the way.
CREATE SCHEMA lib;
CREATE FUNCTION lib.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1';
CREATE DOMAIN lib.code AS varchar(3) CHECK (lib.twice(length(VALUE)) > 0);
CREATE TYPE lib.span AS RANGE (SUBTYPE = float8);
CREATE TABLE t (id int PRIMARY KEY DEFAULT lib.twice(1), c lib.code, s lib.span, m lib.span_multirange, x xml, cash money, bits bit(3), ch "char", w text COLLATE "C");
CREATE INDEX ON t (lib.twice(id));
CREATE TABLE g (id int PRIMARY KEY, n int GENERATED ALWAYS AS (lib.twice(id)) STORED);
INSERT INTO t VALUES (1, 'abc', '[1.5,2)', '{[1,2)}', 'a<b/>', 12.34, '101', 'x', 'w');
INSERT INTO g VALUES (1);
-- sync
INSERT INTO t SELECT id + n, c, s, m, x, cash, bits, ch, w FROM t, generate_series(1, 40) n;
UPDATE g SET id = 2;
-- sync
UPDATE t SET bits = '010', c = 'z';
