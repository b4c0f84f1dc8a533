-- NaN, infinities, negative zero, very long decimals and keys above 2^53 arrive exactly, by first copy and by log.
-- not into: duckdb iceberg
CREATE TABLE num (id bigint PRIMARY KEY, n numeric, fixed numeric(12,4), d float8, r float4);
INSERT INTO num VALUES
  (9007199254740992, 'NaN', 'NaN', 'NaN', 'NaN'),
  (9007199254740993, 'Infinity', 99999999.9999, 'Infinity', '-Infinity'),
  (9007199254740994, '-Infinity', -0.0001, '-0', '-0'),
  (9223372036854775807, 1e90 + 1e-60, 0, 1.7976931348623157e308, 3.4028235e38),
  (-9223372036854775808, 1.2300, 1, 5e-324, 1e-45),
  (0, NULL, NULL, 0.30000000000000004, 16777216);
CREATE TABLE num_later (LIKE num INCLUDING ALL);
-- The first copy decides that SQLite keeps n as text.
INSERT INTO num_later (id, n) VALUES (1, 1 / 3.0);
-- sync
INSERT INTO num_later SELECT * FROM num;
UPDATE num SET fixed = 7 WHERE id = 9007199254740993;
DELETE FROM num_later WHERE id = 9007199254740992;
