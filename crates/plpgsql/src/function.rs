//! A routine, a trigger's function or a DO block, ready to run.

use std::sync::Arc;

use base::{Oid, Result, bail, error};
use binder::{TransitionTable, VariableConflict};
use catalog::{Event, Routine, RoutineBody, Table, Trigger, Volatility};
use commands::Spi;
use types::{Array, Record, Type, Value};

use crate::interpreter::{FunctionState, Interpreter, Receiver};
use crate::parser::{self, RoutineContext};
use crate::row_layout::is_outdated;
use crate::tree::{Program, Slot};

/// The special variables of a trigger's function, in the slots after NEW and OLD.
const TRIGGER_VARIABLES: [(&str, Type); 10] = [
    ("tg_name", Type::NAME),
    ("tg_when", Type::TEXT),
    ("tg_level", Type::TEXT),
    ("tg_op", Type::TEXT),
    ("tg_relid", Type::OID),
    ("tg_relname", Type::NAME),
    ("tg_table_name", Type::NAME),
    ("tg_table_schema", Type::NAME),
    ("tg_nargs", Type::INT4),
    ("tg_argv", Type::TEXT_ARRAY),
];

/// A compiled routine, for one set of actual argument types. It serves one call at a time, and keeps its plans for the next.
pub struct Function {
    definition: Definition,
    state: FunctionState,
}

pub(crate) struct Definition {
    pub program: Program,
    pub oid: Oid,
    pub signature: Arc<str>,
    /// Where a call's arguments go. What is passed for a procedure's output goes nowhere.
    arguments: Vec<Option<Slot>>,
    pub outputs: Vec<Slot>,
    pub found: Slot,
    pub result: Type,
    pub returns_set: bool,
    pub is_procedure: bool,
    pub is_read_only: bool,
    pub on_conflict: VariableConflict,
    pub transitions: Vec<TransitionTable>,
}

/// Finds what is wrong with a body before it is called: its syntax, and the types of its variables.
pub fn check(host: &mut dyn Spi, routine: &Routine) -> Result<()> {
    let stand_in = |ty: Type| match ty.def().name {
        _ if !ty.def().is_polymorphic() => ty,
        name if name.ends_with("multirange") => Type::INT4MULTIRANGE,
        name if name.ends_with("range") => Type::INT4RANGE,
        "anyarray" | "anycompatiblearray" => Type::INT4_ARRAY,
        _ => Type::INT4,
    };
    let mut function = match routine.result {
        ty if ty == Type::TRIGGER => Function::with_rows(host, routine, Type::RECORD)?,
        ty => Function::with_types(host, routine, stand_in(ty), &mut |declared, _| Ok(stand_in(declared)))?,
    };
    function.check_syntax()?;
    function.state.resolve_types(host, &function.definition.program)
}

impl Function {
    pub fn new(host: &mut dyn Spi, routine: &Routine, arg_types: &[Type], result: Type) -> Result<Function> {
        if routine.result == Type::TRIGGER {
            bail!(FEATURE_NOT_SUPPORTED, "trigger functions can only be called as triggers");
        }
        let mut function = Function::with_types(host, routine, result, &mut |declared, argument| match argument {
            Some(position) if arg_types[position] != Type::UNKNOWN => Ok(arg_types[position].without_typmod()),
            _ => binder::resolve_polymorphic(routine, arg_types, declared),
        })?;
        // The binder has given all the arguments that can have a collation the same one.
        if let Some(text) = arg_types.iter().find(|ty| ty.def().is_collatable()) {
            function.state.collation = text.derivation().weakened();
        }
        Ok(function)
    }

    /// `actual` gives the type of a parameter, from the declared one and its place among the arguments.
    fn with_types(
        host: &mut dyn Spi,
        routine: &Routine,
        result: Type,
        actual: &mut dyn FnMut(Type, Option<usize>) -> Result<Type>,
    ) -> Result<Function> {
        let mut variables = Vec::new();
        let mut arguments = Vec::new();
        let mut outputs = Vec::new();
        for (slot, parameter) in routine.parameters.iter().enumerate() {
            let names = [format!("${}", slot + 1), parameter.name.clone()].into_iter().filter(|name| !name.is_empty());
            let is_argument = parameter.mode.is_input() || routine.is_procedure;
            let ty = if parameter.ty == Type::RECORD {
                parameter.ty
            } else {
                actual(parameter.ty, is_argument.then_some(arguments.len()))?
            };
            variables.push((names.collect(), ty));
            if is_argument {
                arguments.push(parameter.mode.is_input().then_some(slot));
            }
            if parameter.mode.is_output() {
                outputs.push(slot);
            }
        }
        if routine.result.def().is_polymorphic() && outputs.is_empty() {
            variables.push((vec!["$0".to_owned()], result));
        }
        let mut function = Function::of_routine(host, routine, variables, result)?;
        (function.definition.arguments, function.definition.outputs) = (arguments, outputs);
        Ok(function)
    }

