//! Finds builtins by name, and casts by their types.

use std::collections::HashMap;
use std::sync::{LazyLock, PoisonError, RwLock};

use base::{Oid, Result};
use types::oid::*;
use types::{Type, TypeCategory, Value};

use crate::{Body, Call, CastContext, Function, range_constructors};

#[derive(Default)]
struct Registry {
    tables: Vec<&'static [Function]>,
    functions: HashMap<&'static str, Vec<&'static Function>>,
    operators: HashMap<&'static str, Vec<&'static Function>>,
    casts: HashMap<(Oid, Oid), (CastContext, &'static Function)>,
    spreading: HashMap<&'static str, Function>,
}

impl Registry {
    fn new(tables: Vec<&'static [Function]>) -> &'static Registry {
        let mut index = Registry::default();
        for function in tables.iter().copied().flatten() {
            // A function that stands behind two operators is declared twice.
            let overloads = index.functions.entry(function.name).or_default();
            if !overloads.contains(&function) {
                overloads.push(function);
            }
            if let Some(symbol) = function.operator {
                index.operators.entry(symbol).or_default().push(function);
            }
            if let (true, [fixed @ .., Type { oid: ANY, .. }], Body::Scalar(_)) =
                (function.variadic, function.args, function.body)
            {
                let args = [fixed, &[Type::ANYARRAY]].concat().leak();
                let body = Body::Scalar(spread);
                index.spreading.insert(function.name, Function { args, body, strict: false, ..*function });
            }
            if let Some(context) = function.cast {
                index.casts.insert((function.args[0].oid, function.result.oid), (context, function));
            }
        }
        // An index is built at most once for each table that is added, so the leak is bounded.
        Box::leak(Box::new(Registry { tables, ..index }))
    }
}

/// The tables that have been added, and their index once it has been asked for.
struct Added {
    tables: Vec<&'static [Function]>,
    index: Option<&'static Registry>,
}

static ADDED: RwLock<Added> = RwLock::new(Added { tables: Vec::new(), index: None });

/// The tables of this crate.
static OWN: LazyLock<Vec<&'static [Function]>> = LazyLock::new(|| {
    // Interned definitions may be freed, so the index keeps copies.
    let _epoch_guard = types::EpochGuard::take();
    let copy = |function: &Function| Function { args: function.args.to_vec().leak(), ..*function };
    let constructors =
        types::all().iter().map(|def| &*Vec::from_iter(range_constructors(def.ty()).iter().map(copy)).leak());
    crate::TABLES.concat().into_iter().chain(constructors).chain([&*crate::alias::all().leak()]).collect()
});

fn index() -> &'static Registry {
    let known = ADDED.read().unwrap_or_else(PoisonError::into_inner).index;
    known.unwrap_or_else(|| {
        let Added { tables, index } = &mut *ADDED.write().unwrap_or_else(PoisonError::into_inner);
        *index.get_or_insert_with(|| Registry::new([&OWN[..], tables].concat()))
    })
}

/// Adds an upper crate's builtins. Adding the same ones again does nothing.
pub fn register(table: &'static [Function]) {
    let mut added = ADDED.write().unwrap_or_else(PoisonError::into_inner);
    if !added.tables.contains(&table) {
        added.tables.push(table);
        added.index = None;
    }
}

/// Adds the builtins of an extension, once.
pub fn register_extension(extension: Oid, tables: &[&'static [Function]]) {
    let mut added = ADDED.write().unwrap_or_else(PoisonError::into_inner);
    if added.tables.iter().all(|table| table.first().is_none_or(|function| function.extension != Some(extension))) {
        let own = Vec::from_iter(
            tables.iter().copied().flatten().map(|function| Function { extension: Some(extension), ..*function }),
        );
        added.tables.push(own.leak());
        added.index = None;
    }
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    index().tables.iter().copied().flatten()
}

/// Every overload of a scalar, aggregate or set-returning function.
pub fn functions(name: &str) -> &'static [&'static Function] {
    index().functions.get(name).map_or(&[], Vec::as_slice)
}

/// Every overload of an operator, prefix and infix. LIKE is `~~`, and "not equal" is `<>`.
pub fn operators(symbol: &str) -> &'static [&'static Function] {
    index().operators.get(symbol).map_or(&[], Vec::as_slice)
}

/// The form of a builtin with a variadic `"any"` that takes those arguments as an array.
pub fn variadic_array_form(function: &Function) -> Option<&'static Function> {
    if function.is_builtin() { index().spreading.get(function.name) } else { None }
}

