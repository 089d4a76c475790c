//! Calls of functions and operators.

use base::{Result, error};
use functions::{Body, CastMethod, Function};
use ir::{Expr, ExprKind};
use syntax::ast::{self, QualifiedName};
use types::{Type, oid};

use crate::names::{may_be_builtin, named_schema};
use crate::overload::{self, Choice};
use crate::{Binder, Operand, unsupported};

const MAX_ARGUMENTS: usize = 100;

/// A chosen overload, with its arguments converted.
pub(crate) struct Resolved {
    pub function: &'static Function,
    pub args: Vec<Expr>,
    pub result: Type,
}

impl Resolved {
    pub fn into_expr(self) -> Expr {
        Expr::new(ExprKind::Call { function: self.function, args: self.args }, self.result)
    }
}

pub(crate) fn types_of(args: &[Operand]) -> Vec<Type> {
    args.iter().map(|arg| arg.ty().bare()).collect()
}

impl Binder<'_> {
    fn overloads(
        &mut self,
        name: &QualifiedName,
        find: fn(&str) -> &'static [&'static Function],
    ) -> Result<&'static [&'static Function]> {
        named_schema(self.host, name).map_err(|error| error.at(name.offset))?;
        Ok(if may_be_builtin(name) { find(name.name) } else { &[] })
    }

    pub(crate) fn apply(&mut self, function: &'static Function, args: Vec<Operand>) -> Result<Resolved> {
        let (taken, result) = overload::signature(function, &types_of(&args))?;
        let args = args.into_iter().zip(taken).map(|(arg, ty)| self.coerce(arg, ty)).collect::<Result<_>>()?;
        Ok(Resolved { function, args, result })
    }

    pub(crate) fn find_operator(&mut self, name: &QualifiedName, args: &[Type]) -> Result<&'static Function> {
        let written = || match *args {
            [left, right] => format!("{} {name} {}", left, right),
            _ => format!("{name} {}", args[0]),
        };
        let error = match overload::choose_operator(self.overloads(name, functions::operators)?, args) {
            Choice::One(function) => return Ok(function),
            Choice::None => error!(UNDEFINED_FUNCTION, "operator does not exist: {}", written()).hint(match args {
                [_] => {
                    "No operator matches the given name and argument type. You might need to add an explicit type cast."
                }
                _ => {
                    "No operator matches the given name and argument types. You might need to add explicit type casts."
                }
            }),
            Choice::Ambiguous => error!(AMBIGUOUS_FUNCTION, "operator is not unique: {}", written())
                .hint("Could not choose a best candidate operator. You might need to add explicit type casts."),
        };
        Err(error.at(name.offset))
    }

    pub(crate) fn operator(&mut self, name: &QualifiedName, args: Vec<Operand>) -> Result<Resolved> {
        let function = self.find_operator(name, &types_of(&args))?;
        self.apply(function, args)
    }

    pub(crate) fn function(&mut self, name: &QualifiedName, args: Vec<Operand>) -> Result<Resolved> {
        let (overloads, types) = (self.overloads(name, functions::functions)?, types_of(&args));
        let written = || {
            let types: Vec<_> = args.iter().map(|arg| arg.ty().to_string()).collect();
            format!("function {name}({})", types.join(", "))
        };
        let choice =
            overload::exact(overloads, &types).map_or_else(|| overload::best_match(overloads, &types), Choice::One);
        let error = match choice {
            Choice::One(function) => return self.apply(function, args),
            Choice::None => error!(UNDEFINED_FUNCTION, "{} does not exist", written()).hint(
                "No function matches the given name and argument types. You might need to add explicit type casts.",
            ),
            Choice::Ambiguous => error!(AMBIGUOUS_FUNCTION, "{} is not unique", written())
                .hint("Could not choose a best candidate function. You might need to add explicit type casts."),
        };
        Err(error.at(name.offset))
    }

    pub(crate) fn arguments(&mut self, call: &ast::Call) -> Result<Vec<Operand>> {
        let offset = call.name.offset;
        if call.variadic {
            return unsupported("VARIADIC", offset);
        } else if call.args.len() > MAX_ARGUMENTS {
            return Err(
                error!(TOO_MANY_ARGUMENTS, "cannot pass more than {MAX_ARGUMENTS} arguments to a function").at(offset)
            );
        }
        let sorted = call.order_by.iter().filter(|_| call.within_group).map(|key| &key.expr);
        call.args.iter().chain(sorted).map(|arg| self.operand(arg)).collect()
    }

    pub(crate) fn call(&mut self, call: &ast::Call) -> Result<Expr> {
        let (name, first_inner_column) = (&call.name, self.columns.len());
        let mentions: Vec<_> = self.levels.iter().map(|level| level.mentions.len()).collect();
        let mut args = self.arguments(call)?;
        if let Some(to) = cast_in_disguise(call, &args) {
            return self.cast(args.remove(0), to, name.offset);
        }
        let resolved = self.function(name, args)?;
        match (resolved.function.body, call.over) {
            (_, Some(over)) => self.window_call(call, resolved, over),
            (Body::Window(_), None) => {
                Err(error!(WRONG_OBJECT_TYPE, "window function {name} requires an OVER clause").at(name.offset))
            }
            (Body::Aggregate(_) | Body::OrderedSet(_), None) => {
                let (level, result) = self.aggregate(call, resolved, first_inner_column)?;
                // Columns within an aggregate need no grouping, so an error about grouping never points at them.
                self.levels[level].mentions.truncate(mentions[level]);
                Ok(result)
            }
            (Body::Scalar(_), None) => refuse_aggregate_clauses(call).map(|()| resolved.into_expr()),
            (Body::Set(_), None) => refuse_aggregate_clauses(call).and_then(|()| self.set_call(resolved, name.offset)),
        }
    }

    /// `CURRENT_DATE` and its like.
    pub(crate) fn session_value(&mut self, keyword: &str, precision: Option<i32>, offset: u32) -> Result<Expr> {
        let (function, ty) = match keyword {
            "current_timestamp" => ("now", Type::TIMESTAMPTZ),
            "localtimestamp" => ("now", Type::TIMESTAMP),
            "current_time" => ("now", Type::TIMETZ),
            "localtime" => ("now", Type::TIME),
            "current_date" => ("now", Type::DATE),
            "current_user" | "current_role" | "user" => ("current_user", Type::NAME),
            "current_catalog" => ("current_database", Type::NAME),
            "session_user" | "current_schema" => (keyword, Type::NAME),
            _ => return unsupported(&keyword.to_uppercase(), offset),
        };
        let expr = self.function(&QualifiedName::builtin(function, offset), Vec::new())?.into_expr();
        self.cast(Operand { expr, offset }, ty.with_typmod(ty.def().typmod(precision.as_slice())?), offset)
    }
}

