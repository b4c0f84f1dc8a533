-- A large out-of-line value, even one that is the key, survives updates that do not touch it, and can still be set to NULL.
CREATE TABLE doc (id int PRIMARY KEY, rev int NOT NULL, body text, raw bytea);
ALTER TABLE doc ALTER body SET STORAGE EXTERNAL, ALTER raw SET STORAGE EXTERNAL;
INSERT INTO doc SELECT g, 0, repeat(md5(g::text), 300), decode(repeat(md5((-g)::text), 400), 'hex') FROM generate_series(1, 4) g;
CREATE TABLE long_key (k text PRIMARY KEY, rev int NOT NULL);
ALTER TABLE long_key ALTER k SET STORAGE EXTERNAL;
INSERT INTO long_key SELECT repeat(md5(g::text), 72), 0 FROM generate_series(1, 3) g;
-- sync
UPDATE doc SET rev = 1 WHERE id = 1;
UPDATE doc SET body = NULL WHERE id = 2;
UPDATE doc SET rev = 2 WHERE id = 2;
BEGIN;
INSERT INTO doc VALUES (5, 0, repeat('fresh ', 2000), decode(repeat('00ff', 3000), 'hex'));
UPDATE doc SET rev = 1 WHERE id = 5;
COMMIT;
-- Each update carries a different large column.
UPDATE doc SET body = repeat('second ', 2000) WHERE id = 3;
UPDATE doc SET raw = decode(repeat('ab', 6000), 'hex') WHERE id = 3;
UPDATE doc SET rev = 3 WHERE id = 3;
UPDATE long_key SET rev = 1 WHERE k LIKE md5('1') || '%';
DELETE FROM long_key WHERE k LIKE md5('2') || '%';
