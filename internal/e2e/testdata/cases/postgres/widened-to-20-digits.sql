-- A widened decimal keeps all its digits. SQLite has no such number, and refuses the row.
-- not into: sqlite
-- copied again in duckdb: t
CREATE TABLE t (id int PRIMARY KEY, n numeric(4,2));
INSERT INTO t VALUES (1, 12.34);
-- sync
INSERT INTO t VALUES (2, 1);
ALTER TABLE t ALTER n TYPE numeric(20,2);
INSERT INTO t VALUES (3, 123456789012345678.99);
