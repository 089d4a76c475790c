//! Functions and aggregates that users define.

use std::hash::BuildHasher;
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
    pub acl: crate::Acl,
    pub parameters: Vec<Parameter>,
    /// The result type, which is `record` if there are several output parameters.
    pub result: Type,
    pub returns_set: bool,
    pub is_procedure: bool,
    pub volatility: Volatility,
    pub strict: bool,
    pub security_definer: bool,
    pub hints: Hints,
    /// The settings that are in force while it runs: names and values.
    pub settings: Vec<(String, String)>,
    pub body: RoutineBody,
}

/// What a routine declares for PostgreSQL's planner. It is recorded, and has no effect.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    pub leakproof: bool,
    pub cost: Option<f32>,
    pub rows: Option<f32>,
    /// The letter of `proparallel`.
    pub parallel: Option<u8>,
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
    /// A block of PL/pgSQL.
    Procedural(String),
    /// The statements of `BEGIN ATOMIC`, or the `RETURN`.
    Standard(Vec<Arc<Sql>>),
    Aggregate(Aggregate),
    /// The server's own code. A database stores such a routine, under the builtin's OID, only once a command has named it.
    Builtin {
        extension: Option<Oid>,
    },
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
    /// Tells versions of a PL/pgSQL function apart. It is never zero.
    pub fn source_hash(&self) -> u64 {
        let RoutineBody::Procedural(source) = &self.body else { return 1 };
        foldhash::quality::FixedState::default().hash_one(source) | 1
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.mode.is_input())
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.mode.is_output())
    }

    /// What a call passes: the inputs, and to a procedure the outputs too.
    pub fn arguments(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.mode.is_input() || self.is_procedure)
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.body, RoutineBody::Builtin { .. })
    }

    /// The extension that it comes with.
    pub fn extension(&self) -> Option<Oid> {
        if let RoutineBody::Builtin { extension } = self.body { extension } else { None }
    }

    /// Whether a call of either does the same, given the same body.
    pub fn runs_like(&self, other: &Routine) -> bool {
        (self.volatility, self.strict, self.security_definer, &self.settings)
            == (other.volatility, other.strict, other.security_definer, &other.settings)
    }

    pub fn is_aggregate(&self) -> bool {
        matches!(self.body, RoutineBody::Aggregate(_))
    }

    /// What tells a routine from the others of its schema. Those of one name sort together.
    pub fn key(name: &str, inputs: impl IntoIterator<Item = Oid>) -> String {
        inputs.into_iter().fold(format!("{name}\0"), |key, oid| format!("{key}{oid} "))
    }
}
