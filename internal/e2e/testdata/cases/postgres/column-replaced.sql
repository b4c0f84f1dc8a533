-- A column that is filled from another and then takes its name keeps its own values.
-- copied again: t
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');
-- sync
ALTER TABLE t ADD w text;
UPDATE t SET w = upper(v);
ALTER TABLE t DROP v;
ALTER TABLE t RENAME w TO v;
INSERT INTO t VALUES (4, 'D');
