//! Turns bound expressions into programs, and lays out the registers that they share.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;

use base::{Error, Result};
use functions::{Body, Comparison, Function, Intrinsic};
use ir::{ColumnId, Expr, ExprKind, Quantifier};
use types::{Type, TypeDef, Value};

use crate::array::{MAX_UNSORTED_ITEMS, MAX_WORKER_SORT_ITEMS, Membership, Subscript};
use crate::invariant::{CacheTag, Invariants};
use crate::partial::{BLOCK_BYTES, PartialRead};
use crate::program::{FunctionCall, Instruction, Operation, Program, Register};

/// A register keeps a buffer up to this size between executions, for the next to reuse.
pub(crate) const MAX_RETAINED_BYTES: usize = 512;

pub struct Registers {
    pub values: Vec<Value>,
    pub(crate) is_constant: Vec<bool>,
    parameters: Range<Register>,
    /// The [`CacheTag::is_filled`] of each invariant.
    cache_flags: Vec<Register>,
}

impl Registers {
    #[inline]
    pub(crate) fn parameters_mut(&mut self) -> &mut [Value] {
        &mut self.values[self.parameters.clone()]
    }

    /// Begins an execution.
    #[inline]
    pub fn set_parameters(&mut self, parameters: &[Value]) {
        for &flag in &self.cache_flags {
            self.values[flag] = Value::Bool(false);
        }
        for (slot, value) in self.parameters_mut().iter_mut().zip(parameters) {
            // Sharing the caller's buffer would keep the caller from reusing it.
            match value {
                &Value::Int(n) => slot.set_int(n),
                Value::Text(text) if text.len() <= MAX_RETAINED_BYTES => slot.set_text(text),
                _ => *slot = value.clone(),
            }
        }
    }

    /// Ends an execution, and frees the large values that it left in the registers.
    #[inline]
    pub fn trim(&mut self) {
        for &flag in &self.cache_flags {
            self.values[flag] = Value::Null;
        }
        for (value, &is_constant) in self.values.iter_mut().zip(&self.is_constant) {
            let is_small = match value {
                Value::Null | Value::Bool(_) | Value::Int(_) => true,
                Value::Array(_) | Value::Record(_) | Value::Range(_) | Value::Large(_) => false,
                _ => value.memory_bytes() <= MAX_RETAINED_BYTES,
            };
            if !is_small && !is_constant {
                *value = Value::Null;
            }
        }
    }
}

pub struct Compiler {
    pub(crate) registers: Registers,
    /// The program that is being compiled.
    instructions: Vec<Instruction>,
    /// For each array cast that encloses the current expression, its item column and the register that holds the item.
    items: Vec<(ColumnId, Register)>,
    /// The columns that may hold a [`Value::Large`].
    pub lazy_columns: BTreeSet<Register>,
    /// Whether each execution runs a program only once, so that keeping results is of no use.
    pub(crate) runs_once: bool,
    /// Those of the current expression that are yet to be compiled.
    invariants: Invariants,
}

/// A value that has been computed.
#[derive(Clone, Copy)]
struct Operand {
    register: Register,
    ty: Type,
}

impl Compiler {
    /// Reserves registers for the columns and the parameters. A column's register is its id.
    pub fn new(columns: usize, parameters: usize) -> Compiler {
        let count = columns + parameters;
        let (values, is_constant) = (vec![Value::Null; count], vec![false; count]);
        let registers = Registers { values, is_constant, parameters: columns..count, cache_flags: Vec::new() };
        Compiler {
            registers,
            instructions: Vec::new(),
            items: Vec::new(),
            lazy_columns: BTreeSet::new(),
            runs_once: false,
            invariants: Invariants::default(),
        }
    }

    pub fn parameters(&self) -> Range<Register> {
        self.registers.parameters.clone()
    }

    pub fn finish(self) -> Registers {
        self.registers
    }

    pub fn compile(&mut self, expr: &Expr) -> Result<Program> {
        self.find_invariants(expr)?;
        let result = self.operand(expr)?;
        Ok(self.take_program(result))
    }

