-- Child rows deleted, re-keyed or set to NULL by a foreign key follow in the target though the log omits them, but not when checks were off.
CREATE TABLE shop (id INT PRIMARY KEY, name VARCHAR(10)) ENGINE=InnoDB;
CREATE TABLE shelf (id INT PRIMARY KEY, shop_id INT, FOREIGN KEY (shop_id) REFERENCES shop (id) ON DELETE CASCADE ON UPDATE CASCADE) ENGINE=InnoDB;
CREATE TABLE jar (id INT PRIMARY KEY, shelf_id INT, FOREIGN KEY (shelf_id) REFERENCES shelf (id) ON DELETE SET NULL) ENGINE=InnoDB;
INSERT INTO shop VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd');
INSERT INTO shelf VALUES (10, 1), (11, 1), (20, 2), (30, 3), (40, 4);
INSERT INTO jar VALUES (100, 10), (110, 11), (200, 20), (300, 30);
-- sync
DELETE FROM shop WHERE id = 1;
UPDATE shop SET id = 22 WHERE id = 2;
-- A plain update must not be applied as a delete followed by an insert.
UPDATE shop SET name = 'cc' WHERE id = 3;
SET SESSION foreign_key_checks = 0;
DELETE FROM shop WHERE id = 4;
SET SESSION foreign_key_checks = 1;
