-- A label that is added, used and renamed between two looks arrives under its last name; so do swapped ones.
-- copied again: t
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE t (id int PRIMARY KEY, m mood);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
-- sync
ALTER TYPE mood ADD VALUE 'draft';
INSERT INTO t VALUES (3, 'draft');
ALTER TYPE mood RENAME VALUE 'draft' TO 'final';
-- sync
ALTER TYPE mood RENAME VALUE 'a' TO 'x';
ALTER TYPE mood RENAME VALUE 'b' TO 'a';
ALTER TYPE mood RENAME VALUE 'x' TO 'b';
