-- Changes logged while another index was the replica identity are not applied by the key.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
-- sync
ALTER TABLE t REPLICA IDENTITY USING INDEX t_code_key;
UPDATE t SET id = 3 WHERE id = 1;
DELETE FROM t WHERE id = 2;
ALTER TABLE t REPLICA IDENTITY DEFAULT;
