-- A column that stands before the key can be dropped.
-- copied again in duckdb: t
CREATE TABLE t (a text, id int PRIMARY KEY, b text);
INSERT INTO t VALUES ('a', 1, 'b');
-- sync
ALTER TABLE t DROP a;
INSERT INTO t VALUES (2, 'b2');
