-- Settings that change how values print, or that cut sessions short, change nothing.
CREATE TABLE t (id int PRIMARY KEY, d date, z timestamptz, i interval, f float8, b bytea, s text, r regclass);
INSERT INTO t VALUES (1, '2020-02-03', '2020-02-03 04:05+00', '-1 year +2 days -3 hours', 0.1::float8 + 0.2, '\x005c', 'é\', 'pg_class');
SELECT format('ALTER DATABASE %I SET %s', current_database(), setting) FROM unnest(ARRAY['DateStyle = ''SQL, DMY''', 'TimeZone = ''Asia/Kathmandu''',
  'IntervalStyle = sql_standard', 'extra_float_digits = -5', 'bytea_output = escape', 'client_encoding = LATIN1', 'standard_conforming_strings = off',
  'search_path = nowhere', 'synchronous_commit = off', 'idle_in_transaction_session_timeout = 20', 'quote_all_identifiers = on',
  'default_transaction_isolation = serializable']) AS setting \gexec
-- sync
INSERT INTO public.t SELECT 2, d, z, i, f, b, s, r FROM public.t;
