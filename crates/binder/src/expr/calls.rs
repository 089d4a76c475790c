//! Calls of functions and operators.

use base::{Result, error};
use functions::{Body, CastMethod, Function};
use ir::source_form;
use ir::{Expr, ExprKind};
use syntax::ast::{self, QualifiedName};
use types::{Type, oid};

use crate::names::{may_be_builtin, named_schema, user_type};
use crate::typing::coerce::{array_of, can_coerce};
use crate::typing::overload::{self, CallNotation, Candidate, Choice};
use crate::{Binder, Operand, unsupported};

pub const MAX_ARGUMENTS: usize = 100;
/// The builtins that check no privileges, and so are not for users to call.
const INTERNAL_FUNCTIONS: [&str; 3] =
    ["trunkline_next_identity", "trunkline_sequence_state", "trunkline_transition_rows"];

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
    args.iter().map(|arg| arg.ty_to_resolve().without_typmod()).collect()
}

/// The function that takes just these types.
pub fn exact_function(
    host: &mut dyn crate::Host,
    name: &QualifiedName,
    args: &[Type],
) -> Result<Option<&'static Function>> {
    let candidates = Binder::new(host).candidates(name, args.len(), CallNotation::default())?;
    Ok(candidates.iter().map(|candidate| candidate.function).find(|function| function.args == args))
}

