//! Comparisons: of values, of rows, and against lists, arrays and subqueries.

use base::{Result, error};
use functions::{CastContext, Function};
use ir::source_form::Notation;
use ir::{Expr, ExprKind, Quantifier, SubqueryKind};
use syntax::ast::{self, QualifiedName};
use types::{Type, oid};

use crate::expr::calls::Resolved;
use crate::expr::{LetBindings, boolean, negate_if, subquery};
use crate::query::group::columns_read;
use crate::typing::coerce::{array_of, can_coerce, common_type};
use crate::typing::collate;
use crate::typing::overload::Candidate;
use crate::{Binder, Operand};

fn quantifier(all: bool) -> Quantifier {
    if all { Quantifier::All } else { Quantifier::Any }
}

/// Joins conditions with AND if `all` must hold, and else with OR.
fn combine(all: bool, mut conditions: Vec<Expr>) -> Expr {
    match conditions.len() {
        0 => Expr::bool(all),
        1 => conditions.remove(0),
        _ => boolean(if all { ExprKind::And(conditions) } else { ExprKind::Or(conditions) }),
    }
}

fn is_row(value: &Operand) -> bool {
    matches!(value.expr.kind, ExprKind::Row(_))
}

/// The fields of a row constructor. Any other value is its own one field.
fn into_fields(value: Operand) -> Vec<Operand> {
    match value.expr.kind {
        ExprKind::Row(fields) => fields.into_iter().map(|expr| Operand { expr, offset: value.offset }).collect(),
        _ => vec![value],
    }
}

fn pair_up(left: Vec<Operand>, right: Vec<Operand>, offset: u32) -> Result<Vec<Vec<Operand>>> {
    if left.len() != right.len() {
        return Err(error!(SYNTAX_ERROR, "unequal number of entries in row expressions").at(offset));
    }
    Ok(left.into_iter().zip(right).map(|(left, right)| vec![left, right]).collect())
}

fn require_same_width(row: &[Operand], subquery: &[Operand], offset: u32) -> Result<()> {
    if row.len() == subquery.len() {
        return Ok(());
    }
    let amount = if row.len() < subquery.len() { "many" } else { "few" };
    Err(error!(SYNTAX_ERROR, "subquery has too {amount} columns").at(offset))
}

