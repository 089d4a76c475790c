//! Type names, with the standard's spellings turned into the catalog's.

use base::{Result, error};

use super::call::integer_expr;
use super::{Parser, is_text_string};
use crate::Keyword::{self, *};
use crate::ast::*;
use crate::lexer::TokenKind;

/// An interval's fields from the largest, each with its bit in the first type modifier.
const INTERVAL_FIELDS: [(Keyword, i32); 6] =
    [(YEAR, 1 << 2), (MONTH, 1 << 1), (DAY, 1 << 3), (HOUR, 1 << 10), (MINUTE, 1 << 11), (SECOND, 1 << 12)];
const ALL_INTERVAL_FIELDS: i32 = 0x7FFF;
/// The second modifier of an interval that lists fields and gives no precision.
const FULL_PRECISION: i32 = 0xFFFF;

/// `char` and `bit` mean a length of one in a declaration or a cast, and any length before a literal.
#[derive(Clone, Copy, PartialEq)]
enum Usage {
    Declaration,
    Literal,
}

impl<'a> Parser<'a> {
    pub fn type_name(&mut self) -> Result<TypeName<'a>> {
        self.eat(SETOF);
        let mut type_name = match self.standard_type(Usage::Declaration)? {
            Some(type_name) => type_name,
            None => {
                self.require(self.at_function_name())?;
                let first = self.label()?;
                TypeName { name: self.qualified_name_from(first)?, modifiers: self.modifiers()?, dimensions: 0 }
            }
        };
        type_name.dimensions = u8::from(self.eat(ARRAY) && !self.at_char(b'['));
        while self.eat_char(b'[') {
            type_name.dimensions = type_name.dimensions.saturating_add(1);
            if !self.at_char(b']') {
                self.small_integer()?;
            }
            self.expect_char(b']')?;
        }
        Ok(type_name)
    }

    /// `timestamp with time zone '...'` and its like. Without the string, such a keyword names a column.
    pub(super) fn standard_typed_literal(&mut self) -> Result<Option<Expr<'a>>> {
        if self
            .keyword
            .is_none_or(|keyword| keyword != DOUBLE && keyword.category() != crate::KeywordCategory::ColumnName)
        {
            return Ok(None);
        }
        let next = self.peek(1);
        let goes_on = match self.keyword_of(next) {
            Some(WITH | WITHOUT) => self.keyword_of(self.peek(2)) == Some(TIME),
            Some(PRECISION | VARYING | CHARACTER | CHAR) => true,
            _ => is_text_string(next) || next.kind == TokenKind::Char(b'('),
        };
        let is_interval = self.at(INTERVAL);
        let Some(mut type_name) = (if goes_on { self.standard_type(Usage::Literal)? } else { None }) else {
            return Ok(None);
        };
        let offset = self.offset();
        let value = self.string()?;
        if is_interval && type_name.modifiers.is_empty() {
            type_name.modifiers = self.interval_fields()?;
        }
        Ok(Some(self.typed_literal(type_name, value, offset)))
    }

    pub(super) fn builtin_type(&self, name: &'a str, modifiers: &'a [Expr<'a>], offset: u32) -> TypeName<'a> {
        TypeName { name: QualifiedName::builtin(name, offset), modifiers, dimensions: 0 }
    }

    fn standard_type(&mut self, usage: Usage) -> Result<Option<TypeName<'a>>> {
        let offset = self.offset();
        let plain = [
            (INT, "int4"),
            (INTEGER, "int4"),
            (SMALLINT, "int2"),
            (BIGINT, "int8"),
            (REAL, "float4"),
            (BOOLEAN, "bool"),
            (JSON, "json"),
        ];
        let (name, modifiers): (_, &[_]) = if let Some(name) = self.eat_one_of(&plain) {
            (name, &[])
        } else if self.eat_pair(DOUBLE, PRECISION) {
            ("float8", &[])
        } else if self.eat(FLOAT) {
            (self.float_type()?, &[])
        } else if self.eat(NUMERIC) || self.eat(DECIMAL) || self.eat(DEC) {
            ("numeric", self.modifiers()?)
        } else if let Some(name) = self.string_type()? {
            let modifiers = if name.ends_with("bit") { self.modifiers()? } else { self.precision_modifier()? };
            let is_single = modifiers.is_empty() && usage == Usage::Declaration && !name.starts_with("var");
            (name, if is_single { self.slice(&[integer_expr(1, offset)]) } else { modifiers })
        } else if let Some(names) =
            self.eat_one_of(&[(TIMESTAMP, ["timestamp", "timestamptz"]), (TIME, ["time", "timetz"])])
        {
            let modifiers = self.precision_modifier()?;
            let zoned = self.eat_pair(WITH, TIME);
            if zoned || self.eat_pair(WITHOUT, TIME) {
                self.expect(ZONE)?;
            }
            (names[usize::from(zoned)], modifiers)
        } else if self.eat(INTERVAL) {
            match self.precision()? {
                Some(digits) => {
                    ("interval", self.slice(&[ALL_INTERVAL_FIELDS, digits].map(|n| integer_expr(n, offset))))
                }
                None => ("interval", self.interval_fields()?),
            }
        } else {
            return Ok(None);
        };
        Ok(Some(self.builtin_type(name, modifiers, offset)))
    }

    fn string_type(&mut self) -> Result<Option<&'static str>> {
        let (fixed, varying) = match self.keyword {
            Some(VARCHAR) => ("varchar", None),
            Some(BIT) => ("bit", Some("varbit")),
            Some(CHARACTER | CHAR | NCHAR) => ("bpchar", Some("varchar")),
            Some(NATIONAL) => {
                self.advance();
                self.require(self.at(CHARACTER) || self.at(CHAR))?;
                ("bpchar", Some("varchar"))
            }
            _ => return Ok(None),
        };
        self.advance();
        Ok(if varying.is_some() && self.eat(VARYING) { varying } else { Some(fixed) })
    }

    fn float_type(&mut self) -> Result<&'static str> {
        let offset = self.peek(1).start;
        let problem = match self.precision()? {
            Some(1..=24) => return Ok("float4"),
            None | Some(25..=53) => return Ok("float8"),
            Some(0) => "at least 1 bit",
            Some(_) => "less than 54 bits",
        };
        Err(error!(INVALID_PARAMETER_VALUE, "precision for type float must be {problem}").at(offset))
    }

    fn modifiers(&mut self) -> Result<&'a [Expr<'a>]> {
        if self.at_char(b'(') { self.parenthesized_list(Self::expr) } else { Ok(&[]) }
    }

    pub(super) fn precision(&mut self) -> Result<Option<i32>> {
        if self.at_char(b'(') { self.parenthesized(Self::small_integer).map(Some) } else { Ok(None) }
    }

    fn precision_modifier(&mut self) -> Result<&'a [Expr<'a>]> {
        let offset = self.offset();
        Ok(self.precision()?.map_or(&[], |digits| self.slice(&[integer_expr(digits, offset)])))
    }

    /// `DAY TO SECOND(3)` and its like, as modifiers.
    pub(super) fn interval_fields(&mut self) -> Result<&'a [Expr<'a>]> {
        let offset = self.offset();
        let field_here = |p: &Self| INTERVAL_FIELDS.iter().position(|&(field, _)| p.at(field));
        let Some(first) = field_here(self) else { return Ok(&[]) };
        self.advance();
        let mut last = first;
        if !matches!(INTERVAL_FIELDS[first].0, MONTH | SECOND) && self.eat(TO) {
            let follows = |&last: &usize| last > first && (INTERVAL_FIELDS[first].0 != YEAR || self.at(MONTH));
            last = field_here(self).filter(follows).ok_or_else(|| self.unexpected())?;
            self.advance();
        }
        let mask = integer_expr(INTERVAL_FIELDS[first..=last].iter().map(|&(_, bit)| bit).sum(), offset);
        let precision = if INTERVAL_FIELDS[last].0 == SECOND { self.precision()? } else { None };
        Ok(self.slice(&[mask, integer_expr(precision.unwrap_or(FULL_PRECISION), offset)]))
    }
}
