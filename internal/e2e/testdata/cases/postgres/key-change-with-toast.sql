-- A row that moves to another key takes its unchanged large value along.
CREATE TABLE t (id int PRIMARY KEY, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT g, repeat(md5(g::text), 200) FROM generate_series(1, 40) g;
-- sync
UPDATE t SET id = id + 100;
INSERT INTO t VALUES (1, 'new');
UPDATE t SET id = 2 WHERE id = 101;
