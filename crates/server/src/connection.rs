//! One client's connection. In each turn it reads what has arrived, answers it, and goes idle.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use crate::link::{ClientSocket, Link};
use base::{Error, Result, Severity, SqlState, error};
use runtime::{Buffers, Connection, Deadline, Input, Instant, Rest, Socket, Task};
use session::Setting;
use wire::backend;

use crate::Shared;
use crate::exchange::{Exchange, Flow};
use crate::handshake::{Handshake, Outcome};
use crate::reply::{Channel, Reply};

/// A borrowed buffer that one large message has stretched is cut back to this.
const KEPT_BUFFER_BYTES: usize = 256 << 10;
/// How many milliseconds an error in a pipeline waits for a Sync or a Flush. One that overtakes the statements which the
/// client is still sending surfaces at the wrong call in drivers such as psycopg.
const ERROR_DELAY_MILLIS: u32 = 20;

pub(crate) struct ClientConnection {
    shared: Arc<Shared>,
    /// The process id and the task, from the first turn on.
    identity: Option<(i32, Task)>,
    phase: Phase,
    tls: Option<Box<rustls::ServerConnection>>,
    arrived_at: Instant,
    /// The start of a message whose end has not arrived.
    incomplete: Vec<u8>,
    /// When the connection ends if the client stays silent, or has still not logged in.
    idle_deadline: Option<Deadline>,
}

enum Phase {
    Handshake(Box<Handshake>),
    Ready(Exchange),
}

impl ClientConnection {
    pub fn new(shared: Arc<Shared>) -> Self {
        let patience = Some(Deadline {
            at: runtime::now() + shared.cluster.configuration().settings.duration(Setting::AuthenticationTimeout),
            error: || error!(QUERY_CANCELED, "canceling authentication due to timeout"),
        });
        let phase = Phase::Handshake(Box::default());
        ClientConnection {
            shared,
            identity: None,
            phase,
            tls: None,
            arrived_at: runtime::now(),
            incomplete: Vec::new(),
            idle_deadline: patience,
        }
    }

    /// Forgets any cancel request that came while nothing ran.
    fn check_in(&mut self) -> Result<i32> {
        let (pid, task) = match &mut self.identity {
            Some(identity) => identity,
            none => {
                let pid = self.shared.cluster.backends.enter(runtime::current())?;
                queue_for_login(&self.shared, (self.arrived_at, pid));
                none.insert((pid, runtime::current()))
            }
        };
        task.check_fatal().map(|()| *pid)
    }

    fn turn(&mut self, socket: &mut ClientSocket, Buffers { input, output }: &mut Buffers) -> Result<Flow> {
        let is_new = self.identity.is_none();
        let pid = self.check_in()?;
        if is_new && self.shared.cluster.configuration().settings.logs_login("receipt") {
            tracing::info!(pid, client = socket.client(), "connection received");
        }
        if !self.incomplete.is_empty() {
            *input = mem::take(&mut self.incomplete);
        }
        let (mut batches, mut naps) = (0, 0);
        loop {
            match socket.try_read(input) {
                Input::Arrived => batches += 1,
                Input::Drained
                    if naps < ERROR_DELAY_MILLIS
                        && !output.is_empty()
                        && matches!(&self.phase, Phase::Ready(it) if it.has_unasked_error()) =>
                {
                    naps += 1;
                    _ = runtime::sleep(Duration::from_millis(1));
                    continue;
                }
                Input::Drained => break,
                Input::Closed => return Err(runtime::connection_lost()),
            }
            if batches > 1 {
                runtime::interleave();
            }
            if self.answer(pid, socket, input, output)? == Flow::Close {
                return Ok(Flow::Close);
            }
        }
        if let Phase::Ready(exchange) = &mut self.phase {
            exchange.send_notifications(&mut Reply::new(&Channel::new(socket, output), &[]));
            if exchange.session.take_socket_change() {
                crate::listener::keep_alive(&*socket.socket, exchange.session.settings());
            }
            self.idle_deadline = if batches > 0 { exchange.session.idle_deadline() } else { self.idle_deadline };
        }
        if let Some(patience) = self.idle_deadline.filter(|patience| runtime::now() >= patience.at) {
            return Err((patience.error)());
        }
        self.flush(socket, output)?;
        // The flush may have parked, and so have used up a wake-up that was meant for one of these.
        if let Phase::Ready(exchange) = &mut self.phase {
            exchange.session.release_definitions();
            if exchange.session.has_notifications() {
                runtime::current().wake();
            }
        }
        if !input.is_empty() {
            self.incomplete = mem::take(input);
        }
        input.shrink_to(KEPT_BUFFER_BYTES);
        output.shrink_to(KEPT_BUFFER_BYTES);
        Ok(Flow::Continue)
    }

