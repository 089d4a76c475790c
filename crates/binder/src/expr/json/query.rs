//! JSON_EXISTS, JSON_VALUE and JSON_QUERY.

use ::json::sql_json::{self, JsonQueryKind, JsonQueryOptions, JsonQueryStatus};
use base::{Result, error};
use functions::CastContext;
use ir::{Expr, ExprKind};
use syntax::ast::{
    self, JsonBehavior, JsonFormat, JsonFunction, JsonInput, JsonQuery, JsonSource, JsonWrapper, QualifiedName,
};
use types::Type;

use super::is_string;
use crate::expr::subscripts::field_at;
use crate::expr::{call, integer};
use crate::{Binder, Operand};

pub(super) struct Arguments {
    pub document: Expr,
    pub path: Expr,
    /// A record of the PASSING values.
    pub passing: Expr,
}

fn yields(query: &JsonQuery) -> Result<JsonQueryKind, &'static str> {
    use JsonBehavior::{Default, EmptyArray, EmptyObject, Error, Null, Truth};
    let is_allowed = |behavior: &JsonBehavior| match behavior {
        Error => true,
        Truth(_) => query.function == JsonFunction::Exists,
        Null | Default(_) => query.function != JsonFunction::Exists,
        EmptyArray | EmptyObject => query.function == JsonFunction::Query,
    };
    let has_format = query.returning.is_some_and(|output| output.format != JsonFormat::Unspecified);
    match (query.function, query.wrapper, query.omits_quotes) {
        _ if !query.on_empty.iter().all(is_allowed) => Err("invalid ON EMPTY behavior"),
        _ if !query.on_error.iter().all(is_allowed) => Err("invalid ON ERROR behavior"),
        (JsonFunction::Exists, ..) => Ok(JsonQueryKind::Exists),
        (JsonFunction::Value, ..) if has_format => {
            Err("cannot specify FORMAT JSON in RETURNING clause of JSON_VALUE()")
        }
        (JsonFunction::Value, ..) => Ok(JsonQueryKind::Value),
        (_, None | Some(JsonWrapper::Without), Some(true)) => Ok(JsonQueryKind::QueryWithoutQuotes),
        (_, None | Some(JsonWrapper::Without), _) => Ok(JsonQueryKind::Query),
        (.., Some(true)) => Err("SQL/JSON QUOTES behavior must not be specified when WITH WRAPPER is used"),
        (_, Some(JsonWrapper::Conditional), _) => Ok(JsonQueryKind::WrappedIfSeveral),
        (_, Some(JsonWrapper::Unconditional), _) => Ok(JsonQueryKind::Wrapped),
    }
}

