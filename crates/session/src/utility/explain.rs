//! EXPLAIN.

use std::time::{Duration, Instant};

use base::{Error, Result, bail, error};
use binder::Parameters;
use executor::{Discard, Execution, Row, Sink};
use planner::{ExplainOptions, Format, Markup, Measures, Serialization};
use syntax::ast::{self, NamedOption, OptionValue};
use types::{Type, TypeDef};

use crate::context::Context;
use crate::plans::PlanKey;
use crate::protocol::client::{Column, Columns};
use crate::protocol::outcome::StartedStatement;

/// What these would add is not tracked, so they add nothing. Clients ask for them along with ANALYZE.
const SILENT_SWITCHES: &[&str] = &["memory", "settings", "wal"];
const FORMATS: [(&str, Format); 4] = [
    ("text", Format::Text),
    ("json", Format::Document(Markup::Json)),
    ("xml", Format::Document(Markup::Xml)),
    ("yaml", Format::Document(Markup::Yaml)),
];
const SERIALIZATIONS: [(&str, Option<&str>); 4] =
    [("off", None), ("none", None), ("text", Some("text")), ("binary", Some("binary"))];

struct Request {
    format: Format,
    analyze: bool,
    generic: bool,
    costs: bool,
    verbose: bool,
    timing: Option<bool>,
    buffers: bool,
    summary: Option<bool>,
    serialize: Option<&'static str>,
}

impl Request {
    fn of(options: &[NamedOption]) -> Result<Request> {
        let (analyze, generic, verbose, timing, summary, serialize) = Default::default();
        let mut request = Request {
            format: Format::Text,
            analyze,
            generic,
            costs: true,
            verbose,
            timing,
            buffers: true,
            summary,
            serialize,
        };
        for option in options {
            let ast::Ident { name, offset } = option.name;
            match name {
                "analyze" => request.analyze = option.boolean()?,
                "costs" => request.costs = option.boolean()?,
                "verbose" => request.verbose = option.boolean()?,
                "timing" => request.timing = Some(option.boolean()?),
                "buffers" => request.buffers = option.boolean()?,
                "summary" => request.summary = Some(option.boolean()?),
                "format" => request.format = one_of(option, &FORMATS)?,
                "generic_plan" => request.generic = option.boolean()?,
                "serialize" if option.value == OptionValue::Absent => request.serialize = Some("text"),
                "serialize" => request.serialize = one_of(option, &SERIALIZATIONS)?,
                _ if SILENT_SWITCHES.contains(&name) => _ = option.boolean()?,
                _ => return Err(error!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\"").at(offset)),
            }
        }
        if request.timing == Some(true) && !request.analyze {
            bail!(INVALID_PARAMETER_VALUE, "EXPLAIN option TIMING requires ANALYZE");
        } else if request.serialize.is_some() && !request.analyze {
            bail!(INVALID_PARAMETER_VALUE, "EXPLAIN option SERIALIZE requires ANALYZE");
        } else if request.generic && request.analyze {
            bail!(INVALID_PARAMETER_VALUE, "EXPLAIN options ANALYZE and GENERIC_PLAN cannot be used together");
        }
        Ok(request)
    }
}

fn one_of<T: Copy>(option: &NamedOption, choices: &[(&str, T)]) -> Result<T> {
    let (word, ast::Ident { name, offset }) = (option.text()?, option.name);
    choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(word)).map(|choice| choice.1).ok_or_else(|| {
        error!(INVALID_PARAMETER_VALUE, "unrecognized value for EXPLAIN option \"{name}\": \"{word}\"").at(offset)
    })
}

/// Puts rows into the form that a client would get, and keeps only what that took.
struct Serializer {
    columns: Vec<&'static TypeDef>,
    buffer: Vec<u8>,
    total: Serialization,
}

