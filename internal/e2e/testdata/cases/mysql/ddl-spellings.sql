-- Schema changes are noticed however they are written: behind comments, inside version comments, wrapped, conditional or in ANSI quotes.
-- not from: mysql
-- copied again: wrapped
CREATE TABLE commented (id INT PRIMARY KEY);
CREATE TABLE versioned (id INT PRIMARY KEY);
CREATE TABLE wrapped (id INT PRIMARY KEY);
CREATE TABLE `odd ``name``.x` (id INT PRIMARY KEY, `order` INT);
INSERT INTO commented VALUES (1);
INSERT INTO versioned VALUES (1);
INSERT INTO wrapped VALUES (1);
INSERT INTO `odd ``name``.x` VALUES (1, 1);
-- sync
/* step 4: not DROP TABLE wrapped */ TRUNCATE /* all */ TABLE commented;
/*!50100 ALTER TABLE versioned ADD COLUMN a INT DEFAULT 1 */;
SET STATEMENT lock_wait_timeout = 5 FOR ALTER TABLE wrapped NOWAIT ADD COLUMN IF NOT EXISTS b INT DEFAULT 2, DROP COLUMN IF EXISTS absent;
SET SESSION sql_mode = 'ANSI_QUOTES';
ALTER TABLE "odd `name`.x" ADD COLUMN "c d" INT DEFAULT 3;
SET SESSION sql_mode = DEFAULT;
INSERT INTO commented VALUES (2);
INSERT INTO wrapped VALUES (2, 20);
INSERT INTO `odd ``name``.x` VALUES (2, 2, 30);
