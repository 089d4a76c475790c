//! Loop-invariant code motion: finds the parts of an expression that are the same for every row of an execution.
//!
//! In `at > now() - $1`, the subtraction reads no column and calls nothing volatile. It stays where it is, so that it raises
//! an error only if a row reaches it, but its result is kept in a register for the rows that follow.
//!
//! A stable function may read a setting or the catalog, and those can change between two rows: by `set_config`, or between
//! two fetches from a cursor. So the result is tagged with [`Env::stable_version`], and serves only while that is the same.
//! A user's stable function may even call a volatile one. The session then gives no version for the rest of the statement.

use std::collections::BTreeSet;

use base::Result;
use functions::{Function, Intrinsic};
use ir::{Expr, ExprKind};
use types::{Env, Value};

use crate::Register;

/// The largest invariant parts of an expression that call a function, by their addresses.
#[derive(Default)]
pub(crate) struct Invariants(BTreeSet<usize>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Variability {
    /// Invariant, and not worth keeping.
    Trivial,
    Invariant,
    PerRow,
}

impl Invariants {
    pub fn of(expr: &Expr) -> Result<Invariants> {
        let mut found = Vec::new();
        classify(expr, &mut found)?;
        Ok(Invariants(found.into_iter().collect()))
    }

    pub fn contains(&self, expr: &Expr) -> bool {
        self.0.contains(&std::ptr::from_ref(expr).addr())
    }

    pub fn remove(&mut self, expr: &Expr) -> bool {
        self.0.remove(&std::ptr::from_ref(expr).addr())
    }
}

fn classify(expr: &Expr, found: &mut Vec<usize>) -> Result<Variability> {
    let mut variability = match expr.kind {
        ExprKind::Relabel(ref inner) => return base::stack::check().and_then(|()| classify(inner, found)),
        ExprKind::Column(_) | ExprKind::Let { .. } | ExprKind::Subplan { .. } | ExprKind::Subquery(_) => {
            Variability::PerRow
        }
        ExprKind::Call { function, .. }
        | ExprKind::IsDistinct { equals: function, .. }
        | ExprKind::NullIf { equals: function, .. }
        | ExprKind::Quantified { operator: function, .. } => of_call(function),
        ExprKind::CastViaText(_) => Variability::Invariant,
        _ => Variability::Trivial,
    };
    let before = found.len();
    expr.for_each_child(&mut |child| classify(child, found).map(|it| variability = variability.max(it)))?;
    if variability == Variability::Invariant {
        found.truncate(before);
        found.push(std::ptr::from_ref(expr).addr());
    }
    Ok(variability)
}

fn of_call(function: &Function) -> Variability {
    match function.intrinsic {
        _ if function.varies_within_statement() => Variability::PerRow,
        Some(Intrinsic::Compare(..) | Intrinsic::Integer(..)) => Variability::Trivial,
        _ => Variability::Invariant,
    }
}

/// The registers that say whether a kept result still serves.
#[derive(Clone, Copy)]
pub(crate) struct CacheTag {
    /// NULL outside an execution, where nothing is kept. Then false until there is a result.
    pub is_filled: Register,
    /// The first of the registers that hold the version under which the result was computed.
    pub version: Register,
}

impl CacheTag {
    pub const VERSION_REGISTERS: usize = 3;

    #[inline]
    pub fn is_current(self, registers: &[Value], env: &dyn Env) -> bool {
        let is_same = |now: [i64; Self::VERSION_REGISTERS]| {
            registers[self.version..].iter().zip(now).all(|(then, now)| then.as_int() == now)
        };
        registers[self.is_filled].is_true() && env.stable_version().is_some_and(is_same)
    }

    pub fn fill(self, registers: &mut [Value], env: &dyn Env) {
        if !registers[self.is_filled].is_null()
            && let Some(version) = env.stable_version()
        {
            registers[self.is_filled] = Value::Bool(true);
            for (register, part) in registers[self.version..].iter_mut().zip(version) {
                register.set_int(part);
            }
        }
    }
}
