//! RAISE and GET DIAGNOSTICS.

use base::{Error, Result, Severity, SqlState, bail, error};
use types::{Type, Value};

use crate::interpreter::Interpreter;
use crate::tree::{AssignTarget, DiagnosticsItem, Raise, SnippetId};

/// What a function is said to be doing while an error that has its context already is on its way out.
pub const RAISED_AGAIN: &str = "at RAISE with no parameters";

pub fn codes_named(condition: &str) -> Result<Vec<SqlState>> {
    let codes = Some(Vec::from_iter(SqlState::named(condition))).filter(|codes| !codes.is_empty());
    codes.ok_or_else(|| error!(UNDEFINED_OBJECT, "unrecognized exception condition \"{condition}\""))
}

fn field(error: &mut Error, item: DiagnosticsItem) -> Option<&mut Option<String>> {
    Some(match item {
        DiagnosticsItem::Detail => &mut error.detail,
        DiagnosticsItem::Hint => &mut error.hint,
        DiagnosticsItem::Context => &mut error.context,
        DiagnosticsItem::Schema => &mut error.schema,
        DiagnosticsItem::Table => &mut error.table,
        DiagnosticsItem::Column => &mut error.column,
        DiagnosticsItem::DataType => &mut error.data_type,
        DiagnosticsItem::Constraint => &mut error.constraint,
        DiagnosticsItem::RowCount
        | DiagnosticsItem::RoutineOid
        | DiagnosticsItem::CallStack
        | DiagnosticsItem::Code
        | DiagnosticsItem::Message => return None,
    })
}

impl Interpreter<'_, '_> {
    fn format(&mut self, format: &str, arguments: &[SnippetId]) -> Result<String> {
        let mut message = String::new();
        let mut arguments = arguments.iter();
        let mut characters = format.chars().peekable();
        while let Some(character) = characters.next() {
            let is_placeholder = character == '%' && characters.next_if_eq(&'%').is_none();
            match if is_placeholder { arguments.next() } else { None } {
                Some(&argument) => message += self.text(argument)?.as_deref().unwrap_or("<NULL>"),
                None => message.push(character),
            }
        }
        Ok(message)
    }

    pub fn raise(&mut self, raise: &Raise) -> Result<()> {
        let Some(severity) = raise.severity else {
            let outside = || {
                error!(
                    STACKED_DIAGNOSTICS_ACCESSED_WITHOUT_ACTIVE_HANDLER,
                    "RAISE without parameters cannot be used outside an exception handler"
                )
            };
            let error = self.caught.last().cloned().ok_or_else(outside)?;
            self.position.activity = RAISED_AGAIN;
            return Err(error);
        };
        let mut message =
            raise.format.as_ref().map(|(format, arguments)| self.format(format, arguments)).transpose()?;
        let mut condition = raise.condition.clone();
        let mut report = Error::new(SqlState::RAISE_EXCEPTION, "").severity(severity);
        for &(item, value) in &raise.options {
            let Some(text) = self.text(value)? else {
                bail!(NULL_VALUE_NOT_ALLOWED, "RAISE statement option cannot be null")
            };
            let was_given = match field(&mut report, item) {
                Some(field) => field.replace(text).is_some(),
                None if item == DiagnosticsItem::Message => message.replace(text).is_some(),
                None => {
                    let code = SqlState::parse(&text).map_or_else(|| codes_named(&text).map(|codes| codes[0]), Ok)?;
                    condition.replace((code, text)).is_some()
                }
            };
            if was_given {
                bail!(SYNTAX_ERROR, "RAISE option already specified");
            }
        }
        report.code = match (&condition, severity) {
            (Some((code, _)), _) if *code != SqlState::SUCCESSFUL_COMPLETION => *code,
            (_, Severity::Error) => SqlState::RAISE_EXCEPTION,
            (_, Severity::Warning) => SqlState::WARNING,
            _ => SqlState::SUCCESSFUL_COMPLETION,
        };
        report.message = message.or(condition.map(|condition| condition.1)).unwrap_or_else(|| report.code.to_string());
        if severity == Severity::Error {
            return Err(report);
        }
        let stack = self.call_stack();
        self.host.notice(report.context(stack));
        Ok(())
    }

    fn call_stack(&mut self) -> String {
        let own = self.caller();
        Vec::from_iter([&own].into_iter().chain(self.host.callers().iter().rev()).map(ToString::to_string)).join("\n")
    }

    pub fn diagnostics(&mut self, is_stacked: bool, items: &[(AssignTarget, DiagnosticsItem)]) -> Result<()> {
        let mut error = self.caught.last().cloned();
        if is_stacked && error.is_none() {
            bail!(
                STACKED_DIAGNOSTICS_ACCESSED_WITHOUT_ACTIVE_HANDLER,
                "GET STACKED DIAGNOSTICS cannot be used outside an exception handler"
            );
        }
        for &(ref target, item) in items {
            let (value, ty): (Value, _) = match (item, &mut error) {
                (DiagnosticsItem::RowCount, _) => ((self.row_count as i64).into(), Type::INT8),
                (DiagnosticsItem::RoutineOid, _) => (self.definition.oid.into(), Type::OID),
                (DiagnosticsItem::CallStack, _) | (_, None) => (self.call_stack().into(), Type::TEXT),
                (DiagnosticsItem::Code, Some(error)) => (error.code.as_str().into(), Type::TEXT),
                (DiagnosticsItem::Message, Some(error)) => (error.message.as_str().into(), Type::TEXT),
                (_, Some(error)) => {
                    (field(error, item).and_then(|text| text.clone()).unwrap_or_default().into(), Type::TEXT)
                }
            };
            self.assign_to(target, value, ty)?;
        }
        Ok(())
    }
}
