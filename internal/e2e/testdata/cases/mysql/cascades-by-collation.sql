-- A child that spells its parent's key in another way follows it all the same, as does one below a table that is polled or logged in part.
-- copied again: city street minimal
CREATE TABLE land (code VARCHAR(9) PRIMARY KEY, no INT UNIQUE) COLLATE utf8mb4_general_ci;
CREATE TABLE city (id INT PRIMARY KEY, land VARCHAR(9), FOREIGN KEY (land) REFERENCES land (code) ON DELETE CASCADE) COLLATE utf8mb4_general_ci;
CREATE TABLE minimal (id INT PRIMARY KEY, no INT, FOREIGN KEY (no) REFERENCES land (no) ON DELETE CASCADE);
CREATE TABLE size (s ENUM('small', 'large') PRIMARY KEY);
CREATE TABLE town (id INT PRIMARY KEY, s ENUM('small', 'large'), FOREIGN KEY (s) REFERENCES size (s) ON DELETE CASCADE);
CREATE TABLE street (id INT PRIMARY KEY, town INT, FOREIGN KEY (town) REFERENCES town (id) ON DELETE CASCADE);
INSERT INTO land VALUES ('fr', 1), ('de', 2), ('es', 3);
INSERT INTO city VALUES (1, 'fr'), (2, 'FR '), (3, 'dé'), (4, 'es');
INSERT INTO minimal VALUES (1, 1), (3, 3);
INSERT INTO size VALUES ('small'), ('large');
INSERT INTO town VALUES (1, 'small'), (2, 'large');
INSERT INTO street VALUES (1, 1), (2, 2);
-- sync
DELETE FROM land WHERE no = 1;
DELETE FROM size WHERE s = 'small';
-- sync
DELETE FROM land WHERE no = 2;
-- sync
SET SESSION binlog_row_image = 'MINIMAL';
DELETE FROM land WHERE no = 3;
