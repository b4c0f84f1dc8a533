-- Each line is a query over setup.sql, whose right answer is PostgreSQL's own. That may be an error.

-- What people and tools write
select qty/2 from t order by id
select cast(qty/2 as int) from t order by id
select id from t order by price desc limit 1
select qty/z from t where id=1
select sum(price/z) from t
select avg(price) from t
select round(1.005*price/10,2) from t where id=1
select round(avg(x),2) from (values(1.00),(1.01)) v(x)
select floor(x/0.1) from (values(0.3),(0.7)) v(x)
select cast(price as numeric)/3 from t where id=1
select round((qty::float8/900)::numeric,5) from t where id=1
select bare::text from t order by id
select v from ratio order by id
select round(v,2) from ratio order by id
select bare*bare*bare*bare from t where id=1
select cast(16777217 as float)
select round(f) from t order by id
select r from t where id=1
select 2^3, 5 # 3
select trunc(2.57,1), ceil(-1.5), sign(-2.2)
select greatest(1,null), least(1,null)
select percentile_cont(0.25) within group(order by price) from t
select stddev(price), variance(qty) from t
select to_char(ts,'YYYY-MM') from t order by id
select to_date('2024-01-31','YYYY-MM-DD')
select to_number('1,234.5','9,999.9')
select date_trunc('month',d) from t order by id
select date_trunc('week',ts),date_trunc('quarter',tz) from t order by id
select date_trunc('day',tz at time zone 'America/New_York') from t order by id
select tz at time zone '+02' from t order by id
select tz at time zone 'EST', tz at time zone 'PST', tz at time zone 'CET' from t order by id
select tz at time zone 'BST' from t where id=1
select timezone('Asia/Tokyo',tz) from t order by id
select extract(epoch from ts), extract(dow from ts), extract(isodow from ts), extract(week from ts), extract(doy from ts) from t order by id
select extract(year from d)/10*10 from t order by id
select d+1, d-date '2024-01-01', d+interval '1 month' from t order by id
select ts-timestamp '2023-01-01' from t order by id
select extract(day from ts-timestamp '2023-01-01') from t order by id
select date_bin('15 minutes',ts,timestamp '2001-01-01') from t order by id
select make_interval(days=>3)
select id from t where ts = '2024-03-10 07:30:15.678+02:00'
select id from t where d > now() - interval '100 years' order by 1
select id from t where d >= TO_DATE('2024-01-01', 'YYYY-MM-DD') order by 1
select cast(ts as date) + (-extract(dow from ts)) * interval '1 day' from t order by id
select 1.5*interval '1 hour'
select generate_series(1,3)
select g::date from generate_series(date '2024-01-31',date '2024-04-30',interval '1 month') g
select max(dur) from t
select id from t where dur > interval '10 hours' order by 1
select extract(epoch from dur) from t order by id
select id from t where p >= 'medium' order by 1
select id from t where m is not null order by m
select sum(m) from t
select tags from t order by id
select nums[1] from t order by id
select id from t where tags @> array['b'] order by 1
select array_length(tags,1) from t order by id
select unnest(tags) from t where id=1
select array_agg(name order by id)::text from t
select string_to_array('a,b',',')
select id from t where id = any(array[1,2]) order by 1
select j->'a' from t order by id
select id from t where j->>'s'='x'
select id from t where j->>'s' is null order by 1
select id from t where j->'a' > '5' order by 1
select id from t where j ? 'n'
select (j#>>array['a']::text[])::bigint from t order by id
select jsonb_extract_path_text(j,'s') from t order by id
select json_build_object('a',id) from t order by id
select row_to_json(x) from (select 1 a) x
select count(distinct e) from ci
select id from t where name like '%\_%'
select id from t where name not like '%\_%' order by 1
select id from t where name like '%!_%' escape '!'
select id from t where name ~ 'li'
select id from t where name similar to '%(li|ob)%' order by 1
select id from t where code='ab   '
select regexp_matches('ab12','\d+')
select substring(name from '[a-z]+') from t order by id
select left('hello',-2), right('hello',-2), split_part('a,b',',',3), position('l' in 'hello')
select btrim(' a '), concat_ws('-',1,null,2), concat('a',null)
select concat(ok,'') from t order by id
select cast(name as varchar(3)) from t order by id
select upper('straße'), length('é'), octet_length('é'::text)
select string_agg(name,',' order by name desc) from t
select every(ok) from t
select ok,p::text,sum(qty),grouping(ok) from t group by rollup(ok,p) order by 4,1,2,3
select id from t order by id offset 1 rows fetch next 1 rows only
select id from t where ok='t' order by 1
select sum(qty) from t
select '1.7'::int
select (select id from t)
select * from (select 1 "a", 2 "A") x
select count(*), sum(qty), max(d), coalesce(max(z),0), 1+1 from t
select id from t where (d,d+5) overlaps (date '2024-02-01',date '2024-02-02')
select tm+interval '2 hours' from t order by id
select id from t where id=2 or j->>'s'='x' order by 1
select id from t where j->>'s'='x' or j->>'s'='y' order by 1
select id from t where not j->>'s'='x'
select id from t where id=1 and j->>'s' is not null
select id from t where j->'s'='"x"'
select j::text from t where id=2
select id from t where j->'b' = 'true'
select 100.0*count(*) filter(where ok)/count(*) from t where id>100
select 2^3
select id from t where name ~ '\yBob\y'
select lpad(id::text,3,'0') from t order by id
select date_part('year',age(d,date '2000-06-01')) from t order by id
select mode() within group(order by z) from t
select round(avg(price),2) from t where id in (1,2)
select round(price/2,2) from t where id=4
select ts::timestamp(0) from t order by id
select price::numeric(10,1) from t order by id
select date '2024-03-01' - interval '1 day'
select extract(hour from interval '100 hours')
select 'now'::date = current_date
select cast('01/02/2024' as date)
select 'Jan 5 2024'::date

-- Exact numbers
select 1, 2147483648, -2147483648, 9223372036854775808, 1.50, 1e3, 1e-3, .5, 0.000, 123456789012345678901234567890123456789012.5
select 7/2, -7/2, 7%-3, -7%3, 7.0/2, 1/3.0, 10000/3.0, 0.001/3, 0/5.0, 1e20/7, 2.5%1, div(7.5,2), mod(7,2)
select 2147483647 + 1
select 32767::int2 + 1::int2
select (-2147483648) / -1
select 9223372036854775807 * 2
select qty % z from t
select 1.0 / 0
select price * price * price * price * price, price * 1000000000000 * 1000000000000, big * 1.5, big + price from t order by id
select coalesce(price, 0), coalesce(price, 0) * 1.5, coalesce(price, 0.12345) + 1, -coalesce(price, 1), coalesce(bare, price, 1) from t order by id
select sum(case when ok then price else 0 end), sum(case when id > 9 then price else 0 end), avg(coalesce(price, 0)), max(coalesce(price, 100)) from t
select x, x * 2 from (select price x from t union all select qty from t union all select 0.125) u order by 1
select coalesce(price, 0), count(*) from t group by 1 order by 1
select sum(bare), avg(bare), min(bare), max(bare), count(distinct bare), sum(distinct bare), sum(bare * qty), stddev(bare), var_pop(bare) from t
select id from t where bare > 1 and bare <> 100.00 or bare in (0.250, 7) order by bare desc
select a.id, r.id from t a join ratio r on round(a.bare) = r.v
select bare, sum(bare) over (order by bare), avg(price) over (order by id rows 1 preceding) from t order by id
select count(*), count(distinct x) from (values (1.0), (1.00), (1), (2.5)) v(x)
select price from t union select 10 except select 0.010 order by 1 desc limit 2
select qty from t intersect select 7.0::float8
select round(price), round(price, 1), round(price, 5), round(price, -1), round(bare, 3), round(price, id), trunc(price, 1), floor(-price), ceil(price), abs(-price), sign(bare) from t order by id
select round(2.5), round(-2.5), round(2.5::float8), round(qty), 2.5::int, (-2.5)::int, 2.5::float8::int, 3.5::real::int2, 0.5::int8 from t where id = 1
select sqrt(2.0), sqrt(200000.0), ln(2.0), ln(1.001), log(1000.0), log(2, 8.5), exp(1.0), exp(-20.0), 2.0^10, 1.1^0.5, 2.0^-3, power(10, 2), sqrt(2), 0.5^100, (-2.0)^3
select b, e, power(b, e) from unnest('{0.000001,0.0001,0.01,0.1,1,1.0001,10,100,10000,1000000}'::numeric[]) b, unnest('{-2.5,-1.25,-0.5,0.25,0.5,1.25,1.5,2.5,3}'::numeric[]) e order by 1, 2
select 12345.6::numeric(4,1)
select 1.005::numeric(3,2), 99.995::numeric(5,2), 1234::numeric(2,-2), 1.5::numeric(50,40), '1e2'::numeric, ' 1.50 '::numeric, 'NaN'::numeric + 1, 0.5::numeric(2,2)
select 0.1::float8::numeric, (1/3.0::float8)::numeric, 0.1::real::numeric, 1e20::float8::numeric, price::float8, price::real, bare::float8, big::float8 from t order by id
select greatest(1, 2.50, 2), least(price, 5), greatest(bare, 1), greatest(name, 'B'), greatest(d, '2024-02-01'), greatest(p, 'medium'), least(dur, '1 day') from t order by id
select nullif(qty, 7), nullif(qty, 7.0), nullif(price, 10), nullif(name, 'Bob'), nullif(code, 'ab'), nullif(r, 1) from t order by id
select sum(qty), sum(big), sum(id::int2), avg(qty), avg(big), sum(f), avg(f), sum(r), avg(r), count(*) filter (where ok), bit_or(id), bit_and(id) from t
select var_samp(qty), stddev_pop(price), stddev(z), variance(id) filter (where id = 1), var_pop(1) from t
select scale(price), trim_scale(price), scale(bare), width_bucket(price, 0, 30, 3), width_bucket(f, 5, 0, 5), gcd(qty, 21) from t order by id
select 5 & 3, 5 | 3, ~5, 1 << 31, 1::int8 << 40, -8 >> 1, @ -5, |/ 16, +1, - -1

-- Floats and money
select f / 2, f * r, r * 2, r + r, r * 1.5, -f, f / 3, abs(f), trunc(f), floor(f), ceil(f), sign(f), f ^ 2, exp(f), cbrt(f), sin(f), degrees(f), radians(f) from t order by id
select f / 0 from t
select 1e308::float8 * 10
select 1e-308::float8 * 1e-308::float8
select sqrt(f) from t
select ln(z) from t
select 1e15::float8, 1e14::float8, 123456789012345678::float8, 1e-5::float8, 0.0001::float8, 1e6::real, 100000::real, 'nan'::float8, '-inf'::real, (1e15::float8)::text, r::text, r::float8 from t where id = 1
select id, r = 0.1, r in (0.1, 1.1), r > 1, f = 2.5, r = 0.1::real from t order by id
select m, m + m, m * 2, m / 3, m * 1.5, m / m, m::numeric, m::text, m > '50', 12.345::money, '-$1,234.5'::money from t order by id
select min(m), max(m) from t

-- Text
select code, code || '|', length(code), octet_length(code), concat(code, '|'), code::text, code::varchar(1), code = 'ab', code like 'ab', code like 'ab%', coalesce(code, 'x '), upper(code), code ~ ' $' from t order by id
select 'abc'::char(5), 'abc'::char(2), 'abc'::char, 'a '::char(3) = 'a', 'a '::bpchar = 'a', 'abc'::"char", 'abc'::name, array['a'::char(2)]
select distinct code from t order by 1
select name || qty, qty || name, name || ok, name || d, name || tz, name || null, 'a' || 'b', name || f || price || dur || u || ip from t order by id
select upper(name), lower(name), initcap('hello wORLD a_b 1x'), reverse(name), length(name), ascii(name), chr(233), md5(name), repeat(name, 2), repeat('a', -1), ascii('') from t order by id
select substr(name, 2), substr(name, 0, 3), substr(name, -1, 3), substring(name from 2 for 2), substring(name for 2), substr(name, id, id), overlay(name placing 'XX' from 2 for 1), left(name, 2), right(name, 2) from t order by id
select substr('abc', 1, -1)
select trim(both 'xa' from name), ltrim('  a '), rtrim(' a  '), trim(E'\ta '), lpad(name, 4), rpad(name, 7, 'xy'), lpad('a', 3, ''), translate(name, 'ale', 'AL'), replace(name, 'l', 'LL'), replace(name, '', 'x'), strpos(name, ''), starts_with(name, 'B') from t order by id
select split_part('a,b,c', ',', -1), split_part('abc', '', 1), format('%s|%I|%L|%L|%%|%1$s', 'a', 'b c', 'it''s', null), quote_ident('select'), quote_ident('abc'), quote_literal(1), quote_literal('a\b'), to_hex(-1), concat_ws(null, 'a')
select name like 'a%', name like '_ob', name ilike 'É%', name not ilike 'b%', name like name, 'a\b' like 'a\\b', 'a%' like 'a\%', 'a\b' like 'a\b' escape '', 'a%' like 'a#%' escape '#' from t order by id
select 'abc' similar to 'a_c', 'abc' similar to 'b', 'a.c' similar to 'a.c', 'abc' similar to 'a.c', 'abc' not similar to '[a-c]+', 'a%' similar to 'a!%' escape '!', 'aab' similar to 'a{2}b?'
select name ~* '^É', name !~ '\d', name ~ '^\w+$', name ~ '[[:upper:]]', name ~ '[^a-z]', E'a\nb' ~ 'a.b', E'a\nb' ~ '^b', 'a]' ~ '[]]', 'a-' ~ '[a\-]{2}', 'A' ~ '(?i)a', 'a.' ~ '[.]', 'a{' ~ 'a{' from t order by id
select regexp_replace('a1b22', '\d+', '#'), regexp_replace('a1b22', '(\d)', '<\1\&\\>', 'g'), regexp_replace('ABC', 'b', '', 'i'), regexp_match('ab12', '([a-z]+)(x)?(\d+)'), regexp_match('a', 'b'), substring('foobar' from 'o(.)a'), regexp_match('abcd', 'a|abc'), regexp_match('<a><b>', '<(.*?)>')
select regexp_split_to_array('a, b,c', ',\s*'), regexp_split_to_array('abc', ''), regexp_split_to_array('', ','), regexp_count('a1b2', '\d'), regexp_substr('a12', '\d+'), regexp_like('A', 'a', 'i'), regexp_replace('a  b ', '\s*', '-', 'g'), regexp_replace('abc', '.*', 'x', 'g')
select regexp_matches('a1b2', '(\w)(\d)', 'g'), regexp_split_to_table('a b c', ' ')
select 'a' ~ '('
select e, e = 'ANN@example.test', e = 'ANN@example.test'::text, e like 'ANN%', e ~ '^ANN', length(e) from ci order by e::text
select count(*) from ci group by e
select count(*) from ci a join ci b using (e)
select '\x00ff41'::bytea, 'a\\b\001'::bytea, length('\x00ff'::bytea), encode('abc', 'base64'), encode('\x01ff', 'hex'), decode('YWJj', 'base64'), md5('\x00'::bytea), sha256('a'), convert_from('\xc3a9', 'UTF8'), convert_to('é', 'UTF8'), '\x5c27'::bytea || '\x22'::bytea, '\x5c27'::bytea::text, array['\x5c'::bytea]
select u, u::text, u = 'A0EEBC999C0B4EF8BB6D6BB9BD380A11', ip, ip::text, host(ip), ip > '10.0.0.9' from t order by ip
select u from t order by u desc
select ok::int, ok::text, 1::bool, 'yes'::bool, ' F '::bool, ok is true, ok is not false, ok is unknown, ok and null, ok or null, not ok, num_nulls(ok, id) from t order by id
select name = 1 from t
select 'x'::bool
select p::text, p < 'high', p::text < 'high', 'low'::prio, p in ('low', 'high'), case when ok then p else 'high' end, array[p] from t order by p desc
select p = 'other' from t
select min(p), max(p), min(name), max(code), min(d), max(tz), min(tm), max(tags), min(ip), bool_or(ok) from t

-- Dates and times
select ts, tz, d::timestamp, d::timestamptz, ts::date, tz::date, ts::timestamptz, tz::timestamp, ts::time, tz::time, tm::interval, dur::time, tz::text, dur::text from t order by id
select '2024-01-31T10:00:00Z'::timestamptz, '2024-01-31 10:00+05:30'::timestamptz, '2024-01-31 10:00 -0800'::timestamptz, '2024-07-01 10:00 America/New_York'::timestamptz, '2024-01-31 10:00 pst'::timestamptz, '2024-01-31 10:00:00.1234567'::timestamp, '20240131'::date, '31 Jan 2024 3:04 pm'::timestamp, 'January 31, 2024'::date, '2024/01/31'::date, '2024-01-31 24:00'::timestamp, '0044-03-15 BC'::date, 'epoch'::timestamptz, '2024-01-31 +05:30'::date
select '2024-02-30'::date
select '2024-03-10 02:30'::timestamptz, '2024-11-03 01:30'::timestamptz, '1850-01-01'::timestamptz, '2100-07-01'::timestamptz, '0044-03-15 12:00+00 BC'::timestamptz, 'infinity'::timestamptz, '-infinity'::date::text
select interval '1 year 2 mons 3 days 04:05:06.7', interval '-1 day +2 hours', interval '1.5 months', interval '1.5 years', interval '2 weeks ago', interval '1-2', interval '3 4:05', interval 'P1Y2M3DT4H5M6.5S', interval '90', interval '0', interval '-00:00:01.5', interval '1h30m', interval '90' day, interval '1.5' hour, interval '3' month, interval '-1 mon 1 day', interval '1.234' second(1)
select dur * 1.5, dur / 7, -dur, dur + dur, dur - '1 mon', interval '1 mon 1 day' * 0.33, justify_hours(dur), justify_days('45 days'), justify_interval('1 mon -1 hour'), date_trunc('hour', dur + '90 min'), dur = '48 hours', interval '1 mon -1 day' = '29 days' from t order by dur desc
select sum(dur), avg(dur), min(dur), count(distinct dur), percentile_cont(0.3) within group (order by dur) from t
select d - 1, 1 + d, d + tm, d - interval '1 mon', ts + '1 mon 1 day 1 hour', tz + '1 day', tz + '24 hours', tz - interval '7 months', tz - ts, tz - '2024-01-01', tm - '12:00'::time, tm - dur, d < ts, d = tz, ts < tz from t order by id
select age(ts, '2000-01-31 12:00'), age('2000-03-30', ts), age(tz, '2024-03-31'), age(date '2024-03-01', date '2024-01-31') from t order by id
select extract(year from tz), extract(month from tz), extract(day from tz), extract(hour from tz), extract(minute from ts), extract(second from ts), extract(milliseconds from ts), extract(microseconds from ts), extract(quarter from d), extract(isoyear from ts), extract(epoch from tz), extract(epoch from d), extract(timezone from tz), extract(century from d), extract(decade from d), extract(millennium from d), extract(week from tz) from t order by id
select date_part('epoch', ts), date_part('second', ts), date_part('hour', d), date_part('DOW', tz), date_part('hour', tm), extract(epoch from tm), extract(minute from dur), extract(epoch from interval '1 year 1 mon'), extract(year from date '0001-01-01 BC'), extract(month from date 'infinity'), extract(century from date '0101-01-01 BC') from t order by id
select extract(hour from d) from t
select extract(year from d), count(*) from t where extract(month from tz) < 12 group by 1 order by 1
select date_trunc('year', tz), date_trunc('month', tz), date_trunc('day', tz), date_trunc('hour', tz), date_trunc('minute', ts), date_trunc('second', ts), date_trunc('Milliseconds', ts), date_trunc('decade', ts), date_trunc('century', ts), date_trunc('day', tz, 'Asia/Kolkata'), date_trunc('hour', timestamp '1969-12-31 23:30'), date_trunc('week', timestamp '1900-01-03') from t order by id
select ts at time zone 'Europe/Paris', ts at time zone 'utc', tz at time zone 'asia/kolkata', tz at time zone interval '-08:00', tz at time zone 'UTC+3', d at time zone 'PDT', tz at time zone 'EST5EDT' from t order by id
select tz at time zone 'Nowhere' from t
select date_bin('1 day', tz, '2024-01-01 06:00'), date_bin('7 days', ts, '2030-01-01'), make_date(2024, id, 28), make_time(1, 2, 3.5), make_timestamp(2024, 1, 2, 3, 4, 5), make_timestamptz(2024, 7, 2, 3, 4, 5), make_interval(1, 2, 3, 4, 5, 6, 7.5), make_interval(mins => id), to_timestamp(1700000000.5), to_timestamp(id), isfinite(d), tz::timestamptz(0), '10:00:00.5'::time(0) from t order by id
select to_char(tz, 'YYYY-MM-DD"T"HH24:MI:SS.MS US OF TZ'), to_char(ts, 'Day, DDth Month YY hh12:mi am'), to_char(d, 'FMDay FMMonth FMDD, Dy DY dy Mon MON'), to_char(ts, 'IYYY-IW-ID Q WW W DDD D J CC RM SSSS FF2 A.M. BC'), to_char(ts, ''), to_char(ts, 'yyyy/mm/dd TZH:TZM tz'), to_char(dur, 'HH24:MI DD'), to_char(tm, 'HH12:MI PM'), to_char(d, '"Q"Q YYYY') from t order by id
select to_char(price, '999.99'), to_char(price, 'FM999.99'), to_char(-price, '0999.9'), to_char(price * 1000, '999,999.00'), to_char(price * 1000, 'FM$999G990D00'), to_char(qty, '000'), to_char(qty, 'S99'), to_char(qty, '99MI'), to_char(qty, 'FM00'), to_char(f, '90.00%'), to_char(0, '9.9'), to_char(0, 'FM9.9'), to_char(0, '99'), to_char(-0.5, '99.9'), to_char(qty, '99S'), to_char(-0.001, '9.9'), to_char(5, '9,099') from t order by id
select to_date('31 Jan 2024', 'DD Mon YYYY'), to_date('20240131', 'YYYYMMDD'), to_date('1/2/24', 'MM/DD/YY'), to_date('2024-03', 'YYYY-MM'), to_date('2024 060', 'YYYY DDD'), to_timestamp('2024-01-31 03:04:05.6 PM', 'YYYY-MM-DD HH12:MI:SS.MS AM'), to_timestamp('2024-01-31T23:59:59 -05:30', 'YYYY-MM-DD"T"HH24:MI:SS TZH:TZM'), to_timestamp('2024-07-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US'), to_date('March 5, 2024', 'Month DD, YYYY')
select to_date('2024-13-01', 'YYYY-MM-DD')
select to_number('-12.50', '999.999'), to_number('12,345', '99G999'), to_number('123', '9,999')
select (d, d + 1) overlaps (date '2024-02-01', interval '1 day'), (ts, null) overlaps (timestamp '2023-01-01', timestamp '2024-06-01'), (d, d) overlaps (d, d) from t order by id
select g from generate_series('2024-03-09'::timestamptz, '2024-03-12', '1 day') g
select now() = current_timestamp, current_date = now()::date, localtimestamp = now()::timestamp, pg_typeof(localtime)::text, 'today'::date = current_date, age(now()) < '1 day'

-- Arrays and sets
select array[1, 2.5], array['a', null, 'b c', '', 'NULL', 'x"y\'], '{1,NULL}'::int[], array[]::text[], '{ a , "b,c" }'::text[], array[d], array[tz], array[dur], array[f], array[ok], array[price], array[j], nums::text[], nums::numeric[], tags::text from t order by id
select nums[0], nums[-1], nums[2], nums[5], nums[1:1], nums[2:], nums[:1], nums[-5:1], nums[3:1], cardinality(nums), array_upper(nums, 1), array_lower(nums, 1), array_length(nums, 2), array_ndims(nums) from t order by id
select nums || 3, 0 || nums, nums || nums, nums || null::int[], array_append(tags, null), array_cat(tags, '{z}'), tags || '{y}', nums || 1.5, array_position(tags, 'b'), array_remove(tags, 'b'), array_remove(array[1, null], null), array_to_string(tags, '|'), array_to_string(array[1, null], ',', '*') from t order by id
select nums = '{1,2}', nums < array[2], nums <@ array[1, 2, 3], nums && array[10], tags @> '{}', array[1, null] @> array[null::int], array[1, null] = array[1, null], array[1, null] && array[null::int], array[1.0] = array[1.00], array[1, null] > array[1, 2] from t order by nums desc
select 1 = any(nums), 1 <> all(nums), 5 > all(nums), 5 < any(nums), qty = any('{7,NULL}'), qty <> all('{}'), name like any(array['a%', 'B%']), null::int = any(nums), price = any(array[10, 20.05]), 'b' = any(tags), 1 = any(null::int[]) from t order by id
select string_to_array('a,,b', ',', ''), string_to_array('abc', null), string_to_array('abc', ''), string_to_array('', ',')
select array_agg(qty order by id), array_agg(distinct ok), array_agg(price order by price desc) filter (where id < 3), array_agg(p order by p), array_agg(bare order by bare), array_agg(id) filter (where false), string_agg(distinct name, ',' order by name) from t
select array(select id from t order by name desc), array(select name from t where false), array(select c.amt from child c where c.parent_id = parent.id order by c.id desc) from parent order by id
select id, unnest(tags), generate_series(1, 2) from t order by 1, 3
select id, x, n from t, unnest(tags) with ordinality u(x, n) order by 1, 3
select id, x from t left join lateral unnest(nums) x on true order by 1, 2
select * from generate_series(10, 1, -4), generate_series(1.5, 3) g order by 1, 2
select sum(g), count(*) from generate_series(1, 100000) g
select generate_subscripts(tags, 1), unnest(tags) || 'x' from t where id = 2
select generate_series(1, 2, 0)
select * from upper('a')
select id from t where generate_series(1, 2) = 1

-- JSON
select j, j->'n', j->'n'->'k'->1, j->'n'->'k'->>-1, j#>'{n,k,0}', j#>>'{s}', j->>'b', j->0, j['n']['k'], jsonb_typeof(j->'s'), (j->'a')::int, (j->>'a')::numeric / 3, j::json from t order by j
select '{"b": 1.50, "a": [1e2,"é\n"], "b": 2, "aa": {}}'::jsonb, ' {"a" : [1,  2]} '::json, '{"a" : [1,  2]}'::json->'a', '"x"'::jsonb->>0, '[1]'::jsonb->'0', '1.0'::jsonb = '1', '[]'::jsonb < 'null', '{"a":1}'::jsonb > '[1,2]'
select '{'::json
select j::json = j::json from t
select j @> '{"n": {"k": [2]}}', j <@ j, j ?| array['n', 'x'], j ?& array['a', 's'], '["a"]'::jsonb ? 'a', '[1, [2]]'::jsonb @> '1', '[[2]]'::jsonb @> '[2]', j || '{"a": 0}', j || '[1]', j - 'a', j - '{a,s}'::text[], jsonb_strip_nulls(j), jsonb_set(j, '{n,k,5}', '9'), jsonb_set(j, '{z}', 'true', false) from t order by id
select to_json(name), to_jsonb(price), to_json(ts), to_json(tz), to_json(d), to_json(dur), to_json(tags), to_jsonb(nums), to_json(ok), to_json(f), to_json(code), to_json(p), to_json(m), to_json('NaN'::float8), array_to_json(nums) from t order by id
select json_build_object('a', name, id, j, 'c', null), jsonb_build_object('bb', tags, 'a', 1), json_build_array(1, 'a', null), jsonb_build_array(), json_build_object(), row_to_json(row(id, name)) from t order by id
select json_agg(name order by id), jsonb_agg(j order by id), json_agg(tags order by id), json_object_agg(id, qty order by id), jsonb_object_agg(id, ok), json_agg(distinct ok), json_agg(id) filter (where false) from t
select json_agg(c order by id), jsonb_agg(to_jsonb(c) order by id) from child c
select to_json(c) from parent p left join child c on c.parent_id = p.id and c.amt = 5 order by p.id
select id, key, value from t, jsonb_each(j) order by 1, 2
select id, e.* from t, jsonb_each_text(j) e order by 1, 2
select x, x->>'a' from jsonb_array_elements('[{"a": 1}, 2]') x
select value, jsonb_array_length('[1]') from json_array_elements_text('["a", null, 1]')
select jsonb_object_keys(j), jsonb_array_elements(j->'n'->'k') from t where id = 1
select jsonb_array_length(j) from t
select j->>'s', count(*) from t group by j->>'s' order by 1

-- Queries
select id, qty from t order by qty desc
select id from t order by qty nulls first, name desc nulls last limit 2 offset 1
select id as name from t order by name desc
select -id as id from t order by id + 0
select id from t order by id limit null offset null
select id from t order by id limit 1.5
select id from t limit -1
select distinct on (ok) ok, id from t order by ok, id desc
select distinct on (ok) id from t order by id
select distinct ok from t order by id
select distinct count(*) over (partition by ok), null, 'a' from t order by 1
select p.id, p.name, sum(c.amt) from parent p join child c on c.parent_id = p.id group by p.id order by 1
select name, count(*) from t group by ok
select id from t where count(*) > 1
select sum(count(*)) from t
select id / 2 as half, count(*) from t group by half having count(*) > 0 order by id / 2
select 1 from t having true
select 'a', count(*) from t where false group by 1
select 1 from t group by ()
select ok, z > 2, count(*), grouping(ok, z > 2) from t group by cube (ok, z > 2) order by 4, 1, 2
select bare, dur, count(*) from t group by grouping sets ((bare), (dur), ()) order by 1, 2, 3
select sum(sum(qty)) over (order by ok), rank() over (order by count(*) desc) from t group by ok order by ok
select row_number() over w, dense_rank() over (order by ok desc), ntile(3) over w, lag(name) over w, lead(price, 2, 0) over w, first_value(bare) over w, last_value(id) over (w rows between current row and unbounded following), nth_value(id, 2) over w, percent_rank() over w, cume_dist() over w from t window w as (order by id) order by id
select sum(id) over (order by qty range between 14 preceding and current row), count(*) over (order by d range interval '1 month' preceding), sum(price) over (order by price range between 10.05 preceding and 1 following), max(id) over (order by ok groups between 1 preceding and 1 following exclude ties), array_agg(id) over (order by id), count(*) filter (where ok) over (), string_agg(name, ',') over (order by id) from t order by id
select percentile_disc(0.5) within group (order by name), percentile_disc(array[0, 0.5, 1]) within group (order by price desc), percentile_cont(array[0.1, 0.9]) within group (order by qty), mode() within group (order by ok), mode() within group (order by bare desc), percentile_cont(0.5) within group (order by f) filter (where false) from t
select round(corr(id, qty)::numeric, 9), round(covar_samp(id, f)::numeric, 9), corr(id, 1), round(regr_slope(f, id)::numeric, 9), round(stddev(f)::numeric, 9), regr_r2(1, id) from t
select * from parent p full join child c using (id) order by id
select * from parent natural left join (select 1 id, 'x' extra) e order by 1
select * from (parent cross join (values (1), (2)) v) j order by 1, 3
select t.id, x.* from t, lateral (select max(amt) from child where parent_id = t.id) x order by 1
select id from parent, child
select parent.id from parent p
select 1 from t, t
select (select max(amt) from child where parent_id = p.id), exists (select from child where amt > p.id * 3), id in (select parent_id from child where amt > 0), id > all (select amt / 4 from child), id <= any (select v from ratio), (id, name) in (select parent_id, 'a' from child) from parent p order by id
select (id, qty) < (2, 0), (id, qty) = (3, 1), (id, qty) is distinct from (3, null), (id, z) in ((1, 0), (2, 0)), (qty, price) is null, qty between symmetric 10 and -10, qty not between 0 and 10, qty not in (7, null), qty is not distinct from null from t order by id
select case id when 1 then 'one' when 2 then name end, case when z <> 0 then qty / z else 0 end, case when ok then 1 when not ok then 2.5::float8 end, case when ok then d else ts end, case when ok then null end from t order by id
select case when ok then 1 else name end from t
with recursive r(n, x) as (select 1, 1.0 union all select n + 1, x * 1.5 from r where n < 5) select * from r order by 1
with recursive r as (select id, name::text path from parent where id = 1 union select p.id, path || p.name from r join parent p on p.id = r.id + 1) select * from r order by 1
with a as (select id from t order by id limit 2), b as materialized (select a.id from a, a a2), t as (select 9 id) select * from b union all select * from t order by 1
select null union all select 1 union all select 2.5 order by 1
select id, name from t except all select id, name from t where ok order by 1
(select id from t order by id desc limit 1) union (select id from t order by id limit 1) order by 1
values (1, 'a'), (2.5, null) order by 1 desc
table parent
select a from avgview
select id::text, 1::int8, name collate "C", (select 1 as one), case when ok then 1 else id end, (array[1])[1], date(ts), text(id), t.id from t order by t.id

-- FILTER guards an argument, and an aggregate gets the rows of a sorted subquery in their order
select sum(qty / z) filter (where z <> 0), avg(price / z) filter (where z <> 0), max(x::int) filter (where x <> 'n/a'), count(qty / z) filter (where z > 2), array_agg(id / z order by id) filter (where z <> 0) from t, (values ('n/a'), ('1')) v(x)
select sum(qty / z) filter (where z <> 0) over (order by id) from t order by id
select md5(string_agg(i::text, ',')) from (select i from generate_series(1, 300000) i order by md5(i::text)) x
select g, md5(array_agg(i)::text) from (select i % 3 g, i from (select i from generate_series(1, 300000) i order by i desc) s where i > 5) x group by g order by g
with w as (select distinct z, ok from t order by z desc limit 3) select json_agg(w), (select string_agg(z::text, '') from w) from w
select array_agg(n) from (select parent_id, count(*) n from child group by 1 order by sum(amt) nulls first) x

-- The groups of a regular expression take the longest alternative
select regexp_replace('Mrs Smith', '^(Mr|Mrs)\.?\s*(.*)$', '\2'), substring('https://x' from '(http|https)(.*)'), regexp_match('10mm', '(\d+)(m|mm)(\w*)'), regexp_match(',a', '(^|,)(.*)'), regexp_match('A Dog', '(cat|dog|\d+)$', 'i')

-- Qualified names
select parse_ident('Shop."a.""B" . c$1'), parse_ident('Äb'), parse_ident('f.g(int)', false), parse_ident(null)
select parse_ident('a.')
select parse_ident('a b')
select parse_ident('1a')
select parse_ident('""')
select parse_ident('"a""', false)
select word from pg_get_keywords() where word in ('select', 'null', 'abort', 'zone', 'ident', 'sum') order by 1

-- A branch that is not needed does not fail
select coalesce(id, nullif(qty / z, 1)), coalesce(f, 0, nullif(f / z, 1)) from t order by id
select case when z <> 0 then (select max(amt) / z from child where parent_id = t.id) end, case z when 0 then 0 else (select count(*) / z from child) end from t order by id
select case when id < 0 then (select amt from child where parent_id >= t.id) else 1 end, coalesce(id, (select parent_id from child where parent_id >= t.id)) from t order by id
select case when z <> 0 then case when qty / z > 0 then (select 10 / z + t.id) else -1 end end from t order by id
select case when id = 1 then (select amt from child where parent_id >= t.id) end from t
select id from t where case when z = 0 then true else exists (select from child where parent_id = t.id) end order by id
select z, case when z + 1 > 1 and count(*) > 0 then (select max(amt) from child where parent_id = z) end from t group by z order by z

-- An expression with a subquery, repeated
select qty > (select avg(qty) from t), count(*) from t group by qty > (SELECT avg(qty) FROM t) order by 1
select id in (select parent_id from child), count(*) from t group by id in (select parent_id from child) order by id in (select parent_id from child)
select distinct z + (select 1) from t order by z + (select 1)
select (select count(*) from child where parent_id = t.id), count(*) from t group by (select count(*) from child where parent_id = t.id) order by 1
select z + (select 1) from t group by z + (select 2)
select id in (select parent_id from child), grouping(id in (select parent_id from child)), ok, count(*) from t group by rollup (id in (select parent_id from child), ok)
select case when exists (select from child where parent_id = t.id) then price else 2.5 end, sum(qty) from t group by cube (1)
