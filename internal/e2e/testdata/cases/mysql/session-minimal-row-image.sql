-- When one session logs only some columns, those left out keep their value or take their default instead of becoming NULL.
CREATE TABLE card (id INT PRIMARY KEY, title VARCHAR(20), score INT DEFAULT 50, body TEXT);
INSERT INTO card VALUES (1, 'one', 1, 'body 1'), (2, 'two', 2, 'body 2'), (3, 'three', 3, 'body 3'), (4, 'four', 4, 'body 4');
-- sync
SET SESSION binlog_row_image = 'MINIMAL';
UPDATE card SET score = 10 WHERE id = 1;
UPDATE card SET title = NULL WHERE id = 2;
INSERT INTO card (id, title) VALUES (5, 'five');
DELETE FROM card WHERE id = 3;
SET SESSION binlog_row_image = 'NOBLOB';
UPDATE card SET id = 40 WHERE id = 4;
SET SESSION binlog_row_image = DEFAULT;
