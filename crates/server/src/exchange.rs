//! The simple and the extended query protocol.
//!
//! Each Query and each Sync gets exactly one ReadyForQuery, and nothing else does. After an error in the extended
//! protocol, everything up to the next Sync is dropped.

use std::panic::{AssertUnwindSafe, catch_unwind};

use base::{Error, Result, Severity};
use runtime::Socket;
use session::{Client, Session};
use types::string::validate;
use wire::backend::{self, Signal};
use wire::frontend::{self, Frame, Message, Target};

use crate::reply::Reply;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    Close,
}

pub(crate) struct Exchange {
    pub session: Box<Session>,
    skipping_to_sync: bool,
}

impl Exchange {
    pub fn new(session: Box<Session>) -> Self {
        Exchange { session, skipping_to_sync: false }
    }

    /// Consumes every whole message of `input`. An error ends the connection.
    pub fn answer(&mut self, socket: &mut Socket, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Result<Flow> {
        let mut reply = Reply::new(socket, input, output);
        while let Some(frame) = frontend::split(&mut reply.unread, true)? {
            match frame.kind {
                b'X' => return Ok(Flow::Close),
                b'S' => self.skipping_to_sync = false,
                _ if self.skipping_to_sync => continue,
                _ => {}
            }
            self.respond(frame, &mut reply)?;
            if reply.is_full() {
                self.session.pass_durability_gate();
                reply.flush()?;
            }
            if let Some(after_copy) = reply.take_input_after_copy() {
                *input = after_copy;
                reply = Reply::new(socket, input, output);
            }
        }
        let consumed = input.len() - reply.unread.len();
        input.drain(..consumed);
        Ok(Flow::Continue)
    }

    fn respond(&mut self, frame: Frame, reply: &mut Reply) -> Result<()> {
        let ends_exchange = matches!(frame.kind, b'Q' | b'S' | b'F');
        let outcome = catch_unwind(AssertUnwindSafe(|| dispatch(&mut self.session, frame.decode()?, reply)));
        self.session.send_notices(reply);
        if let Err(error) = outcome.unwrap_or_else(|panic| Err(from_panic(&*panic))) {
            if error.severity == Severity::Fatal {
                return Err(error);
            }
            self.session.fail();
            backend::report(&error, reply.out);
            self.skipping_to_sync = !ends_exchange;
        }
        if ends_exchange {
            self.session.report_settings(|name, value| backend::parameter_status(name, value, reply.out));
            backend::ready(self.session.status() as u8, reply.out);
        }
        Ok(())
    }
}

fn dispatch(session: &mut Session, message: Message, reply: &mut Reply) -> Result<()> {
    match message {
        Message::Query(text) => session.run_script(utf8(text)?, reply)?,
        Message::Parse { name, text, types } => {
            session.prepare(utf8(name)?, utf8(text)?, &types.iter().collect::<Vec<_>>())?;
            reply.signal(Signal::ParseComplete);
        }
        Message::Bind { portal, statement, arguments, results } => {
            session.bind(utf8(portal)?, utf8(statement)?, arguments, results.iter())?;
            reply.signal(Signal::BindComplete);
        }
        Message::Describe(Target::Statement, name) => {
            let (parameters, columns) = session.describe_statement(utf8(name)?)?;
            backend::parameter_description(parameters.iter().map(|def| def.oid), reply.out);
            reply.describe(columns, &[]);
        }
        Message::Describe(Target::Portal, name) => {
            let (columns, binary) = session.describe_portal(utf8(name)?)?;
            reply.describe(columns, binary);
        }
        Message::Execute { portal, max_rows } => session.execute(utf8(portal)?, max_rows, reply)?,
        Message::Close(target, name) => {
            match target {
                Target::Statement => session.close_statement(utf8(name)?),
                Target::Portal => session.close_portal(utf8(name)?),
            }
            reply.signal(Signal::CloseComplete);
        }
        Message::Sync => session.sync()?,
        Message::FunctionCall => return Err(Error::unsupported("the fast-path function call")),
        // Replies leave once the input is drained, so a Flush has nothing to add. The rest is what remains of a failed COPY.
        Message::Flush | Message::CopyData(_) | Message::CopyDone | Message::CopyFail(_) | Message::Terminate => {}
    }
    Ok(())
}

/// A protocol string cannot hold a zero byte, so only the encoding needs checking.
#[inline]
fn utf8(bytes: &[u8]) -> Result<&str> {
    if bytes.is_empty() { Ok("") } else { str::from_utf8(bytes).or_else(|_| validate(bytes)) }
}

fn from_panic(panic: &(dyn std::any::Any + Send)) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::internal(format!("internal error: {}", message.unwrap_or("unknown panic")))
}
