-- What the release of format 1 was given to make `virtual.tar.gz`. It stored virtual columns, and let them have more.
CREATE FUNCTION whose(n int) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT current_user || n';
CREATE TABLE t (
    a int,
    plain int GENERATED ALWAYS AS (a + 1),
    keyed int GENERATED ALWAYS AS (a * 10) UNIQUE,
    own text GENERATED ALWAYS AS (whose(a))
);
CREATE TABLE heir () INHERITS (t);
INSERT INTO t VALUES (1), (2);
INSERT INTO heir VALUES (3);
CREATE ROLE reader;
GRANT SELECT ON t TO reader;
