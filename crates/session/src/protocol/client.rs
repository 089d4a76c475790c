//! Where a session's results go.

use std::sync::Arc;

use base::{Error, Oid, Result};
use types::{Env, Type, TypeDef, Value};

/// Output is buffered until [`flush`](Self::flush).
pub trait Client {
    /// Announces the rows of a simple query.
    fn columns(&mut self, columns: &[Column], binary: &[bool]);

    /// `binary` says which columns are wanted in binary form. Those past its end are text.
    fn row(
        &mut self,
        values: &mut dyn ExactSizeIterator<Item = &Value>,
        columns: &[Column],
        binary: &[bool],
        env: &dyn Env,
    ) -> Result<()>;

    fn complete(&mut self, completion: Completion);

    fn notice(&mut self, notice: &Error);

    fn is_full(&self) -> bool;

    fn flush(&mut self) -> Result<()>;

    fn begin_copy(&mut self, inward: bool, binary: bool, columns: usize);

    /// `None` at the end of the data.
    fn read_copy_data(&mut self) -> Result<Option<&[u8]>>;

    /// `None` ends the data.
    fn write_copy_data(&mut self, data: Option<&[u8]>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// There was no statement.
    Empty,
    /// The row limit was reached.
    Suspended,
    Tag(&'static str),
    /// A tag that ends in a number of rows.
    Count(&'static str, u64),
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub def: &'static TypeDef,
    pub typmod: i32,
    /// As routines see it: unlike `def`, it may be a domain.
    pub ty: Type,
    /// The table and the column's number, if it is read straight from one.
    pub origin: Option<(Oid, i16)>,
}

impl Column {
    /// Clients are told the base type of a domain.
    pub(crate) fn new(name: &str, ty: Type) -> Column {
        Column { name: name.to_owned(), def: ty.base().def(), typmod: ty.base().typmod, ty, origin: None }
    }
}

/// `None` for a statement that returns no rows.
pub(crate) type Columns = Option<Arc<[Column]>>;

pub(crate) fn text_columns(names: &[&str]) -> Arc<[Column]> {
    names.iter().map(|&name| Column::new(name, Type::TEXT)).collect()
}

/// Sends output from the middle of a statement, if much has gathered.
#[inline]
pub(crate) fn flush_if_full(client: &mut dyn Client, host: &mut dyn executor::Host) -> Result<()> {
    if !client.is_full() {
        return Ok(());
    }
    host.wait_until_durable();
    client.flush()
}