impl Binder<'_> {
    fn builtins(
        &mut self,
        name: &QualifiedName,
        find: fn(&str) -> &'static [&'static Function],
    ) -> Result<Vec<&'static Function>> {
        named_schema(self.host, name).map_err(|error| error.at(name.offset))?;
        let is_builtin =
            may_be_builtin(name) || (name.schema == Some("information_schema") && name.name.starts_with("_pg_"));
        // A stored definition outlasts the move of an extension to another schema.
        let is_stored = matches!(self.host.lookup_mode(), crate::LookupMode::Replaying(_));
        let meant = QualifiedName { schema: if is_stored { None } else { name.schema }, ..*name };
        let catalog = self.host.catalog();
        let exists = |function: &&Function| {
            function.extension.map_or(is_builtin, |it| crate::names::may_be_extended(catalog, &meant, it))
        };
        Ok(find(name.name).iter().copied().filter(exists).collect())
    }

    fn candidates(&mut self, name: &QualifiedName, count: usize, notation: CallNotation) -> Result<Vec<Candidate>> {
        let mut overloads = self.builtins(name, listing::functions)?;
        // An extension that is created later adds no overloads to a stored text.
        let recall = self.host.lookup_mode();
        overloads.retain(|function| function.extension.is_none_or(|extension| recall.may_use(extension)));
        let own = self.user_functions(name, &overloads)?;
        overloads.retain(|builtin| own.iter().all(|function| function.args != builtin.args));
        overloads.extend(own);
        if let Some(ty) = user_type(self.host, name)? {
            let constructors = functions::range_constructors(ty.range().unwrap_or(ty)).iter();
            overloads.extend(constructors.filter(|constructor| constructor.result == ty));
        }
        Ok(overload::candidates(&overloads, count, notation))
    }

    /// Puts the arguments in order, adds the defaults, converts them, and gathers the variadic ones.
    fn apply(&mut self, mut chosen: Candidate, mut args: Vec<Operand>) -> Result<Resolved> {
        let (function, parameters) = (chosen.function, std::mem::take(&mut chosen.parameters));
        if let Some(object) = function.extension.or((!function.is_builtin()).then_some(function.oid)) {
            self.host.lookup_mode().note_use(catalog::Address::whole(object));
        }
        let given = parameters.iter().map(|parameter| parameter + 1).fold(args.len(), usize::max);
        if !parameters.is_empty() || args.len() < function.args.len() {
            let mut placed = vec![None; function.args.len()];
            for (position, arg) in args.into_iter().enumerate() {
                placed[parameters.get(position).copied().unwrap_or(position)] = Some(arg);
            }
            let given_or_default = |(position, arg): (usize, Option<Operand>)| {
                arg.map_or_else(|| Ok(Operand { expr: self.omitted_argument(function, position)?, offset: 0 }), Ok)
            };
            args = placed.into_iter().enumerate().map(given_or_default).collect::<Result<_>>()?;
        }
        let (taken, result) = chosen.signature(&types_of(&args))?;
        let convert = |(arg, &ty)| self.coerce(arg, ty).and_then(|arg| self.keep_cast_collation(arg, ty));
        let mut args = args.into_iter().zip(&taken).map(convert).collect::<Result<Vec<_>>>()?;
        self.keep_collations(Some(function), &mut args)?;
        if chosen.expands && function.args.last() != Some(&Type::ANY) {
            let first = function.args.len() - 1;
            let items = args.split_off(first);
            args.push(Expr::new(ExprKind::Array(items), array_of(taken[first])?));
        }
        let resolved = Resolved { function, args, result }.collated()?;
        Ok(Resolved { function: self.as_altered(resolved.function, given)?, ..resolved })
    }

    fn omitted_argument(&mut self, function: &'static Function, position: usize) -> Result<Expr> {
        if function.oid != base::Oid(0) {
            return self.default_argument(function, position);
        }
        let arena = syntax::Arena::new();
        let text = function.defaults[position + function.defaults.len() - function.args.len()];
        let default = syntax::parse_expr(&arena, text)?;
        self.keeping_literals(true, |binder| binder.operand(&default)).map(|default| default.expr)
    }

    pub(crate) fn find_operator(&mut self, name: &QualifiedName, args: &[Type]) -> Result<&'static Function> {
        let written = || match *args {
            [left, right] => format!("{} {name} {}", left, right),
            _ => format!("{name} {}", args[0]),
        };
        let error = match overload::choose_operator(
            &self.builtins(name, functions::operators)?,
            args,
            &self.user_casts(),
        ) {
            Choice::One(chosen) => {
                self.note_execute(chosen.function, args.len());
                return specialized(chosen.function, args);
            }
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
        self.apply(Candidate::plain(function), args)
    }

    pub(crate) fn function(&mut self, name: &QualifiedName, args: Vec<Operand>) -> Result<Resolved> {
        let candidates = self.candidates(name, args.len(), CallNotation::default())?;
        let types = types_of(&args);
        let choice = match overload::exact_match(&candidates, &types) {
            Choice::None => overload::best_match(candidates, &types, &self.user_casts()),
            exact => exact,
        };
        self.apply_choice(name, choice, args, CallNotation::default())
    }

    fn apply_choice(
        &mut self,
        name: &QualifiedName,
        choice: Choice,
        args: Vec<Operand>,
        notation: CallNotation,
    ) -> Result<Resolved> {
        let written = || {
            let labels = notation.names.iter().map(|name| format!("{name} => "));
            let labels = std::iter::repeat_n(String::new(), args.len() - notation.names.len()).chain(labels);
            let types: Vec<_> = labels.zip(&args).map(|(label, arg)| format!("{label}{}", arg.ty())).collect();
            let kind = if self.procedure_at == Some(name.offset) { "procedure" } else { "function" };
            format!("{kind} {name}({})", types.join(", "))
        };
        let error = match choice {
            Choice::One(chosen)
                if notation.variadic && chosen.function.variadic && chosen.function.args.last() == Some(&Type::ANY) =>
            {
                self.note_execute(chosen.function, args.len());
                match functions::variadic_array_form(chosen.function) {
                    _ if args.last().is_some_and(|last| last.ty().base().element().is_none()) => {
                        error!(DATATYPE_MISMATCH, "VARIADIC argument must be an array")
                    }
                    Some(function) => return self.apply(Candidate { function, ..chosen }, args),
                    None => return unsupported(&format!("a VARIADIC argument of {name}"), name.offset),
                }
            }
            Choice::One(chosen) => return self.apply(chosen, args),
            Choice::None if self.is_unsupported(name, &args) => return unsupported(&written(), name.offset),
            Choice::None => error!(UNDEFINED_FUNCTION, "{} does not exist", written()).hint(
                "No function matches the given name and argument types. You might need to add explicit type casts.",
            ),
            Choice::Ambiguous => error!(AMBIGUOUS_FUNCTION, "{} is not unique", written())
                .hint("Could not choose a best candidate function. You might need to add explicit type casts."),
        };
        Err(error.at(name.offset))
    }

    /// Whether PostgreSQL has a function for a call that has none here.
    fn is_unsupported(&self, name: &QualifiedName, args: &[Operand]) -> bool {
        let accepts = |position: usize, wanted: Option<Type>| match wanted {
            Some(wanted) if wanted == Type::ANY || wanted.def().is_polymorphic() => true,
            Some(wanted) => can_coerce(args[position].ty(), wanted, functions::CastContext::Implicit),
            None => args[position].is_unknown(),
        };
        may_be_builtin(name) && listing::is_unsupported(self.host.catalog(), name.name, args.len(), accepts)
    }

    pub(crate) fn arguments(&mut self, call: &ast::Call) -> Result<Vec<Operand>> {
        let offset = call.name.offset;
        if call.args.len() > MAX_ARGUMENTS {
            return Err(
                error!(TOO_MANY_ARGUMENTS, "cannot pass more than {MAX_ARGUMENTS} arguments to a function").at(offset)
            );
        }
        let within_group = if call.within_group { call.order_by } else { &[] };
        let sorted = within_group.iter().map(|key| &key.expr);
        let bind = |arg: &ast::Expr| match arg.kind {
            ast::ExprKind::NamedArgument { value, .. } => self.operand(value),
            _ => self.operand(arg),
        };
        let mut args = call.args.iter().chain(sorted).map(bind).collect::<Result<Vec<_>>>()?;
        // JDBC sends an OUT parameter as a placeholder of type void.
        args.retain(|arg| {
            !(matches!(arg.expr.kind, ExprKind::Param(_))
                && arg.ty().oid == oid::VOID
                && call.args.iter().all(|it| !matches!(it.kind, ast::ExprKind::NamedArgument { .. })))
        });
        Ok(args)
    }

    pub(crate) fn call(&mut self, call: &ast::Call) -> Result<Expr> {
        self.call_with(call, |binder| binder.arguments(call))
    }

    pub(crate) fn call_with(
        &mut self,
        call: &ast::Call,
        bind: impl FnOnce(&mut Self) -> Result<Vec<Operand>>,
    ) -> Result<Expr> {
        let (name, first_inner_column) = (&call.name, self.columns.len());
        // These check no privileges, so only text of our own making may call them.
        if INTERNAL_FUNCTIONS.contains(&name.name)
            && !matches!(self.host.lookup_mode(), crate::LookupMode::Replaying(_))
            && !self.is_trusted
        {
            return Err(error!(INSUFFICIENT_PRIVILEGE, "permission denied for function {}", name.name).at(name.offset));
        }
        let mentions: Vec<_> = self.levels.iter().map(|level| level.mentions.len()).collect();
        let (mut args, names) = (bind(self)?, argument_names(call)?);
        let notation = CallNotation { names: &names, variadic: call.variadic };
        let (candidates, types) = (self.candidates(name, args.len(), notation)?, types_of(&args));
        let is_plain =
            args.len() == 1 && names.is_empty() && call.over.is_none() && refuse_aggregate_clauses(call).is_ok();
        let mut choice = overload::exact_match(&candidates, &types);
        if matches!(choice, Choice::None) {
            if is_plain && let Some(to) = self.function_style_cast(name, &args[0]) {
                let value = args.remove(0);
                // Between numbers, PostgreSQL has a function of that name.
                let are_numbers = [value.ty(), to]
                    .iter()
                    .all(|ty| ty.def().is_builtin() && ty.def().category == types::TypeCategory::Numeric);
                if self.is_for_deparser && are_numbers && value.ty().oid != to.oid && !to.def().is_reg_type() {
                    let parts = vec![Expr::constant(name.name.into(), Type::TEXT), value.expr];
                    return Ok(crate::source_form::spelled("{name 0}({shown 1})".to_owned(), parts, to));
                }
                return self.cast(value, to, name.offset);
            }
            choice = overload::best_match(candidates, &types, &self.user_casts());
        }
        if let (Choice::None, true) = (&choice, is_plain)
            && let Some(field) = self.known_field(&args[0].expr, name.name)
        {
            return Ok(field);
        }
        let given = args.len() as u8;
        let mut resolved = self.apply_choice(name, choice, args, notation)?;
        let is_in_order = names.is_empty() || self.is_for_deparser;
        let given = if is_in_order { given } else { resolved.args.len() as u8 };
        let form = if call.is_special_form {
            source_form::Notation::Keywords(given)
        } else {
            source_form::Notation::Function(given)
        };
        // The calls that stand for SQL/JSON's aggregates have no arguments of their own.
        if self.is_for_deparser && !call.args.is_empty() {
            resolved.args = Self::written_arguments(call, resolved.function, resolved.args);
        }
        let is_procedure = self.host.catalog().routine(resolved.function.oid).is_some_and(|it| it.is_procedure);
        if is_procedure != (self.procedure_at == Some(name.offset) && self.levels.len() == 1) {
            let types = Vec::from_iter(types.iter().map(Type::to_string)).join(", ");
            let (verb, kind, hint) =
                if is_procedure { ("is", "procedure", "CALL") } else { ("is not", "function", "SELECT") };
            let error = error!(WRONG_OBJECT_TYPE, "{name}({types}) {verb} a procedure");
            return Err(error.hint(format!("To call a {kind}, use {hint}.")).at(name.offset));
        }
        if !names.is_empty() && call.over.is_none() && matches!(resolved.function.body, Body::Aggregate(_)) {
            return Err(error!(FEATURE_NOT_SUPPORTED, "aggregates cannot use named arguments").at(name.offset));
        }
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
            (Body::Scalar(_), None) => refuse_aggregate_clauses(call).map(|()| resolved.into_expr().written_as(form)),
            (Body::Set(_), None) => {
                refuse_aggregate_clauses(call).and_then(|()| self.set_call(resolved, form, name.offset))
            }
        }
    }

    /// `text(42)` is a cast, if no function takes exactly that type and the cast needs none.
    fn function_style_cast(&mut self, name: &QualifiedName, arg: &Operand) -> Option<Type> {
        let builtin = types::by_name(name.name)
            .filter(|def| {
                may_be_builtin(name)
                    && self.host.catalog().extension_schema(catalog::AvailableExtension::of_type(def.oid)).is_some()
            })
            .map(|def| def.ty());
        let to = builtin.or_else(|| user_type(self.host, name).ok()?)?;
        let is_cast = arg.is_unknown()
            || match functions::cast(arg.ty(), to)?.method {
                CastMethod::Elements | CastMethod::Fields => false,
                CastMethod::ViaText => arg.ty().fields().is_none() && arg.ty().oid != oid::RECORD,
                CastMethod::Relabel | CastMethod::Function(_) => true,
            };
        is_cast.then_some(to)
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
            "system_user" => (keyword, Type::TEXT),
            _ => return unsupported(&keyword.to_uppercase(), offset),
        };
        // This is syntax, so no REVOKE or ALTER of the function applies.
        let function = functions::functions(function)[0];
        let expr = crate::expr::call(function, Vec::new(), function.result);
        self.cast(Operand { expr, offset }, ty.with_typmod(ty.def().typmod(precision.as_slice())?), offset)
    }
}

