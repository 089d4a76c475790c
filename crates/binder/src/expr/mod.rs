//! Binds expressions. `meaning` dispatches on the form of the syntax, like PostgreSQL's `transformExpr`.

mod altered;
pub(crate) mod calls;
pub(crate) mod compare;
pub(crate) mod json;
pub(crate) mod subscripts;
pub(crate) mod volatility;

use base::{Result, error};
use functions::special_forms::{ALL_NULL, NONE_NULL};
use ir::source_form::Notation;
use ir::{ColumnId, ComputedColumn, Expr, ExprKind, Subquery, SubqueryKind};
use syntax::ast::{self, ExprKind as Syntax, IsTest, Literal, QualifiedName};
use types::{Type, Value, oid};

use crate::names::clause::Clause;
use crate::names::resolve_type;
use crate::query::{BoundQuery, MAX_TARGETS};
use crate::typing::coerce::array_of;
use crate::{Binder, Operand, unsupported};

pub(crate) fn boolean(kind: ExprKind) -> Expr {
    Expr::new(kind, Type::BOOL)
}

pub(crate) fn negate_if(negated: bool, condition: Expr) -> Expr {
    if negated { boolean(ExprKind::Not(Box::new(condition))) } else { condition }
}

pub(crate) fn subquery(kind: SubqueryKind, query: ir::Query, ty: Type) -> Expr {
    Expr::new(ExprKind::Subquery(Box::new(Subquery { kind, query })), ty)
}

/// Values that are computed once, ahead of an expression that uses them several times.
#[derive(Default)]
pub(crate) struct LetBindings(Vec<(ColumnId, Expr)>);

impl LetBindings {
    pub fn push(&mut self, column: ColumnId, value: Expr) {
        self.0.push((column, value));
    }

    pub fn around(self, body: Expr) -> Expr {
        self.0.into_iter().rfold(body, |body, (column, value)| {
            let ty = body.ty;
            Expr::new(ExprKind::Let { column, value: Box::new(value), body: Box::new(body) }, ty)
        })
    }
}

pub(crate) fn call(function: &'static functions::Function, args: Vec<Expr>, ty: Type) -> Expr {
    Expr::new(ExprKind::Call { function, args }, ty)
}

pub(crate) fn integer(n: i64) -> Expr {
    Expr::constant(Value::Int(n), if i32::try_from(n).is_ok() { Type::INT4 } else { Type::INT8 })
}

