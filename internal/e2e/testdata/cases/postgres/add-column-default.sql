-- Rows that are never written again still get the value of a column added with a constant or a per-row default.
-- copied again: numbered
CREATE TABLE plain (id int PRIMARY KEY);
CREATE TABLE numbered (id int PRIMARY KEY);
CREATE TABLE quiet (id int PRIMARY KEY);
INSERT INTO plain VALUES (1), (2);
INSERT INTO numbered VALUES (10), (20);
INSERT INTO quiet VALUES (1), (2);
-- sync
INSERT INTO plain VALUES (3);
ALTER TABLE plain ADD COLUMN tier text DEFAULT 'first';
ALTER TABLE plain ALTER tier SET DEFAULT 'second';
INSERT INTO plain (id) VALUES (4);
INSERT INTO plain VALUES (5, NULL);
ALTER TABLE numbered ADD COLUMN seq serial;
INSERT INTO numbered (id) VALUES (30);
-- No row change follows this one, so the log never mentions the table.
ALTER TABLE quiet ADD COLUMN flag boolean NOT NULL DEFAULT true;
