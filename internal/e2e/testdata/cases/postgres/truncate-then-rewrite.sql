-- A logged TRUNCATE does not excuse a rewrite that follows it.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
TRUNCATE t;
INSERT INTO t VALUES (4, 'd');
ALTER TABLE t ALTER v TYPE text USING upper(v);
