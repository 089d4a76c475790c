-- What the release of format 1 was given to make `collations.tar.gz`. There `name` had the default collation, and a cast to a
-- domain dropped the value's.
CREATE COLLATION ci (PROVIDER = icu, LOCALE = 'und-u-ks-level2', DETERMINISTIC = false);
CREATE DOMAIN plain AS text;
CREATE TABLE loose (t text COLLATE ci CHECK (t::plain ~ '[aA]'));
INSERT INTO loose VALUES ('a'), ('A');
CREATE UNIQUE INDEX exact ON loose ((t::plain));
CREATE TABLE mixed (t text COLLATE "en-x-icu", n name, CHECK (t >= n));
INSERT INTO mixed VALUES ('B', 'a'), ('É', 'É'), ('postgres', 'b');
CREATE INDEX partial ON mixed (t) WHERE t > n;
CREATE INDEX lowered ON mixed (lower(n));
CREATE POLICY own ON mixed USING (t = current_user);
CREATE TABLE names (n name);
INSERT INTO names VALUES ('a'), ('É');
CREATE VIEW kept AS SELECT
    (SELECT count(*) FROM mixed WHERE t > n) AS compared,
    (SELECT min(z) FROM (SELECT n::text FROM mixed UNION SELECT t FROM mixed) u (z)) AS united,
    (SELECT min(z::text) FROM (SELECT t FROM mixed UNION SELECT * FROM names) u (z)) AS starred,
    (SELECT max(lower(n)) FROM mixed) AS lowered,
    (SELECT max(lower(s)) FROM (SELECT n || '' FROM mixed) u (s)) AS through,
    (SELECT count(*) FROM mixed WHERE upper(n) < t) AS nested,
    (SELECT count(*) FROM mixed WHERE n ILIKE 'é') AS matched,
    (SELECT min(coalesce(t, n::text)) FROM mixed) AS chosen,
    (SELECT count(*) FROM mixed WHERE t IN (current_user, 'x')) AS listed,
    (SELECT count(*) FROM mixed WHERE t > ANY (ARRAY[n::text])) AS quantified,
    (SELECT count(*) FROM loose WHERE t::plain = 'a') AS cast_away,
    (SELECT count(*) FROM loose WHERE t::plain = t || '') AS yielding,
    (SELECT count(*) FROM pg_type, mixed WHERE typname = t) AS in_catalog;
