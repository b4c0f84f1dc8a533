-- A generated column that is added, or made plain, has the source's values.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
ALTER TABLE t ADD up text GENERATED ALWAYS AS (upper(v)) STORED;
INSERT INTO t VALUES (4, 'd');
-- sync
ALTER TABLE t ALTER up DROP EXPRESSION;
UPDATE t SET up = 'mine' WHERE id = 1;
