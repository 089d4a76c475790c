//! What clients send.
//!
//! An error from [`split_startup_packet`] or [`split`] is fatal, because the next message can no longer be found. One from
//! [`Frame::decode`] is not.

use base::{Error, Oid, Result, Severity, error};

pub const MAX_STARTUP_PACKET_BYTES: usize = 10_000;
/// For messages that hold only names, and for all that come before authentication.
pub const MAX_SMALL_BYTES: usize = 10_000;
pub const MAX_MESSAGE_BYTES: usize = (1 << 30) - 2;

const CANCEL_REQUEST: (u16, u16) = (1234, 5678);
const SSL_REQUEST: (u16, u16) = (1234, 5679);
const GSS_REQUEST: (u16, u16) = (1234, 5680);

/// A connection's first message.
#[derive(Debug, PartialEq)]
pub enum StartupPacket<'a> {
    Ssl,
    Gss,
    Cancel { pid: i32, secret: &'a [u8] },
    Startup { minor: u16, parameters: Vec<(&'a [u8], &'a [u8])> },
}

/// Takes the startup packet off `input`, if all of it is there.
pub fn split_startup_packet<'a>(input: &mut &'a [u8]) -> Result<Option<StartupPacket<'a>>> {
    let Some(len) = input.first_chunk().map(|len| u32::from_be_bytes(*len) as usize) else { return Ok(None) };
    if !(8..=MAX_STARTUP_PACKET_BYTES).contains(&len) {
        return Err(fatal(violation("invalid length of startup packet")));
    }
    input.split_off(..len).map(|packet| opening(FieldReader(&packet[4..])).map_err(fatal)).transpose()
}

fn opening(mut fields: FieldReader<'_>) -> Result<StartupPacket<'_>> {
    Ok(match (fields.u16()?, fields.u16()?) {
        SSL_REQUEST => StartupPacket::Ssl,
        GSS_REQUEST => StartupPacket::Gss,
        CANCEL_REQUEST => StartupPacket::Cancel { pid: fields.i32()?, secret: fields.0 },
        (3, minor) => {
            let mut parameters = Vec::new();
            while let name @ [_, ..] = fields.string()? {
                parameters.push((name, fields.string()?));
            }
            fields.end(StartupPacket::Startup { minor, parameters })?
        }
        (major, minor) => {
            let newest = crate::NEWEST_MINOR;
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.{newest}"
            ));
        }
    })
}

/// A whole message whose fields have not been looked at.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub kind: u8,
    pub body: &'a [u8],
}

/// Takes a message off `input`, if all of it is there. A bad type or length is refused as soon as it is seen.
#[inline]
pub fn split<'a>(input: &mut &'a [u8], authenticated: bool) -> Result<Option<Frame<'a>>> {
    let Some(&[kind, ref len @ ..]) = input.first_chunk::<5>() else { return Ok(None) };
    let limit = match (kind, authenticated) {
        (b'Q' | b'P' | b'B' | b'd' | b'F', true) => MAX_MESSAGE_BYTES,
        (b'E' | b'D' | b'C' | b'S' | b'H' | b'c' | b'f', true) | (b'p', false) | (b'X', _) => MAX_SMALL_BYTES,
        _ => return Err(unexpected(kind)),
    };
    let len = u32::from_be_bytes(*len) as usize;
    if !(4..=limit).contains(&len) {
        return Err(fatal(violation("invalid message length")));
    }
    Ok(input.split_off(..=len).map(|message| Frame { kind, body: &message[5..] }))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementOrPortal {
    Statement,
    Portal,
}

