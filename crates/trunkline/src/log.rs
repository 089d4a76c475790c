//! The server's log: one line for each event, on standard error.

use std::fmt::{self, Write as _};
use std::io::Write as _;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

pub fn install() {
    tracing::subscriber::set_global_default(Log).expect("the log is installed once");
}

/// Escapes control characters, so that no text can forge a line.
pub fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Spans are not used: they are thread-local, and tasks share threads.
struct Log;

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO
    }

    fn event(&self, event: &Event) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ =
                if field.name() == "message" { write!(text, " {value:?}") } else { write!(text, " {field}={value:?}") };
        });
        let line = format!("{:.3} {}{}\n", jiff::Timestamp::now(), event.metadata().level(), one_line(&text));
        // There is nowhere left to report a failure to.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
