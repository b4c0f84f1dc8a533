-- Values rewritten by a column type change reach the target although no row change is logged, even if the type stays the same.
-- copied again: same_type widened
CREATE TABLE widened (id int PRIMARY KEY, price numeric(8,2));
CREATE TABLE same_type (id int PRIMARY KEY, code text);
INSERT INTO widened VALUES (1, 1.25), (2, 30.50);
INSERT INTO same_type VALUES (1, 'abc'), (2, 'def');
-- sync
ALTER TABLE same_type ALTER code TYPE text USING upper(code);
INSERT INTO same_type VALUES (3, 'ghi');
INSERT INTO widened VALUES (3, 0.07);
ALTER TABLE widened ALTER price TYPE bigint USING price * 100, ALTER id TYPE bigint;
INSERT INTO widened VALUES (5000000000, 999);
