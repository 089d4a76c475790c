//! Auto-parameterization, as SQL Server calls it (Oracle's "cursor sharing"): turns a statement's literals into parameters,
//! so that one plan serves every text of the same [`Fingerprint`].
//!
//! Sharing must change no result and no error. So a literal stays *pinned*, and a text that differs in it cannot use the
//! plan, wherever its value could matter before the first row: in a type modifier, in clauses that are matched with the
//! select list, and in whatever the planner would fold. Casts are the exception, since most literals have one: they are
//! applied as the arguments are made, and if one fails the text takes the ordinary path to its error.
//!
//! In `SELECT a FROM t WHERE id = 7 AND b > 1 + 2 LIMIT 10`, 7 becomes a parameter. 1 and 2 are pinned because the planner
//! folds their sum, and 10 because it plans by the limit. The plan then serves `id = 8`, but not `LIMIT 20`.
//!
//! It takes two passes. While the statement is bound, every literal becomes a provisional parameter. Then each largest
//! constant subtree is looked at: a single literal under casts stays a parameter, and any other gets its literals back.

use base::Result;
use functions::{Body, Call, ScalarFn, Volatility};
use ir::{Command, Expr, ExprKind};
use syntax::{Fingerprint, LiteralKind, LiteralToken};
use types::{Env, Type, Value};

use crate::Binder;

/// How to run a shared plan for another text.
#[derive(Debug)]
pub struct AutoParameters {
    arguments: Vec<Argument>,
    /// The literals that a text must repeat: the position of each among the shape's literals, and its text.
    pinned: Vec<(usize, Box<str>)>,
}

#[derive(Debug)]
struct Argument {
    literal: usize,
    negative: bool,
    read_as: Type,
    casts: Vec<Cast>,
}

#[derive(Debug)]
enum Cast {
    Function { function: &'static functions::Function, body: ScalarFn, from: Type, to: Type },
    Fit { to: Type, explicit: bool },
}

impl AutoParameters {
    /// Makes the plan's arguments from `text`, which `shape` was scanned from. Returns whether the plan serves it.
    pub fn arguments(&self, text: &str, shape: &Fingerprint, env: &mut dyn Env, values: &mut Vec<Value>) -> bool {
        let literals = shape.literals();
        values.resize(self.arguments.len(), Value::Null);
        self.pinned.iter().all(|(literal, content)| literals[*literal].content(text) == &**content)
            && self
                .arguments
                .iter()
                .zip(values)
                .all(|(argument, value)| argument.read(text, literals, env, value).is_ok())
    }
}

impl Argument {
    #[inline]
    fn read(&self, text: &str, literals: &[LiteralToken], env: &mut dyn Env, value: &mut Value) -> Result<()> {
        let token = literals[self.literal];
        match token.kind {
            LiteralKind::Int4 | LiteralKind::Int8 => {
                value.set_int(if self.negative { -token.integer } else { token.integer })
            }
            _ if self.negative => self.read_as.parse_into(&format!("-{}", token.content(text)), env, value)?,
            _ => self.read_as.parse_into(token.content(text), env, value)?,
        }
        for cast in &self.casts {
            match *cast {
                // JSON's null has become SQL's.
                _ if value.is_null() => break,
                Cast::Function { function, body, from, to } => {
                    *value = body(&mut Call { env, function, arg_types: &[from], result_type: to }, &[value])?
                }
                Cast::Fit { to, explicit } => to.def().apply_typmod(value, to.typmod, explicit)?,
            }
        }
        Ok(())
    }
}

/// One reading of a literal. While a statement is being bound, its parameters are positions among these.
#[derive(Clone)]
struct Slot {
    literal: usize,
    negative: bool,
    value: Value,
    /// The modifier that it was read under.
    typmod: i32,
}

#[derive(Default)]
pub(crate) struct Parameterizer {
    /// Where each of the shape's literals starts. Empty if the statement is not being parameterized.
    starts: Vec<u32>,
    suspended: bool,
    slots: Vec<Slot>,
}

impl Binder<'_> {
    /// Binds with auto-parameterization turned off, if `keep` is set.
    pub(crate) fn keeping_literals<T>(&mut self, keep: bool, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.parameterizer.suspended;
        self.parameterizer.suspended |= keep;
        let bound = bind(self);
        self.parameterizer.suspended = outer;
        bound
    }
}

impl Parameterizer {
    pub fn new(shape: &Fingerprint) -> Parameterizer {
        Parameterizer {
            starts: shape.literals().iter().map(|literal| literal.start).collect(),
            ..Parameterizer::default()
        }
    }

    /// Whether the parameters of the statement stand for its literals.
    pub fn is_active(&self) -> bool {
        !self.starts.is_empty()
    }

