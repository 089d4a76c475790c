//! The functions that need no declaration of their own: a type's input and output, and second names such as `dsqrt`.

use std::collections::HashMap;

use base::{Oid, Result, error};
use functions::{Body, Call, Function, ScalarFn, with_valid_typmod};
use types::{Type, TypeCategory, Value, oid};

use crate::facts::{RoutineFacts, lines, oids, types_named};
use crate::type_routines::{ARRAY, BUILTIN, DOMAIN, ENUM};

pub(crate) struct Derivations {
    /// The body of each routine that reads or writes a type's values.
    of_types: HashMap<Oid, ScalarFn>,
    /// The operator behind each routine that has one.
    of_operators: HashMap<Oid, &'static Function>,
    /// The declared functions by their symbols and their arguments.
    of_symbols: HashMap<(&'static str, &'static str), &'static Function>,
}

impl Derivations {
    pub fn new(declared: impl Iterator<Item = (&'static RoutineFacts, &'static Function)>) -> Derivations {
        let mut of_types = HashMap::new();
        for facts in BUILTIN.values().chain([&ARRAY, &ENUM, &DOMAIN]) {
            let routines = [facts.input, facts.output, facts.send, facts.typmod_input, facts.typmod_output];
            of_types.extend(routines.into_iter().zip([input as ScalarFn, output, send, typmod_input, typmod_output]));
        }
        let operator = |[_, symbol, arguments, numbers]: [&str; 4]| {
            let [routine] = oids(numbers);
            Some((routine, crate::operators::declaration(symbol, &types_named(arguments)?)?))
        };
        Derivations {
            of_types,
            of_operators: lines("operator").filter_map(operator).collect(),
            of_symbols: declared.map(|(facts, function)| ((facts.symbol, facts.arguments), function)).collect(),
        }
    }

    /// Whether a type names this routine.
    pub fn serves_type(&self, routine: Oid) -> bool {
        self.of_types.contains_key(&routine)
    }

    pub fn function(&self, facts: &RoutineFacts, args: &[Type], result: Type) -> Option<Function> {
        let RoutineFacts { name, extension, .. } = *facts;
        if let Some(&body) = self.of_types.get(&facts.oid) {
            let has_values = |ty: &Type| {
                ty.oid == oid::CSTRING || !matches!(ty.def().category, TypeCategory::Pseudo | TypeCategory::Unknown)
            };
            let can_be_passed = |ty: &Type| has_values(ty) || ty.def().is_polymorphic() || ty.oid == oid::RECORD;
            let volatility =
                [functions::Volatility::Immutable, functions::Volatility::Stable][(facts.volatility() as usize).min(1)];
            let function = || Function::plain(name, args.to_vec().leak(), result, Body::Scalar(body));
            return (has_values(&result) && args.iter().all(can_be_passed)).then(|| Function {
                volatility,
                extension,
                ..function()
            });
        }
        let original = self.of_operators.get(&facts.oid).or(self.of_symbols.get(&(facts.symbol, facts.arguments)))?;
        (original.result == result).then_some(Function { name, extension, operator: None, cast: None, ..**original })
    }
}

/// A third argument is a modifier.
fn input(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let ty = with_valid_typmod(call.function.result, args.get(2).map_or(-1, |typmod| typmod.as_int()))?;
    let mut value = ty.parse(args[0].as_str(), call.env)?;
    ty.def().apply_typmod(&mut value, ty.typmod, false)?;
    Ok(value)
}

fn output(call: &mut Call, args: &[&Value]) -> Result<Value> {
    call.arg_types[0].def().to_text(args[0], call.env).map(Value::from)
}

fn send(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let mut bytes = Vec::new();
    call.arg_types[0].def().send(args[0], &mut bytes)?;
    Ok(bytes.into())
}

/// The type that a routine such as `numerictypmodin` is named after.
fn modified_type(function: &Function) -> Type {
    let (stem, _) = function.name.split_once("typmod").expect("it is a typmod routine");
    types::by_name(stem).expect("its name starts with its type's").ty()
}

fn typmod_input(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let number = |item: &Value| match item {
        Value::Null => Err(error!(NULL_VALUE_NOT_ALLOWED, "typmod array must not contain nulls")),
        text => Type::INT4.parse(text.as_str(), call.env).map(|n| n.as_int() as i32),
    };
    let numbers = args[0].as_array().items.iter().map(number).collect::<Result<Vec<_>>>()?;
    modified_type(call.function).def().typmod(&numbers).map(Value::from)
}

/// All that follows the first word or words of the type's name: `(3) with time zone`.
fn typmod_output(call: &mut Call, args: &[&Value]) -> Result<Value> {
    let ty = with_valid_typmod(modified_type(call.function), args[0].as_int())?;
    let head = ty.def().sql_name.split(" with").next().unwrap_or_default();
    Ok(ty.full_name()[head.len()..].into())
}
