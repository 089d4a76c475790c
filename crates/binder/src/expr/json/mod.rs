//! SQL/JSON's constructors and its predicate, as calls of builtins.

mod query;
mod table;
mod templates;

use ::json::sql_json;
use base::{Result, error};
use functions::CastContext;
use ir::{Expr, ExprKind, SubqueryKind};
use syntax::ast::{self, Json, JsonFormat, JsonInput, JsonOutput, QualifiedName};
use types::{Type, TypeCategory, Value, oid};

use crate::expr::call;
use crate::expr::subquery;
use crate::names::resolve_type;
use crate::typing::coerce::cannot_cast;
use crate::{Binder, Operand};

fn is_json(ty: Type) -> bool {
    matches!(ty.base().oid, oid::JSON | oid::JSONB)
}

/// Whether a JSON_TABLE column of this type takes a whole JSON value, as JSON_QUERY gives it, and not a scalar.
fn is_structured(ty: Type) -> bool {
    is_json(ty) || ty.base().element().is_some() || ty.fields().is_some()
}

fn is_string(ty: Type) -> bool {
    ty.def().category == TypeCategory::String
}

fn text(text: &str) -> Expr {
    Expr::constant(Value::text(text), Type::TEXT)
}

/// What a constructor returns if it is not told.
fn natural_type(mut inputs: impl Iterator<Item = Type>) -> Type {
    if inputs.any(|ty| ty.oid == oid::JSONB) { Type::JSONB } else { Type::JSON }
}

/// Bytes as text. Anything else stays as it is.
fn decoded(value: Operand) -> Operand {
    if value.ty().base().oid != oid::BYTEA {
        return value;
    }
    Operand { expr: call(sql_json::FROM_UTF8, vec![value.expr], Type::TEXT), ..value }
}

