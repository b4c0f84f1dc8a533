-- A parent and its child each keep their own rows.
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
CREATE TABLE child (extra int, PRIMARY KEY (id)) INHERITS (t);
INSERT INTO child VALUES (1, 'child', 0);
-- sync
UPDATE t SET v = v || '!' WHERE id = 1;
INSERT INTO child VALUES (9, 'i', 1);
TRUNCATE ONLY t;
