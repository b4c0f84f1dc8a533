-- A table follows its new key.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
UPDATE t SET v = 'z' WHERE id = 1;
BEGIN;
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v);
COMMIT;
INSERT INTO t VALUES (2, 'y');
UPDATE t SET id = 9 WHERE v = 'b';
-- sync
DELETE FROM t WHERE v = 'y';
