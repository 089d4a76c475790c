//! [`Function`]: the one declaration of a builtin, from which the binder, the executor and `pg_proc` are all fed.

use std::cmp::Ordering;
use std::fmt;

use base::{Error, Oid, Result, error};
use types::key::KeyColumn;
use types::{Decimal, Env, Field, Numeric, Order, Rows, Type, Value};

/// A function, which may also stand behind an operator or a cast.
pub struct Function {
    /// Zero unless the catalog holds it.
    pub oid: Oid,
    /// The extension that must have been created for it to exist, if any.
    pub extension: Option<Oid>,
    pub name: &'static str,
    /// The operator that it implements: prefix with one argument, infix with two.
    pub operator: Option<&'static str>,
    /// If it is the cast from its argument's type to its result's, the context in which that cast applies.
    pub cast: Option<CastContext>,
    pub args: &'static [Type],
    /// The names of the arguments, in order. The list may be shorter than `args`, and a name may be empty.
    pub arg_names: &'static [&'static str],
    /// The default values of the last arguments, as SQL text.
    pub defaults: &'static [&'static str],
    /// The last argument may repeat. If it is of type `"any"` the body gets each by itself, and otherwise an array.
    pub variadic: bool,
    pub result: Type,
    /// Its OUT parameters. With more than one, the result is a record of them.
    pub outputs: &'static [Field],
    pub volatility: Volatility,
    /// A strict function never sees NULL. The caller handles a NULL argument itself: it gives NULL or no rows, or skips an
    /// aggregate's input row.
    pub strict: bool,
    pub intrinsic: Option<Intrinsic>,
    /// For a [hosted](crate::Hosted) builtin, where the session finds its body.
    pub slot: usize,
    pub body: Body,
}

impl Function {
    pub fn is_builtin(&self) -> bool {
        self.oid == Oid(0)
    }

    /// Whether two calls in one statement may differ though their arguments do not.
    pub fn varies_within_statement(&self) -> bool {
        // PostgreSQL declares these stable, yet the statement's first write changes their result.
        self.volatility == Volatility::Volatile
            || matches!(self.name, "pg_current_xact_id_if_assigned" | "txid_current_if_assigned")
    }

    /// Calls a scalar function with arguments of exactly its declared types.
    pub fn invoke(&'static self, env: &mut dyn Env, args: &[&Value]) -> Result<Value> {
        let Body::Scalar(body) = self.body else { return Err(Error::internal("this function is not scalar")) };
        body(&mut Call { env, function: self, arg_types: self.args, result_type: self.result }, args)
    }

    /// An immutable, strict operator.
    pub(crate) const fn infix(
        name: &'static str,
        symbol: &'static str,
        args: &'static [Type; 2],
        result: Type,
        intrinsic: Option<Intrinsic>,
        call: ScalarFn,
    ) -> Function {
        Function { operator: Some(symbol), intrinsic, ..Function::plain(name, args, result, Body::Scalar(call)) }
    }

    /// An immutable, strict function.
    pub const fn plain(name: &'static str, args: &'static [Type], result: Type, body: Body) -> Function {
        Function {
            oid: Oid(0),
            extension: None,
            name,
            operator: None,
            cast: None,
            args,
            arg_names: &[],
            defaults: &[],
            variadic: false,
            result,
            outputs: &[],
            volatility: Volatility::Immutable,
            strict: true,
            intrinsic: None,
            slot: 0,
            body,
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.oid == other.oid && self.name == other.name && self.args == other.args
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volatility {
    Immutable,
    Stable,
    Volatile,
}

/// A cast applies in its own context and in the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CastContext {
    Implicit,
    Assignment,
    Explicit,
}

#[derive(Clone, Copy)]
pub enum Body {
    Scalar(ScalarFn),
    /// An aggregate. The function makes the state for one group.
    Aggregate(fn() -> Box<dyn Accumulator>),
    /// An aggregate that is called WITHIN GROUP. Its rows come in the order given, each after the direct arguments.
    OrderedSet(fn(&[KeyColumn]) -> Box<dyn Accumulator>),
    Window(WindowFunction),
    Set(fn(&mut Call, &[&Value]) -> Result<Rows>),
}

/// Window functions read the rows around the current one, so the executor computes them itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
}

pub type ScalarFn = fn(&mut Call, &[&Value]) -> Result<Value>;

/// The context of one call, like PostgreSQL's `FunctionCallInfo`. The types are the actual ones, with polymorphism resolved.
pub struct Call<'a, C: ?Sized = dyn Env> {
    /// The session, as the capability that the function needs.
    pub env: &'a mut C,
    pub function: &'static Function,
    pub arg_types: &'a [Type],
    pub result_type: Type,
}

/// The state of an aggregate for one group.
pub trait Accumulator: Send {
    fn add(&mut self, call: &mut Call, args: &[&Value]) -> Result<()>;

    /// Where the input is sorted, each row is shown here beforehand, in no order. Only here are direct arguments valid.
    fn preview(&mut self, _args: &[&Value]) {}

