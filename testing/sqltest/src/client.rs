//! A client that shows what a server answers as lines of text. It shares no code with the server that it tests.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::str::FromStr;
use std::time::Duration;

/// A server that stays silent for this long has hung.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a statement is given to show that it does not wait. A slow machine cannot make a waiting one answer.
const GRACE: Duration = Duration::from_millis(250);
/// From here up, OIDs differ between servers: those of extensions, and of what a script makes.
const FIRST_UNSTABLE_OID: u32 = 10_000;
const PROTOCOL_3_0: u32 = 3 << 16;
/// COPY data goes out in pieces of this size, so that rows straddle messages.
const COPY_PIECE_BYTES: usize = 7;

#[rustfmt::skip]
const TYPE_NAMES: &[(u32, &str)] = &[
    (16, "bool"), (17, "bytea"), (18, "char"), (19, "name"), (20, "int8"), (21, "int2"), (23, "int4"), (25, "text"),
    (26, "oid"), (27, "tid"), (700, "float4"), (701, "float8"), (1000, "bool[]"), (1007, "int4[]"), (1009, "text[]"),
    (1016, "int8[]"), (1042, "bpchar"), (1043, "varchar"), (1082, "date"), (1114, "timestamp"), (1184, "timestamptz"),
    (1186, "interval"), (1231, "numeric[]"), (1700, "numeric"), (2205, "regclass"), (2206, "regtype"), (2249, "record"),
];

#[derive(Clone, Debug)]
pub struct Address {
    /// `host:port`
    pub server: String,
    pub user: String,
    pub database: String,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Address, &'static str> {
        let (_, rest) = url.split_once("://").ok_or("expected postgres://user@host:port/database")?;
        let (user, rest) = rest.split_once('@').unwrap_or(("postgres", rest));
        let (server, database) = rest.split_once('/').unwrap_or((rest, "postgres"));
        let port = if server.contains(':') { "" } else { ":5432" };
        Ok(Address { server: format!("{server}{port}"), user: user.to_owned(), database: database.to_owned() })
    }
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    unsent: Vec<u8>,
    in_transaction: bool,
}

impl Connection {
    pub fn open(address: &Address) -> io::Result<Connection> {
        let stream = TcpStream::connect(&address.server)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let Address { user, database, .. } = address;
        let settings = format!("user\0{user}\0database\0{database}\0TimeZone\0UTC\0\0");
        let mut connection = Connection { stream: BufReader::new(stream), unsent: Vec::new(), in_transaction: false };
        connection.write(b"", &[&PROTOCOL_3_0.to_be_bytes(), settings.as_bytes()])?;
        loop {
            match connection.read()? {
                (b'Z', _) => return Ok(connection),
                (b'E', body) => return Err(io::Error::other(report(Body(&body)).join("; "))),
                (b'R', body) if body != [0; 4] => return Err(io::Error::other("the server asks for a password")),
                _ => {}
            }
        }
    }

    /// Lets statements take any time.
    pub fn be_patient(&mut self) -> io::Result<()> {
        self.stream.get_ref().set_read_timeout(None)
    }

    /// Runs a statement that must succeed.
    pub fn require(&mut self, sql: &str) -> io::Result<()> {
        self.query(sql).map(drop)
    }

    /// Runs a statement that must succeed, and returns its answer: a line for the columns, one for each row, and the tag.
    pub fn query(&mut self, sql: &str) -> io::Result<Vec<String>> {
        self.send(sql, None)?;
        self.successful_answer()
    }

    /// Runs a statement that may fail, and returns its answer, with any notices and error. Parameters make it use the
    /// extended protocol.
    pub fn attempt(&mut self, sql: &str, parameters: Option<&[String]>, copy_data: &str) -> io::Result<Vec<String>> {
        self.send(sql, parameters)?;
        self.answer(copy_data)
    }

    /// Whether a transaction block was open after the last answer.
    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    fn successful_answer(&mut self) -> io::Result<Vec<String>> {
        let lines = self.answer("")?;
        match lines.iter().find(|line| line.starts_with("ERROR")) {
            Some(error) => Err(io::Error::other(error.clone())),
            None => Ok(lines),
        }
    }

