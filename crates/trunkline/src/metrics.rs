//! The HTTP port: `/metrics` for Prometheus, and `/health`. One thread polls all its clients, so a slow one holds up nobody.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use base::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use session::{Cluster, Configuration, Metric, Setting};

use crate::chores::Clock;

const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn listen(configuration: &mut Configuration) -> Result<Option<TcpListener>> {
    let settings = &configuration.settings;
    let Some(port) = settings.limit(Setting::MetricsPort) else { return Ok(None) };
    let addresses = crate::config::resolve(settings.items(Setting::MetricsAddress))?;
    let bind = || {
        let listener = TcpListener::bind(&*Vec::from_iter(addresses.into_iter().map(|ip| (ip, port as u16).into())))?;
        listener.set_nonblocking(true).and_then(|()| listener.local_addr()).map(|address| (listener, address))
    };
    let (listener, address) =
        bind().map_err(|cause| Error::io(format_args!("listen for metrics on port {port}"), &cause))?;
    configuration.show_port(Setting::MetricsPort, address.port());
    Ok(Some(listener))
}

pub(crate) fn serve(listener: &TcpListener, cluster: &Cluster, clock: &Clock) {
    let mut clients = VecDeque::<(TcpStream, Vec<u8>, Instant)>::new();
    // The pause bounds what a flood of clients can cost.
    while clock.wait(Duration::from_millis(2)) {
        let sockets = clients.iter().map(|(socket, ..)| socket.as_fd()).chain([listener.as_fd()]);
        let mut polled = Vec::from_iter(sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)));
        let _ = poll(&mut polled, Some(&Timespec { tv_sec: 0, tv_nsec: 200_000_000 }));
        if let Ok((socket, _)) = listener.accept()
            && socket.set_nonblocking(true).is_ok()
        {
            clients.drain(..usize::from(clients.len() == MAX_CLIENTS));
            clients.push_back((socket, Vec::new(), Instant::now()));
        }
        clients.retain_mut(|(socket, request, since)| {
            let read = socket.take((MAX_REQUEST_BYTES - request.len()) as u64).read_to_end(request);
            if request.windows(4).any(|end| end == b"\r\n\r\n") {
                // It fits the socket's buffer, and a client that has left needs no answer.
                let _ = socket.write_all(answer(request, cluster).as_bytes());
                return false;
            }
            read.is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock) && since.elapsed() < PATIENCE
        });
    }
}

fn answer(request: &[u8], cluster: &Cluster) -> String {
    let mut words = request.split(|byte| b" ?".contains(byte));
    let method = words.next().unwrap_or_default();
    let (status, body) = match (method, words.next().unwrap_or_default()) {
        (b"GET" | b"HEAD", b"/metrics") => ("200 OK", cluster.metrics().iter().map(exposition).collect()),
        (b"GET" | b"HEAD", b"/health") => match cluster.engine().check_writable() {
            Ok(()) => ("200 OK", "ok\n".into()),
            Err(error) => ("503 Service Unavailable", format!("writes fail with {}\n", error.code)),
        },
        (b"GET" | b"HEAD", _) => ("404 Not Found", "try /metrics or /health\n".into()),
        _ => ("405 Method Not Allowed", String::new()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    if method == b"HEAD" { head } else { head + &body }
}

fn exposition(Metric { name, is_counter, value, description }: &Metric) -> String {
    let (name, kind) = if *is_counter {
        (format!("trunkline_{name}_total"), "counter")
    } else {
        (format!("trunkline_{name}"), "gauge")
    };
    format!("# HELP {name} {description}\n# TYPE {name} {kind}\n{name} {value}\n")
}
