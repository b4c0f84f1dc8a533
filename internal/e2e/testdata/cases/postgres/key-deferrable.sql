-- A deferrable key may be held twice inside a statement.
CREATE TABLE polled (id int PRIMARY KEY DEFERRABLE, v text);
CREATE TABLE logged (id int PRIMARY KEY DEFERRABLE, v text);
ALTER TABLE logged REPLICA IDENTITY FULL;
CREATE TABLE ranked (id int PRIMARY KEY, rank int UNIQUE DEFERRABLE);
INSERT INTO polled VALUES (1, 'a'), (2, 'b');
INSERT INTO logged TABLE polled;
INSERT INTO ranked VALUES (1, 1), (2, 2);
-- sync
UPDATE polled SET id = id + 1;
UPDATE logged SET id = id + 1;
UPDATE ranked SET rank = rank + 1;
