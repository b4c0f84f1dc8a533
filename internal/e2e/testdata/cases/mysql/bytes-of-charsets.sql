-- Between servers of one engine text keeps its bytes, also those that Unicode lacks or has one character for.
-- not into: another
SET sql_mode = '';
CREATE TABLE single (id INT PRIMARY KEY, c_armscii8 VARCHAR(4) CHARACTER SET armscii8, c_cp1251 VARCHAR(4) CHARACTER SET cp1251, c_cp850 VARCHAR(4) CHARACTER SET cp850, c_dec8 VARCHAR(4) CHARACTER SET dec8, c_hebrew VARCHAR(4) CHARACTER SET hebrew, c_koi8r VARCHAR(4) CHARACTER SET koi8r, c_latin2 VARCHAR(4) CHARACTER SET latin2, c_macce VARCHAR(4) CHARACTER SET macce, c_tis620 VARCHAR(4) CHARACTER SET tis620);
CREATE TABLE digit (n INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15);
INSERT INTO single SELECT n, CHAR(n), CHAR(n), CHAR(n), CHAR(n), CHAR(n), CHAR(n), CHAR(n), CHAR(n), CHAR(n) FROM (SELECT a.n * 16 + b.n AS n FROM digit a, digit b) AS byte;
CREATE TABLE twin (k VARCHAR(4) CHARACTER SET cp932 COLLATE cp932_bin PRIMARY KEY, path TEXT CHARACTER SET sjis);
INSERT INTO twin VALUES (x'EEE0', x'433A5C'), (x'FBFC', x'815F'), (x'8790', x'F040'), (x'81E0', NULL);
-- sync
SET sql_mode = '';
UPDATE single SET id = id + 1000;
DELETE FROM twin WHERE k = x'EEE0';
UPDATE twin SET path = x'5C815F' WHERE k = x'8790';
