-- A dropped column leaves the copy in place, with older and newer rows in one stretch of the log.
CREATE TABLE t (id int PRIMARY KEY, a text, b text, c text);
INSERT INTO t VALUES (1, 'a', 'b', 'c');
-- sync
INSERT INTO t VALUES (2, 'a2', 'b2', 'c2');
ALTER TABLE t DROP b;
INSERT INTO t VALUES (3, 'a3', 'c3');
ALTER TABLE t DROP a;
UPDATE t SET c = 'new' WHERE id = 1;
