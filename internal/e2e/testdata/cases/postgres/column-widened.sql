-- A longer text or number needs no copy, and its wider values arrive.
-- copied again in duckdb: t
CREATE TABLE t (id int PRIMARY KEY, a varchar(2), b varchar(2), n numeric(4,2));
INSERT INTO t VALUES (1, 'ab', 'cd', 12.34);
-- sync
INSERT INTO t VALUES (2, 'x', 'y', 1);
ALTER TABLE t ALTER a TYPE varchar(9), ALTER b TYPE text, ALTER n TYPE numeric(20,2);
INSERT INTO t VALUES (3, 'longer', 'much longer', 1234567890123.99);