#[derive(Debug)]
pub enum Message<'a> {
    Query(&'a [u8]),
    Parse { name: &'a [u8], text: &'a [u8], types: Types<'a> },
    Bind { portal: &'a [u8], statement: &'a [u8], arguments: Arguments<'a>, results: Formats<'a> },
    Describe(StatementOrPortal, &'a [u8]),
    Execute { portal: &'a [u8], max_rows: Option<u64> },
    Close(StatementOrPortal, &'a [u8]),
    Sync,
    Flush,
    CopyData(&'a [u8]),
    CopyDone,
    CopyFail(&'a [u8]),
    FunctionCall { function: Oid, arguments: Arguments<'a>, is_result_binary: bool },
    Terminate,
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn decode(self) -> Result<Message<'a>> {
        let mut fields = FieldReader(self.body);
        let message = match self.kind {
            b'Q' => Message::Query(fields.string()?),
            b'P' => Message::Parse { name: fields.string()?, text: fields.string()?, types: Types(fields.list()?) },
            b'B' => Message::Bind {
                portal: fields.string()?,
                statement: fields.string()?,
                arguments: fields.arguments()?,
                results: fields.formats()?,
            },
            b'D' => Message::Describe(fields.target()?, fields.string()?),
            b'E' => Message::Execute {
                portal: fields.string()?,
                max_rows: u64::try_from(fields.i32()?).ok().filter(|&rows| rows > 0),
            },
            b'C' => Message::Close(fields.target()?, fields.string()?),
            b'S' => Message::Sync,
            b'H' => Message::Flush,
            b'd' => return Ok(Message::CopyData(self.body)),
            b'c' => Message::CopyDone,
            b'f' => Message::CopyFail(fields.string()?),
            b'F' => Message::FunctionCall {
                function: Oid(fields.i32()? as u32),
                arguments: fields.arguments()?,
                is_result_binary: is_binary(fields.array()?)?,
            },
            b'X' => return Ok(Message::Terminate),
            kind => return Err(unexpected(kind)),
        };
        fields.end(message)
    }

    /// The mechanism and the data of a SASLInitialResponse.
    pub fn sasl_initial_response(self) -> Result<(&'a [u8], &'a [u8])> {
        let mut fields = FieldReader(self.body);
        let response = (fields.string()?, fields.value()?.unwrap_or_default());
        fields.end(response)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Types<'a>(&'a [[u8; 4]]);

impl Types<'_> {
    pub fn iter(self) -> impl Iterator<Item = Oid> {
        self.0.iter().map(|oid| Oid(u32::from_be_bytes(*oid)))
    }
}

/// The format codes of a Bind. No codes means that all values are text, and a single code applies to all.
#[derive(Clone, Copy, Debug)]
pub struct Formats<'a>(&'a [[u8; 2]]);

impl Formats<'_> {
    /// For each code given, whether it says binary.
    pub fn iter(self) -> impl Iterator<Item = bool> {
        self.0.iter().map(|code| code[1] == 1)
    }
}

/// Yields each argument, or `None` for NULL, and whether it is binary.
#[derive(Clone, Debug)]
pub struct Arguments<'a> {
    formats: &'a [[u8; 2]],
    values: FieldReader<'a>,
    remaining: usize,
}

impl<'a> Iterator for Arguments<'a> {
    type Item = (Option<&'a [u8]>, bool);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        let binary = self.formats.first().is_some_and(|code| code[1] == 1);
        if self.formats.len() > 1 {
            self.formats = &self.formats[1..];
        }
        Some((self.values.value().ok()?, binary))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Arguments<'_> {}

#[derive(Clone, Debug)]
struct FieldReader<'a>(&'a [u8]);

impl<'a> FieldReader<'a> {
    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| violation("insufficient data left in message"))
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N).map(|bytes| bytes.as_chunks().0[0])
    }

    #[inline]
    fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    fn string(&mut self) -> Result<&'a [u8]> {
        // Most strings are the empty names of statements and portals.
        let len = if self.0.first() == Some(&0) { Some(0) } else { memchr::memchr(0, self.0) };
        let len = len.ok_or_else(|| violation("invalid string in message"))?;
        Ok(&self.bytes(len + 1)?[..len])
    }

    #[inline]
    fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.i32()? {
            -1 => Ok(None),
            len => self.bytes(len as usize).map(Some),
        }
    }

    #[inline]
    fn list<const N: usize>(&mut self) -> Result<&'a [[u8; N]]> {
        let count = usize::from(self.u16()?);
        Ok(self.bytes(count * N)?.as_chunks().0)
    }

    #[inline]
    fn formats(&mut self) -> Result<Formats<'a>> {
        let codes = self.list()?;
        for &code in codes {
            is_binary(code)?;
        }
        Ok(Formats(codes))
    }

    #[inline]
    fn arguments(&mut self) -> Result<Arguments<'a>> {
        let Formats(formats) = self.formats()?;
        let count = usize::from(self.u16()?);
        if formats.len() > 1 && formats.len() != count {
            let given = formats.len();
            return Err(error!(
                PROTOCOL_VIOLATION,
                "bind message has {given} parameter formats but {count} parameters"
            ));
        }
        let values = self.clone();
        for _ in 0..count {
            self.value()?;
        }
        Ok(Arguments { formats, values, remaining: count })
    }

    #[inline]
    fn target(&mut self) -> Result<StatementOrPortal> {
        match self.array()? {
            [b'S'] => Ok(StatementOrPortal::Statement),
            [b'P'] => Ok(StatementOrPortal::Portal),
            [other] => Err(error!(PROTOCOL_VIOLATION, "invalid message subtype {other}")),
        }
    }

    #[inline]
    fn end<T>(self, message: T) -> Result<T> {
        if self.0.is_empty() { Ok(message) } else { Err(violation("invalid message format")) }
    }
}

#[inline]
fn is_binary(code: [u8; 2]) -> Result<bool> {
    match i16::from_be_bytes(code) {
        0 => Ok(false),
        1 => Ok(true),
        code => Err(error!(INVALID_PARAMETER_VALUE, "unsupported format code: {code}")),
    }
}

#[cold]
fn violation(message: &str) -> Error {
    error!(PROTOCOL_VIOLATION, "{message}")
}

#[cold]
fn unexpected(kind: u8) -> Error {
    fatal(error!(PROTOCOL_VIOLATION, "invalid frontend message type {kind}"))
}

fn fatal(error: Error) -> Error {
    error.severity(Severity::Fatal)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BIND: &[u8] = b"B\0\0\0\x1cp\0s\0\0\x02\0\0\0\x01\0\x02\xff\xff\xff\xff\0\0\0\x0242\0\0";

    #[test]
    fn bind_yields_its_arguments_with_their_formats() {
        let mut input = BIND;
        let message = split(&mut input, true).unwrap().unwrap().decode().unwrap();
        let Message::Bind { portal: b"p", statement: b"s", arguments, .. } = message else { panic!("{message:?}") };
        assert_eq!(arguments.collect::<Vec<_>>(), [(None, false), (Some(&b"42"[..]), true)]);
        assert!(input.is_empty());
    }

    #[test]
    fn a_cut_message_waits_and_a_cut_body_is_refused() {
        for len in 0..BIND.len() {
            let mut input = &BIND[..len];
            assert!(split(&mut input, true).unwrap().is_none());
            assert_eq!(input.len(), len);
            let error = Frame { kind: b'B', body: &BIND[5..len.max(5)] }.decode().unwrap_err();
            assert_eq!(error.code, base::SqlState::PROTOCOL_VIOLATION);
        }
    }

    #[test]
    fn large_messages_need_authentication() {
        let header = &b"Q\x10\0\0\0"[..];
        assert!(split(&mut { header }, true).unwrap().is_none());
        assert_eq!(split(&mut { header }, false).unwrap_err().severity, Severity::Fatal);
    }
}