    pub fn for_trigger(host: &mut dyn Spi, routine: &Routine, table: &Table, trigger: &Trigger) -> Result<Function> {
        let mut function = Function::with_rows(host, routine, table.ty()?)?;
        function.definition.transitions = TransitionTable::all_of(trigger, table)?;
        Ok(function)
    }

    fn with_rows(host: &mut dyn Spi, routine: &Routine, row: Type) -> Result<Function> {
        let variables = [("new", row), ("old", row)].into_iter().chain(TRIGGER_VARIABLES);
        Function::of_routine(host, routine, variables.map(|(name, ty)| (vec![name.to_owned()], ty)).collect(), row)
    }

    fn of_routine(
        host: &mut dyn Spi,
        routine: &Routine,
        variables: Vec<(Vec<String>, Type)>,
        result: Type,
    ) -> Result<Function> {
        let RoutineBody::Procedural(body) = &routine.body else { unreachable!("the caller has seen the language") };
        let Routine { returns_set, is_procedure, .. } = *routine;
        let (has_outputs, is_void) = (routine.outputs().next().is_some(), result == Type::VOID);
        let frame =
            RoutineContext { name: routine.name.clone(), variables, returns_set, has_outputs, is_void, is_procedure };
        let mut function = Function::compile(host, body, frame, result)?;
        let inputs = Vec::from_iter(routine.inputs().map(|input| input.ty.to_string())).join(",");
        function.definition.signature = format!("{}({inputs})", syntax::quote_identifier(&routine.name)).into();
        (function.definition.oid, function.definition.is_read_only) =
            (routine.oid, routine.volatility != Volatility::Volatile);
        Ok(function)
    }

    /// The block of a DO.
    pub fn inline(host: &mut dyn Spi, body: &str) -> Result<Function> {
        let frame = RoutineContext { name: "inline_code_block".to_owned(), is_void: true, ..RoutineContext::default() };
        let function = Function::compile(host, body, frame, Type::VOID)?;
        if host.setting("check_function_bodies").as_deref() == Some("on") {
            function.check_syntax()?;
        }
        Ok(function)
    }

    fn compile(host: &mut dyn Spi, body: &str, mut frame: RoutineContext, result: Type) -> Result<Function> {
        frame.variables.push((vec!["found".to_owned()], Type::BOOL));
        let program = parser::parse(body, &frame)?;
        let by_setting = || parser::conflict_named(&host.setting("plpgsql.variable_conflict").unwrap_or_default());
        let definition = Definition {
            oid: Oid(0),
            signature: frame.name.into(),
            arguments: Vec::new(),
            outputs: Vec::new(),
            found: frame.variables.len() - 1,
            result,
            returns_set: frame.returns_set,
            is_procedure: frame.is_procedure,
            is_read_only: false,
            on_conflict: program.on_conflict.unwrap_or_else(by_setting),
            transitions: Vec::new(),
            program,
        };
        Ok(Function { state: FunctionState::new(&definition.program), definition })
    }

    fn check_syntax(&self) -> Result<()> {
        let mut snippets = self.definition.program.snippets.iter();
        let parsed = snippets
            .try_for_each(|snippet| syntax::parse_routine_statement(&syntax::Arena::new(), &snippet.text).map(drop));
        parsed.or_else(
            |error| if error.code == base::SqlState::SYNTAX_ERROR { Err(error.without_offset()) } else { Ok(()) },
        )
    }

    /// `receive` gets the result, or each of a set.
    pub fn call(
        &mut self,
        host: &mut dyn Spi,
        arguments: &[&Value],
        may_commit: bool,
        receive: Receiver,
    ) -> Result<()> {
        for (slot, &value) in self.definition.arguments.iter().zip(arguments) {
            if let Some(slot) = *slot {
                self.state.values[slot] = value.clone();
            }
        }
        Interpreter::new(host, &self.definition, &mut self.state, may_commit, receive).run()
    }

