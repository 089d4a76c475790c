//! COPY TO.

use std::sync::Arc;

use base::{Result, bail};
use executor::{Execution, Row, Sink};
use storage::LockMode;
use syntax::ast::{self, CopySubject, Expr, ExprKind, Ident, NamedOption, QualifiedName};
use types::{Env, TypeDef};

use crate::Host;
use crate::copy::delimited::write_field;
use crate::copy::format::{Format, FormatKind, Header};
use crate::copy::{CopyChannel, binary, copied_columns};

pub fn run(
    host: &mut dyn Host,
    subject: CopySubject,
    options: &[NamedOption],
    channel: &mut dyn CopyChannel,
) -> Result<u64> {
    let mut execution = loop {
        let before = host.catalog_txn().0.read_mark();
        let bound = match subject {
            CopySubject::Table { name, columns } => bind_table(host, name, columns)?,
            CopySubject::Query(statement) => binder::bind(host, &statement, binder::Parameters::None)?,
        };
        let mut execution = Execution::new(crate::statement::plan(host, bound)?)?;
        if execution.start(host, None, &[], before)? {
            break execution;
        }
    };
    let rows = send_rows(host, &mut execution, options, channel);
    execution.finish(host);
    rows
}

fn send_rows(
    host: &mut dyn Host,
    execution: &mut Execution,
    options: &[NamedOption],
    channel: &mut dyn CopyChannel,
) -> Result<u64> {
    let plan = Arc::clone(execution.plan());
    if !plan.returns_rows {
        bail!(FEATURE_NOT_SUPPORTED, "COPY query must have a RETURNING clause");
    }
    if plan.writes {
        crate::require_writable(host, &format!("{:?}", plan.kind).to_uppercase())?;
    }
    let names: Vec<_> = plan.columns.iter().map(|column| column.name.as_str()).collect();
    let format = Format::new(options, false, &names, host)?;
    let is_binary = format.kind == FormatKind::Binary;
    channel.begin_out(is_binary, names.len())?;

    let types = plan.columns.iter().map(|column| column.ty.def()).collect();
    let mut writer = Writer { channel, format, types, message: Vec::new(), value: Vec::new() };
    if is_binary {
        writer.message.extend(binary::HEADER);
    } else if writer.format.header == Header::Present {
        writer.header(&names, host)?;
    }
    let rows = execution.run(host, &mut writer, None)?.rows;
    if is_binary {
        writer.message.extend(binary::TRAILER.to_be_bytes());
        writer.send(host)?;
    }
    channel.end_out().map(|()| rows)
}

/// Binds `SELECT columns FROM table`.
fn bind_table(host: &mut dyn Host, name: QualifiedName, listed: &[Ident]) -> Result<ir::Statement> {
    let table = crate::object::find::open_table(host, &name, LockMode::Read)?;
    if table.view().is_some() || table.sequence().is_some() || table.is_partitioned() {
        return Err(base::error!(
            WRONG_OBJECT_TYPE,
            "cannot copy from \"{}\", which has no rows of its own",
            table.name
        )
        .hint("Try the COPY (SELECT ...) TO variant."));
    }
    let paths: Vec<_> =
        copied_columns(&table, listed)?.into_iter().map(|position| [table.columns[position].name.as_str()]).collect();
    let target =
        |path| ast::SelectItem { expr: Expr { kind: ExprKind::Column(path), offset: name.offset }, alias: None };
    let select = ast::Select {
        targets: &paths.iter().map(|path| target(path.as_slice())).collect::<Vec<_>>(),
        from: &[ast::FromItem::Table { table: &ast::TableRef { name, only: true, alias: None }, sample: None }],
        ..ast::Select::default()
    };
    binder::bind(
        host,
        &ast::Statement::Query(&ast::Query::of(ast::QueryBody::Select(&select))),
        binder::Parameters::None,
    )
}

struct Writer<'a> {
    channel: &'a mut dyn CopyChannel,
    format: Format<'a>,
    types: Vec<&'static TypeDef>,
    message: Vec<u8>,
    /// One value, before it is escaped or counted.
    value: Vec<u8>,
}

impl Writer<'_> {
    fn send(&mut self, env: &mut dyn executor::Host) -> Result<()> {
        if self.format.kind != FormatKind::Binary {
            self.format.encoding.encode_tail(0, &mut self.message)?;
        }
        self.channel.write(&self.message, env)?;
        self.message.clear();
        Ok(())
    }

    fn separate(&mut self, position: usize) {
        if position > 0 {
            self.message.push(self.format.delimiter);
        }
    }

    fn header(&mut self, names: &[&str], env: &mut dyn executor::Host) -> Result<()> {
        for (position, name) in names.iter().enumerate() {
            self.separate(position);
            write_field(name.as_bytes(), &self.format, false, &mut self.message);
        }
        self.message.push(b'\n');
        self.send(env)
    }

    fn binary_row(&mut self, row: Row<'_>) -> Result<()> {
        self.message.extend((row.len() as i16).to_be_bytes());
        for (value, def) in row.iter().zip(&self.types) {
            self.value.clear();
            let length = if value.is_null() {
                -1
            } else {
                self.format.encoding.send(def, value, &mut self.value)?;
                self.value.len() as i32
            };
            self.message.extend(length.to_be_bytes());
            self.message.extend_from_slice(&self.value);
        }
        Ok(())
    }

    fn delimited_row(&mut self, row: Row<'_>, env: &dyn Env) -> Result<()> {
        for (position, value) in row.iter().enumerate() {
            self.separate(position);
            if value.is_null() {
                self.message.extend_from_slice(self.format.null.as_bytes());
                continue;
            }
            self.value.clear();
            self.types[position].print(value, env, &mut self.value)?;
            write_field(&self.value, &self.format, self.format.force_quote[position], &mut self.message);
        }
        self.message.push(b'\n');
        Ok(())
    }
}

impl Sink for Writer<'_> {
    fn row(&mut self, row: Row<'_>, env: &mut dyn executor::Host) -> Result<()> {
        match self.format.kind {
            FormatKind::Binary => self.binary_row(row)?,
            FormatKind::Text | FormatKind::Csv => self.delimited_row(row, env)?,
        }
        self.send(env)
    }
}
