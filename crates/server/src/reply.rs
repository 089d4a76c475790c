//! The client as a session sees it: results go into the output buffer, and COPY data comes from the socket.

use std::cell::{RefCell, RefMut};

use crate::link::Link;
use base::{Error, Result, Severity, bail, error};
use session::{Client, Column, Completion};
use types::{Encoding, Env, Value};
use wire::backend::{self, EmptyMessage, FieldDescription};
use wire::frontend::{self, Message};

use crate::transcode;

/// More output than this is sent at once, so a large result streams.
const FULL_BYTES: usize = 64 << 10;
const COPY_READ_BYTES: usize = 128 << 10;

pub(crate) fn send(socket: &mut dyn Link, out: &mut Vec<u8>) -> Result<()> {
    let result = socket.write_all(out);
    out.clear();
    result
}

/// The way to the client. The running statement shares it with the task's outlet for notices.
pub(crate) struct Channel<'a> {
    socket: &'a mut dyn Link,
    out: &'a mut Vec<u8>,
    encoding: &'static Encoding,
}

impl<'a> Channel<'a> {
    pub fn new(socket: &'a mut dyn Link, out: &'a mut Vec<u8>) -> RefCell<Self> {
        RefCell::new(Channel { socket, out, encoding: Encoding::utf8() })
    }

    fn worded(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.out.len();
        write(self.out);
        if self.encoding.converts() {
            transcode::message(self.encoding, start, self.out);
        }
    }

    pub fn send_notice(&mut self, notice: &Error) -> Result<()> {
        self.worded(|out| backend::error_or_notice(notice, out));
        send(self.socket, self.out)
    }
}

pub(crate) struct Reply<'a, 'c> {
    channel: &'a RefCell<Channel<'c>>,
    /// The messages that follow the one being answered.
    pub unread: &'a [u8],
    /// The input buffer is on loan to the running statement, so a COPY moves what is unread into one of its own.
    copy_input: Option<CopyInput>,
}

struct CopyInput {
    bytes: Vec<u8>,
    consumed: usize,
}

impl<'a, 'c> Reply<'a, 'c> {
    pub fn new(channel: &'a RefCell<Channel<'c>>, unread: &'a [u8]) -> Self {
        Reply { channel, unread, copy_input: None }
    }

    #[inline]
    pub fn out(&self) -> RefMut<'a, Vec<u8>> {
        RefMut::map(self.channel.borrow_mut(), |channel| &mut *channel.out)
    }

    #[inline]
    pub fn set_encoding(&mut self, encoding: &'static Encoding) {
        self.channel.borrow_mut().encoding = encoding;
    }

    pub fn signal(&mut self, signal: EmptyMessage) {
        backend::empty_message(signal, &mut self.out());
    }

    /// Writes one message that holds text.
    pub fn worded(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.channel.borrow_mut().worded(write);
    }

    pub fn describe(&mut self, columns: Option<&[Column]>, binary: &[bool]) {
        let Some(columns) = columns else { return self.signal(EmptyMessage::NoData) };
        let fields = columns.iter().enumerate().map(|(i, column)| FieldDescription {
            name: &column.name,
            origin: column.origin.unwrap_or_default(),
            type_oid: column.def.oid,
            type_len: column.def.len,
            typmod: column.typmod,
            binary: binary.get(i) == Some(&true),
        });
        self.worded(|out| backend::row_description(fields, out));
    }

    /// If a COPY has read from the socket: all the input that is still to be answered.
    pub fn take_input_after_copy(&mut self) -> Option<Vec<u8>> {
        self.copy_input.take().map(|mut input| input.bytes.split_off(input.consumed))
    }
}

impl Client for Reply<'_, '_> {
    fn columns(&mut self, columns: &[Column], binary: &[bool]) {
        self.describe(Some(columns), binary);
    }

    fn row(
        &mut self,
        values: &mut dyn ExactSizeIterator<Item = &Value>,
        columns: &[Column],
        binary: &[bool],
        env: &dyn Env,
    ) -> Result<()> {
        let values = values.enumerate().map(|column| Some(column).filter(|(_, value)| !value.is_null()));
        let encoding = env.format().encoding;
        backend::data_row(values, &mut self.out(), |(i, value), out| {
            let (def, start) = (columns[i].def, out.len());
            match binary.get(i) {
                Some(true) => encoding.send(def, value, out),
                _ => def.print(value, env, out).and_then(|()| encoding.encode_tail(start, out)),
            }
        })
    }

    fn complete(&mut self, completion: Completion) {
        match completion {
            Completion::Empty => self.signal(EmptyMessage::EmptyQuery),
            Completion::Suspended => self.signal(EmptyMessage::PortalSuspended),
            Completion::Tag(words) => backend::command_complete(words, None, &mut self.out()),
            Completion::Count(words, rows) => {
                backend::command_complete(words, Some(itoa::Buffer::new().format(rows)), &mut self.out());
            }
        }
    }

    fn notice(&mut self, notice: &Error) {
        self.worded(|out| backend::error_or_notice(notice, out));
    }

    fn is_full(&self) -> bool {
        self.out().len() >= FULL_BYTES
    }

    fn flush(&mut self) -> Result<()> {
        let Channel { socket, out, .. } = &mut *self.channel.borrow_mut();
        send(*socket, out)
    }

    fn begin_copy(&mut self, inward: bool, binary: bool, columns: usize) {
        backend::copy_response(inward, binary, columns, &mut self.out());
    }

    fn read_copy_data(&mut self) -> Result<Option<&[u8]>> {
        let unread = &mut self.unread;
        let input =
            self.copy_input.get_or_insert_with(|| CopyInput { bytes: std::mem::take(unread).to_vec(), consumed: 0 });
        loop {
            let mut rest = &input.bytes[input.consumed..];
            let Some(frame) = frontend::split(&mut rest, true)? else {
                input.bytes.drain(..std::mem::take(&mut input.consumed));
                input.bytes.reserve(COPY_READ_BYTES);
                self.channel.borrow_mut().socket.read(&mut input.bytes)?;
                continue;
            };
            input.consumed = input.bytes.len() - rest.len();
            let start = input.consumed - frame.body.len();
            match frame.decode()? {
                Message::CopyData(_) => return Ok(Some(&input.bytes[start..input.consumed])),
                Message::CopyDone => return Ok(None),
                Message::CopyFail(reason) => {
                    bail!(QUERY_CANCELED, "COPY from stdin failed: {}", String::from_utf8_lossy(reason));
                }
                // Drivers send these before they know that the statement is a COPY.
                Message::Sync | Message::Flush => {}
                _ => {
                    let error = error!(
                        PROTOCOL_VIOLATION,
                        "unexpected message type {:#04X} during COPY from stdin", frame.kind
                    );
                    return Err(error.severity(Severity::Fatal));
                }
            }
        }
    }

    fn write_copy_data(&mut self, data: Option<&[u8]>) {
        match data {
            Some(data) => backend::copy_data(data, &mut self.out()),
            None => self.signal(EmptyMessage::CopyDone),
        }
    }
}
