//! Cursors, and the loops that they drive.

use base::{Result, bail};
use commands::CursorOptions;
use syntax::ast::Motion;
use types::{Type, Value};

use crate::control::{Flow, Rounds};
use crate::machine::Machine;
use crate::tree::{Opening, Slot, Source, Sql, Target};

/// How many rows a loop fetches at a time, if nothing else can name its cursor.
const BATCH_ROWS: i64 = 32;

impl Machine<'_, '_> {
    fn held_name(&self, cursor: Slot) -> Result<Option<String>> {
        match &self.memory.values[cursor] {
            _ if self.memory.types[cursor] != Type::REFCURSOR => {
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
        self.with_source(source, |machine, statement| {
            statement.nested.is_for_cursor |= matches!(source, Source::Dynamic { .. }) && !options.is_pinned;
            machine.prepare(statement)?;
            machine.host.open_nested(&mut statement.nested, &statement.values, options)
        })
    }

    /// Gives the cursor's name.
    pub fn open(&mut self, opening: &Opening, is_pinned: bool) -> Result<String> {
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
        self.memory.values[opening.cursor] = name.as_str().into();
        Ok(name)
    }

    pub fn fetch(&mut self, cursor: Slot, motion: Motion, count: Option<Sql>, into: &[Target]) -> Result<()> {
        let (name, mut rows) = (self.cursor_name(cursor)?, Vec::new());
        let motion =
            match (motion, count.map(|count| self.integer(count, "relative or absolute cursor position")).transpose()?)
            {
                (Motion::Across(sign), Some(count)) => Motion::Across(sign * count),
                (Motion::Absolute(_), Some(count)) => Motion::Absolute(count),
                (Motion::Relative(_), Some(count)) => Motion::Relative(count),
                (motion, None) => motion,
            };
        let (count, row_type) = self.host.fetch_nested(&name, motion, (!into.is_empty()).then_some(&mut rows))?;
        self.note_rows(count);
        self.assign_row(into, rows.pop().unwrap_or_default(), row_type)
    }

    pub fn over_rows(&mut self, targets: &[Target], source: &Source, rounds: &mut Rounds) -> Result<Option<Flow>> {
        let name = self.open_source(source, CursorOptions { is_pinned: true, ..CursorOptions::default() })?;
        self.drain(&name, BATCH_ROWS, targets, rounds)
    }

    pub fn over_cursor(&mut self, targets: &[Target], opening: &Opening, rounds: &mut Rounds) -> Result<Option<Flow>> {
        let (before, name) = (self.memory.values[opening.cursor].clone(), self.open(opening, true)?);
        let flow = self.drain(&name, 1, targets, rounds);
        self.memory.values[opening.cursor] = before;
        flow
    }

    /// Runs a loop over a pinned cursor, and closes that. With no rows at all, the targets become NULL.
    fn drain(&mut self, name: &str, batch_rows: i64, targets: &[Target], rounds: &mut Rounds) -> Result<Option<Flow>> {
        let (mut rows, mut row_type, mut is_first) = (Vec::new(), Type::RECORD, true);
        let flow = self.repeat(rounds, |machine| {
            if rows.is_empty() {
                row_type = machine.host.fetch_nested(name, Motion::Across(batch_rows), Some(&mut rows))?.1;
                rows.reverse();
            }
            let (row, is_first) = (rows.pop(), std::mem::take(&mut is_first));
            let has_row = row.is_some();
            if has_row || is_first {
                machine.assign_row(targets, row.unwrap_or_default(), row_type)?;
            }
            Ok(has_row)
        });
        let closed = self.host.close_nested(name, true);
        flow.and_then(|flow| closed.map(|()| flow))
    }
}