impl Binder<'_> {
    pub(crate) fn json(&mut self, json: &Json, offset: u32) -> Result<Expr> {
        match *json {
            Json::Construct { is_object, entries, absent_on_null, unique_keys, returning, aggregate } => {
                let wanted = self.json_output(returning)?;
                let made = wanted.filter(|ty| ty.oid == oid::JSONB).unwrap_or(Type::JSON);
                let mut natural = Type::JSON;
                let mut inputs = |binder: &mut Self| {
                    let inputs = entries.iter().map(|entry| binder.json_entry(entry)).collect::<Result<Vec<_>>>()?;
                    natural = natural_type(inputs.iter().map(Operand::ty));
                    Ok(inputs)
                };
                let expr = if let Some(clauses) = aggregate {
                    let parts =
                        [(is_object, "_object"), (true, "_agg"), (unique_keys, "_unique"), (absent_on_null, "_strict")];
                    let name = parts.iter().filter(|part| part.0).fold(made.to_string(), |name, part| name + part.1);
                    self.call_with(&ast::Call { name: QualifiedName::builtin(&name, offset), ..*clauses }, inputs)?
                } else {
                    let options = [absent_on_null].into_iter().chain(is_object.then_some(unique_keys)).map(Expr::bool);
                    let args = options.chain(inputs(self)?.into_iter().map(|input| input.expr)).collect();
                    call(if is_object { sql_json::OBJECT } else { sql_json::ARRAY }, args, made)
                };
                self.json_returned(Operand { expr, offset }, wanted.unwrap_or(natural))
            }
            Json::ArrayOfQuery { rows, format, returning } => {
                let bound = self.subquery(rows, offset)?;
                let Some([column]) = bound.output[0].ty.fields() else {
                    return Err(error!(SYNTAX_ERROR, "subquery must return only one column").at(offset));
                };
                if format != JsonFormat::Unspecified && !is_json(column.ty) {
                    return crate::unsupported("FORMAT JSON after a query that returns no JSON", offset);
                }
                let wanted = self.json_output(returning)?.unwrap_or(natural_type([column.ty].into_iter()));
                let rows = subquery(SubqueryKind::Array, bound.query, Type::RECORD_ARRAY);
                self.json_returned(
                    Operand { expr: call(sql_json::ARRAY_OF_ROWS, vec![rows], Type::JSON), offset },
                    wanted,
                )
            }
            Json::Parse { input, unique_keys } => {
                let value = self.json_operand(&input.expr)?;
                if unique_keys && !is_string(value.ty()) && value.ty().oid != oid::BYTEA {
                    return Err(error!(DATATYPE_MISMATCH, "cannot use non-string types with WITH UNIQUE KEYS clause")
                        .at(offset));
                }
                let json = self.read_as_json(value, input.format, Type::JSON)?;
                Ok(if unique_keys { call(sql_json::UNIQUE, vec![json], Type::JSON) } else { json })
            }
            Json::Scalar(value) => Ok(call(sql_json::SCALAR, vec![self.json_operand(&value)?.expr], Type::JSON)),
            Json::Serialize { input, returning } => {
                let value = self.json_operand(&input.expr)?;
                let wanted = self.json_output(returning)?.unwrap_or(Type::TEXT);
                if !is_string(wanted) && wanted.oid != oid::BYTEA {
                    return Err(error!(
                        DATATYPE_MISMATCH,
                        "cannot use type {wanted} in RETURNING clause of JSON_SERIALIZE()"
                    ));
                }
                let expr = self.formatted(value, input.format)?;
                self.json_returned(Operand { expr, offset }, wanted)
            }
            Json::Is { value, kind, unique_keys } => {
                let value = self.json_operand(&value)?;
                let value = match value.ty().base() {
                    ty if is_json(ty) => value.expr,
                    ty if is_string(ty) || ty.oid == oid::BYTEA => decoded(value).expr,
                    ty => return Err(error!(DATATYPE_MISMATCH, "cannot use type {ty} in IS JSON predicate").at(offset)),
                };
                Ok(call(sql_json::IS_JSON, vec![value, text(kind), Expr::bool(unique_keys)], Type::BOOL))
            }
            Json::Query { ref source, ref query } => self.json_query(source, query, offset),
        }
    }

    fn json_operand(&mut self, expr: &ast::Expr) -> Result<Operand> {
        let value = self.operand(expr)?;
        Ok(Operand { offset: value.offset, expr: self.unknown_as_text(value)? })
    }

    /// A value of any type, which FORMAT JSON says is JSON already.
    fn json_entry(&mut self, input: &JsonInput) -> Result<Operand> {
        let value = self.json_operand(&input.expr)?;
        match input.format {
            JsonFormat::Unspecified => Ok(value),
            format => Ok(Operand { offset: value.offset, expr: self.formatted(value, format)? }),
        }
    }

    fn formatted(&mut self, value: Operand, format: JsonFormat) -> Result<Expr> {
        let ty = value.ty().base();
        if !is_json(ty) && !is_string(ty) && ty.oid != oid::BYTEA {
            return Err(
                error!(DATATYPE_MISMATCH, "cannot use non-string types with FORMAT JSON clause").at(value.offset)
            );
        }
        self.read_as_json(value, format, natural_type([ty].into_iter()))
    }

    fn read_as_json(&mut self, value: Operand, format: JsonFormat, to: Type) -> Result<Expr> {
        let offset = value.offset;
        match format {
            JsonFormat::Encoded { .. } if value.ty().oid != oid::BYTEA => {
                Err(error!(DATATYPE_MISMATCH, "JSON ENCODING clause is only allowed for bytea input type").at(offset))
            }
            JsonFormat::Encoded { is_utf8: false } => crate::unsupported("a JSON encoding other than UTF8", offset),
            _ => self.cast(decoded(value), to, offset),
        }
    }

    fn json_output(&mut self, output: Option<JsonOutput>) -> Result<Option<Type>> {
        let Some(JsonOutput { ty: name, format }) = output else { return Ok(None) };
        let ty = resolve_type(self.host, &name)?;
        let problem = match format {
            _ if ty.def().category == TypeCategory::Pseudo => {
                "returning pseudo-types is not supported in SQL/JSON functions"
            }
            JsonFormat::Encoded { .. } if ty.oid != oid::BYTEA => "cannot set JSON encoding for non-bytea output types",
            JsonFormat::Encoded { is_utf8: false } => "unsupported JSON encoding",
            _ => return Ok(Some(ty)),
        };
        Err(error!(FEATURE_NOT_SUPPORTED, "{problem}").at(name.name.offset))
    }

    fn json_returned(&mut self, json: Operand, to: Type) -> Result<Expr> {
        if to.base().oid != oid::BYTEA {
            return self.coerce_or(json, to, CastContext::Assignment, |from| cannot_cast(from, to));
        }
        let text = Expr::new(ExprKind::CastViaText(Box::new(json.expr)), Type::TEXT);
        self.coerce(Operand { expr: call(sql_json::TO_UTF8, vec![text], Type::BYTEA), ..json }, to)
    }
}
