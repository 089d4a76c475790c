//! Statements and their replies.

use std::io::{self, BufReader, Read, Write};

use base::{Error, Result, Severity, SqlState, error};

use crate::Address;
use crate::stream::Stream;

const BUFFER_BYTES: usize = 256 << 10;
const CANCEL_REQUEST: [u8; 4] = [4, 210, 22, 46];
/// Of `int8`, `int2`, `int4`, `oid`, `float4`, `float8` and `numeric`.
const NUMBER_TYPES: [u32; 7] = [20, 21, 23, 26, 700, 701, 1700];

pub type Row = Vec<Option<String>>;

pub struct Column {
    pub name: String,
    pub is_number: bool,
}

pub enum Reply<'a> {
    Columns(Vec<Column>),
    Row(Vec<Option<&'a [u8]>>),
    /// With the command's tag.
    Done(String),
    /// The server waits for [`Connection::send_copy_data`].
    CopyIn,
    CopyData(&'a [u8]),
    Notice(Error),
    Notification {
        channel: String,
        payload: String,
    },
    Failed(Error),
    Ready,
}

pub struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    message: Vec<u8>,
    canceller: Canceller,
    pub is_in_transaction: bool,
    /// As the server has last reported it.
    pub encoding: String,
    pub server_version: String,
}

#[derive(Clone)]
pub struct Canceller {
    address: Address,
    key: Vec<u8>,
}

impl Canceller {
    pub fn cancel(&self) -> Result<()> {
        Connection::new(crate::stream::open(&self.address)?.0, self.address.clone())
            .send(b"", &[&CANCEL_REQUEST, &self.key])
    }
}

impl Connection {
    pub(crate) fn new(stream: Box<dyn Stream>, address: Address) -> Connection {
        let (stream, canceller) =
            (BufReader::with_capacity(BUFFER_BYTES, stream), Canceller { address, key: Vec::new() });
        Connection {
            stream,
            message: Vec::new(),
            canceller,
            is_in_transaction: false,
            encoding: "UTF8".into(),
            server_version: String::new(),
        }
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    pub(crate) fn send(&mut self, kind: &[u8], parts: &[&[u8]]) -> Result<()> {
        let len = u32::try_from(4 + parts.iter().map(|part| part.len()).sum::<usize>());
        let len = len.map_err(|_| error!(PROGRAM_LIMIT_EXCEEDED, "the message is too long"))?.to_be_bytes();
        let stream = self.stream.get_mut();
        stream.write_all(&[&[kind, &len], parts].concat().concat()).and_then(|()| stream.flush()).map_err(lost)
    }

    pub(crate) fn receive(&mut self) -> Result<(u8, &[u8])> {
        let mut head = [0; 5];
        self.stream.read_exact(&mut head).map_err(lost)?;
        let [kind, len @ ..] = head;
        let len = u32::from_be_bytes(len).checked_sub(4).filter(|&len| len <= 1 << 30).ok_or_else(malformed)?;
        self.message.resize(len as usize, 0);
        self.stream.read_exact(&mut self.message).map_err(lost)?;
        Ok((kind, &self.message))
    }

    /// Sends a query. The caller must then read the replies, up to [`Reply::Ready`].
    pub fn start(&mut self, sql: &str) -> Result<()> {
        if sql.contains('\0') {
            base::bail!(CHARACTER_NOT_IN_REPERTOIRE, "the statement has a zero byte");
        }
        self.send(b"Q", &[sql.as_bytes(), b"\0"])
    }

    /// The next reply. An error of the statement is a reply too: this fails only if the connection has.
    pub fn reply(&mut self) -> Result<Reply<'_>> {
        loop {
            match self.receive()?.0 {
                b'K' => self.canceller.key = self.message.clone(),
                b'S' => {
                    if let Some(mut value) = self.message.strip_prefix(b"client_encoding\0") {
                        self.encoding = take_string(&mut value).ok_or_else(malformed)?;
                    } else if let Some(mut value) = self.message.strip_prefix(b"server_version\0") {
                        self.server_version = take_string(&mut value).ok_or_else(malformed)?;
                    }
                }
                b'Z' => {
                    self.is_in_transaction = self.message != b"I";
                    return Ok(Reply::Ready);
                }
                b'E' => {
                    let error = report(&self.message);
                    return if error.severity == Severity::Error { Ok(Reply::Failed(error)) } else { Err(error) };
                }
                kind @ (b'T' | b'D' | b'C' | b'G' | b'd' | b'N' | b'A') => {
                    return decode(kind, &self.message).ok_or_else(malformed);
                }
                _ => {}
            }
        }
    }

