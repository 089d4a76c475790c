//! Turns bound expressions into programs, and lays out the registers that they share.

use std::cmp::Ordering;
use std::mem;
use std::ops::Range;

use base::{Error, Result};
use functions::{Body, Comparison, Function, Intrinsic};
use ir::{ColumnId, Expr, ExprKind, Quantifier};
use types::{Type, TypeDef, Value};

use crate::array::{Membership, Subscript};
use crate::program::{Producer, Program, Register, Step};

/// A register keeps a buffer up to this size between executions, for the next to reuse.
const KEPT_BYTES: usize = 512;

pub struct Registers {
    pub values: Vec<Value>,
    is_constant: Vec<bool>,
    parameters: Range<Register>,
}

impl Registers {
    #[inline]
    pub fn set_parameters(&mut self, parameters: &[Value]) {
        for (slot, value) in self.values[self.parameters.clone()].iter_mut().zip(parameters) {
            // Sharing the caller's buffer would keep the caller from reusing it.
            match value {
                &Value::Int(n) => slot.set_int(n),
                Value::Text(text) if text.len() <= KEPT_BYTES => slot.set_text(text),
                _ => *slot = value.clone(),
            }
        }
    }

    /// Lets go of the large values that an execution left behind.
    #[inline]
    pub fn trim(&mut self) {
        for (value, &is_constant) in self.values.iter_mut().zip(&self.is_constant) {
            let is_small = match value {
                Value::Null | Value::Bool(_) | Value::Int(_) => true,
                Value::Array(_) | Value::Record(_) | Value::Range(_) => false,
                _ => value.memory_bytes() <= KEPT_BYTES,
            };
            if !is_small && !is_constant {
                *value = Value::Null;
            }
        }
    }
}

pub struct Compiler {
    registers: Registers,
    /// The program in the making.
    steps: Vec<Step>,
    /// The items of the arrays that are being cast.
    items: Vec<(ColumnId, Register)>,
}

/// A value that has been computed.
#[derive(Clone, Copy)]
struct Operand {
    register: Register,
    ty: Type,
}

impl Compiler {
    /// A column's register is its id.
    pub fn new(columns: usize, parameters: usize) -> Compiler {
        let count = columns + parameters;
        let (values, is_constant) = (vec![Value::Null; count], vec![false; count]);
        let registers = Registers { values, is_constant, parameters: columns..count };
        Compiler { registers, steps: Vec::new(), items: Vec::new() }
    }

    pub fn parameters(&self) -> Range<Register> {
        self.registers.parameters.clone()
    }

    pub fn finish(self) -> Registers {
        self.registers
    }

    pub fn compile(&mut self, expr: &Expr) -> Result<Program> {
        let result = self.operand(expr)?;
        Ok(self.take_program(result))
    }

