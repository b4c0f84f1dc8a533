-- Two tables swap their names.
-- copied again in iceberg: other t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
CREATE TABLE other (id int PRIMARY KEY, v text);
INSERT INTO other VALUES (7, 'g');
-- sync
INSERT INTO t VALUES (4, 'd');
BEGIN;
ALTER TABLE t RENAME TO tmp;
ALTER TABLE other RENAME TO t;
ALTER TABLE tmp RENAME TO other;
COMMIT;
INSERT INTO t VALUES (8, 'h');
-- sync
DELETE FROM other WHERE id = 1;
