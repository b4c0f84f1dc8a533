-- A table that loses its key leaves the publication, so that it can be updated, and returns with the next.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
ALTER TABLE t DROP CONSTRAINT t_pkey;
INSERT INTO t VALUES (1, 'twin');
-- sync
UPDATE t SET id = 4 WHERE v = 'twin';
-- sync
ALTER TABLE t ADD PRIMARY KEY (id);
DELETE FROM t WHERE id = 2;
-- sync
DELETE FROM t WHERE id = 3;
