-- The rows of a dropped or detached partition leave the copy.
-- copied again in iceberg: p
-- copied again: p2
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
INSERT INTO p VALUES (1, 'a'), (2, 'b'), (11, 'c'), (12, 'd');
-- sync
DROP TABLE p1;
-- sync
ALTER TABLE p DETACH PARTITION p2;
