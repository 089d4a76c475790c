//! `jsonpath`. A value is held as its canonical text, which parses to the same [`Path`].

mod lexer;
mod parse;
mod print;

use std::sync::Arc;

use base::Result;
use regexp::{Flags, Regex};

use crate::def::IoFunctions;

use crate::{Numeric, Value, string};

#[derive(Debug)]
pub struct Path {
    pub strict: bool,
    pub root: PathNode,
}

#[derive(Debug)]
pub enum PathNode {
    Null,
    Boolean(bool),
    Number(Numeric),
    String(String),
    Variable(String),
    /// `$`
    Root,
    /// `@`
    Current,
    Last,
    /// A value followed by accessors, such as `$.a[0]`. The value is not itself a chain.
    Chain(Box<PathNode>, Vec<Accessor>),
    Binary(Operator, Box<[PathNode; 2]>),
    Sign {
        negative: bool,
        operand: Box<PathNode>,
    },
    Not(Box<PathNode>),
    IsUnknown(Box<PathNode>),
    Exists(Box<PathNode>),
    LikeRegex(Box<PathNode>, Pattern),
}

#[derive(Debug)]
pub enum Accessor {
    Key(String),
    AnyKey,
    AnyElement,
    /// Single subscripts and ranges.
    Elements(Vec<(PathNode, Option<PathNode>)>),
    /// `.**`, between two depths.
    Descendants(u32, u32),
    Filter(PathNode),
    /// The arguments are literals.
    Method(Method, Vec<PathNode>),
}

/// The depth `last`.
pub const DEEPEST: u32 = u32::MAX;

#[derive(Debug)]
pub struct Pattern {
    pub text: String,
    /// Some of `ismxq`, in that order.
    pub flags: String,
}

impl Pattern {
    pub fn compile(&self) -> Result<Arc<Regex>> {
        let has = |flag| self.flags.contains(flag);
        let mut flags = Flags { ignore_case: has('i'), ..Flags::default() };
        if has('q') {
            flags.apply('q');
        } else {
            (flags.newline_stops, flags.newline_anchors) = (!has('s'), has('m'));
        }
        regexp::compile(&self.text, flags)
    }
}

macro_rules! spelled {
    ($name:ident { $($variant:ident $text:literal)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant),*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                [$($text),*][self as usize]
            }

            fn named(name: &str) -> Option<$name> {
                [$($name::$variant),*].into_iter().find(|each| each.name().eq_ignore_ascii_case(name))
            }
        }
    };
}

spelled!(Operator {
    Or "||" And "&&" Eq "==" Ne "!=" Lt "<" Le "<=" Gt ">" Ge ">=" StartsWith "starts with"
    Add "+" Subtract "-" Multiply "*" Divide "/" Modulo "%"
});

spelled!(Method {
    Type "type" Size "size" Abs "abs" Floor "floor" Ceiling "ceiling" Double "double" KeyValue "keyvalue"
    Bigint "bigint" Boolean "boolean" Decimal "decimal" Integer "integer" Number "number" String "string"
    Datetime "datetime" Date "date" Time "time" TimeTz "time_tz" Timestamp "timestamp" TimestampTz "timestamp_tz"
});

/// Operator precedence: a higher number binds more tightly.
mod precedence {
    pub const COMPARISON: u8 = 2;
    pub const SIGN: u8 = 5;
    pub const PRIMARY: u8 = 6;
}

impl Operator {
    fn precedence(self) -> u8 {
        match self {
            Operator::Or => 0,
            Operator::And => 1,
            Operator::Add | Operator::Subtract => 3,
            Operator::Multiply | Operator::Divide | Operator::Modulo => 4,
            _ => precedence::COMPARISON,
        }
    }
}

impl PathNode {
    /// Whether it is true, false or unknown, and not a sequence of items.
    pub fn is_predicate(&self) -> bool {
        match self {
            PathNode::Binary(operator, _) => operator.precedence() <= precedence::COMPARISON,
            _ => matches!(
                self,
                PathNode::Not(_) | PathNode::IsUnknown(_) | PathNode::Exists(_) | PathNode::LikeRegex(..)
            ),
        }
    }
}

fn read(text: &str, slot: &mut Value) -> Result<()> {
    Path::parse(text)?.to_text().map(|text| *slot = text.into())
}

pub(crate) static IO: IoFunctions = IoFunctions {
    parse: |_, text, _, slot| read(text, slot),
    receive: |_, bytes, slot| read(crate::json::versioned("jsonpath", bytes)?, slot),
    send: |_, value, out| {
        out.extend([1].into_iter().chain(value.as_str().bytes()));
        Ok(())
    },
    ..string::TEXT
};
