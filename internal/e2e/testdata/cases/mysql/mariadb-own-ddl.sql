-- Statements that only MariaDB has are noticed.
-- not from: mysql
-- copied again: thinned commented replaced waited
CREATE TABLE thinned (id INT PRIMARY KEY, v INT);
INSERT INTO thinned VALUES (1, 1), (2, 1);
CREATE TABLE commented AS SELECT * FROM thinned;
CREATE TABLE replaced AS SELECT * FROM thinned;
CREATE TABLE waited AS SELECT * FROM thinned;
CREATE TABLE history (id INT PRIMARY KEY, v INT, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING;
INSERT INTO history (id, v) VALUES (1, 1), (2, 2), (3, 3);
CREATE TABLE address (a INET6 PRIMARY KEY, u UUID);
CREATE SEQUENCE counter;
-- sync
ALTER IGNORE TABLE thinned ADD UNIQUE (v);
ALTER TABLE commented COMMENT '' /*M!100500 , DROP v, ADD v INT */;
CREATE OR REPLACE TABLE replaced AS SELECT id, id AS v FROM thinned;
TRUNCATE waited NOWAIT;
UPDATE history SET v = NEXTVAL(counter) + 10 WHERE id = 1;
UPDATE history SET id = 20 WHERE id = 2;
DELETE FROM history WHERE id = 3;
INSERT INTO history (id, v) VALUES (3, 30);
DELETE HISTORY FROM history;
INSERT INTO address VALUES ('::1', UUID()), ('::1.2.3.4', '018f6f1e-7a2b-7c3d-8e4f-a1b2c3d4e5f6'), ('1:0:2:3:4:5:6:7', NULL), ('1:0:0:2:3:0:0:4', NULL), ('::ffff:0:0', NULL), ('1:2:3:4:5:6:7:8', NULL), ('::1:0:0', NULL);
