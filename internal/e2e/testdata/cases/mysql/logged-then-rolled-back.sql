-- Rows that are written to the log and then undone, by XA ROLLBACK or by a savepoint, never reach the target.
-- With GTIDs, MySQL refuses the mix of engines.
-- not into: postgres
CREATE TABLE pay (id INT PRIMARY KEY, v VARCHAR(20)) ENGINE=InnoDB;
CREATE TABLE side (id INT PRIMARY KEY) ENGINE=MyISAM;
INSERT INTO pay VALUES (1, 'start');
-- sync
XA START 'case-undone';
INSERT INTO pay VALUES (2, 'xa undone');
DELETE FROM pay WHERE id = 1;
XA END 'case-undone';
XA PREPARE 'case-undone';
XA ROLLBACK 'case-undone';
XA START 'case-kept';
INSERT INTO pay VALUES (3, 'xa kept');
XA END 'case-kept';
XA PREPARE 'case-kept';
XA COMMIT 'case-kept';
-- Writing to a table that cannot roll back keeps the undone row in the log.
START TRANSACTION;
INSERT INTO pay VALUES (4, 'kept');
SAVEPOINT part;
INSERT INTO pay VALUES (5, 'savepoint undone');
INSERT INTO side VALUES (1);
ROLLBACK TO SAVEPOINT part;
COMMIT;
