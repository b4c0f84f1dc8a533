-- What a wider type, a default, a MERGE table or a session's time zone does to rows without the log showing it.
-- copied again: computed invalid rounded renumbered unlinked
-- options: invalid_dates=text
SET sql_mode = 'ALLOW_INVALID_DATES';
CREATE TABLE computed (id INT PRIMARY KEY, d DECIMAL(5,1), g VARCHAR(40) AS (CONCAT(d)) STORED);
INSERT INTO computed (id, d) VALUES (1, 1.5);
CREATE TABLE invalid (id INT PRIMARY KEY, d DATETIME);
INSERT INTO invalid VALUES (1, '2020-02-30');
CREATE TABLE rounded (id INT PRIMARY KEY);
INSERT INTO rounded VALUES (1);
CREATE TABLE zoned (id INT PRIMARY KEY, ts TIMESTAMP NULL, hour INT AS (HOUR(ts)) VIRTUAL);
CREATE TABLE part (id INT PRIMARY KEY) ENGINE = MyISAM;
CREATE TABLE whole (id INT PRIMARY KEY) ENGINE = MERGE UNION = (part) INSERT_METHOD = LAST;
CREATE TABLE renumbered (id INT AUTO_INCREMENT PRIMARY KEY, b INT NOT NULL);
INSERT INTO renumbered VALUES (1, 2);
CREATE TABLE code (k VARCHAR(9) PRIMARY KEY);
CREATE TABLE unlinked (id INT PRIMARY KEY, k VARCHAR(9), KEY by_k (k), CONSTRAINT link FOREIGN KEY (k) REFERENCES code (k) ON DELETE CASCADE);
-- sync
SET sql_mode = '', time_zone = '+09:00';
ALTER TABLE computed MODIFY d DECIMAL(9,1);
ALTER TABLE invalid MODIFY d DATETIME(3);
ALTER TABLE rounded ADD d DOUBLE(5,2) DEFAULT -0.1;
INSERT INTO zoned (id, ts) VALUES (1, '2020-01-02 01:00:00');
INSERT INTO whole VALUES (1);
ALTER TABLE renumbered DROP PRIMARY KEY, ADD PRIMARY KEY (b), ADD KEY (id);
ALTER TABLE unlinked DROP FOREIGN KEY link;
ALTER TABLE unlinked DROP INDEX by_k, MODIFY k TEXT;
