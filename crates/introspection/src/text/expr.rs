//! Expressions.

use base::{Error, Oid, Result};
use functions::Function;
use ir::{Expr, ExprKind, Quantifier, SubqueryKind, Subscript};
use syntax::quote_identifier;
use types::{Type, Value, oid};

use super::{Meaning, SqlWriter};

/// How tightly a form holds together. One that is an operand of a form no looser than itself needs brackets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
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
        ExprKind::Quantified { .. } => Binding::Comparison,
        ExprKind::Call { function: Function { operator: Some(symbol), .. }, args } => match (*symbol, args.len()) {
            ("=" | "<>" | "<" | ">" | "<=" | ">=", 2) => Binding::Comparison,
            ("+" | "-", 2) => Binding::Sum,
            ("*" | "/" | "%", 2) => Binding::Product,
            _ => Binding::Operator,
        },
        ExprKind::Let { body, .. } => binding(body),
        _ => Binding::Closed,
    }
}

fn quantifier_word(quantifier: Quantifier) -> &'static str {
    if quantifier == Quantifier::Any { "ANY" } else { "ALL" }
}

impl SqlWriter<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Result<String> {
        let text = self.unbracketed(expr)?;
        Ok(if self.pretty || binding(expr) == Binding::Closed { text } else { format!("({text})") })
    }

    pub(super) fn list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<String> {
        Ok(exprs.into_iter().map(|expr| self.expr(expr)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    fn operand(&mut self, expr: &Expr, within: Binding, is_left: bool) -> Result<String> {
        let (own, text) = (binding(expr), self.unbracketed(expr)?);
        let chains = own == within && is_left && matches!(own, Binding::Sum | Binding::Product);
        let holds =
            chains || (own > within && (within <= Binding::Test || (within, own) == (Binding::Sum, Binding::Product)));
        Ok(if own == Binding::Closed || (self.pretty && holds) { text } else { format!("({text})") })
    }

    fn infix<'e>(&mut self, operands: impl IntoIterator<Item = &'e Expr>, word: &str, own: Binding) -> Result<String> {
        let texts =
            operands.into_iter().enumerate().map(|(position, operand)| self.operand(operand, own, position == 0));
        Ok(texts.collect::<Result<Vec<_>>>()?.join(&format!(" {word} ")))
    }

    fn cast(&mut self, value: &Expr, to: Type) -> Result<String> {
        let text = match value.kind {
            ExprKind::Const(_) if value.ty.oid == to.oid => {
                return self.constant(value.as_const().unwrap_or(&Value::Null), to);
            }
            _ if self.pretty => self.operand(value, Binding::Operator, false)?,
            _ => format!("({})", self.expr(value)?),
        };
        Ok(format!("{text}::{}", to.full_name()))
    }

    fn constant(&self, value: &Value, ty: Type) -> Result<String> {
        if value.is_null() {
            return Ok(format!("NULL::{}", ty.full_name()));
        }
        let text = ty.def().to_text(value, self.env)?;
        Ok(match ty.oid {
            oid::BOOL => value.as_bool().to_string(),
            oid::INT4 if !text.starts_with('-') => text,
            oid::NUMERIC if text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.') && ty.typmod < 0 => {
                text
            }
            oid::UNKNOWN => format!("'{}'", text.replace('\'', "''")),
            _ => format!("'{}'::{}", text.replace('\'', "''"), ty.full_name()),
        })
    }

    /// The name and the arguments of a call, without its closing bracket.
    pub(super) fn open_call(&mut self, function: &Function, prefix: &str, args: &[Expr]) -> Result<String> {
        let schema = self
            .catalog
            .routine(function.oid)
            .map(|routine| routine.schema)
            .filter(|it| !self.search_path.contains(it));
        let schema = schema
            .and_then(|schema| self.catalog.schema(schema))
            .map(|schema| format!("{}.", quote_identifier(&schema.name)));
        let gathers = function.variadic && function.args.last() != Some(&Type::ANY);
        let mut texts = args.iter().map(|arg| self.expr(arg)).collect::<Result<Vec<_>>>()?;
        texts.last_mut().filter(|_| gathers).into_iter().for_each(|last| last.insert_str(0, "VARIADIC "));
        Ok(format!("{}{}({prefix}{}", schema.unwrap_or_default(), quote_identifier(function.name), texts.join(", ")))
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
            ExprKind::Const(value) => self.constant(value, expr.ty)?,
            ExprKind::Param(index) => format!("${}", index + 1),
            ExprKind::Column(id) => match self.meanings.get(id) {
                Some(Meaning::Named(alias, name)) if self.qualifies => format!("{}.{name}", quote_identifier(alias)),
                Some(Meaning::Named(_, text) | Meaning::Text(text)) => text.clone(),
                None => return Err(Error::unsupported("showing this definition")),
            },
            ExprKind::Call { function, args } => match (function.operator, &args[..]) {
                (Some(symbol), [arg]) => format!("{symbol} {}", self.operand(arg, own, false)?),
                (Some(symbol), _) => self.infix(args, symbol, own)?,
                (_, [arg]) if function.cast.is_some() => self.cast(arg, expr.ty)?,
                _ if function.oid == Oid(0) && !function.is_builtin() => {
                    return Err(Error::unsupported("showing this definition"));
                }
                _ => self.open_call(function, "", args)? + ")",
            },
            ExprKind::Relabel(arg)
            | ExprKind::CastViaText(arg)
            | ExprKind::Fit { value: arg, .. }
            | ExprKind::CastArray { array: arg, .. } => {
                if expr.ty.oid == oid::RECORD {
                    self.expr(arg)?
                } else {
                    self.cast(arg, expr.ty)?
                }
            }
            ExprKind::And(parts) => self.infix(parts, "AND", own)?,
            ExprKind::Or(parts) => self.infix(parts, "OR", own)?,
            ExprKind::Not(arg) => self.test(arg, "NOT ")?,
            ExprKind::IsNull(_) | ExprKind::IsBool(..) => self.test(expr, "")?,
            ExprKind::IsDistinct { args, .. } => self.infix(&args[..], "IS DISTINCT FROM", own)?,
            ExprKind::NullIf { args, .. } => format!("NULLIF({})", self.list(&args[..])?),
            ExprKind::Case { arms, otherwise } => {
                let mut text = "CASE".to_owned();
                for (condition, result) in arms {
                    text += &format!(" WHEN {} THEN {}", self.expr(condition)?, self.expr(result)?);
                }
                format!("{text} ELSE {} END", self.expr(otherwise)?)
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
                let (symbol, word) = (operator.operator.unwrap_or(operator.name), quantifier_word(*quantifier));
                format!("{} {symbol} {word} ({})", self.operand(left, own, true)?, self.expr(array)?)
            }
            ExprKind::Array(items) if items.is_empty() => format!("ARRAY[]::{}", expr.ty),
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
            ExprKind::Row(fields) => format!("ROW({})", self.list(fields)?),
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
                    SubqueryKind::Quantified { .. } => {
                        return Err(Error::unsupported("showing a comparison of rows with a subquery"));
                    }
                }
            }
            ExprKind::Subplan { .. } => return Err(Error::internal("only a plan has subplans")),
        })
    }
}
