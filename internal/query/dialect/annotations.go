package dialect

// These are the AnnotationsQuery of each dialect that has one.

const postgresAnnotations = `
	WITH actions (letter, words) AS (
		VALUES ('a', 'NO ACTION'), ('r', 'RESTRICT'), ('c', 'CASCADE'), ('n', 'SET NULL'), ('d', 'SET DEFAULT')),
	tables AS (
		SELECT c.oid, nspname, relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE c.oid >= 16384)
	SELECT nspname, relname, attname, description, '', '', '', '', '', ''
	FROM pg_catalog.pg_description
	JOIN tables t ON t.oid = objoid AND classoid = 'pg_catalog.pg_class'::regclass
	LEFT JOIN pg_catalog.pg_attribute ON attrelid = objoid AND attnum = objsubid
	UNION ALL (
		SELECT t.nspname, t.relname, a.attname, '', conname, p.nspname, p.relname, b.attname, u.words, d.words
		FROM pg_catalog.pg_constraint
		CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS k (own, other, place)
		JOIN tables t ON t.oid = conrelid
		JOIN tables p ON p.oid = confrelid
		JOIN pg_catalog.pg_attribute a ON a.attrelid = conrelid AND a.attnum = own
		JOIN pg_catalog.pg_attribute b ON b.attrelid = confrelid AND b.attnum = other
		JOIN actions u ON u.letter = confupdtype::text
		JOIN actions d ON d.letter = confdeltype::text
		WHERE contype = 'f' AND conparentid = 0
		ORDER BY conrelid, conname, place)
	UNION ALL (
		SELECT nspname, relname, attname, '', conname, '', '', '', '', ''
		FROM pg_catalog.pg_constraint
		CROSS JOIN unnest(conkey) WITH ORDINALITY AS k (own, place)
		JOIN tables t ON t.oid = conrelid
		JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = own
		WHERE contype = 'p'
		ORDER BY conrelid, place)`

const mysqlAnnotations = `
	SELECT s, t, c, remark, k, ps, pt, pc, on_update, on_delete FROM (
		SELECT table_schema AS s, table_name AS t, '' AS c, table_comment AS remark, '' AS k, '' AS ps, '' AS
			pt, '' AS pc,
			'' AS on_update, '' AS on_delete, 0 AS place
		FROM information_schema.tables
		WHERE table_schema = database() AND table_comment <> '' AND table_type <> 'VIEW'
		UNION ALL
		SELECT table_schema, table_name, column_name, column_comment, '', '', '', '', '', '', 0
		FROM information_schema.columns WHERE table_schema = database() AND column_comment <> ''
		UNION ALL
		SELECT u.table_schema, u.table_name, u.column_name, '', u.constraint_name, u.referenced_table_schema,
			u.referenced_table_name, u.referenced_column_name, r.update_rule, r.delete_rule, u.ordinal_position
		FROM information_schema.key_column_usage u
		JOIN information_schema.referential_constraints r ON r.constraint_schema = database()
			AND r.constraint_name = u.constraint_name AND r.table_name = u.table_name
		WHERE u.table_schema = database() AND u.referenced_table_name IS NOT NULL
	) AS annotations ORDER BY t, k, place`

// In SQLite a foreign key has no name, and may leave out the columns of its parent's key.
const sqliteAnnotations = `
	SELECT 'main', m.name, k."from", '', m.name || '_fkey' || k.id, 'main', k."table",
		coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)), k.on_update, k.on_delete
	FROM sqlite_master m, pragma_foreign_key_list(m.name) k
	WHERE m.type = 'table' ORDER BY m.name, k.id, k.seq`
