-- Keys that change only in case, accent or trailing space, keys that differ only in case, and swapped unique values lose no row.
SET NAMES utf8mb4;
CREATE TABLE loose (k VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci PRIMARY KEY, n INT);
INSERT INTO loose VALUES ('apple', 1), ('Berry', 2), ('cafe', 3), ('date', 4);
CREATE TABLE exact (k VARCHAR(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin PRIMARY KEY, n INT);
INSERT INTO exact VALUES ('a', 1), ('A', 2), ('á', 3);
CREATE TABLE seat (id INT PRIMARY KEY, label VARCHAR(10) NOT NULL UNIQUE);
INSERT INTO seat VALUES (1, 'x'), (2, 'y');
-- sync
SET NAMES utf8mb4;
UPDATE loose SET k = 'APPLE' WHERE n = 1;
DELETE FROM loose WHERE n = 2;
INSERT INTO loose VALUES ('berry', 20);
UPDATE loose SET k = 'café' WHERE n = 3;
UPDATE loose SET k = 'date ' WHERE n = 4;
DELETE FROM exact WHERE n = 2;
UPDATE exact SET n = 30 WHERE n = 3;
START TRANSACTION;
UPDATE seat SET label = 'parked' WHERE id = 1;
UPDATE seat SET label = 'x' WHERE id = 2;
UPDATE seat SET label = 'y' WHERE id = 1;
COMMIT;
