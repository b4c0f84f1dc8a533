-- Rows from before a new constraint are not held to it.
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
INSERT INTO t VALUES (4, NULL), (5, 'a');
-- sync
UPDATE t SET v = 'v' || id;
ALTER TABLE t ALTER v SET NOT NULL, ADD UNIQUE (v);
INSERT INTO t VALUES (6, 'f');
