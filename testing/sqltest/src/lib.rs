//! Runs SQL tests that are kept as data files. It speaks only the protocol, so the same script that tests Trunkline can
//! record its expected results from PostgreSQL.
//!
//! ```text
//! # A comment.
//! SELECT 1 AS one,              A statement runs to the first line that ends with a semicolon.
//!     NULL::text;
//! > one int4 | text text        What it answered: columns and types, rows, notices, then a tag or an error.
//! > 1 | NULL
//! > SELECT 1
//! SELECT $1 + $2;
//! $ 1 | NULL                    Parameters, which make it use the extended protocol.
//! COPY t FROM STDIN;
//! < 1,a                         Data for COPY.
//! a: BEGIN;                     On the connection named `a`, which is opened when first used.
//! b waits: UPDATE t SET n = 1;  It must not answer yet.
//! b resumes:                    Takes its answer.
//! ```
//!
//! A script whose first line starts with `# Not recorded` holds answers in which Trunkline differs on purpose. One
//! that starts with `# Codes only` keeps only the SQLSTATE of each error, since its messages need not be in the same words.
//! One whose first line is `# ICU locale en-US` runs in a database with that default collation.

mod client;
mod pipeline;
mod script;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use client::{Address, Connection};
pub use pipeline::Rows;
pub use script::{Change, Script};

/// The scripts of a folder, in order of name.
pub fn scripts_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "test"));
    paths.sort();
    Ok(paths)
}
