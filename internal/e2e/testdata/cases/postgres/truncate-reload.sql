-- TRUNCATE takes effect at its place among the other changes, reaches cascaded tables, and does nothing when rolled back.
CREATE TABLE box (id serial PRIMARY KEY, name text);
CREATE TABLE part (id int PRIMARY KEY, box_id int REFERENCES box);
CREATE TABLE kept (id int PRIMARY KEY);
CREATE TABLE emptied (id int PRIMARY KEY);
INSERT INTO box (name) VALUES ('old 1'), ('old 2'), ('old 3');
INSERT INTO part VALUES (1, 1), (2, 3);
INSERT INTO kept VALUES (1), (2);
INSERT INTO emptied VALUES (1), (2);
-- sync
BEGIN;
INSERT INTO box (name) VALUES ('short lived');
TRUNCATE box RESTART IDENTITY CASCADE;
INSERT INTO box (name) VALUES ('new 1'), ('new 2');
INSERT INTO part VALUES (2, 2);
COMMIT;
BEGIN;
TRUNCATE kept;
ROLLBACK;
TRUNCATE emptied;
