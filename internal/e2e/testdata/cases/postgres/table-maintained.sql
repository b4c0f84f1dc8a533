-- Maintenance that gives a table new files changes no row, and needs no copy.
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
DELETE FROM t WHERE id = 1;
VACUUM FULL t;
CLUSTER t USING t_pkey;
REINDEX TABLE CONCURRENTLY t;
CREATE INDEX ON t (v);
ANALYZE t;
INSERT INTO t VALUES (4, 'd');