impl Sink for Serializer {
    fn row(&mut self, row: Row<'_>, env: &mut dyn executor::Host) -> Result<()> {
        let start = Instant::now();
        self.buffer.clear();
        for (value, def) in row.iter().zip(&self.columns).filter(|(value, _)| !value.is_null()) {
            match self.total.format {
                "binary" => def.send(value, &mut self.buffer)?,
                _ => def.print(value, env, &mut self.buffer)?,
            }
        }
        // A row also has its count of columns, and the length of each.
        self.total.bytes += size_of::<i16>() + self.columns.len() * size_of::<i32>() + self.buffer.len();
        self.total.time += start.elapsed();
        Ok(())
    }
}

pub(crate) fn is_generic(options: &[NamedOption]) -> bool {
    Request::of(options).is_ok_and(|request| request.generic)
}

pub(crate) fn columns(options: &[NamedOption]) -> Result<Columns> {
    let ty = if Request::of(options)?.format == Format::Document(Markup::Json) { Type::JSON } else { Type::TEXT };
    Ok(Some([Column::new("QUERY PLAN", ty)].into()))
}

impl Context {
    pub(crate) fn explain(&mut self, options: &[NamedOption], statement: &ast::Statement) -> Result<StartedStatement> {
        let Request { format, analyze, generic, costs, verbose, timing, buffers, summary, serialize } =
            Request::of(options)?;
        if let ast::Statement::Unsupported(what) = statement {
            return Err(Error::unsupported(what));
        }
        let statement = match statement {
            ast::Statement::Command(ast::Command::CreateTableAs(create)) if !analyze => &create.source,
            ast::Statement::Declare(declare) => &ast::Statement::Query(declare.query),
            ast::Statement::Command(_) => return Err(Error::unsupported("EXPLAIN of this statement")),
            other => other,
        };
        let start = Instant::now();
        let mut handle = if generic && !matches!(statement, ast::Statement::Execute { .. }) {
            self.find_or_make_plan(PlanKey::None, |cx| {
                Ok((binder::bind(cx, statement, Parameters::Declared(&[]))?, None))
            })?
        } else {
            self.plan_statement(statement)?.0
        };
        let mark = handle.mark;
        let (planning, cx) = (start.elapsed(), self);
        handle.planned.plan.require_allowed()?;
        if analyze {
            cx.check_may_run(&handle.planned.plan)?;
        }
        let (planned, state) = handle.state()?;
        let mut serializer = serialize.map(|format| Serializer {
            columns: planned.plan.columns.iter().map(|column| column.ty.def()).collect(),
            buffer: Vec::new(),
            total: Serialization { time: Duration::ZERO, bytes: 0, format },
        });
        let start = Instant::now();
        let (plan, measures) = if analyze {
            let _counting = buffers.then(runtime::PageCounting::start);
            let sink: &mut dyn Sink = if let Some(serializer) = &mut serializer { serializer } else { &mut Discard };
            match Execution::run_instrumented(&planned.plan, cx, &state.arguments, mark, sink)? {
                Some(ran) => ran,
                None => return cx.explain(options, statement),
            }
        } else {
            let variant = if generic { None } else { planned.plan.variant(cx, u64::MAX, &state.arguments)? };
            let plan = variant.unwrap_or_else(|| planned.plan.clone());
            let members = Measures::of_members(&plan, (!generic).then_some(&state.arguments), cx)?;
            (plan, members)
        };
        let summary = summary.unwrap_or(analyze);
        let settings = ExplainOptions {
            format,
            costs,
            verbose,
            timing: timing.unwrap_or(true),
            buffers,
            measures: &measures,
            names: &cx.names(),
            planning: summary.then_some(planning),
            serialization: serializer.map(|serializer| serializer.total),
            execution: (summary && analyze).then(|| start.elapsed()),
        };
        let rows: Vec<_> = planner::explain(&plan, &settings, cx)?.into_iter().map(|line| vec![line.into()]).collect();
        Ok(StartedStatement::Listed {
            columns: columns(options)?.unwrap_or_default(),
            rows: rows.into_iter(),
            tag: "EXPLAIN",
        })
    }
}
