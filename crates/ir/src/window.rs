//! Windows, and the calls that are computed over them.

use functions::Function;

use crate::{ColumnId, Expr, SortOrder};

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<(Expr, SortOrder)>,
    pub frame: Frame,
    pub calls: Vec<WindowCall>,
}

/// Of a window function or an aggregate.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    /// Holds the result.
    pub id: ColumnId,
    pub function: &'static Function,
    pub args: Vec<Expr>,
    pub filter: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
    pub exclusion: FrameExclusion,
}

impl Frame {
    pub const DEFAULT: Frame = Frame {
        unit: FrameUnit::Range,
        start: FrameBound::Unbounded,
        end: FrameBound::CurrentRow,
        exclusion: FrameExclusion::NoOthers,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Range,
    Rows,
    Groups,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    Unbounded,
    CurrentRow,
    Offset {
        preceding: bool,
        /// A count as `int8`, or in a RANGE a distance.
        amount: Expr,
        /// In a RANGE, the overload of `in_range` that measures it.
        in_range: Option<&'static Function>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}
