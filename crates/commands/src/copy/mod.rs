//! COPY between a table and the client, in text, CSV or binary. Both directions stream.

mod advice;
mod binary;
mod completion;
mod delimited;
mod format;
mod lines;
mod load;
mod unload;

use base::{Error, Result, bail};
use catalog::Table;
use syntax::ast::{CopyStatement, CopySubject, Ident};

use crate::Host;

/// The client's end of a copy.
pub trait CopyChannel {
    fn begin_in(&mut self, binary: bool, columns: usize) -> Result<()>;

    /// The next piece of data, cut anywhere, or `None` once the client is done.
    fn read(&mut self) -> Result<Option<&[u8]>>;

    fn begin_out(&mut self, binary: bool, columns: usize) -> Result<()>;

    /// Sends one row, as one message.
    fn write(&mut self, data: &[u8], host: &mut dyn executor::Host) -> Result<()>;

    fn end_out(&mut self) -> Result<()>;
}

/// Runs COPY, and returns the number of rows.
pub fn copy(host: &mut dyn Host, statement: &CopyStatement, channel: &mut dyn CopyChannel) -> Result<u64> {
    if statement.server_side.is_some() {
        return Err(Error::unsupported("COPY with a file or a program on the server").hint("Use psql's \\copy."));
    }
    if let (Some(filter), false) = (statement.filter, statement.is_from) {
        return Err(base::error!(SYNTAX_ERROR, "WHERE clause not allowed with COPY TO").at(filter.start()));
    }
    match statement.subject {
        CopySubject::Table { name, columns } if statement.is_from => {
            load::run(host, &name, columns, statement, channel)
        }
        subject => unload::run(host, subject, statement.options, channel),
    }
}

/// The positions of the columns that a statement lists, or else of all.
fn copied_columns(table: &Table, listed: &[Ident]) -> Result<Vec<usize>> {
    if listed.is_empty() {
        return Ok(table
            .live_columns()
            .filter(|(_, column)| !column.is_generated())
            .map(|(position, _)| position)
            .collect());
    }
    let mut positions = Vec::new();
    for Ident { name, .. } in listed {
        match table.column_named(name) {
            Some((position, _)) if positions.contains(&position) => {
                bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once")
            }
            Some((_, column)) if column.is_generated() => {
                bail!(INVALID_COLUMN_REFERENCE, "column \"{name}\" is a generated column")
            }
            Some((position, _)) => positions.push(position),
            None => bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{}\" does not exist", table.name),
        }
    }
    Ok(positions)
}

fn bad_data(message: impl Into<String>) -> Error {
    Error::new(base::SqlState::BAD_COPY_FILE_FORMAT, message)
}
