-- Rows that a dropped NOT NULL or unique constraint would have refused arrive.
CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL, b text UNIQUE, c text);
CREATE UNIQUE INDEX ON t (c);
INSERT INTO t VALUES (1, 'a', 'b', 'c');
-- sync
ALTER TABLE t ALTER a DROP NOT NULL, DROP CONSTRAINT t_b_key;
DROP INDEX t_c_idx;
INSERT INTO t VALUES (2, NULL, 'b', 'c');
