-- UUID, INET4, INET6 and compressed columns, which the log holds as raw bytes, match what a query returns.
-- not from: mysql
CREATE TABLE node (id UUID PRIMARY KEY, v4 INET4, v6 INET6, n INT);
INSERT INTO node VALUES
  ('11223344-5566-1788-99aa-bbccddeeff00', '192.0.2.0', '2001:db8::', 1),
  ('a0b1c2d3-e4f5-4a6b-8c7d-000000000000', '0.0.0.0', '::ffff:192.0.2.1', 2),
  ('00000000-0000-0000-0000-000000000000', NULL, '::', 3);
CREATE TABLE packed (id INT PRIMARY KEY, body TEXT COMPRESSED, brief VARCHAR(500) COMPRESSED);
INSERT INTO packed VALUES (1, REPEAT('squeeze ', 200), 'tiny');
-- sync
UPDATE node SET n = 10 WHERE n = 1;
DELETE FROM node WHERE n = 3;
INSERT INTO node VALUES ('0f1e2d3c-4b5a-4978-8695-a4b3c2d10000', '198.51.100.0', '2001:db8:1::', 4);
INSERT INTO packed VALUES (2, 'tiny', REPEAT('ab', 200)), (3, '', NULL);
UPDATE packed SET brief = 'changed' WHERE id = 1;
