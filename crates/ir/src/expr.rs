//! Scalar expressions.

use functions::Function;
use types::Collation;
use types::{Type, Value};

use crate::source_form::Notation;
use crate::{ColumnId, Query};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Type,
    pub notation: Notation,
}

/// Equality is structural, as GROUP BY and ORDER BY need.
impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        let collation = |expr: &Expr| expr.ty.derivation().collation();
        self.ty == other.ty && self.kind == other.kind && collation(self) == collation(other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Const(Value),
    /// A parameter, counted from zero: `$1` is `Param(0)`.
    Param(usize),
    Column(ColumnId),
    /// A function, an operator or a cast's function. The arguments have the types that it takes.
    Call {
        function: &'static Function,
        args: Vec<Expr>,
    },
    /// A cast between binary-compatible types, which leaves the value as it is (PostgreSQL's `RelabelType`).
    Relabel(Box<Expr>),
    /// A cast that prints the value as text and parses that as the new type (PostgreSQL's `CoerceViaIO`).
    CastViaText(Box<Expr>),
    /// Pads, rounds or checks a value for the typmod of this expression's type, such as the 10 of `varchar(10)`.
    ApplyTypmod {
        value: Box<Expr>,
        explicit: bool,
    },
    /// Maps an array: `element` is computed for each item, with `item` bound to it.
    CastArray {
        array: Box<Expr>,
        item: ColumnId,
        element: Box<Expr>,
    },
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    /// `IS NULL`, and `IS UNKNOWN`. The negated forms are wrapped in `Not`.
    IsNull(Box<Expr>),
    /// `IS TRUE` or `IS FALSE`.
    IsBool(Box<Expr>, bool),
    IsDistinct {
        equals: &'static Function,
        args: Box<[Expr; 2]>,
    },
    NullIf {
        equals: &'static Function,
        args: Box<[Expr; 2]>,
    },
    /// Pairs of a condition and a result. A CASE with an operand is a `Let` around this.
    Case {
        arms: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    /// Computes `value` once, for `body` to read as `column`.
    Let {
        column: ColumnId,
        value: Box<Expr>,
        body: Box<Expr>,
    },
    Coalesce(Vec<Expr>),
    /// GREATEST or LEAST.
    MinMax {
        greatest: bool,
        args: Vec<Expr>,
    },
    /// `left operator ANY (array)` or `ALL`. An IN list is `= ANY` of an `Array`, and NOT IN is `<> ALL`.
    Quantified {
        operator: &'static Function,
        quantifier: Quantifier,
        left: Box<Expr>,
        array: Box<Expr>,
    },
    /// `ARRAY[...]`. Items that have the array's own type are stacked into one more dimension.
    Array(Vec<Expr>),
    Subscript {
        array: Box<Expr>,
        subscripts: Vec<Subscript>,
    },
    /// `ROW(...)`. Under a `Relabel` it is a single record, and no longer a list to be compared field by field.
    Row(Vec<Expr>),
    /// `position` is among the fields of the record's type.
    Field {
        record: Box<Expr>,
        position: usize,
    },
    Subquery(Box<Subquery>),
    /// A `Subquery` that has been planned: its index among the plan's subplans, and the outer columns that it reads.
    Subplan {
        index: usize,
        reads: Vec<ColumnId>,
        volatile: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Any,
    All,
}

/// Bounds are `int4`.
#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    Index(Expr),
    Slice(Option<Expr>, Option<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Subquery {
    pub kind: SubqueryKind,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SubqueryKind {
    Scalar,
    /// The subquery's only row, as a record.
    Row,
    Exists,
    /// `ARRAY(SELECT ...)`
    Array,
    /// IN, ANY or ALL. `test` is the whole comparison, with the query's output columns on its right side.
    Quantified {
        quantifier: Quantifier,
        test: Expr,
    },
}

impl Expr {
    pub fn new(kind: ExprKind, ty: Type) -> Expr {
        Expr { kind, ty, notation: Notation::Standard }
    }

    #[must_use]
    pub fn written_as(self, notation: Notation) -> Expr {
        Expr { notation, ..self }
    }

    pub fn constant(value: Value, ty: Type) -> Expr {
        Expr::new(ExprKind::Const(value), ty)
    }

    pub fn null(ty: Type) -> Expr {
        Expr::constant(Value::Null, ty)
    }

    pub fn bool(value: bool) -> Expr {
        Expr::constant(Value::Bool(value), Type::BOOL)
    }

    pub fn column(id: ColumnId, ty: Type) -> Expr {
        Expr::new(ExprKind::Column(id), ty)
    }

    /// The conjunction of any number of conditions, or nothing if there are none.
    pub fn conjunction(mut conditions: Vec<Expr>) -> Option<Expr> {
        if conditions.len() > 1 { Some(Expr::new(ExprKind::And(conditions), Type::BOOL)) } else { conditions.pop() }
    }

    /// The parts of a condition that are joined by AND, at any depth.
    pub fn conjuncts(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Expr { kind: ExprKind::And(parts), .. } => pending.extend(parts.iter().rev()),
                    part => return Some(part),
                }
            }
        })
    }

    pub fn is_null(self) -> Expr {
        Expr::new(ExprKind::IsNull(Box::new(self)), Type::BOOL)
    }

    pub fn negated(self) -> Expr {
        Expr::new(ExprKind::Not(Box::new(self)), Type::BOOL)
    }

    /// `CASE WHEN condition THEN self END`
    pub fn only_if(self, condition: Expr) -> Expr {
        let ty = self.ty;
        Expr::new(ExprKind::Case { arms: vec![(condition, self)], otherwise: Box::new(Expr::null(ty)) }, ty)
    }

    /// Whether it calls a set-returning function.
    pub fn is_set_returning(&self) -> bool {
        matches!(self.kind, ExprKind::Call { function: Function { body: functions::Body::Set(_), .. }, .. })
    }

    /// The expression under any casts that change nothing.
    pub fn strip_relabel(&self) -> &Expr {
        let mut expr = self;
        while let ExprKind::Relabel(inner) = &expr.kind {
            expr = inner;
        }
        expr
    }

    /// The value and the collation, if it was written with COLLATE. `None` is the default collation.
    pub fn as_collate(&self) -> Option<(&Expr, Option<Collation>)> {
        let value = match (&self.kind, self.notation) {
            (ExprKind::Call { args, .. }, Notation::Collate) => args.first()?,
            (ExprKind::Relabel(value), Notation::Collate) => value,
            _ => return None,
        };
        Some((value, self.ty.derivation().collation()))
    }

    /// Rewrites IS DISTINCT FROM or NULLIF as a CASE that calls the equality operator, and returns that operator too. The
    /// CASE computes the operands more than once. Any other expression gives `None`.
    pub fn expand_to_case(&self) -> Option<(&'static Function, Expr)> {
        let (&ExprKind::IsDistinct { equals, ref args } | &ExprKind::NullIf { equals, ref args }) = &self.kind else {
            return None;
        };
        let [left, right] = &**args;
        let are_equal = Expr::new(ExprKind::Call { function: equals, args: args.to_vec() }, Type::BOOL);
        let (arms, otherwise) = if matches!(self.kind, ExprKind::NullIf { .. }) {
            (vec![(are_equal, Expr::null(self.ty))], left.clone())
        } else {
            let left_is_null = left.clone().is_null();
            let right_is_null = right.clone().is_null();
            let arms = vec![(left_is_null, right_is_null.clone().negated()), (right_is_null, Expr::bool(true))];
            (arms, are_equal.negated())
        };
        // Like NULLIF, a COALESCE needs no brackets in the key of an index.
        let case = Expr::new(ExprKind::Case { arms, otherwise: Box::new(otherwise) }, self.ty);
        Some((equals, Expr::new(ExprKind::Coalesce(vec![case]), self.ty)))
    }

    /// The value under any COLLATE.
    pub fn strip_collate(&self) -> &Expr {
        let mut value = self;
        while let Some((inner, _)) = value.as_collate() {
            value = inner;
        }
        value
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        match self.strip_relabel().kind {
            ExprKind::Column(id) => Some(id),
            _ => None,
        }
    }

    pub fn as_const(&self) -> Option<&Value> {
        match &self.strip_relabel().kind {
            ExprKind::Const(value) => Some(value),
            _ => None,
        }
    }
}
