-- Old values follow a renamed column, even when two names are swapped, and do not return when a dropped name is added again.
-- copied again: readded
CREATE TABLE renamed (id int PRIMARY KEY, cost int);
CREATE TABLE swapped (id int PRIMARY KEY, lhs text, rhs text);
CREATE TABLE readded (id int PRIMARY KEY, memo text);
INSERT INTO renamed VALUES (1, 10), (2, 20);
INSERT INTO swapped VALUES (1, 'l1', 'r1'), (2, 'l2', 'r2');
INSERT INTO readded VALUES (1, 'stale'), (2, 'stale');
-- sync
ALTER TABLE swapped RENAME lhs TO tmp;
ALTER TABLE swapped RENAME rhs TO lhs;
ALTER TABLE swapped RENAME tmp TO rhs;
INSERT INTO swapped (id, lhs, rhs) VALUES (3, 'l3', 'r3');
-- Name, type and visible position all end up as they were.
ALTER TABLE readded DROP COLUMN memo;
ALTER TABLE readded ADD COLUMN memo text;
INSERT INTO readded VALUES (3, 'fresh');
INSERT INTO renamed VALUES (3, 30);
ALTER TABLE renamed RENAME cost TO price;
UPDATE renamed SET price = 21 WHERE id = 2;
