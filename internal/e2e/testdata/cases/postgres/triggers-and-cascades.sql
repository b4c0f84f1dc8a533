-- Effects of triggers and foreign key actions appear once, and rows that refer to each other can be loaded.
CREATE TABLE team (id int PRIMARY KEY, lead_id int, edits int NOT NULL DEFAULT 0);
CREATE TABLE member (id int PRIMARY KEY, team_id int REFERENCES team ON DELETE CASCADE ON UPDATE CASCADE);
ALTER TABLE team ADD FOREIGN KEY (lead_id) REFERENCES member ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED;
CREATE TABLE trail (n serial PRIMARY KEY, what text);
CREATE FUNCTION note_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.edits := NEW.edits + 1;
  INSERT INTO public.trail (what) VALUES (TG_OP || ' ' || NEW.id);
  RETURN NEW;
END $$;
CREATE TRIGGER team_edit BEFORE INSERT OR UPDATE ON team FOR EACH ROW EXECUTE FUNCTION note_edit();
BEGIN;
INSERT INTO team (id, lead_id) VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO member VALUES (10, 1), (11, 1), (20, 2), (30, 3);
COMMIT;
-- sync
UPDATE team SET id = 7 WHERE id = 1;
DELETE FROM team WHERE id = 2;
DELETE FROM member WHERE id = 30;
BEGIN;
INSERT INTO team (id, lead_id) VALUES (4, 40);
INSERT INTO member VALUES (40, 4);
COMMIT;
