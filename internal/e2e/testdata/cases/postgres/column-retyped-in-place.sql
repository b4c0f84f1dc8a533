-- A change of type that rewrites nothing can still change how values read.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, at timestamp, net cidr);
INSERT INTO t VALUES (1, '2020-01-01 12:00', '10.0.0.1/32');
-- sync
SET TimeZone = UTC;
ALTER TABLE t ALTER at TYPE timestamptz, ALTER net TYPE inet;
