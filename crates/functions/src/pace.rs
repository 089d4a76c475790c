//! The one way in which builtins are called, so that none can keep a worker busy or give a value that is too large.
//!
//! The size of the arguments decides whether a call just runs, yields first, or moves to a compute thread: see
//! [`types::cost`].
//! A builtin needs to do nothing to be covered.

use base::Result;
use types::cost::{self, LIGHT_COST};
use types::{Type, Value, oid};

use crate::{Accumulator, Call, Function, Rows, ScalarFn};

impl Function {
    /// Whether it looks only at a small part of its arguments, so that moving it to a thread would only slow it down.
    pub fn is_quick(&self) -> bool {
        let first = self.args.first().map(|ty| ty.oid);
        match self.name {
            "array_dims" | "array_length" | "array_lower" | "array_ndims" | "array_upper" | "cardinality" => true,
            "any_value" | "collate" | "count" | "num_nonnulls" | "num_nulls" | "pg_collation_for" | "pg_typeof" => true,
            "bit_length" | "get_bit" | "get_byte" | "octet_length" => true,
            "jsonb_array_element" | "jsonb_array_length" | "jsonb_object_field" | "jsonb_typeof" => true,
            "length" | "substr" | "substring" => first == Some(oid::BYTEA) && self.args.last() != Some(&Type::NAME),
            _ => false,
        }
    }

    /// Whether arguments of these types can be large. If not, the function's body may be called directly.
    pub fn needs_pacing(&self, arg_types: &[Type]) -> bool {
        arg_types.iter().any(|ty| ty.def().len < 0) && !self.is_exempt()
    }

    /// Whether the function skips the size checks. A user's function does, since its statements yield as they run.
    fn is_exempt(&self) -> bool {
        !self.is_builtin() || self.is_quick()
    }
}

impl Call<'_> {
    #[inline(always)]
    pub fn scalar(&mut self, body: ScalarFn, args: &[&Value]) -> Result<Value> {
        match cost::of_all(args) {
            ..LIGHT_COST => body(self, args),
            cost => self.costly(cost, |call| checked(body(call, args)?)),
        }
    }

    pub fn start_set(&mut self, start: fn(&mut Call, &[&Value]) -> Result<Rows>, args: &[&Value]) -> Result<Rows> {
        match cost::of_all(args) {
            ..LIGHT_COST => start(self, args),
            cost => self.costly(cost, |call| start(call, args)),
        }
    }

    /// Adds a row to an aggregate.
    #[inline]
    pub fn accumulate(&mut self, accumulator: &mut dyn Accumulator, args: &[&Value]) -> Result<()> {
        match cost::of_all(args) {
            ..LIGHT_COST => accumulator.add(self, args),
            cost => self.costly(cost, |call| accumulator.add(call, args)),
        }
    }

    /// Joins two results of an associative aggregate. NULL stands for no rows.
    #[inline]
    pub fn combine(&mut self, accumulator: &mut dyn Accumulator, earlier: &Value, later: &Value) -> Result<Value> {
        match earlier.cost() + later.cost() {
            _ if earlier.is_null() => Ok(later.clone()),
            _ if later.is_null() => Ok(earlier.clone()),
            ..LIGHT_COST => accumulator.combine(self, earlier, later),
            cost => self.costly(cost, |call| accumulator.combine(call, earlier, later)),
        }
    }

    /// The result of an aggregate so far.
    #[inline]
    pub fn result_of(&mut self, accumulator: &mut dyn Accumulator) -> Result<Value> {
        match accumulator.cost() {
            ..LIGHT_COST => accumulator.result(self),
            cost => self.costly(cost, move |call| checked(accumulator.result(call)?)),
        }
    }

    #[cold]
    #[inline(never)]
    fn costly<T: Send>(&mut self, cost: usize, work: impl FnOnce(&mut Call) -> Result<T> + Send) -> Result<T> {
        if self.function.is_exempt() { work(self) } else { cost::run_by_cost(cost, || work(self)) }
    }
}

fn checked(result: Value) -> Result<Value> {
    result.check_limits()?;
    Ok(result)
}
