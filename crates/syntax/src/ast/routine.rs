//! The definitions of functions, procedures and aggregates.

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateRoutine<'a> {
    pub name: QualifiedName<'a>,
    pub replace: bool,
    pub is_procedure: bool,
    /// The columns of `RETURNS TABLE` are the last.
    pub parameters: &'a [Parameter<'a>],
    pub result: Option<DeclaredType<'a>>,
    pub returns_set: bool,
    pub options: &'a [RoutineOption<'a>],
    /// The statements of `BEGIN ATOMIC`, or the `RETURN`.
    pub body: Option<&'a [Parsed<'a>]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter<'a> {
    pub name: Option<&'a str>,
    pub mode: ParameterMode,
    pub ty: DeclaredType<'a>,
    pub default: Option<SourceExpr<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterMode {
    In,
    Out,
    InOut,
    Variadic,
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeclaredType<'a> {
    Named(TypeName<'a>),
    /// `table.column%TYPE`
    OfColumn(QualifiedName<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RoutineOption<'a> {
    Language(&'a str),
    Source(&'a [&'a str]),
    Volatility(Volatility),
    Strict(bool),
    SecurityDefiner(bool),
    Setting(SettingChange<'a>),
    Window,
    // The rest are hints for a planner.
    Leakproof(bool),
    Cost(&'a str),
    Rows(&'a str),
    Parallel(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreateAggregate<'a> {
    pub name: QualifiedName<'a>,
    pub replace: bool,
    /// `None` in the old form, which has `basetype` among its attributes.
    pub parameters: Option<&'a [Parameter<'a>]>,
    pub attributes: &'a [(&'a str, Attribute<'a>)],
}

/// A value in a list such as `(sfunc = int4pl, initcond = '0')`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attribute<'a> {
    Absent,
    /// A type or a function.
    Name(TypeName<'a>),
    /// A string, a number, a keyword or an operator.
    Text(&'a str),
}
