CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE, token uuid UNIQUE, name text, balance numeric(14, 2));
INSERT INTO users SELECT n, 'user' || n || '@example.org', md5(n::text)::uuid, 'User ' || n, 100 FROM generate_series(1, 200000) n;

CREATE TABLE products (id int PRIMARY KEY, title text, price numeric(10, 2));
INSERT INTO products SELECT n, 'Product ' || n, n % 9000 / 100.0 + 1 FROM generate_series(1, 10000) n;

CREATE TABLE purchases (id bigserial PRIMARY KEY, buyer int NOT NULL, product int NOT NULL, quantity int, made timestamptz);
INSERT INTO purchases (buyer, product, quantity, made)
    SELECT 1 + n * 7919 % 50000, 1 + n * 104729 % 9973, 1 + n % 5, '2025-01-01'::timestamptz + n * interval '1 s'
    FROM generate_series(1::bigint, 1000000) n;
CREATE INDEX ON purchases (buyer, made);
CREATE INDEX ON purchases (product);
ALTER TABLE purchases ADD FOREIGN KEY (buyer) REFERENCES users, ADD FOREIGN KEY (product) REFERENCES products;

CREATE TABLE preferences (tenant int, owner int, name text, value text, PRIMARY KEY (tenant, owner, name));
INSERT INTO preferences SELECT t, o, 'option ' || n, 'value' FROM generate_series(1, 100) t, generate_series(1, 500) o, generate_series(1, 10) n;

CREATE TABLE visits (page text PRIMARY KEY, hits bigint, last timestamptz);
CREATE TABLE events (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), kind int, payload jsonb);
