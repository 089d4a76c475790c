//! The simple and the extended query protocol.
//!
//! Each Query and each Sync gets exactly one ReadyForQuery, and nothing else does. After an error in the extended
//! protocol, everything up to the next Sync is dropped.

use std::borrow::Cow;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::link::Link;
use base::{Error, Result, Severity};
use session::{Client, Session, Setting};
use types::Encoding;
use types::string::validate;
use wire::backend::{self, EmptyMessage};
use wire::frontend::{self, Arguments, Frame, Message, StatementOrPortal};

use crate::reply::{Channel, Reply};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Continue,
    Close,
}

pub(crate) struct Exchange {
    pub session: Box<Session>,
    skipping_to_sync: bool,
    /// Whether the client has sent a Flush since the last error.
    was_flushed: bool,
}

impl Exchange {
    pub fn new(session: Box<Session>) -> Self {
        Exchange { session, skipping_to_sync: false, was_flushed: false }
    }

    /// Whether an error is among the replies, and the client has yet to ask for them.
    #[inline]
    pub fn has_unasked_error(&self) -> bool {
        self.skipping_to_sync && !self.was_flushed
    }

    /// Consumes every whole message of `input`. An error ends the connection.
    pub fn answer(&mut self, socket: &mut dyn Link, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Result<Flow> {
        let channel = Channel::new(socket, output);
        runtime::lend_outlet(&|notice| channel.borrow_mut().send_notice(notice), || self.answer_each(&channel, input))
    }

    fn answer_each(&mut self, channel: &RefCell<Channel>, input: &mut Vec<u8>) -> Result<Flow> {
        let mut reply = Reply::new(channel, input);
        // How many more Binds may pass before the next look ahead. A lone one causes none.
        let mut binds_foreseen = 1;
        while let Some(frame) = frontend::split(&mut reply.unread, true)? {
            match frame.kind {
                b'X' => return Ok(Flow::Close),
                b'S' => self.skipping_to_sync = false,
                kind if self.skipping_to_sync => {
                    self.was_flushed |= kind == b'H';
                    continue;
                }
                b'B' => {
                    if binds_foreseen == 0 {
                        binds_foreseen = self.session.foresee(binds_from(frame, reply.unread));
                    }
                    binds_foreseen = binds_foreseen.saturating_sub(1);
                }
                _ => {}
            }
            self.respond(frame, &mut reply)?;
            if reply.is_full() {
                self.session.wait_until_durable();
                reply.flush()?;
            }
            if let Some(after_copy) = reply.take_input_after_copy() {
                *input = after_copy;
                reply = Reply::new(channel, input);
            }
        }
        let consumed = input.len() - reply.unread.len();
        input.drain(..consumed);
        Ok(Flow::Continue)
    }

    #[inline]
    pub fn send_notifications(&mut self, reply: &mut Reply) {
        reply.set_encoding(self.session.encoding());
        self.session.take_notifications(|sender, channel, payload| {
            reply.worded(|out| backend::notification(sender, channel, payload, out))
        });
    }

    fn respond(&mut self, frame: Frame, reply: &mut Reply) -> Result<()> {
        let ends_exchange = matches!(frame.kind, b'Q' | b'S' | b'F');
        reply.set_encoding(self.session.encoding());
        let outcome = catch_unwind(AssertUnwindSafe(|| dispatch(&mut self.session, frame.decode()?, reply)));
        self.session.send_notices(reply);
        if let Err(error) = outcome.unwrap_or_else(|panic| Err(from_panic(&*panic))) {
            if error.severity == Severity::Fatal || self.session.settings().is_on(Setting::ExitOnError) {
                return Err(error);
            }
            self.session.log_error(&error, statement_in(frame).map(String::from_utf8_lossy).as_deref());
            self.session.fail(&error);
            reply.notice(&error);
            (self.skipping_to_sync, self.was_flushed) = (!ends_exchange, false);
        }
        if ends_exchange {
            self.session.release_definitions();
            self.send_notifications(reply);
            self.session.report_settings(|name, value| reply.worded(|out| backend::parameter_status(name, value, out)));
            backend::ready_for_query(self.session.show_waiting() as u8, &mut reply.out());
        }
        Ok(())
    }
}

fn dispatch(session: &mut Session, message: Message, reply: &mut Reply) -> Result<()> {
    let encoding = session.encoding();
    match message {
        Message::Query(text) => session.run_script(&decode(text, encoding)?, reply)?,
        Message::Parse { name, text, types } => {
            session.prepare(&decode(name, encoding)?, &decode(text, encoding)?, &types.iter().collect::<Vec<_>>())?;
            reply.signal(EmptyMessage::ParseComplete);
        }
        Message::Bind { portal, statement, arguments, results } => {
            session.bind(&decode(portal, encoding)?, &decode(statement, encoding)?, arguments, results.iter())?;
            reply.signal(EmptyMessage::BindComplete);
        }
        Message::Describe(StatementOrPortal::Statement, name) => {
            let (parameters, columns) = session.describe_statement(&decode(name, encoding)?)?;
            backend::parameter_description(parameters.iter().map(|def| def.oid), &mut reply.out());
            reply.describe(columns, &[]);
        }
        Message::Describe(StatementOrPortal::Portal, name) => {
            let (columns, binary) = session.describe_portal(&decode(name, encoding)?)?;
            reply.describe(columns, binary);
        }
        Message::Execute { portal, max_rows } => session.execute(&decode(portal, encoding)?, max_rows, reply)?,
        Message::Close(target, name) => {
            match target {
                StatementOrPortal::Statement => session.close_statement(&decode(name, encoding)?),
                StatementOrPortal::Portal => session.close_portal(&decode(name, encoding)?),
            }
            reply.signal(EmptyMessage::CloseComplete);
        }
        Message::Sync => session.sync()?,
        Message::FunctionCall { function, arguments, is_result_binary } => {
            let result = session.call_function(function, arguments, is_result_binary)?;
            backend::function_result(result.as_deref(), &mut reply.out());
        }
        // Replies leave once the input is drained, so a Flush has nothing to add. The rest is what remains of a failed COPY.
        Message::Flush | Message::CopyData(_) | Message::CopyDone | Message::CopyFail(_) | Message::Terminate => {}
    }
    Ok(())
}

/// The statements and arguments of the Binds from `first` on, up to any message that may redefine a statement.
fn binds_from<'a>(first: Frame<'a>, mut rest: &'a [u8]) -> impl Iterator<Item = (&'a str, Arguments<'a>)> {
    let frames = std::iter::once(first).chain(std::iter::from_fn(move || frontend::split(&mut rest, true).ok()?));
    let binds = frames.take_while(|frame| matches!(frame.kind, b'B' | b'D' | b'E' | b'S' | b'H'));
    binds.filter(|frame| frame.kind == b'B').map_while(|frame| match frame.decode().ok()? {
        Message::Bind { statement, arguments, .. } => Some((str::from_utf8(statement).ok()?, arguments)),
        _ => None,
    })
}

fn statement_in(frame: Frame<'_>) -> Option<&[u8]> {
    match frame.decode().ok()? {
        Message::Query(text) | Message::Parse { text, .. } => Some(text),
        _ => None,
    }
}

/// A protocol string cannot hold a zero byte, so only the encoding needs checking.
#[inline]
fn decode<'a>(bytes: &'a [u8], encoding: &Encoding) -> Result<Cow<'a, str>> {
    match bytes {
        [] => Ok("".into()),
        _ if encoding.converts() => encoding.decode(bytes),
        _ => str::from_utf8(bytes).or_else(|_| validate(bytes)).map(Cow::Borrowed),
    }
}

fn from_panic(panic: &(dyn std::any::Any + Send)) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Error::internal(format!("internal error: {}", message.unwrap_or("unknown panic")))
}
