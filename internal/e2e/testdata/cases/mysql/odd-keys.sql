-- Keys of prefixes, floats and bytes, a unique index in place of a key, other engines, and computed columns that a session does not log.
-- copied again: partly
CREATE TABLE prefixed (k TEXT, n INT, PRIMARY KEY (k(20)), FULLTEXT (k));
CREATE TABLE floated (k FLOAT PRIMARY KEY, n INT);
CREATE TABLE raw (k BINARY(4), t DATETIME(3), n INT, PRIMARY KEY (k, t));
CREATE TABLE uniq (n INT, k INT NOT NULL, UNIQUE (n), UNIQUE (k));
CREATE TABLE flat (n INT) ENGINE = MyISAM;
CREATE TABLE fleeting (n INT) ENGINE = MEMORY;
CREATE TABLE partly (id INT PRIMARY KEY, n INT, twice INT AS (n * 2) VIRTUAL, plus INT AS (n + 1) STORED, secret INT INVISIBLE, at DATETIME DEFAULT CURRENT_TIMESTAMP);
INSERT INTO prefixed VALUES ('a long text that is more than its prefix', 1), ('b', 2);
INSERT INTO floated VALUES (0.1, 1), (1.2345678, 2);
INSERT INTO raw VALUES (x'01', '2024-01-01 00:00:00.500', 1), (x'0102', '2024-01-01', 2);
INSERT INTO uniq VALUES (1, 1), (2, 2), (NULL, 3);
INSERT INTO flat VALUES (1), (1), (2);
INSERT INTO fleeting VALUES (1), (2);
INSERT INTO partly (id, n, secret) VALUES (1, 1, 1), (2, 2, 2);
-- sync
UPDATE prefixed SET n = 10 WHERE n = 1;
DELETE FROM prefixed WHERE n = 2;
UPDATE floated SET n = 10 WHERE n = 1;
DELETE FROM floated WHERE n = 2;
UPDATE raw SET n = 10 WHERE n = 1;
DELETE FROM raw WHERE n = 2;
UPDATE uniq SET n = 10 WHERE n = 1;
DELETE FROM uniq WHERE n = 2;
UPDATE flat SET n = 10 WHERE n = 1;
DELETE FROM flat WHERE n = 2;
UPDATE fleeting SET n = 10 WHERE n = 1;
DELETE FROM fleeting WHERE n = 2;
UPDATE partly SET n = 10 WHERE n = 1;
DELETE FROM partly WHERE n = 2;
-- sync
SET SESSION binlog_row_image = 'MINIMAL';
UPDATE partly SET n = 20;
UPDATE uniq SET n = 5 WHERE k = 3;
UPDATE flat SET n = 11 LIMIT 1;
-- sync
SET SESSION binlog_row_image = 'MINIMAL';
INSERT INTO partly (id, n) VALUES (3, 3);
