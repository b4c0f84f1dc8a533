-- In a table without a key one change touches exactly one of several equal rows, and NULL matches NULL.
CREATE TABLE tally (tag text, n int);
ALTER TABLE tally REPLICA IDENTITY FULL;
INSERT INTO tally VALUES ('x', 1), ('x', 1), ('x', 1), ('y', NULL), ('y', NULL), (NULL, NULL), (NULL, NULL), ('', NULL);
-- sync
DELETE FROM tally WHERE ctid = (SELECT min(ctid) FROM tally WHERE tag = 'x');
UPDATE tally SET n = 2 WHERE ctid = (SELECT min(ctid) FROM tally WHERE tag = 'y');
DELETE FROM tally WHERE ctid = (SELECT min(ctid) FROM tally WHERE tag IS NULL);
INSERT INTO tally VALUES ('z', 3), ('z', 3), ('x', 1);
UPDATE tally SET n = n WHERE tag = 'z';