    /// Takes the old row and the new, and gives the one that the function returns.
    pub fn fire(
        &mut self,
        host: &mut dyn Spi,
        table: &Table,
        trigger: &Trigger,
        event: Event,
        [old, new]: [Value; 2],
    ) -> Result<Value> {
        (self.state.values[0], self.state.values[1]) = (new, old);
        for (slot, (name, _)) in
            (2..).zip(TRIGGER_VARIABLES).filter(|&(slot, _)| self.definition.program.variables[slot].is_used)
        {
            self.state.values[slot] = match name {
                "tg_name" => trigger.name.as_str().into(),
                "tg_when" => trigger.timing.keyword().into(),
                "tg_level" => if trigger.for_each_row { "ROW" } else { "STATEMENT" }.into(),
                "tg_op" => event.keyword().into(),
                "tg_relid" => table.oid.into(),
                "tg_relname" | "tg_table_name" => table.name.as_str().into(),
                "tg_table_schema" => host.catalog().schema(table.schema).map(|it| it.name.as_str()).into(),
                "tg_nargs" => (trigger.arguments.len() as i32).into(),
                _ => {
                    let mut array =
                        Array::new(Type::TEXT.def(), trigger.arguments.iter().map(|it| it.as_str().into()).collect());
                    match array.dims.first_mut() {
                        Some(dimension) => {
                            dimension.lower = 0;
                            array.into()
                        }
                        None => Value::Null,
                    }
                }
            };
        }
        let mut result = Value::Null;
        let receive = &mut |value, _: &mut dyn executor::Host| {
            result = value;
            Ok(())
        };
        Interpreter::new(host, &self.definition, &mut self.state, false, receive).run().map(|()| result)
    }
}

impl Interpreter<'_, '_> {
    /// What the output parameters hold now, as a result.
    pub fn outputs(&mut self) -> Result<Value> {
        let Definition { outputs, result, is_procedure, .. } = self.definition;
        match outputs[..] {
            [] => Ok(Value::void()),
            [only] if !is_procedure => self.result_of(self.state.values[only].clone(), self.type_of(only)),
            _ => Ok(Record {
                def: result.def(),
                values: outputs.iter().map(|&slot| self.state.values[slot].clone()).collect(),
            }
            .into()),
        }
    }

    /// Converts a value to the function's result type. A row must have exactly the types of that type's fields.
    pub fn result_of(&mut self, value: Value, ty: Type) -> Result<Value> {
        let result = self.definition.result;
        match (&value, result.base().fields()) {
            (Value::Record(row), Some(_))
                if !std::ptr::eq(row.def, result.base().def()) && !is_outdated(row.def, result) =>
            {
                let types = row.def.fields().unwrap_or_default().iter().map(|field| field.ty);
                require_row_type(
                    &Vec::from_iter(types),
                    result,
                    "returned record type does not match expected record type",
                )?;
            }
            (Value::Null | Value::Record(_), _) => {}
            (_, fields) if fields.is_some() || result == Type::RECORD => {
                bail!(DATATYPE_MISMATCH, "cannot return non-composite value from function returning composite type")
            }
            _ => {}
        }
        self.convert(value, ty, result)
    }
}

/// Fails unless rows with these columns can be returned as `result`.
pub(crate) fn require_row_type(columns: &[Type], result: Type, message: &str) -> Result<()> {
    let wanted = result.base().fields().map_or(vec![result], |fields| fields.iter().map(|field| field.ty).collect());
    // Nothing converts the values, so they must already have been held to any domain or modifier.
    let differs = |(_, (given, wanted)): &(usize, (&Type, &Type))| {
        given.oid != wanted.oid || (wanted.typmod >= 0 && given.typmod != wanted.typmod)
    };
    let detail = match (1..).zip(columns.iter().zip(&wanted)).find(differs) {
        Some((number, (given, wanted))) => {
            format!("Returned type {given} does not match expected type {wanted} in column {number}.")
        }
        None if columns.len() == wanted.len() => return Ok(()),
        None => format!(
            "Number of returned columns ({}) does not match expected column count ({}).",
            columns.len(),
            wanted.len()
        ),
    };
    Err(error!(DATATYPE_MISMATCH, "{message}").detail(detail))
}
