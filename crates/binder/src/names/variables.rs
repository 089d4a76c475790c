//! The variables of a routine, as the statements of its body name them.

use base::{Result, SqlState, error};
use catalog::{Routine, RoutineBody};
use ir::{Expr, ExprKind};
use types::Type;

use crate::Binder;
use crate::LookupMode;
use crate::names::scope::NamedColumn;

/// Each is a parameter of the statement, in this order. The first of a name hides the others.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub list: Vec<Variable>,
    pub transitions: Vec<crate::TransitionTable>,
    /// Set in PL/pgSQL, where `$1` is a name like any other.
    pub on_conflict: Option<VariableConflict>,
}

/// It can be written `name` or `owner.name`.
#[derive(Clone, Debug)]
pub struct Variable {
    pub owner: String,
    pub name: String,
    pub ty: Type,
}

/// What a name means that both a column and a variable have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VariableConflict {
    Error,
    UseVariable,
    UseColumn,
}

impl Variables {
    /// The arguments of a routine, which have these types in one call.
    pub fn of(routine: &Routine, types: &[Type]) -> Variables {
        let variable = |(input, ty): (&catalog::Parameter, &Type)| Variable {
            owner: routine.name.clone(),
            name: input.name.clone(),
            ty: ty.without_typmod(),
        };
        Variables { list: routine.inputs().zip(types).map(variable).collect(), ..Variables::default() }
    }

    /// The same for the body of a function in SQL. A standard body got its meaning when it was made, so the collation of a
    /// call does not reach it.
    pub fn of_call(routine: &Routine, types: &[Type]) -> Result<Variables> {
        let mut variables = Variables::of(routine, types);
        if let RoutineBody::Standard(_) = routine.body {
            for (variable, input) in variables.list.iter_mut().zip(routine.inputs()) {
                variable.ty = variable.ty.collated(input.ty.derivation())?;
            }
        }
        Ok(variables)
    }

    /// Variables that have no names, and are written `$1`, `$2` and so on.
    pub fn numbered(types: impl IntoIterator<Item = Type>) -> Variables {
        let list = types.into_iter().map(|ty| Variable { owner: String::new(), name: String::new(), ty }).collect();
        Variables { list, ..Variables::default() }
    }

    pub(crate) fn by_number(&self, number: u32) -> Option<Expr> {
        let position = match self.on_conflict {
            Some(_) => self.list.iter().position(|it| it.name == format!("${number}")),
            None => (number as usize).checked_sub(1),
        };
        self.read(position?)
    }

    fn read(&self, position: usize) -> Option<Expr> {
        Some(Expr::new(ExprKind::Param(position), self.list.get(position)?.ty))
    }

    /// The variable that a dotted name starts with, and what follows it. A text that `is_stored` may call its routine by a
    /// name that the routine no longer has.
    fn head<'p>(&self, path: &'p [&'p str], is_stored: bool) -> Option<(usize, &'p [&'p str])> {
        let find = |takes_any_owner: bool| {
            self.list.iter().enumerate().find_map(|(position, variable)| {
                let is_row = variable.ty == Type::RECORD || variable.ty.base().fields().is_some();
                let fields = match path {
                    [owner, name, fields @ ..]
                        if (takes_any_owner || *owner == variable.owner) && *name == variable.name =>
                    {
                        fields
                    }
                    [name, fields @ ..] if *name == variable.name => fields,
                    _ => return None,
                };
                (is_row || fields.is_empty()).then_some((position, fields))
            })
        };
        find(false).or_else(|| if is_stored { find(true) } else { None })
    }
}

impl Binder<'_> {
    pub(crate) fn column_or_variable(&mut self, path: &[&str], offset: u32) -> Result<NamedColumn> {
        let is_stored = matches!(self.host.lookup_mode(), LookupMode::Replaying(_));
        let Some((variables, head)) = self.variables.as_ref().and_then(|it| Some((it, it.head(path, is_stored)?)))
        else {
            return self.column(path, offset);
        };
        let (on_conflict, record) = (variables.on_conflict, variables.list[head.0].clone());
        let variable =
            self.variable(path).map(|expr| NamedColumn { name: path[path.len() - 1].to_owned(), expr, origin: None });
        if let (Some(VariableConflict::UseVariable), Some(variable)) = (on_conflict, &variable) {
            return Ok(variable.clone());
        }
        match (self.column(path, offset), variable) {
            (Ok(_), Some(_)) if on_conflict == Some(VariableConflict::Error) => {
                Err(error!(AMBIGUOUS_COLUMN, "column reference \"{}\" is ambiguous", path.join("."))
                    .detail("It could refer to either a PL/pgSQL variable or a table column.")
                    .at(offset))
            }
            (Ok(column), _) => Ok(column),
            (Err(error), _) if ![SqlState::UNDEFINED_COLUMN, SqlState::UNDEFINED_TABLE].contains(&error.code) => {
                Err(error)
            }
            (_, Some(variable)) => Ok(variable),
            (Err(error), None) if on_conflict.is_none() => Err(error),
            _ => Err(missing_field_error(&record.name, record.ty, head.1[0])),
        }
    }

    pub(crate) fn variable(&mut self, path: &[&str]) -> Option<Expr> {
        let variables = self.variables.as_ref()?;
        let (position, fields) = variables.head(path, matches!(self.host.lookup_mode(), LookupMode::Replaying(_)))?;
        let whole = variables.read(position)?;
        fields.iter().try_fold(whole, |record, field| self.known_field(&record, field))
    }
}

/// The error for a field that a variable of a row type does not have.
pub fn missing_field_error(name: &str, ty: Type, field: &str) -> base::Error {
    match ty.base().fields() {
        Some(_) => error!(UNDEFINED_COLUMN, "record \"{name}\" has no field \"{field}\""),
        None => error!(OBJECT_NOT_IN_PREREQUISITE_STATE, "record \"{name}\" is not assigned yet")
            .detail("The tuple structure of a not-yet-assigned record is indeterminate."),
    }
}
