//! The data of COPY, and `\copy`, which keeps that in a file on the client's machine.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};

use base::{Error, Result, error};
use client::Connection;
use syntax::{Lexer, TokenKind};

use super::Input;
use super::encoding::ScriptEncoding;

const CHUNK_BYTES: usize = 64 << 10;

/// With neither, data comes from the script and goes to standard output.
#[derive(Default)]
pub(super) struct Files {
    pub source: Option<Box<dyn BufRead>>,
    pub target: Option<Target>,
}

pub(super) struct Target {
    name: String,
    /// Opened at the first row, so that a statement which fails leaves the file as it was.
    file: Option<BufWriter<File>>,
}

impl Target {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.with_file(|file| file.write_all(bytes))
    }

    pub fn close(mut self) -> Result<()> {
        self.with_file(BufWriter::flush)
    }

    fn with_file(&mut self, work: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        let done = match &mut self.file {
            Some(file) => work(file),
            none => File::create(&self.name).and_then(|file| work(none.insert(BufWriter::new(file)))),
        };
        done.map_err(|cause| Error::io(format_args!("write \"{}\"", self.name), &cause))
    }
}

/// Each token's text and its end.
fn words(sql: &str) -> impl Iterator<Item = (&str, usize)> {
    let mut lexer = Lexer::new(sql);
    let tokens = std::iter::from_fn(move || Some(lexer.next_token()).filter(|token| token.kind != TokenKind::End));
    tokens.map(|token| (token.text(sql), token.end as usize))
}

/// Turns what follows `\copy` into a statement, and opens its file.
pub(super) fn translate(line: &str) -> Result<(String, Files)> {
    let malformed = || error!(SYNTAX_ERROR, r"expected \copy TABLE FROM FILE, or \copy TABLE TO FILE");
    let mut depth = 0;
    let is_direction = |&(word, _): &(&str, usize)| {
        depth += i32::from(word == "(") - i32::from(word == ")");
        depth == 0 && ["from", "to"].iter().any(|direction| word.eq_ignore_ascii_case(direction))
    };
    let (direction, end) = words(line).find(is_direction).ok_or_else(malformed)?;
    let (subject, rest) = (&line[..end], line[end..].trim_start());
    let is_quoted = rest.starts_with('\'');
    let len = if is_quoted { words(rest).next().map(|(_, end)| end) } else { rest.find([' ', '\t', ';']) };
    let (word, options) = rest.split_at(len.unwrap_or(rest.len()));
    let name = match word.strip_prefix('\'') {
        Some(quoted) => quoted.strip_suffix('\'').ok_or_else(malformed)?.replace("''", "'"),
        None => word.to_owned(),
    };
    let name = match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(within), Some(home)) => home.join(within).display().to_string(),
        _ => name,
    };
    let (mut files, is_from) = (Files::default(), direction.eq_ignore_ascii_case("from"));
    match &*word.to_ascii_lowercase() {
        "" => return Err(malformed()),
        "program" => return Err(Error::unsupported("running a program from the shell")),
        "stdin" | "stdout" | "pstdout" => {}
        "pstdin" => files.source = Some(Box::new(BufReader::new(io::stdin()))),
        _ if is_from => {
            let file = File::open(&name).map_err(|cause| Error::io(format_args!("open \"{name}\""), &cause))?;
            files.source = Some(Box::new(BufReader::new(file)));
        }
        _ => files.target = Some(Target { name, file: None }),
    }
    Ok((format!("COPY {subject} {} {options}", if is_from { "STDIN" } else { "STDOUT" }), files))
}

/// Whether a COPY names its own encoding or is binary. Its data must then pass unconverted.
pub(super) fn states_its_encoding(sql: &str) -> bool {
    let is = |word: &str, options: [&str; 2]| options.iter().any(|it| word.trim_matches('\'').eq_ignore_ascii_case(it));
    words(sql).next().is_some_and(|(first, _)| first.eq_ignore_ascii_case("copy"))
        && words(sql)
            .skip_while(|(word, _)| !is(word, ["stdin", "stdout"]))
            .any(|(word, _)| is(word, ["encoding", "binary"]))
}

/// Sends a whole file, or else the script's lines up to `\.`. After a failure those are still read, since they are no SQL.
pub(super) fn feed(
    server: &mut Connection,
    script: &mut Input,
    mut file: Option<Box<dyn BufRead>>,
    encoding: ScriptEncoding,
) -> Result<()> {
    let (mut chunk, mut outcome) = (Vec::new(), Ok(()));
    loop {
        let start = chunk.len();
        let has_more = match &mut file {
            Some(file) => file.read_until(b'\n', &mut chunk).map_err(|cause| Error::io("read the file", &cause))? > 0,
            None => {
                script.read_line("copy> ", &mut chunk)? && !matches!(&chunk[start..], b"\\." | b"\\.\n" | b"\\.\r\n")
            }
        };
        if !has_more {
            chunk.truncate(start);
        }
        if !has_more || chunk.len() >= CHUNK_BYTES {
            outcome = outcome.and_then(|()| match encoding.converts() {
                true => server.send_copy_data(encoding.decode(&chunk)?.as_bytes()),
                false => server.send_copy_data(&chunk),
            });
            chunk.clear();
        }
        if !has_more {
            return outcome;
        }
    }
}
