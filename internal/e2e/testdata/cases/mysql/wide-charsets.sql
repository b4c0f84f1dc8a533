-- Text, labels and names are read in their own character sets.
-- copied again: größe
CREATE TABLE w (id INT PRIMARY KEY, a VARCHAR(9) CHARACTER SET big5, b VARCHAR(9) CHARACTER SET gbk, c TEXT CHARACTER SET euckr, d CHAR(9) CHARACTER SET ujis,
  e CHAR(9) CHARACTER SET ucs2, f CHAR(9) CHARACTER SET utf32, g TEXT CHARACTER SET utf16le, h ENUM('ё', 'ж') CHARACTER SET koi8r, i SET('é', 'b') CHARACTER SET utf16,
  j VARCHAR(9) CHARACTER SET utf8mb3);
INSERT INTO w VALUES (1, '許功蓋a', '汉字a', '한글a', 'ｱ漢丂a', 'é ', '😀a', 'a😀', 'ж', 'é,b', '€');
CREATE TABLE größe (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2;
INSERT INTO größe VALUES (1), (2);
-- sync
INSERT INTO w SELECT 2, a, b, c, d, e, f, g, h, i, j FROM w;
SET @truncate = CONVERT('ALTER TABLE größe TRUNCATE PARTITION p0' USING latin1);
PREPARE s FROM @truncate;
EXECUTE s;
