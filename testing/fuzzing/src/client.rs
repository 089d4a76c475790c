//! The targets that a client can reach. They talk to a server in this process, which must never answer XX000.

use std::io::{BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::Duration;

use tempfile::TempDir;
use trunkline::{Auth, Config, Server};

use crate::values::SCHEMA;

/// What inputs commit piles up, so the server is replaced now and then.
const INPUTS_PER_SERVER: usize = 5000;
/// An input fits the socket's buffer, so writing it cannot wait for a server that waits for us to read.
const MAX_INPUT_BYTES: usize = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// With these words, a statement could lift its time limit or reach outside the data directory.
const FORBIDDEN_WORDS: [&[u8]; 3] = [b"timeout", b"location", b"program"];

pub(crate) const STARTUP: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
/// For the database that has the [`SCHEMA`].
pub(crate) const BUILTINS_STARTUP: &[u8] = b"\0\0\0\x29\0\x03\0\0user\0postgres\0database\0builtins\0\0";
pub(crate) const COPY_TABLE: &str = "CREATE TABLE copied (a int PRIMARY KEY, b text, c numeric(8, 2), d timestamptz, \
    e float8, f bool, g bytea, h int[], i interval, j date, k varchar(5))";
pub(crate) const COPY_OPTIONS: [&str; 5] = [
    "FORMAT text",
    "FORMAT csv",
    "FORMAT binary",
    "FORMAT text, HEADER, DELIMITER '|', NULL ''",
    "FORMAT csv, HEADER, QUOTE '''', ESCAPE '\\'",
];

struct TestServer {
    server: Server,
    folder: TempDir,
    inputs: usize,
}

static SERVER: Mutex<Option<TestServer>> = Mutex::new(None);

impl TestServer {
    fn start() -> TestServer {
        let folder = tempfile::tempdir().unwrap();
        let settings = [("statement_timeout", "200ms"), ("shared_buffers", "8MB")];
        let config = Config::new(folder.path().join("data"))
            .auth(Auth::Trust)
            .set("listen_addresses", "")
            .set("unix_socket_directories", folder.path().to_string_lossy());
        let config = settings.into_iter().fold(config, |config, (name, value)| config.set(name, value));
        let host = TestServer { server: Server::start(config).unwrap(), folder, inputs: 0 };
        let path = "ALTER DATABASE builtins SET search_path = public, information_schema";
        for (startup, statements) in [(STARTUP, &["CREATE DATABASE builtins", path][..]), (BUILTINS_STARTUP, &[SCHEMA])]
        {
            let queries = ["SET statement_timeout = 0"].iter().chain(statements).flat_map(|statement| query(statement));
            let replies = exchange(host.connect(), &Vec::from_iter(startup.iter().copied().chain(queries)));
            assert_eq!(
                replies.iter().find(|reply| reply.0 == b'E').map(|error| error.1.escape_ascii().to_string()),
                None
            );
        }
        host
    }

    fn connect(&self) -> UnixStream {
        UnixStream::connect(self.folder.path().join(format!(".s.PGSQL.{}", self.server.port()))).unwrap()
    }
}

pub(crate) fn start_server() {
    SERVER.lock().unwrap().get_or_insert_with(TestServer::start);
}

pub fn stop_server() {
    *SERVER.lock().unwrap() = None;
}

fn connect() -> UnixStream {
    let mut host = SERVER.lock().unwrap();
    host.take_if(|host| host.inputs == INPUTS_PER_SERVER);
    let host = host.get_or_insert_with(TestServer::start);
    host.inputs += 1;
    host.connect()
}

fn contains(bytes: &[u8], word: &[u8]) -> bool {
    bytes.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word))
}

/// Sends everything on a new connection, and returns the type and body of each reply.
pub(crate) fn converse(input: &[u8]) -> Vec<(u8, Vec<u8>)> {
    if input.len() > MAX_INPUT_BYTES || FORBIDDEN_WORDS.iter().any(|word| contains(input, word)) {
        return Vec::new();
    }
    exchange(connect(), input)
}

fn exchange(mut socket: UnixStream, input: &[u8]) -> Vec<(u8, Vec<u8>)> {
    socket.set_read_timeout(Some(READ_TIMEOUT)).unwrap();
    // The server hangs up on some inputs before their end.
    let _ = socket.write_all(input).and_then(|()| socket.shutdown(Shutdown::Write));
    let mut socket = BufReader::new(socket);
    let mut replies = Vec::new();
    let mut header = [0; 5];
    loop {
        if let Err(cause) = socket.read_exact(&mut header) {
            assert_ne!(cause.kind(), std::io::ErrorKind::WouldBlock, "the server hangs");
            return replies;
        }
        let ([kind, len @ ..], mut body) = (header, Vec::new());
        let _ = socket.by_ref().take(u64::from(u32::from_be_bytes(len)).saturating_sub(4)).read_to_end(&mut body);
        assert!(kind != b'E' || !contains(&body, b"\0CXX0"), "{}", body.escape_ascii());
        replies.push((kind, body));
    }
}

pub(crate) fn message(kind: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
}

pub(crate) fn query(text: &str) -> Vec<u8> {
    message(b'Q', &[text.as_bytes(), b"\0"])
}

/// A login, and a transaction that the end of the connection rolls back.
pub(crate) fn opening() -> Vec<u8> {
    [STARTUP, &query("BEGIN")].concat()
}

/// Each line is a simple query.
pub fn sql(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    syntax::Fingerprint::default().scan(&text);
    let _ = syntax::parse(&syntax::Arena::new(), &text);
    converse(&[opening(), text.lines().flat_map(query).collect()].concat());
}

/// All that a client sends, from its first byte.
pub fn protocol(input: &[u8]) {
    converse(input);
}

/// A byte that picks the options, one that sizes the messages, and the data.
pub fn copy(input: &[u8]) {
    let [options, piece_bytes, data @ ..] = input else { return };
    let options = COPY_OPTIONS[usize::from(*options) % COPY_OPTIONS.len()];
    let mut messages = vec![opening(), query(COPY_TABLE), query(&format!("COPY copied FROM STDIN ({options})"))];
    messages.extend(data.chunks(1 + usize::from(*piece_bytes)).map(|piece| message(b'd', &[piece])));
    messages.extend([message(b'c', &[]), query(&format!("COPY copied TO STDOUT ({options})"))]);
    converse(&messages.concat());
}
