-- New columns with constant defaults, renames, drops, widenings and chores are followed without a copy.
-- copied again in duckdb: t
-- copied again in sqlite: t
CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, a VARCHAR(5) NOT NULL, junk INT, n SMALLINT, e ENUM('x'), u INT, UNIQUE KEY one (u), KEY (junk, a));
INSERT INTO t VALUES (1, 'a', 0, 1, 'x', 1), (2, 'b', 0, 2, NULL, 2);
CREATE TABLE grown (id INT PRIMARY KEY);
INSERT INTO grown VALUES (1);
-- sync
INSERT INTO grown VALUES (2);
ALTER TABLE grown ADD plain TEXT, ADD price DECIMAL(5,2) NOT NULL DEFAULT -1.5 FIRST, ADD word VARCHAR(9) DEFAULT 'it''s' AFTER id, ADD zero INT NOT NULL;
INSERT INTO grown (id, word, zero) VALUES (3, NULL, 3);
ALTER TABLE grown ADD (day DATE DEFAULT '2024-02-29', flag BOOLEAN NOT NULL DEFAULT TRUE, doc JSON), ALGORITHM = COPY;
UPDATE grown SET plain = 'p' WHERE id = 1;
ALTER TABLE t DROP junk, MODIFY n BIGINT, MODIFY e ENUM('x', 'y');
INSERT INTO t VALUES (3, 'c', 5000000000, 'y', 3);
-- sync
ALTER TABLE t CHANGE a name VARCHAR(300), RENAME COLUMN id TO no;
INSERT INTO t VALUES (4, NULL, 0, 'x', 4), (5, REPEAT('n', 300), 0, 'x', 5);
DROP INDEX one ON t;
UPDATE t SET u = 1;
CREATE INDEX by_name ON t (name(5));
ALTER TABLE t COMMENT 'DROP TABLE t', ENGINE = InnoDB, AUTO_INCREMENT = 100;
OPTIMIZE TABLE t;
ANALYZE TABLE t;
CREATE TABLE IF NOT EXISTS t (id INT);
CREATE VIEW v AS SELECT * FROM t;
CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.n = 7;
CREATE TEMPORARY TABLE grown (id INT);
TRUNCATE grown;
DROP TABLE grown;
-- sync
ALTER TABLE grown ALTER word SET DEFAULT 'new';
SET SESSION binlog_row_image = 'MINIMAL';
INSERT INTO grown (id, zero) VALUES (4, 4);
