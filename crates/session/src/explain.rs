//! EXPLAIN.

use base::{Error, Result, error};
use syntax::ast::{self, NamedOption};

use crate::Session;
use crate::client::text_columns;
use crate::outcome::Outcome;

pub(crate) const COLUMNS: &[&str] = &["QUERY PLAN"];

/// PostgreSQL's options that we accept only when they are off.
#[rustfmt::skip]
const SWITCHES: &[&str] =
    &["analyze", "buffers", "generic_plan", "memory", "serialize", "settings", "summary", "timing", "verbose", "wal"];

impl Session {
    pub(crate) fn explain(&mut self, options: &[NamedOption], statement: &ast::Statement) -> Result<Outcome> {
        let mut costs = true;
        for option in options {
            match option.name.name {
                "costs" => costs = option.boolean()?,
                "format" if option.text()?.eq_ignore_ascii_case("text") => {}
                "format" => return Err(Error::unsupported(format_args!("EXPLAIN (FORMAT {})", option.text()?))),
                name if !SWITCHES.contains(&name) => {
                    return Err(error!(SYNTAX_ERROR, "unrecognized EXPLAIN option \"{name}\"").at(option.name.offset));
                }
                name if option.boolean()? => {
                    return Err(Error::unsupported(format_args!("EXPLAIN ({})", name.to_uppercase())));
                }
                _ => {}
            }
        }
        if let ast::Statement::Unsupported(what) = statement {
            return Err(Error::unsupported(what));
        }
        let (runner, _) = self.plan(statement)?;
        let lines = planner::explain(&runner.planned.plan, costs, &self.cx)?;
        let rows: Vec<_> = lines.into_iter().map(|line| vec![line.into()]).collect();
        Ok(Outcome::Listed { columns: text_columns(COLUMNS), rows: rows.into_iter(), tag: "EXPLAIN" })
    }
}
