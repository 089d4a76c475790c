//! Prepared statements, any number of which share a round trip.

use std::fmt::Display;
use std::io::{self, Write};

use crate::Connection;
use crate::client::{Body, report};

/// What one statement returned, as text. NULL is empty.
pub type Rows = Vec<Vec<String>>;

impl Connection {
    pub fn prepare(&mut self, name: &str, sql: &str) -> io::Result<()> {
        self.queue_message(b"P", &[name.as_bytes(), b"\0", sql.as_bytes(), b"\0\0\0"]);
        self.sync().map(drop)
    }

    /// Nothing is sent before [`sync`](Self::sync).
    pub fn queue(&mut self, name: &str, arguments: &[&dyn Display]) {
        let mut values = Vec::with_capacity(16 * arguments.len() + 2);
        values.extend((arguments.len() as u16).to_be_bytes());
        for argument in arguments {
            let start = values.len() + 4;
            write!(values, "\0\0\0\0{argument}").expect("memory takes any write");
            let length = (values.len() - start) as u32;
            values[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
        self.queue_message(b"B", &[b"\0", name.as_bytes(), b"\0\0\0", &values, b"\0\0"]);
        self.queue_message(b"E", &[b"\0\0\0\0\0"]);
    }

    /// Runs what has been queued, which must succeed, and gives the rows of each statement.
    pub fn sync(&mut self) -> io::Result<Vec<Rows>> {
        self.write(b"S", &[])?;
        let (mut answers, mut rows, mut failure) = (Vec::new(), Rows::new(), None);
        loop {
            let (kind, body) = self.read()?;
            let mut body = Body(&body);
            match kind {
                b'D' => rows.push((0..body.int(2)).map(|_| value(&mut body)).collect()),
                b'C' => answers.push(std::mem::take(&mut rows)),
                b'E' => failure = Some(io::Error::other(report(body).join("; "))),
                b'Z' => return failure.map_or(Ok(answers), Err),
                _ => {}
            }
        }
    }
}

fn value(body: &mut Body) -> String {
    let length = body.int(4).max(0);
    String::from_utf8_lossy(body.take(length as usize)).into_owned()
}
