//! Cursors, and the loops that they drive.

use base::{Result, bail};
use commands::CursorOptions;
use syntax::ast::FetchDirection;
use types::{Type, Value};

use crate::control::{Flow, LoopBody};
use crate::interpreter::Interpreter;
use crate::tree::{AssignTarget, OpenCursor, Slot, SnippetId, Source};

/// How many rows a loop fetches at a time, if nothing else can name its cursor.
const BATCH_ROWS: i64 = 32;

impl Interpreter<'_, '_> {
    fn held_name(&self, cursor: Slot) -> Result<Option<String>> {
        match &self.state.values[cursor] {
            _ if self.state.types[cursor] != Type::REFCURSOR => {
                bail!(
                    DATATYPE_MISMATCH,
                    "variable \"{}\" must be of type cursor or refcursor",
                    self.definition.program.variables[cursor].name
                )
            }
            Value::Text(name) => Ok(Some(name.to_string())),
            _ => Ok(None),
        }
    }

    pub fn cursor_name(&self, cursor: Slot) -> Result<String> {
        let name = &self.definition.program.variables[cursor].name;
        self.held_name(cursor)?
            .ok_or_else(|| base::error!(NULL_VALUE_NOT_ALLOWED, "cursor variable \"{name}\" is null"))
    }

    fn open_source(&mut self, source: &Source, options: CursorOptions) -> Result<String> {
        self.with_source(source, |interpreter, statement| {
            statement.nested.is_for_cursor |= matches!(source, Source::Dynamic { .. }) && !options.is_pinned;
            interpreter.prepare(statement)?;
            interpreter.host.open_nested(&mut statement.nested, &statement.values, options)
        })
    }

    /// Opens a cursor, and gives its name.
    pub fn open(&mut self, opening: &OpenCursor, is_pinned: bool) -> Result<String> {
        let given = self.held_name(opening.cursor)?;
        let variable = &self.definition.program.variables[opening.cursor];
        if given.is_none() && variable.is_constant {
            bail!(ERROR_IN_ASSIGNMENT, "variable \"{}\" is declared CONSTANT", variable.name);
        }
        for &(slot, value) in &opening.arguments {
            self.evaluate(value).and_then(|(value, ty)| self.assign(slot, value, ty))?;
        }
        let name = self.open_source(
            &opening.source,
            CursorOptions { name: given.as_deref(), scroll: opening.scroll, is_pinned },
        )?;
        self.state.values[opening.cursor] = name.as_str().into();
        Ok(name)
    }

    pub fn fetch(
        &mut self,
        cursor: Slot,
        motion: FetchDirection,
        count: Option<SnippetId>,
        into: &[AssignTarget],
    ) -> Result<()> {
        let (name, mut rows) = (self.cursor_name(cursor)?, Vec::new());
        let motion =
            match (motion, count.map(|count| self.integer(count, "relative or absolute cursor position")).transpose()?)
            {
                (FetchDirection::Count(sign), Some(count)) => FetchDirection::Count(sign * count),
                (FetchDirection::Absolute(_), Some(count)) => FetchDirection::Absolute(count),
                (FetchDirection::Relative(_), Some(count)) => FetchDirection::Relative(count),
                (motion, None) => motion,
            };
        let (count, row_type) = self.host.fetch_nested(&name, motion, (!into.is_empty()).then_some(&mut rows))?;
        self.note_rows(count);
        self.assign_row(into, rows.pop().unwrap_or_default(), row_type)
    }

    pub fn over_rows(
        &mut self,
        targets: &[AssignTarget],
        source: &Source,
        loop_body: &mut LoopBody,
    ) -> Result<Option<Flow>> {
        let name = self.open_source(source, CursorOptions { is_pinned: true, ..CursorOptions::default() })?;
        self.drain(&name, BATCH_ROWS, targets, loop_body)
    }

    pub fn over_cursor(
        &mut self,
        targets: &[AssignTarget],
        opening: &OpenCursor,
        loop_body: &mut LoopBody,
    ) -> Result<Option<Flow>> {
        let (before, name) = (self.state.values[opening.cursor].clone(), self.open(opening, true)?);
        let flow = self.drain(&name, 1, targets, loop_body);
        self.state.values[opening.cursor] = before;
        flow
    }

    /// Runs a loop over a pinned cursor, and closes that. With no rows at all, the targets become NULL.
    fn drain(
        &mut self,
        name: &str,
        batch_rows: i64,
        targets: &[AssignTarget],
        loop_body: &mut LoopBody,
    ) -> Result<Option<Flow>> {
        let mut rows = Vec::new();
        let mut row_type = Type::RECORD;
        let mut is_first = true;
        let flow = self.repeat(loop_body, |interpreter| {
            if rows.is_empty() {
                row_type = interpreter.host.fetch_nested(name, FetchDirection::Count(batch_rows), Some(&mut rows))?.1;
                rows.reverse();
            }
            let (row, is_first) = (rows.pop(), std::mem::take(&mut is_first));
            let has_row = row.is_some();
            if has_row || is_first {
                interpreter.assign_row(targets, row.unwrap_or_default(), row_type)?;
            }
            Ok(has_row)
        });
        let closed = self.host.close_nested(name, true);
        flow.and_then(|flow| closed.map(|()| flow))
    }
}
