-- Each column is read in its own character set, including the latin1 bytes 0x80 to 0x9F, UTF-16 and multi-byte text ending in a backslash byte.
-- not into: postgres
SET NAMES utf8mb4;
CREATE TABLE phrase (id INT PRIMARY KEY, west VARCHAR(20) CHARACTER SET latin1, cyr VARCHAR(20) CHARACTER SET cp1251, jp VARCHAR(20) CHARACTER SET sjis, wide VARCHAR(20) CHARACTER SET utf16, uni CHAR(100) CHARACTER SET utf8mb4, doc JSON);
INSERT INTO phrase VALUES
  (1, 'crème €5 “ok”', 'ёлка', '表', 'wide 🚀', 'rocket 🚀', '{"b": 12345678901234567890,  "a": "é"}'),
  (2, _latin1 0xC3A9, '', 'ソ', '', 'a\0b\\', 'null'),
  (3, _latin1 0x818D8F909DFF, NULL, NULL, NULL, '', NULL);
CREATE TABLE word (w VARCHAR(20) CHARACTER SET latin1 PRIMARY KEY, n INT);
INSERT INTO word VALUES ('naïve', 1), ('œuf', 2);
-- sync
SET NAMES utf8mb4;
INSERT INTO phrase SELECT id + 10, west, cyr, jp, wide, uni, doc FROM phrase;
UPDATE word SET n = 5 WHERE n = 1;
DELETE FROM word WHERE n = 2;
