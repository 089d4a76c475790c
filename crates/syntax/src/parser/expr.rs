//! Expressions, by precedence climbing (a form of Pratt's "Top down operator precedence", 1973).
//!
//! `expr_above(floor)` reads an operand, and then takes operators for as long as they bind more tightly than `floor`. It reads
//! each right side by recursion, with that operator's precedence as the floor. For `1 + 2 * 3 - 4`:
//!
//! ```text
//! expr_above(Lowest)                  reads 1, and takes +
//!     expr_above(Additive)            reads 2, and takes *
//!         expr_above(Multiplicative)  reads 3, and leaves -, which is not above its floor
//!                                     has 2 * 3, and leaves - too: equal precedence associates to the left
//!                                     has 1 + (2 * 3), takes -, and gives (1 + (2 * 3)) - 4
//! ```

use base::Result;

use super::{Parser, is_text_string, qualify, syntax_error};
use crate::Keyword::*;
use crate::ast::*;
use crate::lexer::{Quoting, TokenKind, integer_value};

/// From the loosest binding to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Pattern,
    Other,
    Additive,
    Multiplicative,
    Power,
    AtTimeZone,
    Collate,
    Sign,
    Cast,
}

/// Which operators an expression may use. Where a keyword could also start the next clause, as after `DEFAULT` or `BETWEEN`,
/// the keyword operators are barred (PostgreSQL's `b_expr`).
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operators {
    All,
    Symbolic,
}

