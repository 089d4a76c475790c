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

/// A call of a window function, or of an aggregate with OVER.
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
        /// In ROWS or GROUPS mode a count, as `int8`. In RANGE mode a distance from the current row's sort key.
        amount: Expr,
        /// In RANGE mode, the overload of `in_range` that tests whether a row is within the distance.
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
