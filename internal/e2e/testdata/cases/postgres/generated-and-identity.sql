-- Identity values are the source's own, updates of such rows work, and stored generated columns stay current though the log omits them.
CREATE TABLE line (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, qty int, total int GENERATED ALWAYS AS (qty * price) STORED, price int);
INSERT INTO line (qty, price) VALUES (1, 5), (2, 6), (3, 7), (4, 8);
DELETE FROM line WHERE id = 2;
CREATE TABLE ticket (id bigint GENERATED ALWAYS AS IDENTITY (START 500) PRIMARY KEY);
INSERT INTO ticket DEFAULT VALUES;
CREATE TABLE stamped (code text PRIMARY KEY, seq int GENERATED ALWAYS AS IDENTITY, note text);
INSERT INTO stamped (code) VALUES ('a'), ('b');
-- sync
INSERT INTO line (qty, price) VALUES (9, 9);
UPDATE line SET qty = 10 WHERE id = 1;
UPDATE line SET id = DEFAULT WHERE id = 3;
INSERT INTO ticket DEFAULT VALUES;
UPDATE stamped SET note = 'seen' WHERE code = 'a';
UPDATE stamped SET seq = DEFAULT WHERE code = 'b';