    /// On PostgreSQL, makes a database that behaves as a new Trunkline does, with or without an ICU locale.
    pub fn create_database(&mut self, name: &str, icu_locale: Option<&str>) -> io::Result<()> {
        let locale =
            icu_locale.map_or("builtin BUILTIN_LOCALE 'C.UTF-8'".into(), |it| format!("icu ICU_LOCALE '{it}'"));
        self.require(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING UTF8 LOCALE_PROVIDER {locale}"))
    }

    /// Runs a COPY FROM STDIN that must succeed.
    pub fn copy(&mut self, sql: &str, data: &[u8]) -> io::Result<()> {
        self.send(sql, None)?;
        if let (b'E', body) = self.read()? {
            return Err(io::Error::other(report(Body(&body)).join("; ")));
        }
        data.chunks(1 << 16).try_for_each(|piece| self.write(b"d", &[piece]))?;
        self.write(b"c", &[])?;
        self.successful_answer().map(drop)
    }

    pub(crate) fn send(&mut self, sql: &str, parameters: Option<&[String]>) -> io::Result<()> {
        let Some(parameters) = parameters else { return self.write(b"Q", &[sql.as_bytes(), b"\0"]) };
        let mut values = Vec::from((parameters.len() as u16).to_be_bytes());
        for value in parameters {
            let (length, bytes) = if value == "NULL" { (-1, "") } else { (value.len() as i32, value.as_str()) };
            values.extend(length.to_be_bytes().into_iter().chain(bytes.bytes()));
        }
        self.write(b"P", &[b"\0", sql.as_bytes(), b"\0\0\0"])?;
        self.write(b"D", &[b"S\0"])?;
        self.write(b"B", &[b"\0\0\0\0", &values, b"\0\0"])?;
        self.write(b"E", &[b"\0\0\0\0\0"])?;
        self.write(b"S", &[])
    }

    pub(crate) fn stays_silent(&mut self) -> io::Result<bool> {
        self.stream.get_ref().set_read_timeout(Some(GRACE))?;
        let arrival = self.stream.fill_buf().map(drop);
        self.stream.get_ref().set_read_timeout(Some(PATIENCE))?;
        match arrival {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => Ok(true),
            other => other.map(|()| false),
        }
    }

    /// Reads until the server is ready again. Columns and rows are left out if an error follows them, since how many
    /// come first is up to the server.
    pub(crate) fn answer(&mut self, copy_data: &str) -> io::Result<Vec<String>> {
        let (mut lines, mut result) = (Vec::new(), Vec::new());
        loop {
            let (kind, body) = self.read()?;
            let mut body = Body(&body);
            match kind {
                b't' => lines.push(format!("parameters: {}", body.list(|body| type_name(body.int(4), -1)))),
                b'T' => result.push(body.list(column)),
                b'D' => result.push(body.list(|body| match body.int(4) {
                    -1 => "NULL".to_owned(),
                    length => show(body.take(length as usize)),
                })),
                b'd' => result.push(show(body.0.strip_suffix(b"\n").unwrap_or(body.0))),
                b'C' => lines.extend(result.drain(..).chain([body.string()])),
                b'E' | b'N' => lines.extend(report(body)),
                b'G' => {
                    for piece in copy_data.as_bytes().chunks(COPY_PIECE_BYTES) {
                        self.queue_message(b"d", &[piece]);
                    }
                    self.write(b"c", &[])?;
                }
                b'Z' => {
                    self.in_transaction = body.0 != b"I";
                    return Ok(lines.iter().map(|line| line.replace('\n', "\\n").trim_end().to_owned()).collect());
                }
                _ => {}
            }
        }
    }

    pub(crate) fn queue_message(&mut self, kind: &[u8], parts: &[&[u8]]) {
        let length = 4 + parts.iter().map(|part| part.len() as u32).sum::<u32>();
        for part in [kind, &length.to_be_bytes()].iter().chain(parts) {
            self.unsent.extend_from_slice(part);
        }
    }

    /// Sends a message, after any that are queued.
    pub(crate) fn write(&mut self, kind: &[u8], parts: &[&[u8]]) -> io::Result<()> {
        self.queue_message(kind, parts);
        self.stream.get_mut().write_all(self.unsent.drain(..).as_slice())
    }

    pub(crate) fn read(&mut self) -> io::Result<(u8, Vec<u8>)> {
        let mut header = [0; 5];
        self.stream.read_exact(&mut header)?;
        let mut body = vec![0; Body(&header[1..]).int(4) as usize - 4];
        self.stream.read_exact(&mut body)?;
        Ok((header[0], body))
    }
}

/// Panics if the message is cut short, which fails the test.
pub(crate) struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn take(&mut self, length: usize) -> &'a [u8] {
        self.0.split_off(..length).expect("a whole message")
    }

    pub fn int(&mut self, bytes: usize) -> i32 {
        self.take(bytes).iter().fold(0, |value, &byte| value << 8 | i32::from(byte))
    }

    fn string(&mut self) -> String {
        let length = self.0.iter().position(|&byte| byte == 0).expect("a terminated string");
        show(&self.take(length + 1)[..length])
    }

    /// A count, and that many items.
    fn list(&mut self, item: impl Fn(&mut Self) -> String) -> String {
        (0..self.int(2)).map(|_| item(self)).collect::<Vec<_>>().join(" | ")
    }
}

fn show(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains(['\0', '\r']) => text.to_owned(),
        _ => bytes.escape_ascii().to_string(),
    }
}

fn type_name(oid: i32, modifier: i32) -> String {
    let name = TYPE_NAMES.iter().find(|&&(known, _)| known == oid as u32);
    let name = name.map_or_else(|| oid.to_string(), |(_, name)| (*name).to_owned());
    let name = if oid as u32 >= FIRST_UNSTABLE_OID { "own".to_owned() } else { name };
    if modifier < 0 { name } else { format!("{name}/{modifier}") }
}

fn column(body: &mut Body) -> String {
    let (name, _table, _number, oid) = (body.string(), body.int(4), body.int(2), body.int(4));
    let (_length, modifier, _format) = (body.int(2), body.int(4), body.int(2));
    format!("{name} {}", type_name(oid, modifier))
}

/// An error or a notice, and the context that COPY gives it.
pub(crate) fn report(mut body: Body) -> Vec<String> {
    let mut fields = Vec::new();
    while let code @ 1.. = body.take(1)[0] {
        fields.push((code, body.string()));
    }
    let field = |wanted| fields.iter().find(|(code, _)| *code == wanted).map(|(_, text)| text.as_str());
    let [severity, code, message] = b"SCM".map(|code| field(code).unwrap_or_default());
    let position = field(b'P').map(|position| format!(" at {position}")).unwrap_or_default();
    let context = field(b'W').filter(|context| context.starts_with("COPY")).map(str::to_owned);
    [format!("{severity} {code}{position}: {message}")].into_iter().chain(context).collect()
}
