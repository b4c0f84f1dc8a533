-- New tables are picked up, under whatever name and schema they come.
-- copied again in iceberg: renamed
-- copied again: fresh
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
CREATE SCHEMA s;
CREATE TABLE s.fresh (id serial PRIMARY KEY);
INSERT INTO s.fresh DEFAULT VALUES;
ALTER TABLE t RENAME TO renamed;
INSERT INTO renamed VALUES (4, 'd');
-- sync
INSERT INTO s.fresh DEFAULT VALUES;
DELETE FROM renamed WHERE id = 1;
