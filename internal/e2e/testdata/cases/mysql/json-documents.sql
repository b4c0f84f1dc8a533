-- MySQL's binary JSON prints the same from the log as in a query, and its numbers survive the way into another MySQL.
-- not from: mariadb
-- copied again: patched
CREATE TABLE doc (id INT PRIMARY KEY, j JSON);
INSERT INTO doc VALUES
  (1, JSON_ARRAY(1e15, 1e14, 123456789012345678e0, 1e-15, 1e-16, 1.2345678901234567e15, 1.2345678901234567e-10, 1.2345678901234567e-15, -0e0, 5e-324, 1.7976931348623157e308, 0.9999999999999999e0, 14.9e0)),
  (2, JSON_OBJECT('price', 1.50, 'a "b".c', 12345678901234567890.123456789, 'neg', JSON_ARRAY(-0.001))),
  (3, JSON_ARRAY(DATE '2024-02-29', TIME '-12:00:01.5', TIMESTAMP '2024-02-29 01:02:03.000004', x'ff', CAST(REPEAT('ab', 57) AS BINARY), b'101')),
  (4, JSON_ARRAY(-32768, 32767, 65535, -2147483648, 4294967295, -9223372036854775808, 18446744073709551615, CAST(7 AS UNSIGNED))),
  (5, JSON_OBJECT('large', REPEAT('x', 70000), 'n', 70000, 'inner', JSON_ARRAY(1, JSON_OBJECT()), CHAR(1, 127, 47, 8, 12 USING utf8mb4), '😀')),
  (6, 'null'), (7, CAST(1.10 AS JSON)), (8, CONCAT(REPEAT('[', 99), REPEAT(']', 99))), (9, 'false');
CREATE TABLE patched (id INT PRIMARY KEY, j JSON);
INSERT INTO patched VALUES (1, JSON_OBJECT('a', REPEAT('x', 100), 'b', 'old'));
-- sync
INSERT INTO doc SELECT id + 10, j FROM doc;
UPDATE doc SET j = JSON_REMOVE(JSON_SET(j, '$.large', 'short'), '$.n') WHERE id = 5;
SET SESSION binlog_row_value_options = 'PARTIAL_JSON';
UPDATE patched SET j = JSON_SET(j, '$.b', 'new');
