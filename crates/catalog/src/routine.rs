//! Functions and aggregates that users define.

use std::sync::Arc;

use base::Oid;
use types::Type;

use crate::Sql;

#[derive(Clone, Debug)]
pub struct Routine {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub parameters: Vec<Parameter>,
    /// With several output parameters, `record`.
    pub result: Type,
    pub returns_set: bool,
    pub volatility: Volatility,
    pub strict: bool,
    pub security_definer: bool,
    /// In force while it runs: names and values.
    pub settings: Vec<(String, String)>,
    pub body: RoutineBody,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// May be empty.
    pub name: String,
    pub mode: ParameterMode,
    pub ty: Type,
    pub default: Option<Arc<Sql>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterMode {
    In,
    Out,
    InOut,
    Variadic,
    /// A column of `RETURNS TABLE`.
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

#[derive(Clone, Debug)]
pub enum RoutineBody {
    /// SQL statements in a string, whose names are looked up when they run.
    Text(String),
    /// The statements of `BEGIN ATOMIC`, or the `RETURN`.
    Standard(Vec<Arc<Sql>>),
    Aggregate(Aggregate),
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub state: Type,
    /// The text of the first state.
    pub initial: Option<String>,
    /// A call on the state, `$1`, and the arguments.
    pub transition: Arc<Sql>,
    /// A call on the state.
    pub finish: Option<Arc<Sql>>,
}

impl ParameterMode {
    pub fn is_input(self) -> bool {
        matches!(self, ParameterMode::In | ParameterMode::InOut | ParameterMode::Variadic)
    }

    pub fn is_output(self) -> bool {
        matches!(self, ParameterMode::Out | ParameterMode::InOut | ParameterMode::Table)
    }
}

impl Routine {
    pub fn inputs(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.mode.is_input())
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.mode.is_output())
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.body, RoutineBody::Aggregate(_))
    }

    /// What tells a routine from the others of its schema. Those of one name sort together.
    pub fn key(name: &str, inputs: impl IntoIterator<Item = Oid>) -> String {
        inputs.into_iter().fold(format!("{name}\0"), |key, oid| format!("{key}{oid} "))
    }
}