impl Binder<'_> {
    pub(crate) fn infix(&mut self, name: &QualifiedName, left: &ast::Expr, right: &ast::Expr) -> Result<Expr> {
        if let (ast::ExprKind::Row(fields), ast::ExprKind::Subquery(query)) = (left.kind, right.kind) {
            let (left, (row, right)) = (self.fields(fields)?, self.row_query(query, right.offset)?);
            require_same_width(&left, &right, name.offset)?;
            let (value, body) = (Box::new(row.expr), Box::new(self.compare_rows(name, left, right)?));
            return Ok(boolean(ExprKind::Let { column: row.id, value, body }));
        }
        if let Some(value) = self.compared_with_null(name, left, right)? {
            return self.null_test(value, false);
        }
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        self.compare(name, left, right)
    }

    /// The `x` of `x = NULL`, if `transform_null_equals` makes that `x IS NULL`. Stored SQL never depends on the setting.
    fn compared_with_null<'e>(
        &mut self,
        name: &QualifiedName,
        left: &'e ast::Expr<'e>,
        right: &'e ast::Expr<'e>,
    ) -> Result<Option<&'e ast::Expr<'e>>> {
        let value = match (left.kind, right.kind) {
            (_, ast::ExprKind::Literal(ast::Literal::Null)) => left,
            (ast::ExprKind::Literal(ast::Literal::Null), _) => right,
            _ => return Ok(None),
        };
        if name.name != "="
            || name.schema.is_some()
            || self.host.setting("transform_null_equals").as_deref() != Some("on")
        {
            return Ok(None);
        }
        match self.host.lookup_mode() {
            crate::LookupMode::Normal => Ok(Some(value)),
            crate::LookupMode::Recording(_) => {
                Err(base::Error::unsupported("storing \"= NULL\" under transform_null_equals").hint("Write IS NULL."))
            }
            _ => Ok(None),
        }
    }

    /// Applies any infix operator.
    pub(crate) fn compare(&mut self, name: &QualifiedName, left: Operand, right: Operand) -> Result<Expr> {
        if is_row(&left) && is_row(&right) {
            return self.compare_rows(name, into_fields(left), into_fields(right));
        }
        Ok(self.operator(name, vec![left, right])?.into_expr())
    }

    fn compare_rows(&mut self, name: &QualifiedName, left: Vec<Operand>, right: Vec<Operand>) -> Result<Expr> {
        let mut pairs = pair_up(left, right, name.offset)?;
        let Some(last) = pairs.pop() else {
            return Err(error!(FEATURE_NOT_SUPPORTED, "cannot compare rows of zero length").at(name.offset));
        };
        let mut held = LetBindings::default();
        if matches!(name.name, "<" | "<=" | ">" | ">=") {
            for field in pairs.iter_mut().flatten() {
                field.expr = self.hold(std::mem::replace(&mut field.expr, Expr::bool(false)), &mut held);
            }
        }
        let mut test = |symbol, pair| {
            let test = self.operator(&QualifiedName { name: symbol, ..*name }, pair)?.into_expr();
            if test.ty.oid != oid::BOOL {
                let message = format!("row comparison operator must yield type boolean, not type {}", test.ty);
                return Err(error!(DATATYPE_MISMATCH, "{message}").at(name.offset));
            }
            Ok(test)
        };
        match name.name {
            "<" | "<=" | ">" | ">=" => {
                // The first pair that is not equal decides.
                let mut arms = Vec::new();
                for pair in pairs {
                    let differs = negate_if(true, boolean(ExprKind::IsBool(Box::new(test("=", pair.clone())?), true)));
                    arms.push((differs, test(&name.name[..1], pair)?));
                }
                let otherwise = test(name.name, last)?;
                Ok(if arms.is_empty() {
                    otherwise
                } else {
                    held.around(
                        boolean(ExprKind::Case { arms, otherwise: Box::new(otherwise) })
                            .written_as(Notation::RowComparison),
                    )
                })
            }
            symbol if matches!(symbol, "=" | "<>") || pairs.is_empty() => {
                let tests = pairs.into_iter().chain([last]).map(|pair| test(symbol, pair));
                Ok(combine(symbol == "=", tests.collect::<Result<_>>()?))
            }
            symbol => Err(error!(
                FEATURE_NOT_SUPPORTED,
                "could not determine interpretation of row comparison operator {symbol}"
            )
            .at(name.offset)),
        }
    }

    fn equality(&mut self, pair: Vec<Operand>, offset: u32) -> Result<(&'static Function, Box<[Expr; 2]>)> {
        let Resolved { function, args, .. } = self.operator(&QualifiedName::bare("=", offset), pair)?;
        Ok((function, args.try_into().expect("an infix operator has two arguments")))
    }

    pub(crate) fn null_if(&mut self, left: &ast::Expr, right: &ast::Expr, offset: u32) -> Result<Expr> {
        let pair = vec![self.operand(left)?, self.operand(right)?];
        let (equals, args) = self.equality(pair, offset)?;
        let ty = args[0].ty;
        Ok(Expr::new(ExprKind::NullIf { equals, args }, ty))
    }

    pub(crate) fn distinct_test(
        &mut self,
        left: &ast::Expr,
        right: &ast::Expr,
        negated: bool,
        offset: u32,
    ) -> Result<Expr> {
        let is_null = |expr: &ast::Expr| expr.kind == ast::ExprKind::Literal(ast::Literal::Null);
        if is_null(left) || is_null(right) {
            let value = self.operand(if is_null(left) { right } else { left })?;
            return Ok(negate_if(!negated, boolean(ExprKind::IsNull(Box::new(value.expr)))));
        }
        let (left, right) = (self.operand(left)?, self.operand(right)?);
        let pairs = match is_row(&left) && is_row(&right) {
            true => pair_up(into_fields(left), into_fields(right), offset)?,
            false => vec![vec![left, right]],
        };
        let differs =
            |pair| self.equality(pair, offset).map(|(equals, args)| boolean(ExprKind::IsDistinct { equals, args }));
        Ok(negate_if(negated, combine(false, pairs.into_iter().map(differs).collect::<Result<_>>()?)))
    }

    pub(crate) fn between(
        &mut self,
        value: &ast::Expr,
        [low, high]: [&ast::Expr; 2],
        symmetric: bool,
        negated: bool,
        offset: u32,
    ) -> Result<Expr> {
        let value = self.operand(value)?;
        let low = self.operand(low)?;
        let high = self.operand(high)?;
        let [against_low, against_high] =
            if negated { ["<", ">"] } else { [">=", "<="] }.map(|s| QualifiedName::bare(s, offset));
        self.computing_once(value, |binder, value| {
            let within = |binder: &mut Self, low, high| {
                let low = binder.compare(&against_low, value.clone(), low)?;
                Ok(combine(!negated, vec![low, binder.compare(&against_high, value.clone(), high)?]))
            };
            if !symmetric {
                return within(binder, low, high);
            }
            binder.computing_once(low, |binder, low| {
                binder.computing_once(high, |binder, high| {
                    let forwards = within(binder, low.clone(), high.clone())?;
                    Ok(combine(negated, vec![forwards, within(binder, high.clone(), low.clone())?]))
                })
            })
        })
    }

    /// The items that read no column become one array, if they have a common type. The rest are compared one by one.
    pub(crate) fn in_list(
        &mut self,
        value: &ast::Expr,
        list: &[ast::Expr],
        negated: bool,
        offset: u32,
    ) -> Result<Expr> {
        let name = QualifiedName::bare(if negated { "<>" } else { "=" }, offset);
        let mut value = self.operand(value)?;
        let (mut fixed, mut others) = (Vec::new(), Vec::new());
        for item in self.operands(list)? {
            if columns_read(&item.expr)?.is_empty() { &mut fixed } else { &mut others }.push(item);
        }
        if fixed.len() > 1 && others.is_empty() {
            self.keep_collations(None, [&mut value].into_iter().chain(&mut fixed).map(|it| &mut it.expr))?;
        }
        let types = || [&value].into_iter().chain(&fixed).map(Operand::ty_to_resolve);
        let element = common_type(types()).ok().map(|ty| ty.without_typmod()).filter(|ty| {
            fixed.len() > 1 && ty.oid != oid::RECORD && types().all(|from| can_coerce(from, *ty, CastContext::Implicit))
        });
        let mut array = None;
        if let Some((element, ty)) = element.and_then(|element| Some((element, element.array()?))) {
            let ty = match collate::derive(fixed.iter().map(|item| &item.expr)) {
                Ok(explicit @ types::Derivation::Explicit(_)) => ty.collated(explicit)?,
                // Format 1 did not check this.
                Err(conflict) if !self.has_old_collations() => return Err(conflict),
                _ => ty,
            };
            let items = fixed.drain(..).map(|item| self.coerce(item, element)).collect::<Result<_>>()?;
            array = Some(Operand { expr: Expr::new(ExprKind::Array(items), ty), offset });
        }
        others.append(&mut fixed);
        others.sort_by_key(|item| item.offset);
        let uses = others.len() + usize::from(array.is_some());
        let tests = |binder: &mut Self, value: &Operand| {
            let mut tests =
                Vec::from_iter(array.map(|array| binder.quantify(&name, value.clone(), array, negated)).transpose()?);
            for item in others {
                tests.push(binder.compare(&name, value.clone(), item)?);
            }
            Ok(combine(negated, tests))
        };
        if uses == 1 { tests(self, &value) } else { self.computing_once(value, tests) }
    }

    pub(crate) fn quantified_array(
        &mut self,
        name: &QualifiedName,
        left: &ast::Expr,
        array: &ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        let (left, array) = (self.operand(left)?, self.operand(array)?);
        self.quantify(name, left, array, all)
    }

    pub(crate) fn quantify(&mut self, name: &QualifiedName, left: Operand, array: Operand, all: bool) -> Result<Expr> {
        let requires = |what| error!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires {what}").at(name.offset);
        let element =
            if array.ty_to_resolve().oid == oid::UNKNOWN { Some(Type::UNKNOWN) } else { array.ty().base().element() };
        let types = [
            left.ty_to_resolve().without_typmod(),
            element.ok_or_else(|| requires("array on right side"))?.without_typmod(),
        ];
        let operator = self.find_operator(name, &types)?;
        let (taken, result) = Candidate::plain(operator).signature(&types)?;
        if result.oid != oid::BOOL {
            return Err(requires("operator to yield boolean"));
        }
        let mut left = Box::new(self.coerce(left, taken[0])?);
        let mut array = Box::new(self.coerce(array, array_of(taken[1]).map_err(|error| error.at(name.offset))?)?);
        self.keep_collations(Some(operator), [&mut *left, &mut *array])?;
        let derived = collate::derive([&*left, &*array])?;
        let operator = collate::variant(operator, derived, left.ty)?;
        let left = Box::new(collate::under(derived, *left)?);
        Ok(boolean(ExprKind::Quantified { operator, quantifier: quantifier(all), left, array }))
    }

    pub(crate) fn quantified_query(
        &mut self,
        name: &QualifiedName,
        left: &ast::Expr,
        query: &ast::Query,
        all: bool,
    ) -> Result<Expr> {
        let offset = name.offset;
        let query = self.subquery(query, offset)?.query;
        let left = into_fields(self.operand(left)?);
        let right: Vec<_> = query.output.iter().map(|&id| Operand { expr: self.columns.read(id), offset }).collect();
        require_same_width(&left, &right, offset)?;
        let test = self.compare_rows(name, left, right)?;
        Ok(subquery(SubqueryKind::Quantified { quantifier: quantifier(all), test }, query, Type::BOOL))
    }
}
