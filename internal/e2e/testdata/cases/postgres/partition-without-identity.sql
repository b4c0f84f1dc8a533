-- A table is polled if one of its partitions would refuse updates once published.
CREATE TABLE p (id int, v text) PARTITION BY LIST (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p DEFAULT;
ALTER TABLE p REPLICA IDENTITY FULL;
ALTER TABLE p1 REPLICA IDENTITY FULL;
INSERT INTO p VALUES (1, 'a'), (2, 'b');
-- sync
UPDATE p SET v = 'z';
