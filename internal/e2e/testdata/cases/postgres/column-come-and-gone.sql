-- Rows written while a passing column existed still land in the right columns.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
ALTER TABLE t ADD x text;
INSERT INTO t VALUES (4, 'd', 'x');
ALTER TABLE t DROP x;
