-- Syncing a table that has no key and no replica identity must not make the source refuse its own updates and deletes.
CREATE TABLE app_version (version int NOT NULL);
INSERT INTO app_version VALUES (1);
CREATE TABLE visit (page text, hits int);
INSERT INTO visit VALUES ('home', 1), ('help', 2), ('old', 3);
-- sync
INSERT INTO visit VALUES ('new', 1);
UPDATE app_version SET version = 2;
UPDATE visit SET hits = hits + 1 WHERE page = 'home';
DELETE FROM visit WHERE page = 'old';