/// `text(42)` is a cast, if no function takes exactly that type and the cast needs none.
fn cast_in_disguise(call: &ast::Call, args: &[Operand]) -> Option<Type> {
    let [arg] = args else { return None };
    let (from, to) = (arg.ty().bare(), types::by_name(call.name.name)?.ty());
    let is_cast = may_be_builtin(&call.name)
        && call.over.is_none()
        && refuse_aggregate_clauses(call).is_ok()
        && overload::exact(functions::functions(call.name.name), &[from]).is_none()
        && (from.oid == oid::UNKNOWN || !matches!(functions::cast(from, to)?.method, CastMethod::Elements(_)));
    is_cast.then_some(to)
}

pub(crate) fn refuse_aggregate_clauses(call: &ast::Call) -> Result<()> {
    let name = &call.name;
    let clause = match call {
        ast::Call { star: true, .. } => format!("{name}(*)"),
        ast::Call { distinct: true, .. } => "DISTINCT".to_owned(),
        ast::Call { within_group: true, .. } => "WITHIN GROUP".to_owned(),
        ast::Call { order_by: [_, ..], .. } => "ORDER BY".to_owned(),
        ast::Call { filter: Some(_), .. } => "FILTER".to_owned(),
        _ => return Ok(()),
    };
    Err(error!(WRONG_OBJECT_TYPE, "{clause} specified, but {name} is not an aggregate function").at(name.offset))
}
