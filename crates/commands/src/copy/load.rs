//! COPY FROM.

use std::sync::Arc;

use base::{Error, Result, SqlState, bail};
use executor::Loader;
use storage::LockMode;
use syntax::ast::{CopyStatement, Ident, QualifiedName};
use types::{TypeDef, Value};

use crate::Host;
use crate::copy::binary::Field;
use crate::copy::completion::RowCompleter;
use crate::copy::delimited::Fields;
use crate::copy::format::{Format, FormatKind, Header, Verbosity};
use crate::copy::lines::LineFinder;
use crate::copy::{CopyChannel, advice, bad_data, binary, copied_columns};

const MAX_ROW_BYTES: usize = 1 << 30;
/// How much of a bad line or value an error shows.
const SHOWN_BYTES: usize = 100;

pub fn run(
    host: &mut dyn Host,
    name: &QualifiedName,
    listed: &[Ident],
    statement: &CopyStatement,
    channel: &mut dyn CopyChannel,
) -> Result<u64> {
    let table = crate::object::find::open_table(host, name, LockMode::RowExclusive)?;
    if !table.has_row_triggers(catalog::Timing::InsteadOf, catalog::Event::Insert) {
        crate::object::find::open_stored_table(host, name, LockMode::RowExclusive)?;
    }
    if table.materialized.is_some() {
        bail!(WRONG_OBJECT_TYPE, "cannot copy to materialized view \"{}\"", table.name);
    }
    match statement.options.iter().find(|option| option.name.name == "freeze") {
        Some(freeze) if freeze.boolean()? => crate::index::trees::with_freeze(host, &table, |host| {
            load(host, Arc::clone(&table), listed, statement, channel)
        }),
        _ => load(host, table, listed, statement, channel),
    }
}

fn load(
    host: &mut dyn Host,
    table: Arc<catalog::Table>,
    listed: &[Ident],
    statement: &CopyStatement,
    channel: &mut dyn CopyChannel,
) -> Result<u64> {
    let positions = copied_columns(&table, listed)?;
    if !table.persistence.is_temporary() {
        crate::require_writable(host, "COPY FROM")?;
    }
    let columns = positions.iter().map(|&position| &table.columns[position]);
    let columns: Vec<_> = columns
        .map(|column| Column {
            name: &column.name,
            def: column.ty.def(),
            typmod: column.ty.typmod,
            has_default: column.default.is_some(),
        })
        .collect();
    let format =
        Format::new(statement.options, true, &columns.iter().map(|column| column.name).collect::<Vec<_>>(), host)?;
    // The filter sees the defaults of the columns that the data lacks, so those are computed here.
    let unlisted =
        copied_columns(&table, &[])?.into_iter().filter(|it| statement.filter.is_some() && !positions.contains(it));
    let supplied: Vec<_> = positions.iter().copied().chain(unlisted).collect();
    let computes = statement.filter.is_some() || format.default.is_some();
    let completion = computes.then(|| RowCompleter::new(host, &table, &supplied, statement.filter)).transpose()?;
    let insert = binder::bind_load(host, Arc::clone(&table), &supplied)?;
    let plan = crate::statement::plan(host, insert)?;
    let mut load = CopyFrom {
        loader: Loader::new(host, plan)?,
        host,
        values: vec![Value::Null; supplied.len()],
        completion,
        rejected: 0,
        columns,
        place: InputPosition { table: &table.name, line: 1 },
        finder: LineFinder::new(&format),
        fields: Fields::default(),
        stage: if format.kind == FormatKind::Binary || format.header != Header::Absent {
            LoadState::Header
        } else {
            LoadState::Rows
        },
        format,
    };

    channel.begin_in(load.format.kind == FormatKind::Binary, positions.len())?;
    let mut pending = Vec::new();
    while let Some(data) = channel.read().map_err(|error| load.place.in_line(error))? {
        pending.extend_from_slice(data);
        let used = load.consume(&pending, false)?;
        pending.drain(..used);
        if pending.len() > MAX_ROW_BYTES {
            bail!(PROGRAM_LIMIT_EXCEEDED, "a row of COPY data is longer than {MAX_ROW_BYTES} bytes");
        }
    }
    load.consume(&pending, true)?;
    if load.rejected > 0 && load.format.verbosity != Verbosity::Silent {
        let rows = if load.rejected == 1 { "1 row was".to_owned() } else { format!("{} rows were", load.rejected) };
        crate::send_notice(
            load.host,
            base::error!(SUCCESSFUL_COMPLETION, "{rows} skipped due to data type incompatibility"),
        );
    }
    load.loader.finish(load.host)
}

