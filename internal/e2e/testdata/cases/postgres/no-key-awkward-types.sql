-- Without a key, rows are told apart by values that have no equality, or a loose one.
CREATE TABLE t (j json, b box, n numeric, i interval, big text);
ALTER TABLE t REPLICA IDENTITY FULL, ALTER big SET STORAGE EXTERNAL;
INSERT INTO t VALUES ('{"a": 1}', '(1,1),(0,0)', 1.0, '1 day', repeat('x', 9000)), ('{"a":1}', '(2,2),(1,1)', 1.0, '1 day', NULL),
  ('1', '(1,1),(0,0)', 1.00, '24 hours', NULL), ('1', '(1,1),(0,0)', 1.0, '24 hours', NULL);
-- sync
DELETE FROM t WHERE n::text = '1.00';
UPDATE t SET i = '2 days' WHERE big IS NOT NULL;
DELETE FROM t WHERE j::text = '{"a":1}';
