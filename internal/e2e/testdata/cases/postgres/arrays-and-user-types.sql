-- Array shape, bounds and NULL elements, and enum, domain, composite, range and extension values all arrive unchanged.
-- PyIceberg reads a NULL list of structs as an empty one, so ClickHouse judges those.
-- not into: iceberg
CREATE EXTENSION hstore;
CREATE TYPE colour AS ENUM ('red', 'sea, green', 'NULL');
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE pair AS (label text, shade colour);
CREATE TABLE arr (id int PRIMARY KEY, ints int[], words text[], boxes box[]);
INSERT INTO arr VALUES
  (1, '{{1,2,3},{4,NULL,6}}', ARRAY['a,b', '', NULL, 'NULL', 'q"q', '{x}', 'b\s'], '{(2,2),(0,0);(5,5),(3,3)}'),
  (2, '[-1:1]={7,8,9}', '{{NULL},{x}}', NULL),
  (3, '{}', NULL, '{}');
CREATE TABLE typed (id positive PRIMARY KEY, shades colour[], p pair, ps pair[], r tstzrange, m int4multirange, h hstore, bits varbit);
INSERT INTO typed VALUES
  (1, '{red,"sea, green","NULL",NULL}', ROW('(x, "y")', 'red'), ARRAY[ROW('', NULL)::pair, NULL], '[2020-01-01 00:00+00,infinity)', '{[1,3),[7,)}', 'k=>NULL, "a b"=>"c=>d"', B'00101'),
  (2, '{}', ROW(NULL, NULL), NULL, 'empty', '{}', '', B''),
  (3, NULL, NULL, '{}', '(,)', NULL, NULL, NULL);
-- sync
INSERT INTO arr SELECT id + 10, ints, words, boxes FROM arr;
INSERT INTO typed SELECT id + 10, shades, p, ps, r, m, h, bits FROM typed;
UPDATE arr SET ints[-3] = 0 WHERE id = 2;
UPDATE typed SET p.shade = 'sea, green' WHERE id = 1;
DELETE FROM typed WHERE id = 3;