struct Column<'a> {
    name: &'a str,
    def: &'static TypeDef,
    typmod: i32,
    has_default: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LoadState {
    Header,
    Rows,
    /// The data has marked its own end.
    Done,
}

struct CopyFrom<'a> {
    host: &'a mut dyn Host,
    loader: Loader,
    format: Format<'a>,
    columns: Vec<Column<'a>>,
    /// The row being read.
    values: Vec<Value>,
    completion: Option<RowCompleter>,
    rejected: u64,
    place: InputPosition<'a>,
    finder: LineFinder,
    fields: Fields,
    stage: LoadState,
}

impl CopyFrom<'_> {
    /// Loads the whole rows that `data` starts with, and returns their length.
    fn consume(&mut self, data: &[u8], is_last: bool) -> Result<usize> {
        if self.format.kind == FormatKind::Binary {
            self.consume_binary(data, is_last)
        } else {
            self.consume_lines(data, is_last)
        }
    }

    fn consume_lines(&mut self, data: &[u8], is_last: bool) -> Result<usize> {
        let mut used = 0;
        while self.stage != LoadState::Done {
            let found = self.finder.find(&data[used..], is_last).map_err(|error| self.place.in_line(error))?;
            let Some(line) = found else { return Ok(used) };
            let bytes = &data[used..][..line.content];
            let decoded = (self.format.encoding.decode(bytes))
                .map_err(|error| self.place.in_line(advice::about_encoding(error, bytes)))?;
            let mut text = &*decoded;
            if self.place.line == 1 {
                text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
            }
            self.place.line += std::mem::take(&mut self.finder.inner_breaks);
            match self.stage {
                _ if text == "\\." && self.format.kind == FormatKind::Text => self.stage = LoadState::Done,
                LoadState::Header => {
                    self.header(text).map_err(|error| self.advise(self.place.in_text(error, text), text))?
                }
                _ => self.line(text).map_err(|error| self.advise(error, text))?,
            }
            self.place.line += 1;
            used += line.whole;
        }
        Ok(data.len())
    }

    fn header(&mut self, line: &str) -> Result<()> {
        self.stage = LoadState::Rows;
        if self.format.header != Header::Match {
            return Ok(());
        }
        self.fields.split(line, &self.format, usize::MAX)?;
        let (names, expected) = (self.fields.values(line), self.columns.len());
        if names.len() != expected {
            return Err(bad_data(format!(
                "wrong number of fields in header line: got {}, expected {expected}",
                names.len()
            )));
        }
        for (number, (name, column)) in (1..).zip(names.zip(&self.columns)) {
            let got = match name {
                Some(name) if name == column.name => continue,
                Some(name) => format!("\"{name}\""),
                None => format!("null value (\"{}\")", self.format.null),
            };
            return Err(bad_data(format!(
                "column name mismatch in header line field {number}: got {got}, expected \"{}\"",
                column.name
            )));
        }
        Ok(())
    }

    fn line(&mut self, line: &str) -> Result<()> {
        let place = self.place;
        self.fields.split(line, &self.format, self.columns.len()).map_err(|error| place.in_text(error, line))?;
        let mut fields = self.fields.values(line);
        if fields.len() > self.columns.len() && !(self.columns.is_empty() && line.is_empty()) {
            return Err(place.in_text(bad_data("extra data after last expected column"), line));
        }
        let mut refusal = None;
        for (index, (column, value)) in self.columns.iter().zip(&mut self.values).enumerate() {
            let Some(field) = fields.next() else {
                return Err(place.in_text(bad_data(format!("missing data for column \"{}\"", column.name)), line));
            };
            let read = match (field, &mut self.completion) {
                (Some(text), _) => column
                    .def
                    .parse_into(text, self.host, value)
                    .and_then(|()| column.def.apply_typmod(value, column.typmod, false)),
                (None, Some(_)) if self.fields.defaults.contains(&index) && !column.has_default => {
                    return Err(place.in_text(bad_data("unexpected default marker in COPY data"), line));
                }
                (None, Some(completion)) if self.fields.defaults.contains(&index) => {
                    completion.default(self.host, index).map(|it| *value = it)
                }
                (None, _) => {
                    *value = Value::Null;
                    Ok(())
                }
            };
            if let Err(error) = read.and_then(|()| column.def.check_domains(value, self.host)) {
                refusal = Some(place.in_column(error, column, field));
                break;
            }
        }
        drop(fields);
        match refusal {
            Some(error) => self.reject(error),
            None => self.insert(|error| place.in_text(error, line)),
        }
    }

    /// Leaves out a row with a bad value, if the statement allows that.
    #[cold]
    fn reject(&mut self, error: Error) -> Result<()> {
        let is_bad_value = ["22", "23"].iter().any(|class| error.code.as_str().starts_with(class));
        let (Some(limit), true) = (self.format.reject_limit, is_bad_value) else { return Err(error) };
        self.rejected += 1;
        if self.rejected > limit {
            let mut excess = base::error!(
                INVALID_TEXT_REPRESENTATION,
                "skipped more than REJECT_LIMIT ({limit}) rows due to data type incompatibility"
            );
            excess.context.clone_from(&error.context);
            return Err(excess);
        } else if self.format.verbosity == Verbosity::Each {
            let notice =
                base::error!(SUCCESSFUL_COMPLETION, "skipping row at line {}: {}", self.place.line, error.message);
            crate::send_notice(self.host, notice);
        }
        Ok(())
    }

    #[cold]
    fn advise(&self, error: Error, line: &str) -> Error {
        let names: Vec<_> = self.columns.iter().map(|column| column.name).collect();
        advice::about_line(error, line, self.place.line, &self.format, &names)
    }

    fn insert(&mut self, locate: impl FnOnce(Error) -> Error) -> Result<()> {
        if let Some(completion) = &mut self.completion
            && !completion.finish(self.host, &mut self.values, self.columns.len())?
        {
            return Ok(());
        }
        // Keys are inserted a batch at a time, so a duplicate need not be in the current line.
        let is_about_batch = |error: &Error| error.code == SqlState::UNIQUE_VIOLATION;
        self.loader
            .insert(self.host, &mut self.values)
            .map_err(|error| if is_about_batch(&error) { error } else { locate(error) })
    }

    fn consume_binary(&mut self, data: &[u8], is_last: bool) -> Result<usize> {
        let mut rest = data;
        if self.stage == LoadState::Header {
            match binary::header_length(data)? {
                Some(length) => (rest, self.stage) = (&data[length..], LoadState::Rows),
                None if is_last => return Err(bad_data("COPY file signature not recognized")),
                None => return Ok(0),
            }
        }
        while self.stage == LoadState::Rows && self.binary_row(&mut rest)? {}
        let problem = match self.stage {
            LoadState::Done if !rest.is_empty() => "received copy data after EOF marker",
            LoadState::Rows if !rest.is_empty() && is_last => "unexpected EOF in COPY data",
            _ => return Ok(data.len() - rest.len()),
        };
        Err(self.place.in_line(bad_data(problem)))
    }

    /// Takes one row, or the trailer. Returns whether it was all there.
    fn binary_row(&mut self, data: &mut &[u8]) -> Result<bool> {
        let (mut rest, place, expected) = (*data, self.place, self.columns.len());
        match binary::take_i16(&mut rest) {
            None => return Ok(false),
            Some(binary::TRAILER) => self.stage = LoadState::Done,
            Some(count) if count as usize != expected => {
                return Err(place.in_line(bad_data(format!("row field count is {count}, expected {expected}"))));
            }
            Some(_) if !binary::has_fields(rest, expected).map_err(|error| place.in_line(error))? => return Ok(false),
            Some(_) => {
                for (column, value) in self.columns.iter().zip(&mut self.values) {
                    let read = match binary::take_field(&mut rest)? {
                        Field::Value(bytes) => (self.format.encoding.receive_into(column.def, bytes, value))
                            .and_then(|()| column.def.apply_typmod(value, column.typmod, false)),
                        Field::Null | Field::Incomplete => {
                            *value = Value::Null;
                            Ok(())
                        }
                    };
                    read.and_then(|()| column.def.check_domains(value, self.host))
                        .map_err(|error| place.in_column(error, column, None))?;
                }
                self.insert(|error| place.in_line(error))?;
                self.place.line += 1;
            }
        }
        *data = rest;
        Ok(true)
    }
}

/// Where in the data an error happened.
#[derive(Clone, Copy)]
struct InputPosition<'a> {
    table: &'a str,
    line: u64,
}

impl InputPosition<'_> {
    #[cold]
    fn locate(self, error: Error, column: Option<&Column>, text: Option<&str>) -> Error {
        let mut context = format!("COPY {}, line {}", self.table, self.line);
        context.extend(column.map(|column| format!(", column {}", column.name)));
        context.extend(text.map(|text| {
            let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
            format!(": \"{shown}{}\"", if shown.len() < text.len() { "..." } else { "" })
        }));
        error.context(context)
    }

    fn in_line(self, error: Error) -> Error {
        self.locate(error, None, None)
    }

    fn in_text(self, error: Error, line: &str) -> Error {
        self.locate(error, None, Some(line))
    }

    fn in_column(self, error: Error, column: &Column, value: Option<&str>) -> Error {
        self.locate(error, Some(column), value)
    }
}