impl Binder<'_> {
    pub(crate) fn operand(&mut self, expr: &ast::Expr) -> Result<Operand> {
        Ok(Operand { expr: self.expr(expr)?, offset: expr.start() })
    }

    pub(crate) fn operand_in(&mut self, clause: Clause, expr: &ast::Expr) -> Result<Operand> {
        self.in_clause(clause, |binder| binder.operand(expr))
    }

    pub(crate) fn operands(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Operand>> {
        exprs.iter().map(|expr| self.operand(expr)).collect()
    }

    /// The fields of a row, among which `table.*` stands for several.
    pub(crate) fn fields(&mut self, exprs: &[ast::Expr]) -> Result<Vec<Operand>> {
        let mut fields = Vec::with_capacity(exprs.len());
        for expr in exprs {
            match self.expansion(expr)? {
                Some(columns) => {
                    fields.extend(columns.into_iter().map(|column| Operand { expr: column.expr, offset: expr.offset }))
                }
                None => fields.push(self.operand(expr)?),
            }
        }
        Ok(fields)
    }

    /// The argument of `construct`, which must be a boolean.
    pub(crate) fn condition(&mut self, construct: &str, expr: &ast::Expr) -> Result<Expr> {
        let value = self.operand(expr)?;
        self.argument_of(construct, value, Type::BOOL)
    }

    pub(crate) fn where_clause(&mut self, filter: Option<&ast::Expr>) -> Result<Option<Expr>> {
        filter.map(|filter| self.in_clause(Clause::Where, |binder| binder.condition("WHERE", filter))).transpose()
    }

    fn conditions(&mut self, construct: &str, exprs: &[ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.condition(construct, expr)).collect()
    }

    fn expr(&mut self, expr: &ast::Expr) -> Result<Expr> {
        Ok(crate::source_form::with_notation(expr, self.meaning(expr)?))
    }

    fn meaning(&mut self, expr: &ast::Expr) -> Result<Expr> {
        base::stack::check()?;
        let offset = expr.offset;
        match expr.kind {
            Syntax::Literal(literal) => self.literal(literal, offset),
            Syntax::Param(number) => self.parameter(number, offset),
            Syntax::Column(path) => self.column_or_variable(path, offset).map(|column| column.expr),
            Syntax::WithPart { whole, path, part } => {
                let (whole, part) = (self.operand(whole)?.expr, self.operand(part)?);
                let ty = whole.ty;
                Ok(crate::typing::coerce::checked(self.with_part(whole, "variable", path, part)?, ty))
            }
            Syntax::CurrentOf(cursor) if self.is_for_deparser => {
                let name = Expr::constant(cursor.into(), Type::TEXT);
                Ok(crate::source_form::spelled("CURRENT OF {name 0}".to_owned(), vec![name], Type::BOOL))
            }
            Syntax::CurrentOf(cursor) => self.current_of(cursor, offset),
            Syntax::Operator { name, left: Some(left), right } => self.infix(name, left, right),
            Syntax::Operator { name, left: None, right } => self.prefix(name, right),
            Syntax::And(operands) => self.conditions("AND", operands).map(ExprKind::And).map(boolean),
            Syntax::Or(operands) => self.conditions("OR", operands).map(ExprKind::Or).map(boolean),
            Syntax::Not(operand) => self.condition("NOT", operand).map(|operand| negate_if(true, operand)),
            Syntax::Is { value, test: IsTest::Null, negated } => self.null_test(value, negated),
            Syntax::Is { value, test, negated } => self.truth_test(value, test, negated),
            Syntax::IsDistinct { left, right, negated } => self.distinct_test(left, right, negated, offset),
            Syntax::Between { value, low, high, symmetric, negated } => {
                self.between(value, [low, high], symmetric, negated, offset)
            }
            Syntax::InList { value, list, negated } => self.in_list(value, list, negated, offset),
            Syntax::QuantifiedArray { operator, left, array, all } => self.quantified_array(operator, left, array, all),
            Syntax::QuantifiedQuery { operator, left, query, all } => self.quantified_query(operator, left, query, all),
            Syntax::Subquery(query) => self.value_query(query, SubqueryKind::Scalar, offset),
            Syntax::ArrayOfQuery(query) => self.value_query(query, SubqueryKind::Array, offset),
            Syntax::Exists(query) => {
                self.subquery(query, offset).map(|bound| subquery(SubqueryKind::Exists, bound.query, Type::BOOL))
            }
            Syntax::Array(items) => self.array(items, None, offset),
            Syntax::Row(fields) => row(self.fields(fields)?, offset),
            Syntax::Subscript { value, subscripts } => self.subscript(value, subscripts),
            Syntax::Cast { value, to } => self.explicit_cast(value, to, offset),
            Syntax::Collate { value, collation } => self.collate(value, &ast::QualifiedName { offset, ..*collation }),
            Syntax::Call(call) => self.call(call),
            Syntax::Case { operand, arms, otherwise } => {
                self.without_sets("CASE", |binder| binder.case(operand, arms, otherwise, offset))
            }
            Syntax::Coalesce(args) => {
                self.without_sets("COALESCE", |binder| binder.of_common_type("COALESCE", args, ExprKind::Coalesce))
            }
            Syntax::Greatest(args) => {
                self.of_common_type("GREATEST", args, |args| ExprKind::MinMax { greatest: true, args })
            }
            Syntax::Least(args) => {
                self.of_common_type("LEAST", args, |args| ExprKind::MinMax { greatest: false, args })
            }
            Syntax::NullIf(left, right) => self.null_if(left, right, offset),
            Syntax::SessionValue { keyword, precision } => self.session_value(keyword, precision, offset),
            Syntax::Default => Err(error!(SYNTAX_ERROR, "DEFAULT is not allowed in this context").at(offset)),
            Syntax::Star(table) => self.whole_row(table, offset),
            Syntax::Field { value, field: Some(name) } => self.field(value, name),
            Syntax::Field { field: None, .. } => unsupported("row expansion via \"*\" in this place", offset),
            Syntax::NamedArgument { .. } => {
                Err(error!(SYNTAX_ERROR, "a named argument is not allowed here").at(offset))
            }
            Syntax::Json(json) if self.is_for_deparser => self.spelled_json(json, offset),
            Syntax::Json(json) => self.json(json, offset),
            Syntax::Grouping(args) => self.grouping_call(args, offset),
            Syntax::MergeAction => self.merge_action(offset),
        }
    }

    fn literal(&mut self, literal: Literal, offset: u32) -> Result<Expr> {
        let integer = |value| (Value::Int(value), if i32::try_from(value).is_ok() { Type::INT4 } else { Type::INT8 });
        let ((value, ty), token, negative) = match literal {
            Literal::Null => return Ok(Expr::null(Type::UNKNOWN)),
            Literal::Bool(value) => return Ok(Expr::bool(value)),
            Literal::BitString(text) => {
                let bits = Type::BIT.parse(text, self.host).map_err(|error| error.at(offset))?;
                return Ok(Expr::constant(bits, Type::BIT));
            }
            // The tree does not say whether a zero had a sign, so another number cannot take its place.
            Literal::Integer { value: 0, token } if token != offset => {
                return Ok(Expr::constant(Value::Int(0), Type::INT4));
            }
            Literal::Integer { value, token } => (integer(value), token, value < 0),
            Literal::String(text) => ((Value::text(text), Type::UNKNOWN), offset, false),
            Literal::Numeric { digits, negative, token } => {
                let signed = format!("{}{digits}", if negative { "-" } else { "" });
                let parse = |ty: Type| Ok((ty.def().parse(&signed, self.host)?, ty));
                // The least bigint has no positive twin, so its digits alone looked too large.
                let number = parse(Type::INT8).or_else(|_: base::Error| parse(Type::NUMERIC));
                (number.map_err(|error| error.at(offset))?, token, negative)
            }
        };
        Ok(self.parameterizer.lift(token, negative, value, ty))
    }

    fn prefix(&mut self, name: &QualifiedName, operand: &ast::Expr) -> Result<Expr> {
        let operand = self.operand(operand)?;
        Ok(self.operator(name, vec![operand])?.into_expr())
    }

    fn explicit_cast(&mut self, value: &ast::Expr, to: &ast::TypeName, offset: u32) -> Result<Expr> {
        let to = resolve_type(self.host, to)?;
        let value = match value.kind {
            Syntax::Array(items) => {
                let array = self.array(items, to.base().element(), value.offset)?;
                let as_vector = [functions::AS_OIDVECTOR, functions::AS_INT2VECTOR];
                let expr = match as_vector.into_iter().find(|cast| cast.result == to.base()) {
                    Some(cast) => {
                        call(cast, vec![array], cast.result).written_as(ir::source_form::Notation::ExplicitCast)
                    }
                    None => array,
                };
                Operand { expr, offset: value.offset }
            }
            _ => self.operand(value)?,
        };
        self.cast(value, to, offset)
    }

    fn of_common_type(&mut self, construct: &str, args: &[ast::Expr], kind: fn(Vec<Expr>) -> ExprKind) -> Result<Expr> {
        let args = self.operands(args)?;
        let (args, ty) = self.unify(construct, args)?;
        let kind = kind(args);
        if matches!(kind, ExprKind::MinMax { .. }) && !ty.def().is_ordered() {
            return Err(error!(UNDEFINED_FUNCTION, "could not identify a comparison function for type {ty}"));
        }
        Ok(Expr::new(kind, ty))
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        arms: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        offset: u32,
    ) -> Result<Expr> {
        let Some(operand) = operand else { return self.case_arms(None, arms, otherwise, offset) };
        let operand = self.operand(operand)?;
        let operand = Operand { offset: operand.offset, expr: self.unknown_as_text(operand)? };
        if self.is_for_deparser {
            // Only a value that is held is shown as the subject.
            let (column, value) = (self.column_for(&operand.expr, operand.expr.ty), operand.expr);
            let subject = Operand { expr: self.columns.read(column), offset: operand.offset };
            return self
                .case_arms(Some(&subject), arms, otherwise, offset)
                .map(|body| LetBindings(vec![(column, value)]).around(body).written_as(Notation::CaseOperand));
        }
        let is_row = matches!(operand.expr.kind, ExprKind::Row(_));
        let case =
            self.computing_once(operand, |binder, operand| binder.case_arms(Some(operand), arms, otherwise, offset))?;
        Ok(if !is_row && matches!(case.kind, ExprKind::Let { .. }) {
            case.written_as(Notation::CaseOperand)
        } else {
            case
        })
    }

    fn case_arms(
        &mut self,
        operand: Option<&Operand>,
        arms: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        offset: u32,
    ) -> Result<Expr> {
        // ELSE comes first, since the first result has the most say in the type.
        let mut conditions = Vec::new();
        let mut results = vec![Operand { expr: Expr::null(Type::UNKNOWN), offset }];
        for (when, then) in arms {
            let mut condition = self.operand(when)?;
            if let Some(operand) = operand {
                let equals = QualifiedName::bare("=", when.start().saturating_sub("WHEN ".len() as u32));
                condition.expr = self.compare(&equals, operand.clone(), condition.clone())?;
            }
            conditions.push(self.argument_of("CASE/WHEN", condition, Type::BOOL)?);
            results.push(self.operand(then)?);
        }
        if let Some(otherwise) = otherwise {
            results[0] = self.operand(otherwise)?;
        }
        let (mut results, ty) = self.unify("CASE", results)?;
        let otherwise = Box::new(results.remove(0));
        Ok(Expr::new(ExprKind::Case { arms: conditions.into_iter().zip(results).collect(), otherwise }, ty))
    }

    /// Binds a `body` that uses `value` several times.
    pub(crate) fn computing_once(
        &mut self,
        value: Operand,
        body: impl FnOnce(&mut Self, &Operand) -> Result<Expr>,
    ) -> Result<Expr> {
        let mut held = LetBindings::default();
        let expr = self.hold(value.expr, &mut held);
        body(self, &Operand { expr, offset: value.offset }).map(|body| held.around(body))
    }

    /// Returns a stand-in for `value` that is free to repeat. A row stays a row, to be compared field by field.
    pub(crate) fn hold(&mut self, value: Expr, held: &mut LetBindings) -> Expr {
        if matches!(value.strip_relabel().kind, ExprKind::Const(_) | ExprKind::Param(_) | ExprKind::Column(_)) {
            return value;
        }
        if let ExprKind::Row(fields) = value.kind {
            let fields = fields.into_iter().map(|field| self.hold(field, held));
            return Expr::new(ExprKind::Row(fields.collect()), value.ty);
        }
        let column = self.column_for(&value, value.ty);
        held.0.push((column, value));
        self.columns.read(column)
    }

    /// A column to hold `value`, or each of its elements.
    pub(crate) fn column_for(&mut self, value: &Expr, ty: Type) -> ColumnId {
        let Some(level) =
            self.levels.last_mut().filter(|level| level.clause.follows_grouping() || level.clause == Clause::GroupBy)
        else {
            return self.columns.add("", ty);
        };
        if let Some(&(_, column)) =
            level.shared.iter().find(|(held, column)| held == value && self.columns[*column].ty == ty)
        {
            return column;
        }
        let column = self.columns.add("", ty);
        level.shared.push((value.clone(), column));
        column
    }

    /// ARRAY[...]. `element` is the element type that a cast around it asks for.
    fn array(&mut self, items: &[ast::Expr], element: Option<Type>, offset: u32) -> Result<Expr> {
        base::stack::check()?;
        let item = |item: &ast::Expr| match item.kind {
            Syntax::Array(inner) => Ok(Operand { expr: self.array(inner, element, item.offset)?, offset: item.offset }),
            _ => self.operand(item),
        };
        let items = items.iter().map(item).collect::<Result<Vec<_>>>()?;
        let is_nested = items.iter().any(|item| item.ty().is_array());
        let (items, item_type) = match element {
            Some(element) => {
                let to = if is_nested { array_of(element)? } else { element };
                let cast = |item: Operand| {
                    let offset = item.offset;
                    self.cast(item, to, offset)
                };
                (items.into_iter().map(cast).collect::<Result<_>>()?, to)
            }
            None if items.is_empty() => {
                return Err(error!(INDETERMINATE_DATATYPE, "cannot determine type of empty array")
                    .hint("Explicitly cast to the desired type, for example ARRAY[]::integer[].")
                    .at(offset));
            }
            None => self.unify("ARRAY", items)?,
        };
        let ty = if is_nested { item_type } else { array_of(item_type).map_err(|error| error.at(offset))? };
        Ok(Expr::new(ExprKind::Array(items), ty))
    }

    pub(crate) fn subquery(&mut self, query: &ast::Query, offset: u32) -> Result<BoundQuery> {
        let place = match self.level().clause {
            Clause::Check => "check constraint",
            Clause::Default | Clause::ArgumentDefault => "DEFAULT expression",
            Clause::CopyFilter => "COPY FROM WHERE condition",
            Clause::Generation => "column generation expression",
            Clause::Transform => "transform expression",
            Clause::ExecuteParameter => "EXECUTE parameter",
            Clause::IndexExpression => "index expression",
            Clause::IndexPredicate => "index predicate",
            _ => return self.query(query),
        };
        Err(error!(FEATURE_NOT_SUPPORTED, "cannot use subquery in {place}").at(offset))
    }

    /// A subquery that yields one value, or an array of them.
    fn value_query(&mut self, query: &ast::Query, kind: SubqueryKind, offset: u32) -> Result<Expr> {
        let bound = self.subquery(query, offset)?;
        let [ir::OutputColumn { ty, .. }] = bound.output[..] else {
            return Err(error!(SYNTAX_ERROR, "subquery must return only one column").at(offset));
        };
        let ty = if kind == SubqueryKind::Array && !ty.is_array() { array_of(ty)? } else { ty };
        Ok(subquery(kind, bound.query, ty))
    }

    /// A subquery that yields one row: the record, and how to read each of its fields from a column that holds it.
    pub(crate) fn row_query(&mut self, query: &ast::Query, offset: u32) -> Result<(ComputedColumn, Vec<Operand>)> {
        let bound = self.subquery(query, offset)?;
        let ty = types::record_of(bound.output.iter().map(|column| (column.name.as_str(), column.ty)))?;
        let id = self.columns.add("", ty);
        let field = |(position, column): (usize, &ir::OutputColumn)| Operand {
            expr: Expr::new(ExprKind::Field { record: Box::new(Expr::column(id, ty)), position }, column.ty),
            offset,
        };
        let fields = bound.output.iter().enumerate().map(field).collect();
        Ok((ComputedColumn { id, expr: subquery(SubqueryKind::Row, bound.query, ty) }, fields))
    }

    fn truth_test(&mut self, value: &ast::Expr, test: IsTest, negated: bool) -> Result<Expr> {
        let construct = format!("IS {}{test:?}", if negated { "NOT " } else { "" }).to_uppercase();
        let value = Box::new(self.condition(&construct, value)?);
        let kind = if test == IsTest::Unknown {
            ExprKind::IsNull(value)
        } else {
            ExprKind::IsBool(value, test == IsTest::True)
        };
        let notation = if test == IsTest::Unknown { Notation::IsUnknown } else { Notation::Standard };
        Ok(negate_if(negated, boolean(kind).written_as(notation)))
    }

    /// A row is null if all of its fields are, and not null if none is.
    fn null_test(&mut self, value: &ast::Expr, negated: bool) -> Result<Expr> {
        let test = |value| negate_if(negated, boolean(ExprKind::IsNull(Box::new(value))));
        let value = self.expr(value)?;
        match value.kind {
            ExprKind::Row(fields) if !self.is_for_deparser => {
                Ok(Expr::conjunction(fields.into_iter().map(test).collect()).unwrap_or(Expr::bool(true)))
            }
            _ if value.ty.oid == oid::RECORD || value.ty.fields().is_some() => {
                Ok(crate::expr::call(if negated { NONE_NULL } else { ALL_NULL }, vec![value], Type::BOOL))
            }
            _ => Ok(test(value)),
        }
    }
}

fn row(fields: Vec<Operand>, offset: u32) -> Result<Expr> {
    if fields.len() > MAX_TARGETS {
        return Err(error!(TOO_MANY_COLUMNS, "ROW expressions can have at most {MAX_TARGETS} entries").at(offset));
    }
    let names: Vec<_> = (1..=fields.len()).map(|number| format!("f{number}")).collect();
    let ty = types::record_of(names.iter().map(String::as_str).zip(fields.iter().map(Operand::ty)))?;
    Ok(Expr::new(ExprKind::Row(fields.into_iter().map(|field| field.expr).collect()), ty))
}
