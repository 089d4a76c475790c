//! A client that sends raw messages, and checks the exact order of the answers.

use std::io::{BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

pub const SYNC: &[u8] = b"S\0\0\0\x04";
pub const FLUSH: &[u8] = b"H\0\0\0\x04";
pub const COPY_DONE: &[u8] = b"c\0\0\0\x04";

pub fn packet(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn message(kind: u8, body: impl AsRef<[u8]>) -> Vec<u8> {
    [vec![kind], packet(body.as_ref())].concat()
}

/// `parameters` holds names and values, each followed by a zero byte.
pub fn startup(minor: u8, parameters: &str) -> Vec<u8> {
    packet(&[&[0, 3, 0, minor], parameters.as_bytes(), b"\0"].concat())
}

pub fn query(sql: &str) -> Vec<u8> {
    message(b'Q', format!("{sql}\0"))
}

pub fn parse(name: &str, sql: &str) -> Vec<u8> {
    message(b'P', format!("{name}\0{sql}\0\0\0"))
}

pub fn bind(portal: &str, statement: &str, arguments: &[&str]) -> Vec<u8> {
    let mut body = format!("{portal}\0{statement}\0\0\0").into_bytes();
    body.extend((arguments.len() as u16).to_be_bytes());
    for argument in arguments {
        body.extend((argument.len() as u32).to_be_bytes());
        body.extend(argument.bytes());
    }
    message(b'B', [&body[..], b"\0\0"].concat())
}

pub fn execute(portal: &str, max_rows: u32) -> Vec<u8> {
    message(b'E', [portal.as_bytes(), b"\0", &max_rows.to_be_bytes()].concat())
}

/// Parse, Bind and Execute.
pub fn statement(sql: &str) -> Vec<u8> {
    [parse("", sql), bind("", "", &[]), execute("", 0)].concat()
}

pub struct Peer {
    stream: BufReader<TcpStream>,
    /// The body of BackendKeyData.
    pub key: Vec<u8>,
}

impl Peer {
    pub fn open(port: u16) -> Peer {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Peer { stream: BufReader::new(stream), key: Vec::new() }
    }

    pub fn log_in(port: u16) -> Peer {
        let mut peer = Peer::open(port);
        peer.send(&[&startup(0, "user\0postgres\0")]);
        peer.await_ready();
        peer
    }

    pub fn await_ready(&mut self) {
        loop {
            match self.receive() {
                (summary, _) if summary == "ZI" => return,
                (summary, body) if summary == "K" => self.key = body,
                (summary, _) => assert!(summary.starts_with(['R', 'S']), "{summary}"),
            }
        }
    }

    pub fn send(&mut self, messages: &[&[u8]]) {
        self.stream.get_mut().write_all(&messages.concat()).unwrap();
    }

    pub fn read_byte(&mut self) -> Option<u8> {
        let mut byte = [0];
        self.stream.read_exact(&mut byte).ok().map(|()| byte[0])
    }

    /// The next message's body, and a summary: its type, with any SQLSTATE, status, first column or changed setting.
    pub fn receive(&mut self) -> (String, Vec<u8>) {
        let Some(kind) = self.read_byte() else { return ("closed".into(), Vec::new()) };
        let mut len = [0; 4];
        self.stream.read_exact(&mut len).unwrap();
        let mut body = vec![0; u32::from_be_bytes(len) as usize - 4];
        self.stream.read_exact(&mut body).unwrap();
        let mut strings = body.split(|&byte| byte == 0);
        let detail = match kind {
            b'E' | b'N' => strings.find_map(|field| field.strip_prefix(b"C")).unwrap(),
            b'S' => strings.nth(1).unwrap(),
            b'D' => &body[6..],
            b'Z' => &body,
            _ => &[],
        };
        (format!("{}{}", char::from(kind), String::from_utf8_lossy(detail)), body)
    }

    /// Returns the bodies of the answers.
    #[track_caller]
    pub fn expect(&mut self, messages: &[&[u8]], summaries: &str) -> Vec<Vec<u8>> {
        self.send(messages);
        let mut bodies = Vec::new();
        for wanted in summaries.split(' ') {
            let (summary, body) = self.receive();
            assert_eq!(summary, wanted, "message {} of {summaries:?}: {}", bodies.len() + 1, body.escape_ascii());
            bodies.push(body);
        }
        bodies
    }
}
