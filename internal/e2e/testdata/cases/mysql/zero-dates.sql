-- Zero and partly zero dates and year 0000 stay distinct from NULL and from 1970, by first copy and by log.
-- options: invalid_dates=text
SET SESSION sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
CREATE TABLE dated (id INT PRIMARY KEY, d DATE NOT NULL, dt DATETIME(6) NULL, ts TIMESTAMP(3) NULL DEFAULT NULL, y YEAR NULL);
INSERT INTO dated VALUES
  (1, '0000-00-00', '0000-00-00 00:00:00', '0000-00-00 00:00:00', '0000'),
  (2, '2019-00-00', '2019-07-00 01:02:03.000004', NULL, 1901),
  (3, '2019-02-31', NULL, '1970-01-01 00:00:01', 2155),
  (4, '1970-01-01', '1970-01-01 00:00:00', NULL, NULL),
  (5, '0001-01-01', '9999-12-31 23:59:59.999999', '2038-01-19 03:14:07.999', 2000);
SET SESSION sql_mode = DEFAULT, time_zone = DEFAULT;
-- sync
SET SESSION sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
INSERT INTO dated SELECT id + 10, d, dt, ts, y FROM dated;
UPDATE dated SET d = '0000-00-00', dt = '0000-00-00 00:00:00' WHERE id = 4;
UPDATE dated SET dt = NULL, ts = NULL WHERE id = 1;
SET SESSION sql_mode = DEFAULT, time_zone = DEFAULT;
