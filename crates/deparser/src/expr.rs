//! Expressions, other than calls.

use std::rc::Rc;

use base::Result;
use functions::{Function, Volatility};
use ir::source_form::{Notation, SESSION_VALUES};
use ir::{ColumnId, Expr, ExprKind, Quantifier, Subquery, SubqueryKind, Subscript};
use types::{Type, Value, oid};

use crate::brackets::{OperandSide, Precedence, needs_brackets, negated_test, precedence};
use crate::query::Labels;
use crate::{ColumnSource, Deparser, Names};

/// Whether a constant is followed by its type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeLabel {
    Never,
    /// Only if the literal would be read as another type without it.
    IfNeeded,
    Always,
}

/// What an expression converts, if it is one step of a cast.
pub fn cast_operand(expr: &Expr) -> Option<&Expr> {
    match (&expr.kind, expr.notation) {
        _ if interval_literal(expr).is_some() => None,
        (ExprKind::Call { args, .. }, Notation::ImplicitCast | Notation::ExplicitCast) => args.first(),
        (ExprKind::Call { function, args }, Notation::Standard)
            if function.cast.is_some() || std::ptr::eq(*function, functions::COLLATE) =>
        {
            args.first()
        }
        (
            ExprKind::Relabel(value)
            | ExprKind::CastViaText(value)
            | ExprKind::ApplyTypmod { value, .. }
            | ExprKind::CastArray { array: value, .. },
            Notation::Standard | Notation::ExplicitCast,
        ) => Some(value),
        _ => None,
    }
}

/// A string that is read as an interval with a modifier is one constant, since the modifier decides how it is read.
fn interval_literal(expr: &Expr) -> Option<&Value> {
    let ExprKind::ApplyTypmod { value, .. } = &expr.kind else { return None };
    match (&value.kind, value.notation, expr.ty.oid) {
        (ExprKind::Const(value @ Value::Interval(_)), Notation::Standard, oid::INTERVAL) => Some(value),
        _ => None,
    }
}

/// Whether a step of a cast changes nothing that SQL could name, such as an implicit collation.
fn is_silent(cast: &Expr, value: &Expr) -> bool {
    let keeps_value = match cast.kind {
        ExprKind::Call { function, .. } => std::ptr::eq(function, functions::COLLATE),
        ref kind => matches!(kind, ExprKind::Relabel(_)),
    };
    // The planner widens one side of a comparison between a date and a timestamp.
    if let ExprKind::Call { function, .. } = cast.kind
        && functions::SATURATING_CASTS
            .iter()
            .chain(functions::SATURATING_ARRAY_CASTS)
            .any(|widening| std::ptr::eq(widening, function))
    {
        return true;
    }
    let is_implicit = cast.notation != Notation::ExplicitCast;
    let is_row = matches!(value.kind, ExprKind::Row(_));
    matches!(cast.ty.oid, oid::RECORD | oid::RECORD_ARRAY)
        || (is_implicit && keeps_value && (value.ty.oid == cast.ty.oid || is_row))
}

/// An expression without the implicit casts around it.
pub fn strip_implicit_casts(mut expr: &Expr) -> &Expr {
    while expr.notation != Notation::ExplicitCast
        && let Some(value) = cast_operand(expr)
    {
        expr = value;
    }
    expr
}

fn quantifier_word(quantifier: Quantifier) -> &'static str {
    if quantifier == Quantifier::Any { "ANY" } else { "ALL" }
}

/// The two sides of an operator.
fn sides(test: &Expr) -> Option<(&'static Function, [&Expr; 2])> {
    match &test.kind {
        ExprKind::Call { function, args } if let [left, right] = &args[..] => Some((function, [left, right])),
        _ => None,
    }
}

/// A comparison of two rows, taken from the tests of their fields that it was bound to.
struct RowComparison<'e> {
    operator: &'static Function,
    /// Whether the operators of the fields are all built in, or all of one extension. If not, no schema has them all.
    is_uniform: bool,
    tests: Vec<&'e Expr>,
    pairs: Vec<[&'e Expr; 2]>,
}

