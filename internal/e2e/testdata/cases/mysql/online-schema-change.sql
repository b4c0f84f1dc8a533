-- A table that pt-online-schema-change or gh-ost swaps in is copied, and followed from then on.
-- copied again: percona ghost _percona_new _ghost_gho _ghost_del
-- copied again when following: _percona_old
CREATE TABLE percona (id INT PRIMARY KEY, v VARCHAR(9));
INSERT INTO percona VALUES (1, 'a'), (2, 'a'), (3, 'c');
CREATE TABLE ghost LIKE percona;
INSERT INTO ghost SELECT * FROM percona;
-- sync
CREATE TABLE _percona_new LIKE percona;
ALTER TABLE _percona_new ADD UNIQUE (v), ADD w INT DEFAULT 4;
CREATE TRIGGER pt_osc_percona_ins AFTER INSERT ON percona FOR EACH ROW REPLACE INTO _percona_new (id, v) VALUES (NEW.id, NEW.v);
INSERT IGNORE INTO _percona_new (id, v) SELECT id, v FROM percona;
CREATE /* gh-ost */ TABLE _ghost_gho LIKE ghost;
INSERT INTO _ghost_gho SELECT * FROM ghost WHERE id > 1;
-- sync
INSERT INTO percona VALUES (4, 'd');
RENAME TABLE percona TO _percona_old, _percona_new TO percona;
DROP TABLE IF EXISTS _percona_old;
INSERT INTO percona VALUES (5, 'e', 5);
RENAME /* gh-ost */ TABLE ghost TO _ghost_del, _ghost_gho TO ghost;
UPDATE ghost SET v = 'new';
-- sync
DELETE FROM percona WHERE id = 1;
DELETE FROM ghost WHERE id = 2;
