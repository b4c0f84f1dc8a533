-- Rows reach the parent table when they move between partitions, sit in one with another column order, or land in a new one.
CREATE TABLE reading (id int, zone int, a text, b text, PRIMARY KEY (id, zone)) PARTITION BY RANGE (zone);
CREATE TABLE reading_low PARTITION OF reading FOR VALUES FROM (0) TO (10);
CREATE TABLE reading_mid (b text, junk int, a text, zone int NOT NULL, id int NOT NULL);
ALTER TABLE reading_mid DROP COLUMN junk;
ALTER TABLE reading ATTACH PARTITION reading_mid FOR VALUES FROM (10) TO (20);
INSERT INTO reading SELECT g, g * 3, 'a' || g, 'b' || g FROM generate_series(1, 6) g;
-- sync
UPDATE reading SET zone = 15 WHERE id = 1;
UPDATE reading SET a = 'changed' WHERE id = 5;
INSERT INTO reading_mid (id, zone, a, b) VALUES (7, 11, 'a7', 'b7');
DELETE FROM reading WHERE id = 6;
CREATE TABLE reading_high PARTITION OF reading FOR VALUES FROM (20) TO (30);
INSERT INTO reading VALUES (8, 25, 'a8', 'b8');
UPDATE reading SET zone = 21 WHERE id = 2;