    /// Reads the rest of the replies. If `each` fails, the connection is of no more use.
    pub fn finish(&mut self, mut each: impl FnMut(Reply) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        loop {
            match self.reply()? {
                Reply::Ready => return outcome,
                Reply::Failed(error) => outcome = Err(error),
                other => each(other)?,
            }
        }
    }

    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.start(sql)?;
        self.finish(|reply| {
            if let Reply::Row(values) = reply {
                rows.push(values.into_iter().map(|value| value.map(text)).collect());
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// The rows of a query that has `N` columns, with the empty text for NULL.
    pub fn table<const N: usize>(&mut self, sql: &str) -> Result<Vec<[String; N]>> {
        let fit = |row: Row| {
            Vec::from_iter(row.into_iter().map(Option::unwrap_or_default)).try_into().map_err(|_| malformed())
        };
        self.query(sql)?.into_iter().map(fit).collect()
    }

    pub fn value(&mut self, sql: &str) -> Result<String> {
        self.table(sql)?.pop().map(|[value]| value).ok_or_else(malformed)
    }

    /// The values of all rows in their binary form, without the NULLs.
    pub fn binary(&mut self, sql: &str) -> Result<Vec<Vec<u8>>> {
        self.send(b"P", &[b"\0", sql.as_bytes(), b"\0\0\0"])?;
        self.send(b"B", &[&[0; 6], &[0, 1, 0, 1]])?;
        self.send(b"E", &[&[0; 5]])?;
        self.send(b"S", &[])?;
        let mut all = Vec::new();
        self.finish(|reply| {
            if let Reply::Row(values) = reply {
                all.extend(values.into_iter().flatten().map(<[u8]>::to_vec));
            }
            Ok(())
        })?;
        Ok(all)
    }

    pub fn send_copy_data(&mut self, bytes: &[u8]) -> Result<()> {
        self.send(b"d", &[bytes])
    }

    pub fn end_copy(&mut self, is_whole: bool) -> Result<()> {
        if is_whole { self.send(b"c", &[]) } else { self.send(b"f", &[b"the client gave up\0"]) }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn take_string(body: &mut &[u8]) -> Option<String> {
    let end = body.iter().position(|&byte| byte == 0)?;
    body.split_off(..=end).map(|string| text(&string[..end]))
}

fn take_number(body: &mut &[u8], len: usize) -> Option<u32> {
    Some(body.split_off(..len)?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
}

fn decode(kind: u8, mut body: &[u8]) -> Option<Reply<'_>> {
    let body = &mut body;
    Some(match kind {
        b'T' => Reply::Columns(
            (0..take_number(body, 2)?)
                .map(|_| {
                    let (name, mut facts) = (take_string(body)?, &body.split_off(..18)?[6..]);
                    Some(Column { name, is_number: NUMBER_TYPES.contains(&take_number(&mut facts, 4)?) })
                })
                .collect::<Option<_>>()?,
        ),
        b'D' => Reply::Row(
            (0..take_number(body, 2)?)
                .map(|_| match take_number(body, 4)? {
                    u32::MAX => Some(None),
                    len => body.split_off(..len as usize).map(Some),
                })
                .collect::<Option<_>>()?,
        ),
        b'A' => {
            take_number(body, 4)?;
            Reply::Notification { channel: take_string(body)?, payload: take_string(body)? }
        }
        b'C' => Reply::Done(take_string(body)?),
        b'N' => Reply::Notice(report(body)),
        b'G' => Reply::CopyIn,
        _ => Reply::CopyData(body),
    })
}

pub(crate) fn report(body: &[u8]) -> Error {
    let field = |code: u8| body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[code])).map(text);
    let code = field(b'C').and_then(|code| SqlState::parse(&code)).unwrap_or(SqlState::PROTOCOL_VIOLATION);
    let severity = match field(b'V').as_deref() {
        Some("ERROR") => Severity::Error,
        Some("WARNING") => Severity::Warning,
        Some("FATAL" | "PANIC") | None => Severity::Fatal,
        Some(_) => Severity::Notice,
    };
    let mut error = Error::new(code, field(b'M').unwrap_or_default()).severity(severity);
    (error.detail, error.hint, error.context) = (field(b'D'), field(b'H'), field(b'W'));
    error
}

pub(crate) fn malformed() -> Error {
    error!(PROTOCOL_VIOLATION, "the server's reply makes no sense").severity(Severity::Fatal)
}

fn lost(cause: io::Error) -> Error {
    error!(CONNECTION_FAILURE, "lost the connection to the server: {cause}").severity(Severity::Fatal)
}
