//! Expressions.

use base::{Error, Result};
use functions::parts::{CHECK_DOMAINS, SPELLED};
use functions::{CastContext, Function};
use ir::{Expr, ExprKind, Quantifier, SubqueryKind, Subscript};
use syntax::quote_identifier;
use types::{Collation, Derivation, Type, Value, oid};

use super::{BREAK, Meaning, SqlWriter};

/// How tightly a form holds together. One that is an operand of a form no looser than itself needs brackets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    /// Bracketed wherever it is an operand.
    Loose,
    Or,
    And,
    Not,
    Test,
    Comparison,
    Sum,
    Product,
    /// Any other operator. It is bracketed even among the others.
    Operator,
    Closed,
}

fn binding(expr: &Expr) -> Binding {
    match &expr.kind {
        ExprKind::Or(_) => Binding::Or,
        ExprKind::And(_) => Binding::And,
        ExprKind::Not(arg) if !matches!(arg.kind, ExprKind::IsNull(_) | ExprKind::IsBool(..)) => Binding::Not,
        ExprKind::Not(_) | ExprKind::IsNull(_) | ExprKind::IsBool(..) | ExprKind::IsDistinct { .. } => Binding::Test,
        ExprKind::Quantified { .. } => Binding::Loose,
        ExprKind::Call { function: Function { operator: Some(symbol), .. }, args } => match (*symbol, args.len()) {
            ("=" | "<>" | "<" | ">" | "<=" | ">=", 2) => Binding::Comparison,
            ("+" | "-", 2) => Binding::Sum,
            ("*" | "/" | "%", 2) => Binding::Product,
            _ => Binding::Operator,
        },
        ExprKind::Let { body, .. } => binding(body),
        _ if let Some(cast) = asked_cast(expr) => binding(cast),
        _ => Binding::Closed,
    }
}

fn calls<'e>(expr: &'e Expr, wanted: &Function) -> Option<&'e [Expr]> {
    if let ExprKind::Call { function, args } = &expr.kind
        && std::ptr::eq(*function, wanted)
    {
        Some(args)
    } else {
        None
    }
}

/// What is within the mark of a cast that was written out.
fn asked_cast(expr: &Expr) -> Option<&Expr> {
    if let [template, cast] = calls(expr, SPELLED)?
        && template.as_const()?.as_str() == "{0}"
    {
        Some(cast)
    } else {
        None
    }
}

/// What a cast converts.
fn cast_of(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Relabel(value) if matches!(value.kind, ExprKind::Row(_)) || without_collation(expr).1.is_some() => {
            None
        }
        ExprKind::Relabel(value)
        | ExprKind::CastViaText(value)
        | ExprKind::Fit { value, .. }
        | ExprKind::CastArray { array: value, .. } => Some(value),
        ExprKind::Call { function, args } if function.cast.is_some() || std::ptr::eq(*function, CHECK_DOMAINS) => {
            args.first()
        }
        _ => None,
    }
}

/// Those that only fit a whole value to its place are not shown.
pub fn without_implicit_casts(mut expr: &Expr) -> &Expr {
    while let Some(value) = cast_of(expr).filter(|_| {
        calls(expr, CHECK_DOMAINS).is_some()
            || !matches!(expr.kind, ExprKind::Call { function: Function { cast: Some(CastContext::Explicit), .. }, .. })
    }) {
        expr = value;
    }
    expr
}

/// Splits a COLLATE off, in which `None` is the database's own.
pub fn without_collation(expr: &Expr) -> (&Expr, Option<Option<Collation>>) {
    match (&expr.kind, expr.ty.derivation()) {
        (_, Derivation::Explicit(collation)) if let Some([value]) = calls(expr, functions::COLLATE) => {
            (value, Some(collation))
        }
        (ExprKind::Relabel(value), own @ Derivation::Explicit(collation))
            if value.ty.derivation() != own && value.ty.oid == expr.ty.oid =>
        {
            (value, Some(collation))
        }
        _ => (expr, None),
    }
}

/// Whether it is written as a name with brackets.
pub fn is_call(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call { function, .. } => {
            function.operator.is_none()
                && cast_of(expr).is_none()
                && !std::ptr::eq(*function, functions::COLLATE)
                && asked_cast(expr).is_none()
        }
        kind => matches!(kind, ExprKind::Coalesce(_) | ExprKind::NullIf { .. } | ExprKind::Extreme { .. }),
    }
}

