//! One read or write as a value, so that several can be handed over at once and end in any order.

use std::io;

use crate::File;

/// Each means what the method of [`File`] with that name does.
pub enum Transfer<'a> {
    Read(&'a mut [u8]),
    Write(&'a [u8]),
    WriteDurably(&'a [u8]),
}

pub struct Request<'a> {
    pub file: &'a dyn File,
    pub offset: u64,
    pub transfer: Transfer<'a>,
    /// `None` until it has ended.
    pub outcome: Option<io::Result<()>>,
}

impl<'a> Request<'a> {
    pub fn new(file: &'a dyn File, offset: u64, transfer: Transfer<'a>) -> Request<'a> {
        Request { file, offset, transfer, outcome: None }
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.transfer {
            Transfer::Read(buffer) => buffer,
            Transfer::Write(bytes) | Transfer::WriteDurably(bytes) => bytes,
        }
    }

    /// Whether it only copies to the operating system's cache, and so gains nothing from being in flight with others.
    pub fn is_cached_write(&self) -> bool {
        !matches!(self.transfer, Transfer::Read(_)) && !self.file.descriptor().is_some_and(|it| it.is_direct)
    }

    /// Carries it out on this thread, which may block.
    pub fn perform(&mut self) {
        self.outcome = Some(match &mut self.transfer {
            Transfer::Read(buffer) => self.file.read_at(buffer, self.offset),
            Transfer::Write(bytes) => self.file.write_at(bytes, self.offset),
            Transfer::WriteDurably(bytes) => self.file.write_durably_at(bytes, self.offset),
        });
    }

    pub fn into_outcome(self) -> io::Result<()> {
        self.outcome.expect("the request has been carried out")
    }
}
