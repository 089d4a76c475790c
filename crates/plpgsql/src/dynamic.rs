//! EXECUTE: statements whose text is made at run time.
//!
//! Each EXECUTE keeps the plan of the last text that it ran, which serves a loop that passes its values with USING. One that
//! writes its values into the text finds its plan by the fingerprint, as a simple query does.

use std::sync::Arc;

use base::{Error, Result, bail};
use binder::Variables;
use commands::NestedStatement;
use types::Type;

use crate::interpreter::{Interpreter, PreparedSnippet};
use crate::tree::SnippetId;

/// The plan of a longer statement is not kept.
const MAX_KEPT_TEXT_BYTES: usize = 16 << 10;

impl Interpreter<'_, '_> {
    /// Lends `work` the statement that the expression `site` spells. All but the last of several are run first.
    pub fn with_dynamic<T>(
        &mut self,
        site: SnippetId,
        using: &[SnippetId],
        work: impl FnOnce(&mut Self, &mut PreparedSnippet) -> Result<T>,
    ) -> Result<T> {
        let Some(text) = self.text(site)? else {
            bail!(NULL_VALUE_NOT_ALLOWED, "query string argument of EXECUTE is null")
        };
        let (values, types): (Vec<_>, Vec<_>) = using.iter().map(|&sql| self.evaluate(sql)).collect::<Result<_>>()?;
        let is_same = |last: &NestedStatement| {
            last.text == text && last.variables.list.iter().zip(&types).all(|(it, &ty)| Type::is_same(it.ty, ty))
        };
        let mut statement = match self.state.last_executed.remove(&site) {
            Some(nested) if is_same(&nested) => PreparedSnippet { nested, values },
            _ => {
                let transitions = self.definition.transitions.clone();
                let variables = Arc::new(Variables { transitions, ..Variables::numbered(types) });
                let is_read_only = self.definition.is_read_only;
                let statement = |text, values| {
                    let plain = NestedStatement::new(text, Arc::clone(&variables));
                    PreparedSnippet { nested: NestedStatement { is_read_only, is_dynamic: true, ..plain }, values }
                };
                let mut texts = split(text)?;
                let last = texts.pop().unwrap_or_else(|| "DO 'BEGIN END'".to_owned());
                for text in texts {
                    let mut other = statement(text, values.clone());
                    self.prepare(&mut other)?;
                    self.execute(&mut other, &mut executor::Discard, None)?;
                }
                statement(last, values)
            }
        };
        let outcome = work(self, &mut statement);
        if statement.nested.text.len() <= MAX_KEPT_TEXT_BYTES {
            self.state.last_executed.insert(site, statement.nested);
        }
        outcome
    }
}

/// The statements of a text. It is parsed only if it may have none, or several.
fn split(text: String) -> Result<Vec<String>> {
    let trimmed = text.trim_ascii();
    let body = trimmed.strip_suffix(';').unwrap_or(trimmed);
    if body.starts_with(|first: char| first.is_ascii_alphabetic()) && !body.contains(';') {
        return Ok(vec![text]);
    }
    let arena = syntax::Arena::new();
    let script = syntax::parse(&arena, &text).map_err(Error::without_offset)?;
    Ok(script.statements.iter().map(|parsed| parsed.text.to_owned()).collect())
}
