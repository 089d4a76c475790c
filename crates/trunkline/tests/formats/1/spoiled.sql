-- What the release of format 1 was given, before it was killed, to make `spoiled.tar.gz`. Its faults spoil these indexes.
CREATE EXTENSION citext;
CREATE EXTENSION pg_trgm;
CREATE TABLE source (name text);
INSERT INTO source SELECT 'Name ' || n FROM generate_series(1, 300) n;

-- The keys take the collation of the source, so searches miss them and the primary key takes duplicates.
CREATE TABLE lost (name text COLLATE "en-x-icu" PRIMARY KEY);
INSERT INTO lost SELECT name FROM source;
CREATE TABLE doubled (name text COLLATE "en-x-icu" PRIMARY KEY, copy int);
INSERT INTO doubled SELECT name, 1 FROM source;
INSERT INTO doubled VALUES ('Name 7', 2), ('Name 8', 2);
CREATE TABLE child (name text COLLATE "en-x-icu" REFERENCES doubled ON DELETE CASCADE);
INSERT INTO child VALUES ('Name 7');

-- Under its own collation, this key is too long.
CREATE TABLE long (name text);
INSERT INTO long SELECT string_agg(md5(n::text), '') FROM generate_series(1, 100) n;
CREATE TABLE wide (name text COLLATE "en-x-icu" PRIMARY KEY);
INSERT INTO wide SELECT name FROM long;

-- NULLIF gave a timestamp here, and now gives a date.
CREATE TABLE spans (day date, at timestamp) PARTITION BY RANGE (nullif(day, at));
CREATE TABLE spans_2020 PARTITION OF spans FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE spans_other PARTITION OF spans DEFAULT;
CREATE INDEX ON spans (nullif(day, at));
INSERT INTO spans VALUES ('2020-06-01', '2020-01-02');
CREATE MATERIALIZED VIEW moments AS SELECT nullif(day, at) AS at FROM spans;

-- The keys cannot be computed again, so the rows cannot be deleted.
CREATE FUNCTION code(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
CREATE TABLE stuck (n int PRIMARY KEY);
CREATE INDEX stuck_code ON stuck (code(n));
INSERT INTO stuck SELECT generate_series(1, 300);
CREATE OR REPLACE FUNCTION code(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 3';

-- These were lowered otherwise.
CREATE TABLE city (name text, nickname citext UNIQUE);
CREATE INDEX ON city USING gin (name gin_trgm_ops);
INSERT INTO city VALUES ('İzmir', 'İzmir'), ('Ankara', 'Ankara');

-- A prepared transaction has written to this one, and has read another.
CREATE TABLE held (name text COLLATE "en-x-icu" PRIMARY KEY);
INSERT INTO held SELECT name FROM source;
BEGIN;
INSERT INTO held SELECT 'Late ' || name FROM source WHERE name = 'Name 1';
SELECT count(*) FROM lost;
PREPARE TRANSACTION 'undecided';
