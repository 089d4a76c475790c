//! The program's commands that are clients of a server: the shell, the import and the live monitor.

pub mod import;
mod script;
pub mod shell;
mod table;
pub mod top;

use std::io::Write;

use base::{Error, Result};

/// Escapes control characters, so that no text can forge a line or drive a terminal.
pub fn one_line(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut line, c| {
        if c.is_control() {
            line.extend(c.escape_default())
        } else {
            line.push(c)
        }
        line
    })
}

/// Writes a line to standard output.
pub fn say(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{}", one_line(line)).map_err(output_failed)
}

/// Writes an error or a notice, with all its parts, to standard error.
pub fn print_error(prefix: &str, error: &Error) {
    eprintln!("{prefix}: {}", one_line(&error.message));
    for (label, text) in [("DETAIL", &error.detail), ("HINT", &error.hint), ("CONTEXT", &error.context)] {
        for line in text.iter().flat_map(|text| text.lines()) {
            eprintln!("{label}: {}", one_line(line));
        }
    }
}

fn output_failed(cause: std::io::Error) -> Error {
    Error::io("write the output", &cause).severity(base::Severity::Fatal)
}
