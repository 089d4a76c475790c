//! Writes the table of PostgreSQL's builtins that the crate `listing` reads.

use std::{fs, io};

use sqltest::{Address, Connection};

/// In the order in which their objects are numbered. Databases store those numbers, so a new extension comes last.
#[rustfmt::skip]
const EXTENSIONS: [&str; 12] = [
    "uuid-ossp", "pgcrypto", "citext", "hstore", "pg_trgm", "unaccent", "btree_gin", "btree_gist", "pg_prewarm", "pg_buffercache",
    "pg_stat_statements", "amcheck",
];

pub fn write(server: &Address) -> io::Result<()> {
    let scratch = Address { database: format!("trunkline_listing_{}", std::process::id()), ..server.clone() };
    let mut admin = Connection::open(server)?;
    admin.create_database(&scratch.database, None)?;
    let table = read(&scratch);
    admin.require(&format!("DROP DATABASE {} WITH (FORCE)", scratch.database))?;
    fs::write(crate::root().join("crates/listing/src/postgresql.tsv"), table?)
}

fn read(database: &Address) -> io::Result<String> {
    let mut connection = Connection::open(database)?;
    for name in EXTENSIONS {
        connection.require(&format!("CREATE EXTENSION \"{name}\""))?;
    }
    let extensions = format!("'{{{}}}'::text[]", EXTENSIONS.join(","));
    let answer = connection.query(&include_str!("listing.sql").replace("$1", &extensions))?;
    // An answer has the columns' names before its rows and a tag after them.
    Ok(answer[1..answer.len() - 1].iter().map(|row| format!("{row}\n")).collect())
}