fn spread(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let original = functions(call.function.name).iter().find(|function| function.variadic);
    let (Some(&function), [fixed @ .., array]) = (original, args) else {
        unreachable!("this is made from a variadic function")
    };
    let (mut args, mut types) = (fixed.to_vec(), call.arg_types[..fixed.len()].to_vec());
    match array {
        Value::Array(array) => {
            args.extend(&array.items);
            types.resize(args.len(), array.element.ty());
        }
        // Only `format` reads a NULL array as no arguments.
        _ if function.name == "format" => {}
        _ => return Ok(Value::Null),
    }
    match function.body {
        Body::Scalar(body) if !function.strict || !args.iter().any(|arg| arg.is_null()) => {
            body(&mut Call { env: call.env, function, arg_types: &types, result_type: call.result_type }, &args)
        }
        _ => Ok(Value::Null),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cast {
    pub context: CastContext,
    pub method: CastMethod,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CastMethod {
    /// The value stays as it is.
    Relabel,
    Function(&'static Function),
    /// Print it, then parse it.
    ViaText,
    /// Cast each element of an array.
    Elements,
    /// Cast each field of an anonymous record.
    Fields,
}

/// How to get from one type to another, modifiers and the constraints of domains aside.
pub fn cast(from: Type, to: Type) -> Option<Cast> {
    let (from, to) = (from.base(), to.base());
    if let Some(&(context, function)) = index().casts.get(&(from.oid, to.oid)) {
        return Some(Cast { context, method: CastMethod::Function(function) });
    }
    if from.oid == RECORD && to.def().category == TypeCategory::Composite {
        return Some(Cast { context: CastContext::Implicit, method: CastMethod::Fields });
    }
    if to.range().is_some_and(|range| range.oid == from.oid) {
        let function = range_constructors(from).iter().find(|function| function.cast.is_some())?;
        return Some(Cast { context: CastContext::Explicit, method: CastMethod::Function(function) });
    }
    if from.oid == to.oid || is_relabel(from.oid, to.oid) || to.oid == RECORD && from.fields().is_some() {
        return Some(Cast { context: CastContext::Implicit, method: CastMethod::Relabel });
    }
    if matches!((from.oid, to.oid), (TEXT | VARCHAR, CITEXT) | (CITEXT, BPCHAR) | (XML, TEXT | VARCHAR | BPCHAR)) {
        return Some(Cast { context: CastContext::Assignment, method: CastMethod::Relabel });
    }
    // A `reg*` type is an OID underneath, and casts to and from integers as `oid` does.
    let as_oid = |ty: Type| if ty.def().is_reg_type() { OID } else { ty.oid };
    match (from.oid, to.oid) {
        (REGPROC, REGPROCEDURE) | (REGPROCEDURE, REGPROC) | (REGOPER, REGOPERATOR) | (REGOPERATOR, REGOPER) => {}
        _ if from.def().is_reg_type() && to.def().is_reg_type() => return None,
        _ => {}
    }
    if as_oid(from) == OID && as_oid(to) == OID {
        return Some(Cast { context: CastContext::Implicit, method: CastMethod::Relabel });
    } else if let Some(&(context, function)) = index().casts.get(&(as_oid(from), as_oid(to)))
        && (as_oid(from) == OID || as_oid(to) == OID)
    {
        return Some(Cast { context, method: CastMethod::Function(function) });
    } else if (as_oid(from), to.oid) == (OID, INT8) {
        return Some(Cast { context: CastContext::Assignment, method: CastMethod::Relabel });
    }
    if let (Some(from), Some(to), false) = (from.element(), to.element(), matches!(to.oid, INT2VECTOR | OIDVECTOR)) {
        return cast(from, to).map(|each| Cast { method: CastMethod::Elements, ..each });
    }
    let context = match (from.def().category, to.def().category) {
        (_, TypeCategory::String) => CastContext::Assignment,
        _ if matches!((from.oid, to.oid), (BPCHAR | VARCHAR, CHAR)) => CastContext::Assignment,
        (TypeCategory::String, _) => CastContext::Explicit,
        _ => return None,
    };
    Some(Cast { context, method: CastMethod::ViaText })
}

/// The implicit casts that change nothing in a [`types::Value`].
fn is_relabel(from: Oid, to: Oid) -> bool {
    matches!(
        (from, to),
        (INT2, INT4)
            | (INT2 | INT4, INT8)
            | (FLOAT4, FLOAT8)
            | (BIT | VARBIT, BIT | VARBIT)
            | (CIDR, INET)
            | (TEXT | VARCHAR, TEXT | VARCHAR | BPCHAR)
            | (NAME | PG_NODE_TREE | PG_NDISTINCT | PG_DEPENDENCIES | PG_MCV_LIST, TEXT)
            | (CITEXT, TEXT | VARCHAR)
    )
}
