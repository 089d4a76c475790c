//! What the server sends. Each function appends one whole message, or nothing.

use base::{Error, Oid, Result, Severity, bail};

use crate::frontend::MAX_MESSAGE_BYTES;

/// The messages that have no body.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum EmptyMessage {
    ParseComplete = b'1',
    BindComplete = b'2',
    CloseComplete = b'3',
    NoData = b'n',
    PortalSuspended = b's',
    EmptyQuery = b'I',
    CopyDone = b'c',
}

#[derive(Clone, Copy, Debug)]
pub enum Authentication<'a> {
    Ok,
    Sasl { mechanisms: &'a [&'a str] },
    SaslContinue(&'a str),
    SaslFinal(&'a str),
}

#[derive(Clone, Copy, Debug)]
pub struct FieldDescription<'a> {
    pub name: &'a str,
    /// The table and the column's number, or zeros.
    pub origin: (Oid, i16),
    pub type_oid: Oid,
    pub type_len: i16,
    pub typmod: i32,
    pub binary: bool,
}

/// A message being written. Unless it is finished it is taken back, so an error or a panic leaves no half behind.
struct MessageWriter<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> MessageWriter<'a> {
    #[inline]
    fn new(kind: u8, out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        out.extend_from_slice(&[kind, 0, 0, 0, 0]);
        MessageWriter { out, start }
    }

    #[inline]
    fn put(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.out.extend_from_slice(bytes.as_ref());
        self
    }

    #[inline]
    fn string(&mut self, text: &str) -> &mut Self {
        self.put(text).put([0])
    }

    #[inline]
    fn finish(&mut self) {
        let len = (self.out.len() - self.start - 1) as u32;
        self.out[self.start + 1..self.start + 5].copy_from_slice(&len.to_be_bytes());
        self.start = self.out.len();
    }
}

impl Drop for MessageWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        self.out.truncate(self.start);
    }
}

#[inline]
pub fn empty_message(signal: EmptyMessage, out: &mut Vec<u8>) {
    out.extend_from_slice(&[signal as u8, 0, 0, 0, 4]);
}

/// ReadyForQuery. `status` is `I` when idle, `T` in a transaction block, and `E` in a failed one.
#[inline]
pub fn ready_for_query(status: u8, out: &mut Vec<u8>) {
    out.extend_from_slice(&[b'Z', 0, 0, 0, 5, status]);
}

pub fn authentication(step: Authentication, out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(b'R', out);
    match step {
        Authentication::Ok => message.put(0u32.to_be_bytes()),
        Authentication::Sasl { mechanisms } => {
            mechanisms.iter().fold(message.put(10u32.to_be_bytes()), |message, name| message.string(name)).string("")
        }
        Authentication::SaslContinue(data) => message.put(11u32.to_be_bytes()).put(data),
        Authentication::SaslFinal(data) => message.put(12u32.to_be_bytes()).put(data),
    }
    .finish();
}

pub fn negotiate_version(minor: u16, unknown_options: &[&str], out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(b'v', out);
    message.put(3u16.to_be_bytes()).put(minor.to_be_bytes()).put((unknown_options.len() as u32).to_be_bytes());
    for option in unknown_options {
        message.string(option);
    }
    message.finish();
}

pub fn backend_key_data(pid: i32, secret: &[u8], out: &mut Vec<u8>) {
    MessageWriter::new(b'K', out).put(pid.to_be_bytes()).put(secret).finish();
}

pub fn parameter_status(name: &str, value: &str, out: &mut Vec<u8>) {
    MessageWriter::new(b'S', out).string(name).string(value).finish();
}

pub fn notification(sender: i32, channel: &str, payload: &str, out: &mut Vec<u8>) {
    MessageWriter::new(b'A', out).put(sender.to_be_bytes()).string(channel).string(payload).finish();
}

pub fn parameter_description(types: impl ExactSizeIterator<Item = Oid>, out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(b't', out);
    message.put((types.len() as u16).to_be_bytes());
    for oid in types {
        message.put(oid.0.to_be_bytes());
    }
    message.finish();
}

#[inline]
pub fn row_description<'a>(fields: impl ExactSizeIterator<Item = FieldDescription<'a>>, out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(b'T', out);
    message.put((fields.len() as u16).to_be_bytes());
    for FieldDescription { name, origin: (table, column), type_oid, type_len, typmod, binary } in fields {
        message.string(name).put(table.0.to_be_bytes()).put(column.to_be_bytes()).put(type_oid.0.to_be_bytes());
        message.put(type_len.to_be_bytes()).put(typmod.to_be_bytes()).put([0, binary.into()]);
    }
    message.finish();
}

/// DataRow. `write` appends the bytes of each column that is not NULL.
#[inline]
pub fn data_row<T>(
    columns: impl ExactSizeIterator<Item = Option<T>>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut message = MessageWriter::new(b'D', out);
    message.put((columns.len() as u16).to_be_bytes());
    for column in columns {
        let value_start = message.put((-1i32).to_be_bytes()).out.len();
        if let Some(column) = column {
            write(column, message.out)?;
            if message.out.len() - message.start > MAX_MESSAGE_BYTES {
                bail!(PROGRAM_LIMIT_EXCEEDED, "row is too large to send");
            }
            let len = (message.out.len() - value_start) as u32;
            message.out[value_start - 4..value_start].copy_from_slice(&len.to_be_bytes());
        }
    }
    message.finish();
    Ok(())
}

/// FunctionCallResponse. `None` is NULL.
pub fn function_result(value: Option<&[u8]>, out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(b'V', out);
    message.put(value.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes()).put(value.unwrap_or_default());
    message.finish();
}

/// CommandComplete. The tag is the words, and then any count.
#[inline]
pub fn command_complete(words: &str, count: Option<&str>, out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(b'C', out);
    message.put(words);
    if let Some(count) = count {
        message.put(" ").put(count);
    }
    message.string("").finish();
}

/// CopyInResponse, or else CopyOutResponse.
pub fn copy_response(inward: bool, binary: bool, columns: usize, out: &mut Vec<u8>) {
    let mut message = MessageWriter::new(if inward { b'G' } else { b'H' }, out);
    message.put([binary.into()]).put((columns as u16).to_be_bytes()).put([0, binary.into()].repeat(columns)).finish();
}

#[inline]
pub fn copy_data(data: &[u8], out: &mut Vec<u8>) {
    MessageWriter::new(b'd', out).put(data).finish();
}

/// ErrorResponse or NoticeResponse, by the severity. The offset must by now count characters.
pub fn error_or_notice(report: &Error, out: &mut Vec<u8>) {
    let position = report.offset.map(|offset| (u64::from(offset) + 1).to_string());
    let fields = [
        (b'S', Some(report.severity.as_str())),
        (b'V', Some(report.severity.as_str())),
        (b'C', Some(report.code.as_str())),
        (b'M', Some(&report.message)),
        (b'D', report.detail.as_deref()),
        (b'H', report.hint.as_deref()),
        (b'P', position.as_deref()),
        (b'W', report.context.as_deref()),
        (b's', report.schema.as_deref()),
        (b't', report.table.as_deref()),
        (b'c', report.column.as_deref()),
        (b'd', report.data_type.as_deref()),
        (b'n', report.constraint.as_deref()),
        (b'R', report.routine),
    ];
    let mut message = MessageWriter::new(if report.severity >= Severity::Error { b'E' } else { b'N' }, out);
    for (code, text) in fields {
        if let Some(text) = text {
            // A message may quote bad input, whose zero bytes would end the field early.
            message.put([code]).string(&text.replace('\0', "\\0"));
        }
    }
    message.string("").finish();
}
