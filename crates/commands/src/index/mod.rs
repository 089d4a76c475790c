//! CREATE INDEX, and the indexes behind constraints.

pub mod concurrently;
pub mod lexemes;
pub mod reindex;
pub mod trees;

use std::sync::Arc;

use base::{Result, bail, error};
use catalog::{
    CatalogAccess, Index, IndexKey, IndexMethod, KeyValue, MAX_INDEX_COLUMNS, OperatorClass, Table, TransactionAccess,
};
use executor::ConflictHandler;
use search::inverted::InvertedOpClass;
use storage::LockMode;
use syntax::ast::{self, Ident};
use types::Type;

use crate::cluster::tablespace;
use crate::constraint::ExistingRows;
use crate::object::{find, naming, options};
use crate::{Host, inheritance};

pub fn create(host: &mut dyn Host, create: &ast::CreateIndex) -> Result<()> {
    let mode = if create.concurrently { crate::index::concurrently::LOCK } else { LockMode::Share };
    let table = find::open_own_table(host, &create.table, mode)?;
    crate::require_unused(host, &catalog::Object::Table(Arc::clone(&table)))?;
    crate::require_no_pending_events(host, &table, "CREATE INDEX")?;
    let (index, name) = (define(host, &table, create)?, create.name.map(|name| name.name));
    if let (Some(name), true) = (name, create.if_not_exists)
        && !naming::claim(host, table.schema, name)?
    {
        return crate::skip_if(host, true, naming::already_exists(name));
    }
    if create.concurrently && table.is_partitioned() {
        bail!(FEATURE_NOT_SUPPORTED, "cannot create index on partitioned table \"{}\" concurrently", table.name);
    } else if create.concurrently && !table.persistence.is_temporary() {
        return crate::index::concurrently::create(host, &table, index, name);
    }
    if table.is_partitioned() && !create.only {
        for member in inheritance::lock(host, table.oid, mode)? {
            crate::require_no_pending_events(host, &member, "CREATE INDEX")?;
        }
    }
    let index = add(host, &table, index, name, "idx", ExistingRows::Unknown)?;
    inheritance::copies::propagate_index(host, &table, &index, create.only)
}

fn define(host: &mut dyn Host, table: &Table, create: &ast::CreateIndex) -> Result<Index> {
    let name = create.method.map_or("btree", |method| method.name);
    let Some(&(method, ..)) = IndexMethod::ALL.iter().find(|method| method.1 == name) else {
        bail!(UNDEFINED_OBJECT, "access method \"{name}\" does not exist");
    };
    let lack = match method {
        IndexMethod::Btree => None,
        _ if create.unique => Some("unique indexes"),
        IndexMethod::Hash | IndexMethod::Gin | IndexMethod::Brin if !create.include.is_empty() => {
            Some("included columns")
        }
        IndexMethod::Hash | IndexMethod::SpGist if create.keys.len() > 1 => Some("multicolumn indexes"),
        _ => create.keys.iter().any(|key| key.descending || key.nulls_first.is_some()).then_some("ASC/DESC options"),
    };
    if let Some(lack) = lack {
        bail!(FEATURE_NOT_SUPPORTED, "access method \"{name}\" does not support {lack}");
    }
    let predicate = create.filter.map(|filter| binder::stored_predicate(host, filter, table)).transpose()?;
    let keys = create
        .keys
        .iter()
        .map(|written| key(host, table, method, written, binder::stored_key))
        .collect::<Result<Vec<_>>>()?;
    // Keys are compared as their type does, whatever their class.
    let is_case_sensitive = |key: &IndexKey| {
        key.attribute(table).1.base() == Type::CITEXT && key.class.as_ref().is_some_and(|it| !it.starts_with("citext"))
    };
    if create.unique && keys.iter().any(is_case_sensitive) {
        return Err(error!(FEATURE_NOT_SUPPORTED, "a unique index on citext cannot use an operator class of text")
            .hint("Index the value cast to text."));
    }
    let ast::CreateIndex { include, unique, nulls_distinct, options, tablespace, .. } = *create;
    Ok(Index { method, predicate, unique, nulls_distinct, ..draft(host, table, keys, include, options, tablespace)? })
}

