//! Value expressions. Forms that only respell a call or an operator (`LIKE`, `EXTRACT`, `AT TIME ZONE`) arrive as that.

use super::{Ident, QualifiedName, Query, TypeName};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    /// For an infix or postfix form, where its operator is.
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExprKind<'a> {
    Literal(Literal<'a>),
    /// `$n`, from 1.
    Param(u32),
    /// `a`, `t.a` or `s.t.a`.
    Column(&'a [&'a str]),
    /// `*`, `t.*` or `s.t.*`.
    Star(&'a [&'a str]),
    /// `(value).field`, or `(value).*`.
    Field {
        value: &'a Expr<'a>,
        field: Option<&'a str>,
    },
    Subscript {
        value: &'a Expr<'a>,
        subscripts: &'a [Subscript<'a>],
    },
    Operator {
        name: &'a QualifiedName<'a>,
        left: Option<&'a Expr<'a>>,
        right: &'a Expr<'a>,
    },
    And(&'a [Expr<'a>]),
    Or(&'a [Expr<'a>]),
    Not(&'a Expr<'a>),
    Is {
        value: &'a Expr<'a>,
        test: IsTest,
        negated: bool,
    },
    IsDistinct {
        left: &'a Expr<'a>,
        right: &'a Expr<'a>,
        negated: bool,
    },
    Between {
        value: &'a Expr<'a>,
        low: &'a Expr<'a>,
        high: &'a Expr<'a>,
        symmetric: bool,
        negated: bool,
    },
    InList {
        value: &'a Expr<'a>,
        list: &'a [Expr<'a>],
        negated: bool,
    },
    /// `left op ANY (array)`, or `ALL`.
    QuantifiedArray {
        operator: &'a QualifiedName<'a>,
        left: &'a Expr<'a>,
        array: &'a Expr<'a>,
        all: bool,
    },
    /// `left op ANY (query)`, or `ALL`. `IN (query)` is `= ANY`.
    QuantifiedQuery {
        operator: &'a QualifiedName<'a>,
        left: &'a Expr<'a>,
        query: &'a Query<'a>,
        all: bool,
    },
    Subquery(&'a Query<'a>),
    Exists(&'a Query<'a>),
    ArrayOfQuery(&'a Query<'a>),
    Array(&'a [Expr<'a>]),
    Row(&'a [Expr<'a>]),
    Cast {
        value: &'a Expr<'a>,
        to: &'a TypeName<'a>,
    },
    Collate {
        value: &'a Expr<'a>,
        collation: &'a QualifiedName<'a>,
    },
    Call(&'a Call<'a>),
    /// `name => value`, among a call's arguments.
    NamedArgument {
        name: &'a str,
        value: &'a Expr<'a>,
    },
    Case {
        operand: Option<&'a Expr<'a>>,
        arms: &'a [(Expr<'a>, Expr<'a>)],
        otherwise: Option<&'a Expr<'a>>,
    },
    Coalesce(&'a [Expr<'a>]),
    Greatest(&'a [Expr<'a>]),
    Least(&'a [Expr<'a>]),
    NullIf(&'a Expr<'a>, &'a Expr<'a>),
    Json(&'a super::Json<'a>),
    Grouping(&'a [Expr<'a>]),
    MergeAction,
    /// `CURRENT_TIMESTAMP(3)`, `CURRENT_USER` and their like, by the keyword in lower case.
    SessionValue {
        keyword: &'static str,
        precision: Option<i32>,
    },
    Default,
    /// `WHERE CURRENT OF cursor`
    CurrentOf(&'a str),
    /// What `whole` becomes when a part of it is assigned.
    WithPart {
        whole: &'a Expr<'a>,
        path: &'a [super::Indirection<'a>],
        part: &'a Expr<'a>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal<'a> {
    Null,
    Bool(bool),
    /// `token` is where the digits start, which a minus sign puts after the node's offset.
    Integer {
        value: i64,
        token: u32,
    },
    /// A number with a point or an exponent, or one past 64 bits, as written but for its sign.
    Numeric {
        digits: &'a str,
        negative: bool,
        token: u32,
    },
    String(&'a str),
    /// `B'01'` or `X'1f'`: the letter in lower case, then the digits.
    BitString(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsTest {
    Null,
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subscript<'a> {
    Index(Expr<'a>),
    Slice(Option<Expr<'a>>, Option<Expr<'a>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call<'a> {
    pub name: QualifiedName<'a>,
    pub args: &'a [Expr<'a>],
    /// `count(*)`
    pub star: bool,
    pub distinct: bool,
    /// The last argument is marked `VARIADIC`.
    pub variadic: bool,
    pub order_by: &'a [SortKey<'a>],
    /// `order_by` was written as `WITHIN GROUP`.
    pub within_group: bool,
    pub filter: Option<&'a Expr<'a>>,
    pub over: Option<Over<'a>>,
    /// It is one of the grammar's own forms, such as `EXTRACT(year FROM x)`.
    pub is_special_form: bool,
}

impl<'a> Call<'a> {
    pub fn plain(name: QualifiedName<'a>, args: &'a [Expr<'a>]) -> Self {
        Call {
            name,
            args,
            star: false,
            distinct: false,
            variadic: false,
            order_by: &[],
            within_group: false,
            filter: None,
            over: None,
            is_special_form: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SortKey<'a> {
    pub expr: Expr<'a>,
    pub descending: bool,
    pub using: Option<&'a QualifiedName<'a>>,
    pub nulls_first: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Over<'a> {
    Named(Ident<'a>),
    Window(&'a Window<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window<'a> {
    pub base: Option<Ident<'a>>,
    pub partition_by: &'a [Expr<'a>],
    pub order_by: &'a [SortKey<'a>],
    pub frame: Option<Frame<'a>>,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame<'a> {
    pub unit: FrameUnit,
    pub start: FrameBound<'a>,
    pub end: FrameBound<'a>,
    pub exclusion: FrameExclusion,
    pub has_between: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Range,
    Rows,
    Groups,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameBound<'a> {
    UnboundedPreceding,
    Preceding(&'a Expr<'a>),
    CurrentRow,
    Following(&'a Expr<'a>),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

impl<'a> Expr<'a> {
    /// The leftmost byte of the expression, where errors about it as a whole point.
    pub fn start(&self) -> u32 {
        use ExprKind::*;
        let mut node = self;
        let mut start = self.offset;
        loop {
            node = match node.kind {
                Field { value, .. }
                | Subscript { value, .. }
                | Is { value, .. }
                | Between { value, .. }
                | InList { value, .. }
                | Cast { value, .. }
                | Collate { value, .. } => value,
                Operator { left: Some(left), .. }
                | IsDistinct { left, .. }
                | QuantifiedArray { left, .. }
                | QuantifiedQuery { left, .. }
                | Not(left)
                | And([left, ..])
                | Or([left, ..])
                | Call(self::Call { args: [left, ..], .. }) => left,
                _ => return start,
            };
            start = start.min(node.offset);
        }
    }
}