fn quantifier_word(quantifier: Quantifier) -> &'static str {
    if quantifier == Quantifier::Any { "ANY" } else { "ALL" }
}

/// The operator and the left fields, if it is a test of whether two rows are equal or not.
fn compared_fields(test: &Expr) -> Option<(&'static str, Vec<&Expr>)> {
    let (symbol, pairs) = match &test.kind {
        ExprKind::And(pairs) => ("=", pairs),
        ExprKind::Or(pairs) => ("<>", pairs),
        _ => return None,
    };
    let fields = pairs.iter().map(|pair| match &pair.kind {
        ExprKind::Call { function, args } if function.operator == Some(symbol) => args.first(),
        _ => None,
    });
    Some((symbol, fields.collect::<Option<_>>()?))
}

fn row_ordering() -> Error {
    Error::unsupported("showing an ordering of rows against a subquery")
}

/// Whether it is `column = x`, as the arms of a CASE with a subject are.
fn tests_column(condition: &Expr, column: ir::ColumnId) -> bool {
    matches!(&condition.kind, ExprKind::Call { function, args } if function.operator == Some("=") && without_implicit_casts(&args[0]).as_column() == Some(column))
}

impl SqlWriter<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<String> {
        let text = self.unbracketed(expr)?;
        Ok(if self.pretty || binding(expr) == Binding::Closed { text } else { format!("({text})") })
    }

    /// A value for a column, without the casts that fit it there.
    pub fn fitted(&mut self, expr: &Expr) -> Result<String> {
        match without_implicit_casts(expr) {
            value if std::ptr::eq(value, expr) => self.whole(expr),
            value => self.operand(value, Binding::Operator, false).map(super::break_lines),
        }
    }

    /// For a place where `table.*` would stand for each column, and not for the row.
    pub(super) fn single(&mut self, expr: &Expr) -> Result<String> {
        self.expr(expr)
            .map(|text| if text.ends_with(".*") { format!("{text}::{}", self.type_name(expr.ty)) } else { text })
    }

    pub(super) fn fields(&mut self, exprs: &[Expr]) -> Result<String> {
        Ok(exprs.iter().map(|expr| self.single(expr)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub(super) fn list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<String> {
        Ok(exprs.into_iter().map(|expr| self.expr(expr)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn operand(&mut self, expr: &Expr, within: Binding, is_left: bool) -> Result<String> {
        let (own, text) = (binding(expr), self.unbracketed(expr)?);
        let chains = own == within && is_left && matches!(own, Binding::Sum | Binding::Product);
        let holds =
            chains || (own > within && (within <= Binding::Not || (within, own) == (Binding::Sum, Binding::Product)));
        Ok(if own == Binding::Closed || (self.pretty && holds) { text } else { format!("({text})") })
    }

    fn infix<'e>(&mut self, operands: impl IntoIterator<Item = &'e Expr>, word: &str, own: Binding) -> Result<String> {
        let texts =
            operands.into_iter().enumerate().map(|(position, operand)| self.operand(operand, own, position == 0));
        Ok(texts.collect::<Result<Vec<_>>>()?.join(&format!(" {word} ")))
    }

    /// A conversion and the fitting of its result are one cast.
    fn cast(&mut self, mut value: &Expr, to: Type) -> Result<String> {
        while let Some(inner) = cast_of(value).filter(|_| [to.oid, to.base().oid].contains(&value.ty.oid)) {
            value = inner;
        }
        let text = match &value.kind {
            ExprKind::Const(constant) if value.ty.oid == to.oid && to.oid != oid::NUMERIC => {
                return self.constant(constant, to);
            }
            ExprKind::Const(constant) if value.ty.oid == to.oid => {
                self.constant(constant, value.ty)?.trim_end_matches("::numeric").to_owned()
            }
            _ if self.pretty => self.operand(value, Binding::Operator, false)?,
            _ => format!("({})", self.expr(value)?),
        };
        Ok(format!("{text}::{}", self.type_name(to)))
    }

    /// Without a modifier, `character` and `bit` would be read back with a length of one.
    fn type_name(&self, ty: Type) -> String {
        match (ty.oid, ty.typmod) {
            (oid::BPCHAR, ..0) => "bpchar".to_owned(),
            (oid::BPCHAR_ARRAY, ..0) => "bpchar[]".to_owned(),
            (oid::BIT, ..0) => "\"bit\"".to_owned(),
            _ => self.names.type_name(ty),
        }
    }

    fn case(&mut self, subject: Option<&Expr>, arms: &[(Expr, Expr)], otherwise: &Expr) -> Result<String> {
        const STEP: usize = 4;
        let [outer, inner] = [0, STEP].map(|more| format!("{BREAK}{}", " ".repeat(self.inner_indent + more)));
        self.inner_indent += STEP;
        let mut text = format!(
            "{outer}CASE{}",
            subject.map(|it| self.expr(it)).transpose()?.map(|it| format!(" {it}")).unwrap_or_default()
        );
        for (condition, result) in arms {
            let shown = match &condition.kind {
                ExprKind::Call { args, .. } if subject.is_some() => &args[1],
                _ => condition,
            };
            text += &format!("{inner}WHEN {} THEN {}", self.expr(shown)?, self.expr(result)?);
        }
        text += &format!("{inner}ELSE {}{outer}END", self.expr(otherwise)?);
        self.inner_indent -= STEP;
        Ok(text)
    }

    /// `{0}` in the template stands for the first part.
    fn spelled(&mut self, template: &str, parts: &[Expr]) -> Result<String> {
        let mut pieces = template.split(['{', '}']);
        let mut text = pieces.next().unwrap_or_default().to_owned();
        while let Some((style, number)) = pieces.next().map(|marker| marker.split_once(' ').unwrap_or(("", marker)))
            && let Some(part) = number.parse().ok().and_then(|number: usize| parts.get(number))
        {
            text += &match style {
                "type" => self.type_name(part.ty),
                "name" => quote_identifier(part.as_const().map_or("", Value::as_str)).into_owned(),
                "table" => self.expr(part)?.trim_end_matches(|it| it != '.').to_owned(),
                _ => self.expr(part)?,
            };
            text += pieces.next().unwrap_or_default();
        }
        Ok(text)
    }

    /// A row that is all the columns of one item of FROM is written as that item.
    fn row(&mut self, fields: &[Expr], ty: Type) -> Result<String> {
        let alias = |field: &Expr| match (&field.kind, self.meanings.get(&field.as_column()?)?) {
            (ExprKind::Column(_), Meaning::Named(alias, name)) => Some((alias, name)),
            _ => None,
        };
        let is_its = |(field, own): (&Expr, &types::Field)| {
            alias(field)
                .is_some_and(|it| Some(it.0) == alias(&fields[0]).map(|it| it.0) && *it.1 == quote_identifier(own.name))
        };
        let first = fields.first().and_then(alias).map(|it| it.0);
        let width = self.meanings.values().filter(|it| matches!(it, Meaning::Named(own, name) if Some(own) == first && !matches!(&**name, "ctid" | "xmin") && !name.contains("pg.dropped"))).count();
        match first.filter(|_| width == fields.len() && fields.iter().zip(ty.fields().unwrap_or_default()).all(is_its))
        {
            Some(alias) => Ok(format!("{}.*", quote_identifier(alias))),
            None if ty.oid == oid::RECORD => Ok(format!("ROW({})", self.list(fields)?)),
            None => Ok(format!("ROW({})::{}", self.list(fields)?, self.type_name(ty))),
        }
    }

    fn constant(&self, value: &Value, ty: Type) -> Result<String> {
        if value.is_null() {
            return Ok(format!("NULL::{}", self.type_name(ty)));
        }
        let text = ty.def().to_text(value, self.env)?;
        Ok(match ty.oid {
            oid::BOOL => value.as_bool().to_string(),
            oid::INT4 if !text.starts_with('-') => text,
            oid::NUMERIC if text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.') && ty.typmod < 0 => {
                text
            }
            oid::UNKNOWN => format!("'{}'", text.replace('\'', "''")),
            _ => format!("'{}'::{}", text.replace('\'', "''"), self.type_name(ty)),
        })
    }

    /// The name and the arguments of a call, without its closing bracket.
    pub(super) fn open_call(&mut self, function: &Function, prefix: &str, args: &[Expr]) -> Result<String> {
        let own = self.names.catalog.routine(function.oid).map(|routine| self.names.routine_name(routine));
        let name = own.unwrap_or_else(|| self.names.extended(function.extension, function.name));
        let gathers = function.variadic && function.args.last() != Some(&Type::ANY);
        let mut texts = args.iter().map(|arg| self.expr(arg)).collect::<Result<Vec<_>>>()?;
        texts.last_mut().filter(|_| gathers).into_iter().for_each(|last| last.insert_str(0, "VARIADIC "));
        Ok(format!("{name}({prefix}{}", texts.join(", ")))
    }

    fn test(&mut self, expr: &Expr, not: &str) -> Result<String> {
        let (arg, what) = match &expr.kind {
            ExprKind::IsBool(arg, value) => (arg, if *value { "TRUE" } else { "FALSE" }),
            ExprKind::IsNull(arg) => (arg, "NULL"),
            _ => return Ok(format!("NOT {}", self.operand(expr, Binding::Not, false)?)),
        };
        Ok(format!("{} IS {not}{what}", self.operand(arg, Binding::Test, false)?))
    }

    fn unbracketed(&mut self, expr: &Expr) -> Result<String> {
        base::stack::check()?;
        let own = binding(expr);
        Ok(match &expr.kind {
            _ if let Some(cast) = asked_cast(expr) => self.unbracketed(cast)?,
            _ if let Some([template, parts @ ..]) = calls(expr, SPELLED) => {
                self.spelled(template.as_const().map_or("", Value::as_str), parts)?
            }
            _ if let (value, Some(collation)) = without_collation(expr) => {
                let text = format!(
                    "{} COLLATE {}",
                    self.operand(value, Binding::Operator, false)?,
                    self.collation_name(collation)
                );
                if self.pretty { text } else { format!("({text})") }
            }
            _ if let Some([value]) = calls(expr, functions::COLLATE) => {
                self.operand(value, Binding::Operator, false)?
            }
            _ if let Some(value) = cast_of(expr) => {
                if expr.ty.oid == oid::RECORD {
                    self.expr(value)?
                } else if matches!(expr.kind, ExprKind::Relabel(_))
                    && (value.ty.oid, value.ty.typmod) == (expr.ty.oid, expr.ty.typmod)
                {
                    self.operand(value, Binding::Operator, false)?
                } else {
                    self.cast(value, expr.ty)?
                }
            }
            ExprKind::Const(value) => self.constant(value, expr.ty)?,
            ExprKind::Param(index) => match self.parameters.get(*index) {
                Some(Some((_, name))) if self.aliases.is_empty() => quote_identifier(name).into_owned(),
                Some(Some((owner, name))) => format!("{}.{}", quote_identifier(owner), quote_identifier(name)),
                _ => format!("${}", index + 1),
            },
            ExprKind::Column(id) => match self.meanings.get(id) {
                Some(Meaning::Named(alias, name)) if self.qualifies => format!("{}.{name}", quote_identifier(alias)),
                Some(Meaning::Named(_, text) | Meaning::Text(text)) => text.clone(),
                None => return Err(Error::unsupported("showing this definition")),
            },
            ExprKind::Call { function, args } => match (function.operator, &args[..]) {
                (Some(_), [arg]) => format!("{} {}", self.names.operator(function), self.operand(arg, own, false)?),
                (Some(_), _) => self.infix(args, &self.names.operator(function), own)?,
                _ if function.is_builtin()
                    && !functions::functions(function.name).contains(function)
                    && functions::spreading(function).is_none()
                    && expr.ty.subtype().or(expr.ty.range()).is_none() =>
                {
                    return Err(Error::unsupported("showing this definition"));
                }
                _ => self.open_call(function, "", args)? + ")",
            },
            ExprKind::Relabel(row) if let ExprKind::Row(fields) = &row.kind => self.row(fields, expr.ty)?,
            ExprKind::Relabel(_) | ExprKind::CastViaText(_) | ExprKind::Fit { .. } | ExprKind::CastArray { .. } => {
                unreachable!("those are casts")
            }
            ExprKind::And(parts) => self.infix(parts, "AND", own)?,
            ExprKind::Or(parts) => self.infix(parts, "OR", own)?,
            ExprKind::Not(arg) => self.test(arg, "NOT ")?,
            ExprKind::IsNull(_) | ExprKind::IsBool(..) => self.test(expr, "")?,
            ExprKind::IsDistinct { args, .. } => self.infix(&args[..], "IS DISTINCT FROM", own)?,
            ExprKind::NullIf { args, .. } => format!("NULLIF({})", self.list(&args[..])?),
            ExprKind::Case { arms, otherwise } => self.case(None, arms, otherwise)?,
            ExprKind::Let { column, value, body }
                if let ExprKind::Case { arms, otherwise } = &body.kind
                    && arms.iter().all(|arm| tests_column(&arm.0, *column)) =>
            {
                self.case(Some(value), arms, otherwise)?
            }
            ExprKind::Let { value, body, .. }
                if let ExprKind::Subquery(rows) = &value.kind
                    && matches!(rows.kind, SubqueryKind::Row) =>
            {
                let (symbol, fields) = compared_fields(body).ok_or_else(row_ordering)?;
                format!("({}) {symbol} ({})", self.list(fields)?, self.nested(&rows.query, &[])?)
            }
            ExprKind::Let { column, value, body } => {
                let value = self.operand(value, Binding::Operator, false)?;
                self.meanings.insert(*column, Meaning::Text(value));
                self.unbracketed(body)?
            }
            ExprKind::Coalesce(args) => format!("COALESCE({})", self.list(args)?),
            ExprKind::Extreme { greatest, args } => {
                format!("{}({})", if *greatest { "GREATEST" } else { "LEAST" }, self.list(args)?)
            }
            ExprKind::Quantified { operator, quantifier, left, array } => {
                let (symbol, word) = (self.names.operator(operator), quantifier_word(*quantifier));
                format!("{} {symbol} {word} ({})", self.operand(left, Binding::Comparison, true)?, self.expr(array)?)
            }
            ExprKind::Array(items) if items.is_empty() => format!("ARRAY[]::{}", self.type_name(expr.ty)),
            ExprKind::Array(items) => format!("ARRAY[{}]", self.list(items)?),
            ExprKind::Subscript { array, subscripts } => {
                let mut text = self
                    .expr(array)
                    .map(|it| if matches!(array.kind, ExprKind::Column(_)) { it } else { format!("({it})") })?;
                for subscript in subscripts {
                    text += &match subscript {
                        Subscript::Index(index) => format!("[{}]", self.expr(index)?),
                        Subscript::Slice(lower, upper) => format!("[{}:{}]", self.list(lower)?, self.list(upper)?),
                    };
                }
                text
            }
            ExprKind::Row(fields) => format!("ROW({})", self.fields(fields)?),
            ExprKind::Field { record, position } => {
                let name =
                    record.ty.base().fields().and_then(|fields| fields.get(*position)).map_or("", |field| field.name);
                format!("({}).{}", self.expr(record)?, quote_identifier(name))
            }
            ExprKind::Subquery(subquery) => {
                let query = self.nested(&subquery.query, &[])?;
                match &subquery.kind {
                    SubqueryKind::Scalar | SubqueryKind::Row => format!("({query})"),
                    SubqueryKind::Exists => format!("(EXISTS ({query}))"),
                    SubqueryKind::Array => format!("ARRAY({query})"),
                    SubqueryKind::Quantified {
                        quantifier,
                        test: Expr { kind: ExprKind::Call { function, args }, .. },
                    } => {
                        let left = self.operand(&args[0], Binding::Comparison, true)?;
                        match (function.operator.unwrap_or(function.name), quantifier) {
                            ("=", Quantifier::Any) => format!("({left} IN ({query}))"),
                            (symbol, _) => format!("({left} {symbol} {} ({query}))", quantifier_word(*quantifier)),
                        }
                    }
                    SubqueryKind::Quantified { quantifier, test } => {
                        let (symbol, fields) = compared_fields(test).ok_or_else(row_ordering)?;
                        match (self.list(fields)?, symbol, quantifier) {
                            (left, "=", Quantifier::Any) => format!("(({left}) IN ({query}))"),
                            (left, ..) => format!("(({left}) {symbol} {} ({query}))", quantifier_word(*quantifier)),
                        }
                    }
                }
            }
            ExprKind::Subplan { .. } => return Err(Error::internal("only a plan has subplans")),
        })
    }
}
