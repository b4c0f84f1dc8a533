-- Infinite, BC and five-digit-year dates, 24:00, odd offsets and mixed-sign intervals arrive unchanged, by first copy and by log.
-- not into: duckdb iceberg
CREATE TABLE moment (id int PRIMARY KEY, d date, ts timestamp, tz timestamptz, t time, ttz timetz, span interval);
INSERT INTO moment VALUES
  (1, 'infinity', 'infinity', 'infinity', '24:00:00', '24:00:00-15:59', '178000000 years'),
  (2, '-infinity', '-infinity', '-infinity', '00:00:00', '00:00:00+15:59', '-1 month +2 days -00:00:00.000001'),
  (3, '0001-02-29 BC', '4713-01-01 00:00:00 BC', '0300-06-01 12:00:00+00 BC', '23:59:59.999999', '01:02:03+05:45', '36 hours'),
  (4, '5874897-12-31', '294276-12-31 23:59:59.999999', '12345-06-07 08:09:10+00', NULL, NULL, '30 days'),
  (5, '1582-10-10', '0001-01-01 00:00:00', '1880-01-01 00:00:00+00:19:32', NULL, NULL, '1 month'),
  (6, '1970-01-01', '1969-12-31 23:59:59.999999', '2262-04-12 00:00:00+00', NULL, NULL, '0');
CREATE TABLE by_day (d date PRIMARY KEY, n int);
INSERT INTO by_day SELECT d, id FROM moment;
-- sync
INSERT INTO moment SELECT id + 10, d, ts, tz, t, ttz, span FROM moment;
UPDATE by_day SET n = 99 WHERE d = 'infinity';
DELETE FROM by_day WHERE d = '0001-02-29 BC';
