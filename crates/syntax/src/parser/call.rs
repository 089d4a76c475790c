//! Calls and their windows, and the operands that start with a keyword.

use base::{Result, error};

use super::{Parser, syntax_error};
use crate::Keyword::{self, *};
use crate::ast::*;
use crate::lexer::TokenKind;

impl<'a> Parser<'a> {
    pub(super) fn builtin_call(&self, name: &'a str, args: &[Expr<'a>], offset: u32) -> ExprKind<'a> {
        let call = Call::plain(QualifiedName::builtin(name, offset), self.slice(args));
        ExprKind::Call(self.alloc(Call { is_special_form: true, ..call }))
    }

    /// `name(args)`, `name 'text'` or `name(modifiers) 'text'`.
    pub(super) fn call_or_typed_literal(&mut self, name: QualifiedName<'a>) -> Result<Expr<'a>> {
        let mut call = Call::plain(name, &[]);
        if self.at_char(b'(') {
            self.parenthesized(|p| p.arguments(&mut call))?;
        }
        if self.at_string() && call == Call::plain(name, call.args) {
            let offset = self.offset();
            let value = self.string()?;
            return Ok(self.typed_literal(TypeName { name, modifiers: call.args, dimensions: 0 }, value, offset));
        }
        self.aggregate_clauses(&mut call)?;
        Ok(Expr { kind: ExprKind::Call(self.alloc(call)), offset: name.offset })
    }

    fn arguments(&mut self, call: &mut Call<'a>) -> Result<()> {
        call.star = self.eat_char(b'*');
        if call.star || self.at_char(b')') {
            return Ok(());
        }
        call.distinct = self.eat_one_of(&[(DISTINCT, true), (ALL, false)]).unwrap_or(false);
        call.args = self.list(|p| {
            call.variadic = p.eat(VARIADIC);
            let argument = p.argument()?;
            p.require(!(call.variadic && p.at_char(b',')))?;
            Ok(argument)
        })?;
        call.order_by = self.order_by()?;
        Ok(())
    }

    fn argument(&mut self) -> Result<Expr<'a>> {
        if !self.at_function_name() || self.peek(1).kind != TokenKind::Arrow {
            return self.expr();
        }
        let Ident { name, offset } = self.label()?;
        self.advance();
        Ok(Expr { kind: ExprKind::NamedArgument { name, value: self.expr_ref()? }, offset })
    }

    pub(super) fn aggregate_clauses(&mut self, call: &mut Call<'a>) -> Result<()> {
        let offset = self.offset();
        if self.eat_phrase(&[WITHIN, GROUP])? {
            let clashes = [
                (!call.order_by.is_empty(), "multiple ORDER BY clauses"),
                (call.distinct, "DISTINCT"),
                (call.variadic, "VARIADIC"),
            ];
            if let Some((_, clause)) = clashes.iter().find(|(present, _)| *present) {
                return Err(syntax_error(format!("cannot use {clause} with WITHIN GROUP"), offset));
            }
            call.within_group = true;
            call.order_by = self.parenthesized(|p| p.require(p.at(ORDER)).and_then(|()| p.order_by()))?;
        }
        call.filter = self.after(FILTER, |p| p.parenthesized(|p| p.expect(WHERE).and_then(|()| p.expr_ref())))?;
        call.over = self.after(OVER, |p| {
            if p.at_char(b'(') {
                p.window().map(|window| Over::Window(p.alloc(window)))
            } else {
                p.ident().map(Over::Named)
            }
        })?;
        Ok(())
    }

    pub(super) fn window(&mut self) -> Result<Window<'a>> {
        let offset = self.offset();
        self.parenthesized(|p| {
            let has_base = p.at_ident() && !matches!(p.keyword, Some(PARTITION | RANGE | ROWS | GROUPS));
            let base = if has_base { Some(p.ident()?) } else { None };
            let partition_by = if p.eat_phrase(&[PARTITION, BY])? { p.list(Self::expr)? } else { &[] };
            let order_by = p.order_by()?;
            let unit = p.eat_one_of(&[(RANGE, FrameUnit::Range), (ROWS, FrameUnit::Rows), (GROUPS, FrameUnit::Groups)]);
            let frame = unit.map(|unit| p.frame(unit)).transpose()?;
            Ok(Window { base, partition_by, order_by, frame, offset })
        })
    }

    fn frame(&mut self, unit: FrameUnit) -> Result<Frame<'a>> {
        use FrameBound::*;
        let between = self.eat(BETWEEN);
        let start_offset = self.offset();
        let start = self.frame_bound()?;
        let (end_offset, end) = if between {
            self.expect(AND)?;
            (self.offset(), self.frame_bound()?)
        } else {
            (start_offset, CurrentRow)
        };
        let problem = match (start, end) {
            (UnboundedFollowing, _) => Some(("frame start cannot be UNBOUNDED FOLLOWING", start_offset)),
            (_, UnboundedPreceding) => Some(("frame end cannot be UNBOUNDED PRECEDING", end_offset)),
            (Following(_), _) if !between => {
                Some(("frame starting from following row cannot end with current row", end_offset))
            }
            (CurrentRow, Preceding(_)) => {
                Some(("frame starting from current row cannot have preceding rows", end_offset))
            }
            (Following(_), Preceding(_) | CurrentRow) => {
                Some(("frame starting from following row cannot have preceding rows", end_offset))
            }
            _ => None,
        };
        if let Some((message, offset)) = problem {
            return Err(error!(WINDOWING_ERROR, "{message}").at(offset));
        }
        let exclusion = if !self.eat(EXCLUDE) || self.eat_phrase(&[NO, OTHERS])? {
            FrameExclusion::NoOthers
        } else if self.eat_phrase(&[CURRENT, ROW])? {
            FrameExclusion::CurrentRow
        } else {
            self.expect_one_of(&[(GROUP, FrameExclusion::Group), (TIES, FrameExclusion::Ties)])?
        };
        Ok(Frame { unit, start, end, exclusion, has_between: between })
    }

    fn frame_bound(&mut self) -> Result<FrameBound<'a>> {
        if self.eat_pair(UNBOUNDED, PRECEDING) {
            Ok(FrameBound::UnboundedPreceding)
        } else if self.eat_pair(UNBOUNDED, FOLLOWING) {
            Ok(FrameBound::UnboundedFollowing)
        } else if self.eat_pair(CURRENT, ROW) {
            Ok(FrameBound::CurrentRow)
        } else {
            let distance = self.expr_ref()?;
            self.expect_one_of(&[
                (PRECEDING, FrameBound::Preceding(distance)),
                (FOLLOWING, FrameBound::Following(distance)),
            ])
        }
    }

    /// Whether a keyword that can stand for a call without parentheses is here.
    pub(super) fn at_session_value(&self) -> bool {
        match self.keyword {
            Some(CURRENT_SCHEMA) => !self.next_is_char(b'('),
            Some(CURRENT_DATE | CURRENT_TIME | CURRENT_TIMESTAMP | LOCALTIME | LOCALTIMESTAMP) => true,
            Some(CURRENT_ROLE | CURRENT_USER | SESSION_USER | SYSTEM_USER | USER | CURRENT_CATALOG) => true,
            _ => false,
        }
    }

    /// An operand with a grammar of its own, if the current keyword starts one.
    pub(super) fn keyword_operand(&mut self) -> Result<Option<Expr<'a>>> {
        let (Some(keyword), offset) = (self.keyword, self.offset()) else { return Ok(None) };
        let kind = match keyword {
            NULL | TRUE | FALSE => {
                self.advance();
                ExprKind::Literal(if keyword == NULL { Literal::Null } else { Literal::Bool(keyword == TRUE) })
            }
            CASE => self.case()?,
            ARRAY => {
                self.advance();
                if self.at_char(b'(') {
                    ExprKind::ArrayOfQuery(self.parenthesized(Self::query)?)
                } else {
                    self.array()?
                }
            }
            ROW if self.next_is_char(b'(') => {
                self.advance();
                let fields = self.parenthesized_list_or_none(Self::expr)?;
                return self.row(fields, offset).map(Some);
            }
            COLLATION if self.eat_pair(COLLATION, FOR) => {
                let value = self.parenthesized(Self::expr)?;
                self.builtin_call("pg_collation_for", &[value], offset)
            }
            CAST | TREAT | EXISTS | COALESCE | GREATEST | LEAST | NULLIF | GROUPING | EXTRACT | NORMALIZE | OVERLAY
            | POSITION | SUBSTRING | TRIM | XMLPARSE | XMLSERIALIZE
                if keyword == CAST || self.next_is_char(b'(') =>
            {
                self.advance();
                self.parenthesized(|p| p.special_arguments(keyword, offset))?
            }
            MERGE_ACTION if self.next_is_char(b'(') => {
                self.advance();
                self.parenthesized(|_| Ok(ExprKind::MergeAction))?
            }
            JSON | JSON_ARRAY | JSON_ARRAYAGG | JSON_EXISTS | JSON_OBJECT | JSON_OBJECTAGG | JSON_QUERY
            | JSON_SCALAR | JSON_SERIALIZE | JSON_VALUE
                if self.next_is_char(b'(') =>
            {
                self.json_function(keyword)?
            }
            XMLCONCAT | XMLELEMENT | XMLEXISTS | XMLFOREST | XMLPI | XMLROOT | XMLTABLE if self.next_is_char(b'(') => {
                return Err(self.unsupported(format_args!("{keyword:?}()")));
            }
            _ if self.at_session_value() => {
                self.advance();
                let has_precision = matches!(keyword, CURRENT_TIME | CURRENT_TIMESTAMP | LOCALTIME | LOCALTIMESTAMP);
                let precision = if has_precision { self.precision()? } else { None };
                ExprKind::SessionValue { keyword: keyword.as_str(), precision }
            }
            _ => return self.standard_typed_literal(),
        };
        Ok(Some(Expr { kind, offset }))
    }

    fn case(&mut self) -> Result<ExprKind<'a>> {
        self.advance();
        let operand = if self.at(WHEN) { None } else { Some(self.expr_ref()?) };
        let mut arms = self.vec();
        while arms.is_empty() || self.at(WHEN) {
            arms.push((self.expr_after(WHEN)?, self.expr_after(THEN)?));
        }
        let otherwise = self.after(ELSE, Self::expr_ref)?;
        self.expect(END)?;
        Ok(ExprKind::Case { operand, arms: arms.into_bump_slice(), otherwise })
    }

    pub(super) fn expr_after(&mut self, keyword: Keyword) -> Result<Expr<'a>> {
        self.expect(keyword)?;
        self.expr()
    }

    fn array(&mut self) -> Result<ExprKind<'a>> {
        self.expect_char(b'[')?;
        let elements = match self.token.kind {
            TokenKind::Char(b']') => &[],
            TokenKind::Char(b'[') => self.list(|p| Ok(Expr { offset: p.offset(), kind: p.nested(Self::array)? }))?,
            _ => self.list(Self::expr)?,
        };
        self.expect_char(b']')?;
        Ok(ExprKind::Array(elements))
    }

    /// What stands in the parentheses after `keyword`.
    fn special_arguments(&mut self, keyword: Keyword, offset: u32) -> Result<ExprKind<'a>> {
        Ok(match keyword {
            CAST | TREAT => {
                let value = self.expr_ref()?;
                self.expect(AS)?;
                let to = self.type_name()?;
                ExprKind::Cast { value, to: self.alloc(to) }
            }
            EXISTS => ExprKind::Exists(self.query()?),
            COALESCE => ExprKind::Coalesce(self.list(Self::expr)?),
            GREATEST => ExprKind::Greatest(self.list(Self::expr)?),
            LEAST => ExprKind::Least(self.list(Self::expr)?),
            GROUPING => ExprKind::Grouping(self.list(Self::expr)?),
            NULLIF => {
                let left = self.expr_ref()?;
                self.expect_char(b',')?;
                ExprKind::NullIf(left, self.expr_ref()?)
            }
            EXTRACT => {
                let field_offset = self.offset();
                let field = if self.at_string() { self.string()? } else { self.name()? };
                let args = [string_expr(field, field_offset), self.expr_after(FROM)?];
                self.builtin_call("extract", &args, offset)
            }
            NORMALIZE => {
                let mut args = vec![self.expr()?];
                if self.eat_char(b',') {
                    args.push(self.normal_form()?);
                }
                self.builtin_call("normalize", &args, offset)
            }
            POSITION => {
                let needle = self.symbolic_expr()?;
                self.expect(IN)?;
                let haystack = self.symbolic_expr()?;
                self.builtin_call("position", &[haystack, needle], offset)
            }
            TRIM => self.trim(offset)?,
            XMLPARSE | XMLSERIALIZE => self.xml_conversion(keyword, offset)?,
            _ => self.substring_or_overlay(keyword, offset)?,
        })
    }

    fn xml_conversion(&mut self, keyword: Keyword, offset: u32) -> Result<ExprKind<'a>> {
        let form = string_expr(self.expect_one_of(&[(DOCUMENT, "DOCUMENT"), (CONTENT, "CONTENT")])?, offset);
        let value = self.expr()?;
        let call = self.builtin_call(keyword.as_str(), &[value, form], offset);
        if keyword == XMLPARSE {
            // Either way the text stays as it is, as in PostgreSQL.
            _ = self.eat_pair(PRESERVE, WHITESPACE) || self.eat_pair(STRIP, WHITESPACE);
            return Ok(call);
        }
        self.expect(AS)?;
        let to = self.type_name()?;
        if self.at(INDENT) {
            return Err(self.unsupported("XMLSERIALIZE with INDENT"));
        } else if !matches!(to.name.name, "text" | "varchar") || !to.modifiers.is_empty() || to.dimensions > 0 {
            return Err(self.unsupported("XMLSERIALIZE as a type other than text or varchar"));
        }
        self.eat_pair(NO, INDENT);
        if to.name.name == "text" {
            return Ok(call);
        }
        Ok(ExprKind::Cast { value: self.alloc(Expr { kind: call, offset }), to: self.alloc(to) })
    }

    pub(super) fn normal_form(&mut self) -> Result<Expr<'a>> {
        let offset = self.offset();
        Ok(string_expr(self.expect_one_of(&[(NFC, "NFC"), (NFD, "NFD"), (NFKC, "NFKC"), (NFKD, "NFKD")])?, offset))
    }

    fn trim(&mut self, offset: u32) -> Result<ExprKind<'a>> {
        let function = self.eat_one_of(&[(BOTH, "btrim"), (LEADING, "ltrim"), (TRAILING, "rtrim")]).unwrap_or("btrim");
        let first = if self.at(FROM) { &[] } else { self.list(Self::expr)? };
        let text = if first.len() <= 1 && self.eat(FROM) { self.list(Self::expr)? } else { &[] };
        Ok(self.builtin_call(function, &[text, first].concat(), offset))
    }

    /// Either the standard's keywords between the arguments, or an ordinary call.
    fn substring_or_overlay(&mut self, keyword: Keyword, offset: u32) -> Result<ExprKind<'a>> {
        let mut args = vec![self.argument()?];
        match (keyword, self.keyword) {
            (OVERLAY, Some(PLACING)) => {
                args.extend([self.expr_after(PLACING)?, self.expr_after(FROM)?]);
                args.extend(self.after(FOR, Self::expr)?);
            }
            (SUBSTRING, Some(SIMILAR)) => args.extend([self.expr_after(SIMILAR)?, self.expr_after(ESCAPE)?]),
            (SUBSTRING, Some(FROM)) => {
                args.push(self.expr_after(FROM)?);
                args.extend(self.after(FOR, Self::expr)?);
            }
            (SUBSTRING, Some(FOR)) => {
                let length = self.expr_after(FOR)?;
                args.extend(match self.after(FROM, Self::expr)? {
                    Some(start) => [start, length],
                    None => {
                        let to = self.alloc(self.builtin_type("int4", &[], offset));
                        [
                            integer_expr(1, offset),
                            Expr { kind: ExprKind::Cast { value: self.alloc(length), to }, offset },
                        ]
                    }
                });
            }
            _ => {
                while self.eat_char(b',') {
                    args.push(self.argument()?);
                }
                let call = Call::plain(QualifiedName::bare(keyword.as_str(), offset), self.slice(&args));
                return Ok(ExprKind::Call(self.alloc(call)));
            }
        }
        Ok(self.builtin_call(keyword.as_str(), &args, offset))
    }
}

fn string_expr(text: &str, offset: u32) -> Expr<'_> {
    Expr { kind: ExprKind::Literal(Literal::String(text)), offset }
}

/// A number that the grammar implies. It has no digits of its own in the text.
pub(super) fn integer_expr<'a>(value: i32, offset: u32) -> Expr<'a> {
    Expr { kind: ExprKind::Literal(Literal::Integer { value: value.into(), token: u32::MAX }), offset }
}