impl<'e> RowComparison<'e> {
    fn of(test: &'e Expr) -> Option<Self> {
        let tests: Vec<&Expr> = match &test.kind {
            ExprKind::And(tests) | ExprKind::Or(tests) => tests.iter().collect(),
            // The first pair that differs decides, and only the last test can allow equality.
            ExprKind::Case { arms, otherwise } => arms.iter().map(|(_, test)| test).chain([&**otherwise]).collect(),
            _ => vec![test],
        };
        let pairs = tests.iter().map(|test| Some(sides(test)?.1)).collect::<Option<_>>()?;
        let operator = sides(tests.last()?)?.0;
        let is_uniform =
            tests.iter().all(|test| sides(test).is_some_and(|(own, _)| own.extension == operator.extension));
        Some(RowComparison { operator, is_uniform, tests, pairs })
    }

    fn symbol(&self, names: &dyn Names) -> String {
        match self.operator.operator {
            Some(symbol) if !self.is_uniform => symbol.to_owned(),
            _ => names.of_operator(self.operator),
        }
    }
}

impl Deparser<'_> {
    /// Writes an expression without its implicit casts, for a place that converts the value by itself.
    pub(crate) fn expr(&mut self, expr: &Expr) -> Result<()> {
        let value = strip_implicit_casts(expr);
        if cast_operand(expr).is_some() && !std::ptr::eq(value, expr) {
            return self.operand(value, OperandSide::Left(Precedence::Closed));
        }
        self.typed(value)
    }

    /// Writes one value in a place where `table.*` would stand for each of its columns. A cast keeps it whole.
    pub(crate) fn single(&mut self, expr: &Expr, write: fn(&mut Self, &Expr) -> Result<()>) -> Result<()> {
        write(self, expr)?;
        if self.out.ends_with(".*") {
            self.put("::");
            self.type_name(strip_implicit_casts(expr).ty);
        }
        Ok(())
    }

    pub(crate) fn typed_list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<()> {
        self.separated(exprs, ", ", Self::typed)
    }

    /// Writes an operand with its implicit casts, and in brackets if the pretty style needs them.
    pub(crate) fn operand(&mut self, expr: &Expr, side: OperandSide) -> Result<()> {
        let is_bracketed = self.style.is_pretty && needs_brackets(self.precedence_of(expr), side);
        self.put_if(is_bracketed, "(");
        self.typed(expr)?;
        self.put_if(is_bracketed, ")");
        Ok(())
    }

    fn precedence_of(&self, expr: &Expr) -> Precedence {
        if let ExprKind::Column(id) = expr.strip_relabel().kind
            && let Some(ColumnSource::Computed(value)) = self.meanings.get(&id)
        {
            return if value.as_column().is_some() { Precedence::Loose } else { precedence(value) };
        }
        match &expr.kind {
            ExprKind::Let { value, .. } if is_row_subquery(value) => Precedence::Operator,
            _ => precedence(expr),
        }
    }

    /// An operation, which the plain style puts in brackets.
    pub(crate) fn operation(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.put_if(!self.style.is_pretty, "(");
        write(self)?;
        self.put_if(!self.style.is_pretty, ")");
        Ok(())
    }

    /// Writes an expression with its implicit casts.
    pub(crate) fn typed(&mut self, expr: &Expr) -> Result<()> {
        base::stack::check()?;
        runtime::yield_point()?;
        types::check_size(self.out.len())?;
        if self.by_notation(expr)? {
            return Ok(());
        } else if let Some(value) = cast_operand(expr) {
            return self.cast(expr, value);
        }
        match &expr.kind {
            ExprKind::Const(value) => self.constant(value, expr.ty, TypeLabel::IfNeeded)?,
            _ if let Some(value) = interval_literal(expr) => {
                let mut value = value.clone();
                // If it does not fit, the error comes when it is used.
                _ = expr.ty.def().apply_typmod(&mut value, expr.ty.typmod, true);
                self.constant(&value, expr.ty, TypeLabel::Always)?;
            }
            &ExprKind::Param(position) => self.parameter(position),
            &ExprKind::Column(id) => self.column(id)?,
            ExprKind::Call { function, args } => self.call(expr, function, args)?,
            // Only a plan has these with another notation, after it has simplified them.
            ExprKind::Relabel(value)
            | ExprKind::CastViaText(value)
            | ExprKind::ApplyTypmod { value, .. }
            | ExprKind::CastArray { array: value, .. } => self.cast(expr, value)?,
            ExprKind::And(parts) => self.connective(parts, " AND ", Precedence::And)?,
            ExprKind::Or(parts) => self.connective(parts, " OR ", Precedence::Or)?,
            ExprKind::Not(_) if let Some(test) = negated_test(expr) => self.test(test, true)?,
            ExprKind::Not(value) => self.operation(|writer| {
                writer.put("NOT ");
                writer.operand(strip_implicit_casts(value), OperandSide::Right(Precedence::Not))
            })?,
            ExprKind::IsNull(_) | ExprKind::IsBool(..) => self.test(expr, false)?,
            ExprKind::IsDistinct { equals, .. } | ExprKind::NullIf { equals, .. }
                if self.is_hidden(equals)
                    && self.can_repeat(expr)
                    && let Some((_, spelled)) = expr.expand_to_case() =>
            {
                self.typed(&spelled)?
            }
            ExprKind::IsDistinct { args, .. } => {
                self.infix(&args[0], " IS DISTINCT FROM ", &args[1], Precedence::Operator)?
            }
            ExprKind::NullIf { args, .. } => self.listed("NULLIF(", &args[..], ")")?,
            ExprKind::Coalesce(args) => self.listed("COALESCE(", args, ")")?,
            ExprKind::MinMax { greatest, args } => {
                self.listed(if *greatest { "GREATEST(" } else { "LEAST(" }, args, ")")?
            }
            ExprKind::Case { arms, otherwise } => self.case(None, arms, otherwise)?,
            ExprKind::Let { column, value, body } => self.let_binding(expr, *column, value, body)?,
            ExprKind::Quantified { operator, quantifier, left, array } => {
                self.quantified(operator, *quantifier, left, array)?
            }
            ExprKind::Array(items) => {
                self.listed("ARRAY[", items, "]")?;
                if items.is_empty() {
                    self.put("::");
                    self.type_name(expr.ty);
                }
            }
            ExprKind::Subscript { array, subscripts } => {
                let is_name = matches!(array.kind, ExprKind::Field { .. }) || self.is_column(array);
                self.put_if(!is_name, "(");
                self.typed(array)?;
                self.put_if(!is_name, ")");
                self.subscripts(subscripts)?;
            }
            ExprKind::Row(fields) => {
                self.put("ROW(");
                self.separated(fields, ", ", |writer, field| writer.single(field, Self::typed))?;
                self.put(")");
            }
            ExprKind::Field { record, position } => {
                let is_part = matches!(record.kind, ExprKind::Field { .. } | ExprKind::Subscript { .. });
                self.put_if(!is_part, "(");
                self.typed(record)?;
                self.put_if(!is_part, ")");
                self.field(record.ty, *position);
            }
            ExprKind::Subquery(subquery) => self.subquery(subquery)?,
            &ExprKind::Subplan { index, .. } => {
                let (template, parts) = self.subplans[index].clone();
                self.template(&template, &parts)?;
            }
        }
        Ok(())
    }

    /// Writes the forms that only their notation tells from others. False if it is none of those.
    fn by_notation(&mut self, expr: &Expr) -> Result<bool> {
        match expr.notation {
            Notation::SessionValue(keyword, precision) => {
                self.put(&SESSION_VALUES[usize::from(keyword)].to_uppercase());
                self.put(&precision.map(|digits| format!("({digits})")).unwrap_or_default());
            }
            Notation::Collate if let Some((value, collation)) = expr.as_collate() => self.collate(value, collation)?,
            Notation::WholeRow(handle) => match self.meanings.get(&handle) {
                Some(ColumnSource::Column { relation: Some(relation), .. }) => {
                    self.name(&Rc::clone(relation));
                    self.put(".*");
                }
                _ => return Ok(false),
            },
            Notation::TableOid(handle) => self.sibling_column(handle, "tableoid"),
            Notation::SystemColumn(handle, name) => self.sibling_column(handle, name),
            Notation::JsonAggregate if let ExprKind::Column(id) = expr.kind => self.json_aggregate(id, expr.ty)?,
            Notation::RowComparison
                if let Some(rows) = RowComparison::of(expr)
                    && (rows.is_uniform || !self.must_spell_out(&rows.tests)) =>
            {
                let (symbol, pairs) = (rows.symbol(self.names), rows.pairs);
                self.put("(ROW(");
                self.separated(&pairs, ", ", |writer, [left, _]| writer.single(left, Self::typed))?;
                self.put(&format!(") {symbol} ROW("));
                self.separated(&pairs, ", ", |writer, [_, right]| writer.single(right, Self::typed))?;
                self.put("))");
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether an operator needs its schema. IS DISTINCT FROM, NULLIF, a CASE with an operand and a comparison of rows have
    /// no place for that, so they are written as the tests that they stand for. Otherwise a dump, whose search path is
    /// empty, would come to compare a `citext` as text.
    fn is_hidden(&self, operator: &Function) -> bool {
        operator.operator.is_some_and(|symbol| self.names.of_operator(operator) != symbol)
    }

    fn must_spell_out(&self, tests: &[&Expr]) -> bool {
        tests.iter().filter_map(|test| sides(strip_implicit_casts(test))).any(|(operator, _)| self.is_hidden(operator))
            && tests.iter().all(|test| self.can_repeat(test))
    }

    /// Whether it would do no harm to compute an expression several times, or within a CASE or a subquery.
    fn can_repeat(&self, expr: &Expr) -> bool {
        let mut is_harmless = true;
        let walked = expr.walk(&mut |node| {
            is_harmless &= match &node.kind {
                ExprKind::Call { function, .. } => {
                    function.volatility != Volatility::Volatile && !node.is_set_returning()
                }
                ExprKind::Column(id) => match self.meanings.get(id) {
                    Some(ColumnSource::Computed(value)) => self.can_repeat(value),
                    meaning => !matches!(meaning, Some(ColumnSource::Window(..))),
                },
                _ => true,
            };
            Ok(())
        });
        walked.is_ok() && is_harmless
    }

    fn collate(&mut self, value: &Expr, collation: Option<types::Collation>) -> Result<()> {
        self.operation(|writer| {
            writer.operand(value, OperandSide::Left(Precedence::Closed))?;
            writer.put(&format!(" COLLATE {}", writer.names.of_collation(collation)));
            Ok(())
        })
    }

    /// The steps of a cast within its outermost one are implicit, so a conversion and the fitting of its result are one cast.
    fn cast(&mut self, cast: &Expr, value: &Expr) -> Result<()> {
        if is_silent(cast, value) {
            return self.typed(value);
        }
        let value = strip_implicit_casts(value);
        // PostgreSQL applies a cast beneath a COLLATE.
        if let (Some((inner, collation)), true) = (value.as_collate(), cast.ty.def().is_collatable()) {
            let cast = Expr::new(ExprKind::CastViaText(Box::new(inner.clone())), cast.ty);
            return self.collate(&cast, collation);
        }
        match &value.kind {
            ExprKind::Const(constant) if value.ty.oid == cast.ty.oid => {
                self.constant(constant, value.ty, TypeLabel::Never)?
            }
            ExprKind::Row(_) if !cast.ty.is_domain() => self.typed(value)?,
            _ => self.operation(|writer| writer.operand(value, OperandSide::Left(Precedence::Closed)))?,
        }
        // A domain's value has the modifier of its base already.
        let only_relabels = cast.notation == Notation::Standard && matches!(cast.kind, ExprKind::Relabel(_));
        self.put("::");
        self.type_name(if only_relabels { cast.ty.without_typmod() } else { cast.ty });
        Ok(())
    }

    /// Writes a type's name. Without a modifier, `character` and `bit` would be read back with a length of one.
    pub(crate) fn type_name(&mut self, ty: Type) {
        match (ty.oid, ty.typmod) {
            (oid::BPCHAR, ..0) => self.put("bpchar"),
            (oid::BPCHAR_ARRAY, ..0) => self.put("bpchar[]"),
            (oid::BIT, ..0) => self.put("\"bit\""),
            (oid::BIT_ARRAY, ..0) => self.put("\"bit\"[]"),
            _ => self.put(&self.names.of_type(ty)),
        }
    }

    pub(crate) fn constant(&mut self, value: &Value, ty: Type, label: TypeLabel) -> Result<()> {
        let text = if value.is_null() { None } else { Some(ty.def().to_text(value, self.env)?) };
        let is_unsigned = |text: &str| text.starts_with(|first: char| first.is_ascii_digit());
        let (literal, tells_type) = match (text, ty.oid) {
            (None, _) => ("NULL".to_owned(), false),
            (Some(_), oid::BOOL) => (value.as_bool().to_string(), true),
            (Some(text), oid::INT4) if is_unsigned(&text) => (text, true),
            (Some(text), oid::NUMERIC) if is_unsigned(&text) && text.contains('.') => (text, ty.typmod < 0),
            (Some(text), _) => (syntax::quote_literal(&text), ty.oid == oid::UNKNOWN),
        };
        self.put(&literal);
        if label == TypeLabel::Always || (label == TypeLabel::IfNeeded && !tells_type) {
            self.put("::");
            self.type_name(ty);
        }
        Ok(())
    }

    /// Writes a routine's parameter. Where a table is in sight a column could hide it, so it gets the routine's name too.
    fn parameter(&mut self, position: usize) {
        let Some(Some((routine, name))) = self.parameters.get(position).cloned() else {
            return self.put(&format!("${}", position + 1));
        };
        if self.scopes.iter().any(|scope| !scope.relations.is_empty()) {
            self.name(&routine);
            self.put(".");
        }
        self.name(&name);
    }

    /// Whether it is written as the name of a column.
    pub(crate) fn is_column(&self, expr: &Expr) -> bool {
        let ExprKind::Column(id) = expr.kind else { return false };
        matches!(self.meanings.get(&id), Some(ColumnSource::Column { .. } | ColumnSource::Keyword(_)))
    }

    fn column(&mut self, id: ColumnId) -> Result<()> {
        match self.meanings.get(&id).cloned() {
            Some(ColumnSource::Column { name, .. }) => self.sibling_column(id, &name),
            Some(ColumnSource::Computed(value)) => self.typed(&value)?,
            Some(ColumnSource::Output(value)) => self.listed("(", [&*value], ")")?,
            Some(ColumnSource::Aggregate(call)) => self.aggregate(&call, None)?,
            Some(ColumnSource::Window(call, window)) => self.window_call(&call, window.as_deref(), None)?,
            Some(ColumnSource::Keyword(keyword)) => self.put(keyword),
            None => self.name(crate::naming::label(&self.columns[id].name)),
        }
        Ok(())
    }

    /// The column called `name` in the relation that has the column `id`.
    fn sibling_column(&mut self, id: ColumnId, name: &str) {
        if let Some(ColumnSource::Column { relation: Some(relation), is_always_qualified, .. }) = self.meanings.get(&id)
            && (*is_always_qualified || (self.qualifies && !self.unqualified.contains(&id)))
        {
            self.name(&Rc::clone(relation));
            self.put(".");
        }
        self.name(name);
    }

    pub(crate) fn field(&mut self, record: Type, position: usize) {
        self.put(".");
        self.name(record.base().fields().and_then(|fields| fields.get(position)).map_or("?", |field| field.name));
    }

    pub(crate) fn subscripts(&mut self, subscripts: &[Subscript]) -> Result<()> {
        for subscript in subscripts {
            self.put("[");
            match subscript {
                Subscript::Index(index) => self.expr(index)?,
                Subscript::Slice(lower, upper) => {
                    self.separated([lower, upper], ":", |writer, bound| {
                        bound.as_ref().map_or(Ok(()), |it| writer.expr(it))
                    })?;
                }
            }
            self.put("]");
        }
        Ok(())
    }

    fn listed<'e>(&mut self, open: &str, exprs: impl IntoIterator<Item = &'e Expr>, close: &str) -> Result<()> {
        self.put(open);
        self.typed_list(exprs)?;
        self.put(close);
        Ok(())
    }

    pub(crate) fn infix(&mut self, left: &Expr, operator: &str, right: &Expr, own: Precedence) -> Result<()> {
        self.operation(|writer| {
            writer.operand(left, OperandSide::Left(own))?;
            writer.put(operator);
            writer.operand(right, OperandSide::Right(own))
        })
    }

    fn connective(&mut self, parts: &[Expr], word: &str, own: Precedence) -> Result<()> {
        self.operation(|writer| {
            writer.separated(parts, word, |writer, part| {
                writer.operand(strip_implicit_casts(part), OperandSide::Left(own))
            })
        })
    }

    /// Writes IS NULL, IS TRUE or a similar test.
    fn test(&mut self, test: &Expr, is_negated: bool) -> Result<()> {
        let (value, [plain, negated]) = match &test.kind {
            ExprKind::IsBool(value, true) => (strip_implicit_casts(value), ["TRUE", "NOT TRUE"]),
            ExprKind::IsBool(value, false) => (strip_implicit_casts(value), ["FALSE", "NOT FALSE"]),
            ExprKind::IsNull(value) if test.notation == Notation::IsUnknown => {
                (strip_implicit_casts(value), ["UNKNOWN", "NOT UNKNOWN"])
            }
            // IS NULL would ask about the fields of a row.
            ExprKind::IsNull(value) if value.ty.oid == oid::RECORD || value.ty.base().fields().is_some() => {
                (&**value, ["NOT DISTINCT FROM NULL", "DISTINCT FROM NULL"])
            }
            ExprKind::IsNull(value) => (&**value, ["NULL", "NOT NULL"]),
            _ => unreachable!("that is no test"),
        };
        self.postfix(value, &format!(" IS {}", if is_negated { negated } else { plain }))
    }

    pub(crate) fn postfix(&mut self, value: &Expr, words: &str) -> Result<()> {
        self.operation(|writer| {
            writer.operand(value, OperandSide::Left(Precedence::Operator))?;
            writer.put(words);
            Ok(())
        })
    }

    fn quantified(&mut self, operator: &Function, quantifier: Quantifier, left: &Expr, array: &Expr) -> Result<()> {
        self.operation(|writer| {
            writer.operand(left, OperandSide::Left(Precedence::Operator))?;
            writer.put(&format!(" {} {} (", writer.names.of_operator(operator), quantifier_word(quantifier)));
            writer.operand(array, OperandSide::Right(Precedence::Operator))?;
            // Without a cast, the rows of a subquery would be compared, and not the items of its one array.
            if matches!(&array.kind, ExprKind::Subquery(subquery) if subquery.kind == SubqueryKind::Scalar) {
                writer.put("::");
                writer.type_name(array.ty);
            }
            writer.put(")");
            Ok(())
        })
    }

    /// A value that is computed once for several uses is written at each of them, as it is in SQL.
    fn let_binding(&mut self, whole: &Expr, column: ColumnId, value: &Expr, body: &Expr) -> Result<()> {
        match (&value.kind, &body.kind) {
            (_, ExprKind::Case { arms, otherwise })
                if whole.notation == Notation::CaseOperand
                    && !(self.can_repeat(value)
                        && self.must_spell_out(&Vec::from_iter(arms.iter().map(|arm| &arm.0)))) =>
            {
                self.case(Some(value), arms, otherwise)
            }
            (ExprKind::Subquery(rows), _) if is_row_subquery(value) => {
                self.compared_with_query(body, None, &rows.query)
            }
            _ => {
                self.define(column, ColumnSource::Computed(Rc::new(value.clone())));
                self.typed(body)
            }
        }
    }

    fn case(&mut self, operand: Option<&Expr>, arms: &[(Expr, Expr)], otherwise: &Expr) -> Result<()> {
        const ARM_INDENT: usize = 4;
        let keyword = |writer: &mut Self, word: &str| {
            writer.put_if(!writer.style.has_lines, " ");
            writer.line(writer.indent, 0);
            writer.put(word);
        };
        self.line(self.indent, 0);
        self.put("CASE");
        self.indent += ARM_INDENT;
        if let Some(operand) = operand {
            self.put(" ");
            self.typed(operand)?;
        }
        for (condition, result) in arms {
            keyword(self, "WHEN ");
            match (operand, sides(strip_implicit_casts(condition))) {
                (Some(_), Some((_, [_, compared]))) => self.typed(strip_implicit_casts(compared))?,
                _ => self.expr(condition)?,
            }
            self.put(" THEN ");
            self.typed(result)?;
        }
        keyword(self, "ELSE ");
        self.typed(otherwise)?;
        self.indent -= ARM_INDENT;
        keyword(self, "END");
        Ok(())
    }

    fn subquery(&mut self, Subquery { kind, query }: &Subquery) -> Result<()> {
        let (open, close) = match kind {
            SubqueryKind::Scalar | SubqueryKind::Row => ("(", ")"),
            SubqueryKind::Exists => ("(EXISTS (", "))"),
            SubqueryKind::Array => ("ARRAY(", ")"),
            SubqueryKind::Quantified { quantifier, test } => {
                return self.compared_with_query(test, Some(*quantifier), query);
            }
        };
        self.put(open);
        self.query(query, Labels::Unseen)?;
        self.put(close);
        Ok(())
    }

    /// `value IN (query)`, `(a, b) < (query)` and the like. The right side of `test` is the query's row.
    fn compared_with_query(
        &mut self,
        mut test: &Expr,
        quantifier: Option<Quantifier>,
        query: &ir::Query,
    ) -> Result<()> {
        while let ExprKind::Let { column, value, body } = &test.kind {
            self.define(*column, ColumnSource::Computed(Rc::new((**value).clone())));
            test = body;
        }
        let rows = RowComparison::of(test).expect("the binder compares rows field by field");
        if let Some(quantifier) = quantifier
            && !rows.is_uniform
            && self.must_spell_out(&rows.tests)
        {
            return self.tested_in_query(test, quantifier, query);
        }
        let (symbol, pairs) = (rows.symbol(self.names), rows.pairs);
        self.put("(");
        match pairs[..] {
            // A row by itself would be taken for the list of its fields.
            [[left, _]] if matches!(strip_implicit_casts(left).kind, ExprKind::Row(_)) => {
                self.listed("ROW(", [left], ")")?
            }
            [[left, _]] => self.operand(left, OperandSide::Left(Precedence::Operator))?,
            _ => {
                self.put("(");
                self.separated(&pairs, ", ", |writer, [left, _]| writer.single(left, Self::typed))?;
                self.put(")");
            }
        }

        self.put(&match quantifier {
            Some(Quantifier::Any) if symbol == "=" => " IN (".to_owned(),
            Some(quantifier) => format!(" {symbol} {} (", quantifier_word(quantifier)),
            None => format!(" {symbol} ("),
        });
        self.query(query, Labels::Unseen)?;
        self.put("))");
        Ok(())
    }

    /// `true = ANY (SELECT test FROM (query))`, in which each field's operator can have its schema.
    fn tested_in_query(&mut self, test: &Expr, quantifier: Quantifier, query: &ir::Query) -> Result<()> {
        self.scopes.push(crate::naming::Scope::default());
        let (alias, outer) = (self.claim_name("compared"), std::mem::replace(&mut self.qualifies, true));
        let names = Vec::from_iter((1..=query.output.len()).map(|number| format!("column{number}")));
        for (&id, name) in query.output.iter().zip(&names) {
            self.define(id, ColumnSource::column(&alias, name));
        }
        self.put(&format!("(true = {} (SELECT ", quantifier_word(quantifier)));
        self.typed(test)?;
        self.put(" FROM (");
        self.query(query, Labels::Unseen)?;
        self.put(&format!(") {alias}("));
        self.name_list(&names);
        self.put(")))");
        self.scopes.pop();
        self.qualifies = outer;
        Ok(())
    }
}

fn is_row_subquery(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Subquery(subquery) if subquery.kind == SubqueryKind::Row)
}
