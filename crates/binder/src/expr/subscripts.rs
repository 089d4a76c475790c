//! Fields, subscripts and slices of values, to read and to assign to. PostgreSQL calls them "indirection".

use base::{Result, SqlState, error};
use catalog::{Address, Object};
use functions::{CastContext, special_forms};
use ir::source_form::Notation;
use ir::{Expr, ExprKind};
use syntax::ast::{self, Indirection, QualifiedName, Subscript};
use types::{MAX_DIMENSIONS, Type, oid};

use crate::expr::{call, integer};
use crate::names::scope::NamedColumn;
use crate::typing::coerce::{REWRITE_HINT, can_coerce};
use crate::{Binder, Operand};

/// The record's fields must be known.
pub(crate) fn field_at(record: &Expr, position: usize) -> Expr {
    match &record.strip_relabel().kind {
        ExprKind::Row(fields) => fields[position].clone(),
        _ => {
            let ty = record.ty.fields().expect("the caller has looked")[position].ty;
            Expr::new(ExprKind::Field { record: Box::new(record.clone()), position }, ty)
        }
    }
}

/// Resolved subscripts.
enum Access {
    Item(Vec<Expr>),
    Slice(Vec<[Option<Expr>; 2]>),
    /// The path into a `jsonb`. Each step is an integer or text.
    Json(Vec<Expr>),
    /// The key of an `hstore`.
    Key(Expr),
}

impl Access {
    fn result(&self, container: Type) -> Type {
        match self {
            Access::Item(_) => container.element().expect("it is an array"),
            Access::Key(_) => Type::TEXT,
            Access::Slice(_) => as_plain_array(container),
            _ => container,
        }
    }
}

/// A part of an `oidvector` or an `int2vector` is an ordinary array.
pub(crate) fn as_plain_array(ty: Type) -> Type {
    match ty.oid {
        oid::OIDVECTOR => Type::OID_ARRAY,
        oid::INT2VECTOR => Type::INT2_ARRAY,
        _ => ty,
    }
}

