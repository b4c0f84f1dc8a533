-- Rows are found whether the log identifies them by an index, by all columns or not at all.
CREATE TABLE by_index (id int PRIMARY KEY, code text NOT NULL, v int);
CREATE UNIQUE INDEX by_code ON by_index (code) INCLUDE (v);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_code;
CREATE TABLE whole (id int PRIMARY KEY, code text, v int);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE nothing (id int PRIMARY KEY, code text, v int);
ALTER TABLE nothing REPLICA IDENTITY NOTHING;
CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY, code text, v int);
INSERT INTO by_index VALUES (1, 'a', 0), (2, 'b', 0);
INSERT INTO whole TABLE by_index;
INSERT INTO nothing TABLE by_index;
INSERT INTO fleeting TABLE by_index;
-- sync
UPDATE by_index SET id = 5 WHERE id = 1;
UPDATE by_index SET code = 'z' WHERE id = 5;
DELETE FROM by_index WHERE id = 2;
UPDATE whole SET id = 5 WHERE id = 1;
UPDATE whole SET code = 'z' WHERE id = 5;
DELETE FROM whole WHERE id = 2;
UPDATE nothing SET id = 5 WHERE id = 1;
UPDATE nothing SET code = 'z' WHERE id = 5;
DELETE FROM nothing WHERE id = 2;
UPDATE fleeting SET id = 5 WHERE id = 1;
UPDATE fleeting SET code = 'z' WHERE id = 5;
DELETE FROM fleeting WHERE id = 2;
