-- Each logged row is read with the columns of its own time, and moved, renamed or newly defaulted columns are right in old rows too.
-- copied again: moved grown
CREATE TABLE moved (id INT PRIMARY KEY, a VARCHAR(10), b VARCHAR(10));
CREATE TABLE grown (id INT PRIMARY KEY, cost INT, junk INT);
INSERT INTO moved VALUES (1, 'a1', 'b1');
INSERT INTO grown VALUES (1, 10, 0), (2, 20, 0);
-- sync
ALTER TABLE moved MODIFY b VARCHAR(10) AFTER id;
INSERT INTO moved (id, a, b) VALUES (2, 'a2', 'b2');
ALTER TABLE moved MODIFY b VARCHAR(10) AFTER a;
INSERT INTO moved (id, a, b) VALUES (3, 'a3', 'b3');
INSERT INTO grown VALUES (3, 30, 0);
ALTER TABLE grown ADD COLUMN tier INT NOT NULL DEFAULT 7 FIRST, DROP COLUMN junk;
INSERT INTO grown (id, cost, tier) VALUES (4, 40, 8);
ALTER TABLE grown RENAME COLUMN cost TO price;
ALTER TABLE grown MODIFY price INT UNSIGNED;
UPDATE grown SET price = 4000000000 WHERE id = 2;
