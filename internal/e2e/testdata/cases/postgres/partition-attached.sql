-- The rows that a table brings along when it becomes a partition arrive.
-- copied again: p p3
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
INSERT INTO p VALUES (1, 'a'), (2, 'b'), (11, 'c'), (12, 'd');
-- sync
BEGIN;
CREATE TABLE p3 (LIKE p INCLUDING ALL);
INSERT INTO p3 VALUES (21, 'unlogged');
ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30);
COMMIT;
INSERT INTO p VALUES (22, 'logged');
