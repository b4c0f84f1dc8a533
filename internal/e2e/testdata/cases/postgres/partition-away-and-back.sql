-- What happens to a partition while it is detached or unlogged arrives.
-- copied again: p p1
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
INSERT INTO p VALUES (1, 'a'), (2, 'b'), (11, 'c'), (12, 'd');
-- sync
ALTER TABLE p DETACH PARTITION p1;
UPDATE p1 SET v = 'away';
ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (0) TO (10);
-- sync
ALTER TABLE p2 SET UNLOGGED;
UPDATE p2 SET v = 'unlogged';
ALTER TABLE p2 SET LOGGED;
