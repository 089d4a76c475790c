//! The signatures of the window functions.

use types::Type;

use crate::{Body, Function, WindowFunction};

macro_rules! window_functions {
    ($($name:literal ($($arg:ident),*) -> $result:ident = $function:ident;)*) => {
        &[$(Function::plain($name, &[$(Type::$arg),*], Type::$result, Body::Window(WindowFunction::$function))),*]
    };
}

pub(crate) static BUILTINS: &[Function] = window_functions! {
    "row_number" () -> INT8 = RowNumber;
    "rank" () -> INT8 = Rank;
    "dense_rank" () -> INT8 = DenseRank;
    "percent_rank" () -> FLOAT8 = PercentRank;
    "cume_dist" () -> FLOAT8 = CumeDist;
    "ntile" (INT4) -> INT4 = Ntile;
    "lag" (ANYELEMENT) -> ANYELEMENT = Lag;
    "lag" (ANYELEMENT, INT4) -> ANYELEMENT = Lag;
    "lag" (ANYCOMPATIBLE, INT4, ANYCOMPATIBLE) -> ANYCOMPATIBLE = Lag;
    "lead" (ANYELEMENT) -> ANYELEMENT = Lead;
    "lead" (ANYELEMENT, INT4) -> ANYELEMENT = Lead;
    "lead" (ANYCOMPATIBLE, INT4, ANYCOMPATIBLE) -> ANYCOMPATIBLE = Lead;
    "first_value" (ANYELEMENT) -> ANYELEMENT = FirstValue;
    "last_value" (ANYELEMENT) -> ANYELEMENT = LastValue;
    "nth_value" (ANYELEMENT, INT4) -> ANYELEMENT = NthValue;
};
