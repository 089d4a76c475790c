//! Shows a statement's replies.

use std::io::{self, BufWriter, Write};

use client::{Column, Reply};
use unicode_width::UnicodeWidthStr;

use crate::{one_line, print_error, table};

/// A longer result is shown as several tables, so that memory stays bounded.
const ROWS_AT_A_TIME: usize = 10_000;

#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    /// Values alone, between tabs.
    pub is_plain: bool,
    /// A line for each value.
    pub is_expanded: bool,
}

pub(super) struct Printer {
    out: BufWriter<io::Stdout>,
    style: Style,
    columns: Option<Vec<Column>>,
    rows: Vec<Vec<String>>,
    count: u64,
}

impl Printer {
    pub fn new(style: Style) -> Printer {
        Printer { out: BufWriter::new(io::stdout()), style, columns: None, rows: Vec::new(), count: 0 }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn show(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Columns(columns) => (self.columns, self.count) = (Some(columns), 0),
            Reply::Row(values) => {
                let cell = |value: Option<&[u8]>| one_line(&String::from_utf8_lossy(value.unwrap_or_default()));
                self.count += 1;
                self.show_row(values.into_iter().map(cell).collect())?;
            }
            Reply::Done(_) if self.style.is_plain => {}
            Reply::Done(_) if self.columns.is_some() => {
                if !self.style.is_expanded {
                    self.show_table()?;
                }
                self.columns = None;
                writeln!(self.out, "({} row{})", self.count, if self.count == 1 { "" } else { "s" })?;
            }
            Reply::Done(tag) => writeln!(self.out, "{}", one_line(&tag))?,
            Reply::CopyData(bytes) => {
                // The tag would pass for data.
                self.style.is_plain = true;
                self.out.write_all(bytes)?;
            }
            Reply::Notice(notice) => print_error(notice.severity.as_str(), &notice),
            Reply::Notification { channel, payload } => {
                eprintln!("{}", one_line(&format!("NOTIFY {channel}: {payload}")))
            }
            _ => {}
        }
        Ok(())
    }

    fn show_row(&mut self, cells: Vec<String>) -> io::Result<()> {
        if self.style.is_expanded {
            return self.show_record(&cells);
        } else if self.style.is_plain {
            return writeln!(self.out, "{}", cells.join("\t"));
        } else if self.rows.len() == ROWS_AT_A_TIME {
            self.show_table()?;
        }
        self.rows.push(cells);
        Ok(())
    }

    fn show_record(&mut self, cells: &[String]) -> io::Result<()> {
        let names = Vec::from_iter(self.columns.iter().flatten().map(|column| one_line(&column.name)));
        let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
        if !self.style.is_plain {
            writeln!(self.out, "-[ RECORD {} ]", self.count)?;
        }
        for (name, cell) in names.iter().zip(cells) {
            match self.style.is_plain {
                true => writeln!(self.out, "{name}\t{cell}")?,
                false => writeln!(self.out, "{name}{} | {cell}", " ".repeat(width - name.width()))?,
            }
        }
        Ok(())
    }

    fn show_table(&mut self) -> io::Result<()> {
        table::lines(self.columns.as_deref().unwrap_or_default(), &std::mem::take(&mut self.rows))
            .try_for_each(|line| writeln!(self.out, "{line}"))
    }
}
