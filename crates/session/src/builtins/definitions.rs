//! The definitions of views, defaults and indexes, as SQL.

use base::{Oid, Result};
use binder::RowValue;
use catalog::IndexMethod;
use functions::{Call, Function, builtins};
use introspection::SqlWriter;
use ir::{Expr, ExprKind};
use syntax::quote_identifier;
use types::ObjectKind;

use crate::context::Context;

pub(super) static BUILTINS: &[Function] = builtins! {
    stable "pg_get_viewdef" [call] (oid: OID) -> TEXT { view(call, oid, false)? }
    stable "pg_get_viewdef" [call] (oid: OID, pretty: BOOL) -> TEXT { view(call, oid, pretty)? }
    stable "pg_get_viewdef" [call] (name: TEXT) -> TEXT { view_named(call, name, false)? }
    stable "pg_get_viewdef" [call] (name: TEXT, pretty: BOOL) -> TEXT { view_named(call, name, pretty)? }
    stable "pg_get_expr" [call] (tree: PG_NODE_TREE, table: OID) -> TEXT { default(call, tree, table, false)? }
    stable "pg_get_expr" [call] (tree: PG_NODE_TREE, table: OID, pretty: BOOL) -> TEXT { default(call, tree, table, pretty)? }
    stable "pg_get_indexdef" [call] (oid: OID) -> TEXT { index(Context::of(call.env), Oid(oid as u32))? }
};

fn view_named(call: &mut Call, name: &str, pretty: bool) -> Result<Option<String>> {
    let Oid(oid) = call.env.object_oid(ObjectKind::Relation, name)?;
    view(call, oid.into(), pretty)
}

fn view(call: &mut Call, oid: i64, pretty: bool) -> Result<Option<String>> {
    view_definition(Context::of(call.env), Oid(oid as u32), pretty)
}

pub(crate) fn view_definition(cx: &mut Context, oid: Oid, pretty: bool) -> Result<Option<String>> {
    let Some(view) = cx.catalog.current().table(oid).filter(|it| it.view().is_some()).cloned() else { return Ok(None) };
    let ((query, columns), _) = cx.bind_apart(|cx| binder::bind_definition(cx, &view))?;
    let names: Vec<_> = view.columns.iter().map(|column| column.name.as_str()).collect();
    SqlWriter::new(cx.catalog.current(), &cx.search_path(), cx, &columns, pretty).view(&query, &names).map(Some)
}

/// A tree in `pg_attrdef` holds only its column's number.
fn default(call: &mut Call, tree: &str, table: i64, pretty: bool) -> Result<Option<String>> {
    let cx = Context::of(call.env);
    let position = tree.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    let Some((table, position)) = cx.catalog.current().table(Oid(table as u32)).cloned().zip(position) else {
        return Ok(None);
    };
    let Some(column) = table.columns.get(position).filter(|column| column.default.is_some()) else { return Ok(None) };
    let wanted = if column.is_computed() { RowValue::Generated(position) } else { RowValue::Default(column) };
    let (bound, _) = cx.bind_apart(|cx| binder::bind_row_values(cx, &table, &[wanted]))?;
    let value = without_assignment_cast(&bound.values[0]);
    SqlWriter::new(cx.catalog.current(), &cx.search_path(), cx, &bound.columns, pretty)
        .row_expr(&bound.row, value)
        .map(Some)
}

fn without_assignment_cast(expr: &Expr) -> &Expr {
    let fitted = if let ExprKind::Fit { value, explicit: false } = &expr.kind { value } else { expr };
    match &fitted.kind {
        ExprKind::Relabel(value) => value,
        ExprKind::Call { function, args } if function.cast.is_some_and(|it| it != functions::CastContext::Explicit) => {
            &args[0]
        }
        _ => fitted,
    }
}

fn index(cx: &mut Context, oid: Oid) -> Result<Option<String>> {
    let catalog = cx.catalog.current().clone();
    let Some((index, table)) = catalog.index(oid).and_then(|it| Some((it, catalog.table(it.table)?))) else {
        return Ok(None);
    };
    let mut columns = ir::Columns::default();
    let row = columns.add_table(table.clone(), "");
    let ((terms, _), path) =
        (cx.bind_apart(|cx| binder::index_terms(cx, &mut columns, index, &row))?, cx.search_path());
    let (mut writer, mut keys) = (SqlWriter::new(&catalog, &path, cx, &columns, false), Vec::new());
    for (key, term) in index.keys.iter().zip(&terms.keys) {
        let is_call = matches!(term.kind, ExprKind::Call { function, .. } if function.operator.is_none() && function.cast.is_none());
        let text = writer
            .row_expr(&row, term)
            .map(|it| if is_call || key.column().is_some() { it } else { format!("({it})") })?;
        let nulls = if key.nulls_first == key.descending {
            ""
        } else if key.nulls_first {
            " NULLS FIRST"
        } else {
            " NULLS LAST"
        };
        keys.push(format!("{text}{}{nulls}", if key.descending { " DESC" } else { "" }));
    }
    let included: Vec<_> =
        index.include.iter().map(|&position| quote_identifier(&table.columns[position].name)).collect();
    let options: Vec<_> =
        index.options.iter().map(|option| option.replace('\'', "''").replacen('=', "='", 1) + "'").collect();
    let clauses = [
        (!included.is_empty()).then(|| format!(" INCLUDE ({})", included.join(", "))),
        (!index.nulls_distinct).then(|| " NULLS NOT DISTINCT".to_owned()),
        (!options.is_empty()).then(|| format!(" WITH ({})", options.join(", "))),
        terms
            .predicate
            .map(|predicate| writer.row_expr(&row, &predicate))
            .transpose()?
            .map(|text| format!(" WHERE {text}")),
    ];
    Ok(Some(format!(
        "CREATE {}INDEX {} ON {} USING {} ({}){}",
        if index.unique { "UNIQUE " } else { "" },
        quote_identifier(&index.name),
        introspection::relation_name(&catalog, &[], table.oid).unwrap_or_default(),
        if index.method == IndexMethod::Hash { "hash" } else { "btree" },
        keys.join(", "),
        clauses.into_iter().flatten().collect::<String>(),
    )))
}
