-- An enum label added after the first sync is accepted, and a renamed label changes in rows that were never written again.
-- copied again: post
CREATE TYPE phase AS ENUM ('draft', 'live');
CREATE TABLE post (id int PRIMARY KEY, state phase NOT NULL, history phase[]);
INSERT INTO post VALUES (1, 'draft', '{draft}'), (2, 'live', '{draft,live}');
-- sync
BEGIN;
ALTER TYPE phase ADD VALUE 'review' BEFORE 'live';
COMMIT;
INSERT INTO post VALUES (3, 'review', '{draft,review}');
ALTER TYPE phase RENAME VALUE 'live' TO 'public';
INSERT INTO post VALUES (4, 'public', NULL);
