CREATE TABLE sample (
    id bigint, name varchar(20), PRIMARY KEY (id, name),
    flag boolean, tiny tinyint, utiny tinyint unsigned, small smallint, usmall smallint unsigned, medium mediumint,
    plain int, uplain int unsigned, ubig bigint unsigned, single float, wide double,
    amount decimal(12,2), huge decimal(40,10), fixed char(4), note text, latin varchar(9) CHARSET latin1,
    padded binary(4), data blob, doc json, feeling enum('calm', 'busy'), tags set('a', 'b', 'c'),
    day date, clock time, clock6 time(6), moment datetime, moment3 datetime(3), moment6 datetime(6),
    instant timestamp NULL, instant6 timestamp(6) NULL, era year, one bit(1), bits bit(12), place point,
    needed int NOT NULL, born date NOT NULL) CHARSET utf8mb4;
CREATE TABLE `odd$name` (code binary(2) PRIMARY KEY, email text, card text, note text);
CREATE TABLE whole (id int PRIMARY KEY, email text, card text, note text);
SET time_zone = '+00:00';
INSERT INTO sample VALUES (
    9007199254740993, 'é😀"', true, -128, 255, -32768, 65535, -7, 2147483647, 4294967295, 9223372036854775807, 1.5, 1.25e-7,
    -12.50, 123456789012345678901234567890.0000000001, 'a', 'tab\t\n', 'é', x'C0DE0000', x'C0DE00',
    '{"b": [1, 2.5], "a": "x, y: z"}', 'busy', 'c,a', '2031-02-03', '04:05:06', '838:59:58.000001', '2031-02-03 04:05:06',
    '1969-12-31 23:59:59.999', '2031-02-03 04:05:06.789012', '2031-02-03 04:05:06', '2031-02-03 04:05:06.7', 2031, 1,
    b'101000000011', ST_GeomFromText('POINT(1 2)', 4326), 1, '1900-01-01');
INSERT INTO sample (id, name, needed, born) VALUES (2, '', 0, '2000-01-01');
INSERT INTO `odd$name` VALUES (x'C0DE', 'ada@example.com', '4111', 'a long note');
INSERT INTO whole VALUES (1, 'ada@example.com', '4111', 'a long note');
-- changes
SET time_zone = '+00:00', sql_mode = '';
CREATE TEMPORARY TABLE copy AS SELECT * FROM sample;
UPDATE copy SET id = id + 10;
INSERT INTO sample SELECT * FROM copy;
UPDATE sample SET day = '0000-00-00', born = '0000-00-00', moment = '0000-00-00 00:00:00', clock = '-01:02:03', amount = 0,
    place = POINT(3, 4) WHERE id = 12;
UPDATE sample SET id = 13 WHERE id = 12;
DELETE FROM sample WHERE id = 2;
UPDATE `odd$name` SET note = 'another note';
DELETE FROM `odd$name`;
UPDATE whole SET email = 'new@example.com';
UPDATE whole SET id = 2;
DELETE FROM whole;
ALTER TABLE whole ADD added int;
INSERT INTO whole VALUES (99, 'last@example.com', '', '', 7);
