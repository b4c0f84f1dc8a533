-- The rows of a partition that lived between two looks do not stay.
-- copied again when following: p
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
INSERT INTO p VALUES (1, 'a'), (2, 'b'), (11, 'c'), (12, 'd');
-- sync
CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30);
INSERT INTO p VALUES (21, 'brief'), (22, 'moves');
UPDATE p SET id = 5 WHERE id = 22;
DROP TABLE p3;
