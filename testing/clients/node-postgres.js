import assert from "node:assert/strict";
import { once } from "node:events";
import { argv } from "node:process";
import pg from "pg";

const pool = new pg.Pool({ connectionString: argv[2] });
await pool.query("CREATE TABLE notes (id serial PRIMARY KEY, body jsonb, tags text[])");
const insert = { name: "insert", text: "INSERT INTO notes (body, tags) VALUES ($1, $2)" };
await Promise.all(Array.from({ length: 50 }, (_, n) => pool.query(insert, [{ n }, ["a,b", null]])));
const { rows } = await pool.query("SELECT body, tags FROM notes WHERE body @> $1", [{ n: 7 }]);
assert.deepEqual(rows, [{ body: { n: 7 }, tags: ["a,b", null] }]);
await assert.rejects(pool.query("INSERT INTO notes (id) VALUES (1)"), { code: "23505", constraint: "notes_pkey" });

const listener = await pool.connect();
await listener.query("LISTEN news");
const [[heard]] = await Promise.all([once(listener, "notification"), pool.query("NOTIFY news, 'hello'")]);
assert.equal(heard.payload, "hello");
listener.release();
await pool.end();
