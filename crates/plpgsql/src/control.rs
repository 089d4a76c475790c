//! Blocks, branches and loops.

use base::{Error, Result, Severity, SqlState, bail, error};
use types::{Array, Type, Value};

use crate::interpreter::{Interpreter, Position};
use crate::tree::{AssignTarget, Block, Handler, Label, LoopKind, Slot, SnippetId, Statement, StatementKind};

/// What comes after a statement.
#[derive(Clone, Copy)]
pub enum Flow {
    Next,
    Exit(Label),
    Continue(Label),
    Return,
}

/// The body of a loop, and whether it has run.
pub struct LoopBody<'p> {
    label: Label,
    body: &'p [Statement],
    has_run: bool,
}

impl Handler {
    fn catches(&self, error: &Error) -> bool {
        let is_ordinary = ![SqlState::QUERY_CANCELED, SqlState::ASSERT_FAILURE].contains(&error.code);
        error.severity == Severity::Error
            && self.conditions.iter().any(|it| it.map_or(is_ordinary, |code| code.covers(error.code)))
    }
}

impl Interpreter<'_, '_> {
    pub fn statements(&mut self, list: &[Statement]) -> Result<Flow> {
        base::stack::check()?;
        for statement in list {
            match self.statement(statement)? {
                Flow::Next => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    /// The statements that tight loops are made of are run here, and the others out of line.
    #[inline(always)]
    fn statement(&mut self, Statement { kind, line }: &Statement) -> Result<Flow> {
        self.position = Position { line: *line, activity: kind.activity() };
        match *kind {
            StatementKind::Assign(ref target, value) => self.run_assignment(target, value).map(|()| Flow::Next),
            StatementKind::If { subject, is_case, ref arms, ref otherwise } => {
                if let Some((slot, value)) = subject {
                    (self.state.values[slot], self.state.types[slot]) = self.evaluate(value)?;
                }
                for (condition, body) in arms {
                    if self.holds(*condition)? {
                        return self.statements(body);
                    }
                }
                match otherwise {
                    None if is_case => {
                        Err(error!(CASE_NOT_FOUND, "case not found").hint("CASE statement is missing ELSE part."))
                    }
                    None => Ok(Flow::Next),
                    Some(body) => self.statements(body),
                }
            }
            StatementKind::Exit { condition: Some(condition), .. } if !self.holds(condition)? => Ok(Flow::Next),
            StatementKind::Exit { label, continues, .. } => {
                Ok(if continues { Flow::Continue(label) } else { Flow::Exit(label) })
            }
            _ => self.other_statement(kind),
        }
    }

    #[inline(never)]
    fn other_statement(&mut self, kind: &StatementKind) -> Result<Flow> {
        match *kind {
            StatementKind::Block(ref block) => self.block(block),
            StatementKind::Loop { label, ref driver, ref body } => {
                let mut loop_body = LoopBody { label, body, has_run: false };
                let flow = self.run_loop(driver, &mut loop_body)?;
                if !matches!(driver, LoopKind::Endless | LoopKind::While(_)) {
                    self.set_found(loop_body.has_run);
                }
                Ok(flow.unwrap_or(Flow::Next))
            }
            StatementKind::Return(None) => Ok(Flow::Return),
            StatementKind::Return(Some(value)) => {
                let (value, ty) = self.evaluate(value)?;
                self.returned = Some(self.result_of(value, ty)?);
                Ok(Flow::Return)
            }
            _ => self.simple_statement(kind).map(|()| Flow::Next),
        }
    }

    fn block(&mut self, block: &Block) -> Result<Flow> {
        for &slot in &block.variables {
            let variable = &self.definition.program.variables[slot];
            self.position =
                Position { line: variable.line, activity: "during statement block local variable initialization" };
            self.state.values[slot] = Value::Null;
            let (value, ty) =
                variable.default.map_or(Ok((Value::Null, Type::TEXT)), |default| self.evaluate(default))?;
            self.assign(slot, value, ty)?;
        }
        let flow =
            if block.handlers.is_empty() { self.statements(&block.body)? } else { self.block_with_handlers(block)? };
        Ok(if matches!(flow, Flow::Exit(label) if label == block.label) { Flow::Next } else { flow })
    }

    /// Runs a block that has EXCEPTION handlers, in a subtransaction. An error undoes what the body has done to the database,
    /// but not to variables.
    fn block_with_handlers(&mut self, block: &Block) -> Result<Flow> {
        self.host.begin_subtransaction();
        let outcome = self.statements(&block.body);
        self.host.end_subtransaction(outcome.is_ok());
        let Err(error) = outcome else { return outcome };
        let Some(handler) = block.handlers.iter().find(|handler| handler.catches(&error)) else { return Err(error) };
        let [code, message] = block.error_variables;
        (self.state.values[code], self.state.values[message]) =
            (error.code.as_str().into(), error.message.as_str().into());
        self.caught.push(self.locate(error));
        let outcome = self.statements(&handler.body);
        self.caught.pop();
        outcome
    }

    /// Runs the body once. `None` if the loop goes on.
    #[inline(always)]
    pub fn run_iteration(&mut self, loop_body: &mut LoopBody) -> Result<Option<Flow>> {
        runtime::yield_point()?;
        let position = self.position;
        let flow = self.statements(loop_body.body)?;
        self.position = position;
        loop_body.has_run = true;
        Ok(match flow {
            Flow::Next => None,
            Flow::Continue(label) if label == loop_body.label => None,
            Flow::Exit(label) if label == loop_body.label => Some(Flow::Next),
            flow => Some(flow),
        })
    }

    #[inline(never)]
    fn run_loop(&mut self, driver: &LoopKind, loop_body: &mut LoopBody) -> Result<Option<Flow>> {
        match *driver {
            LoopKind::Endless => self.repeat(loop_body, |_| Ok(true)),
            LoopKind::While(condition) => self.repeat(loop_body, |interpreter| interpreter.holds(condition)),
            LoopKind::Count { counter, bounds, step, reverse } => self.count(counter, bounds, step, reverse, loop_body),
            LoopKind::Rows { ref targets, ref source } => self.over_rows(targets, source, loop_body),
            LoopKind::Cursor { ref targets, ref opening } => self.over_cursor(targets, opening, loop_body),
            LoopKind::Items { ref targets, slice, array } => self.over_items(targets, slice, array, loop_body),
        }
    }

    /// `advance` sets the variables for a round, and says whether there is one.
    pub fn repeat(
        &mut self,
        loop_body: &mut LoopBody,
        mut advance: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<Option<Flow>> {
        while advance(self)? {
            if let flow @ Some(_) = self.run_iteration(loop_body)? {
                return Ok(flow);
            }
        }
        Ok(None)
    }

    fn count(
        &mut self,
        counter: Slot,
        [first, last]: [SnippetId; 2],
        step: Option<SnippetId>,
        reverse: bool,
        loop_body: &mut LoopBody,
    ) -> Result<Option<Flow>> {
        let mut next = self.integer(first, "lower bound of FOR loop")?;
        let last = self.integer(last, "upper bound of FOR loop")?;
        let step = step.map_or(Ok(1), |step| self.integer(step, "BY value of FOR loop"))?;
        if step <= 0 {
            bail!(INVALID_PARAMETER_VALUE, "BY value of FOR loop must be greater than zero");
        }
        self.repeat(loop_body, |interpreter| {
            let now = next;
            next += if reverse { -step } else { step };
            interpreter.state.values[counter].set_int(now);
            Ok(if reverse { now >= last } else { now <= last })
        })
    }

    fn over_items(
        &mut self,
        targets: &[AssignTarget],
        slice: usize,
        array: SnippetId,
        loop_body: &mut LoopBody,
    ) -> Result<Option<Flow>> {
        let (value, ty) = self.evaluate(array)?;
        let (array, element) = match (&value, ty.base().element()) {
            (Value::Null, _) => bail!(NULL_VALUE_NOT_ALLOWED, "FOREACH expression must not be null"),
            (Value::Array(array), Some(element)) => (array, element),
            _ => bail!(DATATYPE_MISMATCH, "FOREACH expression must yield an array, not type {ty}"),
        };
        let Some(inner) = array.dims.len().checked_sub(slice).map(|outer| &array.dims[outer..]) else {
            bail!(ARRAY_SUBSCRIPT_ERROR, "slice dimension ({slice}) is out of the valid range 0..{}", array.dims.len());
        };
        if targets[0].field.is_none() && (slice > 0) != self.state.types[targets[0].slot].element().is_some() {
            bail!(
                DATATYPE_MISMATCH,
                "FOREACH loop variable must {}be of an array type",
                if slice > 0 { "" } else { "not " }
            );
        }
        let mut pieces = array.items.chunks(inner.iter().map(|dimension| dimension.len as usize).product());
        self.repeat(loop_body, |interpreter| {
            match (pieces.next(), targets) {
                (None, _) => return Ok(false),
                (Some(items), _) if slice > 0 => {
                    let part = Array { element: array.element, dims: inner.to_vec(), items: items.to_vec() };
                    interpreter.assign_to(&targets[0], part.into(), ty.base())?;
                }
                (Some([item]), [only]) => interpreter.assign_to(only, item.clone(), element)?,
                (Some([Value::Record(row)]), _) => interpreter.assign_row(targets, row.values.clone(), row.def.ty())?,
                (Some([Value::Null]), _) => interpreter.assign_row(targets, Vec::new(), element)?,
                _ => bail!(DATATYPE_MISMATCH, "cannot assign non-composite value to a row variable"),
            }
            Ok(true)
        })
    }
}
