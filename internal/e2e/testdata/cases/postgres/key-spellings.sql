-- Keys that are equal but spelled differently, or found by an extension's operator, follow their spelling.
CREATE EXTENSION citext;
CREATE TABLE ci (k citext PRIMARY KEY, v int);
CREATE TABLE num (k numeric PRIMARY KEY, v int);
CREATE TABLE pad (k char(4) PRIMARY KEY, v int);
INSERT INTO ci SELECT 'k' || g, g FROM generate_series(1, 50) g;
INSERT INTO num VALUES (1.0, 1);
INSERT INTO pad VALUES ('a', 1);
-- sync
UPDATE ci SET k = 'K1' WHERE k = 'k1';
UPDATE num SET k = 1.000;
UPDATE pad SET v = 2;
-- sync
UPDATE ci SET k = upper(k), v = 0;
DELETE FROM num;
