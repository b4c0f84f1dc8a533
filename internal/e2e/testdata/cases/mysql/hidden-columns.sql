-- Generated, invisible, unique-hash and row-history columns in the log shift no value, and history rows never show as current rows.
-- not from: mysql
CREATE TABLE calc (id INT PRIMARY KEY, a INT, twice INT AS (a * 2) VIRTUAL, secret INT INVISIBLE DEFAULT 0, plus INT AS (a + 1) STORED, b INT);
INSERT INTO calc (id, a, secret, b) VALUES (1, 1, 11, 100), (2, 2, 22, 200);
CREATE TABLE link (id INT PRIMARY KEY, path TEXT, UNIQUE (path));
INSERT INTO link VALUES (1, 'p/1'), (2, 'p/2');
CREATE TABLE tracked (id INT PRIMARY KEY, v INT) WITH SYSTEM VERSIONING;
INSERT INTO tracked VALUES (1, 1), (2, 2);
-- sync
INSERT INTO calc (id, a, secret, b) VALUES (3, 3, 33, 300);
UPDATE calc SET a = 9, secret = 99 WHERE id = 1;
INSERT INTO link VALUES (3, 'p/3');
UPDATE link SET path = 'p/one' WHERE id = 1;
DELETE FROM link WHERE id = 2;
UPDATE tracked SET v = 10 WHERE id = 1;
DELETE FROM tracked WHERE id = 2;
INSERT INTO tracked VALUES (3, 3);