impl<'a> Parser<'a> {
    pub fn expr(&mut self) -> Result<Expr<'a>> {
        self.expr_above(Precedence::Lowest, Operators::All)
    }

    pub(super) fn expr_ref(&mut self) -> Result<&'a Expr<'a>> {
        self.expr().map(|expr| self.alloc(expr))
    }

    pub(super) fn symbolic_expr(&mut self) -> Result<Expr<'a>> {
        self.expr_above(Precedence::Lowest, Operators::Symbolic)
    }

    /// Parses an expression whose outermost operators all bind more tightly than `floor`.
    fn expr_above(&mut self, floor: Precedence, allowed: Operators) -> Result<Expr<'a>> {
        self.nested(|p| {
            let mut left = p.prefixed(allowed)?;
            while let Some(precedence) = p.infix_precedence(allowed).filter(|&precedence| precedence > floor) {
                left = p.infix(left, precedence, allowed)?;
                p.deepen()?;
            }
            Ok(left)
        })
    }

    /// The right side of an operator that does not associate: `a < b < c` is an error.
    fn non_associative_operand(&mut self, precedence: Precedence, allowed: Operators) -> Result<Expr<'a>> {
        let operand = self.expr_above(precedence, allowed)?;
        self.require(self.infix_precedence(allowed) != Some(precedence))?;
        Ok(operand)
    }

    fn infix_precedence(&self, allowed: Operators) -> Option<Precedence> {
        let precedence = match self.token.kind {
            TokenKind::Char(b'<' | b'>' | b'=') | TokenKind::Comparison => return Some(Precedence::Comparison),
            TokenKind::Operator => return Some(Precedence::Other),
            TokenKind::Char(b'+' | b'-') => return Some(Precedence::Additive),
            TokenKind::Char(b'*' | b'/' | b'%') => return Some(Precedence::Multiplicative),
            TokenKind::Char(b'^') => return Some(Precedence::Power),
            TokenKind::Cast => return Some(Precedence::Cast),
            _ => match self.keyword? {
                OPERATOR if self.next_is_char(b'(') => return Some(Precedence::Other),
                IS if allowed == Operators::Symbolic => return Some(Precedence::Is),
                OR => Precedence::Or,
                AND => Precedence::And,
                IS | ISNULL | NOTNULL => Precedence::Is,
                BETWEEN | IN | LIKE | ILIKE => Precedence::Pattern,
                SIMILAR if self.next_keyword() == Some(TO) => Precedence::Pattern,
                NOT if matches!(self.next_keyword(), Some(BETWEEN | IN | LIKE | ILIKE | SIMILAR)) => {
                    Precedence::Pattern
                }
                AT if matches!(self.next_keyword(), Some(TIME | LOCAL)) => Precedence::AtTimeZone,
                COLLATE => Precedence::Collate,
                _ => return None,
            },
        };
        (allowed == Operators::All).then_some(precedence)
    }

    fn prefixed(&mut self, allowed: Operators) -> Result<Expr<'a>> {
        let offset = self.offset();
        let precedence = match (self.token.kind, self.keyword) {
            (TokenKind::Char(b'+' | b'-'), _) => Precedence::Sign,
            (TokenKind::Operator, _) => Precedence::Other,
            (_, Some(OPERATOR)) if self.next_is_char(b'(') => Precedence::Other,
            (_, Some(NOT)) if allowed == Operators::All => {
                self.advance();
                let operand = self.expr_above(Precedence::Not, allowed)?;
                return Ok(Expr { kind: ExprKind::Not(self.alloc(operand)), offset });
            }
            (_, Some(DEFAULT)) if allowed == Operators::All => {
                self.advance();
                return Ok(Expr { kind: ExprKind::Default, offset });
            }
            _ => return self.primary(),
        };
        let is_minus = self.at_char(b'-');
        let name = self.operator_name()?;
        let operand = self.expr_above(precedence, allowed)?;
        let kind = match operand.kind {
            ExprKind::Literal(Literal::Integer { value, token }) if is_minus => {
                ExprKind::Literal(Literal::Integer { value: -value, token })
            }
            ExprKind::Literal(Literal::Numeric { digits, negative, token }) if is_minus => {
                ExprKind::Literal(Literal::Numeric { digits, negative: !negative, token })
            }
            _ => ExprKind::Operator { name, left: None, right: self.alloc(operand) },
        };
        Ok(Expr { kind, offset })
    }

    /// A symbol, or `OPERATOR(schema.symbol)`.
    pub(super) fn operator_name(&mut self) -> Result<&'a QualifiedName<'a>> {
        let offset = self.offset();
        if !self.eat(OPERATOR) {
            let symbol = self.operator_symbol()?;
            return Ok(self.alloc(QualifiedName::bare(symbol, offset)));
        }
        let mut parts = self.vec();
        self.expect_char(b'(')?;
        while self.at_ident() {
            parts.push(self.name()?);
            self.expect_char(b'.')?;
        }
        parts.push(self.operator_symbol()?);
        self.expect_char(b')')?;
        Ok(self.alloc(qualify(&parts, offset)?))
    }

    fn operator_symbol(&mut self) -> Result<&'a str> {
        self.require(matches!(
            self.token.kind,
            TokenKind::Operator
                | TokenKind::Comparison
                | TokenKind::Char(b'+' | b'-' | b'*' | b'/' | b'%' | b'^' | b'<' | b'>' | b'=')
        ))?;
        let symbol = self.token_text();
        self.advance();
        Ok(if symbol == "!=" { "<>" } else { symbol })
    }

    fn infix(&mut self, left: Expr<'a>, precedence: Precedence, allowed: Operators) -> Result<Expr<'a>> {
        let offset = self.offset();
        let kind = match precedence {
            Precedence::Or => ExprKind::Or(self.chain(left, OR, precedence)?),
            Precedence::And => ExprKind::And(self.chain(left, AND, precedence)?),
            Precedence::Is => self.is_test(self.alloc(left), allowed)?,
            Precedence::Pattern => self.pattern_test(self.alloc(left))?,
            Precedence::AtTimeZone => self.at_time_zone(left)?,
            Precedence::Collate => {
                self.advance();
                let collation = self.qualified_name()?;
                ExprKind::Collate { value: self.alloc(left), collation: self.alloc(collation) }
            }
            Precedence::Cast => {
                self.advance();
                let to = self.type_name()?;
                ExprKind::Cast { value: self.alloc(left), to: self.alloc(to) }
            }
            _ => self.binary(self.alloc(left), precedence, allowed)?,
        };
        Ok(Expr { kind, offset })
    }

    fn binary(&mut self, left: &'a Expr<'a>, precedence: Precedence, allowed: Operators) -> Result<ExprKind<'a>> {
        let name = self.operator_name()?;
        if allowed == Operators::All && matches!(self.keyword, Some(ANY | SOME | ALL)) {
            return self.quantified(name, left);
        }
        let right = match precedence {
            Precedence::Comparison => self.non_associative_operand(precedence, allowed)?,
            _ => self.expr_above(precedence, allowed)?,
        };
        Ok(ExprKind::Operator { name, left: Some(left), right: self.alloc(right) })
    }

    /// `a AND b AND c` as one node, however long.
    fn chain(&mut self, first: Expr<'a>, joiner: crate::Keyword, precedence: Precedence) -> Result<&'a [Expr<'a>]> {
        let mut operands = self.vec();
        operands.push(first);
        while self.eat(joiner) {
            operands.push(self.expr_above(precedence, Operators::All)?);
        }
        Ok(operands.into_bump_slice())
    }

    fn at_time_zone(&mut self, value: Expr<'a>) -> Result<ExprKind<'a>> {
        let offset = self.offset();
        self.advance();
        if self.eat(LOCAL) {
            return Ok(self.builtin_call("timezone", &[value], offset));
        }
        self.expect_phrase(&[TIME, ZONE])?;
        let zone = self.expr_above(Precedence::AtTimeZone, Operators::All)?;
        Ok(self.builtin_call("timezone", &[zone, value], offset))
    }

    fn quantified(&mut self, operator: &'a QualifiedName<'a>, left: &'a Expr<'a>) -> Result<ExprKind<'a>> {
        let all = self.at(ALL);
        self.advance();
        let inner = self.parenthesized(Self::expr_or_query)?;
        Ok(match inner.kind {
            ExprKind::Subquery(query) => ExprKind::QuantifiedQuery { operator, left, query, all },
            _ => ExprKind::QuantifiedArray { operator, left, array: self.alloc(inner), all },
        })
    }

    fn negate_if(&self, negated: bool, kind: ExprKind<'a>, offset: u32) -> ExprKind<'a> {
        if negated { ExprKind::Not(self.alloc(Expr { kind, offset })) } else { kind }
    }

    fn is_test(&mut self, value: &'a Expr<'a>, allowed: Operators) -> Result<ExprKind<'a>> {
        let offset = self.offset();
        if let Some(negated) = self.eat_one_of(&[(ISNULL, false), (NOTNULL, true)]) {
            return Ok(ExprKind::Is { value, test: IsTest::Null, negated });
        }
        self.advance();
        let negated = self.eat(NOT);
        if self.eat_phrase(&[DISTINCT, FROM])? {
            let right = self.non_associative_operand(Precedence::Is, allowed)?;
            return Ok(ExprKind::IsDistinct { left: value, right: self.alloc(right), negated });
        }
        self.require(allowed == Operators::All)?;
        match self.keyword {
            Some(JSON) => {
                let test = self.json_test(*value);
                Ok(self.negate_if(negated, test, offset))
            }
            Some(DOCUMENT) => {
                self.advance();
                Ok(self.negate_if(negated, self.builtin_call("xml_is_document", &[*value], offset), offset))
            }
            Some(NORMALIZED | NFC | NFD | NFKC | NFKD) => {
                let mut args = vec![*value];
                if !self.at(NORMALIZED) {
                    args.push(self.normal_form()?);
                }
                self.expect(NORMALIZED)?;
                Ok(self.negate_if(negated, self.builtin_call("is_normalized", &args, offset), offset))
            }
            _ => {
                let tests =
                    [(NULL, IsTest::Null), (TRUE, IsTest::True), (FALSE, IsTest::False), (UNKNOWN, IsTest::Unknown)];
                Ok(ExprKind::Is { value, test: self.expect_one_of(&tests)?, negated })
            }
        }
    }

    /// `BETWEEN`, `IN`, `LIKE`, `ILIKE` and `SIMILAR TO`, each with or without `NOT`.
    fn pattern_test(&mut self, value: &'a Expr<'a>) -> Result<ExprKind<'a>> {
        let offset = self.offset();
        let negated = self.eat(NOT);
        if self.eat(BETWEEN) {
            let symmetric = self.eat_one_of(&[(SYMMETRIC, true), (ASYMMETRIC, false)]).unwrap_or(false);
            let low = self.symbolic_expr()?;
            self.expect(AND)?;
            let high = self.non_associative_operand(Precedence::Pattern, Operators::All)?;
            return Ok(ExprKind::Between { value, low: self.alloc(low), high: self.alloc(high), symmetric, negated });
        }
        if self.eat(IN) {
            return Ok(match *self.parenthesized(Self::exprs_or_query)? {
                [Expr { kind: ExprKind::Subquery(query), .. }] => {
                    let operator = self.alloc(QualifiedName::bare("=", offset));
                    self.negate_if(
                        negated,
                        ExprKind::QuantifiedQuery { operator, left: value, query, all: false },
                        offset,
                    )
                }
                ref list => ExprKind::InList { value, list, negated },
            });
        }
        let is_similar = self.eat_phrase(&[SIMILAR, TO])?;
        let symbol = if is_similar { "!~" } else { self.expect_one_of(&[(LIKE, "!~~"), (ILIKE, "!~~*")])? };
        let name = self.alloc(QualifiedName::bare(if negated { symbol } else { &symbol[1..] }, offset));
        if !is_similar && matches!(self.keyword, Some(ANY | SOME | ALL)) {
            return self.quantified(name, value);
        }
        let mut pattern = self.non_associative_operand(Precedence::Pattern, Operators::All)?;
        let escape = self.after(ESCAPE, |p| p.non_associative_operand(Precedence::Pattern, Operators::All))?;
        if is_similar || escape.is_some() {
            let args: Vec<_> = [pattern].into_iter().chain(escape).collect();
            let function = if is_similar { "similar_to_escape" } else { "like_escape" };
            pattern = Expr { kind: self.builtin_call(function, &args, offset), offset };
        }
        Ok(ExprKind::Operator { name, left: Some(value), right: self.alloc(pattern) })
    }

    /// Parses what stands in parentheses: an expression, or a query, which is returned as a subquery.
    fn expr_or_query(&mut self) -> Result<Expr<'a>> {
        let offset = self.offset();
        let query = if self.at_query() {
            self.query()?
        } else {
            // After `((SELECT 1)`, only the next token tells whether a query continues or an expression does.
            match self.expr()? {
                Expr { kind: ExprKind::Subquery(first), .. } if self.at_query_tail() => self.query_from(*first)?,
                expr => return Ok(expr),
            }
        };
        Ok(Expr { kind: ExprKind::Subquery(query), offset })
    }

    fn exprs_or_query(&mut self) -> Result<&'a [Expr<'a>]> {
        let is_query = self.at_query();
        let mut items = self.vec();
        items.push(self.expr_or_query()?);
        while !is_query && self.eat_char(b',') {
            items.push(self.expr()?);
        }
        Ok(items.into_bump_slice())
    }

    /// An operand, with no operator outside its brackets.
    pub(super) fn primary(&mut self) -> Result<Expr<'a>> {
        let offset = self.offset();
        let kind = match self.token.kind {
            TokenKind::Integer | TokenKind::Decimal => ExprKind::Literal(self.number()),
            TokenKind::String(quoting) => self.string_literal(quoting)?,
            TokenKind::Param => {
                let number = self.token_text()[1..].parse::<i32>();
                let number = number.map_err(|_| self.error_here("parameter number too large"))?;
                self.advance();
                return self.indirection(Expr { kind: ExprKind::Param(number as u32), offset });
            }
            TokenKind::Char(b'(') => {
                return match *self.parenthesized(Self::exprs_or_query)? {
                    [Expr { kind: kind @ ExprKind::Subquery(_), .. }] => self.indirection(Expr { kind, offset }),
                    [single] => self.indirection(single),
                    ref fields => self.row(fields, offset),
                };
            }
            _ => match self.keyword_operand()? {
                Some(operand) => return Ok(operand),
                None => return self.named_operand(),
            },
        };
        Ok(Expr { kind, offset })
    }

    fn number(&mut self) -> Literal<'a> {
        let (token, digits) = (self.offset(), self.token_text());
        let integer = if self.token.kind == TokenKind::Integer { integer_value(digits) } else { None };
        self.advance();
        match integer.and_then(|value| i64::try_from(value).ok()) {
            Some(value) => Literal::Integer { value, token },
            None => Literal::Numeric { digits, negative: false, token },
        }
    }

    fn string_literal(&mut self, quoting: Quoting) -> Result<ExprKind<'a>> {
        let offset = self.offset();
        let value = self.quoted()?;
        let bits = |letter| ExprKind::Literal(Literal::BitString(self.arena.alloc_str(&format!("{letter}{value}"))));
        Ok(match quoting {
            Quoting::Bits => bits('b'),
            Quoting::Hex => bits('x'),
            Quoting::National => {
                let to = TypeName { name: QualifiedName::builtin("bpchar", offset), modifiers: &[], dimensions: 0 };
                self.typed_literal(to, value, offset).kind
            }
            _ => ExprKind::Literal(Literal::String(value)),
        })
    }

    pub(super) fn typed_literal(&self, to: TypeName<'a>, value: &'a str, value_offset: u32) -> Expr<'a> {
        let value = self.alloc(Expr { kind: ExprKind::Literal(Literal::String(value)), offset: value_offset });
        Expr { kind: ExprKind::Cast { value, to: self.alloc(to) }, offset: to.name.offset }
    }

    /// A row whose fields have been read, and the `OVERLAPS` that may follow it.
    pub(super) fn row(&mut self, fields: &'a [Expr<'a>], offset: u32) -> Result<Expr<'a>> {
        let operator_offset = self.offset();
        if !self.eat(OVERLAPS) {
            return Ok(Expr { kind: ExprKind::Row(fields), offset });
        }
        let right_offset = self.offset();
        self.eat(ROW);
        let right = self.parenthesized_list(Self::expr)?;
        for (row, side, offset) in [(fields, "left", offset), (right, "right", right_offset)] {
            if row.len() != 2 {
                return Err(syntax_error(
                    format!("wrong number of parameters on {side} side of OVERLAPS expression"),
                    offset,
                ));
            }
        }
        Ok(Expr {
            kind: self.builtin_call("overlaps", &[fields, right].concat(), operator_offset),
            offset: operator_offset,
        })
    }

    /// A column, a call, or a literal after its type's name.
    fn named_operand(&mut self) -> Result<Expr<'a>> {
        let (names_column, names_function) = (self.at_ident(), self.at_function_name());
        self.require(names_column || names_function)?;
        let Ident { name: first, offset } = self.label()?;
        let mut parts = self.vec();
        parts.push(first);
        while names_column && self.eat_char(b'.') {
            if self.eat_char(b'*') {
                return Ok(Expr { kind: ExprKind::Star(parts.into_bump_slice()), offset });
            }
            parts.push(self.label()?.name);
        }
        if (self.at_char(b'(') || is_text_string(self.token)) && (names_function || parts.len() > 1) {
            return self.call_or_typed_literal(qualify(&parts, offset)?);
        }
        self.require(names_column)?;
        self.indirection(Expr { kind: ExprKind::Column(parts.into_bump_slice()), offset })
    }

    /// Any subscripts and field selections after `value`.
    fn indirection(&mut self, mut value: Expr<'a>) -> Result<Expr<'a>> {
        loop {
            let kind = if self.at_char(b'[') {
                let mut subscripts = self.vec();
                while self.at_char(b'[') {
                    subscripts.push(self.subscript()?);
                }
                ExprKind::Subscript { value: self.alloc(value), subscripts: subscripts.into_bump_slice() }
            } else if self.eat_char(b'.') {
                let field = if self.eat_char(b'*') { None } else { Some(self.label()?.name) };
                ExprKind::Field { value: self.alloc(value), field }
            } else {
                return Ok(value);
            };
            self.deepen()?;
            value.kind = kind;
        }
    }

    pub(super) fn subscript(&mut self) -> Result<Subscript<'a>> {
        self.expect_char(b'[')?;
        let lower = if self.at_char(b':') { None } else { Some(self.expr()?) };
        let subscript = match (lower, self.eat_char(b':')) {
            (Some(index), false) => Subscript::Index(index),
            _ => Subscript::Slice(lower, if self.at_char(b']') { None } else { Some(self.expr()?) }),
        };
        self.expect_char(b']')?;
        Ok(subscript)
    }
}
