//! EXPLAIN.

use std::time::Instant;

use base::{Error, Result, bail, error};
use executor::Execution;
use planner::{ExplainOptions, Format, Measures};
use syntax::ast::{self, NamedOption};
use types::Type;

use crate::client::{Column, Columns};
use crate::context::Context;
use crate::outcome::Outcome;

/// What these would add is not tracked, so they add nothing. Clients ask for them along with ANALYZE.
const SILENT_SWITCHES: &[&str] = &["buffers", "memory", "settings", "wal"];

struct Request {
    format: Format,
    analyze: bool,
    costs: bool,
    verbose: bool,
    timing: Option<bool>,
    summary: Option<bool>,
}

impl Request {
    fn of(options: &[NamedOption]) -> Result<Request> {
        let mut request =
            Request { format: Format::Text, analyze: false, costs: true, verbose: false, timing: None, summary: None };
        for option in options {
            let ast::Ident { name, offset } = option.name;
            match name {
                "analyze" => request.analyze = option.boolean()?,
                "costs" => request.costs = option.boolean()?,
                "verbose" => request.verbose = option.boolean()?,
                "timing" => request.timing = Some(option.boolean()?),
                "summary" => request.summary = Some(option.boolean()?),
                "format" => request.format = format(option)?,
                "generic_plan" | "serialize" if option.boolean() == Ok(false) => {}
                "generic_plan" | "serialize" => {
                    return Err(Error::unsupported(format_args!("EXPLAIN ({})", name.to_uppercase())));
                }
                _ if SILENT_SWITCHES.contains(&name) => _ = option.boolean()?,
                _ => return Err(error!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\"").at(offset)),
            }
        }
        if request.timing == Some(true) && !request.analyze {
            bail!(INVALID_PARAMETER_VALUE, "EXPLAIN option TIMING requires ANALYZE");
        }
        Ok(request)
    }
}

fn format(option: &NamedOption) -> Result<Format> {
    match &option.text()?.to_lowercase()[..] {
        "text" => Ok(Format::Text),
        "json" => Ok(Format::Json),
        name @ ("xml" | "yaml") => Err(Error::unsupported(format_args!("EXPLAIN (FORMAT {name})"))),
        name => Err(error!(INVALID_PARAMETER_VALUE, "unrecognized value for EXPLAIN option \"format\": \"{name}\"")
            .at(option.name.offset)),
    }
}

pub(crate) fn columns(options: &[NamedOption]) -> Result<Columns> {
    let ty = if Request::of(options)?.format == Format::Json { Type::JSON } else { Type::TEXT };
    Ok(Some([Column { name: "QUERY PLAN".to_owned(), def: ty.def(), typmod: -1, origin: None }].into()))
}

impl Context {
    pub(crate) fn explain(&mut self, options: &[NamedOption], statement: &ast::Statement) -> Result<Outcome> {
        let Request { format, analyze, costs, verbose, timing, summary } = Request::of(options)?;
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
        let (mut runner, _) = self.runner_for(statement)?;
        let (mut times, cx) = (vec![("Planning Time", start.elapsed())], self);
        runner.planned.plan.require_allowed()?;
        if analyze {
            cx.admit(&runner.planned.plan)?;
        }
        let (planned, state) = runner.state()?;
        let (plan, measures) = if analyze {
            let start = Instant::now();
            let (plan, measures) = Execution::measure(&planned.plan, cx, &state.arguments)?;
            times.push(("Execution Time", start.elapsed()));
            (plan, Some(measures))
        } else {
            (planned.plan.variant(cx, u64::MAX, &state.arguments)?.unwrap_or_else(|| planned.plan.clone()), None)
        };
        let members = if analyze { None } else { Some(Measures::of_members(&plan, &state.arguments, cx)?) };
        let summary = if summary.unwrap_or(analyze) { &times[..] } else { &[] };
        let settings = ExplainOptions {
            format,
            costs,
            verbose,
            timing: timing.unwrap_or(true),
            measures: measures.as_ref().or(members.as_ref()),
            summary,
        };
        let rows: Vec<_> = planner::explain(&plan, &settings, cx)?.into_iter().map(|line| vec![line.into()]).collect();
        Ok(Outcome::Listed { columns: columns(options)?.unwrap_or_default(), rows: rows.into_iter(), tag: "EXPLAIN" })
    }
}
