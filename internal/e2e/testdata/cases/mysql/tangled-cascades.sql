-- Links that share a column, two links of a table to itself, and text outside ASCII are followed without a copy.
CREATE TABLE a (t INT, id INT, PRIMARY KEY (t, id));
CREATE TABLE b LIKE a;
CREATE TABLE shared (id INT PRIMARY KEY, t INT, a INT, b INT, FOREIGN KEY (t, a) REFERENCES a (t, id) ON DELETE SET NULL, FOREIGN KEY (t, b) REFERENCES b (t, id) ON DELETE CASCADE);
INSERT INTO a VALUES (1, 1);
INSERT INTO b VALUES (1, 1), (1, 2);
INSERT INTO shared VALUES (1, 1, 1, 2);
CREATE TABLE thread (id INT PRIMARY KEY, parent INT, root INT, FOREIGN KEY (parent) REFERENCES thread (id) ON DELETE CASCADE, FOREIGN KEY (root) REFERENCES thread (id) ON DELETE CASCADE);
INSERT INTO thread VALUES (1, NULL, NULL), (2, 1, 1), (3, 2, 1), (4, 3, 1), (5, NULL, NULL), (6, NULL, 5), (7, 6, NULL), (8, 1, 1);
CREATE TABLE shifted (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES shifted (id) ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO shifted VALUES (1, NULL), (2, NULL), (3, NULL);
CREATE TABLE keyless (id INT UNIQUE, p INT, FOREIGN KEY (p) REFERENCES keyless (id) ON DELETE SET NULL);
INSERT INTO keyless VALUES (1, NULL), (2, 1), (3, 2);
CREATE TABLE town (name VARCHAR(9) PRIMARY KEY) CHARACTER SET utf8mb4;
CREATE TABLE street (id INT PRIMARY KEY, town VARCHAR(20), FOREIGN KEY (town) REFERENCES town (name) ON DELETE CASCADE ON UPDATE CASCADE) CHARACTER SET utf8mb4;
INSERT INTO town VALUES ('Zürich'), ('Genève'), ('Bern');
INSERT INTO street VALUES (1, 'Zürich'), (2, 'Genève'), (3, 'Bern'), (4, NULL);
-- sync
DELETE FROM b WHERE id = 1;
DELETE FROM a;
DELETE FROM b WHERE id = 2;
DELETE FROM thread WHERE id IN (2, 5);
UPDATE shifted SET p = IF(id = 1, 3, NULL), id = id + 1 ORDER BY id DESC;
DELETE FROM keyless WHERE id < 3 ORDER BY id;
DELETE FROM town WHERE name = 'Bern';
-- sync
INSERT INTO street VALUES (5, 'Genève');
UPDATE town SET name = 'Genf' WHERE name = 'Genève';