impl Binder<'_> {
    pub(super) fn json_query(&mut self, source: &JsonSource, query: &JsonQuery, offset: u32) -> Result<Expr> {
        let (document, path) = (self.json_document(&source.document)?, self.operand(&source.path)?);
        let path = self.coerce_or(path, Type::JSONPATH, CastContext::Explicit, |from| {
            error!(DATATYPE_MISMATCH, "JSON path expression must be of type jsonpath, not of type {from}")
        })?;
        let passing = self.passing(source.passing)?;
        self.apply_path(Arguments { document, path, passing }, query, offset)
    }

    pub(super) fn json_document(&mut self, input: &JsonInput) -> Result<Expr> {
        let value = self.operand(&input.expr)?;
        self.read_as_json(value, input.format, Type::JSONB)
    }

    pub(super) fn passing(&mut self, variables: &[(JsonInput, &str)]) -> Result<Expr> {
        let values = variables.iter().map(|(input, _)| Ok(self.json_entry(input)?.expr)).collect::<Result<Vec<_>>>()?;
        let ty = types::record_of(variables.iter().zip(&values).map(|((_, name), value)| (*name, value.ty)))?;
        Ok(Expr::new(ExprKind::Row(values), ty))
    }

    pub(super) fn apply_path(&mut self, args: Arguments, query: &JsonQuery, offset: u32) -> Result<Expr> {
        let yields = yields(query).map_err(|problem| error!(SYNTAX_ERROR, "{problem}").at(offset))?;
        let (natural, unless_told) = match query.function {
            JsonFunction::Exists => (Type::BOOL, JsonBehavior::Truth(Some(false))),
            JsonFunction::Value => (Type::TEXT, JsonBehavior::Null),
            JsonFunction::Query => (Type::JSONB, JsonBehavior::Null),
        };
        let ty = self.json_output(query.returning)?.unwrap_or(natural);
        let behaviors = [
            (JsonQueryStatus::Empty, query.on_empty.unwrap_or(JsonBehavior::Null)),
            (JsonQueryStatus::Error, query.on_error.unwrap_or(unless_told)),
        ];
        let [raises_on_empty, raises_on_error] = behaviors.map(|(_, behavior)| behavior == JsonBehavior::Error);
        let plan = integer(JsonQueryOptions { yields, raises_on_empty, raises_on_error }.pack());
        let result = types::record_of([("value", ty), ("status", Type::INT4)])?;
        let expr = call(sql_json::QUERY, vec![args.document, args.path, args.passing, plan], result);
        self.computing_once(Operand { expr, offset }, |binder, outcome| {
            let mut arms = Vec::new();
            for (status, behavior) in behaviors {
                let Some(instead) = binder.behavior(behavior, ty)? else { continue };
                let sides = [field_at(&outcome.expr, 1), integer(status as i64)].map(|expr| Operand { expr, offset });
                arms.push((binder.operator(&QualifiedName::builtin("=", offset), sides.into())?.into_expr(), instead));
            }
            let found = field_at(&outcome.expr, 0);
            Ok(if arms.is_empty() { found } else { Expr::new(ExprKind::Case { arms, otherwise: Box::new(found) }, ty) })
        })
    }

    /// What takes the place of a result, unless that is a plain NULL or an error.
    fn behavior(&mut self, behavior: JsonBehavior, ty: Type) -> Result<Option<Expr>> {
        let json = |text| Ok::<_, base::Error>(Expr::constant(types::json::to_binary(text)?, Type::JSONB));
        let stand_in = match behavior {
            JsonBehavior::Error => return Ok(None),
            JsonBehavior::Null | JsonBehavior::Truth(None) if !ty.is_domain() => return Ok(None),
            JsonBehavior::Null | JsonBehavior::Truth(None) => Expr::null(Type::JSONB),
            JsonBehavior::Truth(Some(truth)) if ty.base() == Type::INT4 => json(if truth { "1" } else { "0" })?,
            JsonBehavior::Truth(Some(truth)) => json(if truth { "true" } else { "false" })?,
            JsonBehavior::EmptyArray => json("[]")?,
            JsonBehavior::EmptyObject => json("{}")?,
            JsonBehavior::Default(default) => match self.json_default(default)? {
                value if value.ty() == Type::JSONB => value.expr,
                value => {
                    let own = value.ty().derivation().collation();
                    // Format 1 did not check this.
                    let is_stored = matches!(self.host.lookup_mode(), crate::LookupMode::Replaying(_));
                    if !is_stored && own.is_some() && ty.def().is_collatable() && own != ty.derivation().collation() {
                        let message = "collation of DEFAULT expression conflicts with RETURNING clause";
                        return Err(error!(COLLATION_MISMATCH, "{message}").at(value.offset));
                    }
                    let context = if is_string(ty) { CastContext::Assignment } else { CastContext::Explicit };
                    let refusal =
                        |from| error!(CANNOT_COERCE, "cannot cast behavior expression of type {from} to {ty}");
                    return self.coerce_or(value, ty, context, refusal).map(Some);
                }
            },
        };
        Ok(Some(call(sql_json::COERCE_DEFAULT, vec![stand_in], ty)))
    }

    fn json_default(&mut self, default: &ast::Expr) -> Result<Operand> {
        let value = self.operand(default)?;
        let mut own = Vec::new();
        let mut varies = false;
        value.expr.walk(&mut |part| {
            match part.kind {
                ExprKind::CastArray { item: column, .. } | ExprKind::Let { column, .. } => own.push(column),
                ExprKind::Column(column) => varies |= !own.contains(&column),
                ExprKind::Subquery(_) => varies = true,
                _ => {}
            }
            Ok(())
        })?;
        if varies {
            let message = "can only specify a constant, non-aggregate function, or operator expression for DEFAULT";
            return Err(error!(DATATYPE_MISMATCH, "{message}").at(value.offset));
        }
        Ok(value)
    }
}
