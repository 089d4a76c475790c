-- What the release of format 1 was given to make `layouts.tar.gz`. It stored every index as a B-tree of whole keys.
CREATE TABLE t (id int PRIMARY KEY, n int, price numeric(8, 2), blob bytea);
INSERT INTO t SELECT n, n, n / 4.0, (repeat('m', 2000) || n)::bytea FROM generate_series(1, 50) n;
CREATE INDEX hashes ON t USING hash (n);
CREATE INDEX ranges ON t USING brin (id, price);
CREATE UNIQUE INDEX covering ON t (price) INCLUDE (n);
CREATE UNIQUE INDEX long ON t (blob);
CREATE INDEX short ON t (price, n);

-- This index cannot be built again.
CREATE FUNCTION inverse(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
CREATE TABLE failing (n int);
CREATE UNIQUE INDEX failing_key ON failing (inverse(n));
INSERT INTO failing VALUES (0);
CREATE OR REPLACE FUNCTION inverse(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 100 / n; END';
