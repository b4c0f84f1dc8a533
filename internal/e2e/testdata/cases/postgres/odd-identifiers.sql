-- Names with quotes, dots, line breaks, placeholders, keywords, case-only differences or full length all stay distinct and usable.
-- not into: duckdb sqlite iceberg
CREATE SCHEMA "a.b";
CREATE SCHEMA a;
CREATE TABLE "a.b".c (id int PRIMARY KEY, v text);
CREATE TABLE a."b.c" (id int PRIMARY KEY, v text);
CREATE TABLE "Mixed" ("Id" int PRIMARY KEY, id text);
CREATE TABLE mixed (id int PRIMARY KEY, "select" text);
CREATE TABLE "it's ""odd""; ok" ("$1" int PRIMARY KEY, "50%s ?" text, "größe" text, "back\slash" text, U&"two\000Alines" text);
CREATE TABLE long_name_long_name_long_name_long_name_long_name_long_name_001 (id int PRIMARY KEY);
CREATE TABLE long_name_long_name_long_name_long_name_long_name_long_name_002 (id int PRIMARY KEY);
INSERT INTO "a.b".c VALUES (1, 'left');
INSERT INTO a."b.c" VALUES (1, 'right');
INSERT INTO "Mixed" VALUES (1, 'upper');
INSERT INTO mixed VALUES (1, 'lower');
INSERT INTO "it's ""odd""; ok" VALUES (1, 'p', 'q', 'r', 's'), (2, 'p', 'q', 'r', 's');
INSERT INTO long_name_long_name_long_name_long_name_long_name_long_name_001 VALUES (1);
INSERT INTO long_name_long_name_long_name_long_name_long_name_long_name_002 VALUES (2);
CREATE TABLE millrace_orders AS SELECT 1 AS id;
-- sync
UPDATE "a.b".c SET v = 'left 2';
INSERT INTO a."b.c" VALUES (2, 'right 2');
UPDATE "Mixed" SET id = 'upper 2';
INSERT INTO mixed VALUES (2, 'lower 2');
UPDATE "it's ""odd""; ok" SET "50%s ?" = 'P', U&"two\000Alines" = 'S' WHERE "$1" = 1;
DELETE FROM "it's ""odd""; ok" WHERE "$1" = 2;
INSERT INTO long_name_long_name_long_name_long_name_long_name_long_name_001 VALUES (3);
INSERT INTO long_name_long_name_long_name_long_name_long_name_long_name_002 VALUES (4);