    /// One program that computes each expression into its column.
    pub fn compile_into<'a>(&mut self, columns: impl IntoIterator<Item = (ColumnId, &'a Expr)>) -> Result<Program> {
        for (column, expr) in columns {
            self.find_invariants(expr)?;
            self.emit(expr, column.index())?;
        }
        Ok(self.take_program(0))
    }

    /// One program that computes the expressions, and the register of each.
    pub fn compile_each<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<(Program, Vec<Register>)> {
        let mut registers = Vec::new();
        for expr in exprs {
            self.find_invariants(expr)?;
            registers.push(self.operand(expr)?);
        }
        Ok((self.take_program(0), registers))
    }

    fn find_invariants(&mut self, expr: &Expr) -> Result<()> {
        if !self.runs_once {
            self.invariants = Invariants::of(expr)?;
        }
        Ok(())
    }

    /// Emits an invariant, which is skipped while its result is current. Returns the register of that result.
    fn emit_invariant(&mut self, expr: &Expr) -> Result<Register> {
        let tag = CacheTag { is_filled: self.temporary(), version: self.registers.values.len() };
        for _ in 0..CacheTag::VERSION_REGISTERS {
            self.temporary();
        }
        self.registers.cache_flags.push(tag.is_filled);
        let out = self.temporary();
        let skip = self.push(Instruction::JumpIfCached { tag, to: 0 });
        self.emit(expr, out)?;
        self.instructions.push(Instruction::MarkCached { tag });
        self.patch_jumps([skip]);
        Ok(out)
    }

    fn take_program(&mut self, result: Register) -> Program {
        Program { instructions: mem::take(&mut self.instructions).into(), result }
    }

    fn temporary(&mut self) -> Register {
        self.registers.values.push(Value::Null);
        self.registers.is_constant.push(false);
        self.registers.values.len() - 1
    }

    /// A register that is not cleared between executions.
    fn constant(&mut self, value: Value) -> Register {
        self.registers.values.push(value);
        self.registers.is_constant.push(true);
        self.registers.values.len() - 1
    }

    /// Returns the register that holds an expression's value. Columns, parameters and constants need no instructions.
    fn operand(&mut self, expr: &Expr) -> Result<Register> {
        let register = self.unloaded_operand(expr)?;
        if self.lazy_columns.contains(&register) {
            self.instructions.push(Instruction::Load { column: register, max_bytes: usize::MAX });
        }
        Ok(register)
    }

    /// Like [`operand`](Self::operand), for a use that can do with a reference to a large value.
    fn unloaded_operand(&mut self, expr: &Expr) -> Result<Register> {
        Ok(match &expr.strip_relabel().kind {
            ExprKind::Column(id) => self.items.iter().find(|(item, _)| item == id).map_or(id.index(), |found| found.1),
            ExprKind::Param(number) => self.registers.parameters.start + number,
            ExprKind::Const(value) => self.constant(value.clone()),
            _ if self.invariants.remove(expr.strip_relabel()) => self.emit_invariant(expr)?,
            _ => {
                let out = self.temporary();
                self.emit(expr, out)?;
                out
            }
        })
    }

    fn typed(&mut self, expr: &Expr) -> Result<Operand> {
        Ok(Operand { register: self.operand(expr)?, ty: expr.ty })
    }

    fn operands<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Register>> {
        exprs.into_iter().map(|expr| self.operand(expr)).collect()
    }

    /// Emits the instructions that compute `expr` into `out`.
    fn emit(&mut self, expr: &Expr, out: Register) -> Result<()> {
        base::stack::check()?;
        let compute = |operation| Instruction::Compute { operation: Box::new(operation), out };
        let step = match &expr.kind {
            _ if self.invariants.remove(expr) => Instruction::Copy { from: self.emit_invariant(expr)?, out },
            ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_) => {
                Instruction::Copy { from: self.operand(expr)?, out }
            }
            ExprKind::Relabel(inner) => return self.emit(inner, out),
            ExprKind::Call { function, args } => match &args[..] {
                [a, b] if function.intrinsic.is_some() => {
                    let args = [self.typed(a)?, self.typed(b)?];
                    return self.emit_binary(function, args, expr.ty, out);
                }
                [first, others @ ..]
                    if first.strip_relabel().as_column().is_some_and(|id| self.lazy_columns.contains(&id.index()))
                        && let Some(how) = PartialRead::of(function) =>
                {
                    let column = self.unloaded_operand(first)?;
                    if !how.reads_nothing() {
                        self.instructions.push(Instruction::Load { column, max_bytes: BLOCK_BYTES });
                    }
                    let registers = [column].into_iter().chain(self.operands(others)?).collect();
                    let call = call(function, registers, args.iter().map(|arg| arg.ty).collect(), expr.ty)?;
                    compute(Operation::PartialCall { how, call })
                }
                _ => {
                    let registers = self.operands(args)?;
                    let call = call(function, registers, args.iter().map(|arg| arg.ty).collect(), expr.ty)?;
                    Instruction::Call { call: Box::new(call), out }
                }
            },
            ExprKind::CastViaText(arg) => {
                let (from, to, mut arg) = (arg.ty.def(), expr.ty.def(), self.operand(arg)?);
                if arg == out {
                    arg = self.temporary();
                    self.instructions.push(Instruction::Copy { from: out, out: arg });
                }
                Instruction::ViaText { from, to, arg, buffer: self.constant(Value::Bytes(Default::default())), out }
            }
            ExprKind::ApplyTypmod { value, explicit } => {
                self.emit(value, out)?;
                Instruction::Fit { def: expr.ty.def(), typmod: expr.ty.typmod, explicit: *explicit, out }
            }
            ExprKind::CastArray { array, item, element } => return self.emit_array_cast(array, *item, element, out),
            ExprKind::And(parts) => return self.emit_connective(false, parts, out, Self::operand),
            ExprKind::Or(parts) => return self.emit_connective(true, parts, out, Self::operand),
            ExprKind::Not(arg) => Instruction::Not { arg: self.operand(arg)?, out },
            ExprKind::IsNull(arg) => Instruction::IsNull { arg: self.unloaded_operand(arg)?, out },
            ExprKind::IsBool(arg, value) => Instruction::IsBool { arg: self.operand(arg)?, value: *value, out },
            ExprKind::IsDistinct { equals, args } | ExprKind::NullIf { equals, args } => {
                let operands = [self.typed(&args[0])?, self.typed(&args[1])?];
                let equal = self.test(equals, operands)?;
                let args = operands.map(|operand| operand.register);
                compute(match expr.kind {
                    ExprKind::NullIf { .. } => Operation::NullIf { arg: args[0], equal },
                    _ => Operation::IsDistinct { args, equal },
                })
            }
            ExprKind::Case { arms, otherwise } => return self.emit_case(arms, otherwise, out),
            ExprKind::Let { column, value, body } => {
                self.emit(value, column.index())?;
                return self.emit(body, out);
            }
            ExprKind::Coalesce(args) => {
                let mut exits = Vec::new();
                for arg in args {
                    self.emit(arg, out)?;
                    exits.push(self.push(Instruction::JumpUnlessNull { arg: out, to: 0 }));
                }
                self.patch_jumps(exits);
                return Ok(());
            }
            ExprKind::MinMax { greatest, args } => {
                let keep = if *greatest { Ordering::Greater } else { Ordering::Less };
                compute(Operation::Extreme { order: expr.ty.def().order(), keep, args: self.operands(args)? })
            }
            ExprKind::Quantified { operator, quantifier, left, array } => {
                return self.emit_quantified(operator, *quantifier, left, array, out);
            }
            ExprKind::Array(items) => {
                let element = element_of(expr.ty)?;
                let registers = self.operands(items)?;
                compute(match is_flat(items) {
                    true => Operation::Array { element, items: registers },
                    false => Operation::Stack { element, arrays: registers },
                })
            }
            ExprKind::Subscript { array, subscripts } => {
                let array = self.operand(array)?;
                let subscripts: Vec<_> =
                    subscripts.iter().map(|subscript| self.subscript(subscript)).collect::<Result<_>>()?;
                match subscripts[..] {
                    [Subscript::Index(index)] => Instruction::Item { array, index, out },
                    _ => compute(Operation::Subscript { array, subscripts }),
                }
            }
            ExprKind::Row(fields) => compute(Operation::Row { def: expr.ty.def(), fields: self.operands(fields)? }),
            ExprKind::Field { record, position } => {
                compute(Operation::Field { record: self.operand(record)?, position: *position })
            }
            ExprKind::Subplan { index, .. } => Instruction::Subplan { index: *index, out },
            ExprKind::Subquery(_) => return Err(Error::internal("a subquery has not been planned")),
        };
        self.instructions.push(step);
        Ok(())
    }

    fn subscript(&mut self, subscript: &ir::Subscript) -> Result<Subscript> {
        Ok(match subscript {
            ir::Subscript::Index(index) => Subscript::Index(self.operand(index)?),
            ir::Subscript::Slice(lower, upper) => {
                Subscript::Slice(self.operands(lower)?.pop(), self.operands(upper)?.pop())
            }
        })
    }

    fn emit_binary(
        &mut self,
        function: &'static Function,
        operands: [Operand; 2],
        ty: Type,
        out: Register,
    ) -> Result<()> {
        let args = operands.map(|operand| operand.register);
        let step = match function.intrinsic {
            Some(Intrinsic::Compare(comparison, order)) => Instruction::Compare { comparison, order, args, out },
            Some(Intrinsic::Integer(arithmetic, width)) => Instruction::Integer { arithmetic, width, args, out },
            Some(Intrinsic::Decimal(arithmetic)) => Instruction::Decimal { arithmetic, args, out },
            None => {
                let call = call(function, args.into(), operands.map(|arg| arg.ty).into(), ty)?;
                Instruction::Call { call: Box::new(call), out }
            }
        };
        self.instructions.push(step);
        Ok(())
    }

    /// Emits a call of a boolean operator, and returns the register of its result.
    fn test(&mut self, operator: &'static Function, operands: [Operand; 2]) -> Result<Register> {
        let out = self.temporary();
        self.emit_binary(operator, operands, Type::BOOL, out)?;
        Ok(out)
    }

    /// Emits an AND (`decisive` is false) or an OR (`decisive` is true) that short-circuits.
    fn emit_connective(
        &mut self,
        decisive: bool,
        parts: &[Expr],
        out: Register,
        mut emit_part: impl FnMut(&mut Self, &Expr) -> Result<Register>,
    ) -> Result<()> {
        self.instructions.push(Instruction::SetBool { value: !decisive, out });
        let mut exits = Vec::new();
        for part in parts {
            let part = emit_part(self, part)?;
            exits.push(self.push(Instruction::AndOr { decisive, part, out, to: 0 }));
        }
        self.patch_jumps(exits);
        Ok(())
    }

    fn emit_case(&mut self, arms: &[(Expr, Expr)], otherwise: &Expr, out: Register) -> Result<()> {
        let mut exits = Vec::new();
        for (condition, result) in arms {
            let arg = self.operand(condition)?;
            let skip = self.push(Instruction::JumpUnlessTrue { arg, to: 0 });
            self.emit(result, out)?;
            exits.push(self.push(Instruction::Jump { to: 0 }));
            self.patch_jumps([skip]);
        }
        self.emit(otherwise, out)?;
        self.patch_jumps(exits);
        Ok(())
    }

    /// Emits `left operator ANY (array)` or `ALL`: as a membership test, as an unrolled OR or AND, or else as a loop.
    fn emit_quantified(
        &mut self,
        operator: &'static Function,
        quantifier: Quantifier,
        left: &Expr,
        array: &Expr,
        out: Register,
    ) -> Result<()> {
        let left = self.typed(left)?;
        let decisive = quantifier == Quantifier::Any;
        let membership = if decisive { Comparison::Eq } else { Comparison::Ne };
        match (&array.strip_relabel().kind, operator.intrinsic) {
            (_, Some(Intrinsic::Compare(comparison, order))) if comparison == membership && self.is_fixed(array) => {
                let array = self.operand(array)?;
                let (source, table) = (self.temporary(), self.temporary());
                self.instructions.push(Instruction::IsIn(Box::new(Membership {
                    order,
                    value: left.register,
                    array,
                    source,
                    table,
                    hasher: Default::default(),
                    out,
                    // A table does not pay for a single search, but it takes that of a vast array off the worker.
                    max_scanned_items: if self.runs_once { 16 * MAX_WORKER_SORT_ITEMS } else { MAX_UNSORTED_ITEMS },
                })));
                if quantifier == Quantifier::All {
                    self.instructions.push(Instruction::Not { arg: out, out });
                }
                Ok(())
            }
            (ExprKind::Array(items), _) if is_flat(items) => {
                self.emit_connective(decisive, items, out, |this, item| {
                    let item = this.typed(item)?;
                    this.test(operator, [left, item])
                })
            }
            _ => {
                let ty = element_of(array.ty)?.ty();
                let array = self.operand(array)?;
                let start = |this: &mut Self| this.instructions.push(Instruction::SetBool { value: !decisive, out });
                self.emit_loop(array, out, start, |this, _, register| {
                    let part = this.test(operator, [left, Operand { register, ty }])?;
                    Ok(Some(this.push(Instruction::AndOr { decisive, part, out, to: 0 })))
                })
            }
        }
    }

    /// Whether an array is made once in an execution. An `ARRAY[...]` is better tested item by item, and never made.
    fn is_fixed(&self, array: &Expr) -> bool {
        match &array.strip_relabel().kind {
            ExprKind::Const(_) | ExprKind::Param(_) => true,
            ExprKind::Subplan { reads, .. } => reads.is_empty(),
            ExprKind::Array(_) => false,
            _ => self.invariants.contains(array.strip_relabel()),
        }
    }

    fn emit_array_cast(&mut self, array: &Expr, item: ColumnId, element: &Expr, out: Register) -> Result<()> {
        let array = self.operand(array)?;
        let start = |this: &mut Self| this.compute(Operation::Retype { element: element.ty.def(), array }, out);
        self.emit_loop(array, out, start, |this, cursor, register| {
            this.items.push((item, register));
            let item = this.operand(element)?;
            this.items.pop();
            let total = this.temporary();
            this.instructions.push(Instruction::SetItem { total, cursor, item, out });
            Ok(None)
        })
    }

    /// Emits a loop over an array. If the array is NULL, so is `out`. Otherwise the code of `start` runs, and then that of
    /// `body` for each item. `body` gets the registers of the cursor and the item, and may return a jump that leaves the
    /// loop.
    fn emit_loop(
        &mut self,
        array: Register,
        out: Register,
        start: impl FnOnce(&mut Self),
        body: impl FnOnce(&mut Self, Register, Register) -> Result<Option<usize>>,
    ) -> Result<()> {
        let (cursor, item) = (self.temporary(), self.temporary());
        let present = self.push(Instruction::JumpUnlessNull { arg: array, to: 0 });
        self.compute(Operation::Null, out);
        let absent = self.push(Instruction::Jump { to: 0 });
        self.patch_jumps([present]);
        start(self);
        self.compute(Operation::Null, cursor);
        let top = self.push(Instruction::NextItem { array, cursor, out: item, to: 0 });
        let exit = body(self, cursor, item)?;
        self.instructions.push(Instruction::Jump { to: top });
        self.patch_jumps([absent, top].into_iter().chain(exit));
        Ok(())
    }

    fn compute(&mut self, operation: Operation, out: Register) {
        self.instructions.push(Instruction::Compute { operation: Box::new(operation), out });
    }

    /// Appends an instruction, and returns its index.
    fn push(&mut self, step: Instruction) -> usize {
        self.instructions.push(step);
        self.instructions.len() - 1
    }

    /// Backpatching: points these forward jumps at the instruction that comes next.
    fn patch_jumps(&mut self, jumps: impl IntoIterator<Item = usize>) {
        let here = self.instructions.len();
        for jump in jumps {
            match &mut self.instructions[jump] {
                Instruction::Jump { to }
                | Instruction::JumpUnlessTrue { to, .. }
                | Instruction::JumpUnlessNull { to, .. }
                | Instruction::JumpIfCached { to, .. }
                | Instruction::AndOr { to, .. }
                | Instruction::NextItem { to, .. } => *to = here,
                _ => unreachable!("only jumps are patched"),
            }
        }
    }
}

fn call(
    function: &'static Function,
    args: Vec<Register>,
    arg_types: Vec<Type>,
    result_type: Type,
) -> Result<FunctionCall> {
    match function.body {
        Body::Scalar(body) => {
            let is_paced = function.needs_pacing(&arg_types);
            Ok(FunctionCall { function, body, args, arg_types, result_type, is_paced })
        }
        _ => Err(Error::internal(format!("function {} is called out of its place", function.name))),
    }
}

/// Whether the items of an `ARRAY[...]` are elements, and not arrays to stack.
fn is_flat(items: &[Expr]) -> bool {
    items.first().is_none_or(|item| !item.ty.is_array())
}

fn element_of(array: Type) -> Result<&'static TypeDef> {
    array.element().map(Type::def).ok_or_else(|| Error::internal(format!("type {array} is not an array")))
}
