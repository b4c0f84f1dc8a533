-- Work undone by a savepoint or a caught error never arrives and the rest of the transaction does, also when it is streamed early.
CREATE TABLE entry (id int PRIMARY KEY, v text);
INSERT INTO entry VALUES (0, 'start');
-- A small decoding buffer makes these few rows count as a large transaction.
DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET logical_decoding_work_mem = %L', current_database(), '64kB'); END $$;
-- sync
BEGIN;
INSERT INTO entry SELECT g, repeat('k', 200) FROM generate_series(1, 800) g;
SAVEPOINT outer_part;
INSERT INTO entry SELECT g, repeat('u', 200) FROM generate_series(1001, 1800) g;
SAVEPOINT inner_part;
DELETE FROM entry WHERE id <= 400;
RELEASE inner_part;
ROLLBACK TO outer_part;
INSERT INTO entry VALUES (1001, 'second try');
DO $$ BEGIN
  UPDATE entry SET v = 'undone';
  PERFORM 1 / 0;
EXCEPTION WHEN division_by_zero THEN
  UPDATE entry SET v = 'caught' WHERE id = 0;
END $$;
COMMIT;
BEGIN;
INSERT INTO entry SELECT g, repeat('a', 200) FROM generate_series(2001, 2800) g;
ROLLBACK;
