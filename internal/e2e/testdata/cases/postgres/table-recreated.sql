-- A table that is dropped and made again, with other columns, is copied again.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
DROP TABLE t;
CREATE TABLE t (code text PRIMARY KEY, id date, n int NOT NULL);
INSERT INTO t VALUES ('x', '2020-01-01', 1);
-- sync
UPDATE t SET n = 2;
