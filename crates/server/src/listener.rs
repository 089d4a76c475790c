//! Listening sockets, and the thread that accepts from them.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use base::{Error, Result, Severity, error};
use runtime::Workers;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{SendFlags, SocketFlags, accept_with, send, sockopt};
use rustix::process::{Resource, getrlimit};
use session::{Setting, Settings};

use crate::Shared;
use crate::connection::ClientConnection;

/// How long to wait for a descriptor to come free. New clients stay in the backlog meanwhile.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// Sockets that are bound, and not yet served.
pub struct Listeners {
    tcp: Vec<TcpListener>,
    unix: Vec<(UnixListener, PathBuf)>,
    port: u16,
}

impl Listeners {
    pub fn bind(settings: &Settings) -> Result<Listeners> {
        let port = settings.amount(Setting::Port) as u16;
        let tcp = crate::listen_on(settings.items(Setting::ListenAddresses), port)?;
        let mut listeners = Listeners { tcp, unix: Vec::new(), port };
        listeners.port = listeners.addresses().first().map_or(port, SocketAddr::port);
        let (mode, group) = (settings.amount(Setting::UnixSocketPermissions) as u32, socket_group(settings)?);
        for directory in settings.items(Setting::UnixSocketDirectories) {
            let path = Path::new(directory).join(format!(".s.PGSQL.{}", listeners.port));
            listeners
                .bind_unix(&path, mode, group)
                .map_err(|cause| Error::io(format_args!("listen on {path:?}"), &cause))?;
        }
        Ok(listeners)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.tcp.iter().filter_map(|listener| listener.local_addr().ok()).collect()
    }

    pub fn remote_address(&self) -> Option<IpAddr> {
        self.addresses().iter().map(SocketAddr::ip).find(|ip| !ip.is_loopback())
    }

    fn bind_unix(&mut self, path: &Path, mode: u32, group: Option<u32>) -> io::Result<()> {
        let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
        if is_socket && UnixStream::connect(path).is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionRefused) {
            // Left behind by a server that was killed.
            std::fs::remove_file(path)?;
        }
        let (listener, _) = self.unix.push_mut((UnixListener::bind(path)?, path.to_owned()));
        std::os::unix::fs::chown(path, None, group)?;
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
        listener.set_nonblocking(true)
    }

    /// Accepts until `stop` is closed from its other end.
    fn accept(&self, stop: &UnixStream, mut serve: impl FnMut(OwnedFd)) {
        let tcp = self.tcp.iter().map(AsFd::as_fd);
        let sockets = [stop.as_fd()].into_iter().chain(tcp).chain(self.unix.iter().map(|(unix, _)| unix.as_fd()));
        let mut polled: Vec<_> = sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect();
        while polled[0].revents().is_empty() {
            if poll(&mut polled, None).is_err() {
                continue;
            }
            for listener in polled[1..].iter().filter(|listener| !listener.revents().is_empty()) {
                match accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
                    Ok(socket) => serve(socket),
                    Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => {}
                    Err(cause) => {
                        tracing::warn!("could not accept a connection: {cause}");
                        thread::sleep(RETRY_PAUSE);
                    }
                }
            }
        }
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        for (_, path) in &self.unix {
            // If this fails, the next server removes the file.
            let _ = std::fs::remove_file(path);
        }
    }
}

fn socket_group(settings: &Settings) -> Result<Option<u32>> {
    let name = settings.get(Setting::UnixSocketGroup).as_str();
    if name.is_empty() {
        return Ok(None);
    }
    let id = name.parse().ok().or_else(|| Some(nix::unistd::Group::from_name(name).ok()??.gid.as_raw()));
    id.map(Some).ok_or_else(|| error!(CONFIG_FILE_ERROR, "group \"{name}\" does not exist"))
}

/// How many sockets may be open. The rest of the descriptors are the engine's: a quarter for its tables and sorts, and some for
/// its WAL and its threads.
fn socket_limit() -> usize {
    let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    (files - files / 4).saturating_sub(32).max(files / 4)
}

/// Turns on TCP keepalive. It finds the clients that vanish without a word, whose locks and snapshots would otherwise stay.
pub(crate) fn keep_alive(socket: impl AsFd, settings: &Settings) {
    // Linux takes no more than these.
    const MAX_PROBES: u32 = 127;
    const MAX_SECONDS: u32 = 32_767;
    let number = |id, most: u32| Some(most.min(settings.get(id).as_int() as u32)).filter(|&number| number > 0);
    let time = |id| number(id, MAX_SECONDS).map(|seconds| std::time::Duration::from_secs(seconds.into()));
    // A Unix socket has no such options, so these may fail.
    if let Some(idle) = time(Setting::TcpKeepalivesIdle) {
        _ = sockopt::set_tcp_keepidle(&socket, idle);
    }
    if let Some(interval) = time(Setting::TcpKeepalivesInterval) {
        _ = sockopt::set_tcp_keepintvl(&socket, interval);
    }
    if let Some(count) = number(Setting::TcpKeepalivesCount, MAX_PROBES) {
        _ = sockopt::set_tcp_keepcnt(&socket, count);
    }
    if let Some(milliseconds) = number(Setting::TcpUserTimeout, u32::MAX) {
        _ = sockopt::set_tcp_user_timeout(&socket, milliseconds);
    }
}

fn turn_away(socket: OwnedFd) {
    let error = error!(TOO_MANY_CONNECTIONS, "sorry, too many clients already")
        .detail("The server is near its limit on open files.");
    tracing::error!(code = error.code.as_str(), detail = error.detail, "{error}");
    let mut report = Vec::new();
    wire::backend::error_or_notice(&error.severity(Severity::Fatal), &mut report);
    // The client may have gone.
    let _ = send(socket, &report, SendFlags::NOSIGNAL);
}

pub(crate) struct Acceptor {
    stop: UnixStream,
    thread: JoinHandle<Workers>,
}

impl Acceptor {
    pub fn start(listeners: Listeners, workers: Workers, shared: Arc<Shared>) -> Result<Acceptor> {
        let failed = |cause| Error::io("start accepting connections", &cause);
        let socket_limit = socket_limit();
        let (stop, stopped) = UnixStream::pair().map_err(failed)?;
        let thread = thread::Builder::new().name("acceptor".into()).spawn(move || {
            listeners.accept(&stopped, |socket| {
                // Each connection holds a reference until its socket is closed.
                if Arc::strong_count(&shared) < socket_limit {
                    keep_alive(&socket, &shared.cluster.configuration().settings);
                    workers.attach(socket, Box::new(ClientConnection::new(shared.clone())));
                } else {
                    turn_away(socket);
                }
            });
            workers
        });
        Ok(Acceptor { stop, thread: thread.map_err(failed)? })
    }

    /// Closes the listeners, and hands back the workers.
    pub fn stop(self) -> Workers {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
