-- Older rows get a new column's default, of whatever type.
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
INSERT INTO t VALUES (4, 'd');
ALTER TABLE t ADD s text DEFAULT 'it''s \', ADD b bytea DEFAULT '\x00ff', ADD n numeric(6,2) DEFAULT 1.5, ADD f float8 DEFAULT 0.1,
  ADD a int[] DEFAULT '{1,NULL}', ADD z timestamptz DEFAULT now(), ADD ok boolean DEFAULT false, ADD e text DEFAULT '', ADD none int;
INSERT INTO t (id) VALUES (5);
-- sync
UPDATE t SET none = 1, s = NULL WHERE id = 1;
