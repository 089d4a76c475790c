//! The bodies of functions in SQL.

use std::sync::Arc;

use base::{Error, Result};
use binder::Variables;
use catalog::{Routine, RoutineBody};

use syntax::ast::Statement;
use types::{Type, oid};

use crate::{Host, NestedStatement};

/// The statements of a function, for a call with arguments of these types.
pub fn statements(routine: &Routine, types: &[Type]) -> Result<Vec<NestedStatement>> {
    let (variables, is_read_only) =
        (Arc::new(Variables::of_call(routine, types)?), routine.volatility != catalog::Volatility::Volatile);
    let nested = |text: &str, stored: Option<&Arc<_>>| NestedStatement {
        stored: stored.cloned(),
        is_read_only,
        ..NestedStatement::new(text, Arc::clone(&variables))
    };
    match &routine.body {
        RoutineBody::Text(text) => {
            let arena = syntax::Arena::new();
            let script = syntax::parse(&arena, text).map_err(Error::without_offset)?;
            Ok(script.statements.iter().map(|parsed| nested(parsed.text, None)).collect())
        }
        RoutineBody::Standard(stored) => Ok(stored.iter().map(|sql| nested(&sql.text, Some(sql))).collect()),
        _ => Err(Error::internal("the routine is not in SQL")),
    }
}

pub fn returns_nothing(result: Type) -> Error {
    binder::result_mismatch(
        result,
        "Function's final statement must be SELECT or INSERT/UPDATE/DELETE/MERGE RETURNING.",
    )
}

/// Finds what is wrong with a body before it is called. With polymorphic arguments, only its syntax can be checked.
pub(crate) fn validate(host: &mut dyn Host, routine: &Routine) -> Result<()> {
    let types: Vec<_> = routine.inputs().map(|input| input.ty).collect();
    let (body, mut columns) = (statements(routine, &types)?, None);
    if types.iter().any(|ty| ty.def().is_polymorphic()) {
        return Ok(());
    }
    let mut check = |host: &mut dyn Host| {
        for NestedStatement { text, stored, variables, .. } in &body {
            let arena = syntax::Arena::new();
            columns = match syntax::parse_routine_statement(&arena, text)? {
                Statement::Unsupported(what) => return Err(Error::unsupported(what)),
                statement if statement.is_plannable() => {
                    let bound = binder::bind_nested(host, &statement, stored.as_ref(), variables)?;
                    let returns_rows = matches!(statement, Statement::Query(_)) || !bound.output.is_empty();
                    returns_rows.then(|| bound.output.iter().map(|column| column.ty).collect::<Vec<_>>())
                }
                _ => None,
            };
        }
        let fields: Vec<_> = routine.outputs().map(|output| (output.name.as_str(), output.ty)).collect();
        let result =
            if fields.len() > usize::from(!routine.is_procedure) { types::record_of(fields)? } else { routine.result };
        match &columns {
            _ if result.oid == oid::VOID => Ok(()),
            Some(columns) => binder::bind_result(host, columns, result).map(drop),
            None => Err(returns_nothing(result)),
        }
    };
    let in_function = |error: Error| error.without_offset().context(format!("SQL function \"{}\"", routine.name));
    host.settings().with(&routine.settings, &mut check).map_err(in_function)
}