impl Binder<'_> {
    /// `(value).name`, which may also mean `name(value)`.
    pub(crate) fn field(&mut self, value: &ast::Expr, name: &str) -> Result<Expr> {
        let value = self.operand(value)?;
        let (ty, offset) = (value.ty(), value.offset);
        if let Some(field) = self.known_field(&value.expr, name) {
            return Ok(field);
        }
        self.call_as_field(name, value)?.ok_or_else(|| {
            match ty.fields() {
                _ if ty.oid == oid::RECORD => {
                    error!(UNDEFINED_COLUMN, "could not identify column \"{name}\" in record data type")
                }
                Some(_) => error!(UNDEFINED_COLUMN, "column \"{name}\" not found in data type {ty}"),
                None => error!(
                    WRONG_OBJECT_TYPE,
                    "column notation .{name} applied to type {ty}, which is not a composite type"
                ),
            }
            .at(offset)
        })
    }

    pub(crate) fn known_field(&mut self, record: &Expr, name: &str) -> Option<Expr> {
        let position = self.known_fields(record.ty)?.into_iter().find(|(known, _)| known == name)?.1?;
        Some(self.used_field(record, position))
    }

    /// A stored expression depends on the attributes that it reads.
    fn used_field(&mut self, record: &Expr, field: usize) -> Expr {
        let address = match self.host.catalog().containing_object(record.ty.base().oid) {
            Some(Object::Table(table)) => table.live_columns().nth(field).map(|(at, _)| Address::column(table.oid, at)),
            _ => None,
        };
        if let Some(address) = address {
            self.host.lookup_mode().note_use(address);
        }
        if self.is_for_deparser && !matches!(record.notation, Notation::WholeRow(_)) {
            let ty = record.ty.fields().expect("the caller has looked")[field].ty;
            return Expr::new(ExprKind::Field { record: Box::new(record.clone()), position: field }, ty);
        }
        field_at(record, field)
    }

    /// Binds `value.name` as `name(value)`. `None` if no function of that name takes the value.
    pub(crate) fn call_as_field(&mut self, name: &str, value: Operand) -> Result<Option<Expr>> {
        let name = QualifiedName::bare(name, value.offset);
        let stand_in = [ast::Expr { kind: ast::ExprKind::Default, offset: value.offset }];
        match self.call_with(&ast::Call::plain(name, &stand_in), |_| Ok(vec![value])) {
            Err(error) if error.code == SqlState::UNDEFINED_FUNCTION => Ok(None),
            bound => bound.map(Some),
        }
    }

    /// The columns that `table.*` or `(value).*` stands for. `None` for any other expression.
    pub(crate) fn expansion(&mut self, expr: &ast::Expr) -> Result<Option<Vec<NamedColumn>>> {
        let record = match expr.kind {
            ast::ExprKind::Star(table) => return self.star(table, expr.offset).map(Some),
            ast::ExprKind::Field { value, field: None } => self.operand(value)?.expr,
            _ => return Ok(None),
        };
        self.fields_as_columns(&record).map(Some).ok_or_else(|| match record.ty {
            Type { oid: oid::RECORD, .. } => error!(WRONG_OBJECT_TYPE, "record type has not been registered"),
            ty => error!(WRONG_OBJECT_TYPE, "type {ty} is not composite"),
        })
    }

    pub(crate) fn fields_as_columns(&mut self, record: &Expr) -> Option<Vec<NamedColumn>> {
        let fields = self.known_fields(record.ty)?;
        let column = |(name, position): (String, Option<usize>)| {
            Some(NamedColumn { name, expr: self.used_field(record, position?), origin: None })
        };
        Some(fields.into_iter().filter_map(column).collect())
    }

    pub(crate) fn subscript(&mut self, container: &ast::Expr, subscripts: &[Subscript]) -> Result<Expr> {
        let container = self.operand(container)?;
        self.subscripted(container, subscripts)
    }

    pub(crate) fn subscripted(&mut self, Operand { expr, offset }: Operand, subscripts: &[Subscript]) -> Result<Expr> {
        let is_name = matches!((expr.ty.base().oid, subscripts), (oid::NAME, [Subscript::Index(_)]));
        let access = self.access(if is_name { Type::TEXT_ARRAY } else { expr.ty.base() }, subscripts, offset)?;
        let ty = if is_name { Type::CHAR } else { access.result(expr.ty.base()) };
        let shown = |expr, steps: Vec<Expr>| {
            let subscripts = steps.into_iter().map(ir::Subscript::Index).collect();
            Ok(Expr::new(ExprKind::Subscript { array: Box::new(expr), subscripts }, ty))
        };
        match access {
            // A tree that is only deparsed keeps its subscripts, even on a value that is no array.
            Access::Item(steps) | Access::Json(steps) if self.is_for_deparser => shown(expr, steps),
            Access::Key(key) if self.is_for_deparser => shown(expr, vec![key]),
            Access::Item(index) if is_name => {
                Ok(call(special_forms::BYTE_OF_NAME, [expr].into_iter().chain(index).collect(), ty))
            }
            access => self.read_part(expr, &access),
        }
    }

    fn access(&mut self, container: Type, subscripts: &[Subscript], offset: u32) -> Result<Access> {
        if container.oid == oid::JSONB {
            return subscripts
                .iter()
                .map(|each| self.json_subscript(each, offset))
                .collect::<Result<_>>()
                .map(Access::Json);
        } else if container.oid == oid::HSTORE {
            let [Subscript::Index(key)] = subscripts else {
                return Err(error!(FEATURE_NOT_SUPPORTED, "hstore allows only one subscript").at(offset));
            };
            let key = self.operand(key)?;
            let mistyped = |_| error!(DATATYPE_MISMATCH, "hstore subscript must have type text");
            return self.coerce_or(key, Type::TEXT, CastContext::Assignment, mistyped).map(Access::Key);
        } else if container.element().is_none() {
            let message = format!("cannot subscript type {container} because it does not support subscripting");
            return Err(error!(DATATYPE_MISMATCH, "{message}").at(offset));
        } else if subscripts.len() > MAX_DIMENSIONS {
            let count = subscripts.len();
            return Err(error!(
                PROGRAM_LIMIT_EXCEEDED,
                "number of array dimensions ({count}) exceeds the maximum allowed ({MAX_DIMENSIONS})"
            ));
        }
        let mut bound = |expr: Option<&ast::Expr>| {
            let refusal = |_| error!(DATATYPE_MISMATCH, "array subscript must have type integer");
            let value = expr.map(|expr| self.operand(expr)).transpose()?;
            value.map(|value| self.coerce_or(value, Type::INT4, CastContext::Assignment, refusal)).transpose()
        };
        let bounds = subscripts.iter().map(|subscript| match subscript {
            Subscript::Index(upper) => Ok([Some(integer(1)), bound(Some(upper))?]),
            Subscript::Slice(lower, upper) => Ok([bound(lower.as_ref())?, bound(upper.as_ref())?]),
        });
        let bounds: Vec<_> = bounds.collect::<Result<_>>()?;
        Ok(match subscripts.iter().any(|subscript| matches!(subscript, Subscript::Slice(..))) {
            true => Access::Slice(bounds),
            false => Access::Item(bounds.into_iter().filter_map(|[_, index]| index).collect()),
        })
    }

    fn json_subscript(&mut self, subscript: &Subscript, offset: u32) -> Result<Expr> {
        let Subscript::Index(subscript) = subscript else {
            return Err(error!(DATATYPE_MISMATCH, "jsonb subscript does not support slices").at(offset));
        };
        let value = self.operand(subscript)?;
        let is_index = !value.is_unknown() && can_coerce(value.ty(), Type::INT4, CastContext::Implicit);
        self.coerce_or(value, if is_index { Type::INT4 } else { Type::TEXT }, CastContext::Implicit, |from| {
            error!(DATATYPE_MISMATCH, "subscript type {from} is not supported")
                .hint("jsonb subscript must be coercible to either integer or text.")
        })
    }

    fn read_part(&mut self, container: Expr, access: &Access) -> Result<Expr> {
        let ty = access.result(container.ty.base());
        let subscripts = match access {
            Access::Item(indexes) => indexes.iter().cloned().map(ir::Subscript::Index).collect(),
            Access::Slice(bounds) => {
                bounds.iter().cloned().map(|[lower, upper]| ir::Subscript::Slice(lower, upper)).collect()
            }
            Access::Key(key) => return Ok(call(functions::functions("fetchval")[0], vec![container, key.clone()], ty)),
            Access::Json(steps) => {
                let as_text = |step: &Expr| self.cast(Operand { expr: step.clone(), offset: 0 }, Type::TEXT, 0);
                let path =
                    Expr::new(ExprKind::Array(steps.iter().map(as_text).collect::<Result<_>>()?), Type::TEXT_ARRAY);
                return Ok(call(functions::functions("jsonb_extract_path")[0], vec![container, path], ty));
            }
        };
        Ok(Expr::new(ExprKind::Subscript { array: Box::new(container), subscripts }, ty))
    }

    /// `old`, with `new` at the end of `path`. It has the base type of `old`: domains are the caller's to check.
    pub(crate) fn with_part(&mut self, old: Expr, name: &str, path: &[Indirection], new: Operand) -> Result<Expr> {
        base::stack::check()?;
        let (ty, offset) = (old.ty.base(), new.offset);
        if as_plain_array(ty) != ty {
            return Err(error!(CANNOT_COERCE, "cannot cast type {} to {ty}", as_plain_array(ty)).at(offset));
        }
        self.computing_once(Operand { expr: old, offset }, |binder, Operand { expr: old, .. }| {
            if let [Indirection::Field(field), rest @ ..] = path {
                let position =
                    field_to_assign(ty, binder.known_fields(ty), name, field).map_err(|error| error.at(offset))?;
                let part = binder.used_field(old, position);
                let new = binder.new_part(part, field, rest, new)?;
                return Ok(call(special_forms::SET_FIELD, vec![old.clone(), new, integer(position as i64)], ty));
            }
            let leading =
                path.iter().map_while(|step| if let Indirection::Subscript(each) = step { Some(*each) } else { None });
            let subscripts: Vec<_> = leading.collect();
            let access = binder.access(ty, &subscripts, offset)?;
            let part = binder.read_part(old.clone(), &access)?;
            let new = binder.new_part(part, name, &path[subscripts.len()..], new)?;
            let (function, subscripts) = match access {
                Access::Item(indexes) => (special_forms::SET_ITEM, indexes),
                Access::Json(steps) => (json::ASSIGN, steps),
                Access::Key(key) => (special_forms::SET_KEY, vec![key]),
                Access::Slice(bounds) => {
                    let bounds = bounds.into_iter().flatten();
                    (
                        special_forms::SET_SLICE,
                        bounds.map(|bound| bound.unwrap_or(integer(special_forms::OMITTED_BOUND))).collect(),
                    )
                }
            };
            Ok(call(function, [old.clone(), new].into_iter().chain(subscripts).collect(), ty))
        })
    }

    fn new_part(&mut self, old: Expr, name: &str, path: &[Indirection], new: Operand) -> Result<Expr> {
        if !path.is_empty() {
            return self.with_part(old, name, path, new);
        }
        self.coerce_or(new, old.ty, CastContext::Assignment, |from| {
            error!(
                DATATYPE_MISMATCH,
                "assignment to a part of \"{name}\" requires type {} but expression is of type {from}", old.ty
            )
            .hint(REWRITE_HINT)
        })
    }
}

fn field_to_assign(ty: Type, fields: Option<Vec<(String, Option<usize>)>>, column: &str, field: &str) -> Result<usize> {
    let refusal = format!("cannot assign to field \"{field}\" of column \"{column}\" because");
    let fields = fields.ok_or_else(|| error!(DATATYPE_MISMATCH, "{refusal} its type {ty} is not a composite type"))?;
    let position = fields.into_iter().find(|(name, _)| name == field).and_then(|(_, position)| position);
    position.ok_or_else(|| error!(UNDEFINED_COLUMN, "{refusal} there is no such column in data type {ty}"))
}
