//! CREATE VIEW.

use std::sync::Arc;

use base::{Error, Result, bail};
use catalog::{CatalogAccess, Column, Object, RelationKind, Sql, Table, TransactionAccess};
use storage::LockMode;
use syntax::ast::{self, CreateView, ObjectKind, Persistence, RelationHead};
use syntax::quote_identifier;

use crate::Host;
use crate::object::{find, naming, options};
use crate::table::column;

pub fn create(host: &mut dyn Host, create: &CreateView) -> Result<()> {
    if create.head.persistence == Persistence::Unlogged {
        bail!(SYNTAX_ERROR, "views cannot be unlogged because they do not have storage");
    }
    let (query, output) =
        if create.recursive { recursive(host, create)? } else { binder::stored_query(host, &create.query)? };
    if create.columns.len() > output.len() {
        bail!(SYNTAX_ERROR, "CREATE VIEW specifies more column names than columns");
    }
    let (name, options) = (create.head.name.name, options::storage_parameters(create.options, options::FOR_VIEWS)?);
    let mut head = create.head;
    if head.persistence == Persistence::Permanent && uses_temporary(host, &query) {
        crate::send_notice(host, base::error!(SUCCESSFUL_COMPLETION, "view \"{name}\" will be a temporary view"));
        head = RelationHead { persistence: Persistence::Temporary, ..head };
    }
    let (columns, place) = (column::of_query(&output, create.columns), naming::locate(host, &head)?);
    let replaced = if create.replace { open_replaced(host, place.schema, name)? } else { None };
    let view = match replaced {
        Some(Object::Table(old)) if old.view().is_some() => {
            find::require_table_owner(host, &old)?;
            replace(&old, columns)?
        }
        Some(_) => return Err(find::wrong_kind(name, ObjectKind::View)),
        None => {
            column::check_all(&columns, false)?;
            naming::require_free(host, place.schema, name)?;
            crate::table::blank(host, place, name, columns, RelationKind::View(Arc::clone(&query)))?
        }
    };
    let view = Table { options, rows: RelationKind::View(query), ..view };
    binder::check_view_options(host, &view)?;
    crate::put(host, view)
}

/// Locks the view that OR REPLACE would replace. Ownership is checked first, so that only the owner can wait for its lock.
fn open_replaced(host: &mut dyn TransactionAccess, schema: base::Oid, name: &str) -> Result<Option<Object>> {
    let space = catalog::NameSpace::Relations(schema);
    host.catalog().named(space, name).map_or(Ok(()), |old| find::require_owner(host, old))?;
    find::open_in(host, space, name, LockMode::Alter)
}

fn recursive(host: &mut dyn binder::Host, create: &CreateView) -> Result<(Arc<Sql>, Vec<ir::OutputColumn>)> {
    let columns: Vec<_> = create.columns.iter().map(|column| quote_identifier(column.name)).collect();
    let (name, columns) = (quote_identifier(create.head.name.name), columns.join(", "));
    let text = format!("WITH RECURSIVE {name} ({columns}) AS ({}) SELECT {columns} FROM {name}", create.query.text);
    let arena = syntax::Arena::new();
    let bind = |parsed: &[ast::Parsed]| binder::stored_query(host, &parsed[0]);
    syntax::parse(&arena, &text).map(|script| script.statements).and_then(bind).map_err(Error::without_offset)
}

pub fn uses_temporary(host: &dyn CatalogAccess, query: &Sql) -> bool {
    query.uses.iter().filter_map(|used| host.catalog().table(used.object)).any(|table| table.persistence.is_temporary())
}

/// Gives a view its new columns, which may only add to the old ones.
fn replace(old: &Table, mut columns: Vec<Column>) -> Result<Table> {
    if columns.len() < old.columns.len() {
        bail!(INVALID_TABLE_DEFINITION, "cannot drop columns from view");
    }
    for (new, old) in columns.iter_mut().zip(&old.columns) {
        let name = &old.name;
        if new.name != *name {
            bail!(INVALID_TABLE_DEFINITION, "cannot change name of view column \"{name}\" to \"{}\"", new.name);
        } else if (new.ty.oid, new.ty.typmod) != (old.ty.oid, old.ty.typmod) {
            let (from, to) = (old.ty.full_name(), new.ty.full_name());
            bail!(INVALID_TABLE_DEFINITION, "cannot change data type of view column \"{name}\" from {from} to {to}");
        } else if new.ty.derivation().collation() != old.ty.derivation().collation() {
            let [from, to] =
                [old.ty, new.ty].map(|ty| ty.derivation().collation().map_or("default", |it| &it.spec().name));
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot change collation of view column \"{name}\" from \"{from}\" to \"{to}\""
            );
        }
        (new.default, new.acl) = (old.default.clone(), old.acl.clone());
    }
    column::check_all(&columns, false)?;
    Ok(Table { columns, ..old.clone() })
}
