-- Values of a second unique column may move between rows without a conflict or a lost row in the target.
CREATE TABLE seat (id int PRIMARY KEY, label text NOT NULL UNIQUE, room int NOT NULL, is_head boolean NOT NULL);
CREATE UNIQUE INDEX seat_one_head ON seat (room) WHERE is_head;
INSERT INTO seat VALUES (1, 'a', 1, false), (2, 'b', 1, true), (3, 'c', 2, true), (4, 'd', 2, false), (5, 'e', 3, true);
-- sync
BEGIN;
UPDATE seat SET label = 'parked' WHERE id = 1;
UPDATE seat SET label = 'a' WHERE id = 2;
UPDATE seat SET label = 'b' WHERE id = 1;
COMMIT;
UPDATE seat SET is_head = false WHERE id = 2;
UPDATE seat SET is_head = true WHERE id = 1;
DELETE FROM seat WHERE id = 5;
INSERT INTO seat VALUES (0, 'e', 3, true);
UPDATE seat SET label = 'z' WHERE id = 4;
INSERT INTO seat VALUES (6, 'd', 4, false);
