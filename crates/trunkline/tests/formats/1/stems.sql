-- What the release of format 1 was given to make `stems.tar.gz`. Its stemmers were older than PostgreSQL 18's.
CREATE ROLE author;
CREATE FUNCTION whose() RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT current_user::text';
CREATE TABLE posts (
    body text,
    words tsvector GENERATED ALWAYS AS (to_tsvector('german', body)) STORED,
    signed tsvector GENERATED ALWAYS AS (to_tsvector('simple', public.whose())) STORED,
    by_hand tsvector
) PARTITION BY LIST (body);
CREATE TABLE all_posts PARTITION OF posts DEFAULT;
ALTER TABLE all_posts OWNER TO author;
CREATE INDEX ON posts USING gin (words);
INSERT INTO posts (body, by_hand) VALUES ('Lehrerinnen', to_tsvector('german', 'Lehrerinnen'));
CREATE TABLE tags (body text, words text[] GENERATED ALWAYS AS (tsvector_to_array(to_tsvector('german', body))) STORED);
CREATE TABLE checked (body text, words tsvector GENERATED ALWAYS AS (to_tsvector('german', body)) STORED CHECK (words @@ 'lehrerinn'));
INSERT INTO tags VALUES ('Lehrerinnen');
INSERT INTO checked VALUES ('Lehrerinnen');