    /// Consumes every whole message of `input`.
    fn answer(
        &mut self,
        pid: i32,
        socket: &mut ClientSocket,
        input: &mut Vec<u8>,
        output: &mut Vec<u8>,
    ) -> Result<Flow> {
        loop {
            let handshake = match &mut self.phase {
                Phase::Ready(exchange) => return exchange.answer(socket, input, output),
                Phase::Handshake(handshake) => handshake,
            };
            let mut unread = &input[..];
            let outcome = handshake.advance(&self.shared, socket, pid, &mut unread, output)?;
            input.drain(..input.len() - unread.len());
            match outcome {
                Outcome::NeedsInput => return Ok(Flow::Continue),
                Outcome::Finished => return Ok(Flow::Close),
                Outcome::Encrypt(config) => {
                    crate::reply::send(socket, output)?;
                    socket.encrypt(config, &mem::take(input), input)?;
                }
                Outcome::LoggedIn(session) => {
                    self.shared.pending.lock().remove(&(self.arrived_at, pid));
                    self.phase = Phase::Ready(Exchange::new(session));
                }
            }
        }
    }

    fn flush(&mut self, socket: &mut ClientSocket, output: &mut Vec<u8>) -> Result<()> {
        if let (Phase::Ready(exchange), false) = (&mut self.phase, output.is_empty()) {
            exchange.session.wait_until_durable();
        }
        crate::reply::send(socket, output)
    }

    fn close(&mut self, error: Option<Error>, socket: &mut ClientSocket, output: &mut Vec<u8>) {
        if let (Phase::Ready(exchange), Some(error)) = (&self.phase, &error) {
            exchange.session.count_failure(error);
        }
        let error =
            error.filter(|error| error.code != SqlState::CONNECTION_FAILURE).map(|it| it.severity(Severity::Fatal));
        match (mem::replace(&mut self.phase, Phase::Handshake(Box::default())), &error) {
            (Phase::Ready(exchange), _) => {
                if let Some(error) = &error {
                    exchange.session.log_error(error, None);
                }
                exchange.session.close();
            }
            (Phase::Handshake(_), Some(error))
                if self.shared.cluster.configuration().settings.logs(Severity::Fatal) =>
            {
                tracing::error!(client = socket.client(), code = error.code.as_str(), "{error}");
            }
            _ => {}
        }
        if let Some(error) = error {
            backend::error_or_notice(&error, output);
        }
        // The client may well have gone. It stays registered until now, so that a shutdown can end this wait.
        let _ = crate::reply::send(socket, output);
        socket.close();
        if let Some((pid, _)) = self.identity.take() {
            self.shared.pending.lock().remove(&(self.arrived_at, pid));
            self.shared.cluster.backends.leave(pid);
        }
    }
}

/// Notes a client that has yet to log in. If too many are waiting, the oldest is dropped, so silent clients cannot keep out
/// those who log in promptly.
fn queue_for_login(shared: &Shared, place: (Instant, i32)) {
    let (limit, mut pending) =
        (shared.cluster.configuration().settings.amount(Setting::MaxPendingLogins), shared.pending.lock());
    if pending.len() as u64 >= limit
        && let Some((_, slowest)) = pending.pop_first()
    {
        slowest.interrupt(error!(TOO_MANY_CONNECTIONS, "too many clients are logging in").severity(Severity::Fatal));
    }
    pending.insert(place, runtime::current());
}

impl Connection for ClientConnection {
    fn serve(&mut self, socket: &mut Socket, buffers: &mut Buffers) -> Rest {
        let mut wire = ClientSocket { socket, tls: self.tls.take() };
        match self.turn(&mut wire, buffers) {
            Ok(Flow::Continue) => {
                self.tls = wire.tls;
                Rest::Until(self.idle_deadline.map_or(Instant::NEVER, |patience| patience.at))
            }
            ending => {
                self.close(ending.err(), &mut wire, &mut buffers.output);
                Rest::Close
            }
        }
    }
}