/// The names in `name => value` arguments, which must be the last ones.
fn argument_names<'a>(call: &ast::Call<'a>) -> Result<Vec<&'a str>> {
    let mut names = Vec::new();
    for arg in call.args {
        let problem = match arg.kind {
            ast::ExprKind::NamedArgument { name, .. } if names.contains(&name) => {
                format!("argument name \"{name}\" used more than once")
            }
            ast::ExprKind::NamedArgument { name, .. } => {
                names.push(name);
                continue;
            }
            _ if names.is_empty() => continue,
            _ => "positional argument cannot follow named argument".to_owned(),
        };
        return Err(error!(SYNTAX_ERROR, "{problem}").at(arg.start()));
    }
    Ok(names)
}

/// Chooses a more specific operator for comparing rows or arrays, if the types of their fields or elements allow one.
fn specialized(operator: &'static Function, args: &[Type]) -> Result<&'static Function> {
    let ([Type { oid: oid::RECORD | oid::ANYARRAY, .. }, _], [left, right]) = (operator.args, args) else {
        return Ok(operator);
    };
    let (left, right) = (left.base(), right.base());
    let (known, other) = if left == Type::UNKNOWN { (right, left) } else { (left, right) };
    let orders = !matches!(operator.operator, Some("=" | "<>"));
    if known.oid == oid::RECORD_ARRAY {
        return Ok(functions::RECORD_ARRAY_COMPARISONS
            .iter()
            .find(|own| own.name == operator.name)
            .unwrap_or(operator));
    } else if operator.intrinsic.is_some() {
        functions::require_comparable(known.element().unwrap_or(known).def(), orders)?;
    }
    let types =
        |row: Type| row.fields().map(|fields| fields.iter().map(|field| (field.ty.oid, field.ty.def().collation())));
    let is_settled = |field: &types::Field| !matches!(field.ty.oid, oid::RECORD | oid::RECORD_ARRAY | oid::UNKNOWN);
    let are_alike = types(known).zip(types(other)).is_some_and(|(a, b)| a.eq(b))
        && known.fields().is_some_and(|fields| fields.iter().all(is_settled))
        && functions::require_comparable(known.def(), orders).is_ok();
    Ok(functions::SAME_TYPE_RECORD_COMPARISONS
        .iter()
        .find(|direct| are_alike && direct.name == operator.name)
        .unwrap_or(operator))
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