    /// The expression for the literal whose token starts at `start`.
    pub fn lift(&mut self, start: u32, negative: bool, value: Value, ty: Type) -> Expr {
        match self.starts.binary_search(&start) {
            Ok(literal) if !self.suspended => self.add(Slot { literal, negative, value, typmod: -1 }, ty),
            _ => Expr::constant(value, ty),
        }
    }

    /// Reads a string as another type. That is a new slot, since one string can be compared with several things.
    pub fn give_type(&mut self, slot: usize, to: Type, env: &dyn Env) -> Result<Expr> {
        let slot = &self.slots[slot];
        Ok(self
            .add(Slot { value: to.parse(slot.value.as_str(), env)?, typmod: to.typmod, ..*slot }, to.without_typmod()))
    }

    fn add(&mut self, slot: Slot, ty: Type) -> Expr {
        self.slots.push(slot);
        Expr::new(ExprKind::Param(self.slots.len() - 1), ty)
    }

    /// Decides which literals stay parameters, and returns their types.
    pub fn finish(self, command: &mut Command, text: &str, shape: &Fingerprint) -> Result<(AutoParameters, Vec<Type>)> {
        let mut pass = PinningPass {
            slots: self.slots,
            arguments: Vec::new(),
            types: Vec::new(),
            pinned: vec![false; self.starts.len()],
        };
        command.for_each_expr_mut(&mut |expr| pass.root(expr))?;
        let is_pinned =
            |literal| pass.pinned[literal] || pass.arguments.iter().all(|argument| argument.literal != literal);
        let literals = shape.literals().iter().enumerate().filter(|&(literal, _)| is_pinned(literal));
        let pinned = literals.map(|(literal, token)| (literal, token.content(text).into())).collect();
        Ok((AutoParameters { arguments: pass.arguments, pinned }, pass.types))
    }
}

struct PinningPass {
    slots: Vec<Slot>,
    arguments: Vec<Argument>,
    types: Vec<Type>,
    pinned: Vec<bool>,
}

impl PinningPass {
    fn root(&mut self, expr: &mut Expr) -> Result<()> {
        if self.visit(expr)? { self.settle(expr) } else { Ok(()) }
    }

    /// Returns whether the planner would fold `expr` if it saw the literals. If not, all within it has been settled.
    fn visit(&mut self, expr: &mut Expr) -> Result<bool> {
        let may_fold = match &mut expr.kind {
            ExprKind::Column(_) => false,
            ExprKind::Call { function, .. } => {
                function.volatility == Volatility::Immutable && matches!(function.body, Body::Scalar(_))
            }
            ExprKind::Subquery(subquery) => {
                subquery.query.for_each_expr_mut(&mut |inner| self.root(inner)).map(|()| false)?
            }
            _ => true,
        };
        let mut folds = Vec::new();
        expr.for_each_child_mut(&mut |child| self.visit(child).map(|child_folds| folds.push(child_folds)))?;
        if may_fold && !folds.contains(&false) {
            return Ok(true);
        }
        let mut folds = folds.into_iter();
        expr.for_each_child_mut(&mut |child| if folds.next() == Some(true) { self.settle(child) } else { Ok(()) })?;
        Ok(false)
    }

    /// Makes a largest constant subtree one parameter, or else pins the literals in it.
    fn settle(&mut self, expr: &mut Expr) -> Result<()> {
        if let Some(argument) = self.argument(expr) {
            expr.kind = ExprKind::Param(self.arguments.len());
            self.arguments.push(argument);
            self.types.push(expr.ty);
            return Ok(());
        }
        // Gathering scalars cannot fail, so the items of an IN list need not be pinned.
        if matches!(&expr.kind, ExprKind::Array(items) if items.iter().all(|item| item.ty.element().is_none())) {
            return expr.for_each_child_mut(&mut |item| self.settle(item));
        }
        expr.walk_mut(&mut |expr| {
            if let ExprKind::Param(slot) = expr.kind {
                self.pinned[self.slots[slot].literal] = true;
                expr.kind = ExprKind::Const(self.slots[slot].value.clone());
            }
            Ok(())
        })
    }

    /// Recognises one literal under any casts.
    fn argument(&self, mut expr: &Expr) -> Option<Argument> {
        let mut casts = Vec::new();
        loop {
            expr = match &expr.kind {
                &ExprKind::Param(slot) => {
                    let Slot { literal, negative, typmod, .. } = self.slots[slot];
                    casts.reverse();
                    return Some(Argument { literal, negative, read_as: expr.ty.with_typmod(typmod), casts });
                }
                ExprKind::Relabel(value) => value,
                ExprKind::ApplyTypmod { value, explicit } => {
                    casts.push(Cast::Fit { to: expr.ty, explicit: *explicit });
                    value
                }
                ExprKind::Call { function, args } if function.cast.is_some() => {
                    let (Body::Scalar(body), [value]) = (function.body, &args[..]) else { return None };
                    casts.push(Cast::Function { function, body, from: value.ty, to: expr.ty });
                    value
                }
                _ => return None,
            };
        }
    }
}
