-- With testing/clients/library.sql: each type, and each kind of object.
SET search_path = public, library;
CREATE EXTENSION hstore;
CREATE TYPE pair AS (n int, s text);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE COLLATION german (provider = icu, locale = 'de');
CREATE TABLE kinds AS SELECT true, 1::int2, 2::int4, 3::int8, 1.5::float4, '-Infinity'::float8, 12345678901234567890.50::numeric,
    -1.25 AS short, 123456789012.345 AS longer,
    1.25::money, 'é'::text, 'v'::varchar(3), 'c'::char(2), 'x'::"char", 'n'::name, '\x00ff'::bytea, 7::oid, 'int4'::regtype,
    '2020-02-29'::date, '12:00:01.5'::time, '12:00+02'::timetz, '1999-12-31 23:59'::timestamp, '2020-01-01 00:00+00'::timestamptz,
    '1 mon 2 days 3 s'::interval, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, '{"a": [1, null]}'::jsonb, '::1'::inet,
    '10.0.0.0/8'::cidr, '08:00:2b:01:02:03'::macaddr, '08:00:2b:01:02:03:04:05'::macaddr8, '101'::bit(3), '1'::varbit,
    '1/2'::pg_lsn, '5'::xid8, '[1,5)'::int4range, '(,5]'::int8range, '[1.5,2]'::numrange, 'empty'::tsrange, '(,)'::tstzrange,
    '{[1,2),[4,5)}'::int4multirange, '[1,2]'::span, '(1,x)'::pair, 'stack'::shelf, 'Ab'::citext, 'a:1A b'::tsvector,
    'a & !b'::tsquery, '[0:1][1:1]={{1},{NULL}}'::int[] AS grid, 'ä' COLLATE german AS word;
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT attname FROM pg_attribute WHERE attrelid = 'kinds'::regclass AND attnum > 0 LOOP
        EXECUTE format('CREATE INDEX ON kinds (%I)', name);
    END LOOP;
END $$;
ALTER TABLE kinds ADD json json DEFAULT '{"b":  1}', ADD path jsonpath DEFAULT '$.a[0]', ADD store hstore DEFAULT 'k=>v',
    ADD gone int, ADD twice int GENERATED ALWAYS AS (int4 * 2) VIRTUAL;
ALTER TABLE kinds DROP gone;
CREATE INDEX ON kinds USING gin (tsvector);
CREATE INDEX ON kinds USING gin (grid);
CREATE TABLE many (n int PRIMARY KEY, body text);
CREATE TABLE heir (extra int) INHERITS (many);
INSERT INTO many SELECT n, repeat('ab', n % 50) FROM generate_series(1, 1000) n;
CREATE UNLOGGED TABLE fleeting (n int);
CREATE SEQUENCE tickets START 100;
CREATE FUNCTION half(int) RETURNS int RETURN $1 / 2;
CREATE PROCEDURE nothing() LANGUAGE plpgsql AS 'BEGIN END';
CREATE DATABASE other;
ALTER ROLE clerk SET work_mem = '5MB';

-- The killed folder has the rest only in its log.
CHECKPOINT;
UPDATE many SET body = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 1000) i) WHERE n = 7;
DELETE FROM many WHERE n % 3 = 0;
INSERT INTO heir VALUES (2000, 'late', 1);
BEGIN;
INSERT INTO many VALUES (3000, 'prepared');
PREPARE TRANSACTION 'undecided';