    /// For an aggregate that collects its input, the memory that adding this row will take.
    fn bytes_kept_of(&self, args: &[&Value]) -> usize {
        args.iter().map(|arg| arg.memory_bytes()).sum()
    }

    /// The inverse transition: removes a row that has left a window's frame. False if that cannot be done exactly, and the
    /// frame must then be aggregated afresh.
    fn remove(&mut self, _args: &[&Value]) -> bool {
        false
    }

    /// Whether it has one argument, and its results for consecutive parts of the rows can be [combined](Self::combine).
    fn is_associative(&self) -> bool {
        false
    }

    /// The result for two values, each an argument or a result, and neither NULL. It leaves the result so far as it is.
    fn combine(&mut self, _call: &mut Call, _earlier: &Value, _later: &Value) -> Result<Value> {
        Err(Error::internal("the aggregate is not associative"))
    }

    /// The [cost](types::cost) of making its result, if that grows with its input.
    fn cost(&self) -> usize {
        0
    }

    /// The result so far. More rows may follow, as in a window.
    fn result(&self, call: &mut Call) -> Result<Value>;
}

/// The meaning of a very common operator, which lets the expression compiler inline it and the planner reason about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    /// `comparison.holds(order.compare(a, b))`. Both sides share the order's hash and key form, whatever their types:
    /// either can probe a hash table of the other, or bound an index on it, as it is.
    Compare(Comparison, Order),
    /// `arithmetic.apply(a, b, width)` on two `Value::Int`s.
    Integer(Arithmetic, IntWidth),
    /// `arithmetic.apply_exactly(a, b)` on two `Value::Numeric`s.
    Decimal(Arithmetic),
}

/// The discriminant has a bit for each order in which it holds: less, equal and greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Eq = 0b010,
    Ne = 0b101,
    Lt = 0b001,
    Le = 0b011,
    Gt = 0b100,
    Ge = 0b110,
}

impl Comparison {
    #[inline]
    pub fn holds(self, order: Ordering) -> bool {
        self as u8 >> (order as i8 + 1) & 1 == 1
    }

    /// The same test with its sides swapped.
    pub fn commuted(self) -> Comparison {
        match self {
            Comparison::Lt => Comparison::Gt,
            Comparison::Le => Comparison::Ge,
            Comparison::Gt => Comparison::Lt,
            Comparison::Ge => Comparison::Le,
            symmetric => symmetric,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

impl Arithmetic {
    #[inline]
    pub fn apply(self, a: i64, b: i64, width: IntWidth) -> Result<i64> {
        let result = match self {
            Arithmetic::Add => a.checked_add(b),
            Arithmetic::Subtract => a.checked_sub(b),
            Arithmetic::Multiply => a.checked_mul(b),
            Arithmetic::Divide | Arithmetic::Modulo if b == 0 => return Err(division_by_zero()),
            Arithmetic::Divide => a.checked_div(b),
            Arithmetic::Modulo => Some(a.wrapping_rem(b)),
        };
        width.check(result.ok_or_else(|| width.out_of_range())?)
    }

    /// The fast path for short `numeric`s. `None` if the operation needs [`apply_exactly`](Self::apply_exactly).
    #[inline]
    pub fn apply_to_decimals(self, a: Decimal, b: Decimal) -> Option<Decimal> {
        match self {
            Arithmetic::Add => a.plus(b),
            Arithmetic::Subtract => a.minus(b),
            Arithmetic::Multiply => a.times(b),
            Arithmetic::Divide | Arithmetic::Modulo => None,
        }
    }

    #[inline]
    pub fn apply_exactly(self, a: &Numeric, b: &Numeric) -> Result<Numeric> {
        match self {
            Arithmetic::Add => a.plus(b),
            Arithmetic::Subtract => a.minus(b),
            Arithmetic::Multiply => a.times(b),
            Arithmetic::Divide => a.divided_by(b),
            Arithmetic::Modulo => a.remainder(b),
        }
    }
}

#[cold]
pub(crate) fn division_by_zero() -> Error {
    error!(DIVISION_BY_ZERO, "division by zero")
}

/// An integer type. The discriminant is its number of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntWidth {
    Int2 = 16,
    Int4 = 32,
    Int8 = 64,
}

impl IntWidth {
    #[inline]
    pub fn check(self, n: i64) -> Result<i64> {
        let spare_bits = 64 - self as u32;
        if n << spare_bits >> spare_bits == n { Ok(n) } else { Err(self.out_of_range()) }
    }

    pub(crate) fn type_name(self) -> &'static str {
        match self {
            IntWidth::Int2 => "smallint",
            IntWidth::Int4 => "integer",
            IntWidth::Int8 => "bigint",
        }
    }

    #[cold]
    pub fn out_of_range(self) -> Error {
        error!(NUMERIC_VALUE_OUT_OF_RANGE, "{} out of range", self.type_name())
    }
}
