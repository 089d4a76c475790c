//! Functions and procedures.

use base::{Oid, Result};
use binder::Variables;
use catalog::{Parameter, ParameterMode, Routine, RoutineBody, Volatility};
use deparser::{Deparser, Style};
use introspection::{language, routine};
use syntax::quote_identifier;

use super::{Definitions, literal};

impl Definitions<'_> {
    fn routine(&self, oid: Oid) -> Option<Routine> {
        routine(&self.names.catalog, oid).cloned()
    }

    pub(super) fn default_of(&mut self, parameter: &Parameter) -> Result<Option<String>> {
        let bound = parameter.default.as_ref().map(|sql| binder::bind_argument_default(self.host, sql, parameter.ty));
        bound.transpose()?.map(|bound| self.closed(bound)).transpose()
    }

    /// The default of the parameter with this number, counted from 1 among all parameters.
    pub fn argument_default(&mut self, oid: Oid, number: usize) -> Result<Option<String>> {
        self.routine(oid)
            .and_then(|it| it.parameters.get(number.checked_sub(1)?).cloned())
            .map_or(Ok(None), |it| self.default_of(&it))
    }

    fn parameter(&self, parameter: &Parameter, mode: &str) -> String {
        let name =
            if parameter.name.is_empty() { String::new() } else { format!("{} ", quote_identifier(&parameter.name)) };
        format!("{mode}{name}{}", self.names.type_name(parameter.ty))
    }

    pub fn arguments(&mut self, oid: Oid, with_defaults: bool) -> Result<Option<String>> {
        let (Some(routine), mut texts) = (self.routine(oid), Vec::new()) else { return Ok(None) };
        for parameter in routine.parameters.iter().filter(|it| it.mode != ParameterMode::Table) {
            let mode =
                [if routine.is_procedure { "IN " } else { "" }, "OUT ", "INOUT ", "VARIADIC "][parameter.mode as usize];
            let default = if with_defaults { self.default_of(parameter)? } else { None };
            texts.push(
                self.parameter(parameter, mode) + &default.map(|text| format!(" DEFAULT {text}")).unwrap_or_default(),
            );
        }
        Ok(Some(texts.join(", ")))
    }

    pub fn result(&self, oid: Oid) -> Option<String> {
        let routine = self.routine(oid).filter(|routine| !routine.is_procedure)?;
        let columns = Vec::from_iter(
            routine.outputs().filter(|it| it.mode == ParameterMode::Table).map(|it| self.parameter(it, "")),
        );
        Some(match columns.is_empty() {
            true => {
                format!("{}{}", if routine.returns_set { "SETOF " } else { "" }, self.names.type_name(routine.result))
            }
            false => format!("TABLE({})", columns.join(", ")),
        })
    }

    /// A body in the SQL standard's form: BEGIN ATOMIC or RETURN.
    pub fn standard_body(&mut self, oid: Oid) -> Result<Option<String>> {
        let Some(ref routine @ Routine { body: RoutineBody::Standard(ref statements), .. }) = self.routine(oid) else {
            return Ok(None);
        };
        let variables = Variables::of(routine, &Vec::from_iter(routine.inputs().map(|it| it.ty)));
        let mut text = "BEGIN ATOMIC\n".to_owned();
        for sql in statements {
            let bound = binder::bind_nested(
                self.host,
                &syntax::parse_routine_statement(&syntax::Arena::new(), &sql.text)?,
                Some(sql),
                &variables,
            )?;
            let ir::Command::Select(query) = &bound.command else {
                unreachable!("a write that is shown is bound as a query")
            };
            let is_return = sql.text.get(..6).is_some_and(|word| word.eq_ignore_ascii_case("return"));
            let style = Style { is_pretty: false, has_lines: !is_return, width: Some(0) };
            let names =
                variables.list.iter().map(|it| (!it.name.is_empty()).then(|| (it.owner.clone(), it.name.clone())));
            let mut writer =
                Deparser::new(&self.names, self.host, &bound.columns, style).with_parameters(names.collect());
            if is_return && statements.len() == 1 {
                return Ok(Some(format!("RETURN {}", writer.returned(query)?)));
            } else if is_return {
                text += &format!(" RETURN {};\n", writer.returned(query)?);
            } else {
                text += &format!("{};\n", writer.body_statement(query)?);
            }
        }
        Ok(Some(text + "END"))
    }

    pub fn function(&mut self, oid: Oid) -> Result<Option<String>> {
        let Some(routine) = self.routine(oid) else { return Ok(None) };
        let kind = if routine.is_procedure { "procedure" } else { "function" };
        let arguments = self.arguments(oid, true)?.unwrap_or_default();
        let body = match &routine.body {
            RoutineBody::Aggregate(_) => {
                base::bail!(WRONG_OBJECT_TYPE, "\"{}\" is an aggregate function", routine.name)
            }
            RoutineBody::Standard(_) => self.standard_body(oid)?.unwrap_or_default(),
            RoutineBody::Text(_) | RoutineBody::Procedural(_) | RoutineBody::Builtin { .. } => {
                let text = introspection::source(&routine);
                let tag = (0..)
                    .map(|more| format!("${kind}{}", "x".repeat(more)))
                    .find(|tag| !text.contains(tag))
                    .unwrap_or_default();
                format!("AS {tag}${text}{tag}$")
            }
        };
        let name = self.names.qualified(&routine.clone().into());
        let mut lines = vec![format!("CREATE OR REPLACE {} {name}({arguments})", kind.to_uppercase())];
        lines.extend(self.result(oid).map(|result| format!(" RETURNS {result}")));
        lines.push(format!(" LANGUAGE {}", language(&routine).1));
        lines.extend(Some(attributes(&routine)).filter(|line| !line.is_empty()));
        lines.extend(
            routine
                .settings
                .iter()
                .map(|(name, value)| format!(" SET {} TO {}", quote_identifier(name), setting(name, value))),
        );
        Ok(Some(format!("{}\n{body}\n", lines.join("\n"))))
    }
}

/// The items of a search path are strings of their own.
fn setting(name: &str, value: &str) -> String {
    let items = || value.split(',').map(|item| literal(&syntax::unquote(item).unwrap_or_default()));
    if name.eq_ignore_ascii_case("search_path") { Vec::from_iter(items()).join(", ") } else { literal(value) }
}

/// The attributes that differ from the defaults, each after a space.
fn attributes(routine: &Routine) -> String {
    let hints = routine.hints;
    let usual_cost = if language(routine).1 == "internal" { 1.0 } else { 100.0 };
    let words = [
        (routine.volatility == Volatility::Immutable, " IMMUTABLE"),
        (routine.volatility == Volatility::Stable, " STABLE"),
        (hints.parallel == Some(b's'), " PARALLEL SAFE"),
        (hints.parallel == Some(b'r'), " PARALLEL RESTRICTED"),
        (routine.strict, " STRICT"),
        (routine.security_definer, " SECURITY DEFINER"),
        (hints.leakproof, " LEAKPROOF"),
    ];
    let mut text = String::from_iter(words.into_iter().filter(|word| word.0).map(|word| word.1));
    text.extend(hints.cost.filter(|&cost| cost != usual_cost).map(|cost| format!(" COST {cost}")));
    text.extend(hints.rows.filter(|&rows| rows != 1000.0).map(|rows| format!(" ROWS {rows}")));
    text
}
