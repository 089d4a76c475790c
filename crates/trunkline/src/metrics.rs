//! The HTTP port: `/metrics` for Prometheus, and `/health`. One thread polls all its clients, so a slow one holds up nobody.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use base::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use session::{ArchiveState, Cluster, Configuration, Health, Metric, Setting};

use crate::background::Clock;

const MAX_CLIENTS: usize = 64;
const MAX_REQUEST_BYTES: usize = 8 << 10;
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn listen(configuration: &mut Configuration) -> Result<Vec<TcpListener>> {
    let settings = &configuration.settings;
    let Some(port) = settings.limit(Setting::MetricsPort) else { return Ok(Vec::new()) };
    let listeners = server::listen_on(settings.items(Setting::MetricsAddress), port as u16)?;
    if let Some(Ok(address)) = listeners.first().map(TcpListener::local_addr) {
        configuration.show_port(Setting::MetricsPort, address.port());
    }
    Ok(listeners)
}

pub(crate) fn serve(listeners: &[TcpListener], cluster: &Cluster, clock: &Clock) {
    let mut clients = VecDeque::<(TcpStream, Vec<u8>, Instant)>::new();
    // The pause bounds what a flood of clients can cost.
    while clock.wait(Duration::from_millis(2)) {
        let sockets = clients.iter().map(|(socket, ..)| socket.as_fd()).chain(listeners.iter().map(AsFd::as_fd));
        let mut polled = Vec::from_iter(sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)));
        let _ = poll(&mut polled, Some(&Timespec { tv_sec: 0, tv_nsec: 200_000_000 }));
        let arrivals = listeners.iter().filter_map(|listener| listener.accept().ok());
        for (socket, _) in arrivals.filter(|(socket, _)| socket.set_nonblocking(true).is_ok()) {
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
        (b"GET" | b"HEAD", b"/health") => {
            let health = cluster.health();
            (if health.is_good() { "200 OK" } else { "503 Service Unavailable" }, report(&health))
        }
        (b"GET" | b"HEAD", _) => ("404 Not Found", "try /metrics or /health\n".into()),
        _ => ("405 Method Not Allowed", String::new()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    if method == b"HEAD" { head } else { head + &body }
}

/// The port has no password, so this names no path and no table.
fn report(health: &Health) -> String {
    let verdict = if health.is_good() { "ok" } else { "failing" };
    let disk = if health.is_disk_full { "full" } else { "has room" };
    let archive = match health.archive {
        ArchiveState::None => "none",
        ArchiveState::Working if health.has_archive_gap => "needs a new backup",
        ArchiveState::Working => "up to date",
        ArchiveState::Failing(_) => "failing",
    };
    let backup = health.last_backup_age.map_or("none".into(), |age| format!("{} s ago", age.as_secs()));
    let damaged = health.damaged;
    format!(
        "{verdict}\ndisk: {disk}\narchive: {archive}\nlast backup: {backup}\ndamaged tables and indexes: {damaged}\n"
    )
}

fn exposition(Metric { name, is_counter, value, description }: &Metric) -> String {
    let (name, kind) = if *is_counter {
        (format!("trunkline_{name}_total"), "counter")
    } else {
        (format!("trunkline_{name}"), "gauge")
    };
    format!("# HELP {name} {description}\n# TYPE {name} {kind}\n{name} {value}\n")
}