/// The index of an exclusion constraint, with an operator for each key.
pub fn for_exclusion(
    host: &mut dyn Host,
    table: &Table,
    create: &ast::CreateIndex,
    operators: &[ast::QualifiedName],
) -> Result<Index> {
    if let Some(name @ ("gin" | "brin")) = create.method.map(|method| method.name) {
        bail!(FEATURE_NOT_SUPPORTED, "access method \"{name}\" does not support exclusion constraints");
    }
    let index = define(host, table, create)?;
    for (key, operator) in index.keys.iter().zip(operators) {
        let (symbol, ty) = (operator.name, key.attribute(table).1);
        let is_known =
            symbol == "<>" || (matches!(symbol, "&&" | "-|-") && executor::exclusion_operator(symbol, ty).is_some());
        // Only B-trees and hashes have a class with the operators of `citext`.
        let is_foreign = ty.base() == Type::CITEXT && !matches!(index.method, IndexMethod::Btree | IndexMethod::Hash);
        let has_operator = match index.method {
            IndexMethod::Gist => true,
            IndexMethod::SpGist => symbol != "<>" || [Type::INET, Type::CIDR].contains(&ty.base()),
            _ => false,
        };
        if is_foreign || (symbol != "=" && !(is_known && has_operator)) {
            bail!(
                WRONG_OBJECT_TYPE,
                "operator {symbol}({ty},{ty}) cannot be used in an exclusion constraint with this access method"
            );
        }
    }
    Ok(Index { exclusion: operators.iter().map(|operator| operator.name.to_owned()).collect(), ..index })
}

pub fn key(
    host: &mut dyn Host,
    table: &Table,
    method: IndexMethod,
    written: &ast::IndexKey,
    bind: fn(&mut dyn binder::Host, ast::SourceExpr, &Table) -> Result<KeyValue>,
) -> Result<IndexKey> {
    let is_column = matches!(written.value.expr.kind, ast::ExprKind::Column(_));
    let locate = |error: base::Error| if is_column { error.without_offset() } else { error };
    let (value, descending) = (bind(host, written.value, table).map_err(locate)?, written.descending);
    let mut key =
        IndexKey { descending, nulls_first: written.nulls_first.unwrap_or(descending), ..IndexKey::new(value) };
    if let Some(collation) = &written.collation {
        binder::collate_type(host, key.attribute(table).1, collation)?;
        let (text, arena) = (format!("({}) COLLATE {}", written.value.text, collation.quoted()), syntax::Arena::new());
        let expr = &syntax::parse_expr(&arena, &text)?;
        set_collation(&mut key, table, bind(host, ast::SourceExpr { expr, text: &text, offset: 0 }, table)?);
    }
    key.class = class(host, method, written.operator_class.map(|class| class.name), key.attribute(table).1)?;
    Ok(key)
}

/// `collated` is the key's value with a COLLATE. A column that this leaves in the same order stays a plain key.
pub fn set_collation(key: &mut IndexKey, table: &Table, collated: KeyValue) {
    const DEFAULT_COLLATION: base::Oid = base::Oid(100);
    let own = key.attribute(table).1;
    key.collation = None;
    match collated {
        KeyValue::Expression { ty, .. } if ty.derivation().collation() == own.derivation().collation() => {}
        KeyValue::Expression { sql, ty, .. } if key.column().is_some() && ty.def().order() == own.def().order() => {
            let oid = ty.derivation().collation().map_or(DEFAULT_COLLATION, |collation| collation.spec().oid);
            key.collation = Some(catalog::KeyCollation { oid, sql });
        }
        collated => key.value = collated,
    }
}

/// The [`IndexKey::class`] of a key that asks for the class `name`.
fn class(host: &dyn CatalogAccess, method: IndexMethod, name: Option<&str>, ty: Type) -> Result<Option<String>> {
    let (exists, method_name) =
        (|class: &&OperatorClass| host.catalog().extension_schema(class.extension).is_some(), method.name());
    let default = OperatorClass::default_for(method, ty).filter(exists);
    let class = match name {
        None => default.ok_or_else(|| {
            error!(UNDEFINED_OBJECT, "data type {ty} has no default operator class for access method \"{method_name}\"")
.hint("You must specify an operator class for the index or define a default operator class for the data type.")
        })?,
        Some(name) => match OperatorClass::named(method, name).filter(exists) {
            Some(class) if !class.accepts(ty) => {
                bail!(DATATYPE_MISMATCH, "operator class \"{name}\" does not accept data type {ty}")
            }
            Some(class) => class,
            None => {
                bail!(UNDEFINED_OBJECT, "operator class \"{name}\" does not exist for access method \"{method_name}\"")
            }
        },
    };
    Ok((class.extension.is_some() || Some(class.oid) != default.map(|it| it.oid)).then(|| class.name.clone()))
}

