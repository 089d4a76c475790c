//! CREATE INDEX, and the indexes behind constraints.

use std::sync::Arc;

use base::{Error, Oid, Result, TreeId, bail, error};
use catalog::{Index, IndexKey, IndexMethod, KeyValue, Table};
use storage::{LockMode, TreeKind};
use syntax::ast::{self, Ident};
use types::{Category, Type};

use crate::constraint::Contents;
use crate::{Host, find, naming, options, tablespace};

const MAX_KEYS: usize = 32;

pub fn create(host: &mut dyn Host, create: &ast::CreateIndex) -> Result<()> {
    if create.concurrently {
        return Err(Error::unsupported("CREATE INDEX CONCURRENTLY"));
    }
    let table = find::open_stored_table(host, &create.table, LockMode::Share)?;
    crate::require_unused(host, &catalog::Object::Table(Arc::clone(&table)))?;
    let method = match create.method.map(|method| method.name) {
        None | Some("btree") => IndexMethod::Btree,
        Some("hash") => IndexMethod::Hash,
        Some(method @ ("gin" | "gist" | "spgist" | "brin")) => {
            return Err(Error::unsupported(format_args!("access method \"{method}\"")));
        }
        Some(method) => bail!(UNDEFINED_OBJECT, "access method \"{method}\" does not exist"),
    };
    let is_plain = matches!(create.keys, [ast::IndexKey { descending: false, nulls_first: None, .. }]);
    if method == IndexMethod::Hash && (!is_plain || create.unique || !create.include.is_empty()) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "access method \"hash\" supports only one column, with no order and no uniqueness"
        );
    }
    let predicate = create.filter.map(|filter| binder::stored_predicate(host, filter, &table)).transpose()?;
    let keys = create.keys.iter().map(|written| key(host, &table, written)).collect::<Result<_>>()?;
    let name = create.name.map(|name| name.name);
    if let (Some(name), true) = (name, create.if_not_exists)
        && !naming::claim(host, table.schema, name)?
    {
        return crate::skip_if(host, true, naming::already_exists(name));
    }
    let ast::CreateIndex { include, unique, nulls_distinct, options, tablespace, .. } = *create;
    let index =
        Index { method, predicate, unique, nulls_distinct, ..draft(host, &table, keys, include, options, tablespace)? };
    add(host, &table, index, name, "idx", Contents::Unknown).map(drop)
}

fn key(host: &mut dyn Host, table: &Table, written: &ast::IndexKey) -> Result<IndexKey> {
    let is_column = matches!(written.value.expr.kind, ast::ExprKind::Column(_));
    let locate = |error| if is_column { crate::without_offset(error) } else { error };
    let (value, descending) = (binder::stored_key(host, written.value, table).map_err(locate)?, written.descending);
    let mut key = IndexKey { value, descending, nulls_first: written.nulls_first.unwrap_or(descending) };
    // A key in another order than its value's is an expression.
    if let Some(collation) = &written.collation
        && let ty = key.attribute(table).1
        && binder::collate_type(host, ty, collation)?.def().order != ty.def().order
    {
        let name: Vec<_> = collation.schema.into_iter().chain([collation.name]).map(syntax::quote_identifier).collect();
        let (text, arena) = (format!("({}) COLLATE {}", written.value.text, name.join(".")), syntax::Arena::new());
        let expr = &syntax::parse_expr(&arena, &text)?;
        key.value = binder::stored_key(host, ast::SourceExpr { expr, text: &text, offset: 0 }, table)?;
    }
    written.operator_class.map_or(Ok(()), |class| check_operator_class(class.name, key.attribute(table).1))?;
    Ok(key)
}

/// A type has one order, which the classes for patterns share, since text is compared by its bytes.
fn check_operator_class(class: &str, ty: Type) -> Result<()> {
    let family =
        class.strip_suffix("_ops").map(|stem| stem.strip_suffix("_pattern").unwrap_or(stem)).unwrap_or_default();
    let category = ty.def().category;
    let accepts = match (family, types::by_name(family)) {
        ("array" | "enum" | "range" | "multirange" | "record", _) => ty.def().is_ordered(),
        (_, Some(def)) => def.oid == ty.oid || (def.category == Category::String && category == Category::String),
        (_, None) => bail!(UNDEFINED_OBJECT, "operator class \"{class}\" does not exist for access method \"btree\""),
    };
    if !accepts {
        bail!(DATATYPE_MISMATCH, "operator class \"{class}\" does not accept data type {ty}");
    }
    Ok(())
}

/// An index that is not unique, for [`add`] to give a name, an OID and a tree.
pub fn draft(
    host: &mut dyn Host,
    table: &Table,
    keys: Vec<IndexKey>,
    include: &[Ident],
    options: &[ast::NamedOption],
    tablespace: Option<Ident>,
) -> Result<Index> {
    let position = |&Ident { name, .. }: &Ident| {
        let found = table.column_named(name).map(|(position, _)| position);
        found.ok_or_else(|| error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))
    };
    Ok(Index {
        oid: Oid(0),
        schema: table.schema,
        name: String::new(),
        table: table.oid,
        include: include.iter().map(position).collect::<Result<_>>()?,
        options: options::storage_parameters(options, options::FOR_INDEXES)?,
        tablespace: tablespace::choose(host, tablespace)?,
        method: IndexMethod::Btree,
        keys,
        predicate: None,
        unique: false,
        nulls_distinct: true,
        primary: false,
        tree: TreeId(0),
        built_at: 0,
    })
}

/// Also brings the types of its expressions up to date with those of the table's columns.
pub fn check_keys(host: &mut dyn Host, table: &Table, index: &mut Index) -> Result<()> {
    if index.keys.len() + index.include.len() > MAX_KEYS {
        bail!(TOO_MANY_COLUMNS, "cannot use more than {MAX_KEYS} columns in an index");
    }
    let mut columns = ir::Columns::default();
    let row = columns.add_table(Arc::new(table.clone()), "");
    let terms = binder::index_terms(host, &mut columns, index, &row)?;
    for (key, term) in index.keys.iter_mut().zip(terms.keys) {
        if !term.ty.def().is_ordered() {
            bail!(UNDEFINED_OBJECT, "data type {} has no default operator class for access method \"btree\"", term.ty);
        } else if let KeyValue::Expression { ty, name, .. } = &mut key.value {
            *ty = term.ty;
            crate::column::check_all(&[catalog::Column::new(&*name, term.ty)], false)?;
        }
    }
    Ok(())
}

/// Creates and fills an index. `label` ends its name, if one has to be made up.
pub fn add(
    host: &mut dyn Host,
    table: &Table,
    mut index: Index,
    name: Option<&str>,
    label: &str,
    contents: Contents,
) -> Result<Index> {
    (index.schema, index.table, index.built_at) = (table.schema, table.oid, 0);
    check_keys(host, table, &mut index)?;
    index.name = match name {
        Some(name) if naming::claim(host, table.schema, name)? => name.to_owned(),
        Some(name) => return Err(naming::already_exists(name)),
        None => {
            let columns = if index.primary { Vec::new() } else { index.columns(table) };
            let parts: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            let is_free =
                |name: &str| Ok(table.constraint_named(name).is_none() && naming::claim(host, table.schema, name)?);
            naming::choose(&table.name, &parts, label, is_free)?
        }
    };
    index.oid = crate::new_oid(host);
    index.tree = crate::create_tree(host, TreeKind::Index, table.persistence, index.tablespace)?;
    if contents == Contents::Unknown {
        index.built_at = executor::build_index(host, table, &index)?;
    }
    crate::put(host, index.clone()).map(|()| index)
}
