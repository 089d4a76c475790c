-- One of each kind of object, for the test of dumps.
CREATE SCHEMA library;
SET search_path = library;
CREATE TYPE shelf AS ENUM ('open', 'stack');
CREATE DOMAIN isbn AS text CHECK (VALUE ~ '^[0-9]{13}$');
CREATE TABLE books (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    isbn isbn UNIQUE,
    title varchar(200) NOT NULL CHECK (trim(title) <> ''),
    sort_title text GENERATED ALWAYS AS (lower(title)) STORED,
    shelf shelf DEFAULT 'open',
    facts jsonb
);
CREATE INDEX ON books (upper(title) DESC) INCLUDE (isbn) WHERE shelf = 'open';
CREATE INDEX ON books USING gin (facts jsonb_path_ops);
CREATE TABLE loans (
    book bigint REFERENCES books ON DELETE CASCADE DEFERRABLE,
    during daterange,
    EXCLUDE USING gist (during WITH &&)
);
CREATE VIEW on_loan AS
    SELECT title, CASE shelf WHEN 'open' THEN 7 ELSE 28 END AS days FROM books WHERE id IN (SELECT book FROM loans);
CREATE MATERIALIZED VIEW shelves AS SELECT shelf, count(*) FROM books GROUP BY shelf;
CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.title := trim(NEW.title); RETURN NEW; END $$;
CREATE TRIGGER tidy BEFORE INSERT OR UPDATE OF title ON books FOR EACH ROW WHEN (NEW.title <> '') EXECUTE FUNCTION tidy();
CREATE AGGREGATE joined (text) (SFUNC = textcat, STYPE = text, INITCOND = '');
COMMENT ON COLUMN books.facts IS 'It''s free-form';
GRANT USAGE ON SCHEMA library TO clerk;
GRANT SELECT, UPDATE (shelf) ON books TO clerk;
ALTER DEFAULT PRIVILEGES IN SCHEMA library GRANT SELECT ON TABLES TO clerk;

INSERT INTO books (isbn, title, facts) VALUES ('9780000000002', E' Tabs\tand more ', '{"pages": 3}'), (NULL, 'Ünë', NULL);
INSERT INTO loans VALUES (1, '[2020-01-01,2020-02-01)');
REFRESH MATERIALIZED VIEW shelves;

CREATE EXTENSION citext;
CREATE EXTENSION pg_trgm;
CREATE TABLE visits (day date, reader citext, remark text) PARTITION BY RANGE (day);
CREATE TABLE early_visits PARTITION OF visits FOR VALUES FROM (MINVALUE) TO ('2020-01-01');
CREATE TABLE other_visits PARTITION OF visits DEFAULT;
CREATE INDEX ON visits USING gin (remark gin_trgm_ops);
INSERT INTO visits VALUES ('2019-05-05', 'Ann', 'quiet'), ('2024-05-05', 'Bob', 'loud');
ALTER TABLE visits ADD minutes int DEFAULT 30, ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_visits ON visits USING (reader = current_user::citext);
