-- A child's other spelling is found when it is new, when its parent comes back in that spelling, and when the two columns pad differently.
-- copied again: late back padded
CREATE TABLE one (k VARCHAR(9) PRIMARY KEY) COLLATE utf8mb4_general_ci;
CREATE TABLE two LIKE one;
CREATE TABLE late (id INT PRIMARY KEY, k VARCHAR(9), FOREIGN KEY (k) REFERENCES one (k) ON DELETE CASCADE) COLLATE utf8mb4_general_ci;
CREATE TABLE back (id INT PRIMARY KEY, k VARCHAR(9), FOREIGN KEY (k) REFERENCES two (k) ON DELETE CASCADE) COLLATE utf8mb4_general_ci;
INSERT INTO one VALUES ('A'), ('B');
INSERT INTO two VALUES ('A');
CREATE TABLE fixed (b BINARY(2) PRIMARY KEY, c CHAR(5) UNIQUE) COLLATE utf8mb4_general_ci;
CREATE TABLE padded (id INT PRIMARY KEY, b VARBINARY(4), c VARCHAR(9), FOREIGN KEY (b) REFERENCES fixed (b) ON DELETE CASCADE, FOREIGN KEY (c) REFERENCES fixed (c) ON UPDATE CASCADE) COLLATE utf8mb4_general_ci;
INSERT INTO fixed VALUES (x'0400', 'a'), (x'0500', 'c');
INSERT INTO padded VALUES (1, x'0400', NULL), (2, NULL, 'c');
-- sync
DELETE FROM one WHERE k = 'A';
START TRANSACTION;
INSERT INTO back VALUES (1, 'a');
DELETE FROM two;
INSERT INTO two VALUES ('a');
COMMIT;
DELETE FROM fixed WHERE c = 'a';
UPDATE fixed SET c = 'b';
-- sync
INSERT INTO late VALUES (1, 'b');
-- sync
DELETE FROM one;