/// An index that is not unique, for [`add`] to give a name, an OID and a tree.
pub fn draft(
    host: &mut dyn TransactionAccess,
    table: &Table,
    keys: Vec<IndexKey>,
    include: &[Ident],
    options: &[ast::NamedOption],
    tablespace: Option<Ident>,
) -> Result<Index> {
    naming::require_may_create(host, table.schema)?;
    let position = |&Ident { name, .. }: &Ident| {
        let found = table.column_named(name).map(|(position, _)| position);
        found.ok_or_else(|| error!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))
    };
    Ok(Index {
        include: include.iter().map(position).collect::<Result<_>>()?,
        options: options::storage_parameters(options, options::FOR_INDEXES)?,
        tablespace: tablespace::choose(host, tablespace)?,
        keys,
        ..Index::new(table)
    })
}

/// Fails if the keys cannot be indexed. It also brings the types of their expressions up to date with the table's columns.
pub fn check_keys(host: &mut dyn binder::Host, table: &Table, index: &mut Index) -> Result<()> {
    if index.keys.len() + index.include.len() > MAX_INDEX_COLUMNS {
        bail!(TOO_MANY_COLUMNS, "cannot use more than {MAX_INDEX_COLUMNS} columns in an index");
    }
    let mut columns = ir::Columns::default();
    let row = columns.add_table(Arc::new(table.clone()), "");
    let terms = binder::index_terms(host, &mut columns, index, &row)?;
    index.is_inverted = index.method == IndexMethod::Gin;
    let is_spatial = index.is_spatial();
    for (key, term) in index.keys.iter_mut().zip(terms.keys) {
        if index.method != IndexMethod::Btree || key.class.is_some() {
            key.class = class(host, index.method, key.chosen_class(index.method).map(|class| &*class.name), term.ty)?;
        }
        if let Some(class) = key.class.as_ref().filter(|class| class.ends_with("_pattern_ops"))
            && term.ty.derivation().collation().is_some_and(|collation| !collation.spec().deterministic)
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "nondeterministic collations are not supported for operator class \"{class}\""
            );
        }
        let has_tokens =
            !matches!(InvertedOpClass::of(key.class.as_deref(), term.ty, is_spatial), InvertedOpClass::Scalar(_));
        index.is_inverted |= has_tokens && is_spatial && index.exclusion.is_empty();
        if !term.ty.def().is_ordered() && index.method != IndexMethod::Gin {
            bail!(UNDEFINED_OBJECT, "data type {} has no default operator class for access method \"btree\"", term.ty);
        } else if let KeyValue::Expression { ty, name, .. } = &mut key.value {
            *ty = term.ty;
            crate::table::column::check_all(&[catalog::Column::new(&*name, term.ty)], false)?;
        }
    }
    Ok(())
}

/// Builds an index's entries. Its expressions run as the table's owner, whoever has asked for it.
pub fn fill(host: &mut dyn Host, table: &Table, index: &mut Index, on_conflict: ConflictHandler) -> Result<()> {
    host.security().as_owner(table.owner, &mut |host| {
        executor::build_index(host, table, index, on_conflict).map(|number| index.built_at = number)
    })
}

/// PostgreSQL stores no value for such a column, so it could not restore the index.
fn refuse_virtual_columns(host: &dyn CatalogAccess, table: &Table, index: &Index) -> Result<()> {
    let what = match index.primary {
        true => "primary keys",
        false if index.unique || !index.exclusion.is_empty() => "unique constraints",
        false => "indexes",
    };
    crate::table::column::refuse_virtual(host, table, &index.columns_read(), what)
}

/// Creates and fills an index. `label` ends its name, if one has to be made up.
pub fn add(
    host: &mut dyn Host,
    table: &Table,
    mut index: Index,
    name: Option<&str>,
    label: &str,
    contents: ExistingRows,
) -> Result<Index> {
    (index.schema, index.table, index.built_at) = (table.schema, table.oid, 0);
    check_keys(host, table, &mut index)?;
    refuse_virtual_columns(host, table, &index)?;
    inheritance::partition::require_enforceable(table, &index)?;
    index.name = match name {
        Some(name) if naming::claim(host, table.schema, name)? => name.to_owned(),
        Some(name) => return Err(naming::already_exists(name)),
        None => {
            let columns = if index.primary { Vec::new() } else { index.columns(table) };
            let parts: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            let is_free = |name: &str| {
                let is_constraint = label != "idx" && host.catalog().has_constraint_named(table.schema, name);
                Ok(!is_constraint && table.constraint_named(name).is_none() && naming::claim(host, table.schema, name)?)
            };
            naming::choose(&table.name, &parts, label, is_free)?
        }
    };
    index.oid = crate::new_oid(host);
    crate::index::trees::create_for_index(host, table, &mut index)?;
    if contents == ExistingRows::Unknown {
        fill(host, table, &mut index, &mut |conflict, _| Err(conflict))?;
    }
    crate::put(host, index.clone()).map(|()| index)
}
