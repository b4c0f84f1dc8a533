-- Two columns swap their names and swap back, also with a partition that has them in another order.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, a text, b text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1, 'a', 'b');
-- sync
BEGIN;
ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;
INSERT INTO t VALUES (2, 'first', 'second');
ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;
COMMIT;
-- sync
CREATE TABLE p3 (b text, a text, id int NOT NULL);
ALTER TABLE t ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30);
-- sync
BEGIN;
ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;
INSERT INTO t VALUES (22, 'first', 'second');
ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;
COMMIT;
