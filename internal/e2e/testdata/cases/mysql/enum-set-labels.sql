-- ENUM and SET arrive as labels, including numeric, quoted and invalid ones, and stay right after the label list is reordered.
-- copied again: grade
SET SESSION sql_mode = '';
CREATE TABLE pick (id INT PRIMARY KEY, e ENUM('3','1','it''s','a,b','x)y'), s SET('2','1','o''k','p q'));
INSERT INTO pick VALUES (1, '1', '1'), (2, 'it''s', '2,o''k'), (3, 'a,b', ''), (4, 'not listed', NULL), (5, '3', '2,1,o''k,p q');
CREATE TABLE grade (id INT PRIMARY KEY, g ENUM('low','high'));
INSERT INTO grade VALUES (1, 'low'), (2, 'high');
SET SESSION sql_mode = DEFAULT;
-- sync
SET SESSION sql_mode = '';
INSERT INTO pick SELECT id + 10, e, s FROM pick;
UPDATE pick SET e = 'x)y', s = 'p q' WHERE id = 3;
INSERT INTO grade VALUES (3, 'low');
ALTER TABLE grade MODIFY g ENUM('high','mid','low');
INSERT INTO grade VALUES (4, 'low'), (5, 'mid');
SET SESSION sql_mode = DEFAULT;
