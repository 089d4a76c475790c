CREATE EXTENSION amcheck;
CREATE EXTENSION btree_gist;
CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';

-- Accounts 1 to 6 have 600 between them, and stay. Others have nothing, and come and go.
CREATE TABLE account (
    id int PRIMARY KEY,
    name text COLLATE "en-x-icu" UNIQUE,
    balance int NOT NULL DEFAULT 0 CHECK (balance >= 0),
    debits int NOT NULL DEFAULT 0,
    tags int[],
    -- Its head is the digest of the rest.
    note text
);
CREATE INDEX account_slug ON account (slug(name));
INSERT INTO account (id, name, balance) SELECT n, 'Holder ' || n, 100 FROM generate_series(1, 6) n;

-- One for each debit.
CREATE TABLE receipt (id bigint PRIMARY KEY);

CREATE TABLE entry (
    region int,
    id int,
    account int REFERENCES account ON UPDATE CASCADE,
    PRIMARY KEY (region, id)
) PARTITION BY LIST (region);
CREATE TABLE entry_0 PARTITION OF entry FOR VALUES IN (0);
CREATE TABLE entry_1 PARTITION OF entry FOR VALUES IN (1);

CREATE TABLE booking (
    room int,
    during int4range,
    account int REFERENCES account ON DELETE CASCADE ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED,
    EXCLUDE USING gist (room WITH =, during WITH &&)
);

CREATE TABLE job (claims int);
INSERT INTO job SELECT 0 FROM generate_series(1, 3);

-- It is emptied and filled again with three rows.
CREATE TABLE reloaded (n int PRIMARY KEY);
INSERT INTO reloaded VALUES (1), (2), (3);

CREATE FUNCTION balances() RETURNS TABLE (id int, balance int) STABLE LANGUAGE sql AS 'SELECT id::int, balance::int FROM public.account';
CREATE MATERIALIZED VIEW summary AS SELECT * FROM balances();
CREATE UNIQUE INDEX ON summary (id);

-- It reads by its caller's snapshot, which may be older than the locks that it takes.
CREATE FUNCTION totals() RETURNS text STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT sum(balance) FROM public.account) || ' ' || (SELECT sum(balance) FROM public.summary) || ' '
        || (SELECT count(*) FROM public.reloaded);
END $$;
CREATE UNLOGGED TABLE draft (n int);
CREATE INDEX ON draft (n);
