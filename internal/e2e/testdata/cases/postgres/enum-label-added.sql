-- A new label needs no copy.
CREATE TYPE mood AS ENUM ('ok');
CREATE TABLE t (id int PRIMARY KEY, m mood);
INSERT INTO t VALUES (1, 'ok');
-- sync
ALTER TYPE mood ADD VALUE 'it''s bad' BEFORE 'ok';
ALTER TYPE mood ADD VALUE 'great';
INSERT INTO t VALUES (2, 'it''s bad'), (3, 'great');
