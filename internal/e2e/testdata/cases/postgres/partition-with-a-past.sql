-- What a table logged before it became a partition is not about its parent.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, a text, b text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF t FOR VALUES FROM (10) TO (20);
INSERT INTO t VALUES (1, 'a', 'b');
CREATE TABLE inbox (LIKE t INCLUDING ALL);
INSERT INTO inbox VALUES (2, 'i', 'j'), (3, 'k', 'l');
-- sync
INSERT INTO t SELECT * FROM inbox;
DELETE FROM inbox;
VACUUM inbox;
ALTER TABLE t ATTACH PARTITION inbox FOR VALUES FROM (20) TO (30);
