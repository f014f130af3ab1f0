CREATE TYPE mood AS ENUM ('calm', 'busy');
CREATE DOMAIN price AS numeric(8,3);
CREATE TABLE sample (
    id bigint, name text, PRIMARY KEY (id, name),
    flag boolean, small smallint, medium integer, single real, wide double precision,
    amount numeric(12,2), huge numeric(40,10), whole numeric(5), free numeric, cash money, cost price,
    fixed char(4), note varchar(20), blob bytea, uid uuid, doc jsonb, plain json, page xml, feeling mood,
    day date, clock time, clock3 time(3), zoned timetz, moment timestamp, moment3 timestamp(3), moment0 timestamp(0),
    instant timestamptz, instant3 timestamptz(3), span interval, one bit(1), bits bit(12), address inet, during int4range,
    numbers integer[], words text[], amounts numeric(6,2)[], days date[], moments timestamp[],
    needed integer NOT NULL, label text NOT NULL, born date NOT NULL, owed numeric(6,2) NOT NULL, seen timestamptz NOT NULL);
CREATE TABLE "odd$name" (code uuid PRIMARY KEY, email text, card text, note text, large text);
ALTER TABLE "odd$name" ALTER large SET STORAGE EXTERNAL;
CREATE TABLE whole (id int PRIMARY KEY, email text, card text, note text);
ALTER TABLE whole REPLICA IDENTITY FULL;
INSERT INTO sample VALUES (
    9007199254740993, 'é😀"', true, -32768, 2147483647, 1.1, 1.25e-7,
    -12.50, 123456789012345678901234567890.0000000001, 128, 1.100, 1234.56, 0.001,
    'a', E'tab\t\n', '\xc0de00', '123e4567-e89b-12d3-a456-426614174000', '{"b": [1, 2.50], "a": "x, y: z"}', '{"a":1}',
    '<a/>', 'busy', '2031-02-03', '04:05:06.789012', '04:05:06.7', '04:05:06.5+02', '2031-02-03 04:05:06.789012',
    '1969-12-31 23:59:59.999', '2031-02-03 04:05:06', '2031-02-03 04:05:06.7+02', '2031-02-03 04:05:06+02',
    '1 year 2 months 3 days 04:05:06.78', B'1', B'101000000011', '10.0.0.1', '[1,5)',
    '{1,NULL,3}', '{"a,b",NULL}', '{1.50}', '{2031-02-03}', '{"2031-02-03 04:05:06.7"}',
    1, 'x', '1900-01-01', 0, '1970-01-01 00:00:00+00');
INSERT INTO sample (id, name, needed, label, born, owed, seen) VALUES (2, '', 0, '', '0001-01-01', -1.28, '2031-02-03 04:05:06.000001+00');
INSERT INTO "odd$name" VALUES ('123e4567-e89b-12d3-a456-426614174000', 'ada@example.com', '4111', 'a long note', repeat('x', 3000));
INSERT INTO whole VALUES (1, 'ada@example.com', '4111', 'a long note');
-- changes
CREATE TEMPORARY TABLE copy AS SELECT * FROM sample;
UPDATE copy SET id = id + 10;
INSERT INTO sample SELECT * FROM copy;
UPDATE sample SET moment = 'infinity', moment3 = '-infinity', instant = 'infinity', wide = 'NaN', single = '-Infinity',
    span = '-1 day -00:00:00.5', clock = '24:00:00', numbers = '{}', free = 100, amount = 0 WHERE id = 12;
UPDATE sample SET id = 13 WHERE id = 12;
DELETE FROM sample WHERE id = 2;
UPDATE "odd$name" SET note = 'another note';
DELETE FROM "odd$name";
UPDATE whole SET email = 'new@example.com';
UPDATE whole SET id = 2;
DELETE FROM whole;
ALTER TABLE whole ADD added int;
INSERT INTO whole VALUES (99, 'last@example.com', '', '', 7);