    /// One program that computes each expression into its column.
    pub fn compile_into<'a>(&mut self, columns: impl IntoIterator<Item = (ColumnId, &'a Expr)>) -> Result<Program> {
        columns.into_iter().try_for_each(|(column, expr)| self.emit(expr, column.index()))?;
        Ok(self.take_program(0))
    }

    /// One program that computes the expressions, and the register of each.
    pub fn compile_each<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<(Program, Vec<Register>)> {
        let registers = self.operands(exprs)?;
        Ok((self.take_program(0), registers))
    }

    fn take_program(&mut self, result: Register) -> Program {
        Program { steps: mem::take(&mut self.steps).into(), result }
    }

    fn temporary(&mut self) -> Register {
        self.registers.values.push(Value::Null);
        self.registers.is_constant.push(false);
        self.registers.values.len() - 1
    }

    /// Computes an expression, if need be, and says where it is.
    fn operand(&mut self, expr: &Expr) -> Result<Register> {
        Ok(match &expr.unlabelled().kind {
            ExprKind::Column(id) => self.items.iter().find(|(item, _)| item == id).map_or(id.index(), |found| found.1),
            ExprKind::Param(number) => self.registers.parameters.start + number,
            ExprKind::Const(value) => {
                self.registers.values.push(value.clone());
                self.registers.is_constant.push(true);
                self.registers.values.len() - 1
            }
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

    fn emit(&mut self, expr: &Expr, out: Register) -> Result<()> {
        base::stack::check()?;
        let produce = |producer| Step::Produce { producer: Box::new(producer), out };
        let step = match &expr.kind {
            ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_) => {
                Step::Copy { from: self.operand(expr)?, out }
            }
            ExprKind::Relabel(inner) => return self.emit(inner, out),
            ExprKind::Call { function, args } => match &args[..] {
                [a, b] if function.intrinsic.is_some() => {
                    let args = [self.typed(a)?, self.typed(b)?];
                    return self.emit_binary(function, args, expr.ty, out);
                }
                _ => {
                    let registers = self.operands(args)?;
                    produce(call(function, registers, args.iter().map(|arg| arg.ty).collect(), expr.ty)?)
                }
            },
            ExprKind::CastViaText(arg) => {
                produce(Producer::ViaText { from: arg.ty.def(), to: expr.ty.def(), arg: self.operand(arg)? })
            }
            ExprKind::Fit { value, explicit } => {
                self.emit(value, out)?;
                Step::Fit { def: expr.ty.def(), typmod: expr.ty.typmod, explicit: *explicit, out }
            }
            ExprKind::CastArray { array, item, element } => return self.emit_array_cast(array, *item, element, out),
            ExprKind::And(parts) => return self.emit_connective(false, parts, out, Self::operand),
            ExprKind::Or(parts) => return self.emit_connective(true, parts, out, Self::operand),
            ExprKind::Not(arg) => Step::Not { arg: self.operand(arg)?, out },
            ExprKind::IsNull(arg) => Step::IsNull { arg: self.operand(arg)?, out },
            ExprKind::IsBool(arg, value) => Step::IsBool { arg: self.operand(arg)?, value: *value, out },
            ExprKind::IsDistinct { equals, args } | ExprKind::NullIf { equals, args } => {
                let operands = [self.typed(&args[0])?, self.typed(&args[1])?];
                let (equal, args) = (self.test(equals, operands)?, operands.map(|operand| operand.register));
                produce(match expr.kind {
                    ExprKind::NullIf { .. } => Producer::NullIf { arg: args[0], equal },
                    _ => Producer::IsDistinct { args, equal },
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
                    exits.push(self.push(Step::JumpUnlessNull { arg: out, to: 0 }));
                }
                self.land(exits);
                return Ok(());
            }
            ExprKind::Extreme { greatest, args } => {
                let keep = if *greatest { Ordering::Greater } else { Ordering::Less };
                produce(Producer::Extreme { order: expr.ty.def().order, keep, args: self.operands(args)? })
            }
            ExprKind::Quantified { operator, quantifier, left, array } => {
                return self.emit_quantified(operator, *quantifier, left, array, out);
            }
            ExprKind::Array(items) => {
                let (element, registers) = (element_of(expr.ty)?, self.operands(items)?);
                produce(match is_flat(items) {
                    true => Producer::Array { element, items: registers },
                    false => Producer::Stack { element, arrays: registers },
                })
            }
            ExprKind::Subscript { array, subscripts } => {
                let array = self.operand(array)?;
                let subscripts = subscripts.iter().map(|subscript| self.subscript(subscript)).collect::<Result<_>>()?;
                produce(Producer::Subscript { array, subscripts })
            }
            ExprKind::Row(fields) => produce(Producer::Row { def: expr.ty.def(), fields: self.operands(fields)? }),
            ExprKind::Field { record, position } => {
                produce(Producer::Field { record: self.operand(record)?, position: *position })
            }
            ExprKind::Subplan { index, .. } => Step::Subplan { index: *index, out },
            ExprKind::Subquery(_) => return Err(Error::internal("a subquery has not been planned")),
        };
        self.steps.push(step);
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
            Some(Intrinsic::Compare(comparison, order)) => Step::Compare { comparison, order, args, out },
            Some(Intrinsic::Integer(arithmetic, width)) => Step::Integer { arithmetic, width, args, out },
            Some(Intrinsic::Decimal(arithmetic)) => Step::Decimal { arithmetic, args, out },
            None => {
                let producer = call(function, args.into(), operands.map(|arg| arg.ty).into(), ty)?;
                Step::Produce { producer: Box::new(producer), out }
            }
        };
        self.steps.push(step);
        Ok(())
    }

    /// Applies a boolean operator, and says where its result is.
    fn test(&mut self, operator: &'static Function, operands: [Operand; 2]) -> Result<Register> {
        let out = self.temporary();
        self.emit_binary(operator, operands, Type::BOOL, out)?;
        Ok(out)
    }

    fn emit_connective(
        &mut self,
        decisive: bool,
        parts: &[Expr],
        out: Register,
        mut compute: impl FnMut(&mut Self, &Expr) -> Result<Register>,
    ) -> Result<()> {
        self.steps.push(Step::SetBool { value: !decisive, out });
        let mut exits = Vec::new();
        for part in parts {
            let part = compute(self, part)?;
            exits.push(self.push(Step::Connect { decisive, part, out, to: 0 }));
        }
        self.land(exits);
        Ok(())
    }

    fn emit_case(&mut self, arms: &[(Expr, Expr)], otherwise: &Expr, out: Register) -> Result<()> {
        let mut exits = Vec::new();
        for (condition, result) in arms {
            let arg = self.operand(condition)?;
            let skip = self.push(Step::JumpUnlessTrue { arg, to: 0 });
            self.emit(result, out)?;
            exits.push(self.push(Step::Jump { to: 0 }));
            self.land([skip]);
        }
        self.emit(otherwise, out)?;
        self.land(exits);
        Ok(())
    }

    fn emit_quantified(
        &mut self,
        operator: &'static Function,
        quantifier: Quantifier,
        left: &Expr,
        array: &Expr,
        out: Register,
    ) -> Result<()> {
        let (left, decisive) = (self.typed(left)?, quantifier == Quantifier::Any);
        let membership = if decisive { Comparison::Eq } else { Comparison::Ne };
        match (&array.unlabelled().kind, operator.intrinsic) {
            (kind, Some(Intrinsic::Compare(comparison, order))) if comparison == membership && is_invariant(kind) => {
                let (array, source, sorted) = (self.operand(array)?, self.temporary(), self.temporary());
                self.steps.push(Step::IsIn(Box::new(Membership {
                    order,
                    value: left.register,
                    array,
                    source,
                    sorted,
                    out,
                })));
                self.steps.extend((!decisive).then_some(Step::Not { arg: out, out }));
                Ok(())
            }
            (ExprKind::Array(items), _) if is_flat(items) => {
                self.emit_connective(decisive, items, out, |this, item| {
                    let item = this.typed(item)?;
                    this.test(operator, [left, item])
                })
            }
            _ => {
                let (ty, array) = (element_of(array.ty)?.ty(), self.operand(array)?);
                let start = |this: &mut Self| this.steps.push(Step::SetBool { value: !decisive, out });
                self.emit_loop(array, out, start, |this, _, register| {
                    let part = this.test(operator, [left, Operand { register, ty }])?;
                    Ok(Some(this.push(Step::Connect { decisive, part, out, to: 0 })))
                })
            }
        }
    }

    fn emit_array_cast(&mut self, array: &Expr, item: ColumnId, element: &Expr, out: Register) -> Result<()> {
        let array = self.operand(array)?;
        let start = |this: &mut Self| this.produce(Producer::Retype { element: element.ty.def(), array }, out);
        self.emit_loop(array, out, start, |this, cursor, register| {
            this.items.push((item, register));
            let item = this.operand(element)?;
            this.items.pop();
            let total = this.temporary();
            this.steps.push(Step::SetItem { total, cursor, item, out });
            Ok(None)
        })
    }

    /// If the array is NULL, so is `out`. Otherwise `start` runs, and then `body` for each item. That is given the
    /// registers of the cursor and the item, and may give back a step that leaves the loop.
    fn emit_loop(
        &mut self,
        array: Register,
        out: Register,
        start: impl FnOnce(&mut Self),
        body: impl FnOnce(&mut Self, Register, Register) -> Result<Option<usize>>,
    ) -> Result<()> {
        let (cursor, item) = (self.temporary(), self.temporary());
        let present = self.push(Step::JumpUnlessNull { arg: array, to: 0 });
        self.produce(Producer::Null, out);
        let absent = self.push(Step::Jump { to: 0 });
        self.land([present]);
        start(self);
        self.produce(Producer::Null, cursor);
        let top = self.push(Step::NextItem { array, cursor, out: item, to: 0 });
        let exit = body(self, cursor, item)?;
        self.steps.push(Step::Jump { to: top });
        self.land([absent, top].into_iter().chain(exit));
        Ok(())
    }

    fn produce(&mut self, producer: Producer, out: Register) {
        self.steps.push(Step::Produce { producer: Box::new(producer), out });
    }

    /// Adds a step, and gives its number.
    fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Points these jumps at the step that comes next.
    fn land(&mut self, jumps: impl IntoIterator<Item = usize>) {
        let here = self.steps.len();
        for jump in jumps {
            match &mut self.steps[jump] {
                Step::Jump { to }
                | Step::JumpUnlessTrue { to, .. }
                | Step::JumpUnlessNull { to, .. }
                | Step::Connect { to, .. }
                | Step::NextItem { to, .. } => *to = here,
                _ => unreachable!("only jumps are landed"),
            }
        }
    }
}

fn call(function: &'static Function, args: Vec<Register>, arg_types: Vec<Type>, result_type: Type) -> Result<Producer> {
    match function.body {
        Body::Scalar(body) => {
            let is_paced = function.needs_pacing(&arg_types);
            Ok(Producer::Call { function, body, args, arg_types, result_type, is_paced })
        }
        _ => Err(Error::internal(format!("function {} is called out of its place", function.name))),
    }
}

/// Whether it has one value for a whole execution.
fn is_invariant(kind: &ExprKind) -> bool {
    match kind {
        ExprKind::Subplan { reads, .. } => reads.is_empty(),
        _ => matches!(kind, ExprKind::Const(_) | ExprKind::Param(_)),
    }
}

/// Whether the items of an `ARRAY[...]` are elements, and not arrays to stack.
fn is_flat(items: &[Expr]) -> bool {
    items.first().is_none_or(|item| !item.ty.is_array())
}

fn element_of(array: Type) -> Result<&'static TypeDef> {
    array.element().map(Type::def).ok_or_else(|| Error::internal(format!("type {array} is not an array")))
}
