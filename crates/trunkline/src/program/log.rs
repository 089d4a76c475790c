//! The server's log: one line for each event, on standard error.

use std::fmt::{self, Write as _};
use std::io::Write as _;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tools::one_line;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn install(is_talkative: bool) {
    tracing::subscriber::set_global_default(Log(if is_talkative { Level::INFO } else { Level::WARN }))
        .expect("the log is installed once");
}

pub fn use_json(is_json: bool) {
    IS_JSON.store(is_json, Relaxed);
}

fn json_string(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() || "\"\\".contains(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

/// Spans are not used: they are thread-local, and tasks share threads.
struct Log(Level);

struct Line {
    text: String,
    is_json: bool,
}

impl Line {
    fn add(&mut self, field: &Field, value: &str, is_number: bool) {
        let _ = match (self.is_json, field.name()) {
            (true, name) if is_number => write!(self.text, ",\"{name}\":{value}"),
            (true, name) => write!(self.text, ",\"{name}\":{}", json_string(value)),
            (false, "message") => write!(self.text, " {}", one_line(value)),
            (false, name) if is_number => write!(self.text, " {name}={value}"),
            (false, name) => write!(self.text, " {name}={value:?}"),
        };
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, &format!("{value:?}"), false);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value, false);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, &value.to_string(), true);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, &value.to_string(), true);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, &value.to_string(), value.is_finite());
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= self.0
    }

    fn event(&self, event: &Event) {
        let (now, level, is_json) = (jiff::Timestamp::now(), event.metadata().level(), IS_JSON.load(Relaxed));
        let text = if is_json {
            format!("{{\"timestamp\":\"{now:.3}\",\"level\":\"{level}\"")
        } else {
            format!("{now:.3} {level}")
        };
        let mut line = Line { text, is_json };
        event.record(&mut line);
        let line = line.text + if is_json { "}\n" } else { "\n" };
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
