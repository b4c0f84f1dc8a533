-- A new column gives its name to a newer one, after rows were logged under it.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a');
-- sync
BEGIN;
ALTER TABLE t ADD status text;
UPDATE t SET status = 'paid';
ALTER TABLE t RENAME status TO status_old;
ALTER TABLE t ADD status text;
COMMIT;
