-- Values follow the attributes that a composite type gains and loses.
-- copied again: t
CREATE TYPE pair AS (a int, b text, c text);
CREATE TABLE t (id int PRIMARY KEY, p pair);
INSERT INTO t VALUES (1, ROW(1, 'b', 'c'));
-- sync
ALTER TYPE pair ADD ATTRIBUTE d date;
INSERT INTO t VALUES (2, ROW(2, 'b', 'c', '2020-01-01'));
-- sync
ALTER TYPE pair DROP ATTRIBUTE b;
