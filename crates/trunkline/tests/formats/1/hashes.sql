-- What the release of format 1 was given to make `hashes.tar.gz`. It had a hash of its own for these keys.
CREATE ROLE keeper;
GRANT ALL ON SCHEMA public TO keeper;
SET ROLE keeper;
CREATE TABLE hosts (
    ip inet PRIMARY KEY,
    n int GENERATED ALWAYS AS IDENTITY,
    tags jsonb,
    twice int GENERATED ALWAYS AS (2 * n) STORED,
    next int GENERATED ALWAYS AS (n + 1) VIRTUAL
) PARTITION BY HASH (ip);
CREATE TABLE hosts0 PARTITION OF hosts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hosts1 PARTITION OF hosts FOR VALUES WITH (MODULUS 2, REMAINDER 1) PARTITION BY HASH (ip);
CREATE TABLE hosts11 PARTITION OF hosts1 FOR VALUES WITH (MODULUS 4, REMAINDER 1);
CREATE TABLE hosts13 PARTITION OF hosts1 FOR VALUES WITH (MODULUS 4, REMAINDER 3);
CREATE INDEX ON hosts (n);
INSERT INTO hosts (ip, tags) SELECT ('10.0.0.' || g)::inet, to_jsonb(g) FROM generate_series(1, 10) g;
CREATE TABLE visits (ip inet REFERENCES hosts ON DELETE CASCADE);
INSERT INTO visits SELECT ip FROM hosts;
ALTER TABLE hosts ADD CHECK (n > 5) NOT VALID;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''a trigger fired''; END';
CREATE TRIGGER guard BEFORE INSERT OR DELETE ON hosts FOR EACH ROW EXECUTE FUNCTION refuse();
ALTER TABLE hosts ENABLE ALWAYS TRIGGER guard;
ALTER TABLE hosts ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

-- A foreign key names one partition, so these rows cannot move.
CREATE TABLE docs (body jsonb PRIMARY KEY) PARTITION BY HASH (body);
CREATE TABLE docs0 PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE docs1 PARTITION OF docs FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO docs SELECT to_jsonb(g) FROM generate_series(1, 20) g;
CREATE TABLE pins (body jsonb REFERENCES docs0);
INSERT INTO pins TABLE docs0;
